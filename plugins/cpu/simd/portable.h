/* Any processor: the compiler maps these loops to what it has. */
#ifndef CPU_SIMD_PORTABLE_H
#define CPU_SIMD_PORTABLE_H

#include <tenon/sdk/quant.h>

#define ACCUMULATORS 8
#define PANEL_VECTORS 2

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_LANES(lane, count) for (size_t lane = 0; lane < (count) && lane < LANES; lane++)

INLINE vf vf_fma(vf a, vf b, vf sum)
{
    return a * b + sum;
}

INLINE vf vf_min(vf a, vf b)
{
    return vf_select(a < b, a, b);
}

INLINE vf vf_max(vf a, vf b)
{
    return vf_select(a > b, a, b);
}

static inline vf vf_sqrt(vf a)
{
    FOR_LANES(lane, LANES)
    a[lane] = sqrtf(a[lane]);
    return a;
}

INLINE vi vi_min(vi a, vi b)
{
    return (vi)vf_select((vsigned)a < (vsigned)b, (vf)a, (vf)b);
}

INLINE vi vi_max(vi a, vi b)
{
    return (vi)vf_select((vsigned)a > (vsigned)b, (vf)a, (vf)b);
}

#define FOLD_LANES(type, value, combine)                                                                     \
    (value) = combine((value), ((type){(value)[2], (value)[3], (value)[0], (value)[1]}));                    \
    (value) = combine((value), ((type){(value)[1], (value)[0], (value)[3], (value)[2]}))
#include "across_lanes.h"

INLINE vf vf_load_some(const void *from, size_t count)
{
    if (count == LANES)
        return vf_load(from);
    vf value = {0};
    memcpy(&value, from, count % LANES * sizeof(float));
    return value;
}

INLINE void vf_store_some(void *to, vf value, size_t count)
{
    if (count == LANES)
        vf_store(to, value);
    else
        memcpy(to, &value, count % LANES * sizeof(float));
}

static inline vi vi_load_bytes(const void *from, size_t count)
{
    vi value = {0};
    FOR_LANES(lane, count)
    value[lane] = ((const uint8_t *)from)[lane];
    return value;
}

static inline void vi_store_bytes(void *to, vi value, size_t count)
{
    FOR_LANES(lane, count)
    ((uint8_t *)to)[lane] = (uint8_t)value[lane];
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

static inline vi vi_doubling_high_mul(vi a, vi b)
{
    FOR_LANES(lane, LANES)
    a[lane] = (uint32_t)tenon_doubling_high_mul((int32_t)a[lane], (int32_t)b[lane]);
    return a;
}

static inline vi look_up_vector(const uint8_t *table, vi bytes)
{
    uint8_t *each = (uint8_t *)&bytes;
    for (size_t i = 0; i < sizeof bytes; i++)
        each[i] = table[each[i]];
    return bytes;
}

typedef int16_t dot_operand;
#define DOT_DEPTH 1
#define DOT_SIGNED false
#define DOT_STAGE 8

INLINE void dot_stage(dot_operand *to, const uint8_t *from, uint8_t xor_mask)
{
    for (size_t i = 0; i < DOT_STAGE; i++)
        to[i] = from[i] ^ xor_mask;
}

INLINE vi dot_load_weights(const int8_t *from)
{
    return (vi)(vsigned){from[0], from[1], from[2], from[3]};
}

INLINE vi dot_splat(const void *from)
{
    return vi_splat((uint32_t)(*(const dot_operand *)from));
}

INLINE vi dot_add(vi sum, vi inputs, vi weights)
{
    return sum + inputs * weights;
}

#endif
