/* The tables of microkernels. A microkernel only computes: it checks nothing, allocates nothing and knows no
 * graph. Strides are in bytes unless a comment says otherwise. Arrays with an entry for each column or
 * channel are padded by CPU_MAX_LANES entries; tensors are never read or written outside their elements. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tenon/sdk/quant.h>

enum {
    CPU_MAX_LANES = 16,
    CPU_ROW_MULTIPLE = 24, /* every tile height divides this */
    CPU_MAX_ROWS = 96,     /* in one call of a matrix kernel */
};

/* 1.5 * 2^23. Adding it to a float of magnitude below 2^22 rounds that to an integer, in the low bits. */
#define CPU_MAGIC_BIAS 12582912.0f

enum cpu_storage { CPU_FLOAT, CPU_BYTE, CPU_WORD };

/* How a tensor stores real numbers. For CPU_FLOAT the scale is 1, and the limits are real numbers. */
struct cpu_encoding {
    enum cpu_storage storage;
    uint32_t sign_bit; /* 0 if unsigned. An XOR with it makes a signed value unsigned */
    int32_t zero_point;
    float scale;
    float min, max; /* of the stored result, with a fused activation */
};

static inline size_t cpu_storage_size(enum cpu_storage storage)
{
    return storage == CPU_FLOAT ? 4 : storage == CPU_WORD ? 2 : 1;
}

/* The epilogue turns the sums of a product into stored results. Arrays have an entry for each column. */
struct cpu_epilogue {
    struct cpu_encoding output;
    const float *bias;   /* for float sums, or for scaled integer ones with no clamp */
    const float *slopes; /* for negative results; optional */
    /* Quantised results only. */
    const int32_t *integer_bias;
    const float *scales;               /* from sums to stored units; NULL to store int32 sums */
    const int32_t *mantissas, *shifts; /* with `exact`: TensorFlow Lite's fixed-point multipliers */
    bool rounds_once; /* its two roundings can be merged: shifts are to the right, and results not negative */
    const int32_t *weight_zero_points; /* optional: multiplied by each row's sum and subtracted */
};

/* One more step along the depth for a panel of the narrow 8-bit kernels, with the weights that were too large
 * for the step that they belong to. */
struct cpu_excess {
    int8_t weights[64];
    uint32_t segment, offset;
};

/* A product with packed weights. `rows` is an indirection buffer: a row of the left matrix is `segments`
 * runs of `depth` elements, at `offsets` from its pointer. A plain matrix has one run; a convolution has
 * one for each kernel row or tap. The weights are panels of `panel_width` columns, each stored as
 * [segment][depth / dot_depth][column][dot_depth]. The last panel is padded only to whole vectors. */
struct cpu_gemm {
    const char *const *rows;
    size_t row_count;
    const size_t *offsets;
    size_t segments, depth;
    const void *weights;
    size_t first_column, end_column; /* first_column is the start of a panel */
    char *output;                    /* column 0 of row 0, as is the residual */
    size_t output_stride;
    const char *residual; /* optional, for a float left matrix only: added before the activation */
    size_t residual_stride, residual_columns; /* later columns have no residual */
    const int32_t *row_sums;                  /* with weight_zero_points */
    const float *row_scales;                  /* with dynamic quantisation: from quantise_rows() */
    const struct cpu_excess *excess; /* optional; panel p has those from excess_starts[p] to the next start */
    const uint32_t *excess_starts;
    const struct cpu_epilogue *epilogue;
};

enum { CPU_SPARSE_COLUMNS = 96 }; /* that sparse_gemm() sums at once */

/* The scratch of sparse_gemm(), for rows of `length` elements in all: sums, and for each element a value, a
 * place and a count. */
static inline size_t cpu_sparse_scratch(size_t rows, size_t length)
{
    return rows * CPU_SPARSE_COLUMNS * sizeof(float) + (rows * length + CPU_MAX_LANES) * (sizeof(float) + 2);
}

/* One line of a sliding window over an image with interleaved channels. */
struct cpu_window_line {
    const char *const *inputs; /* the input lines that the window covers, without padding lines */
    size_t lines;
    size_t input_offset; /* of pixel 0 in each */
    size_t input_pixel_stride;
    size_t input_width, kernel_width, stride, dilation;
    ptrdiff_t first_x; /* of the first output's window: negative with padding */
    char *output;
    size_t output_width, output_pixel_stride;
    size_t channels;
    const struct cpu_encoding *encoding; /* of the input */
};

enum cpu_unary {
    CPU_UNARY_NONE,
    CPU_UNARY_CLAMP,        /* between the parameters */
    CPU_UNARY_LEAKY,        /* the first parameter is the slope */
    CPU_UNARY_HARD_SIGMOID, /* slope and offset */
    CPU_UNARY_HARD_SWISH,
    CPU_UNARY_SIGMOID,
    CPU_UNARY_SWISH, /* the first parameter scales the gate */
    CPU_UNARY_TANH,
    CPU_UNARY_GELU,
    CPU_UNARY_GELU_TANH,
    CPU_UNARY_ERF,
    CPU_UNARY_EXP,
    CPU_UNARY_LOG,
    CPU_UNARY_SOFTPLUS,
    CPU_UNARY_ELU, /* the first parameter is alpha */
    CPU_UNARY_SIN,
    CPU_UNARY_COS,
    CPU_UNARY_POWER, /* the first parameter is the exponent, which is finite and not whole */
    CPU_UNARY_SQRT,
    CPU_UNARY_RSQRT,
    CPU_UNARY_ABS,
    CPU_UNARY_NEGATE,
};

struct cpu_function {
    enum cpu_unary kind;
    float first, second;
};

enum cpu_binary {
    CPU_BINARY_ADD,
    CPU_BINARY_SUBTRACT,
    CPU_BINARY_MULTIPLY,
    CPU_BINARY_DIVIDE,
    CPU_BINARY_MINIMUM,
    CPU_BINARY_MAXIMUM,
    CPU_BINARY_SQUARED_DIFFERENCE,
    CPU_BINARY_PRELU,
};

/* Rows of floats. Strides count elements. A column stride is 1, or 0 to broadcast along the row. */
struct cpu_binary_rows {
    enum cpu_binary kind;
    const float *a, *b;
    size_t a_column_stride, b_column_stride, a_stride, b_stride;
    float *output; /* dense */
    size_t rows, columns;
    float min, max;
};

/* The sum of two 8-bit tensors of one type. A negative scale for `b` subtracts it. */
struct cpu_byte_sum {
    struct cpu_encoding a, b, output;
    bool exact;
    struct tenon_add_scaling scaling;
};

enum cpu_reduction { CPU_REDUCE_SUM, CPU_REDUCE_MAX, CPU_REDUCE_MIN };

/* Reduces `length` elements, `stride` apart, for each of `count` results. With a stride of one element the
 * results come from consecutive rows, otherwise from consecutive columns. */
struct cpu_reduce {
    enum cpu_reduction kind;
    struct cpu_encoding input, output;
    size_t length, stride;
    float factor;
};

/* The two source positions of a resized one. */
struct cpu_blend {
    uint32_t low, high;
    float weight; /* of `high` */
};

/* A Winograd tile of size * size outputs, with (size + 2)^2 transformed values for each channel. */
struct cpu_winograd_tile {
    size_t size, channels;
    float *transformed;     /* runs of channels, padded to whole vectors */
    size_t position_stride; /* in floats, between those runs */
};

/* Along one axis, a tile of `size` outputs has this many inputs and transformed values. */
enum { CPU_LINE_POINTS = 8 };

/* What a tile's results were computed from. */
struct cpu_winograd_source {
    const float *const *pixels;
    size_t channels;
    const float *weights;   /* the panel of the tile's first channel, at the first position */
    size_t position_stride; /* in floats */
};

/* One head's attention for up to `panel_width` queries. Strides count floats. */
struct cpu_attention {
    const float *queries, *keys;
    size_t query_count, key_count, depth;
    const float *values; /* transposed: [value_depth][key_count] */
    size_t value_depth;
    const float *mask; /* optional, added to the scores */
    size_t mask_query_stride, mask_key_stride;
    float scale;
    float min_row_max; /* a floor for the softmax's maximum. If finite, a fully masked row gives 0, not NaN */
    float *output;
    float *scratch; /* panel_width * (depth + 2 * key_count + value_depth) floats */
};

struct cpu_complex {
    float re, im;
};

enum {
    CPU_MAX_RADIX = 61,  /* estimate: Bluestein's convolution is faster for a larger prime */
    CPU_MAX_PASSES = 16, /* of a transform of up to 2^24 points */
};

/* A Fourier transform of `length` elements. An even number of reals is transformed as half as many complex
 * `points`. Each pass has a radix, and their product is `padded`. That equals `points` unless there is a
 * chirp.
 */
struct cpu_fft {
    size_t length, bins, points, padded;
    size_t capacity; /* points in each of the scratch's two buffers: `padded` at least, and above `length` */
    bool is_real, is_inverse;
    uint8_t radices[CPU_MAX_PASSES + 1]; /* 2, 4 or odd; ends with 0 */
    const struct cpu_complex *roots;     /* [padded]: exp(-2 pi i k / padded) */
    const struct cpu_complex *splits;    /* [points / 2 + 1], if halved: exp(-2 pi i k / length) / 2i */
    const struct cpu_complex *chirp;     /* [points], for a convolution: exp(-pi i k^2 / points) */
    const struct cpu_complex *filter;    /* [padded]: the transform of the chirp's conjugate, over `padded` */
};

/* Operators that take or give booleans. Their other operands have 32 bits. */
enum cpu_logic {
    CPU_LOGIC_EQUAL,
    CPU_LOGIC_NOT_EQUAL,
    CPU_LOGIC_LESS,
    CPU_LOGIC_LESS_EQUAL,
    CPU_LOGIC_AND,
    CPU_LOGIC_OR,
    CPU_LOGIC_NOT,
    CPU_LOGIC_SELECT,
    CPU_LOGIC_TO_BOOL,
    CPU_LOGIC_FROM_BOOL,
};

enum { CPU_LOGIC_INPUTS = 3 };

struct cpu_logic_row {
    enum cpu_logic kind;
    bool of_floats;               /* the 32-bit operands are floats, not int32 */
    bool moves[CPU_LOGIC_INPUTS]; /* else the input's one element is broadcast along the row */
    const char *inputs[CPU_LOGIC_INPUTS];
    char *output;
    size_t count;
};

/* Turns `rows` by `columns` 32-bit words, at any alignment, into `columns` by `rows`. */
void cpu_transpose_words(const void *from, size_t from_stride, void *to, size_t to_stride, size_t rows,
                         size_t columns);

struct cpu_kernels {
    size_t lanes, panel_width;
    bool has_word_taps; /* in an 8-bit depthwise(), a tap's weights are int16, from the start of its stride */
    void (*gemm)(const struct cpu_gemm *gemm);
    void (*plain_gemm)(const struct cpu_gemm *gemm); /* without an epilogue or a residual */
    /* Optional. As `gemm`, for finite weights, but it skips the zeros of the left matrix. False, having done
     * nothing, if those are too few. */
    bool (*sparse_gemm)(const struct cpu_gemm *gemm, void *scratch);
    /* These three are optional together. As `gemm`, for one segment of weights in float16. The scratch holds
     * a panel of floats. */
    void (*half_gemm)(const struct cpu_gemm *gemm, void *scratch);
    bool (*are_halves)(const void *floats, size_t count);               /* float16 holds them exactly */
    void (*to_halves)(const float *floats, void *halves, size_t count); /* whole vectors */
    /* A dense matrix times one panel. The stride counts floats. */
    void (*multiply_by_panel)(const float *matrix, size_t rows, size_t depth, const float *panel,
                              size_t columns, float *output, size_t output_stride);
    /* Weights are floats: [line][tap][weight_stride], from the first line inside the image. */
    void (*depthwise)(const struct cpu_window_line *line, const float *weights, size_t weight_stride,
                      const struct cpu_epilogue *epilogue);
    void (*max_pool)(const struct cpu_window_line *line, const struct cpu_encoding *output);
    /* A divisor of 0 stands for the number of pixels of each window inside the image. */
    void (*average_pool)(const struct cpu_window_line *line, size_t divisor,
                         const struct cpu_encoding *output);
    /* Pixels are given in row-major order. `residuals` is optional. */
    void (*winograd_input)(const struct cpu_winograd_tile *tile, const float *const *pixels);
    /* False if a sum may be infinite or NaN. The transforms spread such a value over the whole tile, so
     * winograd_repair() must then recompute those sums directly. */
    bool (*winograd_output)(const struct cpu_winograd_tile *tile, const struct cpu_epilogue *epilogue,
                            const float *const *residuals, float *const *pixels);
    void (*winograd_repair)(const struct cpu_winograd_tile *tile, const struct cpu_winograd_source *source,
                            const struct cpu_epilogue *epilogue, const float *const *residuals,
                            float *const *pixels);
    /* From [3][3][count] to (size + 2)^2 runs of `count`, a whole number of vectors, and one more run that
     * holds the taps' signs. */
    void (*winograd_weights)(size_t size, const float *taps, size_t count, float *output, size_t stride);
    /* Tiles of 4 to 6 outputs along one axis, with `lanes` channels at least. False as above. */
    void (*winograd_line_input)(const struct cpu_winograd_tile *tile, const float *const *pixels);
    bool (*winograd_line_output)(const struct cpu_winograd_tile *tile, const struct cpu_epilogue *epilogue,
                                 const float *const *residuals, float *const *pixels);
    void (*attention)(const struct cpu_attention *attention);

    void (*unary)(const struct cpu_function *function, const float *input, float *output, size_t count);
    void (*binary)(const struct cpu_binary_rows *rows);
    void (*logic)(const struct cpu_logic_row *row);
    void (*byte_sum)(const struct cpu_byte_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *output,
                     size_t count);
    void (*look_up)(const uint8_t *table, const uint8_t *input, uint8_t *output, size_t count);
    void (*dequantise)(const struct cpu_encoding *encoding, const void *input, float *output, size_t count);
    void (*from_int32)(const int32_t *input, float *output, size_t count);
    /* The range of the values and 0. False if there may be a NaN, which leaves the range undefined. */
    bool (*find_range)(const float *input, size_t count, float *least, float *most);
    void (*quantise)(const struct cpu_encoding *encoding, bool ties_to_even, const float *input, void *output,
                     size_t count);

    void (*softmax)(const float *input, float *output, size_t rows, size_t columns, float beta);
    void (*log_softmax)(const float *input, float *output, size_t rows, size_t columns);
    void (*l2_normalize)(const float *input, float *output, size_t rows, size_t columns, float epsilon);
    /* `gain` and `bias` are optional. Unless it `centres`, the mean is taken as 0. */
    void (*layer_norm)(const float *input, const float *gain, const float *bias, float *output, size_t rows,
                       size_t columns, float epsilon, bool centres);
    void (*reduce)(const struct cpu_reduce *reduce, const void *input, void *output, size_t count);
    /* The index of the first maximum of each row, comparing byte ^ xor_mask. At most 65536 columns. */
    void (*byte_arg_max)(const uint8_t *input, uint32_t xor_mask, size_t rows, size_t columns,
                         int32_t *output);
    /* The first of a row's largest floats, or smallest if `xor_mask` is all ones. NaN is larger than all. */
    void (*float_arg_max)(const float *input, uint32_t xor_mask, size_t rows, size_t columns,
                          int32_t *output);
    /* Bilinear resizing: interpolate between two lines into floats, then between the pixels of that line. */
    void (*blend_lines)(const struct cpu_encoding *encoding, const void *low, const void *high, float weight,
                        float *output, size_t count);
    void (*blend_pixels)(const float *line, const struct cpu_blend *blends, size_t width, size_t channels,
                         const struct cpu_encoding *encoding, void *output);
    /* The gates are the sums for input, forget, cell and output, `count` each. */
    void (*lstm_cell)(const float *gates, float cell_limit, float *cell, float *hidden, size_t count);
    /* Up to `lanes` dense rows. The output may be the input. The scratch is aligned for vectors. */
    void (*fft)(const struct cpu_fft *fft, const float *input, float *output, size_t rows, void *scratch);
};

/* The 8-bit GEMM, built on an instruction that sums `dot_depth` products in each lane. Its left operand is
 * first staged: copied into the width and signedness that the instruction takes. */
struct cpu_dot_kernels {
    size_t lanes, panel_width, dot_depth;
    size_t operand_size;
    bool signed_operands;
    void (*stage)(void *to, const uint8_t *from, size_t count, uint8_t xor_mask);
    /* Dynamic quantisation: stages dense rows of floats, each with its own scale and zero point. A row
     * that is not finite gets a scale of NaN. */
    void (*quantise_rows)(const float *from, size_t rows, size_t columns, void *to, float *scales,
                          int32_t *zero_points);
    /* Sums the first `length` operands of all segments of each row. `sums` has room for CPU_MAX_ROWS. */
    void (*sum_rows)(const struct cpu_gemm *gemm, size_t length, int32_t *sums);
    void (*gemm)(const struct cpu_gemm *gemm);
    /* Optional: faster ones with the same results, if each pair of neighbours along the depth has a sum
     * within twice +-CPU_NARROW_WEIGHT. */
    const struct cpu_dot_kernels *narrow;
};

/* Quantisers keep to this range when asked to reduce it. */
enum { CPU_NARROW_WEIGHT = 64 };

/* Kernels may read this many bytes past the staged operands, and multiply them by zero. */
enum { CPU_STAGE_SLACK = 64 };

#endif
