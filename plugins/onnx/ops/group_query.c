/* ONNX Runtime's GroupQueryAttention. Its past goes straight to a cache_update, and the result of that
 * straight to the present and the attention, so that the core can append in place. */
#include "attention.h"

enum { QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_KEYS, TOTAL, COSINES, SINES, POSITIONS, BIAS };

static void refuse_other_forms(builder *gb)
{
    if (int_attribute(gb, "smooth_softmax", 0) == 1)
        refuse(gb, "a smooth softmax is not supported");
    expect_attribute(gb, "qk_output", 0);
    if (int_attribute(gb, "sliding_window_cache", 0))
        refuse(gb, "a \"sliding_window_cache\" is not supported; export with windowed_kv_cache=false");
    choice_attribute(gb, "k_quant_type", "NONE");
    choice_attribute(gb, "v_quant_type", "NONE");
    /* These concern only the inputs that are refused. */
    skip_attribute(gb, "kv_cache_bit_width");
    skip_attribute(gb, "qk_norm_epsilon");
    skip_attribute(gb, "q_norm_epsilon");
    skip_attribute(gb, "k_norm_epsilon");
}

/* Each as [B,S,heads,D]. */
static void read_rows(builder *gb, tensor qkv[3])
{
    int64_t heads = count_attribute(gb, "num_heads");
    int64_t shared = count_attribute(gb, "kv_num_heads");
    if (heads % shared)
        malformed(gb, "\"num_heads\" must be a multiple of \"kv_num_heads\"");
    if (!optional_input(gb, KEY)) {
        tensor all = heads_of_steps(gb, input(gb, QUERY), heads + 2 * shared);
        qkv[QUERY] = slice_at(gb, all, 2, 0, heads);
        qkv[KEY] = slice_at(gb, all, 2, heads, heads + shared);
        qkv[VALUE] = slice_at(gb, all, 2, heads + shared, heads + 2 * shared);
        return;
    }
    tensor q = qkv[QUERY] = heads_of_steps(gb, input(gb, QUERY), heads);
    /* There must be a key and a value for each query. */
    tensor shape = JOIN(gb, dims_of(gb, q, 0, 2), VECTOR(gb, shared), dim_of(gb, q, 3));
    qkv[KEY] = reshape(gb, of_rank(gb, input(gb, KEY), 3, "the key"), shape);
    qkv[VALUE] = reshape(gb, of_rank(gb, input(gb, VALUE), 3, "the value"), shape);
}

/* Of the given positions of a first prompt, only the first one counts. */
static tensor query_positions(builder *gb, tensor starts, tensor steps, tensor total)
{
    tensor offsets = count_to(gb, steps);
    tensor given = optional_input(gb, POSITIONS);
    if (!given)
        return add(gb, unsqueeze(gb, cast(gb, starts, TENON_TYPE_INT64), 1), offsets);
    given = cast(gb, of_rank(gb, given, 2, "the tensor of positions"), TENON_TYPE_INT64);
    tensor counted = add(gb, slice_at(gb, as_vector(gb, given), 0, 0, 1), offsets);
    return from_start(gb, choose(gb, binary(gb, TENON_OP_EQUAL, steps, total), counted, given));
}

static void rotate_rows(builder *gb, tensor qkv[3], tensor positions, bool interleaved)
{
    tensor cosines = gather(gb, of_rank(gb, input(gb, COSINES), 2, "the table of cosines"), 0, positions);
    tensor sines = gather(gb, of_rank(gb, input(gb, SINES), 2, "the table of sines"), 0, positions);
    for (uint32_t i = QUERY; i <= KEY; i++)
        qkv[i] = emit(gb, NODE(ROTARY, TENON_INPUTS(qkv[i], cosines, sines),
                               TENON_WITH(TENON_INTS(INTERLEAVED, interleaved))));
}

static tensor updated_cache(builder *gb, uint32_t index, tensor rows, tensor starts, tensor total)
{
    tensor past = optional_input(gb, index);
    if (!past) {
        tensor shape = JOIN(gb, dim_of(gb, rows, 0), dim_of(gb, rows, 2), VECTOR(gb, 0), dim_of(gb, rows, 3));
        past = binary(gb, TENON_OP_EXPAND, number_like(gb, rows, 0), shape);
    }
    return emit(gb, PLAIN(CACHE_UPDATE, of_rank(gb, past, 4, "the past"), rows, starts, total));
}

static int32_t read_look_back(builder *gb, bool is_causal)
{
    int32_t window = int_attribute(gb, "local_window_size", -1);
    if (window == 0 || (window > 0 && !is_causal))
        malformed(gb, "a local window must hold a key, and needs a causal attention");
    return window < 0 ? 0 : window;
}

static tensor convert_group_query_attention(builder *gb)
{
    refuse_other_forms(gb);
    tensor qkv[3];
    read_rows(gb, qkv);
    tensor steps = dim_of(gb, qkv[QUERY], 1);
    tensor total = as_list(gb, input(gb, TOTAL));
    tensor lengths = plus(gb, cast(gb, as_vector(gb, input(gb, LAST_KEYS)), TENON_TYPE_INT32), 1);
    /* A prompt that is padded on the right is shorter than its steps. */
    tensor starts = relu(gb, subtract(gb, lengths, cast(gb, steps, TENON_TYPE_INT32)));
    bool interleaved = int_attribute(gb, "rotary_interleaved", 0) == 1;
    if (int_attribute(gb, "do_rotary", 0) == 1)
        rotate_rows(gb, qkv, query_positions(gb, starts, steps, total), interleaved);
    for (uint32_t i = COSINES; i <= POSITIONS; i++)
        optional_input(gb, i); /* without rotation they mean nothing */

    tensor keys = updated_cache(gb, PAST_KEY, qkv[KEY], starts, total);
    tensor values = updated_cache(gb, PAST_VALUE, qkv[VALUE], starts, total);
    set_output(gb, 1, keys);
    set_output(gb, 2, values);
    tensor bias = optional_input(gb, BIAS);
    bias = bias ? padded_mask(gb, of_rank(gb, bias, 4, "the attention bias"), keys) : NULL;
    bool is_causal = flag_attribute(gb, "causal", true);
    float scale = read_scale(gb, &qkv[QUERY]);
    const tenon_attr attrs[] = {TENON_FLOATS(SCALE, scale), TENON_INTS(CAUSAL, is_causal),
                                TENON_INTS(LOOK_BACK, read_look_back(gb, is_causal)),
                                TENON_FLOATS(SOFT_CAP, fmaxf(float_attribute(gb, "softcap", 0), 0))};
    tensor y = emit(gb, NODE(GROUPED_ATTENTION, TENON_INPUTS(qkv[QUERY], keys, values, bias, lengths), attrs,
                             COUNT_OF(attrs)));
    /* The queries tell the size of a head, which a past often leaves free. */
    return reshape_keeping(gb, y, VECTOR(gb, 0, 0, width_of_heads(qkv[QUERY])));
}

const converter group_query_converters[] = {
    {"com.microsoft.GroupQueryAttention", convert_group_query_attention, 0, 0},
    {0},
};
