/* Attention for one head and one panel of queries. All is computed transposed, with one query in each
 * lane:
 *
 *   scores^T [key][query]   = keys [key][depth]     x queries^T [depth][query]
 *   output^T [value][query] = values^T [value][key] x exp(scores^T - column maximum) / column sum
 *
 * The first product thus comes out as the packed right operand of the second. The softmax runs down the
 * columns and needs no operation across lanes, and a head narrower than a vector wastes no lanes. Only one
 * panel's scores exist at a time. */
#ifndef CPU_KERNELS_ATTENTION_H
#define CPU_KERNELS_ATTENTION_H

#include "float_gemm.h"
#include "transcendental.h"

static void multiply_by_panel(const float *matrix, size_t rows, size_t depth, const float *panel,
                              size_t columns, float *output, size_t output_stride)
{
    const char *pointers[CPU_MAX_ROWS];
    struct cpu_gemm gemm = {.rows = pointers,
                            .offsets = &(size_t){0},
                            .segments = 1,
                            .depth = depth,
                            .weights = panel,
                            .end_column = columns,
                            .output_stride = output_stride * sizeof(float)};
    for (size_t row = 0; row < rows; row += CPU_MAX_ROWS) {
        gemm.row_count = rows - row < CPU_MAX_ROWS ? rows - row : CPU_MAX_ROWS;
        for (size_t i = 0; i < gemm.row_count; i++)
            pointers[i] = (const char *)(matrix + (row + i) * depth);
        gemm.output = (char *)(output + row * output_stride);
        multiply_without_epilogue(&gemm);
    }
}

/* Transposes `count` rows of `length` into the columns of a panel. Any columns left over are zeros. */
static void transpose_into_panel(const float *rows, size_t stride, size_t count, size_t length, float *panel,
                                 size_t width)
{
    for (size_t i = 0; count < width && i < length; i++)
        vf_store(panel + (i + 1) * width - LANES, vf_splat(0));
    cpu_transpose_words(rows, stride * sizeof(float), panel, width * sizeof(float), count, length);
}

static void add_mask(const struct cpu_attention *head, float *scores, size_t width, float *spare)
{
    bool varies = head->mask_query_stride;
    if (varies)
        transpose_into_panel(head->mask, head->mask_query_stride, head->query_count,
                             head->mask_key_stride ? head->key_count : 1, spare, width);
    for (size_t key = 0; key < head->key_count; key++, scores += width) {
        size_t at = key * head->mask_key_stride;
        for (size_t query = 0; query < width; query += LANES)
            vf_store(scores + query, vf_load(scores + query) + (varies ? vf_load(spare + at * width + query)
                                                                       : vf_splat(head->mask[at])));
    }
}

/* Replaces one vector of columns by exp(score - maximum), and returns the sums to divide by. The maximum
 * itself adds 1, so raising a sum to 1 changes only a fully masked column, whose sum is 0. */
static vf exponentiate_scores(float *scores, size_t count, size_t width, float min_row_max)
{
    vf even = vf_load(scores), odd = vf_load(scores + (count - 1) * width), sum = vf_splat(0);
    for (size_t key = 0; key + 1 < count; key += 2) {
        even = vf_max(even, vf_load(scores + key * width));
        odd = vf_max(odd, vf_load(scores + (key + 1) * width));
    }
    vf largest = vf_max(vf_splat(min_row_max), vf_max(even, odd));
    for (size_t key = 0; key < count; key++) {
        vf weight = exp_of_negative(vf_load(scores + key * width) - largest);
        vf_store(scores + key * width, weight);
        sum += weight;
    }
    return vf_max(vf_splat(1), sum);
}

static void attention(const struct cpu_attention *head)
{
    size_t width = (head->query_count + LANES - 1) / LANES * LANES;
    float *queries = head->scratch, *scores = queries + head->depth * width;
    float *outputs = scores + head->key_count * width, inverse_sums[PANEL_VECTORS * LANES];
    transpose_into_panel(head->queries, head->depth, head->query_count, head->depth, queries, width);
    for (size_t i = 0; i < head->depth * width; i += LANES)
        vf_store(queries + i, vf_load(queries + i) * head->scale);
    multiply_by_panel(head->keys, head->key_count, head->depth, queries, width, scores, width);
    if (head->mask)
        add_mask(head, scores, width, outputs + head->value_depth * width);
    for (size_t query = 0; query < width; query += LANES)
        vf_store(inverse_sums + query,
                 1 / exponentiate_scores(scores + query, head->key_count, width, head->min_row_max));
    multiply_by_panel(head->values, head->value_depth, head->key_count, scores, width, outputs, width);
    for (size_t query = 0; query < width; query += LANES)
        for (size_t at = query; at < head->value_depth * width; at += width)
            vf_store(outputs + at, vf_load(outputs + at) * vf_load(inverse_sums + query));
    cpu_transpose_words(outputs, width * sizeof(float), head->output, head->value_depth * sizeof(float),
                        head->value_depth, head->query_count);
}

#endif
