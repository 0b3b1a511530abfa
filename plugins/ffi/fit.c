#include "fit.h"

#include <inttypes.h>

typedef struct tensor_text {
    char text[128];
} tensor_text;

static tensor_text format_tensor(const fit *f, tenon_type type, const tenon_shape *shape)
{
    tensor_text formatted;
    f->host->format_tensor(formatted.text, sizeof formatted.text, type, shape);
    return formatted;
}

static void check_type(fit *f, const char *role, const operand *wanted, const tenon_tensor *given)
{
    if (!given || given->kind == TENON_TENSOR_PLACEHOLDER) {
        if (given || !wanted->optional)
            mismatch(f, "%s '%s' %s", role, wanted->symbol->name, given ? "has no value" : "is absent");
    } else if (given->type != wanted->type && given->type != TENON_TYPE_UNKNOWN) {
        mismatch(f, "%s '%s' is %s, not %s", role, wanted->symbol->name, tenon_type_name(given->type),
                 tenon_type_name(wanted->type));
    }
}

bool fit_types(fit *f, const tenon_host *host, const signature *wanted, const tenon_node *node)
{
    const tenon_attr *options = tenon_attr_find(node, TENON_ATTR_CUSTOM_DATA);
    *f = (fit){.host = host, .signature = wanted, .node = node};
    if (options)
        f->options = (struct tenon_fb){options->values, options->count, false};
    uint32_t input_count = node->input_count;
    while (input_count && !node->inputs[input_count - 1])
        input_count--;
    if (input_count > wanted->input_count || node->output_count != wanted->output_count)
        mismatch(f, "the node has %u inputs and %u outputs, but the signature %u and %u", input_count,
                 node->output_count, wanted->input_count, wanted->output_count);
    for (uint32_t i = 0; i < wanted->input_count; i++)
        check_type(f, "input", &wanted->inputs[i], tenon_input(node, i));
    for (uint32_t i = 0; i < wanted->output_count && !f->failed; i++)
        check_type(f, "output", &wanted->outputs[i], node->outputs[i]);
    return !f->failed;
}

static void read_attribute(fit *f, const symbol *attribute)
{
    binding *read = binding_of(f, attribute);
    struct tenon_flex value = {.type = TENON_FLEX_NULL};
    if (f->options.size)
        value = tenon_flex_find(&f->options, attribute->name);
    if (f->options.corrupt)
        return;
    if (value.type == TENON_FLEX_NULL) {
        read->text = attribute->default_text;
        if (attribute->default_number)
            read->number = evaluate(f, attribute->default_number);
        else if (!read->text)
            mismatch(f, "the node has no attribute '%s'", attribute->name);
    } else if (is_list(attribute)) {
        read->list = value;
        if (!tenon_flex_is_list(value))
            mismatch(f, "attribute '%s' is not a list", attribute->name);
    } else if (attribute->kind == SYMBOL_TEXT) {
        if (!(read->text = tenon_flex_text(value)))
            mismatch(f, "attribute '%s' is not a text", attribute->name);
    } else {
        read->number = number_in(f, attribute, value);
    }
}

/* A free dimension agrees with anything, and is checked again once a session has fixed it. */
static void bind_axes(fit *f, const operand *input, const tenon_shape *shape)
{
    binding *axes = binding_of(f, input->axes);
    tenon_shape found = {shape->rank < 0 ? TENON_UNKNOWN : shape->rank - input->rank, {0}};
    for (int32_t i = 0; i < found.rank; i++)
        found.dims[i] = shape->dims[input->axes_at + i];
    if (!axes->bound || axes->shape.rank < 0)
        axes->shape = found;
    axes->bound = true;
    bool agrees = found.rank < 0 || found.rank == axes->shape.rank;
    for (int32_t i = 0; i < found.rank && agrees; i++) {
        if (axes->shape.dims[i] == TENON_UNKNOWN)
            axes->shape.dims[i] = found.dims[i];
        agrees = found.dims[i] == TENON_UNKNOWN || found.dims[i] == axes->shape.dims[i];
    }
    if (!agrees)
        mismatch(f, "input '%s' is %s, but '%s...' stands for %s", input->symbol->name,
                 format_tensor(f, input->type, shape).text, input->axes->name,
                 strchr(format_tensor(f, input->type, &axes->shape).text, '['));
}

/* The axis that dims[index] describes. */
static int32_t axis_of(const operand *described, int32_t index, int32_t rank)
{
    return described->axes && index >= described->axes_at ? index + rank - described->rank : index;
}

static void bind_input(fit *f, const operand *input, const tenon_shape *shape)
{
    binding_of(f, input->symbol)->shape = *shape;
    if (shape->rank >= 0 && (input->axes ? shape->rank < input->rank : shape->rank != input->rank)) {
        mismatch(f, "input '%s' is %s, but the signature gives it %s%d dimensions", input->symbol->name,
                 format_tensor(f, input->type, shape).text, input->axes ? "at least " : "", input->rank);
        return;
    }
    if (input->axes)
        bind_axes(f, input, shape);
    for (int32_t i = 0; i < input->rank && shape->rank >= 0; i++) {
        const term *dim = input->dims[i];
        int32_t size = shape->dims[axis_of(input, i, shape->rank)];
        if (dim->kind == TERM_SYMBOL && dim->symbol->kind == SYMBOL_DIMENSION &&
            !binding_of(f, dim->symbol)->number.known)
            binding_of(f, dim->symbol)->number = (number){size != TENON_UNKNOWN, size, size};
    }
}

static void check_input(fit *f, const operand *input, const tenon_shape *shape)
{
    for (int32_t i = 0; i < input->rank && shape->rank >= 0 && !f->failed; i++) {
        int32_t axis = axis_of(input, i, shape->rank);
        number wanted = evaluate(f, input->dims[i]);
        if (wanted.known && shape->dims[axis] != TENON_UNKNOWN && shape->dims[axis] != wanted.integer)
            mismatch(f, "input '%s' is %s, but its axis %d must be %" PRId64, input->symbol->name,
                     format_tensor(f, input->type, shape).text, axis, wanted.integer);
    }
}

static tenon_shape derive_shape(fit *f, const operand *output)
{
    tenon_shape axes = output->axes ? binding_of(f, output->axes)->shape : (tenon_shape){0};
    tenon_shape shape = {axes.rank + output->rank, {0}};
    if (shape.rank > TENON_MAX_RANK)
        mismatch(f, "output '%s' would have more than %d dimensions", output->symbol->name, TENON_MAX_RANK);
    if (axes.rank < 0 || f->failed)
        return (tenon_shape){.rank = TENON_UNKNOWN};
    for (int32_t i = 0; i < axes.rank; i++)
        shape.dims[output->axes_at + i] = axes.dims[i];
    for (int32_t i = 0; i < output->rank; i++) {
        number size = evaluate(f, output->dims[i]);
        if (size.known && (size.integer < 0 || size.integer > INT32_MAX))
            mismatch(f, "output '%s' would have a dimension of %" PRId64, output->symbol->name, size.integer);
        shape.dims[axis_of(output, i, shape.rank)] = size.known ? (int32_t)size.integer : TENON_UNKNOWN;
    }
    return shape;
}

static number count_of(fit *f, const symbol *tensor)
{
    return evaluate(f, &(term){.kind = TERM_COUNT, .symbol = tensor});
}

static void derive_output(fit *f, const operand *output)
{
    binding_of(f, output->symbol)->shape = derive_shape(f, output);
    number count = count_of(f, output->symbol);
    if (count.known && output->symbol == f->signature->result_output && count.integer != 1)
        mismatch(f, "output '%s' takes the function's result, but has %" PRId64 " elements",
                 output->symbol->name, count.integer);
    if (!output->copy_of || !tensor_named(f, output->copy_of))
        return;
    number source = count_of(f, output->copy_of);
    if (count.known && source.known && count.integer != source.integer)
        mismatch(f, "output '%s' has %" PRId64 " elements, and cannot start as '%s', which has %" PRId64,
                 output->symbol->name, count.integer, output->copy_of->name, source.integer);
}

bool fit_is_valid(fit *f)
{
    if (f->options.corrupt) {
        f->failed = false; /* any other mismatch may follow from this one */
        mismatch(f, "the node's options are not a sound FlexBuffers map");
    }
    return !f->failed;
}

bool fit_shapes(fit *f)
{
    const signature *wanted = f->signature;
    for (uint32_t i = 0; i < wanted->symbol_count && fit_is_valid(f); i++)
        if (wanted->symbols[i].kind >= SYMBOL_INT)
            read_attribute(f, &wanted->symbols[i]);
    for (uint32_t i = 0; i < wanted->input_count && fit_is_valid(f); i++)
        if (tenon_input(f->node, i))
            bind_input(f, &wanted->inputs[i], &f->node->inputs[i]->shape);
    for (uint32_t i = 0; i < wanted->input_count && fit_is_valid(f); i++)
        if (tenon_input(f->node, i))
            check_input(f, &wanted->inputs[i], &f->node->inputs[i]->shape);
    for (uint32_t i = 0; i < wanted->output_count && fit_is_valid(f); i++)
        derive_output(f, &wanted->outputs[i]);
    return fit_is_valid(f);
}
