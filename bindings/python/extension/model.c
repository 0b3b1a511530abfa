#include "bindings/python/extension/core.h"

static bool load(model_object *self, tenon_model_options options, PyObject *overrides, PyObject *declared)
{
    const char **texts = borrow_texts(overrides);
    if (!texts)
        return false;
    declaration_list kept = {0};
    options.overrides = texts;
    options.override_count = (uint32_t)PyTuple_Size(overrides);
    options.declared = declared == Py_None ? NULL : keep_declaration;
    options.declared_self = &kept;
    tenon_failure why;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status = tenon_model_load(self->runtime, &options, &self->model, &why);
    PyEval_RestoreThread(thread);
    PyMem_Free(texts);
    return hand_over_declarations(&kept, declared) && succeeded(status, &why);
}

static PyObject *model_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    tenon_model_options options = {.size = sizeof options};
    PyObject *runtime, *data, *overrides, *declared;
    Py_buffer view = {0};
    if (!PyArg_ParseTuple(args, "O!O&O&OO!O", runtime_type, &runtime, optional_text, &options.path,
                          optional_text, &options.name, &data, &PyTuple_Type, &overrides, &declared) ||
        (data != Py_None && PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) != 0))
        return NULL;
    options.data = view.buf;
    options.bytes = (size_t)view.len;
    model_object *self = (model_object *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->runtime = ((runtime_object *)runtime)->runtime;
        if (!load(self, options, overrides, declared))
            Py_CLEAR(self);
    }
    PyBuffer_Release(&view);
    return (PyObject *)self;
}

/* An isolated backend may take its time. */
static void model_dealloc(PyObject *self)
{
    PyThreadState *thread = PyEval_SaveThread();
    tenon_model_release(((model_object *)self)->model, NULL);
    PyEval_RestoreThread(thread);
    log_records(NULL);
    free_object(self);
}

static PyObject *ports_object(const tenon_model *model, const tenon_graph *g, bool is_input)
{
    const tenon_port *ports = is_input ? g->inputs : g->outputs;
    uint32_t count = is_input ? g->input_count : g->output_count;
    PyObject *list = PyList_New(0);
    for (uint32_t i = 0; list && i < count; i++) {
        const tenon_kv_cache *cache =
            g == tenon_model_graph(model) ? cache_of_port(model, is_input, i) : NULL;
        const tenon_port port = port_as_in_file(cache, ports[i]);
        const tenon_tensor *t = port.tensor;
        const tenon_shape shape = shape_as_in_file(cache, &t->shape);
        append_or_clear(&list, Py_BuildValue("NONNN", text_object(port.name), package.dtypes[t->type],
                                             shape_object(&shape), dim_names_object(&shape, port.dim_names),
                                             quant_object(&t->quant)));
    }
    return list;
}

static PyObject *model_entries(PyObject *self, PyObject *unused)
{
    (void)unused;
    PyObject *list = PyList_New(0);
    const tenon_model *model = ((model_object *)self)->model;
    const tenon_graph *g;
    for (uint32_t i = 0; list && (g = tenon_model_entry(model, i)); i++)
        append_or_clear(&list, Py_BuildValue("NNN", text_object(g->name), ports_object(model, g, true),
                                             ports_object(model, g, false)));
    return list;
}

static PyObject *model_metadata(PyObject *self, PyObject *unused)
{
    (void)unused;
    PyObject *list = PyList_New(0);
    const tenon_metadata *each;
    for (uint32_t i = 0; list && (each = tenon_model_metadata(((model_object *)self)->model, i)); i++)
        append_or_clear(&list, Py_BuildValue("NN", text_object(each->name),
                                             PyBytes_FromStringAndSize(each->data, (Py_ssize_t)each->bytes)));
    return list;
}

static PyObject *model_importer(PyObject *self, PyObject *unused)
{
    (void)unused;
    return text_object(tenon_model_graph(((model_object *)self)->model)->importer);
}

static PyObject *model_has_caches(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(tenon_model_kv_cache(((model_object *)self)->model, 0) != NULL);
}

static PyMethodDef methods[] = {
    {"entries", model_entries, METH_NOARGS, NULL},
    {"metadata", model_metadata, METH_NOARGS, NULL},
    {"importer", model_importer, METH_NOARGS, NULL},
    {"has_caches", model_has_caches, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, model_new}, {Py_tp_dealloc, model_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec model_spec = {"tenon._core.Model", sizeof(model_object), 0, Py_TPFLAGS_DEFAULT, slots};
