/* The operators of language models. */
#include "tests/cpu/compare.h"

#define F32 TENON_TYPE_FLOAT32

static void *new_constant(struct draw *draw, tenon_type type, tenon_shape shape, const tenon_tensor **made)
{
    void *data;
    *made = tenon_create_constant(draw->at->call, NULL, type, shape, NULL, &data);
    REQUIRE(*made);
    return data;
}

static const tenon_tensor *draw_integers(struct draw *draw, int32_t count, int32_t least, int32_t most)
{
    const tenon_tensor *made;
    int32_t *values = new_constant(draw, TENON_TYPE_INT32, TENON_SHAPE(count), &made);
    for (int32_t i = 0; i < count; i++)
        values[i] = pick(draw, least, most);
    return made;
}

/* In every form that they can be packed in: equal, short, floats, and floats too far apart to be short. */
static const tenon_tensor *draw_scales(struct draw *draw, tenon_shape shape)
{
    int32_t kind = pick(draw, 0, 4);
    if (kind < 2)
        return rig_random_constant(draw->at, kind ? F32 : TENON_TYPE_FLOAT16, shape, NULL, &draw->seed);
    const tenon_tensor *made;
    float *values = new_constant(draw, F32, shape, &made);
    for (size_t i = 0; i < tenon_shape_elements(&shape); i++)
        values[i] = kind == 2 ? 0.3f : ldexpf((float)pick(draw, -9, 9), pick(draw, kind == 3 ? -20 : -60, 0));
    return made;
}

struct blocks {
    const tenon_tensor *weights, *scales, *zeros;
    int32_t rows, width, bits, block, is_signed;
};

static struct blocks draw_blocks(struct draw *draw)
{
    static const int32_t sizes[] = {16, 32, 32, 48, 64, 128, 1001};
    struct blocks made = {0};
    made.rows = pick(draw, 1, 80);
    made.width = pick(draw, 0, 1) ? pick(draw, 1, 200) : 32 * pick(draw, 1, 5);
    made.bits = pick(draw, 0, 2) ? 4 : 8;
    made.block = sizes[pick(draw, 0, 6)];
    made.is_signed = pick(draw, 0, 1);
    int32_t blocks = (made.width + made.block - 1) / made.block, zeros = pick(draw, 0, 3);
    int32_t bytes = ((pick(draw, 0, 1) ? made.width : blocks * made.block) * made.bits + 7) / 8;
    const tenon_shape shape = TENON_SHAPE(made.rows, blocks);
    uint8_t *packed = new_constant(draw, TENON_TYPE_UINT8, TENON_SHAPE(made.rows, bytes), &made.weights);
    for (int32_t i = 0; i < made.rows * bytes; i++)
        packed[i] = (uint8_t)pick(draw, 0, 255);
    made.scales = draw_scales(draw, shape);
    if (zeros == 1)
        made.zeros = rig_random_constant(draw->at, F32, shape, NULL, &draw->seed);
    if (zeros == 2) {
        uint8_t *values =
            new_constant(draw, made.is_signed ? TENON_TYPE_INT8 : TENON_TYPE_UINT8, shape, &made.zeros);
        for (int32_t i = 0; i < made.rows * blocks; i++)
            values[i] = (uint8_t)(pick(draw, 0, (1 << made.bits) - 1) - (made.is_signed << (made.bits - 1)));
    }
    return made;
}

#define FORMAT_OF(b)                                                                                         \
    TENON_INTS(BITS, (b)->bits), TENON_INTS(BLOCK, (b)->block), TENON_INTS(SIGNED, (b)->is_signed)

static const tenon_tensor *multiply(struct draw *draw, const tenon_tensor *x, const struct blocks *by,
                                    bool rounds)
{
    tenon_type type = pick(draw, 0, 3) ? F32 : TENON_TYPE_FLOAT16;
    const tenon_tensor *bias = NULL;
    if (pick(draw, 0, 1))
        bias = rig_random_constant(draw->at, type, TENON_SHAPE(by->rows), NULL, &draw->seed);
    return tenon_emit(draw->at, TENON_OP_BLOCK_MATMUL,
                      TENON_INPUTS(x, by->weights, by->scales, by->zeros, bias),
                      TENON_WITH(FORMAT_OF(by), TENON_INTS(ROUND_INPUTS, rounds)));
}

static const tenon_tensor *draw_tokens(struct draw *draw, int32_t width)
{
    int32_t count = pick(draw, 0, 1)   ? pick(draw, 1, 3)
                    : pick(draw, 0, 3) ? pick(draw, 4, 20)
                                       : pick(draw, 60, 75);
    return draw_input(draw, TENON_SHAPE(1, count, width));
}

static void float_product(struct draw *draw)
{
    const struct blocks blocks = draw_blocks(draw);
    rig_output(draw->at, multiply(draw, draw_tokens(draw, blocks.width), &blocks, false));
}

/* The tolerance is a share of the largest result, so there must be a fair number of those. */
static void rounded_product(struct draw *draw)
{
    struct blocks blocks;
    do
        blocks = draw_blocks(draw);
    while (blocks.rows < 30);
    rig_output(draw->at, multiply(draw, draw_tokens(draw, blocks.width), &blocks, true));
}

TEST(products_in_blocks_match)
{
    compare((struct comparison){float_product, F32, .cases = 20});
    compare((struct comparison){float_product, F32, .cases = 5, .poisoned = true});
    compare((struct comparison){rounded_product, F32, .cases = 20, .share = 0.03f});
    compare((struct comparison){rounded_product, F32, .cases = 3, .exact = true});
}

/* Inputs of -1, 0 and 1 round without error, to the largest magnitude, at which sums would overflow first. */
static void product_of_signs(struct draw *draw)
{
    struct blocks blocks = draw_blocks(draw);
    blocks.scales =
        rig_random_constant(draw->at, TENON_TYPE_FLOAT16, blocks.scales->shape, NULL, &draw->seed);
    const tenon_tensor *x = draw_tokens(draw, blocks.width);
    if (pick(draw, 0, 2) == 0) {
        int extreme = blocks.is_signed ? (blocks.bits == 4 ? 0x77 : 0x80) : 0xff;
        size_t bytes = blocks.weights->bytes;
        memset(new_constant(draw, TENON_TYPE_UINT8, blocks.weights->shape, &blocks.weights), extreme, bytes);
        x = tenon_emit(draw->at, TENON_OP_ABS, TENON_INPUTS(x), TENON_PLAIN);
    }
    x = tenon_emit(draw->at, TENON_OP_SIGN, TENON_INPUTS(x), TENON_PLAIN);
    rig_output(draw->at, multiply(draw, x, &blocks, true));
}

TEST(integer_sums_in_blocks_are_exact)
{
    compare((struct comparison){product_of_signs, F32, .cases = 20, .on_reference = true});
}

/* Times 0, a finite result is 0 and any other NaN. */
static void finiteness_of_product(struct draw *draw)
{
    const struct blocks blocks = draw_blocks(draw);
    const tenon_tensor *zero, *y = multiply(draw, draw_tokens(draw, blocks.width), &blocks, true);
    *(float *)new_constant(draw, F32, TENON_SHAPE(1), &zero) = 0;
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_MUL, TENON_INPUTS(y, zero), TENON_PLAIN));
}

TEST(rounding_in_blocks_hides_no_nan_or_infinity)
{
    compare((struct comparison){finiteness_of_product, F32, .cases = 8, .poisoned = true});
}

static void gather_rows(struct draw *draw, const struct blocks *blocks)
{
    const tenon_tensor *indices = draw_integers(draw, 9, -blocks->rows, blocks->rows - 1);
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_BLOCK_GATHER,
                                    TENON_INPUTS(indices, blocks->weights, blocks->scales, blocks->zeros),
                                    TENON_WITH(FORMAT_OF(blocks), TENON_INTS(WIDTH, blocks->width))));
}

static void tied_blocks(struct draw *draw)
{
    const struct blocks blocks = draw_blocks(draw);
    gather_rows(draw, &blocks);
    rig_output(draw->at, multiply(draw, draw_tokens(draw, blocks.width), &blocks, false));
}

TEST(rows_gathered_from_packed_blocks_match)
{
    compare((struct comparison){tied_blocks, F32, .cases = 12});
}

enum { TABLE_ROWS = 4096, TABLE_WIDTH = 1024, TABLE_BYTES = TABLE_ROWS * TABLE_WIDTH / 2 };

/* It is large enough to be released while it is packed. Every weight is 3 in the even rows, and -2 in the odd
 * ones, times a scale of 1 or 2. */
static void build_large_table(const tenon_cursor *at, void *argument)
{
    (void)argument;
    struct draw draw = {at, 1, F32};
    struct blocks table = {.rows = TABLE_ROWS, .width = TABLE_WIDTH, .bits = 4, .block = 32};
    char *bytes =
        new_constant(&draw, TENON_TYPE_UINT8, TENON_SHAPE(TABLE_ROWS, TABLE_WIDTH / 2), &table.weights);
    float *scales = new_constant(&draw, F32, TENON_SHAPE(TABLE_ROWS, TABLE_WIDTH / 32), &table.scales);
    for (size_t row = 0; row < TABLE_ROWS; row++)
        memset(bytes + row * TABLE_WIDTH / 2, row % 2 ? 0x66 : 0xbb, TABLE_WIDTH / 2);
    for (size_t i = 0; i < TABLE_ROWS * TABLE_WIDTH / 32; i++)
        scales[i] = i % 2 ? 2 : 1;
    const tenon_tensor *index = rig_input(at, TENON_TYPE_INT32, TENON_SHAPE(1), NULL);
    const tenon_tensor *x =
        tenon_emit(at, TENON_OP_BLOCK_GATHER, TENON_INPUTS(index, table.weights, table.scales),
                   TENON_WITH(FORMAT_OF(&table), TENON_INTS(WIDTH, TABLE_WIDTH)));
    rig_output(at, tenon_emit(at, TENON_OP_BLOCK_MATMUL, TENON_INPUTS(x, table.weights, table.scales),
                              TENON_WITH(FORMAT_OF(&table))));
}

TEST(a_tied_table_in_blocks_is_held_once)
{
    rig r;
    REQUIRE_OK(open_cpu(&r, RIG_SET("runtime.threads=1")), r.why);
    tenon_session *session = rig_session(&r, build_large_table, NULL);
    int32_t index = 2;
    REQUIRE_OK(tenon_session_set_input(session, 0, TENON_TYPE_INT32, &TENON_SHAPE(1), &index, &r.why), r.why);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    const float *logits = tenon_session_output(session, 0);
    size_t wrong = 0;
    for (size_t row = 0; row < TABLE_ROWS; row++)
        wrong += logits[row] != (row % 2 ? -6.0f : 9.0f) * 2.5f * TABLE_WIDTH;
    CHECK(wrong == 0);
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    CHECK(memory.weight_bytes >= TABLE_BYTES && memory.weight_bytes < TABLE_BYTES * 1.15);
    index = TABLE_ROWS;
    REQUIRE_OK(tenon_session_set_input(session, 0, TENON_TYPE_INT32, &TENON_SHAPE(1), &index, &r.why), r.why);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DATA);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static const tenon_tensor *draw_cache(struct draw *draw, int32_t axis, tenon_type type, tenon_shape rows)
{
    tenon_shape shape = TENON_SHAPE(rows.dims[0], rows.dims[axis == 2 ? 2 : 0], rows.dims[2], rows.dims[3]);
    shape.dims[axis] = rows.dims[1];
    return rig_input(draw->at, type, shape, NULL);
}

static void attention_over_cache(struct draw *draw)
{
    int32_t batch = pick(draw, 0, 2) ? 1 : 2, heads = pick(draw, 1, 3), axis = pick(draw, 0, 2);
    int32_t queries = pick(draw, 0, 1) ? pick(draw, 1, 3) : pick(draw, 4, 25);
    int32_t all_heads = heads * (queries == 1 && !pick(draw, 0, 3) ? 34 : pick(draw, 1, 3));
    int32_t time = pick(draw, 1, queries > 3 ? 110 : 300), size = pick(draw, 0, 2) ? pick(draw, 1, 40) : 64;
    int32_t value_size = pick(draw, 0, 1) ? size : pick(draw, 1, 80), causal = pick(draw, 0, 3) > 0;
    int32_t look_back = pick(draw, 0, 2) ? 0 : pick(draw, 1, 60), cap = pick(draw, 0, 3) ? 0 : 2;
    int32_t key_batch = pick(draw, 1, batch), value_batch = pick(draw, 1, batch);
    int32_t key_time = pick(draw, 0, 5) ? time : 1;
    const tenon_tensor *q = draw_input(draw, TENON_SHAPE(batch, queries, all_heads, size));
    tenon_type type = pick(draw, 0, 2) ? F32 : TENON_TYPE_FLOAT16;
    const tenon_tensor *k = draw_cache(draw, axis, type, TENON_SHAPE(key_batch, key_time, heads, size));
    const tenon_tensor *v = draw_cache(draw, axis, type, TENON_SHAPE(value_batch, time, heads, value_size));
    const tenon_tensor *mask = NULL, *lengths = NULL;
    if (!pick(draw, 0, 2)) {
        tenon_shape shape = TENON_SHAPE(batch, all_heads, queries, time);
        for (int32_t i = 0; i < 4; i++)
            shape.dims[i] = pick(draw, 0, 2) ? shape.dims[i] : 1;
        float *values = new_constant(draw, F32, shape, &mask);
        /* The first query sees no key. */
        for (size_t i = 0; i < tenon_shape_elements(&shape); i++)
            values[i] =
                i < (size_t)shape.dims[3] || !pick(draw, 0, 3) ? -INFINITY : random_float(&draw->seed);
    }
    if (!pick(draw, 0, 2))
        lengths = draw_integers(draw, pick(draw, 1, batch), 0, time);
    rig_output(draw->at,
               tenon_emit(draw->at, TENON_OP_GROUPED_ATTENTION, TENON_INPUTS(q, k, v, mask, lengths),
                          TENON_WITH(TENON_FLOATS(SCALE, 0.7f), TENON_INTS(TIME_AXIS, axis),
                                     TENON_INTS(CAUSAL, causal), TENON_INTS(LOOK_BACK, look_back),
                                     TENON_FLOATS(SOFT_CAP, (float)cap))));
}

TEST(grouped_attention_matches)
{
    compare((struct comparison){attention_over_cache, F32, .cases = 20});
    compare((struct comparison){attention_over_cache, F32, .cases = 10, .poisoned = true});
}

static void rotate_and_append(struct draw *draw)
{
    int32_t batch = pick(draw, 1, 2), count = pick(draw, 1, 30), heads = pick(draw, 1, 4);
    int32_t pairs = pick(draw, 1, 40), size = 2 * pairs + (pick(draw, 0, 2) ? 0 : 3), axis = pick(draw, 0, 2);
    int32_t interleaved = pick(draw, 0, 1), time = pick(draw, 1, 40), entries = pick(draw, 1, batch);
    const tenon_tensor *x = draw_input(draw, TENON_SHAPE(batch, count, heads, size));
    const tenon_tensor *cosines = draw_input(draw, TENON_SHAPE(entries, count, pairs));
    const tenon_tensor *sines = draw_input(draw, TENON_SHAPE(entries, count, pairs));
    const tenon_tensor *cache = draw_cache(draw, axis, F32, TENON_SHAPE(batch, time, heads, size));
    const tenon_tensor *starts = time > count ? draw_integers(draw, entries, 0, time - count) : NULL;
    x = tenon_emit(draw->at, TENON_OP_ROTARY, TENON_INPUTS(x, cosines, sines),
                   TENON_WITH(TENON_INTS(INTERLEAVED, interleaved)));
    rig_output(draw->at, tenon_emit(draw->at, TENON_OP_CACHE_UPDATE, TENON_INPUTS(cache, x, starts),
                                    TENON_WITH(TENON_INTS(TIME_AXIS, axis))));
}

TEST(rotation_and_cache_updates_match)
{
    compare((struct comparison){rotate_and_append, F32, .cases = 10});
}
