/* What ran where, and what it cost. */
#include "bindings/python/extension/session.h"

static bool must_be_told(const tenon_runtime *runtime, const char *backend)
{
    const tenon_plugin_info *plugin = tenon_runtime_find_plugin(runtime, backend);
    return !plugin || !plugin->backend || plugin->backend->bind;
}

bool binding_is_free(const session_object *self)
{
    const tenon_segment_info *segment;
    for (uint32_t i = 0; (segment = tenon_session_segment(self->session, i)); i++)
        if (segment->kind == TENON_SEGMENT_PER_SHAPE)
            return false;
    const tenon_partition_info *partition;
    for (uint32_t i = 0; (partition = tenon_session_partition(self->session, i)); i++)
        if (must_be_told(self->runtime, partition->backend))
            return false;
    return true;
}

static PyObject *node_object(const tenon_session *session, const tenon_segment_info *segment, uint32_t id)
{
    const tenon_node_info *info = tenon_session_node(session, segment->first_node + id);
    const tenon_node *node = info->node;
    const char *backend =
        tenon_session_partition(session, segment->first_partition + info->partition)->backend;
    return Py_BuildValue("NsNiNNKON", text_object(node->name), tenon_op_name(node->op),
                         text_object(node->source_op), (int)node->source_index, text_object(segment->body),
                         text_object(backend), (unsigned long long)info->macs,
                         info->fallback ? Py_True : Py_False, text_object(info->declined));
}

PyObject *session_nodes(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!session_enter(self))
        return NULL;
    PyObject *list = PyList_New(0);
    const tenon_segment_info *segment;
    for (uint32_t i = 0; list && (segment = tenon_session_segment(self->session, i)); i++)
        for (uint32_t id = 0; list && segment->graph && id < segment->graph->node_count; id++)
            append_or_clear(&list, node_object(self->session, segment, id));
    return session_leave(self, list);
}

PyObject *session_notes(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!session_enter(self))
        return NULL;
    PyObject *list = PyList_New(0);
    const tenon_note_info *note;
    for (uint32_t i = 0; list && (note = tenon_session_note(self->session, i)); i++)
        append_or_clear(&list, Py_BuildValue("sNN", tenon_phase_name(note->phase), text_object(note->source),
                                             text_object(note->text)));
    return session_leave(self, list);
}

PyObject *session_timings(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!session_enter(self))
        return NULL;
    PyObject *list = PyList_New(0);
    const tenon_timing *each;
    for (uint32_t i = 0; list && (each = tenon_session_timing(self->session, i)); i++)
        append_or_clear(&list, Py_BuildValue("IIK", (unsigned)each->first_node, (unsigned)each->node_count,
                                             (unsigned long long)each->nanoseconds));
    return session_leave(self, list);
}

PyObject *session_memory(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!session_enter(self))
        return NULL;
    tenon_memory_info info = {.size = sizeof info};
    tenon_session_memory(self->session, &info);
    return session_leave(self,
                         Py_BuildValue("nnnn", (Py_ssize_t)info.weight_bytes, (Py_ssize_t)info.arena_bytes,
                                       (Py_ssize_t)info.backend_bytes, (Py_ssize_t)info.scratch_bytes));
}
