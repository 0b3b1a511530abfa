if BUILD_CPU
if BUILD_TFLITE
if BUILD_ONNX
check_PROGRAMS += tests/cache/cache
tests_cache_cache_SOURCES = tests/cache/scene.c tests/cache/scene.h tests/cache/keys.c tests/cache/folder.c \
	tests/cache/backends.c
tests_cache_cache_CPPFLAGS = $(TEST_CPPFLAGS)
tests_cache_cache_LDADD = tests/sweep/libscenarios.la $(TEST_LDADD)

check_LTLIBRARIES += tests/cache/thrifty.la tests/cache/nameless.la
tests_cache_thrifty_la_SOURCES = tests/cache/thrifty.c
tests_cache_thrifty_la_CPPFLAGS = $(AM_CPPFLAGS)
tests_cache_thrifty_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_cache_nameless_la_SOURCES = tests/cache/thrifty.c
tests_cache_nameless_la_CPPFLAGS = $(AM_CPPFLAGS)
tests_cache_nameless_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
without_build_id = tests/cache/nameless.la
$(without_build_id): LDFLAGS += -Wl,--build-id=none
endif
endif
endif
