/* An allocator whose blocks are shared memory with a descriptor, which another process can map. One for a
 * device would take them from a dma-buf heap or its driver in the same way.
 *     cc -shared -fPIC -o sharing.so allocator.c $(pkg-config --cflags --libs tenon-plugin)
 *     tenon bench MODEL --set sharing.library=./sharing.so --set cpu.allocator=sharing */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for memfd_create(); NOLINT(bugprone-reserved-identifier) */
#endif
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <tenon/plugin.h>
#include <unistd.h>

/* Above 2, since the application may have closed its standard streams. */
static int new_descriptor(void)
{
    int first = memfd_create("tenon-block", MFD_CLOEXEC);
    if (first < 0 || first > STDERR_FILENO)
        return first;
    int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    return moved;
}

/* The core has set `bytes`, and keeps the accounts. A page is aligned more than TENON_ALIGNMENT asks. */
static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self;
    int fd = new_descriptor();
    void *data = fd >= 0 && ftruncate(fd, (off_t)block->bytes) == 0
                     ? mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
    if (data == MAP_FAILED) {
        int error = errno;
        if (fd >= 0)
            close(fd);
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "no %zu bytes of shared memory (errno %d)",
                          block->bytes, error);
    }
    block->fd = fd;
    block->data = data;
    return TENON_OK;
}

static tenon_status free_block(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    munmap(block->data, block->bytes);
    close(block->fd);
    return TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    tenon_allocator allocator = {.size = sizeof allocator,
                                 .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                                 .name = "memfd",
                                 .allocate = allocate,
                                 .free = free_block};
    return call->host->register_allocator(call, &allocator);
}

/* It has no `after_fork`, so the child of a fork(), which would share these blocks, does not use it. */
const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "sharing",
                                        .version = "1.0",
                                        .open = open_plugin};
    (void)oldest_abi, (void)newest_abi;
    return &plugin;
}
