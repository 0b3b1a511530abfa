if BUILD_CACHE
plugin_LTLIBRARIES += plugins/cache/cache.la
default_plugins += cache=cache

plugins_cache_cache_la_SOURCES = plugins/cache/cache.h plugins/cache/entry.c plugins/cache/folder.c \
	plugins/cache/plugin.c
plugins_cache_cache_la_CPPFLAGS = $(AM_CPPFLAGS) $(NETTLE_CFLAGS) $(XXHASH_CFLAGS)
plugins_cache_cache_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_cache_cache_la_LIBADD = plugins/common/libsystem.la $(NETTLE_LIBS)

include tests/cache/local.mk
endif
