/* The optimise plugin: which passes there are, and when each runs. */
#include "optimise.h"

#define PASS_NAMES(SEPARATOR)                                                                                \
    "dead" SEPARATOR "constants" SEPARATOR "identities" SEPARATOR "layer_norm" SEPARATOR "gelu" SEPARATOR    \
    "hard_swish" SEPARATOR "swish" SEPARATOR "attention" SEPARATOR "fully_connected" SEPARATOR               \
    "transposes" SEPARATOR "batch_norm" SEPARATOR "activations" SEPARATOR "quantise" SEPARATOR "padding"

enum {
    MODEL = 1 << TENON_STAGE_MODEL,
    SHAPES = 1 << TENON_STAGE_SHAPES,
    ROUNDS = 1 << 8, /* may change the last bits of a float, or how an integer is rounded */
};

typedef struct step {
    const char *name;
    pass_function *run;
    unsigned flags;
} step;

/* Only what leaves weights alone runs for each shape, where it finds what free dimensions had hidden. */
static const step steps[] = {
    {"dead", remove_dead_nodes, MODEL | SHAPES},
    {"constants", fold_constants, MODEL | SHAPES},
    {"identities", remove_identities, MODEL | SHAPES},
    {"layer_norm", recognise_layer_norm, MODEL | SHAPES | ROUNDS},
    {"gelu", recognise_gelu, MODEL | SHAPES | ROUNDS},
    {"hard_swish", recognise_hard_swish, MODEL | SHAPES | ROUNDS},
    {"swish", recognise_swish, MODEL | SHAPES | ROUNDS},
    {"attention", recognise_attention, MODEL | SHAPES | ROUNDS},
    {"fully_connected", recognise_fully_connected, MODEL},
    {"transposes", cancel_transposes, MODEL | SHAPES},
    {"quantise", sink_dequantisation, MODEL | ROUNDS},
    {"batch_norm", fold_batch_norms, MODEL | ROUNDS},
    {"activations", fuse_activations, MODEL | SHAPES},
    {"quantise", fold_quantisation, MODEL | ROUNDS},
    {"constants", fold_constants_and_dequantise, MODEL | SHAPES},
    {"activations", fuse_activations, MODEL},
    {"padding", fuse_padding, MODEL | SHAPES},
    {"transposes", simplify_transposes, SHAPES},
    {"identities", remove_identities, SHAPES},
    {"dead", remove_dead_nodes, MODEL | SHAPES},
};

enum { STEP_COUNT = sizeof steps / sizeof steps[0] };

typedef struct configured_step {
    const step *step;
    bool exact;
} configured_step;

static bool quantises_floats(const tenon_graph *graph)
{
    for (const tenon_node *node = graph->first; node; node = node->next)
        if (node->op == TENON_OP_DYNAMIC_QUANTIZE ||
            (node->op == TENON_OP_QUANTIZE && !node->inputs[0]->quant.count))
            return true;
    return false;
}

static tenon_status run_step(void *self, tenon_call *call, const tenon_graph *graph)
{
    const configured_step *configured = self;
    editor ed = {call, graph, configured->exact, false};
    /* The last bit of a float can decide which integer it becomes. */
    if (!(ed.exact && configured->step->flags & ROUNDS && quantises_floats(graph)))
        configured->step->run(&ed);
    /* The cause that the host recorded decides the status that the caller sees. */
    return ed.failed ? TENON_ERROR_MEMORY : TENON_OK;
}

static bool is_listed(const tenon_value *list, const char *name)
{
    for (uint32_t i = 0; i < list->item_count; i++)
        if (strcmp(list->items[i], name) == 0)
            return true;
    return false;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    configured_step *configured = call->host->alloc(call, STEP_COUNT, sizeof *configured);
    if (!configured)
        return TENON_ERROR_MEMORY;
    *state = configured;
    for (tenon_stage stage = TENON_STAGE_MODEL; stage <= TENON_STAGE_SHAPES; stage++) {
        for (size_t i = 0; i < STEP_COUNT; i++) {
            configured[i] = (configured_step){&steps[i], setup->exact};
            tenon_pass pass = {sizeof pass, stage, steps[i].name, &configured[i], run_step};
            if (steps[i].flags >> stage & 1 && is_listed(setup->values[0], steps[i].name))
                TENON_TRY(call->host->register_pass(call, &pass));
        }
    }
    return TENON_OK;
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    call->host->free(call, state);
    return TENON_OK;
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_option passes = {.size = sizeof passes,
                                        .type = TENON_OPTION_LIST,
                                        .name = "passes",
                                        .default_value = PASS_NAMES(", "),
                                        .help = "The passes to run; their order is fixed",
                                        .choices = PASS_NAMES(" ")};
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "optimise",
                                        .version = PACKAGE_VERSION,
                                        .summary = "Rewrites graphs so that they run faster",
                                        .options = &passes,
                                        .option_count = 1,
                                        .open = open_plugin,
                                        .close = close_plugin};
    return &plugin;
}
