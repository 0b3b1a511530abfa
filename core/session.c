/* Making and ending a session, and looking inside it. */
#include "core/session.h"

#include <stdlib.h>

tenon_span session_own_span(const tenon_session *session, uint32_t slot_index)
{
    const slot *s = &session->plan->slots[slot_index];
    return (tenon_span){session->arenas[s->arena]->span.block, s->offset, s->tensor->bytes};
}

static bool was_busy_at_fork(const tenon_session *session)
{
    return session->busy && session->busy != session->model->runtime->fork_count + 1;
}

/* Even the partitions of other backends must not run, since they may write to memory that is the parent's. */
static tenon_status check_after_fork(call *c)
{
    const tenon_session *session = c->session;
    const tenon_graph *g = tenon_session_graph(session);
    if (was_busy_at_fork(session))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL,
                    "another thread was using the session at the time of the fork(); make a new one");
    for (uint32_t i = 0; i < session->plan->partition_count; i++)
        if (session->steps[i].part->who->left_behind)
            return fail_as_left_behind(c, session->steps[i].part->who);
    for (uint32_t i = 0; i < c->model->backend_count; i++)
        TENON_TRY(buffer_check_after_fork(c, session->arenas[i]));
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++)
        TENON_TRY(buffer_check_after_fork(c, session->bound[i]));
    return TENON_OK;
}

tenon_status session_enter(call *c)
{
    if (c->runtime->fork_count)
        TENON_TRY(call_settle(c, check_after_fork(c)));
    c->session->busy = c->runtime->fork_count + 1;
    atomic_signal_fence(memory_order_seq_cst);
    return TENON_OK;
}

tenon_status session_leave(call *c, tenon_status status)
{
    status = call_settle(c, status);
    atomic_signal_fence(memory_order_seq_cst);
    c->session->busy = 0;
    return status;
}

static tenon_status place_buffers(call *c)
{
    tenon_session *session = c->session;
    const plan *p = session->plan;
    for (uint32_t i = 0; i < c->model->backend_count; i++) {
        plugin *who = c->blamed = c->model->backends[i]->open ? c->model->backends[i] : NULL;
        if (p->arena_bytes[i])
            TENON_TRY(buffer_allocate(c, who, NULL, p->arena_bytes[i], &session->arenas[i]));
    }
    c->blamed = NULL;
    for (uint32_t i = 0; i < p->slot_count; i++)
        session->spans[i] = session_own_span(session, i);
    for (uint32_t i = 0; i < p->graph->public.input_count; i++)
        memset(tenon_span_data(&session->spans[i]), 0, session->spans[i].bytes);
    session_reset_state(session);
    return TENON_OK;
}

static tenon_status keep_block(call *c, allocator *from, plugin *who, const char *key, size_t bytes,
                               block **result)
{
    tenon_session *session = c->session;
    kept_block *all = pool_grow(c, &session->memory, session->kept, session->kept_count, sizeof *all);
    if (!all || (key && !(key = pool_text(c, &session->memory, key))))
        return TENON_ERROR_MEMORY;
    session->kept = all;
    TENON_TRY(block_allocate_from(c, from, who, bytes, result));
    all[session->kept_count++] = (kept_block){who, key, *result};
    return TENON_OK;
}

tenon_status host_session_memory(tenon_call *public, const char *allocator_name, const char *key,
                                 size_t bytes, const tenon_block **result)
{
    call *c = call_of(public);
    plugin *who = call_plugin(c);
    TENON_TRY(host_require(c, c->preparing && key, "session_memory", "while preparing, with a key"));
    for (uint32_t i = c->session->kept_count; i--;) {
        const kept_block *kept = &c->session->kept[i];
        if (kept->who == who && kept->key && strcmp(kept->key, key) == 0 &&
            kept->block->public.bytes >= bytes) {
            *result = &kept->block->public;
            return TENON_OK;
        }
    }
    allocator *from;
    block *made;
    TENON_TRY(allocator_hold(c, who, allocator_name, false, &from));
    tenon_status status = keep_block(c, from, who, key, bytes, &made);
    allocator_drop(c, from);
    *result = status == TENON_OK ? &made->public : NULL;
    return status;
}

/* Gives the neediest step that has none a block, or one that a needier step got from the same allocator. */
static tenon_status place_scratch_of(call *c, uint32_t index)
{
    tenon_session *session = c->session;
    const partition *part = session->plan->partitions[index];
    block **scratch = &session->steps[index].scratch;
    allocator *from;
    c->blamed = part->who;
    TENON_TRY(allocator_hold(c, part->who, NULL, false, &from));
    for (uint32_t i = 0; i < session->kept_count; i++)
        if (session->kept[i].block->from == from)
            *scratch = session->kept[i].block;
    tenon_status status =
        *scratch ? TENON_OK : keep_block(c, from, part->who, NULL, part->info.scratch_bytes, scratch);
    allocator_drop(c, from);
    c->blamed = NULL;
    for (uint32_t i = 0; i < session->plan->partition_count; i++)
        if (session->plan->partitions[i]->who == part->who)
            session->steps[i].scratch = *scratch;
    return status;
}

static tenon_status place_scratch(call *c)
{
    const plan *p = c->session->plan;
    for (;;) {
        uint32_t neediest = 0;
        size_t most = 0;
        for (uint32_t i = 0; i < p->partition_count; i++)
            if (!c->session->steps[i].scratch && p->partitions[i]->info.scratch_bytes > most)
                neediest = i, most = p->partitions[i]->info.scratch_bytes;
        if (!most)
            return TENON_OK;
        TENON_TRY(place_scratch_of(c, neediest));
    }
}

tenon_status step_prepare(call *c, step *s, partition *part)
{
    const tenon_backend *backend = &part->who->backend;
    s->part = part;
    s->is_stale = true;
    s->instance = backend->prepare ? NULL : part->executable;
    if (!backend->prepare)
        return TENON_OK;
    c->preparing = true;
    tenon_status status =
        INVOKE(c, part->who, backend->prepare(backend->self, &c->public, part->executable, &s->instance));
    c->preparing = false;
    return status;
}

void step_release(call *c, const step *s)
{
    plugin *who = s->part->who;
    if (who->backend.prepare && who->backend.release_instance)
        call_settle(
            c, INVOKE_RELEASE(c, who,
                              who->backend.release_instance(who->backend.self, &c->public, s->instance)));
}

static tenon_status prepare_step(call *c, partition *part, step *s)
{
    s->spans = pool_take(c, &c->session->memory, (size_t)part->public.input_count + part->public.output_count,
                         sizeof *s->spans);
    if (!s->spans)
        return TENON_ERROR_MEMORY;
    s->bindings = (tenon_bindings){sizeof s->bindings, false, s->spans, s->spans + part->public.input_count};
    return step_prepare(c, s, part);
}

static tenon_status add_scratch(call *c, step *s)
{
    allocator *from;
    TENON_TRY(allocator_hold(c, s->part->who, NULL, false, &from));
    tenon_status status = keep_block(c, from, s->part->who, NULL, s->part->info.scratch_bytes, &s->scratch);
    allocator_drop(c, from);
    return status;
}

tenon_status session_replace_step(call *c, step *s, partition *part)
{
    step next = *s;
    next.scratch = NULL;
    TENON_TRY(step_prepare(c, &next, part));
    tenon_status status = call_settle(c, part->info.scratch_bytes ? add_scratch(c, &next) : TENON_OK);
    step_release(c, status == TENON_OK ? s : &next);
    if (status == TENON_OK)
        *s = next;
    return c->result;
}

static tenon_status start(call *c, const tenon_shape *shapes)
{
    tenon_session *session = c->session;
    pthread_mutex_lock(&c->model->lock);
    tenon_status status = plan_acquire(c, shapes, &session->plan);
    pthread_mutex_unlock(&c->model->lock);
    TENON_TRY(status);

    const plan *p = session->plan;
    const tenon_graph *g = &p->graph->public;
    c->graph = p->graph;
    session->arenas = pool_take(c, &session->memory, c->model->backend_count, sizeof *session->arenas);
    session->bound =
        pool_take(c, &session->memory, (size_t)g->input_count + g->output_count, sizeof *session->bound);
    session->spans = pool_take(c, &session->memory, p->slot_count, sizeof *session->spans);
    session->steps = pool_take(c, &session->memory, p->partition_count, sizeof *session->steps);
    session->timings = pool_take(c, &session->memory, g->node_count, sizeof *session->timings);
    if (!session->arenas || !session->bound || !session->spans || !session->steps || !session->timings)
        return TENON_ERROR_MEMORY;
    TENON_TRY(place_buffers(c));
    TENON_TRY(place_scratch(c));
    for (; session->prepared_count < p->partition_count; session->prepared_count++)
        TENON_TRY(prepare_step(c, p->partitions[session->prepared_count],
                               &session->steps[session->prepared_count]));
    return session_bind_steps(c);
}

static void end(call *c)
{
    tenon_session *session = c->session;
    tenon_model *model = session->model;
    c->public.phase = TENON_PHASE_TEARDOWN;
    c->blamed = NULL;
    for (uint32_t i = session->prepared_count; i--;)
        step_release(c, &session->steps[i]);
    for (uint32_t i = session->kept_count; i--;)
        block_free(c, session->kept[i].block);
    for (uint32_t i = 0; session->arenas && i < model->backend_count; i++)
        buffer_drop(c, session->arenas[i]);
    if (session->plan) {
        const tenon_graph *g = &session->plan->graph->public;
        for (uint32_t i = 0; session->bound && i < g->input_count + g->output_count; i++)
            buffer_drop(c, session->bound[i]);
        pthread_mutex_lock(&model->lock);
        plan_release(c, session->plan);
        pthread_mutex_unlock(&model->lock);
    }
    c->session = NULL;
    c->graph = NULL;
    pool_free(&session->memory);
    free(session);
    model_drop(c, model);
}

tenon_status tenon_session_create(tenon_model *model, const tenon_shape *shapes, tenon_session **result,
                                  tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, model->runtime, TENON_PHASE_COMPILE, why);
    c.model = model;
    *result = NULL;
    tenon_session *session = c.session = core_calloc(&c, 1, sizeof *session);
    if (!session)
        return call_settle(&c, TENON_ERROR_MEMORY);
    atomic_init(&session->references, 1);
    session->model = model;
    tenon_model_retain(model);
    tenon_status status = call_settle(&c, start(&c, shapes));
    if (status == TENON_OK)
        *result = session;
    else
        end(&c);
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
    /* What the other thread had half made or half freed is best left alone. */
    if (!was_busy_at_fork(session))
        end(&c);
    return c.result;
}

const tenon_graph *tenon_session_graph(const tenon_session *session)
{
    return &session->plan->graph->public;
}

const tenon_partition_info *tenon_session_partition(const tenon_session *session, uint32_t index)
{
    return index < session->plan->partition_count ? &session->steps[index].part->info : NULL;
}

const tenon_node_info *tenon_session_node(const tenon_session *session, uint32_t index)
{
    return index < session->plan->graph->public.node_count ? &session->plan->node_infos[index] : NULL;
}

const tenon_note_info *tenon_session_note(const tenon_session *session, uint32_t index)
{
    const notes *first = &session->model->notes;
    const notes *then = &session->plan->notes;
    if (index < first->count)
        return &first->items[index];
    return index - first->count < then->count ? &then->items[index - first->count] : NULL;
}

void tenon_session_memory(const tenon_session *session, tenon_memory_info *info)
{
    tenon_memory_info all = {.size = info->size, .weight_bytes = session->model->weight_bytes};
    for (uint32_t i = 0; i < session->model->backend_count; i++)
        all.arena_bytes += session->plan->arena_bytes[i];
    for (uint32_t i = 0; i < session->kept_count; i++)
        *(session->kept[i].key ? &all.backend_bytes : &all.scratch_bytes) +=
            session->kept[i].block->public.bytes;
    memcpy(info, &all, info->size < sizeof all ? info->size : sizeof all);
}
