#include "core/graph/constant.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/host/ledger.h"

void constant_release(tensor *constant)
{
    blob *held = constant->blob;
    if (held && --held->references == 0) {
        if (held->extent && --held->extent->references == 0)
            discard_pages(held->extent->data, held->extent->bytes);
        ledger_refund(held->maker, held->bytes);
        pages_free(held->owned, held->bytes);
        free(held);
    }
    constant->blob = NULL;
    constant->public.data = NULL;
}

static tenon_status attach(call *c, tensor *constant, blob contents)
{
    blob *made = checked_calloc(c, 1, sizeof *made);
    if (!made)
        return TENON_ERROR_MEMORY;
    *made = contents;
    made->references = 1;
    made->bytes = constant->public.bytes;
    if (made->extent)
        made->extent->references++;
    constant_release(constant);
    constant->blob = made;
    constant->public.data = made->data;
    return TENON_OK;
}

tenon_status constant_borrow(call *c, tensor *constant, const void *data, extent *from)
{
    return attach(c, constant, (blob){.extent = from, .data = data});
}

void constant_share(tensor *constant, const tensor *original)
{
    if (original->blob)
        original->blob->references++;
    constant_release(constant);
    constant->blob = original->blob;
    constant->public.data = original->public.data;
    constant->public.constant_id = original->public.constant_id;
}

void constant_discard_part(const tensor *constant, size_t offset, size_t bytes)
{
    const blob *held = constant->blob;
    bool is_alone =
        held && held->references == 1 && (held->owned || (held->extent && held->extent->references == 1));
    if (is_alone && offset <= held->bytes && bytes <= held->bytes - offset)
        discard_pages((const char *)held->data + offset, bytes);
}

tenon_status constant_own_for_all(call *c, graph *g, tensor *constant)
{
    blob *held = constant->blob;
    if (held && !held->owned) {
        TENON_TRY(budget_spend(c, g, held->bytes, &constant->public));
        if (!(held->owned = pages_allocate(held->bytes)))
            return out_of_memory(c, held->bytes);
        held->data = memcpy(held->owned, held->data, held->bytes);
    }
    constant->public.data = held ? held->data : NULL;
    return TENON_OK;
}

static void *allocate(call *c, tensor *constant, const void *contents, plugin *maker)
{
    size_t bytes = constant->public.bytes;
    if (ledger_charge(c, maker, bytes) != TENON_OK)
        return NULL;
    void *data = pages_allocate(bytes);
    if (!data)
        out_of_memory(c, bytes);
    else if (contents)
        memcpy(data, contents, bytes);
    if (data && attach(c, constant, (blob){.owned = data, .data = data, .maker = maker}) == TENON_OK)
        return data;
    pages_free(data, bytes);
    ledger_refund(maker, bytes);
    return NULL;
}

void *constant_allocate(call *c, tensor *constant, plugin *maker)
{
    return allocate(c, constant, NULL, maker);
}

tenon_status constant_make_own(call *c, graph *g, tensor *constant, plugin *maker)
{
    if (!constant->blob || constant->blob->owned)
        return TENON_OK;
    TENON_TRY(budget_spend(c, g, constant->public.bytes, &constant->public));
    return allocate(c, constant, constant->public.data, maker) ? TENON_OK : TENON_ERROR_MEMORY;
}

tenon_status constant_align(call *c, graph *g, tensor *constant, plugin *maker)
{
    bool is_aligned = is_aligned_for(constant->public.data, constant->public.type);
    return is_aligned ? TENON_OK : constant_make_own(c, g, constant, maker);
}

/* Widening 4-bit weights to floats costs 16 for each byte of the file, and so does each later rewrite of
 * them, such as a transpose. This leaves room for 16 of those. */
static uint64_t budget_of(const graph *g)
{
    enum { BASE = 1 << 30, FOR_EACH_FILE_BYTE = 256 };
    return BASE + FOR_EACH_FILE_BYTE * g->shared->source_bytes;
}

bool budget_can_spare(const graph *g, uint64_t cost)
{
    return *g->budget_spent + cost <= budget_of(g) / 2;
}

tenon_status budget_spend(call *c, graph *g, uint64_t cost, const tenon_tensor *made)
{
    if (*g->budget_spent + cost > budget_of(g))
        return FAIL(c, TENON_ERROR_LIMIT, made->producer,
                    "computing the constants up to '%s' takes %" PRIu64
                    " bytes and multiply-adds; the limit for a model of this size is %" PRIu64,
                    made->name, *g->budget_spent + cost, budget_of(g));
    *g->budget_spent += cost;
    return TENON_OK;
}
