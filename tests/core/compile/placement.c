/* Partitions, fallback, the weight cache, and the release of source bytes. */
#include <stdio.h>

#include "tests/core/toy.h"

static const char *placement_of(const tenon_session *session)
{
    static char text[64];
    text[0] = '\0';
    const tenon_partition_info *part;
    for (uint32_t i = 0; (part = tenon_session_partition(session, i)); i++)
        snprintf(text + strlen(text), 16, "%s%u", part->backend, part->partition->node_count);
    return text;
}

/* Loads the chain, checks its result and where it ran, and closes the rig. */
static void check_placement(rig *r, const char *wanted)
{
    tenon_session *session = rig_session(r, build_chain, NULL);
    check_chain(r, session);
    CHECK_CONTAINS(placement_of(session), wanted);
    tenon_session_release(session, NULL);
    rig_close(r);
}

TEST(allow_records_fallback_and_warn_also_reports_it)
{
    rig r;
    toys_reset();
    toys[0].takes = "add neg";
    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=allow"));
    tenon_session *session = rig_session(&r, build_chain, NULL);
    CHECK(!tenon_session_node(session, 0)->fallback && tenon_session_node(session, 1)->fallback);
    REQUIRE(tenon_session_note(session, 0));
    CHECK_CONTAINS(tenon_session_note(session, 0)->text, "1 node falls back to b (a: no kernel for mul)");
    tenon_session_release(session, NULL);
    check_placement(&r, "a1b1a1");
    CHECK(r.heard_count == 0);

    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b"));
    check_placement(&r, "a1b1a1");
    CHECK(r.heard_count == 1 && r.heard[0].severity == TENON_SEVERITY_WARNING && r.heard[0].node_index == 11);
}

TEST(deny_refuses_declined_nodes_failed_compiles_absent_plugins_and_stand_ins)
{
    const toy faults[] = {
        {.takes = "add neg"}, {.fails_in = "compile"}, {.fails_in = "open"}, {.stands_in = true}};
    const char *const causes[] = {"no kernel for mul", "broke in compile", "broke in open",
                                  "a simulator stands in"};
    for (size_t i = 0; i < 4; i++) {
        rig r;
        tenon_model *model;
        toys_reset();
        toys[0] = faults[i];
        toys[0].name = "a";
        toys_open(&r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=deny"));
        r.heard_count = 0;
        CHECK(rig_try_load(&r, build_chain, NULL, &model) != TENON_OK && !model && r.heard_count == 1);
        CHECK_CONTAINS(r.why.message, causes[i]);
        rig_close(&r);
    }
}

TEST(a_stand_in_warns_once)
{
    rig r;
    toys_reset();
    toys[0].stands_in = true;
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    check_placement(&r, "a3");
    CHECK(r.heard_count == 1 && r.heard[0].status == TENON_ERROR_FALLBACK);
}

TEST(passing_over_a_backend_for_custom_operators_is_no_fallback)
{
    rig r;
    toys_reset();
    toys[0] = (toy){.name = "a", .takes = "custom", .custom_only = true};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=deny"));
    check_placement(&r, "b3");
    CHECK(r.heard_count == 0);
}

TEST(a_backend_for_custom_operators_is_named_only_if_no_other_is)
{
    rig r;
    tenon_model *model;
    toys_reset();
    toys[0] = (toy){.name = "a", .takes = "custom", .custom_only = true};
    toys[1].takes = "add neg";
    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b,c"));
    tenon_session *session = rig_session(&r, build_chain, NULL);
    CHECK(!*tenon_session_node(session, 0)->declined);
    CHECK(r.heard_count == 1 &&
          strcmp(r.heard[0].message, "1 node falls back to c (b: no kernel for mul)") == 0);
    tenon_session_release(session, NULL);
    rig_close(&r);

    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    CHECK(rig_try_load(&r, build_chain, NULL, &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(r.why.message, "(a: no kernel for add)");
    rig_close(&r);
}

TEST(a_model_warns_once_for_all_its_partitions_and_shapes)
{
    rig r;
    int32_t rows = TENON_UNKNOWN;
    toys_reset();
    toys[0] = (toy){.name = "a", .takes = "mul", .stands_in = true};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b"));
    tenon_model *model = rig_load(&r, build_chain, &rows);
    for (int32_t i = 1; i < 4; i++) {
        tenon_session *session;
        REQUIRE_OK(tenon_session_create(model, &TENON_SHAPE(i, 4), &session, &r.why), r.why);
        REQUIRE(tenon_session_note(session, 1));
        CHECK_CONTAINS(tenon_session_note(session, 1)->text, "2 nodes fall back to b");
        tenon_session_release(session, NULL);
    }
    REQUIRE(r.heard_count == 2);
    CHECK_CONTAINS(r.heard[0].message, "a simulator stands in");
    CHECK_CONTAINS(r.heard[1].message, "2 nodes fall back to b (a: no kernel for add)");
    tenon_model_release(model, NULL);
    rig_close(&r);
}

TEST(a_declined_partition_is_no_fallback)
{
    for (int i = 0; i < 4; i++) {
        rig r;
        int32_t rows = i % 2 ? TENON_UNKNOWN : 1;
        toys_reset();
        toys[0].least_nodes = 4;
        toys[1].takes = "mul";
        toys_open(
            &r, NULL,
            RIG_SET("runtime.backends=a,b,c", i < 2 ? "runtime.fallback=deny" : "runtime.fallback=warn"));
        tenon_session *session = rig_session(&r, build_chain, &rows);
        check_chain(&r, session);
        CHECK_CONTAINS(placement_of(session), "c1b1c1");
        CHECK(!r.heard_count && !toys[0].compilations && !tenon_session_node(session, 0)->fallback);
        CHECK(strcmp(tenon_session_node(session, 1)->declined, "a: too small") == 0);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(a_declined_partition_joins_its_neighbours_or_stays_if_nobody_takes_it)
{
    static const struct {
        const char *a_takes, *b_takes, *a_fails_in;
        uint32_t a_least, b_least;
        const char *wanted;
    } rows[] = {
        {"add neg", NULL, NULL, 2, 3, "b3"},
        {"add mul", NULL, NULL, 2, 2, "a2c1"},
        {NULL, NULL, NULL, 4, 4, "c3"},
        {NULL, NULL, "compile", 1, 4, "c3"},
        {NULL, NULL, "wants_partition", 1, 3, "b3"},
        {NULL, "add mul", NULL, 4, 0, "a3"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        rig r;
        toys_reset();
        toys[0] = (toy){.name = "a",
                        .takes = rows[i].a_takes,
                        .fails_in = rows[i].a_fails_in,
                        .least_nodes = rows[i].a_least};
        toys[1].takes = toys[2].takes = rows[i].b_takes;
        toys[1].least_nodes = rows[i].b_least;
        toys[2].least_nodes = 9; /* the last is never asked */
        toys_open(&r, NULL, RIG_SET("runtime.backends=a,b,c", "runtime.fallback=allow"));
        tenon_session *session = rig_session(&r, build_chain, NULL);
        check_chain(&r, session);
        CHECK(strcmp(placement_of(session), rows[i].wanted) == 0);
        CHECK(!*tenon_session_node(session, 0)->declined == (rows[i].wanted[0] == 'a'));
        CHECK(r.heard_count == (rows[i].a_fails_in != NULL));
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(a_declined_open_partition_moves_whole_to_a_backend_that_reshapes)
{
    rig r;
    int32_t rows = TENON_UNKNOWN;
    toys_reset();
    toys[0] = (toy){.name = "a", .reshapes = true, .least_nodes = 4};
    toys_open(&r, "cpu", RIG_SET("runtime.backends=a,b,cpu", "runtime.fallback=deny"));
    tenon_session *session = rig_session(&r, build_chain, &rows);
    check_chain(&r, session);
    CHECK(tenon_session_segment(session, 0)->kind == TENON_SEGMENT_RESHAPED && !r.heard_count);
    CHECK(strcmp(placement_of(session), "cpu3") == 0);
    CHECK_CONTAINS(tenon_session_node(session, 2)->declined, "a: too small");
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static tenon_session *open_limited(rig *r, const char *backends, const char *fallback)
{
    toys_reset();
    toys[0] = (toy){.name = "a", .reshapes = true, .most_elements = 8};
    toys[1].custom_only = true;
    toys_open(r, "cpu", RIG_SET(backends, fallback));
    return rig_session(r, build_chain, &(int32_t){TENON_UNKNOWN});
}

static size_t weight_bytes(const tenon_session *session)
{
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    return memory.weight_bytes;
}

TEST(shapes_that_reshape_declines_get_a_plan_of_their_own)
{
    static const int32_t sizes[] = {2, 3, 1, 5, 3, 3, 0, 2};
    rig r;
    tenon_session *session = open_limited(&r, "runtime.backends=a,cpu", "runtime.fallback=warn");
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        bool fits = sizes[i] <= 2;
        REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(sizes[i], 4), NULL, &r.why), r.why);
        check_chain(&r, session);
        CHECK(strcmp(placement_of(session), fits ? "a3" : "a1cpu1a1") == 0);
        CHECK(tenon_session_segment(session, 0)->kind ==
              (fits ? TENON_SEGMENT_RESHAPED : TENON_SEGMENT_PER_SHAPE));
    }
    CHECK(toys[0].compilations == 1 + 2 * 2 && toys[0].packings == 2);
    CHECK(r.heard_count == 1 && r.heard[0].status == TENON_ERROR_FALLBACK);
    REQUIRE_OK(tenon_session_trim(session, &r.why), r.why);
    REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(3, 4), NULL, &r.why), r.why);
    check_chain(&r, session);
    CHECK(toys[0].compilations == 1 + 3 * 2);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(constants_are_kept_only_for_a_backend_that_could_take_declined_shapes)
{
    const char *const rows[][2] = {{"runtime.backends=a,cpu", "runtime.fallback=allow"},
                                   {"runtime.backends=a,cpu", "runtime.fallback=deny"},
                                   {"runtime.backends=a,b", "runtime.fallback=allow"}};
    size_t with_constants = 0;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        rig r;
        tenon_session *session = open_limited(&r, rows[i][0], rows[i][1]);
        with_constants = i ? with_constants : weight_bytes(session);
        CHECK(!i || weight_bytes(session) < with_constants);
        REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(3, 4), NULL, &r.why), r.why);
        CHECK(tenon_session_run(session, &r.why) == (i ? TENON_ERROR_UNSUPPORTED : TENON_OK));
        REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(2, 4), NULL, &r.why), r.why);
        check_chain(&r, session);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(nodes_go_to_the_next_backend_with_their_constants_when_the_first_fails)
{
    for (int i = 0; i < 2; i++) {
        rig r;
        toys_reset();
        toys[0] = (toy){.name = "a", .allocators = 1, .fails_in = i ? "compile" : "supports"};
        toys_open(&r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=allow"));
        tenon_model *model = rig_load(&r, build_chain, NULL);
        CHECK(r.heard_count == 1 && strcmp(r.heard[0].plugin, "a") == 0 && toys[0].live_blocks == 0);
        tenon_model_release(model, NULL);
        check_placement(&r, "b3");
    }
}

TEST(the_caller_gets_the_compile_error_if_nobody_else_takes_the_nodes)
{
    rig r;
    tenon_model *model;
    toys_reset();
    toys[0].fails_in = "compile";
    toys[1].takes = "neg";
    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b"));
    CHECK(rig_try_load(&r, build_chain, NULL, &model) == TENON_ERROR_DEVICE && r.heard_count == 1);
    CHECK_CONTAINS(r.why.message, "a broke in compile");
    rig_close(&r);
}

TEST(a_backend_that_cannot_prepare_or_bind_leaves_its_nodes_to_the_next)
{
    for (int i = 0; i < 4; i++) {
        rig r;
        toys_reset();
        toys[0] = (toy){.name = "a", .allocators = 1, .fails_in = i % 2 ? "bind" : "prepare"};
        toys[1].takes = "mul";
        toys_open(&r, NULL, RIG_SET("runtime.backends=a,b,c", "runtime.fallback=allow"));
        int32_t rows = i < 2 ? 1 : TENON_UNKNOWN;
        tenon_session *session = rig_session(&r, build_chain, &rows);
        CHECK(r.heard_count == 1 && strcmp(r.heard[0].plugin, "a") == 0 && toys[0].live_blocks == 0);
        CHECK_CONTAINS(placement_of(session), "c1b1c1");
        CHECK_CONTAINS(tenon_session_node(session, 0)->declined, toys[0].fails_in);
        check_chain(&r, session);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(every_operator_without_a_backend_is_listed)
{
    rig r;
    tenon_model *model;
    toys_reset();
    toys[0].takes = "mul";
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    CHECK(rig_try_load(&r, build_chain, NULL, &model) == TENON_ERROR_UNSUPPORTED && r.heard_count == 1);
    CHECK_CONTAINS(r.why.message, "PLUS, MINUS");
    CHECK_CONTAINS(r.why.message, "MINUS, first at node 12 of the file (a: no kernel for neg)");
    rig_close(&r);
}

TEST(many_shapes_share_one_packing_of_the_weights)
{
    rig r;
    int32_t rows = TENON_UNKNOWN;
    tenon_session *session;
    toys_reset();
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    tenon_model *model = rig_load(&r, build_chain, &rows);
    for (int32_t i = 0; i < 24; i++) {
        REQUIRE_OK(tenon_session_create(model, &TENON_SHAPE(i % 12, 4), &session, &r.why), r.why);
        CHECK(tenon_session_graph(session)->outputs[0].tensor->shape.dims[0] == i % 12);
        check_chain(&r, session);
        tenon_session_release(session, NULL);
    }
    CHECK(toys[0].packings == 2); /* one for each of the two constants */
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    CHECK(tenon_session_graph(session)->inputs[0].tensor->shape.dims[0] == 1);
    tenon_session_release(session, NULL);
    CHECK(tenon_session_create(model, &TENON_SHAPE(2, 5), &session, &r.why) == TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r.why.message, "expected float32[?,4], given float32[2,5]");
    tenon_model_release(model, NULL);
    rig_close(&r);
}

TEST(a_plugin_cannot_pass_its_memory_limit)
{
    rig r;
    tenon_session *session;
    int32_t rows = TENON_UNKNOWN;
    toys_reset();
    toys_open(&r, NULL, RIG_SET("runtime.backends=a", "a.memory_limit=64KiB"));
    tenon_model *model = rig_load(&r, build_chain, &rows);
    CHECK(tenon_session_create(model, &TENON_SHAPE(4096, 4), &session, &r.why) == TENON_ERROR_MEMORY);
    CHECK_CONTAINS(r.why.message, "memory_limit of 64KiB");
    REQUIRE_OK(tenon_session_create(model, &TENON_SHAPE(4, 4), &session, &r.why), r.why);
    check_chain(&r, session);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
}

TEST(constants_are_released_once_compiled)
{
    rig r;
    toys_reset();
    toys[0].takes = "add";
    toys_open(&r, NULL, RIG_SET("runtime.backends=a,b"));
    tenon_model *model = rig_load(&r, build_chain, NULL);
    const tenon_node *plus = tenon_model_graph(model)->first;
    CHECK(!plus->inputs[1]->data && !plus->next->inputs[1]->data);
    tenon_model_release(model, NULL);
    rig_close(&r);
}
