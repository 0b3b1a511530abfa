/* A plugin's life: finding and opening its library, what it registers, and unwinding all that. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "config/processors.h"
#include "core/allocator.h"

enum { OLDEST_ABI = 1 };

/* A relative path is relative to the file that holds it. A bare name that is not there is a plugin's in the
 * plugin directory, or else left to the dynamic linker. */
static tenon_status find_library(call *c, plugin *who)
{
    const char *given = who->core_values[PLUGIN_LIBRARY].text;
    const char *directory = c->runtime->values[RUNTIME_PLUGIN_DIRECTORY].text;
    const setting *line =
        section_setting(settings_section(&c->runtime->settings, SECTION_PLUGIN, who->info.name), "library");
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s", given);
    if (!*given) {
        snprintf(path, sizeof path, "%s/%s.so", *directory ? directory : PLUGIN_DIRECTORY, who->info.name);
    } else if (given[0] != '/') {
        const char *slash = line && line->file ? strrchr(line->file, '/') : NULL;
        if (line && line->file)
            snprintf(path, sizeof path, "%.*s/%s", slash ? (int)(slash - line->file) : 1,
                     slash ? line->file : ".", given);
        if (!strchr(given, '/') && (!strchr(path, '/') || access(path, F_OK) != 0)) {
            snprintf(path, sizeof path, "%s/%s", *directory ? directory : PLUGIN_DIRECTORY, given);
            if (access(path, F_OK) != 0)
                snprintf(path, sizeof path, "%s", given);
        }
    }
    const char *kept = pool_text(c, &c->runtime->memory, path);
    who->info.library = kept ? kept : "";
    return kept ? TENON_OK : TENON_ERROR_MEMORY;
}

static tenon_status load_library(call *c, plugin *who)
{
    TENON_TRY(find_library(c, who));
    if (!(who->library = dlopen(who->info.library, RTLD_NOW | RTLD_LOCAL)))
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "cannot load %s: %s", who->info.library, dlerror());
    void *symbol = dlsym(who->library, "tenon_plugin_entry");
    if (!symbol)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "%s is not a Tenon plugin: it does not export tenon_plugin_entry", who->info.library);
    memcpy(&who->entry, &symbol, sizeof symbol);
    return TENON_OK;
}

static tenon_status load_isolated(call *c, plugin *who, const tenon_plugin **descriptor)
{
    if (who->entry)
        return FAIL(c, TENON_ERROR_CONFIG, NULL, "'%s' is linked into the program, so it cannot be isolated",
                    who->info.name);
    const tenon_isolator *by = NULL;
    for (uint32_t i = c->runtime->plugin_count; i--;)
        if (c->runtime->plugins[i]->isolator.load)
            by = &c->runtime->plugins[i]->isolator;
    if (!by)
        return FAIL(c, TENON_ERROR_UNSUPPORTED, NULL,
                    "isolation = process is set, but no plugin provides isolation");
    TENON_TRY(find_library(c, who));
    const tenon_value *keys = who->core_values;
    tenon_isolation isolation = {sizeof isolation, who->info.library, keys[PLUGIN_ALLOCATOR].text,
                                 keys[PLUGIN_TIMEOUT].number, keys[PLUGIN_MEMORY_LIMIT].number};
    TENON_TRY(INVOKE(c, who, by->load(by->self, &c->public, &isolation, descriptor, &who->state)));
    who->isolated_by = by;
    return TENON_OK;
}

static tenon_status find_descriptor(call *c, plugin *who, const tenon_plugin **descriptor)
{
    if (who->core_values[PLUGIN_ISOLATION].number)
        return load_isolated(c, who, descriptor);
    if (!who->entry)
        TENON_TRY(load_library(c, who));
    *descriptor = who->entry(OLDEST_ABI, TENON_ABI_VERSION);
    return TENON_OK;
}

static tenon_status negotiate(call *c, plugin *who)
{
    const tenon_plugin *given = NULL;
    TENON_TRY(find_descriptor(c, who, &given));
    tenon_plugin *descriptor = &who->descriptor;
    copy_sized(descriptor, sizeof *descriptor, given);
    if (descriptor->size < offsetof(tenon_plugin, name))
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "tenon_plugin_entry gave no descriptor for ABI versions %d to %d", OLDEST_ABI,
                    TENON_ABI_VERSION);
    if (descriptor->abi_version < OLDEST_ABI || descriptor->abi_version > TENON_ABI_VERSION)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "the plugin needs ABI version %u, but this Tenon has versions %d to %d",
                    descriptor->abi_version, OLDEST_ABI, TENON_ABI_VERSION);
    if (!descriptor->name || !descriptor->version || !descriptor->open)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "the plugin's descriptor lacks its `%s`",
                    !descriptor->name      ? "name"
                    : !descriptor->version ? "version"
                                           : "open");
    /* Hooks ask for these until the runtime ends, which the library does not live to see. */
    descriptor->name = pool_text(c, &c->runtime->memory, descriptor->name);
    descriptor->version = pool_text(c, &c->runtime->memory, descriptor->version);
    return descriptor->name && descriptor->version ? TENON_OK : TENON_ERROR_MEMORY;
}

/* An automatic count is made once, so that every plugin gets the same. */
static uint32_t thread_count(tenon_runtime *runtime)
{
    int64_t *threads = &runtime->values[RUNTIME_THREADS].number;
    cpu_set_t affinity;
    if (!*threads)
        *threads =
            sched_getaffinity(0, sizeof affinity, &affinity) == 0 ? processors_usable("", &affinity) : 1;
    return (uint32_t)*threads;
}

static tenon_status open_plugin(call *c, plugin *who)
{
    c->public.phase = TENON_PHASE_CONFIGURE;
    TENON_TRY(configure_core_keys(c, who));
    c->public.phase = TENON_PHASE_LOAD;
    TENON_TRY(negotiate(c, who));
    who->setup = (tenon_setup){.size = sizeof who->setup,
                               .threads = thread_count(c->runtime),
                               .exact = c->runtime->values[RUNTIME_EXACT].number,
                               .timeout_ns = who->core_values[PLUGIN_TIMEOUT].number,
                               .name = who->info.name};
    c->public.phase = TENON_PHASE_CONFIGURE;
    TENON_TRY(configure_plugin(c, who));
    c->public.phase = TENON_PHASE_LOAD;
    who->opening = true;
    tenon_status status = INVOKE(c, who, who->descriptor.open(&c->public, &who->setup, &who->state));
    who->opening = false;
    return status;
}

static void destroy_backend(call *c, plugin *who)
{
    if (who->backend.destroy)
        call_settle(c, INVOKE_RELEASE(c, who, who->backend.destroy(who->backend.self, &c->public)));
    who->backend = (tenon_backend){0};
}

static void unload(call *c, plugin *who, bool was_open)
{
    hooks_withdraw(&c->runtime->hooks, who);
    who->importer_count = who->pass_count = 0;
    who->evaluator = (tenon_evaluator){0};
    who->isolator = (tenon_isolator){0};
    who->open = false;
    who->descriptor.summary = NULL;
    who->descriptor.option_count = who->info.option_count = 0;
    who->info.importer = NULL;
    who->info.backend = NULL;
    if (was_open && who->descriptor.close)
        call_settle(c, INVOKE_RELEASE(c, who, who->descriptor.close(&c->public, who->state)));
    const tenon_isolator *by = who->isolated_by;
    if (by)
        call_settle(c, INVOKE_RELEASE(c, who, by->unload(by->self, &c->public, who->state)));
    ledger_reclaim_blocks(c, who, was_open && !who->left_behind);
    ledger_reclaim_heap(c, who, was_open && !who->left_behind);
    c->blamed = who;
    /* The destructors of a library that was left behind would act on what is the parent's. */
    if (who->library && !who->left_behind && dlclose(who->library) != 0)
        call_settle(c,
                    FAIL(c, TENON_ERROR_PLUGIN, NULL, "cannot unload %s: %s", who->info.library, dlerror()));
    c->blamed = NULL;
    who->library = NULL;
}

tenon_status plugin_load(call *outer, plugin *who)
{
    call c;
    call_begin(&c, outer->runtime, TENON_PHASE_LOAD, &who->failure);
    c.blamed = who;
    tenon_status status = call_settle(&c, open_plugin(&c, who));
    if (status == TENON_OK) {
        who->open = true;
        who->info.plugin = &who->descriptor;
        who->info.importer = who->importer_count ? who->importers : NULL;
        who->info.backend = who->backend.execute ? &who->backend : NULL;
        hooks_activate(c.runtime, who);
        return TENON_OK;
    }
    who->info = (tenon_plugin_info){.size = sizeof who->info,
                                    .name = who->info.name,
                                    .library = who->info.library,
                                    .failure = &who->failure};
    c.public.phase = TENON_PHASE_TEARDOWN;
    destroy_backend(&c, who);
    ledger_reclaim_blocks(&c, who, false);
    allocators_destroy(&c, who);
    unload(&c, who, false);
    return status;
}

/* An isolated plugin needs its isolator to the end, and hooks should hear as much as they can. */
static int closing_round(const tenon_runtime *runtime, const plugin *who)
{
    return who->isolated_by ? 0 : 1 + hooks_held_by(&runtime->hooks, who);
}

void plugins_close(call *c)
{
    tenon_runtime *runtime = c->runtime;
    plugin **all = runtime->plugins;
    for (uint32_t i = runtime->plugin_count; i--;)
        destroy_backend(c, all[i]);
    for (uint32_t i = runtime->plugin_count; i--;) {
        /* A hook might still use the blocks that its plugin leaked. */
        if (!list_is_empty(&all[i]->blocks))
            hooks_withdraw(&runtime->hooks, all[i]);
        ledger_reclaim_blocks(c, all[i], !all[i]->left_behind);
    }
    ledger_reclaim_blocks(c, &runtime->application, true);
    allocators_destroy(c, &runtime->application);
    for (uint32_t i = runtime->plugin_count; i--;)
        allocators_destroy(c, all[i]);
    ledger_reclaim_heap(c, &runtime->application, true);
    for (int round = 0; round < 3; round++)
        for (uint32_t i = runtime->plugin_count; i--;)
            if (all[i]->open && closing_round(runtime, all[i]) == round)
                unload(c, all[i], true);
}

/* Copies a descriptor that is being registered. */
static tenon_status receive(call *c, const char *function, void *copy, size_t bytes, const void *given)
{
    copy_sized(copy, bytes, given);
    return host_require(c, call_plugin(c)->opening, function, "while opening");
}

static tenon_status lacks(call *c, const char *what, const char *entry)
{
    return FAIL(c, TENON_ERROR_PLUGIN, NULL, "%s lacks its `%s` entry", what, entry);
}

tenon_status host_register_importer(tenon_call *public, const tenon_importer *given)
{
    call *c = call_of(public);
    plugin *who = call_plugin(c);
    tenon_importer importer;
    TENON_TRY(receive(c, "register_importer", &importer, sizeof importer, given));
    if (!importer.format || !importer.probe || !importer.import)
        return lacks(c, "an importer", !importer.format ? "format" : !importer.probe ? "probe" : "import");
    return POOL_APPEND(c, &c->runtime->memory, who->importers, who->importer_count, importer);
}

tenon_status host_register_pass(tenon_call *public, const tenon_pass *given)
{
    call *c = call_of(public);
    plugin *who = call_plugin(c);
    tenon_pass pass;
    TENON_TRY(receive(c, "register_pass", &pass, sizeof pass, given));
    if (!pass.name || !pass.run)
        return lacks(c, "a pass", !pass.name ? "name" : "run");
    return POOL_APPEND(c, &c->runtime->memory, who->passes, who->pass_count, pass);
}

tenon_status host_register_evaluator(tenon_call *public, const tenon_evaluator *given)
{
    call *c = call_of(public);
    tenon_evaluator evaluator;
    TENON_TRY(receive(c, "register_evaluator", &evaluator, sizeof evaluator, given));
    if (!evaluator.evaluate)
        return lacks(c, "the evaluator", "evaluate");
    call_plugin(c)->evaluator = evaluator;
    return TENON_OK;
}

tenon_status host_register_backend(tenon_call *public, const tenon_backend *given)
{
    call *c = call_of(public);
    tenon_backend backend;
    TENON_TRY(receive(c, "register_backend", &backend, sizeof backend, given));
    TENON_TRY(host_require(c, !call_plugin(c)->backend.execute, "register_backend", "once"));
    if (!backend.supports || !backend.compile || !backend.execute)
        return lacks(c, "the backend",
                     !backend.supports  ? "supports"
                     : !backend.compile ? "compile"
                                        : "execute");
    if (!backend.claims_custom != !backend.infer)
        return lacks(c, "the backend", backend.infer ? "claims_custom" : "infer");
    call_plugin(c)->backend = backend;
    return TENON_OK;
}

tenon_status host_register_isolator(tenon_call *public, const tenon_isolator *given)
{
    call *c = call_of(public);
    tenon_isolator isolator;
    TENON_TRY(receive(c, "register_isolator", &isolator, sizeof isolator, given));
    if (!isolator.load || !isolator.unload)
        return lacks(c, "the isolator", !isolator.load ? "load" : "unload");
    call_plugin(c)->isolator = isolator;
    return TENON_OK;
}

tenon_status host_register_hook(tenon_call *public, const tenon_hook *given)
{
    call *c = call_of(public);
    TENON_TRY(host_require(c, call_plugin(c)->opening, "register_hook", "while opening"));
    return hooks_add(c, given, call_plugin(c));
}
