/* Instances of plans: their memory, their backends' instances, and binding those to the session's values. */
#include <stdlib.h>

#include "core/exec/session.h"

static tenon_status allocate_arenas(call *c, instance *in)
{
    const plan *p = in->plan;
    for (uint32_t i = 0; i < p->net->backend_count; i++)
        if (p->arena_bytes[i])
            TENON_TRY(backend_buffer(c, p->net, i, p->arena_bytes[i], &in->arenas[i]));
    for (uint32_t i = p->value_slot_count; i < p->slot_count; i++) {
        const slot *s = &p->slots[i];
        in->spans[i] = (tenon_span){in->arenas[s->backend]->span.block, s->offset, s->tensor->bytes};
    }
    return TENON_OK;
}

/* The largest need comes first, so that the smaller ones find its block. */
static tenon_status reserve_scratch(call *c, tenon_session *session, const instance *in)
{
    const prepared *largest = in->partitions;
    const block *unused;
    for (uint32_t i = 0; i < in->plan->partition_count; i++)
        if (in->partitions[i].scratch_bytes > largest->scratch_bytes)
            largest = &in->partitions[i];
    for (uint32_t i = 0; i < in->plan->partition_count; i++) {
        TENON_TRY(i ? TENON_OK : scratch_reserve(c, session, largest, &unused));
        TENON_TRY(scratch_reserve(c, session, &in->partitions[i], &unused));
    }
    return TENON_OK;
}

static tenon_status list_partitions(call *c, instance *in)
{
    for (uint32_t i = 0; i < in->plan->partition_count; i++) {
        partition *part = in->plan->partitions[i];
        uint32_t inputs = part->public.input_count;
        tenon_span *spans =
            arena_alloc(c, &in->memory, (size_t)inputs + part->public.output_count, sizeof *spans);
        if (!spans)
            return TENON_ERROR_MEMORY;
        in->partitions[i] = (prepared){.part = part,
                                       .spans = spans,
                                       .bindings = {sizeof(tenon_bindings), false, spans, spans + inputs},
                                       .needs_bind = true,
                                       .scratch_bytes = part->info.scratch_bytes};
    }
    return TENON_OK;
}

/* Only a plan shows which backends work, and which of them touches a value. The application may hold pointers
 * to ports by then, so those move when they next grow. */
static tenon_status find_values(call *c, tenon_session *session, const segment *s, instance *in)
{
    const plan *p = in->plan;
    if (session->working_backend == ANY_BACKEND && p->partition_count)
        session->working_backend = p->partitions[0]->backend;
    for (uint32_t i = 0; i < p->value_slot_count; i++) {
        value *v = in->values[i] = &session->values[slot_value(session->model, s, p, i)];
        if (v->backend != ANY_BACKEND)
            continue;
        v->backend = p->slots[i].backend;
        if (!v->spec->is_lasting || !session->selected->is_open)
            TENON_TRY(value_move(c, p->net, v));
    }
    return TENON_OK;
}

/* Where a backend can retire, another thread may be restoring the plan's constants. */
static tenon_status copy_graph(call *c, tenon_model *model, instance *in)
{
    bool must_lock = in->plan->partition_count && in->plan->partitions[0]->who->backend.recover;
    if (must_lock)
        model_lock(model, &model->compile_lock);
    tenon_status status = shaped_graph_create(c, &in->memory, in->plan, in->spans, &in->shaped);
    if (must_lock)
        pthread_mutex_unlock(&model->compile_lock);
    return status;
}

static tenon_status fill(call *c, tenon_session *session, const segment *s, instance *in)
{
    SCOPE_CONTEXT(c);
    c->context.phase = TENON_PHASE_COMPILE;
    c->context.session = in;
    const plan *p = in->plan;
    uint32_t node_count = p->graph->public.node_count;
    arena *memory = &in->memory;
    in->arenas = arena_alloc(c, memory, p->net->backend_count, sizeof *in->arenas);
    in->spans = arena_alloc(c, memory, p->slot_count, sizeof *in->spans);
    in->values = arena_alloc(c, memory, p->value_slot_count, sizeof *in->values);
    in->held = arena_alloc(c, memory, p->value_slot_count, sizeof *in->held);
    in->partitions = arena_alloc(c, memory, p->partition_count, sizeof *in->partitions);
    in->timings = arena_alloc(c, memory, node_count, sizeof *in->timings);
    in->node_infos = arena_alloc(c, memory, p->is_open ? node_count : 0, sizeof *in->node_infos);
    if (!in->arenas || !in->spans || !in->values || !in->held || !in->partitions || !in->timings ||
        !in->node_infos)
        return TENON_ERROR_MEMORY;
    TENON_TRY(find_values(c, session, s, in));
    TENON_TRY(allocate_arenas(c, in));
    TENON_TRY(list_partitions(c, in));
    TENON_TRY(reserve_scratch(c, session, in));
    TENON_TRY(p->is_open ? copy_graph(c, session->model, in) : TENON_OK);
    for (uint32_t i = 0; i < p->partition_count; in->prepared_count = ++i)
        TENON_TRY(partition_prepare(c, p->partitions[i], &in->blocks, &in->partitions[i].instance));
    return TENON_OK;
}

static void release_plan(call *c, const tenon_session *session, segment *s, plan *p)
{
    if (p != s->plan)
        plan_release(c, session->model, s, p);
}

tenon_status instance_create(call *c, tenon_session *session, segment_state *s, plan *p)
{
    if (!(s->instance = checked_calloc(c, 1, sizeof *s->instance))) {
        tenon_status status = call_flush(c, TENON_ERROR_MEMORY);
        release_plan(c, session, s->segment, p);
        return status;
    }
    s->instance->plan = p;
    tenon_status status = call_flush(c, fill(c, session, s->segment, s->instance));
    if (status != TENON_OK)
        instance_destroy(c, session, s);
    return status;
}

void instance_destroy(call *c, tenon_session *session, segment_state *s)
{
    instance *in = s->instance;
    if (!in)
        return;
    SCOPE_CONTEXT(c);
    c->context.phase = TENON_PHASE_TEARDOWN;
    c->context.session = in;
    c->context.inputs = NULL;
    for (uint32_t i = in->prepared_count; i--;)
        partition_release_instance(c, in->partitions[i].part, in->partitions[i].instance);
    session_blocks_free(c, &in->blocks);
    shaped_graph_destroy(c, in->shaped);
    for (uint32_t i = 0; in->arenas && i < in->plan->net->backend_count; i++)
        buffer_drop(c, in->arenas[i]);
    for (uint32_t i = 0; in->held && i < in->plan->value_slot_count; i++)
        buffer_drop(c, in->held[i]);
    buffer_drop(c, in->undo);
    release_plan(c, session, s->segment, in->plan);
    arena_free(&in->memory);
    free(in);
    s->instance = NULL;
    s->is_current = false;
}

tenon_status instance_replace(call *c, tenon_session *session, instance *in, prepared *p, partition *part)
{
    const block *unused;
    prepared next = *p;
    next.part = part;
    next.needs_bind = true;
    next.scratch_bytes = part->info.scratch_bytes;
    TENON_TRY(scratch_reserve(c, session, &next, &unused));
    TENON_TRY(partition_prepare(c, part, &in->blocks, &next.instance));
    partition_release_instance(c, p->part, p->instance);
    *p = next;
    return c->result;
}

static bool refresh_spans(const instance *in, const tenon_tensor *const *tensors, uint32_t count,
                          tenon_span *spans)
{
    bool changed = false;
    for (uint32_t i = 0; i < count; i++) {
        const tenon_span *now = &in->spans[in->plan->slot_of[tensors[i]->id]];
        changed = changed || spans[i].block != now->block || spans[i].offset != now->offset ||
                  spans[i].bytes != now->bytes;
        spans[i] = *now;
    }
    return changed;
}

/* Returns whether a backend has to be told. */
static bool refresh_partitions(const instance *in)
{
    bool must_tell = false;
    for (uint32_t i = 0; i < in->plan->partition_count; i++) {
        prepared *p = &in->partitions[i];
        const tenon_partition *part = &p->part->public;
        p->needs_bind |= refresh_spans(in, part->inputs, part->input_count, p->spans);
        p->needs_bind |= refresh_spans(in, part->outputs, part->output_count, p->spans + part->input_count);
        p->needs_bind &= p->part->who->backend.bind != NULL;
        must_tell |= p->needs_bind;
    }
    return must_tell;
}

tenon_status instance_bind(call *c, instance *in)
{
    const plan *p = in->plan;
    for (uint32_t i = 0; i < p->value_slot_count; i++)
        in->spans[i] = value_span(in->values[i]);
    if (!refresh_partitions(in))
        return TENON_OK;
    SCOPE_CONTEXT(c);
    c->context.session = in;
    for (prepared *each = in->partitions; each < in->partitions + p->partition_count; each++) {
        if (each->needs_bind)
            TENON_TRY(
                INVOKE_BACKEND(c, each->part->who, MODE_PLAIN, NULL, bind, each->instance, &each->bindings));
        each->needs_bind = false;
    }
    for (uint32_t i = 0; i < p->value_slot_count; i++) {
        tenon_buffer *before = in->held[i];
        tenon_buffer_retain(in->held[i] = value_buffer(in->values[i]));
        buffer_drop(c, before);
    }
    return TENON_OK;
}
