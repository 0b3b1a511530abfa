/* Blocks that are kept for the backend: a model's weights, and a session's memory and scratch. */
#include <search.h>
#include <stdlib.h>

#include "helper.h"

typedef struct weights {
    const void *model;
    const void *key;
    size_t key_bytes;
    uint32_t holds;
    held_block *block;
} weights;

typedef struct weights_hold {
    SLIST_ENTRY(weights_hold) link;
    weights *entry;
} weights_hold;

static void *all_weights; /* a tsearch() tree */
static LIST_HEAD(session_list, session) sessions;

static int compare_weights(const void *left, const void *right)
{
    const weights *a = left, *b = right;
    if (a->model != b->model)
        return (uintptr_t)a->model < (uintptr_t)b->model ? -1 : 1;
    return a->key_bytes == b->key_bytes  ? memcmp(a->key, b->key, a->key_bytes)
           : a->key_bytes < b->key_bytes ? -1
                                         : 1;
}

static tenon_status add_weights(job *j, const weights *wanted, const char *allocator, size_t bytes,
                                weights **result)
{
    weights *entry = take(j, sizeof *entry + wanted->key_bytes);
    if (!entry)
        return TENON_ERROR_MEMORY;
    *entry = (weights){wanted->model, memcpy(entry + 1, wanted->key, wanted->key_bytes), wanted->key_bytes, 0,
                       NULL};
    tenon_status status = block_allocate(j, allocator, bytes, &entry->block);
    if (status == TENON_OK && tsearch(entry, &all_weights, compare_weights)) {
        *result = entry;
        return TENON_OK;
    }
    block_free(j, entry->block);
    free(entry);
    return status != TENON_OK ? status : FAIL(j, TENON_ERROR_MEMORY, "the helper process is out of memory");
}

tenon_status host_weights(tenon_call *call, const char *allocator, const void *key, size_t key_bytes,
                          size_t bytes, const tenon_block **block, bool *fresh)
{
    job *j = job_of(call);
    TENON_TRY(require(j, j->compiling && key, "weights", "while compiling, with a key"));
    weights wanted = {.model = call->model, .key = key, .key_bytes = key_bytes};
    weights **found = tfind(&wanted, &all_weights, compare_weights);
    TENON_TRY(
        require(j, !found || bytes <= (*found)->block->public.bytes, "weights", "with one size for one key"));
    weights_hold *hold = take(j, sizeof *hold);
    if (!hold)
        return TENON_ERROR_MEMORY;
    hold->entry = found ? *found : NULL;
    tenon_status status = found ? TENON_OK : add_weights(j, &wanted, allocator, bytes, &hold->entry);
    if (status != TENON_OK) {
        free(hold);
        return status;
    }
    hold->entry->holds++;
    SLIST_INSERT_HEAD(&j->compiling->weights, hold, link);
    *block = &hold->entry->block->public;
    *fresh = !found;
    return TENON_OK;
}

void release_weights(job *j, executable *holder)
{
    for (weights_hold *hold; (hold = SLIST_FIRST(&holder->weights)); free(hold)) {
        SLIST_REMOVE_HEAD(&holder->weights, link);
        if (--hold->entry->holds)
            continue;
        tdelete(hold->entry, &all_weights, compare_weights);
        block_free(j, hold->entry->block);
        free(hold->entry);
    }
}

session *join_session(job *j)
{
    session *joined = LIST_FIRST(&sessions);
    while (joined && joined->identity != j->call.session)
        joined = LIST_NEXT(joined, link);
    if (!joined) {
        if (!(joined = take(j, sizeof *joined)))
            return NULL;
        joined->identity = j->call.session;
        LIST_INSERT_HEAD(&sessions, joined, link);
    }
    joined->instance_count++;
    return joined;
}

void leave_session(job *j, session *left)
{
    if (--left->instance_count)
        return;
    for (held_block *kept = LIST_FIRST(&left->kept), *next; kept; kept = next) {
        next = LIST_NEXT(kept, link);
        block_free(j, kept);
    }
    block_free(j, left->scratch);
    LIST_REMOVE(left, link);
    free(left);
}

tenon_status host_session_memory(tenon_call *call, const char *allocator, const char *key, size_t bytes,
                                 const tenon_block **block)
{
    job *j = job_of(call);
    TENON_TRY(require(j, j->preparing && key, "session_memory", "while preparing, with a key"));
    held_block *kept = LIST_FIRST(&j->preparing->kept);
    while (kept && (strcmp(kept->key, key) != 0 || kept->public.bytes < bytes))
        kept = LIST_NEXT(kept, link);
    if (!kept) {
        char *copy = take(j, strlen(key) + 1);
        tenon_status status = copy ? block_allocate(j, allocator, bytes, &kept) : TENON_ERROR_MEMORY;
        if (status != TENON_OK) {
            free(copy);
            return status;
        }
        kept->key = memcpy(copy, key, strlen(key) + 1);
        LIST_INSERT_HEAD(&j->preparing->kept, kept, link);
    }
    *block = &kept->public;
    return TENON_OK;
}

tenon_status grow_scratch(job *j, session *owner, size_t bytes)
{
    if (bytes <= (owner->scratch ? owner->scratch->public.bytes : 0))
        return TENON_OK;
    held_block *larger;
    TENON_TRY(block_allocate(j, NULL, bytes, &larger));
    block_free(j, owner->scratch);
    owner->scratch = larger;
    return TENON_OK;
}

tenon_status host_scratch(tenon_call *call, size_t bytes, tenon_span *span)
{
    static const tenon_block nothing = {.size = sizeof nothing, .fd = -1, .data = (void *)&nothing};
    job *j = job_of(call);
    TENON_TRY(require(j, j->executing, "scratch", "while executing"));
    if (!bytes) {
        *span = (tenon_span){&nothing, 0, 0};
        return TENON_OK;
    }
    size_t declared = j->executing->executable->scratch_bytes;
    size_t offset = tenon_align(j->scratch_used);
    if (offset > declared || bytes > declared - offset)
        return FAIL(j, TENON_ERROR_MEMORY,
                    "%zu bytes of scratch were asked for after %zu, but need_scratch() declared %zu", bytes,
                    offset, declared);
    *span = (tenon_span){&j->executing->session->scratch->public, offset, bytes};
    j->scratch_used = offset + bytes;
    return TENON_OK;
}
