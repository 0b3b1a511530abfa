/* Widens float16 weights four at a time, with the results of tenon_half_to_float(). */
#ifndef COMMON_HALVES_H
#define COMMON_HALVES_H

#include <tenon/sdk/values.h>

static inline void widen_halves(float *floats, const void *halves, size_t count)
{
    typedef uint16_t narrow __attribute__((vector_size(8)));
    typedef int32_t wide __attribute__((vector_size(16)));
    typedef uint32_t bits __attribute__((vector_size(16)));
    typedef float reals __attribute__((vector_size(16)));
    const int32_t rebias = 112 << 23;
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        narrow given;
        memcpy(&given, (const char *)halves + 2 * i, sizeof given);
        wide half = __builtin_convertvector(given, wide), magnitude = half & 0x7fff;
        wide normal = (magnitude << 13) + rebias + ((magnitude >= 0x7c00) & rebias);
        wide subnormal = (wide)(__builtin_convertvector(magnitude, reals) * 0x1p-24F);
        wide is_subnormal = magnitude < 0x400;
        bits result = (bits)((is_subnormal & subnormal) | (~is_subnormal & normal)) | (bits)(half ^ magnitude)
                                                                                          << 16;
        memcpy(floats + i, &result, sizeof result);
    }
    for (; i < count; i++)
        floats[i] = tenon_load_float(halves, TENON_TYPE_FLOAT16, i);
}

#endif
