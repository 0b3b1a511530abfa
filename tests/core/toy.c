#include "tests/core/toy.h"

#include <stdio.h>
#include <stdlib.h>

toy toys[3];
char toy_journal[1024];

typedef struct executable {
    const tenon_partition *partition;
    const float *constants[16]; /* by tensor id */
} executable;

static tenon_status enter(toy *self, tenon_call *call, const char *entry)
{
    size_t used = strlen(toy_journal);
    if (call->phase == TENON_PHASE_TEARDOWN)
        snprintf(toy_journal + used, sizeof toy_journal - used, "%s.%s ", self->name, entry);
    if (self->fails_in && strcmp(self->fails_in, entry) == 0)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "%s broke in %s", self->name, entry);
    return TENON_OK;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    block->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    if (!block->data)
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory");
    ((toy *)self)->live_blocks++;
    return TENON_OK;
}

static tenon_status free_block(void *self, tenon_call *call, const tenon_block *block)
{
    ((toy *)self)->live_blocks--;
    free(block->data);
    return enter(self, call, "free");
}

static tenon_status destroy_first(void *self, tenon_call *call)
{
    return enter(self, call, "first.destroy");
}

static tenon_status destroy_second(void *self, tenon_call *call)
{
    return enter(self, call, "second.destroy");
}

static tenon_status supports(void *given, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)graph;
    toy *self = given;
    TENON_TRY(enter(self, call, "supports"));
    if (!strstr(self->takes ? self->takes : "add mul neg", tenon_op_name(node->op)))
        return tenon_decline(call, "no kernel for %s", tenon_op_name(node->op));
    if (self->most_elements && node->op == TENON_OP_MUL &&
        node->outputs[0]->bytes > self->most_elements * sizeof(float))
        return tenon_decline(call, "too large");
    return self->stands_in ? call->host->fall_back(call, "a simulator stands in") : TENON_OK;
}

static tenon_status wants_partition(void *given, tenon_call *call, const tenon_partition *partition)
{
    toy *self = given;
    TENON_TRY(enter(self, call, "wants_partition"));
    CHECK(partition->input_count && partition->output_count);
    return partition->node_count < self->least_nodes ? tenon_decline(call, "too small") : TENON_OK;
}

static tenon_status reshape(void *given, tenon_call *call, void *instance, const tenon_partition *shaped)
{
    const toy *self = given;
    if (!self->most_elements)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "it only claims to reshape");
    if (tenon_elements(shaped->outputs[0]) > self->most_elements)
        return tenon_decline(call, "too large");
    ((executable *)instance)->partition = shaped;
    call->host->need_scratch(call, shaped->node_count * tenon_align(shaped->outputs[0]->bytes));
    return TENON_OK;
}

static tenon_status pack(toy *self, tenon_call *call, executable *made, const tenon_tensor *constant)
{
    const tenon_block *block;
    bool fresh;
    REQUIRE(constant->id < 16);
    TENON_TRY(call->host->weights(call, NULL, &constant->constant_id, sizeof constant->constant_id,
                                  constant->bytes, &block, &fresh));
    if (fresh)
        memcpy(block->data, constant->data, constant->bytes);
    self->packings += fresh;
    made->constants[constant->id] = block->data;
    return TENON_OK;
}

static tenon_status compile(void *given, tenon_call *call, const tenon_partition *partition, void **result)
{
    toy *self = given;
    executable made = {.partition = partition};
    size_t scratch = tenon_align(self->extra_scratch);
    self->compilations++;
    if (self->during_compile)
        self->during_compile();
    for (uint32_t i = 0; i < partition->node_count; i++) {
        const tenon_node *node = partition->nodes[i];
        for (uint32_t j = 0; j < node->input_count; j++)
            if (tenon_is_constant(node->inputs[j]))
                TENON_TRY(pack(self, call, &made, node->inputs[j]));
        call->host->constants_done(call, node);
        scratch += tenon_align(node->outputs[0]->bytes);
    }
    call->host->need_scratch(call, scratch);
    TENON_TRY(enter(self, call, "compile"));
    if (!(*result = call->host->alloc(call, 1, sizeof made)))
        return TENON_ERROR_MEMORY;
    memcpy(*result, &made, sizeof made);
    return TENON_OK;
}

static tenon_status release_executable(void *self, tenon_call *call, void *made)
{
    call->host->free(call, made);
    return enter(self, call, "release_executable");
}

static tenon_status prepare(void *self, tenon_call *call, void *made, void **instance)
{
    *instance = made;
    return enter(self, call, "prepare");
}

static tenon_status release_instance(void *self, tenon_call *call, void *instance)
{
    (void)instance;
    return enter(self, call, "release_instance");
}

static tenon_status bind(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    const tenon_partition *partition = ((executable *)instance)->partition;
    for (uint32_t i = 0; i < partition->output_count; i++)
        CHECK(bindings->outputs[i].bytes == partition->outputs[i]->bytes);
    return enter(self, call, "bind");
}

static void compute(const tenon_node *node, const float *const *values, float *y)
{
    const float *a = values[node->inputs[0]->id];
    const tenon_tensor *other = tenon_input(node, 1);
    for (size_t i = 0; i < tenon_elements(node->outputs[0]); i++) {
        float b = other ? values[other->id][i % tenon_elements(other)] : 0;
        y[i] = node->op == TENON_OP_ADD ? a[i] + b : node->op == TENON_OP_MUL ? a[i] * b : -a[i];
    }
}

static tenon_status execute(void *given, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    toy *self = given;
    executable run = *(executable *)instance;
    const tenon_partition *partition = run.partition;
    tenon_span scratch;
    REQUIRE(partition->graph->tensor_count <= 16);
    TENON_TRY(call->host->scratch(call, self->extra_scratch + self->undeclared_scratch, &scratch));
    self->scratch_seen = tenon_span_data(&scratch);
    if (self->during_execute)
        self->during_execute();
    for (uint32_t i = 0; i < partition->input_count; i++)
        self->input_seen = run.constants[partition->inputs[i]->id] = tenon_span_data(&bindings->inputs[i]);
    for (uint32_t i = 0; i < partition->node_count; i++) {
        const tenon_node *node = partition->nodes[i];
        if (!self->never_polls)
            TENON_TRY(call->host->poll(call));
        TENON_TRY(call->host->scratch(call, node->outputs[0]->bytes, &scratch));
        if (self->fails_at && strcmp(self->fails_at, node->name) == 0)
            return tenon_fail(call, TENON_ERROR_DEVICE, node, "the adder is on fire");
        float *y = tenon_span_data(&scratch);
        for (uint32_t j = 0; j < partition->output_count; j++)
            if (partition->outputs[j] == node->outputs[0])
                self->output_seen = y = tenon_span_data(&bindings->outputs[j]);
        compute(node, run.constants, y);
        run.constants[node->outputs[0]->id] = y;
    }
    return TENON_OK;
}

static tenon_status destroy_backend(void *given, tenon_call *call)
{
    toy *self = given;
    if (self->unregisters)
        TENON_TRY(call->host->unregister_allocator(call, self->unregisters));
    return enter(self, call, "destroy");
}

static void hear(void *given, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)scene;
    toy *self = given;
    self->heard_count++;
    self->last_heard = *failure;
}

static tenon_status open_toy(tenon_call *call, const tenon_setup *setup, void **state)
{
    toy *self = *state = &toys[setup->name[0] - 'a'];
    tenon_allocator allocators[] = {{sizeof *allocators, TENON_ALLOCATOR_HOST_VISIBLE, "first", self,
                                     allocate, free_block, destroy_first},
                                    {sizeof *allocators, TENON_ALLOCATOR_HOST_VISIBLE, "second", self,
                                     allocate, free_block, destroy_second}};
    for (uint32_t i = 0; i < self->allocators && i < 2; i++)
        TENON_TRY(call->host->register_allocator(call, &allocators[i]));
    tenon_backend backend = {.size = sizeof backend,
                             .flags = self->custom_only ? TENON_BACKEND_CUSTOM_ONLY : 0,
                             .self = self,
                             .supports = supports,
                             .compile = compile,
                             .release_executable = release_executable,
                             .prepare = prepare,
                             .release_instance = release_instance,
                             .bind = bind,
                             .execute = execute,
                             .destroy = destroy_backend,
                             .reshape = self->reshapes ? reshape : NULL,
                             .wants_partition = self->least_nodes ? wants_partition : NULL};
    TENON_TRY(call->host->register_backend(call, &backend));
    if (self->hooks)
        TENON_TRY(call->host->register_hook(
            call, &(tenon_hook){.size = sizeof(tenon_hook), .self = self, .hear = hear}));
    if (self->leaked_block)
        TENON_TRY(call->host->allocate_block(call, NULL, self->leaked_block, &self->block));
    if (self->leaked_heap && !call->host->alloc(call, 1, self->leaked_heap))
        return TENON_ERROR_MEMORY;
    return enter(self, call, "open");
}

static tenon_status close_toy(tenon_call *call, void *state)
{
    toy *self = state;
    if (self->frees_in_close)
        CHECK(call->host->free_block(call, self->block) == TENON_ERROR_PLUGIN);
    return enter(self, call, "close");
}

const tenon_plugin *toy_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_option options[] = {
        {sizeof *options, TENON_OPTION_INT, "speed", "1", "Unused", NULL, 0, 9}};
    static const tenon_plugin plugin = {sizeof plugin,    TENON_ABI_VERSION, "toy", "1", "", options, 1,
                                        .open = open_toy, .close = close_toy};
    return &plugin;
}

void toys_reset(void)
{
    toys[0] = (toy){.name = "a"};
    toys[1] = (toy){.name = "b"};
    toys[2] = (toy){.name = "c"};
    toy_journal[0] = '\0';
}

tenon_status toys_try_open(rig *r, const char *plugins, const char *const *overrides)
{
    static const tenon_builtin builtins[] = {{"a", toy_entry}, {"b", toy_entry}, {"c", toy_entry}};
    return rig_try_open(
        r,
        (rig_options){.plugins = plugins, .overrides = overrides, .builtins = builtins, .builtin_count = 3});
}

void toys_open(rig *r, const char *plugins, const char *const *overrides)
{
    REQUIRE_OK(toys_try_open(r, plugins, overrides), r->why);
}

void build_chain(const tenon_cursor *at, void *rows)
{
    tenon_cursor plus = {at->call, NULL, "plus", "PLUS", 10};
    tenon_cursor times = {at->call, NULL, "times", "TIMES", 11};
    tenon_cursor minus = {at->call, NULL, "minus", "MINUS", 12};
    const tenon_tensor *x =
        rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(rows ? *(int32_t *)rows : 1, 4), NULL);
    const tenon_tensor *bias = tenon_copy_constant(at->call, "bias", TENON_TYPE_FLOAT32, TENON_SHAPE(4), NULL,
                                                   (float[]){1, 2, 3, 4});
    x = tenon_emit(&plus, TENON_OP_ADD, TENON_INPUTS(x, bias), TENON_PLAIN);
    const tenon_tensor *two = tenon_float_scalar(at->call, 2);
    x = tenon_emit(&times, TENON_OP_MUL, TENON_INPUTS(x, two), TENON_PLAIN);
    rig_output(at, tenon_emit(&minus, TENON_OP_NEG, &x, 1, TENON_PLAIN));
}

void check_chain(rig *r, tenon_session *session)
{
    size_t count = tenon_elements(tenon_session_graph(session)->inputs[0].tensor);
    float *x = tenon_session_input(session, 0);
    for (size_t i = 0; i < count; i++)
        x[i] = (float)i;
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    const float *y = tenon_session_output(session, 0);
    for (size_t i = 0; i < count; i++)
        CHECK(x[i] == (float)i && y[i] == -2 * (float)(i + i % 4 + 1));
}
