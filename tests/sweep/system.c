/* Stands before the C library's system calls, to fail those that Tenon's own code makes. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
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
FALLIBLE_LARGE(int, openat, -1, (int folder, const char *path, int flags, mode_t mode), (folder, path, flags, mode))
FALLIBLE_LARGE(int, fstatat, -1, (int folder, const char *path, struct stat *about, int flags), (folder, path, about, flags))
FALLIBLE_LARGE(int, ftruncate, -1, (int fd, off_t bytes), (fd, bytes))
FALLIBLE_LARGE(int, fallocate, -1, (int fd, int mode, off_t at, off_t bytes), (fd, mode, at, bytes))
FALLIBLE_LARGE(int, fcntl, -1, (int fd, int command, long argument), (fd, command, argument))
FALLIBLE_LARGE(ssize_t, pread, -1, (int fd, void *data, size_t n, off_t at), (fd, data, n, at))
FALLIBLE_LARGE(int, fstatfs, -1, (int fd, struct statfs *about), (fd, about))
FALLIBLE(int, futimens, -1, (int fd, const struct timespec *times), (fd, times))
FALLIBLE(int, mkdir, -1, (const char *path, mode_t mode), (path, mode))
FALLIBLE(int, mkdirat, -1, (int folder, const char *path, mode_t mode), (folder, path, mode))
FALLIBLE(int, renameat, -1, (int source, const char *from, int target, const char *to), (source, from, target, to))
FALLIBLE(int, unlinkat, -1, (int folder, const char *path, int flags), (folder, path, flags))
FALLIBLE(int, flock, -1, (int fd, int operation), (fd, operation))
FALLIBLE(int, memfd_create, -1, (const char *name, unsigned flags), (name, flags))
FALLIBLE(int, socketpair, -1, (int domain, int type, int protocol, int ends[2]), (domain, type, protocol, ends))
FALLIBLE(ssize_t, sendmsg, -1, (int fd, const struct msghdr *packet, int flags), (fd, packet, flags))
FALLIBLE(ssize_t, recv, -1, (int fd, void *data, size_t n, int flags), (fd, data, n, flags))
FALLIBLE(int, poll, -1, (struct pollfd *fds, nfds_t n, int milliseconds), (fds, n, milliseconds))
FALLIBLE(int, posix_spawn, ENOMEM, (pid_t *id, const char *path, const posix_spawn_file_actions_t *actions,
         const posix_spawnattr_t *how, char *const *arguments, char *const *environment),
         (id, path, actions, how, arguments, environment))
FALLIBLE(char *, realpath, NULL, (const char *path, char *resolved), (path, resolved))
FALLIBLE(ssize_t, read, -1, (int fd, void *data, size_t n), (fd, data, n))
FALLIBLE(ssize_t, write, -1, (int fd, const void *data, size_t n), (fd, data, n))
FALLIBLE(int, rename, -1, (const char *from, const char *to), (from, to))
FALLIBLE(int, pthread_create, ENOMEM, (pthread_t *made, const pthread_attr_t *how, void *(*work)(void *), void *argument),
         (made, how, work, argument))
// clang-format on

/* No life needs its files to survive a power cut, and thousands of waits for the disk take minutes. */
TENON_EXPORT int fallible_fsync(int fd) __asm__("fsync");
int fallible_fsync(int fd)
{
    (void)fd;
    errno = ENOMEM;
    return fault_strikes(FAULT_SYSTEM_CALL, "fsync") ? -1 : 0;
}
