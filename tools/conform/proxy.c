/* The proxy looks like a plugin to the core, and like the core to the plugin. It gives the plugin a host
 * table of its own, whose functions may inject a failure and otherwise forward to the core's. When the plugin
 * registers a descriptor (a backend, an importer...), the core gets a copy whose entries are the proxy's and
 * whose `self` is a wrapper around the original. Each such entry builds a proxy_call, through which the host
 * functions find the core's call again. The forwarding functions of both directions are generated from the
 * lists in proxy_tables.h. */
#include "tools/conform/proxy.h"

#include <tenon/inspect.h>

#include "plugins/common/sized.h"
#include "tools/conform/proxy_tables.h"

/* The `self` that the core is given for a descriptor. They come from the host's heap, so that the core frees
 * them if the plugin fails to open. */
typedef struct wrapper {
    struct wrapper *next;
    proxy *proxy;
#define MEMBER(what, entries, ...) tenon_##what what;
    union {
        PROXY_DESCRIPTORS(MEMBER)
    };
} wrapper;

typedef struct opened {
    proxy *proxy;
    void *state;
    wrapper *wrappers;
    tenon_setup setup;
    char beyond_setup[PROXY_MAX_NEWER_BY];
} opened;

typedef struct opening_call {
    proxy_call call;
    opened *plugin;
} opening_call;

/* Counts a call, and returns the failure that it is to meet, with its cause recorded, or else TENON_OK. */
static tenon_status inject(proxy_call *c, unsigned side, const char *name)
{
    proxy_faults *faults = c->proxy->faults;
    if (!faults || !(faults->counted & side))
        return TENON_OK;
    uint32_t number = ++faults->calls;
    bool is_due = number == faults->fail_at || (faults->persistent && faults->injected);
    if (!(faults->refuses ? faults->refuses(c->proxy->inner.name, name) : is_due))
        return TENON_OK;
    if (faults->injected++ == 0) {
        faults->failed_call = name;
        faults->failed_within = c->entry;
    }
    c->met_injection = true;
    if (c->proxy->injecting)
        c->proxy->injecting(c, name);
    tenon_status status = side == PROXY_PLUGIN_CALLS       ? TENON_ERROR_DEVICE
                          : strcmp(name, "poll") == 0      ? TENON_ERROR_CANCELLED
                          : strcmp(name, "fall_back") == 0 ? TENON_ERROR_FALLBACK
                                                           : TENON_ERROR_MEMORY;
    if (!c->edit_error)
        tenon_record(c->inner, status, NULL, PROXY_CAUSE " in %s", name);
    return status;
}

static tenon_status inject_into_edit(proxy_call *c, const char *name)
{
    tenon_status status = c->edit_error ? c->edit_error : inject(c, PROXY_HOST_CALLS, name);
    if (c->editing)
        c->edit_error = status;
    return status;
}

/* Calls into the plugin */

static proxy_call call_for(proxy *p, tenon_call *inner, const char *entry)
{
    proxy_call c = {.inner = inner, .proxy = p, .entry = entry};
    if (inner)
        c.public = *inner;
    c.public.size += p->newer_by;
    c.public.host = &p->host;
    return c;
}

static void enter(proxy_call *c)
{
    if (c->proxy->entering)
        c->proxy->entering(c);
}

static tenon_status leave(proxy_call *c, tenon_status status)
{
    if (c->proxy->leaving)
        c->proxy->leaving(c, status);
    if (status == TENON_ERROR_UNSUPPORTED && c->proxy->takes_every_partition &&
        strcmp(c->entry, "backend.wants_partition") == 0)
        return TENON_OK;
    return c->edit_error ? c->edit_error : status;
}

/* The core records the wrapper as a block's owner, but a backend recognises its blocks by its own `self`. */
static tenon_block *owned_by(tenon_block *block, const void *own)
{
    block->owner = own;
    return block;
}

/* A body for each kind of entry in proxy_tables.h. `outer` is the call that the plugin gets. */
#define BEGIN(name, inner)                                                                                   \
    proxy_call c = call_for(from->proxy, inner, name);                                                       \
    __attribute__((unused)) tenon_call *outer = &c.public;
#define ENTRY_STATUS(name, result, invocation)                                                               \
    BEGIN(name, call)                                                                                        \
    TENON_TRY(inject(&c, PROXY_PLUGIN_CALLS, name));                                                         \
    enter(&c);                                                                                               \
    return leave(&c, invocation);
#define ENTRY_EDITS(name, result, invocation) ENTRY_STATUS(name, result, (c.editing = true, invocation))
#define ENTRY_RELEASE(name, result, invocation)                                                              \
    BEGIN(name, call)                                                                                        \
    enter(&c);                                                                                               \
    TENON_TRY(leave(&c, invocation));                                                                        \
    return inject(&c, PROXY_PLUGIN_CALLS, name);
#define ENTRY_INFALLIBLE(name, inner, statement)                                                             \
    BEGIN(name, inner)                                                                                       \
    enter(&c);                                                                                               \
    statement;                                                                                               \
    leave(&c, TENON_OK);
#define ENTRY_SURE(name, result, invocation) ENTRY_INFALLIBLE(name, call, invocation)
#define ENTRY_NOTICE(name, result, invocation) ENTRY_INFALLIBLE(name, NULL, invocation)
#define ENTRY_ANSWER(name, result, invocation)                                                               \
    ENTRY_INFALLIBLE(name, NULL, result answer = (invocation)) return answer;

#define DEFINE_ENTRY(what, name, kind, result, parameters, arguments)                                        \
    static result what##_##name parameters                                                                   \
    {                                                                                                        \
        const wrapper *from = self;                                                                          \
        void *own = from->what.self;                                                                         \
        ENTRY_##kind(#what "." #name, result, from->what.name arguments)                                     \
    }
#define DEFINE_ENTRIES(what, entries, ...) entries(DEFINE_ENTRY)
PROXY_DESCRIPTORS(DEFINE_ENTRIES)

/* Calls to the host */

#define HOST_SURE(name, arguments) inner->host->name arguments;
#define HOST_LOOKUP(name, arguments) return inner->host->name arguments;
#define HOST_STATUS(name, arguments)                                                                         \
    TENON_TRY(inject(proxy_call_of(call), PROXY_HOST_CALLS, #name));                                         \
    return inner->host->name arguments;
#define HOST_POINTER(name, arguments)                                                                        \
    return inject(proxy_call_of(call), PROXY_HOST_CALLS, #name) ? NULL : inner->host->name arguments;
#define HOST_RELEASE(name, arguments)                                                                        \
    TENON_TRY(inner->host->name arguments);                                                                  \
    return inject(proxy_call_of(call), PROXY_HOST_CALLS, #name);
#define HOST_EDIT(name, arguments)                                                                           \
    TENON_TRY(inject_into_edit(proxy_call_of(call), #name));                                                 \
    return inner->host->name arguments;
#define HOST_EDIT_POINTER(name, arguments)                                                                   \
    return inject_into_edit(proxy_call_of(call), #name) ? 0 : inner->host->name arguments;

#define FORWARD(name, kind, result, parameters, arguments)                                                   \
    static result host_##name parameters                                                                     \
    {                                                                                                        \
        tenon_call *inner = proxy_call_of(call)->inner;                                                      \
        HOST_##kind(name, arguments)                                                                         \
    }
#define NOT_GENERATED(...)
PROXY_HOST_FUNCTIONS(FORWARD, NOT_GENERATED)

static void host_fail(tenon_call *call, tenon_status status, const tenon_node *node, const char *format,
                      va_list args)
{
    proxy_call *c = proxy_call_of(call);
    c->gave_cause = true;
    if (!c->edit_error)
        c->inner->host->fail(c->inner, status, node, format, args);
}

static wrapper *add_wrapper(proxy_call *c)
{
    opened *plugin = ((opening_call *)c)->plugin;
    wrapper *made = c->inner->host->alloc(c->inner, 1, sizeof *made);
    if (made) {
        made->proxy = c->proxy;
        made->next = plugin->wrappers;
        plugin->wrappers = made;
    }
    return made;
}

/* An entry that the plugin lacks stays absent. Outside `open`, the core refuses the call. */
#define REPLACE_ENTRY(what, name, ...) passed.name = passed.name ? what##_##name : NULL;
#define DEFINE_REGISTER(what, entries, ...)                                                                  \
    static tenon_status host_register_##what(tenon_call *call, const tenon_##what *given)                    \
    {                                                                                                        \
        proxy_call *c = proxy_call_of(call);                                                                 \
        if (strcmp(c->entry, "open") != 0)                                                                   \
            return c->inner->host->register_##what(c->inner, given);                                         \
        TENON_TRY(inject(c, PROXY_HOST_CALLS, "register_" #what));                                           \
        wrapper *made = add_wrapper(c);                                                                      \
        if (!made)                                                                                           \
            return TENON_ERROR_MEMORY;                                                                       \
        copy_sized(&made->what, sizeof made->what, given);                                                   \
        tenon_##what passed = made->what;                                                                    \
        passed.size = sizeof passed;                                                                         \
        passed.self = made;                                                                                  \
        entries(REPLACE_ENTRY) return c->inner->host->register_##what(c->inner, &passed);                    \
    }
PROXY_DESCRIPTORS(DEFINE_REGISTER)

/* These take no call, so there is nothing to wrap. */
#define host_status_name tenon_status_name
#define host_phase_name tenon_phase_name
#define host_format_tensor tenon_format_tensor
#define host_format_attrs tenon_format_attrs
#define TABLE_ENTRY(name, ...) .name = host_##name,
const tenon_host proxy_host = {.size = sizeof proxy_host,
                               .abi_version = TENON_ABI_VERSION,
                               PROXY_HOST_FUNCTIONS(TABLE_ENTRY, TABLE_ENTRY)};

#define ONE_POINTER(...) +sizeof(void (*)(void)) // NOLINT(bugprone-macro-parentheses): a term of a sum
_Static_assert(sizeof(tenon_host) == offsetof(tenon_host, status_name)
                                         PROXY_HOST_FUNCTIONS(ONE_POINTER, ONE_POINTER),
               "tenon_host has an entry that proxy_tables.h lacks");
#define ASSERT_COMPLETE(what, entries, first, end)                                                           \
    _Static_assert((end) == offsetof(tenon_##what, first) entries(ONE_POINTER),                              \
                   "tenon_" #what " has an entry that proxy_tables.h lacks");
PROXY_DESCRIPTORS(ASSERT_COMPLETE)

/* The plugin's descriptor */

static tenon_status open_through(proxy *p, tenon_call *call, const tenon_setup *setup, void **state)
{
    opening_call opening = {call_for(p, call, "open"), NULL};
    proxy_call *c = &opening.call;
    TENON_TRY(inject(c, PROXY_PLUGIN_CALLS, "open"));
    opened *plugin = *state = opening.plugin = call->host->alloc(call, 1, sizeof *plugin);
    if (!plugin)
        return TENON_ERROR_MEMORY;
    plugin->proxy = p;
    plugin->setup = *setup;
    plugin->setup.size += p->newer_by;
    p->host.size = sizeof p->host + p->newer_by;
    enter(c);
    return leave(c, p->inner.open(&c->public, &plugin->setup, &plugin->state));
}

static tenon_status close_through(tenon_call *call, void *state)
{
    opened *plugin = state;
    proxy *p = plugin->proxy;
    proxy_call c = call_for(p, call, "close");
    enter(&c);
    tenon_status status = leave(&c, p->inner.close ? p->inner.close(&c.public, plugin->state) : TENON_OK);
    for (wrapper *next, *each = plugin->wrappers; each; each = next) {
        next = each->next;
        call->host->free(call, each);
    }
    call->host->free(call, plugin);
    return status == TENON_OK && p->inner.close ? inject(&c, PROXY_PLUGIN_CALLS, "close") : status;
}

static tenon_status after_fork_through(tenon_call *call, void *state)
{
    opened *plugin = state;
    proxy_call c = call_for(plugin->proxy, call, "after_fork");
    enter(&c);
    return leave(&c, plugin->proxy->inner.after_fork(&c.public, plugin->state));
}

typedef tenon_status open_fn(tenon_call *call, const tenon_setup *setup, void **state);

static const tenon_plugin *describe(proxy *p, open_fn *open, uint32_t oldest_abi, uint32_t newest_abi)
{
    const tenon_plugin *given = p->inner_entry(oldest_abi, newest_abi);
    copy_sized(&p->inner, sizeof p->inner, given);
    /* The core refuses this one with the message that it would have had without a proxy. */
    if (!p->inner.open)
        return given;
    p->descriptor = p->inner;
    p->descriptor.size = sizeof p->descriptor;
    p->descriptor.open = open;
    p->descriptor.close = close_through;
    p->descriptor.after_fork = p->inner.after_fork ? after_fork_through : NULL;
    return &p->descriptor;
}

static proxy *slots[PROXY_MAX_ACTIVE];

#define SLOTS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define DEFINE_SLOT(n)                                                                                       \
    static tenon_status open_##n(tenon_call *call, const tenon_setup *setup, void **state)                   \
    {                                                                                                        \
        return open_through(slots[n], call, setup, state);                                                   \
    }                                                                                                        \
    static const tenon_plugin *entry_##n(uint32_t oldest_abi, uint32_t newest_abi)                           \
    {                                                                                                        \
        return describe(slots[n], open_##n, oldest_abi, newest_abi);                                         \
    }
SLOTS(DEFINE_SLOT)

bool proxy_start(proxy *p, tenon_plugin_entry_fn *entry, proxy_faults *faults)
{
#define SLOT_ENTRY(n) entry_##n,
    static tenon_plugin_entry_fn *const entries[PROXY_MAX_ACTIVE] = {SLOTS(SLOT_ENTRY)};
    for (size_t i = 0; i < PROXY_MAX_ACTIVE; i++) {
        if (!slots[i]) {
            slots[i] = p;
            *p = (proxy){.entry = entries[i], .faults = faults, .host = proxy_host, .inner_entry = entry};
            return true;
        }
    }
    return false;
}

void proxy_stop(proxy *p)
{
    for (size_t i = 0; i < PROXY_MAX_ACTIVE; i++)
        if (slots[i] == p)
            slots[i] = NULL;
}
