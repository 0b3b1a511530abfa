/* ADD and SUB. An int16 node whose scales are powers of two only shifts its operands, as TensorFlow Lite does
 * under pot_scale_int16. Without that option the usual rescaling is built from integer nodes. */
#include <tenon/sdk/quant.h>

#include "tflite.h"

/* log2 of a symmetric int16 scale that is a power of two, within TensorFlow Lite's tolerance; else NaN. */
static float exponent_of(tenon_type type, const tenon_quant *quant)
{
    if (type != TENON_TYPE_INT16 || quant->count != 1 || quant->zero_points[0])
        return NAN;
    float exponent = log2f(quant->scales[0]);
    return fabsf(exponent - roundf(exponent)) < 1e-3F ? roundf(exponent) : NAN;
}

static bool would_shift(tensor a, tensor b, const declaration *y)
{
    float a_bits = exponent_of(y->type, &y->quant) - exponent_of(a->type, &a->quant);
    float b_bits = exponent_of(y->type, &y->quant) - exponent_of(b->type, &b->quant);
    return (a_bits == 0 && b_bits >= 0) || (b_bits == 0 && a_bits >= 0);
}

/* tenon_rescale() of x << left_shift, for a multiplier below 1. */
static tensor requantise(operation *op, tensor x, int32_t left_shift, struct tenon_multiplier by)
{
    tensor product = multiply(op->gb, x, integer(op->gb, by.mantissa * (INT64_C(1) << left_shift)));
    tensor nudged = add(op->gb, product, integer(op->gb, INT64_C(1) << 30));
    tensor high = emit(op->gb, NODE(DIV, TENON_INPUTS(nudged, integer(op->gb, INT64_C(1) << 31)),
                                    TENON_WITH(TENON_INTS(FLOOR, 1))));
    if (by.shift >= 0)
        return high;
    int64_t divisor = INT64_C(1) << -by.shift;
    tensor half = emit(op->gb, PLAIN(MUL, emit(op->gb, PLAIN(SIGN, high)), integer(op->gb, divisor / 2)));
    return emit(op->gb, PLAIN(DIV, add(op->gb, high, half), integer(op->gb, divisor)));
}

void convert_sum(operation *op)
{
    enum { ACTIVATION, POT_SCALE_INT16 };
    tensor a = op->in[0];
    tensor b = op->in[1];
    declaration y = declare_output(op, 0);
    /* The option is on by default, but off for an operator that has no options at all. */
    bool may_shift = op->options.at && tenon_fb_uint(op->options, POT_SCALE_INT16, 1, 1);
    if (may_shift || !would_shift(a, b, &y)) {
        convert_binary(op);
        return;
    }
    struct tenon_add_scaling how =
        tenon_add_scaling_of(a->quant.scales[0], b->quant.scales[0], y.quant.scales[0], true);
    a = requantise(op, as_int64(op->gb, a), how.left_shift, how.a);
    b = requantise(op, as_int64(op->gb, b), how.left_shift, how.b);
    tensor sum = requantise(op, emit(op->gb, (node_def){op->builtin->op, TENON_INPUTS(a, b), TENON_PLAIN}), 0,
                            how.output);
    sum = emit(op->gb, PLAIN(MINIMUM, emit(op->gb, PLAIN(MAXIMUM, sum, integer(op->gb, INT16_MIN))),
                             integer(op->gb, INT16_MAX)));
    finish_activated(op, option_byte(op, ACTIVATION), PLAIN(CAST, sum));
}
