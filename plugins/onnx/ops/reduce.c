/* Reductions, and other operators that work along an axis. */
#include "../convert.h"

#include <float.h>

typedef struct reduction {
    int_list axes;
    bool keep_dims;
    bool over_nothing;
} reduction;

static reduction read_reduction(importer *im)
{
    int64_t input_since = strcmp(im->node->op, "ReduceSum") == 0 ? 13 : 18;
    reduction how = {axes_operand(im, 1, input_since), flag_attribute(im, "keepdims", true), false};
    how.over_nothing =
        im->opset >= input_since && flag_attribute(im, "noop_with_empty_axes", false) && !how.axes.count;
    return how;
}

static tensor reduce_as_told(importer *im, tenon_op op, tensor x)
{
    reduction how = read_reduction(im);
    return how.over_nothing ? x : reduce(im, op, x, how.axes, how.keep_dims);
}

static tensor convert_reduce(importer *im)
{
    return reduce_as_told(im, (tenon_op)variant(im), input(im, 0));
}

static tensor convert_l1(importer *im)
{
    return reduce_as_told(im, TENON_OP_REDUCE_SUM, unary(im, TENON_OP_ABS, input(im, 0)));
}

static tensor convert_sum_square(importer *im)
{
    tensor x = input(im, 0);
    return reduce_as_told(im, TENON_OP_REDUCE_SUM, multiply(im, x, x));
}

static tensor in_float(importer *im, tenon_op op, tensor x)
{
    return cast(im, unary(im, op, to_float(im, x)), x->type);
}

static tensor convert_l2(importer *im)
{
    return in_float(im, TENON_OP_SQRT, convert_sum_square(im));
}

static tensor convert_log_sum(importer *im)
{
    return in_float(im, TENON_OP_LOG, reduce_as_told(im, TENON_OP_REDUCE_SUM, input(im, 0)));
}

static tensor kept_finite(importer *im, tensor x)
{
    if (x->type != TENON_TYPE_FLOAT64)
        return clamp(im, x, -FLT_MAX, FLT_MAX);
    tensor raised = binary(im, TENON_OP_MAXIMUM, x, number(im, x->type, -DBL_MAX));
    return binary(im, TENON_OP_MINIMUM, raised, number(im, x->type, DBL_MAX));
}

/* The largest value is taken out first, lest exp() overflow. It is kept finite, lest inf - inf arise. */
static tensor convert_log_sum_exp(importer *im)
{
    tensor given = input(im, 0);
    reduction how = read_reduction(im);
    if (how.over_nothing)
        return given;
    tensor x = to_float(im, given);
    tensor peak = kept_finite(im, reduce(im, TENON_OP_REDUCE_MAX, x, how.axes, true));
    tensor powers = unary(im, TENON_OP_EXP, subtract(im, x, peak));
    tensor sum = reduce(im, TENON_OP_REDUCE_SUM, powers, how.axes, how.keep_dims);
    if (!how.keep_dims)
        peak = reduce(im, TENON_OP_REDUCE_MAX, peak, how.axes, false);
    return cast(im, add(im, unary(im, TENON_OP_LOG, sum), peak), given->type);
}

static tensor convert_arg_max(importer *im)
{
    return emit(im, TENON_OP_ARG_MAX, TENON_INPUTS(input(im, 0)),
                TENON_WITH(TENON_INTS(AXIS, int_attribute(im, "axis", 0)),
                           TENON_INTS(KEEP_DIMS, flag_attribute(im, "keepdims", true)),
                           TENON_INTS(LAST, flag_attribute(im, "select_last_index", false)),
                           TENON_INTS(SMALLEST, variant(im))));
}

static tensor convert_top_k(importer *im)
{
    tensor k = im->opset < 10 ? integer(im, count_attribute(im, "k")) : as_scalar(im, input(im, 1));
    const tensor outputs[] = {new_tensor(im, NULL), new_tensor(im, &(storage){.type = TENON_TYPE_INT64})};
    flag_attribute(im, "sorted", true); /* unsorted means any order */
    emit_node(im, TENON_OP_TOP_K, TENON_INPUTS(input(im, 0), k),
              TENON_WITH(TENON_INTS(AXIS, int_attribute(im, "axis", -1)),
                         TENON_INTS(SMALLEST, !flag_attribute(im, "largest", true))),
              outputs, 2);
    set_output(im, 1, outputs[1]);
    return outputs[0];
}

static tensor convert_cumsum(importer *im)
{
    int_list axis = constant_list(im, input(im, 1), "the axis");
    if (axis.count != 1)
        malformed(im, "there must be one axis, not %u", axis.count);
    return emit(im, TENON_OP_CUMSUM, TENON_INPUTS(input(im, 0)),
                TENON_WITH(LIST_ATTR(AXIS, axis),
                           TENON_INTS(EXCLUSIVE, flag_attribute(im, "exclusive", false)),
                           TENON_INTS(REVERSE, flag_attribute(im, "reverse", false))));
}

/* Before opset 13, the axis and all that follow it count as one. */
static bool needs_flattening(importer *im, tensor x, int32_t axis)
{
    for (int32_t i = axis == -1 ? INT32_MAX : axis_within(im, axis, rank_of(im, x)) + 1; i < x->shape.rank;
         i++)
        if (x->shape.dims[i] != 1)
            return true;
    return false;
}

tensor softmax(importer *im, tenon_op op, tensor x, int32_t axis, bool flattens, const storage *as)
{
    if (!flattens || !needs_flattening(im, x, axis))
        return emit_as(im, as, op, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXIS, axis)));
    tensor rows = flatten(im, x, axis_within(im, axis, x->shape.rank));
    return reshape(im, emit_as(im, as, op, TENON_INPUTS(rows), TENON_PLAIN), shape_of(im, x));
}

static tensor convert_softmax(importer *im)
{
    bool old = im->opset < 13;
    return softmax(im, (tenon_op)variant(im), input(im, 0), int_attribute(im, "axis", old ? 1 : -1), old,
                   NULL);
}

static tensor mark_largest(importer *im, tensor x, int32_t axis)
{
    tensor largest = emit(im, TENON_OP_ARG_MAX, TENON_INPUTS(x),
                          TENON_WITH(TENON_INTS(AXIS, axis), TENON_INTS(KEEP_DIMS, 1)));
    tensor positions = along_axis(im, count_to(im, dim_of(im, x, axis)), axis, x->shape.rank);
    return cast(im, binary(im, TENON_OP_EQUAL, largest, positions), x->type);
}

static tensor convert_hardmax(importer *im)
{
    tensor x = input(im, 0);
    bool old = im->opset < 13;
    int32_t axis = axis_within(im, int_attribute(im, "axis", old ? 1 : -1), rank_of(im, x));
    return old ? reshape(im, mark_largest(im, flatten(im, x, axis), 1), shape_of(im, x))
               : mark_largest(im, x, axis);
}

const converter reduce_converters[] = {
    {"ArgMax", convert_arg_max, false, 0},
    {"ArgMin", convert_arg_max, true, 0},
    {"CumSum", convert_cumsum, 0, 0},
    {"Hardmax", convert_hardmax, 0, 0},
    {"LogSoftmax", convert_softmax, TENON_OP_LOG_SOFTMAX, 0},
    {"ReduceL1", convert_l1, 0, 0},
    {"ReduceL2", convert_l2, 0, 0},
    {"ReduceLogSum", convert_log_sum, 0, 0},
    {"ReduceLogSumExp", convert_log_sum_exp, 0, 0},
    {"ReduceMax", convert_reduce, TENON_OP_REDUCE_MAX, 0},
    {"ReduceMean", convert_reduce, TENON_OP_REDUCE_MEAN, 0},
    {"ReduceMin", convert_reduce, TENON_OP_REDUCE_MIN, 0},
    {"ReduceProd", convert_reduce, TENON_OP_REDUCE_PRODUCT, 0},
    {"ReduceSum", convert_reduce, TENON_OP_REDUCE_SUM, 0},
    {"ReduceSumSquare", convert_sum_square, 0, 0},
    {"Softmax", convert_softmax, TENON_OP_SOFTMAX, 0},
    {"TopK", convert_top_k, 0, 0},
    {0},
};
