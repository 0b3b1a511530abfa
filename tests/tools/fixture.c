/* A plugin for testing the tenon command: a model format of a few words, and a backend that can be told to
 * get one node wrong.
 *
 * After the word "fixture", each "input NAME TYPE RANK DIMS..." adds an input that is also an output, where
 * the type "q8" is int8 with scale 0.5 and zero point 3, and a dimension that is a word is free. Each "neg
 * NAME" or "abs NAME" adds a node on the result so far, and the last result becomes an output. */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/sdk/edit.h>

enum { MAX_TENSORS = 32, OPTION_WRONG = 0, OPTION_BY, OPTION_ONLY_FUSED, OPTION_SLOPPY };

static const tenon_option options[] = {
    {sizeof(tenon_option), TENON_OPTION_TEXT, "wrong", "", "The node to get wrong", NULL, 0, 0},
    {sizeof(tenon_option), TENON_OPTION_INT, "by", "10", "What is added to its stored values", NULL, 0, 100},
    {sizeof(tenon_option), TENON_OPTION_BOOL, "only_fused", "no", "Only if its result is internal", NULL, 0,
     0},
    {sizeof(tenon_option), TENON_OPTION_TEXT, "sloppy", "", "A node that is off by one step", NULL, 0, 0},
};

static int probe(void *self, const tenon_source *source)
{
    (void)self;
    return source->bytes >= 7 && memcmp(source->data, "fixture", 7) == 0 ? 100 : 0;
}

static const char *next_word(char **rest)
{
    const char *word = strsep(rest, " ");
    return word ? word : "";
}

static const tenon_tensor *import_input(tenon_call *call, char **rest)
{
    const tenon_quant quant = {1, 0, (const float[]){0.5F}, (const int32_t[]){3}};
    const char *name = next_word(rest), *type_name = next_word(rest), *dim_names[TENON_MAX_RANK] = {0};
    tenon_type type = TENON_TYPE_INT8;
    for (tenon_type each = 0; each < TENON_TYPE_COUNT; each++)
        if (strcmp(tenon_type_name(each), type_name) == 0)
            type = each;
    tenon_shape shape = {(int32_t)strtol(next_word(rest), NULL, 10), {0}};
    for (int32_t i = 0; i < shape.rank; i++) {
        const char *word = next_word(rest);
        dim_names[i] = *word > '9' ? word : NULL;
        shape.dims[i] = dim_names[i] ? TENON_UNKNOWN : (int32_t)strtol(word, NULL, 10);
    }
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_INPUT, name, type, shape, *type_name == 'q' ? &quant : NULL);
    const tenon_tensor *input = call->host->add_tensor(call, &spec, NULL);
    call->host->add_input(call, name, input, dim_names);
    call->host->add_output(call, name, input);
    return input;
}

static tenon_status import(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    (void)self;
    char text[1024], *rest = text;
    snprintf(text, sizeof text, "%.*s", (int)source->bytes, (const char *)source->data);
    const tenon_tensor *result = NULL;
    for (next_word(&rest); rest;) {
        const char *word = next_word(&rest);
        if (strcmp(word, "input") == 0) {
            result = import_input(call, &rest);
            continue;
        }
        tenon_cursor at = {call, NULL, next_word(&rest), word, (int32_t)graph->node_count};
        result = tenon_emit_into(&at, tenon_new_tensor(call, at.name, TENON_TYPE_UNKNOWN, NULL),
                                 strcmp(word, "neg") == 0 ? TENON_OP_NEG : TENON_OP_ABS, TENON_INPUTS(result),
                                 TENON_PLAIN);
    }
    return graph->node_count ? call->host->add_output(call, NULL, result) : TENON_OK;
}

static const char *operator_name(void *self, uint32_t index)
{
    (void)self;
    return index == 0 ? "NEG" : index == 1 ? "A|BS" : NULL;
}

static bool knows(void *self, tenon_op op)
{
    (void)self;
    return op == TENON_OP_NEG;
}

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    return knows(self, node->op) && graph->tensor_count <= MAX_TENSORS
               ? TENON_OK
               : tenon_decline(call, "it only negates");
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    (void)self, (void)call;
    *executable = (void *)partition;
    return TENON_OK;
}

static float error_of(const tenon_setup *setup, const tenon_node *node)
{
    if (strcmp(node->name, setup->values[OPTION_SLOPPY]->text) == 0)
        return 1;
    if (strcmp(node->name, setup->values[OPTION_WRONG]->text) != 0 ||
        (setup->values[OPTION_ONLY_FUSED]->number && node->outputs[0]->output_uses))
        return 0;
    return (float)setup->values[OPTION_BY]->number;
}

static float negate(const tenon_node *node, float stored, float error)
{
    const tenon_quant *quant = &node->outputs[0]->quant;
    if (!quant->count)
        return error - stored;
    return fmaxf(fminf(2 * (float)quant->zero_points[0] - stored + error, INT8_MAX), INT8_MIN);
}

static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    (void)call;
    const tenon_partition *partition = instance;
    tenon_type type = partition->inputs[0]->type;
    for (size_t element = 0; element < tenon_elements(partition->inputs[0]); element++) {
        float stored[MAX_TENSORS] = {0};
        stored[partition->inputs[0]->id] = tenon_load_float(tenon_span_data(bindings->inputs), type, element);
        for (uint32_t i = 0; i < partition->node_count; i++) {
            const tenon_node *node = partition->nodes[i];
            stored[node->outputs[0]->id] = negate(node, stored[node->inputs[0]->id], error_of(self, node));
        }
        for (uint32_t i = 0; i < partition->output_count; i++) {
            void *data = tenon_span_data(&bindings->outputs[i]);
            if (type == TENON_TYPE_FLOAT32)
                ((float *)data)[element] = stored[partition->outputs[i]->id];
            else
                ((int8_t *)data)[element] = (int8_t)stored[partition->outputs[i]->id];
        }
    }
    return TENON_OK;
}

static tenon_status list_devices(void *self, tenon_call *call)
{
    (void)self;
    tenon_note(call, "abacus");
    return TENON_OK;
}

static tenon_status open_fixture(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)state;
    tenon_importer importer = {sizeof importer, "Fixture", NULL, probe, import, operator_name};
    tenon_backend backend = {.size = sizeof backend,
                             .self = (void *)setup,
                             .supports = supports,
                             .compile = compile,
                             .execute = execute,
                             .list_devices = list_devices,
                             .knows = knows};
    TENON_TRY(call->host->register_importer(call, &importer));
    return call->host->register_backend(call, &backend);
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "fixture",
                                        .version = "1.2",
                                        .options = options,
                                        .option_count = sizeof options / sizeof *options,
                                        .open = open_fixture};
    return &plugin;
}
