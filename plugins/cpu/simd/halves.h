/* Whole vectors to and from float16 in memory, where the instruction set converts them. Subnormal halves keep
 * their values even while denormal floats are flushed. */
#ifndef CPU_SIMD_HALVES_H
#define CPU_SIMD_HALVES_H

#include "simd.h"

#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
#define HAS_HALVES

#ifdef SIMD_AVX512
typedef __m256i x86_halves;
#else
typedef __m128i x86_halves;
#endif

INLINE vf vf_load_halves(const void *from)
{
    x86_halves halves;
    memcpy(&halves, from, sizeof halves);
    return X86(cvtph_ps)(halves);
}

INLINE void vf_store_halves(void *to, vf value)
{
    x86_halves halves = X86(cvtps_ph)(value, 0); /* to nearest */
    memcpy(to, &halves, sizeof halves);
}

#elif defined(SIMD_NEON)
#define HAS_HALVES

INLINE vf vf_load_halves(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

INLINE void vf_store_halves(void *to, vf value)
{
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(value)));
}
#endif

#endif
