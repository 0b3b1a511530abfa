/* Pooling and bilinear resizing, which work on the stored values and keep their encoding. */
#include "quantized.h"

static bool keeps_encoding(const tenon_node *node)
{
    return is_quantized(node->inputs[0]) && same_encoding(node->inputs[0], node->outputs[0]);
}

static bool takes_pool(const tenon_node *node)
{
    return keeps_encoding(node) && !tenon_attr_int(node, TENON_ATTR_INCLUDE_PADS);
}

static void run_pool(const reference_task *task)
{
    const tenon_shape *out = &task->node->outputs[0]->shape;
    tenon_window window = tenon_window_of(task->node);
    size_t depth = (size_t)out->dims[3];
    source x = source_of(task, 0);
    sink y = sink_of(task);

    for (size_t i = 0, total = tenon_shape_elements(out); i < total; i++) {
        size_t pixel = i / depth;
        size_t image = pixel / out->dims[2] / out->dims[1];
        tap_range rows = taps_of(&window.y, (int32_t)(pixel / out->dims[2] % out->dims[1]), window.y.input);
        tap_range columns = taps_of(&window.x, (int32_t)(pixel % out->dims[2]), window.x.input);
        int64_t sum = 0;
        int64_t count = 0;
        int32_t largest = INT32_MIN;
        for (int64_t ky = rows.first; ky < rows.end; ky++)
            for (int64_t kx = columns.first; kx < columns.end; kx++, count++) {
                size_t row = image * window.y.input + (size_t)(rows.origin + ky * rows.dilation);
                size_t at = row * window.x.input + (size_t)(columns.origin + kx * columns.dilation);
                int32_t value = stored(&x, at * depth + i % depth);
                sum += value;
                largest = value > largest ? value : largest;
            }
        if (!reference_may_continue(task->poller, (uint64_t)count))
            return;
        if (task->node->op == TENON_OP_MAX_POOL)
            put_stored(&y, i, largest);
        else
            put_stored(&y, i, count ? tenon_rounded_average(sum, count) : y.zero);
    }
}

static bool takes_resize(const tenon_node *node)
{
    const tenon_shape *in = &node->inputs[0]->shape;
    const tenon_shape *out = &node->outputs[0]->shape;
    return keeps_encoding(node) && in->rank == 4 && tenon_shape_elements(in) && in->dims[0] == out->dims[0] &&
           in->dims[3] == out->dims[3] && tenon_input(node, 1) &&
           tenon_attr_int(node, TENON_ATTR_FILTER) == TENON_FILTER_LINEAR &&
           tenon_attr_int(node, TENON_ATTR_ASPECT) == TENON_ASPECT_STRETCH &&
           tenon_attr_int(node, TENON_ATTR_ORIGIN) <= TENON_ORIGIN_ALIGN_CORNERS;
}

/* Two neighbours along an axis, and the weight of the second: in float for uint8, else in 1024ths. */
typedef struct blend {
    int64_t low;
    int64_t high;
    float weight;
    int64_t weight_1024;
} blend;

static blend blend_of(const tenon_node *node, int32_t axis, int64_t index)
{
    int32_t origin = tenon_attr_int(node, TENON_ATTR_ORIGIN);
    int32_t last = node->inputs[0]->shape.dims[axis] - 1;
    int64_t output = node->outputs[0]->shape.dims[axis];

    if (node->inputs[0]->type == TENON_TYPE_UINT8) {
        int64_t corners = origin == TENON_ORIGIN_ALIGN_CORNERS && output > 1;
        float spacing = (float)(last + 1 - corners) / (float)(output - corners);
        float position = origin == TENON_ORIGIN_HALF_PIXEL ? ((float)index + 0.5F) * spacing - 0.5F
                                                           : (float)index * spacing;
        int64_t low = tenon_clamp((int64_t)floorf(position), 0, last);
        return (blend){low, tenon_clamp((int64_t)ceilf(position), 0, last), position - (float)low, 0};
    }
    int64_t position = position_in_1024ths(last + 1, output, origin, index);
    int64_t low = tenon_clamp(position / 1024, 0, last);
    return (blend){low, tenon_clamp((position + 1023) / 1024, 0, last), 0, position - 1024 * low};
}

/* Corners: top left, bottom left, top right, bottom right. The order of the float sum matters. */
static int64_t interpolate(const int32_t corners[4], const blend *y, const blend *x, tenon_type type)
{
    float real = 0;
    int64_t whole = 0;
    for (int i = 0; i < 4; i++) {
        float term = (float)corners[i] * (i & 1 ? y->weight : 1 - y->weight);
        term *= i & 2 ? x->weight : 1 - x->weight;
        real += term;
        whole += corners[i] * (i & 1 ? y->weight_1024 : 1024 - y->weight_1024) *
                 (i & 2 ? x->weight_1024 : 1024 - x->weight_1024);
    }
    return type == TENON_TYPE_UINT8 ? (int64_t)(real + 0.5F) : tenon_rounded_average(whole, 1 << 20);
}

static void run_resize(const reference_task *task)
{
    const tenon_shape *in = &task->node->inputs[0]->shape;
    const tenon_shape *out = &task->node->outputs[0]->shape;
    size_t depth = (size_t)out->dims[3];
    source x = source_of(task, 0);
    sink y = sink_of(task);

    for (size_t pixel = 0, total = tenon_shape_product(out, 0, 3); pixel < total; pixel++) {
        size_t image = pixel / out->dims[2] / out->dims[1];
        blend rows = blend_of(task->node, 1, (int64_t)(pixel / out->dims[2] % out->dims[1]));
        blend columns = blend_of(task->node, 2, (int64_t)(pixel % out->dims[2]));
        size_t top = (image * in->dims[1] + rows.low) * in->dims[2];
        size_t bottom = (image * in->dims[1] + rows.high) * in->dims[2];
        for (size_t c = 0; c < depth; c++) {
            int32_t corners[4] = {stored(&x, (top + columns.low) * depth + c),
                                  stored(&x, (bottom + columns.low) * depth + c),
                                  stored(&x, (top + columns.high) * depth + c),
                                  stored(&x, (bottom + columns.high) * depth + c)};
            put_stored(&y, pixel * depth + c, interpolate(corners, &rows, &columns, x.type));
        }
    }
}

const quantized_kernel quantized_pool = {takes_pool, run_pool, NULL};
const quantized_kernel quantized_resize = {takes_resize, run_resize, NULL};
