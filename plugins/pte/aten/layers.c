/* Matrix products and norms. */
#include "aten.h"

/* PyTorch takes any bias that broadcasts to the result. */
static value linear(importer *im, value x, value weights, value bias)
{
    bool takes_bias = bias && tenon_shape_equal(&bias->shape, &TENON_SHAPE(weights->shape.dims[0]));
    value y = step(im, PLAIN(FULLY_CONNECTED, x, weights, takes_bias ? bias : NULL));
    return bias && !takes_bias ? combine(im, TENON_OP_ADD, y, bias) : y;
}

value convert_linear(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value weights = tensor_arg(im, op, 1);
    return linear(im, x, weights, tensor_arg(im, op, 2));
}

static bool is_weight(value x)
{
    for (int depth = 0; depth < 3 && (made_by(x, TENON_OP_TRANSPOSE) || made_by(x, TENON_OP_DEQUANTIZE));
         depth++)
        x = x->producer->inputs[0];
    return tenon_is_constant(x);
}

/* A linear layer arrives with its weights transposed, and swapping them back finds the stored ones. */
static value product(importer *im, value a, value b, value bias)
{
    if (b->shape.rank == 2 && tenon_type_is_any_float(b->type) && is_weight(b))
        return linear(im, a, swapped(im, b, 0, 1), bias);
    value y = multiplied(im, a, b);
    return bias ? combine(im, TENON_OP_ADD, y, bias) : y;
}

value convert_matmul(importer *im, operation *op)
{
    value a = tensor_arg(im, op, 0);
    return product(im, a, tensor_arg(im, op, 1), NULL);
}

/* beta * self + alpha * mat1 mat2 */
value convert_addmm(importer *im, operation *op)
{
    double beta = real_arg(op, 3, 1);
    value bias = beta == 0 ? NULL : tensor_arg(im, op, 0);
    value a = tensor_arg(im, op, 1);
    value b = tensor_arg(im, op, 2);
    if (bias && beta != 1)
        bias = combine(im, TENON_OP_MUL, bias, typed_arg(im, op, 3, op->type));
    if (real_arg(op, 4, 1) != 1)
        a = combine(im, TENON_OP_MUL, a, typed_arg(im, op, 4, op->type));
    return product(im, a, b, bias);
}

/* (input, int8 weights [N,K], scales [N]) */
value convert_weight_only_linear(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value y = step(im, PLAIN(FULLY_CONNECTED, x, float_arg(im, op, 1)));
    return combine(im, TENON_OP_MUL, y, tensor_arg(im, op, 2));
}

/* (q, k, v, additive mask, scale) */
value convert_attention(importer *im, operation *op)
{
    value operands[4];
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        operands[i] = tensor_arg(im, op, i);
    value q = operands[0];
    double scale = real_arg(op, 4, 1 / sqrt(q->shape.dims[checked_axis(im, -1, q->shape.rank)]));
    if (!fits_attribute(q, scale)) {
        operands[0] = combine(im, TENON_OP_MUL, q, real_like(im, q, scale));
        scale = 1;
    }
    return step(im, NODE(SAFE_ATTENTION, operands, 4, TENON_WITH(TENON_FLOATS(SCALE, (float)scale))));
}

static value vector_or(importer *im, const operation *op, size_t index, double absent, value like)
{
    return is_given(op, index) ? tensor_arg(im, op, index)
                               : expanded(im, real_like(im, like, absent), like->shape);
}

/* (input, weight, bias, mean, variance, [training,] momentum, eps) */
value convert_batch_norm(importer *im, operation *op)
{
    if (op->arg_count == 8 && int_arg(op, 5, 0))
        refuse(im, "training=True is not supported; export the model in eval mode");
    value x = tensor_arg(im, op, 0);
    value mean = tensor_arg(im, op, 3);
    value variance = tensor_arg(im, op, 4);
    value scale = vector_or(im, op, 1, 1, mean);
    value bias = vector_or(im, op, 2, 0, mean);
    double epsilon = real_arg(op, op->arg_count - 1, 0);
    if (!fits_attribute(variance, epsilon)) {
        variance = combine(im, TENON_OP_ADD, variance, real_like(im, variance, epsilon));
        epsilon = 0;
    }
    return step(im, NODE(BATCH_NORM, TENON_INPUTS(x, scale, bias, mean, variance),
                         TENON_WITH(TENON_INTS(AXIS, 1), TENON_FLOATS(EPSILON, (float)epsilon))));
}

static value mean_over(importer *im, value x, uint32_t mask)
{
    int32_t axes[TENON_MAX_RANK];
    int32_t count = axes_in(mask, axes);
    return step(im, NODE(REDUCE_MEAN, TENON_INPUTS(x),
                         TENON_WITH(LIST(AXES, axes, count), TENON_INTS(KEEP_DIMS, 1))));
}

/* A norm in single steps, for an epsilon that its attribute would round. `scale` may be NULL. */
static value divided_by_rms(importer *im, value x, value scale, uint32_t mask, double epsilon)
{
    value squares = mean_over(im, combine(im, TENON_OP_MUL, x, x), mask);
    value root = apply(im, TENON_OP_SQRT, combine(im, TENON_OP_ADD, squares, real_like(im, x, epsilon)));
    value y = combine(im, TENON_OP_DIV, x, root);
    return scale ? combine(im, TENON_OP_MUL, y, scale) : y;
}

static value normalised(importer *im, value x, value scale, value bias, uint32_t mask, double epsilon)
{
    if (!fits_attribute(x, epsilon)) {
        value centred = combine(im, TENON_OP_SUB, x, mean_over(im, x, mask));
        value y = divided_by_rms(im, centred, scale, mask, epsilon);
        return bias ? combine(im, TENON_OP_ADD, y, bias) : y;
    }
    int32_t axes[TENON_MAX_RANK];
    int32_t count = axes_in(mask, axes);
    return step(im, NODE(LAYER_NORM, TENON_INPUTS(x, scale, bias),
                         TENON_WITH(LIST(AXES, axes, count), TENON_FLOATS(EPSILON, (float)epsilon))));
}

/* Applies arguments 1 and 2, a weight and a bias for each channel. */
static value scaled_by_channel(importer *im, const operation *op, value y)
{
    tenon_shape shape = {y->shape.rank ? y->shape.rank - 1 : 0, {y->shape.dims[1], 1, 1, 1, 1, 1, 1}};
    for (size_t i = 1; i <= 2; i++)
        if (is_given(op, i))
            y = combine(im, i == 1 ? TENON_OP_MUL : TENON_OP_ADD, y,
                        reshaped(im, tensor_arg(im, op, i), shape));
    return y;
}

/* (input, weight, bias, training, momentum, eps), with the statistics of the input itself */
value convert_batch_statistics_norm(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    require_rank(im, x, 2, TENON_MAX_RANK);
    uint32_t others = ((1U << x->shape.rank) - 1) & ~2U;
    return scaled_by_channel(im, op, normalised(im, x, NULL, NULL, others, real_arg(op, 5, 0)));
}

/* (input, normalized_shape, weight, bias, eps) */
value convert_layer_norm(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    int32_t first = checked_axis(im, -ints_arg(im, op, 1).count, x->shape.rank);
    value scale = tensor_arg(im, op, 2);
    return normalised(im, x, scale, tensor_arg(im, op, 3), (1U << x->shape.rank) - (1U << first),
                      real_arg(op, 4, 0));
}

/* (input, weight, bias, N, C, HxW, groups, eps) */
value convert_group_norm(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    require_rank(im, x, 2, TENON_MAX_RANK);
    value grouped = reshaped(im, x, TENON_SHAPE(x->shape.dims[0], int_arg(op, 6, 1), -1));
    value y = normalised(im, grouped, NULL, NULL, 1U << 2, real_arg(op, 7, 0));
    return scaled_by_channel(im, op, reshaped(im, y, x->shape));
}

/* (input, weight, eps) */
value convert_rms_norm(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value scale = tensor_arg(im, op, 1);
    double epsilon = real_arg(op, 2, 0);
    if (!fits_attribute(x, epsilon))
        return divided_by_rms(im, x, scale, 1U << checked_axis(im, -1, x->shape.rank), epsilon);
    return step(im, NODE(LAYER_NORM, TENON_INPUTS(x, scale),
                         TENON_WITH(TENON_INTS(AXES, -1), TENON_INTS(RMS, 1),
                                    TENON_FLOATS(EPSILON, (float)epsilon))));
}

/* (input, p, train) */
value convert_dropout(importer *im, operation *op)
{
    if (int_arg(op, 2, 1) && real_arg(op, 1, 0) != 0)
        refuse(im, "train=True is not supported; export the model in eval mode");
    return tensor_arg(im, op, 0);
}
