/* The host is the side of the plugin ABI that plugins call: a runtime has one, and so has the isolation
 * helper. It lists what each plugin has registered and allocated, so that all can be undone whatever the
 * plugin forgets. */
#ifndef TENON_CORE_PLUGIN_H
#define TENON_CORE_PLUGIN_H

#include <stdatomic.h>

#include "core/base/arena.h"
#include "core/host/hooks.h"

/* The keys that the core reads in every plugin's section. */
enum {
    PLUGIN_LIBRARY,
    PLUGIN_ISOLATION,
    PLUGIN_TIMEOUT,
    PLUGIN_MEMORY_LIMIT,
    PLUGIN_ALLOCATOR,
    PLUGIN_OPEN_FOR,
    PLUGIN_KEYS
};

typedef struct plugin {
    struct plugin_host *host;
    tenon_plugin_info info;
    tenon_failure failure; /* why it did not load, or was left behind */
    tenon_value core_values[PLUGIN_KEYS];
    tenon_plugin_entry_fn *entry; /* set from the start for a built-in one */
    void *library;
    const tenon_isolator *isolated_by; /* while that has it loaded */
    tenon_plugin descriptor;
    tenon_setup setup;
    void *state;
    bool open;
    bool left_behind; /* this is the child of a fork(), which must not call it */

    /* For a plugin that is opened on demand; see core/runtime/demand.c. */
    atomic_bool waits; /* until this is false, another thread may be opening it */
    bool is_late;
    unsigned opens_for;
    tenon_value open_for;
    struct plugin *absent;

    /* What it registered, apart from allocators and hooks, which the host lists under their owner. */
    tenon_importer *importers;
    uint32_t importer_count;
    tenon_pass *passes;
    uint32_t pass_count;
    tenon_evaluator evaluator;
    tenon_isolator isolator;
    tenon_store store;
    tenon_backend backend; /* `execute` is NULL if there is none */

    /* Its ledger, under the host's lock. */
    list heap;
    list blocks;
    size_t charged; /* against memory_limit: those, and what the core holds on its behalf */
} plugin;

typedef struct plugin_host {
    const tenon_host *table;
    arena memory;
    hooks hooks;
    plugin application;   /* owns "heap" and the application's allocators, and whatever they allocate */
    pthread_mutex_t lock; /* for the allocators and the ledgers; never held across a call into a plugin */
    list allocators;
    plugin *store;                                  /* that keeps the cache on disk, or NULL */
    void (*open_waiting)(struct plugin_host *host); /* opens the plugins that wait; may be NULL */
} plugin_host;

void host_init(plugin_host *host, const tenon_host *table); /* takes a zeroed one */
void host_destroy(plugin_host *host);

void plugin_init(plugin *who, plugin_host *host, const char *name);
/* Sets `entry` from the shared object at info.library. */
tenon_status plugin_load_library(call *c, plugin *who);
/* Asks `entry` for its descriptor. */
const tenon_plugin *plugin_describe(const plugin *who);
/* Copies the descriptor, and refuses one of another ABI version or with a required member missing. */
tenon_status plugin_accept(call *c, plugin *who, const tenon_plugin *given);
tenon_status plugin_open(call *c, plugin *who);
void plugin_end_graph(call *c, plugin *who, const tenon_graph *ended); /* if its backend has the entry */
/* Teardown calls these two in this order, with the plugin's blocks and allocators destroyed in between. They
 * flush their failures. The second is for a plugin that failed to open too. */
void plugin_destroy_backend(call *c, plugin *who);
void plugin_close(call *c, plugin *who);

/* Copies a struct that starts with its size; members that the other side does not know are zero. */
void copy_sized(void *to, size_t capacity, const void *from);

#endif
