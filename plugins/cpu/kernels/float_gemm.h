/* The float matrix product, which also serves convolutions through its segments. */
#ifndef CPU_KERNELS_FLOAT_GEMM_H
#define CPU_KERNELS_FLOAT_GEMM_H

#include "codec.h"

#define MAX_HEIGHT 8
#define MIN_HEIGHT 1
#define WEIGHT_SIZE sizeof(float)

INLINE void store_tile(const struct cpu_gemm *gemm, vf sums[][PANEL_VECTORS], size_t row, size_t column,
                       size_t rows, const size_t height, const size_t vectors)
{
    size_t stride = gemm->output_stride, residual_stride = gemm->residual_stride;
    size_t last_lanes = lanes_left(column + (vectors - 1) * LANES, gemm->end_column);
    if (gemm->residual) {
        const char *residual = gemm->residual + row * residual_stride + column * sizeof(float);
        UNROLL
        for (size_t r = 0; r < height; r++) {
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] += vf_load_some(residual + v * sizeof(vf), v + 1 < vectors ? LANES : last_lanes);
            residual += r + 1 < rows ? residual_stride : 0;
        }
    }
    if (gemm->epilogue->slopes) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vf slope = vf_load(gemm->epilogue->slopes + column + v * LANES);
            UNROLL
            for (size_t r = 0; r < height; r++)
                sums[r][v] = apply_slope(sums[r][v], slope);
        }
    }
    vf min = vf_splat(gemm->epilogue->output.min), max = vf_splat(gemm->epilogue->output.max);
    char *output = gemm->output + row * stride + column * sizeof(float);
    UNROLL
    for (size_t r = 0; r < height; r++) {
        if (r >= rows)
            break;
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            vf_store_some(output + r * stride + v * sizeof(vf), vf_clamp(sums[r][v], min, max),
                          v + 1 < vectors ? LANES : last_lanes);
    }
}

/* Rows past the end repeat the last one, and are not stored. */
INLINE void tile(const struct cpu_gemm *gemm, const char *panel, size_t row, size_t column,
                 const size_t height, const size_t vectors)
{
    size_t rows = gemm->row_count - row < height ? gemm->row_count - row : height;
    const char *inputs[MAX_HEIGHT];
    vf sums[MAX_HEIGHT][PANEL_VECTORS];
    const float *bias = gemm->epilogue->bias;
    UNROLL
    for (size_t r = 0; r < height; r++) {
        inputs[r] = gemm->rows[row + (r < rows ? r : rows - 1)];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = r ? sums[0][v] : bias ? vf_load(bias + column + v * LANES) : vf_splat(0);
    }
    size_t segment = 0;
    do {
        size_t at = gemm->offsets[segment], end = at + gemm->depth * sizeof(float);
        do {
            vf weights[PANEL_VECTORS];
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                weights[v] = vf_load(panel + v * sizeof(vf));
            panel += vectors * sizeof(vf);
            UNROLL
            for (size_t r = 0; r < height; r++) {
                const float *element = (const void *)(inputs[r] + at);
                vf input = vf_splat(*element);
                UNROLL
                for (size_t v = 0; v < vectors; v++)
                    sums[r][v] = vf_fma(input, weights[v], sums[r][v]);
            }
            at += sizeof(float);
        } while (at != end);
    } while (++segment < gemm->segments);
    store_tile(gemm, sums, row, column, rows, height, vectors);
}

#include "tiles.h"

#endif
