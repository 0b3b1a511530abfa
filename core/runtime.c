#include <stdlib.h>

#include "core/allocator.h"

plugin *runtime_find_plugin(const tenon_runtime *runtime, const char *name)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (strcmp(runtime->plugins[i]->info.name, name) == 0)
            return runtime->plugins[i];
    return NULL;
}

static const tenon_hook *application_hook(const tenon_runtime_options *options, uint32_t index)
{
    return (const tenon_hook *)((const char *)options->hooks + (size_t)index * options->hooks->size);
}

static tenon_status check_backends(call *c, const tenon_value *listed)
{
    for (uint32_t i = 0; i < listed->item_count; i++) {
        const plugin *who = runtime_find_plugin(c->runtime, listed->items[i]);
        if (who->open && !who->backend.execute)
            return FAIL(c, TENON_ERROR_CONFIG, NULL, "%s: '%s' is listed among the backends, but is not one",
                        listed->origin, who->info.name);
    }
    return TENON_OK;
}

static tenon_status start(call *c, const tenon_runtime_options *options)
{
    tenon_runtime *runtime = c->runtime;
    for (uint32_t i = 0; i < options->hook_count; i++)
        TENON_TRY(hooks_add(c, application_hook(options, i), NULL));
    TENON_TRY(fork_watch(c));
    TENON_TRY(allocators_init(c));
    TENON_TRY(configure_runtime(c, options));
    /* All are tried, so that every mistake is reported, and to the plugins' hooks too. The isolated
     * ones come last, since another plugin has to load them. */
    for (int isolated = 0; isolated < 2; isolated++) {
        for (uint32_t i = 0; i < runtime->plugin_count; i++) {
            plugin *who = runtime->plugins[i];
            if (configure_wants_isolation(runtime, who) == isolated &&
                plugin_load(c, who) == TENON_ERROR_CONFIG)
                call_keep(c, &who->failure);
        }
    }
    runtime->hooks.queueing = false;
    TENON_TRY(check_backends(c, &runtime->values[RUNTIME_BACKENDS]));
    for (uint32_t i = 0; i < runtime->model_count; i++)
        TENON_TRY(check_backends(c, runtime->models[i].backends));
    return c->result;
}

tenon_status tenon_runtime_create(const tenon_runtime_options *given, tenon_runtime **result,
                                  tenon_failure *why)
{
    tenon_runtime_options options;
    copy_sized(&options, sizeof options, given);
    call c;
    call_begin(&c, NULL, TENON_PHASE_CONFIGURE, why);
    *result = NULL;
    tenon_runtime *runtime = c.runtime = core_calloc(&c, 1, sizeof *runtime);
    if (!runtime) {
        tenon_scene scene = hooks_scene(NULL);
        for (uint32_t i = 0; i < options.hook_count; i++) {
            const tenon_hook *hook = application_hook(&options, i);
            if (hook->hear)
                hook->hear(hook->self, &c.failure, &scene);
        }
        return call_settle(&c, TENON_ERROR_MEMORY);
    }
    atomic_init(&runtime->references, 1);
    pthread_mutex_init(&runtime->lock, NULL);
    list_init(&runtime->allocators);
    list_init(&runtime->loaded_models);
    ledger_init(&runtime->application, "application");
    hooks_init(&runtime->hooks);
    tenon_status status = call_settle(&c, start(&c, &options));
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
    c->public.phase = TENON_PHASE_TEARDOWN;
    plugins_close(c);
    hooks_destroy(&runtime->hooks);
    pthread_mutex_destroy(&runtime->lock);
    fork_unwatch(runtime);
    settings_free(&runtime->settings);
    pool_free(&runtime->memory);
    free(runtime);
    c->runtime = NULL;
}

tenon_status tenon_runtime_release(tenon_runtime *runtime, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_TEARDOWN, why);
    if (runtime)
        runtime_drop(&c, runtime);
    return c.result;
}

const tenon_setting_info *tenon_runtime_setting(const tenon_runtime *runtime, uint32_t index)
{
    return index < runtime->in_force_count ? &runtime->in_force[index] : NULL;
}

const tenon_plugin_info *tenon_runtime_plugin(const tenon_runtime *runtime, uint32_t index)
{
    return index < runtime->plugin_count ? &runtime->plugins[index]->info : NULL;
}

tenon_status tenon_runtime_list_devices(tenon_runtime *runtime, const char *name, tenon_line_fn *each,
                                        void *self, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_LOAD, why);
    plugin *who = runtime_find_plugin(runtime, name);
    if (!who)
        return call_settle(&c, FAIL(&c, TENON_ERROR_ARGUMENT, NULL, "there is no plugin named '%s'", name));
    if (!who->backend.list_devices)
        return TENON_OK;
    c.each_line = each;
    c.each_line_self = self;
    return call_settle(&c, INVOKE(&c, who, who->backend.list_devices(who->backend.self, &c.public)));
}
