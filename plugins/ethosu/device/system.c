#include "system.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/common/descriptors.h"

int ethosu_system_open(const char *path)
{
    return OPEN_ABOVE_STDIO(open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

int ethosu_system_close(int fd)
{
    return close(fd);
}

int ethosu_system_ioctl(int fd, unsigned long request, void *argument)
{
    return ioctl(fd, request, argument);
}

void *ethosu_system_mmap(int fd, size_t size, uint64_t offset)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
}

int ethosu_system_munmap(void *data, size_t size)
{
    return munmap(data, size);
}

int ethosu_system_poll(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds);
}
