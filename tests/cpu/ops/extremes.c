/* Sizes and values at the edge of what the kernels take. */
#include <stdio.h>

#include "plugins/cpu/cpu.h"
#include "tests/cpu/compare.h"
#include "tests/cpu/single.h"

TEST(a_size_that_overflows_stays_too_large_to_allocate)
{
    size_t size = cpu_size_product(SIZE_MAX / 3, 4);
    CHECK(size > SIZE_MAX / 2 && cpu_size_product(size, 2) == size);
    CHECK(tenon_align(size) + CPU_MAX_ELEMENTS * sizeof(float) > size);
    CHECK(cpu_size_product(SIZE_MAX / 8, 3) == SIZE_MAX / 8 * 3);
}

struct result {
    bool is_tuned;
    float last[16]; /* the end of the output */
};

/* The input is zeros, and then `tail`. */
static struct result result_of(rig_builder *build, void *argument, const char *isa, const void *tail,
                               size_t bytes)
{
    rig r;
    REQUIRE_OK(open_cpu(&r, RIG_SET(isa)), r.why);
    tenon_session *session = rig_session(&r, build, argument);
    const tenon_graph *graph = tenon_session_graph(session);
    char *input = tenon_session_input(session, 0);
    size_t zeros = graph->inputs[0].tensor->bytes - bytes;
    memset(input, 0, zeros);
    memcpy(input + zeros, tail, bytes);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    struct result result = {0};
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(session, i)); i++)
        result.is_tuned |= strstr(note->text, "; 0 of ") != NULL;
    const tenon_tensor *output = graph->outputs[0].tensor;
    size_t total = tenon_elements(output), count = cpu_min(total, COUNT(result.last));
    for (size_t i = 0; i < count; i++)
        result.last[i] = tenon_load_float(tenon_session_output(session, 0), output->type, total - count + i);
    tenon_session_release(session, NULL);
    rig_close(&r);
    return result;
}

static const char *const tuned_isas[] = {"cpu.isa=portable", "cpu.isa=auto"};

TEST(sums_beyond_32_bits_do_not_wrap)
{
    enum { DEPTH = 140000 };
    static int8_t input[DEPTH];
    memset(input, 127, sizeof input);
    const tenon_shape deep = TENON_SHAPE(1, DEPTH), shallow = TENON_SHAPE(1, 16);
    struct single by_depth = {TENON_OP_FULLY_CONNECTED, I8, {deep, deep}, 127, .output_scale = 0x1p25f};
    struct single by_bias = {TENON_OP_FULLY_CONNECTED, I8, {shallow, shallow}, 127, .bias = INT32_MAX - 9,
                             .output_scale = 0x1p25f};
    for (size_t i = 0; i < COUNT(tuned_isas); i++) {
        CHECK(result_of(build_single, &by_depth, tuned_isas[i], input, DEPTH).last[0] == 67);
        CHECK(result_of(build_single, &by_bias, tuned_isas[i], input, 16).last[0] == 64);
    }
}

/* To visit every tap in the padding would take many minutes. */
TEST(a_pool_reads_only_the_lines_inside_its_input)
{
    enum { SIDE = 1 << 20 };
    struct single pool = {TENON_OP_MAX_POOL,
                          F32,
                          {TENON_SHAPE(1, 1, 1, 1)},
                          .attrs = {TENON_INTS(KERNEL, SIDE, 1), TENON_INTS(PADS, SIDE - 1, 0, SIDE - 1, 0)}};
    struct result result = result_of(build_single, &pool, "cpu.isa=auto", &(float){3}, sizeof(float));
    CHECK(result.is_tuned && result.last[0] == 3 && result.last[15] == 3);
}

TEST(a_convolution_that_would_mostly_copy_what_it_skips_is_not_tuned)
{
    struct single conv = {TENON_OP_CONV,
                          F32,
                          {TENON_SHAPE(1, 1, 1, 4), TENON_SHAPE(2, 1, 1, 4)},
                          1,
                          .attrs = {TENON_INTS(STRIDES, 1, 1 << 20), TENON_INTS(PADS, 5, 0, 5, 1 << 20)}};
    CHECK(!result_of(build_single, &conv, "cpu.isa=auto", &(float){3}, sizeof(float)).is_tuned);
    struct single atrous = {TENON_OP_CONV,
                            F32,
                            {TENON_SHAPE(1, 33, 33, 4), TENON_SHAPE(2, 3, 3, 4)},
                            1,
                            .attrs = {TENON_INTS(DILATIONS, 36, 36), TENON_INTS(PADS, 36, 36, 36, 36)}};
    CHECK(result_of(build_single, &atrous, "cpu.isa=auto", &(float){3}, sizeof(float)).is_tuned);
}

TEST(a_max_pool_keeps_a_nan_wherever_it_stands)
{
    struct single pool = {TENON_OP_MAX_POOL,
                          F32,
                          {TENON_SHAPE(1, 1, 6, 1)},
                          .attrs = {TENON_INTS(KERNEL, 1, 2), TENON_INTS(STRIDES, 1, 2)}};
    const float input[] = {NAN, 1, 1, NAN, 1, 2};
    for (size_t i = 0; i < COUNT(tuned_isas); i++) {
        struct result result = result_of(build_single, &pool, tuned_isas[i], input, sizeof input);
        CHECK(result.is_tuned && isnan(result.last[0]) && isnan(result.last[1]) && result.last[2] == 2);
    }
}

struct resizing {
    tenon_type type;
    tenon_shape from;
    int32_t height, width, filter;
};

static void build_resize(const tenon_cursor *at, void *argument)
{
    const struct resizing *resize = argument;
    tenon_quant quant;
    const tenon_tensor *x =
        rig_input(at, resize->type, resize->from, scaled(resize->type, &quant, &(float){1}));
    rig_output(at, tenon_emit(at, TENON_OP_RESIZE,
                              TENON_INPUTS(x, TENON_VECTOR(at->call, resize->height, resize->width)),
                              TENON_WITH(TENON_INTS(AXES, 0, 1), TENON_INTS(FILTER, resize->filter))));
}

TEST(a_linear_resize_keeps_infinities)
{
    struct resizing resize = {F32, TENON_SHAPE(2, 2), 4, 4, TENON_FILTER_LINEAR};
    const float inputs[][4] = {{-INFINITY, -INFINITY, 1, 2}, {INFINITY, 1, 2, INFINITY}};
    for (size_t i = 0; i < COUNT(inputs); i++) {
        struct result wanted =
            result_of(build_resize, &resize, "cpu.isa=reference", inputs[i], sizeof *inputs);
        struct result got = result_of(build_resize, &resize, "cpu.isa=auto", inputs[i], sizeof *inputs);
        CHECK(got.is_tuned && isinf(got.last[0]));
        for (size_t j = 0; j < COUNT(got.last); j++)
            CHECK(got.last[j] == wanted.last[j]);
    }
}

TEST(an_axis_that_is_not_resized_keeps_indices_that_a_float_would_round)
{
    enum { LENGTH = (1 << 24) + 4 };
    struct resizing resize = {I8, TENON_SHAPE(1, LENGTH), 2, LENGTH, TENON_FILTER_NEAREST};
    const int8_t tail[] = {1, 2, 3, 4};
    struct result result = result_of(build_resize, &resize, "cpu.isa=auto", tail, sizeof tail);
    CHECK(result.is_tuned);
    for (size_t i = 0; i < sizeof tail; i++)
        CHECK(result.last[COUNT(result.last) - sizeof tail + i] == tail[i]);
}
