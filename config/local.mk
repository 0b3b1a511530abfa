config_sources = config/settings.h config/reader.h config/store.c config/words.c config/values.c \
	config/sources.c config/ini.c config/yaml.c config/processors.c config/processors.h

exampledir = $(docdir)/examples
dist_example_DATA = config/example.ini config/example.yaml

# Prints the default settings, for plugins that lie in the shell variable `directory`. An item of
# default_plugins is NAME, or NAME=OPEN_FOR.
write_defaults = { \
	echo "; Tenon's defaults. Put your own settings in $(sysconfdir)/tenon/tenon.ini."; \
	echo '[runtime]'; \
	echo 'backends =' $(default_backends) | sed 's/\([^=]\) \([^=]\)/\1, \2/g'; \
	echo "plugin_directory = \"$$directory\""; \
	for each in $(default_plugins); do \
		echo "[plugin.$${each%%=*}]"; \
		case $$each in *=*) echo "open_for = $${each\#*=}";; esac; \
	done; }

nodist_pkgdata_DATA = config/default.ini
config/default.ini: Makefile
	$(AM_V_GEN)$(MKDIR_P) config && directory='$(plugindir)' && $(write_defaults) >$@

# With TENON_DEFAULTS naming this file, programs use the plugins in the build tree.
nodist_noinst_DATA = uninstalled/default.ini
uninstalled/default.ini: Makefile
	$(AM_V_GEN)$(MKDIR_P) uninstalled && \
	for plugin in $(plugin_LTLIBRARIES:.la=.so); do \
		ln -sf "../$${plugin%/*}/.libs/$${plugin##*/}" uninstalled/ || exit 1; \
	done && directory=. && $(write_defaults) >$@

CLEANFILES += config/default.ini uninstalled/default.ini uninstalled/*.so

include tests/config/local.mk
