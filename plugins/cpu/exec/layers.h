/* Layers and chains, as compile/chain.c schedules them and layers.c runs them. */
#ifndef CPU_EXEC_LAYERS_H
#define CPU_EXEC_LAYERS_H

#include "program.h"

enum { MAX_CHAIN = 8 }; /* layers; estimate */

/* One layer of a chain. */
struct stage {
    const struct cpu_step *step;
    size_t ring, offset; /* its output's ring buffer: lines, and place in the scratch. The last has none */
};

struct chain {
    struct stage stages[MAX_CHAIN];
    size_t length;
    size_t pieces;     /* how many tasks each image is cut into */
    size_t ring_bytes; /* of all ring buffers; the layers' own scratch follows them */
};

struct range {
    size_t first, end;
};

static inline size_t clamp_line(ptrdiff_t line, size_t lines)
{
    return line < 0 ? 0 : cpu_min((size_t)line, lines);
}

/* The input lines that these output lines depend on. */
static inline struct range lines_read(const struct cpu_layer *layer, struct range written)
{
    if (written.first >= written.end)
        return (struct range){0, 0};
    if (layer->blends)
        return (struct range){layer->blends[written.first].low, layer->blends[written.end - 1].high + 1};
    ptrdiff_t first = (ptrdiff_t)(written.first * layer->stride) - layer->before;
    ptrdiff_t end = (ptrdiff_t)((written.end - 1) * layer->stride + layer->window_lines) - layer->before;
    return (struct range){clamp_line(first, layer->input_lines), clamp_line(end, layer->input_lines)};
}

static inline struct range align_lines(const struct cpu_layer *layer, struct range lines)
{
    return (struct range){lines.first / layer->line_multiple * layer->line_multiple,
                          cpu_min(cpu_round_up(lines.end, layer->line_multiple), layer->output_lines)};
}

static inline size_t line_units(const struct cpu_layer *layer)
{
    return cpu_divide_up(layer->output_lines, layer->line_multiple);
}

/* Band `index`, when the output lines are cut into `count` nearly equal ones. */
static inline struct range nth_band(const struct cpu_layer *layer, size_t index, size_t count)
{
    uint64_t units = line_units(layer);
    return (struct range){
        (size_t)(units * index / count) * layer->line_multiple,
        cpu_min((size_t)(units * (index + 1) / count) * layer->line_multiple, layer->output_lines)};
}

/* The task of a layer that runs alone, and the task and the `run` of a chain. */
void cpu_run_band(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch);
void cpu_run_piece(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *rings);
tenon_status cpu_run_chain(const struct cpu_step *step, const struct cpu_run *run);

#endif
