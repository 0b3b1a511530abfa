/* One session at many shapes, given or computed. */
#include <pthread.h>
#include <semaphore.h>

#include "tests/core/building.h"
#include "tests/core/heap.h"

static void set_rows(rig *r, tenon_session *session, int32_t rows)
{
    REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(rows, 4), NULL, &r->why), r->why);
}

static size_t own_bytes(const tenon_session *session)
{
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    return memory.arena_bytes + memory.scratch_bytes;
}

TEST(a_session_takes_any_shape_and_gives_memory_back)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        open_way(&r, way);
        tenon_session *session = rig_session(&r, build_chain, &(int32_t){FREE});
        CHECK(tenon_session_segment(session, 0)->kind ==
              (way ? TENON_SEGMENT_PER_SHAPE : TENON_SEGMENT_RESHAPED));
        static const int32_t sizes[] = {3, 0, 50000, 1, 7};
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            set_rows(&r, session, sizes[i]);
            check_chain(&r, session);
            CHECK(tenon_shape_equal(tenon_session_output_shape(session, 0), &TENON_SHAPE(sizes[i], 4)));
            CHECK(tenon_session_node(session, 0)->node->outputs[0]->shape.dims[0] == sizes[i]);
        }
        CHECK(own_bytes(session) > 1600000);
        REQUIRE_OK(tenon_session_trim(session, &r.why), r.why);
        CHECK(own_bytes(session) == 2 * sizeof(float[7][4]));
        CHECK(((const float *)tenon_session_output(session, 0))[0] == -2);
        check_chain(&r, session);
        CHECK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(2, 5), NULL, &r.why) ==
              TENON_ERROR_ARGUMENT);
        CHECK_CONTAINS(r.why.message, "expected float32[?,4], given float32[2,5]");
        check_chain(&r, session);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(reshaping_sizes_the_outputs_and_a_bound_buffer_limits_them)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        float x[5][4] = {{1}}, y[3][4];
        tenon_buffer *input, *output;
        open_way(&r, way);
        tenon_session *session = rig_session(&r, build_chain, &(int32_t){FREE});
        REQUIRE_OK(tenon_buffer_wrap(r.runtime, x, sizeof x, &input, &r.why), r.why);
        REQUIRE_OK(tenon_buffer_wrap(r.runtime, y, sizeof y, &output, &r.why), r.why);
        REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(3, 4), input, &r.why), r.why);
        REQUIRE_OK(tenon_session_reshape(session, &r.why), r.why);
        CHECK(tenon_session_graph(session)->outputs[0].tensor->bytes == sizeof y);
        REQUIRE_OK(tenon_session_bind_output(session, 0, output, &r.why), r.why);
        must_run(&r, session);
        CHECK(y[0][0] == -4 && y[2][3] == -8);
        CHECK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(6, 4), input, &r.why) ==
              TENON_ERROR_ARGUMENT);
        REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(5, 4), input, &r.why), r.why);
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_ARGUMENT);
        CHECK_CONTAINS(r.why.message, "needs 80 bytes, but its buffer has 48");
        REQUIRE_OK(tenon_session_bind_output(session, 0, NULL, &r.why), r.why);
        check_chain(&r, session);
        tenon_buffer_release(input, NULL);
        tenon_buffer_release(output, NULL);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

/* 0, 1, ... up to the sum of x, and then as many again, by the shape of those. */
static void build_range(const tenon_cursor *at, void *unused)
{
    (void)unused;
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(FREE));
    tenon_cursor named = {at->call, NULL, "lengths", "Range", 5};
    operand range =
        tenon_emit(&named, TENON_OP_RANGE, TENON_INPUTS(NUMBER(0), sum_of(at, x), NUMBER(1)), TENON_PLAIN);
    rig_output(at, APPLY(CONCAT, range, APPLY(EXPAND, sum_of(at, APPLY(NEG, x)), APPLY(SHAPE, range))));
    rig_output(at, APPLY(SHAPE, range));
}

TEST(a_size_may_follow_from_data_and_one_past_the_limits_fails_only_that_run)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        open_way(&r, way);
        tenon_session *session = rig_session(&r, build_range, NULL);
        for (int round = 0; round < 2; round++) {
            feed(&r, session, 0, FLOAT_LIST(1, 1));
            must_run(&r, session);
            CHECK(gives(session, 0, FLOAT_LIST(0, 1, -2, -2)) &&
                  *(const int64_t *)tenon_session_output(session, 1) == 2);
            feed(&r, session, 0, FLOAT_LIST(1e9F, 1));
            CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_LIMIT &&
                  strcmp(r.why.node, "lengths") == 0);
            feed(&r, session, 0, FLOAT_LIST(-1));
            must_run(&r, session);
            CHECK(gives(session, 0, NULL, 0));
        }
        CHECK(r.heard_count == 2);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(after_the_largest_shape_runs_at_random_shapes_leave_the_heap_alone)
{
    enum { MOST = 300 };
    static float ones[MOST];
    rig r;
    uint64_t seed = 3;
    for (int i = 0; i < MOST; i++)
        ones[i] = 1;
    open_way(&r, 0);
    tenon_session *session = rig_session(&r, build_range, NULL);
    feed(&r, session, 0, ones, MOST);
    must_run(&r, session);
    unsigned long before = heap_allocations + heap_frees, right = 0, runs = suite_count("runs", 5000);
    for (unsigned long i = 0; i < runs; i++) {
        tenon_shape shape = {1, {random_between(&seed, 0, MOST)}};
        right += !tenon_session_set_input(session, 0, TENON_TYPE_FLOAT32, &shape, ones, NULL) &&
                 !tenon_session_run(session, NULL) &&
                 tenon_session_output_shape(session, 0)->dims[0] == 2 * shape.dims[0];
    }
    CHECK(heap_allocations + heap_frees == before && right == runs);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static void build_named_twice(const tenon_cursor *at, void *unused)
{
    (void)unused;
    operand inputs[2];
    for (int i = 0; i < 2; i++) {
        tenon_tensor_spec spec =
            tenon_tensor_spec_of(TENON_TENSOR_INPUT, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(FREE), NULL);
        inputs[i] = at->call->host->add_tensor(at->call, &spec, NULL);
        at->call->host->add_input(at->call, NULL, inputs[i], (const char *[]){"length"});
    }
    at->call->host->size_input(at->call, inputs[1], &TENON_SHAPE(2), &TENON_SHAPE(3));
    rig_output(at, APPLY(CONCAT, inputs[0], inputs[1]));
}

TEST(dimensions_of_one_name_may_differ_but_not_pass_their_bounds)
{
    rig r;
    open_way(&r, 0);
    tenon_session *session = rig_session(&r, build_named_twice, NULL);
    CHECK(tenon_session_output_shape(session, 0)->dims[0] == 3);
    feed(&r, session, 1, FLOAT_LIST(1, 2, 3));
    must_run(&r, session);
    CHECK(gives(session, 0, FLOAT_LIST(0, 1, 2, 3)));
    CHECK(tenon_session_set_input_shape(session, 1, &TENON_SHAPE(4), NULL, &r.why) == TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r.why.message, "at most float32[3], given float32[4]");
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(as_many_plans_are_kept_as_the_settings_say)
{
    static const char *const settings[] = {"runtime.plans=0", "runtime.plans=1", "runtime.plans=2"};
    for (uint32_t kept = 0; kept < 3; kept++) {
        rig r;
        toys_reset();
        toys_open(&r, NULL, RIG_SET("runtime.backends=a", settings[kept]));
        tenon_session *session = rig_session(&r, build_chain, &(int32_t){FREE});
        for (int32_t i = 0; i < 9; i++) {
            set_rows(&r, session, 1 + i % 3);
            check_chain(&r, session);
        }
        CHECK(toys[0].compilations == (kept == 2 ? 3 : 9) && toys[0].packings == 2);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

static sem_t is_compiling, may_finish;

static void wait_in_compile(void)
{
    sem_post(&is_compiling);
    sem_wait(&may_finish);
}

static void *run_once(void *session)
{
    return tenon_session_run(session, NULL) == TENON_OK ? session : NULL;
}

TEST(a_session_with_a_kept_plan_does_not_wait_for_one_that_compiles)
{
    rig r;
    pthread_t thread;
    void *result;
    tenon_session *slow, *quick;
    toys_reset();
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    tenon_model *model = rig_load(&r, build_chain, &(int32_t){FREE});
    REQUIRE_OK(tenon_session_create(model, NULL, &slow, &r.why), r.why);
    sem_init(&is_compiling, 0, 0);
    sem_init(&may_finish, 0, 0);
    toys[0].during_compile = wait_in_compile;
    set_rows(&r, slow, 9);
    REQUIRE(pthread_create(&thread, NULL, run_once, slow) == 0);
    sem_wait(&is_compiling);
    REQUIRE_OK(tenon_session_create(model, NULL, &quick, &r.why), r.why);
    check_chain(&r, quick);
    tenon_session_release(quick, NULL);
    sem_post(&may_finish);
    CHECK(pthread_join(thread, &result) == 0 && result == slow);
    tenon_session_release(slow, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
}

static uint32_t shapes_seen;

static tenon_status count_shapes(void *self, tenon_call *call, const tenon_graph *graph)
{
    (void)self;
    shapes_seen += tenon_shape_is_known(&graph->outputs[0].tensor->shape);
    return call->host->add_output(call, "sum", graph->first->outputs[0]);
}

static tenon_status open_counter(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    tenon_pass pass = {.size = offsetof(tenon_pass, flags),
                       .stage = TENON_STAGE_SHAPES,
                       .name = "count",
                       .run = count_shapes};
    return call->host->register_pass(call, &pass);
}

static const tenon_plugin *counter_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin plugin = {sizeof plugin, TENON_ABI_VERSION, "counter", "1",
                                        .open = open_counter};
    return &plugin;
}

TEST(a_pass_that_is_not_optional_sees_each_set_of_shapes_and_may_add_an_output)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "cpu",
                               .builtins = &(tenon_builtin){"counter", counter_entry},
                               .builtin_count = 1});
    tenon_session *session = rig_session(&r, build_chain, &(int32_t){FREE});
    set_rows(&r, session, 3);
    check_chain(&r, session);
    CHECK(shapes_seen == 2 && tenon_session_graph(session)->output_count == 2);
    CHECK(gives(session, 1, FLOAT_LIST(1, 3, 5, 7, 5, 7, 9, 11, 9, 11, 13, 15)) &&
          !tenon_session_output(session, 2));
    tenon_session_release(session, NULL);
    rig_close(&r);
}

/* As many ones as the sum of 0, 1, ... up to the length of x. No data decides that. */
static void build_triangle(const tenon_cursor *at, void *unused)
{
    (void)unused;
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(FREE));
    operand range = APPLY(RANGE, TENON_VECTOR(at->call, 0), APPLY(SHAPE, x), TENON_VECTOR(at->call, 1));
    rig_output(at, APPLY(EXPAND, APPLY(NEG, sum_of(at, x)), sum_of(at, range)));
    rig_output(at, APPLY(ABS, range));
}

TEST(a_size_that_follows_from_shapes_alone_is_known_before_the_run)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        open_way(&r, way);
        tenon_session *session = rig_session(&r, build_triangle, NULL);
        for (int32_t length = 4; length < 1000; length *= 6) {
            REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(length), NULL, &r.why), r.why);
            REQUIRE_OK(tenon_session_reshape(session, &r.why), r.why);
            CHECK(tenon_session_output_shape(session, 0)->dims[0] == length * (length - 1) / 2);
            must_run(&r, session);
            CHECK(((const int64_t *)tenon_session_output(session, 1))[length - 1] == length - 1);
        }
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

static void build_pairs(const tenon_cursor *at, void *unused)
{
    (void)unused;
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(FREE));
    rig_output(at, APPLY(NEG, APPLY(RESHAPE, x, TENON_VECTOR(at->call, -1, 2))));
}

TEST(a_model_may_refuse_the_size_that_a_session_starts_with)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        open_way(&r, way);
        tenon_session *session = rig_session(&r, build_pairs, NULL);
        CHECK(r.heard_count == 0 && tenon_session_run(session, &r.why) == TENON_ERROR_MODEL &&
              r.heard_count == 1);
        feed(&r, session, 0, FLOAT_LIST(1, 2));
        must_run(&r, session);
        CHECK(gives(session, 0, FLOAT_LIST(-1, -2)));
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(ports_in_one_piece_of_memory_grow_only_up_to_each_other)
{
    rig r;
    float pool[6][4] = {{0}};
    tenon_buffer *whole, *end;
    open_way(&r, 0);
    tenon_session *session = rig_session(&r, build_chain, &(int32_t){FREE});
    REQUIRE_OK(tenon_buffer_wrap(r.runtime, pool, sizeof pool, &whole, &r.why), r.why);
    REQUIRE_OK(tenon_buffer_wrap(r.runtime, pool[2], sizeof(float[4][4]), &end, &r.why), r.why);
    REQUIRE_OK(tenon_session_bind_input(session, 0, whole, &r.why), r.why);
    REQUIRE_OK(tenon_session_bind_output(session, 0, end, &r.why), r.why);
    REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(2, 4), whole, &r.why), r.why);
    check_chain(&r, session);
    CHECK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(3, 4), whole, &r.why) ==
          TENON_ERROR_ARGUMENT);
    CHECK(tenon_session_set_input(session, 0, TENON_TYPE_FLOAT32, &TENON_SHAPE(3, 4), pool, &r.why) ==
          TENON_ERROR_ARGUMENT);
    check_chain(&r, session);
    tenon_buffer_release(whole, NULL);
    tenon_buffer_release(end, NULL);
    tenon_session_release(session, NULL);
    rig_close(&r);
}
