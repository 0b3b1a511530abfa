/* Quantise and dequantise pairs. */
#include "tests/optimise/trial.h"

static value quantised(net *n, value x, float scale, int32_t zero)
{
    value y = tenon_new_tensor(n->at->call, NULL, TENON_TYPE_INT8, &(tenon_quant){1, 0, &scale, &zero});
    return tenon_emit_into(n->at, y, TENON_OP_QUANTIZE, TENON_INPUTS(x),
                           TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN)));
}

static value real_input(net *n, tenon_shape shape)
{
    tenon_quant quant = {1, 0, (float[]){1.0F / 128}, (int32_t[]){-3}};
    return OP(DEQUANTIZE, rig_input(n->at, TENON_TYPE_INT8, shape, &quant));
}

/* For three channels along `axis`. */
static value real_weights(net *n, tenon_shape shape, int32_t axis)
{
    tenon_quant quant = {3, axis, (float[]){1.0F / 128, 1.0F / 256, 1.0F / 512}, NULL};
    return OP(DEQUANTIZE, rig_random_constant(n->at, TENON_TYPE_INT8, shape, &quant, &n->seed));
}

static value layer(net *n)
{
    value x = TRANSPOSED(real_input(n, S(1, 4, 5, 6)), 0, 2, 3, 1);
    value filter = TRANSPOSED(real_weights(n, S(4, 2, 2, 3), 3), 3, 1, 2, 0);
    value bias = n->variant == 3 ? OP(MUL, weights(n, S(3)), scalar(n, 1e9)) : real_weights(n, S(3), 0);
    value y = OP(CONV, x, filter, bias);
    if (n->variant == 1)
        y = OP_WITH(LEAKY_RELU, TENON_WITH(TENON_FLOATS(ALPHA, 0.1F)), y);
    if (n->variant == 2)
        y = OP(MUL, y, OP(ABS, weights(n, S(3))));
    return quantised(n, OP(RESHAPE, clamp(n, y, -0.5F, 6), VECTOR(-1, 3)), 0.02F, -100);
}

TEST(a_convolution_becomes_8_bit)
{
    CHECK_OPS("transpose8 conv8 reshape8", layer, 0);
    CHECK_OPS("transpose8 conv8 leaky_relu clamp quantize reshape8", layer, 1);
    CHECK_OPS("transpose8 conv8 reshape8", layer, 2);
}

TEST(but_not_if_its_bias_would_overflow)
{
    CHECK_OPS("transpose8 dequantize conv quantize reshape8", layer, 3);
}

TEST(nor_if_results_must_be_exact)
{
    CHECK_OPS("dequantize transpose conv reshape quantize", layer, .setting = "runtime.exact=true");
}

static value dynamically_quantised(net *n)
{
    value x = input(n, S(2, 4));
    value y = OP(MUL, OP(FULLY_CONNECTED, x, weights(n, S(3, 4))), scalar(n, 0.3));
    value results[] = {tenon_new_tensor(n->at->call, NULL, TENON_TYPE_UINT8, NULL),
                       tenon_new_tensor(n->at->call, NULL, TENON_TYPE_FLOAT32, NULL),
                       tenon_new_tensor(n->at->call, NULL, TENON_TYPE_UINT8, NULL)};
    tenon_emit_node(n->at, TENON_OP_DYNAMIC_QUANTIZE, TENON_INPUTS(y), TENON_PLAIN, results, 3);
    return results[0];
}

TEST(exact_keeps_the_floats_before_a_dynamic_quantize)
{
    CHECK_OPS("fully_connected mul dynamic_quantize", dynamically_quantised, .setting = "runtime.exact=true");
}

static value between_pairs(net *n)
{
    value x = real_input(n, S(1, 4, 4, 2));
    tenon_attr kernel = TENON_INTS(KERNEL, 2, 2);
    switch (n->variant) {
    case 0: break;
    case 1:
        x = OP_WITH(MAX_POOL, TENON_WITH(kernel), OP(PAD, x, VECTOR(0, 0, 0, 1), VECTOR(0, 0, 0, 0)));
        break;
    case 2: x = OP(CONCAT, x, OP(ADD, x, x), weights(n, S(1, 4, 4, 1))); break;
    case 3: x = OP(TANH, x); break;
    case 4: x = OP(MATMUL, x, real_weights(n, S(2, 3), 1)); break;
    case 5: return quantised(n, OP_WITH(AVERAGE_POOL, TENON_WITH(kernel), x), 0.005F, 9);
    case 6:
        return quantised(
            n, OP_WITH(RESIZE, TENON_WITH(TENON_INTS(FILTER, TENON_FILTER_LINEAR)), x, VECTOR(1, 8, 8, 2)),
            0.01F, 9);
    case 7: return quantised(n, x, 0.01F, 9);
    default: rig_output(n->at, x = OP(TANH, x));
    }
    return quantised(n, x, 1.0F / 128, -3);
}

TEST(other_operators_between_pairs)
{
    CHECK_OPS("", between_pairs, 0);
    CHECK_OPS("pad8 max_pool8", between_pairs, 1);
    CHECK_OPS("add8 concat8", between_pairs, 2);
    CHECK_OPS("tanh8", between_pairs, 3);
    CHECK_OPS("fully_connected8", between_pairs, 4);
    CHECK_OPS("average_pool8", between_pairs, 5);
    CHECK_OPS("resize8", between_pairs, 6);
    CHECK_OPS("quantize8", between_pairs, 7);
    CHECK_OPS("dequantize tanh quantize", between_pairs, 8);
}

/* Many of these results lie between two quantisation levels, and rounding those away from zero would show in
 * the float output. */
static value ties(net *n)
{
    value x = real_input(n, S(1, 8, 8, 1));
    value one = OP(DEQUANTIZE, quantised(n, OP(RESHAPE, scalar(n, 1), VECTOR(1, 1, 1, 1)), 1, 0));
    return OP(DEQUANTIZE, quantised(n, n->variant ? OP(ADD, x, x) : OP(CONV, x, one), 1.0F / 32, 0));
}

TEST(folded_nodes_round_as_the_quantize_did)
{
    CHECK_OPS("conv8 dequantize", ties, 0);
    CHECK_OPS("add8 dequantize", ties, 1);
}

static value float_activations(net *n)
{
    value table = OP(DEQUANTIZE, quantised(n, weights(n, S(50, 4)), 0.01F, 0));
    if (n->variant)
        return OP_WITH(GATHER, TENON_WITH(TENON_INTS(AXIS, 0)), table, OP(ARG_MAX, input(n, S(2, 50))));
    return OP(FULLY_CONNECTED, input(n, S(2, 4)), table);
}

TEST(weights_alone_are_dequantised_once_and_tables_row_by_row)
{
    CHECK_OPS("fully_connected", float_activations);
    CHECK_OPS("arg_max gather8 dequantize", float_activations, 1);
}

static value weights_of_scale_0(net *n)
{
    tenon_quant quant = {1, 0, (float[]){0}, NULL};
    value stored = rig_random_constant(n->at, TENON_TYPE_INT8, S(4, 3), &quant, &n->seed);
    return OP(MATMUL, input(n, S(2, 4)), OP(DEQUANTIZE, stored));
}

TEST(weights_with_a_scale_of_0_can_be_transposed)
{
    CHECK_CONTAINS(run_trial((trial){.build = weights_of_scale_0}).ops, "fully_connected");
}
