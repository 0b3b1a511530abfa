#include "tflite.h"

enum { OPTION_SIGNATURE, OPTION_FIXED_SHAPES };

static const tenon_option options[] = {
    [OPTION_SIGNATURE] = {.size = sizeof(tenon_option),
                          .type = TENON_OPTION_TEXT,
                          .name = "signature",
                          .default_value = "",
                          .help = "Which of a file's signatures to run; empty means its first subgraph"},
    [OPTION_FIXED_SHAPES] = {.size = sizeof(tenon_option),
                             .type = TENON_OPTION_BOOL,
                             .name = "fixed_shapes",
                             .default_value = "false",
                             .help = "Give free dimensions the sizes that the file stores, mostly 1"},
};

static int probe(void *self, const tenon_source *source)
{
    (void)self;
    return tenon_fb_has_identifier(source->data, source->bytes, "TFL3") ? 100 : 0;
}

static const char *operator_name(void *self, uint32_t index)
{
    (void)self;
    return supported_operator_name(index);
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    settings *chosen = call->host->alloc(call, 1, sizeof *chosen);
    if (!chosen)
        return TENON_ERROR_MEMORY;
    chosen->signature = setup->values[OPTION_SIGNATURE]->text;
    chosen->fixed_shapes = setup->values[OPTION_FIXED_SHAPES]->number;
    *state = chosen;
    tenon_importer offer = {sizeof offer, "TensorFlow Lite", chosen, probe, import_model, operator_name};
    return call->host->register_importer(call, &offer);
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    call->host->free(call, state);
    return TENON_OK;
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "tflite",
                                        .version = PACKAGE_VERSION,
                                        .summary = "Reads TensorFlow Lite (LiteRT) models",
                                        .options = options,
                                        .option_count = COUNT_OF(options),
                                        .open = open_plugin,
                                        .close = close_plugin};
    (void)oldest_abi;
    (void)newest_abi;
    return &plugin;
}
