/* The AVX-512 and VNNI intrinsics that the vector layer uses, in plain C from Intel's descriptions, so that
 * those kernels are tested on any machine. Masked accesses touch their lanes alone, where ASan sees them. */
#ifndef TESTS_CPU_SIMD_EMULATION_H
#define TESTS_CPU_SIMD_EMULATION_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <tenon/sdk/values.h>

#define EMULATED static __attribute__((noinline, unused))
#define EACH(count) for (int i = 0; i < (count); i++)

/* Adds four products of an unsigned and a signed byte to each sum. */
static inline void add_byte_products(uint32_t *sums, const uint8_t *a, const int8_t *b, int lanes)
{
    EACH(4 * lanes)
    sums[i / 4] += (uint32_t)(a[i] * b[i]);
}

#ifdef SIMD_AVX2
#include <immintrin.h>

EMULATED __m256i emulated_dpbusd_256(__m256i sum, __m256i a, __m256i b)
{
    uint32_t sums[8];
    memcpy(sums, &sum, sizeof sums);
    add_byte_products(sums, (const uint8_t *)&a, (const int8_t *)&b, 8);
    memcpy(&sum, sums, sizeof sums);
    return sum;
}
#else
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define VECTOR(name, type, bytes) typedef type name __attribute__((vector_size(bytes)))
VECTOR(__m512, float, 64);
VECTOR(__m512i, int64_t, 64);
VECTOR(__m256i, uint8_t, 32);
VECTOR(__m128i, uint8_t, 16);
VECTOR(as_int32, int32_t, 64);
VECTOR(as_int16, int16_t, 64);
VECTOR(as_uint8, uint8_t, 64);
VECTOR(as_halves, uint16_t, 32);
typedef uint16_t __mmask16;

/* Defines a function whose result, seen as `view`, has `expression` in each lane i. */
#define LANEWISE(result, view, name, parameters, expression)                                                 \
    EMULATED result name parameters                                                                          \
    {                                                                                                        \
        view lanes = {0};                                                                                    \
        EACH((int)(sizeof lanes / sizeof lanes[0]))                                                          \
        lanes[i] = expression;                                                                               \
        return (result)lanes;                                                                                \
    }
#define I32(vector) ((as_int32)(vector))
#define I16(vector) ((as_int16)(vector))
#define U8(vector) ((as_uint8)(vector))

static inline int16_t saturated(int value)
{
    return (int16_t)(value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value);
}

// clang-format off
LANEWISE(__m512, __m512, _mm512_fmadd_ps, (__m512 a, __m512 b, __m512 c), fmaf(a[i], b[i], c[i]))
LANEWISE(__m512, __m512, _mm512_min_ps, (__m512 a, __m512 b), a[i] < b[i] ? a[i] : b[i])
LANEWISE(__m512, __m512, _mm512_max_ps, (__m512 a, __m512 b), a[i] > b[i] ? a[i] : b[i])
LANEWISE(__m512, __m512, _mm512_sqrt_ps, (__m512 a), sqrtf(a[i]))
LANEWISE(__m512, __m512, _mm512_permute_ps, (__m512 a, int order), a[(i & 12) + (order >> 2 * (i & 3) & 3)])
LANEWISE(__m512, __m512, _mm512_shuffle_f32x4, (__m512 a, __m512 b, int order),
         (i < 8 ? a : b)[4 * (order >> 2 * (i / 4) & 3) + i % 4])
LANEWISE(__m512, __m512, _mm512_maskz_loadu_ps, (__mmask16 mask, const void *from),
         mask >> i & 1 ? ((const float *)from)[i] : 0)
LANEWISE(__m512i, as_int32, _mm512_min_epi32, (__m512i a, __m512i b), I32(a)[i] < I32(b)[i] ? I32(a)[i] : I32(b)[i])
LANEWISE(__m512i, as_int32, _mm512_max_epi32, (__m512i a, __m512i b), I32(a)[i] > I32(b)[i] ? I32(a)[i] : I32(b)[i])
LANEWISE(__m512i, __m512i, _mm512_mul_epi32, (__m512i a, __m512i b), (int64_t)I32(a)[2 * i] * I32(b)[2 * i])
LANEWISE(__m512i, as_int32, _mm512_mask_blend_epi32, (__mmask16 mask, __m512i a, __m512i b),
         mask >> i & 1 ? I32(b)[i] : I32(a)[i])
LANEWISE(__m512i, as_int32, _mm512_madd_epi16, (__m512i a, __m512i b),
         (int32_t)((int64_t)I16(a)[2 * i] * I16(b)[2 * i] + I16(a)[2 * i + 1] * I16(b)[2 * i + 1]))
LANEWISE(__m512i, as_int16, _mm512_maddubs_epi16, (__m512i a, __m512i b),
         saturated(U8(a)[2 * i] * (int8_t)U8(b)[2 * i] + U8(a)[2 * i + 1] * (int8_t)U8(b)[2 * i + 1]))
LANEWISE(__m512i, as_int32, _mm512_cvtepu8_epi32, (__m128i a), a[i])
LANEWISE(__m512i, as_int16, _mm512_cvtepu8_epi16, (__m256i a), a[i])
LANEWISE(__m512i, as_int16, _mm512_cvtepi8_epi16, (__m256i a), (int8_t)a[i])
LANEWISE(__m512i, as_uint8, _mm512_broadcast_i32x4, (__m128i a), a[i % 16])
LANEWISE(__m512i, as_uint8, _mm512_adds_epu8, (__m512i a, __m512i b),
         U8(a)[i] + U8(b)[i] > 255 ? 255 : U8(a)[i] + U8(b)[i])
LANEWISE(__m512i, as_uint8, _mm512_shuffle_epi8, (__m512i a, __m512i b),
         U8(b)[i] & 128 ? 0 : U8(a)[(i & 48) + (U8(b)[i] & 15)])
LANEWISE(__m128i, __m128i, _mm512_cvtepi32_epi8, (__m512i a), (uint8_t)I32(a)[i])
LANEWISE(__m128i, __m128i, _mm_maskz_loadu_epi8, (__mmask16 mask, const void *from),
         mask >> i & 1 ? ((const uint8_t *)from)[i] : 0)
LANEWISE(__m128i, __m128i, _mm_loadu_si128, (const void *from), ((const uint8_t *)from)[i])
LANEWISE(__m256i, __m256i, _mm256_loadu_si256, (const void *from), ((const uint8_t *)from)[i])
LANEWISE(__m512, __m512, _mm512_cvtph_ps, (__m256i a), tenon_half_to_float(((as_halves)a)[i]))
LANEWISE(__m256i, as_halves, _mm512_cvtps_ph, (__m512 a, int rounding __attribute__((unused))),
         tenon_float_to_half(a[i]))
// clang-format on

EMULATED void _mm512_mask_storeu_ps(void *to, __mmask16 mask, __m512 a)
{
    EACH(16)
    if (mask >> i & 1)
        memcpy((char *)to + 4 * i, (const char *)&a + 4 * i, 4);
}

EMULATED void _mm_mask_storeu_epi8(void *to, __mmask16 mask, __m128i a)
{
    EACH(16)
    if (mask >> i & 1)
        ((uint8_t *)to)[i] = a[i];
}

EMULATED void _mm_storeu_si128(void *to, __m128i a)
{
    memcpy(to, &a, sizeof a);
}

EMULATED __m512i _mm512_dpbusd_epi32(__m512i sum, __m512i a, __m512i b)
{
    uint32_t sums[16];
    memcpy(sums, &sum, sizeof sums);
    add_byte_products(sums, (const uint8_t *)&a, (const int8_t *)&b, 16);
    memcpy(&sum, sums, sizeof sums);
    return sum;
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
#endif

#endif
