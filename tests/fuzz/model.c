/* Takes a model's bytes as far as they go: import, passes, compiling, a session and runs. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

enum { MAX_BLOCK_BYTES = 1 << 19, MAX_MACS = 1 << 21, DEADLINE_NS = 200 * 1000 * 1000, MAX_PORTS = 32 };

/* An input's size chooses one, so that a finding repeats. */
static struct way {
    const char *settings[2];
    uint32_t flags;
    tenon_runtime *runtime;
} ways[] = {
    {{"cpu.isa=auto", "runtime.exact=false"}, 0, NULL},
    {{"cpu.isa=reference", "runtime.exact=false"}, TENON_MODEL_NO_PASSES, NULL},
    {{"cpu.isa=portable", "runtime.exact=true"}, 0, NULL},
};
enum { WAYS = sizeof ways / sizeof *ways };

static bool rationed;
static uint32_t errors_heard;

/* Constants come from here. A small file may rightly ask for gigabytes and for hours of folding,
 * which would starve the fuzzer, so it meets a machine with little memory. */
TENON_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory = NULL;
    int error = rationed && size > MAX_BLOCK_BYTES ? ENOMEM : posix_memalign(&memory, alignment, size);
    if (error)
        errno = error;
    return memory;
}

static void hear(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)self, (void)scene;
    fuzz_expect_refusal(failure);
    errors_heard += failure->severity == TENON_SEVERITY_ERROR;
}

static tenon_runtime *runtime_of(struct way *way)
{
    if (way->runtime)
        return way->runtime;
    const char *overrides[] = {way->settings[0], way->settings[1], "runtime.fallback=allow",
                               "cpu.memory_limit=4MiB", FUZZ_PLUGIN_SETTINGS};
    tenon_hook hook = {.size = sizeof hook, .hear = hear};
    tenon_runtime_options options = {.size = sizeof options,
                                     .defaults_file = BUILD_DIR "/uninstalled/default.ini",
                                     .config_file = "",
                                     .overrides = overrides,
                                     .override_count = sizeof overrides / sizeof *overrides,
                                     .hooks = &hook,
                                     .hook_count = 1};
    EXPECT(tenon_runtime_create(&options, &way->runtime, NULL) == TENON_OK);
    return way->runtime;
}

tenon_runtime *fuzz_runtime(void)
{
    return runtime_of(&ways[0]);
}

/* What a plugin leaked shows here. */
void fuzz_finish_models(void)
{
    for (struct way *way = ways; way < ways + WAYS; way++) {
        EXPECT(tenon_runtime_release(way->runtime, NULL) == TENON_OK);
        way->runtime = NULL;
    }
}

static bool succeeded(tenon_status status, const tenon_failure *why)
{
    if (status != TENON_OK) {
        fuzz_expect_refusal(why);
        EXPECT(why->status == status && errors_heard > 0);
    }
    errors_heard = 0;
    return status == TENON_OK;
}

static bool open_session(tenon_model *model, tenon_session **session)
{
    const tenon_graph *graph = tenon_model_graph(model);
    tenon_shape shapes[MAX_PORTS];
    tenon_failure why;
    if (graph->input_count > MAX_PORTS)
        return false;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        shapes[i] = graph->inputs[i].tensor->shape;
        if (shapes[i].rank < 0)
            shapes[i] = (tenon_shape){2, {2, 3}};
        for (int32_t axis = 0; axis < shapes[i].rank; axis++)
            if (shapes[i].dims[axis] < 0)
                shapes[i].dims[axis] = axis ? 4 : 1;
    }
    return succeeded(tenon_session_create(model, shapes, session, &why), &why);
}

static bool is_quick(const tenon_session *session)
{
    const tenon_node_info *info;
    for (uint32_t i = 0; (info = tenon_session_node(session, i)); i++) {
        char text[256];
        tenon_format_attrs(text, sizeof text, info->node);
        if (info->macs > MAX_MACS)
            return false;
    }
    return true;
}

/* Mild values are valid indices, mostly. Wild ones are any bits: NaN, infinities and the integers' ends. */
static void fill(void *data, const tenon_tensor *tensor, bool wild, uint64_t *seed)
{
    size_t width = tenon_type_bytes(tensor->type);
    for (size_t at = 0; at < tensor->bytes; at += width) {
        int64_t number = wild         ? fuzz_odd_number(seed)
                         : width == 1 ? random_next(seed)
                                      : random_next(seed) % 2;
        if (tensor->type == TENON_TYPE_BOOL)
            number &= 1;
        float real = random_float(seed);
        bool is_real = tensor->type == TENON_TYPE_FLOAT32 && !wild;
        memcpy((char *)data + at, is_real ? (void *)&real : &number, width);
    }
}

/* A block of its own for an input or output lets AddressSanitizer see past its ends, as an arena does not. */
static void *bind_block(tenon_runtime *runtime, tenon_session *session, bool is_input, uint32_t index)
{
    const tenon_graph *graph = tenon_session_graph(session);
    size_t bytes = (is_input ? graph->inputs : graph->outputs)[index].tensor->bytes;
    void *block = malloc(bytes ? bytes : 1);
    tenon_buffer *buffer = NULL;
    EXPECT(block && tenon_buffer_wrap(runtime, block, bytes ? bytes : 1, &buffer, NULL) == TENON_OK);
    EXPECT((is_input ? tenon_session_bind_input : tenon_session_bind_output)(session, index, buffer, NULL) ==
           TENON_OK);
    EXPECT(tenon_buffer_release(buffer, NULL) == TENON_OK);
    return block;
}

/* Releases the session. */
static bool run_twice(tenon_runtime *runtime, tenon_session *session)
{
    const tenon_graph *graph = tenon_session_graph(session);
    void *blocks[2 * MAX_PORTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < graph->input_count; i++)
        blocks[count++] = bind_block(runtime, session, true, i);
    for (uint32_t i = 0; i < graph->output_count && i < MAX_PORTS; i++)
        blocks[count++] = bind_block(runtime, session, false, i);

    tenon_session_set_deadline(session, DEADLINE_NS);
    bool ran = false;
    uint64_t seed = 1;
    for (int wild = 0; wild < 2 && is_quick(session); wild++) {
        tenon_failure why;
        for (uint32_t i = 0; i < graph->input_count; i++)
            fill(blocks[i], graph->inputs[i].tensor, wild, &seed);
        ran |= succeeded(tenon_session_run(session, &why), &why);
    }
    EXPECT(tenon_session_release(session, NULL) == TENON_OK);
    while (count)
        free(blocks[--count]);
    return ran;
}

bool fuzz_run_model(const uint8_t *data, size_t bytes)
{
    struct way *way = &ways[bytes % WAYS];
    tenon_runtime *runtime = runtime_of(way);
    /* Freed early, since the model must not need it after the load. */
    void *copy = malloc(bytes ? bytes : 1);
    EXPECT(copy);
    memcpy(copy, data, bytes);
    tenon_model_options options = {.size = sizeof options, .flags = way->flags, .data = copy, .bytes = bytes};
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    tenon_failure why;

    rationed = true;
    bool loaded = succeeded(tenon_model_load(runtime, &options, &model, &why), &why);
    free(copy);
    bool ran = loaded && open_session(model, &session) && run_twice(runtime, session);
    EXPECT(tenon_model_release(model, NULL) == TENON_OK);
    rationed = false;
    return ran;
}
