/* What a run leaves for the next: states, and outputs that are tied to inputs. All of it changes at once, and
 * only after a run has succeeded, but for what overwrite.c can undo. */
#include "core/base/text.h"
#include "core/exec/session.h"

static void separate(call *c, const tenon_session *session, tie *t)
{
    value *output = output_value(session, t->output);
    if (!t->is_joined)
        return;
    storage_drop(c, &output->own);
    if (!t->spare.buffer || t->spare.capacity < output->bytes)
        value_forget(c, output);
    output->own = t->spare;
    t->spare = (storage){0};
    t->is_joined = false;
}

void ties_separate(call *c, tenon_session *session)
{
    const entry_state *e = session->selected;
    for (uint32_t i = 0; i < e->graph->input_count; i++)
        if (e->ties[i].output != TENON_NONE)
            separate(c, session, &e->ties[i]);
}

bool is_tied(const tenon_session *session, const value *port)
{
    const entry_state *e = session->selected;
    for (uint32_t i = 0; i < e->graph->input_count; i++)
        if (e->ties[i].output != TENON_NONE &&
            (port == input_value(session, i) || port == output_value(session, e->ties[i].output)))
            return true;
    return false;
}

/* The output keeps its last value, in memory of its own. */
static tenon_status untie(call *c, tenon_session *session, tie *t)
{
    value *output = output_value(session, t->output);
    if (t->is_joined && value_buffer(output)) {
        value apart = {.spec = output->spec,
                       .backend = output->backend,
                       .shape = {.rank = TENON_UNKNOWN},
                       .own = t->spare};
        TENON_TRY(value_resize(c, &session->model->net, &apart, &output->shape, false, NULL));
        memcpy(value_data(&apart), value_data(output), output->bytes);
        t->spare = apart.own;
    }
    separate(c, session, t);
    t->output = TENON_NONE;
    return TENON_OK;
}

tenon_status session_tie(call *c, tenon_session *session, uint32_t output, uint32_t input)
{
    const tenon_graph *g = session->selected->graph;
    TENON_TRY(require_port(c, session, true, input));
    tie *t = &session->selected->ties[input];
    if (output == t->output)
        return TENON_OK;
    if (output == TENON_NONE)
        return untie(c, session, t);
    TENON_TRY(require_port(c, session, false, output));
    TENON_TRY(feedback_check(c, TENON_ERROR_ARGUMENT, &g->outputs[output], &g->inputs[input]));
    const value *from = output_value(session, output), *to = input_value(session, input);
    if (from->bound || to->bound || is_tied(session, from) || is_tied(session, to))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "output '%s' or input '%s' is bound or tied already",
                    g->outputs[output].name, g->inputs[input].name);
    t->output = output;
    return TENON_OK;
}

tenon_status tenon_session_tie(tenon_session *session, uint32_t output, uint32_t input, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, session_tie(&c, session, output, input));
}

tenon_status cache_place(call *c, tenon_session *session, const instance *in, uint32_t index, run *r)
{
    value *present = in->values[index], *past = present->partner;
    const tenon_tensor *made = slot_tensor(in, index);
    uint32_t input = present->cache->input;
    tie *t = &session->selected->ties[input];
    present->can_append = update_in_place(in, index, past) != NULL;
    if (!present->can_append && present->bound && past->bound && value_data(present) == value_data(past))
        return FAIL(c, TENON_ERROR_UNSUPPORTED, made->producer,
                    "'%s' is bound over its past, but the backend cannot append", made->name);
    if (!present->can_append || t->output != present->cache->output || session->keeps_caches_apart ||
        made->bytes <= past->bytes)
        return TENON_OK;
    TENON_TRY(value_reserve(c, &session->model->net, past, made->bytes, true));
    session->selected->input_spans[input] = value_span(past);
    value_join(c, present, past);
    t->is_joined = true;
    if (r)
        r->appends = true;
    return TENON_OK;
}

bool tenon_session_appends(const tenon_session *session, uint32_t index)
{
    const tenon_kv_cache *cache = tenon_model_kv_cache(session->model, index);
    return cache && session->values[session->model->entries->values[cache->input]].partner->can_append;
}

static tenon_status check_results(call *c, const tenon_session *session)
{
    const entry_state *e = session->selected;
    const tenon_graph *g = e->graph;
    for (uint32_t i = 0; i < g->update_count; i++) {
        const tenon_tensor *state = g->updates[i].state;
        const value *next = output_value(session, g->output_count + i);
        if (next->bytes != state->bytes)
            return FAIL(c, TENON_ERROR_MODEL, NULL, "state '%s' is %s, but its new value is %s", state->name,
                        describe(state->type, &state->shape).text, describe(state->type, &next->shape).text);
    }
    for (uint32_t i = 0; i < g->input_count; i++)
        if (e->ties[i].output != TENON_NONE)
            TENON_TRY(input_check_shape(c, &g->inputs[i], g->inputs[i].tensor->type,
                                        &output_value(session, e->ties[i].output)->shape));
    return TENON_OK;
}

tenon_status state_commit(call *c, tenon_session *session)
{
    entry_state *e = session->selected;
    const tenon_graph *g = e->graph;
    TENON_TRY(check_results(c, session));
    for (uint32_t i = 0; i < g->update_count; i++) {
        const value *state = &session->values[state_value(session->model, g->updates[i].state)];
        const void *next = value_data(output_value(session, g->output_count + i));
        if (next != value_data(state))
            memcpy(value_data(state), next, state->bytes);
    }
    for (uint32_t i = 0; i < g->input_count; i++) {
        tie *t = &e->ties[i];
        if (t->output == TENON_NONE)
            continue;
        value *input = input_value(session, i);
        const value *output = output_value(session, t->output);
        e->is_resolved &= tenon_shape_equal(&input->shape, &output->shape);
        input->shape = output->shape;
        input->bytes = output->bytes;
        if (t->is_joined)
            continue;
        t->spare = input->own;
        t->is_joined = true;
        input->own = output->own;
        tenon_buffer_retain(input->own.buffer);
    }
    return TENON_OK;
}

/* NULL for one that no entry point uses. */
static const value *state_at(const tenon_session *session, uint32_t index)
{
    const tenon_model *model = session->model;
    bool is_used = index < model->state_count && model->state_values[index] != NO_VALUE;
    return is_used ? &session->values[model->state_values[index]] : NULL;
}

static tenon_status copy_states(call *c, const tenon_session *session, const tenon_session *source)
{
    for (uint32_t i = 0; i < session->model->state_count; i++) {
        const value *to = state_at(session, i), *from = state_at(source, i);
        if (to && from &&
            (to->spec->tensor->type != from->spec->tensor->type ||
             !tenon_shape_equal(&to->shape, &from->shape)))
            return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "state '%s' is %s, but the other session's is %s",
                        to->spec->tensor->name, describe(to->spec->tensor->type, &to->shape).text,
                        describe(from->spec->tensor->type, &from->shape).text);
    }
    for (uint32_t i = 0; i < session->model->state_count; i++) {
        const value *to = state_at(session, i), *from = state_at(source, i);
        if (to && from)
            memmove(value_data(to), value_data(from), to->bytes);
    }
    return TENON_OK;
}

tenon_status tenon_session_copy_state(tenon_session *session, const tenon_session *from, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, copy_states(&c, session, from));
}

void state_reset_variables(const tenon_session *session)
{
    for (uint32_t i = 0; i < session->model->state_count; i++) {
        const value *state = state_at(session, i);
        if (state && state->spec->tensor->data)
            memcpy(value_data(state), state->spec->tensor->data, state->bytes);
        else if (state)
            value_fill_with_zeros(state);
    }
}

static void reset_tied_inputs(call *c, tenon_session *session)
{
    entry_state *e = session->selected;
    for (uint32_t i = 0; i < e->graph->input_count; i++) {
        const tie *t = &e->ties[i];
        value *input = input_value(session, i);
        if (t->output == TENON_NONE)
            continue;
        if (tenon_shape_is_known(&t->first_shape) &&
            call_flush(c, input_set_shape(c, session, i, &t->first_shape)) == TENON_OK) {
            value_fill_with_zeros(input);
        } else {
            value_forget(c, input);
            e->is_resolved = false;
        }
    }
}

void tenon_session_reset(tenon_session *session)
{
    call c;
    if (session_enter(&c, session, NULL) != TENON_OK)
        return;
    state_reset_variables(session);
    session->keeps_caches_apart = false;
    entry_state *selected = session->selected;
    for (uint32_t i = 0; i < session->model->net.entry_count; i++)
        if ((session->selected = &session->entries[i])->segments)
            reset_tied_inputs(&c, session);
    session->selected = selected;
    session_leave(&c, session, TENON_OK);
}
