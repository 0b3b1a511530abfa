if BUILD_FFI
plugin_LTLIBRARIES += plugins/ffi/ffi.la
default_plugins += ffi=custom
default_backends += ffi

ffi_signature_sources = plugins/ffi/evaluate.c plugins/ffi/fit.c plugins/ffi/fit.h plugins/ffi/parser.c \
	plugins/ffi/parser.h plugins/ffi/signature.c plugins/ffi/signature.h
plugins_ffi_ffi_la_SOURCES = $(ffi_signature_sources) plugins/ffi/backend.h plugins/ffi/choose.c \
	plugins/ffi/compile.c plugins/ffi/execute.c plugins/ffi/plugin.c
plugins_ffi_ffi_la_CPPFLAGS = $(AM_CPPFLAGS) $(LIBFFI_CFLAGS)
plugins_ffi_ffi_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_ffi_ffi_la_LIBADD = $(LIBFFI_LIBS)

dist_example_DATA += doc/examples/cblas.ini

include tests/ffi/local.mk
endif
