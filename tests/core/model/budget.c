/* What a small model can make a load compute and hold. */
#include "tests/support/rig.h"

static const tenon_tensor *ones(const tenon_cursor *at, int32_t height, int32_t width)
{
    return tenon_emit(
        at, TENON_OP_EXPAND,
        TENON_INPUTS(tenon_float_scalar(at->call, 1), TENON_VECTOR(at->call, 1, height, width, 1)),
        TENON_PLAIN);
}

/* The core has to compute whatever decides a shape. */
static void let_it_decide_a_shape(const tenon_cursor *at, const tenon_tensor *x)
{
    const tenon_tensor *most = tenon_emit(at, TENON_OP_REDUCE_MAX, TENON_INPUTS(x), TENON_PLAIN);
    const tenon_tensor *size = tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_INT32, NULL),
                                               TENON_OP_CAST, TENON_INPUTS(most), TENON_PLAIN);
    const tenon_tensor *shape =
        tenon_emit(at, TENON_OP_RESHAPE, TENON_INPUTS(size, TENON_VECTOR(at->call, 1)), TENON_PLAIN);
    const tenon_tensor *input = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_EXPAND, TENON_INPUTS(input, shape), TENON_PLAIN));
}

static void build_square(const tenon_cursor *at, void *side)
{
    let_it_decide_a_shape(at, ones(at, *(int32_t *)side, *(int32_t *)side));
}

static const tenon_tensor *pooled(const tenon_cursor *at, int32_t side)
{
    return tenon_emit(at, TENON_OP_MAX_POOL, TENON_INPUTS(ones(at, side, side)),
                      TENON_WITH(TENON_INTS(KERNEL, side / 2, side / 2)));
}

static void build_pool(const tenon_cursor *at, void *side)
{
    let_it_decide_a_shape(at, pooled(at, *(int32_t *)side));
}

static void build_convolution(const tenon_cursor *at, void *side)
{
    int32_t n = *(int32_t *)side;
    let_it_decide_a_shape(
        at, tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(ones(at, n, n), ones(at, n / 2, n / 2)), TENON_PLAIN));
}

static void build_zeros(const tenon_cursor *at, void *side)
{
    int32_t n = *(int32_t *)side;
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, "zeros", TENON_TYPE_FLOAT32, TENON_SHAPE(n, n), NULL);
    void *data;
    const tenon_tensor *zeros = at->call->host->add_tensor(at->call, &spec, &data);
    if (zeros)
        memset(data, 0, zeros->bytes);
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_ADD, TENON_INPUTS(x, zeros), TENON_PLAIN));
}

static tenon_status load(rig *r, rig_builder *build, int32_t side)
{
    tenon_model *model;
    tenon_status status = rig_try_load(r, build, &side, &model);
    tenon_model_release(model, NULL);
    return status;
}

TEST(constants_that_take_too_much_are_refused)
{
    static const struct {
        rig_builder *build;
        int32_t too_large;
    } cases[] = {{build_square, 20000}, {build_zeros, 20000}, {build_pool, 512}, {build_convolution, 512}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig r;
        rig_open(&r, (rig_options){.plugins = "cpu"});
        CHECK(load(&r, cases[i].build, 8) == TENON_OK);
        CHECK(load(&r, cases[i].build, cases[i].too_large) == TENON_ERROR_LIMIT && r.heard_count == 1);
        CHECK_CONTAINS(r.why.message, "the limit for a model of this size");
        rig_close(&r);
    }
}

TEST(constants_count_against_the_limit_of_the_plugin_that_makes_them)
{
    static const struct {
        rig_builder *build;
        const char *setting, *cause;
    } cases[] = {{build_square, "cpu.memory_limit=1MiB", "'cpu' holds"},
                 {build_zeros, "script.memory_limit=1MiB", "'script' holds"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig r;
        rig_open(&r, (rig_options){.plugins = "cpu", .overrides = RIG_SET(cases[i].setting)});
        CHECK(load(&r, cases[i].build, 600) == TENON_ERROR_MEMORY);
        CHECK_CONTAINS(r.why.message, cases[i].cause);
        /* Each of these takes over half of it, and gives that back. */
        for (int again = 0; again < 3; again++)
            CHECK(load(&r, cases[i].build, 400) == TENON_OK);
        rig_close(&r);
    }
}
