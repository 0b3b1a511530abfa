/* Places what a session keeps: inputs, outputs, state, and tensors that cross between partitions. */
#include "core/plan.h"

#define NO_SLOT UINT32_MAX

typedef struct layout {
    call *call;
    plan *plan;
    uint32_t end;              /* the step after the last partition, in which the copies are made */
    tenon_lifetime *lifetimes; /* for each slot */
} layout;

static uint32_t add_slot(layout *l, const tenon_tensor *t, uint32_t first, uint32_t last)
{
    plan *p = l->plan;
    l->lifetimes[p->slot_count] = (tenon_lifetime){.bytes = t->bytes, .first = first, .last = last};
    p->slots[p->slot_count] = (slot){.tensor = t, .arena = NO_SLOT};
    return p->slot_count++;
}

static uint32_t first_step(const layout *l, const tenon_tensor *t)
{
    return t->producer ? l->plan->node_infos[t->producer->id].partition : 0;
}

/* The tensor's own slot, made to last through `step`. */
static uint32_t use(layout *l, const tenon_tensor *t, uint32_t step)
{
    uint32_t *own = &l->plan->slot_of[t->id];
    if (*own == NO_SLOT)
        *own = add_slot(l, t, first_step(l, t), t->producer ? step : l->end);
    if (l->lifetimes[*own].last < step)
        l->lifetimes[*own].last = step;
    return *own;
}

static tenon_status add_copy(layout *l, const tenon_tensor *from, uint32_t to)
{
    bool is_constant = from->kind == TENON_TENSOR_CONSTANT;
    l->plan->copies[l->plan->copy_count++] =
        (copy){is_constant ? from : NULL, is_constant ? 0 : use(l, from, l->end), to};
    return is_constant ? constant_make_own(l->call, tensor_of(from)) : TENON_OK;
}

static tenon_status add_ports(layout *l)
{
    plan *p = l->plan;
    const tenon_graph *g = &p->graph->public;
    for (uint32_t i = 0; i < g->input_count; i++)
        use(l, g->inputs[i].tensor, l->end);
    for (uint32_t i = 0; i < g->output_count; i++) {
        const tenon_tensor *t = g->outputs[i].tensor;
        if (t->producer && p->slot_of[t->id] == NO_SLOT)
            use(l, t, l->end);
        else
            add_slot(l, t, l->end, l->end);
    }
    for (uint32_t i = 0; i < g->output_count; i++)
        if (p->slot_of[g->outputs[i].tensor->id] != g->input_count + i)
            TENON_TRY(add_copy(l, g->outputs[i].tensor, g->input_count + i));
    return TENON_OK;
}

/* All states change at once, so one that takes another's value gets it through a slot in between. */
static tenon_status add_updates(layout *l)
{
    plan *p = l->plan;
    const tenon_graph *g = &p->graph->public;
    uint32_t between = p->slot_count;
    for (uint32_t i = 0; i < g->update_count; i++)
        if (g->updates[i].value->kind == TENON_TENSOR_STATE)
            add_slot(l, g->updates[i].value, l->end, l->end);
    for (uint32_t i = 0, next = between; i < g->update_count; i++)
        if (g->updates[i].value->kind == TENON_TENSOR_STATE)
            TENON_TRY(add_copy(l, g->updates[i].value, next++));
    for (uint32_t i = 0, next = between; i < g->update_count; i++) {
        uint32_t state = use(l, g->updates[i].state, l->end);
        if (g->updates[i].value->kind == TENON_TENSOR_STATE)
            p->copies[p->copy_count++] = (copy){NULL, next++, state};
        else
            TENON_TRY(add_copy(l, g->updates[i].value, state));
    }
    return TENON_OK;
}

/* A tensor lies in the memory of the most preferred backend that touches it. */
static void touch(layout *l, const tenon_tensor *const *tensors, uint32_t count, uint32_t step)
{
    uint32_t backend = l->plan->partitions[step]->backend;
    for (uint32_t i = 0; i < count; i++) {
        slot *s = &l->plan->slots[use(l, tensors[i], step)];
        s->arena = backend < s->arena ? backend : s->arena;
    }
}

static tenon_status place_arena(layout *l, uint32_t arena, tenon_lifetime *items)
{
    plan *p = l->plan;
    size_t count = 0;
    for (uint32_t i = 0; i < p->slot_count; i++)
        if (p->slots[i].arena == arena)
            items[count++] = l->lifetimes[i];
    TENON_TRY(host_plan_memory(&l->call->public, items, count, &p->arena_bytes[arena]));
    if (count && !p->arena_bytes[arena])
        p->arena_bytes[arena] = TENON_ALIGNMENT; /* empty tensors have an address too */
    for (uint32_t i = 0, next = 0; i < p->slot_count; i++)
        if (p->slots[i].arena == arena)
            p->slots[i].offset = items[next++].offset;
    return TENON_OK;
}

tenon_status plan_lay_out(call *c)
{
    plan *p = c->plan;
    const tenon_graph *g = &p->graph->public;
    pool *memory = &p->graph->memory;
    size_t most_copies = g->output_count + 2 * (size_t)g->update_count;
    size_t most_slots = g->input_count + 2 * most_copies;
    for (uint32_t i = 0; i < p->partition_count; i++)
        most_slots += (size_t)p->partitions[i]->public.input_count + p->partitions[i]->public.output_count;
    layout l = {c, p, p->partition_count, pool_take(c, memory, 2 * most_slots, sizeof *l.lifetimes)};
    p->slots = pool_take(c, memory, most_slots, sizeof *p->slots);
    p->slot_of = pool_take(c, memory, g->tensor_count, sizeof *p->slot_of);
    p->copies = pool_take(c, memory, most_copies, sizeof *p->copies);
    p->arena_bytes = pool_take(c, memory, c->model->backend_count, sizeof *p->arena_bytes);
    if (!l.lifetimes || !p->slots || !p->slot_of || !p->copies || !p->arena_bytes)
        return TENON_ERROR_MEMORY;
    memset(p->slot_of, 0xff, g->tensor_count * sizeof *p->slot_of);

    TENON_TRY(add_ports(&l));
    TENON_TRY(add_updates(&l));
    for (uint32_t i = 0; i < p->partition_count; i++) {
        touch(&l, p->partitions[i]->public.inputs, p->partitions[i]->public.input_count, i);
        touch(&l, p->partitions[i]->public.outputs, p->partitions[i]->public.output_count, i);
    }
    for (uint32_t i = 0; i < p->slot_count; i++)
        if (p->slots[i].arena == NO_SLOT)
            p->slots[i].arena = p->partition_count ? p->partitions[0]->backend : c->model->backend_count - 1;
    for (uint32_t i = 0; i < c->model->backend_count; i++)
        TENON_TRY(place_arena(&l, i, l.lifetimes + most_slots));
    return TENON_OK;
}
