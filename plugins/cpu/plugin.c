#include <unistd.h>

#include "cpu.h"
#include "plugins/common/entry.h"
#include "reference/reference.h"

enum { OPTION_ISA, OPTION_CACHE };
enum { USUAL_CACHE = 512 << 10, SMALLEST_CACHE = 1 << 10, LARGEST_CACHE = 64 << 20 };

static const tenon_option options[] = {
    [OPTION_ISA] = {OPTION(CHOICE, "isa", "auto",
                           "The kernels to use; auto takes the fastest that the processor can run"),
                    .choices = cpu_isa_choices},
    [OPTION_CACHE] = {OPTION(BYTES, "cache", "0",
                             "The cache of one core that work is cut to fit; 0 asks the system")},
};

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self;
    (void)graph;
    return reference_supports(call, node);
}

static bool knows(void *self, tenon_op op)
{
    (void)self;
    return op != TENON_OP_CUSTOM && tenon_op_family(op) != TENON_FAMILY_CONTROL;
}

static tenon_status list_devices(void *self, tenon_call *call)
{
    const struct cpu_plugin *plugin = self;
    tenon_note(call, "processor: %s kernels, %zu KiB of cache for a core, %zu thread%s", plugin->isa->name,
               plugin->cache_bytes >> 10, plugin->threads, plugin->threads == 1 ? "" : "s");
    return TENON_OK;
}

static tenon_status choose_isa(tenon_call *call, const char *wanted, const struct cpu_isa **chosen)
{
    const struct cpu_isa *best = cpu_isas;
    *chosen = NULL;
    for (const struct cpu_isa *isa = cpu_isas; isa->name; isa++) {
        if (isa->is_present && !isa->is_present())
            continue;
        best = isa;
        if (!strcmp(wanted, isa->name) || !strcmp(wanted, "auto"))
            *chosen = isa;
    }
    if (!*chosen)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL,
                          "isa is %s, which this processor lacks; the best that it has is %s", wanted,
                          best->name);
    return TENON_OK;
}

static size_t choose_cache(int64_t configured, size_t threads)
{
    int64_t bytes = configured ? configured : sysconf(_SC_LEVEL2_CACHE_SIZE);
    cpu_set_t affinity;
    if (bytes <= 0 && sched_getaffinity(0, sizeof affinity, &affinity) == 0)
        bytes = (int64_t)cpu_cache_size("", &affinity, threads);
    if (bytes <= 0)
        return USUAL_CACHE;
    return bytes > LARGEST_CACHE ? LARGEST_CACHE : cpu_max((size_t)bytes, SMALLEST_CACHE);
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    struct cpu_plugin *plugin = call->host->alloc(call, 1, sizeof *plugin);
    if (!plugin)
        return TENON_ERROR_MEMORY;
    TENON_TRY(choose_isa(call, setup->values[OPTION_ISA]->text, &plugin->isa));
    plugin->exact = setup->exact;
    plugin->has_disk_cache = *setup->cache;
    plugin->has_memory_limit = setup->memory_limit;
    plugin->threads = plugin->isa->kernels ? setup->threads : 1;
    plugin->cache_bytes = choose_cache(setup->values[OPTION_CACHE]->number, plugin->threads);
    TENON_TRY(cpu_threads_create(call, plugin->threads, &plugin->workers));

    tenon_evaluator evaluator = {.size = sizeof evaluator, .self = plugin, .evaluate = cpu_evaluate};
    tenon_backend backend = {.size = sizeof backend,
                             .self = plugin,
                             .flags = TENON_BACKEND_APPENDS,
                             .supports = supports,
                             .compile = cpu_compile,
                             .release_executable = cpu_release,
                             .prepare = cpu_prepare,
                             .release_instance = cpu_release_instance,
                             .execute = cpu_execute,
                             .list_devices = list_devices,
                             .knows = knows,
                             .reshape = cpu_reshape};
    TENON_TRY(call->host->register_allocator(call, &cpu_allocator));
    TENON_TRY(call->host->register_evaluator(call, &evaluator));
    TENON_TRY(call->host->register_backend(call, &backend));
    *state = plugin;
    return TENON_OK;
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    struct cpu_plugin *plugin = state;
    cpu_threads_destroy(call, plugin->workers);
    call->host->free(call, plugin);
    return TENON_OK;
}

static tenon_status after_fork(tenon_call *call, void *state)
{
    cpu_threads_after_fork(call, ((struct cpu_plugin *)state)->workers);
    return TENON_OK;
}

DEFINE_PLUGIN("cpu", WITH_OPTIONS(options), .summary = "Runs every operator on the processor",
              .open = open_plugin, .close = close_plugin, .after_fork = after_fork)
