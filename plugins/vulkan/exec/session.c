/* Preparing, binding and running a program. */
#include <time.h>

#include "plugins/vulkan/exec/session.h"

static void free_session(session *s, tenon_call *call)
{
    gpu *g = s->gpu;
    destroy_batch(g, &s->batch);
    DESTROY(g, QueryPool, s->timestamps);
    destroy_descriptors(s);
    destroy_receipts(s, call);
    for (uint32_t i = 0; s->ports && i < port_count(s->program->partition); i++) {
        free_allocation(g, &s->ports[i].import);
        call->host->free_block(call, s->ports[i].copy);
    }
    free_allocation(g, &s->arena_import);
    call->host->free_block(call, s->fault);
    call->host->free(call, s->pieces.commands);
    call->host->free(call, s->pieces.work);
    call->host->free(call, s->ports);
    call->host->free(call, s->steps);
    call->host->free(call, s);
}

static tenon_status fill_session(session *s, tenon_call *call)
{
    const program *p = s->program;
    s->ports = call->host->alloc(call, port_count(p->partition) + 1, sizeof *s->ports);
    s->steps = call->host->alloc(call, p->step_count + 1, sizeof *s->steps);
    if (!s->ports || !s->steps)
        return TENON_ERROR_MEMORY;
    if (p->arena_bytes) {
        const tenon_block *arena;
        TENON_TRY(call->host->session_memory(call, NULL, "arena", p->arena_bytes, &arena));
        TENON_TRY(locate_block(s->gpu, call, arena, &s->arena, &s->arena_import));
    }
    if (p->checks_indices)
        TENON_TRY(allocate_visible(s->gpu, call, sizeof(uint32_t), &s->fault, &s->fault_region));
    TENON_TRY(create_receipts(s, call));
    TENON_TRY(create_descriptors(s, call));
    return check_validation(s->gpu, call);
}

tenon_status prepare_session(void *self, tenon_call *call, void *executable, void **instance)
{
    TENON_TRY(check_device(self, call));
    session *s = call->host->alloc(call, 1, sizeof *s);
    if (!s)
        return TENON_ERROR_MEMORY;
    s->gpu = self;
    s->program = executable;
    tenon_status status = fill_session(s, call);
    if (status == TENON_OK)
        *instance = s;
    else
        free_session(s, call);
    return status;
}

tenon_status release_session(void *self, tenon_call *call, void *instance)
{
    free_session(instance, call);
    return check_validation(self, call);
}

static bool wants_timestamps(const session *s, const tenon_bindings *bindings)
{
    return bindings->profile && s->gpu->caps.timestamp_bits;
}

tenon_status bind_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    session *s = instance;
    s->bound = false;
    TENON_TRY(check_device(self, call));
    uint32_t inputs = s->program->partition->input_count;
    for (uint32_t i = 0; i < port_count(s->program->partition); i++)
        TENON_TRY(bind_port(s, call, i, i < inputs ? &bindings->inputs[i] : &bindings->outputs[i - inputs]));
    TENON_TRY(write_descriptors(s, call));
    TENON_TRY(record_commands(s, call, wants_timestamps(s, bindings)));
    s->bound = true;
    return check_validation(self, call);
}

static double nanoseconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* The budget grows with caution, since the estimates of different kernels are not equally good. */
static void adjust_budget(session *s, uint64_t work, double nanoseconds)
{
    double room = (double)s->gpu->settings.submission_ns / MAX(nanoseconds, 1);
    uint64_t fitting = (uint64_t)((double)work * MIN(room, 4));
    if (room < 0.5 || fitting > s->pieces.budget)
        s->pieces.budget = fitting;
}

static tenon_status run_pieces(session *s, tenon_call *call)
{
    const pieces *all = &s->pieces;
    for (uint32_t first = 0, end = 0; first < all->count; first = end) {
        uint64_t work = all->work[end++];
        while (end < all->count && work + all->work[end] <= all->budget)
            work += all->work[end++];
        TENON_TRY(call->host->poll(call));
        double start = nanoseconds_now();
        TENON_TRY(run_commands(s->gpu, call, &s->batch, &all->commands[first], end - first));
        adjust_budget(s, work, nanoseconds_now() - start);
    }
    return call->host->poll(call);
}

static tenon_status run_on_device(session *s, tenon_call *call)
{
    uint32_t no_fault = 0;
    uint32_t *fault = s->fault ? s->fault->data : &no_fault;
    *fault = 0;
    TENON_TRY(flush_span(s->gpu, call, whole_block(s->fault)));
    TENON_TRY(clear_receipts(s, call));
    TENON_TRY(lend_ports(s, call));
    TENON_TRY(run_pieces(s, call));
    TENON_TRY(check_receipts(s, call));
    TENON_TRY(invalidate_span(s->gpu, call, whole_block(s->fault)));
    if (*fault)
        return tenon_fail(call, TENON_ERROR_DATA, s->program->partition->nodes[*fault - 1],
                          "an index is out of range");
    return TENON_OK;
}

tenon_status execute_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    session *s = instance;
    TENON_TRY(check_device(self, call));
    if (!s->bound)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the last buffer could not be bound; bind one again");
    if (!s->recorded || s->timed != wants_timestamps(s, bindings))
        TENON_TRY(record_commands(s, call, wants_timestamps(s, bindings)));

    tenon_status status = run_on_device(s, call);
    TENON_TRY(reclaim_inputs(s, call));
    TENON_TRY(status);
    TENON_TRY(collect_outputs(s, call));
    if (s->timed)
        TENON_TRY(report_timings(s, call));
    return check_validation(self, call);
}
