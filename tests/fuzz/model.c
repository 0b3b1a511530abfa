/* Takes a model's bytes as far as they go: import, passes, compiling, and a session that runs each
 * entry point at several shapes. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

enum {
    MAX_BLOCK_BYTES = 1 << 19,
    MAX_MACS = 1 << 21,
    DEADLINE_NS = 200 * 1000 * 1000,
    MAX_PORTS = 32,
    MAX_ENTRIES = 4
};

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

/* The sizes of free dimensions: the first, and the others. */
static const int32_t free_sizes[][2] = {{1, 4}, {3, 7}, {0, 1}, {2, 0}};
enum { SHAPE_SETS = sizeof free_sizes / sizeof *free_sizes };

typedef struct trial {
    tenon_runtime *runtime;
    tenon_session *session;
    /* A block of its own for a port lets AddressSanitizer see past its ends, as an arena does not. */
    void *blocks[MAX_ENTRIES * SHAPE_SETS * 2 * MAX_PORTS];
    uint32_t block_count;
    bool has_run;
    bool is_late; /* a run has met its deadline, as the next might */
} trial;

static tenon_buffer *new_buffer(trial *t, size_t bytes)
{
    void *block = t->blocks[t->block_count++] = malloc(bytes ? bytes : 1);
    tenon_buffer *buffer = NULL;
    EXPECT(block && tenon_buffer_wrap(t->runtime, block, bytes ? bytes : 1, &buffer, NULL) == TENON_OK);
    return buffer;
}

static bool shape_input(trial *t, const tenon_tensor *declared, uint32_t index, const int32_t sizes[2])
{
    tenon_shape shape = declared->shape.rank < 0 ? (tenon_shape){2, {TENON_UNKNOWN, 3}} : declared->shape;
    double bytes = (double)tenon_type_bytes(declared->type);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = shape.dims[axis] < 0 ? sizes[axis > 0] : shape.dims[axis];
        bytes *= shape.dims[axis];
    }
    if (bytes > MAX_BLOCK_BYTES)
        return false;
    tenon_failure why;
    tenon_buffer *buffer = new_buffer(t, (size_t)bytes);
    bool fits = succeeded(tenon_session_set_input_shape(t->session, index, &shape, buffer, &why), &why);
    EXPECT(tenon_buffer_release(buffer, NULL) == TENON_OK);
    return fits;
}

/* An output whose size takes a run to find stays in the session's memory. */
static bool fit_ports(trial *t, const tenon_graph *entry, const int32_t sizes[2])
{
    tenon_failure why;
    for (uint32_t i = 0; i < entry->output_count && i < MAX_PORTS; i++)
        if (!succeeded(tenon_session_bind_output(t->session, i, NULL, &why), &why))
            return false;
    for (uint32_t i = 0; i < entry->input_count; i++)
        if (!shape_input(t, entry->inputs[i].tensor, i, sizes))
            return false;
    if (!succeeded(tenon_session_reshape(t->session, &why), &why))
        return false;
    for (uint32_t i = 0; i < entry->output_count && i < MAX_PORTS && !tenon_session_segment(t->session, 1);
         i++) {
        const tenon_tensor *output = tenon_session_graph(t->session)->outputs[i].tensor;
        if (!tenon_shape_is_known(&output->shape))
            continue;
        tenon_buffer *buffer = new_buffer(t, output->bytes);
        succeeded(tenon_session_bind_output(t->session, i, buffer, &why), &why);
        EXPECT(tenon_buffer_release(buffer, NULL) == TENON_OK);
    }
    return true;
}

static void run_twice(trial *t)
{
    uint64_t seed = 1;
    for (int wild = 0; wild < 2 && !t->is_late && is_quick(t->session); wild++) {
        tenon_failure why;
        const tenon_graph *graph = tenon_session_graph(t->session);
        for (uint32_t i = 0; i < graph->input_count; i++)
            fill(tenon_session_input(t->session, i), graph->inputs[i].tensor, wild, &seed);
        tenon_status status = tenon_session_run(t->session, &why);
        t->has_run |= succeeded(status, &why);
        t->is_late = status == TENON_ERROR_TIMEOUT;
        for (uint32_t i = 0; status == TENON_OK && tenon_session_output_shape(t->session, i); i++)
            EXPECT(tenon_shape_is_known(tenon_session_output_shape(t->session, i)));
    }
}

static void run_entry(trial *t, const tenon_graph *entry)
{
    bool is_free = false;
    for (uint32_t i = 0; i < entry->input_count; i++)
        is_free |= !tenon_shape_is_known(&entry->inputs[i].tensor->shape);
    for (size_t set = 0; set < (is_free ? SHAPE_SETS : 1) && entry->input_count <= MAX_PORTS; set++)
        if (fit_ports(t, entry, free_sizes[set]))
            run_twice(t);
    tenon_failure why;
    succeeded(tenon_session_trim(t->session, &why), &why);
}

static bool run_entries(tenon_runtime *runtime, tenon_model *model)
{
    trial t = {.runtime = runtime};
    tenon_failure why;
    if (!succeeded(tenon_session_create(model, NULL, &t.session, &why), &why))
        return false;
    tenon_session_set_deadline(t.session, DEADLINE_NS);
    tenon_session_set_seed(t.session, 1);
    for (uint32_t i = 0; i < MAX_ENTRIES && tenon_model_entry(model, i); i++)
        if (succeeded(tenon_session_select(t.session, i, &why), &why))
            run_entry(&t, tenon_model_entry(model, i));
    EXPECT(tenon_session_release(t.session, NULL) == TENON_OK);
    while (t.block_count)
        free(t.blocks[--t.block_count]);
    return t.has_run;
}

static void read_text(uint64_t *sum, const char *text)
{
    EXPECT(text);
    *sum += strlen(text);
}

/* Reads all that it is given, so that the sanitizers see a bad pointer or count. */
static void read_declaration(void *listener, const tenon_declaration *d)
{
    uint64_t *sum = listener;
    EXPECT(d->size == sizeof *d && d->kind <= TENON_DECLARED_OPERATOR);
    read_text(sum, d->entry);
    read_text(sum, d->name);
    read_text(sum, d->tensor_name);
    read_text(sum, d->type_name);
    for (int i = 0; i < 2; i++) {
        const tenon_shape *shape = i ? &d->stored : &d->shape;
        EXPECT(shape->rank >= TENON_UNKNOWN && shape->rank <= TENON_MAX_RANK);
        for (int32_t axis = 0; axis < shape->rank; axis++)
            EXPECT(shape->dims[axis] >= TENON_UNKNOWN);
    }
    for (int32_t axis = 0; axis < TENON_MAX_RANK; axis++)
        if (d->dim_names[axis])
            read_text(sum, d->dim_names[axis]);
    for (uint32_t i = 0; i < d->quant.count; i++)
        *sum += (d->quant.scales[i] > 0) + (uint64_t)d->quant.zero_points[i];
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
    /* Not on every load, since a `declare` that fails would keep the file from `import`. */
    uint64_t sum = 0;
    if (bytes / 16 % 2) {
        options.declared = read_declaration;
        options.declared_self = &sum;
    }
    tenon_model *model = NULL;
    tenon_failure why;

    rationed = true;
    bool loaded = succeeded(tenon_model_load(runtime, &options, &model, &why), &why);
    free(copy);
    bool ran = loaded && run_entries(runtime, model);
    EXPECT(tenon_model_release(model, NULL) == TENON_OK);
    rationed = false;
    return ran;
}
