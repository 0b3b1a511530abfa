/* Attention and rotary embedding, as ONNX and ONNX Runtime spell them. Masks become terms added to the
 * scores. */
#include "../convert.h"

#include <float.h>

/* From [B,S,H*D] to [B,H,S,D], and back. */
static tensor split_heads(importer *im, tensor x, int32_t heads)
{
    expect_rank(im, x, 3, 3, "a query, key or value");
    return TRANSPOSE(im, reshape_keeping(im, x, VECTOR(im, 0, 0, heads, -1)), 0, 2, 1, 3);
}

static tensor join_heads(importer *im, tensor x)
{
    return reshape_keeping(im, TRANSPOSE(im, x, 0, 2, 1, 3), VECTOR(im, 0, 0, -1));
}

static tensor penalty(importer *im, tensor allowed, float amount)
{
    return choose(im, allowed, number(im, TENON_TYPE_FLOAT32, 0), number(im, TENON_TYPE_FLOAT32, amount));
}

/* Either may be NULL. */
static tensor both_masks(importer *im, tensor a, tensor b)
{
    return a && b ? add(im, a, cast(im, b, a->type)) : a ? a : b;
}

/* Query i sees the keys up to newest[i]. */
static tensor causal_mask(importer *im, tensor k, tensor newest, float amount)
{
    tensor keys = count_to(im, dim_of(im, k, 2));
    return penalty(im, binary(im, TENON_OP_LESS_EQUAL, keys, unsqueeze(im, newest, 1)), amount);
}

/* A scale of 0 stands for the usual one. */
static tensor attend(importer *im, tensor q, tensor k, tensor v, tensor mask, float scale)
{
    if (scale == 0 && q->shape.dims[3] > 0 && q->type != TENON_TYPE_FLOAT64)
        scale = 1 / sqrtf((float)q->shape.dims[3]);
    if (scale == 0) {
        q = multiply(im, q, unary(im, TENON_OP_RSQRT, cast(im, dim_of(im, q, 3), q->type)));
        scale = 1;
    }
    mask = mask ? cast(im, mask, q->type) : NULL;
    return emit(im, TENON_OP_ATTENTION, TENON_INPUTS(q, k, v, mask), TENON_WITH(TENON_FLOATS(SCALE, scale)));
}

/* Repeats each head of the keys or values for the group of query heads that shares it. */
static tensor for_each_query_head(importer *im, tensor x, tensor q)
{
    if (x->shape.dims[1] == 1 || (x->shape.dims[1] > 0 && x->shape.dims[1] == q->shape.dims[1]))
        return x;
    tensor heads = dim_of(im, q, 1);
    return gather(im, x, 1, divide(im, multiply(im, count_to(im, heads), dim_of(im, x, 1)), heads));
}

static tensor headed_input(importer *im, uint32_t index, const char *heads)
{
    tensor x = input(im, index);
    expect_rank(im, x, 3, 4, "a query, key or value");
    if (x->shape.rank == 3)
        return split_heads(im, x, count_attribute(im, heads));
    if (x->shape.dims[1] >= 0)
        expect_attribute(im, heads, x->shape.dims[1]);
    return x;
}

static tensor after_past(importer *im, tensor past, tensor x)
{
    return past ? concat(im, 2, TENON_INPUTS(past, x)) : x;
}

/* A query that may see no key gives zeros, where the softmax alone gives NaN. */
static tensor zero_where_all_masked(importer *im, tensor y, tensor mask)
{
    tensor best = mask->shape.rank ? reduce(im, TENON_OP_REDUCE_MAX, mask, axis_range(-1, 0), true) : mask;
    tensor all_masked = binary(im, TENON_OP_EQUAL, best, number(im, best->type, -INFINITY));
    return choose(im, all_masked, number(im, y->type, 0), y);
}

/* Hides the keys past the mask's end. From opset 24 on, even a last dimension of 1 is such an end. */
static tensor padded_mask(importer *im, tensor mask, tensor k)
{
    if (k->shape.dims[2] >= 0 && mask->shape.dims[mask->shape.rank - 1] == k->shape.dims[2])
        return mask;
    tensor none = VECTOR(im, 0);
    tensor missing = binary(im, TENON_OP_MAXIMUM, subtract(im, dim_of(im, k, 2), dim_of(im, mask, -1)), none);
    return emit(im, TENON_OP_PAD, TENON_INPUTS(mask, none, missing, number(im, mask->type, -INFINITY)),
                TENON_WITH(TENON_INTS(AXES, -1)));
}

static tensor convert_attention(importer *im)
{
    tensor q = headed_input(im, 0, "q_num_heads");
    tensor past_keys = optional_input(im, 4);
    tensor k = after_past(im, past_keys, headed_input(im, 1, "kv_num_heads"));
    tensor v = after_past(im, optional_input(im, 5), headed_input(im, 2, "kv_num_heads"));
    set_output(im, 1, k);
    set_output(im, 2, v);
    if (float_attribute(im, "softcap", 0) != 0)
        refuse(im, "attribute \"softcap\" is not supported");
    read_precision(im, "softmax_precision", q);
    expect_attribute(im, "left_window_size", -1);
    expect_attribute(im, "right_window_size", -1);
    skip_attribute(im, "qk_matmul_output_mode"); /* of output 3, which is refused if it is used */

    tensor mask = optional_input(im, 3);
    if (mask && mask->type == TENON_TYPE_BOOL)
        mask = penalty(im, mask, -INFINITY);
    if (mask && im->opset >= 24 && rank_of(im, mask) > 0)
        mask = padded_mask(im, to_float(im, mask), k);
    if (flag_attribute(im, "is_causal", false)) {
        tensor newest = add(im, count_to(im, dim_of(im, q, 2)), past_keys ? dim_of(im, past_keys, 2) : NULL);
        mask = both_masks(im, mask, causal_mask(im, k, newest, -INFINITY));
    }
    tensor y = attend(im, q, for_each_query_head(im, k, q), for_each_query_head(im, v, q), to_float(im, mask),
                      float_attribute(im, "scale", 0));
    if (optional_input(im, 3))
        y = zero_where_all_masked(im, y, to_float(im, mask));
    return input(im, 0)->shape.rank == 3 ? join_heads(im, y) : y;
}

/* ONNX Runtime's masks hold a length for each sequence, or a 1 for each key that counts. */
static tensor key_mask(importer *im, tensor given, tensor k, float amount)
{
    expect_rank(im, given, 1, 3, "the mask");
    if (given->shape.rank == 1) {
        tensor lengths =
            reshape(im, cast(im, given, TENON_TYPE_INT64), JOIN(im, dim_of(im, k, 0), VECTOR(im, 1, 1, 1)));
        return penalty(im, binary(im, TENON_OP_LESS, count_to(im, dim_of(im, k, 2)), lengths), amount);
    }
    tensor mask = unsqueeze(im, given->shape.rank == 2 ? unsqueeze(im, given, 1) : given, 1);
    return penalty(im, binary(im, TENON_OP_LESS, number(im, mask->type, 0), mask), amount);
}

/* In ONNX Runtime the last query sees every key, also where there are more keys than queries. */
static tensor unidirectional_mask(importer *im, tensor q, tensor k)
{
    tensor queries = count_to(im, dim_of(im, q, 2));
    tensor is_last = binary(im, TENON_OP_EQUAL, add(im, queries, integer(im, 1)), dim_of(im, q, 2));
    return causal_mask(im, k, choose(im, is_last, dim_of(im, k, 2), queries), -FLT_MAX);
}

/* From [B,S,H*D] each. */
static tensor attend_by_heads(importer *im, const tensor qkv[3], tensor given_mask, tensor bias)
{
    int32_t heads = count_attribute(im, "num_heads");
    float amount = float_attribute(im, "mask_filter_value", -10000);
    tensor q = split_heads(im, qkv[0], heads);
    tensor k = split_heads(im, qkv[1], heads);
    tensor v = split_heads(im, qkv[2], heads);
    tensor mask = both_masks(im, given_mask ? key_mask(im, given_mask, k, amount) : NULL, bias);
    if (flag_attribute(im, "unidirectional", false))
        mask = both_masks(im, mask, unidirectional_mask(im, q, k));
    return join_heads(im, attend(im, q, k, v, mask, float_attribute(im, "scale", 0)));
}

static tensor convert_packed_attention(importer *im)
{
    tensor weights = input(im, 1);
    expect_rank(im, weights, 2, 2, "the tensor of weights");
    expect_attribute(im, "do_rotary", 0);
    expect_attribute(im, "past_present_share_buffer", 0);
    int32_t width = weights->shape.dims[1];
    int_list sizes = list_attribute(im, "qkv_hidden_sizes");
    if (!sizes.count)
        sizes = (int_list){3, {width / 3, width / 3, width / 3}};
    if (sizes.count != 3 || sizes.at[0] < 1 || sizes.at[1] < 1 || sizes.at[2] < 1 ||
        (int64_t)sizes.at[0] + sizes.at[1] + sizes.at[2] != width)
        malformed(im, "the weights do not divide into those of query, key and value");

    tensor packed = add(im, matrix_product(im, input(im, 0), weights, NULL), optional_input(im, 2));
    tensor qkv[3];
    for (int32_t i = 0, start = 0; i < 3; start += sizes.at[i++])
        qkv[i] = slice_at(im, packed, -1, start, start + sizes.at[i]);
    return attend_by_heads(im, qkv, optional_input(im, 3), optional_input(im, 5));
}

static tensor convert_multi_head_attention(importer *im)
{
    tensor qkv[] = {input(im, 0), input(im, 1), input(im, 2)};
    tensor biases = optional_input(im, 3);
    tensor start = VECTOR(im, 0);
    for (int i = 0; i < 3 && biases; i++) {
        tensor end = add(im, start, dim_of(im, qkv[i], -1));
        qkv[i] = add(im, qkv[i], slice(im, biases, 0, start, end));
        start = end;
    }
    return attend_by_heads(im, qkv, optional_input(im, 4), optional_input(im, 5));
}

/* The cosines or sines, as [B,1,S,D/2]. */
static tensor angles(importer *im, uint32_t index)
{
    tensor positions = optional_input(im, 3);
    tensor cache = positions ? gather(im, input(im, index), 0, positions) : input(im, index);
    expect_rank(im, cache, 3, 3, "a cache, after it is indexed,");
    return unsqueeze(im, cache, 1);
}

static tensor every_other(importer *im, tensor x, int64_t start, tensor end)
{
    return emit(im, TENON_OP_SLICE, TENON_INPUTS(x, VECTOR(im, start), end, VECTOR(im, 2)),
                TENON_WITH(TENON_INTS(AXES, 3)));
}

static tensor convert_rotary_embedding(importer *im)
{
    if (input(im, 0)->shape.rank == 4)
        skip_attribute(im, "num_heads"); /* the shape says it */
    tensor x = input(im, 0)->shape.rank == 4
                   ? input(im, 0)
                   : split_heads(im, input(im, 0), count_attribute(im, "num_heads"));
    int32_t partial = int_attribute(im, "rotary_embedding_dim", 0);
    bool interleaved = flag_attribute(im, "interleaved", false);
    tensor end = partial ? VECTOR(im, partial) : dim_of(im, x, 3);
    tensor middle = divide(im, end, integer(im, 2));
    tensor real = interleaved ? every_other(im, x, 0, end) : slice(im, x, 3, VECTOR(im, 0), middle);
    tensor imaginary = interleaved ? every_other(im, x, 1, end) : slice(im, x, 3, middle, end);
    tensor cosines = angles(im, 1);
    tensor sines = angles(im, 2);
    tensor first = subtract(im, multiply(im, real, cosines), multiply(im, imaginary, sines));
    tensor second = add(im, multiply(im, real, sines), multiply(im, imaginary, cosines));
    tensor y = interleaved
                   ? reshape_keeping(
                         im, concat(im, 4, TENON_INPUTS(unsqueeze(im, first, 4), unsqueeze(im, second, 4))),
                         VECTOR(im, 0, 0, 0, -1))
                   : concat(im, 3, TENON_INPUTS(first, second));
    if (partial)
        y = concat(im, 3, TENON_INPUTS(y, slice_at(im, x, 3, partial, INT64_MAX)));
    return input(im, 0)->shape.rank == 3 ? join_heads(im, y) : y;
}

const converter attention_converters[] = {
    {"Attention", convert_attention, 0, 0},
    {"RotaryEmbedding", convert_rotary_embedding, 0, 0},
    {"com.microsoft.Attention", convert_packed_attention, 0, 0},
    {"com.microsoft.MultiHeadAttention", convert_multi_head_attention, 0, 0},
    {0},
};
