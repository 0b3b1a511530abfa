/* A runtime: its settings, and the plugins that they name, in a host. */
#ifndef TENON_CORE_RUNTIME_H
#define TENON_CORE_RUNTIME_H

#include <stdatomic.h>

#include "config/settings.h"
#include "core/host/frame.h"

enum {
    RUNTIME_BACKENDS,
    RUNTIME_FALLBACK,
    RUNTIME_THREADS,
    RUNTIME_EXACT,
    RUNTIME_PLUGIN_DIRECTORY,
    RUNTIME_PLANS,
    RUNTIME_EXTRA_PLUGIN_DIRECTORY,
    RUNTIME_CACHE,
    RUNTIME_TUNE,
    RUNTIME_KEYS
};
enum {
    MODEL_PATH,
    MODEL_BACKENDS,
    MODEL_FALLBACK,
    MODEL_PLANS,
    MODEL_ENTRY,
    MODEL_FEEDBACK,
    MODEL_INPUT_SHAPES,
    MODEL_EXPOSE,
    MODEL_TIME_FIRST,
    MODEL_KEYS
};
typedef enum fallback_policy { FALLBACK_ALLOW, FALLBACK_WARN, FALLBACK_DENY } fallback_policy;

typedef struct model_settings {
    const char *name; /* in the configuration, or NULL */
    const char *path;
    const tenon_value *backends;
    fallback_policy fallback;
    uint32_t idle_plans;
    const char *entry;           /* "" for the file's first */
    const tenon_value *feedback; /* these three may be NULL */
    const tenon_value *input_shapes;
    const tenon_value *expose;
    bool time_first;
} model_settings;

struct tenon_runtime {
    atomic_uint references;
    plugin_host host;
    settings settings;
    tenon_value values[RUNTIME_KEYS];
    tenon_setting_info *in_force;
    uint32_t in_force_count;
    model_settings *models;
    uint32_t model_count;

    plugin **plugins; /* in the order of opening */
    uint32_t plugin_count;
    plugin *opening;          /* on demand, under the hooks' lock, which guards `in_force` too */
    uint32_t in_force_before; /* that began */

    atomic_int *owner;          /* the id of the process that may use it as it is; see fork.c */
    _Atomic pthread_t repairer; /* the thread that is putting it in order */
    bool loader_is_torn;        /* by a fork during an opening, which the dynamic linker may not survive */
    uint32_t fork_count;        /* between the process that created it and this one */
};

/* runtime.c */
/* As tenon_runtime_create(), for plugins that are to call `table`. */
tenon_status runtime_create(const tenon_host *table, const tenon_runtime_options *given,
                            tenon_runtime **result, tenon_failure *why);
/* Starts each call of the API on a runtime, which may be NULL. */
void call_begin_in_runtime(call *c, tenon_runtime *runtime, tenon_phase phase, tenon_failure *why);
plugin *runtime_find_plugin(const tenon_runtime *runtime, const char *name);
/* Drops a reference; the last one tears the runtime down and flushes its failures. */
void runtime_drop(call *c, tenon_runtime *runtime);

/* configure.c: reads the settings, and lists the plugins and named models that they mention. */
tenon_status configure_runtime(call *c, tenon_runtime *runtime, const tenon_runtime_options *options);
model_settings configure_unnamed_model(const tenon_runtime *runtime, const char *path);
/* Applies "KEY=VALUE" overrides to a model's settings, which then point into `store`. */
tenon_status configure_model_overrides(call *c, settings *store, const char *const *overrides, uint32_t count,
                                       model_settings *model);
tenon_status configure_core_keys(call *c, tenon_runtime *runtime, plugin *who);
tenon_status configure_open_for(call *c, tenon_runtime *runtime, const section *within, tenon_value *value);
bool configure_wants_isolation(const tenon_runtime *runtime, const plugin *who);
/* Reads the options of a plugin whose descriptor is known, and refuses keys that it does not declare. */
tenon_status configure_plugin(call *c, tenon_runtime *runtime, plugin *who);

/* loader.c: loads and opens a plugin. If that fails, it is reported and unwound, and stays in the list. */
tenon_status plugin_load(tenon_runtime *runtime, plugin *who);
void plugins_close(call *c, tenon_runtime *runtime);
/* Whether a plugin directory has its file, at an absolute path. */
bool plugin_is_at_hand(const tenon_runtime *runtime, const plugin *who);

/* demand.c: reads a plugin's `open_for` key, and lets the plugin wait if it may. */
tenon_status demand_consider(call *c, tenon_runtime *runtime, plugin *who);
/* These two open plugins that wait, for a look at them. Only the hooks hear of a failure. `who` may be NULL.
 */
void demand_plugin(plugin *who);
void demand_all(plugin_host *host);
/* Opens the importers that may read the source. Those that still wait must not be looked at. */
tenon_status demand_importers(call *c, tenon_runtime *runtime, const tenon_source *source);
/* As runtime_find_plugin(), but one that waits is represented by a plugin that has not loaded. */
plugin *demand_backend(const tenon_runtime *runtime, const char *name);
/* Puts the backend itself in the place of that, for a model that has a custom operator. */
tenon_status demand_custom(call *c, tenon_runtime *runtime, plugin **backend);
void demand_after_fork(tenon_runtime *runtime);

/* fork.c */
tenon_status fork_watch(call *c, tenon_runtime *runtime);
void fork_unwatch(tenon_runtime *runtime);
/* Comes before anything that may take a lock or reach a plugin. */
void fork_notice(tenon_runtime *runtime);
/* The same for calls that a hook may make, perhaps while the runtime is being created or put in order. */
void notice_fork_outside_hooks(tenon_runtime *runtime);
/* Whether a thread of the parent process held the lock. */
bool is_held_since_fork(pthread_mutex_t *lock);

#endif
