/* Removes the barrier between small steps. Normally all threads finish a step before any starts the next,
 * and for a step of a few microseconds that wait is much of the cost. If task i of a step reads only what
 * task i of the steps before it wrote, one thread can run those tasks back to back:
 *
 *   apart    thread 0:  A0 | B0 | C0 |      joined    A0 B0 C0 |
 *            thread 1:  A1 | B1 | C1 |                A1 B1 C1 |      (| is a barrier) */
#include "builder.h"

enum {
    MAX_JOINED = 4,            /* steps; estimate. All their tensors are live at once */
    MAX_JOINED_WORK = 1 << 19, /* estimate. For a longer step, the cost of a barrier is negligible */
};

static bool is_small_job(const struct cpu_step *step)
{
    return step->workers > 1 && !step->run && step->work < MAX_JOINED_WORK;
}

/* Whether each task of the reader needs just the lines that the same task of the writer computes. */
static bool takes_same_lines(const struct cpu_step *writer, const struct cpu_step *reader)
{
    const struct cpu_layer *from = &writer->layer, *to = &reader->layer;
    return from->compute && to->compute && cpu_is_line_for_line(to) && from->parts == 1 && to->parts == 1 &&
           from->line_multiple == to->line_multiple && from->output_lines == to->output_lines &&
           cpu_lines_match(writer, reader);
}

/* Whether `step` can start without a barrier after `earlier`. */
static bool can_follow(const struct cpu_step *earlier, const struct cpu_step *step)
{
    for (uint32_t i = 0; i < step->input_count; i++)
        for (uint32_t j = 0; step->inputs[i] && j < earlier->output_count; j++)
            if (cpu_root(step->inputs[i]) == cpu_root(earlier->outputs[j]) &&
                (i > 0 || !takes_same_lines(earlier, step)))
                return false;
    return true;
}

static bool can_join(const struct cpu_step *first, const struct cpu_step *step)
{
    if (!is_small_job(first) || !is_small_job(step) || step->tasks != first->tasks)
        return false;
    size_t count = 0;
    for (const struct cpu_step *earlier = first; earlier != step; earlier = earlier->next)
        if (++count == MAX_JOINED || !can_follow(earlier, step))
            return false;
    return true;
}

void cpu_join_steps(struct cpu_program *program)
{
    const struct cpu_step *first = program->steps;
    for (struct cpu_step *step = program->steps; step && step->next; step = step->next) {
        step->joins_next = can_join(first, step->next);
        if (!step->joins_next)
            first = step->next;
    }
}
