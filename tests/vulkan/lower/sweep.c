#include "tests/vulkan/lower/sweep.h"

#include <limits.h>

static int32_t size_of(int32_t given, sizes set)
{
    return given == N ? set.n : given == S ? set.s : given == T ? set.t : given;
}

static tenon_shape shape_of(tenon_shape shape, sizes set)
{
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = size_of(shape.dims[i], set);
    return shape;
}

tensor sweep_input(sweep *w, tenon_type type, tenon_shape shape, int32_t least, int32_t most)
{
    const sizes unknown = {TENON_UNKNOWN, TENON_UNKNOWN, TENON_UNKNOWN};
    REQUIRE(w->input_count < MAX_SWEPT_INPUTS);
    w->inputs[w->input_count++] = (swept_input){type, shape, least, most};
    return rig_input(w->at, type, shape_of(shape, w->fixed ? *w->fixed : unknown), NULL);
}

tensor sweep_floats(sweep *w, tenon_shape shape)
{
    return sweep_input(w, TENON_TYPE_FLOAT32, shape, 0, 0);
}

tensor sweep_constant(sweep *w, tenon_type type, tenon_shape shape)
{
    return rig_random_constant(w->at, type, shape, NULL, &w->seed);
}

faulty_state *open_way(rig *r, way how)
{
    faulty_state *faulty = reset_faults();
    if (how == WAY_DISCRETE)
        faulty->pretended_type = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    /* The layer takes longer over the pipelines than all the rest, so a plain `make check` goes without. */
    const char *checked =
        environment_count("TENON_VULKAN_ROUNDS", 1) > 1 ? validation() : "vulkan.validate=false";
    const char *const *const settings[] = {
        [WAY_PLAIN] = RIG_SET(checked),
        [WAY_MINIMUM] = RIG_SET(checked, "vulkan.limits=minimum", "vulkan.reads=storage", "vulkan.tile=2x8"),
        [WAY_HALF] = RIG_SET(checked, "vulkan.precision=fp16", "vulkan.staging=4KiB"),
        [WAY_DISCRETE] = RIG_SET(checked, "vulkan.device=0")};
    open_vulkan(r, settings[how]);
    return faulty;
}

static void build(const tenon_cursor *at, void *argument)
{
    sweep *w = argument;
    w->at = at;
    w->seed = 5;
    w->input_count = 0;
    w->make(w);
}

tenon_session *sweep_session(rig *r, sweep *w)
{
    return rig_session(r, build, w);
}

/* An int64 without bounds uses both its words. */
static void fill_input(void *data, const swept_input *input, size_t count, sizes set, uint64_t *seed)
{
    rig_fill_random(data, input->type, count, seed);
    bool is_bounded = input->least || input->most;
    for (size_t i = 0; i < count; i++) {
        int32_t bounded = is_bounded ? random_between(seed, input->least, size_of(input->most, set)) : 0;
        if (input->type == TENON_TYPE_INT32 && is_bounded)
            ((int32_t *)data)[i] = bounded;
        else if (input->type == TENON_TYPE_INT64 && is_bounded)
            ((int64_t *)data)[i] = bounded;
        else if (input->type == TENON_TYPE_INT64 && i % 2)
            ((int64_t *)data)[i] *= (int64_t)(random_next(seed) % ((uint64_t)1 << 40));
    }
}

void sweep_fill(rig *r, tenon_session *session, const sweep *w, sizes set, uint64_t seed)
{
    for (uint32_t i = 0; i < w->input_count; i++) {
        tenon_shape shape = shape_of(w->inputs[i].shape, set);
        REQUIRE_OK(tenon_session_set_input_shape(session, i, &shape, NULL, &r->why), r->why);
        fill_input(tenon_session_input(session, i), &w->inputs[i], tenon_shape_elements(&shape), set, &seed);
    }
}

static int check_sets(sweep *w, way how, const sizes *sets, uint32_t count)
{
    rig r, cpu;
    faulty_state *faulty = open_way(&r, how);
    rig_open(&cpu, (rig_options){.plugins = "cpu", .overrides = RIG_SET("cpu.isa=reference")});
    tenon_session *session = sweep_session(&r, w), *reference = sweep_session(&cpu, w);
    CHECK(tenon_session_segment(session, 0)->kind ==
          (w->fixed ? TENON_SEGMENT_FIXED : TENON_SEGMENT_RESHAPED));
    faulty->function = "vkCreateComputePipelines";
    faulty->countdown = INT_MAX;
    for (uint32_t i = 0; i < count; i++) {
        sweep_fill(&r, session, w, sets[i], i);
        sweep_fill(&cpu, reference, w, sets[i], i);
        REQUIRE_OK(tenon_session_run(reference, &cpu.why), cpu.why);
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
        compare_outputs(session, reference, how == WAY_HALF ? 1e-2F : 1e-4F, 0);
    }
    int built = INT_MAX - faulty->countdown;
    tenon_session_release(reference, NULL);
    rig_close(&cpu);
    REQUIRE_OK(tenon_session_release(session, &r.why), r.why);
    rig_close(&r);
    CHECK(r.heard_count == 0 && faulty->live_objects == 0);
    return built;
}

/* Further $TENON_VULKAN_ROUNDS take the other ways in turn, every other one with the last set as fixed
 * shapes. */
int check_sweep(void (*make)(sweep *), way how, const sizes *sets, uint32_t count)
{
    int built = 0;
    for (int round = 0; round < environment_count("TENON_VULKAN_ROUNDS", 1); round++) {
        const sizes *last = &sets[count - 1];
        sweep w = {.make = make, .fixed = round % 2 ? last : NULL};
        way next = (way)(((int)how + round) % (WAY_DISCRETE + 1));
        built += w.fixed ? check_sets(&w, next, last, 1) : check_sets(&w, next, sets, count);
    }
    return built;
}
