noinst_LTLIBRARIES += tools/conform/libproxy.la
tools_conform_libproxy_la_SOURCES = tools/conform/proxy.c tools/conform/proxy.h tools/conform/proxy_tables.h
tools_conform_libproxy_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)

tools_tenon_SOURCES += \
	tools/conform/checks.h tools/conform/child.c tools/conform/child.h tools/conform/conform.c \
	tools/conform/contract.c tools/conform/generator.c tools/conform/generator.h tools/conform/guarded.c \
	tools/conform/guarded.h tools/conform/harness.c tools/conform/harness.h tools/conform/interfaces.c \
	tools/conform/lifetimes.c tools/conform/monitor.c tools/conform/monitor.h tools/conform/networks.c \
	tools/conform/operands.c tools/conform/results.c tools/conform/run_case.c tools/conform/run_case.h \
	tools/conform/test_case.h
tools_tenon_LDADD += tools/conform/libproxy.la

include tests/tools/conform/local.mk
