/* Updates of a cache, and attention over it. The queries that share one of its heads are computed together.
 *
 * Many queries are cut into tiles. A few are cut along their keys instead, into spans, whose partial results
 * are merged at the end. The spans follow from the shapes and lengths alone, so threads change no result. */
#include "../kernels/decoder.h"
#include "../reference/decoder.h"
#include "ops.h"

/* All are estimates. */
enum {
    MAX_FEW_QUERIES = 3,
    MAX_SPANS = 16, /* for all queries together, though each has at least one */
    MIN_SPAN_KEYS = 64,
    TASKS_PER_THREAD = 4,
    HALVES_PER_TASK = 1 << 14,
    MAX_TOGETHER = 2 * CPU_MAX_LANES,
};

struct attention {
    cache_layout keys, values;
    struct cpu_cache_head head; /* without its pointers */
    key_window window;          /* without its length */
    size_t heads, share;        /* of the queries: in all, and for each head of the cache */
    size_t mask_strides[3];
    bool is_few;
    size_t most_spans, partial_floats, parts; /* for a few queries; `parts` is the tasks of each */
    size_t tiles;                             /* for many: of one head of the cache */
};

static struct cpu_cache_head head_at(const struct cpu_step *step, const struct cpu_run *run, size_t entry,
                                     size_t index)
{
    const struct attention *data = step->data;
    struct cpu_cache_head head = data->head;
    head.keys = cpu_floats_in(cpu_data(run, step->inputs[GROUPED_KEYS])) + entry * data->keys.batch_stride +
                index * data->keys.head_stride;
    head.values = cpu_floats_in(cpu_data(run, step->inputs[GROUPED_VALUES])) +
                  entry * data->values.batch_stride + index * data->values.head_stride;
    return head;
}

static key_window window_of(const struct cpu_step *step, const struct cpu_run *run, size_t entry)
{
    const struct attention *data = step->data;
    key_window window = data->window;
    window.length =
        (size_t)entry_of_batch(tenon_input(step->node, GROUPED_LENGTHS),
                               cpu_data(run, step->inputs[GROUPED_LENGTHS]), entry, data->keys.time);
    return window;
}

static struct cpu_query query_at(const struct cpu_step *step, const struct cpu_run *run, size_t entry,
                                 size_t index, size_t head, key_range seen)
{
    const struct attention *data = step->data;
    const float *mask = cpu_floats_in(cpu_data(run, step->inputs[GROUPED_MASK]));
    size_t row = (entry * data->window.queries + index) * data->heads + head;
    size_t in_mask =
        entry * data->mask_strides[0] + head * data->mask_strides[1] + index * data->mask_strides[2];
    return (struct cpu_query){
        cpu_floats_in(cpu_data(run, step->inputs[GROUPED_QUERIES])) + row * data->head.depth,
        mask ? mask + in_mask : NULL,
        cpu_floats_out(cpu_data(run, step->outputs[0])) + row * data->head.value_depth, seen.first, seen.end};
}

/* Each task takes every so many tiles, since later ones see more keys. */
static void tiles_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct attention *data = step->data;
    size_t width = 2 * step->plugin->isa->kernels->lanes, rows = data->window.queries * data->share;
    size_t count = data->keys.batch * data->keys.heads * data->tiles;
    for (size_t tile = task; tile < count && !cpu_must_stop(run->stop); tile += step->tasks) {
        size_t first = tile % data->tiles * width, end = cpu_min(first + width, rows);
        size_t index = tile / data->tiles % data->keys.heads, entry = tile / data->tiles / data->keys.heads;
        const key_window window = window_of(step, run, entry);
        const struct cpu_cache_head head = head_at(step, run, entry, index);
        struct cpu_query queries[MAX_TOGETHER];
        for (size_t row = first; row < end; row++)
            queries[row - first] =
                query_at(step, run, entry, row / data->share, index * data->share + row % data->share,
                         keys_seen(&window, row / data->share));
        step->plugin->isa->decoder->attend_tile(&head, queries, end - first, scratch);
    }
}

/* The keys of one query. */
struct spans {
    key_range seen;
    size_t count;
};

static struct spans spans_of(const struct cpu_step *step, const struct cpu_run *run, size_t query)
{
    const struct attention *data = step->data;
    const key_window window = window_of(step, run, query / data->window.queries);
    struct spans spans = {keys_seen(&window, query % data->window.queries), 1};
    while (2 * spans.count <= data->most_spans &&
           2 * spans.count * MIN_SPAN_KEYS <= spans.seen.end - spans.seen.first)
        spans.count *= 2;
    return spans;
}

/* Spans are whole tiles where they can be. */
static size_t span_start(const struct spans *spans, uint64_t span)
{
    size_t keys = spans->seen.end - spans->seen.first;
    size_t tiles = (size_t)(span * cpu_divide_up(keys, CPU_SPAN_TILE) / spans->count);
    return spans->seen.first + cpu_min(tiles * CPU_SPAN_TILE, keys);
}

/* The partials are [query][span][head], in the first worker's scratch. */
static float *partial_at(const struct cpu_step *step, const struct cpu_run *run, size_t query, size_t span,
                         size_t head)
{
    const struct attention *data = step->data;
    return cpu_floats_out(cpu_scratch(run, step, 0)) +
           ((query * data->most_spans + span) * data->heads + head) * data->partial_floats;
}

/* A task takes consecutive units of one query. A unit is one span of one head of the cache. */
static void spans_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    (void)scratch;
    const struct attention *data = step->data;
    size_t query = task / data->parts, entry = query / data->window.queries, shared = data->keys.heads;
    const struct spans spans = spans_of(step, run, query);
    uint64_t part = task % data->parts, units = (uint64_t)spans.count * shared;
    size_t end = (size_t)((part + 1) * units / data->parts);
    for (size_t unit = (size_t)(part * units / data->parts); unit < end && !cpu_must_stop(run->stop);) {
        size_t at = unit / shared, index = unit % shared, heads = cpu_min(shared - index, end - unit);
        const struct cpu_cache_head head = head_at(step, run, entry, index);
        const struct cpu_query first =
            query_at(step, run, entry, query % data->window.queries, index * data->share, spans.seen);
        const struct cpu_span span = {.queries = first.query,
                                      .mask = first.mask,
                                      .partials = partial_at(step, run, query, at, index * data->share),
                                      .heads = heads,
                                      .share = data->share,
                                      .key_stride = data->keys.head_stride,
                                      .value_stride = data->values.head_stride,
                                      .mask_stride = data->mask_strides[1],
                                      .partial_stride = data->partial_floats,
                                      .first = span_start(&spans, at),
                                      .end = span_start(&spans, at + 1),
                                      .prefetch_end = span_start(&spans, cpu_divide_up(end, shared))};
        step->plugin->isa->decoder->attend_to_span(&head, &span);
        unit += heads;
    }
}

static tenon_status run_attention(const struct cpu_step *step, const struct cpu_run *run)
{
    const struct attention *data = step->data;
    TENON_TRY(
        check_lengths(run->call, step->node, cpu_data(run, step->inputs[GROUPED_LENGTHS]), data->keys.time));
    TENON_TRY(cpu_run_tasks(step, run));
    float *output = cpu_floats_out(cpu_data(run, step->outputs[0]));
    for (size_t query = 0; data->is_few && query < data->keys.batch * data->window.queries; query++) {
        size_t spans = spans_of(step, run, query).count;
        for (size_t head = 0; head < data->heads; head++, output += data->head.value_depth)
            step->plugin->isa->decoder->merge_partials(partial_at(step, run, query, 0, head), spans,
                                                       data->heads * data->partial_floats,
                                                       data->head.value_depth, output);
    }
    return TENON_OK;
}

static struct attention describe(const tenon_node *node, size_t lanes, size_t threads)
{
    const tenon_shape *queries = &node->inputs[GROUPED_QUERIES]->shape;
    const tenon_tensor *mask = tenon_input(node, GROUPED_MASK);
    const plain_strides strides = plain_strides_of(mask ? &mask->shape : NULL, 4);
    struct attention data = {
        .keys = attended_layout(node, GROUPED_KEYS),
        .values = attended_layout(node, GROUPED_VALUES),
        .window = {0, (size_t)queries->dims[1], (size_t)tenon_attr_int(node, TENON_ATTR_LOOK_BACK),
                   tenon_attr_int(node, TENON_ATTR_CAUSAL)},
        .heads = (size_t)queries->dims[2],
        .mask_strides = {(size_t)strides.of[0], (size_t)strides.of[1], (size_t)strides.of[2]},
        .is_few = queries->dims[1] <= MAX_FEW_QUERIES};
    data.head = (struct cpu_cache_head){.key_stride = data.keys.time_stride,
                                        .value_stride = data.values.time_stride,
                                        .depth = data.keys.size,
                                        .value_depth = data.values.size,
                                        .mask_stride = (size_t)strides.of[3],
                                        .scale = tenon_attr_float(node, TENON_ATTR_SCALE),
                                        .soft_cap = tenon_attr_float(node, TENON_ATTR_SOFT_CAP)};
    size_t count = data.keys.batch * data.window.queries;
    data.share = data.heads / data.keys.heads;
    data.most_spans = cpu_max(MAX_SPANS / count, 1);
    data.partial_floats = cpu_round_up(data.values.size + CPU_PARTIAL_EXTRA, CPU_MAX_LANES);
    data.parts = count % threads ? threads : 1;
    data.tiles = cpu_divide_up(data.window.queries * data.share, 2 * lanes);
    return data;
}

static void widen_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    (void)scratch;
    const uint16_t *halves = (const void *)cpu_data(run, step->inputs[0]);
    size_t first = task * HALVES_PER_TASK, count = step->inputs[0]->bytes / sizeof *halves;
    step->plugin->isa->decoder->widen_halves(halves + first,
                                             cpu_floats_out(cpu_data(run, step->outputs[0])) + first,
                                             cpu_min(HALVES_PER_TASK, count - first));
}

static bool is_half_cache(const tenon_node *node, uint32_t input)
{
    return (input == GROUPED_KEYS || input == GROUPED_VALUES) &&
           node->inputs[input]->type == TENON_TYPE_FLOAT16 && !tenon_is_constant(node->inputs[input]);
}

static struct cpu_value *widened(struct cpu_builder *builder, const tenon_tensor *cache)
{
    struct cpu_value *halves = cpu_value_of(builder, cache), *floats = cpu_float_output(builder, cache);
    struct cpu_step *step = cpu_add_step(builder, &halves, 1, floats, NULL, 0);
    if (step) {
        step->task = widen_task;
        step->tasks = cpu_divide_up(tenon_elements(cache), HALVES_PER_TASK);
        step->work = (double)tenon_elements(cache) * 4 / (double)builder->kernels->lanes;
    }
    return floats;
}

bool cpu_build_grouped_attention(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    struct cpu_value *inputs[GROUPED_LENGTHS + 1];
    for (uint32_t i = 0; i < GROUPED_LENGTHS; i++)
        if (!is_half_cache(node, i) && !cpu_can_be_float(builder, tenon_input(node, i)))
            return false;
    if (!cpu_can_be_float(builder, group->output))
        return false;
    for (uint32_t i = 0; i < GROUPED_LENGTHS; i++)
        inputs[i] = is_half_cache(node, i) ? widened(builder, node->inputs[i])
                                           : cpu_float_input(builder, tenon_input(node, i));
    inputs[GROUPED_LENGTHS] = cpu_value_of(builder, tenon_input(node, GROUPED_LENGTHS));
    size_t lanes = builder->kernels->lanes, threads = builder->plugin->threads;
    const struct attention data = describe(node, lanes, threads);
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_step *step = cpu_add_step(builder, inputs, GROUPED_LENGTHS + 1, output, &data, sizeof data);
    if (!step)
        return true;
    size_t batch = data.keys.batch, queries = data.window.queries, sizes = data.keys.size + data.values.size;
    step->run = run_attention;
    step->task = data.is_few ? spans_task : tiles_task;
    step->tasks = data.is_few ? batch * queries * data.parts
                              : cpu_min(batch * data.keys.heads * data.tiles,
                                        threads > 1 ? threads * TASKS_PER_THREAD : 1);
    step->work = (double)(batch * queries * data.heads) * (double)data.keys.time * (double)(sizes + 16) /
                 (double)lanes * (data.is_few ? 2 : 1);
    /* Room for both ways, so that fewer queries never need more. */
    size_t partials = cpu_max(MAX_SPANS, batch * cpu_min(queries, MAX_FEW_QUERIES));
    step->scratch_bytes = cpu_max(
        cpu_size_product(sizes + CPU_KEY_TILE, 2 * lanes * sizeof(float)),
        cpu_size_product(cpu_size_product(partials, data.heads), data.partial_floats * sizeof(float)));
    cpu_finish_output(builder, group->output, output);
    return true;
}

static tenon_status run_update(const struct cpu_step *step, const struct cpu_run *run)
{
    return update_cache(run->call, step->node, cpu_data(run, step->inputs[0]), cpu_data(run, step->inputs[1]),
                        step->input_count > 2 ? cpu_data(run, step->inputs[2]) : NULL,
                        cpu_data(run, step->outputs[0]));
}

bool cpu_build_cache_update(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    (void)group;
    struct cpu_step *step = cpu_add_node_step(builder, NULL, 0);
    if (step)
        step->run = run_update;
    return true;
}
