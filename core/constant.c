/* Who owns the bytes of constants, and when they go. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/graph.h"

static void drop_whole_pages(const blob *bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = (page - (uintptr_t)bytes->data % page) % page;
    if (bytes->bytes >= lead + page)
        madvise((char *)bytes->data + lead, (bytes->bytes - lead) / page * page, MADV_DONTNEED);
}

void constant_drop_pages(const tensor *constant)
{
    if (constant->blob && constant->blob->mapped)
        drop_whole_pages(constant->blob);
}

void constant_release(tensor *constant)
{
    enum { LARGE_BYTES = 128 * 1024 };
    constant_drop_pages(constant);
    if (constant->blob && --constant->blob->references == 0) {
        /* free() would keep the pages, and so a second copy of the weights. */
        if (constant->blob->owned && constant->blob->bytes >= LARGE_BYTES)
            drop_whole_pages(constant->blob);
        free(constant->blob->owned);
        free(constant->blob);
    }
    constant->blob = NULL;
    constant->public.data = NULL;
}

static tenon_status attach(call *c, tensor *constant, const void *data, void *owned, bool mapped)
{
    blob *made = core_calloc(c, 1, sizeof *made);
    if (!made)
        return TENON_ERROR_MEMORY;
    *made = (blob){1, mapped, owned, data, constant->public.bytes};
    constant_release(constant);
    constant->blob = made;
    constant->public.data = data;
    return TENON_OK;
}

tenon_status constant_borrow(call *c, tensor *constant, const void *data, bool mapped)
{
    return attach(c, constant, data, NULL, mapped);
}

static void *allocate(call *c, tensor *constant, const void *contents)
{
    size_t bytes = constant->public.bytes;
    void *data = aligned_alloc(TENON_ALIGNMENT, tenon_align(bytes ? bytes : 1));
    if (!data)
        return out_of_memory(c, bytes), NULL;
    if (contents)
        memcpy(data, contents, bytes);
    if (attach(c, constant, data, data, false) == TENON_OK)
        return data;
    free(data);
    return NULL;
}

void *constant_allocate(call *c, tensor *constant)
{
    return allocate(c, constant, NULL);
}

tenon_status constant_make_own(call *c, tensor *constant)
{
    if (!constant->blob || constant->blob->owned || allocate(c, constant, constant->public.data))
        return TENON_OK;
    return TENON_ERROR_MEMORY;
}

const void *constant_aligned(call *c, tensor *constant)
{
    bool is_aligned = is_aligned_for(constant->public.data, constant->public.type);
    return is_aligned || constant_make_own(c, constant) == TENON_OK ? constant->public.data : NULL;
}
