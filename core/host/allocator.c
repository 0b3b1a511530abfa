#include "core/host/allocator.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "core/host/ledger.h"
#include "core/host/table.h"

#define EACH_ALLOCATOR(item, host)                                                                           \
    for (list *at = (host)->allocators.next;                                                                 \
         at != &(host)->allocators && ((item) = CONTAINER_OF(at, allocator, link)); at = at->next)

enum { MAX_NAME_BYTES = 160 };

static tenon_status heap_allocate(void *self, tenon_call *public, tenon_block *made)
{
    (void)self;
    made->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(made->bytes));
    return made->data ? TENON_OK : out_of_memory(frame_of(public)->call, made->bytes);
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

static bool is_application(const plugin *who)
{
    return who == &who->host->application;
}

/* The callers of these three hold the lock. */
static allocator *find_by_name(plugin_host *host, const char *name)
{
    allocator *item;
    EACH_ALLOCATOR (item, host)
        if (item->registered && strcmp(item->name, name) == 0)
            return item;
    return NULL;
}

static allocator *find_first_of(plugin_host *host, const char *plugin_name, bool host_visible)
{
    allocator *item;
    EACH_ALLOCATOR (item, host)
        if (item->registered && !is_application(item->owner) &&
            strcmp(item->owner->info.name, plugin_name) == 0 && (!host_visible || is_host_visible(item)))
            return item;
    return NULL;
}

static allocator *resolve(const plugin *user, const char *name)
{
    char full[MAX_NAME_BYTES];
    if (name[0] == '.' && !is_application(user)) {
        snprintf(full, sizeof full, "%s%s", user->info.name, name);
        name = full;
    }
    allocator *found = find_by_name(user->host, name);
    return found ? found : find_first_of(user->host, name, false);
}

bool allocators_offered_by(const plugin *owner)
{
    allocator *item;
    EACH_ALLOCATOR (item, owner->host)
        if (item->owner == owner)
            return true;
    return false;
}

const plugin *allocator_supplier_of(const plugin *user)
{
    const char *name = user->core_values[PLUGIN_ALLOCATOR].text;
    const allocator *item = *name ? resolve(user, name) : NULL;
    return item ? item->owner : NULL;
}

static void full_name(char name[MAX_NAME_BYTES], const plugin *owner, const char *given)
{
    if (is_application(owner))
        snprintf(name, MAX_NAME_BYTES, "%s", given);
    else
        snprintf(name, MAX_NAME_BYTES, "%s.%s", owner->info.name, given + (given[0] == '.'));
}

tenon_status allocator_register(call *c, plugin *owner, const tenon_allocator *given)
{
    plugin_host *host = owner->host;
    tenon_status mistake = is_application(owner) ? TENON_ERROR_ARGUMENT : TENON_ERROR_PLUGIN;
    tenon_allocator table;
    copy_sized(&table, sizeof table, given);
    if (!table.name || !*table.name || strlen(table.name) > 63 || !table.allocate || !table.free)
        return FAIL(c, mistake, NULL, "an allocator needs a name of 1 to 63 bytes, `allocate` and `free`");
    allocator *item = checked_calloc(c, 1, sizeof *item + MAX_NAME_BYTES);
    if (!item)
        return TENON_ERROR_MEMORY;
    item->table = table;
    item->owner = owner;
    item->registered = true;
    full_name(item->name, owner, table.name);

    pthread_mutex_lock(&host->lock);
    bool taken = find_by_name(host, item->name) != NULL;
    if (!taken)
        list_append(&host->allocators, &item->link);
    pthread_mutex_unlock(&host->lock);
    if (!taken)
        return TENON_OK;
    free(item);
    return FAIL(c, mistake, NULL, "an allocator named '%s' is registered already", table.name);
}

tenon_status allocator_register_heap(call *c, plugin_host *host)
{
    static const tenon_allocator heap = {.size = sizeof heap,
                                         .flags = TENON_ALLOCATOR_HOST_VISIBLE | TENON_ALLOCATOR_PLAIN,
                                         .name = "heap",
                                         .self = (void *)&heap,
                                         .allocate = heap_allocate,
                                         .free = heap_free};
    return allocator_register(c, &host->application, &heap);
}

/* Freeing happens amid other work, often after a failure, so it runs as a nested call. Its failure becomes
 * the result of a teardown, and the pending failure of a plugin that asked for it. */
static void end_nested(call *nested, call *c, tenon_status status)
{
    if (call_flush(nested, status) == TENON_OK)
        return;
    if (c->context.phase == TENON_PHASE_TEARDOWN)
        call_set_result(c, nested->why);
    if (c->plugin_depth && c->failure.status == TENON_OK)
        call_rethrow(c, nested->why);
}

static void destroy(call *c, allocator *item)
{
    if (item->table.destroy) {
        call nested;
        tenon_failure record;
        call_begin_nested(&nested, c, &record);
        end_nested(&nested, c, INVOKE(&nested, item->owner, MODE_RELEASING, NULL, item->table, destroy));
    }
    free(item);
}

/* Takes the owner's newest allocator out of the registry. */
static allocator *take_newest(const plugin *owner)
{
    plugin_host *host = owner->host;
    for (list *at = host->allocators.previous; at != &host->allocators; at = at->previous) {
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
    for (;;) {
        pthread_mutex_lock(&owner->host->lock);
        allocator *item = take_newest(owner);
        pthread_mutex_unlock(&owner->host->lock);
        if (!item)
            return;
        destroy(c, item);
    }
}

void allocators_forget(const plugin *owner)
{
    for (allocator *item; (item = take_newest(owner));)
        free(item);
}

tenon_status allocator_hold(call *c, const plugin *user, const char *name, bool host_visible,
                            allocator **found)
{
    plugin_host *host = user->host;
    const char *configured = user->core_values[PLUGIN_ALLOCATOR].text;
    const char *wanted = name ? name : configured && *configured ? configured : NULL;
    char known[512] = "";

    pthread_mutex_lock(&host->lock);
    allocator *item = wanted ? resolve(user, wanted) : NULL;
    if (wanted && !item && host->open_waiting) {
        pthread_mutex_unlock(&host->lock);
        host->open_waiting(host);
        pthread_mutex_lock(&host->lock);
        item = resolve(user, wanted);
    }
    if (!wanted || (!name && item && item->owner == user && host_visible && !is_host_visible(item))) {
        item = is_application(user) ? NULL : find_first_of(host, user->info.name, host_visible);
        item = item ? item : find_by_name(host, "heap");
    }
    bool usable = item && (is_host_visible(item) || (item->owner == user && !host_visible));
    if (usable)
        item->holds++;
    *found = usable ? item : NULL;
    allocator *other;
    if (!usable)
        EACH_ALLOCATOR (other, host)
            if (other->registered && is_host_visible(other))
                append(known, sizeof known, "%s%s", *known ? ", " : "", other->name);
    pthread_mutex_unlock(&host->lock);

    if (usable)
        return TENON_OK;
    return FAIL(c, TENON_ERROR_CONFIG, NULL, "allocator '%s' is %s; the choices are %s",
                wanted ? wanted : "heap", item ? "not host-visible" : "not registered", known);
}

void allocator_drop(call *c, allocator *held)
{
    plugin_host *host = held->owner->host;
    pthread_mutex_lock(&host->lock);
    /* A plugin's allocator waits for the plugin's end, since its backend may still rely on it. */
    bool ends = --held->holds == 0 && !held->registered && is_application(held->owner);
    if (ends)
        list_remove(&held->link);
    pthread_mutex_unlock(&host->lock);
    if (ends)
        destroy(c, held);
}

tenon_status allocator_unregister(call *c, plugin *owner, const char *given)
{
    plugin_host *host = owner->host;
    char name[MAX_NAME_BYTES];
    full_name(name, owner, given ? given : "");
    pthread_mutex_lock(&host->lock);
    allocator *item = find_by_name(host, name);
    bool is_own = item && item->owner == owner && item->table.allocate != heap_allocate;
    if (is_own) {
        item->registered = false;
        item->holds++;
    }
    pthread_mutex_unlock(&host->lock);
    if (!is_own)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "the caller has registered no allocator named '%s'", name);
    allocator_drop(c, item);
    return TENON_OK;
}

static tenon_status fill_block(call *c, block *made)
{
    const allocator *from = made->from;
    size_t bytes = made->public.bytes;
    if (c->plugin_depth == MAX_PLUGIN_DEPTH)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "allocators call each other without end");
    tenon_status status = INVOKE(c, from->owner, MODE_PLAIN, NULL, from->table, allocate, &made->public);
    made->public.bytes = bytes; /* whatever the allocator rounded it to */
    return status;
}

/* On success the block has taken over the hold. */
static tenon_status create_block(call *c, allocator *held, plugin *charged, size_t bytes, block **result)
{
    TENON_TRY(ledger_charge(c, charged, bytes));
    block *made = checked_calloc(c, 1, sizeof *made);
    if (made) {
        made->public =
            (tenon_block){.size = sizeof made->public, .fd = -1, .owner = held->table.self, .bytes = bytes};
        made->from = held;
        made->charged = charged;
        list_init(&made->link);
    }
    tenon_status status = made ? fill_block(c, made) : TENON_ERROR_MEMORY;
    if (status != TENON_OK) {
        ledger_refund(charged, bytes);
        free(made);
        return status;
    }
    *result = made;
    return TENON_OK;
}

tenon_status block_allocate(call *c, plugin *user, const char *allocator_name, bool host_visible,
                            size_t bytes, block **result)
{
    allocator *from;
    block *made = *result = NULL;
    TENON_TRY(allocator_hold(c, user, allocator_name, host_visible, &from));
    tenon_status status = create_block(c, from, user, bytes ? bytes : 1, &made);
    if (status != TENON_OK) {
        allocator_drop(c, from);
        return status;
    }
    if (is_host_visible(from) && (!made->public.data || (uintptr_t)made->public.data % TENON_ALIGNMENT)) {
        status =
            FAIL(c, TENON_ERROR_PLUGIN, NULL, "allocator '%s' gave %p, not an address aligned to %d bytes",
                 from->name, made->public.data, TENON_ALIGNMENT);
        block_free(c, made);
        return status;
    }
    *result = made;
    return TENON_OK;
}

tenon_status block_free(call *c, block *freed)
{
    if (!freed)
        return TENON_OK;
    allocator *from = freed->from;
    pthread_mutex_lock(&from->owner->host->lock);
    list_remove(&freed->link);
    pthread_mutex_unlock(&from->owner->host->lock);

    call nested;
    tenon_failure record;
    call_begin_nested(&nested, c, &record);
    tenon_status status =
        INVOKE(&nested, from->owner, MODE_RELEASING, NULL, from->table, free, &freed->public);
    end_nested(&nested, c, status);
    ledger_refund(freed->charged, freed->public.bytes);
    free(freed);
    allocator_drop(c, from);
    return status;
}

tenon_status host_register_allocator(tenon_call *public, const tenon_allocator *table)
{
    const frame *f = frame_of(public);
    TENON_TRY(host_require(f->call, f->mode == MODE_OPENING, "register_allocator", "while opening"));
    return allocator_register(f->call, f->plugin, table);
}

tenon_status host_unregister_allocator(tenon_call *public, const char *name)
{
    const frame *f = frame_of(public);
    /* A plugin that failed to open may not have registered it, and one that closes has none left. */
    pthread_mutex_lock(&f->plugin->host->lock);
    bool is_done = f->mode == MODE_RELEASING && (!f->plugin->open || !allocators_offered_by(f->plugin));
    pthread_mutex_unlock(&f->plugin->host->lock);
    return is_done ? TENON_OK : allocator_unregister(f->call, f->plugin, name);
}

void allocators_list(plugin_host *host, const plugin *owner, tenon_line_fn *each, void *self)
{
    /* One at a time, so that the callback runs without the lock. */
    for (size_t wanted = 0;; wanted++) {
        char name[MAX_NAME_BYTES] = "";
        size_t index = 0;
        allocator *item;
        pthread_mutex_lock(&host->lock);
        EACH_ALLOCATOR (item, host)
            if (item->registered && (!owner || item->owner == owner) && index++ == wanted)
                memcpy(name, item->name, sizeof name);
        pthread_mutex_unlock(&host->lock);
        if (!*name)
            return;
        each(self, name);
    }
}
