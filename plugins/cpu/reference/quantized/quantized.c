#include "quantized.h"

static const quantized_kernel *kernel_for(tenon_op op)
{
    switch (op) {
    case TENON_OP_CONV:
    case TENON_OP_DEPTHWISE_CONV:
    case TENON_OP_TRANSPOSE_CONV: return &quantized_convolution;
    case TENON_OP_FULLY_CONNECTED: return &quantized_fully_connected;
    case TENON_OP_MATMUL: return &quantized_matmul;
    case TENON_OP_MAX_POOL:
    case TENON_OP_AVERAGE_POOL: return &quantized_pool;
    case TENON_OP_QUANTIZE: return &quantized_convert;
    case TENON_OP_CONCAT: return &quantized_concat;
    case TENON_OP_RESIZE: return &quantized_resize;
    case TENON_OP_SOFTMAX:
    case TENON_OP_LOG_SOFTMAX: return &quantized_softmax;
    case TENON_OP_L2_NORMALIZE: return &quantized_l2_normalize;
    case TENON_OP_LSTM: return &quantized_lstm;
    default: break;
    }
    switch (tenon_op_family(op)) {
    case TENON_FAMILY_BINARY:
    case TENON_FAMILY_COMPARE: return &quantized_binary;
    case TENON_FAMILY_UNARY: return &quantized_unary;
    case TENON_FAMILY_REDUCE: return &quantized_reduce;
    default: return NULL;
    }
}

const quantized_kernel *quantized_kernel_for(const tenon_node *node)
{
    const quantized_kernel *kernel = kernel_for(node->op);
    return kernel && kernel->takes(node) ? kernel : NULL;
}

sink sink_of(const reference_task *task)
{
    const tenon_node *node = task->node;
    const tenon_tensor *y = node->outputs[0];
    sink to = {task->outputs[0], y->type, 0, type_range(y->type)};
    if (y->quant.count) {
        to.zero = zero_of(y);
        to.range =
            tenon_activation_range(tenon_attr_float(node, TENON_ATTR_MIN),
                                   tenon_attr_float(node, TENON_ATTR_MAX), scale_of(y), to.zero, to.range);
        if (to.range.min > to.range.max)
            to.range.min = to.range.max;
    }
    return to;
}

void put_stored(const sink *to, size_t index, int64_t value)
{
    int32_t clamped = tenon_clamp(value, to->range.min, to->range.max);
    if (to->type == TENON_TYPE_INT32)
        ((int32_t *)to->data)[index] = clamped;
    else if (to->type == TENON_TYPE_INT16)
        ((int16_t *)to->data)[index] = (int16_t)clamped;
    else
        ((uint8_t *)to->data)[index] = (uint8_t)clamped;
}

int16_t table16_knot(double value, double middle, double next, bool in_float)
{
    double ends = next + round(value);
    double chord = round((in_float ? (float)ends : ends) / 2);
    double knot = round(value) - round((chord - round(middle)) / 2);
    return (int16_t)(knot > INT16_MIN ? fmin(knot, INT16_MAX) : INT16_MIN);
}

int32_t table16_lookup(const table16 *table, int32_t value)
{
    const int16_t *piece = &table->knots[256 + (value >> 7)];
    int32_t rise = (int16_t)(piece[1] - piece[0]);
    return (int16_t)(piece[0] + ((rise * (value & 127) + 64) >> 7));
}
