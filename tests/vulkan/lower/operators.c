/* Every kernel against the CPU, on seeded shapes and attributes, under each way of using the device.
 * $TENON_VULKAN_ROUNDS sets how many seeds each case tries. */
#include <stdio.h>

#include "tests/vulkan/fixture.h"

typedef const tenon_tensor *tensor;

typedef struct maker {
    const tenon_cursor *at;
    uint64_t seed;
    tenon_type type; /* of activations */
} maker;

typedef struct recipe {
    void (*make)(maker *m);
    tenon_type type;
    uint64_t seed;
} recipe;

static int32_t between(maker *m, int32_t least, int32_t most)
{
    return random_between(&m->seed, least, most);
}

/* Multiples of four take other paths than the rest. */
static int32_t channels(maker *m)
{
    return between(m, 0, 1) ? 4 * between(m, 1, 10) : between(m, 1, 19);
}

/* NULL for floats. */
static const tenon_quant *quantisation(maker *m, float scale, tenon_quant *quant, float *scales,
                                       int32_t *zero)
{
    *scales = scale * (1.5F + random_float(&m->seed) / 2);
    *zero = between(m, -20, 20) + (m->type == TENON_TYPE_UINT8 ? 128 : 0);
    *quant = (tenon_quant){1, 0, scales, zero};
    return m->type == TENON_TYPE_FLOAT32 ? NULL : quant;
}
#define QUANT(m, scale) quantisation(m, scale, &(tenon_quant){0}, &(float){0}, &(int32_t){0})

static tensor input(maker *m, tenon_shape shape)
{
    return rig_input(m->at, m->type, shape, QUANT(m, 0.01F));
}

static tensor constant(maker *m, tenon_shape shape)
{
    return rig_random_constant(m->at, m->type, shape, QUANT(m, 0.01F), &m->seed);
}

static tensor image(maker *m, int32_t depth)
{
    int32_t batch = between(m, 1, 2);
    int32_t height = between(m, 5, 9);
    return input(m, TENON_SHAPE(batch, height, between(m, 5, 12), depth));
}

#define NODE(m, op, inputs, attrs) tenon_emit((m)->at, TENON_OP_##op, inputs, attrs)
#define OUTPUT(m, op, inputs, attrs) rig_output((m)->at, tenon_emit((m)->at, TENON_OP_##op, inputs, attrs))
/* An output with a quantisation of its own. */
#define RESCALED(m, scale, op, inputs, attrs)                                                                \
    rig_output((m)->at,                                                                                      \
               tenon_emit_into((m)->at, tenon_new_tensor((m)->at->call, NULL, (m)->type, QUANT(m, scale)),   \
                               op, inputs, attrs))

/* int8 weights have a scale for each output channel, and uint8 ones a zero point. */
static void weighted(maker *m, tenon_op op, tensor x, tenon_shape shape, int32_t axis,
                     const tenon_attr *attrs, uint32_t attr_count)
{
    enum { MOST = 128 };
    float scales[MOST];
    float bias_scales[MOST];
    uint32_t count = (uint32_t)shape.dims[axis];
    bool quantised = m->type != TENON_TYPE_FLOAT32;
    REQUIRE(x && count <= MOST);
    for (uint32_t i = 0; i < count; i++)
        scales[i] = 0.01F + random_float(&m->seed) / 200;
    tensor w =
        m->type == TENON_TYPE_INT8
            ? rig_random_constant(m->at, m->type, shape, &(tenon_quant){count, axis, scales, NULL}, &m->seed)
            : constant(m, shape);
    for (uint32_t i = 0; quantised && i < w->quant.count; i++)
        bias_scales[i] = x->quant.scales[0] * w->quant.scales[i];
    tensor bias = rig_random_constant(
        m->at, quantised ? TENON_TYPE_INT32 : m->type, TENON_SHAPE((int32_t)count),
        quantised ? &(tenon_quant){w->quant.count, 0, bias_scales, NULL} : NULL, &m->seed);
    rig_output(m->at,
               tenon_emit_into(m->at, tenon_new_tensor(m->at->call, NULL, m->type, QUANT(m, 0.08F)), op,
                               TENON_INPUTS(x, w, between(m, 0, 3) ? bias : NULL), attrs, attr_count));
}

static void make_convolutions(maker *m)
{
    const tenon_op ops[] = {TENON_OP_CONV, TENON_OP_TRANSPOSE_CONV, TENON_OP_DEPTHWISE_CONV};
    for (int i = 0; i < 3; i++) {
        bool depthwise = ops[i] == TENON_OP_DEPTHWISE_CONV;
        int32_t groups = depthwise ? 1 : between(m, 1, 3);
        int32_t depth = channels(m);
        tenon_shape w = TENON_SHAPE(groups * channels(m), 0, 0, depth);
        if (depthwise)
            w = TENON_SHAPE(1, 0, 0, depth * between(m, 1, 2));
        w.dims[1] = between(m, 1, 3);
        w.dims[2] = between(m, 1, 3);
        int32_t stride = between(m, 1, 3);
        int32_t dilation = between(m, 1, 2);
        int32_t pad = between(m, 0, 2);
        tenon_attr attrs[] = {TENON_INTS(STRIDES, stride, 1 + stride % 2), TENON_INTS(DILATIONS, dilation, 1),
                              TENON_INTS(PADS, pad, pad / 2, 0, pad), TENON_FLOATS(MIN, -3),
                              TENON_INTS(GROUPS, groups)};
        weighted(m, ops[i], image(m, groups * depth), w, depthwise ? 3 : 0, attrs, depthwise ? 4 : 5);
    }
    int32_t depth = channels(m);
    tensor x = input(m, TENON_SHAPE(between(m, 1, 9), depth));
    weighted(m, TENON_OP_FULLY_CONNECTED, x, TENON_SHAPE(2 * channels(m), depth), 0, TENON_PLAIN);
}

static void make_pools_and_sums(maker *m)
{
    tensor x = image(m, channels(m));
    int32_t stride = between(m, 1, 2);
    int32_t count_pads = m->type == TENON_TYPE_FLOAT32 && between(m, 0, 1);
    OUTPUT(m, MAX_POOL, TENON_INPUTS(x),
           TENON_WITH(TENON_INTS(KERNEL, 3, 2), TENON_INTS(STRIDES, stride, 2),
                      TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER)));
    OUTPUT(m, AVERAGE_POOL, TENON_INPUTS(x),
           TENON_WITH(TENON_INTS(KERNEL, 3, 3), TENON_INTS(STRIDES, 2, stride), TENON_INTS(PADS, 1, 1, 1, 0),
                      TENON_INTS(CEIL_MODE, 1), TENON_INTS(INCLUDE_PADS, count_pads)));
    RESCALED(m, 0.003F, TENON_OP_REDUCE_MEAN, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 1, 2)));
    tensor other = between(m, 0, 1) ? input(m, x->shape) : constant(m, TENON_SHAPE(x->shape.dims[2], 1));
    RESCALED(m, 0.02F, TENON_OP_ADD, TENON_INPUTS(x, other), TENON_WITH(TENON_FLOATS(MIN, 0)));
    tenon_op op = between(m, 0, 1) ? TENON_OP_SUB : TENON_OP_MUL;
    tensor vector = constant(m, TENON_SHAPE(x->shape.dims[3]));
    RESCALED(m, 0.02F, op, TENON_INPUTS(vector, x), TENON_PLAIN);
    if (m->type != TENON_TYPE_FLOAT32)
        RESCALED(m, 0.008F, TENON_OP_QUANTIZE, TENON_INPUTS(x), TENON_PLAIN);
}

static void make_moves(maker *m)
{
    tenon_call *call = m->at->call;
    tensor x = image(m, channels(m));
    int32_t axis = between(m, 0, 3);
    int32_t border = between(m, 0, 4);
    int32_t last_pad = between(m, 0, 1);
    tensor turned = NODE(m, TRANSPOSE, TENON_INPUTS(x),
                         TENON_WITH(TENON_INTS(PERMUTATION, 0, 2 + last_pad, 1, 3 - last_pad)));
    OUTPUT(m, RESHAPE, TENON_INPUTS(turned, TENON_VECTOR(call, -1)), TENON_PLAIN);
    OUTPUT(m, UNSQUEEZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 0)));
    tensor part = NODE(
        m, SLICE, TENON_INPUTS(x, TENON_VECTOR(call, -1), TENON_VECTOR(call, -99), TENON_VECTOR(call, -2)),
        TENON_WITH(TENON_INTS(AXES, axis)));
    OUTPUT(m, CONCAT, TENON_INPUTS(part, x), TENON_WITH(TENON_INTS(AXIS, axis)));
    OUTPUT(m, PAD, TENON_INPUTS(x, TENON_VECTOR(call, 0, 3, 0, last_pad), TENON_VECTOR(call, 0, 1, 4, 0)),
           TENON_WITH(TENON_INTS(BORDER, border)));
    if (between(m, 0, 1))
        OUTPUT(m, TILE, TENON_INPUTS(x, TENON_VECTOR(call, 2, 1, 3, 1 + last_pad)), TENON_PLAIN);
    else
        OUTPUT(m, EXPAND, TENON_INPUTS(x, TENON_VECTOR(call, 3, 1, 1, 1, 1)), TENON_PLAIN);
    OUTPUT(m, GATHER, TENON_INPUTS(x, TENON_VECTOR(call, -1, 0, 0)), TENON_WITH(TENON_INTS(AXIS, axis)));
}

static void make_transformer(maker *m)
{
    int32_t tokens = channels(m);
    int32_t width = 4 * channels(m) + between(m, 0, 1);
    int32_t flip = between(m, 0, 1);
    tensor x = input(m, TENON_SHAPE(2, tokens, width));
    tensor scale = constant(m, TENON_SHAPE(width));
    tensor bias = constant(m, TENON_SHAPE(tokens, 1));
    tensor q = NODE(m, LAYER_NORM, TENON_INPUTS(x, scale, bias),
                    TENON_WITH(TENON_INTS(AXES, -1), TENON_INTS(RMS, flip), TENON_FLOATS(EPSILON, 1e-5F)));
    tensor k = input(m, TENON_SHAPE(channels(m), width));
    tensor mask = input(m, TENON_SHAPE(k->shape.dims[0]));
    x = NODE(m, ATTENTION, TENON_INPUTS(q, k, k, flip ? mask : NULL), TENON_WITH(TENON_FLOATS(SCALE, 0.3F)));
    tensor w = constant(m, TENON_SHAPE(width, width));
    x = NODE(m, MATMUL, TENON_INPUTS(x, w), TENON_WITH(TENON_INTS(TRANSPOSE_B, flip)));
    x = NODE(m, ADD, TENON_INPUTS(q, x), TENON_WITH(TENON_FLOATS(MAX, 2)));
    OUTPUT(m, GELU, TENON_INPUTS(x), TENON_WITH(TENON_INTS(APPROXIMATE, flip)));
    OUTPUT(m, MATMUL, TENON_INPUTS(q, q), TENON_WITH(TENON_INTS(TRANSPOSE_A, 1)));
}

static void make_reductions(maker *m)
{
    tensor x = image(m, 4 * channels(m) + between(m, 0, 1));
    int32_t axis = between(m, 1, 3);
    tenon_op along[] = {TENON_OP_SOFTMAX, TENON_OP_LOG_SOFTMAX, TENON_OP_L2_NORMALIZE};
    rig_output(m->at, tenon_emit(m->at, along[between(m, 0, 2)], TENON_INPUTS(x),
                                 TENON_WITH(TENON_INTS(AXIS, axis))));
    rig_output(m->at, tenon_emit(m->at, TENON_OP_REDUCE_SUM + between(m, 0, 4), TENON_INPUTS(x),
                                 TENON_WITH(TENON_INTS(AXES, 0, axis))));
    int32_t filter = between(m, 0, 2);
    int32_t origin = between(m, 0, 5);
    OUTPUT(m, RESIZE, TENON_INPUTS(x, TENON_VECTOR(m->at->call, 13, 3)),
           TENON_WITH(TENON_INTS(AXES, 1, 2 + axis % 2), TENON_INTS(FILTER, filter),
                      TENON_INTS(ORIGIN, origin), TENON_INTS(EXCLUDE_OUTSIDE, axis == 1)));
}

static void make_elementwise(maker *m)
{
    static const tenon_op signed_ops[] = {TENON_OP_ABS,          TENON_OP_NEG,        TENON_OP_EXP,
                                          TENON_OP_ERF,          TENON_OP_TANH,       TENON_OP_SIGMOID,
                                          TENON_OP_HARD_SIGMOID, TENON_OP_SWISH,      TENON_OP_HARD_SWISH,
                                          TENON_OP_ELU,          TENON_OP_LEAKY_RELU, TENON_OP_SOFTPLUS};
    static const tenon_op pair_ops[] = {TENON_OP_MAXIMUM, TENON_OP_MINIMUM, TENON_OP_SQUARED_DIFFERENCE,
                                        TENON_OP_PRELU};
    tensor x = image(m, channels(m));
    tensor row = input(m, TENON_SHAPE(x->shape.dims[3]));
    tensor y = tenon_emit(m->at, pair_ops[between(m, 0, 3)], TENON_INPUTS(x, row), TENON_PLAIN);
    y = tenon_emit(m->at, signed_ops[between(m, 0, 11)], TENON_INPUTS(y), TENON_PLAIN);
    tensor less = NODE(m, LESS, TENON_INPUTS(x, row), TENON_PLAIN);
    OUTPUT(m, SELECT, TENON_INPUTS(less, y, row), TENON_PLAIN);
    OUTPUT(m, POW, TENON_INPUTS(x, tenon_float_scalar(m->at->call, (float)between(m, 2, 3))), TENON_PLAIN);
    tensor statistic = constant(m, row->shape);
    OUTPUT(m, BATCH_NORM, TENON_INPUTS(x, statistic, statistic, statistic, statistic),
           TENON_WITH(TENON_FLOATS(EPSILON, 2)));
}

static void build(const tenon_cursor *at, void *argument)
{
    const recipe *r = argument;
    maker m = {at, r->seed, r->type};
    r->make(&m);
}

/* Rounds take the ways in turn, each case starting at another. */
static void check_recipe(void (*make)(maker *), tenon_type type, int first_way)
{
    const char *const *const ways[] = {
        RIG_SET(validation(), "runtime.exact=true"),
        RIG_SET(validation(), "runtime.exact=true", "vulkan.limits=minimum", "vulkan.reads=storage",
                "vulkan.tile=2x8"),
        RIG_SET(validation(), "runtime.exact=true", "vulkan.precision=fp16", "vulkan.tile=4x4",
                "vulkan.staging=4KiB"),
    };
    for (int round = 0; round < environment_count("TENON_VULKAN_ROUNDS", 1); round++) {
        int way = (first_way + round) % 3;
        recipe given = {make, type, (uint64_t)(1000 * round + 10 * type + first_way)};
        faulty_state *faulty = reset_faults();
        rig r;
        open_vulkan(&r, ways[way]);
        tenon_session *session = rig_session(&r, build, &given);
        check_against_cpu(&r, session, build, &given, way == 2 ? 1e-2F : 1e-4F, 0);
        REQUIRE_OK(tenon_session_release(session, &r.why), r.why);
        rig_close(&r);
        CHECK(r.heard_count == 0 && faulty->live_objects == 0);
    }
}

TEST(float_convolutions)
{
    for (int way = 0; way < 3; way++)
        check_recipe(make_convolutions, TENON_TYPE_FLOAT32, way);
}

TEST(integer_convolutions_are_exact)
{
    check_recipe(make_convolutions, TENON_TYPE_INT8, 0);
    check_recipe(make_convolutions, TENON_TYPE_UINT8, 1);
}

TEST(pools_and_sums)
{
    check_recipe(make_pools_and_sums, TENON_TYPE_FLOAT32, 0);
    check_recipe(make_pools_and_sums, TENON_TYPE_INT8, 1);
    check_recipe(make_pools_and_sums, TENON_TYPE_UINT8, 0);
}

TEST(moves)
{
    check_recipe(make_moves, TENON_TYPE_FLOAT32, 2);
    check_recipe(make_moves, TENON_TYPE_INT8, 1);
}

TEST(transformer_layer)
{
    check_recipe(make_transformer, TENON_TYPE_FLOAT32, 0);
}

TEST(reductions_and_resize)
{
    check_recipe(make_reductions, TENON_TYPE_FLOAT32, 1);
}

TEST(elementwise)
{
    check_recipe(make_elementwise, TENON_TYPE_FLOAT32, 0);
}

static tensor poisoned(maker *m, tenon_shape shape)
{
    void *data;
    tensor poison = tenon_create_constant(m->at->call, NULL, TENON_TYPE_FLOAT32, shape, NULL, &data);
    REQUIRE(poison);
    float *values = data;
    size_t count = tenon_elements(poison);
    memset(values, 0, poison->bytes);
    values[count / 5] = NAN;
    values[count / 2 + 1] = INFINITY;
    values[count - 3] = -INFINITY;
    return NODE(m, ADD, TENON_INPUTS(input(m, shape), poison), TENON_PLAIN);
}

static void make_non_finite(maker *m)
{
    static const tenon_op unary[] = {TENON_OP_SIGMOID,     TENON_OP_TANH,        TENON_OP_HARD_SIGMOID,
                                     TENON_OP_EXP,         TENON_OP_LOG,         TENON_OP_ERF,
                                     TENON_OP_SOFTPLUS,    TENON_OP_ELU,         TENON_OP_SOFTMAX,
                                     TENON_OP_LOG_SOFTMAX, TENON_OP_L2_NORMALIZE};
    tensor x = poisoned(m, TENON_SHAPE(1, 5, 6, 4)), other = input(m, x->shape);
    for (size_t i = 0; i < sizeof unary / sizeof *unary; i++)
        rig_output(m->at, tenon_emit(m->at, unary[i], TENON_INPUTS(x), TENON_PLAIN));
    OUTPUT(m, CLAMP, TENON_INPUTS(x), TENON_WITH(TENON_FLOATS(MIN, 0), TENON_FLOATS(MAX, 6)));
    OUTPUT(m, MAXIMUM, TENON_INPUTS(x, other), TENON_PLAIN);
    OUTPUT(m, MINIMUM, TENON_INPUTS(other, x), TENON_PLAIN);
    OUTPUT(m, POW, TENON_INPUTS(x, other), TENON_PLAIN);
    OUTPUT(m, POW, TENON_INPUTS(other, x), TENON_PLAIN);
    OUTPUT(m, MAX_POOL, TENON_INPUTS(x), TENON_WITH(TENON_INTS(KERNEL, 2, 2)));
    OUTPUT(m, REDUCE_MAX, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 2)));
    OUTPUT(m, REDUCE_MIN, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 3)));
    OUTPUT(m, MATMUL, TENON_INPUTS(x, other), TENON_WITH(TENON_INTS(TRANSPOSE_A, 1)));
    OUTPUT(m, CONV, TENON_INPUTS(x, constant(m, TENON_SHAPE(3, 3, 3, 4))),
           TENON_WITH(TENON_INTS(PADS, 1, 1, 1, 1), TENON_FLOATS(MIN, 0)));
    OUTPUT(m, TRANSPOSE_CONV, TENON_INPUTS(x, constant(m, TENON_SHAPE(3, 3, 3, 4))),
           TENON_WITH(TENON_INTS(STRIDES, 2, 2)));
    OUTPUT(m, RESIZE, TENON_INPUTS(x, TENON_VECTOR(m->at->call, 10, 12)),
           TENON_WITH(TENON_INTS(AXES, 1, 2), TENON_INTS(FILTER, TENON_FILTER_LINEAR),
                      TENON_INTS(ORIGIN, TENON_ORIGIN_ASYMMETRIC)));
}

TEST(nans_and_infinities_are_where_the_cpu_has_them)
{
    check_recipe(make_non_finite, TENON_TYPE_FLOAT32, 0);
}

static void build_large_weight(const tenon_cursor *at, void *weight)
{
    tensor x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1, 2, 2, 1), NULL);
    tensor w = tenon_copy_constant(at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(1, 1, 1, 1), NULL, weight);
    rig_output(at,
               tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(x, w), TENON_WITH(TENON_INTS(PADS, 1, 1, 1, 1))));
}

TEST(weights_that_the_shader_would_get_wrong_are_left_to_the_cpu)
{
    for (int half = 0; half < 2; half++) {
        float weight = half ? 70000 : INFINITY;
        reset_faults();
        rig r;
        open_vulkan(&r, RIG_SET("runtime.backends=vulkan,cpu", "runtime.fallback=allow",
                                half ? "vulkan.precision=fp16" : "vulkan.precision=fp32"));
        tenon_session *session = rig_session(&r, build_large_weight, &weight);
        check_against_cpu(&r, session, build_large_weight, &weight, 0, 0);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

/* With scales that are powers of two, every other result is a tie. */
static void build_ties(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_quant whole = {1, 0, &(float){1}, NULL};
    const tenon_quant coarse = {1, 0, &(float){2}, NULL};
    const int8_t weights[] = {1, 0, 0, 0, 0, 1, 1, 0};
    tensor x = rig_input(at, TENON_TYPE_INT8, TENON_SHAPE(16, 4), &whole);
    tensor other = rig_input(at, TENON_TYPE_INT8, TENON_SHAPE(16, 4), &whole);
    tensor w = tenon_copy_constant(at->call, NULL, TENON_TYPE_INT8, TENON_SHAPE(2, 4), &whole, weights);
    for (int i = 0; i < 2; i++)
        rig_output(at, tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_INT8, &coarse),
                                       i ? TENON_OP_ADD : TENON_OP_FULLY_CONNECTED,
                                       TENON_INPUTS(x, i ? other : w),
                                       TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN))));
}

static void build_quantised_floats(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_quant fine = {1, 0, &(float){1.0F / 32768}, NULL};
    tensor x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(4096), NULL);
    x = tenon_emit(at, TENON_OP_TANH, TENON_INPUTS(x), TENON_PLAIN);
    rig_output(at, tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_INT16, &fine),
                                   TENON_OP_QUANTIZE, TENON_INPUTS(x),
                                   TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN))));
}

TEST(exact_covers_the_floats_that_are_quantised)
{
    reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET("runtime.backends=vulkan,cpu", "runtime.fallback=allow", "runtime.exact=true"));
    tenon_session *session = rig_session(&r, build_quantised_floats, NULL);
    check_against_cpu(&r, session, build_quantised_floats, NULL, 0, 0);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_stated_rounding_is_kept)
{
    reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation()));
    tenon_session *session = rig_session(&r, build_ties, NULL);
    check_against_cpu(&r, session, build_ties, NULL, 0, 0);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static void build_hidden_row(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const float rows[] = {0, -INFINITY, 0, 0};
    tensor x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(4, 8), NULL);
    tensor mask = tenon_copy_constant(at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(4, 1), NULL, rows);
    rig_output(at, tenon_emit(at, TENON_OP_SAFE_ATTENTION, TENON_INPUTS(x, x, x, mask), TENON_PLAIN));
}

TEST(safe_attention_gives_zeros_for_a_hidden_row)
{
    reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation()));
    tenon_session *session = rig_session(&r, build_hidden_row, NULL);
    check_against_cpu(&r, session, build_hidden_row, NULL, 1e-4F, 0);
    const float *y = tenon_session_output(session, 0);
    for (int i = 8; i < 16; i++)
        CHECK(y[i] == 0);
    tenon_session_release(session, NULL);
    rig_close(&r);
}
