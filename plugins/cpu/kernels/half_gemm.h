/* The float GEMM for weights that are packed as float16, in one segment at offset 0. Widening is exact and
 * the terms are added in the same order, so the results are those of float_gemm.h.
 *
 * On most cores, widening takes a turn of the multiplier. So with many rows only a panel's first tile widens
 * it, and leaves the floats in the scratch for the others. */
#ifndef CPU_KERNELS_HALF_GEMM_H
#define CPU_KERNELS_HALF_GEMM_H

#include "../simd/halves.h"
#include "float_gemm.h"

#ifdef HAS_HALVES

enum { HALF_VECTOR = LANES * sizeof(uint16_t), HALF_LINE = PANEL_VECTORS * HALF_VECTOR };
enum weight_source { FROM_HALVES, INTO_SCRATCH, FROM_SCRATCH };

static bool fit_halves(const void *floats, size_t count)
{
    vi changed = vi_splat(0);
    FOR_VECTORS(i, lanes, count, {
        char halves[HALF_VECTOR];
        vf value = vf_load_some((const char *)floats + i * sizeof(float), lanes);
        vf_store_halves(halves, value);
        changed |= (vi)value ^ (vi)vf_load_halves(halves);
    });
    return !vi_sum((vi)(changed != 0));
}

static void narrow_floats(const float *floats, void *halves, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        vf_store_halves((char *)halves + i * sizeof(uint16_t), vf_load(floats + i));
}

/* With several panels, `rows` is 1 and each has its `args`. The first two tiles each prefetch half of the
 * next panel. */
INLINE void half_tile(const struct cpu_gemm *gemm, const struct panel_args *args, const char *panel,
                      char *scratch, size_t row, const size_t rows, const size_t panels,
                      const enum weight_source source)
{
    const size_t panel_bytes = gemm->depth * HALF_LINE, ratio = HALF_LINE / 2 / sizeof(float);
    const uintptr_t ahead = (uintptr_t)panel + panel_bytes + (row ? panel_bytes / 2 : 0);
    vf sums[MAX_HEIGHT][PANEL_VECTORS];
    const char *inputs[MAX_HEIGHT];
    UNROLL
    for (size_t r = 0; r < rows; r++)
        inputs[r] = gemm->rows[row + r];
    UNROLL
    for (size_t p = 0; p < panels; p++)
        start_sums(args + p, sums + p, row, rows, PANEL_VECTORS);
    size_t at = 0, end = gemm->depth * sizeof(float);
    do {
        if (PREFETCHES && rows > 1)
            __builtin_prefetch((const void *)(ahead + at * ratio), 0, 2); // NOLINT(performance-no-int-to-ptr)
        UNROLL
        for (size_t p = 0; p < panels; p++) {
            vf weights[PANEL_VECTORS];
            UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++) {
                weights[v] = source == FROM_SCRATCH
                                 ? vf_load(scratch + v * sizeof(vf))
                                 : vf_load_halves(panel + p * panel_bytes + v * HALF_VECTOR);
                if (source == INTO_SCRATCH)
                    vf_store(scratch + v * sizeof(vf), weights[v]);
            }
            add_products(sums + p, inputs, at, (const char *)weights, rows, PANEL_VECTORS);
        }
        panel += HALF_LINE;
        scratch += PANEL_WIDTH * sizeof(float);
        at += sizeof(float);
    } while (at != end);
    UNROLL
    for (size_t i = 0; i < panels * rows * PANEL_VECTORS; i++)
        IN_REGISTER(sums[i / PANEL_VECTORS][i % PANEL_VECTORS]);
    UNROLL
    for (size_t p = 0; p < panels; p++)
        store_tile(gemm, args + p, sums + p, row, rows, PANEL_VECTORS);
}

/* As in cover_panel(), the last tile may overlap the one before. */
INLINE void last_tiles(const struct cpu_gemm *gemm, const struct panel_args *args, const char *panel,
                       char *scratch, size_t row, const enum weight_source source)
{
    const size_t count = gemm->row_count, half = FULL_HEIGHT(PANEL_VECTORS) / 2;
    for (; count >= half && row + 1 < count; row += half)
        half_tile(gemm, args, panel, scratch, row + half < count ? row : count - half, half, 1, source);
    for (; row < count; row++)
        half_tile(gemm, args, panel, scratch, row, 1, 1, source);
}

static __attribute__((noinline)) void half_panel(const struct cpu_gemm *gemm, const char *panel,
                                                 char *scratch, size_t column)
{
    const struct panel_args args = panel_args_of(gemm, column, PANEL_VECTORS);
    const size_t count = gemm->row_count, full = FULL_HEIGHT(PANEL_VECTORS);
    if (count < full) {
        last_tiles(gemm, &args, panel, scratch, 0, FROM_HALVES);
        return;
    }
    half_tile(gemm, &args, panel, scratch, 0, full, 1, INTO_SCRATCH);
    size_t row = full;
    for (; row + full / 2 < count; row += full)
        half_tile(gemm, &args, panel, scratch, row + full < count ? row : count - full, full, 1,
                  FROM_SCRATCH);
    last_tiles(gemm, &args, panel, scratch, row, FROM_SCRATCH);
}

static __attribute__((noinline)) void half_rows(const struct cpu_gemm *gemm, const char *panel, char *scratch,
                                                size_t column)
{
    struct panel_args args[ROW_PANELS];
    UNROLL
    for (size_t p = 0; p < ROW_PANELS; p++)
        args[p] = panel_args_of(gemm, column + p * PANEL_WIDTH, PANEL_VECTORS);
    for (size_t row = 0; row < gemm->row_count; row++)
        half_tile(gemm, args, panel, scratch, row, 1, ROW_PANELS, FROM_HALVES);
}

static void multiply_halves(const struct cpu_gemm *gemm, void *scratch)
{
    const size_t column_bytes = gemm->depth * sizeof(uint16_t), wide = ROW_PANELS * PANEL_WIDTH;
    const char *weights = gemm->weights;
    size_t column = gemm->first_column;
    for (; gemm->row_count < FULL_HEIGHT(PANEL_VECTORS) / 2 && column + wide - LANES < gemm->end_column;
         column += wide)
        half_rows(gemm, weights + column * column_bytes, scratch, column);
    for (; column + PANEL_WIDTH - LANES < gemm->end_column; column += PANEL_WIDTH)
        half_panel(gemm, weights + column * column_bytes, scratch, column);
    if (column >= gemm->end_column)
        return;
    /* A narrower last panel is left to the float kernels. */
    const size_t vectors = (gemm->end_column - column + LANES - 1) / LANES;
    for (size_t i = 0; i < vectors * gemm->depth; i++)
        vf_store((char *)scratch + i * sizeof(vf),
                 vf_load_halves(weights + column * column_bytes + i * HALF_VECTOR));
    if (vectors == 1)
        panel_1(gemm, scratch, column);
#if PANEL_VECTORS == 4
    else if (vectors == 2)
        panel_2(gemm, scratch, column);
    else
        panel_3(gemm, scratch, column);
#endif
}

#else
#define fit_halves NULL
#define narrow_floats NULL
#define multiply_halves NULL
#endif

#endif
