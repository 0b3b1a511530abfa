/* Trying a partition out in a session of its own. By the time of a real session its constants are gone, so a
 * backend that cannot prepare or bind it must show that now, while a later backend can still take over. */
#include "core/session.h"

static tenon_status place_operands(call *c, const partition *part, step *s, block **arena)
{
    const tenon_partition *p = &part->public;
    uint32_t count = p->input_count + p->output_count;
    if (!(s->spans = pool_take(c, &c->session->memory, count, sizeof *s->spans)))
        return TENON_ERROR_MEMORY;
    s->bindings = (tenon_bindings){sizeof s->bindings, false, s->spans, s->spans + p->input_count};
    size_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        size_t bytes = (i < p->input_count ? p->inputs[i] : p->outputs[i - p->input_count])->bytes;
        s->spans[i] = (tenon_span){NULL, total, bytes};
        if (__builtin_add_overflow(total, tenon_align(bytes), &total))
            return out_of_memory(c, SIZE_MAX);
    }
    allocator *from;
    c->blamed = part->who;
    tenon_status status = allocator_hold(c, part->who, NULL, true, &from);
    if (status == TENON_OK) {
        status = block_allocate_from(c, from, part->who, total, arena);
        allocator_drop(c, from);
    }
    c->blamed = NULL;
    for (uint32_t i = 0; status == TENON_OK && i < count; i++)
        s->spans[i].block = &(*arena)->public;
    return status;
}

static tenon_status bind_operands(call *c, step *s, block **arena)
{
    plugin *who = s->part->who;
    if (!who->backend.bind)
        return TENON_OK;
    TENON_TRY(place_operands(c, s->part, s, arena));
    return INVOKE(c, who, who->backend.bind(who->backend.self, &c->public, s->instance, &s->bindings));
}

tenon_status partition_try_out(call *c, partition *part)
{
    tenon_session trial = {.model = c->model, .plan = c->plan};
    step s = {0};
    block *arena = NULL;
    /* A call of its own, since a failure here is the partition's and not yet the caller's. */
    call side;
    tenon_failure failure;
    call_begin(&side, c->runtime, TENON_PHASE_COMPILE, &failure);
    side.model = c->model;
    side.graph = c->graph;
    side.shapes = c->shapes;
    side.session = &trial;
    bool is_prepared = call_settle(&side, step_prepare(&side, &s, part)) == TENON_OK;
    if (is_prepared)
        call_settle(&side, bind_operands(&side, &s, &arena));

    tenon_status status = side.result;
    side.public.phase = TENON_PHASE_TEARDOWN;
    if (is_prepared)
        step_release(&side, &s);
    block_free(&side, arena);
    while (trial.kept_count)
        block_free(&side, trial.kept[--trial.kept_count].block);
    pool_free(&trial.memory);
    if (status == TENON_OK)
        return TENON_OK;
    side.session = NULL;
    partition_destroy(&side, part);
    return call_adopt(c, &failure);
}
