noinst_LTLIBRARIES += tools/conform/libproxy.la
tools_conform_libproxy_la_SOURCES = tools/conform/proxy.c tools/conform/proxy.h tools/conform/proxy_tables.h
tools_conform_libproxy_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)

tools_tenon_SOURCES += tools/conform/conform.c tools/conform/child.c tools/conform/child.h \
	tools/conform/checks.h tools/conform/contract.c tools/conform/results.c tools/conform/offers.c \
	tools/conform/lifetimes.c tools/conform/exercise.c tools/conform/exercise.h tools/conform/trial.c \
	tools/conform/trial.h tools/conform/watch.c tools/conform/watch.h tools/conform/fence.c \
	tools/conform/fence.h tools/conform/specimen.h tools/conform/maker.c tools/conform/maker.h \
	tools/conform/recipes.c tools/conform/networks.c
tools_tenon_LDADD += tools/conform/libproxy.la

include tests/conform/local.mk
