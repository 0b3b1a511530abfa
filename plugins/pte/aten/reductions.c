/* Operators over axes. */
#include "aten.h"

static value reduced(importer *im, tenon_op op, value x, uint32_t mask, bool keep)
{
    int32_t axes[TENON_MAX_RANK];
    int32_t count = axes_in(mask, axes);
    if (!count)
        return x;
    return step(im, (recipe){op, &x, 1, TENON_WITH(LIST(AXES, axes, count), TENON_INTS(KEEP_DIMS, keep))});
}

static uint32_t all_axes(value x)
{
    return (1U << x->shape.rank) - 1;
}

/* No list, and an empty one, mean every axis. */
static uint32_t listed_or_all(importer *im, const operation *op, value x)
{
    uint32_t mask = axes_arg(im, op, 1, x);
    return mask ? mask : all_axes(x);
}

/* (self, dims, keepdim), or (self) alone; either may end with a dtype, which is the result's. */
value convert_reduce(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, op->type);
    if (op->arg_count < 3)
        return reduced(im, op->row->op, x, all_axes(x), false);
    uint32_t mask = listed_or_all(im, op, x);
    bool keep = int_arg(op, 2, 0);
    if (x->shape.rank != 4 || mask != (1U << 2 | 1U << 3))
        return reduced(im, op->row->op, x, mask, keep);
    /* A global pool asks for NHWC like other image operators, so the transposes before it cancel. */
    value y = reduced(im, op->row->op, PERMUTED(im, x, 0, 2, 3, 1), 1U << 1 | 1U << 2, keep);
    return keep ? PERMUTED(im, y, 0, 3, 1, 2) : y;
}

/* Unlike the other reductions, it takes an empty list to mean no axis. */
value convert_any(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, TENON_TYPE_BOOL);
    uint32_t mask = is_given(op, 1) ? axes_arg(im, op, 1, x) : all_axes(x);
    return reduced(im, TENON_OP_REDUCE_MAX, x, mask, int_arg(op, 2, 0));
}

static value position_of_extreme(importer *im, const operation *op, value x, int32_t axis, bool keep)
{
    return step(im, NODE(ARG_MAX, TENON_INPUTS(x),
                         TENON_WITH(TENON_INTS(AXIS, axis), TENON_INTS(KEEP_DIMS, keep),
                                    TENON_INTS(SMALLEST, op->row->op == TENON_OP_REDUCE_MIN))));
}

value convert_extreme(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 1, x);
    bool keep = int_arg(op, 2, 0);
    give_result(im, op, 0, reduced(im, op->row->op, x, 1U << axis, keep));
    give_result(im, op, 1, position_of_extreme(im, op, x, axis, keep));
    return NULL;
}

value convert_arg_max(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    bool keep = int_arg(op, 2, 0);
    if (is_given(op, 1) && x->shape.rank)
        return position_of_extreme(im, op, x, axis_arg(im, op, 1, x), keep);
    value position =
        position_of_extreme(im, op, reshaped(im, x, TENON_SHAPE((int32_t)tenon_elements(x))), 0, false);
    return reshaped(im, position, (tenon_shape){keep ? x->shape.rank : 0, {1, 1, 1, 1, 1, 1, 1, 1}});
}

/* (self, dims, correction, keepdim); the variant gives the mean too. */
value convert_variance(importer *im, operation *op)
{
    value x = float_arg(im, op, 0);
    uint32_t mask = listed_or_all(im, op, x);
    double count = 1;
    for (int32_t i = 0; i < x->shape.rank; i++)
        count *= mask >> i & 1 ? x->shape.dims[i] : 1;
    value mean = reduced(im, TENON_OP_REDUCE_MEAN, x, mask, true);
    value centred = combine(im, TENON_OP_SUB, x, mean);
    value sum = reduced(im, TENON_OP_REDUCE_SUM, combine(im, TENON_OP_MUL, centred, centred), mask,
                        int_arg(op, 3, 0));
    give_result(im, op, 0,
                combine(im, TENON_OP_DIV, sum, real_like(im, x, fmax(0, count - real_arg(op, 2, 1)))));
    if (op->row->variant)
        give_result(im, op, 1, reshaped(im, mean, sum->shape));
    return NULL;
}

/* The results are always sorted, which sorted=False allows. */
value convert_top_k(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value results[] = {new_result(im, x->type, NULL), new_result(im, TENON_TYPE_INT64, NULL)};
    emit(im,
         NODE(TOP_K, TENON_INPUTS(x, VECTOR(im, int_arg(op, 1, 0))),
              TENON_WITH(TENON_INTS(AXIS, axis_arg(im, op, 2, x)), TENON_INTS(SMALLEST, !int_arg(op, 3, 1)))),
         results, 2);
    for (size_t i = 0; i < 2 && healthy(im); i++)
        give_result(im, op, i, results[i]);
    return NULL;
}

static value along_axis(importer *im, const operation *op, value x)
{
    value line = x->shape.rank ? x : unsqueezed(im, x, 0);
    value y = step(im, (recipe){op->row->op, &line, 1, TENON_WITH(TENON_INTS(AXIS, axis_arg(im, op, 1, x)))});
    return reshaped(im, y, x->shape);
}

value convert_cumsum(importer *im, operation *op)
{
    return along_axis(im, op, typed_arg(im, op, 0, op->type));
}

value convert_softmax(importer *im, operation *op)
{
    return along_axis(im, op, float_arg(im, op, 0));
}
