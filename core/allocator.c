#include "core/allocator.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/text.h"

#define EACH_ALLOCATOR(item, runtime)                                                                        \
    for (list *at = (runtime)->allocators.next;                                                              \
         at != &(runtime)->allocators && ((item) = CONTAINER_OF(at, allocator, link)); at = at->next)

enum { MOST_NAME_BYTES = 160 };

static tenon_status heap_allocate(void *self, tenon_call *public, tenon_block *made)
{
    (void)self;
    made->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(made->bytes));
    return made->data ? TENON_OK : out_of_memory(call_of(public), made->bytes);
}

static tenon_status heap_free(void *self, tenon_call *public, const tenon_block *freed)
{
    (void)self, (void)public;
    free(freed->data);
    return TENON_OK;
}

static bool is_host_visible(const allocator *item)
{
    return item->table.flags & TENON_ALLOCATOR_HOST_VISIBLE;
}

/* The callers of these three hold the lock. */
static allocator *find_by_name(tenon_runtime *runtime, const char *name)
{
    allocator *item;
    EACH_ALLOCATOR (item, runtime)
        if (item->registered && strcmp(item->name, name) == 0)
            return item;
    return NULL;
}

static allocator *find_first_of(tenon_runtime *runtime, const plugin *owner, bool host_visible)
{
    allocator *item;
    EACH_ALLOCATOR (item, runtime)
        if (item->registered && item->owner == owner && (!host_visible || is_host_visible(item)))
            return item;
    return NULL;
}

static allocator *resolve(tenon_runtime *runtime, const plugin *user, const char *name)
{
    char full[MOST_NAME_BYTES];
    if (name[0] == '.' && user) {
        snprintf(full, sizeof full, "%s%s", user->info.name, name);
        name = full;
    }
    allocator *found = find_by_name(runtime, name);
    return found ? found : find_first_of(runtime, runtime_find_plugin(runtime, name), false);
}

bool allocators_offered_by(tenon_runtime *runtime, const plugin *owner)
{
    allocator *item;
    EACH_ALLOCATOR (item, runtime)
        if (item->owner == owner)
            return true;
    return false;
}

const plugin *allocator_supplier_of(tenon_runtime *runtime, const plugin *user)
{
    const char *name = user->core_values[PLUGIN_ALLOCATOR].text;
    const allocator *item = *name ? resolve(runtime, user, name) : NULL;
    return item ? item->owner : NULL;
}

static void full_name(char name[MOST_NAME_BYTES], const call *c, const plugin *owner, const char *given)
{
    if (owner == &c->runtime->application)
        snprintf(name, MOST_NAME_BYTES, "%s", given);
    else
        snprintf(name, MOST_NAME_BYTES, "%s.%s", owner->info.name, given + (given[0] == '.'));
}

static tenon_status add(call *c, plugin *owner, const tenon_allocator *given)
{
    tenon_runtime *runtime = c->runtime;
    tenon_status mistake = owner == &runtime->application ? TENON_ERROR_ARGUMENT : TENON_ERROR_PLUGIN;
    tenon_allocator table;
    copy_sized(&table, sizeof table, given);
    if (!table.name || !*table.name || strlen(table.name) > 63 || !table.allocate || !table.free)
        return FAIL(c, mistake, NULL, "an allocator needs a name of 1 to 63 bytes, `allocate` and `free`");
    allocator *item = core_calloc(c, 1, sizeof *item + MOST_NAME_BYTES);
    if (!item)
        return TENON_ERROR_MEMORY;
    item->table = table;
    item->owner = owner;
    item->registered = true;
    full_name(item->name, c, owner, table.name);

    pthread_mutex_lock(&runtime->lock);
    bool taken = find_by_name(runtime, item->name) != NULL;
    if (!taken)
        list_append(&runtime->allocators, &item->link);
    pthread_mutex_unlock(&runtime->lock);
    if (!taken)
        return TENON_OK;
    free(item);
    return FAIL(c, mistake, NULL, "an allocator named '%s' is registered already", table.name);
}

tenon_status allocators_init(call *c)
{
    static const tenon_allocator heap = {.size = sizeof heap,
                                         .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                                         .name = "heap",
                                         .self = (void *)&heap,
                                         .allocate = heap_allocate,
                                         .free = heap_free};
    return add(c, &c->runtime->application, &heap);
}

/* Freeing happens amid other work, often after a failure, so it runs as a call of its own. */
static void begin_side_call(call *side, const call *c, tenon_failure *record)
{
    call_begin(side, c->runtime, c->public.phase, record);
    side->model = c->model;
}

static tenon_status end_side_call(call *side, call *c, tenon_status status)
{
    if (call_settle(side, status) == TENON_OK)
        return TENON_OK;
    if (c->public.phase == TENON_PHASE_TEARDOWN)
        call_keep(c, side->why);
    if (c->depth && c->failure.status == TENON_OK)
        call_adopt(c, side->why);
    return status;
}

static void destroy(call *c, allocator *item)
{
    if (item->table.destroy) {
        call side;
        tenon_failure record;
        begin_side_call(&side, c, &record);
        end_side_call(
            &side, c,
            INVOKE_RELEASE(&side, item->owner, item->table.destroy(item->table.self, &side.public)));
    }
    free(item);
}

/* Takes the owner's newest allocator out of the registry. */
static allocator *take_newest(tenon_runtime *runtime, const plugin *owner)
{
    for (list *at = runtime->allocators.previous; at != &runtime->allocators; at = at->previous) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of an item's leaving a circular list
        if (CONTAINER_OF(at, allocator, link)->owner == owner) {
            list_remove(at);
            return CONTAINER_OF(at, allocator, link);
        }
    }
    return NULL;
}

void allocators_destroy(call *c, const plugin *owner)
{
    for (allocator *item; (item = take_newest(c->runtime, owner));)
        destroy(c, item);
}

tenon_status allocator_hold(call *c, const plugin *user, const char *name, bool host_visible,
                            allocator **found)
{
    tenon_runtime *runtime = c->runtime;
    const char *configured = user ? user->core_values[PLUGIN_ALLOCATOR].text : NULL;
    const char *wanted = name ? name : configured && *configured ? configured : NULL;
    char known[512] = "";

    pthread_mutex_lock(&runtime->lock);
    allocator *item = wanted ? resolve(runtime, user, wanted) : NULL;
    if (!wanted || (!name && item && item->owner == user && host_visible && !is_host_visible(item))) {
        item = find_first_of(runtime, user, host_visible);
        item = item ? item : find_by_name(runtime, "heap");
    }
    bool usable = item && (is_host_visible(item) || (item->owner == user && !host_visible));
    if (usable)
        item->holds++;
    *found = usable ? item : NULL;
    allocator *other;
    if (!usable)
        EACH_ALLOCATOR (other, runtime)
            if (other->registered && is_host_visible(other))
                append(known, sizeof known, "%s%s", *known ? ", " : "", other->name);
    pthread_mutex_unlock(&runtime->lock);

    if (usable)
        return TENON_OK;
    return FAIL(c, TENON_ERROR_CONFIG, NULL, "allocator '%s' is %s; the choices are %s",
                wanted ? wanted : "heap", item ? "not host-visible" : "not registered", known);
}

void allocator_drop(call *c, allocator *held)
{
    pthread_mutex_lock(&c->runtime->lock);
    /* A plugin's allocator waits for the plugin's end, since its backend may still rely on it. */
    bool ends = --held->holds == 0 && !held->registered && held->owner == &c->runtime->application;
    if (ends)
        list_remove(&held->link);
    pthread_mutex_unlock(&c->runtime->lock);
    if (ends)
        destroy(c, held);
}

static tenon_status withdraw(call *c, const plugin *owner, const char *given)
{
    char name[MOST_NAME_BYTES];
    full_name(name, c, owner, given ? given : "");
    pthread_mutex_lock(&c->runtime->lock);
    allocator *item = find_by_name(c->runtime, name);
    bool is_own = item && item->owner == owner && item->table.allocate != heap_allocate;
    if (is_own) {
        item->registered = false;
        item->holds++;
    }
    pthread_mutex_unlock(&c->runtime->lock);
    if (!is_own)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "the caller has registered no allocator named '%s'", name);
    allocator_drop(c, item);
    return TENON_OK;
}

static tenon_status fill_block(call *c, allocator *from, block *made)
{
    if (c->depth == CALL_MOST_FRAMES)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "allocators call each other without end");
    return INVOKE(c, from->owner, from->table.allocate(from->table.self, &c->public, &made->public));
}

tenon_status block_allocate_from(call *c, allocator *held, plugin *charged, size_t bytes, block **result)
{
    *result = NULL;
    bytes = bytes ? bytes : 1;
    TENON_TRY(ledger_charge(c, charged, bytes));
    block *made = core_calloc(c, 1, sizeof *made);
    if (made) {
        made->public =
            (tenon_block){.size = sizeof made->public, .fd = -1, .owner = held->table.self, .bytes = bytes};
        made->from = held;
        made->charged = charged;
        list_init(&made->link);
    }
    tenon_status status = made ? fill_block(c, held, made) : TENON_ERROR_MEMORY;
    if (status != TENON_OK) {
        ledger_refund(c->runtime, charged, bytes);
        free(made);
        return status;
    }
    made->public.bytes = bytes;
    pthread_mutex_lock(&c->runtime->lock);
    held->holds++;
    pthread_mutex_unlock(&c->runtime->lock);

    if (is_host_visible(held) && (!made->public.data || (uintptr_t)made->public.data % TENON_ALIGNMENT)) {
        status =
            FAIL(c, TENON_ERROR_PLUGIN, NULL, "allocator '%s' gave %p, not an address aligned to %d bytes",
                 held->name, made->public.data, TENON_ALIGNMENT);
        block_free(c, made);
        return status;
    }
    *result = made;
    return TENON_OK;
}

tenon_status block_allocate(call *c, plugin *user, const char *allocator_name, size_t bytes, block **result)
{
    allocator *from;
    *result = NULL;
    TENON_TRY(allocator_hold(c, user, allocator_name, false, &from));
    tenon_status status = block_allocate_from(c, from, user, bytes, result);
    allocator_drop(c, from);
    return status;
}

tenon_status block_free(call *c, block *freed)
{
    if (!freed)
        return TENON_OK;
    allocator *from = freed->from;
    pthread_mutex_lock(&c->runtime->lock);
    list_remove(&freed->link);
    pthread_mutex_unlock(&c->runtime->lock);

    call side;
    tenon_failure record;
    begin_side_call(&side, c, &record);
    tenon_status status =
        INVOKE_RELEASE(&side, from->owner, from->table.free(from->table.self, &side.public, &freed->public));
    end_side_call(&side, c, status);
    ledger_refund(c->runtime, freed->charged, freed->public.bytes);
    free(freed);
    allocator_drop(c, from);
    return status;
}

tenon_status host_register_allocator(tenon_call *public, const tenon_allocator *table)
{
    call *c = call_of(public);
    TENON_TRY(host_require(c, call_plugin(c)->opening, "register_allocator", "while opening"));
    return add(c, call_plugin(c), table);
}

tenon_status host_unregister_allocator(tenon_call *public, const char *name)
{
    call *c = call_of(public);
    /* By the time a plugin closes, the core has done it. */
    if (!call_plugin(c)->open && !call_plugin(c)->opening)
        return TENON_OK;
    return withdraw(c, call_plugin(c), name);
}

tenon_status tenon_allocator_register(tenon_runtime *runtime, const tenon_allocator *table,
                                      tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_CONFIGURE, why);
    return call_settle(&c, add(&c, &runtime->application, table));
}

tenon_status tenon_allocator_unregister(tenon_runtime *runtime, const char *name, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_TEARDOWN, why);
    call_settle(&c, withdraw(&c, &runtime->application, name));
    return c.result;
}

void tenon_runtime_list_allocators(tenon_runtime *runtime, const char *plugin_name, tenon_line_fn *each,
                                   void *self)
{
    fork_notice(runtime);
    const plugin *owner = plugin_name ? runtime_find_plugin(runtime, plugin_name) : NULL;
    /* One at a time, so that the callback runs without the lock. */
    for (size_t wanted = 0;; wanted++) {
        char name[MOST_NAME_BYTES] = "";
        size_t index = 0;
        allocator *item;
        pthread_mutex_lock(&runtime->lock);
        EACH_ALLOCATOR (item, runtime)
            if (item->registered && (!plugin_name || item->owner == owner) && index++ == wanted)
                memcpy(name, item->name, sizeof name);
        pthread_mutex_unlock(&runtime->lock);
        if (!*name)
            return;
        each(self, name);
    }
}
