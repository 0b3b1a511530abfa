// Activations, and the integer scaling of tenon/sdk/quant.h.

vec4 where(bvec4 condition, vec4 yes, vec4 no) { return mix(no, yes, condition); }
vec4 if_negative(vec4 x, vec4 yes, vec4 no) { return where(lessThan(x, vec4(0)), yes, no); }

// Vulkan leaves open what min(), max() and most other functions make of a NaN.
vec4 keep_nan(vec4 x, vec4 result) { return where(is_nan(x), x, result); }
vec4 larger(vec4 a, vec4 b) { return keep_nan(a, keep_nan(b, max(a, b))); }
vec4 smaller(vec4 a, vec4 b) { return keep_nan(a, keep_nan(b, min(a, b))); }

vec4 sigmoid(vec4 x) { return 1 / (1 + exp(-x)); }

// Drivers compute tanh() from exp(), which overflows for large x and loses precision for small x.
vec4 safe_tanh(vec4 x)
{
    return where(lessThan(abs(x), vec4(0.03)), x - x * x * x / 3, tanh(clamp(x, -10, 10)));
}

// Abramowitz and Stegun 7.1.26: within 1.5e-7.
vec4 erf(vec4 x)
{
    vec4 t = 1 / (1 + 0.3275911 * abs(x));
    vec4 series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return sign(x) * (1 - series * exp(-x * x));
}

vec4 bound(vec4 x, float low, float high)
{
    if (!isinf(low) || low > 0)
        x = keep_nan(x, max(x, low));
    if (!isinf(high) || high < 0)
        x = keep_nan(x, min(x, high));
    return x;
}

vec4 activate_number(vec4 x)
{
    switch (ACTIVATION) {
    case DO_ABS: return abs(x);
    case DO_NEG: return -x;
    case DO_SIGN: return sign(x);
    case DO_NOT: return 1 - x;
    case DO_FLOOR: return floor(x);
    case DO_CEIL: return ceil(x);
    case DO_ROUND: return roundEven(x);
    case DO_SQRT: return sqrt(x);
    case DO_RSQRT: return inversesqrt(x);
    case DO_EXP: return exp(x);
    case DO_LOG: return log(x);
    case DO_ERF: return erf(x);
    case DO_TANH: return safe_tanh(x);
    case DO_SIGMOID: return sigmoid(x);
    case DO_HARD_SIGMOID: return clamp(ALPHA * x + BETA, 0, 1);
    case DO_SWISH: return x * sigmoid(ALPHA * x);
    case DO_HARD_SWISH: return x * clamp(x + 3, 0, 6) / 6;
    case DO_GELU: return 0.5 * x * (1 + erf(x * 0.70710678));
    case DO_GELU_TANH: return x * sigmoid(1.59576912 * (x + 0.044715 * x * x * x));
    case DO_ELU: return if_negative(x, ALPHA * (exp(x) - 1), x);
    case DO_LEAKY_RELU: return if_negative(x, ALPHA * x, x);
    case DO_SOFTPLUS: return max(x, 0) + log(1 + exp(-abs(x)));
    case DO_CLAMP: return bound(x, ALPHA, BETA);
    }
    return x;
}

vec4 activate(vec4 x) { return ACTIVATION == DO_NOTHING ? x : keep_nan(x, activate_number(x)); }

// From an operation's real result to what is stored.
ivec4 finish(vec4 x) { return y_stored(activate(bound(x, LOW, HIGH))); }

// The same for up to `count` of a layer's COLUMNS, with the residual in c; and stores them.
void store_sums(int at, int count, vec4 sums)
{
    vec4 y = bound(sums, LOW, HIGH);
    if (RESIDUAL != 0)
        y = bound(y + c_real(c_run(at, count, COLUMNS % 4 == 0)), SUM_LOW, SUM_HIGH);
    store_run(at, count, COLUMNS % 4 == 0, y_stored(activate(y)));
}

// As tenon_rescale(). Mantissas are not negative, so the product cannot saturate.
ivec4 rescale(ivec4 x, ivec4 mantissa, ivec4 shift)
{
    ivec4 high, low;
    imulExtended(x << max(shift, 0), mantissa, high, low);
    x = (high << 1) + ivec4((uvec4(low) >> 30) + 1 >> 1);
    ivec4 right = max(-shift, 0);
    ivec4 mask = ivec4((uvec4(1) << right) - 1);
    return (x >> right) + ivec4(greaterThan(x & mask, (mask >> 1) - (x >> 31)));
}

ivec4 requantise(ivec4 x, ivec4 mantissa, ivec4 shift)
{
    if (TIES_TO_EVEN != 0)
        x = ivec4(clamp(roundEven(vec4(x) * ldexp(vec4(mantissa), shift - 31)), -512, 512));
    else
        x = rescale(x, mantissa, shift);
    return clamp(x, STORED_LOW - Y_ZERO, STORED_HIGH - Y_ZERO) + Y_ZERO;
}
