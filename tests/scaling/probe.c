/* probe MODEL RUNS: prints the processor seconds that loading, one run and teardown take, and the peak of
 * resident memory in bytes. A second backend takes every `neg` node, so that a graph can alternate. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <tenon/tenon.h>
#include <time.h>

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self, (void)graph;
    return node->op == TENON_OP_NEG ? TENON_OK : tenon_decline(call, "it only negates");
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    *executable = self;
    return partition->node_count == 1 ? TENON_OK : tenon_decline(call, "it takes one node at a time");
}

static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    (void)self, (void)call, (void)instance;
    const float *x = tenon_span_data(&bindings->inputs[0]);
    float *y = tenon_span_data(&bindings->outputs[0]);
    for (size_t i = 0; i < bindings->outputs[0].bytes / sizeof *y; i++)
        y[i] = -x[i];
    return TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    tenon_backend backend = {
        .size = sizeof backend, .supports = supports, .compile = compile, .execute = execute};
    return call->host->register_backend(call, &backend);
}

static const tenon_plugin *negate_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "negate",
                                        .version = "1",
                                        .open = open_plugin};
    return &plugin;
}

static double processor_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* getrusage() would count the process that started this one too. */
static long long peak_resident_bytes(void)
{
    FILE *file = fopen("/proc/self/status", "re");
    long long kibibytes = 0;
    char line[256];
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kibibytes = strtoll(line + 6, NULL, 10);
    if (file)
        fclose(file);
    return kibibytes * 1024;
}

static tenon_status measure(tenon_runtime *runtime, const char *path, long runs, tenon_failure *why)
{
    tenon_model *model;
    tenon_session *session;
    double start = processor_seconds();
    TENON_TRY(tenon_model_load_file(runtime, path, &model, why));
    tenon_status status = tenon_session_create(model, NULL, &session, why);
    double load = processor_seconds() - start;
    double quickest = INFINITY;
    for (long i = 0; i < runs && status == TENON_OK; i++) {
        start = processor_seconds();
        status = tenon_session_run(session, why);
        quickest = fmin(quickest, processor_seconds() - start);
    }
    start = processor_seconds();
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    if (status == TENON_OK)
        printf("%g %g %g %lld\n", load, quickest, processor_seconds() - start, peak_resident_bytes());
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: probe MODEL RUNS\n", stderr);
        return 2;
    }
    const char *overrides[] = {"runtime.backends=negate,cpu", "runtime.fallback=allow", "runtime.threads=1"};
    tenon_runtime_options options = {.size = sizeof options,
                                     .config_file = "",
                                     .overrides = overrides,
                                     .override_count = sizeof overrides / sizeof *overrides,
                                     .builtins = &(tenon_builtin){"negate", negate_entry},
                                     .builtin_count = 1};
    tenon_runtime *runtime;
    tenon_failure why;
    tenon_status status = tenon_runtime_create(&options, &runtime, &why);
    if (status == TENON_OK)
        status = measure(runtime, argv[1], strtol(argv[2], NULL, 10), &why);
    if (status != TENON_OK)
        fprintf(stderr, "probe: %s\n", why.message);
    tenon_runtime_release(runtime, NULL);
    return status != TENON_OK;
}
