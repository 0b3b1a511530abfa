#include "shared.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

tenon_status fail_with_errno(tenon_call *call, const char *what)
{
    bool is_memory = errno == ENOMEM || errno == ENOSPC;
    return tenon_fail(call, is_memory ? TENON_ERROR_MEMORY : TENON_ERROR_IO, NULL, "cannot %s: %s", what,
                      strerror(errno));
}

tenon_status shared_create(tenon_call *call, tenon_block *block)
{
    /* It counts as a file, and growing one past the limit would end the application with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && block->bytes > limit.rlim_cur)
        return tenon_fail(
            call, TENON_ERROR_LIMIT, NULL,
            "%zu bytes of shared memory would pass the process's limit on file size (ulimit -f)",
            block->bytes);
    int fd = memfd_create("tenon", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *data = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)block->bytes) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        data = mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) {
        tenon_status status = fail_with_errno(call, "make shared memory");
        if (fd >= 0)
            close(fd);
        return status;
    }
    block->fd = fd;
    block->data = data;
    return TENON_OK;
}

void shared_destroy(const tenon_block *block)
{
    if (!block->data)
        return;
    munmap(block->data, block->bytes);
    close(block->fd);
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self;
    return shared_create(call, block);
}

static tenon_status release(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    shared_destroy(block);
    return TENON_OK;
}

tenon_status shared_register(tenon_call *call, void *self)
{
    tenon_allocator allocator = {.size = sizeof allocator,
                                 .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                                 .name = "shared",
                                 .self = self,
                                 .allocate = allocate,
                                 .free = release};
    return call->host->register_allocator(call, &allocator);
}
