/* Finds the fastest candidate for each kind of layer in a partition. */
#include <stdio.h>

#include "plugins/vulkan/lower/builder.h"
#include "plugins/vulkan/tune/bench.h"

enum { MAX_REPEATS = 16 };

/* Multiply-adds in one run, for the submission itself to count little. */
static const double run_work[] = {
    [DEVICE_MOBILE] = 5e7, [DEVICE_INTEGRATED] = 5e8, [DEVICE_DISCRETE] = 5e9, [DEVICE_SOFTWARE] = 0};

/* A candidate must beat the default by more than noise would. */
static const double least_gain = 1.02;

typedef struct tuner {
    gpu *gpu;
    tenon_call *call;
    const tenon_partition *partition;
    uint32_t position;
    layer *done; /* as keys */
    uint32_t done_count;
} tuner;

typedef struct label {
    char text[96];
} label;

static label label_of(tiling t)
{
    label l;
    char split[24] = "";
    if (t.split > 1)
        snprintf(split, sizeof split, ", split %u ways", t.split);
    snprintf(l.text, sizeof l.text, "%s%s %ux%u%s%s", t.winograd ? "winograd, " : "",
             t.shares ? "shared" : "direct", t.tile_rows, 4 * t.tile_quads, split,
             t.subgroups ? ", with subgroups" : "");
    return l;
}

static uint32_t repeats_of(const gpu *g, const layer *l)
{
    double work = 16.0 * l->rows * l->panels * l->panel_quads * l->taps * l->loads;
    return (uint32_t)fmin(fmax(run_work[g->caps.device_class] / work, 1), MAX_REPEATS);
}

/* The default is timed first and last, since a device may take a while to raise its clock. */
static tenon_status race(const tuner *t, bench *b, const layer *l, const tiling *all, uint32_t count)
{
    double times[MAX_CANDIDATES] = {0};
    TENON_TRY(open_bench(b));
    for (uint32_t i = 0; i < count || (i == count && isfinite(times[0])); i++) {
        const trial each = {{key_of(*l), all[i < count ? i : 0]}, repeats_of(t->gpu, l)};
        double time;
        t->call->host->progress(t->call, "tuning", (uint64_t)t->position * (count + 1) + i,
                                (uint64_t)t->partition->node_count * (count + 1));
        TENON_TRY(run_trial(b, &each, &time));
        if (isinf(time))
            tenon_report(t->call, TENON_SEVERITY_WARNING, TENON_ERROR_DEVICE, b->declared,
                         "the candidate `%s` differs from the reference kernels",
                         label_of(each.forced.tiling).text);
        times[i < count ? i : 0] = i < count || isinf(time) ? time : fmin(time, times[0]);
    }
    uint32_t best = 0;
    for (uint32_t i = 1; i < count; i++)
        if (times[i] < times[best] && times[i] * least_gain < times[0])
            best = i;
    if (isinf(times[best]))
        return TENON_OK;
    keep_winner(t->gpu, t->call, l, all[best]);
    char gain[48] = "the default";
    if (best && isfinite(times[0]))
        snprintf(gain, sizeof gain, "%.2f times as fast as the default", times[0] / times[best]);
    tenon_note(t->call, "%u candidates for %s '%.48s', with %u row%s: %s; %s", count,
               tenon_op_name(b->node->op), b->declared->name, l->rows, l->rows == 1 ? "" : "s",
               label_of(all[best]).text, isfinite(times[0]) ? gain : "the default is wrong");
    return TENON_OK;
}

static tenon_status tune_node(tuner *t, const tenon_node *declared, const tenon_node *node)
{
    layer l;
    if (!probe_layer(t->gpu, t->call, t->partition->graph, declared, node, &l))
        return TENON_OK;
    layer key = key_of(l);
    for (uint32_t i = 0; i < t->done_count; i++)
        if (memcmp(&t->done[i], &key, sizeof key) == 0)
            return TENON_OK;
    t->done[t->done_count++] = key;
    tiling all[MAX_CANDIDATES];
    uint32_t count = list_candidates(t->gpu, &l, all);
    if (count < 2)
        return TENON_OK;
    bench b = {
        .gpu = t->gpu, .call = t->call, .graph = t->partition->graph, .declared = declared, .node = node};
    tenon_status status = race(t, &b, &l, all, count);
    close_bench(&b);
    return status;
}

static bool is_product(const tenon_node *node)
{
    return node->op == TENON_OP_CONV || node->op == TENON_OP_DEPTHWISE_CONV ||
           node->op == TENON_OP_TRANSPOSE_CONV || node->op == TENON_OP_FULLY_CONNECTED ||
           node->op == TENON_OP_MATMUL || node->op == TENON_OP_BLOCK_MATMUL;
}

/* Example shapes fit each other only if the free dimensions pass straight through: an image's batch, or the
 * rows of a product with weights. Returns how many there are, or 0 if they do not. */
static int32_t count_passing_axes(const tenon_node *node)
{
    const tenon_shape *x = &node->inputs[0]->shape, *y = &node->outputs[0]->shape;
    for (uint32_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !tenon_is_constant(node->inputs[i]))
            return 0;
    if (x->rank != y->rank || tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A) ||
        (node->op == TENON_OP_FULLY_CONNECTED && x->dims[x->rank - 1] != node->inputs[1]->shape.dims[1]))
        return 0;
    int32_t passing = tenon_op_family(node->op) == TENON_FAMILY_WINDOW ? 1 : x->rank - 1, count = 0;
    for (int32_t i = 0; i < x->rank; i++) {
        if (i < passing ? x->dims[i] != y->dims[i] : x->dims[i] < 0 || y->dims[i] < 0)
            return 0;
        count += x->dims[i] < 0;
    }
    return count;
}

static tenon_status tune_example(tuner *t, const tenon_node *declared, int32_t size)
{
    builder b = {.gpu = t->gpu, .call = t->call};
    tenon_node *example = example_node(&b, declared, size);
    if (!example)
        return b.status == TENON_ERROR_UNSUPPORTED ? TENON_OK : b.status;
    tenon_status status = tune_node(t, declared, example);
    t->call->host->free(t->call, example);
    return status;
}

/* With free dimensions, one row and a few dozen stand for all. */
static tenon_status tune_shapes(tuner *t, const tenon_node *node)
{
    if (!node_varies(node))
        return tune_node(t, node, node);
    int32_t axes = count_passing_axes(node);
    if (!axes)
        return TENON_OK;
    TENON_TRY(tune_example(t, node, 1));
    if (tenon_op_family(node->op) == TENON_FAMILY_WINDOW)
        return TENON_OK;
    return tune_example(t, node, axes == 1 ? 32 : axes == 2 ? 6 : 2);
}

tenon_status tune_partition(gpu *g, tenon_call *call, const tenon_partition *partition)
{
    tuner t = {.gpu = g, .call = call, .partition = partition};
    if (!(t.done = call->host->alloc_temporary(call, partition->node_count, 2 * sizeof *t.done)))
        return TENON_ERROR_MEMORY;
    for (; t.position < partition->node_count; t.position++) {
        const tenon_node *node = partition->nodes[t.position];
        if (is_product(node) && node->input_count <= MAX_BENCH_INPUTS)
            TENON_TRY(tune_shapes(&t, node));
    }
    return TENON_OK;
}
