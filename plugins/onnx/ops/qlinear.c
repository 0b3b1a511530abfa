/* The QLinear operators: each is its float relative on tensors that carry their quantisation. */
#include "../convert.h"

/* The input at `index`, which its scale and zero point follow. */
static tensor quantised_weights(importer *im, uint32_t index, int32_t channel_axis)
{
    tensor x = labelled_input(im, index, true);
    tensor zero = optional_input(im, index + 2);
    if (tenon_type_bytes(x->type) > 2 || x->type == TENON_TYPE_BOOL || (zero && zero->type != x->type))
        malformed(im, "input %u and its zero point must be narrow integers of one type", index);
    tenon_quant quant = quantisation(im, input(im, index + 1), zero, channel_axis);
    if (quant.count > 1 && (channel_axis < 0 || !folds(im, x)))
        refuse(im, "input %u has several scales, which only constant weights may have", index);
    return relabel(im, x, &quant);
}

static tensor quantised_input(importer *im, uint32_t index)
{
    return quantised_weights(im, index, -1);
}

/* From the scale at `index` and the zero point after it. */
static storage result_storage(importer *im, uint32_t index, tensor like)
{
    tensor zero = optional_input(im, index + 1);
    storage as = {zero ? zero->type : like->type, quantisation(im, input(im, index), zero, 0)};
    if (as.quant.count > 1)
        refuse(im, "the output has several scales, which is not supported");
    return as;
}

/* A bias counts in steps of the products that it is added to. */
static tensor quantised_bias(importer *im, tensor bias, tensor x, tensor weights)
{
    if (!bias)
        return NULL;
    if (bias->type != TENON_TYPE_INT32)
        malformed(im, "the bias must be int32");
    uint32_t count = weights->quant.count;
    float *scales = reserve(im, count, sizeof *scales);
    for (uint32_t i = 0; i < count; i++)
        scales[i] = x->quant.scales[0] * weights->quant.scales[i];
    tenon_quant quant = {count, 0, scales, reserve(im, count, sizeof(int32_t))};
    folds(im, bias);
    return relabel(im, bias, &quant);
}

static bool read_channels_last(importer *im)
{
    return im->node->domain.bytes && flag_attribute(im, "channels_last", false);
}

static tensor convert_conv(importer *im)
{
    tensor x = quantised_input(im, 0);
    tensor weights = quantised_weights(im, 3, 0);
    storage as = result_storage(im, 6, x);
    tensor bias = quantised_bias(im, optional_input(im, 8), x, weights);
    return convolve(im, x, weights, bias, &as, read_channels_last(im));
}

static tensor convert_matmul(importer *im)
{
    tensor a = quantised_input(im, 0);
    tensor b = quantised_weights(im, 3, labelled_input(im, 3, true)->shape.rank == 2 ? 1 : -1);
    storage as = result_storage(im, 6, a);
    return matrix_product(im, a, b, &as);
}

static tensor with_scale_times(importer *im, tensor x, float factor)
{
    if (!(factor > 0))
        refuse(im, "only a positive \"alpha\" is supported");
    float scale = x->quant.scales[0] * factor;
    return relabel(im, x, &(tenon_quant){1, 0, &scale, x->quant.zero_points});
}

static tensor convert_gemm(importer *im)
{
    bool transpose_b = flag_attribute(im, "transB", false);
    tensor a = with_scale_times(im, quantised_input(im, 0), float_attribute(im, "alpha", 1));
    tensor b = quantised_weights(im, 3, transpose_b ? 0 : 1);
    expect_rank(im, a, 2, 2, "A");
    expect_rank(im, b, 2, 2, "B");
    tensor rows = flag_attribute(im, "transA", false) ? TRANSPOSE(im, a, 1, 0) : a;
    tensor weights = transpose_b ? b : arrange(im, b, LAYOUT_FULLY_CONNECTED, 1);
    tensor bias = optional_input(im, 6);
    if (bias && (bias->shape.rank != 1 || bias->shape.dims[0] != weights->shape.dims[0]))
        bias = squeeze(im, binary(im, TENON_OP_EXPAND, bias, JOIN(im, VECTOR(im, 1), dim_of(im, weights, 0))),
                       0);
    bias = quantised_bias(im, bias, a, weights);
    if (optional_input(im, 7)) {
        storage as = result_storage(im, 7, a);
        return emit_as(im, &as, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(rows, weights, bias), TENON_PLAIN);
    }
    /* Without a scale for it, the result is float. */
    return emit(im, TENON_OP_FULLY_CONNECTED,
                TENON_INPUTS(unary(im, TENON_OP_DEQUANTIZE, rows), unary(im, TENON_OP_DEQUANTIZE, weights),
                             bias ? unary(im, TENON_OP_DEQUANTIZE, bias) : NULL),
                TENON_PLAIN);
}

static tensor convert_binary(importer *im)
{
    tensor a = quantised_input(im, 0);
    storage as = result_storage(im, 6, a);
    return emit_as(im, &as, (tenon_op)variant(im), TENON_INPUTS(a, quantised_input(im, 3)), TENON_PLAIN);
}

static tensor convert_sigmoid(importer *im)
{
    tensor x = quantised_input(im, 0);
    storage as = result_storage(im, 3, x);
    return emit_as(im, &as, TENON_OP_SIGMOID, TENON_INPUTS(x), TENON_PLAIN);
}

static tensor convert_leaky_relu(importer *im)
{
    tensor x = quantised_input(im, 0);
    storage as = result_storage(im, 3, x);
    return emit_as(im, &as, TENON_OP_LEAKY_RELU, TENON_INPUTS(x),
                   TENON_WITH(TENON_FLOATS(ALPHA, float_attribute(im, "alpha", 0.01F))));
}

static tensor convert_softmax(importer *im)
{
    tensor x = quantised_input(im, 0);
    storage as = result_storage(im, 3, x);
    return softmax(im, TENON_OP_SOFTMAX, x, int_attribute(im, "axis", -1), count_attribute(im, "opset") < 13,
                   &as);
}

static tensor convert_average_pool(importer *im)
{
    tensor x = quantised_input(im, 0);
    storage as = result_storage(im, 3, x);
    return pool(im, TENON_OP_AVERAGE_POOL, x, &as, read_channels_last(im));
}

static tensor convert_global_average_pool(importer *im)
{
    tensor x = quantised_input(im, 0);
    storage as = result_storage(im, 3, x);
    return global_pool(im, TENON_OP_REDUCE_MEAN, x, &as, read_channels_last(im));
}

static tensor convert_reduce_mean(importer *im)
{
    tensor x = quantised_input(im, 0);
    storage as = result_storage(im, 3, x);
    int_list axes = list_attribute(im, "axes");
    if (!axes.count)
        axes = axis_range(0, rank_of(im, x));
    return emit_as(
        im, &as, TENON_OP_REDUCE_MEAN, TENON_INPUTS(x),
        TENON_WITH(LIST_ATTR(AXES, axes), TENON_INTS(KEEP_DIMS, flag_attribute(im, "keepdims", true))));
}

static tensor convert_concat(importer *im)
{
    storage as = result_storage(im, 0, labelled_input(im, 2, true));
    uint32_t count = im->node->input_count / 3;
    tensor *parts = reserve(im, count, sizeof *parts);
    for (uint32_t i = 0; i < count; i++)
        parts[i] = quantised_input(im, 2 + 3 * i);
    require_attribute(im, "axis");
    return emit_as(im, &as, TENON_OP_CONCAT, parts, count,
                   TENON_WITH(TENON_INTS(AXIS, int_attribute(im, "axis", 0))));
}

static tensor requantised(importer *im, tensor x, const storage *as)
{
    if (tenon_quant_equal(&x->quant, &as->quant))
        return x;
    return emit_as(im, as, TENON_OP_QUANTIZE, TENON_INPUTS(x), TENON_PLAIN);
}

static tensor convert_where(importer *im)
{
    tensor a = quantised_input(im, 1);
    tensor b = quantised_input(im, 4);
    storage as = result_storage(im, 7, a);
    return emit_as(im, &as, TENON_OP_SELECT,
                   TENON_INPUTS(input(im, 0), requantised(im, a, &as), requantised(im, b, &as)), TENON_PLAIN);
}

const converter qlinear_converters[] = {
    {"QLinearConv", convert_conv, 0, 0},
    {"QLinearMatMul", convert_matmul, 0, 0},
    {"com.microsoft.QGemm", convert_gemm, 0, 0},
    {"com.microsoft.QLinearAdd", convert_binary, TENON_OP_ADD, 0},
    {"com.microsoft.QLinearAveragePool", convert_average_pool, 0, 0},
    {"com.microsoft.QLinearConcat", convert_concat, 0, 0},
    {"com.microsoft.QLinearConv", convert_conv, 0, 0},
    {"com.microsoft.QLinearGlobalAveragePool", convert_global_average_pool, 0, 0},
    {"com.microsoft.QLinearLeakyRelu", convert_leaky_relu, 0, 0},
    {"com.microsoft.QLinearMul", convert_binary, TENON_OP_MUL, 0},
    {"com.microsoft.QLinearReduceMean", convert_reduce_mean, 0, 0},
    {"com.microsoft.QLinearSigmoid", convert_sigmoid, 0, 0},
    {"com.microsoft.QLinearSoftmax", convert_softmax, 0, 0},
    {"com.microsoft.QLinearWhere", convert_where, 0, 0},
    {0},
};
