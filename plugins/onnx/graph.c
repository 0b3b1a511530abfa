/* Builds the graph: its inputs, each node after those that feed it, and its outputs. */
#include "convert.h"

tensor tensor_of(importer *im, value *named)
{
    if (!named->tensor && named->initializer.data) {
        named->tensor = read_constant(im, named->initializer, named->name);
        named->is_half = notes_of(im, named->tensor)->half;
    }
    if (!named->tensor)
        malformed(im, "nothing defines \"%.*s\"", SHOWN(named->name));
    return named->tensor;
}

static void add_input(importer *im, value *named)
{
    /* Before IR version 4, every initializer had to be listed as an input too. */
    if (named->initializer.data)
        return;
    if (named->producer || named->tensor)
        malformed(im, "\"%.*s\" is defined twice", SHOWN(named->name));
    declaration declared = read_declaration(im, named);
    if (!declared.type)
        refuse(im, "input \"%.*s\" is not declared as a tensor", SHOWN(named->name));
    tenon_type type =
        declared.type == ONNX_FLOAT16 ? TENON_TYPE_FLOAT16 : working_type(im, declared.type, named->name);
    const char *name = terminated(im, named->name);
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_INPUT, name, type, declared.shape, NULL);
    tensor port = require_tensor(im, im->call->host->add_tensor(im->call, &spec, NULL));
    require_ok(im, im->call->host->add_input(im->call, name, port, declared.dim_names));
    im->at = (tenon_cursor){im->call, NULL, name, "input", -1};
    named->is_half = type == TENON_TYPE_FLOAT16;
    named->tensor = named->is_half ? cast(im, port, TENON_TYPE_FLOAT32) : port;
}

static void add_output(importer *im, value *named)
{
    const char *name = terminated(im, named->name);
    tensor port = tensor_of(im, named);
    im->at = (tenon_cursor){im->call, NULL, name, "output", -1};
    if (port->type == TENON_TYPE_FLOAT32 && read_declaration(im, named).type == ONNX_FLOAT16)
        port = cast(im, port, TENON_TYPE_FLOAT16);
    require_ok(im, im->call->host->add_output(im->call, name, port));
}

static void add_ports(importer *im, uint32_t number, void (*add_port)(importer *im, value *named))
{
    span rest = im->graph_message;
    for (field next; next_field(im, &rest, &next);)
        if (next.number == number)
            add_port(im, described_value(im, payload_of(im, &next)));
}

/* Whatever the converter did not look at is something that it does not understand. */
static void refuse_unhandled(importer *im, const source_node *node)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (!node->attributes[i].handled)
            refuse(im, "attribute \"%.*s\" is unknown, repeated or not supported",
                   SHOWN(node->attributes[i].name));
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i].value && !node->inputs[i].handled)
            refuse(im, "input %u (\"%.*s\") is not supported", i, SHOWN(node->inputs[i].value->name));
    for (uint32_t i = 0; i < node->output_count; i++)
        if (output_is_used(im, i) && !node->outputs[i].handled)
            refuse(im, "output %u (\"%.*s\") is not supported", i, SHOWN(node->outputs[i].value->name));
}

/* A tensor that the node made takes its output's name. One that it only passed on keeps its own. */
static void name_outputs(importer *im, const source_node *node, uint32_t first_new_id)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        const value *named = node->outputs[i].value;
        if (!named || !named->tensor)
            continue;
        if (tenon_is_constant(named->tensor))
            notes_of(im, named->tensor)->is_result = true;
        if (named->tensor->id >= first_new_id)
            require_ok(im,
                       im->call->host->rename_tensor(im->call, named->tensor, terminated(im, named->name)));
    }
}

static bool makes_halves(const source_node *node)
{
    if (node->result_type)
        return node->result_type == ONNX_FLOAT16;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const value *given = node->inputs[i].value;
        if (given && given->tensor && given->tensor->type == TENON_TYPE_FLOAT32)
            return given->is_half;
    }
    return false;
}

/* Weights that were only copied into another layout go at once, which keeps the peak of memory low. */
static void release_inputs(importer *im, const source_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        value *named = node->inputs[i].value;
        if (!named || --named->uses_left || !named->initializer.data || !named->tensor ||
            notes_of(im, named->tensor)->is_result || tenon_use_count(named->tensor))
            continue;
        require_ok(im, tenon_delete_constant(im->call, named->tensor));
        named->tensor = NULL;
    }
}

static void convert_node(importer *im, source_node *node)
{
    im->node = node;
    locate(im, node);
    uint32_t first_new_id = im->graph->tensor_count;
    tensor first = node->converter->convert(im);
    if (first)
        set_output(im, 0, first);
    refuse_unhandled(im, node);
    name_outputs(im, node, first_new_id);
    bool halves = makes_halves(node);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i].value)
            node->outputs[i].value->is_half = halves;
    release_inputs(im, node);
    im->node = NULL;
    im->call->host->locate(im->call, -1, NULL, NULL);
}

static source_node *unconverted_producer(source_node *node)
{
    for (; node->inputs_ready < node->input_count; node->inputs_ready++) {
        const value *needed = node->inputs[node->inputs_ready].value;
        if (needed && needed->producer && needed->producer->state != NODE_DONE)
            return needed->producer;
    }
    return NULL;
}

/* ONNX asks for sorted nodes, but graph editors break that rule and other runtimes forgive them. */
static void convert_nodes(importer *im)
{
    source_node **stack = reserve(im, im->node_count, sizeof *stack);
    for (uint32_t i = 0; i < im->node_count; i++) {
        size_t depth = 0;
        if (im->nodes[i].state == NODE_WAITING)
            stack[depth++] = &im->nodes[i];
        while (depth) {
            source_node *node = stack[depth - 1];
            node->state = NODE_STARTED;
            source_node *needed = unconverted_producer(node);
            if (!needed) {
                convert_node(im, node);
                node->state = NODE_DONE;
                depth--;
            } else if (needed->state == NODE_STARTED) {
                locate(im, needed);
                malformed(im, "the graph has a cycle through this node");
            } else {
                stack[depth++] = needed;
            }
        }
    }
}

static tenon_status run(importer *im, span file)
{
    if (setjmp(im->escape))
        return im->status;
    read_model(im, file);
    find_converters(im);
    add_ports(im, GRAPH_INPUT, add_input);
    convert_nodes(im);
    add_ports(im, GRAPH_OUTPUT, add_output);
    return TENON_OK;
}

tenon_status import_model(tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    importer im = {.call = call, .graph = graph};
    return run(&im, (span){source->data, source->bytes});
}
