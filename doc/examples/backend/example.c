/* A complete Tenon backend. It runs fully connected layers and softmax, on float32 or int8 tensors, by
 * computing in float. A real one would hand that work to its device. */
#include <tenon/plugin.h>
#include <tenon/sdk/values.h>

typedef struct backend {
    int64_t max_weights;
    bool exact;
} backend;

/* Nodes and tensors outlive the executable. Only the constants' data does not. */
typedef struct step {
    const tenon_node *node;
    const float *weights; /* each row is followed by its bias */
} step;

typedef struct program {
    const tenon_partition *partition;
    size_t scratch_bytes;
    tenon_lifetime *results; /* in scratch: those of node i, if they stay inside the partition */
    step steps[];
} program;

static bool is_readable(const tenon_tensor *t)
{
    return t->type == TENON_TYPE_FLOAT32 || (t->type == TENON_TYPE_INT8 && t->quant.count == 1);
}

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    const backend *settings = self;
    (void)graph;
    if (node->op != TENON_OP_FULLY_CONNECTED && node->op != TENON_OP_SOFTMAX)
        return tenon_decline(call, "it has no kernel for %s", tenon_op_name(node->op));
    const tenon_tensor *x = node->inputs[0], *weights = tenon_input(node, 1), *bias = tenon_input(node, 2);
    if (!is_readable(x) || !is_readable(node->outputs[0]) || tenon_is_constant(x) || !x->bytes)
        return tenon_decline(call, "it takes float32 and int8 tensors that are not constant or empty");
    if (x->quant.count && (settings->exact || tenon_attr_find(node, TENON_ATTR_ROUNDING)))
        return tenon_decline(call, "it rounds in its own way");
    if (!weights && tenon_axis(node, x->shape.rank) != x->shape.rank - 1)
        return tenon_decline(call, "it takes a softmax only along the last axis");
    if (weights && (!tenon_is_constant(weights) || (bias && !tenon_is_constant(bias))))
        return tenon_decline(call, "the weights are not constant");
    if (bias && x->quant.count && !bias->quant.count)
        return tenon_decline(call, "the bias has no scale of its own");
    if (weights && (int64_t)weights->bytes > settings->max_weights)
        return tenon_decline(call, "the weights are larger than max_weights");
    return TENON_OK;
}

/* The model keeps the block, and gives it again when another input shape is compiled. */
static tenon_status pack_weights(tenon_call *call, step *s)
{
    const tenon_tensor *weights = s->node->inputs[1], *bias = tenon_input(s->node, 2);
    size_t rows = (size_t)weights->shape.dims[0], depth = (size_t)weights->shape.dims[1];
    const uint64_t key[] = {weights->constant_id, bias ? bias->constant_id : 0};
    const tenon_block *block;
    bool fresh;
    TENON_TRY(
        call->host->weights(call, NULL, key, sizeof key, rows * (depth + 1) * sizeof(float), &block, &fresh));
    float *packed = block->data;
    for (size_t row = 0; fresh && row < rows; row++) {
        for (size_t i = 0; i < depth; i++)
            *packed++ = tenon_constant_real(weights, row * depth + i);
        *packed++ = bias ? tenon_constant_real(bias, row) : 0;
    }
    s->weights = block->data;
    return TENON_OK;
}

/* Where the tensor is in a list, or `count`. */
static uint32_t find(const tenon_tensor *const *list, uint32_t count, const tenon_tensor *t)
{
    uint32_t index = 0;
    while (index < count && list[index] != t)
        index++;
    return index;
}

/* The core places the partition's inputs and outputs. What lies between them is ours to place. */
static tenon_status plan(tenon_call *call, program *p)
{
    const tenon_partition *part = p->partition;
    for (uint32_t i = 0; i < part->node_count; i++) {
        const tenon_node *node = p->steps[i].node = part->nodes[i];
        const tenon_tensor *y = node->outputs[0];
        bool is_inside = find(part->outputs, part->output_count, y) == part->output_count;
        p->results[i] = (tenon_lifetime){.bytes = is_inside ? y->bytes : 0, .first = i, .last = i};
        for (uint32_t j = 0; is_inside && j < y->user_count; j++)
            if (y->users[j]->id - part->nodes[0]->id > p->results[i].last)
                p->results[i].last = y->users[j]->id - part->nodes[0]->id;
        if (node->op == TENON_OP_FULLY_CONNECTED)
            TENON_TRY(pack_weights(call, &p->steps[i]));
    }
    TENON_TRY(call->host->plan_memory(call, p->results, part->node_count, &p->scratch_bytes));
    call->host->need_scratch(call, p->scratch_bytes);
    return TENON_OK;
}

static tenon_status release(void *self, tenon_call *call, void *executable)
{
    (void)self;
    call->host->free(call, ((program *)executable)->results);
    call->host->free(call, executable);
    return TENON_OK;
}

/* A host function that fails has recorded the cause, so its status only needs passing on. */
static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    program *p = *executable = call->host->alloc(call, 1, sizeof *p + partition->node_count * sizeof(step));
    if (!p)
        return TENON_ERROR_MEMORY;
    p->partition = partition;
    p->results = call->host->alloc(call, partition->node_count, sizeof *p->results);
    tenon_status status = p->results ? plan(call, p) : TENON_ERROR_MEMORY;
    if (status != TENON_OK)
        release(self, call, p);
    return status;
}

static float load(const tenon_tensor *t, const void *data, size_t index)
{
    float stored = tenon_load_float(data, t->type, index);
    return t->quant.count ? t->quant.scales[0] * (stored - (float)t->quant.zero_points[0]) : stored;
}

static void store(const tenon_node *node, void *data, size_t index, float value)
{
    const tenon_quant *quant = &node->outputs[0]->quant;
    value =
        fminf(fmaxf(value, tenon_attr_float(node, TENON_ATTR_MIN)), tenon_attr_float(node, TENON_ATTR_MAX));
    if (quant->count)
        ((int8_t *)data)[index] =
            (int8_t)fminf(fmaxf(rintf(value / quant->scales[0]) + (float)quant->zero_points[0], -128), 127);
    else
        ((float *)data)[index] = value;
}

static void run_fully_connected(const step *s, const void *in, void *out)
{
    const tenon_tensor *x = s->node->inputs[0];
    size_t units = (size_t)s->node->inputs[1]->shape.dims[0],
           depth = (size_t)s->node->inputs[1]->shape.dims[1];
    for (size_t at = 0; at < tenon_elements(s->node->outputs[0]); at++) {
        const float *row = s->weights + at % units * (depth + 1);
        float sum = row[depth];
        for (size_t i = 0; i < depth; i++)
            sum += row[i] * load(x, in, at / units * depth + i);
        store(s->node, out, at, sum);
    }
}

static void run_softmax(const step *s, const void *in, void *out)
{
    const tenon_tensor *x = s->node->inputs[0];
    size_t length = (size_t)x->shape.dims[x->shape.rank - 1];
    float beta = tenon_attr_float(s->node, TENON_ATTR_BETA);
    for (size_t start = 0; start < tenon_elements(x); start += length) {
        float largest = -INFINITY, total = 0;
        for (size_t i = start; i < start + length; i++)
            largest = fmaxf(largest, beta * load(x, in, i));
        for (size_t i = start; i < start + length; i++)
            total += expf(beta * load(x, in, i) - largest);
        for (size_t i = start; i < start + length; i++)
            store(s->node, out, i, expf(beta * load(x, in, i) - largest) / total);
    }
}

static void *data_of(const program *p, const tenon_bindings *bindings, char *scratch, const tenon_tensor *t)
{
    const tenon_partition *part = p->partition;
    uint32_t input = find(part->inputs, part->input_count, t),
             output = find(part->outputs, part->output_count, t);
    if (input < part->input_count)
        return tenon_span_data(&bindings->inputs[input]);
    if (output < part->output_count)
        return tenon_span_data(&bindings->outputs[output]);
    return scratch + p->results[t->producer->id - part->nodes[0]->id].offset;
}

/* Sessions on several threads share the program, so a run writes only to scratch and its outputs. */
static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    const program *p = instance;
    tenon_span scratch;
    (void)self;
    TENON_TRY(call->host->scratch(call, p->scratch_bytes, &scratch));
    for (const step *s = p->steps; s < p->steps + p->partition->node_count; s++) {
        TENON_TRY(call->host->poll(call));
        (s->weights ? run_fully_connected
                    : run_softmax)(s, data_of(p, bindings, tenon_span_data(&scratch), s->node->inputs[0]),
                                   data_of(p, bindings, tenon_span_data(&scratch), s->node->outputs[0]));
    }
    return TENON_OK;
}

/* If this fails, the core frees what it allocated. */
static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    backend *self = *state = call->host->alloc(call, 1, sizeof *self);
    if (!self)
        return TENON_ERROR_MEMORY;
    *self = (backend){setup->values[0]->number, setup->exact};
    tenon_backend offer = {.size = sizeof offer,
                           .self = self,
                           .supports = supports,
                           .compile = compile,
                           .release_executable = release,
                           .execute = execute};
    return call->host->register_backend(call, &offer);
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    call->host->free(call, state);
    return TENON_OK;
}

#ifdef TENON_ABI_REVISION /* the headers of release 1.0 lack the entry */
/* It has no thread, lock or device that a fork() would leave behind. */
static tenon_status after_fork(tenon_call *call, void *state)
{
    (void)call, (void)state;
    return TENON_OK;
}
#endif

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_option options[] = {{.size = sizeof(tenon_option),
                                            .type = TENON_OPTION_BYTES,
                                            .name = "max_weights",
                                            .default_value = "64MiB",
                                            .help = "A layer with more weights is left to the next backend"}};
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "example",
                                        .version = "1.0",
                                        .summary = "Fully connected layers and softmax",
                                        .options = options,
                                        .option_count = 1,
                                        .open = open_plugin,
#ifdef TENON_ABI_REVISION
                                        .after_fork = after_fork,
#endif
                                        .close = close_plugin};
    (void)oldest_abi, (void)newest_abi;
    return &plugin;
}
