#include "core/runtime/runtime.h"

#include <stdlib.h>

#include "core/base/notes.h"
#include "core/host/allocator.h"

void call_begin_in_runtime(call *c, tenon_runtime *runtime, tenon_phase phase, tenon_failure *why)
{
    call_begin(c, phase, why);
    if (runtime) {
        fork_notice(runtime);
        hooks_listen(&runtime->host.hooks, c);
    }
}

plugin *runtime_find_plugin(const tenon_runtime *runtime, const char *name)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (strcmp(runtime->plugins[i]->info.name, name) == 0)
            return runtime->plugins[i];
    return NULL;
}

static tenon_hook application_hook(const tenon_runtime_options *options, uint32_t index)
{
    tenon_hook hook;
    copy_sized(&hook, sizeof hook, (const char *)options->hooks + (size_t)index * options->hooks->size);
    return hook;
}

static tenon_status check_backends(call *c, const tenon_runtime *runtime, const tenon_value *listed)
{
    for (uint32_t i = 0; i < listed->item_count; i++) {
        const plugin *who = runtime_find_plugin(runtime, listed->items[i]);
        if (who->open && !who->backend.execute)
            return FAIL(c, TENON_ERROR_CONFIG, NULL, "%s: '%s' is listed among the backends, but is not one",
                        listed->origin, who->info.name);
    }
    return TENON_OK;
}

static tenon_status start(call *c, tenon_runtime *runtime, const tenon_runtime_options *options)
{
    for (uint32_t i = 0; i < options->hook_count; i++) {
        tenon_hook hook = application_hook(options, i);
        TENON_TRY(hooks_add(c, &runtime->host.hooks, &hook, NULL));
    }
    TENON_TRY(fork_watch(c, runtime));
    TENON_TRY(allocator_register_heap(c, &runtime->host));
    TENON_TRY(configure_runtime(c, runtime, options));
    runtime->host.open_waiting = demand_all;
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        TENON_TRY(demand_consider(c, runtime, runtime->plugins[i]));
    /* All are tried, so that every mistake is reported, and to the plugins' hooks too. The isolated
     * ones come last, since another plugin has to load them. */
    for (int isolated = 0; isolated < 2; isolated++) {
        for (uint32_t i = 0; i < runtime->plugin_count; i++) {
            plugin *who = runtime->plugins[i];
            if (!who->is_late && configure_wants_isolation(runtime, who) == isolated &&
                plugin_load(runtime, who) == TENON_ERROR_CONFIG)
                call_set_result(c, &who->failure);
        }
    }
    /* A plugin's hook is likely to list them all, and the time of a failure is a bad one to load libraries.
     */
    if (runtime->host.hooks.count > options->hook_count)
        demand_all(&runtime->host);
    runtime->host.hooks.queueing = false;
    TENON_TRY(check_backends(c, runtime, &runtime->values[RUNTIME_BACKENDS]));
    for (uint32_t i = 0; i < runtime->model_count; i++)
        TENON_TRY(check_backends(c, runtime, runtime->models[i].backends));
    return c->result;
}

tenon_status runtime_create(const tenon_host *table, const tenon_runtime_options *given,
                            tenon_runtime **result, tenon_failure *why)
{
    tenon_runtime_options options;
    copy_sized(&options, sizeof options, given);
    call c;
    call_begin(&c, TENON_PHASE_CONFIGURE, why);
    *result = NULL;
    tenon_runtime *runtime = checked_calloc(&c, 1, sizeof *runtime);
    tenon_scene scene = {.size = sizeof scene,
                         .version = tenon_version(),
                         .runtime = runtime,
                         .setting = tenon_runtime_setting,
                         .plugin = tenon_runtime_plugin};
    if (!runtime) {
        for (uint32_t i = 0; i < options.hook_count; i++) {
            tenon_hook hook = application_hook(&options, i);
            if (hook.hear)
                hook.hear(hook.self, &c.failure, &scene);
        }
        return call_flush(&c, TENON_ERROR_MEMORY);
    }
    atomic_init(&runtime->references, 1);
    host_init(&runtime->host, table);
    hooks_listen(&runtime->host.hooks, &c);
    runtime->host.hooks.base = scene;
    tenon_status status = call_flush(&c, start(&c, runtime, &options));
    if (status == TENON_OK)
        *result = runtime;
    else
        runtime_drop(&c, runtime);
    return status;
}

void tenon_runtime_retain(tenon_runtime *runtime)
{
    atomic_fetch_add(&runtime->references, 1);
}

void runtime_drop(call *c, tenon_runtime *runtime)
{
    if (atomic_fetch_sub(&runtime->references, 1) != 1)
        return;
    c->context = (failure_context){.phase = TENON_PHASE_TEARDOWN};
    plugins_close(c, runtime);
    c->listener = NULL;
    host_destroy(&runtime->host);
    fork_unwatch(runtime);
    arena_free(&runtime->settings.memory);
    free(runtime);
}

tenon_status tenon_runtime_release(tenon_runtime *runtime, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_TEARDOWN, why);
    if (runtime)
        runtime_drop(&c, runtime);
    return c.result;
}

/* Of the plugins that are open. The list only grows, and its earlier copies stay. */
static const tenon_setting_info *known_setting(const tenon_runtime *runtime, uint32_t index)
{
    tenon_runtime *own = (tenon_runtime *)runtime;
    notice_fork_outside_hooks(own);
    pthread_mutex_lock(&own->host.hooks.lock);
    const tenon_setting_info *found = index < own->in_force_count ? &own->in_force[index] : NULL;
    pthread_mutex_unlock(&own->host.hooks.lock);
    return found;
}

const tenon_setting_info *tenon_runtime_setting(const tenon_runtime *runtime, uint32_t index)
{
    if (!known_setting(runtime, index))
        demand_all((plugin_host *)&runtime->host);
    return known_setting(runtime, index);
}

const tenon_setting_info *tenon_runtime_find_setting(const tenon_runtime *runtime, const char *title,
                                                     const char *key)
{
    static const char prefix[] = "plugin.";
    for (uint32_t i = 0; i < runtime->plugin_count && strncasecmp(title, prefix, strlen(prefix)) == 0; i++)
        if (strcasecmp(runtime->plugins[i]->info.name, title + strlen(prefix)) == 0)
            demand_plugin(runtime->plugins[i]);
    const tenon_setting_info *each;
    for (uint32_t i = 0; (each = known_setting(runtime, i)); i++)
        if (strcasecmp(each->section, title) == 0 && (!key || strcasecmp(each->key, key) == 0))
            break;
    return each;
}

const tenon_plugin_info *tenon_runtime_plugin(const tenon_runtime *runtime, uint32_t index)
{
    if (index >= runtime->plugin_count)
        return NULL;
    demand_plugin(runtime->plugins[index]);
    return &runtime->plugins[index]->info;
}

const tenon_plugin_info *tenon_runtime_find_plugin(const tenon_runtime *runtime, const char *name)
{
    plugin *who = runtime_find_plugin(runtime, name);
    demand_plugin(who);
    return who ? &who->info : NULL;
}

tenon_status tenon_runtime_list_devices(tenon_runtime *runtime, const char *name, tenon_line_fn *each,
                                        void *self, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_LOAD, why);
    plugin *who = runtime_find_plugin(runtime, name);
    if (!who)
        return call_flush(&c, FAIL(&c, TENON_ERROR_ARGUMENT, NULL, "there is no plugin named '%s'", name));
    demand_plugin(who);
    if (who->waits || !who->backend.list_devices)
        return TENON_OK;
    c.context.notes = &(notes){.forward = each, .forward_self = self};
    return call_flush(&c, INVOKE_BACKEND(&c, who, MODE_PLAIN, NULL, list_devices));
}

tenon_status tenon_allocator_register(tenon_runtime *runtime, const tenon_allocator *table,
                                      tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_CONFIGURE, why);
    return call_flush(&c, allocator_register(&c, &runtime->host.application, table));
}

tenon_status tenon_allocator_unregister(tenon_runtime *runtime, const char *name, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_TEARDOWN, why);
    call_flush(&c, allocator_unregister(&c, &runtime->host.application, name));
    return c.result;
}

void tenon_runtime_list_allocators(tenon_runtime *runtime, const char *plugin_name, tenon_line_fn *each,
                                   void *self)
{
    fork_notice(runtime);
    const plugin *owner = plugin_name ? runtime_find_plugin(runtime, plugin_name) : NULL;
    demand_all(&runtime->host);
    if (owner || !plugin_name)
        allocators_list(&runtime->host, owner, each, self);
}
