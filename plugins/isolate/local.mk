if BUILD_ISOLATE
plugin_LTLIBRARIES += plugins/isolate/isolate.la
default_plugins += isolate=isolation

plugins_isolate_isolate_la_SOURCES = \
	plugins/isolate/abi_check.c plugins/isolate/constants.c \
	plugins/isolate/backend.c plugins/isolate/exchange.c plugins/isolate/graphs.c plugins/isolate/image.c \
	plugins/isolate/image.h plugins/isolate/instances.c plugins/isolate/objects.h plugins/isolate/plugin.c \
	plugins/isolate/process.c plugins/isolate/process.h plugins/isolate/protocol.h plugins/isolate/remote.c \
	plugins/isolate/remote.h plugins/isolate/shared.c plugins/isolate/shared.h plugins/isolate/wire.c
plugins_isolate_isolate_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_isolate_isolate_la_LIBADD = plugins/common/libsystem.la

# The plugin looks for the helper beside itself, so the build tree gets a link there too.
helperdir = $(plugindir)
helper_PROGRAMS = plugins/isolate/tenon-helper
plugins_isolate_tenon_helper_SOURCES = plugins/isolate/wire.c \
	plugins/isolate/helper/backend.c plugins/isolate/helper/helper.h plugins/isolate/helper/host.c \
	plugins/isolate/helper/lifecycle.c plugins/isolate/helper/main.c plugins/isolate/helper/store.c \
	plugins/isolate/helper/supervisor.c
plugins_isolate_tenon_helper_CPPFLAGS = $(AM_CPPFLAGS)
plugins_isolate_tenon_helper_LDADD = core/libhost.la

nodist_noinst_DATA += plugins/isolate/.libs/tenon-helper
plugins/isolate/.libs/tenon-helper: plugins/isolate/tenon-helper$(EXEEXT) plugins/isolate/isolate.la
	$(AM_V_GEN)ln -sf ../tenon-helper$(EXEEXT) $@

include tests/isolate/local.mk
endif
