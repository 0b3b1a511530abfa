AC_DEFUN([TENON_PLUGIN_CPU], [
TENON_PLUGIN([cpu], [CPU], [
    AC_CHECK_HEADER([cpuinfo.h], [], [missing=cpuinfo])
])
])
