/* Finds and opens a runtime's plugins, and closes them in an order in which nothing dangles. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "config/processors.h"
#include "core/base/text.h"
#include "core/host/allocator.h"
#include "core/host/ledger.h"
#include "core/runtime/runtime.h"

static bool find_in(const char *directory, const char *name, const char *suffix, char *path, size_t capacity)
{
    snprintf(path, capacity, "%s/%s%s", directory, name, suffix);
    return *directory && access(path, F_OK) == 0;
}

/* Looks in the plugin directory, and then in the extra one. If neither has the file, the path is the first,
 * for messages. */
static bool find_in_directories(const tenon_runtime *runtime, const char *name, const char *suffix,
                                char *path, size_t capacity)
{
    const char *own = runtime->values[RUNTIME_PLUGIN_DIRECTORY].text;
    char in_extra[2 * PATH_MAX];
    if (find_in(*own ? own : PLUGIN_DIRECTORY, name, suffix, path, capacity))
        return true;
    if (!find_in(runtime->values[RUNTIME_EXTRA_PLUGIN_DIRECTORY].text, name, suffix, in_extra,
                 sizeof in_extra))
        return false;
    snprintf(path, capacity, "%s", in_extra);
    return true;
}

bool plugin_is_at_hand(const tenon_runtime *runtime, const plugin *who)
{
    char path[2 * PATH_MAX];
    return find_in_directories(runtime, who->info.name, ".so", path, sizeof path) && *path == '/';
}

/* A relative path is relative to the file that holds it. A bare name that is not there is a plugin's in the
 * plugin directory, or else left to the dynamic linker. */
static tenon_status find_library(call *c, tenon_runtime *runtime, plugin *who)
{
    const char *given = who->core_values[PLUGIN_LIBRARY].text;
    const setting *line =
        section_setting(settings_section(&runtime->settings, SECTION_PLUGIN, who->info.name), "library");
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s", given);
    if (!*given) {
        find_in_directories(runtime, who->info.name, ".so", path, sizeof path);
    } else if (given[0] != '/') {
        const char *slash = line && line->file ? strrchr(line->file, '/') : NULL;
        if (line && line->file)
            snprintf(path, sizeof path, "%.*s/%s", slash ? (int)(slash - line->file) : 1,
                     slash ? line->file : ".", given);
        if (!strchr(given, '/') && (!strchr(path, '/') || access(path, F_OK) != 0) &&
            !find_in_directories(runtime, given, "", path, sizeof path))
            snprintf(path, sizeof path, "%s", given);
    }
    /* Made absolute, so that a failure's record holds in any working directory. */
    char absolute[3 * PATH_MAX + 1] = "";
    if (*path != '/' && strchr(path, '/') && getcwd(absolute, PATH_MAX))
        append(absolute, sizeof absolute, "/");
    append(absolute, sizeof absolute, "%s", path);
    const char *kept = arena_text(c, &runtime->host.memory, absolute);
    who->info.library = kept ? kept : "";
    return kept ? TENON_OK : TENON_ERROR_MEMORY;
}

static tenon_status load_isolated(call *c, tenon_runtime *runtime, plugin *who,
                                  const tenon_plugin **descriptor)
{
    if (who->entry)
        return FAIL(c, TENON_ERROR_CONFIG, NULL, "'%s' is linked into the program, so it cannot be isolated",
                    who->info.name);
    const tenon_isolator *by = NULL;
    for (uint32_t i = runtime->plugin_count; i--;)
        if (runtime->plugins[i]->isolator.load)
            by = &runtime->plugins[i]->isolator;
    if (!by)
        return FAIL(c, TENON_ERROR_UNSUPPORTED, NULL,
                    "isolation = process is set, but no plugin provides isolation");
    TENON_TRY(find_library(c, runtime, who));
    const tenon_value *keys = who->core_values;
    tenon_isolation isolation = {sizeof isolation, who->info.library, keys[PLUGIN_ALLOCATOR].text,
                                 keys[PLUGIN_TIMEOUT].number, keys[PLUGIN_MEMORY_LIMIT].number};
    TENON_TRY(INVOKE(c, who, MODE_PLAIN, NULL, *by, load, &isolation, descriptor, &who->state));
    who->isolated_by = by;
    return TENON_OK;
}

static tenon_status find_descriptor(call *c, tenon_runtime *runtime, plugin *who,
                                    const tenon_plugin **descriptor)
{
    if (who->core_values[PLUGIN_ISOLATION].number)
        return load_isolated(c, runtime, who, descriptor);
    if (!who->entry && runtime->loader_is_torn)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "this process was forked while a plugin was opening, so it can open none: list the "
                    "plugins before forking");
    if (!who->entry) {
        TENON_TRY(find_library(c, runtime, who));
        TENON_TRY(plugin_load_library(c, who));
    }
    *descriptor = plugin_describe(who);
    return TENON_OK;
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

static tenon_status open_plugin(call *c, tenon_runtime *runtime, plugin *who)
{
    c->context.phase = TENON_PHASE_CONFIGURE;
    TENON_TRY(configure_core_keys(c, runtime, who));
    c->context.phase = TENON_PHASE_LOAD;
    const tenon_plugin *descriptor = NULL;
    TENON_TRY(find_descriptor(c, runtime, who, &descriptor));
    TENON_TRY(plugin_accept(c, who, descriptor));
    who->setup = (tenon_setup){.size = sizeof who->setup,
                               .threads = thread_count(runtime),
                               .exact = runtime->values[RUNTIME_EXACT].number,
                               .timeout_ns = who->core_values[PLUGIN_TIMEOUT].number,
                               .name = who->info.name,
                               .memory_limit = who->core_values[PLUGIN_MEMORY_LIMIT].number,
                               .cache = runtime->values[RUNTIME_CACHE].text,
                               .tune = runtime->values[RUNTIME_TUNE].number};
    c->context.phase = TENON_PHASE_CONFIGURE;
    TENON_TRY(configure_plugin(c, runtime, who));
    c->context.phase = TENON_PHASE_LOAD;
    return plugin_open(c, who);
}

static void unload(call *c, plugin *who)
{
    plugin_close(c, who);
    SCOPE_CONTEXT(c);
    c->context.plugin = who->info.name;
    /* The destructors of a library that was left behind would act on what is the parent's. */
    bool stays = who->left_behind || CONTAINER_OF(who->host, tenon_runtime, host)->loader_is_torn;
    if (who->library && !stays && dlclose(who->library) != 0)
        call_flush(c,
                   FAIL(c, TENON_ERROR_PLUGIN, NULL, "cannot unload %s: %s", who->info.library, dlerror()));
    who->library = NULL;
}

tenon_status plugin_load(tenon_runtime *runtime, plugin *who)
{
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_LOAD, &who->failure);
    c.context.plugin = who->info.name;
    tenon_status status = call_flush(&c, open_plugin(&c, runtime, who));
    if (status == TENON_OK) {
        hooks_activate(&runtime->host.hooks, who);
        return TENON_OK;
    }
    who->info.failure = &who->failure;
    who->info.option_count = 0;
    who->info.options = NULL;
    who->info.values = NULL;
    c.context.phase = TENON_PHASE_TEARDOWN;
    plugin_destroy_backend(&c, who);
    ledger_reclaim_blocks(&c, who);
    allocators_destroy(&c, who);
    unload(&c, who);
    who->entry = who->is_late ? NULL : who->entry; /* it went with the library */
    return status;
}

/* Isolated plugins close first, since they need their isolator. Those with hooks close last, to hear the
 * most. */
static int closing_round(const tenon_runtime *runtime, const plugin *who)
{
    return who->isolated_by ? 0 : 1 + hooks_held_by(&runtime->host.hooks, who);
}

void plugins_close(call *c, tenon_runtime *runtime)
{
    plugin **all = runtime->plugins;
    runtime->opening = &runtime->host.application; /* so that no other opens */
    for (uint32_t i = runtime->plugin_count; i--;)
        plugin_destroy_backend(c, all[i]);
    for (uint32_t i = runtime->plugin_count; i--;) {
        /* A hook might still use the blocks that its plugin leaked. */
        if (!list_is_empty(&all[i]->blocks))
            hooks_withdraw(&runtime->host.hooks, all[i]);
        ledger_reclaim_blocks(c, all[i]);
    }
    ledger_reclaim_blocks(c, &runtime->host.application);
    allocators_destroy(c, &runtime->host.application);
    for (uint32_t i = runtime->plugin_count; i--;)
        allocators_destroy(c, all[i]);
    ledger_reclaim_heap(c, &runtime->host.application);
    for (int round = 0; round < 3; round++)
        for (uint32_t i = runtime->plugin_count; i--;)
            if (all[i]->open && closing_round(runtime, all[i]) == round)
                unload(c, all[i]);
}
