AC_PREREQ([2.69])
AC_INIT([Tenon], [1.0.0], [], [tenon])
AC_CONFIG_SRCDIR([LICENSE])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
dnl -Wno-syntax: Automake takes shared variables such as TEST_LDADD for misspelt targets.
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability -Wno-syntax])
AM_SILENT_RULES([yes])

dnl libtenon's current:revision:age, apart from the release number.
AC_SUBST([LIBTENON_VERSION], [0:0:0])

dnl configure cleans up with `rm -f core ...`, which would fail on the folder of that name.
rm () { test "$[]1 $[]2" != "-f core" || { shift; shift; set -- -f "$[]@"; }; command rm "$[]@"; }

AC_PROG_CC
AM_PROG_AR
AC_SYS_LARGEFILE
AC_CANONICAL_HOST
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
AC_SEARCH_LIBS([dlopen], [dl])

dnl Where the usual -O2 is in force, libtenon is compiled for size.
for flag in $CFLAGS; do
    AS_CASE([$flag], [-O2], [FOR_SIZE=-Os], [-O*], [FOR_SIZE=])
done
AC_SUBST([FOR_SIZE])
dnl It is then also optimised as a whole, if that works with the compiler's usual linker, as it does for GCC.
AS_IF([test -n "$FOR_SIZE"], [
    AC_CACHE_CHECK([for link-time optimisation], [tenon_cv_lto], [
        tenon_saved=$CFLAGS CFLAGS="$CFLAGS -Werror -flto -flto-partition=one"
        AC_LINK_IFELSE([AC_LANG_PROGRAM()], [tenon_cv_lto=yes], [tenon_cv_lto=no])
        CFLAGS=$tenon_saved])
    AS_IF([test "$tenon_cv_lto" = yes], [AC_SUBST([AS_A_WHOLE], ["-flto -flto-partition=one"])])])

dnl Packed relocations make each library smaller and quicker to load. What is linked so needs glibc 2.36.
AC_CACHE_CHECK([for packed relocations], [tenon_cv_packed_relocations], [
    tenon_saved=$LDFLAGS LDFLAGS="$LDFLAGS -Wl,-z,pack-relative-relocs,--fatal-warnings"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <features.h>
#if !__GLIBC_PREREQ(2, 36)
#error
#endif]])], [tenon_cv_packed_relocations=yes], [tenon_cv_packed_relocations=no])
    LDFLAGS=$tenon_saved])
AS_IF([test "$tenon_cv_packed_relocations" = yes], [LDFLAGS="$LDFLAGS -Wl,-z,pack-relative-relocs"])

dnl The cache on disk tells one build of a library from another by its id.
LDFLAGS="-Wl,--build-id $LDFLAGS"

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

PKG_CHECK_MODULES([CONFIG_READERS], [inih libcyaml yaml-0.1])
TENON_TOOL
PKG_CHECK_MODULES([CUNIT], [cunit], [have_cunit=yes], [have_cunit=no])
AM_CONDITIONAL([HAVE_CUNIT], [test "$have_cunit" = yes])

TENON_PLUGIN_CPU
TENON_PLUGIN([tflite], [TFLITE])
TENON_PLUGIN_ONNX
TENON_PLUGIN([pte], [PTE])
TENON_PLUGIN([optimise], [OPTIMISE])
TENON_PLUGIN([isolate], [ISOLATE],
  [AC_CHECK_FUNC([posix_spawn_file_actions_addclosefrom_np], [], [missing="glibc 2.34"])])
TENON_PLUGIN([cache], [CACHE], [
  PKG_CHECK_MODULES([NETTLE], [nettle], [], [missing="Nettle and xxHash"])
  PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8], [], [missing="Nettle and xxHash"])])
TENON_PLUGIN([ethosu], [ETHOSU])
TENON_PLUGIN([ffi], [FFI], [PKG_CHECK_MODULES([LIBFFI], [libffi], [], [missing=libffi])])
TENON_PLUGIN_VULKAN
TENON_PLUGIN([dump], [DUMP], [PKG_CHECK_MODULES([BUNDLE], [jansson nettle], [], [missing="Jansson and Nettle"])])
TENON_PYTHON

AC_CONFIG_FILES([Makefile core/tenon.pc abi/tenon-plugin.pc])
AC_OUTPUT

AS_ECHO(["Plugins:$tenon_built"])
AS_IF([test -n "$tenon_left_out"], [AS_ECHO(["Left out:$tenon_left_out"])])
TENON_TOOL_REPORT
AS_IF([test "$have_cunit" = no], [AS_ECHO(["CUnit is missing: make check will refuse to run."])])
