if BUILD_CPU
check_LTLIBRARIES += tests/tools/conform/planted.la tests/tools/conform/picky.la
tests_tools_conform_planted_la_SOURCES = tests/tools/conform/planted.c
tests_tools_conform_planted_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_tools_conform_picky_la_SOURCES = tests/tools/conform/planted.c
tests_tools_conform_picky_la_CPPFLAGS = $(AM_CPPFLAGS) -DPICKY
tests_tools_conform_picky_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)

check_PROGRAMS += tests/tools/conform/abi tests/tools/conform/findings
tests_tools_conform_abi_SOURCES = tests/tools/conform/proxy.c tests/tools/conform/older.c
tests_tools_conform_abi_CPPFLAGS = $(TEST_CPPFLAGS)
tests_tools_conform_abi_LDADD = tools/conform/libproxy.la $(TEST_LDADD)
tests_tools_conform_findings_SOURCES = tests/tools/conform/findings.c
tests_tools_conform_findings_CPPFLAGS = $(TEST_CPPFLAGS) $(TOOL_CFLAGS)
tests_tools_conform_findings_LDADD = tests/tools/libshell.la $(TEST_LDADD) $(TOOL_LIBS)
endif
