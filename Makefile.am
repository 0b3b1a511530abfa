ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/abi -I$(top_srcdir)
AM_CFLAGS = -std=c11 -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla $(WERROR) \
	-fvisibility=hidden -pthread

plugindir = $(libdir)/tenon
PLUGIN_LDFLAGS = -module -avoid-version -shared -Wl,--exclude-libs,ALL

# A suite is a program: its own sources, $(TEST_CPPFLAGS) and $(TEST_LDADD). See tests/support/suite.h.
TEST_CPPFLAGS = $(AM_CPPFLAGS) $(CUNIT_CFLAGS) \
	-DSOURCE_DIR='"$(abs_top_srcdir)"' -DBUILD_DIR='"$(abs_top_builddir)"'
TEST_LDADD = tests/libsupport.la libtenon.la $(CUNIT_LIBS) -lm
TEST_PLUGIN_LDFLAGS = $(PLUGIN_LDFLAGS) -rpath $(abs_builddir)

# Each folder's local.mk adds to these.
bin_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
plugin_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
check_PROGRAMS =
test_scripts =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE
# What the installed default configuration loads, and the backends that it lists, in this order.
default_plugins =
default_backends =

include abi/local.mk
include config/local.mk
include core/local.mk
include plugins/common/local.mk
include plugins/tflite/local.mk
include plugins/onnx/local.mk
include plugins/pte/local.mk
include plugins/optimise/local.mk
include plugins/isolate/local.mk
include plugins/cache/local.mk
include plugins/ethosu/local.mk
include plugins/ffi/local.mk
include plugins/vulkan/local.mk
include plugins/cpu/reference/local.mk
include plugins/cpu/local.mk
include plugins/dump/local.mk
include tools/local.mk
include bindings/python/local.mk
include bindings/tflite-c/local.mk
include bindings/wheel/local.mk
include demo/local.mk
include doc/local.mk
include tests/local.mk

TESTS = $(check_PROGRAMS) $(test_scripts)
EXTRA_DIST += $(test_scripts)

if !HAVE_CUNIT
check-local:
	@echo 'The tests need CUnit: install it and run configure again.' >&2; exit 1
endif

# Plugins are opened by path, so Libtool's descriptions of them serve nobody.
install-data-hook:
	for file in $(notdir $(plugin_LTLIBRARIES)); do rm -f "$(DESTDIR)$(plugindir)/$$file"; done
	rm -f "$(DESTDIR)$(moduledir)"/tenon-*.la

uninstall-local:
	rm -f "$(DESTDIR)$(moduledir)"/tenon-*.so
	for file in $(notdir $(plugin_LTLIBRARIES:.la=.so)); do rm -f "$(DESTDIR)$(plugindir)/$$file"; done
