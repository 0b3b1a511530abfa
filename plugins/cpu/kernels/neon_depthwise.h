/* The sums of a depthwise run on Arm, for depthwise_pool.h. All of a line's pixels are loaded first and the
 * taps then taken in turn, so that on a small core no instruction waits for the one before it. At an edge,
 * `inside` has a bit for each input column that exists. */
#ifndef CPU_KERNELS_NEON_DEPTHWISE_H
#define CPU_KERNELS_NEON_DEPTHWISE_H

#include "encoding.h"

enum { MIN_FIXED_CHANNELS = 2 * LANES };

// NOLINTBEGIN(performance-no-int-to-ptr)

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
        for (size_t i = 0; i < columns; i++, from += pixel) {
            __asm__("" : "+r"(from), "+r"(inside));
            bool exists = !edge || __builtin_expect(inside >> (first * stride + i) & 1, 1);
            values[i] = exists ? load_centred(storage, decoder, (const void *)from, lanes) : vf_splat(0);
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

struct byte_decoder {
    uint8x8_t sign_bit, zero, stored_zero;
};

INLINE void add_byte_line(int32x4_t totals[2][RUN], const float *taps, size_t weight_stride, uintptr_t input,
                          size_t pixel, const struct byte_decoder *decoder, uint32_t inside,
                          const size_t width, const size_t stride, const bool edge)
{
    const size_t group = RUN / stride, columns = (group - 1) * stride + width;
    UNROLL
    for (size_t first = 0; first < RUN; first += group) {
        uintptr_t from = input + first * stride * pixel;
        uint8x8_t bytes[RUN + MAX_FIXED_WIDTH];
        int16x8_t values[RUN + MAX_FIXED_WIDTH];
        UNROLL
        for (size_t i = 0; i < columns; i++, from += pixel) {
            __asm__("" : "+r"(from), "+r"(inside));
            bool exists = !edge || __builtin_expect(inside >> (first * stride + i) & 1, 1);
            bytes[i] = exists ? vld1_u8((const uint8_t *)from) : decoder->stored_zero;
            IN_REGISTER(bytes[i]);
        }
        UNROLL
        for (size_t i = 0; i < columns; i++)
            values[i] = (int16x8_t)vsubl_u8(bytes[i] ^ decoder->sign_bit, decoder->zero);
        UNROLL
        for (size_t t = 0; t < width; t++) {
            const float *reals = taps + t * weight_stride;
            int16x8_t tap = vuzp1q_s16((int16x8_t)vi_truncate(vf_load(reals)),
                                       (int16x8_t)vi_truncate(vf_load(reals + LANES)));
            UNROLL
            for (size_t x = 0; x < group; x++) {
                /* Around the intrinsics, GCC copies the sums to other registers and back. */
                __asm__("smlal %0.4s, %2.4h, %3.4h\n\tsmlal2 %1.4s, %2.8h, %3.8h"
                        : "+&w"(totals[0][first + x]), "+w"(totals[1][first + x])
                        : "w"(values[x * stride + t]), "w"(tap));
            }
        }
    }
}

// NOLINTEND(performance-no-int-to-ptr)

/* Two vectors of channels, which lie at `origin` in each input line. */
INLINE void sum_bytes(vf sums[2][RUN], const struct cpu_window_line *line, uintptr_t origin,
                      const float *taps, size_t weight_stride, const float *bias, uint32_t inside,
                      const size_t width, const size_t stride, const bool edge)
{
    uint8x8_t sign_bit = vdup_n_u8((uint8_t)line->encoding->sign_bit),
              zero = vdup_n_u8((uint8_t)line->encoding->zero_point);
    const struct byte_decoder decoder = {sign_bit, zero ^ sign_bit, zero};
    const size_t lines = line->lines, pixel = line->input_pixel_stride;
    int32x4_t totals[2][RUN];
    UNROLL
    for (size_t i = 0; i < 2 * RUN; i++)
        totals[i / RUN][i % RUN] = vdupq_n_s32(0);
    for (size_t y = 0; y < lines; y++, taps += width * weight_stride)
        add_byte_line(totals, taps, weight_stride, (uintptr_t)line->inputs[y] + origin, pixel, &decoder,
                      inside, width, stride, edge);
    UNROLL
    for (size_t i = 0; i < 2 * RUN; i++)
        sums[i / RUN][i % RUN] = vf_from_int((vi)totals[i / RUN][i % RUN]) + vf_load(bias + i / RUN * LANES);
}

#endif
