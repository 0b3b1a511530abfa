/* Elementwise operators on one tensor. */
#include "aten.h"

value convert_unary(importer *im, operation *op)
{
    return apply(im, op->row->op, typed_arg(im, op, 0, op->type));
}

value truncated(importer *im, value x)
{
    value whole = apply(im, TENON_OP_FLOOR, apply(im, TENON_OP_ABS, x));
    return combine(im, TENON_OP_MUL, whole, apply(im, TENON_OP_SIGN, x));
}

value convert_rounding(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, op->type);
    if (!tenon_type_is_any_float(op->type))
        return x;
    return op->row->op ? apply(im, op->row->op, x) : truncated(im, x);
}

static value plus(importer *im, value x, double number)
{
    return combine(im, TENON_OP_ADD, x, real_like(im, x, number));
}

static value times(importer *im, value x, double number)
{
    return combine(im, TENON_OP_MUL, x, real_like(im, x, number));
}

/* log(x + sqrt(x * x + offset)). Far from 0 that is log(2 * x), and the square may overflow. */
static value inverse_hyperbolic(importer *im, value x, double offset)
{
    value root = apply(im, TENON_OP_SQRT, plus(im, combine(im, TENON_OP_MUL, x, x), offset));
    value near = apply(im, TENON_OP_LOG, combine(im, TENON_OP_ADD, x, root));
    value far = plus(im, apply(im, TENON_OP_LOG, x), M_LN2);
    value limit = real_like(im, x, x->type == TENON_TYPE_FLOAT64 ? 0x1p28 : 1024);
    value is_near = combine(im, TENON_OP_LESS, apply(im, TENON_OP_ABS, x), limit);
    return step(im, PLAIN(SELECT, is_near, near, far));
}

/* (1 + x) / (1 - x) */
static value odds_around_zero(importer *im, value x)
{
    value below = combine(im, TENON_OP_SUB, real_like(im, x, 1), x);
    return combine(im, TENON_OP_DIV, plus(im, x, 1), below);
}

static value arc_sine(importer *im, value x)
{
    value rest = combine(im, TENON_OP_SUB, real_like(im, x, 1), combine(im, TENON_OP_MUL, x, x));
    return apply(im, TENON_OP_ATAN, combine(im, TENON_OP_DIV, x, apply(im, TENON_OP_SQRT, rest)));
}

/* Of x^2 to x^6 in Taylor series that start with x. Only float64 needs more than the first. */
enum { SERIES_TERMS = 5 };
static const double coefficients[][SERIES_TERMS] = {
    [EXPM1] = {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720},
    [LOG1P] = {-1.0 / 2, 1.0 / 3, -1.0 / 4, 1.0 / 5, -1.0 / 6},
    [SINH] = {0, 1.0 / 6, 0, 1.0 / 120, 0},
    [ASINH] = {0, -1.0 / 6, 0, 3.0 / 40, 0},
    [ATANH] = {0, 1.0 / 3, 0, 1.0 / 5, 0},
};

/* Near 0 a formula that adds or subtracts 1 loses its digits, and the function's series has them all. */
static value precise_near_zero(importer *im, value x, int function, value formula)
{
    int term = x->type == TENON_TYPE_FLOAT64 ? SERIES_TERMS - 1 : 0;
    value factor = real_like(im, x, coefficients[function][term]);
    while (term-- > 0)
        factor = plus(im, combine(im, TENON_OP_MUL, x, factor), coefficients[function][term]);
    value rest = combine(im, TENON_OP_MUL, combine(im, TENON_OP_MUL, x, x), factor);
    value series = combine(im, TENON_OP_ADD, x, rest);
    value is_small = combine(im, TENON_OP_LESS, apply(im, TENON_OP_ABS, x), real_like(im, x, 4e-3));
    return step(im, PLAIN(SELECT, is_small, series, formula));
}

static value hyperbolic(importer *im, value x, tenon_op sum_or_difference)
{
    value falling = apply(im, TENON_OP_EXP, apply(im, TENON_OP_NEG, x));
    return times(im, combine(im, sum_or_difference, apply(im, TENON_OP_EXP, x), falling), 0.5);
}

value convert_formula(importer *im, operation *op)
{
    value x = float_arg(im, op, 0);
    value part;
    switch (op->row->variant) {
    case RECIPROCAL: return combine(im, TENON_OP_DIV, real_like(im, x, 1), x);
    case EXPM1: return precise_near_zero(im, x, EXPM1, plus(im, apply(im, TENON_OP_EXP, x), -1));
    case LOG1P: return precise_near_zero(im, x, LOG1P, apply(im, TENON_OP_LOG, plus(im, x, 1)));
    case LOG2: return times(im, apply(im, TENON_OP_LOG, x), M_LOG2E);
    case LOG10: return times(im, apply(im, TENON_OP_LOG, x), M_LOG10E);
    case TAN:
        part = apply(im, TENON_OP_COS, x);
        return combine(im, TENON_OP_DIV, apply(im, TENON_OP_SIN, x), part);
    case ASIN: return arc_sine(im, x);
    case ACOS:
        return times(im, apply(im, TENON_OP_ATAN, apply(im, TENON_OP_RSQRT, odds_around_zero(im, x))), 2);
    case SINH: return precise_near_zero(im, x, SINH, hyperbolic(im, x, TENON_OP_SUB));
    case COSH: return hyperbolic(im, x, TENON_OP_ADD);
    case ASINH:
        part = inverse_hyperbolic(im, apply(im, TENON_OP_ABS, x), 1);
        return precise_near_zero(im, x, ASINH, combine(im, TENON_OP_MUL, part, apply(im, TENON_OP_SIGN, x)));
    case ACOSH: return inverse_hyperbolic(im, x, -1);
    default:
        return precise_near_zero(im, x, ATANH,
                                 times(im, apply(im, TENON_OP_LOG, odds_around_zero(im, x)), 0.5));
    }
}

value convert_relu(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, op->type);
    if (tenon_type_is_any_float(op->type))
        return clamped(im, x, 0, INFINITY);
    return combine(im, TENON_OP_MAXIMUM, x, integer_as(im, 0, op->type));
}

/* A bound outside the type's range must not wrap around. */
static value bound_arg(importer *im, const operation *op, size_t index)
{
    const slot *bound = op->args[index];
    return bound->kind == SLOT_INT ? integer_as(im, bound->integer, op->type)
                                   : typed_arg(im, op, index, op->type);
}

value convert_clamp(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, op->type);
    if (tenon_type_is_any_float(op->type) && op->args[1]->kind != SLOT_TENSOR &&
        op->args[2]->kind != SLOT_TENSOR)
        return clamped(im, x, real_arg(op, 1, -INFINITY), real_arg(op, 2, INFINITY));
    for (size_t i = 1; i <= 2; i++)
        if (is_given(op, i))
            x = combine(im, i == 1 ? TENON_OP_MAXIMUM : TENON_OP_MINIMUM, x, bound_arg(im, op, i));
    return x;
}

value convert_gelu(importer *im, operation *op)
{
    bool approximate = text_arg_is(op, 1, "tanh");
    if (!approximate && !text_arg_is(op, 1, "none"))
        refuse(im, "approximate='%s' is not supported", name_of(op->args[1]->items).text);
    return step(im, NODE(GELU, TENON_INPUTS(tensor_arg(im, op, 0)),
                         TENON_WITH(TENON_INTS(APPROXIMATE, approximate))));
}

/* scale * x, or scale * alpha * (exp(input_scale * x) - 1) where x < 0 */
value convert_elu(importer *im, operation *op)
{
    double scale = real_arg(op, 2, 1);
    double input_scale = real_arg(op, 3, 1);
    if (!(input_scale > 0))
        refuse(im, "input_scale=%g is not supported", input_scale);
    value x = tensor_arg(im, op, 0);
    x = input_scale == 1 ? x : times(im, x, input_scale);
    double alpha = real_arg(op, 1, 1) * input_scale;
    value y = fits_attribute(x, alpha)
                  ? step(im, NODE(ELU, TENON_INPUTS(x), TENON_WITH(TENON_FLOATS(ALPHA, (float)alpha))))
                  : combine(im, TENON_OP_PRELU, apply(im, TENON_OP_ELU, x), real_like(im, x, alpha));
    return scale == input_scale ? y : times(im, y, scale / input_scale);
}

value convert_leaky_relu(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    double slope = real_arg(op, 1, 0);
    if (!fits_attribute(x, slope))
        return combine(im, TENON_OP_PRELU, x, real_like(im, x, slope));
    return step(im, NODE(LEAKY_RELU, TENON_INPUTS(x), TENON_WITH(TENON_FLOATS(ALPHA, (float)slope))));
}

value convert_hardshrink(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value limit = typed_arg(im, op, 1, op->type);
    value is_small = combine(im, TENON_OP_LESS_EQUAL, apply(im, TENON_OP_ABS, x), limit);
    return step(im, PLAIN(SELECT, is_small, real_like(im, x, 0), x));
}

value convert_logit(importer *im, operation *op)
{
    double margin = real_arg(op, 1, -INFINITY);
    value x = clamped(im, float_arg(im, op, 0), margin, 1 - margin);
    return apply(im, TENON_OP_LOG,
                 combine(im, TENON_OP_DIV, x, combine(im, TENON_OP_SUB, real_like(im, x, 1), x)));
}

value convert_glu(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 1, x);
    int32_t size = x->shape.dims[axis];
    value gate = apply(im, TENON_OP_SIGMOID, sliced(im, x, axis, size / 2, size, 1));
    return combine(im, TENON_OP_MUL, sliced(im, x, axis, 0, size / 2, 1), gate);
}

value convert_swiglu(importer *im, operation *op)
{
    value gate = apply(im, TENON_OP_SWISH, typed_arg(im, op, 0, op->type));
    return combine(im, TENON_OP_MUL, gate, typed_arg(im, op, 1, op->type));
}

value convert_is_nan(importer *im, operation *op)
{
    value x = float_arg(im, op, 0);
    return combine(im, TENON_OP_NOT_EQUAL, x, x);
}

value convert_is_inf(importer *im, operation *op)
{
    value size = apply(im, TENON_OP_ABS, float_arg(im, op, 0));
    return combine(im, TENON_OP_EQUAL, size, real_like(im, size, INFINITY));
}
