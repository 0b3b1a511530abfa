check_LTLIBRARIES += tests/vulkan/faulty_loader.la tests/vulkan/libfixture.la
tests_vulkan_faulty_loader_la_SOURCES = tests/vulkan/boards.c tests/vulkan/faulty_loader.c tests/vulkan/faulty_loader.h
tests_vulkan_faulty_loader_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_faulty_loader_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_vulkan_libfixture_la_SOURCES = tests/vulkan/fixture.c tests/vulkan/fixture.h \
	tests/vulkan/lower/sweep.c tests/vulkan/lower/sweep.h
tests_vulkan_libfixture_la_CPPFLAGS = $(TEST_CPPFLAGS)

# The suites compare with the CPU backend.
if BUILD_CPU
check_PROGRAMS += tests/vulkan/operators tests/vulkan/failures tests/vulkan/resources tests/vulkan/resident
tests_vulkan_operators_SOURCES = tests/vulkan/lower/operators.c
tests_vulkan_operators_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_operators_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
check_PROGRAMS += tests/vulkan/open
tests_vulkan_open_SOURCES = tests/vulkan/lower/open.c tests/vulkan/exec/caches.c
tests_vulkan_open_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_open_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
check_PROGRAMS += tests/vulkan/variants
tests_vulkan_variants_SOURCES = tests/vulkan/lower/variants.c tests/vulkan/lower/tuning.c
tests_vulkan_variants_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_variants_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
tests_vulkan_failures_SOURCES = tests/vulkan/device/failures.c
tests_vulkan_failures_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_failures_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
check_PROGRAMS += tests/vulkan/drivers
tests_vulkan_drivers_SOURCES = tests/vulkan/device/drivers.c
tests_vulkan_drivers_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_drivers_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
tests_vulkan_resources_SOURCES = tests/vulkan/exec/resources.c tests/vulkan/exec/shapes.c
tests_vulkan_resources_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_resources_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
tests_vulkan_resident_SOURCES = tests/vulkan/exec/resident.c
tests_vulkan_resident_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_resident_LDADD = tests/vulkan/libfixture.la $(TEST_LDADD)
endif

EXTRA_DIST += tests/vulkan/race.py tests/vulkan/check-gpu.sh
