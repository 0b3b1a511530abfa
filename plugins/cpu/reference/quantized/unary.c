/* Elementwise operators of one input. */
#include "fixed_point.h"
#include "quantized.h"

static bool takes_unary(const tenon_node *node)
{
    const tenon_tensor *x = node->inputs[0];
    const tenon_tensor *y = node->outputs[0];
    if (!is_quantized(x) || !is_quantized(y) || x->type != y->type)
        return false;
    bool symmetric = zero_of(x) == 0 && zero_of(y) == 0;
    switch (node->op) {
    case TENON_OP_CLAMP:
    case TENON_OP_ABS:
    case TENON_OP_LEAKY_RELU: return true;
    case TENON_OP_EXP:
    case TENON_OP_LOG:
    case TENON_OP_RSQRT: return !is_wide(x) || symmetric;
    case TENON_OP_SIGMOID:
    case TENON_OP_TANH: return !is_wide(x) || (symmetric && has_encoding(y, 1.0F / 32768, 0));
    case TENON_OP_HARD_SWISH: return !is_wide(x) && scale_of(x) < 127 * scale_of(y);
    case TENON_OP_GELU:
    case TENON_OP_ELU: return !is_wide(x);
    default: return false;
    }
}

/* The operators that are tabulated from their float form. */
static float real_function(const tenon_node *node, float x)
{
    const tenon_tensor *y = node->outputs[0];
    switch (node->op) {
    case TENON_OP_SIGMOID: return 1 / (1 + expf(-x));
    case TENON_OP_TANH: return tanhf(x);
    case TENON_OP_EXP: return expf(x);
    case TENON_OP_LOG: return x > 0 ? logf(x) : (float)(type_range(y->type).min - zero_of(y)) * scale_of(y);
    case TENON_OP_RSQRT: return x > 0 ? 1 / sqrtf(x) : INT16_MAX * scale_of(y);
    case TENON_OP_ELU: return x < 0 ? tenon_attr_float(node, TENON_ATTR_ALPHA) * expm1f(x) : x;
    default: break;
    }
    if (tenon_attr_int(node, TENON_ATTR_APPROXIMATE))
        return 0.5F * x * (1 + tanhf((float)(M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715F * x * x * x)));
    return 0.5F * x * erfcf(x * (float)-M_SQRT1_2);
}

static int32_t mantissa16(struct tenon_multiplier by)
{
    return tenon_clamp(((int64_t)by.mantissa + (1 << 15)) >> 16, 0, INT16_MAX);
}

static int32_t multiply16(int32_t a, int32_t b)
{
    return saturate16((a * b + (1 << 14)) >> 15);
}

static int32_t hard_swish(int32_t x, float x_scale, float y_scale)
{
    float fine_scale = x_scale / 128;
    struct tenon_multiplier to_output = tenon_multiplier_of(fine_scale / y_scale);
    struct tenon_multiplier to_gate = tenon_multiplier_of(fine_scale / (3.0F / 32768));
    int32_t fine = x * 128;

    /* x / 3 in Q0, whose saturation is the clamp. The last doubling comes after the product. */
    int32_t gate = to_gate.shift > 0 ? saturate16(fine * (INT64_C(1) << (to_gate.shift - 1))) : fine;
    gate = multiply16(gate, mantissa16(to_gate));
    gate = to_gate.shift > 0 ? saturate16(2 * gate) : tenon_rounding_shift(gate, -to_gate.shift);
    gate = (gate + 32768) >> 1;
    return tenon_rounding_shift(gate * multiply16(fine, mantissa16(to_output)) / 32768, -to_output.shift);
}

static int32_t rsqrt8(int32_t x, float x_scale, float y_scale)
{
    if (x <= 0)
        return INT16_MAX;
    struct tenon_multiplier root = fixed_inverse_sqrt(x);
    struct tenon_multiplier by = tenon_multiplier_of(1.0 / (sqrtf(x_scale) * y_scale));
    root.shift += 20;
    by.shift -= 20;
    return tenon_rescale(tenon_rescale(1, root), by);
}

/* Takes and gives a value less its zero point. */
static int32_t evaluate(const tenon_node *node, int32_t x)
{
    float x_scale = scale_of(node->inputs[0]);
    float y_scale = scale_of(node->outputs[0]);
    switch (node->op) {
    case TENON_OP_CLAMP: return tenon_rescale(x, tenon_multiplier_of(x_scale / y_scale));
    case TENON_OP_ABS: return tenon_rescale(x < 0 ? -x : x, tenon_multiplier_of(x_scale / y_scale));
    case TENON_OP_LEAKY_RELU:
        return tenon_rescale(
            x, tenon_mul_multiplier(x_scale, x < 0 ? tenon_attr_float(node, TENON_ATTR_ALPHA) : 1, y_scale));
    case TENON_OP_HARD_SWISH: return hard_swish(x, x_scale, y_scale);
    case TENON_OP_RSQRT: return rsqrt8(x, x_scale, y_scale);
    default: break;
    }
    float units = real_function(node, x_scale * (float)x) * (1 / y_scale);
    return tenon_quantise(units, 1, 0, type_range(TENON_TYPE_INT16));
}

static void tabulate16(const tenon_node *node, table16 *table)
{
    float x_scale = scale_of(node->inputs[0]);
    float y_scale = scale_of(node->outputs[0]);
    float min = x_scale * INT16_MIN;
    float max = x_scale * INT16_MAX;
    float spacing = (max - min) / 512;
    float to_units = 65536 / (y_scale * INT16_MAX - y_scale * INT16_MIN);
    for (int i = 0; i < 512; i++) {
        float x = min + (float)i * spacing;
        table->knots[i] =
            table16_knot(real_function(node, x) * to_units, real_function(node, x + spacing / 2) * to_units,
                         real_function(node, min + (float)(i + 1) * spacing) * to_units, true);
    }
    table->knots[512] =
        (int16_t)tenon_quantise(real_function(node, max) * to_units, 1, 0, type_range(TENON_TYPE_INT16));
}

/* The int16 sigmoid and tanh share 256 knots of the sigmoid, 1/24 apart. */
typedef struct sigmoid16 {
    int32_t knots[256];
    int64_t multiplier; /* with the shift, from an input to 1/12288ths */
    int shift;
    bool is_tanh;
} sigmoid16;

static double sigmoid_units(double knot)
{
    return 65536 / (1 + exp(-knot / 24));
}

static void prepare_sigmoid16(const tenon_node *node, sigmoid16 *s)
{
    /* Each entry is raised by half the error of linear interpolation around it. */
    for (int i = 0; i < 255; i++)
        s->knots[i] =
            (int32_t)lround(1.5 * sigmoid_units(i) - (sigmoid_units(i - 0.5) + sigmoid_units(i + 0.5)) / 4);
    s->knots[255] = UINT16_MAX;
    s->is_tanh = node->op == TENON_OP_TANH;
    s->shift = 0;

    int exponent;
    double multiplier = scale_of(node->inputs[0]) * 12288.0;
    if (is_power_of_two(scale_of(node->inputs[0]), &exponent) &&
        (exponent == -12 || (exponent == -11 && s->is_tanh))) {
        s->multiplier = 3 << (exponent + 12);
        return;
    }
    for (; multiplier <= 32767 / 2.0 && s->shift <= 30; s->shift++)
        multiplier *= 2;
    s->multiplier = (int64_t)fmin(multiplier, INT32_MAX);
}

static int32_t apply_sigmoid16(const sigmoid16 *s, int32_t x)
{
    int64_t position = (x * s->multiplier + ((INT64_C(1) << s->shift) >> 1)) >> s->shift;
    int64_t magnitude = position < 0 ? -position : position;
    int bits = s->is_tanh ? 8 : 9; /* tanh x = 2 sigmoid(2x) - 1 */
    int64_t piece = magnitude >> bits;
    int32_t value = s->is_tanh ? 0xffff << 8 : 0x7fff << 10;
    if (piece < 255)
        value = (s->knots[piece] << bits) +
                (int32_t)(magnitude - (piece << bits)) * (s->knots[piece + 1] - s->knots[piece]);
    if (s->is_tanh)
        return (position >= 0 ? value - (1 << 23) + 128 : (1 << 23) - value + 127) >> 8;
    return (position >= 0 ? value + 512 : (1 << 25) - value + 511) >> 10;
}

static void run_unary(const reference_task *task)
{
    const tenon_node *node = task->node;
    size_t count = tenon_elements(node->inputs[0]);
    source x = source_of(task, 0);
    sink y = sink_of(task);

    if (!is_wide(node->inputs[0])) {
        int32_t results[256];
        int32_t min = type_range(x.type).min;
        for (int32_t i = 0; i < 256; i++)
            results[i] = evaluate(node, min + i - x.zero);
        for (size_t i = 0; i < count; i++)
            put_centred(&y, i, results[(uint8_t)(stored(&x, i) - min)]);
    } else if (node->op == TENON_OP_SIGMOID || node->op == TENON_OP_TANH) {
        sigmoid16 sigmoid;
        prepare_sigmoid16(node, &sigmoid);
        for (size_t i = 0; i < count; i++)
            put_stored(&y, i, apply_sigmoid16(&sigmoid, stored(&x, i)));
    } else if (node->op == TENON_OP_EXP || node->op == TENON_OP_LOG || node->op == TENON_OP_RSQRT) {
        table16 table;
        tabulate16(node, &table);
        for (size_t i = 0; i < count; i++)
            put_stored(&y, i, table16_lookup(&table, stored(&x, i)));
    } else {
        for (size_t i = 0; i < count; i++)
            put_centred(&y, i, evaluate(node, centred(&x, i)));
    }
}

const quantized_kernel quantized_unary = {takes_unary, run_unary, NULL};
