/* The vector layer under the kernels. The build defines one SIMD_* macro for each variant; arithmetic that
 * the compiler's vector types express is written with operators, and each instruction set supplies the rest:
 *
 *   vf_fma, vf_min, vf_max, vf_sqrt, vi_min, vi_max  min and max keep a NaN in their second operand
 *   vf_sum, vf_largest, vi_sum, vi_largest           across the lanes
 *   vf_load_some, vf_store_some                      the first 1 to LANES elements; the rest load as 0
 *   vi_load_bytes, vi_store_bytes[_twice]            one byte to a lane, zero-extended or truncated
 *   vi_store_byte_pair                               two vectors, side by side
 *   vi_doubling_high_mul                             as the SDK's, for a positive second operand
 *   vi_high_mul_add                                  optional; see avx2.h
 *   look_up_vector                                   4 * LANES bytes through a table of 256
 *   dot_stage, dot_load_weights, dot_splat, dot_add  sums of DOT_DEPTH 8-bit products in each lane
 *
 * None of them touches memory beyond the elements asked for. */
#ifndef CPU_SIMD_H
#define CPU_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Instrumented or emulated kernels would take minutes to compile in their unrolled form. */
#if defined(__SANITIZE_ADDRESS__) || defined(SIMD_EMULATED)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(SIMD_AVX512)
#define LANES 16
#elif defined(SIMD_AVX2)
#define LANES 8
#else
#define LANES 4
#endif

#define FREE_MASKS (LANES == 16) /* a partial vector costs no more than a whole one */

typedef float vf __attribute__((vector_size(4 * LANES)));
/* Integer lanes wrap. Cast to vsigned for comparisons, right shifts and conversions. */
typedef uint32_t vi __attribute__((vector_size(4 * LANES)));
typedef int32_t vsigned __attribute__((vector_size(4 * LANES)));
typedef uint64_t vpairs __attribute__((vector_size(4 * LANES)));
typedef float vf_unaligned __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

INLINE vf vf_load(const void *from)
{
    return *(const vf_unaligned *)from;
}

INLINE void vf_store(void *to, vf value)
{
    *(vf_unaligned *)to = value;
}

INLINE vi vi_load(const void *from)
{
    return (vi)vf_load(from);
}

INLINE vf vf_splat(float value)
{
    return value - (vf){0};
}

INLINE vi vi_splat(uint32_t value)
{
    return value + (vi){0};
}

INLINE vf vf_from_int(vi value)
{
    return __builtin_convertvector((vsigned)value, vf);
}

INLINE vi vi_truncate(vf value)
{
    return (vi) __builtin_convertvector(value, vsigned);
}

INLINE vf vf_select(vsigned where, vf chosen, vf otherwise)
{
    return (vf)(((vsigned)chosen & where) | ((vsigned)otherwise & ~where));
}

#if defined(SIMD_AVX512)
#include "avx512.h"
#elif defined(SIMD_AVX2)
#include "avx2.h"
#elif defined(SIMD_NEON)
#include "neon.h"
#else
#include "portable.h"
#endif

/* Stops the compiler from loading a value again for each of its uses. */
#if defined(SIMD_NEON)
#define IN_REGISTER(value) __asm__("" : "+w"(value))
#elif defined(SIMD_EMULATED) || !(defined(SIMD_AVX2) || defined(SIMD_AVX512))
#define IN_REGISTER(value) (void)(value)
#else
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#endif

/* A core that runs in order waits for a value that is used as soon as it is loaded. There, kernels load
 * LOAD_AHEAD rows early, and this keeps the compiler from undoing that to save a register. */
#ifdef SIMD_NEON
#define LOAD_AHEAD 1
#define LOADED_BEFORE_USE(early, used) __asm__("" : "+w"(early), "+w"(used))
#else
#define LOAD_AHEAD 0
#define LOADED_BEFORE_USE(early, used) (void)0
#endif

INLINE vf vf_clamp(vf value, vf min, vf max)
{
    return vf_min(max, vf_max(min, value));
}

INLINE vf vf_abs(vf value)
{
    return (vf)((vi)value & 0x7fffffff);
}

INLINE vf vf_copy_sign(vf magnitude, vf sign)
{
    return (vf)((vi)magnitude | ((vi)sign & 0x80000000));
}

INLINE vsigned lane_numbers(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vsigned)vi_load(numbers);
}

/* Replaces the lanes from `count` on. */
INLINE vf vf_keep(vf value, size_t count, vf filler)
{
    return count == LANES ? value : vf_select(lane_numbers() < (int32_t)count, value, filler);
}

INLINE size_t lanes_left(size_t at, size_t end)
{
    return end - at < LANES ? end - at : LANES;
}

/* Where the vector for `channel` starts. The last is moved back to overlap the one before, so partial
 * vectors are needed only with fewer than LANES channels. */
INLINE size_t overlapped(size_t channel, size_t channels)
{
    return channel + LANES <= channels || channels < LANES ? channel : channels - LANES;
}

/* Runs the statement for each vector of `total` elements, with `at` and `lanes` set. Whole vectors get a loop
 * of their own, in which `lanes` is a constant. */
#define FOR_VECTORS(at, lanes, total, ...)                                                                   \
    do {                                                                                                     \
        size_t at = 0;                                                                                       \
        for (; at + LANES <= (total); at += LANES) {                                                         \
            const size_t lanes = LANES;                                                                      \
            __VA_ARGS__;                                                                                     \
        }                                                                                                    \
        if (at < (total)) {                                                                                  \
            const size_t lanes = ((total)-at) % LANES;                                                       \
            __VA_ARGS__;                                                                                     \
        }                                                                                                    \
    } while (0)

/* Each variant's tables are named after it. */
#ifndef SIMD_NAME
#define SIMD_NAME portable
#endif
#define SIMD_JOIN(prefix, name) prefix##name
#define SIMD_SYMBOL(prefix, name) SIMD_JOIN(prefix, name)

#endif
