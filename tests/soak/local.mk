check_PROGRAMS += tests/soak/soak tests/soak/threads
tests_soak_soak_CPPFLAGS = $(TEST_CPPFLAGS)
tests_soak_soak_LDADD = tests/sweep/libscenarios.la tests/sweep/libfootprint.la $(TEST_LDADD)
tests_soak_threads_CPPFLAGS = $(TEST_CPPFLAGS)
tests_soak_threads_LDADD = tests/sweep/libscenarios.la $(TEST_LDADD)
