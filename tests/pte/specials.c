/* Signed zeros, infinities and NaN give what they give in PyTorch, and go no further. */
#include "fixtures.h"

#include <stdlib.h>

static void for_each_with_and_without_passes(const char *pattern, void (*visit)(rig *r, const char *name))
{
    static const char *const plugins[] = {"pte cpu", "pte optimise cpu"};
    for (size_t i = 0; i < sizeof plugins / sizeof *plugins; i++) {
        rig r;
        rig_open(&r, (rig_options){.plugins = plugins[i]});
        for_each_fixture(pattern, visit, &r);
        rig_close(&r);
    }
}

static bool is_near(float got, float expected)
{
    if (isnan(expected))
        return isnan(got);
    return got == expected ? !signbit(got) == !signbit(expected) : fabsf(got - expected) < 1e-5F;
}

/* The program takes a [2,3,2] and b [3,1]. */
static void check_angles(rig *r, const char *name)
{
    enum { ATAN2_OUTPUT = 24, COUNT = 7 };
    static const float values[COUNT] = {0, -0.0F, 1, -2, INFINITY, -INFINITY, NAN};
    tenon_session *session = fixture_session(r, name);
    for (int turn = 0; turn < COUNT; turn++) {
        float *a = tenon_session_input(session, 0);
        float *b = tenon_session_input(session, 1);
        for (int i = 0; i < 12; i++) {
            a[i] = values[i % COUNT];
            b[i % 3] = values[turn];
        }
        REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
        const float *angles = tenon_session_output(session, ATAN2_OUTPUT);
        for (int i = 0; i < COUNT; i++)
            CHECK(is_near(angles[i], atan2f(values[i], values[turn])));
    }
    tenon_session_release(session, NULL);
}

TEST(atan2_keeps_the_signs_of_zeros_and_infinities)
{
    for_each_with_and_without_passes("binary_*", check_angles);
}

enum { HEIGHT = 5, WIDTH = 6, PIXELS = 2 * HEIGHT * WIDTH, ROWS = 3, COLUMNS = 4 };

static float pooled(const float *x, int at, bool takes_largest)
{
    int channel = at / (ROWS * COLUMNS);
    int row = at / COLUMNS % ROWS;
    int column = at % COLUMNS;
    float sum = 0;
    float count = 0;
    float largest = -INFINITY;
    for (int top = row * HEIGHT / ROWS; top * ROWS < (row + 1) * HEIGHT; top++)
        for (int left = column * WIDTH / COLUMNS; left * COLUMNS < (column + 1) * WIDTH; left++) {
            float pixel = x[(channel * HEIGHT + top) * WIDTH + left];
            largest = pixel > largest || isnan(pixel) ? pixel : largest;
            sum += pixel;
            count++;
        }
    return takes_largest ? largest : sum / count;
}

static void check_uneven_pool(rig *r, tenon_session *session, bool takes_largest)
{
    enum { UNEVEN_OUTPUT = 13 };
    static const float specials[] = {NAN, INFINITY, -INFINITY};
    for (int special = 0; special < PIXELS; special++) {
        float x[PIXELS];
        for (int i = 0; i < PIXELS; i++)
            x[i] = i == special ? specials[i % 3] : (float)(i + 1) / 8;
        memcpy(tenon_session_input(session, 0), x, sizeof x);
        REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
        const float *y = tenon_session_output(session, UNEVEN_OUTPUT);
        for (int i = 0; i < 2 * ROWS * COLUMNS; i++)
            CHECK(is_near(y[i], pooled(x, i, takes_largest)));
    }
    tenon_session_release(session, NULL);
}

static void check_uneven_pools(rig *r, const char *name)
{
    check_uneven_pool(r, fixture_session(r, name), false);
    file program = fixture_read(name, ".pte");
    patch(program, "aten::_adaptive_avg_pool2d", "aten::adaptive_max_pool2d");
    tenon_model *model = NULL;
    REQUIRE_OK(load_bytes(r, program, &model), r->why);
    check_uneven_pool(r, session_of(r, model), true);
    free(program.data);
}

TEST(an_uneven_adaptive_pool_keeps_each_pixel_to_its_windows)
{
    for_each_with_and_without_passes("pools_*", check_uneven_pools);
}

/* The first output attends without a mask from q to k, both [1,2,3,4], and to the values 2 * k. */
static void check_hopeless_queries(rig *r, const char *name)
{
    static const float firsts[] = {-INFINITY, 1, NAN, INFINITY, -1, -INFINITY};
    static const float expected[] = {0, 2, NAN, NAN, 2, 0};
    tenon_session *session = fixture_session(r, name);
    float *q = tenon_session_input(session, 0);
    float *k = tenon_session_input(session, 1);
    for (int i = 0; i < 24; i++) {
        q[i] = i % 4 ? 0 : firsts[i / 4];
        k[i] = 1;
    }
    memset(tenon_session_input(session, 2), 1, 9);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    const float *y = tenon_session_output(session, 0);
    for (int i = 0; i < 24; i++)
        CHECK(is_near(y[i], expected[i / 4]));
    tenon_session_release(session, NULL);
}

TEST(attention_gives_zeros_for_scores_that_are_all_minus_infinity)
{
    for_each_with_and_without_passes("attention_*", check_hopeless_queries);
}
