/* Elementwise operators of two inputs. */
#include "fixed_point.h"
#include "quantized.h"

static bool takes_binary(const tenon_node *node)
{
    const tenon_tensor *a = node->inputs[0];
    const tenon_tensor *b = node->inputs[1];
    const tenon_tensor *y = node->outputs[0];
    if (!is_quantized(a) || !is_quantized(b) || a->type != b->type)
        return false;
    if (tenon_op_family(node->op) == TENON_FAMILY_COMPARE)
        return !is_wide(a) && scale_of(a) < 1 && scale_of(b) < 1;
    if (!is_quantized(y) || (is_wide(a) && (zero_of(a) || zero_of(b))))
        return false;
    switch (node->op) {
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL: return true;
    case TENON_OP_PRELU:
    case TENON_OP_SQUARED_DIFFERENCE: return !is_wide(a);
    case TENON_OP_DIV: return !is_wide(a) && !tenon_attr_int(node, TENON_ATTR_FLOOR);
    case TENON_OP_MAXIMUM:
    case TENON_OP_MINIMUM: return same_encoding(a, y) && same_encoding(b, y);
    default: return false;
    }
}

typedef struct arithmetic {
    struct tenon_add_scaling scaling;
    bool shifts_only; /* int16 sums whose scales are all powers of two */
    int a_bits;
    int b_bits;
} arithmetic;

static arithmetic sum_arithmetic(float a, float b, float y, bool wide)
{
    arithmetic how = {.scaling = tenon_add_scaling_of(a, b, y, wide)};
    int a_exponent;
    int b_exponent;
    int y_exponent;
    if (wide && is_power_of_two(a, &a_exponent) && is_power_of_two(b, &b_exponent) &&
        is_power_of_two(y, &y_exponent)) {
        how.a_bits = y_exponent - a_exponent;
        how.b_bits = y_exponent - b_exponent;
        how.shifts_only = (how.a_bits == 0 || how.b_bits == 0) && (unsigned)(how.a_bits + how.b_bits) < 32;
    }
    return how;
}

static arithmetic arithmetic_of(const tenon_node *node)
{
    float a = scale_of(node->inputs[0]);
    float b = scale_of(node->inputs[1]);
    if (tenon_op_family(node->op) == TENON_FAMILY_COMPARE)
        return (arithmetic){.scaling = {8, tenon_multiplier_of(a), tenon_multiplier_of(b), {0, 0}}};

    float y = scale_of(node->outputs[0]);
    double common = 2.0 * fmaxf(a, b);
    arithmetic how = sum_arithmetic(a, b, y, is_wide(node->inputs[0]));
    switch (node->op) {
    case TENON_OP_SQUARED_DIFFERENCE:
        how.scaling.left_shift = 7;
        how.scaling.output = tenon_multiplier_of(common * common / ldexp(y, 14));
        break;
    case TENON_OP_PRELU:
        how.scaling.a = tenon_multiplier_of(a / y);
        how.scaling.output = tenon_mul_multiplier(a, b, y);
        break;
    case TENON_OP_MUL: how.scaling.output = tenon_mul_multiplier(a, b, y); break;
    case TENON_OP_DIV: how.scaling.output = tenon_multiplier_of(a / (b * y)); break;
    default: break;
    }
    return how;
}

static int32_t divide(int32_t a, int32_t b, struct tenon_multiplier by)
{
    if (a == 0 || b == 0)
        return a > 0 ? INT32_MAX : a < 0 ? INT32_MIN : 0;
    if (b < 0) {
        a = -a;
        b = -b;
    }
    int exponent;
    int32_t reciprocal = fixed_reciprocal(b, 31, &exponent);
    int headroom = __builtin_clrsb(a);
    int32_t quotient = tenon_rescale(a, (struct tenon_multiplier){reciprocal, headroom});
    by.shift = tenon_clamp(by.shift - exponent - headroom, -62, 0);
    return tenon_rescale(quotient, by);
}

/* Takes and gives values less their zero points. */
static int32_t combine(tenon_op op, const arithmetic *how, int32_t a, int32_t b)
{
    const struct tenon_add_scaling *scaling = &how->scaling;
    switch (op) {
    case TENON_OP_MUL: return tenon_rescale(a * b, scaling->output);
    case TENON_OP_DIV: return divide(a, b, scaling->output);
    case TENON_OP_PRELU: return a >= 0 ? tenon_rescale(a, scaling->a) : tenon_rescale(a * b, scaling->output);
    case TENON_OP_MAXIMUM: return a > b ? a : b;
    case TENON_OP_MINIMUM: return a < b ? a : b;
    default: break;
    }
    a = how->shifts_only ? tenon_rounding_shift(a, how->a_bits)
                         : tenon_add_operand(a, scaling->left_shift, scaling->a);
    b = how->shifts_only ? tenon_rounding_shift(b, how->b_bits)
                         : tenon_add_operand(b, scaling->left_shift, scaling->b);
    switch (op) {
    case TENON_OP_ADD: return how->shifts_only ? a + b : tenon_rescale(a + b, scaling->output);
    case TENON_OP_SUB: return how->shifts_only ? a - b : tenon_rescale(a - b, scaling->output);
    case TENON_OP_SQUARED_DIFFERENCE: return tenon_rescale((a - b) * (a - b), scaling->output);
    case TENON_OP_EQUAL: return a == b;
    case TENON_OP_NOT_EQUAL: return a != b;
    case TENON_OP_LESS: return a < b;
    default: return a <= b;
    }
}

static void run_binary(const reference_task *task)
{
    const tenon_node *node = task->node;
    arithmetic how = arithmetic_of(node);
    source a = source_of(task, 0);
    source b = source_of(task, 1);
    sink y = sink_of(task);

    plain_walk walk = plain_walk_broadcast(&node->outputs[0]->shape, &node->inputs[0]->shape,
                                           &node->inputs[1]->shape, NULL);
    for (; walk.dense < walk.total; plain_walk_next(&walk)) {
        size_t a_at = (size_t)walk.at[0], b_at = (size_t)walk.at[1];
        for (size_t i = 0; i < walk.length; i++, a_at += walk.stride[0], b_at += walk.stride[1])
            put_centred(&y, walk.dense + i, combine(node->op, &how, centred(&a, a_at), centred(&b, b_at)));
    }
}

const quantized_kernel quantized_binary = {takes_binary, run_binary, NULL};
