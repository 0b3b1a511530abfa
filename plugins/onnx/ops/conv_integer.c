/* ConvInteger, whose sums are exact: a product of 8-bit matrices with one row for each window. */
#include "window.h"

/* float32 holds integers up to 2^24: this many products of 255 by 255, and of 255 by 16. */
enum { MAX_FLOAT_TAPS = 258, MAX_SPLIT_TAPS = 4112 };
enum { MAX_KERNEL_SIZE = 1 << 14 }; /* along one axis, where each tap costs a node */

static tensor float_sums(importer *im, tensor x, tensor weights)
{
    return cast(im, convolve(im, x, weights, NULL, NULL, false), TENON_TYPE_INT32);
}

/* A channel of its own would make a matrix of one column, so it is summed in float32. The weights of a large
 * kernel are split into two hexadecimal digits to keep that exact. */
static tensor depthwise_sums(importer *im, tensor x, tensor weights, tensor x_zero, tensor weight_zero,
                             size_t taps)
{
    x = subtract(im, to_float(im, x), to_float(im, x_zero));
    weights = to_float(im, weights);
    if (weight_zero)
        weights = subtract(im, weights, along_axis(im, to_float(im, weight_zero), 0, weights->shape.rank));
    if (taps <= MAX_FLOAT_TAPS)
        return float_sums(im, x, weights);
    tensor high = unary(im, TENON_OP_FLOOR, scaled(im, weights, 1.0F / 16));
    tensor low = subtract(im, weights, scaled(im, high, 16));
    return add(im, scaled(im, float_sums(im, x, high), 16), float_sums(im, x, low));
}

static int64_t reach_of(const window *w, tensor filters, int axis)
{
    return (int64_t)(filters->shape.dims[1 + axis] - 1) * w->dilations.at[axis] + 1;
}

static void check_window(importer *im, const window *w, tensor image, tensor filters)
{
    for (int axis = 0; axis < 2; axis++) {
        int32_t before = w->pads.at[axis];
        int32_t after = w->pads.at[2 + axis];
        int64_t size = image->shape.dims[1 + axis];
        if (w->strides.at[axis] < 1 || w->dilations.at[axis] < 1 || before < 0 || after < 0)
            malformed(im, "strides and dilations must be positive, and pads must not be negative");
        if (w->padding == TENON_PADDING_EXPLICIT && size >= 0 &&
            size + before + after < reach_of(w, filters, axis))
            malformed(im, "the window does not fit the input's %s", axis ? "width" : "height");
        if (filters->shape.dims[1 + axis] > MAX_KERNEL_SIZE)
            refuse(im, "a kernel longer than %d is not supported", MAX_KERNEL_SIZE);
    }
}

static tensor padded(importer *im, const window *w, tensor image, tensor filters, tensor zero)
{
    const int32_t *pads = w->pads.at;
    if (w->padding == TENON_PADDING_EXPLICIT && !(pads[0] | pads[1] | pads[2] | pads[3]))
        return image;
    tensor before = VECTOR(im, pads[0], pads[1]);
    tensor after = VECTOR(im, pads[2], pads[3]);
    if (w->padding != TENON_PADDING_EXPLICIT) {
        /* The last window starts on the last multiple of the stride. */
        tensor past_start = binary(im, TENON_OP_MOD, subtract(im, dims_of(im, image, 1, 3), integer(im, 1)),
                                   VECTOR(im, w->strides.at[0], w->strides.at[1]));
        tensor overhang =
            subtract(im, VECTOR(im, reach_of(w, filters, 0) - 1, reach_of(w, filters, 1) - 1), past_start);
        tensor total = binary(im, TENON_OP_MAXIMUM, overhang, integer(im, 0));
        tensor half = divide(im, total, integer(im, 2));
        before = w->padding == TENON_PADDING_SAME_UPPER ? half : subtract(im, total, half);
        after = subtract(im, total, before);
    }
    return emit(im, TENON_OP_PAD, TENON_INPUTS(image, before, after, zero),
                TENON_WITH(TENON_INTS(AXES, 1, 2)));
}

/* Lays the pixels under the taps of one axis side by side, along the channels. */
static tensor unfolded(importer *im, const window *w, tensor image, tensor filters, int axis)
{
    int32_t taps = filters->shape.dims[1 + axis];
    if (taps == 1 && w->strides.at[axis] == 1)
        return image;
    tensor stride = VECTOR(im, w->strides.at[axis]);
    tensor *parts = reserve(im, (size_t)taps, sizeof *parts);
    for (int32_t tap = 0; tap < taps; tap++) {
        int64_t start = (int64_t)tap * w->dilations.at[axis];
        int64_t end = tap + 1 < taps ? start + 1 - reach_of(w, filters, axis) : INT64_MAX;
        parts[tap] = emit(im, TENON_OP_SLICE, TENON_INPUTS(image, VECTOR(im, start), VECTOR(im, end), stride),
                          TENON_WITH(TENON_INTS(AXES, 1 + axis)));
    }
    return taps == 1 ? parts[0] : concat(im, 3, parts, (uint32_t)taps);
}

/* Backends pack only constant weights. */
static tensor folded(importer *im, tensor x)
{
    folds(im, x);
    return x;
}

static tensor window_products(importer *im, tensor x, tensor weights, tensor x_zero, tensor weight_zero)
{
    window w = read_window(im, x);
    int32_t groups = read_groups(im);
    tensor image = to_image(im, x, false);
    tensor filters = arrange(im, weights, LAYOUT_CONV, groups);
    check_window(im, &w, image, filters);
    const int32_t *dims = filters->shape.dims;
    int64_t channels = (int64_t)dims[3] * groups;
    if (image->shape.dims[3] >= 0 && image->shape.dims[3] != channels)
        malformed(im, "the input has %d channels, but the weights take %lld", image->shape.dims[3],
                  (long long)channels);
    int64_t taps = (int64_t)dims[1] * dims[2];
    int64_t depth = taps * dims[3];
    int64_t columns = dims[0] / groups;

    image = padded(im, &w, image, filters, x_zero);
    tensor windows = unfolded(im, &w, unfolded(im, &w, image, filters, 1), filters, 0);
    if (groups > 1)
        windows = reshape_keeping(im, windows, VECTOR(im, 0, 0, 0, taps, channels));
    tensor matrix = folded(im, reshape(im, filters, VECTOR(im, dims[0], depth)));
    if (weight_zero)
        weight_zero = binary(im, TENON_OP_EXPAND, weight_zero, VECTOR(im, dims[0]));
    tensor *sums = reserve(im, (size_t)groups, sizeof *sums);
    for (int64_t group = 0; group < groups; group++) {
        tensor rows = windows;
        tensor own = matrix;
        int64_t first = group * columns;
        if (groups > 1) {
            rows = slice_at(im, windows, 4, group * dims[3], (group + 1) * dims[3]);
            rows = reshape_keeping(im, rows, VECTOR(im, 0, 0, 0, depth));
            own = slice_at(im, matrix, 0, first, first + columns);
        }
        tensor zero = weight_zero ? folded(im, slice_at(im, weight_zero, 0, first, first + columns)) : NULL;
        sums[group] =
            emit_as(im, &(storage){.type = TENON_TYPE_INT32}, TENON_OP_MATMUL_INTEGER,
                    TENON_INPUTS(rows, folded(im, TRANSPOSE(im, own, 1, 0)), x_zero, zero), TENON_PLAIN);
    }
    return from_image(im, groups > 1 ? concat(im, 3, sums, (uint32_t)groups) : sums[0], x->shape.rank, false);
}

static tensor convert_conv_integer(importer *im)
{
    tensor x = input(im, 0);
    tensor weights = input(im, 1);
    tensor x_zero = optional_input(im, 2);
    tensor weight_zero = optional_input(im, 3);
    expect_rank(im, x, 3, 4, "the input");
    check_kernel(im, x, weights);
    if (tenon_type_bytes(x->type) != 1 || tenon_type_bytes(weights->type) != 1)
        malformed(im, "the input and the weights must be 8-bit integers");
    if (x_zero)
        x_zero = folded(im, as_scalar(im, x_zero));
    const tenon_shape *shape = &weights->shape;
    size_t taps = tenon_shape_is_known(shape) ? tenon_shape_product(shape, 2, shape->rank) : SIZE_MAX;
    if (read_groups(im) > 1 && shape->dims[1] == 1 && taps <= MAX_SPLIT_TAPS)
        return depthwise_sums(im, x, weights, x_zero, weight_zero, taps);
    return window_products(im, x, weights, x_zero, weight_zero);
}

const converter conv_integer_converters[] = {
    {"ConvInteger", convert_conv_integer, 0, 0},
    {0},
};
