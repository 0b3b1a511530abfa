/* Operators that rearrange whole tensors, or make them from shapes. */
#include "tflite.h"

/* Old files give the shape as an option, where [0] means a scalar, or only on the output. */
static value reshape_target(operation *op)
{
    value given = operand(op, 1);
    if (given && operand_rank(op, 1) == 1 && !tenon_type_is_any_float(given->type))
        return given;
    fb_vector option = tenon_fb_vector_of(op->options, 0, 4);
    declaration d;
    if (option.count > TENON_MAX_RANK)
        refuse(op, "its shape has %zu dimensions; the limit is %d", option.count, TENON_MAX_RANK);
    if (!declare_output(op, 0, &d))
        return NULL;
    if (option.count) {
        d.shape.rank = option.count == 1 && tenon_fb_int_at(option, 0) == 0 ? 0 : (int32_t)option.count;
        for (size_t i = 0; i < option.count; i++)
            d.shape.dims[i] = (int32_t)tenon_fb_int_at(option, i);
    }
    return tenon_int32_vector(op->call, d.shape.dims, (uint32_t)d.shape.rank);
}

void convert_reshape(operation *op)
{
    finish(op, PLAIN(RESHAPE, op->in[0], reshape_target(op)));
}

void convert_squeeze(operation *op)
{
    fb_vector listed = tenon_fb_vector_of(op->options, 0, 4);
    int32_t rank = operand_rank(op, 0);
    uint32_t mask = 0;
    for (size_t i = 0; i < listed.count; i++)
        mask |= 1U << checked_axis(op, tenon_fb_int_at(listed, i), rank);
    int32_t axes[TENON_MAX_RANK];
    uint32_t count = axes_in(mask, axes);
    tenon_attr attr = LIST(AXES, axes, count);
    finish(op, NODE(SQUEEZE, op->in, 1, &attr, count ? 1 : 0));
}

void convert_expand_dims(operation *op)
{
    finish(op, NODE(UNSQUEEZE, op->in, 1, TENON_WITH(TENON_INTS(AXES, constant_int(op, 1)))));
}

void convert_transpose(operation *op)
{
    int32_t order[TENON_MAX_RANK];
    uint32_t rank = constant_ints(op, 1, order, TENON_MAX_RANK);
    for (uint32_t i = 0; i < rank; i++)
        order[i] = checked_axis(op, order[i], (int32_t)rank);
    finish(op, NODE(TRANSPOSE, op->in, 1, TENON_WITH(LIST(PERMUTATION, order, rank))));
}

void convert_concatenation(operation *op)
{
    enum { AXIS, ACTIVATION };
    uint32_t count = (uint32_t)op->inputs.count;
    if (operand_rank(op, 0) == 0) /* TensorFlow Lite joins scalars into a vector */
        for (uint32_t i = 0; i < count; i++)
            op->in[i] = unsqueezed(op, op->in[i], 0);
    finish_activated(op, option_byte(op, ACTIVATION),
                     NODE(CONCAT, op->in, count, TENON_WITH(TENON_INTS(AXIS, option_int(op, AXIS, 0)))));
}

void convert_pack(operation *op)
{
    enum { AXIS = 1 };
    int32_t axis = option_int(op, AXIS, 0);
    for (size_t i = 0; i < op->inputs.count; i++)
        op->in[i] = unsqueezed(op, op->in[i], axis);
    finish(op, NODE(CONCAT, op->in, (uint32_t)op->inputs.count, TENON_WITH(TENON_INTS(AXIS, axis))));
}

static void pad(operation *op, value filler, tenon_border border)
{
    finish(op, NODE(PAD,
                    TENON_INPUTS(op->in[0], column_of(op, op->in[1], 0), column_of(op, op->in[1], 1), filler),
                    TENON_WITH(TENON_INTS(BORDER, border))));
}

void convert_pad(operation *op)
{
    pad(op, operand(op, 2), TENON_BORDER_CONSTANT);
}

void convert_mirror_pad(operation *op)
{
    pad(op, NULL, option_flag(op, 0) ? TENON_BORDER_SYMMETRIC : TENON_BORDER_REFLECT);
}

void convert_shape(operation *op)
{
    finish_as(op, 0, &(tenon_quant){0}, PLAIN(SHAPE, op->in[0]));
}

void convert_rank(operation *op)
{
    int32_t rank = operand_rank(op, 0);
    finish(op, PLAIN(CAST,
                     tenon_copy_constant(op->call, NULL, TENON_TYPE_INT32, TENON_SCALAR_SHAPE, NULL, &rank)));
}

void convert_fill(operation *op)
{
    finish(op, PLAIN(EXPAND, op->in[1], op->in[0]));
}

void convert_zeros_like(operation *op)
{
    value shape = step_as(op, TENON_TYPE_INT64, NULL, PLAIN(SHAPE, op->in[0]));
    finish(op, PLAIN(EXPAND, zero_of_type(op, op->in[0]->type), shape));
}

void convert_broadcast_args(operation *op)
{
    value first = step(op, PLAIN(EXPAND, zero_of_type(op, TENON_TYPE_BOOL), op->in[0]));
    finish(op, PLAIN(SHAPE, step(op, PLAIN(EXPAND, first, op->in[1]))));
}

/* TensorFlow Lite counts the steps of a float range in float32, which can give one fewer than there are. */
void convert_range(operation *op)
{
    if (op->in[0]->type != TENON_TYPE_FLOAT32) {
        finish(op, NODE(RANGE, op->in, 3, TENON_PLAIN));
        return;
    }
    value steps = step(op, PLAIN(DIV, step(op, PLAIN(SUB, op->in[1], op->in[0])), op->in[2]));
    value counts =
        step(op, PLAIN(RANGE, tenon_float_scalar(op->call, 0), steps, tenon_float_scalar(op->call, 1)));
    finish(op, PLAIN(ADD, op->in[0], step(op, PLAIN(MUL, counts, op->in[2]))));
}

void convert_one_hot(operation *op)
{
    int32_t rank = operand_rank(op, 0) + 1;
    int32_t axis = checked_axis(op, option_int(op, 0, 0), rank);
    value classes = counted_to(op, op->in[1], rank - 1 - axis);
    value hit = step(op, PLAIN(EQUAL, unsqueezed(op, as_int64(op, op->in[0]), axis), classes));
    finish(op, PLAIN(SELECT, hit, op->in[2], op->in[3]));
}
