if BUILD_CPU
check_PROGRAMS += tests/conform/proxy
tests_conform_proxy_SOURCES = tests/conform/proxy.c
tests_conform_proxy_CPPFLAGS = $(TEST_CPPFLAGS)
tests_conform_proxy_LDADD = tools/conform/libproxy.la $(TEST_LDADD)
endif
