/* A plugin of every kind, which conforms until its `fault` option plants one. Faults in the entry function
 * come before any option, so macros choose those. Its backend runs float `neg`, and `add` of a constant
 * scalar. */
#include <fcntl.h>
#include <stdlib.h>
#include <tenon/sdk/edit.h>
#include <unistd.h>

// clang-format off
#define FAULTS(X) \
    X(none) X(older_structs) X(no_device) X(sizeless) X(rigid) X(crashes) X(exits) X(hangs) X(wrong) X(lazy) \
    X(accumulates) X(overruns) X(overreads) X(overruns_scratch) X(overruns_heap) X(spoils_input) X(keeps_constant) \
    X(keeps_bindings) X(shares_scratch) X(allocates) X(mute) X(causeless) X(boasts) X(denies) X(unchecked) \
    X(ignores) X(leaks_on_failure) X(leaks) X(leaks_block) X(leaks_malloc) X(leaks_file) X(frees_twice) \
    X(global) X(bad_pass) X(bad_probe) X(bad_hook) X(bad_allocator) X(bad_evaluator) \
    X(wrong_in_bodies) X(choosy) X(reshapes) X(stale_shape) X(stale_scratch) X(leaks_shapes) X(stays_broken)
// clang-format on
#define NUMBER(name) FAULT_##name,
#define WORD(name) " " #name
enum { FAULTS(NUMBER) };
#define HAS(self, name) (((const plugin *)(self))->fault == FAULT_##name)

typedef struct plugin {
    int fault;
    const tenon_block *block;
    void *last_block;
    float shared_scratch[4096];
} plugin;

typedef struct program {
    const tenon_partition *partition;
    float *addends; /* one for each node */
    const void *constant;
    float *first_output;
    uint32_t runs;
} program;

/* With the faults from `reshapes` on, it has that entry, and each session has one of these. */
typedef struct fitted {
    program program;
    size_t count; /* of elements */
    size_t scratch_bytes;
    bool is_broken;
} fitted;

static void *global;
static void *volatile lost;

static bool reshapes(const plugin *self)
{
    return self->fault >= FAULT_reshapes;
}

static bool is_chained(const tenon_node *node)
{
    const tenon_tensor *x = node->inputs[0], *y = node->outputs[0];
    return x->type == TENON_TYPE_FLOAT32 && !tenon_is_constant(x) && x->bytes == y->bytes &&
           x->bytes <= sizeof((plugin *)0)->shared_scratch;
}

static bool takes(const tenon_node *node)
{
    bool adds_scalar = node->op == TENON_OP_ADD && tenon_is_constant(node->inputs[1]) &&
                       tenon_elements(node->inputs[1]) == 1 && !node->attr_count;
    return (node->op == TENON_OP_NEG || adds_scalar) && is_chained(node);
}

/* It takes no two nodes in a row, so a partition has one. */
static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)graph;
    if (HAS(self, no_device))
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "/dev/planted0 is not there");
    if (takes(node) && !(node->previous && takes(node->previous)))
        return TENON_OK;
    return HAS(self, mute) ? TENON_ERROR_UNSUPPORTED : tenon_decline(call, "it is not a float neg or add");
}

static bool knows(void *self, tenon_op op)
{
    return (op == TENON_OP_NEG && !HAS(self, denies)) || op == TENON_OP_ADD;
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    const tenon_node *node = partition->nodes[0];
    if (HAS(self, boasts))
        return tenon_decline(call, "on second thoughts");
    if (HAS(self, causeless))
        return TENON_ERROR_MEMORY;
    if (HAS(self, leaks_malloc))
        lost = malloc(200);
    program *made = call->host->alloc(call, 1, sizeof *made);
    if (!made && !HAS(self, unchecked))
        return TENON_ERROR_MEMORY;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): planted
    made->addends = call->host->alloc(call, 1, sizeof(float)); // cppcheck-suppress nullPointerRedundantCheck
    if (!made->addends) {
        call->host->free(call, HAS(self, leaks_on_failure) ? NULL : made);
        return TENON_ERROR_MEMORY;
    }
    made->partition = partition;
    made->constant = node->op == TENON_OP_ADD ? node->inputs[1]->data : NULL;
    made->addends[HAS(self, overruns_heap)] = made->constant ? tenon_constant_real(node->inputs[1], 0) : 0;
    call->host->need_scratch(call, node->inputs[0]->bytes);
    *executable = made;
    return TENON_OK;
}

static tenon_status release(void *self, tenon_call *call, void *executable)
{
    float *addends = ((program *)executable)->addends;
    call->host->free(call, HAS(self, leaks) ? NULL : addends);
    call->host->free(call, HAS(self, frees_twice) ? addends : NULL);
    call->host->free(call, executable);
    return TENON_OK;
}

static tenon_status prepare(void *self, tenon_call *call, void *executable, void **instance)
{
    (void)self;
    fitted *made = *instance = call->host->alloc(call, 1, sizeof *made);
    if (!made)
        return TENON_ERROR_MEMORY;
    made->program = *(program *)executable;
    made->count = made->program.partition->inputs[0]->bytes / sizeof(float);
    return TENON_OK;
}

static tenon_status release_instance(void *self, tenon_call *call, void *instance)
{
    (void)self;
    call->host->free(call, instance);
    return TENON_OK;
}

static tenon_status reshape(void *self, tenon_call *call, void *instance, const tenon_partition *shaped)
{
    fitted *it = instance;
    size_t bytes = shaped->inputs[0]->bytes;
    if (it->is_broken)
        return tenon_fail(call, TENON_ERROR_PLUGIN, NULL, "it is broken");
    if (!call->host->alloc_temporary(call, 1, 1)) {
        it->is_broken = HAS(self, stays_broken);
        return TENON_ERROR_MEMORY;
    }
    if (HAS(self, leaks_shapes))
        lost = malloc(200);
    if (!HAS(self, stale_shape) || !it->count || bytes < it->count * sizeof(float))
        it->count = bytes / sizeof(float);
    if (!HAS(self, stale_scratch) || !it->scratch_bytes)
        it->scratch_bytes = bytes;
    call->host->need_scratch(call, it->scratch_bytes);
    return TENON_OK;
}

static void misbehave(const plugin *self, tenon_call *call, const program *it, float *x, float *y,
                      size_t count)
{
    if (HAS(self, crashes))
        abort();
    if (HAS(self, exits))
        _exit(0);
    while (HAS(self, hangs))
        pause();
    if (HAS(self, allocates))
        call->host->alloc_temporary(call, 1, 1);
    if (HAS(self, wrong) && count > 8)
        y[count - 1] += 0.25F;
    if (HAS(self, wrong_in_bodies) && count && it->partition->graph->is_inner)
        y[0] += 100;
    if (HAS(self, overruns))
        y[count] = 0;
    if (HAS(self, overreads))
        (void)*(volatile float *)&x[count];
    if (HAS(self, spoils_input) && count)
        x[0] += 1;
    if (HAS(self, keeps_constant) && it->constant)
        (void)*(const volatile char *)it->constant;
}

static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    program *it = instance;
    float *x = tenon_span_data(&bindings->inputs[0]), *y = tenon_span_data(&bindings->outputs[0]);
    size_t count = reshapes(self) ? ((fitted *)instance)->count : bindings->inputs[0].bytes / sizeof(float);
    tenon_span span;
    TENON_TRY(call->host->scratch(call, count * sizeof(float), &span));
    float *scratch = HAS(self, shares_scratch) ? ((plugin *)self)->shared_scratch : tenon_span_data(&span);
    if (HAS(self, keeps_bindings))
        y = it->first_output = it->first_output ? it->first_output : y;
    float offset = HAS(self, accumulates) ? (float)it->runs++ : 0;
    for (size_t i = 0; i < count; i++)
        scratch[i] = offset + (it->partition->nodes[0]->op == TENON_OP_NEG ? -x[i] : x[i] + it->addends[0]);
    if (HAS(self, overruns_scratch) && count)
        scratch[count] = 0;
    if (HAS(self, shares_scratch))
        usleep(2000);
    memcpy(y, scratch, (count - (HAS(self, lazy) && count)) * sizeof(float));
    misbehave(self, call, it, x, y, count);
    return TENON_OK;
}

static tenon_status run_pass(void *self, tenon_call *call, const tenon_graph *graph)
{
    for (const tenon_node *node = graph->first; node; node = tenon_next_node(node)) {
        if (node->op == TENON_OP_NEG && node->inputs[0]->type == TENON_TYPE_FLOAT32) {
            tenon_cursor at = tenon_take_out(call, node);
            const tenon_tensor *factor = tenon_float_scalar(call, HAS(self, bad_pass) ? 1 : -1);
            tenon_emit_into(&at, node->outputs[0], TENON_OP_MUL, TENON_INPUTS(node->inputs[0], factor),
                            TENON_PLAIN);
        }
    }
    return TENON_OK;
}

static tenon_status evaluate(void *self, tenon_call *call, const tenon_node *node, void *const *outputs)
{
    if (node->op != TENON_OP_ABS || node->inputs[0]->type != TENON_TYPE_FLOAT32)
        return tenon_decline(call, "it is not a float abs");
    (void)self;
    memcpy(outputs[0], node->inputs[0]->data, node->inputs[0]->bytes);
    return TENON_OK;
}

static int probe(void *self, const tenon_source *source)
{
    const volatile char *bytes = source->data;
    return (source->bytes >= 8 || HAS(self, bad_probe)) && bytes[7] == 0 && bytes[0] == 'p' ? 50 : 0;
}

static tenon_status import(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    (void)self, (void)source, (void)graph;
    return tenon_fail(call, TENON_ERROR_MODEL, NULL, "no file is of this format");
}

static void hear(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)failure;
    if (HAS(self, bad_hook))
        lost = (void *)scene->graph->first;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    plugin *it = self;
    void *data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    if (!data)
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory");
    block->handle = (uintptr_t)data;
    block->data = HAS(self, bad_allocator) && block->bytes == 63 ? it->last_block : data;
    if (HAS(self, bad_allocator))
        it->last_block = data;
    return TENON_OK;
}

static tenon_status free_block(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    free((void *)(uintptr_t)block->handle); // NOLINT(performance-no-int-to-ptr)
    return TENON_OK;
}

static tenon_status wants_nothing(void *self, tenon_call *call, const tenon_partition *partition)
{
    (void)self, (void)partition;
    return tenon_decline(call, "too small");
}

static tenon_status register_all(tenon_call *call, plugin *self)
{
    tenon_backend backend = {.size = HAS(self, sizeless)        ? 0
                                     : HAS(self, older_structs) ? offsetof(tenon_backend, list_devices)
                                                                : sizeof backend,
                             .self = self,
                             .supports = supports,
                             .compile = compile,
                             .release_executable = release,
                             .execute = execute,
                             .knows = knows,
                             .prepare = reshapes(self) ? prepare : NULL,
                             .release_instance = reshapes(self) ? release_instance : NULL,
                             .reshape = reshapes(self) ? reshape : NULL,
                             .wants_partition = HAS(self, choosy) ? wants_nothing : NULL};
    tenon_allocator allocator = {.size = HAS(self, older_structs) ? offsetof(tenon_allocator, destroy)
                                                                  : sizeof allocator,
                                 .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                                 .name = "plain",
                                 .self = self,
                                 .allocate = allocate,
                                 .free = free_block};
    tenon_importer importer = {
        .size = sizeof importer, .format = "planted", .self = self, .probe = probe, .import = import};
    tenon_pass pass = {.size = sizeof pass, .name = "negate", .self = self, .run = run_pass};
    tenon_evaluator evaluator = {.size = sizeof evaluator, .self = self, .evaluate = evaluate};
    tenon_status status = call->host->register_backend(call, &backend);
    TENON_TRY(HAS(self, ignores) ? TENON_OK : status);
    if (HAS(self, choosy))
        return TENON_OK; /* so that it can be isolated */
    TENON_TRY(call->host->register_allocator(call, &allocator));
    TENON_TRY(call->host->register_importer(call, &importer));
    TENON_TRY(call->host->register_hook(
        call, &(tenon_hook){.size = sizeof(tenon_hook), .self = self, .hear = hear}));
    if (HAS(self, none) || HAS(self, bad_pass))
        TENON_TRY(call->host->register_pass(call, &pass));
    return HAS(self, bad_evaluator) ? call->host->register_evaluator(call, &evaluator) : TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    plugin *self = *state = call->host->alloc(call, 1, sizeof *self);
    if (!self)
        return TENON_ERROR_MEMORY;
    self->fault = (int)setup->values[0]->number;
    if (HAS(self, rigid) && call->host->size != sizeof(tenon_host))
        return tenon_fail(call, TENON_ERROR_PLUGIN, NULL, "the host table is not mine");
    TENON_TRY(register_all(call, self));
    if (HAS(self, leaks_file))
        open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (HAS(self, global) && !(global = call->host->alloc(call, 1, 1)))
        return TENON_ERROR_MEMORY;
    return HAS(self, leaks_block) ? call->host->allocate_block(call, NULL, 100, &self->block) : TENON_OK;
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    call->host->free(call, global);
    call->host->free(call, state);
    return TENON_OK;
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_option fault = {.size = sizeof fault,
                                       .type = TENON_OPTION_CHOICE,
                                       .name = "fault",
                                       .default_value = "none",
                                       .choices = &FAULTS(WORD)[1]};
    static const tenon_plugin descriptor = {.size = sizeof descriptor,
                                            .abi_version = TENON_ABI_VERSION,
                                            .name = "planted",
                                            .version = "1",
                                            .options = &fault,
                                            .option_count = 1,
                                            .open = open_plugin,
                                            .close = close_plugin};
    (void)oldest_abi, (void)newest_abi;
#ifdef PICKY
    if (oldest_abi > TENON_ABI_VERSION)
        return NULL;
#endif
    return &descriptor;
}
