#include "core/host/ledger.h"

#include <stdalign.h>
#include <stdlib.h>

#include "core/host/allocator.h"
#include "core/host/table.h"

typedef struct allocation {
    list link; /* in the ledger, or in a frame's temporaries */
    plugin *owner;
    size_t bytes;
    alignas(max_align_t) char data[];
} allocation;

tenon_status ledger_charge(call *c, plugin *who, size_t bytes)
{
    if (bytes > SIZE_MAX / 2)
        return out_of_memory(c, bytes);
    if (!who)
        return TENON_OK;
    uint64_t limit = (uint64_t)who->core_values[PLUGIN_MEMORY_LIMIT].number;
    pthread_mutex_lock(&who->host->lock);
    size_t charged = who->charged;
    bool fits = !limit || (uint64_t)charged + bytes <= limit;
    if (fits)
        who->charged += bytes;
    pthread_mutex_unlock(&who->host->lock);
    if (fits)
        return TENON_OK;
    return FAIL(c, TENON_ERROR_MEMORY, NULL,
                "'%s' holds %zu bytes, and %zu more would pass its memory_limit of %s", who->info.name,
                charged, bytes, who->core_values[PLUGIN_MEMORY_LIMIT].text);
}

void ledger_refund(plugin *who, size_t bytes)
{
    if (!who)
        return;
    pthread_mutex_lock(&who->host->lock);
    who->charged -= bytes;
    pthread_mutex_unlock(&who->host->lock);
}

static void *allocate(const frame *f, list *into, size_t count, size_t each)
{
    call *c = f->call;
    plugin *who = f->plugin;
    size_t bytes = each && count > SIZE_MAX / each ? SIZE_MAX : count * each;
    if (ledger_charge(c, who, bytes) != TENON_OK)
        return NULL;
    allocation *made = checked_calloc(c, 1, sizeof *made + bytes);
    if (!made) {
        ledger_refund(who, bytes);
        return NULL;
    }
    made->owner = who;
    made->bytes = bytes;
    pthread_mutex_lock(&who->host->lock);
    list_append(into, &made->link);
    pthread_mutex_unlock(&who->host->lock);
    return made->data;
}

static void release(allocation *freed)
{
    pthread_mutex_lock(&freed->owner->host->lock);
    list_remove(&freed->link);
    freed->owner->charged -= freed->bytes;
    pthread_mutex_unlock(&freed->owner->host->lock);
    free(freed);
}

/* Returns how many there were, and adds up their bytes. */
static size_t release_all(list *head, size_t *bytes)
{
    size_t count = 0;
    for (list *at = head->previous; at != head; count++) {
        allocation *freed = CONTAINER_OF(at, allocation, link);
        at = at->previous;
        *bytes += freed->bytes;
        release(freed);
    }
    return count;
}

void *host_alloc(tenon_call *public, size_t count, size_t bytes)
{
    frame *f = frame_of(public);
    return allocate(f, &f->plugin->heap, count, bytes);
}

void *host_alloc_temporary(tenon_call *public, size_t count, size_t bytes)
{
    frame *f = frame_of(public);
    return allocate(f, &f->temporaries, count, bytes);
}

void host_free(tenon_call *public, void *memory)
{
    (void)public;
    if (memory)
        release(CONTAINER_OF(memory, allocation, data));
}

void ledger_free_temporaries(frame *ended)
{
    size_t bytes = 0;
    release_all(&ended->temporaries, &bytes);
}

tenon_status host_allocate_block(tenon_call *public, const char *allocator_name, size_t bytes,
                                 const tenon_block **result)
{
    call *c = frame_of(public)->call;
    plugin *who = frame_of(public)->plugin;
    block *made;
    *result = NULL;
    TENON_TRY(block_allocate(c, who, allocator_name, false, bytes, &made));
    pthread_mutex_lock(&who->host->lock);
    list_append(&who->blocks, &made->link);
    pthread_mutex_unlock(&who->host->lock);
    *result = &made->public;
    return TENON_OK;
}

tenon_status host_free_block(tenon_call *public, const tenon_block *given)
{
    call *c = frame_of(public)->call;
    plugin *who = frame_of(public)->plugin;
    if (!given)
        return TENON_OK;
    /* Looked up by address, since the core may have reclaimed it as a leak. */
    block *freed = CONTAINER_OF(given, block, public);
    const list *ledger = &who->blocks;
    pthread_mutex_lock(&who->host->lock);
    const list *at = ledger->previous;
    while (at != ledger && at != &freed->link)
        at = at->previous;
    pthread_mutex_unlock(&who->host->lock);
    TENON_TRY(host_require(c, at != ledger, "free_block", "on a live block from allocate_block()"));
    return block_free(c, freed);
}

static bool can_leak(const plugin *who)
{
    return who->open && !who->left_behind;
}

void ledger_reclaim_blocks(call *c, plugin *who)
{
    SCOPE_CONTEXT(c);
    c->context.plugin = who->info.name;
    while (!list_is_empty(&who->blocks)) {
        block *left = CONTAINER_OF(who->blocks.previous, block, link);
        if (can_leak(who))
            call_flush(c,
                       FAIL(c, TENON_ERROR_LEAK, NULL, "'%s' leaked a block of %zu bytes from allocator '%s'",
                            who->info.name, left->public.bytes, left->from->name));
        block_free(c, left);
    }
}

void ledger_reclaim_heap(call *c, plugin *who)
{
    SCOPE_CONTEXT(c);
    c->context.plugin = who->info.name;
    size_t bytes = 0;
    size_t count = release_all(&who->heap, &bytes);
    if (count && can_leak(who))
        call_flush(c,
                   FAIL(c, TENON_ERROR_LEAK, NULL, "'%s' leaked %zu bytes of heap memory in %zu allocation%s",
                        who->info.name, bytes, count, count == 1 ? "" : "s"));
}
