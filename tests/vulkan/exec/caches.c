/* A decoder's caches from run to run, and what new shapes cost. */
#include <limits.h>

#include "tests/vulkan/lower/sweep.h"

enum { ROWS, STARTS, PAST, LINE };
enum { RESULT, PRESENT };
enum { HEADS = 2, SIZE = 6, FIXED_LENGTH = 5 };

static void make_layer(sweep *w, int32_t length)
{
    tensor x = sweep_floats(w, TENON_SHAPE(2, 1, HEADS, SIZE));
    tensor starts = sweep_input(w, TENON_TYPE_INT32, TENON_SHAPE(2), 0, 0);
    tensor past = sweep_floats(w, TENON_SHAPE(2, HEADS, length, SIZE));
    tensor total = NULL;
    if (length == T) {
        total = tenon_emit_into(w->at, tenon_new_tensor(w->at->call, NULL, TENON_TYPE_INT64, NULL),
                                TENON_OP_SHAPE, &past, 1, TENON_WITH(TENON_INTS(AXES, 2)));
        total = NODE(w, ADD, TENON_INPUTS(total, TENON_VECTOR(w->at->call, 1)), TENON_PLAIN);
    }
    tensor present = NODE(w, CACHE_UPDATE, TENON_INPUTS(past, x, starts, total), TENON_PLAIN);
    OUTPUT(w, GROUPED_ATTENTION, TENON_INPUTS(x, present, present), TENON_PLAIN);
    rig_output(w->at, present);
}

static void make_growing(sweep *w)
{
    make_layer(w, T);
}

static void make_fixed(sweep *w)
{
    make_layer(w, FIXED_LENGTH);
}

/* A long line takes its product past the limit on loops. The products add up in a state. */
static void add_line(sweep *w)
{
    tenon_call *call = w->at->call;
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, "sum", TENON_TYPE_FLOAT32, TENON_SHAPE(1, 1), NULL);
    tensor line = sweep_floats(w, TENON_SHAPE(1, S));
    tensor sum = call->host->add_tensor(call, &spec, NULL);
    tensor product = NODE(w, MATMUL, TENON_INPUTS(line, line), TENON_WITH(TENON_INTS(TRANSPOSE_B, 1)));
    tensor next = NODE(w, ADD, TENON_INPUTS(sum, product), TENON_PLAIN);
    call->host->add_update(call, sum, next);
    OUTPUT(w, FULLY_CONNECTED, TENON_INPUTS(next, sweep_constant(w, TENON_TYPE_FLOAT32, TENON_SHAPE(200, 1))),
           TENON_PLAIN);
}

static void make_growing_with_line(sweep *w)
{
    make_growing(w);
    add_line(w);
}

static void make_fixed_with_line(sweep *w)
{
    make_fixed(w);
    add_line(w);
}

/* Vulkan, then the CPU. */
typedef struct pair {
    rig rigs[2];
    tenon_session *sessions[2];
    faulty_state *faulty;
    uint64_t seed;
} pair;

static void open_pair(pair *p, void (*make)(sweep *), board_kind board)
{
    p->faulty = reset_faults();
    p->faulty->board = board;
    p->seed = 3;
    bool grows = make == make_growing || make == make_growing_with_line;
    bool has_line = make == make_growing_with_line || make == make_fixed_with_line;
    open_vulkan(&p->rigs[0], RIG_SET(board ? "vulkan.device=0" : validation(), "runtime.backends=vulkan,cpu",
                                     has_line ? "runtime.fallback=allow" : "runtime.fallback=deny"));
    rig_open(&p->rigs[1], (rig_options){.plugins = "cpu"});
    for (int i = 0; i < 2; i++) {
        rig *r = &p->rigs[i];
        r->overrides = RIG_SET(grows ? "time_first=true" : "time_first=false");
        p->sessions[i] = sweep_session(r, &(sweep){.make = make});
        r->overrides = NULL;
        REQUIRE_OK(tenon_session_tie(p->sessions[i], PRESENT, PAST, &r->why), r->why);
    }
}

static void close_pair(pair *p)
{
    for (int i = 0; i < 2; i++) {
        REQUIRE_OK(tenon_session_release(p->sessions[i], &p->rigs[i].why), p->rigs[i].why);
        rig_close(&p->rigs[i]);
    }
    CHECK(p->faulty->live_objects == 0 && p->faulty->misuses == 0);
}

static void step_both(pair *p, int32_t first, int32_t second, tenon_status expected)
{
    for (int i = 0; i < 2; i++) {
        uint64_t seed = p->seed;
        rig_fill_random(tenon_session_input(p->sessions[i], ROWS), TENON_TYPE_FLOAT32,
                        (size_t)2 * HEADS * SIZE, &seed);
        const int32_t starts[] = {first, second};
        memcpy(tenon_session_input(p->sessions[i], STARTS), starts, sizeof starts);
        REQUIRE(tenon_session_run(p->sessions[i], &p->rigs[i].why) == expected);
    }
    p->seed++;
    if (expected == TENON_OK)
        compare_outputs(p->sessions[0], p->sessions[1], 1e-4F, 0);
}

static const board_kind boards[] = {BOARD_NONE, BOARD_V3DV, BOARD_DISCRETE};

TEST(a_cache_is_appended_to_in_place)
{
    for (size_t i = 0; i < sizeof boards / sizeof *boards; i++) {
        pair p;
        open_pair(&p, make_growing, boards[i]);
        int32_t length = 0;
        for (; length < 12; length++)
            step_both(&p, length, length, TENON_OK);
        CHECK(tenon_session_appends(p.sessions[0], 0));
        CHECK(tenon_session_output(p.sessions[0], PRESENT) == tenon_session_input(p.sessions[0], PAST));
        CHECK(p.faulty->largest_copy < (size_t)4 * 2 * HEADS * SIZE * sizeof(float));
        /* Past the end fails and changes nothing. Within the cache, the run is repeated out of place. */
        step_both(&p, length, length + 1, TENON_ERROR_DATA);
        step_both(&p, length, length, TENON_OK);
        step_both(&p, 3, length + 1, TENON_OK);
        close_pair(&p);
    }
}

TEST(a_cache_of_fixed_length_is_overwritten)
{
    for (size_t i = 0; i < sizeof boards / sizeof *boards; i++) {
        pair p;
        open_pair(&p, make_fixed, boards[i]);
        step_both(&p, 0, 1, TENON_OK);
        step_both(&p, 4, 2, TENON_OK);
        step_both(&p, 1, FIXED_LENGTH, TENON_ERROR_DATA);
        step_both(&p, 3, 1, TENON_OK);
        close_pair(&p);
    }
}

TEST(caches_and_state_pass_through_shapes_that_fall_back)
{
    static const int32_t lengths[] = {3, 250000, 7};
    for (int grows = 0; grows < 2; grows++) {
        pair p;
        open_pair(&p, grows ? make_growing_with_line : make_fixed_with_line, BOARD_DISCRETE);
        for (int32_t i = 0; i < 3; i++) {
            for (int j = 0; j < 2; j++) {
                rig *r = &p.rigs[j];
                REQUIRE_OK(tenon_session_set_input_shape(p.sessions[j], LINE, &TENON_SHAPE(1, lengths[i]),
                                                         NULL, &r->why),
                           r->why);
                ((float *)tenon_session_input(p.sessions[j], LINE))[lengths[i] - 1] = (float)i + 1;
            }
            step_both(&p, i, i, TENON_OK);
            CHECK((tenon_session_partition(p.sessions[0], 1) != NULL) == (lengths[i] > 7));
            CHECK(!grows || tenon_session_appends(p.sessions[0], 0));
        }
        CHECK(p.rigs[0].heard_count == 0);
        close_pair(&p);
    }
}

static void make_products(sweep *w)
{
    tensor x = sweep_floats(w, TENON_SHAPE(S, 8));
    x = NODE(w, FULLY_CONNECTED, TENON_INPUTS(x, sweep_constant(w, TENON_TYPE_FLOAT32, TENON_SHAPE(64, 8))),
             TENON_PLAIN);
    x = NODE(w, MATMUL, TENON_INPUTS(x, x), TENON_WITH(TENON_INTS(TRANSPOSE_B, 1)));
    OUTPUT(w, REDUCE_SUM, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 1)));
}

TEST(a_smaller_shape_builds_uploads_and_allocates_nothing)
{
    rig r;
    faulty_state *faulty = open_way(&r, WAY_PLAIN);
    sweep w = {.make = make_products};
    tenon_session *session = sweep_session(&r, &w);
    faulty->function = "vkCreateComputePipelines";
    faulty->countdown = INT_MAX;
    int copies = faulty->copies, allocations = 0, objects = 0;
    for (int32_t i = 0; i < 100; i++) {
        sweep_fill(&r, session, &w, (sizes){0, i ? i : 300, 0}, 1);
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
        allocations = i ? allocations : faulty->allocations;
        objects = i ? objects : faulty->live_objects;
    }
    CHECK(faulty->countdown == INT_MAX && faulty->copies == copies);
    CHECK(faulty->allocations == allocations && faulty->live_objects == objects);
    REQUIRE_OK(tenon_session_release(session, &r.why), r.why);
    rig_close(&r);
}

/* Each call that can fail does so in turn, while a session grows. */
TEST(a_session_survives_a_failed_reshape)
{
    rig r;
    faulty_state *faulty = open_way(&r, WAY_PLAIN);
    sweep w = {.make = make_products};
    tenon_session *session = sweep_session(&r, &w), *reference = sweep_session(&r, &w);
    sweep_fill(&r, reference, &w, (sizes){0, 9, 0}, 1);
    REQUIRE_OK(tenon_session_run(reference, &r.why), r.why);
    int failures = 0;
    for (bool has_failed = true; has_failed; failures++) {
        REQUIRE_OK(tenon_session_trim(session, &r.why), r.why);
        sweep_fill(&r, session, &w, (sizes){0, 9, 0}, 1);
        faulty->result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
        faulty->countdown = failures + 1;
        has_failed = tenon_session_reshape(session, &r.why) != TENON_OK;
        faulty->countdown = 0;
        sweep_fill(&r, session, &w, (sizes){0, 9, 0}, 1);
        REQUIRE_OK(tenon_session_reshape(session, &r.why), r.why);
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
        compare_outputs(session, reference, 0, 0);
    }
    CHECK(failures > 5);
    tenon_session_release(reference, NULL);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK(faulty->live_objects == 0);
}

/* The product of 1,000 rows takes 4 MB. */
TEST(shapes_past_the_memory_limit_fall_back_or_fail_and_smaller_ones_run_again)
{
    for (int falls_back = 0; falls_back < 2; falls_back++) {
        rig r, cpu;
        reset_faults();
        open_vulkan(&r,
                    RIG_SET("vulkan.memory_limit=3MiB", "vulkan.staging=4KiB", "runtime.backends=vulkan,cpu",
                            falls_back ? "runtime.fallback=allow" : "runtime.fallback=deny"));
        rig_open(&cpu, (rig_options){.plugins = "cpu"});
        sweep w = {.make = make_products};
        tenon_session *session = sweep_session(&r, &w), *reference = sweep_session(&cpu, &w);
        for (int32_t i = 0; i < 3; i++) {
            const sizes set = {0, i == 1 ? 1000 : 9, 0};
            bool fails = i == 1 && !falls_back;
            sweep_fill(&r, session, &w, set, 1);
            sweep_fill(&cpu, reference, &w, set, 1);
            REQUIRE(tenon_session_run(session, &r.why) == (fails ? TENON_ERROR_MEMORY : TENON_OK));
            if (fails)
                continue;
            REQUIRE_OK(tenon_session_run(reference, &cpu.why), cpu.why);
            compare_outputs(session, reference, 1e-4F, 0);
            CHECK(strcmp(tenon_session_partition(session, 0)->backend, i == 1 ? "cpu" : "vulkan") == 0);
        }
        tenon_session_release(reference, NULL);
        tenon_session_release(session, NULL);
        rig_close(&cpu);
        rig_close(&r);
    }
}
