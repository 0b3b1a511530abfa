/* Small blocks come from the heap. Large ones are mapped, so that freeing them returns them to the system,
 * and lie on huge pages where those are to be had. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cpu.h"
#include "plugins/common/mappings.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* an older kernel refuses it, which costs only time */
#endif

/* The first two are estimates. */
enum { MIN_POPULATED = 16 << 10, MIN_MAPPING = 128 << 10, HUGE_PAGE = 2 << 20, MAX_SPARSE = 4 * HUGE_PAGE };

/* A mapped block of a session has this as its handle. Such a block may be a reserve that is mostly never
 * touched, so its start gets pages only as cpu_block_use() asks for them. */
struct sparse {
    size_t ready_bytes;
};

/* A page fault costs more than filling the page, so pages are asked for together. */
static void populate(char *data, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)data % page;
    if (bytes >= MIN_POPULATED && bytes >= lead + page)
        madvise(data + lead, (bytes - lead) / page * page, MADV_POPULATE_WRITE);
}

/* Pages are huge from `small` bytes on. */
static void *map_huge(size_t bytes, size_t small)
{
    size_t length = cpu_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *wide = map_zeros(NULL, length + HUGE_PAGE, 0);
    if (!wide)
        return NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + length, HUGE_PAGE - lead);
    if (length > small)
        madvise(wide + lead + small, length - small, MADV_HUGEPAGE);
    return wide + lead;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self;
    size_t bytes = block->bytes;
    bool is_sparse = call->session && bytes >= MIN_MAPPING;
    struct sparse *sparse = is_sparse ? calloc(1, sizeof *sparse) : NULL;
    char *data;
    if (bytes >= SIZE_MAX / 2 || (is_sparse && !sparse))
        data = NULL;
    else if (bytes < MIN_MAPPING)
        data = aligned_alloc(TENON_ALIGNMENT, tenon_align(bytes));
    else
        data = bytes < HUGE_PAGE ? map_zeros(NULL, bytes, 0) : map_huge(bytes, is_sparse ? MAX_SPARSE : 0);
    if (!data) {
        free(sparse);
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "cannot allocate %zu bytes", bytes);
    }
    if (!is_sparse)
        populate(data + bytes / HUGE_PAGE * HUGE_PAGE, bytes % HUGE_PAGE);
    block->data = data;
    block->handle = (uintptr_t)sparse;
    block->fd = -1;
    return TENON_OK;
}

static struct sparse *sparse_of(const tenon_block *block)
{
    return (struct sparse *)(uintptr_t)block->handle; // NOLINT(performance-no-int-to-ptr)
}

void cpu_block_use(const tenon_block *block, size_t bytes)
{
    struct sparse *sparse = block->owner == &cpu_allocator ? sparse_of(block) : NULL;
    size_t end = cpu_min(bytes, MAX_SPARSE), huge = end / HUGE_PAGE * HUGE_PAGE;
    if (!sparse || end <= sparse->ready_bytes)
        return;
    if (huge > sparse->ready_bytes)
        madvise(block->data, huge, MADV_HUGEPAGE);
    size_t start = cpu_max(huge, sparse->ready_bytes);
    populate((char *)block->data + start, end - start);
    sparse->ready_bytes = end;
}

static tenon_status release(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self;
    free(sparse_of(block));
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
    .self = (void *)&cpu_allocator,
    .allocate = allocate,
    .free = release,
};
