/* Depthwise convolution and pooling, with channels along the lanes. A run of RUN neighbouring outputs is
 * computed together, so that each input pixel is loaded once for all the windows that cover it.
 *
 * Except on Arm, 8-bit operands are multiplied as floats. That is exact while the sums stay below 2^24,
 * and the fast integer instructions need pairs of products for one sum side by side, which this layout
 * lacks. */
#ifndef CPU_KERNELS_DEPTHWISE_POOL_H
#define CPU_KERNELS_DEPTHWISE_POOL_H

#include "encoding.h"

enum { RUN = 8, MAX_FIXED_WIDTH = 7 }; /* kernels up to this width have unrolled forms */

static __attribute__((noinline)) void store_run_general(const struct cpu_epilogue *epilogue, const vf *sums,
                                                        size_t count, char *output, size_t stride,
                                                        size_t channel, size_t lanes)
{
    const struct cpu_encoding encoding = epilogue->output;
    if (epilogue->mantissas) {
        vi whole[RUN], bias = vi_load(epilogue->integer_bias + channel);
        UNROLL
        for (size_t x = 0; x < RUN; x++)
            whole[x] = vi_truncate(sums[x]) + bias;
        store_exactly(epilogue, whole, 1, count, output, stride, channel, lanes);
        return;
    }
    struct encoder encoder = encoder_of(&encoding);
    vf scale = epilogue->scales ? vf_load(epilogue->scales + channel) : vf_splat(1);
    for (size_t x = 0; x < count; x++) {
        vf sum = epilogue->slopes ? apply_slope(sums[x], vf_load(epilogue->slopes + channel)) : sums[x];
        store_encoded(encoding.storage, output + x * stride, encode_scaled(&encoder, sum, scale), lanes);
    }
}

INLINE void store_run(const struct cpu_epilogue *epilogue, struct encoder encoder, const vf *sums,
                      size_t count, char *output, size_t stride, size_t channel, size_t lanes,
                      const enum cpu_storage storage)
{
    if (epilogue->mantissas || epilogue->slopes) {
        vf spilled[RUN];
        UNROLL
        for (size_t x = 0; x < RUN; x++)
            spilled[x] = sums[x];
        store_run_general(epilogue, spilled, count, output, stride, channel, lanes);
        return;
    }
    if (storage == CPU_FLOAT) {
        UNROLL
        for (size_t x = 0; x < RUN; x++)
            if (x < count)
                vf_store_some(output + x * stride, vf_clamp(sums[x], encoder.min, encoder.max), lanes);
        return;
    }
    vf scale = vf_load(epilogue->scales + channel);
    UNROLL
    for (size_t x = 0; x < RUN; x += 2) {
        if (x >= count)
            break;
        vi first = encode_scaled(&encoder, sums[x], scale),
           second = encode_scaled(&encoder, sums[x + 1], scale);
        if (lanes == LANES && x + 1 < count) {
            vi_store_bytes_twice(output + x * stride, first, output + (x + 1) * stride, second);
            continue;
        }
        vi_store_bytes(output + x * stride, first, lanes);
        if (x + 1 < count)
            vi_store_bytes(output + (x + 1) * stride, second, lanes);
    }
}

#ifdef SIMD_NEON
#include "neon_depthwise.h"
#else
enum { MIN_FIXED_CHANNELS = FREE_MASKS ? 1 : LANES, WORD_TAPS = false };

INLINE vf load_tap(enum cpu_storage storage, const float *tap, size_t channel)
{
    (void)storage;
    return vf_load(tap + channel);
}

/* At an edge, `inside` has a bit for each input column that exists. */
INLINE void add_line(vf *sums, const vf *taps, uintptr_t input, size_t pixel, const struct decoder *decoder,
                     size_t lanes, uint32_t inside, const enum cpu_storage storage, const size_t width,
                     const size_t stride, const bool edge)
{
    UNROLL
    for (size_t column = 0; column < (RUN - 1) * stride + width; column++, input += pixel) {
        /* Keeps the compiler from holding each column's address in a register of its own. */
        __asm__("" : "+r"(input), "+r"(inside));
        if (edge && __builtin_expect(!(inside & 1U << column), 0))
            continue;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        vf value = load_centred(storage, decoder, (const void *)input, lanes);
        IN_REGISTER(value);
        UNROLL
        for (size_t t = 0; t < width; t++)
            if (column >= t && (column - t) % stride == 0 && (column - t) / stride < RUN)
                sums[(column - t) / stride] = vf_fma(value, taps[t], sums[(column - t) / stride]);
    }
}
#endif

/* One run for all channels. */
INLINE void depthwise_run(const struct cpu_window_line *line, const float *weights, size_t weight_stride,
                          const struct cpu_epilogue *epilogue, size_t x, uint32_t inside,
                          const enum cpu_storage storage, const size_t width, const size_t stride,
                          const bool edge)
{
    const size_t size = cpu_storage_size(storage), channels = line->channels, lines = line->lines;
    const size_t pixel = line->input_pixel_stride;
    const size_t lanes = edge && FREE_MASKS && channels < LANES ? channels : LANES;
    const size_t count = edge && line->output_width - x < RUN ? line->output_width - x : RUN;
    const struct decoder decoder = decoder_of(line->encoding);
    const struct encoder encoder = encoder_of(&epilogue->output);
    const size_t output_stride = line->output_pixel_stride;
    char *const output = line->output + x * output_stride;
    /* With padding this may point before the image, which C allows for an integer but not for a pointer. */
    const uintptr_t origin = line->input_offset + ((size_t)line->first_x + x * stride) * pixel;
#ifdef SIMD_NEON
    for (size_t next = 0; storage == CPU_BYTE && next < channels; next += 2 * LANES) {
        size_t channel = next + 2 * LANES <= channels ? next : channels - 2 * LANES;
        vf sums[2][RUN];
        sum_bytes(sums, line, origin + channel, (const int16_t *)weights + channel, 2 * weight_stride,
                  epilogue->bias + channel, inside, width, stride, edge);
        UNROLL
        for (size_t half = 0; half < 2; half++, channel += LANES)
            store_run(epilogue, encoder, sums[half], count, output + channel, output_stride, channel, LANES,
                      storage);
    }
    if (storage == CPU_BYTE)
        return;
#endif
    for (size_t next = 0; next < channels; next += LANES) {
        size_t channel = overlapped(next, channels);
        const float *taps = weights + channel;
        vf sums[RUN];
        UNROLL
        for (size_t i = 0; i < RUN; i++)
            sums[i] = vf_load(epilogue->bias + channel);
        for (size_t y = 0; y < lines; y++, taps += width * weight_stride) {
            uintptr_t input = (uintptr_t)line->inputs[y] + origin + channel * size;
            vf tap[MAX_FIXED_WIDTH];
            UNROLL
            for (size_t t = 0; t < width; t++)
                tap[t] = vf_load(taps + t * weight_stride);
            add_line(sums, tap, input, pixel, &decoder, lanes, inside, storage, width, stride, edge);
        }
        store_run(epilogue, encoder, sums, count, output + channel * size, output_stride, channel, lanes,
                  storage);
    }
}

#define DEFINE_DEPTHWISE(name, storage, width, stride)                                                       \
    static __attribute__((noinline)) void name(const struct cpu_window_line *line, const float *weights,     \
                                               size_t weight_stride, const struct cpu_epilogue *epilogue)    \
    {                                                                                                        \
        const uint32_t all = (1u << ((RUN - 1) * (stride) + (width))) - 1;                                   \
        for (size_t x = 0; x < line->output_width; x += RUN) {                                               \
            uint32_t inside = columns_inside(line, x) & all;                                                 \
            if (inside == all && x + RUN <= line->output_width && line->channels >= LANES)                   \
                depthwise_run(line, weights, weight_stride, epilogue, x, all, storage, width, stride,        \
                              false);                                                                        \
            else                                                                                             \
                depthwise_run(line, weights, weight_stride, epilogue, x, inside, storage, width, stride,     \
                              true);                                                                         \
        }                                                                                                    \
    }

/* A bit for each input column of the run at x that lies inside the image. */
static uint32_t columns_inside(const struct cpu_window_line *line, size_t x)
{
    ptrdiff_t first = line->first_x + (ptrdiff_t)(x * line->stride),
              end = (ptrdiff_t)line->input_width - first;
    ptrdiff_t needed = (ptrdiff_t)((line->output_width - x - 1) * line->stride + line->kernel_width);
    end = needed < end ? needed : end;
    if (end <= 0 || first < -31)
        return 0;
    uint32_t before_end = end > 31 ? UINT32_MAX : (1u << end) - 1;
    return first < 0 ? before_end >> -first << -first : before_end;
}

DEFINE_DEPTHWISE(depthwise_float_3_1, CPU_FLOAT, 3, 1)
DEFINE_DEPTHWISE(depthwise_float_3_2, CPU_FLOAT, 3, 2)
DEFINE_DEPTHWISE(depthwise_float_5_1, CPU_FLOAT, 5, 1)
DEFINE_DEPTHWISE(depthwise_float_5_2, CPU_FLOAT, 5, 2)
DEFINE_DEPTHWISE(depthwise_float_7_1, CPU_FLOAT, 7, 1)
DEFINE_DEPTHWISE(depthwise_byte_3_1, CPU_BYTE, 3, 1)
DEFINE_DEPTHWISE(depthwise_byte_3_2, CPU_BYTE, 3, 2)
DEFINE_DEPTHWISE(depthwise_byte_5_1, CPU_BYTE, 5, 1)
DEFINE_DEPTHWISE(depthwise_byte_5_2, CPU_BYTE, 5, 2)
DEFINE_DEPTHWISE(depthwise_byte_7_1, CPU_BYTE, 7, 1)

/* Any width, stride and dilation. Each tap is loaded for each output. */
static void depthwise_general(const struct cpu_window_line *line, const float *weights, size_t weight_stride,
                              const struct cpu_epilogue *epilogue)
{
    const enum cpu_storage storage = line->encoding->storage;
    const struct decoder decoder = decoder_of(line->encoding);
    const struct encoder encoder = encoder_of(&epilogue->output);
    const size_t size = cpu_storage_size(storage), lanes = lanes_left(0, line->channels);
    for (size_t x = 0; x < line->output_width; x += RUN) {
        size_t count = line->output_width - x < RUN ? line->output_width - x : RUN;
        for (size_t next = 0; next < line->channels; next += LANES) {
            size_t channel = overlapped(next, line->channels);
            const float *taps = weights;
            vf sums[RUN];
            UNROLL
            for (size_t i = 0; i < RUN; i++)
                sums[i] = vf_load(epilogue->bias + channel);
            for (size_t y = 0; y < line->lines; y++) {
                const char *input = line->inputs[y] + line->input_offset + channel * size;
                for (size_t t = 0; t < line->kernel_width; t++, taps += weight_stride) {
                    size_t column = (size_t)line->first_x + x * line->stride + t * line->dilation;
                    vf tap = load_tap(storage, taps, channel);
                    UNROLL
                    for (size_t i = 0; i < RUN; i++, column += line->stride)
                        if (column < line->input_width)
                            sums[i] = vf_fma(load_centred(storage, &decoder,
                                                          input + column * line->input_pixel_stride, lanes),
                                             tap, sums[i]);
                }
            }
            store_run(epilogue, encoder, sums, count,
                      line->output + x * line->output_pixel_stride + channel * size,
                      line->output_pixel_stride, channel, lanes, storage);
        }
    }
}

static void depthwise(const struct cpu_window_line *line, const float *weights, size_t weight_stride,
                      const struct cpu_epilogue *epilogue)
{
    static __typeof__(depthwise) *const fixed[2][MAX_FIXED_WIDTH + 1][2] = {
        [CPU_FLOAT] = {[3] = {depthwise_float_3_1, depthwise_float_3_2},
                       [5] = {depthwise_float_5_1, depthwise_float_5_2},
                       [7] = {depthwise_float_7_1}},
        [CPU_BYTE] = {[3] = {depthwise_byte_3_1, depthwise_byte_3_2},
                      [5] = {depthwise_byte_5_1, depthwise_byte_5_2},
                      [7] = {depthwise_byte_7_1}},
    };
    bool may_be_fixed = line->channels >= MIN_FIXED_CHANNELS && line->kernel_width <= MAX_FIXED_WIDTH &&
                        line->stride <= 2 && line->dilation == 1;
    __typeof__(depthwise) *kernel =
        may_be_fixed ? fixed[line->encoding->storage][line->kernel_width][line->stride - 1] : NULL;
    (kernel ? kernel : depthwise_general)(line, weights, weight_stride, epilogue);
}

enum { POOL_VECTORS = 4 };

/* A maximum that keeps a NaN in either operand. Arm's does so itself. Elsewhere, OR in the comparison's
 * mask: all bits set is a NaN. */
INLINE vf larger(enum cpu_storage storage, vf value, vf largest)
{
    largest = vf_max(value, largest);
#ifndef SIMD_NEON
    if (storage == CPU_FLOAT)
        largest = (vf)((vi)largest | (vi)(value != value)); // NOLINT(misc-redundant-expression)
#else
    (void)storage;
#endif
    return largest;
}

INLINE void pool(const struct cpu_window_line *line, size_t divisor, const struct cpu_encoding *output,
                 const enum cpu_storage storage, const bool is_max, const size_t vectors)
{
    const struct decoder decoder = decoder_of(line->encoding);
    const struct encoder encoder = encoder_of(output);
    const size_t size = cpu_storage_size(storage), channels = line->channels;
    const size_t lanes = vectors > 1 ? LANES : lanes_left(0, channels);
    const size_t pixel = line->input_pixel_stride, lines = line->lines;
    const float ratio = line->encoding->scale / output->scale;
    for (size_t x = 0; x < line->output_width; x++) {
        ptrdiff_t first = line->first_x + (ptrdiff_t)(x * line->stride),
                  end = first + (ptrdiff_t)line->kernel_width;
        first = first < 0 ? 0 : first;
        size_t width =
            (size_t)((end < (ptrdiff_t)line->input_width ? end : (ptrdiff_t)line->input_width) - first);
        vf scale = vf_splat(is_max ? ratio : ratio / (float)(divisor ? divisor : width * lines));
        char *to = line->output + x * line->output_pixel_stride;
        for (size_t next = 0; next < channels; next += vectors * LANES) {
            size_t at[POOL_VECTORS];
            vf results[POOL_VECTORS];
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                at[v] = overlapped(next + v * LANES, channels) * size;
                results[v] = vf_splat(is_max ? -INFINITY : 0);
            }
            for (size_t y = 0; y < lines; y++) {
                const char *input = line->inputs[y] + (size_t)first * pixel;
                for (size_t i = 0; i < width; i++, input += pixel) {
                    UNROLL
                    for (size_t v = 0; v < vectors; v++) {
                        vf value = load_centred(storage, &decoder, input + at[v], lanes);
                        results[v] = is_max ? larger(storage, value, results[v]) : results[v] + value;
                    }
                }
            }
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                store_encoded(storage, to + at[v], encode_scaled(&encoder, results[v], scale), lanes);
        }
    }
}

INLINE void pool_any(const struct cpu_window_line *line, size_t divisor, const struct cpu_encoding *output,
                     const bool is_max)
{
    if (line->channels <= LANES || output->storage == CPU_WORD)
        pool(line, divisor, output, output->storage, is_max, 1);
    else if (output->storage == CPU_FLOAT)
        pool(line, divisor, output, CPU_FLOAT, is_max, POOL_VECTORS);
    else
        pool(line, divisor, output, CPU_BYTE, is_max, POOL_VECTORS);
}

static void max_pool(const struct cpu_window_line *line, const struct cpu_encoding *output)
{
    pool_any(line, 0, output, true);
}

static void average_pool(const struct cpu_window_line *line, size_t divisor,
                         const struct cpu_encoding *output)
{
    pool_any(line, divisor, output, false);
}

#endif
