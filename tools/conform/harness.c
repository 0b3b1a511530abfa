#include "tools/conform/harness.h"

#include <dlfcn.h>

#include "tools/conform/guarded.h"
#include "tools/conform/test_case.h"

#define HELPER "conform"

trial_terms terms;

/* The helper plugin: the generator of models, the guarded allocator, and a backend that does nothing. */

static tenon_status idle_supports(void *self, tenon_call *call, const tenon_graph *graph,
                                  const tenon_node *node)
{
    (void)self, (void)call, (void)graph, (void)node;
    return TENON_OK;
}

static tenon_status idle_compile(void *self, tenon_call *call, const tenon_partition *partition,
                                 void **executable)
{
    (void)self, (void)call, (void)partition, (void)executable;
    return TENON_OK;
}

static tenon_status idle_execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    (void)self, (void)call, (void)instance, (void)bindings;
    return TENON_OK;
}

static tenon_status open_helper(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    static const tenon_backend idle = {
        .size = sizeof idle, .supports = idle_supports, .compile = idle_compile, .execute = idle_execute};
    TENON_TRY(call->host->register_importer(call, &draft_importer));
    TENON_TRY(call->host->register_allocator(call, &fence_allocator));
    return call->host->register_backend(call, &idle);
}

static const tenon_plugin *helper_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin helper = {.size = sizeof helper,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = HELPER,
                                        .version = "1",
                                        .open = open_helper};
    return &helper;
}

/* The plugin under test */

tenon_plugin_entry_fn *open_library(void **library)
{
    WRITE(shared->check.entry, "a constructor");
    *library = dlopen(terms.library, RTLD_NOW | RTLD_LOCAL);
    shared->check.entry[0] = '\0';
    if (!*library) {
        finding("it cannot be loaded: %s. A plugin links all that it needs, and reaches Tenon only through "
                "the host table",
                dlerror());
        return NULL;
    }
    tenon_plugin_entry_fn *entry;
    void *symbol = dlsym(*library, "tenon_plugin_entry");
    if (!symbol)
        finding("it does not export tenon_plugin_entry. Define that after including <tenon/plugin.h>");
    memcpy(&entry, &symbol, sizeof entry);
    return entry;
}

void close_library(void *library)
{
    WRITE(shared->check.entry, "a destructor");
    if (library)
        dlclose(library);
    shared->check.entry[0] = '\0';
}

static void hear(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)scene;
    trial *t = self;
    if (failure->status == TENON_ERROR_LEAK)
        t->leak = *failure;
    else if (failure->severity == TENON_SEVERITY_ERROR && t->error.status == TENON_OK)
        t->error = *failure;
    if (strcmp(failure->plugin, shared->plugin.name) == 0 &&
        strstr(failure->message, "without giving a cause"))
        finding("`%s` failed without a cause. Return tenon_fail(call, status, node, \"cause\")",
                t->watch.last_failed);
}

static word_list common_overrides(bool reads_samples, const char *except)
{
    word_list list = {0};
    ADD_WORD(&list, "runtime.plugin_directory=\"%s\"", terms.directory);
    ADD_WORD(&list, "runtime.fallback=allow");
    for (size_t i = 0; reads_samples && terms.given->samples.count && i < json_array_size(terms.importers);
         i++) {
        const char *name = json_string_value(json_array_get(terms.importers, i));
        if (strcmp(name, except) != 0)
            ADD_WORD(&list, "%s.isolation=none", name);
    }
    return list;
}

/* Frees the overrides. */
static tenon_runtime *create_runtime(tenon_runtime_options options, word_list overrides, tenon_failure *why)
{
    tenon_runtime *runtime;
    options.size = sizeof options;
    options.defaults_file = "";
    options.config_file = options.config_file ? options.config_file : "";
    options.overrides = overrides.words;
    options.override_count = overrides.count;
    tenon_runtime_create(&options, &runtime, why);
    free_words(&overrides);
    return runtime;
}

static word_list overrides_for(const trial_options *options)
{
    const arguments *given = terms.given;
    const char *name = shared->plugin.name;
    unsigned offers = shared->plugin.offers;
    bool is_cpu = strcmp(name, "cpu") == 0;
    word_list list = common_overrides(!(offers & OFFERS_importer), name);
    ADD_WORD(&list, "runtime.threads=%s", given->threads ? given->threads : "2");
    ADD_WORD(&list, "runtime.exact=%s", options->exact ? "true" : "false");
    if (options->guarded)
        ADD_WORD(&list, "%s.allocator=" HELPER, name);
    if (!is_cpu && !options->idle)
        ADD_WORD(&list, "cpu.isa=reference");
    if (options->isolates)
        ADD_WORD(&list, "cpu.isolation=process");
    for (uint32_t i = 0; i < given->sets.count; i++)
        ADD_WORD(&list, "%s", given->sets.words[i]);
    if (options->idle)
        ADD_WORD(&list, "runtime.backends=" HELPER);
    else if (offers & OFFERS_backend && !is_cpu)
        ADD_WORD(&list, "runtime.backends=%s,cpu", name);
    else
        ADD_WORD(&list, "runtime.backends=cpu");
    return list;
}

bool trial_open(trial *t, trial_options options)
{
    *t = (trial){.options = options};
    tenon_plugin_entry_fn *entry = open_library(&t->library);
    if (!entry)
        return false;
    watch_start(&t->watch, entry);
    t->watch.proxy.newer_by = options.newer ? PROXY_MOST_NEWER_BY : 0;
    t->watch.faults.counted = PROXY_HOST_CALLS;
    t->watch.faults.fail_at = options.fail_at;
    t->watch.faults.persistent = options.persistent;
    proxy_start(&t->around, helper_entry, options.around);

    tenon_builtin builtins[] = {{HELPER, t->around.entry}, {shared->plugin.name, t->watch.proxy.entry}};
    tenon_hook hook = {.size = sizeof hook, .self = t, .hear = hear};
    t->runtime = create_runtime((tenon_runtime_options){.config_file = terms.given->config_file,
                                                        .hooks = &hook,
                                                        .hook_count = 1,
                                                        .builtins = builtins,
                                                        .builtin_count = COUNT_OF(builtins)},
                                overrides_for(&options), &t->error);
    t->info = t->runtime ? tenon_runtime_plugin(t->runtime, 1) : NULL;
    if (t->info && t->info->failure)
        t->error = *t->info->failure;
    return t->info && !t->info->failure;
}

void trial_clear(trial *t)
{
    t->error.status = TENON_OK;
}

void trial_close(trial *t)
{
    bool was_injected = t->watch.faults.fail_at || t->options.around;
    trial_clear(t);
    tenon_runtime_release(t->runtime, NULL);
    if (t->error.status != TENON_OK && !was_injected)
        finding("closing it failed: %s", t->error.message);
    if (!watch_stop(&t->watch) && t->leak.status != TENON_OK)
        finding("it leaks: %s. Free each block from allocate_block() by the end of the backend's `destroy`",
                t->leak.message);
    proxy_stop(&t->around);
    close_library(t->library);
}

void trial_blame(const trial *t, const char *what_failed)
{
    const tenon_failure *error = &t->error;
    if (error->status == TENON_ERROR_DEVICE && !shared->plugin.has_worked) {
        WRITE(shared->plugin.no_device, "no device: %s", error->message);
        SKIP("%s", shared->plugin.no_device);
    } else if (error->status != TENON_OK) {
        finding("%s: %s", what_failed, error->message);
    }
}

bool trial_must_open(trial *t, trial_options options)
{
    if (trial_open(t, options))
        return true;
    trial_blame(t, "it did not open");
    trial_close(t);
    return false;
}

tenon_runtime *reference_runtime(void)
{
    static tenon_runtime *runtime;
    if (!runtime) {
        word_list overrides = common_overrides(true, "");
        ADD_WORD(&overrides, "runtime.backends=cpu");
        ADD_WORD(&overrides, "cpu.isa=reference");
        tenon_builtin helper = {HELPER, helper_entry};
        runtime =
            create_runtime((tenon_runtime_options){.builtins = &helper, .builtin_count = 1}, overrides, NULL);
    }
    const tenon_plugin_info *cpu = runtime ? find_plugin(runtime, "cpu") : NULL;
    if (cpu && !cpu->failure)
        return runtime;
    SKIP("the reference kernels are in the cpu plugin, which did not load from %s", terms.directory);
    return NULL;
}
