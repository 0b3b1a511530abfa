/* Recomputes by direct convolution those sums of a Winograd tile that are not finite. It recovers the 3x3
 * taps by inverting their transform, so that no second copy of the weights is kept. */
#ifndef CPU_KERNELS_WINOGRAD_REPAIR_H
#define CPU_KERNELS_WINOGRAD_REPAIR_H

#include <float.h>

#include "float_gemm.h"
#include "winograd.h"

/* Undoes transform_weights(), given its first three results and its last. */
INLINE void restore_weights(size_t size, const vf *t, vf *g)
{
    g[0] = t[0] * (size == 2 ? 1.0f : 4.0f);
    g[1] = (t[1] - t[2]) * (size == 2 ? 1.0f : -3.0f);
    g[2] = t[3];
}

/* The recovered taps have rounding errors. Their signs and zeros are restored from the stored sign bits,
 * since those decide whether an infinite input gives +inf, -inf or NaN. */
INLINE void restore_taps(size_t size, const float *weights, size_t stride, vf *taps)
{
    const size_t span = size + 2, places[] = {0, 1, 2, span - 1};
    vf half[4][3], line[4], column[3];
    for (size_t y = 0; y < 4; y++) {
        for (size_t x = 0; x < 4; x++)
            line[x] = vf_load(weights + (places[y] * span + places[x]) * stride);
        restore_weights(size, line, half[y]);
    }
    const vi signs = vi_load(weights + span * span * stride);
    for (size_t x = 0; x < 3; x++) {
        restore_weights(size, (vf[]){half[0][x], half[1][x], half[2][x], half[3][x]}, column);
        for (size_t y = 0; y < 3; y++) {
            vi sign = signs >> (uint32_t)(2 * (y * 3 + x));
            vf negative =
                vf_select((sign & TAP_IS_NEGATIVE) != 0, vf_min(vf_splat(-FLT_MIN), column[y]), vf_splat(0));
            taps[y * 3 + x] =
                vf_select((sign & TAP_IS_POSITIVE) != 0, vf_max(vf_splat(FLT_MIN), column[y]), negative);
        }
    }
}

/* The tile's sums for the vector of channels from `channel` on. */
static void sum_directly(const struct cpu_winograd_tile *tile, const struct cpu_winograd_source *source,
                         size_t channel, vf sums[][MAX_SPAN])
{
    const size_t size = tile->size, first = channel / PANEL_WIDTH * PANEL_WIDTH,
                 left = tile->channels - first;
    const size_t width = left < PANEL_WIDTH ? (left + LANES - 1) / LANES * LANES : PANEL_WIDTH;
    const float *weights = source->weights + first * source->channels + channel - first;
    memset(sums, 0, size * sizeof *sums);
    for (size_t i = 0; i < source->channels; i++, weights += width) {
        vf taps[9];
        restore_taps(size, weights, source->position_stride, taps);
        for (size_t y = 0; y < size; y++) {
            for (size_t x = 0; x < size; x++) {
                const float *const *window = source->pixels + y * (size + 2) + x;
                UNROLL
                for (size_t tap = 0; tap < 9; tap++)
                    sums[y][x] =
                        vf_fma(vf_splat(window[tap / 3 * (size + 2) + tap % 3][i]), taps[tap], sums[y][x]);
            }
        }
    }
}

/* Finite sums keep their bits, so results do not depend on which channels share a call. */
static void winograd_repair(const struct cpu_winograd_tile *tile, const struct cpu_winograd_source *source,
                            const struct cpu_epilogue *epilogue, const float *const *residuals,
                            float *const *pixels)
{
    const size_t size = tile->size == 2 ? 2 : 4;
    const vf min = vf_splat(epilogue->output.min), max = vf_splat(epilogue->output.max);
    for (size_t channel = 0; channel < tile->channels; channel += LANES) {
        const size_t lanes = lanes_left(channel, tile->channels);
        vf half[MAX_SPAN][MAX_SPAN], direct[MAX_SPAN][MAX_SPAN], line[MAX_SPAN], result[MAX_SPAN];
        transform_output_rows(tile->transformed + channel, tile->position_stride, half, size);
        sum_directly(tile, source, channel, direct);
        for (size_t x = 0; x < size; x++) {
            for (size_t y = 0; y < size + 2; y++)
                line[y] = half[y][x];
            transform_outputs(size, line, result);
            for (size_t y = 0; y < size; y++) {
                float *output = pixels[y * size + x] + channel;
                vf value = direct[y][x] + vf_load(epilogue->bias + channel);
                if (residuals)
                    value += vf_load_some(residuals[y * size + x] + channel, lanes);
                if (epilogue->slopes)
                    value = apply_slope(value, vf_load(epilogue->slopes + channel));
                value = vf_select(vf_abs(result[y]) < INFINITY, vf_load_some(output, lanes),
                                  vf_clamp(value, min, max));
                vf_store_some(output, value, lanes);
            }
        }
    }
}

#endif
