/* Dynamic sizes: which dimensions are free, and what happens outside their bounds. */
#include "fixtures.h"

enum { FREE = TENON_UNKNOWN };

static void open_rig(rig *r)
{
    rig_open(r, (rig_options){.plugins = "pte optimise cpu"});
}

TEST(a_dimension_is_free_unless_the_program_fixes_it)
{
    const struct {
        const char *name;
        tenon_shape port, bounds;
    } cases[] = {
        {"bounded_portable", TENON_SHAPE(FREE, FREE), TENON_SHAPE(6, 4)},
        {"bounded_unplanned_portable", TENON_SHAPE(FREE, FREE), TENON_SHAPE(5, 4)},
        {"bounded_images_xnnpack", TENON_SHAPE(1, 2, FREE, FREE), TENON_SHAPE(1, 2, 8, 9)},
        {"bounded_network_portable", TENON_SHAPE(FREE, 3, FREE, FREE), TENON_SHAPE(3, 3, 8, 6)},
        {"bounded_network_vulkan", TENON_SHAPE(FREE, 3, FREE, FREE), TENON_SHAPE(3, 3, 8, 6)},
        {"bounded_cache_portable", TENON_SHAPE(FREE, 2), TENON_SHAPE(4, 2)},
        {"bounded_slope_portable", TENON_SHAPE(FREE, 5), TENON_SHAPE(3, 5)},
        {"loop_scan_portable", TENON_SHAPE(FREE, 2, 3), TENON_SHAPE(5, 2, 3)},
    };
    rig r;
    open_rig(&r);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tenon_model *model = NULL;
        REQUIRE_OK(fixture_load(&r, cases[i].name, &model), r.why);
        CHECK(tenon_shape_equal(&tenon_model_graph(model)->inputs[0].tensor->shape, &cases[i].port));
        tenon_session *session = session_of(&r, model);
        CHECK(tenon_shape_equal(tenon_session_input_shape(session, 0), &cases[i].bounds));
        tenon_session_release(session, NULL);
    }
    rig_close(&r);
}

static void check_names(rig *r, const char *name)
{
    tenon_model *model = NULL;
    REQUIRE_OK(fixture_load(r, name, &model), r->why);
    const tenon_port *inputs = tenon_model_graph(model)->inputs;
    for (int axis = 0; axis < 2; axis++) {
        REQUIRE(inputs[0].dim_names[axis] && inputs[1].dim_names[axis]);
        CHECK(strcmp(inputs[0].dim_names[axis], inputs[1].dim_names[axis]) == 0);
    }
    CHECK(strcmp(inputs[0].dim_names[0], inputs[0].dim_names[1]) != 0);
    tenon_model_release(model, NULL);
}

TEST(dimensions_that_must_be_equal_share_a_name)
{
    rig r;
    open_rig(&r);
    for_each_fixture("bounded_encoder_*", check_names, &r);
    rig_close(&r);
}

static tenon_status run_with(rig *r, tenon_session *session, uint32_t input, tenon_shape shape)
{
    tenon_status status = tenon_session_set_input_shape(session, input, &shape, NULL, &r->why);
    return status == TENON_OK ? tenon_session_run(session, &r->why) : status;
}

static void check_bad_sizes(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    CHECK(run_with(r, session, 0, TENON_SHAPE(3, 7)) == TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r->why.message, "input_0");
    CHECK(run_with(r, session, 0, TENON_SHAPE(3, 5)) != TENON_OK); /* the other input has 6 columns */
    CHECK(run_with(r, session, 0, TENON_SHAPE(2, 6)) != TENON_OK);
    fixture_check_later(r, session, name);
    tenon_session_release(session, NULL);
}

TEST(sizes_past_the_bounds_or_at_odds_fail_and_leave_the_session_usable)
{
    rig r;
    open_rig(&r);
    for_each_fixture("bounded_encoder_*", check_bad_sizes, &r);
    rig_close(&r);
}

TEST(an_expansion_checks_that_two_inputs_agree)
{
    rig r;
    open_rig(&r);
    tenon_session *session = fixture_session(&r, "bounded_rare_numbers_portable");
    CHECK(run_with(&r, session, 1, TENON_SHAPE(5)) != TENON_OK);
    CHECK(run_with(&r, session, 0, TENON_SHAPE(5, 2)) == TENON_OK);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_position_past_the_cache_fails_and_leaves_it_as_it_was)
{
    static const char name[] = "bounded_cache_portable";
    rig r;
    open_rig(&r);
    tenon_session *session = fixture_session(&r, name);
    fixture_check(&r, session, name);
    *(int64_t *)tenon_session_input(session, 1) = 6;
    CHECK(tenon_session_run(session, &r.why) != TENON_OK);
    fixture_check_later(&r, session, name);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static void check_moments(const float *numbers, size_t count, double mean, double variance)
{
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += numbers[i];
        squares += (numbers[i] - mean) * (numbers[i] - mean);
    }
    CHECK(fabs(sum / (double)count - mean) < 0.2 * sqrt(variance));
    CHECK(fabs(squares / (double)count / variance - 1) < 0.25);
}

TEST(random_tensors_have_their_distribution_and_change_with_each_run)
{
    rig r;
    open_rig(&r);
    tenon_session *session = fixture_session(&r, "noise_portable");
    tenon_session_set_seed(session, 1);
    REQUIRE_OK(run_with(&r, session, 0, TENON_SHAPE(7)), r.why);
    REQUIRE(tenon_shape_equal(tenon_session_output_shape(session, 1), &TENON_SHAPE(7, 100)));
    check_moments(tenon_session_output(session, 0), 700, 0.5, 1.0 / 12);
    check_moments(tenon_session_output(session, 1), 700, 0, 1);
    float first = *(const float *)tenon_session_output(session, 0);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    CHECK(*(const float *)tenon_session_output(session, 0) != first);
    tenon_session_release(session, NULL);
    rig_close(&r);
}
