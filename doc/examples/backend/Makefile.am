tenonplugin_LTLIBRARIES = example.la
example_la_SOURCES = example.c
example_la_CPPFLAGS = $(TENON_CFLAGS)
example_la_LDFLAGS = -module -avoid-version -shared
example_la_LIBADD = $(TENON_LIBS)

dist_tenonconf_DATA = 50-example.ini
