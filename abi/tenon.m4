# serial 1
# TENON_PLUGIN_SDK([LEAST-VERSION])
# Finds Tenon's plugin headers through pkg-config, or stops. Substitutes TENON_CFLAGS, TENON_LIBS,
# and the directories tenonplugindir and tenonconfdir. Those two are
# where the installed Tenon looks, unless --with-tenon-plugindir or --with-tenon-confdir is given.
AC_DEFUN([TENON_PLUGIN_SDK], [
PKG_CHECK_MODULES([TENON], [tenon-plugin]m4_ifval([$1], [[ >= $1]]))
_TENON_DIRECTORY([plugindir], [where the plugin is installed])
_TENON_DIRECTORY([confdir], [where its conf.d snippet is installed])
])

AC_DEFUN([_TENON_DIRECTORY], [
AC_ARG_WITH([tenon-$1], [AS_HELP_STRING([--with-tenon-$1=DIR], [$2])],
            [tenon$1=$withval], [tenon$1=`$PKG_CONFIG --variable=$1 tenon-plugin`])
AC_SUBST([tenon$1])
])
