ethosu_fakes = plugins/ethosu/plugin.c tests/ethosu/fake/fake.h tests/ethosu/fake/kernel.h \
	tests/ethosu/fake/kernel.c tests/ethosu/fake/mainline.c tests/ethosu/fake/nxp.c tests/ethosu/fake/validator.c

# The plugin over fake drivers, for the tenon command; TENON_FAKE_BOARD chooses one.
check_LTLIBRARIES += tests/ethosu/fake_ethosu.la
tests_ethosu_fake_ethosu_la_SOURCES = $(ethosu_fakes)
tests_ethosu_fake_ethosu_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_ethosu_fake_ethosu_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_ethosu_fake_ethosu_la_LIBADD = plugins/ethosu/libethosu.la

if BUILD_TFLITE
if BUILD_CPU
check_PROGRAMS += tests/ethosu/ethosu
tests_ethosu_ethosu_SOURCES = $(ethosu_fakes) tests/ethosu/bench.c tests/ethosu/bench.h \
	tests/ethosu/allocator.c tests/ethosu/drivers.c tests/ethosu/models.c tests/ethosu/streams.c tests/ethosu/u85.c \
	tests/ethosu/regions.c tests/ethosu/validator.c
tests_ethosu_ethosu_CPPFLAGS = $(TEST_CPPFLAGS)
tests_ethosu_ethosu_LDADD = plugins/ethosu/libethosu.la $(TEST_LDADD)
endif
endif

EXTRA_DIST += tests/ethosu/compile_cases.py tests/ethosu/fixtures tests/ethosu/try-board
