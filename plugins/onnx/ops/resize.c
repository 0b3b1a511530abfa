/* Resampling. */
#include "../convert.h"

typedef struct resampling {
    tensor sizes;
    tensor scales;
    int_list axes;
    int32_t filter;
    int32_t origin;
    int32_t rounding;
    int32_t aspect;
    float cubic_a;
    bool exclude_outside;
} resampling;

/* Whether the axis is known to change. */
static bool is_resized(importer *im, tensor x, const resampling *how, int32_t axis)
{
    tensor given = how->sizes ? how->sizes : how->scales;
    if (!folds(im, given) || tenon_elements(given) != how->axes.count)
        return false;
    for (uint32_t i = 0; i < how->axes.count; i++)
        if (how->axes.at[i] == axis)
            return how->sizes
                       ? x->shape.dims[axis] >= 0 && tenon_constant_int(given, i) != x->shape.dims[axis]
                       : tenon_constant_real(given, i) != 1;
    return false;
}

/* Whether constant scales are all 1, or surely change some size. */
static bool scales_are_decisive(importer *im, tensor x, tensor scales, int_list axes)
{
    if (!folds(im, scales))
        return false;
    if (tenon_elements(scales) != axes.count)
        return true; /* the core refuses them */
    bool all_one = true;
    for (uint32_t i = 0; i < axes.count; i++) {
        float scale = tenon_constant_real(scales, i);
        float size = fmaxf(1, (float)x->shape.dims[axis_within(im, axes.at[i], x->shape.rank)]);
        if (floorf(size * scale) != size)
            return true;
        all_one = all_one && scale == 1;
    }
    return all_one;
}

/* Scales that change no size become 1, since ONNX Runtime then copies. */
static tensor effective_scales(importer *im, tensor x, tensor scales, int_list axes)
{
    int32_t rank = rank_of(im, x);
    if (!axes.count)
        axes = axis_range(0, rank);
    if (scales_are_decisive(im, x, scales, axes))
        return scales;
    tensor sizes = cast(im, sizes_along(im, x, axes), scales->type);
    tensor stays = binary(im, TENON_OP_EQUAL, unary(im, TENON_OP_FLOOR, multiply(im, sizes, scales)), sizes);
    return choose(im, reduce(im, TENON_OP_REDUCE_MIN, stays, (int_list){0}, false),
                  number(im, scales->type, 1), scales);
}

static tensor resample(importer *im, tensor x, resampling how)
{
    static const int32_t image_axis[] = {0, 3, 1, 2};
    int32_t rank = rank_of(im, x);
    if (!how.axes.count)
        how.axes = axis_range(0, rank);
    for (uint32_t i = 0; i < how.axes.count; i++)
        how.axes.at[i] = axis_within(im, how.axes.at[i], rank);
    /* Models that came from TensorFlow may resize an image that is NHWC already. */
    bool wrap = rank == 4 && !is_resized(im, x, &how, 1);
    for (uint32_t i = 0; i < how.axes.count && wrap; i++)
        how.axes.at[i] = image_axis[how.axes.at[i]];
    tensor y = emit(
        im, TENON_OP_RESIZE, TENON_INPUTS(wrap ? to_image(im, x, false) : x, how.sizes, how.scales),
        TENON_WITH(LIST_ATTR(AXES, how.axes), TENON_INTS(FILTER, how.filter), TENON_INTS(ORIGIN, how.origin),
                   TENON_INTS(ROUNDING, how.rounding), TENON_INTS(ASPECT, how.aspect),
                   TENON_FLOATS(CUBIC_A, how.cubic_a), TENON_INTS(EXCLUDE_OUTSIDE, how.exclude_outside)));
    return wrap ? from_image(im, y, rank, false) : y;
}

/* Opset 10 does not say which neighbour is nearest. ONNX Runtime rounds up on the axes that shrink. */
static tensor shrink_first(importer *im, tensor x, resampling *how)
{
    bool shrinks = false;
    for (size_t i = 0; folds(im, how->scales) && i < tenon_elements(how->scales); i++)
        shrinks = shrinks || tenon_constant_real(how->scales, i) < 1;
    if (!shrinks || how->filter != TENON_FILTER_NEAREST)
        return x;
    resampling down = *how;
    down.scales = clamp(im, how->scales, -INFINITY, 1);
    down.rounding = TENON_ROUNDING_CEIL;
    how->scales = clamp(im, how->scales, 1, INFINITY);
    return resample(im, x, down);
}

static tensor convert_upsample(importer *im)
{
    resampling how = {.origin = TENON_ORIGIN_ASYMMETRIC, .rounding = TENON_ROUNDING_FLOOR};
    if (im->opset < 9)
        require_attribute(im, "scales");
    how.scales = im->opset < 9 ? constant_attribute(im, "scales") : input(im, 1);
    how.filter =
        choice_attribute(im, "mode", "nearest linear bilinear") ? TENON_FILTER_LINEAR : TENON_FILTER_NEAREST;
    how.scales = effective_scales(im, input(im, 0), how.scales, how.axes);
    tensor x = shrink_first(im, input(im, 0), &how);
    return resample(im, x, how);
}

static tensor convert_resize(importer *im)
{
    /* Positions are below 0 only where they clamp to the edge, so "away" is "up". */
    static const int32_t roundings[] = {TENON_ROUNDING_HALF_DOWN, TENON_ROUNDING_HALF_AWAY,
                                        TENON_ROUNDING_FLOOR, TENON_ROUNDING_CEIL};
    if (im->opset < 11)
        return convert_upsample(im);
    /* Where there is no table, the choices are in the order of Tenon's enumeration. */
    resampling how = {
        .scales = nonempty_input(im, 2),
        .sizes = nonempty_input(im, 3),
        .axes = list_attribute(im, "axes"),
        .filter = choice_attribute(im, "mode", "nearest linear cubic"),
        .origin = choice_attribute(im, "coordinate_transformation_mode",
                                   "half_pixel asymmetric align_corners pytorch_half_pixel "
                                   "half_pixel_symmetric tf_half_pixel_for_nn"),
        .rounding = roundings[choice_attribute(im, "nearest_mode",
                                               "round_prefer_floor round_prefer_ceil floor ceil")],
        .aspect = choice_attribute(im, "keep_aspect_ratio_policy", "stretch not_larger not_smaller"),
        .cubic_a = float_attribute(im, "cubic_coeff_a", -0.75F),
        .exclude_outside = flag_attribute(im, "exclude_outside", false),
    };
    if (!how.scales == !how.sizes)
        malformed(im, "it needs either scales or sizes");
    if (how.filter == TENON_FILTER_NEAREST)
        skip_attribute(im, "antialias");
    else
        expect_attribute(im, "antialias", 0);
    /* These two serve only tf_crop_and_resize, which was refused above. */
    skip_attribute(im, "extrapolation_value");
    optional_input(im, 1);
    if (how.scales)
        how.scales = effective_scales(im, input(im, 0), how.scales, how.axes);
    return resample(im, input(im, 0), how);
}

static tensor convert_grid_sample(importer *im)
{
    static const int32_t filters[] = {TENON_FILTER_LINEAR, TENON_FILTER_LINEAR, TENON_FILTER_NEAREST,
                                      TENON_FILTER_CUBIC, TENON_FILTER_CUBIC};
    static const int32_t borders[] = {TENON_BORDER_CONSTANT, TENON_BORDER_EDGE, TENON_BORDER_REFLECT};
    tensor x = input(im, 0);
    expect_rank(im, x, 4, 4, "the input");
    int32_t filter = filters[choice_attribute(im, "mode", "linear bilinear nearest cubic bicubic")];
    int32_t border = borders[choice_attribute(im, "padding_mode", "zeros border reflection")];
    int32_t origin =
        flag_attribute(im, "align_corners", false) ? TENON_ORIGIN_ALIGN_CORNERS : TENON_ORIGIN_HALF_PIXEL;
    tensor y =
        emit(im, TENON_OP_GRID_SAMPLE, TENON_INPUTS(to_image(im, x, false), input(im, 1)),
             TENON_WITH(TENON_INTS(FILTER, filter), TENON_INTS(ORIGIN, origin), TENON_INTS(BORDER, border)));
    return from_image(im, y, 4, false);
}

const converter resize_converters[] = {
    {"GridSample", convert_grid_sample, 0, 0},
    {"Resize", convert_resize, 0, KEEPS_QUANT},
    {"Upsample", convert_upsample, 0, KEEPS_QUANT},
    {0},
};
