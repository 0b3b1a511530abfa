/* A model's cache of packed weights. An entry lives as long as a partition of any of its plans holds it. */
#include <search.h>
#include <stdlib.h>

#include "core/plan.h"

typedef struct weights {
    const plugin *who;
    const void *key;
    size_t key_bytes;
    uint32_t holds;
    block *block;
} weights;

static int compare_keys(const void *left, const void *right)
{
    const weights *a = left;
    const weights *b = right;
    if (a->who != b->who)
        return (uintptr_t)a->who < (uintptr_t)b->who ? -1 : 1;
    if (a->key_bytes != b->key_bytes)
        return a->key_bytes < b->key_bytes ? -1 : 1;
    return memcmp(a->key, b->key, a->key_bytes);
}

static tenon_status add_entry(call *c, const weights *wanted, const char *allocator_name, size_t bytes,
                              weights **result)
{
    weights *entry = core_calloc(c, 1, sizeof *entry + wanted->key_bytes);
    if (!entry)
        return TENON_ERROR_MEMORY;
    *entry = *wanted;
    entry->key = memcpy(entry + 1, wanted->key, wanted->key_bytes);
    tenon_status status = block_allocate(c, c->compiling->who, allocator_name, bytes, &entry->block);
    if (status == TENON_OK && !tsearch(entry, &c->model->weights, compare_keys))
        status = out_of_memory(c, sizeof *entry);
    if (status != TENON_OK) {
        block_free(c, entry->block);
        free(entry);
        return status;
    }
    c->model->weight_bytes += entry->block->public.bytes;
    *result = entry;
    return TENON_OK;
}

tenon_status host_weights(tenon_call *public, const char *allocator_name, const void *key, size_t key_bytes,
                          size_t bytes, const tenon_block **result, bool *fresh)
{
    call *c = call_of(public);
    partition *part = c->compiling;
    TENON_TRY(host_require(c, part && key, "weights", "while compiling, with a key"));
    weights **held = pool_grow(c, &c->graph->memory, part->weights, part->weight_count, sizeof *held);
    if (!held)
        return TENON_ERROR_MEMORY;
    part->weights = held;

    weights wanted = {.who = part->who, .key = key, .key_bytes = key_bytes};
    weights **found = tfind(&wanted, &c->model->weights, compare_keys);
    weights *entry = found ? *found : NULL;
    if (!entry)
        TENON_TRY(add_entry(c, &wanted, allocator_name, bytes, &entry));
    TENON_TRY(host_require(c, bytes <= entry->block->public.bytes, "weights", "with one size for one key"));
    entry->holds++;
    held[part->weight_count++] = entry;
    *result = &entry->block->public;
    *fresh = !found;
    return TENON_OK;
}

void weights_release(call *c, partition *holder)
{
    while (holder->weight_count) {
        weights *entry = holder->weights[--holder->weight_count];
        if (--entry->holds)
            continue;
        tdelete(entry, &c->model->weights, compare_keys);
        c->model->weight_bytes -= entry->block->public.bytes;
        block_free(c, entry->block);
        free(entry);
    }
}
