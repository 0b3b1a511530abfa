/* Caches of a fixed length, which are updated where they lie. */
#include "tests/core/building.h"
#include "tests/core/heap.h"

enum { BATCH = 2, TIME = 512, GROUPS = 3, SIZE = 2, ROWS = 2, ELEMENTS = BATCH * TIME * GROUPS * SIZE };
enum { X, STARTS, PICK, PAST };
enum { ALL, PICKED, OLD, PRESENT };

typedef struct variant {
    int32_t axis, rows;
    bool is_state, in_segments, reads_old;
} variant;

/* The gather fails, after the update, if `pick` is not 0. */
static void build_update(const tenon_cursor *at, void *argument)
{
    const variant *v = argument;
    const tenon_shape shape =
        v->axis == 1 ? TENON_SHAPE(BATCH, TIME, GROUPS, SIZE) : TENON_SHAPE(BATCH, GROUPS, TIME, SIZE);
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(BATCH, v->rows, GROUPS, SIZE));
    operand starts = named_input(at, "starts", TENON_TYPE_INT32, TENON_SHAPE(BATCH));
    operand pick = named_input(at, "pick", TENON_TYPE_INT32, TENON_SHAPE(1));
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, "cache", TENON_TYPE_FLOAT32, shape, NULL);
    operand past = v->is_state ? at->call->host->add_tensor(at->call, &spec, NULL)
                               : named_input(at, "past", TENON_TYPE_FLOAT32, shape);
    operand present = tenon_emit(at, TENON_OP_CACHE_UPDATE, TENON_INPUTS(past, x, starts),
                                 TENON_WITH(TENON_INTS(TIME_AXIS, v->axis)));
    operand row = tenon_float_scalar(at->call, 1);
    if (v->in_segments) {
        operand is_true = APPLY(EQUAL, pick, pick);
        begin(at, "then");
        int32_t first = END(APPLY(NEG, x));
        begin(at, "else");
        x = choose(at, is_true, first, END(APPLY(ABS, x)));
    }
    named_output(at, "all", APPLY(NEG, present));
    named_output(at, "picked", APPLY(GATHER, x, pick));
    named_output(at, "old", APPLY(NEG, v->reads_old ? past : row));
    if (v->is_state)
        at->call->host->add_update(at->call, past, present);
    else
        named_output(at, "present", present);
}

static void write_rows(const variant *v, const float *rows, const int32_t *starts, float *cache)
{
    for (int32_t i = 0; i < BATCH * ROWS * GROUPS * SIZE; i++) {
        int32_t entry = i / (ROWS * GROUPS * SIZE), head = i / SIZE % GROUPS;
        int32_t time = starts[entry] + i / (GROUPS * SIZE) % ROWS;
        int32_t line = v->axis == 1 ? time * GROUPS + head : head * TIME + time;
        cache[(entry * TIME * GROUPS + line) * SIZE + i % SIZE] = rows[i];
    }
}

static bool is_negated(const float *given, const float *cache)
{
    for (int i = 0; i < ELEMENTS; i++)
        if (given[i] != -cache[i])
            return false;
    return true;
}

static void give_rows(rig *r, tenon_session *session, const int32_t *starts, int32_t pick, uint64_t *seed)
{
    const tenon_shape shape = TENON_SHAPE(BATCH, ROWS, GROUPS, SIZE);
    REQUIRE_OK(tenon_session_set_input_shape(session, X, &shape, NULL, &r->why), r->why);
    rig_fill_random(tenon_session_input(session, X), TENON_TYPE_FLOAT32, tenon_shape_elements(&shape), seed);
    memcpy(tenon_session_input(session, STARTS), starts, BATCH * sizeof *starts);
    *(int32_t *)tenon_session_input(session, PICK) = pick;
}

static void check_variant(int way, variant v)
{
    rig r;
    open_way(&r, way);
    tenon_session *session = rig_session(&r, build_update, &v);
    if (!v.is_state)
        REQUIRE_OK(tenon_session_tie(session, PRESENT, PAST, &r.why), r.why);
    static float cache[ELEMENTS];
    memset(cache, 0, sizeof cache);
    uint64_t seed = 1;
    for (int32_t turn = 0; turn < 8; turn++) {
        const int32_t starts[BATCH] = {turn, TIME - ROWS - turn / 2}, others[BATCH] = {turn / 2, TIME - ROWS};
        if (turn % 2) {
            give_rows(&r, session, others, 9, &seed);
            CHECK(tenon_session_run(session, NULL) == TENON_ERROR_DATA);
        }
        if (turn == 4)
            REQUIRE_OK(tenon_session_trim(session, &r.why), r.why);
        if (turn == 5) {
            tenon_session_reset(session);
            memset(cache, 0, sizeof cache);
        }
        give_rows(&r, session, starts, 0, &seed);
        const void *past = tenon_session_input(session, PAST);
        unsigned long before = heap_allocations;
        must_run(&r, session);
        CHECK(heap_allocations == before || v.rows == FREE);
        CHECK(!v.reads_old || is_negated(tenon_session_output(session, OLD), cache));
        write_rows(&v, tenon_session_input(session, X), starts, cache);
        CHECK(is_negated(tenon_session_output(session, ALL), cache));
        CHECK(v.is_state || way || (tenon_session_input(session, PAST) == past) == !v.reads_old);
    }
    tenon_memory_info info = {.size = sizeof info};
    tenon_session_memory(session, &info);
    CHECK(!v.is_state || way || v.reads_old || v.in_segments || info.arena_bytes < sizeof cache * 5 / 2);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_cache_of_fixed_length_is_updated_in_place_and_restored_after_a_failure)
{
    for (int i = 0; i < 32 * WAYS; i++)
        check_variant(i / 32, (variant){1 + (i & 1), i & 2 ? FREE : ROWS, i & 4, i & 8, i & 16});
}

static void build_first_rows(const tenon_cursor *at, void *unused)
{
    (void)unused;
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(1, 1, 1, 2));
    operand past = named_input(at, "past", TENON_TYPE_FLOAT32, TENON_SHAPE(1, 1, 0, 2));
    named_output(at, "y", APPLY(NEG, APPLY(CACHE_UPDATE, APPLY(NEG, past), x)));
}

/* Both lie at the start of the backend's own memory. */
TEST(an_empty_cache_is_not_taken_for_one_that_is_updated_in_place)
{
    rig r;
    open_way(&r, 0);
    tenon_session *session = rig_session(&r, build_first_rows, NULL);
    memcpy(tenon_session_input(session, 0), (float[]){1, 2}, 2 * sizeof(float));
    must_run(&r, session);
    CHECK(gives(session, 0, FLOAT_LIST(-1, -2)));
    tenon_session_release(session, NULL);
    rig_close(&r);
}
