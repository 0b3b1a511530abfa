/* Runs the tasks of layers and chains. compile/chain.c explains both. */
#include "layers.h"

#include "plugins/common/clock.h"

enum { MAX_PREFETCHED = 16 << 10 }; /* bytes; estimate */

/* A band whose input and output are whole tensors, not ring buffers. The caller sets its lines. */
static struct cpu_band band_of(const struct cpu_step *step, const struct cpu_run *run, size_t image,
                               char *scratch)
{
    const struct cpu_layer *layer = &step->layer;
    const char *input = cpu_data(run, step->inputs[0]);
    return (struct cpu_band){
        .input = input ? input + image * layer->input_lines * layer->input_line_bytes : NULL,
        .ring = SIZE_MAX,
        .output = cpu_data(run, step->outputs[0]) + image * layer->output_image_bytes,
        .extras = {cpu_data(run, step->inputs[1]), cpu_data(run, step->inputs[2])},
        .image = image,
        .parts = 1,
        .scratch = scratch,
        .stop = run->stop,
    };
}

static void prefetch(const char *first, size_t bytes)
{
    for (size_t at = 0; at < cpu_min(bytes, MAX_PREFETCHED); at += TENON_ALIGNMENT)
        __builtin_prefetch(first + at, 0, 2);
}

/* A window also reads lines just outside the band, which other threads wrote. Prefetching them overlaps
 * the cache misses. */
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

void cpu_run_band(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct cpu_layer *layer = &step->layer;
    size_t part = task / (layer->images * layer->bands), rest = task % (layer->images * layer->bands);
    struct cpu_band band = band_of(step, run, rest / layer->bands, scratch);
    struct range lines = nth_band(layer, rest % layer->bands, layer->bands);
    band.first = lines.first;
    band.end = lines.end;
    band.part = part;
    band.parts = layer->parts;
    band.output += lines.first * layer->output_line_bytes;
    if (step->workers > 1 && layer->window_lines > layer->stride)
        prefetch_edges(layer, &band);
    layer->compute(step, &band);
}

struct progress {
    const struct chain *chain;
    struct cpu_band bands[MAX_CHAIN];
    struct range left[MAX_CHAIN]; /* the lines that each layer has yet to compute */
    uint64_t *times;              /* NULL unless profiling */
};

/* Computes the wanted lines of layer `index`, a band at a time, first pulling each band's input from the
 * layer before. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the chain is long
static void produce(struct progress *progress, size_t index, struct range wanted)
{
    const struct stage *stage = &progress->chain->stages[index];
    const struct cpu_layer *layer = &stage->step->layer;
    struct range *left = &progress->left[index];
    left->first = cpu_max(left->first, align_lines(layer, wanted).first);
    while (left->first < wanted.end) {
        struct cpu_band band = progress->bands[index];
        band.first = left->first;
        band.end = cpu_min((band.first / layer->band_lines + 1) * layer->band_lines, left->end);
        if (index) {
            /* A line-for-line layer reads its band as contiguous memory, so end it where the ring wraps. */
            if (cpu_is_line_for_line(layer))
                band.end = cpu_min(band.end, (band.first / band.ring + 1) * band.ring);
            produce(progress, index - 1, lines_read(layer, (struct range){band.first, band.end}));
        }
        if (cpu_must_stop(band.stop))
            return;
        band.output += (stage->ring ? band.first % stage->ring : band.first) * layer->output_line_bytes;
        uint64_t start = progress->times ? monotonic_ns() : 0;
        layer->compute(stage->step, &band);
        if (progress->times)
            progress->times[index] += monotonic_ns() - start;
        left->first = band.end;
    }
}

void cpu_run_piece(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *rings)
{
    const struct chain *chain = step->data;
    struct progress progress = {.chain = chain, .times = task ? NULL : run->times};
    struct range lines =
        nth_band(&chain->stages[chain->length - 1].step->layer, task % chain->pieces, chain->pieces);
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
        progress.left[i] = align_lines(&stage->step->layer, lines);
        lines = lines_read(&stage->step->layer, progress.left[i]);
    }
    produce(&progress, chain->length - 1, progress.left[chain->length - 1]);
}

/* A profile times the layers in task 0 only, and divides the whole time among them in that proportion. */
tenon_status cpu_run_chain(const struct cpu_step *step, const struct cpu_run *run)
{
    if (!run->bindings->profile)
        return cpu_run_tasks(step, run);
    const struct chain *chain = step->data;
    uint64_t times[MAX_CHAIN] = {0}, start = monotonic_ns();
    struct cpu_run timed = *run;
    timed.times = times;
    TENON_TRY(cpu_run_tasks(step, &timed));
    double elapsed = (double)(monotonic_ns() - start), measured = 0;
    for (size_t i = 0; i < chain->length; i++)
        measured += (double)++times[i];
    for (size_t i = 0; i < chain->length; i++)
        cpu_record_time(chain->stages[i].step, run, (uint64_t)(elapsed * (double)times[i] / measured));
    return TENON_OK;
}
