/* Preparing, binding and running a program. */
#include "plugins/vulkan/exec/session.h"

static void free_session(session *s, tenon_call *call)
{
    gpu *g = s->gpu;
    drain_batch(g, call, &s->batch);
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
    s->bound = s->writes_applications_buffer = false;
    drain_batch(self, call, &s->batch);
    TENON_TRY(check_device(self, call));
    uint32_t inputs = s->program->partition->input_count;
    for (uint32_t i = 0; i < port_count(s->program->partition); i++)
        TENON_TRY(bind_port(s, call, &s->ports[i],
                            i < inputs ? &bindings->inputs[i] : &bindings->outputs[i - inputs], i >= inputs));
    TENON_TRY(write_descriptors(s, call));
    TENON_TRY(record_commands(s, call, wants_timestamps(s, bindings)));
    s->bound = true;
    return check_validation(self, call);
}

/* Waits for the submission of a run that timed out. It may have overwritten what earlier partitions have
 * computed in this run, so if there are any, this run fails too. */
static tenon_status finish_earlier_run(session *s, tenon_call *call)
{
    const tenon_partition *part = s->program->partition;
    if (!s->batch.pending)
        return TENON_OK;
    TENON_TRY(wait_for_batch(s->gpu, call, &s->batch));
    if (part->nodes[0] != part->graph->first)
        return tenon_fail(call, TENON_ERROR_TIMEOUT, NULL,
                          "the run that timed out may have overlapped this one; the next will be sound");
    return TENON_OK;
}

tenon_status execute_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    session *s = instance;
    TENON_TRY(check_device(self, call));
    if (!s->bound)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the last buffer could not be bound; bind one again");
    TENON_TRY(finish_earlier_run(s, call));
    if (!s->recorded || s->timed != wants_timestamps(s, bindings))
        TENON_TRY(record_commands(s, call, wants_timestamps(s, bindings)));

    uint32_t no_fault = 0;
    uint32_t *fault = s->fault ? s->fault->data : &no_fault;
    *fault = 0;
    clear_receipts(s);
    copy_ports(s, true);
    TENON_TRY(call->host->poll(call));
    tenon_status status = run_batch(self, call, &s->batch);
    /* A segment's outputs may be written by another in the next run, such as the other side of a branch. */
    if (s->writes_applications_buffer || s->program->partition->graph->is_inner)
        drain_batch(self, call, &s->batch);
    TENON_TRY(status);
    TENON_TRY(call->host->poll(call));
    TENON_TRY(check_receipts(s, call));
    if (*fault)
        return tenon_fail(call, TENON_ERROR_DATA, s->program->partition->nodes[*fault - 1],
                          "an index is out of range");
    copy_ports(s, false);
    if (s->timed)
        TENON_TRY(report_timings(s, call));
    return check_validation(self, call);
}
