/* A session's inputs and outputs, and the application's buffers in their place. */
#include <sys/param.h>

#include "core/base/text.h"
#include "core/exec/session.h"
#include "core/graph/validate.h"

tenon_status require_port(call *c, const tenon_session *session, bool is_input, uint32_t index)
{
    const tenon_graph *g = session->selected->graph;
    uint32_t count = is_input ? g->input_count : g->output_count;
    if (index < count)
        return TENON_OK;
    if (index == TENON_NONE)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "the model has no %s of that name",
                    is_input ? "input" : "output");
    return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "there is no %s %u: the model has %u",
                is_input ? "input" : "output", index, count);
}

tenon_status input_check_shape(call *c, const tenon_port *port, tenon_type type, const tenon_shape *shape)
{
    const tenon_tensor *t = port->tensor;
    if (type != t->type || shape->rank > TENON_MAX_RANK || !tenon_shape_is_known(shape) ||
        !shape_fits(shape, &t->shape))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "input '%s': expected %s, given %s", port->name,
                    describe(t->type, &t->shape).text, describe(type, shape).text);
    const tenon_shape *most = tensor_of(t)->sizes ? &tensor_of(t)->sizes->most : NULL;
    for (int32_t i = 0; most && i < most->rank; i++)
        if (shape->rank != most->rank || shape->dims[i] > most->dims[i])
            return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "input '%s': expected at most %s, given %s",
                        port->name, describe(type, most).text, describe(type, shape).text);
    return TENON_OK;
}

tenon_status input_set_shape(call *c, tenon_session *session, uint32_t index, const tenon_shape *shape)
{
    entry_state *e = session->selected;
    const tenon_port *port = &e->graph->inputs[index];
    value *v = input_value(session, index);
    TENON_TRY(input_check_shape(c, port, port->tensor->type, shape));
    bool is_same = tenon_shape_equal(shape, &v->shape);
    TENON_TRY(value_resize(c, &session->model->net, v, shape, false, NULL));
    e->is_resolved &= is_same;
    e->ties[index].first_shape = v->shape;
    return TENON_OK;
}

static tenon_status set_input(call *c, tenon_session *session, uint32_t index, tenon_type type,
                              const tenon_shape *shape, const void *data)
{
    TENON_TRY(require_port(c, session, true, index));
    const tenon_port *port = &session->selected->graph->inputs[index];
    const value *v = input_value(session, index);
    TENON_TRY(input_check_shape(c, port, type, shape));
    if (v->bound && v->bound->is_read_only)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "input '%s' is bound to a read-only buffer", port->name);
    TENON_TRY(input_set_shape(c, session, index, shape));
    if (v->bytes)
        memmove(value_data(v), data, v->bytes);
    return TENON_OK;
}

tenon_status tenon_session_set_input(tenon_session *session, uint32_t index, tenon_type type,
                                     const tenon_shape *shape, const void *data, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, set_input(&c, session, index, type, shape, data));
}

static bool overlap(const tenon_span *a, const tenon_span *b)
{
    uintptr_t start_a = (uintptr_t)tenon_span_data(a);
    uintptr_t start_b = (uintptr_t)tenon_span_data(b);
    return a->bytes && b->bytes && start_a < start_b + b->bytes && start_b < start_a + a->bytes;
}

/* Only inputs may share memory, and a cache's two ports if they start together. Gives the next bound port
 * that this one must keep clear of, or NULL. */
static value *next_rival(const tenon_session *session, const value *port, bool is_input, const void *data,
                         uint32_t *index)
{
    const tenon_graph *g = session->selected->graph;
    for (*index = MAX(*index, is_input ? g->input_count : 0); *index < g->input_count + g->output_count;) {
        value *other = input_value(session, (*index)++);
        if (other != port && other->bound && (other != port->partner || value_data(other) != data))
            return other;
    }
    return NULL;
}

/* Nor may a port lie in the session's own memory, which runs reuse. */
static bool collides(const tenon_session *session, const value *port, bool is_input, const tenon_span *span)
{
    const entry_state *e = session->selected;
    const tenon_span start = {span->block, span->offset, MAX(span->bytes, 1)};
    for (const value *v = session->values; v < session->values + session->model->value_count; v++)
        if (v->own.buffer && overlap(&start, &v->own.buffer->span))
            return true;
    for (uint32_t i = 0; i < e->graph->input_count; i++)
        if (e->ties[i].spare.buffer && overlap(&start, &e->ties[i].spare.buffer->span))
            return true;
    uint32_t index = 0;
    for (const value *other; (other = next_rival(session, port, is_input, tenon_span_data(span), &index));) {
        const tenon_span taken = value_span(other);
        if (overlap(&start, &taken) ||
            (!other->bytes && overlap(span, &(tenon_span){taken.block, taken.offset, 1})))
            return true;
    }
    return false;
}

/* Ports may lie one after another in the same memory, and then each can grow only up to the next. */
static void limit_growth(const tenon_session *session, value *port, bool is_input)
{
    uint32_t index = 0;
    for (value *other; (other = next_rival(session, port, is_input, value_data(port), &index));) {
        uintptr_t own = (uintptr_t)value_data(port), theirs = (uintptr_t)value_data(other);
        if (own <= theirs)
            port->bound_bytes = MIN(port->bound_bytes, theirs - own);
        if (theirs <= own)
            other->bound_bytes = MIN(other->bound_bytes, own - theirs);
    }
}

static tenon_status check_buffer(call *c, const tenon_session *session, const tenon_port *port,
                                 const value *v, bool is_input, const tenon_buffer *buffer, size_t bytes)
{
    TENON_TRY(buffer_check_after_fork(c, buffer));
    const tenon_span span = {buffer->span.block, buffer->span.offset, bytes};
    const char *fault = buffer->runtime != session->model->net.runtime ? "belongs to another runtime"
                        : !is_aligned_for(tenon_buffer_data(buffer), port->tensor->type)
                            ? "is not aligned for its type"
                        : !is_input && buffer->is_read_only     ? "is read-only"
                        : is_tied(session, v)                   ? "cannot be bound, since the port is tied"
                        : collides(session, v, is_input, &span) ? "overlaps other memory that a run uses"
                                                                : NULL;
    return fault ? FAIL(c, TENON_ERROR_ARGUMENT, NULL, "the buffer for '%s' %s", port->name, fault)
                 : TENON_OK;
}

/* Moves the value to the buffer, or to its own memory, with this shape. An output whose next shape is not
 * known yet, and whose last does not fit, has none until the next run. */
static tenon_status place(call *c, tenon_session *session, const tenon_port *port, value *v, bool is_input,
                          const tenon_shape *shape, tenon_buffer *buffer)
{
    tenon_tensor sized = {.name = port->name, .type = port->tensor->type};
    TENON_TRY(tensor_set_shape(c, &sized, shape, NULL));
    bool is_short = buffer && sized.bytes > buffer->span.bytes;
    if (is_short &&
        (is_input || session->selected->is_resolved || tenon_shape_is_known(&port->tensor->shape)))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "'%s' (%s) needs %zu bytes, but the buffer has %zu",
                    port->name, describe(sized.type, shape).text, sized.bytes, buffer->span.bytes);
    TENON_TRY(buffer ? check_buffer(c, session, port, v, is_input, buffer, is_short ? 0 : sized.bytes)
                     : TENON_OK);
    bool was_bound = v->bound != NULL;
    v->bound = buffer;
    v->bound_bytes = buffer ? buffer->span.bytes : 0;
    /* A present that is let go of would only take a second copy's room. */
    bool waits = is_short || (v->cache && was_bound && !buffer && !session->selected->is_resolved);
    if (!waits && tenon_shape_is_known(shape))
        return value_resize(c, &session->model->net, v, shape, false, NULL);
    value_forget(c, v);
    return TENON_OK;
}

/* `shape` is NULL to keep the one that the port has. If that stays, backends hear of the change at once, so
 * that one that refuses the buffer fails this call. */
static tenon_status bind(call *c, tenon_session *session, bool is_input, uint32_t index,
                         const tenon_shape *shape, tenon_buffer *buffer)
{
    entry_state *e = session->selected;
    TENON_TRY(require_port(c, session, is_input, index));
    const tenon_port *port = is_input ? &e->graph->inputs[index] : &e->graph->outputs[index];
    value *v = is_input ? input_value(session, index) : output_value(session, index);
    /* A cache that grows within its buffer, at each token, has had its limit worked out. */
    if (shape && buffer && buffer == v->bound && v->partner)
        return input_set_shape(c, session, index, shape);
    const value before = *v;
    TENON_TRY(shape ? input_check_shape(c, port, port->tensor->type, shape) : TENON_OK);
    tenon_status status = place(c, session, port, v, is_input, shape ? shape : &before.shape, buffer);
    bool is_new_shape = !tenon_shape_equal(&v->shape, &before.shape);
    bool tells_backends = status == TENON_OK && !is_new_shape;
    if ((status = call_flush(c, tells_backends ? session_bind(c, session) : status)) != TENON_OK) {
        v->bound = before.bound;
        v->bound_bytes = before.bound_bytes;
        if (tells_backends)
            call_flush(c, session_bind(c, session));
        return status;
    }
    e->is_resolved &= !is_new_shape;
    if (is_input && !buffer && value_buffer(v) && (is_new_shape || v->own.buffer != before.own.buffer))
        value_fill_with_zeros(v);
    if (shape)
        e->ties[index].first_shape = v->shape;
    if (buffer) {
        tenon_buffer_retain(buffer);
        limit_growth(session, v, is_input);
    }
    buffer_drop(c, before.bound);
    return TENON_OK;
}

tenon_status tenon_session_set_input_shape(tenon_session *session, uint32_t index, const tenon_shape *shape,
                                           tenon_buffer *buffer, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, bind(&c, session, true, index, shape, buffer));
}

tenon_status tenon_session_bind_input(tenon_session *session, uint32_t index, tenon_buffer *buffer,
                                      tenon_failure *why)
{
    return tenon_session_set_input_shape(session, index, NULL, buffer, why);
}

tenon_status tenon_session_bind_output(tenon_session *session, uint32_t index, tenon_buffer *buffer,
                                       tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, bind(&c, session, false, index, NULL, buffer));
}

static tenon_status output_buffer(call *c, const tenon_session *session, uint32_t index,
                                  tenon_buffer **result)
{
    TENON_TRY(require_port(c, session, false, index));
    const value *v = output_value(session, index);
    if (!value_buffer(v))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "output '%s' has no shape until a run gives it one",
                    session->selected->graph->outputs[index].name);
    const tenon_span span = value_span(v);
    return buffer_part(c, value_buffer(v), &span, result);
}

tenon_status tenon_session_output_buffer(tenon_session *session, uint32_t index, tenon_buffer **result,
                                         tenon_failure *why)
{
    call c;
    *result = NULL;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, output_buffer(&c, session, index, result));
}

static void *data_or_null(const value *v)
{
    return value_buffer(v) ? value_data(v) : NULL;
}

void *tenon_session_input(tenon_session *session, uint32_t index)
{
    return index < session->selected->graph->input_count ? data_or_null(input_value(session, index)) : NULL;
}

/* The slot of an output that a pass has added for the present shapes, or TENON_NONE. */
static uint32_t added_slot(const entry_state *e, uint32_t index)
{
    const plan *p = e->is_resolved ? e->segments->instance->plan : NULL;
    uint32_t added = index - e->graph->output_count;
    return p && added < p->added_outputs ? p->value_slot_count + added : TENON_NONE;
}

const void *tenon_session_output(const tenon_session *session, uint32_t index)
{
    const entry_state *e = session->selected;
    if (index < e->graph->output_count)
        return data_or_null(output_value(session, index));
    return added_slot(e, index) == TENON_NONE
               ? NULL
               : tenon_span_data(&e->segments->instance->spans[added_slot(e, index)]);
}

const tenon_shape *tenon_session_input_shape(const tenon_session *session, uint32_t index)
{
    return index < session->selected->graph->input_count ? &input_value(session, index)->shape : NULL;
}

const tenon_shape *tenon_session_output_shape(const tenon_session *session, uint32_t index)
{
    const entry_state *e = session->selected;
    if (index < e->graph->output_count)
        return &output_value(session, index)->shape;
    return added_slot(e, index) == TENON_NONE
               ? NULL
               : &slot_tensor(e->segments->instance, added_slot(e, index))->shape;
}
