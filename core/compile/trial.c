/* Tries a partition out as a session would. By the time of a real session its constants are gone, so a
 * backend that cannot prepare or bind it must show that now, while a later backend can still take over. */
#include <stdlib.h>

#include "core/compile/plan.h"

typedef struct trial {
    void *instance;
    session_blocks blocks;
    tenon_span *spans;
    tenon_bindings bindings;
    block *operands;
} trial;

static tenon_status bind_operands(call *c, const partition *part, trial *t)
{
    const tenon_partition *p = &part->public;
    uint32_t count = p->input_count + p->output_count;
    if (!(t->spans = checked_calloc(c, count, sizeof *t->spans)))
        return TENON_ERROR_MEMORY;
    size_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        size_t bytes = (i < p->input_count ? p->inputs[i] : p->outputs[i - p->input_count])->bytes;
        t->spans[i] = (tenon_span){NULL, total, bytes};
        if (__builtin_add_overflow(total, tenon_align(bytes), &total))
            return out_of_memory(c, SIZE_MAX);
    }
    TENON_TRY(block_allocate(c, part->who, NULL, true, total, &t->operands));
    for (uint32_t i = 0; i < count; i++)
        t->spans[i].block = &t->operands->public;
    t->bindings = (tenon_bindings){sizeof t->bindings, false, t->spans, t->spans + p->input_count};
    return INVOKE_BACKEND(c, part->who, MODE_PLAIN, NULL, bind, t->instance, &t->bindings);
}

tenon_status partition_try_out(call *outer, partition *part)
{
    trial t = {0};
    /* Nested, since a failure here is the partition's and not yet the application's. */
    call c;
    tenon_failure failure;
    call_begin_nested(&c, outer, &failure);
    c.context = outer->context;
    c.context.plugin = part->who->info.name;
    c.context.session = &t;
    c.context.notes = NULL;
    bool is_prepared = call_flush(&c, partition_prepare(&c, part, &t.blocks, &t.instance)) == TENON_OK;
    if (is_prepared && part->who->backend.bind)
        call_flush(&c, bind_operands(&c, part, &t));

    tenon_status status = c.result;
    c.context.phase = TENON_PHASE_TEARDOWN;
    if (is_prepared)
        partition_release_instance(&c, part, t.instance);
    block_free(&c, t.operands);
    session_blocks_free(&c, &t.blocks);
    free(t.spans);
    if (status == TENON_OK)
        return TENON_OK;
    c.context.session = NULL;
    partition_destroy(&c, part);
    return call_rethrow(outer, &failure);
}
