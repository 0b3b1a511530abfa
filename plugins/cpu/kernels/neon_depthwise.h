/* The sums of a depthwise run on Arm, for depthwise_pool.h. All of a line's pixels are loaded first and the
 * taps then taken in turn, so that on a small core no instruction waits for the one before it. At an edge,
 * `inside` has a bit for each input column that exists. */
#ifndef CPU_KERNELS_NEON_DEPTHWISE_H
#define CPU_KERNELS_NEON_DEPTHWISE_H

#include "encoding.h"

enum { MIN_FIXED_CHANNELS = 2 * LANES, WORD_TAPS = true };

INLINE vf load_tap(enum cpu_storage storage, const float *tap, size_t channel)
{
    return storage == CPU_BYTE ? vf_from_int((vi)vmovl_s16(vld1_s16((const int16_t *)tap + channel)))
                               : vf_load(tap + channel);
}

// NOLINTBEGIN(performance-no-int-to-ptr)

/* Hiding the offset keeps it in a register for all lines, so that no load waits for an addition. */
INLINE const void *column_at(uintptr_t line, size_t offset)
{
    __asm__("" : "+r"(offset));
    return (const void *)(line + offset);
}

INLINE void add_line(vf *sums, const vf *taps, uintptr_t input, size_t pixel, const struct decoder *decoder,
                     size_t lanes, uint32_t inside, const enum cpu_storage storage, const size_t width,
                     const size_t stride, const bool edge)
{
    const size_t group = RUN / stride, columns = (group - 1) * stride + width;
    UNROLL
    for (size_t first = 0; first < RUN; first += group) {
        uintptr_t from = input + first * stride * pixel;
        vf values[RUN + MAX_FIXED_WIDTH];
        UNROLL
        for (size_t i = 0; i < columns; i++) {
            __asm__("" : "+r"(inside));
            bool exists = !edge || __builtin_expect(inside >> (first * stride + i) & 1, 1);
            values[i] =
                exists ? load_centred(storage, decoder, column_at(from, i * pixel), lanes) : vf_splat(0);
            IN_REGISTER(values[i]);
        }
        UNROLL
        for (size_t i = 0; i < width * group; i++) {
            vf *sum = &sums[first + i % group];
            *sum = vf_fma(values[i % group * stride + i / group], taps[i / group], *sum);
            IN_REGISTER(*sum);
        }
    }
}

INLINE void add_byte_line(int32x4_t totals[2][RUN], const int16_t *taps, size_t weight_stride,
                          uintptr_t input, size_t pixel, uint8x8_t zero, uint32_t inside,
                          const bool is_signed, const size_t width, const size_t stride, const bool edge)
{
    const size_t group = RUN / stride, columns = (group - 1) * stride + width;
    UNROLL
    for (size_t first = 0; first < RUN; first += group) {
        uintptr_t from = input + first * stride * pixel;
        uint8x8_t bytes[RUN + MAX_FIXED_WIDTH];
        int16x8_t values[RUN + MAX_FIXED_WIDTH];
        UNROLL
        for (size_t i = 0; i < columns; i++) {
            __asm__("" : "+r"(inside));
            bool exists = !edge || __builtin_expect(inside >> (first * stride + i) & 1, 1);
            bytes[i] = exists ? vld1_u8(column_at(from, i * pixel)) : zero;
            IN_REGISTER(bytes[i]);
        }
        UNROLL
        for (size_t i = 0; i < columns; i++) {
            values[i] = is_signed ? vsubl_s8((int8x8_t)bytes[i], (int8x8_t)zero)
                                  : (int16x8_t)vsubl_u8(bytes[i], zero);
            IN_REGISTER(values[i]);
        }
        UNROLL
        for (size_t t = 0; t < width; t++) {
            int16x8_t tap = vld1q_s16(taps + t * weight_stride);
            UNROLL
            for (size_t x = 0; x < group; x++) {
                /* Around the intrinsics, GCC copies the sums to other registers and back. */
                __asm__("smlal %0.4s, %1.4h, %2.4h"
                        : "+w"(totals[0][first + x])
                        : "w"(values[x * stride + t]), "w"(tap));
                __asm__("smlal2 %0.4s, %1.8h, %2.8h"
                        : "+w"(totals[1][first + x])
                        : "w"(values[x * stride + t]), "w"(tap));
            }
        }
    }
}

// NOLINTEND(performance-no-int-to-ptr)

/* Two vectors of channels, which lie at `origin` in each input line. */
INLINE void sum_bytes(vf sums[2][RUN], const struct cpu_window_line *line, uintptr_t origin,
                      const int16_t *taps, size_t weight_stride, const float *bias, uint32_t inside,
                      const size_t width, const size_t stride, const bool edge)
{
    const uint8x8_t zero = vdup_n_u8((uint8_t)line->encoding->zero_point);
    const size_t lines = line->lines, pixel = line->input_pixel_stride;
    int32x4_t totals[2][RUN];
    UNROLL
    for (size_t i = 0; i < 2 * RUN; i++)
        totals[i / RUN][i % RUN] = vdupq_n_s32(0);
    if (line->encoding->sign_bit) {
        for (size_t y = 0; y < lines; y++, taps += width * weight_stride)
            add_byte_line(totals, taps, weight_stride, (uintptr_t)line->inputs[y] + origin, pixel, zero,
                          inside, true, width, stride, edge);
    } else {
        for (size_t y = 0; y < lines; y++, taps += width * weight_stride)
            add_byte_line(totals, taps, weight_stride, (uintptr_t)line->inputs[y] + origin, pixel, zero,
                          inside, false, width, stride, edge);
    }
    UNROLL
    for (size_t i = 0; i < 2 * RUN; i++)
        sums[i / RUN][i % RUN] = vf_from_int((vi)totals[i / RUN][i % RUN]) + vf_load(bias + i / RUN * LANES);
}

#endif
