AC_INIT([tenon-example], [1.0])
AC_CONFIG_SRCDIR([example.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT([disable-static])
TENON_PLUGIN_SDK
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
