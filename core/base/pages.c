#include "core/base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <tenon/plugin.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* an older kernel refuses it, which costs only time */
#endif

enum { MIN_POPULATED = 16 << 10, MIN_DISCARDED = 128 << 10, HUGE_PAGE = 2 << 20 };

static void advise_within(const void *data, size_t bytes, int advice)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = (page - (uintptr_t)data % page) % page;
    if (bytes >= lead + page)
        madvise((char *)data + lead, (bytes - lead) / page * page, advice);
}

void discard_pages(const void *data, size_t bytes)
{
    advise_within(data, bytes, MADV_DONTNEED);
}

void *pages_map(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), length = (bytes + page - 1) / page * page;
    size_t huge = length / HUGE_PAGE * HUGE_PAGE, slack = huge ? HUGE_PAGE : 0;
    if (bytes > SIZE_MAX / 2)
        return NULL;
    char *data = mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    if (huge) {
        size_t lead = -(uintptr_t)data % HUGE_PAGE;
        if (lead)
            munmap(data, lead);
        data += lead;
        munmap(data + length, slack - lead);
        madvise(data, length, MADV_HUGEPAGE);
    }
    advise_within(data + huge, length - huge, MADV_POPULATE_WRITE);
    return data;
}

void *pages_allocate(size_t bytes)
{
    if (bytes >= HUGE_PAGE)
        return pages_map(bytes);
    void *data = aligned_alloc(TENON_ALIGNMENT, tenon_align(bytes ? bytes : 1));
    if (data && bytes >= MIN_POPULATED)
        advise_within(data, bytes, MADV_POPULATE_WRITE);
    return data;
}

void pages_free(void *data, size_t bytes)
{
    if (data && bytes >= HUGE_PAGE) {
        munmap(data, bytes);
        return;
    }
    if (data && bytes >= MIN_DISCARDED) /* free() would keep the pages */
        discard_pages(data, bytes);
    free(data);
}
