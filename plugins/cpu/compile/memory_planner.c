/* Gives each inner value, and each step's scratch, an offset in the workspace. Values whose lifetimes do
 * not overlap may share memory; the host's planner does the packing. */
#include "builder.h"

enum { MAX_SLOTS = 32 }; /* estimate; see gather_in_slots() */

struct planner {
    tenon_lifetime *lifetimes;
    struct cpu_value **values;
    size_t count;
};

static void extend_lifetime(struct planner *planner, struct cpu_value *value, uint32_t time)
{
    if (!value)
        return;
    value = cpu_root(value);
    if (value->place != CPU_INNER || !value->bytes)
        return;
    if (!value->lifetime) {
        planner->values[planner->count] = value;
        value->lifetime = &planner->lifetimes[planner->count++];
        *value->lifetime = (tenon_lifetime){.bytes = value->bytes, .first = time};
    }
    value->lifetime->last = time;
}

static void size_scratch(struct cpu_builder *builder, struct cpu_step *step)
{
    builder->program->uses_threads |= step->workers > 1;
    step->scratch.writer = step;
    step->scratch_bytes = tenon_align(step->scratch_bytes);
    if (__builtin_mul_overflow(step->scratch_bytes, step->workers, &step->scratch.bytes))
        builder->status =
            tenon_fail(builder->call, TENON_ERROR_LIMIT, step->node, "its scratch is too large");
}

/* Of the slots that are free by then: the smallest that is large enough, or else the largest. Or NULL. */
static tenon_lifetime *free_slot(tenon_lifetime *const *slots, size_t count, const tenon_lifetime *wanted)
{
    tenon_lifetime *best = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t bytes = slots[i]->bytes;
        if (slots[i]->last < wanted->first &&
            (!best || (best->bytes < wanted->bytes ? bytes > best->bytes
                                                   : bytes >= wanted->bytes && bytes < best->bytes)))
            best = slots[i];
    }
    return best;
}

/* Writing to a cache line that another core holds is slow. So values that several threads write, and that
 * fit their caches, reuse a few slots. Each is centred in its slot: with two threads, each then writes the
 * same half of the slot whatever the size of the value. A slot has one lifetime for all its values.
 * Returns the number of lifetimes after this merging. */
static size_t gather_in_slots(struct planner *planner, size_t largest)
{
    tenon_lifetime *slots[MAX_SLOTS];
    size_t slot_count = 0, kept = 0;
    for (size_t i = 0; i < planner->count; i++) {
        struct cpu_value *value = planner->values[i];
        const tenon_lifetime own = *value->lifetime;
        bool is_shared = value->writer && value->writer->workers > 1 && value->bytes <= largest;
        value->lifetime = is_shared ? free_slot(slots, slot_count, &own) : NULL;
        if (value->lifetime) {
            value->lifetime->bytes = cpu_max(value->lifetime->bytes, own.bytes);
            value->lifetime->last = own.last;
            continue;
        }
        value->lifetime = &planner->lifetimes[kept++];
        *value->lifetime = own;
        if (is_shared && slot_count < MAX_SLOTS)
            slots[slot_count++] = value->lifetime;
    }
    return kept;
}

void cpu_plan_memory(struct cpu_builder *builder)
{
    struct cpu_program *program = builder->program;
    size_t max_count = 0;
    for (struct cpu_step *step = program->steps; step; step = step->next) {
        size_scratch(builder, step);
        max_count += (size_t)step->input_count + step->output_count + 1;
    }
    cpu_join_steps(program);
    struct planner planner = {cpu_alloc_temporary(builder, max_count, sizeof *planner.lifetimes),
                              cpu_alloc_temporary(builder, max_count, sizeof *planner.values), 0};
    if (!planner.lifetimes || !planner.values)
        return;
    /* Joined steps overlap, so they count as one moment. */
    uint32_t time = 0;
    for (struct cpu_step *step = program->steps; step; time += !step->joins_next, step = step->next) {
        for (uint32_t i = 0; i < step->input_count; i++)
            extend_lifetime(&planner, step->inputs[i], time);
        for (uint32_t i = 0; i < step->output_count; i++)
            extend_lifetime(&planner, step->outputs[i], time);
        extend_lifetime(&planner, &step->scratch, time);
    }
    size_t count = gather_in_slots(&planner, builder->plugin->threads * builder->plugin->cache_bytes);
    builder->status =
        builder->call->host->plan_memory(builder->call, planner.lifetimes, count, &program->workspace_bytes);
    for (size_t i = 0; i < planner.count; i++) {
        struct cpu_value *value = planner.values[i];
        size_t margin = (value->lifetime->bytes - value->bytes) / 2;
        value->offset = value->lifetime->offset + margin - margin % TENON_ALIGNMENT;
        value->lifetime = NULL;
    }
    program->workspace_bytes = cpu_max(program->workspace_bytes, TENON_ALIGNMENT);
}
