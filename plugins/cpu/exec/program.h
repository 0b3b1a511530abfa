/* A compiled partition: values, and the steps that read and write them. It is immutable, and a run keeps all
 * that it changes in the session's scratch. */
#ifndef CPU_EXEC_PROGRAM_H
#define CPU_EXEC_PROGRAM_H

#include "../cpu.h"
#include "plugins/common/arena.h"

#define CPU_UNREACHABLE_MEMORY "the processor cannot reach the memory of the allocator that it was given"

enum cpu_place { CPU_INNER, CPU_VIEW, CPU_INPUT, CPU_OUTPUT, CPU_CONSTANT };

struct cpu_value {
    enum cpu_place place;
    size_t bytes;
    size_t offset;            /* in the arena, or in `parent` */
    struct cpu_value *parent; /* of a view */
    const void *data;         /* of a constant */
    uint32_t binding;         /* of an input or output */
    uint32_t use_count;       /* by steps, counted in the root while planning */
    tenon_lifetime *lifetime; /* while planning */
    struct cpu_step *writer;
};

/* The workers read it while the caller writes to the stack around it. */
struct cpu_run {
    _Alignas(CPU_FALSE_SHARING_BYTES) tenon_call *call;
    const tenon_bindings *bindings;
    struct cpu_threads *threads; /* NULL: run inline */
    struct cpu_stop_token *stop; /* during a long step */
    char *workspace;
    uint32_t first_node; /* the id of the partition's */
    uint64_t *times;     /* while a chain is profiled: one for each of its layers */
};

/* Lines [first, end) of one image for a layer to compute. The input is a whole image or a ring of lines. */
struct cpu_band {
    const char *input;
    size_t ring;           /* lines that the input holds */
    char *output;          /* line `first` */
    const char *extras[2]; /* whole tensors */
    size_t image, first, end;
    size_t part, parts; /* a share of the output channels */
    char *scratch;
    struct cpu_stop_token *stop; /* for a layer whose work can far exceed its tensors to look at */
};

/* A step that computes any band of its output lines from a band of its input's, so that it can be shared
 * among threads and chained with others. Results do not depend on how the bands are cut. */
struct cpu_layer {
    void (*compute)(const struct cpu_step *step, const struct cpu_band *band);
    /* Convolutions only. With `allows_pixel_stride`, a concatenation may raise it to interleave channels. */
    size_t output_pixel_bytes;
    bool allows_pixel_stride;
    size_t images, input_lines, output_lines;
    size_t input_line_bytes, output_line_bytes, output_image_bytes;
    /* Output line y reads `window_lines` lines from y * stride - before, or else those of its blend. */
    size_t stride, window_lines;
    ptrdiff_t before;
    const struct cpu_blend *blends;
    size_t band_lines;    /* the fewest that run at full speed */
    size_t max_lines;     /* that the scratch allows */
    size_t line_multiple; /* bands start at multiples of this */
    size_t max_parts;
    size_t weight_bytes;
    size_t bands, parts; /* of each image, when it runs alone */
};

struct cpu_step {
    struct cpu_step *next;
    const tenon_node *node; /* the first of `node_count` that its time is charged to */
    uint32_t node_count;
    uint32_t input_count, output_count;
    struct cpu_value **inputs; /* NULL where absent. A layer's are its banded input and two sides */
    struct cpu_value **outputs;
    const struct cpu_plugin *plugin;
    void *data;

    /* One of these three. A `run` may pass its own `task` to cpu_run_tasks(). */
    tenon_status (*run)(const struct cpu_step *step, const struct cpu_run *run);
    void (*task)(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch);
    struct cpu_layer layer;

    size_t tasks;
    double work;          /* roughly, vector operations: decides whether threads are worth waking */
    size_t scratch_bytes; /* for each worker */
    size_t workers;
    struct cpu_value scratch;
    bool reports_time;
    bool is_dropped;               /* a later step does its work too */
    bool joins_next;               /* its tasks go straight on to the next step's, except in a profile */
    struct cpu_step *chained_from; /* while chaining: the layer that could hand this one its input */
    size_t chain_length;
    bool is_chained_to_next;
};

struct cpu_program {
    const tenon_partition *partition;
    struct cpu_step *steps;
    size_t workspace_bytes;
    bool uses_threads;
    struct arena tables; /* holds the steps, the values and all that they point to */
};

static inline char *cpu_data(const struct cpu_run *run, const struct cpu_value *value)
{
    if (!value)
        return NULL;
    size_t offset = 0;
    for (; value->place == CPU_VIEW; value = value->parent)
        offset += value->offset;
    switch (value->place) {
    case CPU_INPUT: return (char *)tenon_span_data(&run->bindings->inputs[value->binding]) + offset;
    case CPU_OUTPUT: return (char *)tenon_span_data(&run->bindings->outputs[value->binding]) + offset;
    case CPU_CONSTANT: return (char *)value->data + offset;
    default: return run->workspace + value->offset + offset;
    }
}

static inline char *cpu_scratch(const struct cpu_run *run, const struct cpu_step *step, size_t worker)
{
    return cpu_data(run, &step->scratch) + worker * step->scratch_bytes;
}

static inline bool cpu_is_line_for_line(const struct cpu_layer *layer)
{
    return !layer->blends && layer->stride == 1 && layer->window_lines == 1 && !layer->before;
}

static inline const char *cpu_band_line(const struct cpu_layer *layer, const struct cpu_band *band,
                                        size_t line)
{
    return band->input + (line < band->ring ? line : line % band->ring) * layer->input_line_bytes;
}

/* Runs a step's tasks on as many threads as it was planned for. Fails if the run is stopped. */
tenon_status cpu_run_tasks(const struct cpu_step *step, const struct cpu_run *run);
void cpu_record_time(const struct cpu_step *step, const struct cpu_run *run, uint64_t nanoseconds);

#endif
