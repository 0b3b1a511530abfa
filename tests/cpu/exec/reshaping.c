/* What a session's changes of shape cost in memory, and the shapes that one packing is hard put to serve. */
#include "tests/core/heap.h"
#include "tests/cpu/compare.h"

#define F32 TENON_TYPE_FLOAT32
#define FREE TENON_UNKNOWN

static const tenon_tensor *weights_of(const tenon_cursor *at, tenon_shape shape)
{
    uint64_t seed = tenon_shape_elements(&shape);
    return rig_random_constant(at, F32, shape, NULL, &seed);
}

static const tenon_tensor *conv(const tenon_cursor *at, const tenon_tensor *x, tenon_shape weights)
{
    return tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(x, weights_of(at, weights)),
                      TENON_WITH(TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER)));
}

/* Its wide inner tensors are stored whole only where they are too small or too flat for a chain. */
static void bottlenecks(const tenon_cursor *at, void *argument)
{
    (void)argument;
    const tenon_tensor *x = rig_input(at, F32, TENON_SHAPE(FREE, FREE, FREE, 2), NULL);
    for (int block = 0; block < 2; block++) {
        const tenon_tensor *wide = conv(at, x, TENON_SHAPE(24, 1, 1, 2));
        wide = tenon_emit(at, TENON_OP_DEPTHWISE_CONV,
                          TENON_INPUTS(wide, weights_of(at, TENON_SHAPE(1, 5, 3, 24))),
                          TENON_WITH(TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER)));
        x = tenon_emit(at, TENON_OP_ADD, TENON_INPUTS(x, conv(at, wide, TENON_SHAPE(2, 1, 1, 24))),
                       TENON_PLAIN);
    }
    x = tenon_emit(at, TENON_OP_TRANSPOSE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(PERMUTATION, 0, 2, 1, 3)));
    rig_output(at, tenon_emit(at, TENON_OP_SOFTMAX, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXIS, 1))));
}

static void run_zeros(rig *r, tenon_session *session, tenon_shape shape)
{
    REQUIRE_OK(tenon_session_set_input_shape(session, 0, &shape, NULL, &r->why), r->why);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
}

TEST(shapes_within_the_largest_allocate_nothing)
{
    for (int threaded = 0; threaded < 2; threaded++) {
        rig r;
        REQUIRE_OK(open_cpu(&r, RIG_SET(threaded ? "runtime.threads=3" : "runtime.threads=1",
                                        "cpu.cache=32KiB", "cpu.allocator=heap")),
                   r.why);
        tenon_session *session = rig_session(&r, bottlenecks, NULL);
        run_zeros(&r, session, TENON_SHAPE(2, 40, 100, 2));
        uint64_t seed = 5;
        unsigned long allocations = 0;
        for (int i = 0; i < 200; i++) {
            tenon_shape shape = TENON_SHAPE(random_between(&seed, 0, 2), 0, 0, 2);
            shape.dims[1] = random_between(&seed, 0, i % 2 ? 40 : 8);
            shape.dims[2] = random_between(&seed, i % 3 ? 0 : 90, 100);
            allocations -= heap_allocations + heap_frees;
            bool ran = tenon_session_set_input_shape(session, 0, &shape, NULL, &r.why) == TENON_OK &&
                       tenon_session_run(session, &r.why) == TENON_OK;
            allocations += heap_allocations + heap_frees;
            REQUIRE(ran);
        }
        CHECK(allocations == 0);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(a_memory_limit_is_not_spent_on_a_reserve)
{
    rig r;
    REQUIRE_OK(open_cpu(&r, RIG_SET("runtime.threads=1", "cpu.cache=512KiB", "cpu.memory_limit=512KiB")),
               r.why);
    tenon_session *session = rig_session(&r, bottlenecks, NULL);
    for (int32_t height = 32; height > 0; height /= 2)
        run_zeros(&r, session, TENON_SHAPE(1, height, 32, 2));
    tenon_session_release(session, NULL);
    rig_close(&r);
}

enum { WORDS = 4096, DEPTH = 136 }; /* the table is large enough to be released in parts */

static void tied_words(const tenon_cursor *at, void *argument)
{
    const tenon_tensor *table = weights_of(at, TENON_SHAPE(WORDS, DEPTH));
    const tenon_tensor *words =
        rig_input(at, TENON_TYPE_INT32, TENON_SHAPE(*(const int32_t *)argument), NULL);
    const tenon_tensor *x =
        tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(table, words), TENON_WITH(TENON_INTS(AXIS, 0)));
    rig_output(at, tenon_emit(at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, table), TENON_PLAIN));
}

TEST(a_table_that_is_the_output_layer_too_is_held_once)
{
    rig r;
    REQUIRE_OK(open_cpu(&r, NULL), r.why);
    for (int32_t length = FREE; length <= 1; length += 2) {
        tenon_session *session = rig_session(&r, tied_words, &length);
        *(int32_t *)tenon_session_input(session, 0) = WORDS;
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DATA);
        CHECK_CONTAINS(r.why.message, "index 4096 is out of range");
        tenon_memory_info memory = {.size = sizeof memory};
        tenon_session_memory(session, &memory);
        const size_t table_bytes = sizeof(float) * WORDS * DEPTH;
        CHECK(memory.weight_bytes > table_bytes && memory.weight_bytes < table_bytes + table_bytes / 10);
        tenon_session_release(session, NULL);
    }
    rig_close(&r);
}

/* A constant that is released while it is read: copied, or packed by rows or by columns. */
static void large_constant(const tenon_cursor *at, void *argument)
{
    int32_t way = *(const int32_t *)argument;
    void *data;
    const tenon_tensor *w = tenon_create_constant(
        at->call, NULL, F32, way == 2 ? TENON_SHAPE(DEPTH, WORDS) : TENON_SHAPE(WORDS, DEPTH), NULL, &data);
    REQUIRE(w);
    for (size_t i = 0; i < tenon_elements(w); i++)
        ((float *)data)[i] = 1;
    const tenon_tensor *x = rig_input(at, F32, TENON_SHAPE(FREE, DEPTH), NULL);
    x = tenon_emit(at, TENON_OP_EXP, TENON_INPUTS(x), TENON_PLAIN);
    if (way)
        x = tenon_emit(at, TENON_OP_MATMUL, TENON_INPUTS(x, w),
                       TENON_WITH(TENON_INTS(TRANSPOSE_B, way == 1)));
    else
        x = tenon_emit(at, TENON_OP_REDUCE_SUM,
                       TENON_INPUTS(tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(x, w), TENON_PLAIN)),
                       TENON_WITH(TENON_INTS(AXES, 1)));
    rig_output(at, x);
}

TEST(no_part_of_a_constant_is_released_before_it_is_read)
{
    rig r;
    REQUIRE_OK(open_cpu(&r, NULL), r.why);
    for (int32_t way = 0; way < 3; way++) {
        tenon_session *session = rig_session(&r, large_constant, &way);
        run_zeros(&r, session, TENON_SHAPE(1, DEPTH));
        const float *sums = tenon_session_output(session, 0);
        size_t wrong = 0;
        for (size_t i = 0; i < WORDS; i++)
            wrong += sums[i] != DEPTH;
        CHECK(wrong == 0);
        tenon_session_release(session, NULL);
    }
    rig_close(&r);
}

/* With no steps in time the first state is the last, and a window on no pixels gives its bias. */
static void on_nothing(const tenon_cursor *at, void *argument)
{
    (void)argument;
    const tenon_tensor *x = rig_input(at, F32, TENON_SHAPE(FREE, 1, 8), NULL);
    const tenon_tensor *bias = tenon_copy_constant(at->call, NULL, F32, TENON_SHAPE(8), NULL,
                                                   (const float[]){1, 2, 3, 4, 5, 6, 7, 8});
    const tenon_tensor *first =
        tenon_emit(at, TENON_OP_UNSQUEEZE, TENON_INPUTS(bias), TENON_WITH(TENON_INTS(AXES, 0)));
    const tenon_tensor *results[] = {tenon_new_tensor(at->call, NULL, F32, NULL),
                                     tenon_new_tensor(at->call, NULL, F32, NULL)};
    tenon_emit_node(
        at, TENON_OP_RNN,
        TENON_INPUTS(x, weights_of(at, TENON_SHAPE(8, 8)), weights_of(at, TENON_SHAPE(8, 8)), NULL, first),
        TENON_PLAIN, results, 2);
    rig_output(at, results[1]);
    for (int32_t axis = 0; axis < 2; axis++) {
        const tenon_tensor *image =
            tenon_emit(at, TENON_OP_UNSQUEEZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 0)));
        if (axis)
            image = tenon_emit(at, TENON_OP_TRANSPOSE, TENON_INPUTS(image),
                               TENON_WITH(TENON_INTS(PERMUTATION, 0, 2, 1, 3)));
        for (int32_t kind = 0; kind < 4; kind++) {
            static const tenon_op ops[] = {TENON_OP_CONV, TENON_OP_CONV, TENON_OP_DEPTHWISE_CONV,
                                           TENON_OP_TRANSPOSE_CONV};
            int32_t pad = kind < 3 ? 2 : 0;
            const tenon_tensor *w = weights_of(at, TENON_SHAPE(kind == 2 ? 1 : 8, kind ? 3 : 2, 3, 8));
            rig_output(at, tenon_emit(at, ops[kind], TENON_INPUTS(image, w, bias),
                                      TENON_WITH(TENON_INTS(PADS, pad, pad, pad, pad))));
        }
    }
}

TEST(an_empty_input_can_give_results)
{
    rig r;
    REQUIRE_OK(open_cpu(&r, NULL), r.why);
    tenon_session *session = rig_session(&r, on_nothing, NULL);
    rig_run_random(&r, session, 1);
    run_zeros(&r, session, TENON_SHAPE(0, 1, 8));
    for (uint32_t i = 0; i < 9; i++) {
        const float *values = tenon_session_output(session, i);
        size_t count = tenon_shape_elements(tenon_session_output_shape(session, i));
        CHECK(count >= 8);
        for (size_t j = 0; j < count; j++)
            CHECK(values[j] == (float)(j % 8 + 1));
    }
    tenon_session_release(session, NULL);
    rig_close(&r);
}
