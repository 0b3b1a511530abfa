if BUILD_CPU
if BUILD_ONNX
check_PROGRAMS += tests/dump/dump
tests_dump_dump_SOURCES = tests/dump/scene.c tests/dump/scene.h tests/dump/saving.c tests/dump/replaying.c \
	tests/onnx/writer.c tests/onnx/writer.h tests/core/heap.c tests/core/heap.h
tests_dump_dump_CPPFLAGS = $(TEST_CPPFLAGS) $(TOOL_CFLAGS)
tests_dump_dump_LDFLAGS = -export-dynamic
tests_dump_dump_LDADD = tests/tools/libshell.la $(TEST_LDADD) $(TOOL_LIBS) -lprotobuf-nanopb
endif
endif

# A real bundle of format version 1, with its paths changed. Every release must replay it, so never make it anew.
EXTRA_DIST += tests/dump/version-1/failure.json tests/dump/version-1/graph.txt \
	tests/dump/version-1/input_0.npy tests/dump/version-1/lookup.onnx
