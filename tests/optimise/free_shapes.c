/* What the passes find while dimensions are free. */
#include "tests/optimise/trial.h"

#define ONE_SIZE_EACH "23 11 15 03 20 00"

static value heads(net *n, value x)
{
    value y = OP(ADD, OP(MATMUL, x, weights(n, S(6, 6))), weights(n, S(6)));
    y = reshaped(n, y, JOINED(dim(n, y, 0), dim(n, y, 1), VECTOR(2, 3)), true);
    return TRANSPOSED(y, 0, 2, 1, 3);
}

/* The scale comes from a dimension, as in PyTorch's exports. */
static value attend(net *n, value q, value k, value v, value mask)
{
    value width = tenon_emit_into(n->at, tenon_new_tensor(n->at->call, NULL, TENON_TYPE_FLOAT32, NULL),
                                  TENON_OP_CAST, TENON_INPUTS(dim(n, q, 3)), TENON_PLAIN);
    value scores = OP(DIV, OP(MATMUL, q, TRANSPOSED(k, 0, 1, 3, 2)), OP(SQRT, width));
    return OP(MATMUL, OP(SOFTMAX, OP(ADD, scores, mask)), v);
}

static value encoder(net *n)
{
    value x = input(n, S(B, T, 6));
    value mask = n->variant ? input(n, S(U, 1, 1, V)) : OP(REDUCE_MAX, x);
    for (int layer = 0; layer < 2; layer++) {
        value q = heads(n, x);
        value k = heads(n, x);
        value y = TRANSPOSED(attend(n, q, k, heads(n, x), mask), 0, 2, 1, 3);
        x = OP(ADD, x, reshaped(n, y, JOINED(dim(n, y, 0), dim(n, y, 1), VECTOR(6)), true));
    }
    return x;
}

#define HEADS "fully_connected reshape transpose "
#define PROJECTIONS HEADS "fully_connected reshape " HEADS "transpose "
#define ATTENTION "attention transpose reshape add"

TEST(an_encoder_keeps_no_shape_arithmetic)
{
    CHECK_FREE("reduce_max " PROJECTIONS ATTENTION " " PROJECTIONS ATTENTION, encoder, 0, "23 11 15");
}

TEST(a_mask_may_stretch_the_batch_of_the_first_layer)
{
    CHECK_FREE(PROJECTIONS "shape concat expand " ATTENTION " " PROJECTIONS ATTENTION, encoder, 1,
               "2323 1343 2311 1111 0303 1303 2020");
}

static value separate_operands(net *n)
{
    value q = input(n, S(1, 2, B, 3));
    value k = input(n, S(1, 2, T, 3));
    value v = input(n, S(1, 2, U, 3));
    return attend(n, q, k, v, n->variant ? input(n, S(V, 1)) : input(n, S(1, V)));
}

TEST(a_mask_may_stretch_one_key_or_one_query)
{
    CHECK_FREE("shape concat expand attention", separate_operands, 0, "2444 2144 2441 2000 2100");
    CHECK_FREE("shape concat expand attention", separate_operands, 1, "2442 1443 2441 1440");
}

static value guarded_attention(net *n)
{
    value x = input(n, S(B, T, 4));
    value scores = OP(MATMUL, x, TRANSPOSED(OP(SIN, x), 0, 2, 1));
    value shares = OP(SOFTMAX, scores);
    value any = OP_WITH(REDUCE_MAX, TENON_WITH(TENON_INTS(AXES, 2), TENON_INTS(KEEP_DIMS, 1)),
                        OP(NOT, OP(EQUAL, scores, scalar(n, -INFINITY))));
    return OP(MATMUL, OP(SELECT, OP(NOT, any), OP(EXPAND, scalar(n, 0), OP(SHAPE, shares)), shares), x);
}

TEST(zeros_like_the_scores_do_not_hide_an_attention)
{
    CHECK_FREE("sin safe_attention", guarded_attention, 0, ONE_SIZE_EACH);
}

static value reshapes(net *n)
{
    value x = OP(SIN, input(n, S(B, 6, T)));
    value batch = dim(n, x, 0);
    value length = dim(n, x, 2);
    value flat = reshaped(n, x, JOINED(batch, OP(MUL, length, VECTOR(6))), false);
    switch (n->variant) {
    case 0: return reshaped(n, x, JOINED(batch, VECTOR(2, 3), length), true);
    case 1: return reshaped(n, flat, OP(SHAPE, x), false);
    case 2: return reshaped(n, flat, JOINED(VECTOR(1), batch, VECTOR(6, 1), length), false);
    case 3: return reshaped(n, x, JOINED(length, VECTOR(6), batch), false);
    default: return reshaped(n, OP(COS, flat), JOINED(length, batch, VECTOR(6)), true);
    }
}

TEST(reshapes_get_constant_shapes_that_suit_empty_tensors_too)
{
    CHECK_FREE("sin reshape", reshapes, 0, "23 11 15 03");
    CHECK_FREE("sin", reshapes, 1, ONE_SIZE_EACH);
    CHECK_FREE("sin unsqueeze", reshapes, 2, ONE_SIZE_EACH);
    CHECK_FREE("sin shape shape concat reshape", reshapes, 3, ONE_SIZE_EACH);
    CHECK_FREE("sin reshape cos shape concat reshape", reshapes, 4, "23 11 00");
}

static value two_inputs(net *n)
{
    value a = input(n, S(B, 6));
    value b = input(n, S(T, 6));
    switch (n->variant) {
    case 0: return OP(EXPAND, a, OP(SHAPE, b));
    case 1: return OP(EXPAND, OP(ADD, a, b), OP(SHAPE, b));
    case 2: return OP(EXPAND, JOINED(a, b), JOINED(OP(ADD, dim(n, b, 0), dim(n, a, 0)), VECTOR(1)));
    default: return OP(SLICE, a, VECTOR(0), dim(n, n->variant == 3 ? a : b, 0));
    }
}

TEST(the_dimensions_of_two_inputs_are_not_the_same)
{
    CHECK_FREE("shape concat expand", two_inputs, 0, "33 13 31 10");
    CHECK_FREE("add", two_inputs, 1, "33 13 31 10");
    CHECK_FREE("concat", two_inputs, 2, ONE_SIZE_EACH);
    CHECK_FREE("", two_inputs, 3, ONE_SIZE_EACH);
    CHECK_FREE("shape slice", two_inputs, 4, ONE_SIZE_EACH);
}

static value with_positions(net *n)
{
    value x = input(n, S(B, T, 6));
    value table = OP_WITH(SLICE, TENON_WITH(TENON_INTS(AXES, 1)), weights(n, S(1, n->variant, 6)), VECTOR(0),
                          dim(n, x, 1));
    return OP(RESHAPE, OP(ADD, x, table), JOINED(dim(n, x, 0), dim(n, x, 1), VECTOR(-1, 3)));
}

TEST(a_table_of_positions_keeps_the_length)
{
    CHECK_FREE("shape slice add reshape", with_positions, 5, "23 11 15 03 20");
    CHECK_FREE("shape slice add reshape", with_positions, 1, "23 11");
}

static value flattened_layer(net *n)
{
    value x = input(n, S(B, T, 6));
    value y = OP(MATMUL, OP(RESHAPE, x, VECTOR(-1, 6)), TRANSPOSED(weights(n, S(4, 6)), 1, 0));
    y = OP(RESHAPE, y, JOINED(dim(n, x, n->variant), dim(n, x, !n->variant), VECTOR(4)));
    return clamp(n, OP(ADD, y, weights(n, S(4))), 0, 1);
}

TEST(a_layer_needs_no_flattening)
{
    CHECK_FREE("fully_connected", flattened_layer, 0, ONE_SIZE_EACH);
    CHECK_FREE("reshape fully_connected shape concat reshape", flattened_layer, 1, ONE_SIZE_EACH);
}

/* PyTorch lists the amounts from the last axis, in pairs, and its exporter sorts them with four nodes. */
static value computed_pad(net *n)
{
    value x = input(n, S(B, 2, T));
    value pairs = OP(RESHAPE, JOINED(VECTOR(0), dim(n, x, 2), VECTOR(0, 0, 0, 0)), VECTOR(-1, 2));
    value amounts =
        OP(RESHAPE, OP(TRANSPOSE, OP(SLICE, pairs, VECTOR(-1), VECTOR(-9), VECTOR(-1))), VECTOR(6));
    value y = OP(PAD, x, OP(SLICE, amounts, VECTOR(0), VECTOR(3)), OP(SLICE, amounts, VECTOR(3), VECTOR(6)));
    return reshaped(n, y, JOINED(dim(n, y, 0), VECTOR(4), dim(n, x, 2)), false);
}

TEST(sizes_are_followed_through_arithmetic)
{
    CHECK_FREE("shape pad reshape", computed_pad, 0, ONE_SIZE_EACH);
}

static value any_batch(net *n)
{
    value x = TRANSPOSED(input(n, S(B, 3, 1, 1)), 0, 2, 3, 1);
    x = OP(PAD, x, VECTOR(0, 1, 1, 0), VECTOR(0, 2, 1, 0));
    return OP_WITH(CONV, TENON_WITH(TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER)), x,
                   weights(n, S(2, 2, 2, 3)));
}

TEST(a_free_batch_hides_neither_a_pad_nor_an_idle_transpose)
{
    CHECK_FREE("reshape conv", any_batch, 0, "1 3 0");
}

static value pooled_border(net *n)
{
    value x = clamp(n, input(n, S(1, B, T, 2)), 0, 1);
    x = OP(PAD, x, VECTOR(0, 1, 1, 0), VECTOR(0, 1, 1, 0));
    return OP_WITH(MAX_POOL, TENON_WITH(TENON_INTS(KERNEL, n->variant, n->variant)), x);
}

TEST(a_pad_stays_where_it_could_fill_a_window)
{
    CHECK_FREE("clamp max_pool", pooled_border, 3, "23 11");
    CHECK_FREE("clamp pad max_pool", pooled_border, 2, ONE_SIZE_EACH);
}

static value repeats(net *n)
{
    value x = input(n, S(B, 4));
    value parts[2];
    for (int i = 0; i < 2; i++) {
        value outputs[3];
        for (int j = 0; j < 3; j++)
            outputs[j] = tenon_new_tensor(n->at->call, NULL, TENON_TYPE_UNKNOWN, NULL);
        value scaled = OP(MUL, x, scalar(n, n->variant == 1 ? 2 + i : 2));
        scaled = OP_WITH(CUMSUM, TENON_WITH(TENON_INTS(AXIS, n->variant == 2 ? i : 0)), scaled);
        tenon_emit_node(n->at, TENON_OP_DYNAMIC_QUANTIZE, TENON_INPUTS(scaled), TENON_PLAIN, outputs, 3);
        parts[i] = outputs[1];
    }
    return OP(ADD, parts[0], parts[1]);
}

TEST(only_nodes_with_equal_operands_and_attributes_are_merged)
{
    CHECK_FREE("mul cumsum dynamic_quantize add", repeats, 0, "3 1");
    CHECK_FREE("mul cumsum dynamic_quantize mul cumsum dynamic_quantize add", repeats, 1, "3");
    CHECK_FREE("mul cumsum dynamic_quantize cumsum dynamic_quantize add", repeats, 2, "3");
}

static value long_arithmetic(net *n)
{
    value x = input(n, S(B, T));
    value size = dim(n, x, 0);
    for (int i = 0; i < n->variant; i++)
        size = OP(MOD, OP(ADD, OP(MUL, size, size), dim(n, x, 1)), VECTOR(7));
    return OP(EXPAND, OP(REDUCE_SUM, x), size);
}

TEST(arithmetic_may_be_deeper_than_the_analysis_follows)
{
    CHECK(run_free_trial((free_trial){.build = long_arithmetic, .variant = 30, .sizes = "23 15"}).runs == 2);
}

/* Gives as many ones as the transform has bins fewer than elements. */
static value dropped_by_a_transform(net *n)
{
    value x = input(n, S(B, T, 1));
    value y = OP_WITH(FFT, TENON_WITH(TENON_INTS(ONE_SIDED, n->variant)), x);
    return OP(EXPAND, scalar(n, 1), OP(SUB, dim(n, x, 1), dim(n, y, 1)));
}

TEST(only_a_two_sided_transform_keeps_its_length)
{
    CHECK_FREE("", dropped_by_a_transform, 0, "281 151");
    free_trial one_sided = {.build = dropped_by_a_transform, .variant = 1, .sizes = "281 151"};
    CHECK(run_free_trial(one_sided).runs == 2);
}

/* Gives as many ones as a window takes from the length, which is nothing if that is 0. */
static value taken_by_a_window(net *n)
{
    value x = input(n, S(1, 1, T, 1));
    value y = OP(CONV, x, weights(n, S(1, 1, 3, 1)));
    return OP(EXPAND, scalar(n, 1), OP(SUB, dim(n, x, 2), dim(n, y, 2)));
}

TEST(a_window_takes_nothing_from_an_empty_axis)
{
    CHECK(run_free_trial((free_trial){.build = taken_by_a_window, .sizes = "1311 1011 1511"}).runs == 3);
}

/* Only a pass sees that a size less itself is 0, and so that these operands are wrong. */
static void build_hidden_mistake(const tenon_cursor *at, void *variant)
{
    net *n = &(net){.at = at, .variant = *(int *)variant};
    value x = input(n, S(B, 4));
    value zero = OP(SUB, dim(n, x, 0), dim(n, x, 0));
    if (n->variant == 0)
        x = OP(PAD, x, JOINED(VECTOR(0), OP(SUB, zero, VECTOR(9))), VECTOR(0, 0));
    else if (n->variant == 1)
        x = OP(EXPAND, x, JOINED(VECTOR(1), OP(ADD, zero, VECTOR(3))));
    else
        x = OP(ADD, OP(PAD, x, JOINED(VECTOR(0), OP(ADD, zero, VECTOR(1))), VECTOR(0, 0)), x);
    rig_output(at, x);
}

TEST(a_mistake_that_a_pass_brings_to_light_is_the_models)
{
    for (int variant = 0; variant < 3; variant++) {
        rig r;
        tenon_model *model;
        rig_open(&r, (rig_options){.plugins = "optimise cpu"});
        CHECK(rig_try_load(&r, build_hidden_mistake, &variant, &model) == TENON_ERROR_MODEL);
        CHECK(r.why.phase == TENON_PHASE_IMPORT && !*r.why.plugin && !strstr(r.why.message, "pass"));
        rig_close(&r);
    }
}
