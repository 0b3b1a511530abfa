check_PROGRAMS += tests/ffi/signatures
tests_ffi_signatures_SOURCES = tests/ffi/signatures.c tests/ffi/options.h $(ffi_signature_sources)
tests_ffi_signatures_CPPFLAGS = $(TEST_CPPFLAGS)
tests_ffi_signatures_LDADD = $(TEST_LDADD)

if BUILD_CPU
if BUILD_ONNX
if BUILD_TFLITE
check_LTLIBRARIES += tests/ffi/functions.la
tests_ffi_functions_la_SOURCES = tests/ffi/functions.c
tests_ffi_functions_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)

check_PROGRAMS += tests/ffi/calls
tests_ffi_calls_SOURCES = tests/ffi/calls.c tests/ffi/tflite.c tests/ffi/options.h tests/onnx/writer.c \
	tests/onnx/writer.h tests/core/heap.c tests/core/heap.h
tests_ffi_calls_CPPFLAGS = $(TEST_CPPFLAGS)
tests_ffi_calls_LDADD = tests/tflite/libcases.la $(TEST_LDADD) -lprotobuf-nanopb
endif
endif
endif

EXTRA_DIST += tests/ffi/cblas.py
