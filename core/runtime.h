/* A runtime: its settings, its plugins, and the ledger of what each has registered and allocated. */
#ifndef TENON_CORE_RUNTIME_H
#define TENON_CORE_RUNTIME_H

#include <stdatomic.h>

#include "config/settings.h"
#include "core/hooks.h"
#include "core/pool.h"

enum {
    RUNTIME_BACKENDS,
    RUNTIME_FALLBACK,
    RUNTIME_THREADS,
    RUNTIME_EXACT,
    RUNTIME_PLUGIN_DIRECTORY,
    RUNTIME_KEYS
};
enum { PLUGIN_LIBRARY, PLUGIN_ISOLATION, PLUGIN_TIMEOUT, PLUGIN_MEMORY_LIMIT, PLUGIN_ALLOCATOR, PLUGIN_KEYS };
enum { MODEL_PATH, MODEL_BACKENDS, MODEL_FALLBACK, MODEL_KEYS };
typedef enum fallback_policy { FALLBACK_ALLOW, FALLBACK_WARN, FALLBACK_DENY } fallback_policy;

typedef struct plugin {
    tenon_plugin_info info;
    tenon_failure failure; /* why it did not load, or was left behind */
    tenon_value core_values[PLUGIN_KEYS];
    tenon_plugin_entry_fn *entry; /* set from the start for a built-in one */
    void *library;
    const tenon_isolator *isolated_by; /* while that has it loaded */
    tenon_plugin descriptor;
    tenon_setup setup;
    void *state;
    bool opening;
    bool open;
    bool left_behind; /* with the parent process; see fork.h */

    /* What it registered, apart from allocators and hooks, which the runtime lists under their owner. */
    tenon_importer *importers;
    uint32_t importer_count;
    tenon_pass *passes;
    uint32_t pass_count;
    tenon_evaluator evaluator;
    tenon_isolator isolator;
    tenon_backend backend; /* `execute` is NULL if there is none */

    /* What it allocated, under the runtime's lock. */
    list heap;
    list blocks;
    size_t charged; /* against memory_limit: those, and what the core holds on its behalf */
} plugin;

typedef struct named_model {
    const char *name;
    const char *path;
    const tenon_value *backends;
    fallback_policy fallback;
} named_model;

struct tenon_runtime {
    atomic_uint references;
    pool memory;
    settings settings;
    tenon_value values[RUNTIME_KEYS];
    tenon_setting_info *in_force;
    uint32_t in_force_count;
    named_model *models;
    uint32_t model_count;

    plugin **plugins; /* in the order of opening */
    uint32_t plugin_count;
    plugin application; /* owns the application's allocators, and whatever they allocate */

    atomic_int *owner;   /* the id of the process that may use it as it is */
    uint32_t fork_count; /* between the process that created it and this one */

    pthread_mutex_t lock; /* these lists and the ledgers; never held across a call into a plugin */
    list allocators;
    list loaded_models;
    hooks hooks;
};

extern const tenon_host core_host;

/* runtime.c */
plugin *runtime_find_plugin(const tenon_runtime *runtime, const char *name);
/* Drops a reference; the last one tears the runtime down and settles its failures in the call. */
void runtime_drop(call *c, tenon_runtime *runtime);

/* configure.c: reads the settings, and lists the plugins and named models that they mention. */
tenon_status configure_runtime(call *c, const tenon_runtime_options *options);
tenon_status configure_core_keys(call *c, plugin *who);
bool configure_wants_isolation(const tenon_runtime *runtime, const plugin *who);
/* Reads the options of a plugin whose descriptor is known, and refuses keys that it does not declare. */
tenon_status configure_plugin(call *c, plugin *who);

/* loader.c: loads and opens a plugin. If that fails, it is reported and unwound, and stays in the list. */
tenon_status plugin_load(call *outer, plugin *who);
void plugins_close(call *c);
tenon_status host_register_importer(tenon_call *public, const tenon_importer *given);
tenon_status host_register_pass(tenon_call *public, const tenon_pass *given);
tenon_status host_register_evaluator(tenon_call *public, const tenon_evaluator *given);
tenon_status host_register_backend(tenon_call *public, const tenon_backend *given);
tenon_status host_register_hook(tenon_call *public, const tenon_hook *given);
tenon_status host_register_isolator(tenon_call *public, const tenon_isolator *given);

/* ledger.c */
void ledger_init(plugin *who, const char *name);
/* Both accept a NULL plugin, for memory that nobody is charged for. */
tenon_status ledger_charge(call *c, plugin *who, size_t bytes);
void ledger_refund(tenon_runtime *runtime, plugin *who, size_t bytes);
void ledger_free_temporaries(frame *ended);
/* Free what the plugin left. With `is_leak` that is a failure, settled in the call. */
void ledger_reclaim_blocks(call *c, plugin *who, bool is_leak);
void ledger_reclaim_heap(call *c, plugin *who, bool is_leak);
void *host_alloc(tenon_call *public, size_t count, size_t bytes);
void *host_alloc_temporary(tenon_call *public, size_t count, size_t bytes);
void host_free(tenon_call *public, void *memory);
tenon_status host_allocate_block(tenon_call *public, const char *allocator_name, size_t bytes,
                                 const tenon_block **result);
tenon_status host_free_block(tenon_call *public, const tenon_block *given);

#endif
