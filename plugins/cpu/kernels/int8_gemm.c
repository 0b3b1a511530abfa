/* The 8-bit GEMM: staging, and the parts that gemm_tiles.h needs. It is compiled once for each instruction
 * set. */
#include <float.h>

#include "encoding.h"

typedef vi sum_vector;
#define MAX_HEIGHT 8
#define MIN_HEIGHT (DOT_DEPTH == 8 ? 2 : 1)
#define PREFETCHES false
#define K_UNROLL DOT_DEPTH
#define OPERAND_SIZE sizeof(dot_operand)
#define WEIGHT_SIZE 1

static void stage(void *to, const uint8_t *from, size_t count, uint8_t xor_mask)
{
    dot_operand *operands = to;
    if (count < DOT_STAGE) {
        for (size_t i = 0; i < count; i++)
            operands[i] = (dot_operand)(from[i] ^ xor_mask);
        return;
    }
    for (size_t i = 0; i + DOT_STAGE < count; i += DOT_STAGE)
        dot_stage(operands + i, from + i, xor_mask);
    dot_stage(operands + count - DOT_STAGE, from + count - DOT_STAGE, xor_mask);
}

static void quantise_rows(const float *from, size_t rows, size_t columns, void *to, float *scales,
                          int32_t *zero_points)
{
    enum { PIECE = 32 * LANES };
    dot_operand *operands = to;
    for (size_t row = 0; row < rows; row++, from += columns, operands += columns) {
        vf low = vf_splat(0), high = low, nan_check = low; /* x * 0 is NaN unless x is finite */
        FOR_VECTORS(i, lanes, columns, {
            vf value = vf_load_some(from + i, lanes);
            low = vf_min(low, value);
            high = vf_max(high, value);
            nan_check = vf_fma(value, vf_splat(0), nan_check);
        });
        float below = vf_largest(-low), scale = vf_largest(high) / UINT8_MAX + below / UINT8_MAX;
        scale = scale > FLT_MIN ? scale : FLT_MIN;
        const struct encoder encoder = {vf_splat(CPU_MAGIC_BIAS + below / scale), vf_splat(CPU_MAGIC_BIAS),
                                        vf_splat(CPU_MAGIC_BIAS + UINT8_MAX)};
        scales[row] = scale + vf_sum(nan_check);
        zero_points[row] = (uint8_t)((vi)encoder.zero)[0] - (DOT_SIGNED ? 128 : 0);
        for (size_t done = 0; done < columns; done += PIECE) {
            uint8_t bytes[PIECE] = {0};
            size_t count = columns - done < PIECE ? columns - done : PIECE;
            FOR_VECTORS(i, lanes, count,
                        vi_store_bytes(bytes + i,
                                       encode_scaled(&encoder, vf_load_some(from + done + i, lanes),
                                                     vf_splat(1 / scale)),
                                       LANES));
            stage(operands + done, bytes, count, DOT_SIGNED ? 0x80 : 0);
        }
    }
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

/* Sums each row as a dot product with ones. */
static void sum_rows(const struct cpu_gemm *gemm, size_t length, int32_t *sums)
{
    enum { TOGETHER = 4, CHUNK = LANES * (DOT_DEPTH < 4 ? DOT_DEPTH : 4) };
    int8_t ones[2 * CHUNK] = {0};
    memset(ones, 1, CHUNK);
    size_t whole = (length - 1) / CHUNK * CHUNK;
    vi all = dot_load_weights(ones), some = dot_load_weights(ones + CHUNK - (length - whole));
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
            for (size_t i = 0; i < whole; i += CHUNK) {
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

/* After dynamic quantisation: turns one vector of columns back into floats. */
INLINE void store_dequantised(const struct cpu_gemm *gemm, const vi *sums, size_t sums_stride, size_t row,
                              size_t rows, size_t column, size_t lanes)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    const vf scale = vf_load(epilogue->scales + column), bias = vf_load(epilogue->bias + column);
    const vf min = vf_splat(epilogue->output.min), max = vf_splat(epilogue->output.max);
    const size_t added =
        gemm->residual && column < gemm->residual_columns ? lanes_left(column, gemm->residual_columns) : 0;
    for (size_t r = row; r < row + rows; r++, sums += sums_stride) {
        vf value = vf_fma(vf_from_int(*sums) * scale, vf_splat(gemm->row_scales[r]), bias);
        if (added)
            value += vf_load_some(gemm->residual + r * gemm->residual_stride + column * sizeof(float), added);
        if (epilogue->slopes)
            value = apply_slope(value, vf_load(epilogue->slopes + column));
        vf_store_some(gemm->output + r * gemm->output_stride + column * sizeof(float),
                      vf_clamp(value, min, max), lanes);
    }
}

/* Each operation rounds, as the separate nodes that it stands for would. */
INLINE vf scale_sums(vi sums, const float *scales, const float *bias)
{
    vf scaled = vf_from_int(sums) * vf_load(scales);
    return scaled + vf_load(bias);
}

/* The epilogue for all but the common case: partial vectors, exact rounding, float results and raw sums. */
static __attribute__((noinline)) void store_general(const struct cpu_gemm *gemm, const vi *sums, size_t row,
                                                    size_t column, size_t rows, size_t vectors)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    const struct cpu_encoding encoding = epilogue->output;
    size_t stride = gemm->output_stride;
    for (size_t v = 0; v < vectors; v++, column += LANES) {
        size_t lanes = lanes_left(column, gemm->end_column);
        char *output = gemm->output + row * stride + column * cpu_storage_size(encoding.storage);
        if (gemm->row_scales) {
            store_dequantised(gemm, sums + v, vectors, row, rows, column, lanes);
            continue;
        }
        if (epilogue->mantissas) {
            store_exactly(epilogue, sums + v, vectors, rows, output, stride, column, lanes);
            continue;
        }
        if (epilogue->bias) {
            for (size_t r = 0; r < rows; r++)
                vf_store_some(
                    output + r * stride,
                    scale_sums(sums[r * vectors + v], epilogue->scales + column, epilogue->bias + column),
                    lanes);
            continue;
        }
        if (!epilogue->scales) {
            for (size_t r = 0; r < rows; r++)
                vf_store_some(output + r * stride, (vf)sums[r * vectors + v], lanes);
            continue;
        }
        const struct encoder encoder = encoder_of(&encoding);
        vf scale = vf_load(epilogue->scales + column);
        for (size_t r = 0; r < rows; r++) {
            vf sum = vf_from_int(sums[r * vectors + v]);
            if (epilogue->slopes)
                sum = apply_slope(sum, vf_load(epilogue->slopes + column));
            store_encoded(encoding.storage, output + r * stride, encode_scaled(&encoder, sum, scale), lanes);
        }
    }
}

/* What all tiles of one panel share. Pointers are to the panel's first column. */
struct panel_args {
    const int32_t *bias, *zero_points, *row_sums;
    const float *scales, *slopes;
    char *output;
    size_t column, stride, last_lanes;
    bool is_plain; /* the common case: 8-bit results, requantised in float */
    float zero, min, max;
    const struct cpu_excess *excess, *excess_end;
};

INLINE struct panel_args panel_args_of(const struct cpu_gemm *gemm, size_t column, const size_t vectors)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    const struct cpu_encoding *encoding = &epilogue->output;
    const size_t panel = column / ((size_t)PANEL_VECTORS * LANES);
    return (struct panel_args){
        .excess = gemm->excess ? gemm->excess + gemm->excess_starts[panel] : NULL,
        .excess_end = gemm->excess ? gemm->excess + gemm->excess_starts[panel + 1] : NULL,
        .bias = epilogue->integer_bias + column,
        .zero_points = epilogue->weight_zero_points ? epilogue->weight_zero_points + column : NULL,
        .row_sums = gemm->row_sums,
        .scales = epilogue->scales ? epilogue->scales + column : NULL,
        .slopes = epilogue->slopes ? epilogue->slopes + column : NULL,
        .output = gemm->output + column,
        .column = column,
        .stride = gemm->output_stride,
        .last_lanes = lanes_left(column + (vectors - 1) * LANES, gemm->end_column),
        .is_plain = encoding->storage == CPU_BYTE && epilogue->scales && !epilogue->mantissas,
        .zero = CPU_MAGIC_BIAS + (float)encoding->zero_point,
        .min = CPU_MAGIC_BIAS + encoding->min,
        .max = CPU_MAGIC_BIAS + encoding->max};
}

INLINE void start_sums(const struct panel_args *args, vi sums[][PANEL_VECTORS], size_t row, const size_t rows,
                       const size_t vectors)
{
    UNROLL
    for (size_t i = 0; i < (rows + rows % MIN_HEIGHT) * vectors; i++)
        sums[i / vectors][i % vectors] = vi_load(args->bias + i % vectors * LANES);
    if (!args->zero_points)
        return;
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        vi row_sum = vi_splat((uint32_t)args->row_sums[row + r]);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] -= row_sum * vi_load(args->zero_points + v * LANES);
    }
}

INLINE void store_bytes(const struct panel_args *args, vi sums[][PANEL_VECTORS], size_t row,
                        const size_t rows, const size_t vectors, const bool sloped, size_t last_lanes)
{
    const struct encoder encoder = {vf_splat(args->zero), vf_splat(args->min), vf_splat(args->max)};
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        char *to = args->output + (row + r) * args->stride;
        vi results[PANEL_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vf sum = vf_from_int(sums[r][v]);
            if (sloped)
                sum = apply_slope(sum, vf_load(args->slopes + v * LANES));
            results[v] = encode_scaled(&encoder, sum, vf_load(args->scales + v * LANES));
        }
        UNROLL
        for (size_t v = 0; v < vectors; v += 2) {
            if (v + 1 == vectors) {
                vi_store_bytes(to + v * LANES, results[v], last_lanes);
            } else if (v + 2 < vectors || !FREE_MASKS) {
                vi_store_byte_pair(to + v * LANES, results[v], results[v + 1]);
            } else {
                vi_store_bytes(to + v * LANES, results[v], LANES);
                vi_store_bytes(to + (v + 1) * LANES, results[v + 1], last_lanes);
            }
        }
    }
}

#ifdef SIMD_NEON
#include "neon_int8_gemm.h"
#else
#define exchange_halves(sums, height, vectors) (void)0

INLINE void add_products(vi sums[][PANEL_VECTORS], const char *const *inputs, size_t at, const char *panel,
                         const size_t height, const size_t vectors)
{
    vi weights[PANEL_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        weights[v] = dot_load_weights((const int8_t *)panel + v * LANES * DOT_DEPTH);
    UNROLL
    for (size_t r = 0; r < height; r++) {
        vi input = dot_splat(inputs[r] + at);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = dot_add(sums[r][v], input, weights[v]);
    }
}
#endif

INLINE void add_excess(const struct cpu_gemm *gemm, const struct panel_args *args, vi sums[][PANEL_VECTORS],
                       size_t row, const size_t rows, const size_t vectors)
{
    for (const struct cpu_excess *step = args->excess; step != args->excess_end; step++)
        add_products(sums, gemm->rows + row, gemm->offsets[step->segment] + step->offset,
                     (const char *)step->weights, rows, vectors);
}

INLINE void store_tile(const struct cpu_gemm *gemm, const struct panel_args *args, vi sums[][PANEL_VECTORS],
                       size_t row, const size_t rows, const size_t vectors)
{
#ifdef SIMD_NARROW
    add_excess(gemm, args, sums, row, rows, vectors);
#endif
    if (args->is_plain && (FREE_MASKS || args->last_lanes == LANES)) {
        size_t last_lanes = FREE_MASKS ? args->last_lanes : LANES;
        if (args->slopes)
            store_bytes(args, sums, row, rows, vectors, true, last_lanes);
        else
            store_bytes(args, sums, row, rows, vectors, false, last_lanes);
        return;
    }
    vi spilled[ACCUMULATORS];
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        spilled[i] = sums[i / vectors][i % vectors];
    store_general(gemm, spilled, row, args->column, rows, vectors);
}

#include "gemm_tiles.h"

#ifdef NARROW_DOT_KERNELS
extern const struct cpu_dot_kernels NARROW_DOT_KERNELS;
#endif

const struct cpu_dot_kernels SIMD_SYMBOL(cpu_dot_kernels_, SIMD_NAME) = {
    .lanes = LANES,
    .panel_width = PANEL_VECTORS * LANES,
    .dot_depth = DOT_DEPTH,
    .operand_size = sizeof(dot_operand),
    .signed_operands = DOT_SIGNED,
    .stage = stage,
    .quantise_rows = quantise_rows,
    .sum_rows = sum_rows,
    .gemm = multiply,
#ifdef NARROW_DOT_KERNELS
    .narrow = &NARROW_DOT_KERNELS,
#endif
};
