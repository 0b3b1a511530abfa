/* The executor. Nothing here allocates. */
#include <tenon/sdk/values.h>
#include <time.h>

#include "core/session.h"

typedef struct run {
    uint64_t deadline; /* these two are on the monotonic clock; 0 is never */
    uint64_t timeout;
    const partition *part; /* that is executing */
    const step *step;
    size_t scratch_used;
} run;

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

tenon_status host_poll(tenon_call *public)
{
    call *c = call_of(public);
    const run *r = c->run;
    if (!r)
        return TENON_OK;
    if (atomic_load_explicit(&c->session->cancelled, memory_order_relaxed))
        return FAIL(c, TENON_ERROR_CANCELLED, NULL, "the run was cancelled");
    if (r->deadline && now() >= r->deadline)
        return FAIL(c, TENON_ERROR_TIMEOUT, NULL, "the run passed its deadline of %g ms",
                    (double)c->session->deadline_ns / 1e6);
    if (r->part && r->timeout && now() >= r->timeout)
        return FAIL(c, TENON_ERROR_TIMEOUT, NULL, "the call passed its timeout of %s",
                    r->part->who->core_values[PLUGIN_TIMEOUT].text);
    return TENON_OK;
}

tenon_status host_scratch(tenon_call *public, size_t bytes, tenon_span *span)
{
    static const tenon_block nothing = {.size = sizeof nothing, .fd = -1, .data = (void *)&nothing};
    call *c = call_of(public);
    run *r = c->run;
    TENON_TRY(host_require(c, r && r->part, "scratch", "while executing"));
    size_t declared = r->part->info.scratch_bytes;
    size_t offset = bytes ? tenon_align(r->scratch_used) : 0;
    if (offset > declared || bytes > declared - offset)
        return FAIL(c, TENON_ERROR_MEMORY, NULL,
                    "%zu bytes of scratch were asked for after %zu, but need_scratch() declared %zu", bytes,
                    offset, declared);
    *span = (tenon_span){r->step->scratch ? &r->step->scratch->public : &nothing, offset, bytes};
    r->scratch_used = bytes ? offset + bytes : r->scratch_used;
    return TENON_OK;
}

void host_time_nodes(tenon_call *public, uint32_t first, uint32_t count, uint64_t nanoseconds)
{
    call *c = call_of(public);
    if (!c->run || !c->run->part || !c->session->profiling)
        return;
    const tenon_partition *part = &c->run->part->public;
    if (first < part->node_count && count && count <= part->node_count - first &&
        c->session->timing_count < c->graph->public.node_count)
        c->session->timings[c->session->timing_count++] =
            (tenon_timing){part->nodes[first]->id, count, nanoseconds};
}

static tenon_status execute(call *c, step *s)
{
    const partition *part = s->part;
    tenon_session *session = c->session;
    const tenon_backend *backend = &part->who->backend;
    uint32_t timed = session->timing_count;
    uint64_t start = session->profiling ? now() : 0;
    *c->run = (run){c->run->deadline, after((uint64_t)part->who->setup.timeout_ns), part, s, 0};
    s->bindings.profile = session->profiling;
    tenon_status status =
        INVOKE(c, part->who, backend->execute(backend->self, &c->public, s->instance, &s->bindings));
    if (session->profiling && session->timing_count == timed)
        host_time_nodes(&c->public, 0, part->public.node_count, now() - start);
    /* A backend that finishes late without having polled is late all the same. */
    c->blamed = part->who;
    status = status == TENON_OK ? host_poll(&c->public) : status;
    c->blamed = NULL;
    c->run->part = NULL;
    return status;
}

static tenon_status execute_all(call *c)
{
    tenon_session *session = c->session;
    const plan *p = session->plan;
    TENON_TRY(session_recover(c));
    for (uint32_t i = 0; i < p->partition_count; i++) {
        if (session->steps[i].is_stale)
            TENON_TRY(session_bind_steps(c));
        TENON_TRY(host_poll(&c->public));
        TENON_TRY(execute(c, &session->steps[i]));
    }
    for (uint32_t i = 0; i < p->copy_count; i++) {
        const copy *each = &p->copies[i];
        const void *from =
            each->constant ? each->constant->data : tenon_span_data(&session->spans[each->from]);
        memcpy(tenon_span_data(&session->spans[each->to]), from, session->spans[each->to].bytes);
    }
    return TENON_OK;
}

static void sync_bound_buffers(call *c, bool is_start)
{
    const tenon_graph *g = tenon_session_graph(c->session);
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++)
        if (c->session->bound[i])
            call_settle(c, buffer_sync(c, c->session->bound[i], is_start, i >= g->input_count));
}

tenon_status tenon_session_run(tenon_session *session, tenon_failure *why)
{
    call c;
    call_begin_in_session(&c, session, TENON_PHASE_RUN, why);
    TENON_TRY(session_enter(&c));
    run r = {.deadline = after(session->deadline_ns)};
    c.run = &r;
    session->timing_count = 0;
    atomic_store(&session->cancelled, false);
    sync_bound_buffers(&c, true);
    if (c.result == TENON_OK)
        call_settle(&c, execute_all(&c));
    sync_bound_buffers(&c, false);
    return session_leave(&c, c.result);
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
    call_begin_in_session(&c, session, TENON_PHASE_RUN, NULL);
    if (session_enter(&c) != TENON_OK)
        return;
    session_reset_state(session);
    session_leave(&c, TENON_OK);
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
