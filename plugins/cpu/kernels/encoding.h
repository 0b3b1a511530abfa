/* Loading and storing the elements of float and quantised tensors as float vectors. */
#ifndef CPU_KERNELS_ENCODING_H
#define CPU_KERNELS_ENCODING_H

#include "../simd/simd.h"
#include "kernels.h"

typedef uint16_t vwords __attribute__((vector_size(2 * LANES)));

/* Converts integers to float without a conversion instruction: n in the low bits of the float 2^23
 * (0x4b000000) reads as 2^23 + n. One subtraction then removes both 2^23 and the zero point. */
struct decoder {
    vi bits;
    vf zero;
};

INLINE struct decoder decoder_of(const struct cpu_encoding *encoding)
{
    struct decoder decoder = {
        vi_splat(0x4b000000 | encoding->sign_bit),
        vf_splat(8388608.0f + (float)(encoding->zero_point + (int32_t)encoding->sign_bit))};
    return decoder;
}

/* Stored values less the zero point, not yet scaled. */
INLINE vf load_centred(enum cpu_storage storage, const struct decoder *decoder, const void *from,
                       size_t count)
{
    if (storage == CPU_FLOAT)
        return vf_load_some(from, count);
    if (storage == CPU_BYTE)
        return (vf)(vi_load_bytes(from, count) ^ decoder->bits) - decoder->zero;
    vwords words = {0};
    if (count == LANES)
        memcpy(&words, from, sizeof words);
    else
        memcpy(&words, from, count % LANES * 2);
    return (vf)(__builtin_convertvector(words, vi) ^ decoder->bits) - decoder->zero;
}

struct encoder {
    vf zero, min, max;
};

INLINE struct encoder encoder_of(const struct cpu_encoding *encoding)
{
    float rounder = encoding->storage == CPU_FLOAT ? -0.0f : CPU_MAGIC_BIAS;
    struct encoder encoder = {vf_splat(rounder + (float)encoding->zero_point),
                              vf_splat(rounder + encoding->min), vf_splat(rounder + encoding->max)};
    return encoder;
}

/* value * scale + zero point, clamped. For integer storage, the magic bias leaves it rounded in the low
 * bits. */
INLINE vi encode_scaled(const struct encoder *encoder, vf value, vf scale)
{
    return (vi)vf_clamp(vf_fma(value, scale, encoder->zero), encoder->min, encoder->max);
}

INLINE void store_encoded(enum cpu_storage storage, void *to, vi value, size_t count)
{
    if (storage == CPU_FLOAT) {
        vf_store_some(to, (vf)value, count);
    } else if (storage == CPU_BYTE) {
        vi_store_bytes(to, value, count);
    } else {
        vwords words = __builtin_convertvector(value, vwords);
        if (count == LANES)
            memcpy(to, &words, sizeof words);
        else
            memcpy(to, &words, count % LANES * 2);
    }
}

/* tenon_rescale() in each lane. */
struct rescaler {
    vi mantissa, left, right, half, tie;
};

INLINE struct rescaler rescaler_of(vi mantissa, vi shift)
{
    struct rescaler by = {.mantissa = mantissa, .left = vi_max(shift, vi_splat(0))};
    by.right = by.left - shift;
    by.half = (vi_splat(1) << by.right) >> 1;
    by.tie = vi_min(by.right, vi_splat(1));
    return by;
}

INLINE vi rescale(vi value, const struct rescaler *by)
{
    vi product = vi_doubling_high_mul(value << by->left, by->mantissa);
    /* The remainder is rounded apart from the quotient, where adding a half cannot overflow. */
    vi quotient = (vi)((vsigned)product >> (vsigned)by->right);
    vi remainder = product - (quotient << by->right);
    return quotient + ((remainder + by->half - (product >> 31 & by->tie)) >> by->right);
}

INLINE vi requantise(vi value, const struct rescaler *by, const struct cpu_encoding *encoding)
{
    vi zero = vi_splat((uint32_t)encoding->zero_point);
    vi min = vi_splat((uint32_t)(int32_t)encoding->min) - zero,
       max = vi_splat((uint32_t)(int32_t)encoding->max) - zero;
    return vi_min(vi_max(rescale(value, by), min), max) + zero;
}

/* Requantises `count` vectors of sums for the same columns as TensorFlow Lite does. */
INLINE void store_exactly(const struct cpu_epilogue *epilogue, const vi *sums, size_t sums_stride,
                          size_t count, char *output, size_t stride, size_t column, size_t lanes)
{
    const struct cpu_encoding encoding = epilogue->output;
    vi mantissa = vi_load(epilogue->mantissas + column), shift = vi_load(epilogue->shifts + column);
#ifdef HAS_HIGH_MUL_ADD
    /* TensorFlow Lite rounds twice, after the multiply and after the shift. When negative results are
     * clamped away, both rounding offsets can go into one addition. */
    if (epilogue->rounds_once && lanes == LANES && count % 2 == 0) {
        vi rest = ~shift, zero = vi_splat((uint32_t)encoding.zero_point);
        vi min = vi_splat((uint32_t)((int32_t)encoding.min - encoding.zero_point));
        vi max = vi_splat((uint32_t)((int32_t)encoding.max - encoding.zero_point));
        vpairs halves = (vpairs)(vi_splat(1) << rest), odd_mantissa = (vpairs)mantissa >> 32;
        vpairs even_half = (halves << 32 >> 1) + (1 << 30), odd_half = (halves >> 32 << 31) + (1 << 30);
        for (size_t i = 0; i < count; i += 2) {
            vi results[2];
            UNROLL
            for (size_t j = 0; j < 2; j++) {
                vi high =
                    vi_high_mul_add(sums[(i + j) * sums_stride], mantissa, odd_mantissa, even_half, odd_half);
                results[j] = vi_min(vi_max((vi)((vsigned)high >> (vsigned)rest), min), max) + zero;
            }
            vi_store_bytes_twice(output + i * stride, results[0], output + (i + 1) * stride, results[1]);
        }
        return;
    }
#endif
    struct rescaler by = rescaler_of(mantissa, shift);
    for (size_t i = 0; i < count; i++)
        vi_store_bytes(output + i * stride, requantise(sums[i * sums_stride], &by, &encoding), lanes);
}

INLINE vf apply_slope(vf value, vf slope)
{
    return vf_fma(vf_min(vf_splat(0), value), slope, vf_max(vf_splat(0), value));
}

#endif
