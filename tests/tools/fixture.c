/* A plugin for testing the tenon command: a model format of a few words, and a backend that can be told to
 * get one node wrong.
 *
 * After the word "fixture", each "input NAME TYPE RANK DIMS..." adds an input that is also an output, where
 * the type "q8" is int8 with scale 0.5 and zero point 3, and a dimension that is a word is free. Each "neg
 * NAME" or "abs NAME" adds a node on the result so far, and the last result becomes an output. So do these:
 *
 *     lookup NAME   the elements of a table of four at the result's values
 *     spread NAME   as many zeros as the square of the sum of the result
 *     noise NAME    the result plus random numbers from 0 to 1
 *     if NAME       a branch on whether the sum is above 0. Its sides end at "else" and "end"
 *
 * "entry NAME" starts an entry point, "meta NAME TEXT" adds metadata, and "hidden" is "input" without the
 * output. */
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

static const tenon_tensor *import_input(tenon_call *call, char **rest, bool is_output)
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
    if (is_output)
        call->host->add_output(call, name, input);
    return input;
}

#define APPLY(at, op, ...) tenon_emit(at, TENON_OP_##op, TENON_INPUTS(__VA_ARGS__), TENON_PLAIN)

static const tenon_tensor *as_integers(const tenon_cursor *at, const tenon_tensor *x)
{
    return tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_INT64, NULL), TENON_OP_CAST, &x, 1,
                           TENON_PLAIN);
}

static const tenon_tensor *import_node(const tenon_cursor *at, const tenon_tensor *x)
{
    tenon_call *call = at->call;
    const char *word = at->source_op;
    if (strcmp(word, "lookup") == 0)
        return APPLY(
            at, GATHER,
            tenon_copy_constant(call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(4), NULL, (float[]){1, 2, 3, 4}),
            as_integers(at, x));
    if (strcmp(word, "spread") == 0) {
        const tenon_tensor *side =
            APPLY(at, RESHAPE, as_integers(at, APPLY(at, REDUCE_SUM, x)), TENON_VECTOR(call, 1));
        return APPLY(at, EXPAND, tenon_float_scalar(call, 0), APPLY(at, MUL, side, side));
    }
    if (strcmp(word, "noise") == 0) {
        const tenon_tensor *salt =
            tenon_copy_constant(call, NULL, TENON_TYPE_INT64, TENON_SCALAR_SHAPE, NULL, &(int64_t){0});
        return APPLY(at, ADD, x, APPLY(at, RANDOM_UNIFORM, APPLY(at, RANDOM_KEY, salt), APPLY(at, SHAPE, x)));
    }
    return tenon_emit_into(at, tenon_new_tensor(call, at->name, TENON_TYPE_UNKNOWN, NULL),
                           strcmp(word, "neg") == 0 ? TENON_OP_NEG : TENON_OP_ABS, &x, 1, TENON_PLAIN);
}

typedef struct reader {
    tenon_call *call;
    const char *file, *text; /* the source, and the copy that is being cut into words */
    char *rest;
    int32_t node_count;
} reader;

static const tenon_tensor *import_words(reader *r, const tenon_tensor *result);

static const tenon_tensor *import_branch(reader *r, const tenon_cursor *at, const tenon_tensor *x)
{
    const tenon_host *host = r->call->host;
    const tenon_tensor *condition = APPLY(at, LESS, tenon_float_scalar(r->call, 0), APPLY(at, REDUCE_SUM, x));
    int32_t bodies[2] = {0};
    for (int i = 0; i < 2; i++) {
        char name[256];
        snprintf(name, sizeof name, "%s/%s", at->name, i ? "else" : "then");
        host->begin_body(r->call, name);
        host->add_output(r->call, NULL, import_words(r, x));
        host->end_body(r->call, &bodies[i]);
    }
    return tenon_emit(at, TENON_OP_IF, &condition, 1, TENON_WITH(TENON_INTS(BODIES, bodies[0], bodies[1])));
}

/* Up to the end of the text or of a branch's side. */
static const tenon_tensor *import_words(reader *r, const tenon_tensor *result)
{
    const tenon_host *host = r->call->host;
    while (r->rest) {
        const char *word = next_word(&r->rest);
        if (strcmp(word, "else") == 0 || strcmp(word, "end") == 0)
            break;
        if (strcmp(word, "input") == 0 || strcmp(word, "hidden") == 0) {
            result = import_input(r->call, &r->rest, *word == 'i');
            continue;
        }
        const char *name = next_word(&r->rest);
        if (strcmp(word, "entry") == 0) {
            if (result)
                host->add_output(r->call, NULL, result);
            host->begin_entry(r->call, name);
        } else if (strcmp(word, "meta") == 0) {
            const char *value = next_word(&r->rest);
            host->add_metadata(r->call, name, r->file + (value - r->text), strlen(value));
        } else {
            tenon_cursor at = {r->call, NULL, name, word, r->node_count++};
            result = strcmp(word, "if") == 0 ? import_branch(r, &at, result) : import_node(&at, result);
        }
    }
    return result;
}

static tenon_status import(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    (void)self, (void)graph;
    char text[1024];
    snprintf(text, sizeof text, "%.*s", (int)source->bytes, (const char *)source->data);
    reader r = {call, source->data, text, text, 0};
    next_word(&r.rest);
    const tenon_tensor *result = import_words(&r, NULL);
    return r.node_count ? call->host->add_output(call, NULL, result) : TENON_OK;
}

static const char *operator_name(void *self, uint32_t index)
{
    (void)self;
    return index == 0 ? "NEG" : index == 1 ? "A|BS" : NULL;
}

static const char *missing_operator_name(void *self, uint32_t index)
{
    (void)self;
    return index == 0 ? "SUM" : NULL;
}

/* The same for every file. */
static tenon_status declare(void *self, tenon_call *call, const tenon_source *source,
                            tenon_declaration_fn *each, void *listener)
{
    (void)self, (void)call, (void)source;
    tenon_declaration part = {.size = sizeof part,
                              .entry = "main",
                              .name = "words\x1b",
                              .tensor_name = "",
                              .type_name = "string",
                              .shape = TENON_SHAPE(TENON_UNKNOWN, 2),
                              .dim_names = {"batch"}};
    each(listener, &part);
    part.kind = TENON_DECLARED_OPERATOR;
    part.name = "SUM";
    each(listener, &part);
    each(listener, &part);
    return TENON_OK;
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
    tenon_importer importer = {.size = sizeof importer,
                               .format = "Fixture",
                               .probe = probe,
                               .import = import,
                               .operator_name = operator_name,
                               .missing_operator_name = missing_operator_name,
                               .declare = declare};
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
