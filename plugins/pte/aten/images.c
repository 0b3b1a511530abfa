/* Operators on images. PyTorch's are NCHW, so each goes between two transposes, which the optimiser cancels.
 */
#include <tenon/sdk/geometry.h>

#include "aten.h"

typedef struct two {
    int32_t at[2]; /* along the height and the width */
} two;

/* One number stands for both axes. */
static two two_arg(importer *im, const operation *op, size_t index, two absent)
{
    int_list list = ints_arg(im, op, index);
    if (list.count > 2)
        malformed(im, "argument %zu has %d numbers, for two axes", index, list.count);
    return list.count ? (two){{list.at[0], list.at[list.count > 1]}} : absent;
}

static value channels_last(importer *im, value x)
{
    require_rank(im, x, 3, 4);
    return PERMUTED(im, x->shape.rank == 3 ? unsqueezed(im, x, 0) : x, 0, 2, 3, 1);
}

/* `like` tells whether there was a batch axis. */
static value channels_first(importer *im, value y, value like)
{
    y = PERMUTED(im, y, 0, 3, 1, 2);
    return like->shape.rank == 3 ? reshaped(im, y, without_axis(y->shape, 0)) : y;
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
static two window_arg(importer *im, const operation *op, size_t index, int32_t neutral)
{
    two both = two_arg(im, op, index, (two){{neutral, neutral}});
    return op->args[CONV_INPUT]->declared.shape.rank == 3 ? (two){{neutral, both.at[1]}} : both;
}

/* From [C, O/groups, KH, KW]. */
static value transposed_weights(importer *im, value weights, int32_t groups)
{
    const int32_t *dims = weights->shape.dims;
    if (groups == 1)
        return PERMUTED(im, weights, 1, 2, 3, 0);
    if (groups < 1 || !dims[0] || dims[0] % groups) {
        malformed(im, "%d channels do not make %d groups", dims[0], groups);
        return weights;
    }
    value grouped = reshaped(im, weights, TENON_SHAPE(groups, dims[0] / groups, dims[1], dims[2], dims[3]));
    return reshaped(im, PERMUTED(im, grouped, 0, 2, 3, 4, 1),
                    TENON_SHAPE(saturated((int64_t)groups * dims[1]), dims[2], dims[3], dims[0] / groups));
}

static value convolved(importer *im, const operation *op, value x, value weights)
{
    value bias = tensor_arg(im, op, CONV_BIAS);
    two strides = window_arg(im, op, CONV_STRIDE, 1);
    two dilations = window_arg(im, op, CONV_DILATION, 1);
    two padding = window_arg(im, op, CONV_PADDING, 0);
    two output_padding = window_arg(im, op, CONV_OUTPUT_PADDING, 0);
    int32_t groups = int_arg(op, CONV_GROUPS, 1);
    const tenon_attr attrs[] = {LIST(STRIDES, strides.at, 2), LIST(DILATIONS, dilations.at, 2),
                                TENON_INTS(PADS, padding.at[0], padding.at[1], padding.at[0], padding.at[1]),
                                LIST(GROUPS, &groups, 1), LIST(OUTPUT_PADS, output_padding.at, 2)};
    if (int_arg(op, CONV_TRANSPOSED, 0))
        return step(im, NODE(TRANSPOSE_CONV, TENON_INPUTS(x, transposed_weights(im, weights, groups), bias),
                             attrs, 5));
    if (groups > 1 && groups == x->shape.dims[3] && weights->shape.dims[1] == 1)
        return step(im,
                    NODE(DEPTHWISE_CONV, TENON_INPUTS(x, PERMUTED(im, weights, 1, 2, 3, 0), bias), attrs, 3));
    return step(im, NODE(CONV, TENON_INPUTS(x, PERMUTED(im, weights, 0, 2, 3, 1), bias), attrs, 4));
}

value convert_convolution(importer *im, operation *op)
{
    value x = tensor_arg(im, op, CONV_INPUT);
    value weights = tensor_arg(im, op, CONV_WEIGHT);
    if (x->shape.rank == 5)
        refuse(im, "convolutions over three axes are not supported");
    bool is_line = x->shape.rank == 3;
    if (is_line) {
        x = unsqueezed(im, x, 2);
        weights = unsqueezed(im, weights, 2);
    }
    if (!require_rank(im, x, 4, 4) || !require_rank(im, weights, 4, 4))
        return x;
    value y = convolved(im, op, channels_last(im, x), weights);
    y = clamped(im, y, real_arg(op, CONV_MIN, -INFINITY), real_arg(op, CONV_MAX, INFINITY));
    y = channels_first(im, y, x);
    return is_line ? reshaped(im, y, without_axis(y->shape, 2)) : y;
}

typedef struct pool {
    two kernel, strides;
    int32_t pads[4];
} pool;

static pool pool_args(importer *im, const operation *op)
{
    two kernel = two_arg(im, op, 1, (two){{0}});
    two padding = two_arg(im, op, 3, (two){{0}});
    return (pool){
        kernel, two_arg(im, op, 2, kernel), {padding.at[0], padding.at[1], padding.at[0], padding.at[1]}};
}

static value pooled(importer *im, tenon_op op, value x, const pool *p, bool ceil_mode, tenon_attr other)
{
    return step(im, (recipe){op, &x, 1,
                             TENON_WITH(LIST(KERNEL, p->kernel.at, 2), LIST(STRIDES, p->strides.at, 2),
                                        LIST(PADS, p->pads, 4), TENON_INTS(CEIL_MODE, ceil_mode), other)});
}

/* (self, kernel, stride, padding, dilation, ceil_mode) */
value convert_max_pool(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    pool p = pool_args(im, op);
    two dilations = two_arg(im, op, 4, (two){{1, 1}});
    value y = pooled(im, TENON_OP_MAX_POOL, channels_last(im, x), &p, int_arg(op, 5, 0),
                     LIST(DILATIONS, dilations.at, 2));
    return channels_first(im, y, x);
}

/* Pads the image until each of the windows in `sized` is whole, so that their means share one divisor. */
static value summed_and_divided(importer *im, value image, pool p, value sized, double divisor)
{
    for (int i = 0; i < 2 && healthy(im); i++) {
        int64_t reach = (int64_t)(sized->shape.dims[1 + i] - 1) * p.strides.at[i] + p.kernel.at[i];
        int64_t missing = reach - p.pads[i] - image->shape.dims[1 + i];
        p.pads[2 + i] = missing > 0 ? saturated(missing) : 0;
    }
    value means = pooled(im, TENON_OP_AVERAGE_POOL, image, &p, false, TENON_INTS(INCLUDE_PADS, 1));
    return combine(im, TENON_OP_MUL, means,
                   real_like(im, image, (double)p.kernel.at[0] * p.kernel.at[1] / divisor));
}

/* (self, kernel, stride, padding, ceil_mode, count_include_pad, divisor_override) */
value convert_average_pool(importer *im, operation *op)
{
    value x = float_arg(im, op, 0);
    value image = channels_last(im, x);
    pool p = pool_args(im, op);
    value y = pooled(im, TENON_OP_AVERAGE_POOL, image, &p, int_arg(op, 4, 0),
                     TENON_INTS(INCLUDE_PADS, int_arg(op, 5, 1)));
    return channels_first(im, is_given(op, 6) ? summed_and_divided(im, image, p, y, real_arg(op, 6, 1)) : y,
                          x);
}

/* Pools one axis of an image over windows that differ in size, by gathering each one's pixels. A short window
 * is filled up with a pixel that changes nothing: a zero past the end for a mean, else its own first. */
static value pooled_unevenly(importer *im, tenon_op op, value image, int32_t axis, int32_t outputs)
{
    int64_t inputs = image->shape.dims[axis];
    int32_t widest = saturated((inputs + outputs - 1) / outputs + (inputs % outputs != 0));
    tenon_shape shape = checked_shape(im, TENON_SHAPE(outputs, widest));
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, NULL, TENON_TYPE_INT32, shape, NULL);
    void *data = NULL;
    spend(im, tenon_shape_elements(&shape) >> 4);
    value windows = add_tensor(im, &spec, &data);
    int32_t *indices = data;
    bool averages = op == TENON_OP_AVERAGE_POOL;
    for (int64_t row = 0; indices && row < outputs; row++) {
        int64_t start = row * inputs / outputs;
        int64_t end = ((row + 1) * inputs + outputs - 1) / outputs;
        for (int64_t i = start; i < start + widest; i++)
            *indices++ = (int32_t)(i < end ? i : averages ? inputs : start);
    }
    if (averages)
        image = step(im, NODE(PAD, TENON_INPUTS(image, VECTOR(im, 0), VECTOR(im, 1)),
                              TENON_WITH(TENON_INTS(AXES, axis))));
    value pixels = step(im, NODE(GATHER, TENON_INPUTS(image, windows), TENON_WITH(TENON_INTS(AXIS, axis))));
    value result = step(im, (recipe){averages ? TENON_OP_REDUCE_SUM : TENON_OP_REDUCE_MAX,
                                     TENON_INPUTS(pixels), TENON_WITH(TENON_INTS(AXES, axis + 1))});
    if (!averages)
        return result;
    value is_pixel = combine(im, TENON_OP_LESS, windows, integer_as(im, inputs, TENON_TYPE_INT32));
    value counts = step(im, NODE(REDUCE_SUM, TENON_INPUTS(cast(im, is_pixel, image->type)),
                                 TENON_WITH(TENON_INTS(AXES, 1), TENON_INTS(KEEP_DIMS, 1))));
    return combine(im, TENON_OP_DIV, result, axis == 1 ? unsqueezed(im, counts, 1) : counts);
}

value convert_adaptive_pool(importer *im, operation *op)
{
    value x = float_arg(im, op, 0);
    two size = two_arg(im, op, 1, (two){{0}});
    if (size.at[0] < 1 || size.at[1] < 1 || !tenon_elements(x))
        refuse(im, "an empty input or output is not supported");
    if (!require_rank(im, x, 3, 4) || size.at[0] < 1 || size.at[1] < 1)
        return x;
    const int32_t *dims = &x->shape.dims[x->shape.rank - 2];
    if (dims[0] % size.at[0] || dims[1] % size.at[1]) {
        value rows = pooled_unevenly(im, op->row->op, channels_last(im, x), 1, size.at[0]);
        return channels_first(im, pooled_unevenly(im, op->row->op, rows, 2, size.at[1]), x);
    }
    two kernel = {{dims[0] / size.at[0], dims[1] / size.at[1]}};
    pool p = {kernel, kernel, {0}};
    return channels_first(
        im, pooled(im, op->row->op, channels_last(im, x), &p, false, TENON_INTS(DILATIONS, 1, 1)), x);
}

/* One axis of an upsampling. The factor places the samples, even where it gives no whole size. */
typedef struct stretch {
    int32_t input, output;
    double factor;
    bool is_whole;
} stretch;

static stretch stretch_arg(importer *im, const operation *op, value image, int axis)
{
    int32_t input = image->shape.dims[1 + axis];
    if (!is_given(op, op->arg_count - 1)) {
        int32_t output = two_arg(im, op, 1, (two){{0}}).at[axis];
        return (stretch){input, output, (double)output / input, true};
    }
    const slot *list = op->args[op->arg_count - 1];
    double factor = list->kind == SLOT_REALS ? tenon_fb_real_at(list->items, axis) : int_item(im, list, axis);
    int32_t output = (int32_t)fmax(0, fmin(INT32_MAX, factor * input));
    return (stretch){input, output, factor, factor * input == output};
}

/* The exporter sizes the result in double and the graph in float, so this may be a neighbour of the factor.
 */
static float scale_giving_output(stretch s)
{
    float scale = (float)s.factor;
    for (int tries = 0; tries < 4; tries++) {
        double size = floorf((float)s.input * scale);
        if (size != s.output)
            scale = nextafterf(scale, size > s.output ? 0 : INFINITY);
    }
    return scale;
}

static value scales_of(importer *im, const stretch axes[2], tenon_type type)
{
    const float scales[] = {scale_giving_output(axes[0]), scale_giving_output(axes[1])};
    const double factors[] = {axes[0].factor, axes[1].factor};
    if (type != TENON_TYPE_FLOAT64)
        return constant(im, TENON_TYPE_FLOAT32, TENON_SHAPE(2), scales);
    for (int i = 0; i < 2; i++)
        if (scales[i] != (float)factors[i])
            refuse(im, "the factor %.17g gives another size in float32, so float64 cannot be resized by it",
                   factors[i]);
    return constant(im, type, TENON_SHAPE(2), factors);
}

static value resized(importer *im, value image, const stretch axes[2], int32_t filter, int32_t origin)
{
    value sizes = NULL;
    value scales = NULL;
    if (origin != TENON_ORIGIN_HALF_PIXEL || (axes[0].is_whole && axes[1].is_whole))
        sizes = VECTOR(im, axes[0].output, axes[1].output);
    else
        scales = scales_of(im, axes, image->type);
    return step(im, NODE(RESIZE, TENON_INPUTS(image, sizes, scales),
                         TENON_WITH(TENON_INTS(AXES, 1, 2), TENON_INTS(FILTER, filter),
                                    TENON_INTS(ORIGIN, origin), TENON_INTS(ROUNDING, TENON_ROUNDING_FLOOR))));
}

/* ExecuTorch multiplies by a rounded reciprocal, which can land on the other side of a pixel's edge. */
static int32_t nearest_source(stretch s, int32_t index)
{
    return (int32_t)fmin(floorf((float)index * (float)(1 / s.factor)), s.input - 1);
}

static bool resize_picks_alike(stretch s)
{
    tenon_resize_axis axis = {s.input, s.output, (float)s.output / (float)s.input, true};
    for (int32_t i = 0; i < s.output; i++)
        if (floorf(tenon_resize_position(&axis, TENON_ORIGIN_ASYMMETRIC, i)) != (float)nearest_source(s, i))
            return false;
    return true;
}

static value picked(importer *im, value image, int32_t axis, stretch s)
{
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, NULL, TENON_TYPE_INT32, TENON_SHAPE(s.output), NULL);
    void *data = NULL;
    value indices = add_tensor(im, &spec, &data);
    for (int32_t i = 0; data && i < s.output; i++)
        ((int32_t *)data)[i] = nearest_source(s, i);
    return step(im, NODE(GATHER, TENON_INPUTS(image, indices), TENON_WITH(TENON_INTS(AXIS, axis))));
}

static value nearest_resized(importer *im, value image, const stretch axes[2])
{
    if (!spend(im, ((uint64_t)axes[0].output + (uint64_t)axes[1].output) >> 2))
        return stand_in();
    if (resize_picks_alike(axes[0]) && resize_picks_alike(axes[1]))
        return resized(im, image, axes, TENON_FILTER_NEAREST, TENON_ORIGIN_ASYMMETRIC);
    return picked(im, picked(im, image, 2, axes[1]), 1, axes[0]);
}

/* (input, output_size, scale_factors), with align_corners before the last unless it is nearest. */
value convert_upsample(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value image = channels_last(im, x);
    int32_t filter = op->row->variant;
    stretch axes[2];
    for (int i = 0; i < 2; i++) {
        stretch s = stretch_arg(im, op, image, i);
        if (s.input < 1 || s.output < 1)
            malformed(im, "it resizes an axis from %d to %d", s.input, s.output);
        bool is_copied = filter == TENON_FILTER_LINEAR && s.output == s.input;
        axes[i] = is_copied ? (stretch){s.input, s.output, 1, true} : s;
    }
    if (!healthy(im))
        return x;
    if (filter == TENON_FILTER_NEAREST)
        return channels_first(im, nearest_resized(im, image, axes), x);
    int32_t origin = int_arg(op, 2, 0) ? TENON_ORIGIN_ALIGN_CORNERS : TENON_ORIGIN_HALF_PIXEL;
    return channels_first(im, resized(im, image, axes, filter, origin), x);
}

/* (input, grid, interpolation_mode, padding_mode, align_corners) */
value convert_grid_sample(importer *im, operation *op)
{
    static const int32_t filters[] = {TENON_FILTER_LINEAR, TENON_FILTER_NEAREST, TENON_FILTER_CUBIC};
    static const int32_t borders[] = {TENON_BORDER_CONSTANT, TENON_BORDER_EDGE, TENON_BORDER_REFLECT};
    uint32_t filter = (uint32_t)int_arg(op, 2, 0);
    uint32_t border = (uint32_t)int_arg(op, 3, 0);
    if (filter >= COUNT_OF(filters) || border >= COUNT_OF(borders)) {
        refuse(im, "interpolation_mode=%u with padding_mode=%u is not supported", filter, border);
        return stand_in();
    }
    value x = tensor_arg(im, op, 0);
    value image = channels_last(im, x);
    int32_t origin = int_arg(op, 4, 0) ? TENON_ORIGIN_ALIGN_CORNERS : TENON_ORIGIN_HALF_PIXEL;
    value y = step(im, NODE(GRID_SAMPLE, TENON_INPUTS(image, tensor_arg(im, op, 1)),
                            TENON_WITH(TENON_INTS(FILTER, filters[filter]),
                                       TENON_INTS(BORDER, borders[border]), TENON_INTS(ORIGIN, origin))));
    return channels_first(im, y, x);
}
