/* The kernels with free dimensions, which must build no pipeline once the model has loaded. */
#include <stdlib.h>

#include "tests/vulkan/lower/sweep.h"

/* Nearly all the time goes to lavapipe's compiler, which is much quicker for four lanes than for eight. The
 * other suites keep its usual width. */
__attribute__((constructor)) static void narrow_the_vectors(void)
{
    setenv("LP_NATIVE_VECTOR_WIDTH", "128", 0);
}

static tensor floats(sweep *w, tenon_shape shape)
{
    return sweep_constant(w, TENON_TYPE_FLOAT32, shape);
}

static tensor dimension(sweep *w, tensor x, int32_t axis)
{
    return tenon_emit_into(w->at, tenon_new_tensor(w->at->call, NULL, TENON_TYPE_INT64, NULL), TENON_OP_SHAPE,
                           &x, 1, TENON_WITH(TENON_INTS(AXES, axis)));
}

static tensor cast(sweep *w, tensor x, tenon_type type)
{
    return tenon_emit_into(w->at, tenon_new_tensor(w->at->call, NULL, type, NULL), TENON_OP_CAST, &x, 1,
                           TENON_PLAIN);
}

static void make_encoder(sweep *w)
{
    tenon_call *call = w->at->call;
    tensor ids = sweep_input(w, TENON_TYPE_INT64, TENON_SHAPE(N, S), -1, 19);
    tensor mask = cast(w, sweep_input(w, TENON_TYPE_INT64, TENON_SHAPE(S), 0, 1), TENON_TYPE_FLOAT32);
    tensor places = NODE(
        w, SLICE, TENON_INPUTS(floats(w, TENON_SHAPE(80, 12)), TENON_VECTOR(call, 0), dimension(w, ids, 1)),
        TENON_PLAIN);
    tensor x =
        NODE(w, GATHER, TENON_INPUTS(floats(w, TENON_SHAPE(20, 12)), ids), TENON_WITH(TENON_INTS(AXIS, 0)));
    x = NODE(w, ADD, TENON_INPUTS(x, places), TENON_PLAIN);
    x = NODE(w, LAYER_NORM, TENON_INPUTS(x, floats(w, TENON_SHAPE(12))),
             TENON_WITH(TENON_INTS(AXES, -1), TENON_FLOATS(EPSILON, 1e-5F)));
    tensor y = NODE(w, ATTENTION, TENON_INPUTS(x, x, x, mask), TENON_WITH(TENON_FLOATS(SCALE, 0.3F)));
    y = NODE(w, FULLY_CONNECTED, TENON_INPUTS(y, floats(w, TENON_SHAPE(12, 12))), TENON_PLAIN);
    y = NODE(w, ADD, TENON_INPUTS(y, x), TENON_PLAIN);
    OUTPUT(w, TRANSPOSE, TENON_INPUTS(y), TENON_WITH(TENON_INTS(PERMUTATION, 0, 2, 1)));
    OUTPUT(w, REDUCE_MEAN, TENON_INPUTS(y), TENON_WITH(TENON_INTS(AXES, 1)));
}

TEST(an_encoder_takes_any_length)
{
    CHECK(check_sweep(make_encoder, WAY_PLAIN,
                      SETS({1, 7, 0}, {1, 1, 0}, {2, 0, 0}, {3, 16, 0}, {1, 77, 0}, {2, 6, 0})) == 0);
}

static void make_image_layers(sweep *w)
{
    tenon_call *call = w->at->call;
    tensor x = sweep_floats(w, TENON_SHAPE(N, S, T, 4));
    tenon_attr same[] = {TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER), TENON_INTS(STRIDES, 2, 2),
                         TENON_INTS(KERNEL, 3, 2)};
    tensor y = tenon_emit(w->at, TENON_OP_CONV, TENON_INPUTS(x, floats(w, TENON_SHAPE(6, 3, 3, 4))), same, 2);
    OUTPUT(w, TRANSPOSE_CONV, TENON_INPUTS(y, floats(w, TENON_SHAPE(3, 2, 2, 6))),
           TENON_WITH(TENON_INTS(STRIDES, 2, 2)));
    OUTPUT(w, DEPTHWISE_CONV, TENON_INPUTS(x, floats(w, TENON_SHAPE(1, 3, 3, 4))),
           TENON_WITH(TENON_INTS(PADS, 1, 1, 1, 1)));
    rig_output(w->at, tenon_emit(w->at, TENON_OP_MAX_POOL, &x, 1, same, 3));
    OUTPUT(w, RESIZE, TENON_INPUTS(x, TENON_VECTOR(call, 11, 13)),
           TENON_WITH(TENON_INTS(AXES, 1, 2), TENON_INTS(FILTER, TENON_FILTER_LINEAR)));
    OUTPUT(w, SOFTMAX, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXIS, 2)));
}

TEST(images_take_any_size)
{
    CHECK(check_sweep(make_image_layers, WAY_DISCRETE, SETS({1, 8, 8}, {1, 1, 1}, {2, 17, 6}, {1, 5, 21})) ==
          0);
}

static void make_moves(sweep *w)
{
    tenon_call *call = w->at->call;
    for (int wide = 0; wide < 2; wide++) {
        tenon_type type = wide ? TENON_TYPE_INT64 : TENON_TYPE_UINT8;
        tensor x = sweep_input(w, type, TENON_SHAPE(N, S), 0, 0);
        tensor joined =
            NODE(w, CONCAT, TENON_INPUTS(sweep_input(w, type, TENON_SHAPE(N, T), 0, 0), x), TENON_PLAIN);
        OUTPUT(w, TRANSPOSE, TENON_INPUTS(joined), TENON_PLAIN);
        OUTPUT(w, PAD, TENON_INPUTS(x, TENON_VECTOR(call, 0, -1), TENON_VECTOR(call, 0, 3)),
               TENON_WITH(TENON_INTS(BORDER, wide ? TENON_BORDER_CONSTANT : TENON_BORDER_REFLECT)));
        OUTPUT(w, GATHER, TENON_INPUTS(x, TENON_VECTOR(call, -1, 0)), TENON_PLAIN);
    }
    tensor x = sweep_floats(w, TENON_SHAPE(N, T, 3));
    tensor length = NODE(w, SQUEEZE, TENON_INPUTS(dimension(w, x, 1)), TENON_PLAIN);
    tensor two = NODE(w, SQUEEZE, TENON_INPUTS(TENON_VECTOR(call, 2)), TENON_PLAIN);
    OUTPUT(w, RANGE, TENON_INPUTS(two, length, two), TENON_PLAIN);
    OUTPUT(w, PAD, TENON_INPUTS(x, dimension(w, x, 0), dimension(w, x, 1)), TENON_WITH(TENON_INTS(AXES, 1)));
}

TEST(moves_take_any_size_and_int64)
{
    CHECK(check_sweep(make_moves, WAY_MINIMUM, SETS({2, 4, 8}, {1, 2, 0}, {0, 3, 1}, {3, 7, 5})) == 0);
}

static void make_resize_of_three_axes(sweep *w)
{
    OUTPUT(w, RESIZE, TENON_INPUTS(sweep_floats(w, TENON_SHAPE(N, S, T)), TENON_VECTOR(w->at->call, 3, 5, 4)),
           TENON_WITH(TENON_INTS(FILTER, TENON_FILTER_LINEAR)));
}

TEST(a_resize_takes_several_passes)
{
    check_sweep(make_resize_of_three_axes, WAY_PLAIN, SETS({2, 7, 3}));
}

static void make_integers(sweep *w)
{
    static const tenon_op pairs[] = {TENON_OP_SUB, TENON_OP_MUL, TENON_OP_MAXIMUM, TENON_OP_LESS_EQUAL};
    tensor a = sweep_input(w, TENON_TYPE_INT64, TENON_SHAPE(N, S), 0, 0);
    tensor b = sweep_input(w, TENON_TYPE_INT64, TENON_SHAPE(S), 0, 0);
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        rig_output(w->at, tenon_emit(w->at, pairs[i], TENON_INPUTS(a, b), TENON_PLAIN));
    tensor narrow = cast(w, a, TENON_TYPE_INT32);
    tensor condition =
        cast(w, NODE(w, ADD, TENON_INPUTS(a, NODE(w, ABS, TENON_INPUTS(a), TENON_PLAIN)), TENON_PLAIN),
             TENON_TYPE_BOOL);
    OUTPUT(w, SELECT, TENON_INPUTS(condition, a, b), TENON_PLAIN);
    OUTPUT(w, REDUCE_SUM, TENON_INPUTS(a), TENON_WITH(TENON_INTS(AXES, 1)));
    OUTPUT(w, REDUCE_MIN, TENON_INPUTS(narrow), TENON_PLAIN);
    rig_output(w->at, cast(w, a, TENON_TYPE_FLOAT32));

    const float edges[] = {-2.7F, 2.7F, 3e9F, -3e9F, -2147483648.0F, 1e19F, -1e19F, 5e14F, NAN, INFINITY, 0};
    tensor reals = tenon_copy_constant(w->at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(11), NULL, edges);
    rig_output(w->at, cast(w, reals, TENON_TYPE_INT64));
    rig_output(w->at, cast(w, reals, TENON_TYPE_INT32));
    rig_output(w->at, cast(w, reals, TENON_TYPE_BOOL));
}

TEST(integers_are_exact)
{
    CHECK(check_sweep(make_integers, WAY_PLAIN, SETS({2, 0, 0}, {1, 300, 0}, {3, 9, 0})) == 0);
}

static void make_angles(sweep *w)
{
    const float sizes_of_angles[] = {1e-3F, 1, 7, 4e3F, 1e7F, 3e20F, 3e38F, INFINITY, NAN};
    tensor factors =
        tenon_copy_constant(w->at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(9), NULL, sizes_of_angles);
    tensor x = NODE(w, MUL, TENON_INPUTS(sweep_floats(w, TENON_SHAPE(S, 9)), factors), TENON_PLAIN);
    rig_output(w->at, x); /* which keeps it in float32 under `fp16` */
    OUTPUT(w, SIN, TENON_INPUTS(x), TENON_PLAIN);
    OUTPUT(w, COS, TENON_INPUTS(x), TENON_PLAIN);
}

TEST(sines_are_right_for_angles_of_any_size)
{
    CHECK(check_sweep(make_angles, WAY_DISCRETE, SETS({0, 200, 0})) == 0);
}

static void make_blocks(sweep *w, int32_t bits, int32_t block, int32_t depth, int32_t columns,
                        tenon_type zero_type)
{
    int32_t is_signed = bits != 4 || !zero_type, count = (depth + block - 1) / block;
    tensor weights =
        sweep_constant(w, TENON_TYPE_UINT8, TENON_SHAPE(columns, (depth * bits + 7) / 8 + bits / 8));
    tensor scales =
        sweep_constant(w, bits == 8 ? TENON_TYPE_FLOAT16 : TENON_TYPE_FLOAT32, TENON_SHAPE(columns, count));
    tensor zeros = zero_type ? sweep_constant(w, zero_type, scales->shape) : NULL;
    tensor bias = zero_type ? floats(w, TENON_SHAPE(columns)) : NULL;
    tenon_attr attrs[] = {TENON_INTS(BITS, bits), TENON_INTS(BLOCK, block), TENON_INTS(SIGNED, is_signed),
                          TENON_INTS(WIDTH, depth)};
    tensor x = sweep_floats(w, TENON_SHAPE(N, S, depth));
    tensor y =
        tenon_emit(w->at, TENON_OP_BLOCK_MATMUL, TENON_INPUTS(x, weights, scales, zeros, bias), attrs, 3);
    OUTPUT(w, ADD, TENON_INPUTS(y, sweep_floats(w, TENON_SHAPE(N, S, columns))), TENON_PLAIN);
    tensor ids =
        sweep_input(w, zero_type ? TENON_TYPE_INT32 : TENON_TYPE_INT64, TENON_SHAPE(S), -1, columns - 1);
    rig_output(w->at,
               tenon_emit(w->at, TENON_OP_BLOCK_GATHER, TENON_INPUTS(ids, weights, scales, zeros), attrs, 4));
}

static void make_whole_blocks(sweep *w)
{
    make_blocks(w, 4, 32, 160, 20, TENON_TYPE_UNKNOWN);
    make_blocks(w, 8, 64, 64, 8, TENON_TYPE_INT8);
}

static void make_ragged_blocks(sweep *w)
{
    make_blocks(w, 2, 7, 37, 19, TENON_TYPE_FLOAT32);
    make_blocks(w, 4, 9, 20, 3, TENON_TYPE_UINT8);
}

TEST(weights_in_blocks)
{
    CHECK(check_sweep(make_whole_blocks, WAY_PLAIN, SETS({1, 1, 0}, {2, 37, 0}, {1, 3, 0})) == 0);
    CHECK(check_sweep(make_ragged_blocks, WAY_MINIMUM, SETS({2, 3, 0}, {1, 1, 0})) == 0);
}

static tenon_shape cache_shape(int32_t time_axis, int32_t size)
{
    const tenon_shape shapes[] = {{4, {T, N, 2, size}}, {4, {N, T, 2, size}}, {4, {N, 2, T, size}}};
    return shapes[time_axis];
}

/* A cache that grows by the new rows, with nothing but the causal rule. */
static void make_growing_cache(sweep *w)
{
    tensor angles = sweep_floats(w, TENON_SHAPE(S, 4));
    tensor q = NODE(
        w, ROTARY,
        TENON_INPUTS(sweep_floats(w, TENON_SHAPE(N, S, 6, 8)), angles, sweep_floats(w, TENON_SHAPE(N, S, 4))),
        TENON_PLAIN);
    tensor added = NODE(w, NEG, TENON_INPUTS(sweep_floats(w, TENON_SHAPE(N, S, 2, 8))), TENON_PLAIN);
    tensor cache = NODE(w, CACHE_UPDATE, TENON_INPUTS(sweep_floats(w, cache_shape(0, 8)), added),
                        TENON_WITH(TENON_INTS(TIME_AXIS, 0)));
    rig_output(w->at, cache);
    OUTPUT(w, GROUPED_ATTENTION, TENON_INPUTS(q, cache, cache),
           TENON_WITH(TENON_INTS(TIME_AXIS, 0), TENON_INTS(CAUSAL, 1), TENON_FLOATS(SCALE, 0.5F)));
}

/* A cache that is written within, with heads that are no multiple of four, and every other option. */
static void make_padded_cache(sweep *w)
{
    tensor angles = sweep_floats(w, TENON_SHAPE(N, S, 2));
    tensor q = NODE(w, ROTARY,
                    TENON_INPUTS(sweep_floats(w, TENON_SHAPE(N, S, 4, 5)), angles, floats(w, TENON_SHAPE(1))),
                    TENON_WITH(TENON_INTS(INTERLEAVED, 1)));
    tensor past = sweep_floats(w, cache_shape(2, 5)), added = sweep_floats(w, TENON_SHAPE(N, S, 2, 5));
    tensor starts = sweep_input(w, TENON_TYPE_INT32, TENON_SHAPE(N), 0, 3);
    tensor keys = NODE(w, CACHE_UPDATE, TENON_INPUTS(past, added, starts), TENON_PLAIN);
    OUTPUT(w, CACHE_UPDATE,
           TENON_INPUTS(sweep_floats(w, cache_shape(1, 5)), added, starts, TENON_VECTOR(w->at->call, 12)),
           TENON_WITH(TENON_INTS(TIME_AXIS, 1)));
    tensor values = sweep_floats(w, TENON_SHAPE(1, 2, T, 7)), mask = sweep_floats(w, TENON_SHAPE(N, 4, S, T));
    tensor lengths = sweep_input(w, TENON_TYPE_INT64, TENON_SHAPE(N), 0, T);
    OUTPUT(w, GROUPED_ATTENTION, TENON_INPUTS(q, keys, values, mask, lengths),
           TENON_WITH(TENON_INTS(CAUSAL, 1), TENON_INTS(LOOK_BACK, 6), TENON_FLOATS(SOFT_CAP, 0.7F)));
}

TEST(attention_over_a_cache)
{
    CHECK(check_sweep(make_growing_cache, WAY_HALF, SETS({1, 5, 0}, {1, 1, 150}, {2, 0, 3}, {2, 3, 6})) == 0);
    CHECK(check_sweep(make_padded_cache, WAY_PLAIN, SETS({1, 1, 4}, {5, 2, 70}, {3, 5, 9})) == 0);
}

/* Its scores do not fit at once. Each query sees few keys, which keeps it quick. */
static void make_long_prompt(sweep *w)
{
    tensor x = sweep_floats(w, TENON_SHAPE(N, S, 1, 4));
    OUTPUT(w, GROUPED_ATTENTION, TENON_INPUTS(x, x, x),
           TENON_WITH(TENON_INTS(TIME_AXIS, 1), TENON_INTS(CAUSAL, 1), TENON_INTS(LOOK_BACK, 3)));
}

TEST(a_long_prompt_is_attended_to_in_parts)
{
    CHECK(check_sweep(make_long_prompt, WAY_MINIMUM, SETS({1, 3, 0}, {1, 2060, 0})) == 0);
}
