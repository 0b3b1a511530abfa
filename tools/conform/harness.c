#include "tools/conform/harness.h"

#include <dlfcn.h>

#include "tools/conform/guarded.h"
#include "tools/conform/test_case.h"

#define HELPER "conform"

conform_settings settings;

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
    TENON_TRY(call->host->register_importer(call, &generated_importer));
    TENON_TRY(call->host->register_allocator(call, &guarded_allocator));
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
    *library = dlopen(settings.library, RTLD_NOW | RTLD_LOCAL);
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

static void on_failure(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)scene;
    harness *h = self;
    if (failure->status == TENON_ERROR_LEAK)
        h->leak = *failure;
    else if (failure->severity == TENON_SEVERITY_ERROR && h->error.status == TENON_OK)
        h->error = *failure;
    if (strcmp(failure->plugin, shared->plugin.name) == 0 &&
        strstr(failure->message, "without giving a cause"))
        finding("`%s` failed without a cause. Return tenon_fail(call, status, node, \"cause\")",
                h->monitor.last_failed);
}

static word_list common_overrides(bool reads_samples, const char *except)
{
    word_list list = {0};
    ADD_WORD(&list, "runtime.plugin_directory=\"%s\"", settings.directory);
    if (*shared->plugin.extra_directory)
        ADD_WORD(&list, "runtime.extra_plugin_directory=\"%s\"", shared->plugin.extra_directory);
    ADD_WORD(&list, "runtime.fallback=allow");
    for (uint32_t i = 0; reads_samples && settings.given->samples.count && i < settings.importers.count;
         i++) {
        const char *name = settings.importers.words[i];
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

static word_list overrides_for(const harness_options *options)
{
    const arguments *given = settings.given;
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
    if (options->isolated) {
        ADD_WORD(&list, "%s.library=\"%s\"", name, settings.library);
        ADD_WORD(&list, "isolate.isolation=none");
    } else {
        ADD_WORD(&list, "%s.isolation=none", name);
    }
    if (options->idle)
        ADD_WORD(&list, "runtime.backends=" HELPER);
    else if (offers & OFFERS_backend && !is_cpu)
        ADD_WORD(&list, "runtime.backends=%s,cpu", name);
    else
        ADD_WORD(&list, "runtime.backends=cpu");
    return list;
}

bool harness_open(harness *h, harness_options options)
{
    *h = (harness){.options = options};
    tenon_plugin_entry_fn *entry = options.isolated ? NULL : open_library(&h->library);
    if (!entry && !options.isolated)
        return false;
    monitor_start(&h->monitor, entry);
    h->monitor.proxy.newer_by = options.newer ? PROXY_MAX_NEWER_BY : 0;
    h->monitor.proxy.takes_every_partition = true;
    h->monitor.faults.counted = PROXY_HOST_CALLS;
    h->monitor.faults.fail_at = options.fail_at;
    h->monitor.faults.persistent = options.persistent;
    proxy_start(&h->helper_proxy, helper_entry, options.helper_faults);

    tenon_builtin builtins[] = {{HELPER, h->helper_proxy.entry},
                                {shared->plugin.name, h->monitor.proxy.entry}};
    tenon_hook hook = {.size = sizeof hook, .self = h, .hear = on_failure};
    tenon_runtime_options wanted = {.hooks = &hook,
                                    .hook_count = 1,
                                    .builtins = builtins,
                                    .builtin_count = COUNT_OF(builtins) - options.isolated};
    take_configs(settings.given, &wanted);
    h->runtime = create_runtime(wanted, overrides_for(&options), &h->error);
    h->info = h->runtime ? tenon_runtime_find_plugin(h->runtime, shared->plugin.name) : NULL;
    if (h->info && h->info->failure)
        h->error = *h->info->failure;
    return h->info && !h->info->failure;
}

void harness_clear(harness *h)
{
    h->error.status = TENON_OK;
}

void harness_close(harness *h)
{
    bool was_injected = h->monitor.faults.fail_at || h->options.helper_faults;
    harness_clear(h);
    tenon_runtime_release(h->runtime, NULL);
    if (h->error.status != TENON_OK && !was_injected)
        finding("closing it failed: %s", h->error.message);
    if (!monitor_stop(&h->monitor) && h->leak.status != TENON_OK)
        finding("it leaks: %s. Free each block from allocate_block() by the end of the backend's `destroy`",
                h->leak.message);
    proxy_stop(&h->helper_proxy);
    close_library(h->library);
}

void harness_report(const harness *h, const char *what_failed)
{
    const tenon_failure *error = &h->error;
    if (error->status == TENON_ERROR_DEVICE && !shared->plugin.has_worked) {
        WRITE(shared->plugin.no_device, "no device: %s", error->message);
        SKIP("%s", shared->plugin.no_device);
    } else if (error->status != TENON_OK) {
        finding("%s: %s", what_failed, error->message);
    }
}

bool harness_must_open(harness *h, harness_options options)
{
    if (harness_open(h, options))
        return true;
    harness_report(h, "it did not open");
    harness_close(h);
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
    const tenon_plugin_info *cpu = runtime ? tenon_runtime_find_plugin(runtime, "cpu") : NULL;
    if (cpu && !cpu->failure)
        return runtime;
    SKIP("the reference kernels are in the cpu plugin, which did not load from %s", settings.directory);
    return NULL;
}
