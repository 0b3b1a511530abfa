/* Covers a matrix product with register tiles. The including file defines
 *   tile(gemm, panel, row, column, ROWS, VECTORS)
 * which this instantiates for each width and for three heights, and the size of a weight, WEIGHT_SIZE. */
#ifndef CPU_KERNELS_TILES_H
#define CPU_KERNELS_TILES_H

#define FULL_HEIGHT(vectors) (ACCUMULATORS / (vectors) < MAX_HEIGHT ? ACCUMULATORS / (vectors) : MAX_HEIGHT)
#define HALF_HEIGHT(vectors) ((FULL_HEIGHT(vectors) / 2 + MIN_HEIGHT - 1) / MIN_HEIGHT * MIN_HEIGHT)

#define DEFINE_PANEL(vectors)                                                                                \
    static __attribute__((noinline)) void panel_##vectors(const struct cpu_gemm *gemm, const char *panel,    \
                                                          size_t column)                                     \
    {                                                                                                        \
        size_t row = 0, count = gemm->row_count;                                                             \
        for (; row + HALF_HEIGHT(vectors) < count; row += FULL_HEIGHT(vectors))                              \
            tile(gemm, panel, row, column, FULL_HEIGHT(vectors), vectors);                                   \
        if (row + MIN_HEIGHT < count)                                                                        \
            tile(gemm, panel, row, column, HALF_HEIGHT(vectors), vectors);                                   \
        else if (row < count)                                                                                \
            tile(gemm, panel, row, column, MIN_HEIGHT, vectors);                                             \
    }

DEFINE_PANEL(1)
DEFINE_PANEL(2)
#if PANEL_VECTORS == 4
DEFINE_PANEL(3)
DEFINE_PANEL(4)
#endif

static void multiply(const struct cpu_gemm *gemm)
{
    size_t column_size = gemm->segments * gemm->depth * WEIGHT_SIZE;
    for (size_t column = gemm->first_column; column < gemm->end_column; column += PANEL_VECTORS * LANES) {
        const char *panel = (const char *)gemm->weights + column * column_size;
        size_t left = gemm->end_column - column;
        if (left <= LANES)
            panel_1(gemm, panel, column);
#if PANEL_VECTORS == 4
        else if (left > 3 * LANES)
            panel_4(gemm, panel, column);
        else if (left > 2 * LANES)
            panel_3(gemm, panel, column);
#endif
        else
            panel_2(gemm, panel, column);
    }
}

#endif
