dnl The libraries of the `tenon` command.
AC_DEFUN([TENON_TOOL], [
  PKG_CHECK_MODULES([TOOL], [jansson nettle stb])
  PKG_CHECK_MODULES([EXIF], [libexif], [have_exif=yes EXIF_CFLAGS="$EXIF_CFLAGS -DHAVE_LIBEXIF"], [have_exif=no])
])

dnl Says what the command will lack.
AC_DEFUN([TENON_TOOL_REPORT], [
  AS_IF([test "$have_exif" = no], [AS_ECHO(["libexif is missing: the command will refuse pictures with EXIF data."])])
])
