dnl TENON_TOOL_OPTION(NAME, package, library, what the command then refuses)
AC_DEFUN([TENON_TOOL_OPTION], [
  PKG_CHECK_MODULES([$1], [$2], [tenon_found=yes $1_CFLAGS="$$1_CFLAGS -DHAVE_$1"],
    [tenon_found=no tenon_tool_lacks="${tenon_tool_lacks}$3 is missing: the command will refuse $4.$as_nl"])
  AM_CONDITIONAL([HAVE_$1], [test "$tenon_found" = yes])
])

dnl The libraries of the `tenon` command. The program links only Jansson, and its modules have the others.
AC_DEFUN([TENON_TOOL], [
  PKG_CHECK_MODULES([TOOL], [jansson nettle stb])
  PKG_CHECK_MODULES([JANSSON], [jansson], [], [JANSSON_LIBS=$TOOL_LIBS])
  TENON_TOOL_OPTION([LIBEXIF], [libexif], [libexif], [pictures with EXIF data])
  TENON_TOOL_OPTION([SNDFILE], [sndfile], [libsndfile], [sound files])
  TENON_TOOL_OPTION([SAMPLERATE], [samplerate], [libsamplerate], [sounds at another rate than the model takes])
  TENON_TOOL_OPTION([LIBZIP], [libzip], [libzip], [.npz files, and miss the labels in TFLite files])
])

dnl Says what the command will lack.
AC_DEFUN([TENON_TOOL_REPORT], [
  AS_ECHO_N(["$tenon_tool_lacks"])
])
