check_PROGRAMS += tests/soak/soak tests/soak/threads
tests_soak_soak_CPPFLAGS = $(TEST_CPPFLAGS)
tests_soak_soak_LDADD = tests/sweep/libscenarios.la tests/sweep/libfootprint.la $(TEST_LDADD)
tests_soak_threads_CPPFLAGS = $(TEST_CPPFLAGS)
tests_soak_threads_LDADD = tests/sweep/libscenarios.la $(TEST_LDADD)

# All that tests/soak/threads uses, for a build with ThreadSanitizer.
.PHONY: thread-test-programs
thread-test-programs: tests/soak/threads$(EXEEXT) $(plugin_LTLIBRARIES) $(nodist_noinst_DATA) \
	$(filter tests/ethosu/% tests/ffi/% tests/vulkan/faulty%,$(check_LTLIBRARIES))
