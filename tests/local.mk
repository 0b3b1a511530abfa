check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = tests/support/suite.c tests/support/suite.h tests/support/rig.c tests/support/rig.h
tests_libsupport_la_CPPFLAGS = $(TEST_CPPFLAGS)

include tests/abi/local.mk
include tests/core/local.mk
include tests/sweep/local.mk
include tests/scaling/local.mk
include tests/fuzz/local.mk
