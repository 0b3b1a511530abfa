/* A session's inputs and outputs, and the application's buffers in their place. */
#include "core/base/text.h"
#include "core/exec/session.h"

static bool refresh_spans(const tenon_session *session, const tenon_tensor *const *tensors, uint32_t count,
                          tenon_span *spans)
{
    bool changed = false;
    for (uint32_t i = 0; i < count; i++) {
        const tenon_span *now = &session->spans[session->plan->slot_of[tensors[i]->id]];
        changed = changed || spans[i].block != now->block || spans[i].offset != now->offset;
        spans[i] = *now;
    }
    return changed;
}

tenon_status session_bind(call *c, tenon_session *session)
{
    for (uint32_t i = 0; i < session->plan->partition_count; i++) {
        const tenon_partition *part = &session->plan->partitions[i]->public;
        prepared *p = &session->partitions[i];
        p->needs_bind |= refresh_spans(session, part->inputs, part->input_count, p->spans);
        p->needs_bind |=
            refresh_spans(session, part->outputs, part->output_count, p->spans + part->input_count);
    }
    for (uint32_t i = 0; i < session->plan->partition_count; i++) {
        plugin *who = session->partitions[i].part->who;
        prepared *p = &session->partitions[i];
        if (p->needs_bind && who->backend.bind)
            TENON_TRY(INVOKE_BACKEND(c, who, MODE_PLAIN, NULL, bind, p->instance, &p->bindings));
        p->needs_bind = false;
    }
    return TENON_OK;
}

static tenon_status find_port(call *c, tenon_session *session, bool is_input, uint32_t index,
                              const tenon_port **port, uint32_t *slot_index)
{
    const tenon_graph *g = tenon_session_graph(session);
    uint32_t count = is_input ? g->input_count : g->output_count;
    if (index >= count)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "there is no %s %u: the model has %u",
                    is_input ? "input" : "output", index, count);
    *port = is_input ? &g->inputs[index] : &g->outputs[index];
    *slot_index = is_input ? index : g->input_count + index;
    return TENON_OK;
}

static bool overlap(const tenon_span *a, const tenon_span *b)
{
    uintptr_t start_a = (uintptr_t)tenon_span_data(a);
    uintptr_t start_b = (uintptr_t)tenon_span_data(b);
    return a->bytes && b->bytes && start_a < start_b + b->bytes && start_b < start_a + a->bytes;
}

/* Only inputs may share memory, and then not the session's own, which runs reuse. */
static bool collides(const tenon_session *session, uint32_t slot_index, const tenon_span *span)
{
    const tenon_graph *g = tenon_session_graph(session);
    for (uint32_t i = 0; i < session->model->net.backend_count; i++)
        if (session->arenas[i] && overlap(span, &session->arenas[i]->span))
            return true;
    for (uint32_t i = slot_index < g->input_count ? g->input_count : 0; i < g->input_count + g->output_count;
         i++)
        if (i != slot_index && overlap(span, &session->spans[i]))
            return true;
    return false;
}

static tenon_status check_buffer(call *c, tenon_session *session, const tenon_port *port, uint32_t slot_index,
                                 const tenon_buffer *buffer)
{
    const tenon_tensor *t = port->tensor;
    tenon_span span = {buffer->span.block, buffer->span.offset, t->bytes};
    bool is_output = slot_index >= tenon_session_graph(session)->input_count;
    TENON_TRY(buffer_check_after_fork(c, buffer));
    if (buffer->span.bytes < t->bytes)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "'%s' (%s) needs %zu bytes, but the buffer has %zu",
                    port->name, describe(t->type, &t->shape).text, t->bytes, buffer->span.bytes);
    const char *fault = buffer->runtime != session->model->net.runtime     ? "belongs to another runtime"
                        : !is_aligned_for(tenon_span_data(&span), t->type) ? "is not aligned for its type"
                        : is_output && buffer->is_read_only                ? "is read-only"
                        : collides(session, slot_index, &span) ? "overlaps other memory that a run uses"
                                                               : NULL;
    return fault ? FAIL(c, TENON_ERROR_ARGUMENT, NULL, "the buffer for '%s' %s", port->name, fault)
                 : TENON_OK;
}

static tenon_status bind(call *c, tenon_session *session, bool is_input, uint32_t index, tenon_buffer *buffer)
{
    const tenon_port *port;
    uint32_t at;
    TENON_TRY(find_port(c, session, is_input, index, &port, &at));
    if (buffer)
        TENON_TRY(check_buffer(c, session, port, at, buffer));
    tenon_span before = session->spans[at];
    session->spans[at] = buffer ? (tenon_span){buffer->span.block, buffer->span.offset, before.bytes}
                                : session_own_span(session, at);
    tenon_status status = call_flush(c, session_bind(c, session));
    if (status != TENON_OK) {
        session->spans[at] = before;
        call_flush(c, session_bind(c, session));
        return status;
    }
    if (buffer)
        tenon_buffer_retain(buffer);
    buffer_drop(c, session->bound[at]);
    session->bound[at] = buffer;
    return TENON_OK;
}

tenon_status tenon_session_bind_input(tenon_session *session, uint32_t index, tenon_buffer *buffer,
                                      tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, bind(&c, session, true, index, buffer));
}

tenon_status tenon_session_bind_output(tenon_session *session, uint32_t index, tenon_buffer *buffer,
                                       tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, bind(&c, session, false, index, buffer));
}

tenon_status tenon_session_output_buffer(tenon_session *session, uint32_t index, tenon_buffer **result,
                                         tenon_failure *why)
{
    call c;
    const tenon_port *port;
    uint32_t at;
    *result = NULL;
    TENON_TRY(session_enter(&c, session, why));
    if (find_port(&c, session, false, index, &port, &at) != TENON_OK)
        return session_leave(&c, session, TENON_ERROR_ARGUMENT);
    tenon_buffer *whole =
        session->bound[at] ? session->bound[at] : session->arenas[session->plan->slots[at].backend];
    return session_leave(&c, session, buffer_part(&c, whole, &session->spans[at], result));
}

void *tenon_session_input(tenon_session *session, uint32_t index)
{
    return index < tenon_session_graph(session)->input_count ? tenon_span_data(&session->spans[index]) : NULL;
}

const void *tenon_session_output(const tenon_session *session, uint32_t index)
{
    const tenon_graph *g = tenon_session_graph(session);
    return index < g->output_count ? tenon_span_data(&session->spans[g->input_count + index]) : NULL;
}

static tenon_status set_input(call *c, tenon_session *session, uint32_t index, tenon_type type,
                              const tenon_shape *shape, const void *data)
{
    const tenon_port *port;
    uint32_t at;
    TENON_TRY(find_port(c, session, true, index, &port, &at));
    const tenon_tensor *t = port->tensor;
    if (type != t->type || !tenon_shape_equal(shape, &t->shape))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "input '%s': expected %s, given %s", port->name,
                    describe(t->type, &t->shape).text, describe(type, shape).text);
    if (session->bound[at] && session->bound[at]->is_read_only)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "input '%s' is bound to a read-only buffer", port->name);
    if (t->bytes)
        memmove(tenon_span_data(&session->spans[at]), data, t->bytes);
    return TENON_OK;
}

tenon_status tenon_session_set_input(tenon_session *session, uint32_t index, tenon_type type,
                                     const tenon_shape *shape, const void *data, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, set_input(&c, session, index, type, shape, data));
}
