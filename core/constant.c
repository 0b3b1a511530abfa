/* Who owns the bytes of constants, and when they go. */
#include <stdlib.h>

#include "core/graph.h"
#include "core/runtime.h"
#include "core/snapshot.h"

void constant_release(tensor *constant)
{
    enum { LARGE_BYTES = 128 * 1024 };
    if (constant->blob && --constant->blob->references == 0) {
        extent *from = constant->blob->extent;
        if (from && --from->references == 0)
            discard_pages(from->data, from->bytes);
        /* free() would keep the pages, and so a second copy of the weights. */
        if (constant->blob->owned && constant->blob->bytes >= LARGE_BYTES)
            discard_pages(constant->blob->data, constant->blob->bytes);
        ledger_refund(constant->blob->runtime, constant->blob->maker, constant->blob->bytes);
        free(constant->blob->owned);
        free(constant->blob);
    }
    constant->blob = NULL;
    constant->public.data = NULL;
}

static tenon_status attach(call *c, tensor *constant, const void *data, void *owned, extent *from)
{
    blob *made = core_calloc(c, 1, sizeof *made);
    if (!made)
        return TENON_ERROR_MEMORY;
    *made = (blob){1, owned, from, data, constant->public.bytes, c->runtime, NULL};
    if (from)
        from->references++;
    constant_release(constant);
    constant->blob = made;
    constant->public.data = data;
    return TENON_OK;
}

tenon_status constant_borrow(call *c, tensor *constant, const void *data, extent *from)
{
    return attach(c, constant, data, NULL, from);
}

static void *allocate(call *c, tensor *constant, const void *contents, plugin *maker)
{
    size_t bytes = constant->public.bytes;
    if (ledger_charge(c, maker, bytes) != TENON_OK)
        return NULL;
    void *data = aligned_alloc(TENON_ALIGNMENT, tenon_align(bytes ? bytes : 1));
    if (data && contents)
        memcpy(data, contents, bytes);
    if ((data ? attach(c, constant, data, data, NULL) : out_of_memory(c, bytes)) == TENON_OK) {
        constant->blob->maker = maker;
        return data;
    }
    free(data);
    ledger_refund(c->runtime, maker, bytes);
    return NULL;
}

void *constant_allocate(call *c, tensor *constant, plugin *maker)
{
    return allocate(c, constant, NULL, maker);
}

tenon_status constant_make_own(call *c, tensor *constant)
{
    if (!constant->blob || constant->blob->owned)
        return TENON_OK;
    TENON_TRY(effort_spend(c, constant->public.bytes, &constant->public));
    return allocate(c, constant, constant->public.data, call_plugin(c)) ? TENON_OK : TENON_ERROR_MEMORY;
}

tenon_status constant_align(call *c, tensor *constant)
{
    bool is_aligned = is_aligned_for(constant->public.data, constant->public.type);
    return is_aligned ? TENON_OK : constant_make_own(c, constant);
}
