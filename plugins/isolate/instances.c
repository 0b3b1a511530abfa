/* A session's instances in the helper, and the memory through which their tensors cross. */
#include <stdio.h>

#include "objects.h"

static const tenon_span *bound_span(const instance *in, uint32_t index)
{
    uint32_t inputs = in->executable->partition->input_count;
    return index < inputs ? &in->bindings->inputs[index] : &in->bindings->outputs[index - inputs];
}

static tenon_status attach(remote *r, tenon_call *call, const instance *in, size_t index,
                           const tenon_block *block)
{
    exchange x = about_partition(ASK_ATTACH, in->executable, in->handle);
    x.values[1] = index;
    x.values[2] = block->bytes;
    x.fd = &block->fd;
    return remote_ask(r, call, &x);
}

static tenon_status send_bindings(remote *r, tenon_call *call, instance *in)
{
    if (in->staging)
        TENON_TRY(attach(r, call, in, 0, in->staging));
    for (uint32_t i = 0; i < port_count(in->executable->partition); i++)
        if (in->spans[i].block == i + 1)
            TENON_TRY(attach(r, call, in, i + 1, bound_span(in, i)->block));
    exchange bind = about_partition(ASK_BIND, in->executable, in->handle);
    bind.payload = (piece){in->spans, port_count(in->executable->partition) * sizeof *in->spans};
    TENON_TRY(remote_ask(r, call, &bind));
    in->bound_generation = r->generation;
    return TENON_OK;
}

static tenon_status revive(remote *r, tenon_call *call, instance *in)
{
    if (!is_live(r, in->handle)) {
        TENON_TRY(executable_revive(r, call, in->executable));
        exchange prepare = about_partition(ASK_PREPARE, in->executable, in->executable->handle);
        TENON_TRY(remote_ask(r, call, &prepare));
        in->handle = (handle){prepare.values[0], r->generation};
    }
    return in->bindings && in->bound_generation != r->generation ? send_bindings(r, call, in) : TENON_OK;
}

static bool is_out_of_service(const remote *r, const executable *e)
{
    return has_retired(r) || e->losses > r->settings->restarts;
}

static void count_loss(executable *e, const char *cause)
{
    e->losses++;
    snprintf(e->last_loss, sizeof e->last_loss, "%s", cause);
}

/* Follows a request about the partition. If the helper died of it, that counts against the partition too. */
static tenon_status charge_loss(const remote *r, executable *e, tenon_status status)
{
    if (!r->generation)
        count_loss(e, r->last_loss);
    return status;
}

static tenon_status revive_after_loss(remote *r, tenon_call *call, instance *in)
{
    executable *e = in->executable;
    if (e->losses > r->settings->restarts)
        return fail_as_retired(call, "the partition", e->losses, e->last_loss);
    TENON_TRY(remote_revive(r, call));
    bool is_again = !is_live(r, e->handle) || (in->handle.generation && !is_live(r, in->handle));
    tenon_status status = revive(r, call, in);
    if (status != TENON_OK && (is_again || !r->generation))
        count_loss(e, r->generation ? "it could not be made again after a restart" : r->last_loss);
    return status;
}

tenon_status instance_create(remote *r, tenon_call *call, executable *e, void **result)
{
    size_t spans = port_count(e->partition);
    instance *in = call->host->alloc(call, 1, sizeof *in + spans * sizeof *in->spans);
    if (!in)
        return TENON_ERROR_MEMORY;
    in->executable = e;
    /* A retired backend's session is still made, so that its first run can fall back. */
    tenon_status status = is_out_of_service(r, e) ? TENON_OK : revive_after_loss(r, call, in);
    if (status != TENON_OK) {
        call->host->free(call, in);
        return status;
    }
    *result = in;
    return TENON_OK;
}

/* A shared block's index is one more than that of the first span in it. Returns the bytes to stage. */
static size_t place_spans(instance *in)
{
    size_t staged = 0;
    for (uint32_t i = 0; i < port_count(in->executable->partition); i++) {
        const tenon_span *span = bound_span(in, i);
        if (span->block->fd < 0) {
            in->spans[i] = (shared_span){0, staged, span->bytes};
            staged += tenon_align(span->bytes ? span->bytes : 1);
            continue;
        }
        uint32_t first = 0;
        while (bound_span(in, first)->block != span->block)
            first++;
        in->spans[i] = (shared_span){first + 1, span->offset, span->bytes};
    }
    return staged;
}

tenon_status instance_bind(remote *r, tenon_call *call, instance *in, const tenon_bindings *bindings)
{
    in->bindings = bindings;
    in->bound_generation = 0;
    size_t staged = place_spans(in);
    if (staged > (in->staging ? in->staging->bytes : 0)) {
        const tenon_block *larger = NULL;
        tenon_status status = call->host->allocate_block(call, ".shared", staged, &larger);
        call->host->free_block(call, in->staging);
        in->staging = larger;
        if (status != TENON_OK) {
            in->bindings = NULL;
            return status;
        }
    }
    return is_live(r, in->handle) ? charge_loss(r, in->executable, send_bindings(r, call, in)) : TENON_OK;
}

/* After a fork the helper is new too, but the child has a true copy of the state that the core keeps. Only a
 * custom operator can have more. */
static bool has_lost_state(const remote *r, const instance *in)
{
    if (!in->ran_generation || in->ran_generation == r->generation)
        return false;
    const tenon_partition *part = in->executable->partition;
    bool has_custom = false;
    for (uint32_t i = 0; i < part->node_count; i++)
        has_custom = has_custom || part->nodes[i]->op == TENON_OP_CUSTOM;
    return has_custom || in->ran_generation <= r->lost_generation;
}

tenon_status instance_recover(remote *r, tenon_call *call, instance *in, tenon_health *health)
{
    bool had_retired = is_out_of_service(r, in->executable);
    tenon_status status = revive_after_loss(r, call, in);
    if (status != TENON_OK) {
        *health = had_retired ? TENON_HEALTH_RETIRED : TENON_HEALTH_INTACT;
        return status;
    }
    if (has_lost_state(r, in))
        *health = TENON_HEALTH_RESTARTED;
    exchange own = about_partition(ASK_RECOVER, in->executable, in->handle);
    if (r->offer.recovers) {
        status = charge_loss(r, in->executable, remote_ask(r, call, &own));
        if (r->generation &&
            (own.values[0] == TENON_HEALTH_RESTARTED || own.values[0] == TENON_HEALTH_RETIRED))
            *health = (tenon_health)own.values[0];
    }
    in->ran_generation = status == TENON_OK ? r->generation : in->ran_generation;
    return status;
}

static void copy_staged(const instance *in, uint32_t first, uint32_t end, bool is_inward)
{
    for (uint32_t i = first; in->staging && i < end; i++) {
        if (in->spans[i].block)
            continue;
        void *own = tenon_span_data(bound_span(in, i));
        void *staged = (char *)in->staging->data + in->spans[i].offset;
        memcpy(is_inward ? staged : own, is_inward ? own : staged, in->spans[i].bytes);
    }
}

tenon_status instance_execute(remote *r, tenon_call *call, instance *in, const tenon_bindings *bindings)
{
    if (!is_live(r, in->handle))
        return tenon_fail(call, TENON_ERROR_PLUGIN, NULL, "the run lost its helper to another call: %s",
                          r->last_loss);
    uint32_t inputs = in->executable->partition->input_count;
    copy_staged(in, 0, inputs, true);
    exchange execute = about_partition(ASK_EXECUTE, in->executable, in->handle);
    execute.values[1] = bindings->profile;
    tenon_status status = remote_ask(r, call, &execute);
    TENON_TRY(execute.was_cut_off ? status : charge_loss(r, in->executable, status));
    copy_staged(in, inputs, port_count(in->executable->partition), false);
    r->losses = in->executable->losses = 0;
    return TENON_OK;
}

tenon_status instance_destroy(remote *r, tenon_call *call, instance *in)
{
    exchange release = about_partition(ASK_RELEASE_INSTANCE, in->executable, in->handle);
    tenon_status status = is_live(r, in->handle) ? remote_ask(r, call, &release) : TENON_OK;
    call->host->free_block(call, in->staging);
    call->host->free(call, in);
    return status;
}
