/* One strided copy does every rearrangement of elements. */
#include <stdlib.h>

#include "ops.h"
#include "plugins/common/transpose.h"

/* Estimates: elements of the longer inner axis that are copied together, and the size of a task. */
enum { BLOCK = 256, TASK_BYTES = 32 << 10 };

void cpu_transpose_words(const void *from, size_t from_stride, void *to, size_t to_stride, size_t rows,
                         size_t columns)
{
    const char *source = from;
    char *target = to;
    /* Three planes are interleaved as a square. Each store spills into a word that is written later. */
    for (; rows == 3 && to_stride == 3 * 4 && columns > 4;
         columns -= 4, source += 4 * 4, target += 4 * 3 * 4) {
        word_vector a, b, c;
        memcpy(&a, source, sizeof a);
        memcpy(&b, source + from_stride, sizeof b);
        memcpy(&c, source + 2 * from_stride, sizeof c);
        const word_vector square[] = {a, b, c, c};
        transpose_word_square((const char *)square, sizeof *square, target, 3 * 4);
    }
    if (rows >= 4) {
        transpose_sized(source, from_stride, target, to_stride, rows, columns, 4);
        return;
    }
    /* With so few rows, the inner loop has to run along them. */
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            memcpy(target + column * to_stride + 4 * row, source + row * from_stride + 4 * column, 4);
}

struct axis {
    size_t size;
    ptrdiff_t from, to; /* bytes */
};

/* The loop nest of a copy: outer axes, two inner axes, and innermost `run` contiguous bytes. */
struct copy_loops {
    struct axis shorter, longer;
    size_t outer_rank, run;
    size_t from_offset, to_offset;
    size_t blocks, units, units_per_task; /* a unit is one block of the longer axis */
    struct axis *outer;
};

#define COPY_RUNS(bytes)                                                                                     \
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++)                                               \
        memcpy(to + (ptrdiff_t)i * axis.to, from + (ptrdiff_t)i * axis.from, bytes)

static void copy_runs(const char *from, char *to, struct axis axis, size_t count, size_t run)
{
    switch (run) {
    case 1: COPY_RUNS(1); break;
    case 2: COPY_RUNS(2); break;
    case 4: COPY_RUNS(4); break;
    case 8: COPY_RUNS(8); break;
    case 12: COPY_RUNS(12); break;
    case 16: COPY_RUNS(16); break;
    default: COPY_RUNS(run); break;
    }
}

static void copy_block(const struct copy_loops *loops, const char *from, char *to, size_t count)
{
    struct axis a = loops->shorter, b = loops->longer;
    if (loops->run == 4 && a.size >= 3 && a.to == 4 && b.from == 4 && a.from > 0) {
        cpu_transpose_words(from, (size_t)a.from, to, (size_t)b.to, a.size, count);
    } else if (loops->run == 4 && a.size >= 4 && a.from == 4 && b.to == 4 && b.from > 0) {
        cpu_transpose_words(from, (size_t)b.from, to, (size_t)a.to, count, a.size);
    } else {
        for (size_t i = 0; i < a.size; i++)
            copy_runs(from + (ptrdiff_t)i * a.from, to + (ptrdiff_t)i * a.to, b, count, loops->run);
    }
}

static void copy_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    (void)scratch;
    const struct copy_loops *loops = step->data;
    const char *input = cpu_data(run, step->inputs[0]) + loops->from_offset;
    char *output = cpu_data(run, step->outputs[0]) + loops->to_offset;
    size_t end = cpu_min((task + 1) * loops->units_per_task, loops->units);
    for (size_t unit = task * loops->units_per_task; unit < end; unit++) {
        size_t first = unit % loops->blocks * BLOCK, rest = unit / loops->blocks;
        ptrdiff_t from = (ptrdiff_t)first * loops->longer.from, to = (ptrdiff_t)first * loops->longer.to;
        for (size_t i = loops->outer_rank; i-- > 0; rest /= loops->outer[i].size) {
            from += (ptrdiff_t)(rest % loops->outer[i].size) * loops->outer[i].from;
            to += (ptrdiff_t)(rest % loops->outer[i].size) * loops->outer[i].to;
        }
        copy_block(loops, input + from, output + to, cpu_min(BLOCK, loops->longer.size - first));
    }
}

static struct axis take_axis(struct copy_loops *loops, size_t index)
{
    struct axis axis = loops->outer[index];
    loops->outer_rank--;
    memmove(&loops->outer[index], &loops->outer[index + 1], (loops->outer_rank - index) * sizeof axis);
    return axis;
}

static void merge_axes(struct copy_loops *loops, const struct cpu_copy *copy)
{
    ptrdiff_t size = (ptrdiff_t)copy->element_size;
    for (int32_t i = 0; i < copy->rank; i++) {
        struct axis axis = {copy->dims[i], copy->from[i] * size, copy->to[i] * size};
        if (axis.size == 1)
            continue;
        if (loops->outer_rank) {
            const struct axis *above = &loops->outer[loops->outer_rank - 1];
            if (above->from == axis.from * (ptrdiff_t)axis.size &&
                above->to == axis.to * (ptrdiff_t)axis.size)
                axis.size *= take_axis(loops, loops->outer_rank - 1).size;
        }
        loops->outer[loops->outer_rank++] = axis;
    }
    loops->run = copy->element_size;
    size_t last = loops->outer_rank - 1;
    if (loops->outer_rank && loops->outer[last].from == size && loops->outer[last].to == size)
        loops->run *= take_axis(loops, last).size;
}

/* The inner axes are the output's last and, if runs are shorter than a cache line, the one with the
 * smallest input stride. Reads and writes are then both local. */
static void choose_inner_axes(struct copy_loops *loops)
{
    struct axis one = {.size = 1}, written = one, read = one;
    if (loops->outer_rank)
        written = take_axis(loops, loops->outer_rank - 1);
    if (loops->outer_rank && loops->run < TENON_ALIGNMENT) {
        size_t closest = 0;
        for (size_t i = 1; i < loops->outer_rank; i++)
            if (labs(loops->outer[i].from) <= labs(loops->outer[closest].from))
                closest = i;
        read = take_axis(loops, closest);
    }
    loops->longer = read.size > written.size ? read : written;
    loops->shorter = read.size > written.size ? written : read;
}

void cpu_add_copy(struct cpu_builder *builder, struct cpu_value *input, struct cpu_value *output,
                  const struct cpu_copy *copy)
{
    struct axis outer[2 * TENON_MAX_RANK] = {0};
    struct copy_loops draft = {.from_offset = copy->from_offset * copy->element_size,
                               .to_offset = copy->to_offset * copy->element_size,
                               .outer = outer};
    merge_axes(&draft, copy);
    choose_inner_axes(&draft);
    size_t outer_bytes = draft.outer_rank * sizeof *outer;
    struct cpu_step *step = cpu_add_step(builder, &input, 1, output, NULL, sizeof draft + outer_bytes);
    if (!step)
        return;
    struct copy_loops *loops = step->data;
    *loops = draft;
    loops->outer = memcpy(loops + 1, outer, outer_bytes);
    loops->units = loops->blocks = cpu_divide_up(loops->longer.size, BLOCK);
    for (size_t i = 0; i < loops->outer_rank; i++)
        loops->units *= loops->outer[i].size;
    size_t unit_runs = cpu_min(loops->longer.size, BLOCK) * loops->shorter.size;
    loops->units_per_task = cpu_divide_up(TASK_BYTES, cpu_max(unit_runs * loops->run, 1));
    step->tasks = cpu_divide_up(loops->units, loops->units_per_task);
    step->work = (double)loops->units * (double)unit_runs * (1 + (double)loops->run / 16);
    step->task = copy_task;
}

struct cpu_value *cpu_add_transpose(struct cpu_builder *builder, struct cpu_value *input,
                                    struct cpu_value *output, size_t outer, size_t rows, size_t columns,
                                    size_t element_size)
{
    ptrdiff_t plane = (ptrdiff_t)(rows * columns);
    if (!output)
        output = cpu_new_value(builder, outer * rows * columns * element_size);
    cpu_add_copy(builder, input, output,
                 &(struct cpu_copy){.rank = 3,
                                    .dims = {outer, columns, rows},
                                    .from = {plane, 1, (ptrdiff_t)columns},
                                    .to = {plane, (ptrdiff_t)rows, 1},
                                    .element_size = element_size});
    return output;
}
