#include "shared.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/common/mappings.h"

tenon_status fail_with_errno(tenon_call *call, const char *what)
{
    bool is_memory = errno == ENOMEM || errno == ENOSPC;
    return tenon_fail(call, is_memory ? TENON_ERROR_MEMORY : TENON_ERROR_IO, NULL, "cannot %s: %s", what,
                      strerror(errno));
}

tenon_status shared_create_file(tenon_call *call, tenon_block *block)
{
    if ((block->data = map_memory_file(block->bytes, &block->fd)))
        return TENON_OK;
    if (errno != EFBIG)
        return fail_with_errno(call, "make shared memory");
    return tenon_fail(call, TENON_ERROR_LIMIT, NULL,
                      "%zu bytes of shared memory would pass the process's limit on file size (ulimit -f)",
                      block->bytes);
}

tenon_status shared_create(tenon_call *call, tenon_block *block)
{
    TENON_TRY(shared_create_file(call, block));
    if (mapping_track(block->data, block->bytes, block->fd))
        return TENON_OK;
    shared_destroy(block);
    block->data = NULL;
    return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory");
}

void shared_destroy(const tenon_block *block)
{
    if (!block->data)
        return;
    mapping_untrack(block->data);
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
