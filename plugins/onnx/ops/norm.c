/* Normalisations, with ONNX Runtime's fused ones. */
#include "../convert.h"

static tensor normalise(importer *im, tensor x, tensor scale, tensor bias, int_list axes, float epsilon,
                        bool rms)
{
    return emit(im, TENON_OP_LAYER_NORM, TENON_INPUTS(x, scale, bias),
                TENON_WITH(LIST_ATTR(AXES, axes), TENON_FLOATS(EPSILON, epsilon), TENON_INTS(RMS, rms)));
}

static float read_epsilon(importer *im)
{
    return float_attribute(im, "epsilon", 1e-5F);
}

static tensor convert_batch_norm(importer *im)
{
    tensor x = input(im, 0);
    skip_attribute(im, "momentum"); /* for training */
    expect_attribute(im, "spatial", 1);
    expect_attribute(im, "training_mode", 0);
    for (uint32_t i = 1; im->opset < 14 && i < im->node->output_count; i++)
        if (im->node->outputs[i].value)
            refuse(im, "output %u asks for training mode, which is not supported", i);
    return emit(
        im, TENON_OP_BATCH_NORM, TENON_INPUTS(x, input(im, 1), input(im, 2), input(im, 3), input(im, 4)),
        TENON_WITH(TENON_INTS(AXIS, x->shape.rank == 1 ? 0 : 1), TENON_FLOATS(EPSILON, read_epsilon(im))));
}

static tensor convert_instance_norm(importer *im)
{
    tensor x = input(im, 0);
    expect_rank(im, x, 3, TENON_MAX_RANK, "the input");
    int32_t rank = x->shape.rank;
    return normalise(im, x, along_axis(im, input(im, 1), 1, rank), along_axis(im, input(im, 2), 1, rank),
                     axis_range(2, rank), read_epsilon(im), false);
}

static tensor convert_group_norm(importer *im)
{
    tensor x = input(im, 0);
    expect_rank(im, x, 2, TENON_MAX_RANK, "the input");
    int32_t rank = x->shape.rank;
    read_precision(im, "stash_type", x);
    tensor groups = reshape_keeping(im, x, VECTOR(im, 0, count_attribute(im, "num_groups"), -1));
    /* Before opset 21 the scale and bias are for each group, not for each channel. */
    bool per_group = im->opset < 21;
    tensor scale = along_axis(im, input(im, 1), 1, per_group ? 3 : rank);
    tensor bias = along_axis(im, input(im, 2), 1, per_group ? 3 : rank);
    tensor normal = normalise(im, groups, per_group ? scale : NULL, per_group ? bias : NULL, axis_range(2, 3),
                              read_epsilon(im), false);
    tensor y = reshape(im, normal, shape_of(im, x));
    return per_group ? y : add(im, multiply(im, y, scale), bias);
}

static void set_statistics(importer *im, tensor x, int_list axes, float epsilon, tenon_type type)
{
    tensor mean = reduce(im, TENON_OP_REDUCE_MEAN, x, axes, true);
    tensor squares = binary(im, TENON_OP_SQUARED_DIFFERENCE, x, mean);
    tensor variance = reduce(im, TENON_OP_REDUCE_MEAN, squares, axes, true);
    tensor inverse = unary(im, TENON_OP_RSQRT, add(im, variance, number(im, x->type, epsilon)));
    set_output(im, 1, cast(im, mean, type));
    set_output(im, 2, cast(im, inverse, type));
}

static tensor convert_layer_norm(importer *im)
{
    bool rms = variant(im);
    tensor x = input(im, 0);
    int32_t rank = rank_of(im, x);
    int_list axes = axis_range(axis_within(im, int_attribute(im, "axis", -1), rank), rank);
    float epsilon = read_epsilon(im);
    tenon_type stash_type = read_precision(im, "stash_type", x);
    if (!rms && (output_is_used(im, 1) || output_is_used(im, 2)))
        set_statistics(im, x, axes, epsilon, stash_type);
    return normalise(im, x, input(im, 1), rms ? NULL : optional_input(im, 2), axes, epsilon, rms);
}

static tensor convert_skip_layer_norm(importer *im)
{
    bool rms = variant(im);
    tensor sum = add(im, add(im, input(im, 0), optional_input(im, rms ? 3 : 4)), input(im, 1));
    set_output(im, 3, sum);
    return normalise(im, sum, input(im, 2), rms ? NULL : optional_input(im, 3), axis_range(-1, 0),
                     float_attribute(im, "epsilon", 1e-12F), rms);
}

static tensor convert_embed_layer_norm(importer *im)
{
    tensor words = input(im, 0);
    tensor segments = optional_input(im, 1);
    tensor mask = optional_input(im, 7);
    tensor positions = optional_input(im, 8);
    expect_rank(im, words, 2, 2, "the tensor of input ids");
    if (!positions)
        positions = count_to(im, dim_of(im, words, 1));
    tensor sum = add(im, gather(im, input(im, 2), 0, words), gather(im, input(im, 3), 0, positions));
    if (segments)
        sum = add(im, sum, gather(im, input(im, 4), 0, segments));
    set_output(im, 2, sum);
    skip_attribute(im, "mask_index_type"); /* it only says whether output 1 is there */
    if (output_is_used(im, 1))
        set_output(im, 1,
                   mask ? reduce(im, TENON_OP_REDUCE_SUM, mask, axis_range(1, 2), false)
                        : binary(im, TENON_OP_EXPAND, number(im, TENON_TYPE_INT32, 0), dim_of(im, words, 0)));
    return normalise(im, sum, input(im, 5), input(im, 6), axis_range(-1, 0),
                     float_attribute(im, "epsilon", 1e-12F), false);
}

static tensor convert_mean_variance_norm(importer *im)
{
    int_list axes = has_attribute(im, "axes") ? list_attribute(im, "axes") : (int_list){3, {0, 2, 3}};
    tensor x = input(im, 0);
    /* The specification adds 1e-9 to the deviation. In float32 its square in the variance does as well. */
    if (x->type != TENON_TYPE_FLOAT64)
        return normalise(im, x, NULL, NULL, axes, 1e-18F, false);
    tensor centred = subtract(im, x, reduce(im, TENON_OP_REDUCE_MEAN, x, axes, true));
    tensor variance = reduce(im, TENON_OP_REDUCE_MEAN, multiply(im, centred, centred), axes, true);
    return divide(im, centred, add(im, unary(im, TENON_OP_SQRT, variance), number(im, x->type, 1e-9)));
}

static tensor convert_lp_norm(importer *im)
{
    tensor x = input(im, 0);
    int_list axis = {1, {int_attribute(im, "axis", -1)}};
    int32_t p = int_attribute(im, "p", 2);
    if (p == 2)
        return emit(im, TENON_OP_L2_NORMALIZE, TENON_INPUTS(x), TENON_WITH(LIST_ATTR(AXIS, axis)));
    if (p != 1)
        malformed(im, "attribute \"p\" must be 1 or 2, not %d", p);
    tensor norm = reduce(im, TENON_OP_REDUCE_SUM, unary(im, TENON_OP_ABS, x), axis, true);
    tensor zero = number(im, x->type, 0);
    return choose(im, binary(im, TENON_OP_EQUAL, norm, zero), zero, divide(im, x, norm));
}

static tensor convert_lrn(importer *im)
{
    int32_t size = count_attribute(im, "size");
    tensor x = input(im, 0);
    double alpha = (double)float_attribute(im, "alpha", 1e-4F) / size;
    /* The attribute rounds this quotient. A float64 input is stretched so that its squares make up for it. */
    double stretch = x->type == TENON_TYPE_FLOAT64 && isnormal((float)alpha) ? sqrt(alpha / (float)alpha) : 1;
    tensor y =
        emit(im, TENON_OP_LRN, TENON_INPUTS(scaled(im, x, stretch)),
             TENON_WITH(TENON_INTS(AXIS, 1), TENON_INTS(WINDOW, size), TENON_FLOATS(ALPHA, (float)alpha),
                        TENON_FLOATS(BETA, float_attribute(im, "beta", 0.75F)),
                        TENON_FLOATS(EPSILON, float_attribute(im, "bias", 1))));
    return scaled(im, y, 1 / stretch);
}

const converter norm_converters[] = {
    {"BatchNormalization", convert_batch_norm, 0, 0},
    {"GroupNormalization", convert_group_norm, 0, 0},
    {"InstanceNormalization", convert_instance_norm, 0, 0},
    {"LRN", convert_lrn, 0, 0},
    {"LayerNormalization", convert_layer_norm, false, 0},
    {"LpNormalization", convert_lp_norm, 0, 0},
    {"MeanVarianceNormalization", convert_mean_variance_norm, 0, 0},
    {"RMSNormalization", convert_layer_norm, true, 0},
    {"SimplifiedLayerNormalization", convert_layer_norm, true, 0},
    {"com.microsoft.EmbedLayerNormalization", convert_embed_layer_norm, 0, 0},
    {"com.microsoft.SkipLayerNormalization", convert_skip_layer_norm, false, 0},
    {"com.microsoft.SkipSimplifiedLayerNormalization", convert_skip_layer_norm, true, 0},
    {0},
};
