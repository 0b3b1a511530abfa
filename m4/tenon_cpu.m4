AC_DEFUN([TENON_PLUGIN_CPU], [
TENON_PLUGIN([cpu], [CPU])
dnl The compiler's word, not the host triplet's: a 64-bit kernel may run a 32-bit system.
AC_CHECK_DECL([__x86_64__], [cpu_family=x86_64], [AC_CHECK_DECL([__AARCH64EL__], [cpu_family=aarch64])])
AM_CONDITIONAL([CPU_X86_64], [test "$cpu_family" = x86_64])
AM_CONDITIONAL([CPU_AARCH64], [test "$cpu_family" = aarch64])
])
