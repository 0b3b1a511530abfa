/* The plugin's options and entry. */
#include "plugins/common/entry.h"
#include "plugins/common/locks.h"
#include "plugins/vulkan/lower/program.h"

enum {
    OPTION_DEVICE,
    OPTION_PRECISION,
    OPTION_CACHE,
    OPTION_STAGING,
    OPTION_SUBMISSION,
    OPTION_READS,
    OPTION_KERNEL,
    OPTION_TILE,
    OPTION_SUBGROUPS,
    OPTION_LEAST_WORK,
    OPTION_LIMITS,
    OPTION_VALIDATE,
    OPTION_LOADER
};

enum { MIN_STAGING = 4 << 10, MAX_STAGING = 256 << 20 };

static const int64_t max_submission_ns = INT64_C(60000000000);

static const tenon_option options[] = {
    [OPTION_DEVICE] = {OPTION(TEXT, "device", "auto",
                              "auto, software, an index, or part of a device's name")},
    [OPTION_PRECISION] = {OPTION(CHOICE, "precision", "fp32", "How floats are stored and multiplied"),
                          .choices = "fp32 fp16 fp16-arithmetic"},
    [OPTION_CACHE] = {OPTION(PATH, "cache", "", "A file or folder for the pipeline cache; empty for none")},
    [OPTION_STAGING] = {OPTION(BYTES, "staging", "2MiB", "The buffer through which weights are uploaded")},
    [OPTION_SUBMISSION] = {OPTION(DURATION, "submission", "50ms",
                                  "How much work the device is given at once")},
    [OPTION_READS] = {OPTION(CHOICE, "reads", "auto", "The kind of buffer that kernels read"),
                      .choices = "auto storage texel"},
    [OPTION_KERNEL] = {OPTION(CHOICE, "kernel", "auto", "The kernel for each product that can take it"),
                       .choices = "auto direct split shared winograd"},
    [OPTION_TILE] = {OPTION(CHOICE, "tile", "auto",
                            "Pixels by channels that one invocation of a convolution computes"),
                     .choices = "auto 2x4 4x4 8x4 2x8 4x8 8x8"},
    [OPTION_SUBGROUPS] = {OPTION(CHOICE, "subgroups", "auto", "Whether reductions use subgroup operations"),
                          .choices = "auto on off"},
    [OPTION_LEAST_WORK] = {OPTION(INT, "least_work", "0",
                                  "Multiply-adds below which a part of a model is left to the next backend; "
                                  "0 goes by the device"),
                           .most = INT64_MAX},
    [OPTION_LIMITS] = {OPTION(CHOICE, "limits", "device", "minimum uses only what every Vulkan device has"),
                       .choices = "device minimum"},
    [OPTION_VALIDATE] = {OPTION(BOOL, "validate", "false",
                                "Load the validation layer, and fail on whatever it reports")},
    [OPTION_LOADER] = {OPTION(TEXT, "loader", "libvulkan.so.1", "The Vulkan loader, as dlopen takes it")},
};

static settings settings_of(const tenon_setup *setup)
{
    const tenon_value *const *values = setup->values;
    const char *device = values[OPTION_DEVICE]->text;
    const char *tile = values[OPTION_TILE]->number ? values[OPTION_TILE]->text : "0x0";
    return (settings){.loader = values[OPTION_LOADER]->text,
                      .device = device[0] ? device : "auto",
                      .cache = values[OPTION_CACHE]->text,
                      .half = values[OPTION_PRECISION]->number,
                      .half_arithmetic = values[OPTION_PRECISION]->number == 2,
                      .subgroups = values[OPTION_SUBGROUPS]->number == 1,
                      .avoids_subgroups = values[OPTION_SUBGROUPS]->number == 2,
                      .tune = setup->tune && setup->cache[0],
                      .method = (method)values[OPTION_KERNEL]->number,
                      .least_work = values[OPTION_LEAST_WORK]->number,
                      .minimum_limits = values[OPTION_LIMITS]->number,
                      .validate = values[OPTION_VALIDATE]->number,
                      .exact = setup->exact,
                      .holds_no_reserve = setup->memory_limit != 0,
                      .reads = (reads)values[OPTION_READS]->number,
                      .tile_rows = tile[0] - '0',
                      .tile_quads = (tile[2] - '0') / 4,
                      .staging_bytes = (size_t)values[OPTION_STAGING]->number,
                      .timeout_ns = setup->timeout_ns,
                      .submission_ns = values[OPTION_SUBMISSION]->number};
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    const tenon_value *staging = setup->values[OPTION_STAGING];
    if (staging->number < MIN_STAGING || staging->number > MAX_STAGING)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "staging is %s, but must be from 4KiB to 256MiB",
                          staging->text);
    const tenon_value *submission = setup->values[OPTION_SUBMISSION];
    if (submission->number <= 0 || submission->number > max_submission_ns)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "submission is %s, but must be from 1ns to 60s",
                          submission->text);
    gpu *g = call->host->alloc(call, 1, sizeof *g);
    if (!g)
        return TENON_ERROR_MEMORY;
    g->settings = settings_of(setup);
    g->open_lock = g->queue_lock = g->validation_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    *state = g;
    TENON_TRY(register_heaps(g, call));
    tenon_backend backend = {.size = sizeof backend,
                             .flags = TENON_BACKEND_APPENDS,
                             .self = g,
                             .supports = supports_node,
                             .wants_partition = wants_partition,
                             .compile = compile_program,
                             .release_executable = release_program,
                             .prepare = prepare_session,
                             .release_instance = release_session,
                             .bind = bind_session,
                             .execute = execute_session,
                             .list_devices = list_devices,
                             .knows = knows_operator,
                             .reshape = reshape_session};
    return call->host->register_backend(call, &backend);
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    gpu *g = state;
    close_device(g);
    close_instance(g);
    tenon_status status = check_validation(g, call);
    call->host->free(call, g);
    return status;
}

/* A driver's threads and its device stay with the process that loaded it. */
static tenon_status after_fork(tenon_call *call, void *state)
{
    gpu *g = state;
    if (lock_was_held_at_fork(&g->open_lock) || g->instance)
        return tenon_decline(call, "the parent process has the Vulkan driver open");
    return TENON_OK;
}

DEFINE_PLUGIN("vulkan", WITH_OPTIONS(options), .summary = "Runs networks on a GPU through Vulkan compute",
              .open = open_plugin, .close = close_plugin, .after_fork = after_fork)
