/* Making and ending a session, and looking inside it. */
#include "core/exec/session.h"

#include <stdlib.h>

static void call_begin_in_session(call *c, tenon_session *session, tenon_phase phase, tenon_failure *why)
{
    call_begin_in_model(c, session->model, phase, why);
    c->context.session = session;
    c->context.graph = tenon_session_graph(session);
    c->context.deadline_ns = session->deadline_ns;
}

static bool was_busy_at_fork(const tenon_session *session)
{
    return session->busy && session->busy != session->model->net.runtime->fork_count + 1;
}

/* Even the partitions of other backends must not run, since they may write to memory that is the parent's. */
static tenon_status check_after_fork(call *c, const tenon_session *session)
{
    const tenon_graph *g = tenon_session_graph(session);
    if (was_busy_at_fork(session))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL,
                    "another thread was using the session at the time of the fork(); make a new one");
    for (uint32_t i = 0; i < session->plan->partition_count; i++)
        if (session->partitions[i].part->who->left_behind)
            return fail_as_left_behind(c, session->partitions[i].part->who);
    for (uint32_t i = 0; i < session->model->net.backend_count; i++)
        TENON_TRY(buffer_check_after_fork(c, session->arenas[i]));
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++)
        TENON_TRY(buffer_check_after_fork(c, session->bound[i]));
    return TENON_OK;
}

/* The fences keep the compiler from moving the call's work outside the time that `busy` is set. */
tenon_status session_enter(call *c, tenon_session *session, tenon_failure *why)
{
    call_begin_in_session(c, session, TENON_PHASE_RUN, why);
    uint32_t fork_count = session->model->net.runtime->fork_count;
    if (fork_count)
        TENON_TRY(call_flush(c, check_after_fork(c, session)));
    session->busy = fork_count + 1;
    atomic_signal_fence(memory_order_seq_cst);
    return TENON_OK;
}

tenon_status session_leave(call *c, tenon_session *session, tenon_status status)
{
    status = call_flush(c, status);
    atomic_signal_fence(memory_order_seq_cst);
    session->busy = 0;
    return status;
}

tenon_span session_own_span(const tenon_session *session, uint32_t slot_index)
{
    const slot *s = &session->plan->slots[slot_index];
    return (tenon_span){session->arenas[s->backend]->span.block, s->offset, s->tensor->bytes};
}

static tenon_status allocate_arenas(call *c, tenon_session *session)
{
    SCOPE_CONTEXT(c);
    const plan *p = session->plan;
    tenon_runtime *runtime = p->net->runtime;
    for (uint32_t i = 0; i < p->net->backend_count; i++) {
        plugin *who = p->net->backends[i];
        c->context.plugin = who->open ? who->info.name : NULL;
        if (p->arena_bytes[i])
            TENON_TRY(buffer_allocate(c, runtime, who->open ? who : &runtime->host.application, NULL,
                                      p->arena_bytes[i], &session->arenas[i]));
    }
    for (uint32_t i = 0; i < p->slot_count; i++)
        session->spans[i] = session_own_span(session, i);
    for (uint32_t i = 0; i < p->graph->public.input_count; i++)
        memset(tenon_span_data(&session->spans[i]), 0, session->spans[i].bytes);
    session_reset_state(session);
    return TENON_OK;
}

/* The largest need comes first, so that the smaller ones can share its block. */
static tenon_status allocate_scratch(call *c, tenon_session *session)
{
    const plan *p = session->plan;
    for (;;) {
        const partition *largest = NULL;
        for (uint32_t i = 0; i < p->partition_count; i++)
            if (!session->partitions[i].scratch &&
                p->partitions[i]->info.scratch_bytes > (largest ? largest->info.scratch_bytes : 0))
                largest = p->partitions[i];
        if (!largest)
            return TENON_OK;
        block *scratch;
        TENON_TRY(
            session_blocks_scratch(c, &session->blocks, largest->who, largest->info.scratch_bytes, &scratch));
        for (uint32_t i = 0; i < p->partition_count; i++)
            if (p->partitions[i]->who == largest->who)
                session->partitions[i].scratch = scratch;
    }
}

static tenon_status prepare(call *c, tenon_session *session, partition *part, prepared *p)
{
    uint32_t inputs = part->public.input_count;
    if (!(p->spans =
              arena_alloc(c, &session->memory, (size_t)inputs + part->public.output_count, sizeof *p->spans)))
        return TENON_ERROR_MEMORY;
    p->part = part;
    p->bindings = (tenon_bindings){sizeof p->bindings, false, p->spans, p->spans + inputs};
    p->needs_bind = true;
    return partition_prepare(c, part, &session->blocks, &p->instance);
}

tenon_status session_replace(call *c, tenon_session *session, prepared *p, partition *part)
{
    block *scratch;
    void *instance;
    TENON_TRY(session_blocks_scratch(c, &session->blocks, part->who, part->info.scratch_bytes, &scratch));
    TENON_TRY(partition_prepare(c, part, &session->blocks, &instance));
    partition_release_instance(c, p->part, p->instance);
    p->part = part;
    p->instance = instance;
    p->scratch = scratch;
    p->needs_bind = true;
    return c->result;
}

static tenon_status start(call *c, tenon_session *session, const tenon_shape *shapes)
{
    model_lock(session->model);
    tenon_status status = plan_acquire(c, session->model, shapes, &session->plan);
    model_unlock(session->model);
    TENON_TRY(status);

    const plan *p = session->plan;
    const tenon_graph *g = c->context.graph = &p->graph->public;
    arena *memory = &session->memory;
    session->arenas = arena_alloc(c, memory, p->net->backend_count, sizeof *session->arenas);
    session->bound = arena_alloc(c, memory, (size_t)g->input_count + g->output_count, sizeof *session->bound);
    session->spans = arena_alloc(c, memory, p->slot_count, sizeof *session->spans);
    session->partitions = arena_alloc(c, memory, p->partition_count, sizeof *session->partitions);
    session->timings = arena_alloc(c, memory, g->node_count, sizeof *session->timings);
    if (!session->arenas || !session->bound || !session->spans || !session->partitions || !session->timings)
        return TENON_ERROR_MEMORY;
    TENON_TRY(allocate_arenas(c, session));
    TENON_TRY(allocate_scratch(c, session));
    for (uint32_t i = 0; i < p->partition_count; session->prepared_count = ++i)
        TENON_TRY(prepare(c, session, p->partitions[i], &session->partitions[i]));
    return session_bind(c, session);
}

static void end(call *c, tenon_session *session)
{
    tenon_model *model = session->model;
    c->context.phase = TENON_PHASE_TEARDOWN;
    for (uint32_t i = session->prepared_count; i--;)
        partition_release_instance(c, session->partitions[i].part, session->partitions[i].instance);
    session_blocks_free(c, &session->blocks);
    for (uint32_t i = 0; session->arenas && i < model->net.backend_count; i++)
        buffer_drop(c, session->arenas[i]);
    if (session->plan) {
        const tenon_graph *g = tenon_session_graph(session);
        for (uint32_t i = 0; session->bound && i < g->input_count + g->output_count; i++)
            buffer_drop(c, session->bound[i]);
        model_lock(model);
        plan_release(c, model, session->plan);
        model_unlock(model);
    }
    arena_free(&session->memory);
    free(session);
    model_drop(c, model);
}

tenon_status tenon_session_create(tenon_model *model, const tenon_shape *shapes, tenon_session **result,
                                  tenon_failure *why)
{
    call c;
    call_begin_in_model(&c, model, TENON_PHASE_COMPILE, why);
    *result = NULL;
    tenon_session *session = checked_calloc(&c, 1, sizeof *session);
    if (!session)
        return call_flush(&c, TENON_ERROR_MEMORY);
    atomic_init(&session->references, 1);
    session->model = model;
    c.context.session = session;
    tenon_model_retain(model);
    tenon_status status = call_flush(&c, start(&c, session, shapes));
    if (status == TENON_OK)
        *result = session;
    else
        end(&c, session);
    return status;
}

void tenon_session_retain(tenon_session *session)
{
    atomic_fetch_add(&session->references, 1);
}

tenon_status tenon_session_release(tenon_session *session, tenon_failure *why)
{
    if (!session || atomic_fetch_sub(&session->references, 1) != 1)
        return TENON_OK;
    call c;
    call_begin_in_session(&c, session, TENON_PHASE_TEARDOWN, why);
    /* The other thread may have left it half changed, so it cannot be freed safely. */
    if (!was_busy_at_fork(session))
        end(&c, session);
    return c.result;
}

const tenon_graph *tenon_session_graph(const tenon_session *session)
{
    return &session->plan->graph->public;
}

const tenon_partition_info *tenon_session_partition(const tenon_session *session, uint32_t index)
{
    return index < session->plan->partition_count ? &session->partitions[index].part->info : NULL;
}

const tenon_node_info *tenon_session_node(const tenon_session *session, uint32_t index)
{
    return index < session->plan->graph->public.node_count ? &session->plan->node_infos[index] : NULL;
}

const tenon_note_info *tenon_session_note(const tenon_session *session, uint32_t index)
{
    const notes *first = &session->model->net.notes;
    const notes *then = &session->plan->notes;
    if (index < first->count)
        return &first->items[index];
    return index - first->count < then->count ? &then->items[index - first->count] : NULL;
}

void tenon_session_memory(const tenon_session *session, tenon_memory_info *info)
{
    tenon_memory_info all = {.size = info->size, .weight_bytes = session->model->weights.bytes};
    for (uint32_t i = 0; i < session->model->net.backend_count; i++)
        all.arena_bytes += session->plan->arena_bytes[i];
    for (const session_block *each = session->blocks.newest; each; each = each->older)
        *(each->is_scratch ? &all.scratch_bytes : &all.backend_bytes) += each->block->public.bytes;
    memcpy(info, &all, info->size < sizeof all ? info->size : sizeof all);
}
