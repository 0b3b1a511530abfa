#include "tests/reference/expect.h"

#define NINE F32(S(1, 3, 3, 1), 1, 2, 3, 4, 5, 6, 7, 8, 9)

TEST(convolutions)
{
    array corners = F32(S(1, 2, 2, 1), 1, 0, 0, 10);
    EXPECT(CONV, ARRAYS(NINE, corners, F32(S(1), 0.5)), TENON_WITH(TENON_FLOATS(MAX, 90)),
           F32(S(1, 2, 2, 1), 51.5, 62.5, 84.5, 90));
    EXPECT(CONV, ARRAYS(NINE, corners), TENON_WITH(TENON_INTS(DILATIONS, 2, 2), TENON_INTS(PADS, 1, 0, 0, 1)),
           F32(S(1, 2, 2, 1), 60, 0, 91, 2));
    EXPECT(CONV, ARRAYS(NINE, corners),
           TENON_WITH(TENON_INTS(STRIDES, 2, 2), TENON_INTS(PADDING, TENON_PADDING_SAME_LOWER)),
           F32(S(1, 2, 2, 1), 10, 30, 70, 95));
    EXPECT(CONV, ARRAYS(I32(S(1, 1, 1, 4), 16777217, 2, 3, 4), I32(S(2, 1, 1, 2), 1, 1, 10, 1)),
           TENON_WITH(TENON_INTS(GROUPS, 2)), I32(S(1, 1, 1, 2), 16777219, 34));
    EXPECT(DEPTHWISE_CONV,
           ARRAYS(F32(S(1, 1, 2, 2), 1, 2, 3, 4), F32(S(1, 1, 2, 4), 1, 0, 1, 0, 0, 1, 0, 10)), TENON_PLAIN,
           F32(S(1, 1, 1, 4), 1, 3, 2, 40));
}

TEST(transposed_convolutions)
{
    array x = F32(S(1, 1, 2, 1), 1, 10);
    array weights = F32(S(1, 1, 3, 1), 1, 2, 3);
    EXPECT(TRANSPOSE_CONV, ARRAYS(x, weights), TENON_WITH(TENON_INTS(STRIDES, 1, 2)),
           F32(S(1, 1, 5, 1), 1, 2, 13, 20, 30));
    EXPECT(TRANSPOSE_CONV, ARRAYS(x, weights, F32(S(1), 100)),
           TENON_WITH(TENON_INTS(STRIDES, 1, 2), TENON_INTS(PADS, 0, 1, 0, 0), TENON_INTS(OUTPUT_PADS, 0, 1)),
           F32(S(1, 1, 5, 1), 102, 113, 120, 130, 100));
    EXPECT(TRANSPOSE_CONV, ARRAYS(x, weights, ABSENT, I32(S(2), 1, 3)),
           TENON_WITH(TENON_INTS(STRIDES, 1, 2), TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER)),
           F32(S(1, 1, 3, 1), 2, 13, 20));
}

TEST(pools)
{
    tenon_attr kernel = TENON_INTS(KERNEL, 2, 2);
    tenon_attr strides = TENON_INTS(STRIDES, 2, 2);
    tenon_attr pads = TENON_INTS(PADS, 1, 1, 0, 0);
    EXPECT(AVERAGE_POOL, ARRAYS(NINE), TENON_WITH(kernel, strides, pads), F32(S(1, 2, 2, 1), 1, 2.5, 5.5, 7));
    EXPECT(AVERAGE_POOL, ARRAYS(NINE), TENON_WITH(kernel, strides, pads, TENON_INTS(INCLUDE_PADS, 1)),
           F32(S(1, 2, 2, 1), 0.25, 1.25, 2.75, 7));
    EXPECT(AVERAGE_POOL, ARRAYS(NINE),
           TENON_WITH(kernel, strides, TENON_INTS(CEIL_MODE, 1), TENON_INTS(INCLUDE_PADS, 1)),
           F32(S(1, 2, 2, 1), 3, 4.5, 7.5, 9));
    EXPECT(MAX_POOL, ARRAYS(OF(INT8, S(1, 1, 3, 1), -5, -7, -6)), TENON_WITH(kernel, strides, pads),
           OF(INT8, S(1, 1, 2, 1), -5, -6));
}

TEST(matrix_products)
{
    array a = F32(S(2, 2), 1, 2, 3, 4);
    tenon_quant by_row = {2, 0, (float[]){1, 0.5F}, (int32_t[]){0, 0}};
    EXPECT(MATMUL, ARRAYS(a, F32(S(2, 2, 1), 1, 0, 1, 10)), TENON_PLAIN, F32(S(2, 2, 1), 1, 3, 21, 43));
    EXPECT(MATMUL, ARRAYS(a, F32(S(1, 2), 1, 10)),
           TENON_WITH(TENON_INTS(TRANSPOSE_A, 1), TENON_INTS(TRANSPOSE_B, 1)), F32(S(2, 1), 31, 42));
    EXPECT(MATMUL, ARRAYS(EMPTY(FLOAT32, S(1, 0)), EMPTY(FLOAT32, S(0, 2))), TENON_PLAIN, F32(S(1, 2), 0, 0));
    EXPECT(MATMUL_INTEGER,
           ARRAYS(OF(UINT8, S(1, 2), 255, 0), OF(INT8, S(2, 2), 1, 2, 3, 4), OF(UINT8, SCALAR, 5),
                  OF(INT8, S(2), 0, 1)),
           TENON_PLAIN, I32(S(1, 2), 235, 235));
    EXPECT(FULLY_CONNECTED, ARRAYS(a, QUANTISED(INT8, by_row, S(2, 2), 1, 1, 2, -4), F32(S(2), 0, 1)),
           TENON_PLAIN, F32(S(2, 2), 3, -2, 7, -4));
    EXPECT(FULLY_CONNECTED,
           ARRAYS(F32(S(1, 9), 1, 2, 3, 4, 5, 6, 7, 8, 9), OF(FLOAT16, S(1, 9), 1, 1, 1, 1, 1, 1, 1, 1, 2)),
           TENON_PLAIN, F32(S(1, 1), 54));
}

TEST(quantised_products_may_end_in_float)
{
    array x = QUANTISED(UINT8, STEPS(0.5F, 10), S(1, 2), 12, 14);
    array weights = QUANTISED(INT8, STEPS(0.25F, 0), S(1, 2), 4, -8);
    EXPECT(FULLY_CONNECTED, ARRAYS(x, weights, I32(S(1), 4)), TENON_PLAIN, F32(S(1, 1), -2.5));
    EXPECT(FULLY_CONNECTED, ARRAYS(x, weights, QUANTISED(INT32, STEPS(0.125F, 0), S(1), 4)), TENON_PLAIN,
           F32(S(1, 1), -2.5));
}

TEST(attention)
{
    array queries = F32(S(2, 1), 0, 2);
    array keys = F32(S(2, 1), 0, log(3));
    array values = F32(S(2, 1), 4, 8);
    EXPECT(ATTENTION, ARRAYS(queries, keys, values), TENON_WITH(TENON_FLOATS(SCALE, 0.5F)),
           F32(S(2, 1), 6, 7));
    EXPECT(ATTENTION, ARRAYS(queries, keys, values, F32(S(2), 0, -INFINITY)), TENON_PLAIN,
           F32(S(2, 1), 4, 4));
    array hidden = F32(S(2, 2), -INFINITY, -INFINITY, -INFINITY, 0);
    EXPECT(ATTENTION, ARRAYS(queries, keys, values, hidden), TENON_PLAIN, F32(S(2, 1), NAN, 8));
    EXPECT(SAFE_ATTENTION, ARRAYS(queries, keys, values, hidden), TENON_PLAIN, F32(S(2, 1), 0, 8));
}

TEST(reductions)
{
    array x = F32(S(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8);
    EXPECT(REDUCE_SUM, ARRAYS(x), TENON_WITH(TENON_INTS(AXES, 0, -1)), F32(S(2), 14, 22));
    EXPECT(REDUCE_MEAN, ARRAYS(x), TENON_WITH(TENON_INTS(AXES, 1), TENON_INTS(KEEP_DIMS, 1)),
           F32(S(2, 1, 2), 2, 3, 6, 7));
    EXPECT(REDUCE_PRODUCT, ARRAYS(x), TENON_PLAIN, F32(SCALAR, 40320));
    EXPECT(REDUCE_MEAN, ARRAYS(I32(S(2), -1, -2)), TENON_PLAIN, I32(SCALAR, -1));
    EXPECT(REDUCE_MIN, ARRAYS(OF(BOOL, S(2, 2), 1, 0, 1, 1)), TENON_WITH(TENON_INTS(AXES, 1)),
           OF(BOOL, S(2), 0, 1));
    EXPECT(REDUCE_MAX, ARRAYS(EMPTY(FLOAT32, S(0))), TENON_PLAIN, F32(SCALAR, -INFINITY));
    EXPECT(REDUCE_MAX, ARRAYS(EMPTY(INT16, S(0))), TENON_PLAIN, OF(INT16, SCALAR, INT16_MIN));
    EXPECT(REDUCE_MEAN, ARRAYS(EMPTY(INT32, S(0))), TENON_PLAIN, I32(SCALAR, 0));
    EXPECT(CUMSUM, ARRAYS(F32(S(3), 1, 2, 3)), TENON_PLAIN, F32(S(3), 1, 3, 6));
    EXPECT(CUMSUM, ARRAYS(I32(S(3, 1), 1, 2, 3)),
           TENON_WITH(TENON_INTS(AXIS, 0), TENON_INTS(EXCLUSIVE, 1), TENON_INTS(REVERSE, 1)),
           I32(S(3, 1), 5, 3, 0));
}

TEST(ordering)
{
    array x = F32(S(5), 2, -1, 2, -3, 0);
    EXPECT(ARG_MAX, ARRAYS(x), TENON_PLAIN, I64(SCALAR, 0));
    EXPECT(ARG_MAX, ARRAYS(x), TENON_WITH(TENON_INTS(LAST, 1)), I32(SCALAR, 2));
    EXPECT(ARG_MAX, ARRAYS(I64(S(2), 0, -0x1p63)), TENON_WITH(TENON_INTS(SMALLEST, 1)), I64(SCALAR, 1));
    EXPECT(TOP_K, ARRAYS(x, I64(S(1), 4)), TENON_PLAIN, F32(S(4), 2, 2, 0, -1), I64(S(4), 0, 2, 4, 1));
    EXPECT(TOP_K, ARRAYS(I32(S(2, 2), 1, 4, 3, 2), I64(S(1), 1)),
           TENON_WITH(TENON_INTS(AXIS, 0), TENON_INTS(SMALLEST, 1)), I32(S(1, 2), 1, 2), I32(S(1, 2), 0, 1));
}

TEST(norms)
{
    array x = F32(S(2, 2), 1, 3, 7, 3);
    EXPECT(SOFTMAX, ARRAYS(F32(S(2, 2), 1000, 0, 1001, 0)),
           TENON_WITH(TENON_INTS(AXIS, 0), TENON_FLOATS(BETA, logf(3))), F32(S(2, 2), 0.25, 0.5, 0.75, 0.5));
    EXPECT(LOG_SOFTMAX, ARRAYS(F32(S(2), 1000, 1000)), TENON_PLAIN, F32(S(2), -M_LN2, -M_LN2));
    EXPECT(L2_NORMALIZE, ARRAYS(F32(S(2, 2), 3, -4, 0, 0)), TENON_PLAIN, F32(S(2, 2), 0.6, -0.8, 0, 0));
    EXPECT(LRN, ARRAYS(F32(S(3), 1, 2, 3)), TENON_WITH(TENON_INTS(WINDOW, 2), TENON_FLOATS(EPSILON, 1)),
           F32(S(3), 1.0 / 6, 1.0 / 7, 0.3));
    EXPECT(BATCH_NORM, ARRAYS(x, F32(S(2), 2, 3), F32(S(2), 10, 0), F32(S(2), 1, 4), F32(S(2), 3, 8)),
           TENON_WITH(TENON_INTS(AXIS, 0), TENON_FLOATS(EPSILON, 1)), F32(S(2, 2), 10, 12, 3, -1));
    EXPECT(LAYER_NORM, ARRAYS(x, F32(S(2), 1, 2), F32(S(2, 1), 0, 10)), TENON_WITH(TENON_INTS(AXES, -1)),
           F32(S(2, 2), -1, 2, 11, 8));
    EXPECT(LAYER_NORM, ARRAYS(x), TENON_WITH(TENON_INTS(AXES, 0), TENON_INTS(RMS, 1)),
           F32(S(2, 2), 0.2, 1, 1.4, 1));
}

#define LINEAR_GATES(count) TENON_WITH(tenon_make_attr(TENON_ATTR_ACTIVATIONS, linear, count))
static const int32_t linear[] = {TENON_ACTIVATION_NONE, TENON_ACTIVATION_NONE, TENON_ACTIVATION_NONE};

TEST(lstm)
{
    array x = F32(S(2, 1, 1), 1, 1);
    array weights = F32(S(4, 1), 1, 2, 3, 4);
    array recurrent = F32(S(4, 1), 0, 0, 1, 0);
    /* c = 3, h = 12; then c = 2 * 3 + (3 + 12) */
    EXPECT(LSTM, ARRAYS(x, weights, recurrent), LINEAR_GATES(3), F32(S(2, 1, 1), 12, 84), F32(S(1, 1), 84),
           F32(S(1, 1), 21));
    /* i = 1 + 1, f = 2 + 2, c = 4 * 1 + 2 * 3, o = 4 + 10, h = 0.5 * 14 * 10 + 1 */
    EXPECT(LSTM,
           ARRAYS(F32(S(1, 1, 1), 1), weights, recurrent, ABSENT, ABSENT, ABSENT, F32(S(1, 1), 1),
                  F32(S(3), 1, 2, 1), ABSENT, F32(S(1, 1), 0.5), F32(S(1), 1)),
           LINEAR_GATES(3), F32(S(1, 1, 1), 71), F32(S(1, 1), 71), F32(S(1, 1), 10));
    /* Each gate is normalised to (-1, 1), and then scaled by 2 and shifted by 1. */
    EXPECT(LSTM,
           ARRAYS(F32(S(1, 1, 1), 1), F32(S(8, 1), 1, 5, 1, 5, 1, 5, 1, 5), F32(S(8, 2), [15] = 0),
                  F32(S(8), 1, 1, 1, 1, 1, 1, 1, 1), ABSENT, ABSENT, ABSENT, ABSENT,
                  F32(S(8), 2, 2, 2, 2, 2, 2, 2, 2)),
           LINEAR_GATES(3), F32(S(1, 1, 2), -1, 27), F32(S(1, 2), -1, 27), F32(S(1, 2), 1, 9));
}

#define GRU_INPUTS                                                                                           \
    ARRAYS(F32(S(1, 1, 1), 1), F32(S(3, 1), 0.25, 0.5, 1), F32(S(3, 1), 0, 0, 2), ABSENT, F32(S(1, 1), 4),   \
           ABSENT, F32(S(3), 0, 0, 6))

TEST(gru_and_rnn)
{
    array one = F32(S(1, 1), 1);
    /* n = 1 + 2 * (0.5 * 4) + 6, or 1 + 0.5 * (2 * 4 + 6) */
    EXPECT(GRU, GRU_INPUTS, LINEAR_GATES(2), F32(S(1, 1, 1), 9.25), F32(S(1, 1), 9.25));
    EXPECT(GRU, GRU_INPUTS,
           TENON_WITH(tenon_make_attr(TENON_ATTR_ACTIVATIONS, linear, 2), TENON_INTS(RESET_AFTER, 1)),
           F32(S(1, 1, 1), 7), F32(S(1, 1), 7));
    EXPECT(RNN, ARRAYS(F32(S(3, 1, 1), 1, 2, 4), one, one, ABSENT, ABSENT, I32(S(1), 2)),
           TENON_WITH(TENON_INTS(ACTIVATIONS, TENON_ACTIVATION_RELU), TENON_INTS(REVERSE, 1)),
           F32(S(3, 1, 1), 3, 2, 0), F32(S(1, 1), 3));
}

TEST(detection)
{
    /* The first two boxes coincide; the third is moved down by its height. */
    array codes = F32(S(1, 3, 4), 0, 0, 0, 0, 0, 0, 0, 0, 10, 0, 0, 0);
    array scores = F32(S(1, 3, 3), 1, 0.6, 0.7, 1, 0.9, 0.1, 1, 0.2, 0.5);
    array anchors = F32(S(3, 4), 1, 1, 2, 2, 1, 1, 2, 2, 1, 1, 2, 2);
    tenon_attr limits = TENON_INTS(LIMITS, 3, 1, 3);
    tenon_attr classes = TENON_INTS(CLASSES, 2);
    tenon_attr thresholds = TENON_FLOATS(THRESHOLDS, 0.3F, 0.5F);
    tenon_attr scales = TENON_FLOATS(BOX_SCALES, 10, 10, 5, 5);
    EXPECT(DETECT_BOXES, ARRAYS(codes, scores, anchors), TENON_WITH(limits, classes, thresholds, scales),
           F32(S(1, 3, 4), 0, 0, 2, 2, 2, 0, 4, 2, 0, 0, 0, 0), F32(S(1, 3), 0, 1, 0),
           F32(S(1, 3), 0.9, 0.5, 0), F32(S(1), 2));
    EXPECT(DETECT_BOXES, ARRAYS(codes, scores, anchors),
           TENON_WITH(limits, classes, thresholds, scales, TENON_INTS(PER_CLASS, 1)),
           F32(S(1, 3, 4), 0, 0, 2, 2, 0, 0, 2, 2, 2, 0, 4, 2), F32(S(1, 3), 0, 1, 1),
           F32(S(1, 3), 0.9, 0.7, 0.5), F32(S(1), 3));
}
