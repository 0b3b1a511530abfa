/* Arithmetic, comparisons, activations and casts. */
#include "../convert.h"

static tensor like(importer *im, tensor x, double real)
{
    return number(im, x->type, real);
}

static tensor with_alpha(importer *im, tenon_op op, tensor x, float alpha)
{
    return emit(im, op, TENON_INPUTS(x), TENON_WITH(TENON_FLOATS(ALPHA, alpha)));
}

static tensor hard_sigmoid(importer *im, tensor x, float alpha, float beta)
{
    return emit(im, TENON_OP_HARD_SIGMOID, TENON_INPUTS(x),
                TENON_WITH(TENON_FLOATS(ALPHA, alpha), TENON_FLOATS(BETA, beta)));
}

static tensor gelu(importer *im, tensor x, bool approximate)
{
    return emit(im, TENON_OP_GELU, TENON_INPUTS(x), TENON_WITH(TENON_INTS(APPROXIMATE, approximate)));
}

static tensor convert_unary(importer *im)
{
    return unary(im, (tenon_op)variant(im), input(im, 0));
}

static tensor convert_binary(importer *im)
{
    return binary(im, (tenon_op)variant(im), input(im, 0), input(im, 1));
}

static tensor convert_swapped(importer *im)
{
    return binary(im, (tenon_op)variant(im), input(im, 1), input(im, 0));
}

static tensor convert_variadic(importer *im)
{
    tensor result = input(im, 0);
    for (uint32_t i = 1; i < im->node->input_count; i++)
        result = binary(im, (tenon_op)variant(im), result, input(im, i));
    return result;
}

static tensor convert_mean(importer *im)
{
    tensor sum = convert_variadic(im);
    return divide(im, sum, like(im, sum, im->node->input_count));
}

static tensor convert_mod(importer *im)
{
    return emit(im, TENON_OP_MOD, TENON_INPUTS(input(im, 0), input(im, 1)),
                TENON_WITH(TENON_INTS(FLOOR, !flag_attribute(im, "fmod", false))));
}

static tensor convert_pow(importer *im)
{
    tensor base = input(im, 0);
    tensor exponent = input(im, 1);
    bool keeps_type = base->type == TENON_TYPE_FLOAT64 || !tenon_type_is_any_float(exponent->type);
    tenon_type type = keeps_type ? base->type : exponent->type;
    return cast(im, binary(im, TENON_OP_POW, cast(im, base, type), cast(im, exponent, type)), base->type);
}

static tensor convert_where(importer *im)
{
    return choose(im, input(im, 0), input(im, 1), input(im, 2));
}

static tensor convert_reciprocal(importer *im)
{
    tensor x = input(im, 0);
    return divide(im, like(im, x, 1), x);
}

static tensor convert_is_nan(importer *im)
{
    tensor x = input(im, 0);
    return binary(im, TENON_OP_NOT_EQUAL, x, x);
}

static tensor convert_is_inf(importer *im)
{
    tensor x = input(im, 0);
    bool negative = flag_attribute(im, "detect_negative", true);
    bool positive = flag_attribute(im, "detect_positive", true);
    if (negative && positive)
        x = unary(im, TENON_OP_ABS, x);
    /* Nothing equals NaN. */
    return binary(im, TENON_OP_EQUAL, x, like(im, x, positive ? INFINITY : negative ? -INFINITY : NAN));
}

static tensor convert_tan(importer *im)
{
    tensor x = input(im, 0);
    return divide(im, unary(im, TENON_OP_SIN, x), unary(im, TENON_OP_COS, x));
}

static tensor convert_asin(importer *im)
{
    tensor x = input(im, 0);
    tensor one = like(im, x, 1);
    tensor cosine = unary(im, TENON_OP_SQRT, multiply(im, subtract(im, one, x), add(im, one, x)));
    return unary(im, TENON_OP_ATAN, divide(im, x, cosine));
}

static tensor convert_acos(importer *im)
{
    tensor x = input(im, 0);
    tensor one = like(im, x, 1);
    tensor half_tangent = unary(im, TENON_OP_SQRT, divide(im, subtract(im, one, x), add(im, one, x)));
    return scaled(im, unary(im, TENON_OP_ATAN, half_tangent), 2);
}

static tensor convert_cosh(importer *im)
{
    tensor x = input(im, 0);
    tensor falling = unary(im, TENON_OP_EXP, unary(im, TENON_OP_NEG, x));
    return scaled(im, add(im, unary(im, TENON_OP_EXP, x), falling), 0.5F);
}

/* The difference of two exponentials would lose all its digits near 0. */
static tensor convert_sinh(importer *im)
{
    return multiply(im, unary(im, TENON_OP_TANH, input(im, 0)), convert_cosh(im));
}

static tensor convert_relu(importer *im)
{
    tensor x = input(im, 0);
    return tenon_type_is_any_float(x->type) ? clamp(im, x, 0, INFINITY)
                                            : binary(im, TENON_OP_MAXIMUM, x, like(im, x, 0));
}

/* Whether a clamp's attribute can hold the bound, which may be absent. */
static bool fixed_bound(importer *im, tensor bound, float *real)
{
    if (bound && (bound->type != TENON_TYPE_FLOAT32 || !folds(im, bound) || tenon_elements(bound) != 1))
        return false;
    if (bound)
        *real = tenon_constant_real(bound, 0);
    return true;
}

static tensor convert_clip(importer *im)
{
    tensor x = input(im, 0);
    if (im->opset < 11)
        return clamp(im, x, float_attribute(im, "min", -INFINITY), float_attribute(im, "max", INFINITY));
    tensor lower = optional_input(im, 1);
    tensor upper = optional_input(im, 2);
    float least = -INFINITY;
    float most = INFINITY;
    if ((lower || upper) && fixed_bound(im, lower, &least) && fixed_bound(im, upper, &most))
        return clamp(im, x, least, most);
    if (lower)
        x = binary(im, TENON_OP_MAXIMUM, x, as_scalar(im, lower));
    return upper ? binary(im, TENON_OP_MINIMUM, x, as_scalar(im, upper)) : x;
}

static tensor convert_leaky_relu(importer *im)
{
    return with_alpha(im, TENON_OP_LEAKY_RELU, input(im, 0), float_attribute(im, "alpha", 0.01F));
}

static tensor convert_with_alpha(importer *im)
{
    return with_alpha(im, (tenon_op)variant(im), input(im, 0), float_attribute(im, "alpha", 1));
}

static tensor convert_quick_gelu(importer *im)
{
    return with_alpha(im, TENON_OP_SWISH, input(im, 0), float_attribute(im, "alpha", 1.702F));
}

static tensor convert_selu(importer *im)
{
    tensor elu = with_alpha(im, TENON_OP_ELU, input(im, 0), float_attribute(im, "alpha", 1.67326319F));
    return scaled(im, elu, float_attribute(im, "gamma", 1.05070102F));
}

static tensor convert_celu(importer *im)
{
    tensor x = input(im, 0);
    tensor alpha = like(im, x, float_attribute(im, "alpha", 1));
    tensor curve = subtract(im, unary(im, TENON_OP_EXP, divide(im, x, alpha)), like(im, x, 1));
    return choose(im, binary(im, TENON_OP_LESS, x, like(im, x, 0)), multiply(im, curve, alpha), x);
}

static tensor convert_hard_sigmoid(importer *im)
{
    return hard_sigmoid(im, input(im, 0), float_attribute(im, "alpha", 0.2F),
                        float_attribute(im, "beta", 0.5F));
}

static tensor convert_gelu(importer *im)
{
    return gelu(im, input(im, 0), choice_attribute(im, "approximate", "none tanh"));
}

static tensor convert_biased_gelu(importer *im)
{
    return gelu(im, add(im, input(im, 0), optional_input(im, 1)), variant(im));
}

static tensor convert_mish(importer *im)
{
    tensor x = input(im, 0);
    return multiply(im, x, unary(im, TENON_OP_TANH, unary(im, TENON_OP_SOFTPLUS, x)));
}

static tensor convert_softsign(importer *im)
{
    tensor x = input(im, 0);
    return divide(im, x, add(im, unary(im, TENON_OP_ABS, x), like(im, x, 1)));
}

static tensor convert_thresholded_relu(importer *im)
{
    tensor x = input(im, 0);
    tensor above = binary(im, TENON_OP_LESS, like(im, x, float_attribute(im, "alpha", 1)), x);
    return choose(im, above, x, like(im, x, 0));
}

static tensor convert_shrink(importer *im)
{
    tensor given = input(im, 0);
    tensor x = to_float(im, given);
    float limit = float_attribute(im, "lambd", 0.5F);
    tensor bias = like(im, x, float_attribute(im, "bias", 0));
    tensor above = binary(im, TENON_OP_LESS, like(im, x, limit), x);
    tensor below = binary(im, TENON_OP_LESS, x, like(im, x, -limit));
    tensor upper = choose(im, above, subtract(im, x, bias), like(im, x, 0));
    return cast(im, choose(im, below, add(im, x, bias), upper), given->type);
}

tensor fused_activation(importer *im, tensor x, const float *parameters, size_t count)
{
    enum { RELU, TANH, SIGMOID, LEAKY_RELU, CLIP, HARD_SIGMOID };
    if (!has_attribute(im, "activation"))
        return x;
    int activation = choice_attribute(im, "activation", "Relu Tanh Sigmoid LeakyRelu Clip HardSigmoid");
    if (count < (activation >= CLIP ? 2U : activation == LEAKY_RELU))
        malformed(im, "the activation lacks a parameter");
    switch (activation) {
    case RELU: return clamp(im, x, 0, INFINITY);
    case TANH: return unary(im, TENON_OP_TANH, x);
    case SIGMOID: return unary(im, TENON_OP_SIGMOID, x);
    case LEAKY_RELU: return with_alpha(im, TENON_OP_LEAKY_RELU, x, parameters[0]);
    case CLIP: return clamp(im, x, parameters[0], parameters[1]);
    default: return hard_sigmoid(im, x, parameters[0], parameters[1]);
    }
}

static tensor cast_value(importer *im, tensor x, tenon_type type, bool to_half)
{
    /* Both concern 8-bit floats alone. */
    skip_attribute(im, "saturate");
    skip_attribute(im, "round_mode");
    if (type == TENON_TYPE_BOOL && x->type != TENON_TYPE_BOOL)
        return binary(im, TENON_OP_NOT_EQUAL, x, like(im, x, 0));
    im->node->result_type = to_half ? ONNX_FLOAT16 : ONNX_FLOAT;
    return cast(im, to_half ? cast(im, x, TENON_TYPE_FLOAT16) : x, type);
}

static tensor convert_cast(importer *im)
{
    int32_t to = count_attribute(im, "to");
    return cast_value(im, input(im, 0), working_type(im, to, span_of("to")), to == ONNX_FLOAT16);
}

static tensor convert_cast_like(importer *im)
{
    tenon_type type = labelled_input(im, 1, true)->type;
    return cast_value(im, input(im, 0), type,
                      type == TENON_TYPE_FLOAT32 && im->node->inputs[1].value->is_half);
}

static tensor convert_identity(importer *im)
{
    return labelled_input(im, 0, true);
}

static tensor convert_dropout(importer *im)
{
    tensor x = input(im, 0);
    tensor training = optional_input(im, 2);
    if (training) {
        int_list mode = constant_list(im, training, "training_mode");
        if (mode.count != 1 || mode.at[0])
            refuse(im, "training mode is not supported");
    }
    skip_attribute(im, "ratio");
    skip_attribute(im, "seed");
    optional_input(im, 1);
    if (output_is_used(im, 1)) {
        tensor kept = number(im, im->opset < 10 ? x->type : TENON_TYPE_BOOL, 1);
        set_output(im, 1, binary(im, TENON_OP_EXPAND, kept, shape_of(im, x)));
    }
    return x;
}

const converter elementwise_converters[] = {
    {"Abs", convert_unary, TENON_OP_ABS, ANY_OPSET},
    {"Acos", convert_acos, 0, 0},
    {"Add", convert_binary, TENON_OP_ADD, 0},
    {"And", convert_binary, TENON_OP_AND, 0},
    {"Asin", convert_asin, 0, 0},
    {"Atan", convert_unary, TENON_OP_ATAN, 0},
    {"Cast", convert_cast, 0, 0},
    {"CastLike", convert_cast_like, 0, 0},
    {"Ceil", convert_unary, TENON_OP_CEIL, ANY_OPSET},
    {"Celu", convert_celu, 0, 0},
    {"Clip", convert_clip, 0, ANY_OPSET},
    {"Cos", convert_unary, TENON_OP_COS, 0},
    {"Cosh", convert_cosh, 0, 0},
    {"Div", convert_binary, TENON_OP_DIV, 0},
    {"Dropout", convert_dropout, 0, 0},
    {"Elu", convert_with_alpha, TENON_OP_ELU, ANY_OPSET},
    {"Equal", convert_binary, TENON_OP_EQUAL, 0},
    {"Erf", convert_unary, TENON_OP_ERF, 0},
    {"Exp", convert_unary, TENON_OP_EXP, ANY_OPSET},
    {"Floor", convert_unary, TENON_OP_FLOOR, ANY_OPSET},
    {"Gelu", convert_gelu, 0, 0},
    {"Greater", convert_swapped, TENON_OP_LESS, 0},
    {"GreaterOrEqual", convert_swapped, TENON_OP_LESS_EQUAL, 0},
    {"HardSigmoid", convert_hard_sigmoid, 0, ANY_OPSET},
    {"HardSwish", convert_unary, TENON_OP_HARD_SWISH, 0},
    {"Identity", convert_identity, 0, ANY_OPSET},
    {"IsInf", convert_is_inf, 0, 0},
    {"IsNaN", convert_is_nan, 0, 0},
    {"LeakyRelu", convert_leaky_relu, 0, ANY_OPSET},
    {"Less", convert_binary, TENON_OP_LESS, 0},
    {"LessOrEqual", convert_binary, TENON_OP_LESS_EQUAL, 0},
    {"Log", convert_unary, TENON_OP_LOG, ANY_OPSET},
    {"Max", convert_variadic, TENON_OP_MAXIMUM, 0},
    {"Mean", convert_mean, TENON_OP_ADD, 0},
    {"Min", convert_variadic, TENON_OP_MINIMUM, 0},
    {"Mish", convert_mish, 0, 0},
    {"Mod", convert_mod, 0, 0},
    {"Mul", convert_binary, TENON_OP_MUL, 0},
    {"Neg", convert_unary, TENON_OP_NEG, ANY_OPSET},
    {"Not", convert_unary, TENON_OP_NOT, ANY_OPSET},
    {"Or", convert_binary, TENON_OP_OR, 0},
    {"PRelu", convert_binary, TENON_OP_PRELU, 0},
    {"Pow", convert_pow, 0, 0},
    {"Reciprocal", convert_reciprocal, 0, ANY_OPSET},
    {"Relu", convert_relu, 0, ANY_OPSET},
    {"Round", convert_unary, TENON_OP_ROUND, 0},
    {"Selu", convert_selu, 0, 0},
    {"Shrink", convert_shrink, 0, 0},
    {"Sigmoid", convert_unary, TENON_OP_SIGMOID, ANY_OPSET},
    {"Sign", convert_unary, TENON_OP_SIGN, 0},
    {"Sin", convert_unary, TENON_OP_SIN, 0},
    {"Sinh", convert_sinh, 0, 0},
    {"Softplus", convert_unary, TENON_OP_SOFTPLUS, ANY_OPSET},
    {"Softsign", convert_softsign, 0, ANY_OPSET},
    {"Sqrt", convert_unary, TENON_OP_SQRT, ANY_OPSET},
    {"Sub", convert_binary, TENON_OP_SUB, 0},
    {"Sum", convert_variadic, TENON_OP_ADD, 0},
    {"Swish", convert_with_alpha, TENON_OP_SWISH, 0},
    {"Tan", convert_tan, 0, 0},
    {"Tanh", convert_unary, TENON_OP_TANH, ANY_OPSET},
    {"ThresholdedRelu", convert_thresholded_relu, 0, 0},
    {"Where", convert_where, 0, 0},
    {"Xor", convert_binary, TENON_OP_NOT_EQUAL, 0},
    {"com.microsoft.BiasGelu", convert_biased_gelu, false, 0},
    {"com.microsoft.FastGelu", convert_biased_gelu, true, 0},
    {"com.microsoft.Gelu", convert_unary, TENON_OP_GELU, 0},
    {"com.microsoft.QuickGelu", convert_quick_gelu, 0, 0},
    {0},
};
