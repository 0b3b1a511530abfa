/* Quantisation arithmetic that gives the results of TensorFlow Lite 2.19's reference kernels, in the build
 * that rounds twice (the default, and the one on PyPI). Whether a step is done in float or in double decides
 * the last bit of a multiplier, so the types below are deliberate. */
#ifndef TENON_SDK_QUANT_H
#define TENON_SDK_QUANT_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* The real number mantissa * 2^(shift - 31). A positive shift is to the left. */
struct tenon_multiplier {
    int32_t mantissa; /* 0, or of magnitude 2^30 to 2^31 - 1 */
    int32_t shift;    /* -31 to 30 */
};

/* Factors below 2^-32 and NaN become zero; those of 2^30 and more saturate. */
static inline struct tenon_multiplier tenon_multiplier_of(double real)
{
    struct tenon_multiplier result = {0, 0};
    if (!(fabs(real) > 0))
        return result;
    int shift = 31;
    int64_t mantissa = isinf(real) ? 0 : (int64_t)round(frexp(real, &shift) * 2147483648.0);
    if (mantissa == INT64_C(1) << 31 || mantissa == INT32_MIN) {
        mantissa /= 2;
        shift++;
    }
    if (shift > 30) {
        result.mantissa = real < 0 ? -INT32_MAX : INT32_MAX;
        result.shift = 30;
    } else if (shift >= -31) {
        result.mantissa = (int32_t)mantissa;
        result.shift = shift;
    }
    return result;
}

static inline int32_t tenon_clamp(int64_t value, int32_t min, int32_t max)
{
    return (int32_t)(value < min ? min : value > max ? max : value);
}

/* a * b / 2^31, ties upwards: Arm's SQRDMULH. */
static inline int32_t tenon_doubling_high_mul(int32_t a, int32_t b)
{
    return tenon_clamp(((int64_t)a * b + (INT64_C(1) << 30)) >> 31, INT32_MIN, INT32_MAX);
}

/* value / 2^bits, ties away from zero, for 0 to 62 bits. */
static inline int32_t tenon_rounding_shift(int32_t value, int bits)
{
    if (bits <= 0)
        return value;
    return (int32_t)((value + (INT64_C(1) << (bits - 1)) - (value < 0)) >> bits);
}

/* Scales a 32-bit accumulator, rounding twice. A left shift that overflows wraps, as in TensorFlow Lite. */
static inline int32_t tenon_rescale(int32_t value, struct tenon_multiplier by)
{
    if (by.shift > 0)
        return tenon_doubling_high_mul((int32_t)((uint32_t)value << by.shift), by.mantissa);
    return tenon_rounding_shift(tenon_doubling_high_mul(value, by.mantissa), -by.shift);
}

/* Scales the 48-bit accumulator of int16 activations: the mantissa is cut to 16 bits, and it rounds once.
 * Used when the bias is int64 or absent; with an int32 bias, int16 activations take tenon_rescale(). */
static inline int32_t tenon_rescale_wide(int64_t value, struct tenon_multiplier by)
{
    int64_t mantissa = by.mantissa < 0x7fff0000 ? (by.mantissa + (1 << 15)) >> 16 : 0x7fff;
    int bits = by.shift < 15 ? 15 - by.shift : 1;
    uint64_t product = (uint64_t)value * (uint64_t)mantissa + (UINT64_C(1) << (bits - 1));
    return (int32_t)((int64_t)product >> bits);
}

/* The stored values that a result may take. */
struct tenon_quant_range {
    int32_t min, max;
};

/* The stored value nearest to `real`, ties away from zero. NaN gives the minimum. */
static inline int32_t tenon_quantise(float real, float scale, int32_t zero_point,
                                     struct tenon_quant_range range)
{
    double stored = (double)roundf(real / scale) + zero_point;
    return stored >= range.max ? range.max : stored > range.min ? (int32_t)stored : range.min;
}

/* Narrows a type's range to a fused activation's real bounds, which may be infinite. */
static inline struct tenon_quant_range
tenon_activation_range(float low, float high, float scale, int32_t zero_point, struct tenon_quant_range type)
{
    struct tenon_quant_range range = {tenon_quantise(low, scale, zero_point, type),
                                      tenon_quantise(high, scale, zero_point, type)};
    return range;
}

/* From an accumulator to the stored result. */
static inline int32_t tenon_requantise(int32_t value, struct tenon_multiplier by, int32_t zero_point,
                                       struct tenon_quant_range range)
{
    return tenon_clamp((int64_t)tenon_rescale(value, by) + zero_point, range.min, range.max);
}

/* For one output channel of a convolution (plain, depthwise or transposed) with int8 weights, whether they
 * have one scale or many, and of a fully connected layer whose weights have several scales. */
static inline struct tenon_multiplier tenon_channel_multiplier(float input, float weight, float output)
{
    return tenon_multiplier_of((double)input * (double)weight / (double)output);
}

/* For convolutions with uint8 weights, fully connected layers with one weight scale, and matrix products. */
static inline struct tenon_multiplier tenon_tensor_multiplier(float input, float weight, float output)
{
    float product = input * weight;
    return tenon_multiplier_of((double)product / (double)output);
}

/* For an element-wise product: requantise (a - a's zero point) * (b - b's zero point) by it. */
static inline struct tenon_multiplier tenon_mul_multiplier(float a, float b, float output)
{
    float product = a * b;
    float real = product / output;
    return tenon_multiplier_of(real);
}

/* For a change of scale alone: requantise (x - x's zero point) by it. */
static inline struct tenon_multiplier tenon_convert_multiplier(float input, float output)
{
    return tenon_multiplier_of((double)input / (double)output);
}

/* Addition and subtraction bring both operands to a common, finer scale first. */
struct tenon_add_scaling {
    int32_t left_shift;
    struct tenon_multiplier a, b, output;
};

static inline struct tenon_add_scaling tenon_add_scaling_of(float a, float b, float output, bool is_int16)
{
    struct tenon_add_scaling scaling;
    double common = 2.0 * (double)(a > b ? a : b);
    scaling.left_shift = is_int16 ? 15 : 20;
    scaling.a = tenon_multiplier_of(a / common);
    scaling.b = tenon_multiplier_of(b / common);
    scaling.output = tenon_multiplier_of(common / ldexp(output, scaling.left_shift));
    return scaling;
}

/* One operand, less its zero point, on the common scale. Add or subtract two of these, then requantise by
 * the scaling's `output`. */
static inline int32_t tenon_add_operand(int32_t centred, int32_t left_shift, struct tenon_multiplier by)
{
    return tenon_rescale((int32_t)((uint32_t)centred << left_shift), by);
}

/* An average pool's result from the sum of `count` stored values (zero points left in, padding left out). */
static inline int32_t tenon_rounded_average(int64_t sum, int64_t count)
{
    return (int32_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count);
}

/* A mean is tenon_requantise() of the sum of (x - x's zero point) over `count` >= 1 values, by this. */
static inline struct tenon_multiplier tenon_mean_multiplier(float input, float output, int64_t count)
{
    struct tenon_multiplier by = tenon_convert_multiplier(input, output);
    int bits = 0;
    while (bits < 32 && bits < 31 + by.shift && count >> (bits + 1))
        bits++;
    by.mantissa = (int32_t)(by.mantissa * (INT64_C(1) << bits) / count);
    by.shift -= bits;
    return by;
}

#endif
