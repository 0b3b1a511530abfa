/* Transcendental functions, to within a few units in the last place of 1. */
#ifndef CPU_KERNELS_FUNCTIONS_H
#define CPU_KERNELS_FUNCTIONS_H

#include "codec.h"

INLINE vf horner(vf sum, vf x, float coefficient)
{
    return vf_fma(sum, x, vf_splat(coefficient));
}

/* Returns m, with e^x = m * 2^n and n in the low bits of `*power`. */
INLINE vf exp_mantissa(vf x, vi *power)
{
    vf shifted = horner(x, vf_splat(1.44269504f), CPU_ROUNDER), n = shifted - CPU_ROUNDER;
    vf r = vf_fma(n, vf_splat(-1.42860677e-6f), vf_fma(n, vf_splat(-0.693145752f), x));
    *power = (vi)shifted;
    vf sum = horner(horner(vf_splat(0.00828929059f), r, 0.0418978221f), r, 0.166676521f);
    return horner(horner(horner(sum, r, 0.499991506f), r, 0.999999701f), r, 1);
}

/* For x <= 0. Results that are nearly denormal become 0. */
INLINE vf exp_of_negative(vf x)
{
    vi power;
    vf mantissa = exp_mantissa(x, &power);
    return (vf)((vi)(mantissa * (vf)((power + 127) << 23)) & ~(vi)(x < -87.0f));
}

INLINE vf vf_exp(vf x)
{
    vi power;
    vf mantissa = exp_mantissa(vf_clamp(x, vf_splat(-104), vf_splat(89)), &power);
    vi half = power >> 1;
    return mantissa * (vf)((half + 127) << 23) * (vf)((power - half + 127) << 23);
}

INLINE vf vf_sigmoid(vf x)
{
    vf small = exp_of_negative(-vf_abs(x));
    return vf_select(x < 0, small, vf_splat(1)) / (1 + small);
}

INLINE vf vf_tanh(vf x)
{
    vf size = vf_abs(x), square = x * x, small = exp_of_negative(-2 * size);
    vf series = size * horner(horner(vf_splat(2.0f / 15), square, -1.0f / 3), square, 1);
    return vf_copy_sign(vf_select(size < 0.125f, series, (1 - small) / (1 + small)), x);
}

/* 1 - erf(|x|), by formula 7.1.26 of Abramowitz and Stegun. */
INLINE vf erf_tail(vf x)
{
    vf t = 1 / horner(vf_abs(x), vf_splat(0.3275911f), 1);
    vf sum = horner(horner(vf_splat(1.061405429f), t, -1.453152027f), t, 1.421413741f);
    return horner(horner(sum, t, -0.284496736f), t, 0.254829592f) * t * exp_of_negative(-x * x);
}

INLINE vf vf_erf(vf x)
{
    vf size = vf_abs(x), square = x * x;
    vf series = size * horner(horner(vf_splat(0.112837917f), square, -0.376126389f), square, 1.12837917f);
    return vf_copy_sign(vf_select(size < 0.125f, series, 1 - erf_tail(x)), x);
}

INLINE vf vf_gelu(vf x)
{
    vf half_tail = 0.5f * erf_tail(x * 0.707106781f);
    return x * vf_select(x < 0, half_tail, 1 - half_tail);
}

INLINE vf vf_gelu_tanh(vf x)
{
    return x * vf_sigmoid(x * horner(x * x, vf_splat(0.0713548163f), 1.59576912f));
}

#endif
