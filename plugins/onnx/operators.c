/* Finds each node's converter, and turns operators of other people's domains into custom nodes. */
#include "convert.h"

#include <inttypes.h>
#include <stdio.h>

static const converter *const families[] = {
    elementwise_converters, reduce_converters,  shape_converters,     index_converters,  window_converters,
    resize_converters,      norm_converters,    matrix_converters,    einsum_converters, recurrent_converters,
    quantize_converters,    qlinear_converters, attention_converters, signal_converters,
};

const converter *converter_at(uint32_t index)
{
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const converter *row = families[i]; row->name; row++)
            if (index-- == 0)
                return row;
    return NULL;
}

static tensor custom_output(importer *im, const value *named)
{
    declaration declared = read_declaration(im, named);
    tenon_type type = working_type(im, declared.type, named->name);
    if (declared.type == ONNX_FLOAT16 || declared.type == ONNX_DOUBLE)
        refuse(im, "the floats of a custom operator must be float32, and \"%.*s\" is not",
               SHOWN(named->name));
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_COMPUTED, NULL, type, declared.shape, NULL);
    return require_tensor(im, im->call->host->add_tensor(im->call, &spec, NULL));
}

/* A NodeProto that has nothing but the node's attributes. */
static tenon_attr custom_data(importer *im)
{
    span rest = im->node->message;
    if (rest.bytes > INT32_MAX)
        give_up(im, TENON_ERROR_LIMIT, "the attributes take more than 2 GiB");
    uint8_t *data = reserve(im, rest.bytes, 1);
    size_t bytes = 0;
    for (field next; next_field(im, &rest, &next);) {
        if (next.number == NODE_ATTRIBUTE) {
            memcpy(data + bytes, next.whole.data, next.whole.bytes);
            bytes += next.whole.bytes;
        }
    }
    for (uint32_t i = 0; i < im->node->attribute_count; i++)
        im->node->attributes[i].handled = true;
    return tenon_make_attr(TENON_ATTR_CUSTOM_DATA, data, (uint32_t)bytes);
}

static tensor convert_custom(importer *im)
{
    const source_node *node = im->node;
    tensor *inputs = reserve(im, node->input_count, sizeof *inputs);
    tensor *outputs = reserve(im, node->output_count, sizeof *outputs);
    for (uint32_t i = 0; i < node->input_count; i++)
        inputs[i] = optional_input(im, i);
    for (uint32_t i = 0; i < node->output_count; i++) {
        outputs[i] = custom_output(im, node->outputs[i].value);
        set_output(im, i, outputs[i]);
    }
    tenon_attr name = tenon_make_attr(TENON_ATTR_CUSTOM_NAME, node->op, (uint32_t)strlen(node->op));
    emit_node(im, TENON_OP_CUSTOM, inputs, node->input_count, TENON_WITH(name, custom_data(im)), outputs,
              node->output_count);
    return NULL;
}

static bool outputs_are_declared(importer *im, const source_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i].value)
            return false;
        declaration declared = read_declaration(im, node->outputs[i].value);
        if (!declared.type || !tenon_shape_is_known(&declared.shape))
            return false;
    }
    return node->output_count > 0;
}

static bool is_custom(const source_node *node)
{
    return node->domain.bytes && !span_is(node->domain, "com.microsoft") &&
           !span_is(node->domain, "ai.onnx.ml");
}

static const char *why_unsupported(const source_node *node)
{
    span op = span_of(node->op);
    if (is_custom(node))
        return "a custom operator needs declared types and fixed shapes for its outputs";
    if (word_index(op, "If Loop Scan SequenceMap") >= 0)
        return "control flow";
    if (word_index(op, "NonZero NonMaxSuppression Unique Compress") >= 0)
        return "its output's shape depends on the data";
    return "not implemented";
}

typedef struct refusals {
    table seen;
    size_t count;
    size_t shown;
    size_t length;
    char text[1900];
} refusals;

/* Each operator is listed once, with its first node. */
static void add_refusal(importer *im, refusals *all, const source_node *node)
{
    void **slot = table_slot(im, &all->seen, span_of(node->op));
    if (*slot)
        return;
    *slot = all;
    if (!all->count++)
        locate(im, node);
    size_t room = sizeof all->text - all->length;
    int length =
        snprintf(all->text + all->length, room, "%s%.120s (node %td, \"%.*s\"): %s", all->shown ? "; " : "",
                 node->op, node - im->nodes, SHOWN(node->name), why_unsupported(node));
    if (length > 0 && (size_t)length < room) {
        all->length += (size_t)length;
        all->shown++;
    }
    all->text[all->length] = 0;
}

static void check_opset(importer *im, const source_node *node)
{
    if (node->domain.bytes || im->opset >= OLDEST_OPSET)
        return;
    if (im->opset < 1)
        malformed(im, "the ONNX file names no opset for its operators; it may be cut short");
    if (node->converter && node->converter->flags & ANY_OPSET)
        return;
    locate(im, node);
    refuse(im, "the model has opset %" PRId64 "; opsets %d to %d are supported", im->opset, OLDEST_OPSET,
           NEWEST_OPSET);
}

void find_converters(importer *im)
{
    static const converter custom = {"custom", convert_custom, 0, 0};
    table known = {0};
    refusals refused = {0};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const converter *row = families[i]; row->name; row++)
            *table_slot(im, &known, span_of(row->name)) = (void *)row;

    for (source_node *node = im->nodes; node < im->nodes + im->node_count; node++) {
        node->converter = *table_slot(im, &known, span_of(node->op));
        check_opset(im, node);
        if (!node->converter && is_custom(node) && outputs_are_declared(im, node))
            node->converter = &custom;
        if (!node->converter)
            add_refusal(im, &refused, node);
    }
    if (refused.count > refused.shown)
        refuse(im, "unsupported operators: %s; and %zu more", refused.text, refused.count - refused.shown);
    if (refused.count)
        refuse(im, "unsupported operator%s: %s", refused.count > 1 ? "s" : "", refused.text);
}
