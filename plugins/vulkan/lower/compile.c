/* Which nodes the backend takes, and a partition's program. */
#include <malloc.h>

#include <tenon/sdk/exact.h>

#include "plugins/vulkan/lower/builder.h"

int32_t operation_code(tenon_op op)
{
#define CODE(op, code) [TENON_OP_##op] = DO_##code
#define SAME(name) [TENON_OP_##name] = DO_##name
    // clang-format off
    static const uint8_t codes[TENON_OP_COUNT] = {
        SAME(ABS), SAME(NEG), SAME(SIGN), SAME(NOT), SAME(FLOOR), SAME(CEIL), SAME(ROUND), SAME(SQRT),
        SAME(RSQRT), SAME(EXP), SAME(LOG), SAME(ERF), SAME(TANH), SAME(SIGMOID), SAME(HARD_SIGMOID),
        SAME(SWISH), SAME(HARD_SWISH), SAME(GELU), SAME(ELU), SAME(LEAKY_RELU), SAME(SOFTPLUS), SAME(CLAMP),

        SAME(ADD), SAME(SUB), SAME(MUL), SAME(DIV), SAME(POW), SAME(SQUARED_DIFFERENCE), SAME(PRELU),
        SAME(EQUAL), SAME(NOT_EQUAL), SAME(LESS), SAME(LESS_EQUAL), SAME(SELECT),
        CODE(MAXIMUM, MAX), CODE(MINIMUM, MIN), CODE(AND, MIN), CODE(OR, MAX),

        CODE(MAX_POOL, MAX), CODE(AVERAGE_POOL, MEAN), CODE(REDUCE_SUM, ADD), CODE(REDUCE_MEAN, MEAN),
        CODE(REDUCE_PRODUCT, MUL), CODE(REDUCE_MAX, MAX), CODE(REDUCE_MIN, MIN),
        SAME(SOFTMAX), SAME(LOG_SOFTMAX), SAME(L2_NORMALIZE), SAME(LAYER_NORM)};
    // clang-format on
    return (unsigned)op < TENON_OP_COUNT ? codes[op] : 0;
}

typedef void lowering(builder *b);

static lowering *lowering_of(tenon_op op)
{
    switch (op) {
    case TENON_OP_CONV:
    case TENON_OP_DEPTHWISE_CONV:
    case TENON_OP_TRANSPOSE_CONV:
    case TENON_OP_FULLY_CONNECTED: return lower_conv;
    case TENON_OP_MATMUL: return lower_matmul;
    case TENON_OP_ATTENTION:
    case TENON_OP_SAFE_ATTENTION: return lower_attention;
    case TENON_OP_MAX_POOL:
    case TENON_OP_AVERAGE_POOL: return lower_pool;
    case TENON_OP_BATCH_NORM: return lower_batch_norm;
    case TENON_OP_SOFTMAX:
    case TENON_OP_LOG_SOFTMAX:
    case TENON_OP_L2_NORMALIZE:
    case TENON_OP_LAYER_NORM: return lower_normalise;
    case TENON_OP_RESHAPE:
    case TENON_OP_SQUEEZE:
    case TENON_OP_UNSQUEEZE: return lower_reshape;
    case TENON_OP_TRANSPOSE:
    case TENON_OP_SLICE:
    case TENON_OP_EXPAND: return lower_strided_copy;
    case TENON_OP_PAD:
    case TENON_OP_TILE: return lower_pad;
    case TENON_OP_CONCAT: return lower_concat;
    case TENON_OP_GATHER: return lower_gather;
    case TENON_OP_RESIZE: return lower_resize;
    case TENON_OP_CAST:
    case TENON_OP_QUANTIZE:
    case TENON_OP_DEQUANTIZE: return lower_convert;
    default: break;
    }
    if (tenon_op_family(op) == TENON_FAMILY_REDUCE)
        return lower_reduce;
    return operation_code(op) ? lower_elementwise : NULL;
}

/* A node with an empty result needs no step, unless it has indices to check. */
static void lower_node(builder *b)
{
    const tenon_node *node = b->node;
    if (node->outputs[0]->bytes || (node->op == TENON_OP_GATHER && node->inputs[1]->bytes))
        lowering_of(node->op)(b);
}

bool knows_operator(void *self, tenon_op op)
{
    (void)self;
    return lowering_of(op) != NULL;
}

tenon_status supports_node(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)graph;
    if (!lowering_of(node->op))
        return tenon_decline(call, "there is no kernel for %s", tenon_op_name(node->op));
    for (tenon_type type = TENON_TYPE_FLOAT64; type < TENON_TYPE_COUNT; type++)
        if (tenon_node_has_type(node, type))
            return tenon_decline(call, "there are no kernels for %s", tenon_type_name(type));
    if (((const gpu *)self)->settings.exact && tenon_rounds_floats(node) &&
        tenon_last_quantiser(node) > node->id)
        return tenon_decline(call, "floats are quantised after it, and its own are not exact");
    TENON_TRY(need_device(self, call));
    builder b = {.gpu = self, .call = call, .node = node};
    lower_node(&b);
    return b.status;
}

/* Gives each input and output of the partition a value. The input of a reshape that produces an output shares
 * that value, so the reshape needs no copy. */
static void place_ports(builder *b)
{
    const tenon_partition *part = b->program->partition;
    for (uint32_t i = 0; i < part->input_count; i++)
        *value_place(b, part->inputs[i]) = port_value(b, part->inputs[i]);
    for (uint32_t i = 0; i < part->output_count; i++)
        *value_place(b, part->outputs[i]) = port_value(b, part->outputs[i]);
    for (uint32_t i = part->node_count; i-- > 0;) {
        const tenon_node *node = part->nodes[i];
        const tenon_tensor *x = node->inputs[0];
        if (lowering_of(node->op) == lower_reshape && !tenon_is_constant(x) && !*value_place(b, x))
            *value_place(b, x) = *value_place(b, node->outputs[0]);
    }
}

static tenon_status lower_nodes(builder *b)
{
    const tenon_partition *part = b->program->partition;
    while (b->position < part->node_count) {
        b->node = part->nodes[b->position];
        b->fused = 0;
        lower_node(b);
        TENON_TRY(b->status);
        for (uint32_t i = 0; i <= b->fused; i++)
            b->call->host->constants_done(b->call, part->nodes[b->position++]);
    }
    return flush_uploads(b->gpu, b->call, &b->uploader);
}

/* On a discrete GPU the partition's inputs and outputs are in the arena too: inputs from the first step on,
 * and outputs until after the last. */
static tenon_status lay_out_arena(const gpu *g, tenon_call *call, program *p)
{
    tenon_lifetime *lives = call->host->alloc_temporary(call, p->value_count + 1, sizeof *lives);
    if (!lives)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < p->value_count; i++) {
        const value *v = &p->values[i];
        bool is_input = i < p->partition->input_count;
        bool is_output = !is_input && v->place == PLACE_PORT;
        if (v->place == PLACE_ARENA || (v->place == PLACE_PORT && !g->caps.unified))
            lives[i] = (tenon_lifetime){.bytes = roundup(v->bytes, MAX_ALIGNMENT),
                                        .first = is_input ? 0 : MIN(v->first_step, v->last_step),
                                        .last = is_output ? p->step_count : v->last_step};
    }
    TENON_TRY(call->host->plan_memory(call, lives, p->value_count, &p->arena_bytes));
    for (uint32_t i = 0; i < p->value_count; i++)
        p->values[i].offset = lives[i].offset;
    return TENON_OK;
}

static tenon_status build_program(builder *b)
{
    const tenon_host *host = b->call->host;
    program *p = b->program;
    /* Upper bounds: a node makes at most one step for each input and one more, and a step at most one value
     * for each slot. */
    size_t max_steps = 1;
    for (uint32_t i = 0; i < p->partition->node_count; i++)
        max_steps += p->partition->nodes[i]->input_count + 1;
    p->steps = host->alloc(b->call, max_steps, sizeof *p->steps);
    p->values = host->alloc(b->call, port_count(p->partition) + max_steps * SLOT_COUNT, sizeof *p->values);
    b->specialisations = host->alloc_temporary(b->call, max_steps, sizeof *b->specialisations);
    TENON_TRY(tenon_index_partition(b->call, p->partition, &b->tensors));
    b->value_of = host->alloc_temporary(b->call, b->tensors.capacity, sizeof *b->value_of);
    if (!p->steps || !p->values || !b->specialisations || !b->value_of)
        return TENON_ERROR_MEMORY;
    place_ports(b);
    TENON_TRY(lower_nodes(b));
    TENON_TRY(lay_out_arena(b->gpu, b->call, p));
    return check_validation(b->gpu, b->call);
}

static void free_program(gpu *g, tenon_call *call, program *p)
{
    for (uint32_t i = 0; i < p->step_count; i++)
        if (p->steps[i].owns_pipeline)
            DESTROY(g, Pipeline, p->steps[i].pipeline);
    for (uint32_t i = 0; i < p->value_count; i++)
        free_allocation(g, &p->values[i].import);
    call->host->free(call, p->steps);
    call->host->free(call, p->values);
    call->host->free(call, p);
}

tenon_status compile_program(void *self, tenon_call *call, const tenon_partition *partition,
                             void **executable)
{
    gpu *g = self;
    TENON_TRY(need_device(g, call));
    if (g->caps.software && !strcasecmp(g->settings.device, "auto"))
        TENON_TRY(call->host->fall_back(call, "no GPU was found, so a software Vulkan device stands in; "
                                              "`device = software` asks for that"));
    program *p = call->host->alloc(call, 1, sizeof *p);
    if (!p)
        return TENON_ERROR_MEMORY;
    p->partition = partition;
    builder b = {.gpu = g, .call = call, .program = p};
    tenon_status status = build_program(&b);
    close_uploader(g, call, &b.uploader);
    destroy_modules(g, &b.modules);
    if (status != TENON_OK) {
        free_program(g, call, p);
        return status;
    }
    save_cache(g, call);
#ifdef __GLIBC__
    /* The driver's small allocations now lie between the freed constants, and would keep those resident. */
    malloc_trim(0);
#endif
    tenon_note(call, "%u dispatches on %s, with an arena of %zu bytes", p->step_count,
               g->properties.deviceName, p->arena_bytes);
    note_copies(g, call, partition);
    *executable = p;
    return TENON_OK;
}

tenon_status release_program(void *self, tenon_call *call, void *executable)
{
    free_program(self, call, executable);
    return check_validation(self, call);
}
