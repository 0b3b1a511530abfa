/* Runs an entry point's instructions. Memory is allocated only where a value or an instance outgrows its own.
 */
#include "core/base/text.h"
#include "core/exec/session.h"
#include "core/graph/validate.h"

static tenon_status copy_value(call *c, const network *net, const value *from, value *to,
                               const tenon_node *node)
{
    TENON_TRY(value_resize(c, net, to, &from->shape, false, node));
    memcpy(value_data(to), value_data(from), from->bytes);
    return TENON_OK;
}

/* With no turn to show them, an item's unknown dimensions are 0. */
static tenon_status start_stack(call *c, const network *net, const value *item, value *stack,
                                const tenon_node *node)
{
    const tenon_shape *declared = &stack->spec->tensor->shape, *each = &item->spec->tensor->shape;
    tenon_shape none = {each->rank >= 0 ? each->rank + 1 : declared->rank > 0 ? declared->rank : 1, {0}};
    for (int32_t i = 1; i < none.rank; i++) {
        int32_t size = each->rank >= 0 ? each->dims[i - 1] : TENON_UNKNOWN;
        size = size < 0 && declared->rank == none.rank ? declared->dims[i] : size;
        none.dims[i] = size < 0 ? 0 : size;
    }
    return value_resize(c, net, stack, &none, false, node);
}

static tenon_status push(call *c, const network *net, const value *item, value *stack, const tenon_node *node)
{
    int32_t count = stack->shape.dims[0];
    if (item->shape.rank == TENON_MAX_RANK || count == INT32_MAX)
        return FAIL(c, TENON_ERROR_LIMIT, node, "a stack has more than %d axes, or too many items",
                    TENON_MAX_RANK);
    tenon_shape taller = {item->shape.rank + 1, {count}};
    memcpy(taller.dims + 1, item->shape.dims, sizeof taller.dims - sizeof *taller.dims);
    if (count && !tenon_shape_equal(&taller, &stack->shape))
        return FAIL(c, TENON_ERROR_DATA, node, "turn %d gives %s, which does not fit the stack %s", count,
                    describe(item->spec->tensor->type, &item->shape).text,
                    describe(item->spec->tensor->type, &stack->shape).text);
    taller.dims[0]++;
    TENON_TRY(value_resize(c, net, stack, &taller, true, node));
    memcpy((char *)value_data(stack) + stack->bytes - item->bytes, value_data(item), item->bytes);
    return TENON_OK;
}

static tenon_status check_output(call *c, const value *v, const tenon_node *node, uint32_t index)
{
    const tenon_tensor *declared = node->outputs[index];
    if (shape_fits(&v->shape, &declared->shape))
        return TENON_OK;
    return FAIL(c, TENON_ERROR_DATA, node, "output %u should be %s, but is %s", index,
                describe(declared->type, &declared->shape).text, describe(declared->type, &v->shape).text);
}

/* SplitMix64: a counter, and a mixing function that makes its steps look unrelated. */
static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static tenon_status draw_key(call *c, run *r, const value *salt, value *key, const tenon_node *node)
{
    TENON_TRY(value_resize(c, &r->session->model->net, key, &(tenon_shape){0}, false, node));
    r->seed += 0x9e3779b97f4a7c15U;
    uint64_t bits = mix(mix(r->seed) ^ (uint64_t)tenon_load_int(value_data(salt), TENON_TYPE_INT64, 0));
    memcpy(value_data(key), &bits, sizeof bits);
    return TENON_OK;
}

/* Every turn of a loop passes a test, so an endless one meets its deadline here. */
static tenon_status test(call *c, const run *r, const instruction *jump, uint32_t *next)
{
    const value *condition = &r->session->values[jump->from];
    if (condition->bytes != 1)
        return FAIL(c, TENON_ERROR_DATA, jump->node, "the condition is %s, not one bool",
                    describe(TENON_TYPE_BOOL, &condition->shape).text);
    if (!*(const uint8_t *)value_data(condition))
        *next = jump->to;
    return run_check_time(c, r, jump->node);
}

static tenon_status step(call *c, run *r, const instruction *at, uint32_t *next)
{
    const network *net = &r->session->model->net;
    value *values = r->session->values;
    if ((at->opcode == COPY || at->opcode == START_STACK) && values[at->to].backend == ANY_BACKEND)
        values[at->to].backend = r->session->working_backend;
    switch (at->opcode) {
    case RUN: return segment_run(c, r, &r->session->selected->segments[at->from]);
    case COPY: return copy_value(c, net, &values[at->from], &values[at->to], at->node);
    case JUMP: *next = at->to; return TENON_OK;
    case JUMP_UNLESS: return test(c, r, at, next);
    case START_STACK: return start_stack(c, net, &values[at->from], &values[at->to], at->node);
    case PUSH: return push(c, net, &values[at->from], &values[at->to], at->node);
    case CHECK: return check_output(c, &values[at->from], at->node, at->to);
    case REFUSE: return scope_require_usable(c, &net->scopes[at->from]);
    default: return draw_key(c, r, &values[at->from], &values[at->to], at->node);
    }
}

static tenon_status run_instructions(call *c, run *r)
{
    tenon_session *session = r->session;
    const entry_state *e = session->selected;
    for (segment_state *s = e->segments; s < e->segments + e->entry->segment_count; s++)
        if (s->instance)
            s->instance->timing_count = s->instance->timings_first_node = 0;
    TENON_TRY(session_recover(c, r));
    ties_separate(c, session);
    for (uint32_t next = 0; next < e->entry->instruction_count;) {
        const instruction *at = &e->entry->code[next++];
        TENON_TRY(step(c, r, at, &next));
    }
    TENON_TRY(c->result); /* of releasing what the run had outgrown */
    TENON_TRY(state_commit(c, session));
    session->seed = r->seed;
    return TENON_OK;
}

static tenon_status run_entry(call *c, run *r)
{
    tenon_status status = run_instructions(c, r);
    caches_end_run(r->session->selected, status != TENON_OK);
    return status;
}

/* A backend refuses to append where rows would land within a cache, as in a padded batch. If the run fails
 * with the caches apart too, that was not the cause. */
static tenon_status run_in_place_or_apart(call *c, run *r)
{
    tenon_session *session = r->session;
    tenon_status status = run_entry(c, r);
    if (status != TENON_ERROR_DATA || !r->appends || c->result != TENON_OK)
        return status;
    call_clear(c);
    r->seed = session->seed;
    session->keeps_caches_apart = true;
    status = run_entry(c, r);
    session->keeps_caches_apart = status == TENON_OK;
    return status;
}

static void sync_bound_buffers(call *c, const tenon_session *session, bool is_start)
{
    const tenon_graph *g = session->selected->graph;
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++)
        if (input_value(session, i)->bound)
            call_flush(c, buffer_sync(c, input_value(session, i)->bound, is_start, i >= g->input_count));
}

tenon_status tenon_session_run(tenon_session *session, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    if (session_take_inputs(&c, session) != TENON_OK)
        return session_leave(&c, session, TENON_ERROR_ARGUMENT);
    c.context.inputs = session->selected->input_spans;
    c.context.seed = session->seed;
    run r = {.session = session, .deadline = monotonic_after(session->deadline_ns), .seed = session->seed};
    atomic_store(&session->cancelled, false);
    sync_bound_buffers(&c, session, true);
    if (c.result == TENON_OK)
        call_flush(&c, run_in_place_or_apart(&c, &r));
    sync_bound_buffers(&c, session, false);
    return session_leave(&c, session, c.result);
}

void tenon_session_cancel(tenon_session *session)
{
    atomic_store(&session->cancelled, true);
}

void tenon_session_set_deadline(tenon_session *session, uint64_t nanoseconds)
{
    session->deadline_ns = nanoseconds;
}

void tenon_session_set_seed(tenon_session *session, uint64_t seed)
{
    session->seed = seed;
}

void tenon_session_set_profiling(tenon_session *session, bool on)
{
    session->profiling = on;
}
