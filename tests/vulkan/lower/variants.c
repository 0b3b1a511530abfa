/* Each variant of a kernel is forced in turn, and compared with the reference kernels on seeded shapes.
 * $TENON_VULKAN_ROUNDS sets how many seeds; they take turns with free dimensions and the kinds of buffer. */
#include <limits.h>

#include "tests/vulkan/lower/sweep.h"

static uint64_t shape_seed;

static int32_t between(uint64_t *seed, int32_t least, int32_t most)
{
    return random_between(seed, least, most);
}

static tensor floats(sweep *w, tenon_shape shape)
{
    return sweep_constant(w, TENON_TYPE_FLOAT32, shape);
}

static void make_convolution(sweep *w)
{
    uint64_t seed = shape_seed;
    int32_t depth = 4 * between(&seed, 1, 6), columns = 4 * between(&seed, 1, 20), pad = between(&seed, 0, 1);
    tensor x = sweep_floats(w, TENON_SHAPE(N, S, T, depth));
    tensor weights = floats(w, TENON_SHAPE(columns, 3, 3, depth));
    OUTPUT(w, CONV, TENON_INPUTS(x, weights, floats(w, TENON_SHAPE(columns))),
           TENON_WITH(TENON_INTS(PADS, 1, pad, 1, 1 - pad), TENON_FLOATS(MIN, -2), TENON_FLOATS(MAX, 50)));
}

static void make_grouped_convolution(sweep *w)
{
    uint64_t seed = shape_seed;
    int32_t depth = 4 * between(&seed, 1, 6), columns = between(&seed, 1, 70);
    tensor x = sweep_floats(w, TENON_SHAPE(N, S, T, 2 * depth));
    OUTPUT(w, CONV, TENON_INPUTS(x, floats(w, TENON_SHAPE(2 * columns, 2, 3, depth))),
           TENON_WITH(TENON_INTS(GROUPS, 2), TENON_INTS(STRIDES, 2, 1), TENON_INTS(PADS, 1, 2, 0, 1)));
}

static void make_layer(sweep *w)
{
    uint64_t seed = shape_seed;
    int32_t depth = between(&seed, 18, 40) * (shape_seed % 3 == 2 ? 3 : 4), columns = between(&seed, 1, 90);
    tensor x = sweep_floats(w, TENON_SHAPE(S, depth));
    tensor weights = floats(w, TENON_SHAPE(columns, depth));
    tensor y =
        NODE(w, FULLY_CONNECTED, TENON_INPUTS(x, weights, floats(w, TENON_SHAPE(columns))), TENON_PLAIN);
    OUTPUT(w, ADD, TENON_INPUTS(y, sweep_floats(w, TENON_SHAPE(S, columns))), TENON_PLAIN);
}

static void make_product(sweep *w)
{
    uint64_t seed = shape_seed;
    int32_t depth = between(&seed, 33, 70), columns = between(&seed, 33, 50), flip = between(&seed, 0, 1);
    tensor left = sweep_floats(w, TENON_SHAPE(N, S, depth));
    tensor right = sweep_floats(w, TENON_SHAPE(flip ? columns : depth, flip ? depth : columns));
    OUTPUT(w, MATMUL, TENON_INPUTS(left, right), TENON_WITH(TENON_INTS(TRANSPOSE_B, flip)));
}

static void make_reductions(sweep *w)
{
    uint64_t seed = shape_seed;
    tensor x = sweep_floats(w, TENON_SHAPE(N, between(&seed, 520, 900)));
    OUTPUT(w, SOFTMAX, TENON_INPUTS(x), TENON_PLAIN);
    OUTPUT(w, REDUCE_MIN, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, 1)));
}

static void make_blocks(sweep *w)
{
    uint64_t seed = shape_seed;
    int32_t blocks = between(&seed, 33, 40), columns = between(&seed, 1, 16);
    tensor x = sweep_floats(w, TENON_SHAPE(N, 32 * blocks));
    tensor weights = sweep_constant(w, TENON_TYPE_UINT8, TENON_SHAPE(columns, 16 * blocks));
    OUTPUT(w, BLOCK_MATMUL, TENON_INPUTS(x, weights, floats(w, TENON_SHAPE(columns, blocks))),
           TENON_WITH(TENON_INTS(BITS, 4), TENON_INTS(BLOCK, 32)));
}

/* A few, far apart, so that most results stay finite. */
static void poison(tenon_session *session, size_t count)
{
    float *x = tenon_session_input(session, 0);
    x[count / 7] = INFINITY;
    x[count / 2] = -INFINITY;
    x[count - 1] = NAN;
}

typedef struct variant {
    void (*make)(sweep *w);
    const char *kernel, *other;
    int dispatches;
    bool is_poisoned;
} variant;

static void check_variant(const variant *v, int round)
{
    shape_seed = (uint64_t)round * 7 + strlen(v->kernel) + strlen(v->other);
    uint64_t seed = shape_seed + 1;
    const sizes sets[] = {{2, between(&seed, 33, 40), between(&seed, 3, 6)}, {1, 1, 2}};
    sweep w = {.make = v->make, .fixed = round % 2 ? NULL : sets};
    rig r, cpu;
    faulty_state *faulty = reset_faults();
    open_vulkan(&r, RIG_SET(v->kernel, v->other, round ? validation() : "vulkan.validate=false",
                            round % 4 < 2 ? "vulkan.reads=texel" : "vulkan.reads=storage"));
    rig_open(&cpu, (rig_options){.plugins = "cpu", .overrides = RIG_SET("cpu.isa=reference")});
    tenon_session *session = sweep_session(&r, &w), *reference = sweep_session(&cpu, &w);
    CHECK(!w.fixed || noted_number(session, " dispatches") == v->dispatches);
    faulty->function = "vkCreateComputePipelines";
    faulty->countdown = INT_MAX;
    for (uint32_t i = 0; i < (w.fixed ? 1U : 2U); i++) {
        sweep_fill(&r, session, &w, sets[i], i);
        sweep_fill(&cpu, reference, &w, sets[i], i);
        if (v->is_poisoned && !i) {
            size_t count = tenon_elements(tenon_session_graph(reference)->inputs[0].tensor);
            poison(session, count);
            poison(reference, count);
        }
        REQUIRE_OK(tenon_session_run(reference, &cpu.why), cpu.why);
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
        compare_outputs(session, reference, strstr(v->other, "fp16") ? 1e-2F : 1e-4F, 0);
    }
    CHECK(faulty->countdown == INT_MAX);
    tenon_session_release(reference, NULL);
    rig_close(&cpu);
    REQUIRE_OK(tenon_session_release(session, &r.why), r.why);
    rig_close(&r);
}

static void check_variants(const variant *all, uint32_t count)
{
    for (int round = 0; round < environment_count("TENON_VULKAN_ROUNDS", 1); round++)
        for (uint32_t i = 0; i < count; i++)
            check_variant(&all[i], round);
}

#define VARIANTS(...) check_variants(TENON_LIST(variant, __VA_ARGS__))
#define KERNEL(name) "vulkan.kernel=" #name

static const char halves[] = "vulkan.precision=fp16-arithmetic";
static const char subgroups[] = "vulkan.subgroups=on";

TEST(products_go_through_shared_memory)
{
    VARIANTS({make_grouped_convolution, KERNEL(shared), "vulkan.tile=4x8", 1, true},
             {make_layer, KERNEL(shared), "vulkan.tile=8x4", 1, false},
             {make_product, KERNEL(shared), "vulkan.limits=minimum", 1, true});
}

TEST(sums_are_split)
{
    VARIANTS({make_layer, KERNEL(split), "vulkan.limits=minimum", 1, false},
             {make_grouped_convolution, KERNEL(split), subgroups, 1, false});
}

TEST(subgroups_fold_rows)
{
    VARIANTS({make_reductions, KERNEL(auto), subgroups, 2, true},
             {make_blocks, KERNEL(auto), subgroups, 1, false});
}

TEST(winograd_keeps_nans_and_infinities_in_their_places)
{
    VARIANTS({make_convolution, KERNEL(winograd), "vulkan.tile=2x4", 4, true},
             {make_convolution, KERNEL(winograd), "vulkan.precision=fp16", 4, true});
}

TEST(products_are_computed_in_halves)
{
    VARIANTS({make_layer, KERNEL(direct), halves, 1, false},
             {make_convolution, KERNEL(shared), halves, 1, false});
}

static void build_integer_layer(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 3;
    const tenon_quant in = {1, 0, &(float){0.01F}, &(int32_t){120}},
                      out = {1, 0, &(float){0.2F}, &(int32_t){99}};
    tensor x = rig_input(at, TENON_TYPE_UINT8, TENON_SHAPE(3, 211), &in);
    tensor w = rig_random_constant(at, TENON_TYPE_UINT8, TENON_SHAPE(37, 211), &in, &seed);
    rig_output(at, tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_UINT8, &out),
                                   TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, w), TENON_PLAIN));
}

TEST(a_split_sum_of_integers_is_exact)
{
    reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(KERNEL(split), "runtime.exact=true"));
    tenon_session *session = rig_session(&r, build_integer_layer, NULL);
    check_against_cpu(&r, session, build_integer_layer, NULL, 0, 0);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

/* The backend has no arg max. */
static void build_mixed(const tenon_cursor *at, void *width)
{
    tensor x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(2, *(int32_t *)width), NULL);
    x = tenon_emit(at, TENON_OP_NEG, TENON_INPUTS(x), TENON_PLAIN);
    rig_output(at, tenon_emit_into(at, tenon_new_tensor(at->call, NULL, TENON_TYPE_INT32, NULL),
                                   TENON_OP_ARG_MAX, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXIS, 1))));
}

static bool starts_on_device(const char *device, rig_builder *build, int32_t width)
{
    reset_faults()->pretended_type = strstr(device, "software") ? 0 : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    rig r;
    open_vulkan(
        &r, RIG_SET(device, "runtime.backends=vulkan,cpu", "runtime.fallback=allow", "vulkan.least_work=0"));
    tenon_session *session = rig_session(&r, build, &width);
    bool is_on_device = noted_number(session, " dispatches") > 0;
    tenon_session_release(session, NULL);
    rig_close(&r);
    return is_on_device;
}

TEST(a_small_part_of_a_graph_is_left_to_the_next_backend)
{
    CHECK(!starts_on_device("vulkan.device=0", build_mixed, 8));
    CHECK(starts_on_device("vulkan.device=0", build_mixed, 1 << 19));
    CHECK(starts_on_device("vulkan.device=0", build_small_network, 0));
    CHECK(starts_on_device("vulkan.device=software", build_mixed, 8));
}
