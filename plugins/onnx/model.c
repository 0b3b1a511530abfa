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

static value *value_named(importer *im, span name)
{
    void **slot = table_slot(im, &im->values, name);
    if (!*slot) {
        if (im->values.count > MOST_VALUES)
            give_up(im, TENON_ERROR_LIMIT, "the graph has more than %d names", MOST_VALUES);
        value *fresh = reserve(im, 1, sizeof *fresh);
        fresh->name = name;
        *slot = fresh;
    }
    return *slot;
}

static value *define(importer *im, span name)
{
    value *defined = value_named(im, name);
    if (defined->producer || defined->initializer.data)
        malformed(im, "\"%.*s\" is defined twice", SHOWN(name));
    return defined;
}

value *described_value(importer *im, span info)
{
    value *described = value_named(im, find_payload(im, info, INFO_NAME));
    span type = find_payload(im, info, INFO_TYPE);
    if (type.bytes)
        described->declared = type;
    return described;
}

static uint32_t count_fields(importer *im, span message, uint32_t number, uint32_t most, const char *what)
{
    uint32_t count = 0;
    for (field next; next_field(im, &message, &next);)
        if (next.number == number && ++count > most)
            give_up(im, TENON_ERROR_LIMIT, "there are more than %u %s", most, what);
    return count;
}

static void read_operator(importer *im, source_node *node)
{
    span type = find_payload(im, node->message, NODE_OP_TYPE);
    span domain = find_payload(im, node->message, NODE_DOMAIN);
    if (!type.bytes || memchr(type.data, 0, type.bytes) ||
        (domain.bytes && memchr(domain.data, 0, domain.bytes)))
        malformed(im, "node %td has no valid operator name", node - im->nodes);
    if (is_default_domain(domain)) {
        node->op = terminated(im, type);
        return;
    }
    char *op = reserve(im, domain.bytes + type.bytes + 2, 1);
    memcpy(op, domain.data, domain.bytes);
    op[domain.bytes] = '.';
    memcpy(op + domain.bytes + 1, type.data, type.bytes);
    node->op = op;
    node->domain = domain;
}

static void add_input(importer *im, source_node *node, span name)
{
    operand *added = &node->inputs[node->input_count++];
    if (name.bytes) {
        added->value = value_named(im, name);
        added->value->uses_left++;
    }
}

static void add_output(importer *im, source_node *node, span name)
{
    operand *added = &node->outputs[node->output_count++];
    if (name.bytes) {
        added->value = define(im, name);
        added->value->producer = node;
        if (!node->name.bytes)
            node->name = name;
    }
}

static void read_node(importer *im, source_node *node, span message)
{
    uint32_t inputs = count_fields(im, message, NODE_INPUT, MOST_OPERANDS, "inputs to a node");
    uint32_t outputs = count_fields(im, message, NODE_OUTPUT, MOST_OPERANDS, "outputs of a node");
    uint32_t attributes = count_fields(im, message, NODE_ATTRIBUTE, MOST_ATTRIBUTES, "attributes on a node");
    node->message = message;
    node->name = find_payload(im, message, NODE_NAME);
    node->inputs = reserve(im, inputs, sizeof *node->inputs);
    node->outputs = reserve(im, outputs, sizeof *node->outputs);
    node->attributes = reserve(im, attributes, sizeof *node->attributes);
    read_operator(im, node);
    for (field next; next_field(im, &message, &next);) {
        if (next.number == NODE_INPUT)
            add_input(im, node, payload_of(im, &next));
        else if (next.number == NODE_OUTPUT)
            add_output(im, node, payload_of(im, &next));
        else if (next.number == NODE_ATTRIBUTE)
            node->attributes[node->attribute_count++] =
                (attribute){find_payload(im, payload_of(im, &next), ATTRIBUTE_NAME), next.payload, false};
    }
}

static void read_graph(importer *im, span rest)
{
    im->nodes = reserve(im, count_fields(im, rest, GRAPH_NODE, MOST_NODES, "nodes"), sizeof *im->nodes);
    for (field next; next_field(im, &rest, &next);) {
        switch (next.number) {
        case GRAPH_NODE: read_node(im, &im->nodes[im->node_count++], payload_of(im, &next)); break;
        case GRAPH_INITIALIZER:
            define(im, find_payload(im, payload_of(im, &next), TENSOR_NAME))->initializer = next.payload;
            break;
        case GRAPH_OUTPUT: described_value(im, payload_of(im, &next))->uses_left++; break;
        case GRAPH_VALUE_INFO: described_value(im, payload_of(im, &next)); break;
        case GRAPH_SPARSE_INITIALIZER: refuse(im, "sparse initializers are not supported");
        default: break;
        }
    }
}

static void read_opset(importer *im, span message)
{
    field version;
    if (is_default_domain(find_payload(im, message, OPSET_DOMAIN)) &&
        find_field(im, message, OPSET_VERSION, &version))
        im->opset = integer_of(im, &version);
}

void read_model(importer *im, span file)
{
    for (field next; next_field(im, &file, &next);) {
        if (next.number == MODEL_OPSET)
            read_opset(im, payload_of(im, &next));
        if (next.number != MODEL_GRAPH)
            continue;
        if (im->graph_message.data)
            malformed(im, "the ONNX file has more than one graph");
        im->graph_message = payload_of(im, &next);
    }
    if (!im->graph_message.data)
        malformed(im, "the ONNX file has no graph; it may be cut short");
    if (im->opset > NEWEST_OPSET)
        refuse(im, "the model has opset %" PRId64 "; opsets %d to %d are supported", im->opset, OLDEST_OPSET,
               NEWEST_OPSET);
    read_graph(im, im->graph_message);
}
