/* Convolutions and pools over one or two axes. One axis is the width of an image that is one row high. */
#include "window.h"

#define WINDOW_ATTRS(of)                                                                                     \
    LIST_ATTR(STRIDES, (of).strides), LIST_ATTR(DILATIONS, (of).dilations), LIST_ATTR(PADS, (of).pads),      \
        TENON_INTS(PADDING, (of).padding)

/* An attribute with `sides` numbers for each axis, as one with that many for height and width. */
static int_list spatial_attribute(importer *im, const char *name, int32_t axes, uint32_t sides,
                                  int32_t absent)
{
    int_list given = list_attribute(im, name);
    if (given.count && given.count != sides * (uint32_t)axes)
        malformed(im, "attribute \"%s\" has %u numbers, not %u", name, given.count, sides * (uint32_t)axes);
    if (given.count && axes == 2)
        return given;
    int_list result = {2 * sides, {absent, absent, absent, absent}};
    for (uint32_t i = 0; i < given.count; i++)
        result.at[2 * i + 1] = given.at[i];
    return result;
}

window read_window(importer *im, tensor x)
{
    enum { NOTSET, SAME_UPPER, SAME_LOWER, VALID };
    expect_rank(im, x, 3, 4, "the input");
    window result = {.axes = x->shape.rank - 2};
    result.strides = spatial_attribute(im, "strides", result.axes, 1, 1);
    result.dilations = spatial_attribute(im, "dilations", result.axes, 1, 1);
    result.pads = spatial_attribute(im, "pads", result.axes, 2, 0);
    int automatic = choice_attribute(im, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
    for (uint32_t i = 0; i < result.pads.count; i++)
        if (automatic != NOTSET && result.pads.at[i])
            malformed(im, "\"pads\" and \"auto_pad\" exclude each other");
    result.padding = automatic == SAME_UPPER   ? TENON_PADDING_SAME_UPPER
                     : automatic == SAME_LOWER ? TENON_PADDING_SAME_LOWER
                                               : TENON_PADDING_EXPLICIT;
    return result;
}

void check_kernel(importer *im, tensor x, tensor weights)
{
    if (rank_of(im, weights) != x->shape.rank)
        malformed(im, "the weights have %d axes, but the input has %d", weights->shape.rank, x->shape.rank);
    int_list stated = list_attribute(im, "kernel_shape");
    if (stated.count && (stated.count != (uint32_t)x->shape.rank - 2 ||
                         memcmp(stated.at, weights->shape.dims + 2, stated.count * sizeof *stated.at) != 0))
        malformed(im, "\"kernel_shape\" differs from the shape of the weights");
}

int32_t read_groups(importer *im)
{
    return has_attribute(im, "group") ? count_attribute(im, "group") : 1;
}

tensor convolve(importer *im, tensor x, tensor weights, tensor bias, const storage *as, bool channels_last)
{
    window w = read_window(im, x);
    check_kernel(im, x, weights);
    int32_t groups = read_groups(im);
    bool depthwise = groups > 1 && weights->shape.dims[1] == 1;
    tensor image = to_image(im, x, channels_last);
    if (depthwise && image->shape.dims[3] >= 0 && image->shape.dims[3] != groups)
        malformed(im, "the input has %d channels, but the weights take %d", image->shape.dims[3], groups);
    tensor filters = arrange(im, weights, depthwise ? LAYOUT_DEPTHWISE : LAYOUT_CONV, groups);
    tensor y = depthwise ? emit_as(im, as, TENON_OP_DEPTHWISE_CONV, TENON_INPUTS(image, filters, bias),
                                   TENON_WITH(WINDOW_ATTRS(w)))
                         : emit_as(im, as, TENON_OP_CONV, TENON_INPUTS(image, filters, bias),
                                   TENON_WITH(WINDOW_ATTRS(w), TENON_INTS(GROUPS, groups)));
    return from_image(im, y, x->shape.rank, channels_last);
}

static tensor convert_conv(importer *im)
{
    return convolve(im, input(im, 0), input(im, 1), optional_input(im, 2), NULL, false);
}

static tensor convert_fused_conv(importer *im)
{
    float parameters[2] = {0};
    tensor given = constant_attribute(im, "activation_params");
    size_t count = 0;
    for (; given && count < 2 && count < tenon_elements(given); count++)
        parameters[count] = tenon_constant_real(given, count);
    return fused_activation(im, add(im, convert_conv(im), optional_input(im, 3)), parameters, count);
}

/* The height and width that "output_shape" asks for, or NULL. Some exporters list batch and channels too. */
static tensor read_output_size(importer *im, int32_t axes)
{
    int_list size = list_attribute(im, "output_shape");
    if (!size.count)
        return NULL;
    if (size.count != (uint32_t)axes && size.count != (uint32_t)axes + 2)
        malformed(im, "\"output_shape\" has %u numbers, not %d", size.count, axes);
    return VECTOR(im, axes == 2 ? size.at[size.count - 2] : 1, size.at[size.count - 1]);
}

/* SAME only ever crops, as in ONNX's shape inference and ONNX Runtime: a kernel that is smaller than its
 * stride gives less than the input's size times the stride. */
static void crop_to_same(importer *im, window *w, tensor filters, const int_list *extra)
{
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = (int64_t)(filters->shape.dims[1 + axis] - 1) * w->dilations.at[axis] + 1;
        int64_t excess = reach + extra->at[axis] - w->strides.at[axis];
        if (excess > INT32_MAX)
            give_up(im, TENON_ERROR_LIMIT, "the kernel reaches over more than %d pixels", INT32_MAX);
        int32_t total = excess > 0 ? (int32_t)excess : 0;
        w->pads.at[axis] = w->padding == TENON_PADDING_SAME_UPPER ? total / 2 : total - total / 2;
        w->pads.at[2 + axis] = total - w->pads.at[axis];
    }
    w->padding = TENON_PADDING_EXPLICIT;
}

static tensor convert_conv_transpose(importer *im)
{
    tensor x = input(im, 0);
    tensor weights = input(im, 1);
    window w = read_window(im, x);
    check_kernel(im, x, weights);
    int32_t groups = read_groups(im);
    int_list extra = spatial_attribute(im, "output_padding", w.axes, 1, 0);
    tensor size = read_output_size(im, w.axes);
    /* The size then decides the pads, and an odd one goes to the start. */
    if (size && w.padding == TENON_PADDING_EXPLICIT) {
        w.padding = TENON_PADDING_SAME_LOWER;
        w.pads = (int_list){4, {0}};
    }
    tensor image = to_image(im, x, false);
    tensor filters = arrange(im, weights, LAYOUT_TRANSPOSE_CONV, groups);
    if (!size && w.padding != TENON_PADDING_EXPLICIT)
        crop_to_same(im, &w, filters, &extra);
    tensor y = emit(im, TENON_OP_TRANSPOSE_CONV, TENON_INPUTS(image, filters, optional_input(im, 2), size),
                    TENON_WITH(WINDOW_ATTRS(w), LIST_ATTR(OUTPUT_PADS, extra), TENON_INTS(GROUPS, groups)));
    return from_image(im, y, x->shape.rank, false);
}

static int_list read_kernel(importer *im, int32_t axes)
{
    if (!list_attribute(im, "kernel_shape").count)
        malformed(im, "attribute \"kernel_shape\" is missing");
    return spatial_attribute(im, "kernel_shape", axes, 1, 1);
}

static tensor slide(importer *im, tenon_op op, tensor x, const storage *as, bool channels_last,
                    bool count_pads)
{
    window w = read_window(im, x);
    int_list kernel = read_kernel(im, w.axes);
    const tenon_attr attrs[] = {WINDOW_ATTRS(w), LIST_ATTR(KERNEL, kernel),
                                TENON_INTS(CEIL_MODE, flag_attribute(im, "ceil_mode", false)),
                                TENON_INTS(INCLUDE_PADS, 1)};
    uint32_t count = sizeof attrs / sizeof *attrs - !count_pads;
    tensor y = emit_as(im, as, op, TENON_INPUTS(to_image(im, x, channels_last)), attrs, count);
    return from_image(im, y, x->shape.rank, channels_last);
}

tensor pool(importer *im, tenon_op op, tensor x, const storage *as, bool channels_last)
{
    bool count_pads = op == TENON_OP_AVERAGE_POOL && flag_attribute(im, "count_include_pad", false);
    return slide(im, op, x, as, channels_last, count_pads);
}

static tensor convert_pool(importer *im)
{
    if (variant(im) == TENON_OP_MAX_POOL)
        skip_attribute(im, "storage_order"); /* of the indices, which are refused if they are used */
    return pool(im, (tenon_op)variant(im), input(im, 0), NULL, false);
}

tensor global_pool(importer *im, tenon_op op, tensor x, const storage *as, bool channels_last)
{
    expect_rank(im, x, 3, TENON_MAX_RANK, "the input");
    int32_t rank = x->shape.rank;
    bool wrap = rank == 4 && !channels_last;
    int_list axes = wrap || channels_last ? axis_range(1, rank - 1) : axis_range(2, rank);
    tensor y = emit_as(im, as, op, TENON_INPUTS(wrap ? to_image(im, x, false) : x),
                       TENON_WITH(LIST_ATTR(AXES, axes), TENON_INTS(KEEP_DIMS, 1)));
    return wrap ? from_image(im, y, rank, false) : y;
}

static tensor convert_global_pool(importer *im)
{
    return global_pool(im, (tenon_op)variant(im), input(im, 0), NULL, false);
}

static tensor convert_lp_pool(importer *im)
{
    tensor x = input(im, 0);
    double p = has_attribute(im, "p") ? count_attribute(im, "p") : 2;
    tensor powers = binary(im, TENON_OP_POW, unary(im, TENON_OP_ABS, x), number(im, x->type, p));
    tensor sums;
    if (variant(im) == TENON_OP_REDUCE_SUM) {
        sums = global_pool(im, TENON_OP_REDUCE_SUM, powers, NULL, false);
    } else {
        expect_attribute(im, "ceil_mode", 0);
        tensor means = slide(im, TENON_OP_AVERAGE_POOL, powers, NULL, false, true);
        int_list kernel = read_kernel(im, x->shape.rank - 2);
        sums = scaled(im, means, (double)kernel.at[0] * kernel.at[1]);
    }
    return binary(im, TENON_OP_POW, sums, number(im, x->type, 1 / p));
}

const converter window_converters[] = {
    {"AveragePool", convert_pool, TENON_OP_AVERAGE_POOL, 0},
    {"Conv", convert_conv, 0, 0},
    {"ConvTranspose", convert_conv_transpose, 0, 0},
    {"GlobalAveragePool", convert_global_pool, TENON_OP_REDUCE_MEAN, 0},
    {"GlobalLpPool", convert_lp_pool, TENON_OP_REDUCE_SUM, 0},
    {"GlobalMaxPool", convert_global_pool, TENON_OP_REDUCE_MAX, 0},
    {"LpPool", convert_lp_pool, TENON_OP_AVERAGE_POOL, 0},
    {"MaxPool", convert_pool, TENON_OP_MAX_POOL, KEEPS_QUANT},
    {"com.microsoft.FusedConv", convert_fused_conv, 0, 0},
    {0},
};
