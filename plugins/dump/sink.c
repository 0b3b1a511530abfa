#include "dump.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

void sink_open(sink *out, int folder, const char *name)
{
    /* Writing past the process's limit would end it with SIGXFSZ. */
    struct rlimit limit;
    out->file_room = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
    out->used = 0;
    out->fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    out->error = out->fd < 0 ? errno : 0;
}

static void write_all(sink *out, const char *data, size_t bytes)
{
    while (bytes && !out->error) {
        ssize_t written = write(out->fd, data, bytes);
        if (written > 0)
            data += written, bytes -= (size_t)written;
        else if (written == 0 || errno != EINTR)
            out->error = written ? errno : EIO;
    }
}

static void flush(sink *out)
{
    write_all(out, out->buffer, out->used);
    out->used = 0;
}

void sink_write(sink *out, const void *data, size_t bytes)
{
    if (!out->error && (bytes > out->room || bytes > out->file_room))
        out->error = EFBIG;
    if (out->error || !bytes)
        return;
    out->room -= bytes;
    out->file_room -= bytes;
    if (bytes > sizeof out->buffer - out->used)
        flush(out);
    if (bytes > sizeof out->buffer) {
        write_all(out, data, bytes);
        return;
    }
    memcpy(out->buffer + out->used, data, bytes);
    out->used += bytes;
}

void sink_format(sink *out, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    sink_write(out, text, strlen(text));
}

int sink_close(sink *out)
{
    flush(out);
    if (!out->error && fsync(out->fd) != 0)
        out->error = errno;
    if (out->fd >= 0 && close(out->fd) != 0 && !out->error)
        out->error = errno;
    return out->error;
}
