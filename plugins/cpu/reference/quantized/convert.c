/* Changes of encoding: alone, and while joining tensors. */
#include "quantized.h"

static bool has_one_scale(const tenon_tensor *tensor)
{
    return is_quantized(tensor) ||
           (tensor->type == TENON_TYPE_INT32 && tensor->quant.count == 1 && !zero_of(tensor));
}

static bool takes_convert(const tenon_node *node)
{
    return (has_one_scale(node->inputs[0]) || node->inputs[0]->type == TENON_TYPE_FLOAT32) &&
           has_one_scale(node->outputs[0]) &&
           tenon_attr_int(node, TENON_ATTR_ROUNDING) == TENON_ROUNDING_HALF_AWAY;
}

static void run_convert(const reference_task *task)
{
    size_t count = tenon_elements(task->node->inputs[0]);
    float y_scale = scale_of(task->node->outputs[0]);
    source x = source_of(task, 0);
    sink y = sink_of(task);
    if (x.type == TENON_TYPE_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            put_stored(&y, i, tenon_quantise(((const float *)x.data)[i], y_scale, y.zero, y.range));
        return;
    }
    struct tenon_multiplier by = tenon_convert_multiplier(scale_of(task->node->inputs[0]), y_scale);
    for (size_t i = 0; i < count; i++)
        put_centred(&y, i, tenon_rescale(centred(&x, i), by));
}

/* Where all encodings agree, it is a plain copy. */
static bool takes_concat(const tenon_node *node)
{
    bool differs = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!is_quantized(node->inputs[i]))
            return false;
        differs |= !same_encoding(node->inputs[i], node->outputs[0]);
    }
    return differs && is_quantized(node->outputs[0]);
}

static void run_concat(const reference_task *task)
{
    const tenon_node *node = task->node;
    const tenon_shape *out = &node->outputs[0]->shape;
    int32_t axis = tenon_axis(node, out->rank);
    size_t rows = tenon_shape_product(out, 0, axis);
    size_t out_width = tenon_shape_product(out, axis, out->rank);
    sink y = sink_of(task);

    size_t start = 0;
    for (uint32_t input = 0; input < node->input_count; input++) {
        const tenon_tensor *part = node->inputs[input];
        size_t width = tenon_shape_product(&part->shape, axis, out->rank);
        source x = source_of(task, input);
        float scale =
            same_encoding(part, node->outputs[0]) ? 1 : scale_of(part) * (1 / scale_of(node->outputs[0]));
        float offset = (float)-x.zero * scale;
        for (size_t row = 0; row < rows; row++)
            for (size_t i = 0; i < width; i++) {
                float scaled = (float)stored(&x, row * width + i) * scale;
                put_stored(&y, row * out_width + start + i,
                           tenon_quantise(scaled + offset, 1, y.zero, y.range));
            }
        start += width;
    }
}

const quantized_kernel quantized_convert = {takes_convert, run_convert, NULL};
const quantized_kernel quantized_concat = {takes_concat, run_concat, NULL};
