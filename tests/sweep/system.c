/* Stands before the C library's system calls, to fail those that Tenon's own code makes. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tenon/types.h>

#include "tests/sweep/faults.h"

#if defined(_FILE_OFFSET_BITS) && _FILE_OFFSET_BITS == 64
#define LARGE(name) name "64"
#else
#define LARGE(name) name
#endif

/* The label keeps the definition apart from the headers' inline and renamed forms of the function. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FALLIBLE_AS(symbol, type, name, failure, parameters, arguments)                                      \
    TENON_EXPORT type fallible_##name parameters __asm__(symbol);                                            \
    type fallible_##name parameters                                                                          \
    {                                                                                                        \
        static type(*_Atomic real) parameters;                                                               \
        if (fault_strikes_caller(FAULT_SYSTEM_CALL, #name, __builtin_return_address(0))) {                   \
            errno = ENOMEM;                                                                                  \
            return failure;                                                                                  \
        }                                                                                                    \
        if (!real)                                                                                           \
            real = (type(*) parameters)dlsym(RTLD_NEXT, symbol);                                             \
        return real arguments;                                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define FALLIBLE(type, name, ...) FALLIBLE_AS(#name, type, name, __VA_ARGS__)
#define FALLIBLE_LARGE(type, name, ...) FALLIBLE_AS(LARGE(#name), type, name, __VA_ARGS__)

// clang-format off
FALLIBLE_LARGE(void *, mmap, MAP_FAILED, (void *at, size_t n, int rights, int flags, int fd, off_t offset),
               (at, n, rights, flags, fd, offset))
FALLIBLE_LARGE(int, open, -1, (const char *path, int flags, mode_t mode), (path, flags, mode))
FALLIBLE_LARGE(FILE *, fopen, NULL, (const char *path, const char *mode), (path, mode))
FALLIBLE_LARGE(int, stat, -1, (const char *path, struct stat *about), (path, about))
FALLIBLE_LARGE(int, fstat, -1, (int fd, struct stat *about), (fd, about))
FALLIBLE_LARGE(int, mkostemp, -1, (char *pattern, int flags), (pattern, flags))
FALLIBLE(char *, realpath, NULL, (const char *path, char *resolved), (path, resolved))
FALLIBLE(ssize_t, read, -1, (int fd, void *data, size_t n), (fd, data, n))
FALLIBLE(ssize_t, write, -1, (int fd, const void *data, size_t n), (fd, data, n))
FALLIBLE(int, fsync, -1, (int fd), (fd))
FALLIBLE(int, rename, -1, (const char *from, const char *to), (from, to))
FALLIBLE(int, pthread_create, ENOMEM, (pthread_t *made, const pthread_attr_t *how, void *(*work)(void *), void *argument),
         (made, how, work, argument))
// clang-format on
