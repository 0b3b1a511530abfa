/* What the quantised kernels share. */
#ifndef TENON_QUANTIZED_H
#define TENON_QUANTIZED_H

#include "../operands.h"
#include "../reference.h"

extern const quantized_kernel quantized_convolution, quantized_fully_connected, quantized_matmul,
    quantized_pool, quantized_binary, quantized_unary, quantized_convert, quantized_concat, quantized_reduce,
    quantized_resize, quantized_softmax, quantized_l2_normalize, quantized_lstm;

/* 8 or 16 bits, with one scale. */
static inline bool is_quantized(const tenon_tensor *tensor)
{
    return tensor && tensor->quant.count == 1 &&
           (is_byte_type(tensor->type) || tensor->type == TENON_TYPE_INT16);
}

static inline bool is_wide(const tenon_tensor *tensor)
{
    return tensor->type == TENON_TYPE_INT16;
}

static inline float scale_of(const tenon_tensor *tensor)
{
    return tensor->quant.scales[0];
}

static inline int32_t zero_of(const tenon_tensor *tensor)
{
    return tensor->quant.zero_points[0];
}

/* For operators that require a fixed output encoding. The scale has a tolerance, since model files round
 * it. */
static inline bool has_encoding(const tenon_tensor *tensor, float scale, int32_t zero_point)
{
    return fabsf(scale_of(tensor) - scale) <= 1e-3F * scale && zero_of(tensor) == zero_point;
}

static inline bool is_power_of_two(float scale, int *exponent)
{
    *exponent = (int)lroundf(log2f(scale));
    return fabsf(log2f(scale) - (float)*exponent) < 1e-3F;
}

static inline int16_t saturate16(int64_t value)
{
    return (int16_t)tenon_clamp(value, INT16_MIN, INT16_MAX);
}

/* An input of a running node. */
typedef struct source {
    const void *data;
    tenon_type type;
    int32_t zero;
} source;

static inline source source_of(const reference_task *task, uint32_t index)
{
    const tenon_tensor *tensor = tenon_input(task->node, index);
    if (!tensor)
        return (source){NULL, TENON_TYPE_UNKNOWN, 0};
    return (source){task->inputs[index], tensor->type, tensor->quant.count ? zero_of(tensor) : 0};
}

static inline int32_t stored(const source *from, size_t index)
{
    return (int32_t)tenon_load_int(from->data, from->type, index);
}

static inline int32_t centred(const source *from, size_t index)
{
    return stored(from, index) - from->zero;
}

/* The first output of a running node, with the range that its type and fused activation leave. */
typedef struct sink {
    void *data;
    tenon_type type;
    int32_t zero;
    struct tenon_quant_range range;
} sink;

sink sink_of(const reference_task *task);
/* Clamps the value to the range. */
void put_stored(const sink *to, size_t index, int64_t value);

static inline void put_centred(const sink *to, size_t index, int32_t value)
{
    put_stored(to, index, (int64_t)value + to->zero);
}

/* A piecewise linear function of int16 values, with 512 pieces. */
typedef struct table16 {
    int16_t knots[513];
} table16;

/* A table entry, shifted by half the interpolation error at the middle of its piece. The arguments are the
 * function at the start, middle and end of the piece, in output units. */
int16_t table16_knot(double value, double middle, double next, bool in_float);
int32_t table16_lookup(const table16 *table, int32_t value);

#endif
