/* Making and ending a session, and its calls but for running and inspecting. */
#include "bindings/python/extension/session.h"

#include "bindings/python/extension/store.h"

bool session_enter(session_object *self)
{
    if (self->is_busy)
        return refuse("the session is in use: give each thread its own, or call the model");
    if (!self->session)
        return refuse("the session was given up after a failure: make a new one");
    self->is_busy = true;
    return true;
}

/* For a call that needs the caches' ports as they would be without a store. */
static bool enter_unbound(session_object *self)
{
    if (!self->is_busy)
        caches_unbind(self);
    return session_enter(self);
}

PyObject *session_leave(session_object *self, PyObject *result)
{
    self->is_busy = false;
    return result;
}

static PyObject *leave_with(session_object *self, tenon_status status, const tenon_failure *why)
{
    self->is_busy = false;
    return succeeded(status, why) ? Py_NewRef(Py_None) : NULL;
}

static bool list_ports(entry_state *e, const tenon_graph *g)
{
    uint32_t count = g->input_count + g->output_count;
    if (!(e->inputs = PyMem_Calloc(count + 1, sizeof *e->inputs)))
        return PyErr_NoMemory() != NULL;
    e->input_count = g->input_count;
    e->output_count = g->output_count;
    e->outputs = e->inputs + g->input_count;
    for (uint32_t i = 0; i < count; i++) {
        const tenon_port *port = i < g->input_count ? &g->inputs[i] : &g->outputs[i - g->input_count];
        e->inputs[i] = (port_state){.tensor = port->tensor, .tied_to = TENON_NONE};
        if (!(e->inputs[i].name = text_object(port->name)))
            return false;
        PyUnicode_InternInPlace(&e->inputs[i].name);
        e->may_foresee_shapes |= i >= g->input_count && !tenon_shape_is_known(&port->tensor->shape);
    }
    return true;
}

static bool start(session_object *self)
{
    uint32_t count = 0;
    while (tenon_model_entry(self->model, count))
        count++;
    if (!(self->selected = self->entries = PyMem_Calloc(count, sizeof *self->entries)))
        return PyErr_NoMemory() != NULL;
    self->entry_count = count;
    for (uint32_t i = 0; i < count; i++)
        if (!list_ports(&self->entries[i], tenon_model_entry(self->model, i)))
            return false;
    for (const tenon_kv_cache *cache; (cache = tenon_model_kv_cache(self->model, self->cache_count));
         self->cache_count++)
        self->entries->inputs[cache->input].cache = self->entries->outputs[cache->output].cache = cache;
    tenon_failure why;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status = tenon_session_create(self->model, NULL, &self->session, &why);
    PyEval_RestoreThread(thread);
    return succeeded(status, &why);
}

static PyObject *session_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    model_object *model;
    PyObject *convert;
    if (!PyArg_ParseTuple(args, "O!O", model_type, &model, &convert))
        return NULL;
    session_object *self = (session_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->model = model->model;
    self->runtime = model->runtime;
    self->convert = Py_NewRef(convert);
    if (!start(self))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void session_dealloc(PyObject *object)
{
    session_object *self = (session_object *)object;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_session_release(self->session, NULL);
    PyEval_RestoreThread(thread);
    store_drop(self->store);
    log_records(NULL);
    for (uint32_t i = 0; i < self->entry_count; i++) {
        entry_state *e = &self->entries[i];
        for (uint32_t j = 0; j < e->input_count + e->output_count; j++) {
            Py_XDECREF(e->inputs[j].name);
            Py_XDECREF(e->inputs[j].shape_tuple);
            spares_drop(&e->inputs[j]);
        }
        PyMem_Free(e->inputs);
    }
    PyMem_Free(self->entries);
    Py_DECREF(self->convert);
    free_object(object);
}

static PyObject *session_select(PyObject *object, PyObject *args)
{
    session_object *self = (session_object *)object;
    unsigned index;
    if (!PyArg_ParseTuple(args, "I", &index) || !enter_unbound(self))
        return NULL;
    tenon_failure why;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status = tenon_session_select(self->session, index, &why);
    PyEval_RestoreThread(thread);
    if (status == TENON_OK)
        self->selected = &self->entries[index];
    return leave_with(self, status, &why);
}

/* A tie hands bytes over as they lie, so its ports must have their axes in the same order. */
static bool check_layouts(const entry_state *e, uint32_t output, uint32_t input)
{
    if (output >= e->output_count || input >= e->input_count)
        return true;
    const port_state *from = &e->outputs[output], *to = &e->inputs[input];
    return (from->cache ? from->cache->axis : 0) == (to->cache ? to->cache->axis : 0) ||
           refuse("output %R and input %R are stored with different axes first: load the model with "
                  "time_first=False to tie them",
                  from->name, to->name);
}

static PyObject *session_tie(PyObject *object, PyObject *args)
{
    session_object *self = (session_object *)object;
    unsigned output, input; /* -1 becomes TENON_NONE */
    if (!PyArg_ParseTuple(args, "II", &output, &input) || !check_layouts(self->selected, output, input) ||
        !enter_unbound(self))
        return NULL;
    tenon_failure why;
    tenon_status status = tenon_session_tie(self->session, output, input, &why);
    if (status == TENON_OK) {
        const entry_state *e = self->selected;
        if (e->inputs[input].tied_to != TENON_NONE)
            e->outputs[e->inputs[input].tied_to].tied_to = TENON_NONE;
        e->inputs[input].tied_to = output;
        if (output != TENON_NONE)
            e->outputs[output].tied_to = input;
    }
    return leave_with(self, status, &why);
}

static bool shape_inputs(session_object *self, PyObject *shapes)
{
    const entry_state *e = self->selected;
    if (PyTuple_Size(shapes) != (Py_ssize_t)e->input_count)
        return refuse("the model has %u inputs, but %zd shapes are given", e->input_count,
                      PyTuple_Size(shapes));
    tenon_failure why;
    for (uint32_t i = 0; i < e->input_count; i++) {
        PyObject *given = PyTuple_GetItem(shapes, i);
        tenon_shape shape;
        if (given != Py_None &&
            (!read_shape(given, &shape) || (e->inputs[i].cache && !turn_shape(&e->inputs[i], &shape)) ||
             !succeeded(tenon_session_set_input_shape(self->session, i, &shape, NULL, &why), &why)))
            return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status = tenon_session_reshape(self->session, &why);
    PyEval_RestoreThread(thread);
    return succeeded(status, &why);
}

static PyObject *session_reshape(PyObject *object, PyObject *args)
{
    session_object *self = (session_object *)object;
    PyObject *shapes;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &shapes) || !enter_unbound(self))
        return NULL;
    const entry_state *e = self->selected;
    PyObject *list = shape_inputs(self, shapes) ? PyList_New(0) : NULL;
    bool are_known = tenon_session_graph(self->session)->node_count > 0;
    for (uint32_t i = 0; list && i < e->output_count; i++) {
        const port_state *port = &e->outputs[i];
        const tenon_shape shape = shape_as_in_file(
            port->cache, are_known ? tenon_session_output_shape(self->session, i) : &port->tensor->shape);
        append_or_clear(&list, shape_object(&shape));
    }
    return session_leave(self, list);
}

static PyObject *session_reset(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!session_enter(self))
        return NULL;
    tenon_session_reset(self->session);
    return leave_with(self, TENON_OK, NULL);
}

static PyObject *session_copy_state(PyObject *object, PyObject *args)
{
    session_object *self = (session_object *)object, *from;
    if (!PyArg_ParseTuple(args, "O!", Py_TYPE(object), &from) || !session_enter(self))
        return NULL;
    if (from != self && !session_enter(from))
        return session_leave(self, NULL);
    tenon_failure why;
    tenon_status status = tenon_session_copy_state(self->session, from->session, &why);
    session_leave(from, NULL);
    return leave_with(self, status, &why);
}

static PyObject *session_has_state(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!session_enter(self))
        return NULL;
    bool has_state = false;
    for (uint32_t i = 0; i < self->entry_count; i++)
        has_state |= tenon_model_entry(self->model, i)->update_count > 0;
    return session_leave(self, PyBool_FromLong(has_state));
}

static PyObject *session_trim(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (!enter_unbound(self))
        return NULL;
    for (const entry_state *e = self->entries; e < self->entries + self->entry_count; e++)
        for (uint32_t i = 0; i < e->output_count; i++)
            spares_drop(&e->outputs[i]);
    tenon_failure why;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status = tenon_session_trim(self->session, &why);
    PyEval_RestoreThread(thread);
    return leave_with(self, status, &why);
}

static PyObject *set_number(PyObject *object, PyObject *number, void (*set)(tenon_session *, uint64_t))
{
    session_object *self = (session_object *)object;
    uint64_t value = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred() || !session_enter(self))
        return NULL;
    set(self->session, value);
    return leave_with(self, TENON_OK, NULL);
}

static PyObject *session_set_seed(PyObject *self, PyObject *seed)
{
    return set_number(self, seed, tenon_session_set_seed);
}

static PyObject *session_set_deadline(PyObject *self, PyObject *nanoseconds)
{
    return set_number(self, nanoseconds, tenon_session_set_deadline);
}

static void set_profiling(tenon_session *session, uint64_t on)
{
    tenon_session_set_profiling(session, on != 0);
}

static PyObject *session_set_profiling(PyObject *self, PyObject *on)
{
    return set_number(self, on, set_profiling);
}

static PyObject *session_cancel(PyObject *object, PyObject *unused)
{
    (void)unused;
    session_object *self = (session_object *)object;
    if (self->session)
        tenon_session_cancel(self->session);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))session_run, METH_FASTCALL, NULL},
    {"select", session_select, METH_VARARGS, NULL},
    {"tie", session_tie, METH_VARARGS, NULL},
    {"reshape", session_reshape, METH_VARARGS, NULL},
    {"reset", session_reset, METH_NOARGS, NULL},
    {"copy_state", session_copy_state, METH_VARARGS, NULL},
    {"has_state", session_has_state, METH_NOARGS, NULL},
    {"trim", session_trim, METH_NOARGS, NULL},
    {"cancel", session_cancel, METH_NOARGS, NULL},
    {"set_seed", session_set_seed, METH_O, NULL},
    {"set_deadline", session_set_deadline, METH_O, NULL},
    {"set_profiling", session_set_profiling, METH_O, NULL},
    {"nodes", session_nodes, METH_NOARGS, NULL},
    {"notes", session_notes, METH_NOARGS, NULL},
    {"timings", session_timings, METH_NOARGS, NULL},
    {"memory", session_memory, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, session_new}, {Py_tp_dealloc, session_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec session_spec = {"tenon._core.Session", sizeof(session_object), 0, Py_TPFLAGS_DEFAULT, slots};
