AC_DEFUN([TENON_PLUGIN_VULKAN], [
TENON_PLUGIN([vulkan], [VULKAN], [
    AC_CHECK_HEADER([vulkan/vulkan.h], [], [missing="the Vulkan headers"])
    AC_PATH_PROG([GLSLANG], [glslangValidator])
    AS_IF([test -z "$GLSLANG"], [missing=glslang])
])
])
