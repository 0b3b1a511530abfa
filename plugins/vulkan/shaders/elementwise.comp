#version 450
#extension GL_GOOGLE_include_directive : require
// Elementwise operators and conversions, with broadcasting: one quad for each invocation.
#include "access.glsl"
#include "arithmetic.glsl"

// pow() is undefined unless the base is positive and finite. The other cases are as in C.
vec4 power(vec4 base, vec4 exponent)
{
    vec4 size = abs(base), y = pow(size, exponent);
    y = where(equal(size, vec4(0)), if_negative(exponent, vec4(INFINITY), vec4(0)), y);
    y = where(isinf(size), if_negative(exponent, vec4(0), vec4(INFINITY)), y);
    y = where(isinf(exponent), if_negative(sign(exponent) * (size - 1), vec4(0), vec4(INFINITY)), y);
    y = where(equal(size, vec4(1)), size, keep_nan(base, keep_nan(exponent, y)));
    vec4 finite = where(isinf(exponent), vec4(0), exponent);
    vec4 negative = where(equal(fract(finite / 2), vec4(0.5)), -y, y);
    vec4 root = where(isinf(size), y, vec4(uintBitsToFloat(0x7fc00000u)));
    negative = keep_nan(exponent, where(equal(fract(finite), vec4(0)), negative, root));
    return where(equal(exponent, vec4(0)), vec4(1), if_negative(base, negative, y));
}

vec4 combine(vec4 a, vec4 b, vec4 c)
{
    switch (OPERATION) {
    case DO_ADD: return a + b;
    case DO_SUB: return a - b;
    case DO_MUL: return a * b;
    case DO_DIV: return a / b;
    case DO_POW: return power(a, b);
    case DO_MAX: return larger(a, b);
    case DO_MIN: return smaller(a, b);
    case DO_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case DO_PRELU: return if_negative(a, a * b, a);
    case DO_EQUAL: return vec4(equal(a, b));
    case DO_NOT_EQUAL: return vec4(notEqual(a, b));
    case DO_LESS: return vec4(lessThan(a, b));
    case DO_LESS_EQUAL: return vec4(lessThanEqual(a, b));
    case DO_SELECT: return where(notEqual(a, vec4(0)), b, c);
    case DO_MUL_ADD: return a * b + c;
    }
    return a;
}

// Takes values less their zero points.
ivec4 combine_integers(ivec4 a, ivec4 b)
{
    if (OPERATION == DO_NOTHING)
        return a;
    if (OPERATION == DO_MUL)
        return a * b;
    a = rescale(a << LEFT_SHIFT, ivec4(A_MANTISSA), ivec4(A_SHIFT));
    b = rescale(b << LEFT_SHIFT, ivec4(B_MANTISSA), ivec4(B_SHIFT));
    return OPERATION == DO_ADD ? a + b : a - b;
}

void compute()
{
    int i = 4 * invocation();
    if (i >= COUNT)
        return;
    ivec4 a = a_walk(i, 0);
    ivec4 b = HAS_B != 0 ? b_walk(i, 0) : ivec4(0);
    ivec4 c = HAS_C != 0 ? c_walk(i, 0) : ivec4(0);
    if (INTEGER != 0)
        store_quad(i, requantise(combine_integers(a - A_ZERO, b - B_ZERO), ivec4(Y_MANTISSA), ivec4(Y_SHIFT)));
    else
        store_quad(i, finish(combine(a_real(a), b_real(b), c_real(c))));
}
