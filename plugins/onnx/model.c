/* Indexes a ModelProto: its nodes, and the names that join them. Field numbers are those of onnx.proto. */
#include "importer.h"

#include <inttypes.h>

enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_VALUE_INFO = 13, GRAPH_SPARSE_INITIALIZER = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, TENSOR_NAME = 8, INFO_NAME = 1, INFO_TYPE = 2 };

static bool is_default_domain(span domain)
{
    return !domain.bytes || span_is(domain, "ai.onnx");
}

void **look_up(builder *gb, struct table *table, span key)
{
    return require_memory(gb, (void *)table_slot(table, gb->call, key.data, key.bytes));
}

void locate_node(builder *gb, const source_node *node)
{
    locate(gb, (int32_t)(node - gb->importer->nodes), node->op, c_string(gb, node->name));
}

static value *value_named(builder *gb, span name)
{
    void **slot = look_up(gb, &gb->importer->values, name);
    if (!*slot) {
        if (gb->importer->values.count > MAX_VALUES)
            fail(gb, TENON_ERROR_LIMIT, "the graph has more than %d names", MAX_VALUES);
        value *fresh = reserve(gb, 1, sizeof *fresh);
        fresh->name = name;
        *slot = fresh;
    }
    return *slot;
}

static value *define(builder *gb, span name)
{
    value *defined = value_named(gb, name);
    if (defined->producer || defined->initializer.data)
        malformed(gb, "\"%.*s\" is defined twice", SHOWN(name));
    return defined;
}

value *described_value(builder *gb, span info)
{
    value *described = value_named(gb, find_payload(gb, info, INFO_NAME));
    span type = find_payload(gb, info, INFO_TYPE);
    if (type.bytes)
        described->declared = type;
    return described;
}

static uint32_t count_fields(builder *gb, span message, uint32_t number, uint32_t max, const char *what)
{
    uint32_t count = 0;
    for (field next; next_field(gb, &message, &next);)
        if (next.number == number && ++count > max)
            fail(gb, TENON_ERROR_LIMIT, "there are more than %u %s", max, what);
    return count;
}

static void read_operator(builder *gb, source_node *node)
{
    span type = find_payload(gb, node->message, NODE_OP_TYPE);
    span domain = find_payload(gb, node->message, NODE_DOMAIN);
    if (!type.bytes || memchr(type.data, 0, type.bytes) ||
        (domain.bytes && memchr(domain.data, 0, domain.bytes)))
        malformed(gb, "node %td has no valid operator name", node - gb->importer->nodes);
    if (is_default_domain(domain)) {
        node->op = c_string(gb, type);
        return;
    }
    char *op = reserve(gb, domain.bytes + type.bytes + 2, 1);
    memcpy(op, domain.data, domain.bytes);
    op[domain.bytes] = '.';
    memcpy(op + domain.bytes + 1, type.data, type.bytes);
    node->op = op;
    node->domain = domain;
}

static void add_input(builder *gb, source_node *node, span name)
{
    operand *added = &node->inputs[node->input_count++];
    if (name.bytes) {
        added->value = value_named(gb, name);
        added->value->uses_left++;
    }
}

static void add_output(builder *gb, source_node *node, span name)
{
    operand *added = &node->outputs[node->output_count++];
    if (name.bytes) {
        added->value = define(gb, name);
        added->value->producer = node;
        if (!node->name.bytes)
            node->name = name;
    }
}

static void read_node(builder *gb, source_node *node, span message)
{
    uint32_t inputs = count_fields(gb, message, NODE_INPUT, MAX_OPERANDS, "inputs to a node");
    uint32_t outputs = count_fields(gb, message, NODE_OUTPUT, MAX_OPERANDS, "outputs of a node");
    uint32_t attributes = count_fields(gb, message, NODE_ATTRIBUTE, MAX_ATTRIBUTES, "attributes on a node");
    node->message = message;
    node->name = find_payload(gb, message, NODE_NAME);
    node->inputs = reserve(gb, inputs, sizeof *node->inputs);
    node->outputs = reserve(gb, outputs, sizeof *node->outputs);
    node->attributes = reserve(gb, attributes, sizeof *node->attributes);
    read_operator(gb, node);
    for (field next; next_field(gb, &message, &next);) {
        if (next.number == NODE_INPUT)
            add_input(gb, node, payload_of(gb, &next));
        else if (next.number == NODE_OUTPUT)
            add_output(gb, node, payload_of(gb, &next));
        else if (next.number == NODE_ATTRIBUTE)
            node->attributes[node->attribute_count++] =
                (attribute){find_payload(gb, payload_of(gb, &next), ATTRIBUTE_NAME), next.payload, false};
    }
}

static void read_graph(builder *gb, span rest)
{
    importer *im = gb->importer;
    im->nodes = reserve(gb, count_fields(gb, rest, GRAPH_NODE, MAX_NODES, "nodes"), sizeof *im->nodes);
    for (field next; next_field(gb, &rest, &next);) {
        switch (next.number) {
        case GRAPH_NODE: read_node(gb, &im->nodes[im->node_count++], payload_of(gb, &next)); break;
        case GRAPH_INITIALIZER:
            define(gb, find_payload(gb, payload_of(gb, &next), TENSOR_NAME))->initializer = next.payload;
            break;
        case GRAPH_OUTPUT: described_value(gb, payload_of(gb, &next))->uses_left++; break;
        case GRAPH_VALUE_INFO: described_value(gb, payload_of(gb, &next)); break;
        case GRAPH_SPARSE_INITIALIZER: refuse(gb, "sparse initializers are not supported");
        default: break;
        }
    }
}

static void read_opset(builder *gb, span message)
{
    field version;
    if (is_default_domain(find_payload(gb, message, OPSET_DOMAIN)) &&
        find_field(gb, message, OPSET_VERSION, &version))
        gb->importer->opset = integer_of(gb, &version);
}

void read_model(builder *gb, span file)
{
    importer *im = gb->importer;
    for (field next; next_field(gb, &file, &next);) {
        if (next.number == MODEL_OPSET)
            read_opset(gb, payload_of(gb, &next));
        if (next.number != MODEL_GRAPH)
            continue;
        if (im->graph_message.data)
            malformed(gb, "the ONNX file has more than one graph");
        im->graph_message = payload_of(gb, &next);
    }
    if (!im->graph_message.data)
        malformed(gb, "the ONNX file has no graph; it may be cut short");
    if (im->opset > NEWEST_OPSET)
        refuse(gb, "the model has opset %" PRId64 "; opsets %d to %d are supported", im->opset, OLDEST_OPSET,
               NEWEST_OPSET);
    read_graph(gb, im->graph_message);
}
