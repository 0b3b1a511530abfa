/* Making and ending a session, and selecting its entry points. */
#include "core/exec/session.h"

#include <stdlib.h>

static bool was_busy_at_fork(const tenon_session *session)
{
    return session->busy && session->busy != session->model->net.runtime->fork_count + 1;
}

static tenon_status check_instance_after_fork(call *c, const instance *in)
{
    for (uint32_t i = 0; in && i < in->plan->partition_count; i++)
        if (in->partitions[i].part->who->left_behind)
            return fail_as_left_behind(c, in->partitions[i].part->who);
    for (uint32_t i = 0; in && i < in->plan->net->backend_count; i++)
        TENON_TRY(buffer_check_after_fork(c, in->arenas[i]));
    return TENON_OK;
}

/* Even the partitions of other backends must not run, since they may write to memory that is the parent's. */
static tenon_status check_after_fork(call *c, const tenon_session *session)
{
    if (was_busy_at_fork(session))
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL,
                    "another thread was using the session at the time of the fork(); make a new one");
    for (const entry_state *e = session->entries; e < session->entries + session->model->net.entry_count; e++)
        for (uint32_t i = 0; e->segments && i < e->entry->segment_count; i++)
            TENON_TRY(check_instance_after_fork(c, e->segments[i].instance));
    for (uint32_t i = 0; i < session->model->value_count; i++) {
        TENON_TRY(buffer_check_after_fork(c, session->values[i].own.buffer));
        TENON_TRY(buffer_check_after_fork(c, session->values[i].bound));
    }
    return TENON_OK;
}

/* The fences keep the compiler from moving the call's work outside the time that `busy` is set. */
tenon_status session_enter(call *c, tenon_session *session, tenon_failure *why)
{
    call_begin_in_model(c, session->model, TENON_PHASE_RUN, why);
    c->context.session = session;
    c->context.deadline_ns = session->deadline_ns;
    uint32_t fork_count = session->model->net.runtime->fork_count;
    if (fork_count)
        TENON_TRY(call_flush(c, check_after_fork(c, session)));
    const entry_state *e = session->selected;
    c->context.graph = e->is_resolved ? instance_graph(e->segments->instance) : e->graph;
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

/* A graph with the entry point's ports, and nothing else. */
static tenon_status copy_ports(call *c, arena *memory, entry_state *e)
{
    const tenon_graph *g = e->graph;
    uint32_t count = g->input_count + g->output_count;
    tenon_port *ports = arena_alloc(c, memory, count, sizeof *ports);
    tenon_tensor *tensors = arena_alloc(c, memory, count, sizeof *tensors);
    const tenon_tensor **listed = arena_alloc(c, memory, count, sizeof *listed);
    if (!ports || !tensors || !listed)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < count; i++) {
        ports[i] = i < g->input_count ? g->inputs[i] : g->outputs[i - g->input_count];
        const tenon_tensor *t = ports[i].tensor;
        tensors[i] = (tenon_tensor){.size = sizeof *t,
                                    .id = i,
                                    .kind = i < g->input_count ? TENON_TENSOR_INPUT : TENON_TENSOR_COMPUTED,
                                    .type = t->type,
                                    .source_index = t->source_index,
                                    .quant = t->quant,
                                    .name = t->name,
                                    .output_uses = i >= g->input_count};
        listed[i] = ports[i].tensor = &tensors[i];
    }
    e->ports = *g;
    e->ports.node_count = e->ports.node_id_count = e->ports.update_count = 0;
    e->ports.first = e->ports.last = NULL;
    e->ports.tensor_count = count;
    e->ports.tensors = listed;
    e->ports.inputs = ports;
    e->ports.outputs = ports + g->input_count;
    return TENON_OK;
}

static tenon_status allocate_entry(call *c, arena *memory, entry_state *e)
{
    uint32_t inputs = e->graph->input_count;
    segment_state *segments = arena_alloc(c, memory, e->entry->segment_count, sizeof *segments);
    e->ties = arena_alloc(c, memory, inputs, sizeof *e->ties);
    e->input_shapes = arena_alloc(c, memory, inputs, sizeof *e->input_shapes);
    e->input_spans = arena_alloc(c, memory, inputs, sizeof *e->input_spans);
    if (!segments || !e->ties || !e->input_shapes || !e->input_spans)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < inputs; i++)
        e->ties[i] = (tie){.output = TENON_NONE, .first_shape.rank = TENON_UNKNOWN};
    for (uint32_t i = 0; i < e->entry->segment_count; i++) {
        segments[i].segment = e->entry->segments[i];
        if (!(segments[i].key = arena_alloc(c, memory, 1, key_bytes(segments[i].segment->graph))))
            return TENON_ERROR_MEMORY;
    }
    TENON_TRY(copy_ports(c, memory, e));
    e->segments = segments;
    return TENON_OK;
}

/* Exporters leave the batch free by default, so a free first dimension starts as 1. */
static tenon_shape first_shape_of(const tenon_tensor *input)
{
    const input_sizes *sizes = tensor_of(input)->sizes;
    tenon_shape shape = sizes && sizes->first.rank >= 0 ? sizes->first : input->shape;
    if (shape.rank > 0 && shape.dims[0] == TENON_UNKNOWN)
        shape.dims[0] = 1;
    return shape;
}

static bool refuses_shapes(const tenon_failure *failure)
{
    return failure->status == TENON_ERROR_MODEL && failure->severity == TENON_SEVERITY_ERROR;
}

static void pass_on_all_but_refusals(void *outer, const tenon_failure *record, const failure_context *context,
                                     const tenon_node *node)
{
    const call *c = outer;
    if (!refuses_shapes(record))
        c->listener(c->listener_self, record, context, node);
}

/* The model may well refuse a size that the application never asked for. That is no failure, unless a run
 * meets it. */
static tenon_status reshape_for_guess(call *c, tenon_session *session)
{
    const entry_state *e = session->selected;
    if (!e->entry->is_flat || e->segments->segment->kind == TENON_SEGMENT_FIXED)
        return session_reshape(c, session);
    call guess;
    tenon_failure failure;
    call_begin_nested(&guess, c, &failure);
    guess.context = c->context;
    guess.listener = pass_on_all_but_refusals;
    guess.listener_self = c;
    if (call_flush(&guess, session_reshape(&guess, session)) == TENON_OK || refuses_shapes(&failure))
        return TENON_OK;
    return call_rethrow(c, &failure);
}

/* Gets the selected entry point ready, as far as its inputs have shapes. */
static tenon_status open_entry(call *c, tenon_session *session, const tenon_shape *shapes)
{
    entry_state *e = session->selected;
    bool has_all_shapes = true;
    c->context.phase = TENON_PHASE_COMPILE;
    c->context.graph = e->graph;
    c->context.shapes = shapes;
    TENON_TRY(e->segments ? TENON_OK : allocate_entry(c, &session->memory, e));
    for (uint32_t i = 0; i < e->graph->input_count; i++) {
        tenon_shape shape = shapes ? shapes[i] : first_shape_of(e->graph->inputs[i].tensor);
        if (!shapes && !tenon_shape_is_known(&shape)) {
            has_all_shapes = false;
            continue;
        }
        TENON_TRY(input_set_shape(c, session, i, &shape));
        value_fill_with_zeros(input_value(session, i));
    }
    for (segment_state *s = e->segments; s < e->segments + e->entry->segment_count; s++) {
        if (s->segment->plan && !s->instance)
            TENON_TRY(instance_create(c, session, s, s->segment->plan));
        if (s->segment->kind == TENON_SEGMENT_FIXED)
            TENON_TRY(caches_place(c, session, s->instance, NULL));
    }
    if (has_all_shapes)
        TENON_TRY(shapes ? session_reshape(c, session) : reshape_for_guess(c, session));
    e->is_open = true;
    return TENON_OK;
}

static tenon_status start(call *c, tenon_session *session, const tenon_shape *shapes)
{
    const tenon_model *model = session->model;
    const network *net = &model->net;
    arena *memory = &session->memory;
    c->context.graph = entry_graph(model->entries);
    session->values = arena_alloc(c, memory, model->value_count, sizeof *session->values);
    session->arenas = arena_alloc(c, memory, net->backend_count + 1, sizeof *session->arenas);
    session->scratch = arena_alloc(c, memory, net->backend_count, sizeof *session->scratch);
    session->selected = session->entries = arena_alloc(c, memory, net->entry_count, sizeof *session->entries);
    if (!session->values || !session->arenas || !session->scratch || !session->entries)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < net->entry_count; i++)
        session->entries[i] =
            (entry_state){.entry = &model->entries[i], .graph = entry_graph(&model->entries[i])};
    TENON_TRY(values_create(c, model, session->values, session->arenas));
    for (uint32_t i = 0; i < net->cache_count; i++) {
        value *past = input_value(session, net->caches[i].input);
        past->partner = output_value(session, net->caches[i].output);
        past->partner->partner = past;
        past->partner->cache = &net->caches[i];
    }
    state_reset_variables(session);
    session->working_backend =
        net->backends[first_general_backend(net)]->backend.reshape ? first_general_backend(net) : ANY_BACKEND;
    session->seed = monotonic_after(1) ^ (uintptr_t)session << 16;
    TENON_TRY(open_entry(c, session, shapes));
    for (uint32_t i = 0; i < model->tie_count; i++)
        TENON_TRY(session_tie(c, session, model->ties[i].output, model->ties[i].input));
    return TENON_OK;
}

static void end(call *c, tenon_session *session)
{
    tenon_model *model = session->model;
    c->context.phase = TENON_PHASE_TEARDOWN;
    c->context.shapes = NULL;
    for (uint32_t i = session->entries ? model->net.entry_count : 0; i--;) {
        const entry_state *e = &session->entries[i];
        c->context.graph = e->graph;
        for (uint32_t j = e->segments ? e->entry->segment_count : 0; j--;)
            instance_destroy(c, session, &e->segments[j]);
        for (uint32_t j = 0; e->segments && j < e->graph->input_count; j++)
            storage_drop(c, &e->ties[j].spare);
    }
    scratch_free(c, session);
    for (uint32_t i = 0; session->values && i < model->value_count; i++) {
        storage_drop(c, &session->values[i].own);
        buffer_drop(c, session->values[i].bound);
    }
    for (uint32_t i = 0; session->arenas && i <= model->net.backend_count; i++)
        buffer_drop(c, session->arenas[i]);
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

static tenon_status select_entry(call *c, tenon_session *session, uint32_t index)
{
    uint32_t count = session->model->net.entry_count;
    if (index >= count)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "there is no such entry point: the model has %u", count);
    entry_state *before = session->selected, *e = &session->entries[index];
    TENON_TRY(scope_require_usable(c, e->entry->scope));
    session->selected = e;
    tenon_status status = e->is_open ? TENON_OK : open_entry(c, session, NULL);
    session->selected = status == TENON_OK ? e : before;
    return status;
}

tenon_status tenon_session_select(tenon_session *session, uint32_t entry, tenon_failure *why)
{
    call c;
    TENON_TRY(session_enter(&c, session, why));
    return session_leave(&c, session, select_entry(&c, session, entry));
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
    call_begin_in_model(&c, session->model, TENON_PHASE_TEARDOWN, why);
    c.context.session = session;
    /* The other thread may have left it half changed, so it cannot be freed safely. */
    if (!was_busy_at_fork(session))
        end(&c, session);
    return c.result;
}
