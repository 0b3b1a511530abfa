#include "bindings/python/extension/core.h"

static PyObject *runtime_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    tenon_runtime_options options = {.size = sizeof options, .hook_count = 1, .hooks = &keeping_hook};
    PyObject *overrides;
    if (!package.make_error)
        return PyErr_Format(PyExc_RuntimeError, "setup() comes first");
    if (!PyArg_ParseTuple(args, "O&O&O!", optional_text, &options.defaults_file, optional_text,
                          &options.config_file, &PyTuple_Type, &overrides))
        return NULL;
    const char **texts = borrow_texts(overrides);
    runtime_object *self = texts ? (runtime_object *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        options.overrides = texts;
        options.override_count = (uint32_t)PyTuple_Size(overrides);
        tenon_failure why;
        PyThreadState *thread = PyEval_SaveThread();
        tenon_status status = tenon_runtime_create(&options, &self->runtime, &why);
        PyEval_RestoreThread(thread);
        if (!succeeded(status, &why))
            Py_CLEAR(self);
    }
    PyMem_Free(texts);
    return (PyObject *)self;
}

static void runtime_dealloc(PyObject *self)
{
    tenon_runtime_release(((runtime_object *)self)->runtime, NULL);
    log_records(NULL);
    free_object(self);
}

static PyObject *setting_object(const tenon_setting_info *setting)
{
    return Py_BuildValue("NNNNI", text_object(setting->section), text_object(setting->key),
                         text_object(setting->value), text_object(setting->origin), (unsigned)setting->line);
}

/* A look may open plugins, or wait for a thread that does. */
static const tenon_setting_info *look_up(PyObject *self, uint32_t index, const char *section, const char *key)
{
    const tenon_runtime *runtime = ((runtime_object *)self)->runtime;
    PyThreadState *thread = PyEval_SaveThread();
    const tenon_setting_info *found =
        section ? tenon_runtime_find_setting(runtime, section, key) : tenon_runtime_setting(runtime, index);
    PyEval_RestoreThread(thread);
    log_records(NULL);
    return found;
}

/* All of them, or the one that a section and a key name. */
static PyObject *runtime_settings(PyObject *self, PyObject *args)
{
    const char *section = NULL, *key = NULL;
    if (!PyArg_ParseTuple(args, "|yy", &section, &key))
        return NULL;
    PyObject *list = PyList_New(0);
    const tenon_setting_info *each;
    for (uint32_t i = 0; list && !(section && i) && (each = look_up(self, i, section, key)); i++)
        append_or_clear(&list, setting_object(each));
    return list;
}

static PyMethodDef methods[] = {{"settings", runtime_settings, METH_VARARGS, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, runtime_new}, {Py_tp_dealloc, runtime_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec runtime_spec = {"tenon._core.Runtime", sizeof(runtime_object), 0, Py_TPFLAGS_DEFAULT, slots};
