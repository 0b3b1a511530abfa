/* The 8-bit matrix product, compiled once for each instruction set. */
#include "codec.h"

#define MAX_HEIGHT 8
#define MIN_HEIGHT (DOT_DEPTH == 8 ? 2 : 1)
#define WEIGHT_SIZE 1

static void stage(void *to, const uint8_t *from, size_t count, uint8_t flip)
{
    dot_operand *operands = to;
    if (count < DOT_STAGE) {
        for (size_t i = 0; i < count; i++)
            operands[i] = (dot_operand)(from[i] ^ flip);
        return;
    }
    for (size_t i = 0; i + DOT_STAGE < count; i += DOT_STAGE)
        dot_stage(operands + i, from + i, flip);
    dot_stage(operands + count - DOT_STAGE, from + count - DOT_STAGE, flip);
}

/* DOT_DEPTH operands in each lane, as dot_splat() would give them. */
INLINE vi dot_load_operands(const dot_operand *from)
{
    if (sizeof(dot_operand) == 1)
        return dot_load_weights((const int8_t *)from);
    if (DOT_DEPTH == 1)
        return (vi)(vsigned){from[0], from[1], from[2], from[3]};
    return vi_load(from);
}

static void sum_rows(const struct cpu_gemm *gemm, size_t length, int32_t *sums)
{
    enum { TOGETHER = 4, STEP = LANES * (DOT_DEPTH < 4 ? DOT_DEPTH : 4) };
    int8_t ones[2 * STEP] = {0};
    memset(ones, 1, STEP);
    size_t whole = (length - 1) / STEP * STEP;
    vi all = dot_load_weights(ones), some = dot_load_weights(ones + STEP - (length - whole));
    const size_t count = gemm->row_count, segments = gemm->segments;
    for (size_t first = 0; first < count; first += TOGETHER) {
        vi totals[TOGETHER] = {0};
        for (size_t segment = 0; segment < segments; segment++) {
            const dot_operand *operands[TOGETHER];
            UNROLL
            for (size_t r = 0; r < TOGETHER; r++) {
                const void *row = gemm->rows[first + r < count ? first + r : first] + gemm->offsets[segment];
                operands[r] = row;
                totals[r] = dot_add(totals[r], dot_load_operands(operands[r] + whole), some);
            }
            for (size_t i = 0; i < whole; i += STEP) {
                UNROLL
                for (size_t r = 0; r < TOGETHER; r++)
                    totals[r] = dot_add(totals[r], dot_load_operands(operands[r] + i), all);
            }
        }
        UNROLL
        for (size_t r = 0; r < TOGETHER; r++)
            sums[first + r] = vi_sum(totals[r]);
    }
}

/* Exact rounding, float results and plain 32-bit sums. */
static __attribute__((noinline)) void store_slowly(const struct cpu_gemm *gemm, const vi *sums, size_t row,
                                                   size_t column, size_t rows, size_t vectors)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    const struct cpu_codec codec = epilogue->output;
    size_t stride = gemm->output_stride;
    for (size_t v = 0; v < vectors; v++, column += LANES) {
        size_t lanes = lanes_left(column, gemm->end_column);
        char *output = gemm->output + row * stride + column * cpu_storage_size(codec.storage);
        if (epilogue->mantissas) {
            store_exactly(epilogue, sums + v, vectors, rows, output, stride, column, lanes);
            continue;
        }
        if (!epilogue->scales) {
            for (size_t r = 0; r < rows; r++)
                vf_store_some(output + r * stride, (vf)sums[r * vectors + v], lanes);
            continue;
        }
        const struct encoder encoder = encoder_of(&codec);
        vf scale = vf_load(epilogue->scales + column);
        for (size_t r = 0; r < rows; r++) {
            vf sum = vf_from_int(sums[r * vectors + v]);
            if (epilogue->slopes)
                sum = apply_slope(sum, vf_load(epilogue->slopes + column));
            vf_store_some(output + r * stride, (vf)encode_scaled(&encoder, sum, scale), lanes);
        }
    }
}

INLINE void store_bytes(const struct cpu_gemm *gemm, vi sums[][PANEL_VECTORS], size_t row, size_t column,
                        size_t rows, const size_t height, const size_t vectors, const bool sloped)
{
    const struct cpu_codec *codec = &gemm->epilogue->output;
    struct encoder encoder = {vf_splat(CPU_ROUNDER + (float)codec->zero_point),
                              vf_splat(CPU_ROUNDER + codec->min), vf_splat(CPU_ROUNDER + codec->max)};
    const float *scales = gemm->epilogue->scales + column;
    size_t stride = gemm->output_stride;
    size_t last_lanes = lanes_left(column + (vectors - 1) * LANES, gemm->end_column);
    char *output = gemm->output + row * stride + column;
    const float *slopes = gemm->epilogue->slopes;
    UNROLL
    for (size_t r = 0; r < height; r++) {
        if (r >= rows)
            break;
        char *to = output + r * stride;
        vi results[PANEL_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vf sum = vf_from_int(sums[r][v]);
            if (sloped)
                sum = apply_slope(sum, vf_load(slopes + column + v * LANES));
            results[v] = encode_scaled(&encoder, sum, vf_load(scales + v * LANES));
        }
        if (vectors == 2 && last_lanes == LANES) {
            vi_store_bytes_twice(to, results[0], to + LANES, results[1]);
            continue;
        }
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            vi_store_bytes(to + v * LANES, results[v], v + 1 < vectors ? LANES : last_lanes);
    }
}

INLINE void store_tile(const struct cpu_gemm *gemm, vi sums[][PANEL_VECTORS], size_t row, size_t column,
                       size_t rows, const size_t height, const size_t vectors)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    if (epilogue->weight_zero_points) {
        UNROLL
        for (size_t r = 0; r < height; r++) {
            vi row_sum = vi_splat((uint32_t)gemm->row_sums[row + (r < rows ? r : 0)]);
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] -= row_sum * vi_load(epilogue->weight_zero_points + column + v * LANES);
        }
    }
    if (epilogue->output.storage == CPU_BYTE && !epilogue->mantissas) {
        if (epilogue->slopes)
            store_bytes(gemm, sums, row, column, rows, height, vectors, true);
        else
            store_bytes(gemm, sums, row, column, rows, height, vectors, false);
        return;
    }
    vi spilled[ACCUMULATORS];
    UNROLL
    for (size_t i = 0; i < height * vectors; i++)
        spilled[i] = sums[i / vectors][i % vectors];
    store_slowly(gemm, spilled, row, column, rows, vectors);
}

#ifdef SIMD_I8MM
/* The instruction keeps two rows by two columns in a register. This goes to that layout, and back. */
INLINE void exchange_halves(vi sums[][PANEL_VECTORS], const size_t height, const size_t vectors)
{
    UNROLL
    for (size_t i = 0; i < height / 2 * vectors; i++) {
        vi *upper = &sums[i / vectors * 2][i % vectors], *lower = &sums[i / vectors * 2 + 1][i % vectors];
        uint64x2_t a = (uint64x2_t)*upper, b = (uint64x2_t)*lower;
        *upper = (vi)vzip1q_u64(a, b);
        *lower = (vi)vzip2q_u64(a, b);
    }
}

INLINE void add_products(vi sums[][PANEL_VECTORS], const char *const *inputs, size_t at, const int8_t *panel,
                         const size_t height, const size_t vectors)
{
    int8x16_t pairs[MAX_HEIGHT / 2];
    UNROLL
    for (size_t r = 0; r < height; r += 2)
        pairs[r / 2] =
            vcombine_s8(vld1_s8((const int8_t *)inputs[r] + at), vld1_s8((const int8_t *)inputs[r + 1] + at));
    UNROLL
    for (size_t half = 0; half < 2 * vectors; half++) {
        int8x16_t weights = vld1q_s8(panel + 16 * half);
        UNROLL
        for (size_t r = 0; r < height; r += 2)
            sums[r + half % 2][half / 2] =
                (vi)vmmlaq_s32((vsigned)sums[r + half % 2][half / 2], pairs[r / 2], weights);
    }
}
#else
#define exchange_halves(sums, height, vectors) (void)0

INLINE void add_products(vi sums[][PANEL_VECTORS], const char *const *inputs, size_t at, const int8_t *panel,
                         const size_t height, const size_t vectors)
{
    vi weights[PANEL_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        weights[v] = dot_load_weights(panel + v * LANES * DOT_DEPTH);
    UNROLL
    for (size_t r = 0; r < height; r++) {
        vi input = dot_splat(inputs[r] + at);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
#ifdef SIMD_DOT /* by lane, which saves the broadcast */
            sums[r][v] = (vi)vdotq_laneq_s32((vsigned)sums[r][v], (int8x16_t)weights[v], (int8x16_t)input, 0);
#else
            sums[r][v] = dot_add(sums[r][v], input, weights[v]);
#endif
    }
}
#endif

/* Rows past the end repeat the last one, and are not stored. */
INLINE void tile(const struct cpu_gemm *gemm, const char *panel, size_t row, size_t column,
                 const size_t height, const size_t vectors)
{
    size_t rows = gemm->row_count - row < height ? gemm->row_count - row : height;
    const char *inputs[MAX_HEIGHT];
    vi sums[MAX_HEIGHT][PANEL_VECTORS];
    UNROLL
    for (size_t r = 0; r < height; r++) {
        inputs[r] = gemm->rows[row + (r < rows ? r : rows - 1)];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = vi_load(gemm->epilogue->integer_bias + column + v * LANES);
    }
    exchange_halves(sums, height, vectors);
    size_t segment = 0;
    do {
        size_t at = gemm->offsets[segment], end = at + gemm->depth * sizeof(dot_operand);
        do {
            add_products(sums, inputs, at, (const int8_t *)panel, height, vectors);
            panel += vectors * LANES * DOT_DEPTH;
            at += DOT_DEPTH * sizeof(dot_operand);
        } while (at != end);
    } while (++segment < gemm->segments);
    /* Without this boundary GCC lets the epilogue's needs spill the sums inside the loop. */
    UNROLL
    for (size_t i = 0; i < height * vectors; i++)
        IN_REGISTER(sums[i / vectors][i % vectors]);
    exchange_halves(sums, height, vectors);
    store_tile(gemm, sums, row, column, rows, height, vectors);
}

#include "tiles.h"

const struct cpu_dot_kernels SIMD_SYMBOL(cpu_dot_kernels_, SIMD_NAME) = {
    .lanes = LANES,
    .panel_width = PANEL_VECTORS * LANES,
    .dot_depth = DOT_DEPTH,
    .operand_size = sizeof(dot_operand),
    .signed_operands = DOT_SIGNED,
    .stage = stage,
    .sum_rows = sum_rows,
    .gemm = multiply,
};
