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

/* The input positions under a window: first, first + dilation, ... below end. */
typedef struct extent {
    int64_t first;
    int64_t end;
} extent;

static extent extent_of(const tenon_window_axis *axis, int64_t output)
{
    int64_t first = output * axis->stride - axis->before;
    int64_t end = first + (int64_t)axis->kernel * axis->dilation;
    if (first < 0)
        first = (first % axis->dilation + axis->dilation) % axis->dilation;
    return (extent){first, end < axis->input ? end : axis->input};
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
        extent rows = extent_of(&window.y, (int64_t)(pixel / out->dims[2] % out->dims[1]));
        extent columns = extent_of(&window.x, (int64_t)(pixel % out->dims[2]));
        int64_t sum = 0;
        int64_t count = 0;
        int32_t largest = INT32_MIN;
        for (int64_t row = rows.first; row < rows.end; row += window.y.dilation)
            for (int64_t column = columns.first; column < columns.end; column += window.x.dilation, count++) {
                size_t at = (image * window.y.input + row) * window.x.input + column;
                int32_t value = stored(&x, at * depth + i % depth);
                sum += value;
                largest = value > largest ? value : largest;
            }
        if (!reference_goes_on(task->pace, (uint64_t)count))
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
    int64_t corners = origin == TENON_ORIGIN_ALIGN_CORNERS && output > 1;
    int64_t from = last + 1 - corners;
    int64_t to = output - corners;
    bool half_pixel = origin == TENON_ORIGIN_HALF_PIXEL;

    if (node->inputs[0]->type == TENON_TYPE_UINT8) {
        float step = (float)from / (float)to;
        float position = half_pixel ? ((float)index + 0.5F) * step - 0.5F : (float)index * step;
        int64_t low = tenon_clamp((int64_t)floorf(position), 0, last);
        return (blend){low, tenon_clamp((int64_t)ceilf(position), 0, last), position - (float)low, 0};
    }
    int64_t step = (1024 * from + to / 2) / to;
    int64_t position = index * step + (half_pixel ? step / 2 - 512 : 0);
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
