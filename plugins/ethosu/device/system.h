/* The system calls that reach a driver. The tests link fake drivers in place of system.c. */
#ifndef ETHOSU_SYSTEM_H
#define ETHOSU_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

/* Each fails as its namesake does, with errno set. */
int ethosu_system_open(const char *path);
int ethosu_system_close(int fd);
int ethosu_system_ioctl(int fd, unsigned long request, void *argument);
void *ethosu_system_mmap(int fd, size_t size, uint64_t offset);
int ethosu_system_munmap(void *data, size_t size);
int ethosu_system_poll(int fd, int milliseconds); /* for input */

#endif
