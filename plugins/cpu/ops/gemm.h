/* Matrix products (GEMM) with constant weights: packing, epilogues, and the driver that runs them. */
#ifndef CPU_OPS_GEMM_H
#define CPU_OPS_GEMM_H

#include "ops.h"

/* Constant weights seen as a matrix with one column for each output channel. A column is `segments` runs
 * of `length` elements. Element i of segment s of column c, counted across all groups, is at
 *   c * column_stride + (starts ? starts[s] : s * length * element_stride) + i * element_stride */
struct cpu_matrix {
    const tenon_tensor *tensor;
    size_t groups, columns; /* columns in one group */
    size_t column_stride, element_stride;
    size_t segments, length;
    const size_t *starts;
    uint64_t variant; /* identifies `starts` in the key of the weight cache */
    uint32_t sharers; /* other users of the constant that read only this packing */
};

struct cpu_packed {
    const char *data;
    size_t group_bytes, panel_width;
    size_t depth;                    /* `length`, padded */
    const int32_t *sums;             /* 8-bit only: the sum of each column's packed weights */
    const struct cpu_excess *excess; /* as in cpu_gemm */
    const uint32_t *excess_starts;
    bool in_halves; /* floats, stored as float16 */
};

static inline size_t cpu_segment_start(const struct cpu_matrix *matrix, size_t column, size_t segment)
{
    return column * matrix->column_stride +
           (matrix->starts ? matrix->starts[segment] : segment * matrix->length * matrix->element_stride);
}

/* pack.c */
struct cpu_weight_key cpu_matrix_key(const struct cpu_matrix *matrix, enum cpu_layout layout);
/* Lets the host release the constant's columns before `end`, now and then. `released` is the last such end.
 */
void cpu_release_columns(tenon_call *call, const struct cpu_matrix *matrix, size_t end, size_t *released);
struct cpu_packed cpu_pack_floats(struct cpu_builder *builder, const struct cpu_matrix *matrix);
/* As float16 if the matrix is large and that loses nothing, and otherwise as floats. */
struct cpu_packed cpu_pack_compactly(struct cpu_builder *builder, const struct cpu_matrix *matrix);
/* For a matrix with one segment for each of the nine taps. Gives one packed matrix for each position of a
 * Winograd tile, and a last one with the taps' signs, all `group_bytes` apart. */
struct cpu_packed cpu_pack_winograd(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                    size_t size);
/* Fills a panel of `width` columns, the first `columns` from `from` and the rest with zeros. Strides count
 * floats. */
void cpu_fill_panel(float *panel, size_t width, const void *from, size_t columns, size_t column_stride,
                    size_t depth, size_t element_stride);

/* pack_bytes.c */

/* How 8-bit weights are multiplied. */
struct cpu_byte_plan {
    const struct cpu_dot_kernels *dot;
    uint32_t excess; /* steps */
};

/* The fastest kernels that are exact for these weights. */
struct cpu_byte_plan cpu_plan_bytes(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                    bool allows_excess);
/* uint8 weights are packed as int8, by subtracting 128. */
struct cpu_packed cpu_pack_bytes(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                 struct cpu_byte_plan plan);

/* epilogue.c */

/* A group's input, weights and bias, and the arithmetic chosen for them. */
struct cpu_product {
    const struct cpu_fusion_group *group;
    const tenon_tensor *input, *weights, *bias;
    size_t channels;         /* of the output */
    bool in_bytes;           /* 8-bit arithmetic; otherwise float */
    bool may_quantise_input; /* a float input and int8 weights, fit for dynamic quantisation */
};

/* All that is done to the sums of a product. */
struct cpu_post_ops {
    struct cpu_epilogue epilogue;
    struct cpu_function activation; /* one that does not fit the epilogue: a second pass */
    int32_t *integer_bias;          /* the epilogue's array, writable */
};

/* False if there is no tuned arithmetic for these types. `axis` is the weights' along the output channels. */
bool cpu_product_of(const struct cpu_builder *builder, const struct cpu_fusion_group *group, int32_t axis,
                    struct cpu_product *product);
/* Keeps the product's input, if that is a constant too. */
void cpu_keep_product_input(struct cpu_builder *builder, const struct cpu_product *product);
/* While building: the values that a prepared product reads and writes, and the step that may follow it. */
struct cpu_value *cpu_product_input(struct cpu_builder *builder, const struct cpu_fusion_group *group,
                                    bool in_bytes);
struct cpu_value *cpu_product_output(struct cpu_builder *builder, const struct cpu_fusion_group *group,
                                     bool in_bytes);
void cpu_product_done(struct cpu_builder *builder, const struct cpu_fusion_group *group, bool in_bytes,
                      struct cpu_value *output);
struct cpu_post_ops cpu_post_ops_of(struct cpu_builder *builder, const struct cpu_product *product);
/* For a matmul_integer. Its scales are known only in a run. */
struct cpu_post_ops cpu_integer_post_ops(struct cpu_builder *builder, const struct cpu_product *product);
const float *cpu_weight_scales(struct cpu_builder *builder, const struct cpu_product *product);
/* Applies the activation, in place, to columns [first, end) of float rows. */
void cpu_apply_activation(const struct cpu_kernels *kernels, const struct cpu_function *activation,
                          char *output, size_t rows, size_t stride, size_t first, size_t end);
/* Whether the output may have gaps between its pixels. A separate activation then takes one call for each
 * pixel, which is too slow with few channels. */
bool cpu_allows_pixel_stride(const struct cpu_post_ops *post_ops, size_t channels);
/* A zeroed array with an entry for each of `channels`, and padding. */
void *cpu_channel_array(struct cpu_builder *builder, size_t channels);

/* gemm_driver.c */

/* A convolution to prepare. Where its sizes are not known, the window has typical ones. */
struct cpu_conv_spec {
    struct cpu_product product;
    struct cpu_matrix matrix; /* with one segment for each tap */
    tenon_window window;
};

/* A prepared convolution, which serves inputs of any size. */
struct cpu_filter {
    size_t channels, groups, columns; /* the input's channels, and the output's in a group */
    size_t segments, length;
    size_t row_segments; /* in one row of the window */
    struct cpu_packed weights;
    struct cpu_post_ops post_ops;
    size_t tile_size;                   /* for Winograd; else 0 */
    const struct cpu_line_filter *line; /* for Winograd along one axis; optional */
    bool skips_zeros;                   /* the input may have many, and the weights are finite */

    const struct cpu_dot_kernels *dot; /* NULL for float arithmetic */
    size_t operand_size;
    bool in_bytes;
    bool quantises_input;        /* dynamic quantisation, with a scale for each pixel */
    uint8_t xor_mask;            /* converts between int8 and uint8 while staging */
    const int32_t *centred_sums; /* for each column, the sum of (weight - its zero point) */
    const void *zeros;           /* real zeros: a pixel for Winograd, or some staged 8-bit operands */
};

/* Where a filter is applied. */
struct cpu_conv_site {
    tenon_window window;
    size_t images;
    struct cpu_value *input, *output;
    const tenon_tensor *residual;             /* optional */
    const tenon_tensor *zero_point, *factors; /* of a matmul_integer's input and sums; optional */
    /* Output strides for one phase of a transposed convolution; otherwise 0. */
    size_t output_pixel_bytes, output_line_bytes, output_image_bytes;
};

/* False if the padded copy of the input would be too large, or cost more than the product. */
bool cpu_conv_fits(const struct cpu_conv_spec *spec);
struct cpu_filter cpu_gemm_filter(struct cpu_builder *builder, const struct cpu_conv_spec *spec);
/* The weights that cpu_gemm_filter() gives a float 1x1 filter. */
struct cpu_packed cpu_float_weights(struct cpu_builder *builder, const struct cpu_conv_spec *spec);
/* The step points to the filter. */
void cpu_add_conv(struct cpu_builder *builder, const struct cpu_filter *filter,
                  const struct cpu_conv_site *site);

/* conv.c: a fully connected layer as a 1x1 convolution, for an input of any rank. */
struct cpu_conv_spec cpu_pointwise_spec(const struct cpu_product *product, bool weights_by_rows);
struct cpu_conv_site cpu_pointwise_site(struct cpu_builder *builder, const tenon_tensor *input);
/* Whether a tensor is known to have more elements than such a layer takes. */
bool cpu_exceeds_pointwise(const tenon_tensor *input);

/* winograd.c */

/* False if a direct convolution is better. */
bool cpu_winograd_filter(struct cpu_builder *builder, const struct cpu_conv_spec *spec,
                         struct cpu_filter *filter);
void cpu_add_winograd(struct cpu_builder *builder, const struct cpu_filter *filter,
                      const struct cpu_conv_site *site);

/* An odd number of cache lines, so that the positions of a tile or a window fall in different sets. */
static inline size_t cpu_position_stride(size_t floats)
{
    return (cpu_divide_up(floats, CPU_MAX_LANES) | 1) * CPU_MAX_LANES;
}

/* winograd_line.c */

/* Further weights for the direct `filter`, or NULL if it is better alone. */
const struct cpu_line_filter *cpu_winograd_line_filter(struct cpu_builder *builder,
                                                       const struct cpu_conv_spec *spec,
                                                       const struct cpu_filter *filter);
/* False, having done nothing, if the filter has none or the line is short. */
bool cpu_add_winograd_line(struct cpu_builder *builder, const struct cpu_filter *filter,
                           const struct cpu_conv_site *site);

/* Limits the GEMM to the band's slice of the output channels, in whole panels. */
static inline void cpu_select_columns(struct cpu_gemm *gemm, const struct cpu_band *band, size_t columns,
                                      size_t panel_width)
{
    size_t panels = cpu_divide_up(columns, panel_width);
    gemm->first_column = panels * band->part / band->parts * panel_width;
    gemm->end_column = cpu_min(panels * (band->part + 1) / band->parts * panel_width, columns);
}

#endif
