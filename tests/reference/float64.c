/* Every kernel that computes, on values that float32 cannot tell apart. */
#include "tests/reference/expect.h"

#define TINY 0x1p-40
#define NEAR_ONE (1 + TINY)

TEST(float64_elementwise)
{
    EXPECT(SUB, ARRAYS(F64(S(2), 1e9 + 10.5, 1e300), F64(S(1), 1e9)), TENON_PLAIN, F64(S(2), 10.5, 1e300));
    EXPECT(MOD, ARRAYS(F64(S(1), 1700000000123), F64(S(1), 1000)), TENON_PLAIN, F64(S(1), 123));
    EXPECT(POW, ARRAYS(F64(S(1), 2), F64(S(1), 0.5)), TENON_PLAIN, F64(S(1), M_SQRT2));
    EXPECT(LESS, ARRAYS(F64(S(2), 1, NEAR_ONE), F64(S(1), NEAR_ONE)), TENON_PLAIN, OF(BOOL, S(2), 1, 0));
    EXPECT(SELECT, ARRAYS(OF(BOOL, S(2), 1, 0), F64(S(1), NEAR_ONE), F64(S(1), 0.1)), TENON_PLAIN,
           F64(S(2), NEAR_ONE, 0.1));
    EXPECT(EXP, ARRAYS(F64(S(2), 1, 700)), TENON_PLAIN, F64(S(2), M_E, exp(700)));
    EXPECT(FLOOR, ARRAYS(F64(S(1), 1 - TINY)), TENON_PLAIN, F64(S(1), 0));
    EXPECT(GELU, ARRAYS(F64(S(1), 1)), TENON_PLAIN, F64(S(1), (1 + erf(M_SQRT1_2)) / 2));
    EXPECT(GELU, ARRAYS(F64(S(1), 1)), TENON_WITH(TENON_INTS(APPROXIMATE, 1)),
           F64(S(1), (1 + tanh(sqrt(2 / M_PI) * 1.044715)) / 2));
    EXPECT(CLAMP, ARRAYS(F64(S(2), -1, 1e300)), TENON_WITH(TENON_FLOATS(MIN, 0)), F64(S(2), 0, 1e300));
    EXPECT(RANGE, ARRAYS(F64(SCALAR, 1e9), F64(SCALAR, 1e9 + 1), F64(SCALAR, 0.5)), TENON_PLAIN,
           F64(S(2), 1e9, 1e9 + 0.5));
}

TEST(float64_casts_round_once)
{
    EXPECT(CAST, ARRAYS(I64(S(2), 0x1p53 - 1, -16777217)), TENON_PLAIN, F64(S(2), 0x1p53 - 1, -16777217));
    EXPECT(CAST, ARRAYS(F64(S(3), 0x1p53 - 1, -1e9 - 1.5, 1e30)), TENON_PLAIN,
           I64(S(3), 0x1p53 - 1, -1e9 - 1, 0x1p63));
    EXPECT(CAST, ARRAYS(F64(S(2), 1e-300, 0)), TENON_PLAIN, OF(BOOL, S(2), 1, 0));
    EXPECT(CAST, ARRAYS(F64(S(2), 0.5, 1e300)), TENON_PLAIN, F32(S(2), 0.5, INFINITY));
    /* The first three would be ties after a rounding to float32. */
    EXPECT(CAST, ARRAYS(F64(S(6), 2049 + TINY, -2051 + TINY, 65520 - 1e-9, 2049, 1e300, NAN)), TENON_PLAIN,
           OF(FLOAT16, S(6), 2050, -2050, 65504, 2048, INFINITY, NAN));
}

TEST(float64_along_axes)
{
    const array x = F64(S(3), 1, NEAR_ONE, -1);
    EXPECT(REDUCE_SUM, ARRAYS(x), TENON_PLAIN, F64(SCALAR, NEAR_ONE));
    EXPECT(REDUCE_MAX, ARRAYS(x), TENON_PLAIN, F64(SCALAR, NEAR_ONE));
    EXPECT(CUMSUM, ARRAYS(x), TENON_PLAIN, F64(S(3), 1, 2 + TINY, NEAR_ONE));
    EXPECT(ARG_MAX, ARRAYS(x), TENON_PLAIN, I64(SCALAR, 1));
    EXPECT(TOP_K, ARRAYS(x, I32(SCALAR, 2)), TENON_PLAIN, F64(S(2), NEAR_ONE, 1), I64(S(2), 1, 0));
    EXPECT(SCATTER_ELEMENTS, ARRAYS(x, I32(S(1), 0), F64(S(1), TINY)),
           TENON_WITH(TENON_INTS(COMBINE, TENON_COMBINE_ADD)), F64(S(3), NEAR_ONE, NEAR_ONE, -1));
    const array pair = F64(S(2), 1e9, 1e9 + 1);
    EXPECT(SOFTMAX, ARRAYS(pair), TENON_PLAIN, F64(S(2), 1 / (1 + M_E), M_E / (1 + M_E)));
    EXPECT(LAYER_NORM, ARRAYS(pair), TENON_PLAIN, F64(S(2), -1, 1));
    EXPECT(BATCH_NORM, ARRAYS(F64(S(1), 1e9 + 1), F64(S(1), 1), F64(S(1), 0), F64(S(1), 1e9), F64(S(1), 2)),
           TENON_PLAIN, F64(S(1), M_SQRT1_2));
}

TEST(float64_layers)
{
    EXPECT(FULLY_CONNECTED, ARRAYS(F64(S(1, 2), 1e9 + 10, 1e9), F64(S(1, 2), 1, -1), F64(S(1), 0.1)),
           TENON_PLAIN, F64(S(1, 1), 10.1));
    EXPECT(MATMUL, ARRAYS(F64(S(1, 2), 1e9 + 10.5, 1e9), F64(S(2, 1), 1, -1)), TENON_PLAIN,
           F64(S(1, 1), 10.5));
    const array image = F64(S(1, 1, 2, 1), 1, NEAR_ONE);
    EXPECT(CONV, ARRAYS(image, F64(S(1, 1, 2, 1), -1, 1)), TENON_PLAIN, F64(S(1, 1, 1, 1), TINY));
    EXPECT(AVERAGE_POOL, ARRAYS(image), TENON_WITH(TENON_INTS(KERNEL, 1, 2)),
           F64(S(1, 1, 1, 1), 1 + TINY / 2));
    EXPECT(RNN, ARRAYS(F64(S(2, 1, 1), 0.1, 0), F64(S(1, 1), 1), F64(S(1, 1), 1)), TENON_PLAIN,
           F64(S(2, 1, 1), tanh(0.1), tanh(tanh(0.1))), F64(S(1, 1), tanh(tanh(0.1))));
    EXPECT(ATTENTION, ARRAYS(F64(S(1, 1), 1), F64(S(2, 1), 0, 1), F64(S(2, 1), 1, 0)), TENON_PLAIN,
           F64(S(1, 1), 1 / (1 + M_E)));
}

static void expect_resized(tenon_origin origin, array expected)
{
    EXPECT(RESIZE, ARRAYS(F64(S(3), 0, 1, 2), I32(S(1), 5)),
           TENON_WITH(TENON_INTS(FILTER, TENON_FILTER_LINEAR), TENON_INTS(ORIGIN, origin)), expected);
}

TEST(float64_is_sampled_at_unrounded_positions)
{
    expect_resized(TENON_ORIGIN_HALF_PIXEL, F64(S(5), 0, 0.4, 1, 1.6, 2));
    expect_resized(TENON_ORIGIN_HALF_PIXEL_OR_ZERO, F64(S(5), 0, 0.4, 1, 1.6, 2));
    expect_resized(TENON_ORIGIN_HALF_PIXEL_SYMMETRIC, F64(S(5), 0, 0.4, 1, 1.6, 2));
    expect_resized(TENON_ORIGIN_ASYMMETRIC, F64(S(5), 0, 0.6, 1.2, 1.8, 2));
    expect_resized(TENON_ORIGIN_ALIGN_CORNERS, F64(S(5), 0, 0.5, 1, 1.5, 2));
    expect_resized(TENON_ORIGIN_PIXEL_CENTRE, F64(S(5), 0.3, 0.9, 1.5, 2, 2));
    EXPECT(
        GRID_SAMPLE, ARRAYS(F64(S(1, 1, 2, 1), -1, 1), F64(S(1, 1, 1, 2), 0.1, 0)),
        TENON_WITH(TENON_INTS(FILTER, TENON_FILTER_LINEAR), TENON_INTS(ORIGIN, TENON_ORIGIN_ALIGN_CORNERS)),
        F64(S(1, 1, 1, 1), 0.1));
}

TEST(float64_is_not_narrowed_to_suit_another_operand)
{
    EXPECT_FAILURE(MATMUL, ARRAYS(F32(S(1, 1), 1), F64(S(1, 1), 1)), TENON_PLAIN, FLOAT32,
                   "does not go with");
    EXPECT_FAILURE(ADD, ARRAYS(F32(S(1), 1), F64(S(1), 1)), TENON_PLAIN, FLOAT32, "should have one type");
}
