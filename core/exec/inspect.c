/* Looking inside a session. What depends on shapes is filled in when it is asked for, and not by each run. */
#include "core/exec/session.h"
#include "core/shape/rules.h"

static void show_ports(const tenon_session *session, const tenon_port *ports, uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        tenon_tensor *t = (tenon_tensor *)ports[i].tensor;
        t->shape = input_value(session, first + i)->shape;
        t->bytes = input_value(session, first + i)->bytes;
    }
}

const tenon_graph *tenon_session_graph(const tenon_session *session)
{
    const entry_state *e = session->selected;
    if (e->is_resolved)
        return instance_graph(e->segments->instance);
    show_ports(session, e->ports.inputs, 0, e->ports.input_count);
    show_ports(session, e->ports.outputs, e->ports.input_count, e->ports.output_count);
    return &e->ports;
}

/* The instance of one of the selected entry point's segments, if it has shapes. */
static instance *shown(const tenon_session *session, uint32_t index)
{
    const segment_state *s = &session->selected->segments[index];
    return s->is_current || s->segment->kind == TENON_SEGMENT_FIXED ? s->instance : NULL;
}

typedef enum listed { NODES, PARTITIONS, TIMINGS, NOTES } listed;

static uint32_t count_of(const instance *in, listed what)
{
    return !in                  ? 0
           : what == NODES      ? in->plan->graph->public.node_count
           : what == PARTITIONS ? in->plan->partition_count
           : what == TIMINGS    ? in->timing_count
                                : in->plan->notes.count;
}

/* Finds the instance that has an item of a list that runs through all segments, and makes *index its own. */
static instance *find(const tenon_session *session, listed what, uint32_t *index, uint32_t *first_node)
{
    *first_node = 0;
    for (uint32_t i = 0; i < session->selected->entry->segment_count; i++) {
        instance *in = shown(session, i);
        if (*index < count_of(in, what))
            return in;
        *index -= count_of(in, what);
        *first_node += count_of(in, NODES);
    }
    return NULL;
}

const tenon_segment_info *tenon_session_segment(const tenon_session *session, uint32_t index)
{
    if (index >= session->selected->entry->segment_count)
        return NULL;
    segment_state *s = &session->selected->segments[index];
    s->info = (tenon_segment_info){.size = sizeof s->info,
                                   .kind = s->segment->kind,
                                   .body = s->segment->body,
                                   .graph = shown(session, index) ? instance_graph(s->instance) : NULL};
    if (s->instance && s->instance->plan != s->segment->plan)
        s->info.kind = TENON_SEGMENT_PER_SHAPE;
    for (uint32_t i = 0; i < index; i++) {
        s->info.first_node += count_of(shown(session, i), NODES);
        s->info.first_partition += count_of(shown(session, i), PARTITIONS);
    }
    return &s->info;
}

const tenon_partition_info *tenon_session_partition(const tenon_session *session, uint32_t index)
{
    uint32_t first_node;
    const instance *in = find(session, PARTITIONS, &index, &first_node);
    if (!in || !in->shaped)
        return in ? &in->partitions[index].part->info : NULL;
    prepared *p = &in->partitions[index];
    p->info = p->part->info;
    p->info.partition = &in->shaped->partition;
    p->info.scratch_bytes = p->scratch_bytes;
    for (const tenon_node *node = in->shaped->public.first; node; node = node->next)
        p->info.macs += count_macs(node);
    return &p->info;
}

const tenon_node_info *tenon_session_node(const tenon_session *session, uint32_t index)
{
    uint32_t first_node;
    const instance *in = find(session, NODES, &index, &first_node);
    if (!in || !in->shaped)
        return in ? &in->plan->node_infos[index] : NULL;
    tenon_node_info *info = &in->node_infos[index];
    *info = in->plan->node_infos[index];
    info->node = in->shaped->partition.nodes[index];
    info->macs = count_macs(info->node);
    return info;
}

const tenon_note_info *tenon_session_note(const tenon_session *session, uint32_t index)
{
    const notes *first = &session->model->net.notes;
    uint32_t first_node;
    if (index < first->count)
        return &first->items[index];
    index -= first->count;
    const instance *in = find(session, NOTES, &index, &first_node);
    return in ? &in->plan->notes.items[index] : NULL;
}

const tenon_timing *tenon_session_timing(const tenon_session *session, uint32_t index)
{
    uint32_t first_node;
    instance *in = find(session, TIMINGS, &index, &first_node);
    if (!in)
        return NULL;
    for (uint32_t i = 0; in->timings_first_node != first_node && i < in->timing_count; i++)
        in->timings[i].first_node += first_node - in->timings_first_node;
    in->timings_first_node = first_node;
    return &in->timings[index];
}

static void count_entry(const entry_state *e, tenon_memory_info *all)
{
    for (uint32_t i = 0; i < e->entry->segment_count; i++) {
        const instance *in = e->segments[i].instance;
        for (uint32_t j = 0; in && j < in->plan->net->backend_count; j++)
            all->arena_bytes += in->plan->arena_bytes[j];
        all->arena_bytes += in && in->undo ? in->undo->span.bytes : 0;
        for (const session_block *each = in ? in->blocks.newest : NULL; each; each = each->older)
            all->backend_bytes += each->block->public.bytes;
    }
}

static size_t bytes_outside_arenas(const storage *own)
{
    return own->is_in_arena ? 0 : own->capacity;
}

/* A tied output that shows its input's memory counts with what is spare instead. */
static size_t count_ties(const tenon_session *session, const entry_state *e)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < e->graph->input_count; i++) {
        const tie *t = &e->ties[i];
        bytes += bytes_outside_arenas(&t->spare);
        const storage *input = &session->values[e->entry->values[i]].own;
        if (t->is_joined &&
            input->buffer == session->values[e->entry->values[e->graph->input_count + t->output]].own.buffer)
            bytes -= bytes_outside_arenas(input);
    }
    return bytes;
}

void tenon_session_memory(const tenon_session *session, tenon_memory_info *info)
{
    const tenon_model *model = session->model;
    tenon_memory_info all = {.size = info->size,
                             .weight_bytes = model->weights.bytes + model->constant_bytes};
    for (uint32_t i = 0; i < model->net.backend_count; i++)
        all.scratch_bytes += session->scratch[i].block ? session->scratch[i].block->public.bytes : 0;
    for (uint32_t i = 0; i <= model->net.backend_count; i++)
        all.arena_bytes += session->arenas[i] ? session->arenas[i]->span.bytes : 0;
    for (const value *v = session->values; v < session->values + model->value_count; v++)
        if (!v->spec->is_new_state || v->own.buffer != replaced_by(session, v)->own.buffer)
            all.arena_bytes += bytes_outside_arenas(&v->own);
    for (const entry_state *e = session->entries; e < session->entries + model->net.entry_count; e++) {
        if (e->segments) {
            count_entry(e, &all);
            all.arena_bytes += count_ties(session, e);
        }
    }
    memcpy(info, &all, info->size < sizeof all ? info->size : sizeof all);
}
