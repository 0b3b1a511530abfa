/* A decoder's caches from run to run, and what new shapes cost. */
#include <limits.h>

#include "tests/vulkan/lower/sweep.h"

enum { ROWS, STARTS, PAST };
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
    open_vulkan(&p->rigs[0], RIG_SET(board ? "vulkan.device=0" : validation()));
    rig_open(&p->rigs[1], (rig_options){.plugins = "cpu"});
    for (int i = 0; i < 2; i++) {
        rig *r = &p->rigs[i];
        r->overrides = RIG_SET(make == make_growing ? "time_first=true" : "time_first=false");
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
