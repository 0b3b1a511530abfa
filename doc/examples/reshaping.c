/* A backend for float32 fully connected layers that does each piece of work as early as it can, as one for a
 * device would:
 *
 *   compile   once for a model         packs the weights, or gets them from the cache on disk
 *   prepare   once for a session       makes its list of commands
 *   reshape   when its shapes change   gives the commands their sizes, and memory for what lies between them
 *   bind      when its buffers change  gives them their addresses
 *   execute   for each run             runs them
 *
 *     cc -shared -fPIC -Wl,--build-id -o dense.so reshaping.c $(pkg-config --cflags --libs tenon-plugin)
 *     tenon inspect MODEL --set dense.library=./dense.so --backends dense,cpu --set runtime.cache=DIR */
#include <tenon/plugin.h>
#include <tenon/sdk/values.h>

/* Sessions share this, and only read it. */
typedef struct program {
    const tenon_partition *partition;
    const float *weights[]; /* for each node; each row is followed by its bias */
} program;

typedef struct command {
    size_t rows;
    size_t offset; /* of its result in the session's memory, unless that is an output of the partition */
    const float *x;
    float *y;
} command;

typedef struct instance {
    const program *program;
    const tenon_block *between;
    command commands[]; /* for each node */
} instance;

/* The shapes of x and y may be unknown here. */
static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self, (void)graph;
    if (node->op != TENON_OP_FULLY_CONNECTED || !tenon_node_has_type(node, TENON_TYPE_FLOAT32))
        return tenon_decline(call, "it takes only fully connected layers of float32");
    const tenon_tensor *weights = node->inputs[1], *bias = tenon_input(node, 2);
    if (tenon_is_constant(node->inputs[0]) || !tenon_is_constant(weights) || !weights->bytes ||
        (bias && !tenon_is_constant(bias)))
        return tenon_decline(call, "it needs constant weights, and an input that is not constant");
    return TENON_OK;
}

/* The block is not fresh if another partition has filled it, or an earlier load that the cache remembers. */
static tenon_status pack(tenon_call *call, const tenon_node *node, const float **result)
{
    const tenon_tensor *weights = node->inputs[1], *bias = tenon_input(node, 2);
    size_t units = (size_t)weights->shape.dims[0], depth = (size_t)weights->shape.dims[1];
    const uint64_t key[] = {weights->constant_id, bias ? bias->constant_id : 0};
    const tenon_block *block;
    bool fresh;
    TENON_TRY(call->host->kept_weights(call, NULL, key, sizeof key, units * (depth + 1) * sizeof(float),
                                       &block, &fresh));
    float *packed = block->data;
    for (size_t unit = 0; fresh && unit < units; unit++) {
        for (size_t i = 0; i < depth; i++)
            *packed++ = tenon_constant_real(weights, unit * depth + i);
        *packed++ = bias ? tenon_constant_real(bias, unit) : 0;
    }
    tenon_note(call, "%s the weights of node %u", fresh ? "packed" : "found", node->id);
    *result = block->data;
    return TENON_OK;
}

static tenon_status release(void *self, tenon_call *call, void *made)
{
    (void)self;
    call->host->free(call, made);
    return TENON_OK;
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    program *p = *executable =
        call->host->alloc(call, 1, sizeof *p + partition->node_count * sizeof(float *));
    if (!p)
        return TENON_ERROR_MEMORY;
    p->partition = partition;
    tenon_status status = TENON_OK;
    for (uint32_t i = 0; i < partition->node_count && status == TENON_OK; i++)
        status = pack(call, partition->nodes[i], &p->weights[i]);
    if (status != TENON_OK)
        release(self, call, p);
    return status;
}

/* Where the tensor is in a list, or `count`. */
static uint32_t find(const tenon_tensor *const *list, uint32_t count, const tenon_tensor *t)
{
    uint32_t index = 0;
    while (index < count && list[index] != t)
        index++;
    return index;
}

/* The session owns the memory, and gives a new block only when it is asked for more than before. */
static tenon_status reshape(void *self, tenon_call *call, void *prepared, const tenon_partition *shaped)
{
    (void)self;
    instance *in = prepared;
    size_t bytes = 0;
    for (uint32_t i = 0; i < shaped->node_count; i++) {
        const tenon_tensor *y = shaped->nodes[i]->outputs[0];
        in->commands[i].rows = tenon_elements(y) / (size_t)y->shape.dims[y->shape.rank - 1];
        in->commands[i].offset = bytes;
        if (find(shaped->outputs, shaped->output_count, y) == shaped->output_count)
            bytes += tenon_align(y->bytes);
    }
    return call->host->session_memory(call, NULL, "between", bytes ? bytes : 1, &in->between);
}

/* The core calls `reshape` only for an open partition. Any other has its shapes already. */
static tenon_status prepare(void *self, tenon_call *call, void *executable, void **prepared)
{
    const program *p = executable;
    instance *in = *prepared =
        call->host->alloc(call, 1, sizeof *in + p->partition->node_count * sizeof(command));
    if (!in)
        return TENON_ERROR_MEMORY;
    in->program = p;
    tenon_status status = p->partition->is_open ? TENON_OK : reshape(self, call, in, p->partition);
    if (status != TENON_OK)
        release(self, call, in);
    return status;
}

static void *address_of(const instance *in, const tenon_bindings *bindings, const tenon_tensor *t)
{
    const tenon_partition *part = in->program->partition;
    uint32_t input = find(part->inputs, part->input_count, t);
    uint32_t output = find(part->outputs, part->output_count, t);
    if (input < part->input_count)
        return tenon_span_data(&bindings->inputs[input]);
    if (output < part->output_count)
        return tenon_span_data(&bindings->outputs[output]);
    return (char *)in->between->data + in->commands[t->producer->id - part->nodes[0]->id].offset;
}

static tenon_status bind(void *self, tenon_call *call, void *prepared, const tenon_bindings *bindings)
{
    (void)self, (void)call;
    instance *in = prepared;
    const tenon_partition *part = in->program->partition;
    for (uint32_t i = 0; i < part->node_count; i++) {
        in->commands[i].x = address_of(in, bindings, part->nodes[i]->inputs[0]);
        in->commands[i].y = address_of(in, bindings, part->nodes[i]->outputs[0]);
    }
    return TENON_OK;
}

static void run_command(const command *c, const tenon_node *node, const float *weights)
{
    size_t units = (size_t)node->inputs[1]->shape.dims[0], depth = (size_t)node->inputs[1]->shape.dims[1];
    float least = tenon_attr_float(node, TENON_ATTR_MIN), most = tenon_attr_float(node, TENON_ATTR_MAX);
    for (size_t at = 0; at < c->rows * units; at++) {
        const float *row = weights + at % units * (depth + 1);
        float sum = row[depth];
        for (size_t i = 0; i < depth; i++)
            sum += row[i] * c->x[at / units * depth + i];
        c->y[at] = sum < least ? least : sum > most ? most : sum;
    }
}

static tenon_status execute(void *self, tenon_call *call, void *prepared, const tenon_bindings *bindings)
{
    (void)self, (void)bindings;
    const instance *in = prepared;
    const program *p = in->program;
    for (uint32_t i = 0; i < p->partition->node_count; i++) {
        TENON_TRY(call->host->poll(call));
        run_command(&in->commands[i], p->partition->nodes[i], p->weights[i]);
    }
    return TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    /* A host of release 1.0 has a shorter table. */
    if (call->host->size < offsetof(tenon_host, kept_weights) + sizeof call->host->kept_weights)
        return tenon_fail(call, TENON_ERROR_UNSUPPORTED, NULL, "it needs Tenon 1.1");
    tenon_backend backend = {.size = sizeof backend,
                             .supports = supports,
                             .compile = compile,
                             .release_executable = release,
                             .prepare = prepare,
                             .release_instance = release,
                             .reshape = reshape,
                             .bind = bind,
                             .execute = execute};
    return call->host->register_backend(call, &backend);
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "dense",
                                        .version = "1.0",
                                        .open = open_plugin};
    (void)oldest_abi, (void)newest_abi;
    return &plugin;
}
