/* Reductions over any axes. */
#include "quantized.h"

static bool takes_reduce(const tenon_node *node)
{
    const tenon_tensor *x = node->inputs[0];
    bool picks = node->op == TENON_OP_REDUCE_MAX || node->op == TENON_OP_REDUCE_MIN;
    return is_quantized(x) && is_quantized(node->outputs[0]) && tenon_elements(x) &&
           (!picks || same_encoding(x, node->outputs[0]));
}

/* Some of a tensor's axes. */
typedef struct subspace {
    tenon_shape shape;
    size_t strides[TENON_MAX_RANK];
} subspace;

static subspace subspace_of(const tenon_shape *shape, uint32_t mask)
{
    subspace part = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (mask >> axis & 1) {
            part.strides[part.shape.rank] = tenon_shape_product(shape, axis + 1, shape->rank);
            part.shape.dims[part.shape.rank++] = shape->dims[axis];
        }
    return part;
}

static size_t offset_in(const subspace *part, size_t index)
{
    size_t offset = 0;
    for (int32_t axis = part->shape.rank - 1; axis >= 0; axis--) {
        offset += index % (size_t)part->shape.dims[axis] * part->strides[axis];
        index /= (size_t)part->shape.dims[axis];
    }
    return offset;
}

static struct tenon_multiplier multiplier_of(const tenon_node *node, size_t count)
{
    float x = scale_of(node->inputs[0]);
    float y = scale_of(node->outputs[0]);
    if (node->op == TENON_OP_REDUCE_PRODUCT) /* applied once for each factor */
        return tenon_multiplier_of(x / pow(y, 1.0 / (double)count));
    return node->op == TENON_OP_REDUCE_MEAN ? tenon_mean_multiplier(x, y, (int64_t)count)
                                            : tenon_convert_multiplier(x, y);
}

static int64_t accumulate(tenon_op op, int64_t total, int32_t value, struct tenon_multiplier by)
{
    switch (op) {
    case TENON_OP_REDUCE_MAX: return value > total ? value : total;
    case TENON_OP_REDUCE_MIN: return value < total ? value : total;
    case TENON_OP_REDUCE_PRODUCT: return tenon_rescale_wide(total * value, by);
    default: return total + value;
    }
}

static void run_reduce(const reference_task *task)
{
    const tenon_node *node = task->node;
    const tenon_shape *in = &node->inputs[0]->shape;
    uint32_t mask = tenon_axes_mask(node, in->rank);
    subspace reduced = subspace_of(in, mask);
    subspace kept = subspace_of(in, ~mask);
    size_t count = tenon_shape_elements(&reduced.shape);
    struct tenon_multiplier by = multiplier_of(node, count);
    source x = source_of(task, 0);
    sink y = sink_of(task);

    for (size_t i = 0, outputs = tenon_shape_elements(&kept.shape); i < outputs; i++) {
        size_t first = offset_in(&kept, i);
        int64_t total = centred(&x, first);
        for (size_t k = 1; k < count; k++)
            total = accumulate(node->op, total, centred(&x, first + offset_in(&reduced, k)), by);
        /* A sum beyond 32 bits, which would overflow in TensorFlow Lite, is rescaled in 64. */
        bool wide = node->op == TENON_OP_REDUCE_PRODUCT || total != (int32_t)total;
        put_centred(&y, i, wide ? tenon_rescale_wide(total, by) : tenon_rescale((int32_t)total, by));
    }
}

const quantized_kernel quantized_reduce = {takes_reduce, run_reduce, NULL};
