/* Preparing, binding and running a program. */
#include <time.h>

#include "plugins/vulkan/exec/session.h"

static void free_session(session *s, tenon_call *call)
{
    gpu *g = s->gpu;
    destroy_batch(g, &s->batch);
    DESTROY(g, QueryPool, s->timestamps);
    destroy_descriptors(s);
    destroy_receipts(s, call);
    for (uint32_t i = 0; s->ports && i < port_count(s->program->partition); i++) {
        free_allocation(g, &s->ports[i].import);
        call->host->free_block(call, s->ports[i].copy);
    }
    free_allocation(g, &s->arena_import);
    call->host->free_block(call, s->own_arena);
    call->host->free_block(call, s->tables);
    clear_program(call, &s->shaped);
    call->host->free(call, s->pieces.commands);
    call->host->free(call, s->pieces.work);
    call->host->free(call, s->ports);
    call->host->free(call, s->steps);
    call->host->free(call, s);
}

/* The core would keep each of the session's blocks that an open partition outgrows, so that has its own. */
static tenon_status fit_arena(session *s, tenon_call *call)
{
    size_t bytes = s->program->arena_bytes;
    const tenon_block *arena;
    if (bytes <= s->arena.bytes)
        return TENON_OK;
    forget_descriptors(s);
    free_allocation(s->gpu, &s->arena_import);
    s->arena = (region){0};
    if (s->program == &s->shaped) {
        bytes = with_reserve(s->gpu, s->own_arena, bytes);
        call->host->free_block(call, s->own_arena);
        s->own_arena = NULL;
        TENON_TRY(call->host->allocate_block(call, NULL, bytes, &s->own_arena));
        arena = s->own_arena;
    } else {
        TENON_TRY(call->host->session_memory(call, NULL, "arena", bytes, &arena));
    }
    region found;
    TENON_TRY(locate_block(s->gpu, call, arena, &found, &s->arena_import));
    s->arena = found;
    return TENON_OK;
}

static tenon_status fill_tables(session *s, tenon_call *call)
{
    const program *p = s->program;
    if (!p->table_bytes)
        return TENON_OK;
    if (!s->tables || s->tables->bytes < p->table_bytes)
        forget_descriptors(s);
    TENON_TRY(allocate_visible(s->gpu, call, with_reserve(s->gpu, s->tables, p->table_bytes), &s->tables,
                               &s->table_region));
    memcpy(s->tables->data, p->tables, p->table_bytes);
    return flush_span(s->gpu, call, whole_block(s->tables));
}

static tenon_status fit_steps(session *s, tenon_call *call)
{
    uint32_t count = s->program->step_count;
    if (s->receipts.view && count <= s->step_capacity)
        return TENON_OK;
    destroy_descriptors(s);
    destroy_receipts(s, call);
    DESTROY(s->gpu, QueryPool, s->timestamps);
    call->host->free(call, s->steps);
    s->step_capacity = count;
    if (!(s->steps = call->host->alloc(call, count + 1, sizeof *s->steps)))
        return TENON_ERROR_MEMORY;
    return create_receipts(s, call);
}

/* Allocates only what the program needs more of than ever before. */
static tenon_status fit_session(session *s, tenon_call *call)
{
    TENON_TRY(fit_arena(s, call));
    TENON_TRY(fill_tables(s, call));
    TENON_TRY(fit_steps(s, call));
    TENON_TRY(fit_descriptors(s, call));
    s->is_fitted = true;
    return check_validation(s->gpu, call);
}

static tenon_status fill_session(session *s, tenon_call *call)
{
    s->ports = call->host->alloc(call, port_count(s->program->partition) + 1, sizeof *s->ports);
    if (!s->ports)
        return TENON_ERROR_MEMORY;
    return s->program == &s->shaped ? TENON_OK : fit_session(s, call);
}

tenon_status prepare_session(void *self, tenon_call *call, void *executable, void **instance)
{
    TENON_TRY(check_device(self, call));
    session *s = call->host->alloc(call, 1, sizeof *s);
    if (!s)
        return TENON_ERROR_MEMORY;
    s->gpu = self;
    const program *compiled = executable;
    s->shaped = (program){.library = compiled->library, .partition = compiled->partition};
    s->program = compiled->partition->is_open ? &s->shaped : compiled;
    tenon_status status = fill_session(s, call);
    if (status == TENON_OK)
        *instance = s;
    else
        free_session(s, call);
    return status;
}

tenon_status reshape_session(void *self, tenon_call *call, void *instance, const tenon_partition *shaped)
{
    session *s = instance;
    s->is_fitted = s->bound = false;
    TENON_TRY(check_device(self, call));
    TENON_TRY(reshape_program(self, call, &s->shaped, shaped));
    tenon_status status = fit_session(s, call);
    if (status != TENON_OK)
        s->shaped.life_count = 0; /* or smaller shapes would keep this layout, and fail too */
    return status;
}

tenon_status release_session(void *self, tenon_call *call, void *instance)
{
    free_session(instance, call);
    return check_validation(self, call);
}

static bool wants_timestamps(const session *s, const tenon_bindings *bindings)
{
    return bindings->profile && s->gpu->caps.timestamp_bits;
}

tenon_status bind_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    session *s = instance;
    s->bound = false;
    TENON_TRY(check_device(self, call));
    if (!s->is_fitted)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "the last shapes could not be taken");
    TENON_TRY(bind_ports(s, call, bindings));
    TENON_TRY(write_descriptors(s, call));
    TENON_TRY(record_commands(s, call, wants_timestamps(s, bindings)));
    s->bound = true;
    return check_validation(self, call);
}

static double nanoseconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* The budget grows with caution, since the estimates of different kernels are not equally good. */
static void adjust_budget(session *s, uint64_t work, double nanoseconds)
{
    double room = (double)s->gpu->settings.submission_ns / MAX(nanoseconds, 1);
    uint64_t fitting = (uint64_t)((double)work * MIN(room, 4));
    if (room < 0.5 || fitting > s->pieces.budget)
        s->pieces.budget = fitting;
}

static tenon_status run_pieces(session *s, tenon_call *call)
{
    const pieces *all = &s->pieces;
    for (uint32_t first = 0, end = 0; first < all->count; first = end) {
        uint64_t work = all->work[end++];
        while (end < all->count && work + all->work[end] <= all->budget)
            work += all->work[end++];
        TENON_TRY(call->host->poll(call));
        double start = nanoseconds_now();
        TENON_TRY(run_commands(s->gpu, call, &s->batch, &all->commands[first], end - first));
        adjust_budget(s, work, nanoseconds_now() - start);
    }
    return call->host->poll(call);
}

static tenon_status run_on_device(session *s, tenon_call *call)
{
    TENON_TRY(clear_receipts(s, call));
    TENON_TRY(lend_ports(s, call));
    TENON_TRY(run_pieces(s, call));
    return check_receipts(s, call);
}

tenon_status execute_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    session *s = instance;
    TENON_TRY(check_device(self, call));
    if (!s->bound)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the last buffer could not be bound; bind one again");
    if (!s->recorded || s->timed != wants_timestamps(s, bindings))
        TENON_TRY(record_commands(s, call, wants_timestamps(s, bindings)));

    tenon_status status = run_on_device(s, call);
    TENON_TRY(reclaim_inputs(s, call));
    TENON_TRY(status);
    TENON_TRY(collect_outputs(s, call));
    if (s->timed)
        TENON_TRY(report_timings(s, call));
    return check_validation(self, call);
}
