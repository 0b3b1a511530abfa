/* Small blocks come from the heap. Large ones are mapped, so that freeing them returns them to the system,
 * and lie on huge pages where those are to be had. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cpu.h"
#include "plugins/common/mappings.h"

enum { MIN_MAPPING = 64 << 10, HUGE_PAGE = 2 << 20 }; /* the first is an estimate */

static void *map_huge(size_t bytes)
{
    size_t length = cpu_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *wide = map_zeros(NULL, length + HUGE_PAGE, 0);
    if (!wide)
        return NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + length, HUGE_PAGE - lead);
    madvise(wide + lead, length, MADV_HUGEPAGE);
    return wide + lead;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self;
    if (block->bytes < MIN_MAPPING)
        block->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    else if (block->bytes < HUGE_PAGE)
        block->data = map_zeros(NULL, block->bytes, MAP_POPULATE);
    else
        block->data = block->bytes < SIZE_MAX / 2 ? map_huge(block->bytes) : NULL;
    if (!block->data)
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "cannot allocate %zu bytes", block->bytes);
    block->handle = (uintptr_t)block->data;
    block->fd = -1;
    return TENON_OK;
}

static tenon_status release(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self;
    if (block->bytes < MIN_MAPPING)
        free(block->data);
    else if (munmap(block->data, block->bytes))
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "cannot unmap %zu bytes: %s", block->bytes,
                          strerror(errno));
    return TENON_OK;
}

const tenon_allocator cpu_allocator = {
    .size = sizeof cpu_allocator,
    .flags = TENON_ALLOCATOR_HOST_VISIBLE | TENON_ALLOCATOR_PLAIN,
    .name = "pages",
    .allocate = allocate,
    .free = release,
};
