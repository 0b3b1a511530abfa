/* Makes the calls. Sessions share a program, so all that a call may change is on the stack. */
#include <inttypes.h>

#include "backend.h"
#include "plugins/common/clock.h"

typedef struct run {
    const program *program;
    const tenon_bindings *bindings;
    char *scratch;
} run;

/* A tensor without elements may have no memory. */
static void *data_of(const tenon_span *span)
{
    return span->block->data ? tenon_span_data(span) : NULL;
}

static scalar value_at(const run *r, const place *where)
{
    switch (where->kind) {
    case PLACE_INPUT: return (scalar){.pointer = data_of(&r->bindings->inputs[where->index])};
    case PLACE_OUTPUT: return (scalar){.pointer = data_of(&r->bindings->outputs[where->index])};
    case PLACE_SCRATCH:
        return (scalar){.pointer = r->scratch ? r->scratch + r->program->pieces[where->index].offset : NULL};
    default: return where->fixed;
    }
}

static void start_outputs(const run *r, const step *s)
{
    for (uint32_t i = 0; i < s->node->output_count; i++) {
        const symbol *source = s->function->signature.outputs[i].copy_of;
        const void *first = source ? value_at(r, &s->inputs[source->operand]).pointer : NULL;
        void *data = (void *)value_at(r, &s->outputs[i]).pointer;
        if (data && first)
            memcpy(data, first, s->node->outputs[i]->bytes);
        else if (data)
            memset(data, 0, s->node->outputs[i]->bytes);
    }
}

static number read_result(const c_type *type, scalar result)
{
    if (type->class == C_REAL)
        return (number){true, 0, type->bytes == sizeof(float) ? result.single : result.wide};
    int64_t integer = type->bytes > sizeof result.returned ? (int64_t)result.u64
                      : type->class == C_SIGNED            ? (int64_t)(ffi_sarg)result.returned
                                                           : (int64_t)result.returned;
    return (number){true, integer, (double)integer};
}

static tenon_status take_result(tenon_call *call, const run *r, const step *s, number result)
{
    const signature *called = &s->function->signature;
    if (called->success && result.integer != s->success)
        return tenon_fail(call, TENON_ERROR_DATA, s->node, "%s returned %" PRId64 ", not %" PRId64,
                          called->function, result.integer, s->success);
    if (!called->result_output)
        return TENON_OK;
    uint32_t index = called->result_output->operand;
    void *data = (void *)value_at(r, &s->outputs[index]).pointer;
    float single = (float)result.real;
    int32_t narrow = (int32_t)result.integer;
    if (called->outputs[index].type == TENON_TYPE_FLOAT32)
        memcpy(data, &single, sizeof single);
    else if (called->outputs[index].type == TENON_TYPE_FLOAT64)
        memcpy(data, &result.real, sizeof result.real);
    else if (called->outputs[index].type == TENON_TYPE_INT64)
        memcpy(data, &result.integer, sizeof result.integer);
    else if (result.integer == narrow)
        memcpy(data, &narrow, sizeof narrow);
    else
        return tenon_fail(call, TENON_ERROR_DATA, s->node,
                          "%s returned %" PRId64 ", which is out of range for int32", called->function,
                          result.integer);
    return TENON_OK;
}

static tenon_status call_function(backend *self, tenon_call *call, const run *r, step *s)
{
    const signature *called = &s->function->signature;
    scalar values[MAX_ARGUMENTS], result = {.u64 = 0};
    void *references[MAX_ARGUMENTS], *addresses[MAX_ARGUMENTS];
    for (uint32_t i = 0; i < called->argument_count; i++) {
        values[i] = value_at(r, &s->arguments[i]);
        references[i] = &values[i];
        addresses[i] = called->arguments[i].kind == ARGUMENT_REFERENCE ? (void *)&references[i] : &values[i];
    }
    start_outputs(r, s);
    if (s->function->serial)
        pthread_mutex_lock(&self->serial_lock);
    ffi_call(&s->interface, s->code, &result, addresses);
    if (s->function->serial)
        pthread_mutex_unlock(&self->serial_lock);
    return called->result ? take_result(call, r, s, read_result(called->result, result)) : TENON_OK;
}

tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    const program *all = instance;
    run r = {all, bindings, NULL};
    if (all->scratch_bytes) {
        tenon_span scratch;
        TENON_TRY(call->host->scratch(call, all->scratch_bytes, &scratch));
        if (!(r.scratch = data_of(&scratch)))
            return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "the host cannot reach the allocator's memory");
    }
    for (uint32_t i = 0; i < all->step_count; i++) {
        uint64_t start = bindings->profile ? monotonic_ns() : 0;
        TENON_TRY(call_function(self, call, &r, &all->steps[i]));
        if (bindings->profile)
            call->host->time_nodes(call, i, 1, monotonic_ns() - start);
        TENON_TRY(call->host->poll(call));
    }
    return TENON_OK;
}
