/* Gives each step its workers, and each inner value and piece of scratch its place in the arena. */
#include "builder.h"

/* About two microseconds: several times what it takes to hand a job to a spinning worker. */
enum { WORK_FOR_A_WORKER = 12000 };

size_t cpu_workers_for(const struct cpu_plugin *plugin, double work)
{
    return work < 2 * WORK_FOR_A_WORKER ? 1 : plugin->threads;
}

struct planner {
    tenon_lifetime *lifetimes;
    struct cpu_value **values;
    size_t count;
};

static void use(struct planner *planner, struct cpu_value *value, uint32_t time)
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

static void assign_workers(struct cpu_builder *builder, struct cpu_step *step)
{
    step->workers = step->tasks > 1 ? cpu_workers_for(builder->plugin, step->work) : 1;
    builder->program->uses_threads |= step->workers > 1;
    step->scratch_bytes = tenon_align(step->scratch_bytes);
    if (__builtin_mul_overflow(step->scratch_bytes, step->workers, &step->scratch.bytes))
        builder->status =
            tenon_fail(builder->call, TENON_ERROR_LIMIT, step->node, "its scratch is too large");
}

void cpu_plan(struct cpu_builder *builder)
{
    struct cpu_program *program = builder->program;
    size_t most = 0;
    for (struct cpu_step *step = program->steps; step; step = step->next) {
        assign_workers(builder, step);
        most += (size_t)step->input_count + step->output_count + 1;
    }
    struct planner planner = {cpu_temporary(builder, most, sizeof *planner.lifetimes),
                              cpu_temporary(builder, most, sizeof *planner.values), 0};
    if (!planner.lifetimes || !planner.values)
        return;
    uint32_t time = 0;
    for (struct cpu_step *step = program->steps; step; step = step->next, time++) {
        for (uint32_t i = 0; i < step->input_count; i++)
            use(&planner, step->inputs[i], time);
        for (uint32_t i = 0; i < step->output_count; i++)
            use(&planner, step->outputs[i], time);
        use(&planner, &step->scratch, time);
    }
    builder->status = builder->call->host->plan_memory(builder->call, planner.lifetimes, planner.count,
                                                       &program->arena_bytes);
    for (size_t i = 0; i < planner.count; i++) {
        planner.values[i]->offset = planner.lifetimes[i].offset;
        planner.values[i]->lifetime = NULL;
    }
    program->arena_bytes = cpu_max(program->arena_bytes, TENON_ALIGNMENT);
}
