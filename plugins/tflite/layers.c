/* Convolutions, matrix products, pooling and resizing. */
#include <float.h>
#include <tenon/sdk/geometry.h>

#include "tflite.h"

static int32_t padding_of(operation *op)
{
    int32_t padding = option_byte(op, 0);
    if (padding > PADDING_VALID)
        malformed(op, "its padding has the unknown code %d", padding);
    return padding == PADDING_SAME ? TENON_PADDING_SAME_UPPER : TENON_PADDING_EXPLICIT;
}

/* Options give the width first. */
#define OPTION_PAIR(key, op, width_field, absent)                                                            \
    TENON_INTS(key, option_int(op, (width_field) + 1, absent), option_int(op, width_field, absent))

static value relabelled(operation *op, value constant, tenon_type type, const tenon_quant *quant)
{
    return tenon_copy_constant(op->call, constant->name, type, constant->shape, quant, constant->data);
}

/* The first dynamic-range files stored signed weights under the type uint8. */
static value layer_weights(operation *op, value x, value weights)
{
    if (x->type == TENON_TYPE_FLOAT32 && weights->type == TENON_TYPE_UINT8 && tenon_is_constant(weights) &&
        weights->quant.count == 1 && weights->quant.zero_points[0] == 0)
        return relabelled(op, weights, TENON_TYPE_INT8, &weights->quant);
    return weights;
}

/* TensorFlow Lite adds the stored bias to the accumulator, whatever scale the file gives it. */
value layer_bias(operation *op, size_t index, value x, value weights)
{
    value bias = operand(op, index);
    if (bias && bias->shape.rank == 1 && bias->shape.dims[0] == 0)
        return NULL;
    if (!x || !weights || !x->quant.count || !weights->quant.count || !tenon_is_constant(bias) ||
        tenon_type_is_any_float(bias->type))
        return bias;
    uint32_t count = weights->quant.count;
    float *scales = temporary(op->importer, count, sizeof *scales);
    if (!scales)
        return NULL;
    bool agrees = bias->quant.count == count;
    for (uint32_t i = 0; i < count; i++) {
        scales[i] = fmaxf(x->quant.scales[0] * weights->quant.scales[i], FLT_MIN);
        agrees = agrees && bias->quant.zero_points[i] == 0 &&
                 fabsf(bias->quant.scales[i] - scales[i]) <= 1e-5F * scales[i];
    }
    return agrees ? bias : relabelled(op, bias, bias->type, &(tenon_quant){count, 0, scales, NULL});
}

void convert_conv(operation *op)
{
    enum { STRIDE_W = 1, ACTIVATION = 3, DILATION_W };
    int32_t depth = operand_dim(op, 0, 3);
    int32_t group_depth = operand_dim(op, 1, 3);
    int32_t groups = group_depth > 0 && depth > group_depth ? depth / group_depth : 1;
    value weights = layer_weights(op, op->in[0], op->in[1]);
    finish_fused(op, option_byte(op, ACTIVATION), NULL,
                 NODE(CONV, TENON_INPUTS(op->in[0], weights, layer_bias(op, 2, op->in[0], weights)),
                      TENON_WITH(TENON_INTS(PADDING, padding_of(op)), OPTION_PAIR(STRIDES, op, STRIDE_W, 0),
                                 OPTION_PAIR(DILATIONS, op, DILATION_W, 1), TENON_INTS(GROUPS, groups))));
}

/* The depth multiplier follows from the shapes; files often have the option wrong. */
void convert_depthwise(operation *op)
{
    enum { STRIDE_W = 1, ACTIVATION = 4, DILATION_W };
    finish_fused(op, option_byte(op, ACTIVATION), NULL,
                 NODE(DEPTHWISE_CONV,
                      TENON_INPUTS(op->in[0], op->in[1], layer_bias(op, 2, op->in[0], op->in[1])),
                      TENON_WITH(TENON_INTS(PADDING, padding_of(op)), OPTION_PAIR(STRIDES, op, STRIDE_W, 0),
                                 OPTION_PAIR(DILATIONS, op, DILATION_W, 1))));
}

void convert_transpose_conv(operation *op)
{
    enum { STRIDE_W = 1, ACTIVATION = 3 };
    value x = op->in[2];
    value size = step(op, PLAIN(SLICE, op->in[0], TENON_VECTOR(op->call, 1), TENON_VECTOR(op->call, 3)));
    finish_fused(
        op, option_byte(op, ACTIVATION), NULL,
        NODE(TRANSPOSE_CONV, TENON_INPUTS(x, op->in[1], layer_bias(op, 3, x, op->in[1]), size),
             TENON_WITH(TENON_INTS(PADDING, padding_of(op)), OPTION_PAIR(STRIDES, op, STRIDE_W, 0))));
}

/* The frames under a window along the depth become channels, and the windows a batch of images. */
void convert_conv_3d(operation *op)
{
    enum { STRIDE_D = 1, STRIDE_W, ACTIVATION = 4, DILATION_D, DILATION_W, MOST_TAPS = 64 };
    if (!require_rank(op, 0, 5) || !require_rank(op, 1, 5) || !require_constant(op, 1))
        return;
    const int32_t *kernel = op->in[1]->shape.dims;
    int64_t depth = operand_dim(op, 0, 1);
    int64_t stride = option_int(op, STRIDE_D, 0);
    int64_t dilation = option_int(op, DILATION_D, 1);
    if (depth < 0 || stride < 1 || dilation < 1 || kernel[0] < 1 || kernel[0] > MOST_TAPS) {
        refuse(op, "it needs a fixed depth, a positive stride and dilation, and 1 to %d taps along it",
               MOST_TAPS);
        return;
    }
    int32_t padding = padding_of(op);
    int64_t reach = (kernel[0] - 1) * dilation + 1;
    int64_t frames = (depth + stride - (padding == TENON_PADDING_EXPLICIT ? reach : 1)) / stride;
    int64_t pads = (frames - 1) * stride + reach - depth;
    value x = op->in[0];
    if (pads > 0)
        x = step(op, NODE(PAD,
                          TENON_INPUTS(x, TENON_VECTOR(op->call, pads / 2),
                                       TENON_VECTOR(op->call, pads - pads / 2)),
                          TENON_WITH(TENON_INTS(AXES, 1))));
    value taps[MOST_TAPS];
    for (int32_t i = 0; i < kernel[0]; i++)
        taps[i] = step(op, NODE(SLICE,
                                TENON_INPUTS(x, TENON_VECTOR(op->call, i * dilation),
                                             TENON_VECTOR(op->call, i * dilation + (frames - 1) * stride + 1),
                                             TENON_VECTOR(op->call, stride)),
                                TENON_WITH(TENON_INTS(AXES, 1))));
    x = step(op, NODE(CONCAT, taps, (uint32_t)kernel[0], TENON_PLAIN));
    value any = TENON_VECTOR(op->call, -1);
    x = step(op, PLAIN(RESHAPE, x,
                       joined(op, TENON_INPUTS(any, length_of(op, x, 2), length_of(op, x, 3),
                                               length_of(op, x, 4)))));

    value weights = step(
        op, NODE(TRANSPOSE, TENON_INPUTS(op->in[1]), TENON_WITH(TENON_INTS(PERMUTATION, 4, 1, 2, 0, 3))));
    weights = RESHAPED(op, weights, kernel[4], kernel[1], kernel[2], -1);
    if (weights)
        op->call->host->fold(op->call, weights);
    value y = step(op, NODE(CONV, TENON_INPUTS(x, weights, operand(op, 2)),
                            TENON_WITH(TENON_INTS(PADDING, padding), OPTION_PAIR(STRIDES, op, STRIDE_W, 0),
                                       OPTION_PAIR(DILATIONS, op, DILATION_W, 1))));
    value shape = joined(op, TENON_INPUTS(TENON_VECTOR(op->call, -1, frames), length_of(op, y, 1),
                                          length_of(op, y, 2), length_of(op, y, 3)));
    finish_activated(op, option_byte(op, ACTIVATION), PLAIN(RESHAPE, y, shape));
}

void convert_fully_connected(operation *op)
{
    enum { ACTIVATION, WEIGHTS_FORMAT, KEEP_DIMS };
    if (option_byte(op, WEIGHTS_FORMAT))
        refuse(op, "shuffled weights are not supported");
    if (!require_rank(op, 1, 2))
        return;
    value x = op->in[0];
    value weights = layer_weights(op, x, op->in[1]);
    int32_t depth = operand_dim(op, 1, 1);
    if (!option_flag(op, KEEP_DIMS) && (operand_rank(op, 0) != 2 || operand_dim(op, 0, 1) != depth))
        x = depth >= 0 ? RESHAPED(op, x, -1, depth)
                       : step(op, PLAIN(RESHAPE, x,
                                        joined(op, TENON_INPUTS(TENON_VECTOR(op->call, -1),
                                                                length_of(op, weights, 1)))));
    finish_fused(op, option_byte(op, ACTIVATION), NULL,
                 PLAIN(FULLY_CONNECTED, x, weights, layer_bias(op, 2, x, weights)));
}

void convert_batch_matmul(operation *op)
{
    enum { ADJOINT_X, ADJOINT_Y };
    finish(op, NODE(MATMUL, op->in, 2,
                    TENON_WITH(TENON_INTS(TRANSPOSE_A, option_flag(op, ADJOINT_X)),
                               TENON_INTS(TRANSPOSE_B, option_flag(op, ADJOINT_Y)))));
}

enum { POOL_STRIDE_W = 1, POOL_WIDTH = 3, POOL_ACTIVATION = 5 };

#define POOL_WINDOW(op)                                                                                      \
    TENON_WITH(TENON_INTS(PADDING, padding_of(op)), OPTION_PAIR(STRIDES, op, POOL_STRIDE_W, 0),              \
               OPTION_PAIR(KERNEL, op, POOL_WIDTH, 0))

void convert_pool(operation *op)
{
    finish_fused(op, option_byte(op, POOL_ACTIVATION), &op->in[0]->quant,
                 (recipe){op->builtin->op, op->in, 1, POOL_WINDOW(op)});
}

void convert_l2_pool(operation *op)
{
    value squares = step(op, PLAIN(MUL, op->in[0], op->in[0]));
    value mean = step(op, NODE(AVERAGE_POOL, &squares, 1, POOL_WINDOW(op)));
    finish_activated(op, option_byte(op, POOL_ACTIVATION), PLAIN(SQRT, mean));
}

typedef struct sampling {
    bool align_corners;
    bool half_pixel;
    tenon_origin origin;
    tenon_rounding rounding;
} sampling;

static int32_t nearest_index(const sampling *how, int32_t input, int32_t output, int32_t index)
{
    int32_t corners = how->align_corners && output > 1;
    float step_size = (float)(input - corners) / (float)(output - corners);
    float position = ((float)index + (how->half_pixel ? 0.5F : 0)) * step_size;
    return (int32_t)fmin(tenon_round(position, how->rounding), input - 1);
}

/* TensorFlow Lite rounds the ratio of the sizes first, so now and then it picks the neighbour before. */
static bool nearest_agrees(const sampling *how, int32_t input, int32_t output)
{
    tenon_resize_axis axis = {input, output, (float)output / (float)input, true};
    for (int32_t i = 0; i < output; i++) {
        float position = tenon_round(tenon_resize_position(&axis, how->origin, i), how->rounding);
        if ((int32_t)fmin(position, input - 1) != nearest_index(how, input, output, i))
            return false;
    }
    return true;
}

static value nearest_indices(operation *op, const sampling *how, int32_t input, int32_t output)
{
    void *data = NULL;
    value indices = tenon_create_constant(op->call, NULL, TENON_TYPE_INT32, TENON_SHAPE(output), NULL, &data);
    for (int32_t i = 0; indices && i < output; i++)
        ((int32_t *)data)[i] = nearest_index(how, input, output, i);
    return indices;
}

/* Converts the operator, and returns true, if a plain resize would pick other pixels. */
static bool gather_nearest(operation *op, const sampling *how)
{
    enum { MOST_SIZE = 1 << 16 };
    const tenon_shape *in = &op->in[0]->shape;
    int32_t size[2] = {0};
    if (in->rank != 4 || in->dims[1] < 1 || in->dims[2] < 1 || !op->call->host->fold(op->call, op->in[1]) ||
        constant_ints(op, 1, size, 2) != 2 || size[0] < 1 || size[1] < 1 || size[0] > MOST_SIZE ||
        size[1] > MOST_SIZE)
        return false;
    if (!(how->align_corners && how->half_pixel) && nearest_agrees(how, in->dims[1], size[0]) &&
        nearest_agrees(how, in->dims[2], size[1]))
        return false;
    value x = op->in[0];
    for (int32_t axis = 1; axis <= 2; axis++)
        x = chain(op, axis == 2,
                  NODE(GATHER, TENON_INPUTS(x, nearest_indices(op, how, in->dims[axis], size[axis - 1])),
                       TENON_WITH(TENON_INTS(AXIS, axis))));
    return true;
}

void convert_resize(operation *op)
{
    bool nearest = op->builtin->flags & VARIANT;
    size_t first_option = nearest ? 0 : 2;
    sampling how = {option_flag(op, first_option), option_flag(op, first_option + 1), TENON_ORIGIN_ASYMMETRIC,
                    TENON_ROUNDING_FLOOR};
    if (how.half_pixel)
        how.origin = nearest ? TENON_ORIGIN_PIXEL_CENTRE : TENON_ORIGIN_HALF_PIXEL;
    if (how.align_corners) {
        how.origin = TENON_ORIGIN_ALIGN_CORNERS;
        how.rounding = TENON_ROUNDING_HALF_AWAY;
    }
    if (!require_rank(op, 0, 4) || (nearest && gather_nearest(op, &how)))
        return;
    if (how.align_corners && how.half_pixel)
        refuse(op, "align_corners and half_pixel_centers are both set");
    finish_as(op, 0, &op->in[0]->quant,
              NODE(RESIZE, op->in, 2,
                   TENON_WITH(TENON_INTS(AXES, 1, 2),
                              TENON_INTS(FILTER, nearest ? TENON_FILTER_NEAREST : TENON_FILTER_LINEAR),
                              TENON_INTS(ORIGIN, how.origin), TENON_INTS(ROUNDING, how.rounding))));
}
