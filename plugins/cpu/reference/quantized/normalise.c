/* Softmax, its logarithm and L2 normalisation. Each fixes the encoding of its output. */
#include "fixed_point.h"
#include "quantized.h"

/* The change in the exponent for one stored unit of the input. */
static double exponent_scale(const tenon_node *node)
{
    return (double)tenon_attr_float(node, TENON_ATTR_BETA) * scale_of(node->inputs[0]);
}

static bool takes_softmax(const tenon_node *node)
{
    const tenon_tensor *x = node->inputs[0];
    const tenon_tensor *y = node->outputs[0];
    if (!is_quantized(x) || !is_quantized(y) || !(exponent_scale(node) > 0x1p-26))
        return false;
    struct tenon_quant_range range = type_range(y->type);
    size_t length = split_at_axis(node).length;
    /* The limits on the length keep the sum of a line from overflowing. */
    if (node->op == TENON_OP_LOG_SOFTMAX)
        return !is_wide(x) && x->type == y->type && has_encoding(y, 1.0F / 16, range.max) && length < 4096;
    if (is_wide(x))
        return is_wide(y) && has_encoding(y, 1.0F / 32768, 0) && length <= 65536 && exponent_scale(node) < 1;
    return has_encoding(y, is_wide(y) ? 1.0F / 65536 : 1.0F / 256, range.min);
}

typedef struct softmax {
    source x;
    sink y;
    axis_split lines;
    struct tenon_multiplier to_exponent;
    int32_t min_difference; /* 8 bits: anything further below the line's largest counts as 0 */
    table16 exp;            /* 16 bits: over -10..0 */
    table16 reciprocal;     /* 16 bits: 1 / (1 + x) over 0..1 */
} softmax;

static int32_t line_largest(const softmax *s, size_t line)
{
    int32_t largest = INT32_MIN;
    for (size_t i = 0; i < s->lines.length; i++) {
        int32_t value = stored(&s->x, line_element(&s->lines, line, i));
        largest = value > largest ? value : largest;
    }
    return largest;
}

/* e^difference in Q0 (see fixed_point.h). */
static int32_t exp8(const softmax *s, int32_t difference)
{
    return difference >= s->min_difference ? fixed_exp(tenon_rescale(difference, s->to_exponent), 5) : 0;
}

/* The result is in Q12. */
static int32_t sum_of_exps8(const softmax *s, size_t line, int32_t largest)
{
    int64_t sum = 0;
    for (size_t i = 0; i < s->lines.length; i++)
        sum += tenon_rounding_shift(exp8(s, stored(&s->x, line_element(&s->lines, line, i)) - largest), 12);
    return tenon_clamp(sum, 0, INT32_MAX);
}

static void softmax8(const softmax *s, size_t line)
{
    int32_t largest = line_largest(s, line);
    int exponent;
    int32_t reciprocal = fixed_reciprocal(sum_of_exps8(s, line, largest), 12, &exponent);
    int bits = exponent + 31 - 8 * (int)tenon_type_bytes(s->y.type);
    for (size_t i = 0; i < s->lines.length; i++) {
        size_t at = line_element(&s->lines, line, i);
        int32_t share = tenon_doubling_high_mul(reciprocal, exp8(s, stored(&s->x, at) - largest));
        put_centred(&s->y, at, tenon_rounding_shift(share, bits));
    }
}

static void log_softmax8(const softmax *s, size_t line)
{
    int32_t largest = line_largest(s, line);
    int32_t log_sum = fixed_log(sum_of_exps8(s, line, largest));
    struct tenon_multiplier from_exponent =
        tenon_multiplier_of(ldexp(1, 31 - s->to_exponent.shift) / s->to_exponent.mantissa);
    /* At this difference and below, the subtraction would leave Q5. */
    int32_t overflowing = tenon_rescale(log_sum + INT32_MIN, from_exponent);
    for (size_t i = 0; i < s->lines.length; i++) {
        size_t at = line_element(&s->lines, line, i);
        int32_t difference = stored(&s->x, at) - largest;
        int64_t result = INT32_MIN;
        if (difference >= s->min_difference && difference > overflowing)
            result = (int64_t)tenon_rescale(difference, s->to_exponent) - log_sum;
        put_centred(&s->y, at, tenon_rounding_shift(tenon_clamp(result, INT32_MIN, INT32_MAX), 22));
    }
}

static double one_over_one_plus(double x)
{
    return 1 / (1 + x);
}

static void tabulate(table16 *table, double (*function)(double), double min, double max)
{
    double spacing = (max - min) / 512;
    for (int i = 0; i < 512; i++) {
        double x = min + i * spacing;
        table->knots[i] = table16_knot(32768 * function(x), 32768 * function(x + spacing / 2),
                                       32768 * function(x + spacing), false);
    }
    table->knots[512] = (int16_t)fmin(round(32768 * function(max)), INT16_MAX);
}

static int32_t exp16(const softmax *s, int32_t difference)
{
    int64_t position = (int64_t)tenon_rescale(difference, s->to_exponent) + INT16_MAX;
    return table16_lookup(&s->exp, tenon_clamp(position, INT16_MIN, INT16_MAX));
}

static void softmax16(const softmax *s, size_t line)
{
    int32_t largest = line_largest(s, line);
    int64_t sum = 0;
    for (size_t i = 0; i < s->lines.length; i++)
        sum += exp16(s, stored(&s->x, line_element(&s->lines, line, i)) - largest);
    int zeros = __builtin_clz((uint32_t)sum | 1);
    int64_t normalised = ((sum << (zeros - 1)) + (1 << 13)) >> 14; /* 1..2, with 16 fraction bits */
    int64_t reciprocal =
        table16_lookup(&s->reciprocal, tenon_clamp(normalised - (3 << 15), INT16_MIN, INT16_MAX));
    int bits = 31 - zeros;
    for (size_t i = 0; i < s->lines.length; i++) {
        size_t at = line_element(&s->lines, line, i);
        int64_t share = exp16(s, stored(&s->x, at) - largest) * reciprocal;
        put_stored(&s->y, at, (share + ((INT64_C(1) << bits) >> 1)) >> bits);
    }
}

static void run_softmax(const reference_task *task)
{
    const tenon_node *node = task->node;
    softmax s = {.x = source_of(task, 0), .y = sink_of(task), .lines = split_at_axis(node)};
    void (*run_line)(const softmax *, size_t) = softmax16;
    if (is_wide(node->inputs[0])) {
        s.to_exponent = tenon_multiplier_of((float)exponent_scale(node) / (10.0 / 65535));
        tabulate(&s.exp, exp, -10, 0);
        tabulate(&s.reciprocal, one_over_one_plus, 0, 1);
    } else {
        s.to_exponent = tenon_multiplier_of(ldexp(exponent_scale(node), 26));
        s.min_difference = -((31 << 26) >> s.to_exponent.shift);
        run_line = node->op == TENON_OP_SOFTMAX ? softmax8 : log_softmax8;
    }
    for (size_t line = 0; line < s.lines.outer * s.lines.inner; line++)
        run_line(&s, line);
}

static bool takes_l2_normalize(const tenon_node *node)
{
    const tenon_tensor *x = node->inputs[0];
    const tenon_tensor *y = node->outputs[0];
    return is_quantized(x) && is_quantized(y) && !is_wide(x) && x->type == y->type &&
           has_encoding(y, 1.0F / 128, type_range(y->type).min + 128) &&
           split_at_axis(node).length <= 32768 && tenon_attr_float(node, TENON_ATTR_EPSILON) <= scale_of(x);
}

static void run_l2_normalize(const reference_task *task)
{
    axis_split all = split_at_axis(task->node);
    source x = source_of(task, 0);
    sink y = sink_of(task);
    for (size_t line = 0; line < all.outer * all.inner; line++) {
        int32_t squares = 0;
        for (size_t i = 0; i < all.length; i++) {
            int32_t value = centred(&x, line_element(&all, line, i));
            squares += value * value;
        }
        struct tenon_multiplier by = fixed_inverse_sqrt(squares);
        /* The factor 128 goes into the shift for int8, and into the value for uint8. */
        int32_t factor = x.type == TENON_TYPE_UINT8 ? 128 : 1;
        by.shift += x.type == TENON_TYPE_UINT8 ? 0 : 7;
        for (size_t i = 0; i < all.length; i++) {
            size_t at = line_element(&all, line, i);
            put_centred(&y, at, tenon_rescale(factor * centred(&x, at), by));
        }
    }
}

const quantized_kernel quantized_softmax = {takes_softmax, run_softmax, NULL};
const quantized_kernel quantized_l2_normalize = {takes_l2_normalize, run_l2_normalize, NULL};
