dnl TENON_PLUGIN(name, NAME, [checks])
dnl Adds --disable-name and the conditional BUILD_NAME. The checks set $missing to what they lack,
dnl which leaves the plugin out, or stops configure if it was asked for with --enable-name.
AC_DEFUN([TENON_PLUGIN], [
AC_ARG_ENABLE([$1], [AS_HELP_STRING([--disable-$1], [leave out the $1 plugin])])
missing=
AS_IF([test "$enable_$1" = no], [missing="--enable-$1"], [$3])
AS_IF([test -z "$missing"], [tenon_built="$tenon_built $1"],
      [test "$enable_$1" = yes], [AC_MSG_ERROR([the $1 plugin needs $missing])],
      [tenon_left_out="$tenon_left_out $1 (needs $missing)"])
AM_CONDITIONAL([BUILD_$2], [test -z "$missing"])
])
