/* Reductions and running sums. */
#include "kernels.h"

uint64_t plain_reduce_scratch(const tenon_node *node)
{
    return (uint64_t)tenon_elements(node->outputs[0]) * sizeof(double);
}

tenon_shape plain_reduced_shape(const tenon_node *node)
{
    tenon_shape shape = node->inputs[0]->shape;
    uint32_t mask = tenon_axes_mask(node, shape.rank);
    for (int32_t i = 0; i < shape.rank; i++)
        if (mask >> i & 1)
            shape.dims[i] = 1;
    return shape;
}

static tenon_combine combine_of(tenon_op op)
{
    switch (op) {
    case TENON_OP_REDUCE_PRODUCT: return TENON_COMBINE_MUL;
    case TENON_OP_REDUCE_MAX: return TENON_COMBINE_MAX;
    case TENON_OP_REDUCE_MIN: return TENON_COMBINE_MIN;
    default: return TENON_COMBINE_ADD;
    }
}

static void reduce_reals(const plain_job *job, plain_walk walk, size_t count)
{
    tenon_op op = job->node->op;
    tenon_combine combine = combine_of(op);
    const real *x = job->inputs[0];
    real *y = job->outputs[0];
    double *totals = job->scratch;
    double start = op == TENON_OP_REDUCE_MAX   ? -INFINITY
                   : op == TENON_OP_REDUCE_MIN ? INFINITY
                                               : op == TENON_OP_REDUCE_PRODUCT;
    size_t divisor = op == TENON_OP_REDUCE_MEAN ? walk.total / count : 1;

    for (size_t i = 0; i < count; i++)
        totals[i] = start;
    for (; walk.dense < walk.total; plain_walk_next(&walk)) {
        double *total = totals + walk.at[0];
        for (size_t i = 0; i < walk.length; i++, total += walk.stride[0])
            *total = plain_combine_reals(combine, *total, x[walk.dense + i]);
    }
    for (size_t i = 0; i < count; i++)
        y[i] = divisor ? (real)(totals[i] / (double)divisor) : NAN;
}

/* What reducing no elements gives. */
static int64_t integer_identity(tenon_op op, tenon_type type)
{
    if (op == TENON_OP_REDUCE_MAX)
        return type == TENON_TYPE_INT64 ? INT64_MIN : type_range(type).min;
    if (op == TENON_OP_REDUCE_MIN)
        return type == TENON_TYPE_INT64 ? INT64_MAX : type_range(type).max;
    return op == TENON_OP_REDUCE_PRODUCT;
}

static void reduce_integers(const plain_job *job, plain_walk walk, size_t count)
{
    tenon_op op = job->node->op;
    tenon_combine combine = combine_of(op);
    const int64_t *x = job->inputs[0];
    int64_t *y = job->outputs[0];
    int64_t start = integer_identity(op, job->node->outputs[0]->type);
    int64_t divisor = op == TENON_OP_REDUCE_MEAN ? (int64_t)(walk.total / count) : 1;

    for (size_t i = 0; i < count; i++)
        y[i] = start;
    for (; walk.dense < walk.total; plain_walk_next(&walk)) {
        int64_t *total = y + walk.at[0];
        for (size_t i = 0; i < walk.length; i++, total += walk.stride[0])
            *total = plain_combine_integers(combine, *total, x[walk.dense + i]);
    }
    for (size_t i = 0; divisor > 1 && i < count; i++)
        y[i] /= divisor;
}

tenon_status plain_reduce(const plain_job *job)
{
    tenon_shape reduced = plain_reduced_shape(job->node);
    plain_walk walk = plain_walk_broadcast(plain_input_shape(job, 0), &reduced, NULL, NULL);
    if (job->domain == PLAIN_FLOATS)
        reduce_reals(job, walk, tenon_shape_elements(&reduced));
    else
        reduce_integers(job, walk, tenon_shape_elements(&reduced));
    return TENON_OK;
}

/* y[to..] = y[before..] + x[added..] */
static void add_row(const plain_job *job, size_t to, size_t before, size_t added, size_t count)
{
    real *reals = job->outputs[0];
    int64_t *integers = job->outputs[0];
    for (size_t i = 0; i < count; i++) {
        if (job->domain == PLAIN_FLOATS)
            reals[to + i] = reals[before + i] + ((const real *)job->inputs[0])[added + i];
        else
            integers[to + i] = plain_add(integers[before + i], ((const int64_t *)job->inputs[0])[added + i]);
    }
}

tenon_status plain_cumsum(const plain_job *job)
{
    axis_split split = split_at_axis(job->node);
    bool exclusive = tenon_attr_int(job->node, TENON_ATTR_EXCLUSIVE);
    bool reverse = tenon_attr_int(job->node, TENON_ATTR_REVERSE);
    memset(job->outputs[0], 0, tenon_elements(job->node->outputs[0]) * job->width);
    for (size_t outer = 0; outer < split.outer; outer++) {
        size_t before = 0;
        for (size_t index = 0; index < split.length; index++) {
            size_t at = (outer * split.length + (reverse ? split.length - 1 - index : index)) * split.inner;
            if (index > 0)
                add_row(job, at, before, exclusive ? before : at, split.inner);
            else if (!exclusive)
                add_row(job, at, at, at, split.inner);
            before = at;
        }
    }
    return TENON_OK;
}
