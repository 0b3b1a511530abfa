/* 64-bit Arm. SIMD_DOT adds the dot product of Armv8.2, and SIMD_I8MM the matrix product of Armv8.6. */
#ifndef CPU_SIMD_NEON_H
#define CPU_SIMD_NEON_H

#include <arm_neon.h>

#include "partial_bytes.h"

#define ACCUMULATORS 24
#define PANEL_VECTORS 4

INLINE vf vf_fma(vf a, vf b, vf sum)
{
    return vfmaq_f32(sum, a, b);
}

INLINE vf vf_min(vf a, vf b)
{
    return vminq_f32(a, b);
}

INLINE vf vf_max(vf a, vf b)
{
    return vmaxq_f32(a, b);
}

INLINE vf vf_sqrt(vf a)
{
    return vsqrtq_f32(a);
}

INLINE vi vi_min(vi a, vi b)
{
    return (vi)vminq_s32((vsigned)a, (vsigned)b);
}

INLINE vi vi_max(vi a, vi b)
{
    return (vi)vmaxq_s32((vsigned)a, (vsigned)b);
}

INLINE float vf_sum(vf value)
{
    return vaddvq_f32(value);
}

INLINE float vf_largest(vf value)
{
    return vmaxvq_f32(value);
}

INLINE int32_t vi_sum(vi value)
{
    return (int32_t)vaddvq_u32(value);
}

INLINE int32_t vi_largest(vi value)
{
    return vmaxvq_s32((vsigned)value);
}

INLINE vf vf_load_some(const void *from, size_t count)
{
    const float *floats = from;
    if (count == LANES)
        return vf_load(from);
    return (vf){floats[0], count > 1 ? floats[1] : 0, count > 2 ? floats[2] : 0, 0};
}

INLINE void vf_store_some(void *to, vf value, size_t count)
{
    if (count == LANES) {
        vf_store(to, value);
        return;
    }
    float first = value[0], second = value[1], third = value[2];
    memcpy(to, &first, 4);
    if (count > 1)
        memcpy((char *)to + 4, &second, 4);
    if (count > 2)
        memcpy((char *)to + 8, &third, 4);
}

INLINE vi vi_load_bytes(const void *from, size_t count)
{
    const vi spread = {0xffffff00, 0xffffff01, 0xffffff02, 0xffffff03};
    return (vi)vqtbl1q_u8((uint8x16_t)vi_splat((uint32_t)load_partial_bytes(from, count)),
                          (uint8x16_t)spread);
}

INLINE void vi_store_bytes(void *to, vi value, size_t count)
{
    vi bytes = (vi)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)vi_splat(0x0c080400));
    store_partial_bytes(to, bytes[0], count);
}

INLINE void vi_store_bytes_twice(void *first_to, vi first, void *second_to, vi second)
{
    vi_store_bytes(first_to, first, LANES);
    vi_store_bytes(second_to, second, LANES);
}

INLINE void vi_store_byte_pair(void *to, vi first, vi second)
{
    vst1_u8(to, vmovn_u16(vuzp1q_u16((uint16x8_t)first, (uint16x8_t)second)));
}

INLINE vi vi_doubling_high_mul(vi a, vi b)
{
    return (vi)vqrdmulhq_s32((vsigned)a, (vsigned)b);
}

INLINE vi look_up_vector(const uint8_t *table, vi bytes)
{
    uint8x16_t index = (uint8x16_t)bytes, result = {0};
    UNROLL
    for (int part = 0; part < 4; part++, index -= 64)
        result = vqtbx4q_u8(result, vld1q_u8_x4(table + 64 * part), index);
    return (vi)result;
}

#ifdef SIMD_DOT
#ifdef SIMD_I8MM
#define DOT_DEPTH 8
#endif
#include "dot_of_bytes.h"

INLINE vi dot_add(vi sum, vi inputs, vi weights)
{
    return (vi)vdotq_s32((vsigned)sum, (int8x16_t)inputs, (int8x16_t)weights);
}
#else
/* Two products of bytes for each lane: one widening multiply, and one pairwise add. */
#define DOT_DEPTH 2
#include "dot_of_bytes.h"

INLINE vi dot_load_weights(const int8_t *from)
{
    return (vi)vcombine_s8(vld1_s8(from), vdup_n_s8(0));
}

INLINE vi dot_add(vi sum, vi inputs, vi weights)
{
    return (vi)vpadalq_s16((vsigned)sum,
                           vmull_s8(vget_low_s8((int8x16_t)inputs), vget_low_s8((int8x16_t)weights)));
}
#endif

#endif
