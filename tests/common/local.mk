check_PROGRAMS += tests/common/memory
tests_common_memory_CPPFLAGS = $(TEST_CPPFLAGS)
tests_common_memory_LDADD = plugins/common/libsystem.la $(TEST_LDADD)

check_PROGRAMS += tests/common/vectors
tests_common_vectors_CPPFLAGS = $(TEST_CPPFLAGS)
tests_common_vectors_LDADD = $(TEST_LDADD)
