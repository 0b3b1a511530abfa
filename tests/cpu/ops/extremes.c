/* Runs that are stopped, and sizes and values at the edge of what the kernels take. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "plugins/cpu/cpu.h"
#include "tests/cpu/compare.h"

#define F32 TENON_TYPE_FLOAT32
#define I8 TENON_TYPE_INT8
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* One node. The operands after the first are constants where they have a value. */
struct single {
    tenon_op op;
    tenon_type type;
    tenon_shape shapes[3];
    int weight;
    tenon_attr attrs[4];
    int32_t bias;
    float output_scale;
    int repeats; /* of the node, on its own output */
};

static const tenon_quant *scaled(tenon_type type, tenon_quant *quant, const float *scale)
{
    *quant = (tenon_quant){1, 0, scale, NULL};
    return type == F32 ? NULL : quant;
}

static const tenon_tensor *operand_of(const tenon_cursor *at, const struct single *node, uint32_t index)
{
    static const float one = 1;
    tenon_quant store;
    const tenon_quant *quant = scaled(node->type, &store, &one);
    if (!index || !node->weight)
        return rig_input(at, node->type, node->shapes[index], quant);
    void *data;
    const tenon_tensor *constant =
        tenon_create_constant(at->call, NULL, node->type, node->shapes[index], quant, &data);
    REQUIRE(constant);
    memset(data, node->weight, constant->bytes);
    return constant;
}

static void build_single(const tenon_cursor *at, void *argument)
{
    const struct single *node = argument;
    const tenon_tensor *operands[3] = {0}, *results[4] = {0};
    uint32_t count = 0, attr_count = 0;
    uint32_t result_count = node->op == TENON_OP_DETECT_BOXES ? 4 : node->op == TENON_OP_RNN ? 2 : 1;
    for (; count < COUNT(node->shapes) && node->shapes[count].rank; count++)
        operands[count] = operand_of(at, node, count);
    if (node->bias) {
        operands[2] =
            tenon_copy_constant(at->call, NULL, TENON_TYPE_INT32, TENON_SHAPE(1), NULL, &node->bias);
        count = 3;
    }
    while (attr_count < COUNT(node->attrs) && node->attrs[attr_count].count)
        attr_count++;
    float scale = node->output_scale > 0 ? node->output_scale : 1;
    tenon_quant quant;
    for (int round = 0; round <= node->repeats; round++) {
        for (uint32_t i = 0; i < result_count; i++)
            results[i] = tenon_new_tensor(at->call, NULL, node->type, scaled(node->type, &quant, &scale));
        tenon_emit_node(at, node->op, operands, count, node->attrs, attr_count, results, result_count);
        operands[0] = results[0];
    }
    for (uint32_t i = 0; i < result_count; i++)
        rig_output(at, results[i]);
}

/* The plugin with a host whose eighth poll in a call fails. No case here has that many steps. */
enum { LAST_POLL = 8 };
static const tenon_host *real_host;
static int polls;

static tenon_status count_poll(tenon_call *call)
{
    return ++polls < LAST_POLL ? TENON_OK : tenon_fail(call, TENON_ERROR_CANCELLED, NULL, "stopped");
}

static tenon_status execute_counting(void *self, tenon_call *call, void *executable,
                                     const tenon_bindings *bindings)
{
    tenon_host host = *real_host;
    host.poll = count_poll;
    call->host = &host;
    polls = 0;
    tenon_status status = cpu_execute(self, call, executable, bindings);
    call->host = real_host;
    return status;
}

static tenon_status register_counting(tenon_call *call, const tenon_backend *backend)
{
    tenon_backend counting = *backend;
    counting.execute = execute_counting;
    return real_host->register_backend(call, &counting);
}

static tenon_status open_counting(tenon_call *call, const tenon_setup *setup, void **state)
{
    real_host = call->host;
    tenon_host host = *real_host;
    host.register_backend = register_counting;
    call->host = &host;
    tenon_status status = tenon_plugin_entry(TENON_ABI_VERSION, TENON_ABI_VERSION)->open(call, setup, state);
    call->host = real_host;
    return status;
}

static const tenon_plugin *cpu_opened_by(tenon_status (*open)(tenon_call *, const tenon_setup *, void **))
{
    static tenon_plugin plugin;
    plugin = *tenon_plugin_entry(TENON_ABI_VERSION, TENON_ABI_VERSION);
    plugin.open = open;
    return &plugin;
}

static const tenon_plugin *counting_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    return cpu_opened_by(open_counting);
}

static void check_stops(struct single *node, const char *isa)
{
    static const tenon_builtin cpu = {"cpu", counting_entry};
    rig r;
    rig_open(&r, (rig_options){.overrides = RIG_SET(isa, "runtime.threads=1", "cpu.cache=512KiB"),
                               .builtins = &cpu,
                               .builtin_count = 1});
    tenon_session *session = rig_session(&r, build_single, node);
    const tenon_graph *graph = tenon_session_graph(session);
    for (uint32_t i = 0; i < graph->input_count; i++)
        memset(tenon_session_input(session, i), 0, graph->inputs[i].tensor->bytes);
    bool stopped = tenon_session_run(session, &r.why) == TENON_ERROR_CANCELLED && polls == LAST_POLL;
    if (!stopped)
        printf("%s %s, %s: %d polls\n", tenon_type_name(node->type), tenon_op_name(node->op), isa, polls);
    CHECK(stopped);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_long_node_stops_at_the_first_poll_that_fails)
{
    const tenon_attr same = TENON_INTS(PADDING, TENON_PADDING_SAME_UPPER);
    const tenon_shape line = TENON_SHAPE(1, 1, 1 << 16, 1), square = TENON_SHAPE(1024, 1024);
    struct single nodes[] = {
        {TENON_OP_CONV, F32, {line, TENON_SHAPE(2, 1, 1 << 14, 1)}, .weight = 1},
        {TENON_OP_CONV, I8, {line, TENON_SHAPE(2, 1, 1 << 14, 1)}, .weight = 1},
        {TENON_OP_CONV, F32, {TENON_SHAPE(1, 3, 4096, 128), TENON_SHAPE(128, 3, 3, 128)}, .weight = 1},
        {TENON_OP_DEPTHWISE_CONV, F32, {line, TENON_SHAPE(1, 1, 1 << 14, 1)}, .weight = 1},
        {TENON_OP_TRANSPOSE_CONV, F32, {line, TENON_SHAPE(1, 1, 1 << 14, 1)}, .weight = 1},
        {TENON_OP_MAX_POOL, F32, {line}, .attrs = {TENON_INTS(KERNEL, 1, 1 << 14)}},
        {TENON_OP_AVERAGE_POOL, I8, {line}, .attrs = {TENON_INTS(KERNEL, 1, 1 << 14)}},
        {TENON_OP_MAX_POOL,
         F32,
         {TENON_SHAPE(1, 512, 512, 1)},
         .attrs = {TENON_INTS(KERNEL, 25, 25), same},
         .repeats = 1},
        {TENON_OP_FULLY_CONNECTED, F32, {square, square}, .weight = 1},
        {TENON_OP_FULLY_CONNECTED, I8, {square, square}, .weight = 1},
        {TENON_OP_MATMUL, F32, .shapes = {square, square}},
        {TENON_OP_MATMUL, I8, .shapes = {square, square}},
        {TENON_OP_ATTENTION, F32, .shapes = {square, square, square}},
        {TENON_OP_RNN,
         F32,
         {TENON_SHAPE(2048, 1, 1), TENON_SHAPE(512, 1), TENON_SHAPE(512, 512)},
         .weight = 1},
        {TENON_OP_LRN,
         F32,
         {TENON_SHAPE(1, 1 << 13)},
         .attrs = {TENON_INTS(AXIS, 1), TENON_INTS(WINDOW, 1 << 13)}},
        {TENON_OP_DETECT_BOXES,
         F32,
         {TENON_SHAPE(1, 4096, 4), TENON_SHAPE(1, 4096, 1), TENON_SHAPE(4096, 4)},
         .attrs = {TENON_INTS(LIMITS, 4096, 1, 1), TENON_INTS(CLASSES, 1), TENON_FLOATS(THRESHOLDS, 0, 1),
                   TENON_FLOATS(BOX_SCALES, 1, 1, 1, 1)}},
    };
    for (size_t i = 0; i < COUNT(nodes); i++) {
        check_stops(&nodes[i], "cpu.isa=reference");
        check_stops(&nodes[i], "cpu.isa=auto");
    }
}

struct meeting {
    struct cpu_stop_token stop;
    atomic_bool begun;
};

/* The caller's task ends once a worker has begun the other, which only a stop can end. */
static void outlast_caller(const void *subject, const void *context, size_t task, size_t worker)
{
    (void)context;
    (void)worker;
    struct meeting *meeting = *(struct meeting *const *)subject;
    if (task)
        meeting->begun = true;
    while (task ? !cpu_must_stop(&meeting->stop) : !meeting->begun)
        sched_yield();
}

static tenon_status refuse_poll(tenon_call *call)
{
    (void)call;
    return TENON_ERROR_CANCELLED;
}

static tenon_status open_and_meet(tenon_call *call, const tenon_setup *setup, void **state)
{
    TENON_TRY(tenon_plugin_entry(TENON_ABI_VERSION, TENON_ABI_VERSION)->open(call, setup, state));
    struct cpu_threads *threads = ((struct cpu_plugin *)*state)->workers;
    tenon_call stopped = {.host = &(tenon_host){.poll = refuse_poll}};
    struct meeting meeting = {{&stopped, pthread_self(), TENON_OK}, false}, *subject = &meeting;
    REQUIRE(threads && cpu_threads_start(call, threads) == TENON_OK);
    cpu_threads_run(cpu_threads_acquire(threads),
                    &(struct cpu_job){outlast_caller, &subject, NULL, 2, &meeting.stop});
    cpu_threads_release(threads);
    CHECK(meeting.stop.status == TENON_ERROR_CANCELLED);
    return TENON_OK;
}

static const tenon_plugin *meeting_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    return cpu_opened_by(open_and_meet);
}

TEST(the_caller_polls_while_it_waits_for_a_worker)
{
    static const tenon_builtin cpu = {"cpu", meeting_entry};
    rig r;
    rig_open(&r,
             (rig_options){.overrides = RIG_SET("runtime.threads=2"), .builtins = &cpu, .builtin_count = 1});
    rig_close(&r);
}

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
