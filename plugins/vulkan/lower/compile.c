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
        SAME(SIN), SAME(COS),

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
    case TENON_OP_RANGE: return lower_range;
    case TENON_OP_BLOCK_MATMUL: return lower_block_matmul;
    case TENON_OP_BLOCK_GATHER: return lower_block_gather;
    case TENON_OP_ROTARY: return lower_rotary;
    case TENON_OP_CACHE_UPDATE: return lower_cache_update;
    case TENON_OP_GROUPED_ATTENTION: return lower_grouped_attention;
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

/* Kernels are chosen by whether there is one row or more, so these two sizes lead to all of them. */
static void rehearse_node(builder *b, const tenon_node *declared)
{
    uint32_t fused = UINT32_MAX;
    for (int32_t size = 1; size <= 2 && b->status == TENON_OK; size++) {
        tenon_node *example = example_node(b, declared, size);
        b->node = example;
        b->fused = 0;
        if (example)
            lower_node(b);
        fused = MIN(fused, b->fused);
        b->call->host->free(b->call, example);
    }
    b->node = declared;
    b->fused = fused;
}

/* `node` is the same, or its copy with a session's shapes. */
static void take_node(builder *b, const tenon_node *declared, const tenon_node *node)
{
    b->node = node;
    b->fused = 0;
    b->varies = node_varies(declared);
    if (b->varies && b->purpose != RESHAPING)
        rehearse_node(b, declared);
    else
        lower_node(b);
}

bool knows_operator(void *self, tenon_op op)
{
    (void)self;
    return lowering_of(op) != NULL;
}

tenon_status supports_node(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    if (!lowering_of(node->op))
        return tenon_decline(call, "there is no kernel for %s", tenon_op_name(node->op));
    for (tenon_type type = TENON_TYPE_FLOAT64; type < TENON_TYPE_COUNT; type++)
        if (tenon_node_has_type(node, type))
            return tenon_decline(call, "there are no kernels for %s", tenon_type_name(type));
    if (((const gpu *)self)->settings.exact && tenon_rounds_floats(node) &&
        tenon_last_quantiser(node) > node->id)
        return tenon_decline(call, "floats are quantised after it, and its own are not exact");
    TENON_TRY(need_device(self, call));
    builder b = {.gpu = self, .call = call, .purpose = ASKING, .declared = graph};
    take_node(&b, node, node);
    return b.status;
}

bool probe_layer(gpu *g, tenon_call *call, const tenon_graph *graph, const tenon_node *declared,
                 const tenon_node *example, layer *found)
{
    builder b = {
        .gpu = g, .call = call, .purpose = ASKING, .declared = graph, .node = example, .probed = found};
    b.varies = node_varies(declared);
    *found = (layer){0};
    lower_node(&b);
    return b.status == TENON_OK && found->rows;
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
    place_ports(b);
    while (b->status == TENON_OK && b->position < part->node_count) {
        take_node(b, b->program->library->partition->nodes[b->position], part->nodes[b->position]);
        TENON_TRY(b->status);
        bool is_done = b->purpose != RESHAPING && !b->program->library->trial;
        for (uint32_t i = 0; is_done && i <= b->fused; i++)
            b->call->host->constants_done(b->call, part->nodes[b->position + i]);
        b->position += 1 + b->fused;
    }
    return b->status;
}

/* Steps point to values, so those cannot move. A node makes at most two for each operand and a few of its
 * own, which a resize in four passes has most of. */
static size_t most_values(const builder *b)
{
    const tenon_partition *part = b->program->partition;
    size_t count = port_count(part) + 1;
    for (uint32_t i = 0; i < part->node_count; i++)
        count += 2 * (size_t)part->nodes[i]->input_count + (part->nodes[i]->op == TENON_OP_RESIZE ? 12 : 4);
    return b->purpose == REHEARSING ? 2 * count : count;
}

/* Examples are copies, so an open partition finds its tensors by id. */
static tenon_status begin_program(builder *b)
{
    const tenon_host *host = b->call->host;
    program *p = b->program;
    b->tensors = (tenon_tensor_index){.capacity = p->partition->graph->tensor_count};
    TENON_TRY(p->partition->is_open ? TENON_OK : tenon_index_partition(b->call, p->partition, &b->tensors));
    p->value_capacity = p->value_capacity ? p->value_capacity : most_values(b);
    p->values = p->values ? p->values : host->alloc(b->call, p->value_capacity, sizeof *p->values);
    p->lives = p->lives ? p->lives : host->alloc(b->call, p->value_capacity, sizeof *p->lives);
    p->value_of = p->value_of ? p->value_of
                              : (value **)host->alloc(b->call, b->tensors.capacity + 1, sizeof *p->value_of);
    if (!p->values || !p->lives || !p->value_of)
        return TENON_ERROR_MEMORY;
    b->value_of = p->value_of;
    memset((void *)b->value_of, 0, b->tensors.capacity * sizeof *b->value_of);
    p->value_count = p->step_count = 0;
    p->table_bytes = 0;
    return TENON_OK;
}

static tenon_status repeat_steps(builder *b, uint32_t repeats)
{
    program *p = b->program;
    size_t count = p->step_count;
    if (reserve(b, &p->steps, &p->step_capacity, count, count * repeats, sizeof *p->steps))
        for (; p->step_count < count * repeats; p->step_count++)
            p->steps[p->step_count] = p->steps[p->step_count - count];
    return b->status;
}

static tenon_status build_program(builder *b)
{
    TENON_TRY(begin_program(b));
    TENON_TRY(lower_nodes(b));
    TENON_TRY(flush_uploads(b->gpu, b->call, &b->uploader));
    TENON_TRY(b->purpose == REHEARSING ? TENON_OK : lay_out_arena(b->gpu, b->call, b->program));
    const trial *t = b->program->library->trial;
    TENON_TRY(t ? repeat_steps(b, t->repeats) : TENON_OK);
    return check_validation(b->gpu, b->call);
}

static tenon_status lower_partition(gpu *g, tenon_call *call, program *p, purpose why)
{
    builder b = {
        .gpu = g, .call = call, .purpose = why, .declared = p->library->partition->graph, .program = p};
    unsigned pipelines = p->library->pipeline_count;
    tenon_status status = build_program(&b);
    close_uploader(g, call, &b.uploader);
    destroy_modules(g, &b.modules);
    if (status == TENON_OK && p->library->pipeline_count != pipelines && !p->library->trial)
        save_cache(g, call);
    return status;
}

tenon_status reshape_program(gpu *g, tenon_call *call, program *p, const tenon_partition *shaped)
{
    p->partition = shaped;
    return lower_partition(g, call, p, RESHAPING);
}

void clear_program(tenon_call *call, program *p)
{
    call->host->free(call, p->steps);
    call->host->free(call, p->values);
    call->host->free(call, p->tables);
    call->host->free(call, (void *)p->value_of);
    call->host->free(call, p->lives);
    *p = (program){.library = p->library, .partition = p->partition};
}

typedef struct compiled {
    program program; /* first, since it is the executable */
    library library;
} compiled;

static void free_compiled(gpu *g, tenon_call *call, compiled *c)
{
    library *l = &c->library;
    destroy_pipelines(g, call, l);
    for (size_t i = 0; i < l->weights_count; i++)
        free_allocation(g, &l->weights[i].import);
    call->host->free(call, l->weights);
    call->host->free(call, l->choices);
    clear_program(call, &c->program);
    call->host->free(call, c);
}

tenon_status make_executable(gpu *g, tenon_call *call, const tenon_partition *partition, const trial *t,
                             void **executable)
{
    compiled *c = call->host->alloc(call, 1, sizeof *c);
    if (!c)
        return TENON_ERROR_MEMORY;
    c->library.partition = partition;
    c->library.trial = t;
    c->library.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    program *p = &c->program;
    *p = (program){.library = &c->library, .partition = partition};
    tenon_status status = lower_partition(g, call, p, partition->is_open ? REHEARSING : COMPILING);
    if (status != TENON_OK) {
        free_compiled(g, call, c);
        return status;
    }
    sort_weights(&c->library);
    *executable = p;
    return TENON_OK;
}

tenon_status compile_program(void *self, tenon_call *call, const tenon_partition *partition,
                             void **executable)
{
    gpu *g = self;
    TENON_TRY(need_device(g, call));
    if (g->caps.software && !strcasecmp(g->settings.device, "auto"))
        TENON_TRY(call->host->fall_back(call, "no GPU was found, so a software Vulkan device stands in; "
                                              "`device = software` asks for that"));
    TENON_TRY(g->settings.tune ? tune_partition(g, call, partition) : TENON_OK);
    TENON_TRY(make_executable(g, call, partition, NULL, executable));
    program *p = *executable;
    const library *l = p->library;
    unsigned pipelines = l->pipeline_count;
    if (partition->is_open) {
        clear_program(call, p);
        tenon_note(call, "%u pipelines on %s, for any shapes", pipelines, g->properties.deviceName);
    } else {
        tenon_note(call, "%u dispatches of %u pipelines on %s, with an arena of %zu bytes", p->step_count,
                   pipelines, g->properties.deviceName, p->arena_bytes);
    }
    if (l->choice_count)
        tenon_note(call, "%zu kind%s of layer as tuned", l->choice_count, l->choice_count == 1 ? "" : "s");
#ifdef __GLIBC__
    /* The driver's small allocations now lie between the freed constants, and would keep those resident. */
    malloc_trim(0);
#endif
    note_copies(g, call, partition);
    return TENON_OK;
}

tenon_status release_program(void *self, tenon_call *call, void *executable)
{
    free_compiled(self, call, executable);
    return check_validation(self, call);
}
