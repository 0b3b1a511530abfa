/* Operators on images. PyTorch's are NCHW, so each goes between two transposes, which the optimiser cancels.
 */
#include <tenon/sdk/geometry.h>

#include "aten.h"

typedef struct size_2d {
    int32_t at[2]; /* along the height and the width */
} size_2d;

/* One number stands for both axes. */
static size_2d size_2d_arg(builder *gb, const operation *op, size_t index, size_2d absent)
{
    int_list list = ints_arg(gb, op, index);
    if (list.count > 2)
        malformed(gb, "argument %zu has %u numbers, for two axes", index, list.count);
    return list.count ? (size_2d){{list.at[0], list.at[list.count > 1]}} : absent;
}

static tensor channels_last(builder *gb, tensor x)
{
    require_rank(gb, x, 3, 4, "an operand");
    return PERMUTE(gb, x->shape.rank == 3 ? insert_axis(gb, x, 0) : x, 0, 2, 3, 1);
}

/* `like` tells whether there was a batch axis. */
static tensor channels_first(builder *gb, tensor y, tensor like)
{
    y = PERMUTE(gb, y, 0, 3, 1, 2);
    return like->shape.rank == 3 ? view_as(gb, y, without_axis(y->shape, 0)) : y;
}

enum {
    CONV_INPUT,
    CONV_WEIGHT,
    CONV_BIAS,
    CONV_STRIDE,
    CONV_PADDING,
    CONV_DILATION,
    CONV_TRANSPOSED,
    CONV_OUTPUT_PADDING,
    CONV_GROUPS,
    CONV_MIN,
    CONV_MAX,
};

/* A convolution along one axis becomes one over an image of a single row. */
static size_2d window_arg(builder *gb, const operation *op, size_t index, int32_t neutral)
{
    size_2d both = size_2d_arg(gb, op, index, (size_2d){{neutral, neutral}});
    return op->args[CONV_INPUT]->declared.shape.rank == 3 ? (size_2d){{neutral, both.at[1]}} : both;
}

/* From [C, O/groups, KH, KW]. */
static tensor transposed_weights(builder *gb, tensor weights, int32_t groups)
{
    const int32_t *dims = weights->shape.dims;
    if (groups == 1)
        return PERMUTE(gb, weights, 1, 2, 3, 0);
    if (groups < 1 || !dims[0] || dims[0] % groups)
        malformed(gb, "%d channels do not make %d groups", dims[0], groups);
    tensor grouped = view_as(gb, weights, TENON_SHAPE(groups, dims[0] / groups, dims[1], dims[2], dims[3]));
    return view_as(gb, PERMUTE(gb, grouped, 0, 2, 3, 4, 1),
                   TENON_SHAPE(saturated((int64_t)groups * dims[1]), dims[2], dims[3], dims[0] / groups));
}

static tensor convolved(builder *gb, const operation *op, tensor x, tensor weights)
{
    tensor bias = tensor_arg(gb, op, CONV_BIAS);
    size_2d strides = window_arg(gb, op, CONV_STRIDE, 1);
    size_2d dilations = window_arg(gb, op, CONV_DILATION, 1);
    size_2d padding = window_arg(gb, op, CONV_PADDING, 0);
    size_2d output_padding = window_arg(gb, op, CONV_OUTPUT_PADDING, 0);
    int32_t groups = int_arg(op, CONV_GROUPS, 1);
    const tenon_attr attrs[] = {ARRAY_ATTR(STRIDES, strides.at, 2), ARRAY_ATTR(DILATIONS, dilations.at, 2),
                                TENON_INTS(PADS, padding.at[0], padding.at[1], padding.at[0], padding.at[1]),
                                ARRAY_ATTR(GROUPS, &groups, 1),
                                ARRAY_ATTR(OUTPUT_PADS, output_padding.at, 2)};
    if (int_arg(op, CONV_TRANSPOSED, 0))
        return emit(gb, NODE(TRANSPOSE_CONV, TENON_INPUTS(x, transposed_weights(gb, weights, groups), bias),
                             attrs, 5));
    if (groups > 1 && groups == x->shape.dims[3] && weights->shape.dims[1] == 1)
        return emit(gb,
                    NODE(DEPTHWISE_CONV, TENON_INPUTS(x, PERMUTE(gb, weights, 1, 2, 3, 0), bias), attrs, 3));
    return emit(gb, NODE(CONV, TENON_INPUTS(x, PERMUTE(gb, weights, 0, 2, 3, 1), bias), attrs, 4));
}

tensor convert_convolution(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, CONV_INPUT);
    tensor weights = tensor_arg(gb, op, CONV_WEIGHT);
    if (x->shape.rank == 5)
        refuse(gb, "convolutions over three axes are not supported");
    bool is_line = x->shape.rank == 3;
    if (is_line) {
        x = insert_axis(gb, x, 2);
        weights = insert_axis(gb, weights, 2);
    }
    require_rank(gb, x, 4, 4, "an operand");
    require_rank(gb, weights, 4, 4, "an operand");
    tensor y = convolved(gb, op, channels_last(gb, x), weights);
    y = clamp(gb, y, real_arg(op, CONV_MIN, -INFINITY), real_arg(op, CONV_MAX, INFINITY));
    y = channels_first(gb, y, x);
    return is_line ? view_as(gb, y, without_axis(y->shape, 2)) : y;
}

typedef struct pool {
    size_2d kernel, strides;
    int32_t pads[4];
} pool;

static pool pool_args(builder *gb, const operation *op)
{
    size_2d kernel = size_2d_arg(gb, op, 1, (size_2d){{0}});
    size_2d padding = size_2d_arg(gb, op, 3, (size_2d){{0}});
    return (pool){
        kernel, size_2d_arg(gb, op, 2, kernel), {padding.at[0], padding.at[1], padding.at[0], padding.at[1]}};
}

static tensor pooled(builder *gb, tenon_op op, tensor x, const pool *p, bool ceil_mode, tenon_attr other)
{
    return emit(
        gb, (node_def){op, &x, 1,
                       TENON_WITH(ARRAY_ATTR(KERNEL, p->kernel.at, 2), ARRAY_ATTR(STRIDES, p->strides.at, 2),
                                  ARRAY_ATTR(PADS, p->pads, 4), TENON_INTS(CEIL_MODE, ceil_mode), other)});
}

/* (self, kernel, stride, padding, dilation, ceil_mode) */
tensor convert_max_pool(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    pool p = pool_args(gb, op);
    size_2d dilations = size_2d_arg(gb, op, 4, (size_2d){{1, 1}});
    tensor y = pooled(gb, TENON_OP_MAX_POOL, channels_last(gb, x), &p, int_arg(op, 5, 0),
                      ARRAY_ATTR(DILATIONS, dilations.at, 2));
    return channels_first(gb, y, x);
}

/* For divisor_override. The image is padded until each window of `sized` is whole, so that every mean has the
 * same divisor and can be rescaled. */
static tensor pool_with_divisor(builder *gb, tensor image, pool p, tensor sized, double divisor)
{
    for (int i = 0; i < 2; i++) {
        int64_t reach = (int64_t)(sized->shape.dims[1 + i] - 1) * p.strides.at[i] + p.kernel.at[i];
        int64_t missing = reach - p.pads[i] - image->shape.dims[1 + i];
        p.pads[2 + i] = missing > 0 ? saturated(missing) : 0;
    }
    tensor means = pooled(gb, TENON_OP_AVERAGE_POOL, image, &p, false, TENON_INTS(INCLUDE_PADS, 1));
    return multiply(gb, means, number_like(gb, image, (double)p.kernel.at[0] * p.kernel.at[1] / divisor));
}

/* (self, kernel, stride, padding, ceil_mode, count_include_pad, divisor_override) */
tensor convert_average_pool(builder *gb, operation *op)
{
    tensor x = float_arg(gb, op, 0);
    tensor image = channels_last(gb, x);
    pool p = pool_args(gb, op);
    tensor y = pooled(gb, TENON_OP_AVERAGE_POOL, image, &p, int_arg(op, 4, 0),
                      TENON_INTS(INCLUDE_PADS, int_arg(op, 5, 1)));
    return channels_first(gb, is_given(op, 6) ? pool_with_divisor(gb, image, p, y, real_arg(op, 6, 1)) : y,
                          x);
}

/* Pools one axis of an image over windows that differ in size, by gathering each one's pixels. A short window
 * is filled up with a pixel that changes nothing: a zero past the end for a mean, else its own first. */
static tensor pooled_unevenly(builder *gb, tenon_op op, tensor image, int32_t axis, int32_t outputs)
{
    int64_t inputs = image->shape.dims[axis];
    int32_t widest = saturated((inputs + outputs - 1) / outputs + (inputs % outputs != 0));
    tenon_shape shape = checked_shape(gb, TENON_SHAPE(outputs, widest));
    void *data = NULL;
    spend(gb, tenon_shape_elements(&shape) >> 4);
    tensor windows = new_constant(gb, NULL, TENON_TYPE_INT32, shape, NULL, &data);
    int32_t *indices = data;
    bool averages = op == TENON_OP_AVERAGE_POOL;
    for (int64_t row = 0; row < outputs; row++) {
        int64_t start = row * inputs / outputs;
        int64_t end = ((row + 1) * inputs + outputs - 1) / outputs;
        for (int64_t i = start; i < start + widest; i++)
            *indices++ = (int32_t)(i < end ? i : averages ? inputs : start);
    }
    if (averages)
        image = emit(gb, NODE(PAD, TENON_INPUTS(image, INT32_VECTOR(gb, 0), INT32_VECTOR(gb, 1)),
                              TENON_WITH(TENON_INTS(AXES, axis))));
    tensor pixels = gather(gb, image, axis, windows);
    tensor result = emit(gb, (node_def){averages ? TENON_OP_REDUCE_SUM : TENON_OP_REDUCE_MAX,
                                        TENON_INPUTS(pixels), TENON_WITH(TENON_INTS(AXES, axis + 1))});
    if (!averages)
        return result;
    tensor is_pixel = binary(gb, TENON_OP_LESS, windows, integer_as(gb, inputs, TENON_TYPE_INT32));
    tensor counts = reduce(gb, TENON_OP_REDUCE_SUM, cast(gb, is_pixel, image->type), axis_range(1, 2), true);
    return divide(gb, result, axis == 1 ? insert_axis(gb, counts, 1) : counts);
}

tensor convert_adaptive_pool(builder *gb, operation *op)
{
    tensor x = float_arg(gb, op, 0);
    size_2d size = size_2d_arg(gb, op, 1, (size_2d){{0}});
    if (size.at[0] < 1 || size.at[1] < 1 || !tenon_elements(x))
        refuse(gb, "an empty input or output is not supported");
    require_rank(gb, x, 3, 4, "an operand");
    const int32_t *dims = &x->shape.dims[x->shape.rank - 2];
    if (dims[0] % size.at[0] || dims[1] % size.at[1]) {
        tensor rows = pooled_unevenly(gb, op->row->op, channels_last(gb, x), 1, size.at[0]);
        return channels_first(gb, pooled_unevenly(gb, op->row->op, rows, 2, size.at[1]), x);
    }
    size_2d kernel = {{dims[0] / size.at[0], dims[1] / size.at[1]}};
    pool p = {kernel, kernel, {0}};
    return channels_first(
        gb, pooled(gb, op->row->op, channels_last(gb, x), &p, false, TENON_INTS(DILATIONS, 1, 1)), x);
}

/* One axis of an upsampling. The factor places the samples, even where it gives no whole size. */
typedef struct resize_axis {
    int32_t input, output;
    double factor;
    bool is_whole;
} resize_axis;

static resize_axis resize_axis_arg(builder *gb, const operation *op, tensor image, int axis)
{
    int32_t input = image->shape.dims[1 + axis];
    if (!is_given(op, op->arg_count - 1)) {
        int32_t output = size_2d_arg(gb, op, 1, (size_2d){{0}}).at[axis];
        return (resize_axis){input, output, (double)output / input, true};
    }
    const slot *list = op->args[op->arg_count - 1];
    double factor = list->kind == SLOT_REALS ? tenon_fb_real_at(list->items, axis) : int_item(gb, list, axis);
    int32_t output = (int32_t)fmax(0, fmin(INT32_MAX, factor * input));
    return (resize_axis){input, output, factor, factor * input == output};
}

/* The exporter computes the output size in double and Tenon in float, so the scale may need a nudge. */
static float scale_giving_output(resize_axis s)
{
    float scale = (float)s.factor;
    for (int tries = 0; tries < 4; tries++) {
        double size = floorf((float)s.input * scale);
        if (size != s.output)
            scale = nextafterf(scale, size > s.output ? 0 : INFINITY);
    }
    return scale;
}

static tensor scales_of(builder *gb, const resize_axis axes[2], tenon_type type)
{
    const float scales[] = {scale_giving_output(axes[0]), scale_giving_output(axes[1])};
    const double factors[] = {axes[0].factor, axes[1].factor};
    if (type != TENON_TYPE_FLOAT64)
        return copy_constant(gb, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(2), NULL, scales);
    for (int i = 0; i < 2; i++)
        if (scales[i] != (float)factors[i])
            refuse(gb, "the factor %.17g gives another size in float32, so float64 cannot be resized by it",
                   factors[i]);
    return copy_constant(gb, NULL, type, TENON_SHAPE(2), NULL, factors);
}

static tensor resized(builder *gb, tensor image, const resize_axis axes[2], int32_t filter, int32_t origin)
{
    tensor sizes = NULL;
    tensor scales = NULL;
    if (origin != TENON_ORIGIN_HALF_PIXEL || (axes[0].is_whole && axes[1].is_whole))
        sizes = INT32_VECTOR(gb, axes[0].output, axes[1].output);
    else
        scales = scales_of(gb, axes, image->type);
    return emit(gb, NODE(RESIZE, TENON_INPUTS(image, sizes, scales),
                         TENON_WITH(TENON_INTS(AXES, 1, 2), TENON_INTS(FILTER, filter),
                                    TENON_INTS(ORIGIN, origin), TENON_INTS(ROUNDING, TENON_ROUNDING_FLOOR))));
}

/* ExecuTorch multiplies by a rounded reciprocal, which can land on the other side of a pixel's edge. */
static int32_t nearest_source(resize_axis s, int32_t index)
{
    return (int32_t)fmin(floorf((float)index * (float)(1 / s.factor)), s.input - 1);
}

static bool resize_picks_alike(resize_axis s)
{
    tenon_resize_axis axis = {s.input, s.output, (float)s.output / (float)s.input, true};
    for (int32_t i = 0; i < s.output; i++)
        if (floorf(tenon_resize_position(&axis, TENON_ORIGIN_ASYMMETRIC, i)) != (float)nearest_source(s, i))
            return false;
    return true;
}

static tensor gather_nearest(builder *gb, tensor image, int32_t axis, resize_axis s)
{
    void *data = NULL;
    tensor indices = new_constant(gb, NULL, TENON_TYPE_INT32, TENON_SHAPE(s.output), NULL, &data);
    for (int32_t i = 0; i < s.output; i++)
        ((int32_t *)data)[i] = nearest_source(s, i);
    return gather(gb, image, axis, indices);
}

static tensor nearest_resized(builder *gb, tensor image, const resize_axis axes[2])
{
    spend(gb, ((uint64_t)axes[0].output + (uint64_t)axes[1].output) >> 2);
    if (resize_picks_alike(axes[0]) && resize_picks_alike(axes[1]))
        return resized(gb, image, axes, TENON_FILTER_NEAREST, TENON_ORIGIN_ASYMMETRIC);
    return gather_nearest(gb, gather_nearest(gb, image, 2, axes[1]), 1, axes[0]);
}

/* (input, output_size, scale_factors), with align_corners before the last unless it is nearest. */
tensor convert_upsample(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    tensor image = channels_last(gb, x);
    int32_t filter = op->row->variant;
    resize_axis axes[2];
    for (int i = 0; i < 2; i++) {
        resize_axis s = resize_axis_arg(gb, op, image, i);
        if (s.input < 1 || s.output < 1)
            malformed(gb, "it resizes an axis from %d to %d", s.input, s.output);
        bool is_copied = filter == TENON_FILTER_LINEAR && s.output == s.input;
        axes[i] = is_copied ? (resize_axis){s.input, s.output, 1, true} : s;
    }
    if (filter == TENON_FILTER_NEAREST)
        return channels_first(gb, nearest_resized(gb, image, axes), x);
    int32_t origin = int_arg(op, 2, 0) ? TENON_ORIGIN_ALIGN_CORNERS : TENON_ORIGIN_HALF_PIXEL;
    return channels_first(gb, resized(gb, image, axes, filter, origin), x);
}

/* (input, grid, interpolation_mode, padding_mode, align_corners) */
tensor convert_grid_sample(builder *gb, operation *op)
{
    static const int32_t filters[] = {TENON_FILTER_LINEAR, TENON_FILTER_NEAREST, TENON_FILTER_CUBIC};
    static const int32_t borders[] = {TENON_BORDER_CONSTANT, TENON_BORDER_EDGE, TENON_BORDER_REFLECT};
    uint32_t filter = (uint32_t)int_arg(op, 2, 0);
    uint32_t border = (uint32_t)int_arg(op, 3, 0);
    if (filter >= COUNT_OF(filters) || border >= COUNT_OF(borders))
        refuse(gb, "interpolation_mode=%u with padding_mode=%u is not supported", filter, border);
    tensor x = tensor_arg(gb, op, 0);
    tensor image = channels_last(gb, x);
    int32_t origin = int_arg(op, 4, 0) ? TENON_ORIGIN_ALIGN_CORNERS : TENON_ORIGIN_HALF_PIXEL;
    tensor y = emit(gb, NODE(GRID_SAMPLE, TENON_INPUTS(image, tensor_arg(gb, op, 1)),
                             TENON_WITH(TENON_INTS(FILTER, filters[filter]),
                                        TENON_INTS(BORDER, borders[border]), TENON_INTS(ORIGIN, origin))));
    return channels_first(gb, y, x);
}
