/* The executor. Nothing here allocates. */
#include <tenon/sdk/values.h>
#include <time.h>

#include "core/exec/session.h"

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

static uint64_t after(uint64_t nanoseconds)
{
    return nanoseconds && nanoseconds <= INT64_MAX ? now() + nanoseconds : 0;
}

static tenon_status check_time(call *c, const run *r)
{
    if (atomic_load_explicit(&r->session->cancelled, memory_order_relaxed))
        return FAIL(c, TENON_ERROR_CANCELLED, NULL, "the run was cancelled");
    if (r->deadline && now() >= r->deadline)
        return FAIL(c, TENON_ERROR_TIMEOUT, NULL, "the run passed its deadline of %g ms",
                    (double)r->session->deadline_ns / 1e6);
    if (r->part && r->timeout && now() >= r->timeout)
        return FAIL(c, TENON_ERROR_TIMEOUT, NULL, "the call passed its timeout of %s",
                    r->part->who->core_values[PLUGIN_TIMEOUT].text);
    return TENON_OK;
}

tenon_status host_poll(tenon_call *public)
{
    const frame *f = frame_of(public);
    if (f->mode != MODE_EXECUTING && f->mode != MODE_RECOVERING)
        return TENON_OK;
    return check_time(f->call, CONTAINER_OF(f->subject, run, scratch));
}

static void add_timing(const run *r, uint32_t first, uint32_t count, uint64_t nanoseconds)
{
    tenon_session *session = r->session;
    const tenon_partition *part = &r->part->public;
    if (session->profiling && first < part->node_count && count && count <= part->node_count - first &&
        session->timing_count < part->graph->node_count)
        session->timings[session->timing_count++] =
            (tenon_timing){part->nodes[first]->id, count, nanoseconds};
}

void host_time_nodes(tenon_call *public, uint32_t first, uint32_t count, uint64_t nanoseconds)
{
    const frame *f = frame_of(public);
    if (f->mode == MODE_EXECUTING)
        add_timing(CONTAINER_OF(f->subject, run, scratch), first, count, nanoseconds);
}

static tenon_status execute(call *c, run *r, prepared *p)
{
    const tenon_session *session = r->session;
    plugin *who = p->part->who;
    uint32_t timed = session->timing_count;
    uint64_t start = session->profiling ? now() : 0;
    r->scratch = (scratch_space){p->scratch, p->part->info.scratch_bytes, 0};
    r->part = p->part;
    r->timeout = after((uint64_t)who->setup.timeout_ns);
    p->bindings.profile = session->profiling;
    tenon_status status =
        INVOKE_BACKEND(c, who, MODE_EXECUTING, &r->scratch, execute, p->instance, &p->bindings);
    if (session->profiling && session->timing_count == timed)
        add_timing(r, 0, p->part->public.node_count, now() - start);
    /* A backend that finishes late without having polled is late all the same. */
    SCOPE_CONTEXT(c);
    c->context.plugin = who->info.name;
    status = status == TENON_OK ? check_time(c, r) : status;
    r->part = NULL;
    return status;
}

static tenon_status execute_all(call *c, run *r)
{
    tenon_session *session = r->session;
    const plan *p = session->plan;
    TENON_TRY(session_recover(c, r));
    for (uint32_t i = 0; i < p->partition_count; i++) {
        if (session->partitions[i].needs_bind)
            TENON_TRY(session_bind(c, session));
        TENON_TRY(check_time(c, r));
        TENON_TRY(execute(c, r, &session->partitions[i]));
    }
    for (uint32_t i = 0; i < p->copy_count; i++) {
        const copy *each = &p->copies[i];
        const void *from =
            each->constant ? each->constant->data : tenon_span_data(&session->spans[each->from]);
        memcpy(tenon_span_data(&session->spans[each->to]), from, session->spans[each->to].bytes);
    }
    return TENON_OK;
}

static void sync_bound_buffers(call *c, const tenon_session *session, bool is_start)
{
    const tenon_graph *g = tenon_session_graph(session);
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++)
        if (session->bound[i])
            call_flush(c, buffer_sync(c, session->bound[i], is_start, i >= g->input_count));
}

tenon_status tenon_session_run(tenon_session *session, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    c.context.inputs = session->spans;
    run r = {.session = session, .deadline = after(session->deadline_ns)};
    session->timing_count = 0;
    atomic_store(&session->cancelled, false);
    sync_bound_buffers(&c, session, true);
    if (c.result == TENON_OK)
        call_flush(&c, execute_all(&c, &r));
    sync_bound_buffers(&c, session, false);
    return session_leave(&c, session, c.result);
}

static void fill_with_real_zeros(void *data, const tenon_tensor *state)
{
    memset(data, 0, state->bytes);
    for (size_t i = 0; state->quant.count && i < tenon_elements(state); i++) {
        int32_t zero = state->quant.zero_points[tenon_quant_channel(state, i)];
        switch (state->type) {
        case TENON_TYPE_INT16: ((int16_t *)data)[i] = (int16_t)zero; break;
        case TENON_TYPE_INT32: ((int32_t *)data)[i] = zero; break;
        case TENON_TYPE_INT64: ((int64_t *)data)[i] = zero; break;
        default: ((uint8_t *)data)[i] = (uint8_t)zero;
        }
    }
}

void session_reset_state(tenon_session *session)
{
    const plan *p = session->plan;
    for (uint32_t i = 0; i < p->slot_count; i++) {
        const tenon_tensor *state = p->slots[i].tensor;
        if (state->kind != TENON_TENSOR_STATE || p->slot_of[state->id] != i)
            continue;
        if (state->data)
            memcpy(tenon_span_data(&session->spans[i]), state->data, state->bytes);
        else
            fill_with_real_zeros(tenon_span_data(&session->spans[i]), state);
    }
}

void tenon_session_reset(tenon_session *session)
{
    call c;
    if (session_enter(&c, session, NULL) != TENON_OK)
        return;
    session_reset_state(session);
    session_leave(&c, session, TENON_OK);
}

void tenon_session_cancel(tenon_session *session)
{
    atomic_store(&session->cancelled, true);
}

void tenon_session_set_deadline(tenon_session *session, uint64_t nanoseconds)
{
    session->deadline_ns = nanoseconds;
}

void tenon_session_set_profiling(tenon_session *session, bool on)
{
    session->profiling = on;
}

const tenon_timing *tenon_session_timing(const tenon_session *session, uint32_t index)
{
    return index < session->timing_count ? &session->timings[index] : NULL;
}
