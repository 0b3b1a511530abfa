#include "backend.h"
#include "operator.h"
#include "partition.h"
#include "plugins/common/entry.h"
#include "plugins/common/locks.h"

static bool has_npu_operator(const tenon_graph *graph)
{
    for (const tenon_node *node = graph->first; node; node = node->next)
        if (ethosu_operator_matches(node))
            return true;
    return false;
}

/* Takes every `ethos-u` operator unchecked. No other backend could run it, so its faults are left for
 * `compile` to report. */
static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self;
    if (ethosu_operator_matches(node))
        return TENON_OK;
    if (node == graph->first && !has_npu_operator(graph))
        tenon_note(call,
                   "not compiled for an Ethos-U; to use one, compile a quantised .tflite file with Vela, "
                   "as in: vela --accelerator-config ethos-u65-256 MODEL.tflite");
    return tenon_decline(call, "not compiled by Vela");
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    const char *setting = setup->values[0]->text;
    if (strcmp(setting, "auto") != 0 && strcmp(setting, "simulator") != 0 && setting[0] != '/')
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL,
                          "device must be auto, simulator or an absolute path, not \"%s\"", setting);

    struct ethosu_backend *self = call->host->alloc(call, 1, sizeof *self);
    if (!self)
        return TENON_ERROR_MEMORY;
    *self = (struct ethosu_backend){.setting = setting, .lock = PTHREAD_MUTEX_INITIALIZER, .device.fd = -1};
    *state = self;

    tenon_allocator allocator = ethosu_backend_allocator(self);
    tenon_backend backend = {
        .size = sizeof backend,
        .flags = TENON_BACKEND_CUSTOM_ONLY,
        .self = self,
        .supports = supports,
        .compile = ethosu_compile,
        .release_executable = ethosu_release_executable,
        .prepare = ethosu_prepare,
        .release_instance = ethosu_release_instance,
        .execute = ethosu_execute,
        .list_devices = ethosu_backend_list_devices,
        .knows = knows_only_custom,
    };
    TENON_TRY(call->host->register_allocator(call, &allocator));
    return call->host->register_backend(call, &backend);
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    struct ethosu_backend *self = state;

    ethosu_device_close(&self->device);
    pthread_mutex_destroy(&self->lock);
    call->host->free(call, self);
    return TENON_OK;
}

/* The simulator is plain memory. A device's buffers and jobs belong to the process that opened it. */
static tenon_status after_fork(tenon_call *call, void *state)
{
    struct ethosu_backend *self = state;

    if (lock_was_held_at_fork(&self->lock))
        return tenon_decline(call, "another thread was opening the NPU");
    if (!ethosu_backend_simulates(self))
        return tenon_decline(call, "the parent process has %s open", self->device.path);
    return TENON_OK;
}

static const tenon_option options[] = {{OPTION(
    TEXT, "device", "auto",
    "auto (the first NPU, else the simulator as a fallback), simulator, or the path of a device node")}};

DEFINE_PLUGIN("ethosu", WITH_OPTIONS(options),
              .summary = "Runs models that Vela compiled, on an Arm Ethos-U or on a bit-exact simulator",
              .open = open_plugin, .close = close_plugin, .after_fork = after_fork)
