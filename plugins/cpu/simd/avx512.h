/* AVX-512 F, BW, DQ and VL, as on every core since Skylake-SP. SIMD_VNNI adds the dot product. */
#ifndef CPU_SIMD_AVX512_H
#define CPU_SIMD_AVX512_H

#ifndef SIMD_EMULATED
#include <immintrin.h>
#endif

#define ACCUMULATORS 24
#define PANEL_VECTORS 4

#define X86(name) _mm512_##name
typedef __m512i x86_integers;
#include "x86.h"

#define FOLD_LANES(type, value, combine)                                                                     \
    (value) = combine((value), (type)_mm512_shuffle_f32x4((vf)(value), (vf)(value), 0x4e));                  \
    (value) = combine((value), (type)_mm512_shuffle_f32x4((vf)(value), (vf)(value), 0xb1));                  \
    (value) = combine((value), (type)_mm512_permute_ps((vf)(value), 0x4e));                                  \
    (value) = combine((value), (type)_mm512_permute_ps((vf)(value), 0xb1))
#include "across_lanes.h"

INLINE __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1u << count) - 1);
}

/* Masked accesses are as fast as plain ones, so use a plain one only if the count is a constant. */
#define IS_WHOLE(count) (__builtin_constant_p(count) && (count) == LANES)

INLINE vf vf_load_some(const void *from, size_t count)
{
    return IS_WHOLE(count) ? vf_load(from) : (vf)_mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vf_store_some(void *to, vf value, size_t count)
{
    if (IS_WHOLE(count))
        vf_store(to, value);
    else
        _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

INLINE vi vi_load_bytes(const void *from, size_t count)
{
    return (vi)_mm512_cvtepu8_epi32(IS_WHOLE(count) ? _mm_loadu_si128(from)
                                                    : _mm_maskz_loadu_epi8(first_lanes(count), from));
}

INLINE void vi_store_bytes(void *to, vi value, size_t count)
{
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)value);
    if (IS_WHOLE(count))
        _mm_storeu_si128(to, bytes);
    else
        _mm_mask_storeu_epi8(to, first_lanes(count), bytes);
}

INLINE void vi_store_bytes_twice(void *first_to, vi first, void *second_to, vi second)
{
    vi_store_bytes(first_to, first, LANES);
    vi_store_bytes(second_to, second, LANES);
}

INLINE void vi_store_byte_pair(void *to, vi first, vi second)
{
    vi_store_bytes_twice(to, first, (char *)to + LANES, second);
}

INLINE vi vi_doubling_high_mul(vi a, vi b)
{
    vpairs even = (vpairs)_mm512_mul_epi32((__m512i)a, (__m512i)b);
    vpairs odd = (vpairs)_mm512_mul_epi32((__m512i)((vpairs)a >> 32), (__m512i)((vpairs)b >> 32));
    return (vi)_mm512_mask_blend_epi32(0xaaaa, (__m512i)((even + (1 << 30)) >> 31),
                                       (__m512i)((odd + (1 << 30)) << 1));
}

/* These two are explained in avx2.h. */
#define HAS_HIGH_MUL_ADD
INLINE vi vi_high_mul_add(vi a, vi b, vpairs odd_b, vpairs even_c, vpairs odd_c)
{
    vpairs even = (vpairs)_mm512_mul_epi32((__m512i)a, (__m512i)b) + even_c;
    vpairs odd = (vpairs)_mm512_mul_epi32((__m512i)((vpairs)a >> 32), (__m512i)odd_b) + odd_c;
    return (vi)_mm512_mask_blend_epi32(0xaaaa, (__m512i)(even >> 32), (__m512i)odd);
}

INLINE vi look_up_vector(const uint8_t *table, vi bytes)
{
    typedef uint8_t narrow __attribute__((vector_size(64)));
    narrow index = (narrow)bytes;
    vi result = {0};
    UNROLL
    for (int part = 0; part < 16; part++) {
        __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table + 16 * part)));
        __m512i bounded = _mm512_adds_epu8((__m512i)index, (__m512i)vi_splat(0x70707070));
        result |= (vi)_mm512_shuffle_epi8(entries, bounded);
        index -= 16;
    }
    return result;
}

#ifdef SIMD_VNNI
#include "dot_of_bytes.h"

INLINE vi dot_add(vi sum, vi inputs, vi weights)
{
#ifdef SIMD_EMULATED
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)inputs, (__m512i)weights);
#else
    /* Around the intrinsic, GCC copies each accumulator to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
    return sum;
#endif
}
#else

INLINE void dot_stage(dot_operand *to, const uint8_t *from, uint8_t xor_mask)
{
    __m512i words = _mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
    vf_store(to, (vf)((vi)words ^ xor_mask * 0x00010001u));
}

INLINE vi dot_load_weights(const int8_t *from)
{
    return (vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
}

INLINE vi dot_splat(const void *from)
{
    uint32_t pair;
    memcpy(&pair, from, sizeof pair);
    return vi_splat(pair);
}
#endif

#endif
