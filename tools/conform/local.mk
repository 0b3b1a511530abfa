noinst_LTLIBRARIES += tools/conform/libproxy.la
tools_conform_libproxy_la_SOURCES = tools/conform/proxy.c tools/conform/proxy.h tools/conform/proxy_tables.h
tools_conform_libproxy_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)

include tests/conform/local.mk
