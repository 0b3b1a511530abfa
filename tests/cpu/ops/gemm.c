/* Convolutions and matrix products, alone and in chains. */
#include "plugins/cpu/cpu.h"
#include "tests/cpu/compare.h"

enum { MAX_CHANNELS = 256 };

struct weights {
    const tenon_tensor *weights, *bias;
    float range; /* of the results */
};

/* Legacy uint8 has one scale and a zero point; the other integer types have a scale for each channel. */
static struct weights draw_weights(struct draw *draw, const tenon_tensor *x, tenon_shape shape, int32_t axis)
{
    int32_t channels = shape.dims[axis];
    size_t depth = tenon_shape_elements(&shape) / (size_t)channels;
    struct weights made = {.range = sqrtf((float)depth)};
    bool has_bias = pick(draw, 0, 3);
    REQUIRE(x && channels <= MAX_CHANNELS);
    if (!x->quant.count) {
        tenon_type type = pick(draw, 0, 3) ? TENON_TYPE_FLOAT32 : TENON_TYPE_FLOAT16;
        made.weights = rig_random_constant(draw->at, type, shape, NULL, &draw->seed);
        made.bias = has_bias
                        ? rig_random_constant(draw->at, x->type, TENON_SHAPE(channels), NULL, &draw->seed)
                        : NULL;
        return made;
    }
    bool legacy = x->type == TENON_TYPE_UINT8;
    float scales[MAX_CHANNELS], bias_scales[MAX_CHANNELS];
    int32_t zero_points[MAX_CHANNELS] = {legacy ? pick(draw, 100, 150) : 0};
    tenon_quant quant = {legacy || !pick(draw, 0, 3) ? 1 : (uint32_t)channels, axis, scales, zero_points};
    for (uint32_t i = 0; i < quant.count; i++) {
        scales[i] = (1 + random_float(&draw->seed) / 2) / 128;
        bias_scales[i] = scales[i] * x->quant.scales[0];
    }
    made.weights =
        rig_random_constant(draw->at, legacy ? x->type : TENON_TYPE_INT8, shape, &quant, &draw->seed);
    if (has_bias)
        made.bias = rig_random_constant(
            draw->at, x->type == TENON_TYPE_INT16 ? TENON_TYPE_INT64 : TENON_TYPE_INT32,
            TENON_SHAPE(channels), &(tenon_quant){quant.count, 0, bias_scales, NULL}, &draw->seed);
    return made;
}

struct window {
    int32_t height, width, stride, dilation, groups;
};

static const tenon_tensor *convolve(struct draw *draw, tenon_op op, const tenon_tensor *x, int32_t outputs,
                                    struct window window, bool same)
{
    REQUIRE(x);
    bool depthwise = op == TENON_OP_DEPTHWISE_CONV;
    struct weights w = draw_weights(
        draw, x,
        depthwise ? TENON_SHAPE(1, window.height, window.width, outputs)
                  : TENON_SHAPE(outputs, window.height, window.width, x->shape.dims[3] / window.groups),
        depthwise ? 3 : 0);
    int32_t pads[4];
    for (int i = 0; i < 4; i++)
        pads[i] = pick(draw, 0, op == TENON_OP_TRANSPOSE_CONV ? 1 : 3);
    const tenon_attr attrs[] = {
        TENON_INTS(STRIDES, window.stride, same || pick(draw, 0, 4) ? window.stride : 1),
        TENON_INTS(DILATIONS, window.dilation, window.dilation),
        same ? TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER) : tenon_make_attr(TENON_ATTR_PADS, pads, 4),
        TENON_FLOATS(MIN, pick(draw, 0, 2) ? -INFINITY : 0), TENON_INTS(GROUPS, window.groups)};
    return tenon_emit_into(draw->at, draw_result(draw, w.range), op, TENON_INPUTS(x, w.weights, w.bias),
                           attrs, depthwise ? 4 : 5);
}

static const tenon_tensor *draw_image(struct draw *draw, struct window window, int32_t channels)
{
    int32_t images = pick(draw, 0, 5) ? 1 : 2;
    int32_t height = (window.height - 1) * window.dilation + pick(draw, 1, 9);
    return draw_input(draw, TENON_SHAPE(images, height,
                                        (window.width - 1) * window.dilation + pick(draw, 1, 20), channels));
}

/* Half of the residuals come from a pad of the channels, which is fused if it only appends zeros. */
static const tenon_tensor *draw_residual(struct draw *draw, tenon_shape shape)
{
    int32_t *channels = &shape.dims[shape.rank - 1];
    int32_t added = pick(draw, 0, 1) ? pick(draw, 0, *channels - 1) : 0, front = added && !pick(draw, 0, 3);
    *channels -= added;
    const tenon_tensor *residual = draw_input(draw, shape);
    if (!added)
        return residual;
    tenon_call *call = draw->at->call;
    return tenon_emit(draw->at, TENON_OP_PAD,
                      TENON_INPUTS(residual, TENON_VECTOR(call, front), TENON_VECTOR(call, added - front)),
                      TENON_WITH(TENON_INTS(AXES, -1)));
}

/* What a float product may take into its epilogue. */
static const tenon_tensor *add_followers(struct draw *draw, const tenon_tensor *y)
{
    REQUIRE(y);
    if (y->type != TENON_TYPE_FLOAT32)
        return y;
    struct draw floats = {draw->at, draw->seed, TENON_TYPE_FLOAT32};
    if (draw->type == TENON_TYPE_FLOAT32 && pick(draw, 0, 1))
        y = tenon_emit(draw->at, TENON_OP_ADD, TENON_INPUTS(draw_residual(draw, y->shape), y), TENON_PLAIN);
    REQUIRE(y);
    switch (pick(draw, 0, 4)) {
    case 0:
        return tenon_emit(draw->at, TENON_OP_CLAMP, TENON_INPUTS(y),
                          TENON_WITH(TENON_FLOATS(MIN, -1), TENON_FLOATS(MAX, 6)));
    case 1:
        return tenon_emit(draw->at, TENON_OP_LEAKY_RELU, TENON_INPUTS(y),
                          TENON_WITH(TENON_FLOATS(ALPHA, 0.2f)));
    case 2: return tenon_emit(draw->at, TENON_OP_HARD_SWISH, TENON_INPUTS(y), TENON_PLAIN);
    case 3:
        return tenon_emit(
            draw->at, TENON_OP_PRELU,
            TENON_INPUTS(y, draw_constant(&floats, TENON_SHAPE(y->shape.dims[y->shape.rank - 1]))),
            TENON_PLAIN);
    default: return y;
    }
}

static struct window draw_window(struct draw *draw, int32_t largest)
{
    struct window window = {.groups = 1};
    window.height = pick(draw, 1, largest);
    window.width = pick(draw, 1, largest);
    window.stride = pick(draw, 0, 1) ? 1 : pick(draw, 2, 3);
    window.dilation = pick(draw, 0, 2) ? 1 : pick(draw, 2, 3);
    return window;
}

static void finish(struct draw *draw, tenon_op op, struct window window, int32_t inputs, int32_t outputs)
{
    const tenon_tensor *x = draw_image(draw, window, inputs);
    bool same = pick(draw, 0, 1);
    rig_output(draw->at, add_followers(draw, convolve(draw, op, x, outputs, window, same)));
}

static void any_conv(struct draw *draw)
{
    struct window window = draw_window(draw, 4);
    window.groups = pick(draw, 0, 2) ? 1 : pick(draw, 2, 3);
    int32_t inputs = window.groups * pick(draw, 1, 9);
    finish(draw, TENON_OP_CONV, window, inputs, window.groups * pick(draw, 1, 22));
}

static void pointwise(struct draw *draw)
{
    struct window window = {1, 1, pick(draw, 0, 3) ? 1 : 2, 1, 1};
    int32_t inputs = pick(draw, 1, 70);
    finish(draw, TENON_OP_CONV, window, inputs, pick(draw, 1, 90));
}

/* The input is a ReLU's, with a share of zeros from about half to nearly all. */
static void rectified(struct draw *draw)
{
    int32_t side = pick(draw, 0, 2) ? 1 : 2, inputs = pick(draw, 48, 150), outputs = pick(draw, 48, 210);
    struct window window = {side, side, pick(draw, 1, 2), 1, 1};
    int32_t height = pick(draw, 1, 9), width = pick(draw, 1, 12);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(1, height, width, inputs));
    if (pick(draw, 0, 1))
        x = tenon_emit(draw->at, TENON_OP_SUB, TENON_INPUTS(x, draw_constant(draw, TENON_SHAPE(1))),
                       TENON_PLAIN);
    x = tenon_emit(draw->at, TENON_OP_CLAMP, TENON_INPUTS(x), TENON_WITH(TENON_FLOATS(MIN, 0)));
    rig_output(draw->at, add_followers(draw, convolve(draw, TENON_OP_CONV, x, outputs, window, true)));
}

/* 8-bit weights that are small but for a few runs at the ends of their range. */
static void few_large_weights(struct draw *draw)
{
    int32_t side = pick(draw, 1, 2), inputs = pick(draw, 8, 70), outputs = pick(draw, 1, 140);
    int32_t count = outputs * side * side * inputs, width = pick(draw, 0, 2) ? pick(draw, 2, 9) : 1;
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(1, side, width + side - 1, inputs));
    bool is_legacy = draw->type == TENON_TYPE_UINT8;
    const int32_t zero_point = is_legacy ? 120 : 0;
    void *data;
    const tenon_tensor *weights =
        tenon_create_constant(draw->at->call, NULL, draw->type, TENON_SHAPE(outputs, side, side, inputs),
                              &(tenon_quant){1, 0, &(float){1.0f / 128}, &zero_point}, &data);
    REQUIRE(weights);
    for (int32_t i = 0, left = 0, large = 0; i < count; i++, left--) {
        if (!pick(draw, 0, 700)) {
            left = pick(draw, 2, 4);
            large = pick(draw, 0, 1) ? INT8_MAX : INT8_MIN;
        }
        ((uint8_t *)data)[i] = (uint8_t)((left > 0 ? large : pick(draw, -20, 20)) + (is_legacy ? 128 : 0));
    }
    rig_output(draw->at, tenon_emit_into(draw->at, draw_result(draw, 3), TENON_OP_CONV,
                                         TENON_INPUTS(x, weights), TENON_PLAIN));
}

static void three_by_three(struct draw *draw)
{
    int32_t inputs = pick(draw, 8, 20);
    finish(draw, TENON_OP_CONV, (struct window){3, 3, 1, 1, 1}, inputs, pick(draw, 1, 36));
}

static void wide_three_by_three(struct draw *draw)
{
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(1, 3, 5, 129));
    rig_output(draw->at, add_followers(draw, convolve(draw, TENON_OP_CONV, x, 130,
                                                      (struct window){3, 3, 1, 1, 1}, true)));
}

static void depthwise(struct draw *draw)
{
    struct window window = draw_window(draw, 5);
    if (pick(draw, 0, 3))
        window.width = 1 + 2 * pick(draw, 1, 3);
    int32_t inputs = pick(draw, 1, 40);
    finish(draw, TENON_OP_DEPTHWISE_CONV, window, inputs, inputs * (pick(draw, 0, 5) ? 1 : 2));
}

static void transposed(struct draw *draw)
{
    struct window window = draw_window(draw, 3);
    window.height += window.stride + 1;
    window.width += window.stride + 1;
    window.dilation = window.dilation == window.stride ? 1 : window.dilation;
    window.groups = pick(draw, 1, 2);
    int32_t inputs = window.groups * pick(draw, 1, 3);
    finish(draw, TENON_OP_TRANSPOSE_CONV, window, inputs, window.groups * pick(draw, 1, 5));
}

static void fully_connected(struct draw *draw)
{
    int32_t rows = pick(draw, 0, 2) ? pick(draw, 2, 14) : 1, depth = pick(draw, 1, 150);
    int32_t columns = pick(draw, 1, 140);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(rows, depth));
    struct weights w = draw_weights(draw, x, TENON_SHAPE(columns, depth), 0);
    rig_output(
        draw->at,
        add_followers(draw, tenon_emit_into(draw->at, draw_result(draw, w.range), TENON_OP_FULLY_CONNECTED,
                                            TENON_INPUTS(x, w.weights, w.bias), TENON_PLAIN)));
}

/* An embedding table that is the output layer too. */
static void tied_table(struct draw *draw)
{
    int32_t words = pick(draw, 1, 100), depth = pick(draw, 1, 40);
    const tenon_tensor *table = draw_constant(draw, TENON_SHAPE(words, depth));
    const tenon_tensor *likeliest = tenon_emit(
        draw->at, TENON_OP_ARG_MAX, TENON_INPUTS(draw_input(draw, TENON_SHAPE(2, 9, words))), TENON_PLAIN);
    if (pick(draw, 0, 1))
        likeliest = tenon_emit(draw->at, TENON_OP_SUB,
                               TENON_INPUTS(likeliest, TENON_VECTOR(draw->at->call, words)), TENON_PLAIN);
    const tenon_tensor *x = tenon_emit(draw->at, TENON_OP_GATHER, TENON_INPUTS(table, likeliest),
                                       TENON_WITH(TENON_INTS(AXIS, 0)));
    rig_output(draw->at, x);
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, table), TENON_PLAIN));
}

/* Floats that float16 holds, some of them only as subnormals. A spoiled constant ends in one that it does
 * not. */
static const tenon_tensor *draw_halves(struct draw *draw, tenon_shape shape, bool is_spoiled)
{
    void *data;
    const tenon_tensor *constant =
        tenon_create_constant(draw->at->call, NULL, TENON_TYPE_FLOAT32, shape, NULL, &data);
    REQUIRE(constant);
    float *values = data;
    size_t count = tenon_elements(constant);
    for (size_t i = 0; i < count; i++)
        values[i] = tenon_half_to_float(tenon_float_to_half(random_float(&draw->seed) / (i % 7 ? 1 : 30000)));
    if (is_spoiled)
        values[count - 1] = 70001;
    return constant;
}

/* Wide enough to be packed as halves by every instruction set that can. */
static void half_weights(struct draw *draw)
{
    int32_t rows = pick(draw, 0, 3) ? pick(draw, 1, 14) : pick(draw, 15, 110), depth = pick(draw, 64, 75);
    int32_t columns = pick(draw, 256, 330), way = pick(draw, 0, 3);
    tenon_shape shape = way ? TENON_SHAPE(columns, depth) : TENON_SHAPE(depth, columns);
    const tenon_tensor *w = way == 1
                                ? rig_random_constant(draw->at, TENON_TYPE_FLOAT16, shape, NULL, &draw->seed)
                                : draw_halves(draw, shape, !pick(draw, 0, 4));
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(rows, way == 2 ? columns : depth));
    if (way == 2) {
        x = tenon_emit(draw->at, TENON_OP_ARG_MAX, TENON_INPUTS(x), TENON_PLAIN);
        x = tenon_emit(draw->at, TENON_OP_GATHER, TENON_INPUTS(w, x), TENON_WITH(TENON_INTS(AXIS, 0)));
        rig_output(draw->at, x);
    }
    const tenon_tensor *bias = draw_constant(draw, TENON_SHAPE(columns));
    x = way ? tenon_emit(draw->at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, w, bias), TENON_PLAIN)
            : tenon_emit(draw->at, TENON_OP_MATMUL, TENON_INPUTS(x, w), TENON_PLAIN);
    if (way != 2 && pick(draw, 0, 1))
        x = tenon_emit(draw->at, TENON_OP_ADD, TENON_INPUTS(x, draw_input(draw, TENON_SHAPE(rows, columns))),
                       TENON_WITH(TENON_FLOATS(MIN, -1)));
    rig_output(draw->at, x);
}

enum { HALF_WORDS = 4099, HALF_DEPTH = 136 }; /* large enough to be released while it is packed */

static void large_tied_halves(const tenon_cursor *at, void *is_spoiled)
{
    struct draw draw = {at, 1, TENON_TYPE_FLOAT32};
    const tenon_tensor *table =
        draw_halves(&draw, TENON_SHAPE(HALF_WORDS, HALF_DEPTH), *(const bool *)is_spoiled);
    const tenon_tensor *word = rig_input(at, TENON_TYPE_INT32, TENON_SHAPE(1), NULL);
    const tenon_tensor *x =
        tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(table, word), TENON_WITH(TENON_INTS(AXIS, 0)));
    rig_output(at, tenon_emit(at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, table), TENON_PLAIN));
}

TEST(halves_take_half_the_memory_and_change_no_bit)
{
    static float logits[2][HALF_WORDS];
    size_t bytes[2];
    rig r;
    REQUIRE_OK(open_cpu(&r, NULL), r.why);
    for (size_t i = 0; i < 2; i++) {
        bool is_spoiled = i;
        tenon_session *session = rig_session(&r, large_tied_halves, &is_spoiled);
        *(int32_t *)tenon_session_input(session, 0) = 77;
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
        memcpy(logits[i], tenon_session_output(session, 0), sizeof logits[i]);
        tenon_memory_info memory = {.size = sizeof memory};
        tenon_session_memory(session, &memory);
        bytes[i] = memory.weight_bytes;
        tenon_session_release(session, NULL);
    }
    rig_close(&r);
    size_t same = 0;
    for (size_t i = 0; i < HALF_WORDS; i++)
        same += logits[0][i] == logits[1][i];
    CHECK(same == HALF_WORDS - 1 && logits[0][77] > 10);
    bool has_halves = false;
    for (const struct cpu_isa *isa = cpu_isas; isa->name; isa++)
        has_halves |= isa->kernels && isa->kernels->half_gemm && (!isa->is_present || isa->is_present());
    const size_t table_bytes = sizeof(float) * HALF_WORDS * HALF_DEPTH;
    CHECK(bytes[0] < table_bytes / (has_halves ? 2 : 1) + table_bytes / 20);
    CHECK(bytes[1] > table_bytes && bytes[1] < table_bytes + table_bytes / 20);
}

/* Symmetric, with a scale for each row, in which they cover about +-range. */
static const tenon_tensor *draw_byte_rows(struct draw *draw, int32_t rows, int32_t columns, float range)
{
    float scales[MAX_CHANNELS];
    REQUIRE(rows <= MAX_CHANNELS);
    for (int32_t i = 0; i < rows; i++)
        scales[i] = range * (1 + random_float(&draw->seed) / 2) / 128;
    return rig_random_constant(draw->at, TENON_TYPE_INT8, TENON_SHAPE(rows, columns),
                               &(tenon_quant){(uint32_t)rows, 0, scales, NULL}, &draw->seed);
}

/* Rows of either sign, of one sign, or of zeros. */
static void dynamic_range(struct draw *draw)
{
    static const float bounds[][2] = {{-1, 1}, {-0.1f, 1}, {0.5f, 1}, {-1, 0}, {0, 0}};
    const float *bound = bounds[pick(draw, 0, 4)];
    int32_t rows = pick(draw, 0, 2) ? pick(draw, 2, 110) : 1, depth = pick(draw, 60, 300);
    int32_t columns = pick(draw, 60, 140);
    const tenon_tensor *x =
        tenon_emit(draw->at, TENON_OP_CLAMP, TENON_INPUTS(draw_input(draw, TENON_SHAPE(rows, depth))),
                   TENON_WITH(TENON_FLOATS(MIN, bound[0]), TENON_FLOATS(MAX, bound[1])));
    const tenon_tensor *weights = draw_byte_rows(draw, columns, depth, 0.2f);
    const tenon_tensor *bias = draw_constant(draw, TENON_SHAPE(columns));
    rig_output(draw->at, add_followers(draw, tenon_emit(draw->at, TENON_OP_FULLY_CONNECTED,
                                                        TENON_INPUTS(x, weights, bias), TENON_PLAIN)));
}

/* Small layers with branches, which threads run without a barrier wherever that is safe. */
static void blocks(struct draw *draw)
{
    const struct window one = {1, 1, 1, 1, 1}, three = {3, 3, 1, 1, 1};
    int32_t images = pick(draw, 1, 2), side = pick(draw, 9, 14), channels = pick(draw, 24, 40);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(images, side, side, channels)), *skip = x;
    for (int layers = pick(draw, 3, 7); layers > 0; layers--) {
        int32_t kind = pick(draw, 0, 4);
        if (kind == 0)
            skip = convolve(draw, TENON_OP_CONV, x, channels, one, true);
        else if (kind == 1)
            x = tenon_emit(draw->at, TENON_OP_ADD, TENON_INPUTS(x, skip), TENON_PLAIN);
        else
            x = convolve(draw, kind == 2 ? TENON_OP_CONV : TENON_OP_DEPTHWISE_CONV, x, channels,
                         kind == 2 ? one : three, true);
    }
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_CONCAT, TENON_INPUTS(x, skip, x),
                                    TENON_WITH(TENON_INTS(AXIS, -1))));
}

/* Convolutions that write into a concatenation of channels, which another then reads. */
static void branches(struct draw *draw)
{
    int32_t images = pick(draw, 1, 2), height = pick(draw, 2, 30), width = pick(draw, 2, 14);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(images, height, width, pick(draw, 4, 20))),
                       *parts[3];
    for (int i = 0; i < 3; i++) {
        int32_t side = pick(draw, 1, 3), channels = pick(draw, 1, 30);
        parts[i] = convolve(draw, TENON_OP_CONV, x, channels, (struct window){side, side, 1, 1, 1}, true);
        parts[i] = i ? parts[i] : add_followers(draw, parts[i]);
    }
    const tenon_tensor *y = tenon_emit(draw->at, TENON_OP_CONCAT, parts, (uint32_t)pick(draw, 1, 3),
                                       TENON_WITH(TENON_INTS(AXIS, 3)));
    rig_output(draw->at, pick(draw, 0, 1)
                             ? y
                             : convolve(draw, TENON_OP_CONV, y, 9, (struct window){1, 1, 1, 1, 1}, true));
    rig_output(draw->at, parts[2]);
}

/* Tall, narrow images, so that the tensors between the layers outgrow the small caches of the comparison. */
static void chain(struct draw *draw)
{
    int32_t images = pick(draw, 1, 2), height = pick(draw, 50, 80);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(images, height, pick(draw, 12, 20), 3));
    x = convolve(draw, TENON_OP_CONV, x, draw->type == TENON_TYPE_FLOAT32 ? 8 : 20,
                 (struct window){1, 1, 1, 1, 1}, true);
    for (int layers = pick(draw, 1, 4); layers > 0; layers--) {
        REQUIRE(x);
        int32_t channels = x->shape.dims[3], stride = pick(draw, 0, 3) ? 1 : 2, kind = pick(draw, 0, 4);
        if (kind == 0)
            x = convolve(draw, TENON_OP_CONV, x, 9, (struct window){3, 3, stride, 1, 1}, true);
        else if (kind == 1)
            x = tenon_emit(draw->at, TENON_OP_MAX_POOL, TENON_INPUTS(x),
                           TENON_WITH(TENON_INTS(KERNEL, 2, 1), TENON_INTS(STRIDES, stride, 1)));
        else if (kind == 2)
            x = tenon_emit(draw->at, TENON_OP_PAD,
                           TENON_INPUTS(x, TENON_VECTOR(draw->at->call, 0, 3, 1, 0),
                                        TENON_VECTOR(draw->at->call, 0, 2, 0, 1)),
                           TENON_PLAIN);
        else
            x = convolve(draw, TENON_OP_DEPTHWISE_CONV, x, channels,
                         (struct window){kind == 3 ? 3 : 5, 3, stride, pick(draw, 1, 2), 1}, true);
    }
    rig_output(draw->at, add_followers(draw, convolve(draw, TENON_OP_CONV, x, 4,
                                                      (struct window){1, 1, 1, 1, 1}, true)));
}

/* One long line, as a voice has: layers then cut it along its length. */
static void sound(struct draw *draw)
{
    int32_t images = pick(draw, 1, 2), channels = pick(draw, 24, 33);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(images, 1, pick(draw, 1400, 1600), channels));
    for (int layers = draw->type == TENON_TYPE_FLOAT32 ? pick(draw, 1, 2) : 1; layers > 0; layers--) {
        REQUIRE(x);
        bool is_transposed = !pick(draw, 0, 2);
        int32_t stride = pick(draw, 0, 1) ? 1 : pick(draw, 2, 3),
                dilation = is_transposed ? 1 : pick(draw, 1, 5);
        int32_t taps = pick(draw, is_transposed ? stride : 1, 4), before = pick(draw, 0, 3),
                after = pick(draw, 0, 3);
        struct weights w = draw_weights(draw, x, TENON_SHAPE(channels, 1, taps, channels), 0);
        x = tenon_emit_into(draw->at, draw_result(draw, w.range),
                            is_transposed ? TENON_OP_TRANSPOSE_CONV : TENON_OP_CONV,
                            TENON_INPUTS(x, w.weights, w.bias),
                            TENON_WITH(TENON_INTS(STRIDES, 1, stride), TENON_INTS(DILATIONS, 1, dilation),
                                       TENON_INTS(PADS, 0, before, 0, after)));
        x = add_followers(draw, x);
    }
    rig_output(draw->at, x);
}

/* As a quantised ONNX model has them: float results, an activation, and perhaps bytes again. */
static void bytes_to_floats(struct draw *draw)
{
    bool is_depthwise = pick(draw, 0, 1);
    int32_t channels = pick(draw, 2, 24);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(1, 6, 11, channels));
    struct weights w =
        draw_weights(draw, x, TENON_SHAPE(is_depthwise ? 1 : 19, 3, 3, channels), is_depthwise ? 3 : 0);
    const tenon_tensor *y =
        tenon_emit_into(draw->at, tenon_new_tensor(draw->at->call, NULL, TENON_TYPE_FLOAT32, NULL),
                        is_depthwise ? TENON_OP_DEPTHWISE_CONV : TENON_OP_CONV,
                        TENON_INPUTS(x, w.weights, w.bias), TENON_PLAIN);
    y = add_followers(draw, y);
    if (pick(draw, 0, 2))
        y = tenon_emit_into(draw->at, draw_result(draw, w.range), TENON_OP_QUANTIZE, TENON_INPUTS(y),
                            TENON_PLAIN);
    rig_output(draw->at, y);
}

static void integer_matmul(struct draw *draw)
{
    int32_t rows = pick(draw, 1, 20), depth = pick(draw, 1, 90), columns = pick(draw, 1, 80);
    tenon_type weight_type = pick(draw, 0, 1) ? TENON_TYPE_INT8 : TENON_TYPE_UINT8;
    const tenon_tensor *a = rig_input(draw->at, draw->type, TENON_SHAPE(2, rows, depth), NULL);
    const tenon_tensor *b =
        rig_random_constant(draw->at, weight_type, TENON_SHAPE(depth, columns), NULL, &draw->seed);
    const tenon_tensor *a_zero =
        pick(draw, 0, 2) ? rig_input(draw->at, draw->type, TENON_SCALAR_SHAPE, NULL) : NULL;
    tenon_shape zeros = TENON_SHAPE(pick(draw, 0, 1) ? columns : 1);
    const tenon_tensor *b_zero =
        pick(draw, 0, 2) ? rig_random_constant(draw->at, weight_type, zeros, NULL, &draw->seed) : NULL;
    rig_output(draw->at,
               tenon_emit_into(draw->at, tenon_new_tensor(draw->at->call, NULL, TENON_TYPE_INT32, NULL),
                               TENON_OP_MATMUL_INTEGER, TENON_INPUTS(a, b, a_zero, b_zero), TENON_PLAIN));
}

/* As ONNX's dynamic quantisation has it. The weights reach the limit of the narrow kernels, or one goes past
 * it, and the inputs are often at their largest. */
static void scaled_integer_matmul(struct draw *draw)
{
    const tenon_cursor *at = draw->at;
    int32_t rows = pick(draw, 1, 20), depth = pick(draw, 8, 90), columns = pick(draw, 1, 80);
    bool is_signed = pick(draw, 0, 1);
    void *data;
    const tenon_tensor *b =
        tenon_create_constant(at->call, NULL, is_signed ? TENON_TYPE_INT8 : TENON_TYPE_UINT8,
                              TENON_SHAPE(depth, columns), NULL, &data);
    REQUIRE(b);
    int32_t outlier = pick(draw, 0, 1) ? pick(draw, 0, depth * columns - 1) : -1;
    for (int32_t i = 0; i < depth * columns; i++) {
        int32_t size = i == outlier ? 127 : pick(draw, 0, 7) ? 64 : pick(draw, 0, 64);
        ((uint8_t *)data)[i] = (uint8_t)((i % columns % 2 ? -size : size) + (is_signed ? 0 : 128));
    }
    const tenon_tensor *x = tenon_emit(at, TENON_OP_CLAMP,
                                       TENON_INPUTS(draw_input(draw, TENON_SHAPE(2, rows, depth))),
                                       TENON_WITH(TENON_FLOATS(MAX, -0.0f))),
                       *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = tenon_new_tensor(at->call, NULL, i == 1 ? TENON_TYPE_FLOAT32 : TENON_TYPE_UINT8, NULL);
    tenon_emit_node(at, TENON_OP_DYNAMIC_QUANTIZE, TENON_INPUTS(x), TENON_PLAIN, parts, 3);
    const tenon_tensor *factors = draw_constant(draw, TENON_SHAPE(pick(draw, 0, 1) ? columns : 1));
    if (pick(draw, 0, 3))
        factors = tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(parts[1], factors), TENON_PLAIN);
    x = tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_INT32, NULL), TENON_OP_MATMUL_INTEGER,
                        TENON_INPUTS(parts[0], b, pick(draw, 0, 3) ? parts[2] : NULL), TENON_PLAIN);
    x = tenon_emit_into(at, draw_result(draw, 1), TENON_OP_CAST, TENON_INPUTS(x), TENON_PLAIN);
    x = tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(factors, x), TENON_PLAIN);
    if (pick(draw, 0, 2))
        x = tenon_emit(at, TENON_OP_ADD,
                       TENON_INPUTS(x, draw_constant(draw, TENON_SHAPE(pick(draw, 0, 2) ? columns : 1))),
                       TENON_PLAIN);
    rig_output(at, pick(draw, 0, 1) ? x : tenon_emit(at, TENON_OP_ABS, TENON_INPUTS(x), TENON_PLAIN));
}

static void matmul(struct draw *draw)
{
    int32_t m = pick(draw, 1, 30), k = pick(draw, 1, 30), n = pick(draw, 1, 80);
    if (n % 4 == 0) { /* wide results have a kernel of their own */
        n += 253;
        m *= k < 10 ? 5 : 1;
    }
    int32_t swap_a = pick(draw, 0, 1), swap_b = pick(draw, 0, 1);
    const tenon_tensor *a = draw_input(draw, TENON_SHAPE(2, 1, swap_a ? k : m, swap_a ? m : k));
    const tenon_tensor *b = pick(draw, 0, 1)
                                ? draw_input(draw, TENON_SHAPE(2, swap_b ? n : k, swap_b ? k : n))
                                : draw_constant(draw, TENON_SHAPE(swap_b ? n : k, swap_b ? k : n));
    rig_output(draw->at,
               tenon_emit_into(draw->at, draw_result(draw, 4), TENON_OP_MATMUL, TENON_INPUTS(a, b),
                               TENON_WITH(TENON_INTS(TRANSPOSE_A, swap_a), TENON_INTS(TRANSPOSE_B, swap_b))));
}

static void attention(struct draw *draw)
{
    int32_t queries = pick(draw, 1, 70), keys = pick(draw, 1, 110), depth = pick(draw, 1, 12),
            masked = pick(draw, 0, 3);
    const tenon_tensor *q = draw_input(draw, TENON_SHAPE(2, queries, depth));
    const tenon_tensor *k = draw_input(draw, TENON_SHAPE(pick(draw, 1, 2), keys, depth));
    const tenon_tensor *v = draw_input(draw, TENON_SHAPE(2, keys, pick(draw, 1, 12)));
    const tenon_tensor *mask =
        masked ? draw_input(draw, TENON_SHAPE(masked == 1 ? 1 : queries, masked == 3 ? 1 : keys)) : NULL;
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_ATTENTION, TENON_INPUTS(q, k, v, mask),
                                    TENON_WITH(TENON_FLOATS(SCALE, 2.5f))));
}

static void emit_recurrent(struct draw *draw, tenon_op op, const tenon_tensor *const *operands,
                           uint32_t count, const tenon_attr *attrs, uint32_t attr_count)
{
    const tenon_tensor *results[3];
    uint32_t result_count = op == TENON_OP_LSTM ? 3 : 2;
    for (uint32_t i = 0; i < result_count; i++) {
        const tenon_tensor *like = draw->type == TENON_TYPE_FLOAT32 ? operands[0] : operands[i < 2 ? 4 : 6];
        REQUIRE(like);
        results[i] = tenon_new_tensor(draw->at->call, NULL, like->type, &like->quant);
    }
    tenon_emit_node(draw->at, op, operands, count, attrs, attr_count, results, result_count);
    for (uint32_t i = 0; i < result_count; i++)
        rig_output(draw->at, results[i]);
}

static const tenon_tensor *maybe_input(struct draw *draw, tenon_shape shape)
{
    return pick(draw, 0, 1) ? draw_input(draw, shape) : NULL;
}

static const tenon_tensor *maybe_vector(struct draw *draw, int32_t length)
{
    return pick(draw, 0, 3) ? draw_constant(draw, TENON_SHAPE(length)) : NULL;
}

static void lstm(struct draw *draw)
{
    int32_t batch = pick(draw, 1, 14), inputs = pick(draw, 1, 20), units = pick(draw, 1, 20);
    int32_t projected = pick(draw, 0, 1) ? pick(draw, 1, 12) : 0, size = projected ? projected : units;
    const tenon_tensor *operands[11] = {draw_input(draw, TENON_SHAPE(4, batch, inputs))};
    operands[1] = draw_constant(draw, TENON_SHAPE(4 * units, inputs));
    operands[2] = draw_constant(draw, TENON_SHAPE(4 * units, size));
    operands[3] = maybe_vector(draw, 4 * units);
    operands[4] = maybe_input(draw, TENON_SHAPE(batch, size));
    operands[6] = maybe_input(draw, TENON_SHAPE(batch, units));
    operands[9] = projected ? draw_constant(draw, TENON_SHAPE(size, units)) : NULL;
    operands[10] = projected ? maybe_vector(draw, size) : NULL;
    emit_recurrent(draw, TENON_OP_LSTM, operands, 11,
                   TENON_WITH(TENON_INTS(REVERSE, pick(draw, 0, 1)), TENON_FLOATS(CELL_CLIP, 1.5f),
                              TENON_FLOATS(MAX, projected ? 0.7f : INFINITY)));
}

static void integer_lstm(struct draw *draw)
{
    int32_t batch = pick(draw, 1, 4), inputs = pick(draw, 1, 20), units = pick(draw, 4, 20);
    const tenon_tensor *operands[7] = {draw_input(draw, TENON_SHAPE(4, batch, inputs))};
    operands[1] = draw_byte_rows(draw, 4 * units, inputs, pick(draw, 0, 2) ? 1 : 8);
    operands[2] = draw_byte_rows(draw, 4 * units, units, 0.3f);
    operands[3] = rig_random_constant(draw->at, TENON_TYPE_INT32, TENON_SHAPE(4 * units), NULL, &draw->seed);
    operands[4] = draw_input(draw, TENON_SHAPE(batch, units));
    operands[6] = rig_input(draw->at, TENON_TYPE_INT16, TENON_SHAPE(batch, units),
                            &(tenon_quant){1, 0, &(float){0x1p-13f}, NULL});
    REQUIRE(operands[4]);
    const tenon_quant *hidden = &operands[4]->quant;
    emit_recurrent(
        draw, TENON_OP_LSTM, operands, 7,
        TENON_WITH(TENON_INTS(REVERSE, pick(draw, 0, 1)),
                   TENON_FLOATS(INNER_SCALES, 0x1p-12f, 0x1p-12f, 0x1p-12f, 0x1p-12f, hidden->scales[0]),
                   TENON_INTS(INNER_ZERO_POINT, hidden->zero_points[0])));
}

static void gru_or_rnn(struct draw *draw)
{
    int32_t batch = pick(draw, 1, 14), inputs = pick(draw, 1, 20), units = pick(draw, 1, 24);
    int32_t gates = pick(draw, 0, 2) ? 3 : 1,
            other = pick(draw, TENON_ACTIVATION_TANH, TENON_ACTIVATION_NONE);
    const tenon_tensor *operands[7] = {draw_input(draw, TENON_SHAPE(3, batch, inputs))};
    operands[1] = draw_constant(draw, TENON_SHAPE(gates * units, inputs));
    operands[2] = draw_constant(draw, TENON_SHAPE(gates * units, units));
    operands[3] = maybe_vector(draw, gates * units);
    operands[4] = maybe_input(draw, TENON_SHAPE(batch, units));
    operands[6] = gates > 1 ? maybe_vector(draw, gates * units) : NULL;
    tenon_attr reverse = TENON_INTS(REVERSE, pick(draw, 0, 1));
    if (gates == 1)
        emit_recurrent(draw, TENON_OP_RNN, operands, 5, TENON_WITH(reverse, TENON_INTS(ACTIVATIONS, other)));
    else
        emit_recurrent(draw, TENON_OP_GRU, operands, 7,
                       TENON_WITH(reverse, TENON_INTS(RESET_AFTER, pick(draw, 0, 1)),
                                  TENON_INTS(ACTIVATIONS, TENON_ACTIVATION_SIGMOID, other)));
}

static void compare_types(graph_fn *build, int cases)
{
    compare((struct comparison){build, TENON_TYPE_FLOAT32, .cases = 2 * cases});
    compare((struct comparison){build, TENON_TYPE_INT8, cases, .steps = 1});
    compare((struct comparison){build, TENON_TYPE_UINT8, cases / 2, .steps = 1});
    compare((struct comparison){build, TENON_TYPE_INT8, cases / 2, .exact = true});
    compare((struct comparison){build, TENON_TYPE_UINT8, cases / 2, .exact = true});
    compare((struct comparison){build, TENON_TYPE_INT16, cases / 4, .steps = 2});
}

TEST(convolutions_match)
{
    compare_types(any_conv, 12);
}

TEST(pointwise_convolutions_match)
{
    compare_types(pointwise, 8);
}

TEST(products_that_skip_zeros_match)
{
    compare((struct comparison){rectified, TENON_TYPE_FLOAT32, .cases = 8});
    compare((struct comparison){rectified, TENON_TYPE_FLOAT32, .cases = 3, .poisoned = true});
}

TEST(a_few_large_weights_do_not_saturate)
{
    compare((struct comparison){few_large_weights, TENON_TYPE_INT8, .cases = 6, .exact = true});
    compare((struct comparison){few_large_weights, TENON_TYPE_UINT8, .cases = 6, .exact = true});
}

TEST(winograd_matches)
{
    compare((struct comparison){three_by_three, TENON_TYPE_FLOAT32, .cases = 12});
    compare((struct comparison){wide_three_by_three, TENON_TYPE_FLOAT32, .cases = 1});
}

/* One to three layers along a row or a column, in batches, and long enough to be chained or too short to
 * tile. */
static void along_a_line(struct draw *draw)
{
    bool is_upright = pick(draw, 0, 1), is_long = !pick(draw, 0, 3);
    int32_t length = is_long ? pick(draw, 500, 700) : pick(draw, 40, 130), images = pick(draw, 1, 2);
    const tenon_tensor *x = draw_input(
        draw, TENON_SHAPE(images, is_upright ? length : 1, is_upright ? 1 : length, pick(draw, 16, 21)));
    for (int32_t layers = is_long ? 3 : 1; layers > 0; layers--) {
        int32_t taps = pick(draw, 3, is_long ? 7 : 12), dilation = pick(draw, 0, 1) ? 1 : pick(draw, 2, 3);
        int32_t outputs = pick(draw, 16, is_long ? 20 : 70), pads[4] = {0};
        pads[!is_upright] = pick(draw, 0, 14);
        pads[2 + !is_upright] = pick(draw, 0, 14);
        REQUIRE(x);
        struct weights w = draw_weights(
            draw, x, TENON_SHAPE(outputs, is_upright ? taps : 1, is_upright ? 1 : taps, x->shape.dims[3]), 0);
        x = tenon_emit(
            draw->at, TENON_OP_CONV, TENON_INPUTS(x, w.weights, w.bias),
            TENON_WITH(tenon_make_attr(TENON_ATTR_PADS, pads, 4), TENON_INTS(DILATIONS, dilation, dilation)));
        /* The tolerance follows the largest result, which a clamp would leave far below the sums. */
        if (layers > 1)
            x = tenon_emit(draw->at, TENON_OP_MUL, TENON_INPUTS(x, tenon_float_scalar(draw->at->call, 0.2f)),
                           TENON_PLAIN);
    }
    rig_output(draw->at, add_followers(draw, x));
}

TEST(winograd_along_a_line_matches)
{
    compare((struct comparison){along_a_line, TENON_TYPE_FLOAT32, .cases = 12});
    compare((struct comparison){along_a_line, TENON_TYPE_FLOAT32, .cases = 5, .poisoned = true});
}

static void short_rows(struct draw *draw)
{
    int32_t taps = pick(draw, 1, 4), images = pick(draw, 2, 60), width = pick(draw, taps, 7);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(images, 1, width, pick(draw, 1, 20)));
    struct window window = {1, taps, pick(draw, 1, 2), 1, 1};
    rig_output(draw->at,
               add_followers(draw, convolve(draw, TENON_OP_CONV, x, pick(draw, 1, 40), window, true)));
}

TEST(a_batch_of_short_rows_matches)
{
    compare_types(short_rows, 4);
}

static void few_queries(struct draw *draw)
{
    int32_t queries = pick(draw, 1, 3), keys = pick(draw, 1, 50), depth = pick(draw, 1, 40);
    const tenon_tensor *q = draw_input(draw, TENON_SHAPE(3, queries, depth));
    const tenon_tensor *k = draw_input(draw, TENON_SHAPE(1, keys, depth));
    const tenon_tensor *v = draw_input(draw, TENON_SHAPE(3, keys, pick(draw, 1, 90)));
    const tenon_tensor *mask = NULL;
    void *data;
    if (pick(draw, 0, 3)) {
        int32_t rows = pick(draw, 0, 1) ? queries : 1, columns = pick(draw, 0, 2) ? keys : 1;
        mask = tenon_create_constant(draw->at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(3, rows, columns),
                                     NULL, &data);
        REQUIRE(mask);
        /* The first query sees no key. */
        for (int32_t i = 0; i < 3 * rows * columns; i++)
            ((float *)data)[i] = i < columns || !pick(draw, 0, 3) ? -INFINITY : random_float(&draw->seed);
    }
    tenon_op op = pick(draw, 0, 1) ? TENON_OP_ATTENTION : TENON_OP_SAFE_ATTENTION;
    rig_output(draw->at,
               tenon_emit(draw->at, op, TENON_INPUTS(q, k, v, mask), TENON_WITH(TENON_FLOATS(SCALE, 0.7f))));
}

TEST(attention_for_a_few_queries_matches)
{
    compare((struct comparison){few_queries, TENON_TYPE_FLOAT32, .cases = 10});
    compare((struct comparison){few_queries, TENON_TYPE_FLOAT32, .cases = 5, .poisoned = true});
}

/* Weights with zeros, and with values that the rounding of Winograd's transform would lose. */
static const tenon_tensor *draw_awkward_weights(struct draw *draw, tenon_shape shape, float **values)
{
    void *data;
    const tenon_tensor *weights =
        tenon_create_constant(draw->at->call, NULL, TENON_TYPE_FLOAT32, shape, NULL, &data);
    REQUIRE(weights);
    *values = data;
    for (size_t i = 0; i < tenon_elements(weights); i++) {
        static const float sizes[] = {0, 1e-12f, 0.5f, 0.5f};
        float size = sizes[pick(draw, 0, 3)];
        (*values)[i] = size * random_float(&draw->seed);
    }
    return weights;
}

static void awkward_three_by_three(struct draw *draw)
{
    bool is_wide = !pick(draw, 0, 7);
    int32_t inputs = is_wide ? 129 : pick(draw, 8, 20), outputs = is_wide ? 130 : pick(draw, 1, 80);
    float *values;
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(1, is_wide ? 3 : 9, 6, inputs));
    const tenon_tensor *w = draw_awkward_weights(draw, TENON_SHAPE(outputs, 3, 3, inputs), &values);
    rig_output(draw->at, add_followers(draw, tenon_emit(draw->at, TENON_OP_CONV, TENON_INPUTS(x, w),
                                                        TENON_WITH(TENON_INTS(PADS, 1, 1, 1, 1)))));
}

/* One value, near the largest that there is, in an input or in the weights. Every direct sum is finite. */
static void huge_three_by_three(struct draw *draw)
{
    const tenon_shape shape = TENON_SHAPE(1, 7, 9, 8);
    float *weights, *offsets;
    const tenon_tensor *w = draw_awkward_weights(draw, TENON_SHAPE(11, 3, 3, 8), &weights);
    const tenon_tensor *offset = draw_awkward_weights(draw, shape, &offsets);
    bool in_weights = !pick(draw, 0, 2);
    (in_weights ? weights : offsets)[pick(draw, 0, 7 * 9 * 8 - 1)] = in_weights ? 2e38f : -3e38f;
    const tenon_tensor *x =
        tenon_emit(draw->at, TENON_OP_ADD, TENON_INPUTS(draw_input(draw, shape), offset), TENON_PLAIN);
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_CONV, TENON_INPUTS(x, w),
                                    TENON_WITH(TENON_INTS(PADS, 1, 1, 1, 1))));
}

static void non_finite_weights(struct draw *draw)
{
    static const tenon_op ops[] = {TENON_OP_CONV, TENON_OP_CONV, TENON_OP_TRANSPOSE_CONV,
                                   TENON_OP_DEPTHWISE_CONV};
    tenon_op op = ops[pick(draw, 0, 3)];
    int32_t side = pick(draw, 0, 2) ? 3 : 1, stride = pick(draw, 0, 2) ? 1 : 2,
            outputs = 8 * pick(draw, 1, 2);
    int32_t pad = op != TENON_OP_TRANSPOSE_CONV;
    float *values;
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(1, 5, 6, 8));
    const tenon_tensor *w =
        draw_awkward_weights(draw,
                             op == TENON_OP_DEPTHWISE_CONV ? TENON_SHAPE(1, side, side, outputs)
                                                           : TENON_SHAPE(outputs, side, side, 8),
                             &values);
    rig_poison(values, tenon_elements(w), &draw->seed);
    rig_output(draw->at, tenon_emit(draw->at, op, TENON_INPUTS(x, w),
                                    TENON_WITH(TENON_INTS(PADS, pad, pad, pad, pad),
                                               TENON_INTS(STRIDES, stride, stride))));
}

static void non_finite_slopes(struct draw *draw)
{
    float *values;
    const tenon_tensor *slopes = draw_awkward_weights(draw, TENON_SHAPE(9), &values);
    rig_poison(values, 9, &draw->seed);
    const tenon_tensor *y = convolve(draw, TENON_OP_CONV, draw_input(draw, TENON_SHAPE(1, 4, 4, 3)), 9,
                                     (struct window){1, 1, 1, 1, 1}, true);
    rig_output(draw->at, pick(draw, 0, 1)
                             ? tenon_emit(draw->at, TENON_OP_PRELU, TENON_INPUTS(y, slopes), TENON_PLAIN)
                             : tenon_emit(draw->at, TENON_OP_LEAKY_RELU, TENON_INPUTS(y),
                                          TENON_WITH(TENON_FLOATS(ALPHA, INFINITY))));
}

static void unbounded_dynamic_range(struct draw *draw)
{
    int32_t depth = pick(draw, 64, 99), columns = pick(draw, 64, 99);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(9, depth));
    const tenon_tensor *weights = draw_byte_rows(draw, columns, depth, 0.2f);
    rig_output(draw->at, add_followers(draw, tenon_emit(draw->at, TENON_OP_FULLY_CONNECTED,
                                                        TENON_INPUTS(x, weights), TENON_PLAIN)));
}

TEST(nans_and_infinities_stay_in_their_windows)
{
    graph_fn *const graphs[] = {three_by_three, awkward_three_by_three,
                                any_conv,       depthwise,
                                transposed,     fully_connected,
                                branches,       matmul,
                                attention,      lstm,
                                gru_or_rnn};
    for (size_t i = 0; i < sizeof graphs / sizeof *graphs; i++)
        compare((struct comparison){graphs[i], TENON_TYPE_FLOAT32, i < 2 ? 8 : 3, .poisoned = true});
    compare((struct comparison){unbounded_dynamic_range, TENON_TYPE_FLOAT32, 4, .share = 0.02f,
                                .poisoned = true});
}

TEST(a_transform_that_overflows_leaves_results_finite)
{
    compare((struct comparison){huge_three_by_three, TENON_TYPE_FLOAT32, 8, .on_reference = true});
}

TEST(weights_that_are_not_finite_meet_no_padding)
{
    compare((struct comparison){non_finite_weights, TENON_TYPE_FLOAT32, 12, .on_reference = true});
    compare((struct comparison){non_finite_slopes, TENON_TYPE_FLOAT32, 4, .on_reference = true});
}

/* Scales in simple ratios that floats do not hold, so that many results are nearly ties. */
static void stated_rounding(struct draw *draw)
{
    static const tenon_op ops[] = {TENON_OP_CONV,
                                   TENON_OP_DEPTHWISE_CONV,
                                   TENON_OP_TRANSPOSE_CONV,
                                   TENON_OP_FULLY_CONNECTED,
                                   TENON_OP_MATMUL,
                                   TENON_OP_ADD,
                                   TENON_OP_SUB,
                                   TENON_OP_MUL,
                                   TENON_OP_AVERAGE_POOL,
                                   TENON_OP_REDUCE_MEAN,
                                   TENON_OP_QUANTIZE};
    tenon_op op = ops[pick(draw, 0, 10)];
    tenon_attr attrs[2] = {
        TENON_INTS(ROUNDING, pick(draw, 0, 2) ? TENON_ROUNDING_HALF_EVEN : TENON_ROUNDING_HALF_AWAY),
        op == TENON_OP_REDUCE_MEAN ? TENON_INTS(AXES, 3) : TENON_INTS(KERNEL, 2, 3)};
    const tenon_quant fine = {1, 0, &(float){0.1f}, NULL};
    const tenon_tensor *x = rig_input(draw->at, draw->type, TENON_SHAPE(1, 24, 24, 2), &fine), *other = NULL;
    bool is_product = false, is_mean = op == TENON_OP_AVERAGE_POOL || op == TENON_OP_REDUCE_MEAN;
    if (tenon_op_family(op) == TENON_FAMILY_BINARY) {
        other = rig_input(draw->at, draw->type, TENON_SHAPE(1, 24, 24, 2), &fine);
    } else if (!is_mean && op != TENON_OP_QUANTIZE) {
        tenon_shape shape = op == TENON_OP_DEPTHWISE_CONV                ? TENON_SHAPE(1, 2, 1, 2)
                            : tenon_op_family(op) == TENON_FAMILY_WINDOW ? TENON_SHAPE(2, 1, 1, 2)
                                                                         : TENON_SHAPE(2, 2);
        other = tenon_copy_constant(draw->at->call, NULL, TENON_TYPE_INT8, shape, &fine,
                                    (const int8_t[]){1, 3, -3, 1});
        is_product = true;
    }
    const tenon_quant coarse = {1, 0, &(float){is_product ? 0.06f : is_mean ? 0.1f : 0.6f}, NULL};
    rig_output(draw->at,
               tenon_emit_into(draw->at, tenon_new_tensor(draw->at->call, NULL, draw->type, &coarse), op,
                               (const tenon_tensor *[]){x, other}, other ? 2 : 1, attrs, is_mean ? 2 : 1));
}

/* As ONNX has it in pairs of quantize and dequantize nodes. */
static void floats_between_bytes(struct draw *draw)
{
    const tenon_quant fine = {1, 0, &(float){0.1f}, NULL}, coarse = {1, 0, &(float){0.6f}, NULL};
    const tenon_tensor *x = tenon_emit_into(
        draw->at, tenon_new_tensor(draw->at->call, NULL, TENON_TYPE_FLOAT32, NULL), TENON_OP_DEQUANTIZE,
        TENON_INPUTS(rig_input(draw->at, draw->type, TENON_SHAPE(1, 12, 12, 8), &fine)), TENON_PLAIN);
    float weights[8 * 3 * 3 * 8];
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++)
        weights[i] = (float)pick(draw, -1, 1);
    const tenon_tensor *w =
        tenon_copy_constant(draw->at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(8, 3, 3, 8), NULL, weights);
    x = tenon_emit(draw->at, TENON_OP_CONV, TENON_INPUTS(x, w), TENON_PLAIN);
    rig_output(draw->at,
               tenon_emit_into(draw->at, tenon_new_tensor(draw->at->call, NULL, draw->type, &coarse),
                               TENON_OP_QUANTIZE, TENON_INPUTS(x),
                               TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN))));
}

TEST(exact_holds_for_a_stated_rounding)
{
    compare(
        (struct comparison){floats_between_bytes, TENON_TYPE_INT8, 1, .exact = true, .on_reference = true});
    compare((struct comparison){stated_rounding, TENON_TYPE_INT8, 30, .exact = true, .on_reference = true});
    compare((struct comparison){stated_rounding, TENON_TYPE_INT16, 8, .exact = true, .on_reference = true});
}

TEST(depthwise_convolutions_match)
{
    compare_types(depthwise, 20);
}

TEST(transposed_convolutions_match)
{
    compare_types(transposed, 4);
}

TEST(fully_connected_layers_match)
{
    compare_types(fully_connected, 12);
    compare((struct comparison){tied_table, TENON_TYPE_FLOAT32, 4, .on_reference = true});
}

TEST(weights_in_halves_match)
{
    compare((struct comparison){half_weights, TENON_TYPE_FLOAT32, 12, .on_reference = true});
}

TEST(dynamic_range_layers_match)
{
    compare((struct comparison){dynamic_range, TENON_TYPE_FLOAT32, 6, .share = 0.02f});
}

TEST(joined_steps_match)
{
    compare((struct comparison){blocks, TENON_TYPE_FLOAT32, .cases = 6});
    compare((struct comparison){branches, TENON_TYPE_FLOAT32, .cases = 8});
}

TEST(chains_match)
{
    compare((struct comparison){chain, TENON_TYPE_FLOAT32, .cases = 8});
    compare((struct comparison){chain, TENON_TYPE_INT8, 4, .exact = true});
}

TEST(long_lines_match)
{
    compare((struct comparison){sound, TENON_TYPE_FLOAT32, .cases = 3});
    compare((struct comparison){sound, TENON_TYPE_INT8, 2, .steps = 1});
}

TEST(bytes_to_floats_match)
{
    compare((struct comparison){bytes_to_floats, TENON_TYPE_INT8, 20, .steps = 1});
}

TEST(matrix_products_match)
{
    compare((struct comparison){matmul, TENON_TYPE_FLOAT32, .cases = 12});
    compare((struct comparison){matmul, TENON_TYPE_INT8, 8, .steps = 1});
    compare((struct comparison){integer_matmul, TENON_TYPE_UINT8, .cases = 8});
    compare((struct comparison){integer_matmul, TENON_TYPE_INT8, .cases = 8});
    compare((struct comparison){scaled_integer_matmul, TENON_TYPE_FLOAT32, 16, .steps = -1});
}

TEST(attention_matches)
{
    compare((struct comparison){attention, TENON_TYPE_FLOAT32, .cases = 10});
}

TEST(recurrent_layers_match)
{
    compare((struct comparison){lstm, TENON_TYPE_FLOAT32, .cases = 10});
    compare((struct comparison){gru_or_rnn, TENON_TYPE_FLOAT32, .cases = 12});
    compare((struct comparison){integer_lstm, TENON_TYPE_INT8, 6, .steps = 2, .share = 0.01f});
}
