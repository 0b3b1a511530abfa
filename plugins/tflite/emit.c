/* What converters use to read their operands and add nodes. */
#include <stdio.h>

#include "tflite.h"

TENON_PRINTF(3, 0) static void fail_at(operation *op, tenon_status status, const char *format, va_list args)
{
    char reason[512];
    vsnprintf(reason, sizeof reason, format, args);
    fail(op->importer, status, "%s", reason);
}

void refuse(operation *op, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail_at(op, TENON_ERROR_UNSUPPORTED, format, args);
    va_end(args);
}

void malformed(operation *op, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail_at(op, TENON_ERROR_MODEL, format, args);
    va_end(args);
}

value operand(const operation *op, size_t index)
{
    return index < op->inputs.count ? op->in[index] : NULL;
}

static tenon_shape declared_shape(operation *op, size_t index)
{
    declaration d;
    return declare(op->scope, tenon_fb_int_at(op->inputs, index), &d) ? d.signature : TENON_SCALAR_SHAPE;
}

int32_t operand_rank(operation *op, size_t index)
{
    return op->in[index]->shape.rank >= 0 ? op->in[index]->shape.rank : declared_shape(op, index).rank;
}

int32_t operand_dim(operation *op, size_t index, int32_t axis)
{
    const tenon_shape *known = &op->in[index]->shape;
    if (axis >= 0 && axis < known->rank && known->dims[axis] >= 0)
        return known->dims[axis];
    tenon_shape declared = declared_shape(op, index);
    return axis >= 0 && axis < declared.rank ? declared.dims[axis] : TENON_UNKNOWN;
}

bool require_rank(operation *op, size_t index, int32_t rank)
{
    int32_t found = operand_rank(op, index);
    if (found != rank)
        malformed(op, "input %zu has %d dimensions, expected %d", index, found, rank);
    return healthy(op->importer);
}

int32_t checked_axis(operation *op, int64_t axis, int32_t rank)
{
    if (axis >= -rank && axis < rank)
        return (int32_t)(axis < 0 ? axis + rank : axis);
    malformed(op, "there is no axis %lld among %d", (long long)axis, rank);
    return 0;
}

bool require_constant(operation *op, size_t index)
{
    value input = op->in[index];
    if (healthy(op->importer) && !tenon_is_constant(input) && !op->call->host->fold(op->call, input))
        refuse(op, "input %zu ('%s') must be a constant", index, input->name);
    return healthy(op->importer);
}

uint32_t constant_ints(operation *op, size_t index, int32_t *values, uint32_t most)
{
    if (!require_constant(op, index))
        return 0;
    value input = op->in[index];
    size_t count = tenon_elements(input);
    if (count > most || tenon_type_is_any_float(input->type)) {
        malformed(op, "input %zu ('%s') must hold at most %u integers", index, input->name, most);
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t number = tenon_constant_int(input, i);
        values[i] = number > INT32_MAX ? INT32_MAX : number < -INT32_MAX ? -INT32_MAX : (int32_t)number;
    }
    return (uint32_t)count;
}

int32_t constant_int(operation *op, size_t index)
{
    int32_t number = 0;
    if (constant_ints(op, index, &number, 1) != 1)
        malformed(op, "input %zu must hold one integer", index);
    return number;
}

bool declare_output(operation *op, size_t index, declaration *d)
{
    if (index >= op->outputs.count)
        malformed(op, "it has only %zu outputs", op->outputs.count);
    return declare(op->scope, healthy(op->importer) ? tenon_fb_int_at(op->outputs, index) : 0, d);
}

value define_output(operation *op, const declaration *d)
{
    slot *place = &op->scope->slots[d->index];
    value earlier = place->parts[op->part];
    /* Vela lists a concatenation as an output of each custom operator that writes a part of it. */
    bool continues = op->builtin->convert == convert_custom && earlier && earlier->producer &&
                     earlier->producer->op == TENON_OP_CUSTOM;
    if (earlier && !place->state && !continues)
        malformed(op, "its output, tensor %d, already has a value", d->index);
    tenon_tensor_spec spec = spec_of(d, TENON_TENSOR_COMPUTED);
    return place->parts[op->part] = add_tensor(op->importer, &spec, NULL);
}

void emit(operation *op, recipe node, const value *outputs, uint32_t output_count)
{
    if (healthy(op->importer))
        expect(op->importer, tenon_emit_node(&op->at, node.op, node.inputs, node.input_count, node.attrs,
                                             node.attr_count, outputs, output_count));
}

value step_as(operation *op, tenon_type type, const tenon_quant *quant, recipe node)
{
    value result = healthy(op->importer) ? tenon_new_tensor(op->call, NULL, type, quant) : NULL;
    emit(op, node, &result, 1);
    return healthy(op->importer) ? result : NULL;
}

value step(operation *op, recipe node)
{
    return step_as(op, TENON_TYPE_UNKNOWN, NULL, node);
}

void finish_as(operation *op, size_t index, const tenon_quant *quant, recipe node)
{
    declaration d;
    if (!declare_output(op, index, &d))
        return;
    value stored = NULL;
    if (quant && !tenon_quant_equal(quant, &d.quant)) {
        stored = step_as(op, d.type, quant, node);
        node = (recipe){TENON_OP_CAST, &stored, 1, TENON_PLAIN};
    }
    value result = define_output(op, &d);
    emit(op, node, &result, 1);
}

void finish_output(operation *op, size_t index, recipe node)
{
    finish_as(op, index, NULL, node);
}

void finish(operation *op, recipe node)
{
    finish_output(op, 0, node);
}

value chain(operation *op, bool last, recipe node)
{
    if (!last)
        return step(op, node);
    finish(op, node);
    return NULL;
}

void finish_fused(operation *op, int32_t activation, const tenon_quant *quant, recipe node)
{
    enum { MOST_ATTRS = 6 };
    const float least = activation == ACTIVATION_RELU_N1_TO_1 ? -1 : 0;
    const float most = activation == ACTIVATION_RELU6 ? 6 : 1;
    tenon_attr attrs[MOST_ATTRS + 2];
    for (uint32_t i = 0; i < node.attr_count && i < MOST_ATTRS; i++)
        attrs[i] = node.attrs[i];
    node.attrs = attrs;

    if (activation == ACTIVATION_TANH && node.inputs[0] && tenon_type_is_any_float(node.inputs[0]->type)) {
        finish(op, PLAIN(TANH, step(op, node)));
        return;
    }
    if (activation >= ACTIVATION_TANH)
        refuse(op, "the fused activation %s is not supported here",
               activation == ACTIVATION_TANH ? "TANH" : "SIGN_BIT");
    if (activation != ACTIVATION_NONE)
        attrs[node.attr_count++] = LIST(MIN, &least, 1);
    if (activation > ACTIVATION_RELU)
        attrs[node.attr_count++] = LIST(MAX, &most, 1);
    finish_as(op, 0, quant, node);
}

void finish_activated(operation *op, int32_t activation, recipe node)
{
    declaration d;
    if (activation == ACTIVATION_NONE)
        finish(op, node);
    else if (declare_output(op, 0, &d))
        finish_fused(op, activation, NULL, PLAIN(CLAMP, step_as(op, d.type, &d.quant, node)));
}

value as_int64(operation *op, value vector)
{
    if (vector && vector->type == TENON_TYPE_INT64)
        return vector;
    return step_as(op, TENON_TYPE_INT64, NULL, PLAIN(CAST, vector));
}

value length_of(operation *op, value x, int32_t axis)
{
    if (x && axis >= 0 && axis < x->shape.rank && x->shape.dims[axis] >= 0)
        return TENON_VECTOR(op->call, x->shape.dims[axis]);
    return step_as(op, TENON_TYPE_INT64, NULL,
                   NODE(SHAPE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, axis))));
}

value joined(operation *op, const value *vectors, uint32_t count)
{
    return step(op, NODE(CONCAT, vectors, count, TENON_WITH(TENON_INTS(AXIS, 0))));
}

value column_of(operation *op, value pairs, int64_t column)
{
    value index = tenon_copy_constant(op->call, NULL, TENON_TYPE_INT64, TENON_SCALAR_SHAPE, NULL, &column);
    return step(op, NODE(GATHER, TENON_INPUTS(pairs, index), TENON_WITH(TENON_INTS(AXIS, 1))));
}

value reshaped(operation *op, value x, const int64_t *dims, uint32_t rank)
{
    return step(op, PLAIN(RESHAPE, x, tenon_int64_vector(op->call, dims, rank)));
}

value unsqueezed(operation *op, value x, int32_t axis)
{
    return step(op, NODE(UNSQUEEZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, axis))));
}

value zero_of_type(operation *op, tenon_type type)
{
    const int64_t zero = 0;
    return tenon_copy_constant(op->call, NULL, type, TENON_SCALAR_SHAPE, NULL, &zero);
}

uint32_t axes_in(uint32_t mask, int32_t axes[TENON_MAX_RANK])
{
    uint32_t count = 0;
    for (int32_t axis = 0; axis < TENON_MAX_RANK; axis++)
        if (mask >> axis & 1)
            axes[count++] = axis;
    return count;
}

value counted_to(operation *op, value limit, int32_t trailing_axes)
{
    const int64_t one = 1;
    value end = step(op, PLAIN(RESHAPE, as_int64(op, limit), tenon_int64_vector(op->call, &one, 0)));
    value stride = tenon_copy_constant(op->call, NULL, TENON_TYPE_INT64, TENON_SCALAR_SHAPE, NULL, &one);
    value numbers = step(op, PLAIN(RANGE, zero_of_type(op, TENON_TYPE_INT64), end, stride));
    for (int32_t i = 0; i < trailing_axes; i++)
        numbers = unsqueezed(op, numbers, 1);
    return numbers;
}
