#include "fixed_point.h"

/* Values are held in int64_t. `bits` is the width of the word that they stand for, 16 or 32. */

static int64_t largest(int bits)
{
    return (INT64_C(1) << (bits - 1)) - 1;
}

static int64_t saturate(int64_t x, int bits)
{
    return tenon_clamp(x, (int32_t)(-largest(bits) - 1), (int32_t)largest(bits));
}

static int64_t wrap(int64_t x, int bits)
{
    return bits == 16 ? (int16_t)x : (int32_t)x;
}

/* Integer bits add up: Qm times Qn is Q(m + n). */
static int64_t multiply(int64_t a, int64_t b, int bits)
{
    return saturate((wrap(a, bits) * wrap(b, bits) + (INT64_C(1) << (bits - 2))) >> (bits - 1), bits);
}

/* x * 2^exponent, saturating or rounding. */
static int64_t shift(int64_t x, int exponent, int bits)
{
    if (exponent < 0)
        return tenon_rounding_shift((int32_t)x, -exponent);
    return saturate(x * (INT64_C(1) << exponent), bits);
}

/* A constant that is given as a 32-bit word. */
static int64_t constant(int32_t word, int bits)
{
    return tenon_rounding_shift(word, 32 - bits);
}

static int64_t half_sum(int64_t a, int64_t b)
{
    return (a + b + (a + b >= 0 ? 1 : -1)) / 2;
}

static int leading_zeros(int64_t x)
{
    return (uint32_t)x ? __builtin_clz((uint32_t)x) : 32;
}

/* e^x for -1/4 <= x < 0 in Q0, by four terms of the series around -1/8. */
static int64_t exp_near_zero(int64_t x, int bits)
{
    int64_t at_centre = constant(1895147668, bits);
    int64_t third = constant(715827883, bits);
    int64_t d = x + (INT64_C(1) << (bits - 4));
    int64_t d2 = multiply(d, d, bits);
    int64_t d3 = multiply(d2, d, bits);
    int64_t d4 = multiply(d2, d2, bits);
    int64_t higher_terms = shift(multiply(shift(d4, -2, bits) + d3, third, bits) + d2, -1, bits);
    return saturate(at_centre + multiply(at_centre, d + higher_terms, bits), bits);
}

static int64_t exp_of_negative(int64_t x, int integer_bits, int bits)
{
    /* e^-(1/4), e^-(1/2), e^-1 and so on to e^-16. */
    static const int32_t powers[] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
    int fraction_bits = bits - 1 - integer_bits;
    if (x == 0)
        return largest(bits);
    if (x < -(INT64_C(32) << fraction_bits))
        return 0;

    int64_t quarter = INT64_C(1) << (fraction_bits - 2);
    int64_t near_zero = (x & (quarter - 1)) - quarter;
    int64_t quarters = (near_zero - x) / quarter;
    int64_t result = exp_near_zero(shift(near_zero, integer_bits, bits), bits);
    for (int i = 0; i < 7 && i < integer_bits + 2; i++)
        if (quarters >> i & 1)
            result = multiply(result, constant(powers[i], bits), bits);
    return result;
}

/* 2 / (1 + x) in Q2 for 0 <= x < 1 in Q0, by three Newton steps from the line 48/17 - 32/17 d. */
static int64_t two_over_one_plus(int64_t x, int bits)
{
    int64_t one = INT64_C(1) << (bits - 3);
    int64_t d = half_sum(x, largest(bits));
    int64_t y = constant(1515870810, bits) + multiply(d, constant(-1010580540, bits), bits);
    for (int iteration = 0; iteration < 3; iteration++)
        y = wrap(y + shift(multiply(y, one - multiply(d, y, bits), bits), 2, bits), bits);
    return y;
}

static int64_t one_over_one_plus(int64_t x, int bits)
{
    return shift(two_over_one_plus(x, bits), 1, bits);
}

int32_t fixed_exp(int32_t x, int integer_bits)
{
    return (int32_t)exp_of_negative(x, integer_bits, 32);
}

int32_t fixed_reciprocal(int32_t x, int integer_bits, int *exponent)
{
    int zeros = leading_zeros(x);
    *exponent = integer_bits - zeros;
    return (int32_t)one_over_one_plus((int64_t)(((uint64_t)x << zeros) & INT32_MAX), 32);
}

/* ln(r / 2^(-1/4)) in Q6, for r in Q0 between 2^(-1/2) and 1, by a ratio of polynomials. */
static int64_t log_near_one(int64_t r)
{
    const int64_t centre = 1805811301;
    int64_t p = half_sum(r, centre);
    int64_t q = 2 * (r - centre);
    int64_t q2 = multiply(q, q, 32);
    int64_t numerator = multiply(q, r, 32) + multiply(multiply(q, q2, 32), 117049297, 32);
    int64_t denominator_less_one =
        multiply(p, 1057819769 + q + multiply(127690142, q2, 32), 32) + multiply(638450708, q, 32);
    return multiply(shift(numerator, -6, 32), one_over_one_plus(wrap(denominator_less_one, 32), 32), 32);
}

int32_t fixed_log(int32_t x)
{
    const int64_t ln2 = 1488522236;
    const int64_t sqrt_half = 1518500250;
    const int64_t quarter = INT64_C(1) << 23;

    /* Split x into r * 2^power in two ways, half an octave apart. The one that does not saturate wins. */
    int zeros_a = leading_zeros(x);
    int64_t r_a = shift(multiply(shift(x, zeros_a - 1, 32), sqrt_half, 32), 1, 32);
    int64_t power_a = shift(12 - zeros_a, 25, 32) + quarter;
    int zeros_b = leading_zeros(multiply(x, sqrt_half, 32)) - 1;
    int64_t r_b = shift(x, zeros_b, 32);
    int64_t power_b = shift(12 - zeros_b, 25, 32) - quarter;

    int64_t power = power_a > power_b ? power_a : power_b;
    return (int32_t)shift(multiply(power, ln2, 32) + log_near_one(r_a < r_b ? r_a : r_b), 1, 32);
}

struct tenon_multiplier fixed_inverse_sqrt(int32_t x)
{
    if (x <= 1)
        return (struct tenon_multiplier){INT32_MAX, 0};
    int right_shift = 11;
    for (; x >= 1 << 29; x /= 4)
        right_shift++;
    for (; x < 1 << 27; x *= 4)
        right_shift--;

    /* Five Newton steps in Q3, from 1. */
    int64_t half_x = shift(x >> 1, -1, 32);
    int64_t y = 1 << 28;
    for (int iteration = 0; iteration < 5; iteration++) {
        int64_t y3 = shift(multiply(multiply(y, y, 32), y, 32), 6, 32);
        y = shift(multiply(3 << 27, y, 32) - multiply(half_x, y3, 32), 3, 32);
    }
    y = multiply(y, 1518500250, 32);
    if (right_shift < 0)
        return (struct tenon_multiplier){(int32_t)(y << -right_shift), 0};
    return (struct tenon_multiplier){(int32_t)y, -right_shift};
}

int16_t fixed_sigmoid16(int16_t x)
{
    if (x == 0)
        return 1 << 14;
    int64_t of_magnitude = one_over_one_plus(exp_of_negative(x > 0 ? -x : x, 3, 16), 16);
    return (int16_t)(x > 0 ? of_magnitude : INT16_MAX - of_magnitude);
}

int16_t fixed_tanh16(int16_t x, int integer_bits)
{
    if (x == 0)
        return 0;
    /* tanh |x| = 2 / (1 + e^-2|x|) - 1; one more integer bit doubles x. */
    int64_t e = exp_of_negative(x > 0 ? -x : x, integer_bits + 1, 16);
    int64_t of_magnitude = shift(two_over_one_plus(e, 16) - (1 << 13), 2, 16);
    return (int16_t)(x > 0 ? of_magnitude : -of_magnitude);
}
