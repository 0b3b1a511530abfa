/* A backend for the sum of a float tensor and a constant. It uses the cache in each way that there is, and
 * its notes say what it found. */
#include <stdlib.h>

#include "plugins/common/entry.h"

typedef struct sum {
    const float *addend;
    size_t count, period;
} sum;

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self;
    return graph->node_count == 1 && (node->op == TENON_OP_ADD || node->op == TENON_OP_CUSTOM)
               ? TENON_OK
               : tenon_decline(call, "it only adds");
}

/* The variable stands for a library of operators that is upgraded under the same settings. */
static tenon_status claims_custom(void *self, tenon_call *call, const char *name)
{
    (void)self, (void)name;
    return getenv("THRIFTY_CLAIMS") ? TENON_OK : tenon_decline(call, "it has no such operator");
}

static tenon_status infer(void *self, tenon_call *call, const tenon_node *node, tenon_type *types,
                          tenon_shape *shapes)
{
    (void)self, (void)call;
    *types = node->inputs[0]->type;
    *shapes = node->inputs[0]->shape;
    return TENON_OK;
}

static bool finds(tenon_call *call, tenon_keep_scope scope, const void *data, size_t bytes)
{
    const tenon_block *found = call->host->find(call, scope, "key", 3);
    if (found && (found->bytes != bytes || memcmp(found->data, data, bytes) != 0))
        tenon_note(call, "found something else");
    return found;
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    const tenon_setup *setup = self;
    const tenon_tensor *constant = partition->nodes[0]->inputs[1];
    const tenon_shape *shape = &partition->outputs[0]->shape;
    call->host->progress(call, "adding up", 1, 2);
    bool is_tuned = finds(call, TENON_KEEP_FOR_PLUGIN, "winner", 6);
    if (setup->tune)
        call->host->keep(call, TENON_KEEP_FOR_PLUGIN, "key", 3, "winner", 6);
    bool has_code = finds(call, TENON_KEEP_FOR_PARTITION, shape, sizeof *shape);
    if (!has_code)
        call->host->keep(call, TENON_KEEP_FOR_PARTITION, "key", 3, shape, sizeof *shape);
    const tenon_block *block, *plain;
    bool fresh, is_plain_fresh;
    TENON_TRY(call->host->weights(call, NULL, "", 1, 1, &plain, &is_plain_fresh));
    TENON_TRY(call->host->kept_weights(call, NULL, &constant->constant_id, sizeof constant->constant_id,
                                       constant->bytes, &block, &fresh));
    if (fresh)
        memcpy(block->data, constant->data, constant->bytes);
    tenon_note(call, "%s, %s, %s, %s", is_tuned ? "tuned" : "untuned", has_code ? "code found" : "compiled",
               fresh ? "packed" : "weights found", is_plain_fresh ? "others made" : "others found");
    sum *made = *executable = call->host->alloc(call, 1, sizeof *made);
    if (made)
        *made =
            (sum){block->data, partition->outputs[0]->bytes / sizeof(float), constant->bytes / sizeof(float)};
    return made ? TENON_OK : TENON_ERROR_MEMORY;
}

static tenon_status release(void *self, tenon_call *call, void *executable)
{
    (void)self;
    return free_plugin_state(call, executable);
}

static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    (void)self, (void)call;
    const sum *own = instance;
    const float *x = tenon_span_data(bindings->inputs);
    float *y = tenon_span_data(bindings->outputs);
    for (size_t i = 0; i < own->count; i++)
        y[i] = x[i] + own->addend[i % own->period];
    return TENON_OK;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self;
    block->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    return block->data ? TENON_OK : tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory");
}

static tenon_status free_block(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    free(block->data);
    return TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)state;
    tenon_allocator device = {.size = sizeof device,
                              .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                              .name = "device",
                              .allocate = allocate,
                              .free = free_block};
    tenon_backend backend = {.size = sizeof backend,
                             .self = (void *)setup,
                             .supports = supports,
                             .compile = compile,
                             .release_executable = release,
                             .execute = execute,
                             .claims_custom = claims_custom,
                             .infer = infer};
    TENON_TRY(call->host->register_allocator(call, &device));
    return call->host->register_backend(call, &backend);
}

DEFINE_PLUGIN("thrifty", .open = open_plugin)
