/* A partition's inputs and outputs: where the device finds them, and how they pass between it and the host.
 */
#include "plugins/vulkan/exec/session.h"

static bool is_input(const session *s, uint32_t index)
{
    return index < s->program->partition->input_count;
}

/* An output is never imported, so that not even a device that has been given up can write the application's
 * own memory. */
tenon_status bind_port(session *s, tenon_call *call, uint32_t index, const tenon_span *span)
{
    gpu *g = s->gpu;
    port *p = &s->ports[index];
    free_allocation(g, &p->import);
    p->span = *span;
    p->copied = p->is_shared = false;
    if (!span->bytes)
        return TENON_OK;
    if (!is_input(s, index) && !is_own_block(g, span->block)) {
        p->copied = true;
    } else {
        const char *obstacle = locate_span(g, span, true, &p->region, &p->import);
        bool is_frame = is_dma_buf(span->block);
        p->copied = obstacle != NULL;
        p->is_shared = is_frame && !p->copied;
        /* A dma-buf is bound to save a copy, often anew for each run. */
        if (is_frame && obstacle && obstacle != p->warned_of) {
            tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_UNSUPPORTED, NULL,
                         "the dma-buf of '%s' is copied on each run: %s",
                         s->program->partition->inputs[index]->name, obstacle);
            p->warned_of = obstacle;
        }
    }
    return p->copied ? allocate_visible(g, call, span->bytes, &p->copy, &p->region) : TENON_OK;
}

void record_ownership(session *s, bool inward)
{
    for (uint32_t i = 0; i < s->program->partition->input_count; i++)
        if (s->ports[i].is_shared)
            record_handover(s->gpu, &s->batch, s->ports[i].region.buffer, inward);
}

static tenon_span device_span(const port *p)
{
    return p->copied ? (tenon_span){p->copy, 0, p->span.bytes} : p->span;
}

/* The core holds the host's access to the application's dma-bufs open for the whole run, as for writing
 * unless they are the model's inputs. */
static tenon_status bracket_port(const session *s, tenon_call *call, uint32_t index, bool is_start)
{
    const tenon_partition *part = s->program->partition;
    port *p = &s->ports[index];
    if (!p->is_shared || p->span.block->owner || p->is_lent != is_start)
        return TENON_OK;
    bool is_written = part->graph->is_inner || part->inputs[index]->kind != TENON_TENSOR_INPUT;
    tenon_status status = bracket_dma_buf(call, p->span.block->fd, is_start, is_written);
    p->is_lent = !is_start && status == TENON_OK;
    return status;
}

/* Outputs are flushed too, or what the host once wrote there might land on top of the results. */
tenon_status lend_ports(const session *s, tenon_call *call)
{
    for (uint32_t i = 0; i < port_count(s->program->partition); i++) {
        const port *p = &s->ports[i];
        if (p->copied && is_input(s, i))
            memcpy(p->copy->data, tenon_span_data(&p->span), p->span.bytes);
        TENON_TRY(flush_span(s->gpu, call, device_span(p)));
    }
    for (uint32_t i = 0; i < s->program->partition->input_count; i++)
        TENON_TRY(bracket_port(s, call, i, false));
    return TENON_OK;
}

tenon_status reclaim_inputs(const session *s, tenon_call *call)
{
    for (uint32_t i = 0; i < s->program->partition->input_count; i++)
        TENON_TRY(bracket_port(s, call, i, true));
    return TENON_OK;
}

/* Invalidating comes first for all, since it also drops what the host has written next to a tensor. */
tenon_status collect_outputs(const session *s, tenon_call *call)
{
    const tenon_partition *part = s->program->partition;
    for (uint32_t i = part->input_count; i < port_count(part); i++)
        TENON_TRY(invalidate_span(s->gpu, call, device_span(&s->ports[i])));
    for (uint32_t i = part->input_count; i < port_count(part); i++)
        if (s->ports[i].copied)
            memcpy(tenon_span_data(&s->ports[i].span), s->ports[i].copy->data, s->ports[i].span.bytes);
    return TENON_OK;
}
