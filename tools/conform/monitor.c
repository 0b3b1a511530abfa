#include "tools/conform/monitor.h"

#include <pthread.h>
#include <stdlib.h>

#include "tools/conform/child.h"
#include "tools/conform/guarded.h"
#include "tools/conform/proxy_tables.h"

enum { HEAP_GUARD = 32, FREED_BYTE = 0xdd };

/* From alloc() or alloc_temporary(). */
typedef struct allocation {
    struct allocation *next;
    const proxy *owner;
    const proxy_call *ends_with; /* NULL unless it is temporary */
    const char *entry;
    char *data;
    size_t bytes;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;

static monitor *monitor_of(const proxy_call *call)
{
    return (monitor *)call->proxy;
}

static void forbid_while_executing(tenon_call *call, const char *function)
{
    if (strcmp(proxy_call_of(call)->entry, "backend.execute") == 0)
        finding("`backend.execute` called %s(), but a run allocates nothing. Declare the memory with "
                "need_scratch() in `compile` or `reshape` and take it with scratch(), or use "
                "session_memory() in `prepare`",
                function);
}

static void *allocate(tenon_call *call, size_t count, size_t each, bool is_temporary)
{
    proxy_call *c = proxy_call_of(call);
    forbid_while_executing(call, is_temporary ? "alloc_temporary" : "alloc");
    size_t bytes = each && count > SIZE_MAX / 2 / each ? SIZE_MAX / 2 : count * each;
    char *start =
        (is_temporary ? proxy_host.alloc_temporary : proxy_host.alloc)(call, 1, bytes + 2 * HEAP_GUARD);
    if (!start)
        return NULL;
    memset(start, GUARD_BYTE, HEAP_GUARD);
    memset(start + HEAP_GUARD + bytes, GUARD_BYTE, HEAP_GUARD);
    allocation *made = must_allocate(1, sizeof *made);
    pthread_mutex_lock(&lock);
    *made = (allocation){allocations, c->proxy, is_temporary ? c : NULL, c->entry, start + HEAP_GUARD, bytes};
    allocations = made;
    pthread_mutex_unlock(&lock);
    c->observer_state = is_temporary ? made : c->observer_state;
    return start + HEAP_GUARD;
}

/* Unlinks and returns the newest allocation that matches. Exactly one of the three arguments is not NULL. */
static allocation *take(const void *data, const proxy_call *ends_with, const proxy *owner)
{
    pthread_mutex_lock(&lock);
    allocation **link = &allocations, *found;
    while ((found = *link) && found->data != data && found->owner != owner &&
           (!ends_with || found->ends_with != ends_with))
        link = &found->next;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    return found;
}

static void retire(allocation *freed)
{
    char what[96];
    WRITE(what, "heap memory that `%s` allocated", freed->entry);
    guards_are_intact(freed->data - HEAP_GUARD, freed->data, freed->bytes,
                      freed->data + freed->bytes + HEAP_GUARD, what);
    memset(freed->data, FREED_BYTE, freed->bytes);
    free(freed);
}

static void *monitored_alloc(tenon_call *call, size_t count, size_t bytes)
{
    return allocate(call, count, bytes, false);
}

static void *monitored_alloc_temporary(tenon_call *call, size_t count, size_t bytes)
{
    return allocate(call, count, bytes, true);
}

static void monitored_free(tenon_call *call, void *memory)
{
    proxy_call *c = proxy_call_of(call);
    allocation *freed = memory ? take(memory, NULL, NULL) : NULL;
    if (memory && !freed)
        finding("`%s` freed memory twice, or memory that is not from the host's alloc()", c->entry);
    if (!freed)
        return;
    if (freed->owner != c->proxy)
        finding(
            "`%s` freed memory that belongs to another runtime. Keep what `open` makes in its *state and in "
            "`self`, not in a global",
            c->entry);
    retire(freed);
    proxy_host.free(call, (char *)memory - HEAP_GUARD);
}

static tenon_status monitored_allocate_block(tenon_call *call, const char *allocator, size_t bytes,
                                             const tenon_block **block)
{
    forbid_while_executing(call, "allocate_block");
    return proxy_host.allocate_block(call, allocator, bytes, block);
}

static tenon_status monitored_fall_back(tenon_call *call, const char *reason)
{
    if (!strstr(shared->plugin.devices, "stand-in: "))
        APPEND(shared->plugin.devices, "stand-in: %s\n", reason);
    return proxy_host.fall_back(call, reason);
}

bool is_plausible_size(const char *type, uint32_t size, size_t least, size_t today)
{
    bool is_plausible = size >= least && size <= 16 * today && size % sizeof(uint32_t) == 0;
    if (!is_plausible)
        finding("its %s has size %u. Set `size` to sizeof(%s), which is %zu here", type, size, type, today);
    return is_plausible;
}

static void remember(monitor *m, unsigned offer, const void *descriptor)
{
    const tenon_allocator *allocator = descriptor;
    shared->plugin.offers |= offer;

    if (offer == OFFERS_allocator && m->allocator_count < MONITOR_MAX_ALLOCATORS)
        m->allocators[m->allocator_count++] =
            (tenon_allocator){.name = allocator->name, .flags = allocator->flags};
}

#define MONITOR_REGISTER(what, entries, first, ...)                                                          \
    static tenon_status monitored_register_##what(tenon_call *call, const tenon_##what *given)               \
    {                                                                                                        \
        if (given)                                                                                           \
            is_plausible_size("tenon_" #what, given->size,                                                   \
                              offsetof(tenon_##what, first) + sizeof given->first, sizeof *given);           \
        TENON_TRY(proxy_host.register_##what(call, given));                                                  \
        remember(monitor_of(proxy_call_of(call)), OFFERS_##what, given);                                     \
        return TENON_OK;                                                                                     \
    }
PROXY_DESCRIPTORS(MONITOR_REGISTER)
MONITOR_REGISTER(isolator, , load)

/* An allocator or a hook may run within another of the plugin's entries. */
static _Thread_local struct {
    const char *entries[16];
    uint32_t depth;
} running;

static void show_running(void)
{
    uint32_t top = (running.depth - 1) % COUNT_OF(running.entries);
    WRITE(shared->check.entry, "%s", running.depth ? running.entries[top] : "");
    shared->check.heartbeat++;
}

static void injecting(proxy_call *call, const char *name)
{
    const proxy_faults *faults = call->proxy->faults;
    if (faults->injected == 1)
        WRITE(shared->check.injection, "%s() failed in `%s` (host call %u%s)", name, call->entry,
              faults->fail_at, faults->persistent ? ", and all after it" : "");
}

static void entering(proxy_call *call)
{
    running.entries[running.depth++ % COUNT_OF(running.entries)] = call->entry;
    show_running();
    monitor_of(call)->hook_calls += strcmp(call->entry, "hook.hear") == 0;
    monitor_of(call)->reshapes += strcmp(call->entry, "backend.reshape") == 0;
}

static void leaving(proxy_call *call, tenon_status status)
{
    monitor *m = monitor_of(call);
    for (allocation *left; call->observer_state && (left = take(NULL, call, NULL));)
        retire(left);
    if (status != TENON_OK)
        m->last_failed = call->entry;
    else if (call->met_injection && !call->edit_error)
        m->ignored_failure = true;
    if (strcmp(call->entry, "open") == 0)
        m->opened = status == TENON_OK;
    if (status == TENON_ERROR_UNSUPPORTED && !call->gave_cause &&
        strcmp(call->entry, "backend.supports") == 0)
        finding("`backend.supports` declined a node without a reason, which users need. Return "
                "tenon_decline(call, \"why\")");
    if (status == TENON_ERROR_UNSUPPORTED && !call->gave_cause &&
        strcmp(call->entry, "backend.wants_partition") == 0)
        finding("`backend.wants_partition` declined without a reason. Return tenon_decline(call, \"why\")");
    running.depth--;
    show_running();
}

void monitor_start(monitor *m, tenon_plugin_entry_fn *entry)
{
    proxy_start(&m->proxy, entry, &m->faults);
    tenon_host *host = &m->proxy.host;
    host->alloc = monitored_alloc;
    host->alloc_temporary = monitored_alloc_temporary;
    host->free = monitored_free;
    host->allocate_block = monitored_allocate_block;
    host->fall_back = monitored_fall_back;
#define INSTALL(what, entries, ...) host->register_##what = monitored_register_##what;
    PROXY_DESCRIPTORS(INSTALL)
    host->register_isolator = monitored_register_isolator;
    m->proxy.injecting = injecting;
    m->proxy.entering = entering;
    m->proxy.leaving = leaving;
}

bool monitor_stop(monitor *m)
{
    const char *entry = NULL;
    size_t bytes = 0;
    for (allocation *left; (left = take(NULL, NULL, &m->proxy)); free(left)) {
        entry = left->entry;
        bytes = left->bytes;
    }
    proxy_stop(&m->proxy);
    if (entry && m->opened)
        finding("it leaks: %zu bytes that `%s` allocated were never freed. Give them to the host's free(), "
                "also when the call fails",
                bytes, entry);
    return entry && m->opened;
}
