/* Memory that plugins take through the host: who holds how much, and what is left when they close. */
#include <stdalign.h>
#include <stdlib.h>

#include "core/allocator.h"

typedef struct allocation {
    list link; /* in the ledger, or in a frame's temporaries */
    tenon_runtime *runtime;
    plugin *owner;
    size_t bytes;
    alignas(max_align_t) char data[];
} allocation;

void ledger_init(plugin *who, const char *name)
{
    who->info = (tenon_plugin_info){.size = sizeof who->info, .name = name, .library = ""};
    list_init(&who->heap);
    list_init(&who->blocks);
}

tenon_status ledger_charge(call *c, plugin *who, size_t bytes)
{
    if (bytes > SIZE_MAX / 2)
        return out_of_memory(c, bytes);
    if (!who)
        return TENON_OK;
    uint64_t limit = (uint64_t)who->core_values[PLUGIN_MEMORY_LIMIT].number;
    pthread_mutex_lock(&c->runtime->lock);
    size_t charged = who->charged;
    bool fits = !limit || (uint64_t)charged + bytes <= limit;
    if (fits)
        who->charged += bytes;
    pthread_mutex_unlock(&c->runtime->lock);
    if (fits)
        return TENON_OK;
    return FAIL(c, TENON_ERROR_MEMORY, NULL,
                "'%s' holds %zu bytes, and %zu more would pass its memory_limit of %s", who->info.name,
                charged, bytes, who->core_values[PLUGIN_MEMORY_LIMIT].text);
}

void ledger_refund(tenon_runtime *runtime, plugin *who, size_t bytes)
{
    if (!who)
        return;
    pthread_mutex_lock(&runtime->lock);
    who->charged -= bytes;
    pthread_mutex_unlock(&runtime->lock);
}

static void *allocate(call *c, list *into, size_t count, size_t each)
{
    plugin *who = call_plugin(c);
    size_t bytes = each && count > SIZE_MAX / each ? SIZE_MAX : count * each;
    if (ledger_charge(c, who, bytes) != TENON_OK)
        return NULL;
    allocation *made = core_calloc(c, 1, sizeof *made + bytes);
    if (!made) {
        ledger_refund(c->runtime, who, bytes);
        return NULL;
    }
    made->runtime = c->runtime;
    made->owner = who;
    made->bytes = bytes;
    pthread_mutex_lock(&c->runtime->lock);
    list_append(into, &made->link);
    pthread_mutex_unlock(&c->runtime->lock);
    return made->data;
}

static void release(allocation *freed)
{
    pthread_mutex_lock(&freed->runtime->lock);
    list_remove(&freed->link);
    freed->owner->charged -= freed->bytes;
    pthread_mutex_unlock(&freed->runtime->lock);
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
    call *c = call_of(public);
    return allocate(c, &call_plugin(c)->heap, count, bytes);
}

void *host_alloc_temporary(tenon_call *public, size_t count, size_t bytes)
{
    call *c = call_of(public);
    return allocate(c, &c->frames[c->depth - 1].temporaries, count, bytes);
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
    call *c = call_of(public);
    block *made;
    *result = NULL;
    TENON_TRY(block_allocate(c, call_plugin(c), allocator_name, bytes, &made));
    pthread_mutex_lock(&c->runtime->lock);
    list_append(&call_plugin(c)->blocks, &made->link);
    pthread_mutex_unlock(&c->runtime->lock);
    *result = &made->public;
    return TENON_OK;
}

tenon_status host_free_block(tenon_call *public, const tenon_block *given)
{
    call *c = call_of(public);
    if (!given)
        return TENON_OK;
    /* Looked up by address, since the core may have reclaimed it as a leak. */
    block *freed = CONTAINER_OF(given, block, public);
    const list *ledger = &call_plugin(c)->blocks;
    pthread_mutex_lock(&c->runtime->lock);
    const list *at = ledger->previous;
    while (at != ledger && at != &freed->link)
        at = at->previous;
    pthread_mutex_unlock(&c->runtime->lock);
    TENON_TRY(host_require(c, at != ledger, "free_block", "on a live block from allocate_block()"));
    return block_free(c, freed);
}

void ledger_reclaim_blocks(call *c, plugin *who, bool is_leak)
{
    c->blamed = who;
    while (!list_is_empty(&who->blocks)) {
        block *left = CONTAINER_OF(who->blocks.previous, block, link);
        if (is_leak)
            call_settle(c, FAIL(c, TENON_ERROR_LEAK, NULL,
                                "'%s' leaked a block of %zu bytes from allocator '%s'", who->info.name,
                                left->public.bytes, left->from->name));
        block_free(c, left);
    }
    c->blamed = NULL;
}

void ledger_reclaim_heap(call *c, plugin *who, bool is_leak)
{
    size_t bytes = 0;
    size_t count = release_all(&who->heap, &bytes);
    c->blamed = who;
    if (count && is_leak)
        call_settle(c, FAIL(c, TENON_ERROR_LEAK, NULL,
                            "'%s' leaked %zu bytes of heap memory in %zu allocation%s", who->info.name, bytes,
                            count, count == 1 ? "" : "s"));
    c->blamed = NULL;
}
