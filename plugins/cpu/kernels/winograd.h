/* The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), with the points 0, 1, -1, 2, -2 and infinity.
 * Each is one function of a line, applied down the columns and then along the rows. */
#ifndef CPU_KERNELS_WINOGRAD_H
#define CPU_KERNELS_WINOGRAD_H

#include "encoding.h"

enum { MAX_SPAN = 6 };

/* winograd_weights() also stores the signs of the nine taps, in two bits each, for winograd_repair.h. */
enum { TAP_IS_POSITIVE = 1, TAP_IS_NEGATIVE = 2 };

INLINE vf plus_times(vf a, float factor, vf b)
{
    return vf_fma(vf_splat(factor), b, a);
}

INLINE void transform_inputs(const size_t size, const vf *d, vf *t)
{
    if (size == 2) {
        t[0] = d[0] - d[2];
        t[1] = d[1] + d[2];
        t[2] = d[2] - d[1];
        t[3] = d[1] - d[3];
        return;
    }
    vf even = d[4] - d[2], odd = d[3] - d[1];
    vf even_of_one = plus_times(d[4], -4, d[2]), odd_of_one = plus_times(d[3], -4, d[1]);
    t[0] = plus_times(even, -4, d[2] - d[0]);
    t[1] = even_of_one + odd_of_one;
    t[2] = even_of_one - odd_of_one;
    t[3] = plus_times(even, 2, odd);
    t[4] = plus_times(even, -2, odd);
    t[5] = plus_times(d[5] - d[3], -4, odd);
}

INLINE void transform_weights(const size_t size, const vf *g, vf *t)
{
    vf ends = g[0] + g[2];
    t[0] = size == 2 ? g[0] : g[0] * 0.25f;
    t[1] = (ends + g[1]) * (size == 2 ? 0.5f : -1.0f / 6);
    t[2] = (ends - g[1]) * (size == 2 ? 0.5f : -1.0f / 6);
    if (size == 4) {
        ends = plus_times(g[0], 4, g[2]);
        t[3] = plus_times(ends, 2, g[1]) * (1.0f / 24);
        t[4] = plus_times(ends, -2, g[1]) * (1.0f / 24);
    }
    t[size + 1] = g[2];
}

INLINE void transform_outputs(const size_t size, const vf *m, vf *y)
{
    vf sum = m[1] + m[2], difference = m[1] - m[2];
    if (size == 2) {
        y[0] = m[0] + sum;
        y[1] = difference - m[3];
        return;
    }
    vf far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    y[0] = m[0] + sum + far_sum;
    y[1] = plus_times(difference, 2, far_difference);
    y[2] = plus_times(sum, 4, far_sum);
    y[3] = plus_times(difference, 8, far_difference) + m[5];
}

INLINE void winograd_input_of(const struct cpu_winograd_tile *tile, const float *const *pixels,
                              const size_t size)
{
    const size_t span = size + 2, stride = tile->position_stride, channels = tile->channels;
    const size_t lanes = lanes_left(0, channels);
    for (size_t next = 0; next < channels; next += LANES) {
        size_t channel = overlapped(next, channels);
        vf half[MAX_SPAN][MAX_SPAN], line[MAX_SPAN], result[MAX_SPAN];
        for (size_t y = 0; y < span; y++) {
            UNROLL
            for (size_t x = 0; x < span; x++)
                line[x] = vf_load_some(pixels[y * span + x] + channel, lanes);
            transform_inputs(size, line, half[y]);
        }
        float *output = tile->transformed + channel;
        for (size_t x = 0; x < span; x++) {
            UNROLL
            for (size_t y = 0; y < span; y++)
                line[y] = half[y][x];
            transform_inputs(size, line, result);
            UNROLL
            for (size_t y = 0; y < span; y++)
                vf_store(output + (y * span + x) * stride, result[y]);
        }
    }
}

/* The first pass of the output transform, for one vector of channels. */
INLINE void transform_output_rows(const float *transformed, size_t stride, vf half[][MAX_SPAN],
                                  const size_t size)
{
    const size_t span = size + 2;
    for (size_t y = 0; y < span; y++) {
        vf line[MAX_SPAN];
        UNROLL
        for (size_t x = 0; x < span; x++)
            line[x] = vf_load(transformed + (y * span + x) * stride);
        transform_outputs(size, line, half[y]);
    }
}

INLINE bool winograd_output_of(const struct cpu_winograd_tile *tile, const struct cpu_epilogue *epilogue,
                               const float *const *residuals, float *const *pixels, const size_t size)
{
    const size_t span = size + 2, stride = tile->position_stride, channels = tile->channels;
    const size_t lanes = lanes_left(0, channels);
    const vf min = vf_splat(epilogue->output.min), max = vf_splat(epilogue->output.max);
    const float *slopes = epilogue->slopes;
    vf total = vf_splat(0);
    for (size_t next = 0; next < channels; next += LANES) {
        size_t channel = overlapped(next, channels);
        vf half[MAX_SPAN][MAX_SPAN], line[MAX_SPAN], result[MAX_SPAN];
        transform_output_rows(tile->transformed + channel, stride, half, size);
        vf bias = vf_load(epilogue->bias + channel);
        for (size_t x = 0; x < size; x++) {
            UNROLL
            for (size_t y = 0; y < span; y++)
                line[y] = half[y][x];
            transform_outputs(size, line, result);
            UNROLL
            for (size_t y = 0; y < size; y++) {
                vf value = result[y] + bias;
                total += result[y];
                if (residuals)
                    value += vf_load_some(residuals[y * size + x] + channel, lanes);
                if (slopes)
                    value = apply_slope(value, vf_load(slopes + channel));
                vf_store_some(pixels[y * size + x] + channel, vf_clamp(value, min, max), lanes);
            }
        }
    }
    return isfinite(vf_sum(total));
}

static void winograd_input(const struct cpu_winograd_tile *tile, const float *const *pixels)
{
    if (tile->size == 2)
        winograd_input_of(tile, pixels, 2);
    else
        winograd_input_of(tile, pixels, 4);
}

static bool winograd_output(const struct cpu_winograd_tile *tile, const struct cpu_epilogue *epilogue,
                            const float *const *residuals, float *const *pixels)
{
    if (tile->size == 2)
        return winograd_output_of(tile, epilogue, residuals, pixels, 2);
    return winograd_output_of(tile, epilogue, residuals, pixels, 4);
}

static void winograd_weights(size_t size, const float *taps, size_t count, float *output, size_t stride)
{
    for (size_t i = 0; i < count; i += LANES) {
        vf half[3][MAX_SPAN], line[3], result[MAX_SPAN];
        vi signs = vi_splat(0);
        UNROLL
        for (size_t y = 0; y < 3; y++) {
            UNROLL
            for (size_t x = 0; x < 3; x++) {
                line[x] = vf_load(taps + (y * 3 + x) * count + i);
                signs |= ((vi)(line[x] > 0) & (uint32_t)TAP_IS_POSITIVE << 2 * (y * 3 + x)) |
                         ((vi)(line[x] < 0) & (uint32_t)TAP_IS_NEGATIVE << 2 * (y * 3 + x));
            }
            transform_weights(size, line, half[y]);
        }
        vf_store(output + (size + 2) * (size + 2) * stride + i, (vf)signs);
        for (size_t x = 0; x < size + 2; x++) {
            transform_weights(size, (vf[]){half[0][x], half[1][x], half[2][x]}, result);
            for (size_t y = 0; y < size + 2; y++)
                vf_store(output + (y * (size + 2) + x) * stride + i, result[y]);
        }
    }
}

#endif
