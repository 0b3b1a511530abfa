/* The loops of the GEMM microkernel, shared by the float and 8-bit products. The output is cut into tiles
 * whose sums all fit in vector registers (6 rows by 2 vectors with AVX2). Each iteration along the depth
 * loads one row of a weight panel, broadcasts one operand from each input row, and adds all their
 * products:
 *
 *                       panel: [w w]     <- one vector each
 *   rows[0] -> x               [s s]
 *   rows[1] -> x               [s s]     s += x * w
 *   ...                        ...
 *
 * The tiles of one panel run from top to bottom, so the panel stays in the cache. Tiles have full height,
 * half height or one row. Every sum adds its terms in the same order, so the tiling does not affect
 * results.
 *
 * The including file defines sum_vector, K_UNROLL (the depth of an iteration), OPERAND_SIZE, WEIGHT_SIZE,
 * MIN_HEIGHT, MAX_HEIGHT, PREFETCHES, struct panel_args, and the functions panel_args_of(), start_sums(),
 * add_products(), exchange_halves() and store_tile(), which are inlined for each shape of tile. */
#ifndef CPU_KERNELS_GEMM_TILES_H
#define CPU_KERNELS_GEMM_TILES_H

#define FULL_HEIGHT(vectors) (ACCUMULATORS / (vectors) < MAX_HEIGHT ? ACCUMULATORS / (vectors) : MAX_HEIGHT)
#define PADDED(rows) (((rows) + MIN_HEIGHT - 1) / MIN_HEIGHT * MIN_HEIGHT)

/* A single row takes several panels at once, since eight independent sums hide the latency of an addition. */
enum { PANEL_WIDTH = PANEL_VECTORS * LANES, ROW_PANELS = 8 / PANEL_VECTORS };

/* The first tiles of a panel each prefetch a part of the next panel. Otherwise its first tile would wait
 * for all of it to come from memory. Both numbers are estimates. */
enum { TILES_TO_PREFETCH = 4, MIN_DEPTH_TO_PREFETCH = 96, CACHE_LINE = 64 };

/* The inner loop. From `ahead` on, it prefetches one of `parts` parts of a panel, unless that is 0. With
 * several panels, each has its own rows of `sums`. */
INLINE void sum_products(const struct cpu_gemm *gemm, sum_vector sums[][PANEL_VECTORS], const char *panel,
                         uintptr_t ahead, size_t row, const size_t rows, const size_t vectors,
                         const size_t panels, const size_t parts)
{
    const size_t height = PADDED(rows), run_bytes = gemm->depth * OPERAND_SIZE;
    const size_t panel_bytes = gemm->segments * gemm->depth * WEIGHT_SIZE * PANEL_WIDTH;
    const size_t prefetch_ratio = parts ? PANEL_WIDTH * WEIGHT_SIZE / OPERAND_SIZE / parts : 0;
    const char *inputs[MAX_HEIGHT];
    UNROLL
    for (size_t r = 0; r < height; r++)
        inputs[r] = gemm->rows[row + (r < rows ? r : 0)];
    const size_t *offset = gemm->offsets, *last = offset + gemm->segments;
    do {
        size_t at = *offset, end = at + run_bytes;
        ahead -= at * prefetch_ratio;
        do {
            UNROLL
            for (size_t i = 0; i < K_UNROLL * OPERAND_SIZE * prefetch_ratio; i += CACHE_LINE)
                // NOLINTNEXTLINE(performance-no-int-to-ptr)
                __builtin_prefetch((const void *)(ahead + at * prefetch_ratio + i), 0, 2);
            UNROLL
            for (size_t p = 0; p < panels; p++)
                add_products(sums + p * height, inputs, at, panel + p * panel_bytes, height, vectors);
            panel += vectors * LANES * K_UNROLL * WEIGHT_SIZE;
            at += K_UNROLL * OPERAND_SIZE;
        } while (at != end);
        ahead += end * prefetch_ratio;
    } while (++offset != last);
    /* Without this, GCC frees registers for the epilogue by spilling sums inside the loop. */
    UNROLL
    for (size_t i = 0; i < panels * height * vectors; i++)
        IN_REGISTER(sums[i / vectors][i % vectors]);
}

INLINE void tile(const struct cpu_gemm *gemm, const struct panel_args *args, const char *panel, size_t row,
                 const size_t rows, const size_t vectors, const size_t parts)
{
    sum_vector sums[MAX_HEIGHT][PANEL_VECTORS];
    start_sums(args, sums, row, rows, vectors);
    exchange_halves(sums, PADDED(rows), vectors);
    size_t number = (row + rows - 1) / rows, part = number < parts ? number : parts - 1;
    size_t part_bytes = parts ? gemm->segments * gemm->depth * (WEIGHT_SIZE * PANEL_WIDTH / parts) : 0;
    sum_products(gemm, sums, panel, (uintptr_t)panel + (parts + part) * part_bytes, row, rows, vectors, 1,
                 parts);
    exchange_halves(sums, PADDED(rows), vectors);
    store_tile(gemm, args, sums, row, rows, vectors);
}

/* Where the rows do not divide evenly, the last tile overlaps the one before and stores some results
 * twice. */
INLINE void cover_panel(const struct cpu_gemm *gemm, const char *panel, const struct panel_args args,
                        const size_t vectors)
{
    const size_t count = gemm->row_count, full = FULL_HEIGHT(vectors), half = full / 2;
    size_t row = 0;
    if (PREFETCHES && vectors == PANEL_VECTORS && gemm->segments * gemm->depth >= MIN_DEPTH_TO_PREFETCH) {
        for (; count >= TILES_TO_PREFETCH * full && row + full <= count; row += full)
            tile(gemm, &args, panel, row, full, vectors, TILES_TO_PREFETCH);
        /* With few rows, the weights' way from memory takes most of the time, so two tiles fetch them all. */
        for (; count > full && row < 2 * full && row + half < count; row += full)
            tile(gemm, &args, panel, row + full < count ? row : count - full, full, vectors, 2);
        for (; count >= half && row < 2 * full && row + 1 < count; row += half)
            tile(gemm, &args, panel, row + half < count ? row : count - half, half, vectors, 2);
    }
    for (; count >= full && row + half < count; row += full)
        tile(gemm, &args, panel, row + full < count ? row : count - full, full, vectors, 0);
    for (; count >= half && row + 1 < count; row += half)
        tile(gemm, &args, panel, row + half < count ? row : count - half, half, vectors, 0);
    for (; row < count; row++)
        tile(gemm, &args, panel, row, 1, vectors, 0);
}

#define DEFINE_PANEL(vectors)                                                                                \
    static __attribute__((noinline)) void panel_##vectors(const struct cpu_gemm *gemm, const char *panel,    \
                                                          size_t column)                                     \
    {                                                                                                        \
        cover_panel(gemm, panel, panel_args_of(gemm, column, vectors), vectors);                             \
    }

DEFINE_PANEL(1)
DEFINE_PANEL(2)
#if PANEL_VECTORS == 4
DEFINE_PANEL(3)
DEFINE_PANEL(4)
#endif

static __attribute__((noinline)) void single_row(const struct cpu_gemm *gemm, const char *panel,
                                                 size_t column)
{
    sum_vector sums[MAX_HEIGHT][PANEL_VECTORS];
    UNROLL
    for (size_t p = 0; p < ROW_PANELS; p++) {
        const struct panel_args args = panel_args_of(gemm, column + p * PANEL_WIDTH, PANEL_VECTORS);
        start_sums(&args, sums + p * MIN_HEIGHT, 0, 1, PANEL_VECTORS);
    }
    exchange_halves(sums, ROW_PANELS * MIN_HEIGHT, PANEL_VECTORS);
    sum_products(gemm, sums, panel, 0, 0, 1, PANEL_VECTORS, ROW_PANELS, 0);
    exchange_halves(sums, ROW_PANELS * MIN_HEIGHT, PANEL_VECTORS);
    UNROLL
    for (size_t p = 0; p < ROW_PANELS; p++) {
        const struct panel_args args = panel_args_of(gemm, column + p * PANEL_WIDTH, PANEL_VECTORS);
        store_tile(gemm, &args, sums + p * MIN_HEIGHT, 0, 1, PANEL_VECTORS);
    }
}

static void multiply(const struct cpu_gemm *gemm)
{
    const size_t column_size = gemm->segments * gemm->depth * WEIGHT_SIZE, wide = ROW_PANELS * PANEL_WIDTH;
    size_t column = gemm->first_column;
    for (; gemm->row_count == 1 && column + wide - LANES < gemm->end_column; column += wide)
        single_row(gemm, (const char *)gemm->weights + column * column_size, column);
    for (; column < gemm->end_column; column += PANEL_WIDTH) {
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
