#ifndef TESTS_FFI_OPTIONS_H
#define TESTS_FFI_OPTIONS_H

#include <stdint.h>

/* Written by the flatbuffers package for Python: k = -300, alpha = 0.5 (indirect), on = true, mode = "edge",
 * pads = [1, 2, 70000] (typed), pair = [1.5, 2.5] (of fixed length), mixed = [4, 0.25] (untyped). */
static const uint8_t sample_options[] = {
    107, 0,   97,  108, 112, 104, 97,  0,   0,   0,   0, 63, 111, 110, 0,  109, 111, 100, 101, 0,   4,
    101, 100, 103, 101, 0,   112, 97,  100, 115, 0,   0, 3,  0,   0,   0,  1,   0,   0,   0,   2,   0,
    0,   0,   112, 17,  1,   0,   112, 97,  105, 114, 0, 0,  0,   0,   0,  0,   192, 63,  0,   0,   32,
    64,  109, 105, 120, 101, 100, 0,   0,   0,   2,   0, 0,  0,   4,   0,  0,   0,   0,   0,   128, 62,
    6,   14,  7,   85,  88,  25,  75,  79,  66,  45,  7, 0,  1,   0,   7,  0,   92,  0,   212, 254, 28,
    0,   85,  0,   1,   0,   74,  0,   56,  0,   34,  5, 42, 20,  105, 46, 74,  21,  37,  1};

#define SAMPLE_ATTRIBUTES "int k, float alpha, int on, text mode, int pads[], float pair[], float mixed[]"

/* It fits those options, the inputs float32[2,3] and float32[3], and one output. */
#define SAMPLE_SIGNATURE(BETWEEN_PARTS)                                                                      \
    SAMPLE_ATTRIBUTES                                                                                        \
    ", int w = 2 * on" BETWEEN_PARTS "float32 a[r..., n], optional float32 b[n]" BETWEEN_PARTS               \
    "float32 y[r..., n + pads[0] - 1] = a" BETWEEN_PARTS                                                     \
    "int f(a, y, &long count(b) / w, float alpha * pair[1] + mixed[1], char 'N', mode, \"x\", "              \
    "shape(y), scratch(max(bytes(a), k % 7)), null) == 0;"

#endif
