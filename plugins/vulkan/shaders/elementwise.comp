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

// The part of a turn that an angle of at least 1/2 leaves over, in units of 2^-32. It multiplies the mantissa by those
// bits of 1 / (2 pi) that the exponent brings after the point.
uint phase_of(float angle)
{
    const uint turns[] = uint[](0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
    uint bits = floatBitsToUint(angle), mantissa = bits & 0x7fffffu | 0x800000u;
    int first = clamp(int(bits >> 23) - 150 + 32, 0, 136), word = first >> 5, shift = first & 31;
    uvec2 window = uvec2(turns[word], turns[word + 1]) << shift | uvec2(turns[word + 1], turns[word + 2]) >> 1 >> 31 - shift;
    uint carried, unused;
    umulExtended(mantissa, window.y, carried, unused);
    return mantissa * window.x + carried;
}

// sin(x + quarters * pi / 2). Vulkan promises only 11 bits of sin(), and those only within half a turn, but a position's
// encoding takes thousands of turns.
float sine(float x, uint quarters)
{
    float rest = x;
    if (abs(x) >= 0.5) {
        uint phase = x < 0 ? -phase_of(-x) : phase_of(x);
        uint nearest = phase + 0x20000000u >> 30;
        rest = float(int(phase - (nearest << 30))) * (6.283185307 / 4294967296.0);
        quarters += nearest;
    }
    float s = rest * rest;
    float y = (quarters & 1) == 0 ? rest * (1 - s / 6 * (1 - s / 20 * (1 - s / 42 * (1 - s / 72))))
                                  : 1 - s / 2 * (1 - s / 12 * (1 - s / 30 * (1 - s / 56)));
    return isinf(x) ? uintBitsToFloat(0x7fc00000u) : (quarters & 2) == 0 ? y : -y;
}

vec4 sines(vec4 x, uint quarters)
{
    UNROLLED(i, 4) x[i] = sine(x[i], quarters);
    return x;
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
    case DO_SIN: return keep_nan(a, sines(a, 0));
    case DO_COS: return keep_nan(a, sines(a, 1));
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
