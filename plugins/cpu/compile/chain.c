/* Runs layers. A lone one is cut into bands for the threads. Layers that feed one another through large
 * tensors form a chain, which passes a few lines at a time through rings, so that those tensors never exist.
 */
#include "builder.h"
#include "plugins/common/clock.h"

enum {
    LONGEST_PATH = 32,
    LONGEST_CHAIN = 8,
    TASKS_PER_WORKER = 4,
    /* These are in the units of a step's work. */
    LEAST_SHARED_WORK = 16000, /* about three microseconds */
    LEAST_WORK_ON_SHARES = 3000,
    WORK_FOR_A_TASK = 1 << 18, /* a spare one evens out the loads, but takes its data along */
    BYTES_FOR_A_UNIT = 5,      /* from memory, or from the cache of another core */
    MOST_PREFETCHED = 16 << 10,
};

struct range {
    size_t first, end;
};

static size_t clamp_line(ptrdiff_t line, size_t lines)
{
    return line < 0 ? 0 : cpu_min((size_t)line, lines);
}

static struct range lines_read(const struct cpu_layer *layer, struct range written)
{
    if (written.first >= written.end)
        return (struct range){0, 0};
    if (layer->blends)
        return (struct range){layer->blends[written.first].low, layer->blends[written.end - 1].high + 1};
    ptrdiff_t first = (ptrdiff_t)(written.first * layer->stride) - layer->before;
    ptrdiff_t end = (ptrdiff_t)((written.end - 1) * layer->stride + layer->reach) - layer->before;
    return (struct range){clamp_line(first, layer->input_lines), clamp_line(end, layer->input_lines)};
}

static struct range widen(const struct cpu_layer *layer, struct range lines)
{
    return (struct range){lines.first / layer->line_multiple * layer->line_multiple,
                          cpu_min(cpu_round_up(lines.end, layer->line_multiple), layer->output_lines)};
}

static size_t line_units(const struct cpu_layer *layer)
{
    return cpu_divide_up(layer->output_lines, layer->line_multiple);
}

static struct range share_of(const struct cpu_layer *layer, size_t index, size_t count)
{
    uint64_t units = line_units(layer);
    return (struct range){
        (size_t)(units * index / count) * layer->line_multiple,
        cpu_min((size_t)(units * (index + 1) / count) * layer->line_multiple, layer->output_lines)};
}

/* A band of whole tensors. */
static struct cpu_band band_of(const struct cpu_step *step, const struct cpu_run *run, size_t image,
                               char *scratch)
{
    const struct cpu_layer *layer = &step->layer;
    const char *input = cpu_data(run, step->inputs[0]);
    return (struct cpu_band){
        .input = input ? input + image * layer->input_lines * layer->input_line_bytes : NULL,
        .ring = SIZE_MAX,
        .output = cpu_data(run, step->outputs[0]) + image * layer->output_image_bytes,
        .sides = {cpu_data(run, step->inputs[1]), cpu_data(run, step->inputs[2])},
        .image = image,
        .parts = 1,
        .scratch = scratch,
        .watch = run->watch,
    };
}

static void prefetch(const char *first, size_t bytes)
{
    for (size_t at = 0; at < cpu_min(bytes, MOST_PREFETCHED); at += TENON_ALIGNMENT)
        __builtin_prefetch(first + at, 0, 2);
}

/* The lines at a band's edges were written by other threads. A window would wait for each piece in turn. */
static void prefetch_edges(const struct cpu_layer *layer, const struct cpu_band *band)
{
    struct range read = lines_read(layer, (struct range){band->first, band->end});
    size_t first = band->first * layer->stride, end = band->end * layer->stride;
    size_t line_bytes = layer->input_line_bytes;
    if (read.first < first)
        prefetch(band->input + read.first * line_bytes, (cpu_min(first, read.end) - read.first) * line_bytes);
    if (end < read.end)
        prefetch(band->input + end * line_bytes, (read.end - end) * line_bytes);
}

static void run_band(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct cpu_layer *layer = &step->layer;
    size_t part = task / (layer->images * layer->bands), rest = task % (layer->images * layer->bands);
    struct cpu_band band = band_of(step, run, rest / layer->bands, scratch);
    struct range lines = share_of(layer, rest % layer->bands, layer->bands);
    band.first = lines.first;
    band.end = lines.end;
    band.part = part;
    band.parts = layer->parts;
    band.output += lines.first * layer->output_line_bytes;
    if (step->workers > 1 && layer->reach > layer->stride)
        prefetch_edges(layer, &band);
    layer->compute(step, &band);
}

/* A step whose input lies in the caches of several cores is better left there, even if it is small. */
static size_t workers_for(const struct cpu_step *step)
{
    const struct cpu_step *writer =
        step->input_count && step->inputs[0] ? cpu_root(step->inputs[0])->writer : NULL;
    bool follows_shares = writer && writer->workers > 1 && writer->layer.parts <= 1;
    return step->work < (follows_shares ? LEAST_WORK_ON_SHARES : LEAST_SHARED_WORK) ? 1
                                                                                    : step->plugin->threads;
}

/* The largest share, when so many units are divided among the workers. */
static double largest_share(size_t units, size_t workers)
{
    return (double)cpu_divide_up(units, workers) / (double)units;
}

/* Threads that share the output channels each read only their part of the weights. But they fetch most of the
 * input from each other's caches, as the next layer will this one's output. */
static bool shares_channels(const struct cpu_step *step, size_t workers)
{
    const struct cpu_layer *layer = &step->layer;
    double traffic = (double)layer->images * ((double)(layer->input_lines * layer->input_line_bytes) +
                                              (double)(layer->output_lines * layer->output_line_bytes));
    double imbalance =
        largest_share(layer->images * line_units(layer), workers) - largest_share(layer->most_parts, workers);
    return step->work * imbalance * BYTES_FOR_A_UNIT + (double)layer->weight_bytes > traffic;
}

static void schedule_alone(struct cpu_step *step)
{
    struct cpu_layer *layer = &step->layer;
    size_t workers = workers_for(step), units = line_units(layer);
    layer->parts = shares_channels(step, workers) ? cpu_min(layer->most_parts, workers) : 1;
    layer->bands = cpu_divide_up(units, layer->most_lines / layer->line_multiple);
    size_t sharers = cpu_divide_up(workers, layer->parts);
    if (sharers > 1 && layer->images < sharers * TASKS_PER_WORKER) {
        size_t efficient = layer->output_lines / layer->band_lines / sharers * sharers;
        double each = fmin(1 + step->work / (double)workers / WORK_FOR_A_TASK, TASKS_PER_WORKER);
        size_t wanted = cpu_max(cpu_min(efficient, sharers * (size_t)each), layer->bands);
        layer->bands = cpu_min(cpu_round_up(wanted, sharers), units);
    }
    step->tasks = layer->images * layer->bands * layer->parts;
    step->task = run_band;
}

struct stage {
    const struct cpu_step *step;
    size_t ring, offset; /* of its output, unless it is the last */
};

struct chain {
    struct stage stages[LONGEST_CHAIN];
    size_t length;
    size_t pieces;     /* of each image */
    size_t ring_bytes; /* the stages' own scratch follows */
};

struct progress {
    const struct chain *chain;
    struct cpu_band bands[LONGEST_CHAIN];
    struct range left[LONGEST_CHAIN];
    uint64_t *times; /* NULL unless profiling */
};

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the chain is long
static void produce(struct progress *progress, size_t index, struct range wanted)
{
    const struct stage *stage = &progress->chain->stages[index];
    const struct cpu_layer *layer = &stage->step->layer;
    struct range *left = &progress->left[index];
    left->first = cpu_max(left->first, widen(layer, wanted).first);
    while (left->first < wanted.end) {
        struct cpu_band band = progress->bands[index];
        band.first = left->first;
        band.end = cpu_min((band.first / layer->band_lines + 1) * layer->band_lines, left->end);
        if (index) {
            /* Such a layer takes its input as one run, which must not wrap. */
            if (cpu_reads_own_lines(layer))
                band.end = cpu_min(band.end, (band.first / band.ring + 1) * band.ring);
            produce(progress, index - 1, lines_read(layer, (struct range){band.first, band.end}));
        }
        if (cpu_must_stop(band.watch))
            return;
        band.output += (stage->ring ? band.first % stage->ring : band.first) * layer->output_line_bytes;
        uint64_t start = progress->times ? monotonic_ns() : 0;
        layer->compute(stage->step, &band);
        if (progress->times)
            progress->times[index] += monotonic_ns() - start;
        left->first = band.end;
    }
}

static void run_piece(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *rings)
{
    const struct chain *chain = step->data;
    struct progress progress = {.chain = chain, .times = task ? NULL : run->times};
    struct range lines =
        share_of(&chain->stages[chain->length - 1].step->layer, task % chain->pieces, chain->pieces);
    for (size_t i = chain->length; i-- > 0;) {
        const struct stage *stage = &chain->stages[i];
        struct cpu_band *band = &progress.bands[i];
        *band = band_of(stage->step, run, task / chain->pieces, rings + chain->ring_bytes);
        if (stage->ring)
            band->output = rings + stage->offset;
        if (i) {
            band->input = rings + stage[-1].offset;
            band->ring = stage[-1].ring;
        }
        progress.left[i] = widen(&stage->step->layer, lines);
        lines = lines_read(&stage->step->layer, progress.left[i]);
    }
    produce(&progress, chain->length - 1, progress.left[chain->length - 1]);
}

/* In a profile, the whole time is divided among the layers as the first piece's was. */
static tenon_status run_chain(const struct cpu_step *step, const struct cpu_run *run)
{
    if (!run->bindings->profile)
        return cpu_run_tasks(step, run);
    const struct chain *chain = step->data;
    uint64_t times[LONGEST_CHAIN] = {0}, start = monotonic_ns();
    struct cpu_run timed = *run;
    timed.times = times;
    TENON_TRY(cpu_run_tasks(step, &timed));
    double elapsed = (double)(monotonic_ns() - start), measured = 0;
    for (size_t i = 0; i < chain->length; i++)
        measured += (double)++times[i];
    for (size_t i = 0; i < chain->length; i++)
        cpu_charge(chain->stages[i].step, run, (uint64_t)(elapsed * (double)times[i] / measured));
    return TENON_OK;
}

static size_t tensor_bytes(const struct cpu_step *step)
{
    return step->layer.output_lines * step->layer.output_line_bytes;
}

/* Room for what one band of the reader needs, when the writer has run up to a band ahead. */
static size_t ring_lines(const struct cpu_layer *writer, const struct cpu_layer *reader)
{
    size_t most = 1;
    for (size_t first = 0; first < reader->output_lines; first += reader->band_lines) {
        struct range band = {first, cpu_min(first + reader->band_lines, reader->output_lines)};
        struct range read = lines_read(reader, band);
        if (read.first < read.end)
            most = cpu_max(most, cpu_round_up(read.end, writer->band_lines) - read.first);
    }
    return cpu_round_up(most, writer->band_lines);
}

/* The share of the work that is done twice for each cut through the output. */
static double cost_of_a_cut(struct cpu_step *const *steps, size_t count)
{
    const struct cpu_layer *last = &steps[count - 1]->layer;
    struct range above = share_of(last, 0, 2), below = share_of(last, 1, 2);
    double twice = 0, all = 0;
    for (size_t i = count; i-- > 0;) {
        const struct cpu_layer *layer = &steps[i]->layer;
        above = widen(layer, above);
        below = widen(layer, below);
        if (above.end > below.first)
            twice += steps[i]->work * (double)(above.end - below.first) / (double)layer->output_lines;
        all += steps[i]->work;
        above = lines_read(layer, above);
        below = lines_read(layer, below);
    }
    return twice / (all + 1);
}

static size_t cuts_needed(const struct cpu_step *step)
{
    return cpu_divide_up(step->plugin->threads, step->layer.images) - 1;
}

static bool is_good_chain(struct cpu_step *const *steps, size_t count, size_t smallest_tensor)
{
    uint64_t footprint = 0, cache = steps[0]->plugin->cache_bytes;
    for (size_t i = 0; i < count; i++) {
        const struct cpu_layer *layer = &steps[i]->layer;
        footprint += layer->weight_bytes;
        if (i + 1 < count)
            footprint += (uint64_t)ring_lines(layer, &steps[i + 1]->layer) * layer->output_line_bytes;
    }
    size_t cuts = cuts_needed(steps[0]);
    return count <= LONGEST_CHAIN && (footprint <= cache || smallest_tensor >= 2 * footprint) &&
           cuts < line_units(&steps[count - 1]->layer) && cost_of_a_cut(steps, count) * (double)cuts < 0.1;
}

static void append(struct cpu_builder *builder, struct cpu_step *step)
{
    step->workers = step->tasks > 1 ? workers_for(step) : 1;
    step->next = NULL;
    *builder->last_link = step;
    builder->last_link = &step->next;
}

static void add_chain(struct cpu_builder *builder, struct cpu_step *const *steps, size_t count)
{
    const struct cpu_step *last = steps[count - 1];
    builder->node = last->node;
    struct cpu_step *step =
        cpu_add_step(builder, NULL, 1 + 2 * count, last->outputs[0], sizeof(struct chain));
    if (!step)
        return;
    struct chain *chain = step->data;
    step->inputs[0] = steps[0]->inputs[0];
    for (size_t i = 0; i < count; i++) {
        size_t ring = i + 1 < count ? ring_lines(&steps[i]->layer, &steps[i + 1]->layer) : 0;
        chain->stages[i] = (struct stage){steps[i], ring, chain->ring_bytes};
        chain->ring_bytes += tenon_align(ring * steps[i]->layer.output_line_bytes);
        step->inputs[1 + 2 * i] = steps[i]->inputs[1];
        step->inputs[2 + 2 * i] = steps[i]->inputs[2];
        step->scratch_bytes = cpu_max(step->scratch_bytes, steps[i]->scratch_bytes);
        step->work += steps[i]->work;
    }
    chain->length = count;
    /* More pieces than workers even out their loads, where cuts are cheap. */
    size_t fewest = cuts_needed(last) + 1;
    double cut = cost_of_a_cut(steps, count);
    chain->pieces = fewest;
    while (fewest > 1 && chain->pieces < fewest * TASKS_PER_WORKER &&
           chain->pieces * 2 * last->layer.band_lines <= last->layer.output_lines &&
           cut * (double)chain->pieces * 2 < 0.03)
        chain->pieces *= 2;
    step->tasks = last->layer.images * chain->pieces;
    step->workers = step->tasks > 1 ? workers_for(step) : 1;
    cpu_root(step->outputs[0])->writer = step;
    step->scratch_bytes += chain->ring_bytes;
    step->run = run_chain;
    step->task = run_piece;
    step->reports_time = true;
}

/* A path that is too much for one chain is cut at its smallest tensor. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than LONGEST_PATH
static void schedule_path(struct cpu_builder *builder, struct cpu_step *const *steps, size_t count)
{
    if (count == 1) {
        schedule_alone(steps[0]);
        append(builder, steps[0]);
        return;
    }
    size_t cut = 0;
    for (size_t i = 1; i + 1 < count; i++)
        if (tensor_bytes(steps[i]) < tensor_bytes(steps[cut]) ||
            (tensor_bytes(steps[i]) == tensor_bytes(steps[cut]) && 2 * i < count))
            cut = i;
    if (is_good_chain(steps, count, tensor_bytes(steps[cut]))) {
        add_chain(builder, steps, count);
        return;
    }
    schedule_path(builder, steps, cut + 1);
    schedule_path(builder, steps + cut + 1, count - cut - 1);
}

static void count_mentions(const struct cpu_program *program)
{
    for (struct cpu_step *step = program->steps; step; step = step->next) {
        for (uint32_t i = 0; i < step->input_count + step->output_count; i++)
            if (step->inputs[i]) /* the outputs follow the inputs */
                cpu_root(step->inputs[i])->mentions++;
        cpu_root(step->outputs[0])->writer = step;
    }
}

bool cpu_hands_over(const struct cpu_step *writer, const struct cpu_step *reader)
{
    const struct cpu_layer *from = &writer->layer, *to = &reader->layer;
    return from->images == to->images && from->output_lines == to->input_lines &&
           from->output_line_bytes == to->input_line_bytes &&
           from->images * tensor_bytes(writer) == cpu_root(reader->inputs[0])->bytes;
}

static struct cpu_step *find_feeder(const struct cpu_step *step)
{
    if (!step->layer.compute || !step->inputs[0])
        return NULL;
    const struct cpu_value *tensor = cpu_root(step->inputs[0]);
    struct cpu_step *writer = tensor->writer;
    if (tensor->place != CPU_INNER || tensor->mentions != 2 || !writer || !writer->layer.compute ||
        writer->chain_length >= LONGEST_PATH)
        return NULL;
    bool is_large = tensor->bytes > step->plugin->cache_bytes / 4;
    return is_large && cpu_hands_over(writer, step) &&
                   2 * ring_lines(&writer->layer, &step->layer) <= writer->layer.output_lines
               ? writer
               : NULL;
}

/* A path runs where its last layer stood. */
void cpu_schedule_layers(struct cpu_builder *builder)
{
    struct cpu_program *program = builder->program;
    count_mentions(program);
    for (struct cpu_step *step = program->steps; step; step = step->next) {
        step->feeder = find_feeder(step);
        step->chain_length = step->feeder ? step->feeder->chain_length + 1 : 1;
        if (step->feeder)
            step->feeder->feeds = true;
    }
    struct cpu_step *step = program->steps;
    program->steps = NULL;
    builder->last_link = &program->steps;
    for (struct cpu_step *next; step; step = next) {
        next = step->next;
        if (!step->layer.compute) {
            append(builder, step);
        } else if (!step->feeds) {
            struct cpu_step *path[LONGEST_PATH];
            size_t first = LONGEST_PATH;
            for (struct cpu_step *member = step; member; member = member->feeder)
                path[--first] = member;
            schedule_path(builder, path + first, LONGEST_PATH - first);
        }
    }
}
