/* Entry points that share a state, outputs that are tied to inputs, and settings and metadata of one model.
 */
#include "tests/core/building.h"
#include "tests/core/heap.h"

static void build_entries(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_host *host = at->call->host;
    operand state = new_state(at, 1);
    host->add_metadata(at->call, "alphabet", "abcdef", 3);
    host->begin_entry(at->call, "add");
    operand total =
        APPLY(ADD, state, sum_of(at, named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(FREE))));
    host->add_update(at->call, state, total);
    named_output(at, "total", total);

    host->begin_entry(at->call, "broken");
    begin(at, "body");
    APPLY(ADD, state, TENON_VECTOR(at->call, 1));
    CHECK(host->abandon_entry(at->call) == TENON_OK);

    host->begin_entry(at->call, "scale");
    named_output(at, "y", APPLY(MUL, named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(2)), state));
}

TEST(entry_points_share_the_state_and_keep_their_ports)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        tenon_session *session;
        open_way(&r, way);
        tenon_model *model = rig_load(&r, build_entries, NULL);
        CHECK(r.heard_count == 0 && tenon_model_find_entry(model, "scale") == 2 &&
              !tenon_model_entry(model, 3));
        CHECK(strcmp(tenon_graph_name(tenon_model_graph(model)), "add") == 0);
        const tenon_graph *scale = tenon_model_entry(model, 2);
        CHECK(tenon_graph_find_input(scale, "x") == 0);
        CHECK(tenon_graph_input_count(scale) == scale->input_count &&
              !tenon_graph_input(scale, scale->input_count));
        CHECK(tenon_graph_output_count(scale) == scale->output_count &&
              !tenon_graph_output(scale, scale->output_count));
        CHECK(tenon_port_quant(tenon_graph_input(scale, 0)) == &scale->inputs[0].tensor->quant);
        CHECK(tenon_graph_find_output(scale, "total") == TENON_NONE);
        CHECK(strcmp(tenon_model_find_metadata(model, "alphabet")->data, "abc") == 0 &&
              !tenon_model_find_metadata(model, "a"));
        REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
        feed(&r, session, 0, FLOAT_LIST(4, 6));
        must_run(&r, session);
        CHECK(tenon_session_select(session, 1, &r.why) == TENON_ERROR_MODEL && r.heard_count == 1);
        CHECK_CONTAINS(r.why.message, "entry point 'broken' cannot run: inputs 0 and 1 should have one type");
        CHECK(tenon_session_select(session, TENON_NONE, &r.why) == TENON_ERROR_ARGUMENT);
        REQUIRE_OK(tenon_session_select(session, 2, &r.why), r.why);
        feed(&r, session, 0, FLOAT_LIST(2, 3));
        must_run(&r, session);
        CHECK(gives(session, 0, FLOAT_LIST(22, 33)));
        REQUIRE_OK(tenon_session_select(session, 0, &r.why), r.why);
        REQUIRE_OK(tenon_session_trim(session, &r.why), r.why);
        must_run(&r, session);
        CHECK(gives(session, 0, FLOAT_LIST(21)));
        tenon_session_reset(session);
        feed(&r, session, 0, FLOAT_LIST(1, 1, 1));
        must_run(&r, session);
        CHECK(gives(session, 0, FLOAT_LIST(4)));
        tenon_session_release(session, NULL);
        tenon_model_release(model, NULL);
        rig_close(&r);
    }
}

/* present = concat(past, -x), or with a fixed past, past - x. It fails if `pick` is out of range. */
static void build_total(const tenon_cursor *at, void *length)
{
    tenon_shape shape = TENON_SHAPE(*(int32_t *)length);
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, "total", TENON_TYPE_FLOAT32, shape, NULL);
    operand total = at->call->host->add_tensor(at->call, &spec, NULL);
    operand next = APPLY(ADD, total, named_input(at, "x", TENON_TYPE_FLOAT32, shape));
    at->call->host->add_update(at->call, total, next);
    named_output(at, "y", next);
}

TEST(state_is_copied_to_a_model_that_was_loaded_again)
{
    rig r;
    open_way(&r, 0);
    tenon_session *first = rig_session(&r, build_total, &(int32_t){1});
    tenon_session *again = rig_session(&r, build_total, &(int32_t){1});
    tenon_session *wider = rig_session(&r, build_total, &(int32_t){2});
    feed(&r, first, 0, FLOAT_LIST(5));
    must_run(&r, first);
    REQUIRE_OK(tenon_session_copy_state(again, first, &r.why), r.why);
    feed(&r, again, 0, FLOAT_LIST(1));
    must_run(&r, again);
    must_run(&r, first);
    CHECK(gives(again, 0, FLOAT_LIST(6)) && gives(first, 0, FLOAT_LIST(10)));
    CHECK(tenon_session_copy_state(wider, first, &r.why) == TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r.why.message, "state 'total' is float32[2], but the other session's is float32[1]");
    tenon_session_release(first, NULL);
    tenon_session_release(again, NULL);
    tenon_session_release(wider, NULL);
    rig_close(&r);
}

static void build_cache(const tenon_cursor *at, void *length)
{
    operand x = named_input(at, "x", TENON_TYPE_FLOAT32, TENON_SHAPE(1));
    operand past = named_input(at, "past", TENON_TYPE_FLOAT32, TENON_SHAPE(*(int32_t *)length));
    operand pick = named_input(at, "pick", TENON_TYPE_INT32, TENON_SHAPE(1));
    operand present =
        *(int32_t *)length == FREE ? APPLY(CONCAT, past, APPLY(NEG, x)) : APPLY(ADD, past, APPLY(NEG, x));
    named_output(at, "present", present);
    named_output(at, "picked", APPLY(GATHER, present, pick));
}

TEST(a_tied_output_becomes_the_input_without_a_copy_and_only_after_a_good_run)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        open_way(&r, way);
        tenon_session *session = rig_session(&r, build_cache, &(int32_t){FREE});
        REQUIRE_OK(tenon_session_tie(session, 0, 1, &r.why), r.why);
        feed(&r, session, 1, NULL, 0);
        for (int round = 0; round < 2; round++) {
            for (int i = 1; i <= 4; i++) {
                feed(&r, session, 0, FLOAT_LIST((float)-i));
                *(int32_t *)tenon_session_input(session, 2) = 99;
                CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DATA);
                *(int32_t *)tenon_session_input(session, 2) = 0;
                must_run(&r, session);
                CHECK(tenon_session_input(session, 1) == tenon_session_output(session, 0));
                if (i == 2)
                    REQUIRE_OK(tenon_session_trim(session, &r.why), r.why);
            }
            CHECK(gives(session, 0, FLOAT_LIST(1, 2, 3, 4)));
            if (!round)
                tenon_session_reset(session);
        }
        REQUIRE_OK(tenon_session_tie(session, TENON_NONE, 1, &r.why), r.why);
        CHECK(gives(session, 0, FLOAT_LIST(1, 2, 3, 4)) &&
              tenon_session_input(session, 1) != tenon_session_output(session, 0));
        must_run(&r, session);
        must_run(&r, session);
        CHECK(gives(session, 0, FLOAT_LIST(1, 2, 3, 4, 4)));
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

static tenon_status load_with(rig *r, rig_builder *build, const char *const *overrides, tenon_model **model)
{
    r->overrides = overrides;
    tenon_status status = rig_try_load(r, build, &(int32_t){2}, model);
    r->overrides = NULL;
    return status;
}

TEST(a_models_settings_tie_its_ports_and_runs_then_allocate_nothing)
{
    for (int way = 0; way < WAYS; way++) {
        rig r;
        tenon_model *model;
        tenon_session *session;
        tenon_buffer *buffer;
        open_way(&r, way);
        REQUIRE_OK(load_with(&r, build_cache, RIG_SET("feedback = present->past "), &model), r.why);
        REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
        feed(&r, session, 0, FLOAT_LIST(1));
        unsigned long before = heap_allocations + heap_frees;
        for (int i = 0; i < 5; i++)
            must_run(&r, session);
        CHECK(heap_allocations + heap_frees == before && gives(session, 0, FLOAT_LIST(-5, -5)));
        tenon_session_reset(session);
        must_run(&r, session);
        CHECK(gives(session, 0, FLOAT_LIST(-1, -1)));
        REQUIRE_OK(tenon_buffer_allocate(r.runtime, NULL, 64, &buffer, &r.why), r.why);
        CHECK(tenon_session_bind_input(session, 1, buffer, &r.why) == TENON_ERROR_ARGUMENT);
        CHECK(tenon_session_tie(session, 1, 2, &r.why) == TENON_ERROR_ARGUMENT);
        CHECK_CONTAINS(r.why.message, "output 'picked' (float32[1]) cannot become input 'pick' (int32[1])");
        tenon_buffer_release(buffer, NULL);
        tenon_session_release(session, NULL);
        tenon_model_release(model, NULL);
        rig_close(&r);
    }
}

TEST(settings_for_one_model_apply_or_name_their_mistake)
{
    static const char *const mistakes[][2] = {
        {"feedback=present", "is not OUTPUT -> INPUT"},
        {"feedback=future -> past", "names no output of the model, which has present, picked"},
        {"feedback=present -> x", "cannot become input 'x'"},
        {"feedback=present -> past, present -> past", "twice"},
        {"entry=other", "no entry point 'other'"},
        {"backends=absent", "'absent' is not among the runtime's plugins"},
        {"plan=3", "plans"},
        {"path=x", "path"},
        {"cpu.isa=auto", "is not KEY=VALUE"},
    };
    rig r;
    tenon_model *model;
    open_way(&r, 0);
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        CHECK(load_with(&r, build_cache, RIG_SET(mistakes[i][0]), &model) == TENON_ERROR_CONFIG);
        CHECK_CONTAINS(r.why.message, mistakes[i][1]);
    }
    CHECK(load_with(&r, build_cache, RIG_SET("backends=a, ...", "fallback=deny"), &model) ==
          TENON_ERROR_FALLBACK);
    CHECK(load_with(&r, build_entries, RIG_SET("entry=broken"), &model) == TENON_ERROR_MODEL);
    REQUIRE_OK(load_with(&r, build_entries, RIG_SET("entry=scale"), &model), r.why);
    CHECK(strcmp(tenon_model_graph(model)->name, "scale") == 0 && tenon_model_find_entry(model, "add") == 1);
    tenon_model_release(model, NULL);
    rig_close(&r);
}

static void build_quantised(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_quant quant = {1, 0, (float[]){1}, (int32_t[]){-128}};
    named_output(at, "next", APPLY(ABS, rig_input(at, TENON_TYPE_INT8, TENON_SHAPE(2), &quant)));
}

TEST(a_tied_input_starts_as_a_reset_leaves_it)
{
    rig r;
    open_way(&r, 0);
    tenon_session *session = rig_session(&r, build_quantised, NULL);
    CHECK(*(int8_t *)tenon_session_input(session, 0) == -128);
    tenon_session_release(session, NULL);

    session = rig_session(&r, build_cache, &(int32_t){FREE});
    feed(&r, session, 1, NULL, 0);
    for (int i = 0; i < 2; i++) {
        REQUIRE_OK(tenon_session_tie(session, TENON_NONE, 1, &r.why), r.why);
        REQUIRE_OK(tenon_session_tie(session, 0, 1, &r.why), r.why);
        must_run(&r, session);
    }
    tenon_session_reset(session);
    CHECK(tenon_session_input_shape(session, 1)->dims[0] == 0);
    tenon_session_release(session, NULL);
    rig_close(&r);
}
