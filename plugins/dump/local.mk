if BUILD_DUMP
plugin_LTLIBRARIES += plugins/dump/dump.la
default_plugins += dump=settings

plugins_dump_dump_la_SOURCES = plugins/dump/dump.h plugins/dump/graph.c plugins/dump/plugin.c \
	plugins/dump/record.c plugins/dump/sink.c plugins/dump/store.c
plugins_dump_dump_la_CPPFLAGS = $(AM_CPPFLAGS) $(BUNDLE_CFLAGS)
plugins_dump_dump_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_dump_dump_la_LIBADD = plugins/common/libsystem.la $(BUNDLE_LIBS)

include tests/dump/local.mk
endif
