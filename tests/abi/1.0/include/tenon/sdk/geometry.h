/* Where an operator's outputs come from. The core's shape rules use the same functions as the backends.
 * Parameters must be constants whose bytes are still there, so call these while compiling. */
#ifndef TENON_SDK_GEOMETRY_H
#define TENON_SDK_GEOMETRY_H

#include <tenon/sdk/values.h>

/* One axis of a window operator. Output o and tap k read input o * stride + k * dilation - before; for a
 * transposed convolution input and output swap roles, and the pads may be negative. */
typedef struct tenon_window_axis {
    int32_t input;
    int32_t output; /* below 0 if the window does not fit or the result is too large */
    int32_t kernel;
    int32_t stride;
    int32_t dilation;
    int32_t before;
    int32_t after; /* without the overhang of ceil_mode */
} tenon_window_axis;

typedef struct tenon_window {
    tenon_window_axis y;
    tenon_window_axis x;
} tenon_window;

/* `axis` is 0 for height and 1 for width. */
static inline tenon_window_axis tenon_window_axis_of(const tenon_node *node, uint32_t axis)
{
    const tenon_tensor *weights = tenon_input(node, 1);
    const tenon_tensor *size = tenon_input(node, 3);
    int64_t input = node->inputs[0]->shape.dims[1 + axis];
    int64_t kernel =
        weights ? weights->shape.dims[1 + axis] : tenon_attr_int_at(node, TENON_ATTR_KERNEL, axis);
    int64_t stride = tenon_attr_int_at(node, TENON_ATTR_STRIDES, axis);
    int64_t dilation = tenon_attr_int_at(node, TENON_ATTR_DILATIONS, axis);
    int64_t before = tenon_attr_int_at(node, TENON_ATTR_PADS, axis);
    int64_t after = tenon_attr_int_at(node, TENON_ATTR_PADS, 2 + axis);
    int32_t padding = tenon_attr_int(node, TENON_ATTR_PADDING);
    int64_t reach = (kernel - 1) * dilation + 1;
    int64_t output;
    int64_t total = 0;

    if (node->op == TENON_OP_TRANSPOSE_CONV) {
        int64_t full = (input - 1) * stride + reach + tenon_attr_int_at(node, TENON_ATTR_OUTPUT_PADS, axis);
        output = padding == TENON_PADDING_EXPLICIT ? full - before - after : input * stride;
        if (size)
            output = tenon_constant_int(size, axis);
        output = output < 0 || output > INT32_MAX ? -1 : output;
        total = full > output ? full - output : 0;
        after = full - output - before;
    } else if (padding != TENON_PADDING_EXPLICIT) {
        output = (input + stride - 1) / stride;
        total = (output - 1) * stride + reach > input ? (output - 1) * stride + reach - input : 0;
    } else {
        int64_t room = input + before + after - reach;
        int64_t extra = tenon_attr_int(node, TENON_ATTR_CEIL_MODE) ? stride - 1 : 0;
        output = room + extra < 0 ? -1 : (room + extra) / stride + 1;
        if (extra && output > 0 && (output - 1) * stride >= input + before)
            output--;
    }
    if (padding != TENON_PADDING_EXPLICIT) {
        before = padding == TENON_PADDING_SAME_UPPER ? total / 2 : total - total / 2;
        after = total - before;
    }
    if (output > INT32_MAX / 2 || input + reach + before > INT32_MAX / 2 || after > INT32_MAX / 2)
        output = -1;
    tenon_window_axis result = {(int32_t)input,    (int32_t)output, (int32_t)kernel, (int32_t)stride,
                                (int32_t)dilation, (int32_t)before, (int32_t)after};
    return result;
}

static inline tenon_window tenon_window_of(const tenon_node *node)
{
    tenon_window window = {tenon_window_axis_of(node, 0), tenon_window_axis_of(node, 1)};
    return window;
}

/* One axis of a slice: output i is input start + i * step. */
typedef struct tenon_slice_axis {
    int32_t start;
    int32_t step;
    int32_t count; /* TENON_UNKNOWN if the input's dimension is */
} tenon_slice_axis;

static inline int64_t tenon_slice_bound(int64_t bound, int64_t size, int64_t least, int64_t most)
{
    bound = bound < 0 ? bound + size : bound;
    return bound < least ? least : bound > most ? most : bound;
}

/* Fills one entry for each axis of the input. */
static inline void tenon_slice_of(const tenon_node *node, tenon_slice_axis result[TENON_MAX_RANK])
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    const tenon_tensor *steps = tenon_input(node, 3);
    int32_t axes[TENON_MAX_RANK] = {0};
    tenon_axes(node, shape->rank, axes);
    for (int32_t i = 0; i < shape->rank; i++) {
        tenon_slice_axis whole = {0, 1, shape->dims[i]};
        result[i] = whole;
    }
    for (size_t i = 0; i < tenon_elements(node->inputs[1]); i++) {
        int64_t size = shape->dims[axes[i]];
        int64_t step = steps ? tenon_constant_int(steps, i) : 1;
        if (size <= 0 || step == 0)
            continue;
        step = step > size ? size : step < -size ? -size : step;
        int64_t back = step < 0;
        int64_t start = tenon_slice_bound(tenon_constant_int(node->inputs[1], i), size, -back, size - back);
        int64_t end = tenon_slice_bound(tenon_constant_int(node->inputs[2], i), size, -back, size - back);
        int64_t count = back ? (start - end - step - 1) / -step : (end - start + step - 1) / step;
        tenon_slice_axis part = {(int32_t)start, (int32_t)step, (int32_t)(count > 0 ? count : 0)};
        result[axes[i]] = part;
    }
}

/* The amounts of a pad, for each axis of the input. */
static inline void tenon_pads_of(const tenon_node *node, int32_t before[TENON_MAX_RANK],
                                 int32_t after[TENON_MAX_RANK])
{
    int32_t axes[TENON_MAX_RANK];
    int32_t count = tenon_axes(node, node->inputs[0]->shape.rank, axes);
    for (int32_t i = 0; i < TENON_MAX_RANK; i++)
        before[i] = after[i] = 0;
    for (int32_t i = 0; i < count; i++) {
        before[axes[i]] = (int32_t)tenon_constant_int(node->inputs[1], (size_t)i);
        after[axes[i]] = (int32_t)tenon_constant_int(node->inputs[2], (size_t)i);
    }
}

/* One axis of a resize. */
typedef struct tenon_resize_axis {
    int32_t input;
    int32_t output; /* below 0 if it is not known, or not a valid size */
    float scale;
    bool scale_is_ratio; /* of output to input, so that positions are best computed from those */
} tenon_resize_axis;

/* Fills one entry for each axis of the input. */
static inline void tenon_resize_of(const tenon_node *node, tenon_resize_axis result[TENON_MAX_RANK])
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    const tenon_tensor *sizes = tenon_input(node, 1);
    int32_t aspect = sizes ? tenon_attr_int(node, TENON_ATTR_ASPECT) : TENON_ASPECT_STRETCH;
    int32_t axes[TENON_MAX_RANK];
    int32_t count = tenon_axes(node, shape->rank, axes);
    float common = aspect == TENON_ASPECT_NOT_LARGER ? INFINITY : 0;

    for (int32_t i = 0; i < shape->rank; i++) {
        tenon_resize_axis same = {shape->dims[i], shape->dims[i], 1, true};
        result[i] = same;
    }
    for (int32_t i = 0; i < count; i++) {
        tenon_resize_axis *axis = &result[axes[i]];
        float given = tenon_constant_real(sizes ? sizes : node->inputs[2], (size_t)i);
        axis->scale = sizes ? given / (float)axis->input : given;
        common = aspect == TENON_ASPECT_NOT_LARGER ? fminf(common, axis->scale) : fmaxf(common, axis->scale);
    }
    for (int32_t i = 0; i < count; i++) {
        tenon_resize_axis *axis = &result[axes[i]];
        double output =
            sizes ? (double)tenon_constant_int(sizes, (size_t)i) : floorf((float)axis->input * axis->scale);
        axis->scale_is_ratio = sizes && aspect == TENON_ASPECT_STRETCH;
        if (aspect != TENON_ASPECT_STRETCH) {
            axis->scale = common;
            output = roundf((float)axis->input * common);
        }
        axis->output = output >= 0 && output <= INT32_MAX ? (int32_t)output : TENON_UNKNOWN;
    }
}

/* The position in the input that output `index` samples, before it is rounded or clamped. */
static inline float tenon_resize_position(const tenon_resize_axis *axis, tenon_origin origin, int32_t index)
{
    float x = (float)index;
    float input = (float)axis->input;
    float output = (float)axis->output;
    float centre = axis->scale_is_ratio ? (x + 0.5F) * input / output : (x + 0.5F) / axis->scale;
    switch (origin) {
    case TENON_ORIGIN_ASYMMETRIC: return axis->scale_is_ratio ? x * input / output : x / axis->scale;
    case TENON_ORIGIN_ALIGN_CORNERS: return axis->output > 1 ? x * (input - 1) / (output - 1) : 0;
    case TENON_ORIGIN_HALF_PIXEL_OR_ZERO: return axis->output > 1 ? centre - 0.5F : 0;
    case TENON_ORIGIN_HALF_PIXEL_SYMMETRIC:
        return input / 2 * (1 - output / (input * axis->scale)) + centre - 0.5F;
    case TENON_ORIGIN_PIXEL_CENTRE: return centre;
    default: return centre - 0.5F;
    }
}

static inline float tenon_round(float value, tenon_rounding rounding)
{
    switch (rounding) {
    case TENON_ROUNDING_HALF_EVEN: return nearbyintf(value);
    case TENON_ROUNDING_HALF_DOWN: return ceilf(value - 0.5F);
    case TENON_ROUNDING_FLOOR: return floorf(value);
    case TENON_ROUNDING_CEIL: return ceilf(value);
    default: return roundf(value);
    }
}

/* Element strides that walk `shape` as if it were broadcast to `rank` axes: 0 where it repeats. */
static inline void tenon_broadcast_strides(const tenon_shape *shape, int32_t rank,
                                           size_t strides[TENON_MAX_RANK])
{
    size_t stride = 1;
    for (int32_t i = rank - 1, own = shape->rank - 1; i >= 0; i--, own--) {
        size_t size = own >= 0 ? (size_t)shape->dims[own] : 1;
        strides[i] = size == 1 ? 0 : stride;
        stride *= size;
    }
}

#endif
