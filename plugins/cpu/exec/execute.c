/* Runs a program's steps in order, and polls for cancellation between them. */
#include "plugins/common/clock.h"
#include "program.h"

enum { MIN_POLLED_WORK = 1 << 24 }; /* estimate: a few milliseconds. Longer steps poll inside too */

void cpu_record_time(const struct cpu_step *step, const struct cpu_run *run, uint64_t nanoseconds)
{
    run->call->host->time_nodes(run->call, step->node->id - run->first_node, step->node_count, nanoseconds);
}

/* A profile times each step, so it runs joined steps apart. */
static bool runs_joined(const struct cpu_step *step, const struct cpu_run *run)
{
    return step->joins_next && !run->bindings->profile;
}

static void run_task(const void *subject, const void *context, size_t task, size_t worker)
{
    const struct cpu_run *run = context;
    if (cpu_must_stop(run->stop))
        return;
    for (const struct cpu_step *step = subject;; step = step->next) {
        step->task(step, run, task, cpu_scratch(run, step, worker));
        if (!runs_joined(step, run))
            return;
    }
}

static void run_job(const struct cpu_step *step, const struct cpu_run *run)
{
    cpu_threads_run(step->workers > 1 ? run->threads : NULL,
                    &(struct cpu_job){run_task, step, run, step->tasks, run->stop});
}

tenon_status cpu_run_tasks(const struct cpu_step *step, const struct cpu_run *run)
{
    if (step->work < MIN_POLLED_WORK) {
        run_job(step, run);
        return TENON_OK;
    }
    struct cpu_stop_token stop = {run->call, pthread_self(), TENON_OK};
    struct cpu_run polled = *run;
    polled.stop = &stop;
    run_job(step, &polled);
    return stop.status;
}

/* A step's operands and data follow it in memory. A long program has pushed them out of the cache since
 * the last run, and without this each of those cache lines would be a separate miss. */
static void prefetch_step(const struct cpu_step *step)
{
    for (size_t at = 0; at < 2 * sizeof *step; at += TENON_ALIGNMENT)
        __builtin_prefetch((const void *)((uintptr_t)step + at)); // NOLINT(performance-no-int-to-ptr)
}

static tenon_status run_steps(const struct cpu_program *program, const struct cpu_run *run)
{
    for (const struct cpu_step *step = program->steps; step; step = step->next) {
        if (step->next)
            prefetch_step(step->next);
        TENON_TRY(run->call->host->poll(run->call));
        bool timed = run->bindings->profile && !step->reports_time;
        uint64_t start = timed ? monotonic_ns() : 0;
        TENON_TRY(step->run ? step->run(step, run) : cpu_run_tasks(step, run));
        if (timed)
            cpu_record_time(step, run, monotonic_ns() - start);
        while (runs_joined(step, run))
            step = step->next;
    }
    return TENON_OK;
}

tenon_status cpu_execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    const struct cpu_plugin *plugin = self;
    const struct cpu_program *program = instance;
    tenon_span workspace;
    TENON_TRY(call->host->scratch(call, program->workspace_bytes, &workspace));
    if (!workspace.block->data)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, CPU_UNREACHABLE_MEMORY);
    cpu_block_use(workspace.block, workspace.offset + workspace.bytes);
    struct cpu_run run = {.call = call,
                          .bindings = bindings,
                          .threads = program->uses_threads ? cpu_threads_acquire(plugin->workers) : NULL,
                          .workspace = tenon_span_data(&workspace),
                          .first_node = program->partition->nodes[0]->id};
    tenon_status status = run_steps(program, &run);
    cpu_threads_release(run.threads);
    return status;
}
