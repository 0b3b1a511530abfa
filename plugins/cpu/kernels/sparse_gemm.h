/* The float GEMM for a left matrix with many zeros, such as a ReLU leaves. Each row becomes lists of its
 * other values, and each of those multiplies a wide row of weights:
 *
 *   row    0 a 0 0 b 0 c 0  -->  values a b c     sums[up to 96 columns] += value * weights[place]
 *                                places 1 4 6
 *
 * That takes a load for every product, so the depth is cut into runs whose weights fit the L1 cache, and all
 * rows pass over one run before the next. The terms are added in the order of the dense product. With finite
 * weights, the results are therefore the same.
 *
 * Only AVX2 has it: the limits below were measured there. */
#ifndef CPU_KERNELS_SPARSE_GEMM_H
#define CPU_KERNELS_SPARSE_GEMM_H

#include "float_gemm.h"

#ifdef SIMD_AVX2

enum {
    RUN_DEPTH = 64,
    MOST_PANELS = CPU_SPARSE_COLUMNS / PANEL_WIDTH,
    FEWEST_PANELS = 3, /* fewer sums would wait for their additions */
    SAMPLED_ROWS = 4,
};

/* For each mask of eight lanes, the numbers of those that are set, one to a byte. */
#define PICK(mask, lane)                                                                                     \
    ((uint64_t)((mask) >> (lane)&1) * (lane) << 8 * __builtin_popcount((mask) & ((1 << (lane)) - 1)))
#define PICKS_1(m) (PICK(m, 1) | PICK(m, 2) | PICK(m, 3) | PICK(m, 4) | PICK(m, 5) | PICK(m, 6) | PICK(m, 7))
#define PICKS_4(m) PICKS_1(m), PICKS_1((m) + 1), PICKS_1((m) + 2), PICKS_1((m) + 3)
#define PICKS_16(m) PICKS_4(m), PICKS_4((m) + 4), PICKS_4((m) + 8), PICKS_4((m) + 12)
#define PICKS_64(m) PICKS_16(m), PICKS_16((m) + 16), PICKS_16((m) + 32), PICKS_16((m) + 48)
static const uint64_t set_lanes[256] = {PICKS_64(0), PICKS_64(64), PICKS_64(128), PICKS_64(192)};

/* In the order [run][row], without gaps. */
struct lists {
    float *values;
    uint8_t *places; /* within the run */
    uint8_t *counts;
};

/* A NaN counts. */
INLINE unsigned nonzero_lanes(vf value)
{
    return (unsigned)_mm256_movemask_ps((vf)(value != 0));
}

static size_t run_length(const struct cpu_gemm *gemm)
{
    size_t runs = (gemm->depth + RUN_DEPTH - 1) / RUN_DEPTH;
    return ((gemm->depth + runs - 1) / runs + LANES - 1) / LANES * LANES;
}

/* Judges by the middle segment of a few rows, which is the least likely to be padding. */
static bool is_sparse_enough(const struct cpu_gemm *gemm, size_t panels)
{
    size_t nonzero = 0;
    for (size_t i = 0; i < SAMPLED_ROWS; i++) {
        const char *row = gemm->rows[gemm->row_count * (2 * i + 1) / (2 * (size_t)SAMPLED_ROWS)] +
                          gemm->offsets[gemm->segments / 2];
        FOR_VECTORS(at, lanes, gemm->depth,
                    nonzero +=
                    (size_t)__builtin_popcount(nonzero_lanes(vf_load_some(row + at * sizeof(float), lanes))));
    }
    size_t most_percent = panels < 4 ? 50 : panels < 8 ? 62 : 72;
    return 100 * nonzero <= most_percent * SAMPLED_ROWS * gemm->depth;
}

INLINE void list_run(const char *from, size_t length, struct lists *to)
{
    const uint64_t each_byte = 0x0101010101010101;
    size_t count = 0;
    FOR_VECTORS(at, lanes, length, {
        vf value = vf_load_some(from + at * sizeof(float), lanes);
        unsigned mask = nonzero_lanes(value);
        uint64_t places = set_lanes[mask] + at * each_byte;
        vf_store(to->values + count,
                 _mm256_permutevar8x32_ps(value, (__m256i)vi_load_bytes(&set_lanes[mask], LANES)));
        memcpy(to->places + count, &places, sizeof places);
        count += (size_t)__builtin_popcount(mask);
    });
    to->values += count;
    to->places += count;
    *to->counts++ = (uint8_t)count;
}

static void list_rows(const struct cpu_gemm *gemm, struct lists to)
{
    const size_t run = run_length(gemm), depth = gemm->depth, count = gemm->row_count;
    const char *const *rows = gemm->rows;
    for (size_t segment = 0; segment < gemm->segments; segment++) {
        for (size_t first = 0; first < depth; first += run) {
            const size_t at = gemm->offsets[segment] + first * sizeof(float);
            for (size_t row = 0; row < count; row++)
                list_run(rows[row] + at, depth - first < run ? depth - first : run, &to);
        }
    }
}

/* One run of some neighbouring panels. */
struct run_weights {
    const char *first;
    size_t panel_stride;
    const char *ahead; /* the run to prefetch */
};

/* The results are stored in a burst, which would wait for memory unless the last run fetched their lines. */
INLINE void prefetch_results(const struct cpu_gemm *gemm, size_t row, size_t column, const size_t panels)
{
    const size_t at = column * sizeof(float);
    UNROLL
    for (size_t p = 0; p < panels; p++)
        __builtin_prefetch(gemm->output + row * gemm->output_stride + at + p * PANEL_WIDTH * sizeof(float), 0,
                           2);
    if (!gemm->residual || column + panels * PANEL_WIDTH > gemm->residual_columns)
        return;
    UNROLL
    for (size_t p = 0; p < panels; p++)
        __builtin_prefetch(
            gemm->residual + row * gemm->residual_stride + at + p * PANEL_WIDTH * sizeof(float), 0, 2);
}

/* Adds a run of each row to its sums. */
INLINE void add_run(const struct cpu_gemm *gemm, struct lists *lists, struct run_weights weights,
                    size_t column, bool is_first, bool is_last, float *sums, const size_t panels)
{
    const size_t rows = gemm->row_count, start_stride = is_first ? 0 : panels * PANEL_WIDTH;
    const float *start = is_first ? gemm->epilogue->bias + column : sums;
    const size_t vectors = panels * PANEL_VECTORS, line = PANEL_WIDTH * sizeof(float);
    const size_t lines_ahead = rows < 8 ? 0 : (RUN_DEPTH + rows - 1) / rows;
    const char *const last_ahead = weights.ahead + RUN_DEPTH * line;
    const float *values = lists->values;
    const uint8_t *places = lists->places, *counts = lists->counts;
    for (size_t row = 0; row < rows; row++, start += start_stride, sums += vectors * LANES) {
        for (size_t i = 0; i < lines_ahead && weights.ahead < last_ahead; i++, weights.ahead += line) {
            UNROLL
            for (size_t p = 0; p < panels; p++)
                __builtin_prefetch(weights.ahead + p * weights.panel_stride, 0, 2);
        }
        if (is_last)
            prefetch_results(gemm, row, column, panels);
        vf totals[MOST_PANELS * PANEL_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            totals[v] = vf_load(start + v * LANES);
        for (const uint8_t *end = places + counts[row]; places != end; places++, values++) {
            const char *factors = weights.first + *places * line;
            const vf value = vf_splat(*values);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                totals[v] = vf_fma(value, vf_load(factors + v % PANEL_VECTORS * sizeof(vf)), totals[v]);
                if (v % PANEL_VECTORS == PANEL_VECTORS - 1) {
                    factors += weights.panel_stride;
                    /* An indexed address would cost Intel's cores an operation more for each product. */
                    __asm__("" : "+r"(factors));
                }
            }
        }
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            vf_store(sums + v * LANES, totals[v]);
    }
    *lists = (struct lists){lists->values + (places - lists->places),
                            lists->places + (places - lists->places), lists->counts + rows};
}

INLINE void sum_panels(const struct cpu_gemm *gemm, struct lists lists, size_t column, float *sums,
                       const size_t panels)
{
    const size_t run = run_length(gemm), line = PANEL_WIDTH * sizeof(float);
    const size_t panel_bytes = gemm->segments * gemm->depth * line;
    const char *first = (const char *)gemm->weights + column / PANEL_WIDTH * panel_bytes;
    for (size_t done = 0; done < panel_bytes;) {
        size_t left = gemm->depth - done / line % gemm->depth, next = done + (left < run ? left : run) * line;
        /* After the last run come the next panels, or these again if they are the last. */
        size_t ahead = next < panel_bytes                                      ? next
                       : column + 2 * panels * PANEL_WIDTH <= gemm->end_column ? panels * panel_bytes
                                                                               : done;
        add_run(gemm, &lists, (struct run_weights){first + done, panel_bytes, first + ahead}, column, !done,
                next == panel_bytes, sums, panels);
        done = next;
    }
}

INLINE void finish_rows(const struct cpu_gemm *gemm, const struct panel_args *args, const float *sums,
                        size_t stride, size_t row, const size_t rows)
{
    vf tile_sums[MAX_HEIGHT][PANEL_VECTORS];
    UNROLL
    for (size_t i = 0; i < rows * PANEL_VECTORS; i++)
        tile_sums[i / PANEL_VECTORS][i % PANEL_VECTORS] =
            vf_load(sums + (row + i / PANEL_VECTORS) * stride + i % PANEL_VECTORS * LANES);
    store_tile(gemm, args, tile_sums, row, rows, PANEL_VECTORS);
}

static __attribute__((noinline)) void finish_panels(const struct cpu_gemm *gemm, size_t column,
                                                    const float *sums, size_t panels)
{
    const size_t full = FULL_HEIGHT(PANEL_VECTORS), count = gemm->row_count;
    for (size_t p = 0; p < panels; p++, sums += PANEL_WIDTH) {
        const struct panel_args args = panel_args_of(gemm, column + p * PANEL_WIDTH, PANEL_VECTORS);
        size_t row = 0;
        for (; row + full <= count; row += full)
            finish_rows(gemm, &args, sums, panels * PANEL_WIDTH, row, full);
        for (; row < count; row++)
            finish_rows(gemm, &args, sums, panels * PANEL_WIDTH, row, 1);
    }
}

static bool multiply_sparse(const struct cpu_gemm *gemm, void *scratch)
{
    size_t column = gemm->first_column, left = (gemm->end_column - column) / PANEL_WIDTH;
    if (left < FEWEST_PANELS || !is_sparse_enough(gemm, left))
        return false;
    const size_t most_values = gemm->row_count * gemm->segments * gemm->depth + LANES;
    float *sums = scratch, *values = sums + gemm->row_count * CPU_SPARSE_COLUMNS;
    uint8_t *places = (uint8_t *)(values + most_values);
    const struct lists lists = {values, places, places + most_values};
    list_rows(gemm, lists);
    for (size_t groups = (left + MOST_PANELS - 1) / MOST_PANELS; groups; groups--) {
        size_t panels = left / groups;
        if (panels == 3)
            sum_panels(gemm, lists, column, sums, 3);
        else if (panels == 4)
            sum_panels(gemm, lists, column, sums, 4);
        else if (panels == 5)
            sum_panels(gemm, lists, column, sums, 5);
        else
            sum_panels(gemm, lists, column, sums, MOST_PANELS);
        finish_panels(gemm, column, sums, panels);
        column += panels * PANEL_WIDTH;
        left -= panels;
    }
    struct cpu_gemm rest = *gemm;
    rest.first_column = column;
    multiply(&rest);
    return true;
}

#else
#define multiply_sparse NULL
#endif

#endif
