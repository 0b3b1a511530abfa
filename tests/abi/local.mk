check_LTLIBRARIES += tests/abi/liblayout.la
tests_abi_liblayout_la_SOURCES = tests/abi/layout.c tests/abi/1.0/layout.def
