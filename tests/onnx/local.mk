check_PROGRAMS += tests/onnx/import
tests_onnx_import_SOURCES = tests/onnx/control.c tests/onnx/corners.c tests/onnx/declared.c \
	tests/onnx/functions.c tests/onnx/obstacles.c tests/onnx/recurrent.c tests/onnx/sequences.c \
	tests/onnx/blocks.c tests/onnx/files.c tests/onnx/limits.c \
	tests/onnx/operators.c tests/onnx/writer.c tests/onnx/writer.h
tests_onnx_import_CPPFLAGS = $(TEST_CPPFLAGS)
tests_onnx_import_LDADD = $(TEST_LDADD) -lprotobuf-nanopb

if BUILD_OPTIMISE
check_PROGRAMS += tests/onnx/float64
tests_onnx_float64_SOURCES = tests/onnx/float64.c tests/onnx/writer.c tests/onnx/writer.h
tests_onnx_float64_CPPFLAGS = $(TEST_CPPFLAGS)
tests_onnx_float64_LDADD = $(TEST_LDADD) -lprotobuf-nanopb
endif

check_PROGRAMS += tests/onnx/computed
tests_onnx_computed_SOURCES = tests/onnx/computed.c tests/onnx/writer.c tests/onnx/writer.h
tests_onnx_computed_CPPFLAGS = $(TEST_CPPFLAGS)
tests_onnx_computed_LDADD = tests/reference/librun_file.la $(TEST_LDADD) -lprotobuf-nanopb -lm

EXTRA_DIST += tests/onnx/binding.py tests/onnx/decoders.py tests/onnx/dynamic_graphs.py tests/onnx/random_dynamic.py \
	tests/onnx/architectures.py tests/onnx/large_table.py tests/onnx/long_context.py tests/onnx/race_speech.py \
	tests/onnx/speech.py tests/onnx/make_cases.py tests/onnx/minilm.py tests/onnx/cases
