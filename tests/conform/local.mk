if BUILD_CPU
check_LTLIBRARIES += tests/conform/planted.la tests/conform/picky.la
tests_conform_planted_la_SOURCES = tests/conform/planted.c
tests_conform_planted_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_conform_picky_la_SOURCES = tests/conform/planted.c
tests_conform_picky_la_CPPFLAGS = $(AM_CPPFLAGS) -DPICKY
tests_conform_picky_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)

check_PROGRAMS += tests/conform/abi tests/conform/findings
tests_conform_abi_SOURCES = tests/conform/proxy.c tests/conform/older.c
tests_conform_abi_CPPFLAGS = $(TEST_CPPFLAGS)
tests_conform_abi_LDADD = tools/conform/libproxy.la $(TEST_LDADD)
tests_conform_findings_SOURCES = tests/conform/findings.c
tests_conform_findings_CPPFLAGS = $(TEST_CPPFLAGS) $(TOOL_CFLAGS)
tests_conform_findings_LDADD = tests/tools/libshell.la $(TEST_LDADD) $(TOOL_LIBS)
endif
