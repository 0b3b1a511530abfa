#include "descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

unsigned stdio_plug(void)
{
    unsigned plugged = 0;
    int fd;
    while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        plugged |= 1U << fd;
    if (fd >= 0)
        close(fd);
    return plugged;
}

void stdio_unplug(unsigned plugged)
{
    int error = errno;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (plugged >> fd & 1 && fcntl(fd, F_GETFL) & O_PATH) /* unless the application has replaced it */
            close(fd);
    errno = error;
}

int above_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int error = errno;
    close(fd);
    errno = error;
    return moved;
}
