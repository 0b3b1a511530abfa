/* ADD and SUB. An int16 node whose scales are powers of two only shifts its operands, as TensorFlow Lite does
 * under pot_scale_int16. Without that option the usual rescaling is spelled out in integers. */
#include <tenon/sdk/quant.h>

#include "tflite.h"

/* With TensorFlow Lite's tolerance; NaN for any other scale. */
static float exponent_of(tenon_type type, const tenon_quant *quant)
{
    if (type != TENON_TYPE_INT16 || quant->count != 1 || quant->zero_points[0])
        return NAN;
    float exponent = log2f(quant->scales[0]);
    return fabsf(exponent - roundf(exponent)) < 1e-3F ? roundf(exponent) : NAN;
}

static bool would_shift(value a, value b, const declaration *y)
{
    float a_bits = exponent_of(y->type, &y->quant) - exponent_of(a->type, &a->quant);
    float b_bits = exponent_of(y->type, &y->quant) - exponent_of(b->type, &b->quant);
    return (a_bits == 0 && b_bits >= 0) || (b_bits == 0 && a_bits >= 0);
}

static value whole(operation *op, int64_t number)
{
    return tenon_copy_constant(op->call, NULL, TENON_TYPE_INT64, TENON_SCALAR_SHAPE, NULL, &number);
}

/* tenon_rescale() of x << left_shift, for a multiplier below 1. */
static value rescaled(operation *op, value x, int32_t left_shift, struct tenon_multiplier by)
{
    value product = step(op, PLAIN(MUL, x, whole(op, by.mantissa * (INT64_C(1) << left_shift))));
    value nudged = step(op, PLAIN(ADD, product, whole(op, INT64_C(1) << 30)));
    value high = step(
        op, NODE(DIV, TENON_INPUTS(nudged, whole(op, INT64_C(1) << 31)), TENON_WITH(TENON_INTS(FLOOR, 1))));
    if (by.shift >= 0)
        return high;
    int64_t divisor = INT64_C(1) << -by.shift;
    value half = step(op, PLAIN(MUL, step(op, PLAIN(SIGN, high)), whole(op, divisor / 2)));
    return step(op, PLAIN(DIV, step(op, PLAIN(ADD, high, half)), whole(op, divisor)));
}

void convert_sum(operation *op)
{
    enum { ACTIVATION, POT_SCALE_INT16 };
    value a = op->in[0];
    value b = op->in[1];
    declaration y;
    if (!declare_output(op, 0, &y))
        return;
    /* The option is on by default, but off for an operator that has no options at all. */
    bool may_shift = op->options.at && tenon_fb_uint(op->options, POT_SCALE_INT16, 1, 1);
    if (may_shift || !would_shift(a, b, &y)) {
        convert_binary(op);
        return;
    }
    struct tenon_add_scaling how =
        tenon_add_scaling_of(a->quant.scales[0], b->quant.scales[0], y.quant.scales[0], true);
    a = rescaled(op, as_int64(op, a), how.left_shift, how.a);
    b = rescaled(op, as_int64(op, b), how.left_shift, how.b);
    value sum =
        rescaled(op, step(op, (recipe){op->builtin->op, TENON_INPUTS(a, b), TENON_PLAIN}), 0, how.output);
    sum = step(op, PLAIN(MINIMUM, step(op, PLAIN(MAXIMUM, sum, whole(op, INT16_MIN))), whole(op, INT16_MAX)));
    finish_activated(op, option_byte(op, ACTIVATION), PLAIN(CAST, sum));
}
