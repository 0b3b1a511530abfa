/* A partition's inputs and outputs: where the device finds them, and how they pass between it and the host.
 */
#include "plugins/vulkan/exec/session.h"

static bool is_input(const session *s, uint32_t index)
{
    return index < s->program->partition->input_count;
}

/* An output is never imported, so that not even a device that has been given up can write the application's
 * own memory. */
static tenon_status bind_port(session *s, tenon_call *call, uint32_t index, const tenon_span *span)
{
    gpu *g = s->gpu;
    port *p = &s->ports[index];
    free_allocation(g, &p->import);
    p->span = *span;
    p->copied = p->is_shared = false;
    if (!span->bytes || p->present)
        return TENON_OK;
    if (!is_input(s, index) && (p->overwrite || !is_own_block(g, span->block))) {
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
    if (p->copied)
        TENON_TRY(allocate_visible(g, call, with_reserve(g, p->copy, span->bytes), &p->copy, &p->region));
    p->region.bytes = roundup(span->bytes, QUAD_BYTES);
    return TENON_OK;
}

static const tenon_span *span_of(const session *s, const tenon_bindings *bindings, uint32_t index)
{
    return is_input(s, index) ? &bindings->inputs[index]
                              : &bindings->outputs[index - s->program->partition->input_count];
}

static void find_caches_in_place(session *s, const tenon_bindings *bindings)
{
    const program *p = s->program;
    for (port *each = s->ports; each < s->ports + port_count(p->partition); each++) {
        each->kept = 0;
        each->overwrite = NULL;
        each->present = NULL;
    }
    for (uint32_t i = 0; i < p->step_count; i++) {
        const step *update = &p->steps[i];
        s->steps[i].appends = false;
        if (!update->in_place.past)
            continue;
        uint32_t from = (uint32_t)(update->in_place.past - p->values);
        uint32_t to = (uint32_t)(update->operands[SLOT_Y] - p->values);
        const tenon_span *past = span_of(s, bindings, from);
        if (!past->bytes || tenon_span_data(past) != tenon_span_data(span_of(s, bindings, to)))
            continue;
        if (update->in_place.appends) {
            s->steps[i].appends = true;
            s->ports[from].present = &s->ports[to];
            s->ports[to].kept = past->bytes;
        } else {
            s->ports[to].overwrite = update;
        }
    }
}

tenon_status bind_ports(session *s, tenon_call *call, const tenon_bindings *bindings)
{
    find_caches_in_place(s, bindings);
    for (uint32_t i = 0; i < port_count(s->program->partition); i++)
        TENON_TRY(bind_port(s, call, i, span_of(s, bindings, i)));
    for (port *p = s->ports; p < s->ports + s->program->partition->input_count; p++)
        if (p->present)
            p->region = (region){p->present->region.buffer, p->present->region.offset,
                                 roundup(p->span.bytes, QUAD_BYTES)};
    return TENON_OK;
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
        if (p->copied)
            memcpy(p->copy->data, tenon_span_data(&p->span), is_input(s, i) ? p->span.bytes : p->kept);
        TENON_TRY(p->present ? TENON_OK : flush_span(s->gpu, call, device_span(p)));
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

/* The rows that an update replaces must be saved first, and only the device knows which they are. So it has
 * written a whole new cache, from which the host takes them. */
static tenon_status collect_rows(const session *s, tenon_call *call, const port *p)
{
    const value *starts = p->overwrite->in_place.starts;
    const tenon_node *node = s->program->partition->nodes[p->overwrite->first_node];
    const tenon_shape *shape = &node->outputs[0]->shape;
    int32_t time = tenon_attr_int(node, TENON_ATTR_TIME_AXIS);
    size_t row = tenon_shape_product(shape, time + 1, 4) * tenon_type_bytes(node->outputs[0]->type);
    size_t stride = (size_t)shape->dims[time] * row, runs = tenon_shape_product(shape, 1, time);
    size_t bytes = (size_t)node->inputs[1]->shape.dims[1] * row;
    char *cache = tenon_span_data(&p->span);
    for (size_t entry = 0; starts && bytes && entry < (size_t)shape->dims[0]; entry++) {
        const int32_t *table = (const int32_t *)((const char *)s->tables->data + starts->offset);
        size_t start = (size_t)table[starts->bytes > sizeof *table ? entry : 0];
        if (start > (stride - bytes) / row)
            return tenon_fail(call, TENON_ERROR_DEVICE, node, "the device gave a start outside the cache");
        size_t at = entry * runs * stride + start * row;
        TENON_TRY(call->host->save_rows(call, cache + at, bytes, runs, stride));
        for (size_t run = 0; run < runs; run++, at += stride)
            memcpy(cache + at, (const char *)p->copy->data + at, bytes);
    }
    return TENON_OK;
}

/* Invalidating comes first for all, since it also drops what the host has written next to a tensor. */
tenon_status collect_outputs(const session *s, tenon_call *call)
{
    const tenon_partition *part = s->program->partition;
    for (uint32_t i = part->input_count; i < port_count(part); i++)
        TENON_TRY(invalidate_span(s->gpu, call, device_span(&s->ports[i])));
    TENON_TRY(invalidate_span(s->gpu, call, whole_block(s->tables)));
    for (const port *p = s->ports + part->input_count; p < s->ports + port_count(part); p++) {
        if (p->overwrite)
            TENON_TRY(collect_rows(s, call, p));
        else if (p->copied)
            memcpy((char *)tenon_span_data(&p->span) + p->kept, (const char *)p->copy->data + p->kept,
                   p->span.bytes - p->kept);
    }
    return TENON_OK;
}
