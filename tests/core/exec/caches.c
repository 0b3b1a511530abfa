/* Caches that are turned time first, and appended to in place. */
#include <math.h>

#include "tests/core/building.h"
#include "tests/core/heap.h"

enum { BATCH = 2, GROUPS = 2, SIZE = 4, STEP = BATCH * GROUPS * SIZE, MOST_TOKENS = 64 };
enum { X, PICK, PAST_KEYS, PAST_VALUES, STARTS };
enum { Y, DIMS, KEYS, VALUES };

typedef enum variant { PLAIN, WITH_STARTS, NEGATES_VALUES, IN_SEGMENTS } variant;

static operand update(const tenon_cursor *at, operand past, operand rows, operand starts, operand length)
{
    return tenon_emit(at, TENON_OP_CACHE_UPDATE, TENON_INPUTS(past, rows, starts, length), TENON_PLAIN);
}

/* One layer of attention, in the file's layout. The gather fails, after the updates, if `pick` is not 0. */
static void build_layer(const tenon_cursor *at, void *argument)
{
    variant kind = *(const variant *)argument;
    const tenon_shape rows = TENON_SHAPE(BATCH, 1, GROUPS, SIZE),
                      cache = TENON_SHAPE(BATCH, GROUPS, FREE, kind == IN_SEGMENTS ? FREE : SIZE);
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, rows);
    operand pick = named_input(at, "pick", TENON_TYPE_INT32, TENON_SHAPE(1));
    operand past_keys = named_input(at, "past_keys", TENON_TYPE_FLOAT32, cache);
    operand past_values = named_input(at, "past_values", TENON_TYPE_FLOAT32, cache);
    operand starts = NULL, length = NULL;
    if (kind == WITH_STARTS) {
        starts = named_input(at, "starts", TENON_TYPE_INT32, TENON_SHAPE(BATCH));
        operand before = tenon_new_tensor(at->call, NULL, TENON_TYPE_INT64, NULL);
        tenon_emit_node(at, TENON_OP_SHAPE, &past_keys, 1, TENON_WITH(TENON_INTS(AXES, 2)), &before, 1);
        length = APPLY(ADD, before, TENON_VECTOR(at->call, 1));
    }
    operand keys = update(at, past_keys, x, starts, length);
    operand values = update(at, past_values, APPLY(NEG, x), starts, length);
    if (kind == IN_SEGMENTS) {
        operand is_true = APPLY(EQUAL, pick, pick);
        begin(at, "then");
        int32_t first = END(APPLY(NEG, x));
        begin(at, "else");
        x = choose(at, is_true, first, END(APPLY(ABS, x)));
    }
    operand y = APPLY(GROUPED_ATTENTION, x, keys, values);
    named_output(at, "y",
                 tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(y, pick), TENON_WITH(TENON_INTS(AXIS, 1))));
    operand dims = tenon_new_tensor(at->call, NULL, TENON_TYPE_INT32, NULL);
    tenon_emit_node(at, TENON_OP_SHAPE, &keys, 1, TENON_PLAIN, &dims, 1);
    named_output(at, "dims", dims);
    named_output(at, "keys", keys);
    named_output(at, "values", values);
    if (kind == NEGATES_VALUES)
        named_output(at, "negated", APPLY(NEG, values));
}

typedef struct pair {
    rig r;
    tenon_session *plain;  /* in the file's layout */
    tenon_session *turned; /* with the setting */
    uint64_t seed;
} pair;

/* The CPU, the CPU compiled for each shape, and the CPU without its flag. */
enum { APPENDING, PER_SHAPE, COPYING, BACKENDS };

static void toggle_appending(const pair *p)
{
    const tenon_plugin_info *each;
    for (uint32_t i = 0; (each = tenon_runtime_plugin(p->r.runtime, i)); i++)
        if (strcmp(each->name, "cpu") == 0)
            ((tenon_backend *)each->backend)->flags ^= TENON_BACKEND_APPENDS;
}

static void shape_pasts(pair *p, tenon_session *session, tenon_shape shape)
{
    for (uint32_t i = PAST_KEYS; i <= PAST_VALUES; i++)
        REQUIRE_OK(tenon_session_set_input_shape(session, i, &shape, NULL, &p->r.why), p->r.why);
}

static void tie_caches(pair *p, tenon_session *session)
{
    REQUIRE_OK(tenon_session_tie(session, KEYS, PAST_KEYS, &p->r.why), p->r.why);
    REQUIRE_OK(tenon_session_tie(session, VALUES, PAST_VALUES, &p->r.why), p->r.why);
}

static void open_pair(pair *p, int backend, variant kind, bool ties)
{
    open_way(&p->r, backend == PER_SHAPE);
    if (backend == COPYING)
        toggle_appending(p);
    p->seed = 1;
    p->plain = rig_session(&p->r, build_layer, &kind);
    p->r.overrides = RIG_SET("time_first=true");
    p->turned = rig_session(&p->r, build_layer, &kind);
    p->r.overrides = NULL;
    shape_pasts(p, p->plain, TENON_SHAPE(BATCH, GROUPS, 0, SIZE));
    tie_caches(p, p->plain);
    if (ties)
        tie_caches(p, p->turned);
}

static void close_pair(pair *p)
{
    tenon_session_release(p->plain, NULL);
    tenon_session_release(p->turned, NULL);
    rig_close(&p->r);
}

static int32_t length_of(const tenon_session *turned)
{
    return tenon_session_input_shape(turned, PAST_KEYS)->dims[0];
}

static bool are_same_cache(const float *turned, const float *plain, int32_t length)
{
    for (int32_t i = 0; i < length * STEP; i++)
        if (turned[i] != plain[(i % STEP / SIZE * length + i / STEP) * SIZE + i % SIZE])
            return false;
    return true;
}

/* Gives both sessions one token, and compares all that they give. */
static void step_both(pair *p)
{
    rig_fill_random(tenon_session_input(p->plain, X), TENON_TYPE_FLOAT32, STEP, &p->seed);
    memcpy(tenon_session_input(p->turned, X), tenon_session_input(p->plain, X), STEP * sizeof(float));
    must_run(&p->r, p->plain);
    must_run(&p->r, p->turned);
    const float *wanted = tenon_session_output(p->plain, Y), *given = tenon_session_output(p->turned, Y);
    for (int i = 0; i < STEP; i++)
        CHECK(fabsf(wanted[i] - given[i]) < 1e-5F);
    int32_t length = tenon_session_output_shape(p->plain, KEYS)->dims[2];
    const int32_t dims[] = {BATCH, GROUPS, length, SIZE};
    CHECK(memcmp(tenon_session_output(p->turned, DIMS), dims, sizeof dims) == 0);
    for (uint32_t i = KEYS; i <= VALUES; i++) {
        REQUIRE(tenon_session_output_shape(p->turned, i)->dims[0] == length);
        CHECK(are_same_cache(tenon_session_output(p->turned, i), tenon_session_output(p->plain, i), length));
    }
}

static size_t port_bytes(const tenon_session *session)
{
    tenon_memory_info info = {.size = sizeof info};
    tenon_session_memory(session, &info);
    return info.arena_bytes;
}

TEST(the_setting_turns_and_lists_only_caches_that_can_be_turned)
{
    rig r;
    open_way(&r, 0);
    tenon_model *model = rig_load(&r, build_layer, &(variant){PLAIN});
    CHECK(!tenon_model_kv_cache(model, 0) &&
          tenon_model_graph(model)->inputs[PAST_KEYS].tensor->shape.dims[2] == FREE);
    tenon_model_release(model, NULL);
    r.overrides = RIG_SET("time_first=true");
    model = rig_load(&r, build_layer, &(variant){PLAIN});
    const tenon_kv_cache *cache = tenon_model_kv_cache(model, 1);
    REQUIRE(cache && !tenon_model_kv_cache(model, 2));
    CHECK(cache->input == PAST_VALUES && cache->output == VALUES && cache->axis == 2);
    const tenon_shape turned = TENON_SHAPE(FREE, BATCH, GROUPS, SIZE);
    CHECK(tenon_shape_equal(&tenon_model_graph(model)->outputs[VALUES].tensor->shape, &turned));
    tenon_model_release(model, NULL);
    model = rig_load(&r, build_layer, &(variant){NEGATES_VALUES});
    CHECK(!tenon_model_kv_cache(model, 0) &&
          tenon_model_graph(model)->inputs[PAST_KEYS].tensor->shape.dims[2] == FREE);
    tenon_model_release(model, NULL);
    rig_close(&r);
}

TEST(tied_caches_give_the_same_through_failures_trims_and_resets)
{
    for (int way = 0; way < 2 * BACKENDS; way++) {
        pair p;
        open_pair(&p, way / 2, way % 2 ? IN_SEGMENTS : PLAIN, true);
        for (int i = 0; i < 14; i++) {
            step_both(&p);
            CHECK(tenon_session_appends(p.turned, 0) == (way / 2 != COPYING));
            if (i % 3 == 0) {
                *(int32_t *)tenon_session_input(p.turned, PICK) = 5;
                CHECK(tenon_session_run(p.turned, NULL) == TENON_ERROR_DATA);
                *(int32_t *)tenon_session_input(p.turned, PICK) = 0;
            }
            if (i % 5 == 1)
                REQUIRE_OK(tenon_session_trim(p.turned, &p.r.why), p.r.why);
            if (i == 4) {
                tenon_session_set_deadline(p.turned, 1);
                CHECK(tenon_session_run(p.turned, NULL) == TENON_ERROR_TIMEOUT);
                tenon_session_set_deadline(p.turned, 0);
            }
            if (i == 10) {
                tenon_session_reset(p.plain);
                tenon_session_reset(p.turned);
            }
        }
        REQUIRE_OK(tenon_session_tie(p.turned, TENON_NONE, PAST_KEYS, &p.r.why), p.r.why);
        CHECK(tenon_session_output(p.turned, KEYS) != tenon_session_input(p.turned, PAST_KEYS));
        CHECK(are_same_cache(tenon_session_output(p.turned, KEYS), tenon_session_output(p.plain, KEYS), 3));
        step_both(&p);
        CHECK(length_of(p.turned) == 3);
        close_pair(&p);
    }
}

/* As when a partition falls back to another backend. */
TEST(a_tied_cache_goes_on_when_its_backend_changes)
{
    pair p;
    open_pair(&p, APPENDING, PLAIN, true);
    for (int i = 0; i < 12; i++) {
        step_both(&p);
        CHECK(tenon_session_appends(p.turned, 1) == (i / 3 % 2 == 0));
        if (i % 3 == 2)
            toggle_appending(&p);
    }
    close_pair(&p);
}

TEST(a_cache_with_its_size_is_held_once_and_takes_no_heap_call)
{
    pair p;
    open_pair(&p, APPENDING, PLAIN, true);
    size_t empty = port_bytes(p.turned);
    shape_pasts(&p, p.turned, TENON_SHAPE(MOST_TOKENS, BATCH, GROUPS, SIZE));
    shape_pasts(&p, p.turned, TENON_SHAPE(MOST_TOKENS - 1, BATCH, GROUPS, SIZE));
    REQUIRE_OK(tenon_session_reshape(p.turned, &p.r.why), p.r.why);
    shape_pasts(&p, p.turned, TENON_SHAPE(0, BATCH, GROUPS, SIZE));
    const void *start = tenon_session_input(p.turned, PAST_KEYS);
    unsigned long before = heap_allocations;
    for (int i = 0; i < MOST_TOKENS; i++)
        must_run(&p.r, p.turned);
    CHECK(heap_allocations == before);
    CHECK(length_of(p.turned) == MOST_TOKENS && tenon_session_output(p.turned, KEYS) == start);
    const size_t cache_bytes = sizeof(float) * 2 * MOST_TOKENS * STEP;
    CHECK(port_bytes(p.turned) <= empty + cache_bytes);
    must_run(&p.r, p.turned);
    REQUIRE_OK(tenon_session_trim(p.turned, &p.r.why), p.r.why);
    CHECK(port_bytes(p.turned) <= empty + cache_bytes + sizeof(float) * 2 * STEP);
    close_pair(&p);
}

TEST(a_cache_survives_each_allocation_failing)
{
    pair p;
    open_pair(&p, APPENDING, PLAIN, true);
    for (unsigned long i = 1; i < 24; i++) {
        REQUIRE_OK(tenon_session_trim(p.turned, &p.r.why), p.r.why);
        memset(tenon_session_input(p.turned, X), 0, STEP * sizeof(float));
        memset(tenon_session_input(p.plain, X), 0, STEP * sizeof(float));
        heap_failing = heap_allocations + i;
        tenon_status status = tenon_session_run(p.turned, NULL);
        heap_failing = 0;
        CHECK(status == TENON_OK || status == TENON_ERROR_MEMORY);
        if (status == TENON_OK)
            must_run(&p.r, p.plain);
        step_both(&p);
    }
    close_pair(&p);
}

static void set_starts(pair *p, int32_t first, int32_t second)
{
    const int32_t starts[BATCH] = {first, second};
    memcpy(tenon_session_input(p->plain, STARTS), starts, sizeof starts);
    memcpy(tenon_session_input(p->turned, STARTS), starts, sizeof starts);
}

TEST(rows_within_a_tied_cache_go_to_separate_memory_unheard)
{
    pair p;
    open_pair(&p, APPENDING, WITH_STARTS, true);
    for (int32_t i = 0; i < 8; i++) {
        set_starts(&p, i, i < 4 ? i : i - 2);
        step_both(&p);
    }
    CHECK(p.r.heard_count == 0);
    close_pair(&p);
}

static tenon_status bind_caches(pair *p, tenon_buffer **buffers, int32_t length)
{
    const tenon_shape shape = TENON_SHAPE(length, BATCH, GROUPS, SIZE);
    for (uint32_t i = 0; i < 2; i++) {
        TENON_TRY(tenon_session_set_input_shape(p->turned, PAST_KEYS + i, &shape, buffers[i], &p->r.why));
        TENON_TRY(length ? TENON_OK : tenon_session_bind_output(p->turned, KEYS + i, buffers[i], &p->r.why));
    }
    return TENON_OK;
}

TEST(a_present_may_be_bound_where_its_past_starts)
{
    enum { ROOM = 4 };
    for (int backend = APPENDING; backend < BACKENDS; backend += COPYING) {
        pair p;
        open_pair(&p, backend, WITH_STARTS, false);
        float memory[2][ROOM * STEP] = {0}, kept[2][ROOM * STEP];
        tenon_buffer *buffers[2];
        for (int i = 0; i < 2; i++)
            REQUIRE(tenon_buffer_wrap(p.r.runtime, memory[i], sizeof memory[i], &buffers[i], NULL) ==
                    TENON_OK);
        REQUIRE_OK(bind_caches(&p, buffers, 0), p.r.why);
        CHECK(tenon_session_bind_output(p.turned, Y, buffers[0], NULL) == TENON_ERROR_ARGUMENT);
        CHECK(tenon_session_bind_output(p.turned, KEYS, buffers[1], NULL) == TENON_ERROR_ARGUMENT);
        if (backend == COPYING) {
            CHECK(tenon_session_run(p.turned, &p.r.why) == TENON_ERROR_UNSUPPORTED);
            CHECK_CONTAINS(p.r.why.message, "the backend cannot append");
        }
        for (int32_t i = 0; backend == APPENDING && i < ROOM; i++) {
            REQUIRE_OK(bind_caches(&p, buffers, i), p.r.why);
            memcpy(kept, memory, sizeof kept);
            set_starts(&p, i, i - 1);
            CHECK(tenon_session_run(p.turned, NULL) == TENON_ERROR_DATA);
            for (int j = 0; j < i * STEP; j++)
                CHECK(kept[0][j] == memory[0][j] && kept[1][j] == memory[1][j]);
            set_starts(&p, i, i);
            step_both(&p);
            CHECK(tenon_session_output(p.turned, KEYS) == memory[0]);
        }
        REQUIRE_OK(bind_caches(&p, buffers, ROOM), p.r.why);
        CHECK(tenon_session_run(p.turned, NULL) != TENON_OK);
        CHECK(bind_caches(&p, buffers, ROOM + 1) == TENON_ERROR_ARGUMENT);
        for (int i = 0; i < 2; i++)
            tenon_buffer_release(buffers[i], NULL);
        close_pair(&p);
    }
}
