/* Fits a session's segments to new shapes, and gives back the memory that this has taken. */
#include "core/base/text.h"
#include "core/exec/session.h"
#include "core/graph/validate.h"

static const tenon_node *first_user(const tenon_tensor *t)
{
    return t->user_count ? t->users[0] : NULL;
}

/* A segment's shapes were inferred from what its inputs are declared to be, so they must be that. */
static tenon_status check_input(call *c, const tenon_tensor *input, const value *v)
{
    if (!shape_fits(&v->shape, &input->shape))
        return FAIL(c, TENON_ERROR_DATA, first_user(input), "'%s' should be %s, but has become %s",
                    input->name, describe(input->type, &input->shape).text,
                    describe(input->type, &v->shape).text);
    if (tensor_of(input)->decides_shape && v->bytes > TENON_SMALL_BYTES)
        return FAIL(c, TENON_ERROR_DATA, first_user(input), "'%s' decides a shape, but is %s", input->name,
                    describe(input->type, &v->shape).text);
    return TENON_OK;
}

static tenon_status update_key(call *c, const tenon_session *session, segment_state *s)
{
    const tenon_graph *g = &s->segment->graph->public;
    const char *at = s->key;
    for (uint32_t i = 0; i < g->input_count; i++) {
        const tenon_tensor *input = g->inputs[i].tensor;
        const value *v = &session->values[s->segment->values[i]];
        key_entry *entry = key_next(&at, input);
        size_t bytes = tensor_of(input)->decides_shape ? v->bytes : 0;
        if (s->is_current && tenon_shape_equal(&entry->shape, &v->shape) &&
            (!bytes || memcmp(entry->value, value_data(v), bytes) == 0))
            continue;
        TENON_TRY(check_input(c, input, v));
        s->is_current = false;
        memset(entry, 0, key_entry_bytes(input));
        entry->shape = v->shape;
        memcpy(entry->value, value_data(v), bytes);
    }
    return TENON_OK;
}

/* The new plan comes before the old one goes, since they share packed weights. */
static tenon_status find_instance(call *c, tenon_session *session, segment_state *s, plan *p, run *r)
{
    if (!p)
        TENON_TRY(plan_acquire(c, session->model, s->segment, s->key, &p));
    if (s->instance && s->instance->plan == p) {
        if (p != s->segment->plan)
            plan_release(c, session->model, s->segment, p);
        return TENON_OK;
    }
    instance_destroy(c, session, s);
    TENON_TRY(instance_create(c, session, s, p));
    return r ? segment_recover(c, r, s, &(bool){false}) : TENON_OK;
}

static tenon_status reshape_partition(call *c, tenon_session *session, instance *in)
{
    const block *unused;
    SCOPE_CONTEXT(c);
    c->context.session = in;
    prepared *only = in->partitions;
    only->needs_bind = true;
    in->blocks.scratch_bytes = only->part->info.scratch_bytes;
    TENON_TRY(INVOKE_BACKEND(c, only->part->who, MODE_RESHAPING, &in->blocks, reshape, only->instance,
                             &in->shaped->partition));
    only->scratch_bytes = in->blocks.scratch_bytes;
    return scratch_reserve(c, session, only, &unused);
}

/* Shapes that the backend declines, or has no room for, get a plan of their own, in which nodes can fall
 * back. The instance goes first, to leave its memory to that. */
static tenon_status reshape_open(call *c, tenon_session *session, segment_state *s, run *r)
{
    instance *in = s->instance;
    const plan *p = in->plan;
    TENON_TRY(shaped_graph_update(c, in->shaped, s->segment->graph, s->key));
    for (uint32_t i = p->value_slot_count; i < p->slot_count; i++)
        in->spans[i].bytes = slot_tensor(in, i)->bytes;
    tenon_status status = p->partition_count ? reshape_partition(c, session, in) : TENON_OK;
    bool lacks_room = status == TENON_ERROR_MEMORY || status == TENON_ERROR_LIMIT;
    if (!p->has_fallback || (status != TENON_ERROR_UNSUPPORTED && !lacks_room))
        return status;
    tenon_failure heard;
    if (lacks_room)
        call_recover(c, &heard);
    call_clear(c);
    instance_destroy(c, session, s);
    return find_instance(c, session, s, NULL, r);
}

tenon_status segment_reshape(call *c, tenon_session *session, segment_state *s, run *r)
{
    entry_state *e = session->selected;
    TENON_TRY(update_key(c, session, s));
    if (!s->is_current) {
        /* The instance may go, and its graph with it. */
        c->context.graph = e->is_resolved ? e->graph : c->context.graph;
        e->is_resolved = false;
        TENON_TRY(find_instance(c, session, s, s->segment->plan, r));
        TENON_TRY(s->instance->shaped ? reshape_open(c, session, s, r) : TENON_OK);
        s->is_current = true;
    }
    TENON_TRY(caches_place(c, session, s->instance, r));
    const instance *in = s->instance;
    uint32_t first = s->segment->graph->public.input_count;
    for (uint32_t i = first; i < first + in->plan->result_count; i++) {
        TENON_TRY(value_resize(c, &session->model->net, in->values[i], &slot_tensor(in, i)->shape, false,
                               slot_tensor(in, i)->producer));
    }
    if (e->entry->is_flat) {
        e->is_resolved = true;
        c->context.graph = instance_graph(in);
    }
    return TENON_OK;
}

tenon_status session_take_inputs(call *c, tenon_session *session)
{
    entry_state *e = session->selected;
    for (uint32_t i = 0; i < e->graph->input_count; i++) {
        const value *v = input_value(session, i);
        const tenon_port *port = &e->graph->inputs[i];
        if (!value_buffer(v))
            return FAIL(c, TENON_ERROR_ARGUMENT, NULL,
                        "input '%s' is %s: give a shape that fixes its free dimensions", port->name,
                        describe(port->tensor->type, &port->tensor->shape).text);
        e->input_shapes[i] = v->shape;
        e->input_spans[i] = value_span(v);
    }
    c->context.shapes = e->input_shapes;
    return TENON_OK;
}

/* Only a run separates the ports that ties have joined, and sizes a value that another branch wrote last. */
static bool can_bind(const entry_state *e, const instance *in)
{
    for (uint32_t i = 0; i < e->graph->input_count; i++)
        if (e->ties[i].is_joined)
            return false;
    for (uint32_t i = 0; i < in->plan->value_slot_count; i++)
        if (!value_buffer(in->values[i]) || in->values[i]->bytes != slot_tensor(in, i)->bytes)
            return false;
    return true;
}

tenon_status session_bind(call *c, const tenon_session *session)
{
    const entry_state *e = session->selected;
    for (const segment_state *s = e->segments; s < e->segments + e->entry->segment_count; s++)
        if ((e->is_resolved || s->segment->kind == TENON_SEGMENT_FIXED) && can_bind(e, s->instance))
            TENON_TRY(instance_bind(c, s->instance));
    return TENON_OK;
}

tenon_status session_reshape(call *c, tenon_session *session)
{
    const entry_state *e = session->selected;
    TENON_TRY(session_take_inputs(c, session));
    if (e->entry->is_flat && !e->is_resolved) {
        ties_separate(c, session);
        TENON_TRY(segment_reshape(c, session, e->segments, NULL));
    }
    return session_bind(c, session);
}

tenon_status tenon_session_reshape(tenon_session *session, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    const entry_state *e = session->selected;
    return session_leave(&c, session,
                         e->entry->is_flat && !e->is_resolved ? session_reshape(&c, session) : TENON_OK);
}

/* Returns whether it had any that is not fixed. */
static bool trim_segments(call *c, tenon_session *session, entry_state *e)
{
    bool has_trimmed = false;
    for (uint32_t i = 0; e->segments && i < e->entry->segment_count; i++) {
        segment_state *s = &e->segments[i];
        if (s->segment->kind == TENON_SEGMENT_FIXED)
            continue;
        instance_destroy(c, session, s);
        plans_trim(c, session->model, s->segment, 0);
        e->is_resolved = false;
        has_trimmed = true;
    }
    return has_trimmed;
}

static tenon_status trim(call *c, tenon_session *session)
{
    const tenon_model *model = session->model;
    bool has_trimmed = false;
    c->context.graph = session->selected->graph;
    for (uint32_t i = 0; i < model->net.entry_count; i++) {
        entry_state *e = &session->entries[i];
        has_trimmed |= trim_segments(c, session, e);
        for (uint32_t j = 0; e->segments && j < e->graph->input_count; j++)
            if (e->ties[j].spare.buffer && !e->ties[j].spare.is_in_arena)
                storage_drop(c, &e->ties[j].spare);
    }
    if (has_trimmed)
        scratch_free(c, session);
    for (value *v = session->values; v < session->values + model->value_count; v++) {
        if (!v->spec->is_lasting && !v->own.is_in_arena)
            value_forget(c, v);
        /* A past comes before its present, which goes with it. */
        value *other = v->partner;
        bool is_shared = other && v->own.buffer && other->own.buffer == v->own.buffer;
        TENON_TRY(value_shrink(c, &model->net, v));
        if (is_shared && !v->cache && v->own.buffer && other->bytes <= v->bytes)
            value_join(c, other, v);
    }
    return c->result;
}

tenon_status tenon_session_trim(tenon_session *session, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, trim(&c, session));
}
