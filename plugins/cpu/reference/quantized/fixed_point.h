/* Fixed-point elementary functions with the approximations and rounding of gemmlowp, on which TensorFlow
 * Lite's integer softmax, normalisation and LSTM rest. Qn means n integer bits, beside the sign, of a word.
 */
#ifndef TENON_QUANTIZED_FIXED_POINT_H
#define TENON_QUANTIZED_FIXED_POINT_H

#include <tenon/sdk/quant.h>

/* e^x for a 32-bit x <= 0 in Q`integer_bits`; the result is Q0. */
int32_t fixed_exp(int32_t x, int integer_bits);

/* 1/x for a positive 32-bit x in Q`integer_bits`: the Q0 result times 2^-`*exponent`. */
int32_t fixed_reciprocal(int32_t x, int integer_bits, int *exponent);

/* The natural logarithm of a 32-bit x >= 1 in Q12; the result is Q5. */
int32_t fixed_log(int32_t x);

/* 1/sqrt(x) of a whole number, with anything below 1 taken as 1. The mantissa is not normalised. */
struct tenon_multiplier fixed_inverse_sqrt(int32_t x);

/* Of a 16-bit x in Q3, and in Q`integer_bits` (0 to 6); the results are Q0. */
int16_t fixed_sigmoid16(int16_t x);
int16_t fixed_tanh16(int16_t x, int integer_bits);

#endif
