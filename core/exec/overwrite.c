/* Caches of a fixed length that are updated where they lie: states, and inputs that their updates are tied
 * to. The backend first saves the rows that it overwrites, so that a failed run can put them back. */
#include "core/exec/session.h"

/* In an instance's `undo`, each is followed by its bytes. */
typedef struct saved_rows {
    char *data;
    size_t bytes, count, stride;
} saved_rows;

/* A pass for one set of shapes may have put another node in the update's place. */
const tenon_node *update_in_place(const instance *in, uint32_t index, const value *cache)
{
    const plan *p = in->plan;
    const tenon_tensor *result = p->slots[index].tensor;
    const tenon_node *update = result->producer;
    if (!update || update->op != TENON_OP_CACHE_UPDATE || p->slot_of[result->id] != index)
        return NULL;
    uint32_t from = p->slot_of[update->inputs[0]->id];
    const plugin *who = in->partitions[p->node_infos[update->id].partition].part->who;
    bool can = from < p->value_slot_count && in->values[from] == cache;
    return can && who->backend.flags & TENON_BACKEND_APPENDS ? update : NULL;
}

/* Adds to `undo_bytes` even if the ports are not tied yet, so that no run has to allocate once they are. */
static tenon_status place(call *c, tenon_session *session, const instance *in, uint32_t index,
                          size_t *undo_bytes)
{
    value *next = in->values[index], *cache = replaced_by(session, next);
    const tenon_shape *shape = &slot_tensor(in, index)->shape;
    const tenon_node *update = update_in_place(in, index, cache);
    /* A more preferred backend that reads the result should find it in its own memory. */
    bool overwrites = update && tensor_replaced_by(update->outputs[0]) &&
                      tenon_shape_equal(shape, &cache->shape) && cache->backend <= next->backend;
    if (overwrites) {
        const tenon_tensor *rows = instance_graph(in)->tensors[update->inputs[1]->id];
        *undo_bytes += rows->bytes ? rows->bytes + (size_t)rows->shape.dims[0] * sizeof(saved_rows) : 0;
    }
    if (next->spec->is_new_state) {
        if (overwrites)
            value_join(c, next, cache);
        else if (next->own.buffer == cache->own.buffer)
            storage_drop(c, &next->own);
        return value_resize(c, &session->model->net, next, shape, false, NULL);
    }
    tie *t = &session->selected->ties[cache - input_value(session, 0)];
    if (overwrites && t->output != TENON_NONE && output_value(session, t->output) == next && !t->is_joined) {
        t->is_joined = true;
        t->spare = next->own;
        next->own = (storage){0};
        value_join(c, next, cache);
    }
    return TENON_OK;
}

tenon_status caches_place(call *c, tenon_session *session, instance *in, run *r)
{
    uint32_t first = in->plan->graph->public.input_count, backend = ANY_BACKEND;
    size_t needed = 0;
    for (uint32_t i = first; i < first + in->plan->result_count; i++) {
        if (in->values[i]->cache) {
            TENON_TRY(cache_place(c, session, in, i, r));
        } else if (in->values[i]->spec->replaces) {
            TENON_TRY(place(c, session, in, i, &needed));
            backend = in->values[i]->backend;
        }
    }
    if (needed <= (in->undo ? in->undo->span.bytes : 0))
        return TENON_OK;
    buffer_drop(c, in->undo);
    in->undo = NULL;
    return backend_buffer(c, &session->model->net, backend, needed, &in->undo);
}

tenon_status host_save_rows(tenon_call *public, void *data, size_t bytes, size_t count, size_t stride)
{
    const frame *f = frame_of(public);
    instance *in = f->mode == MODE_EXECUTING ? CONTAINER_OF(f->subject, run, scratch)->instance : NULL;
    const saved_rows saved = {data, bytes, count, stride};
    size_t room = in && in->undo ? in->undo->span.bytes - in->undo_bytes : 0;
    if (!bytes || !count)
        return TENON_OK;
    if (room < sizeof saved || (room - sizeof saved) / count < bytes)
        return host_require(f->call, false, "save_rows", "for the rows of a cache that is updated in place");
    char *to = (char *)tenon_buffer_data(in->undo) + in->undo_bytes;
    memcpy(to, &saved, sizeof saved);
    for (size_t i = 0; i < count; i++)
        memcpy(to + sizeof saved + i * bytes, saved.data + i * stride, bytes);
    in->undo_bytes += sizeof saved + count * bytes;
    return TENON_OK;
}

void caches_end_run(const entry_state *e, bool has_failed)
{
    for (const segment_state *s = e->segments; s < e->segments + e->entry->segment_count; s++) {
        instance *in = s->instance;
        for (size_t at = 0; in && has_failed && at < in->undo_bytes;) {
            const char *log = tenon_buffer_data(in->undo);
            saved_rows saved;
            memcpy(&saved, log + at, sizeof saved);
            at += sizeof saved;
            for (size_t i = 0; i < saved.count; i++, at += saved.bytes)
                memcpy(saved.data + i * saved.stride, log + at, saved.bytes);
        }
        if (in)
            in->undo_bytes = 0;
    }
}
