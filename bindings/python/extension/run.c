/* One call: from the caller's arrays to new ones.
 *
 * Large arrays are bound for the length of the call, and the rest are copied. The interpreter lock is
 * released once, since getting it back from a busy thread takes milliseconds. */
#include "bindings/python/extension/session.h"
#include "bindings/python/extension/store.h"

enum { LEAST_BOUND_BYTES = 32768 }; /* a smaller copy takes less time than binding and unbinding */

static bool has_run(const entry_state *e)
{
    return e->ran_in == process_generation;
}

static void let_go(port_state *port)
{
    if (port->view.obj)
        PyBuffer_Release(&port->view);
    Py_CLEAR(port->array);
    port->is_returned = port->is_shown = false;
}

/* Takes over the array, which may be NULL. */
static bool hold(port_state *port, PyObject *array, int flags)
{
    port->array = array;
    return array && PyObject_GetBuffer(array, &port->view, flags) == 0;
}

static bool is_dense(const port_state *port)
{
    size_t element = tenon_type_bytes(port->tensor->type);
    return (size_t)port->view.itemsize == element && PyBuffer_IsContiguous(&port->view, 'C') &&
           (!port->view.len || ((uintptr_t)port->view.buf & (element - 1)) == 0);
}

static bool is_array_of(PyObject *value, PyObject *dtype)
{
    if ((PyObject *)Py_TYPE(value) != package.array_type)
        return false;
    PyObject *found = PyObject_GetAttr(value, package.dtype_name);
    bool is_same = found == dtype;
    if (!found)
        PyErr_Clear();
    Py_XDECREF(found);
    return is_same;
}

/* Anything but a dense array of the port's type goes through the session's `convert`. */
static bool hold_converted(const session_object *self, port_state *port, PyObject *value)
{
    PyObject *dtype = package.dtypes[port->tensor->type];
    PyObject *array = PyObject_CallFunctionObjArgs(self->convert, value, dtype, port->name, NULL);
    let_go(port);
    return hold(port, array, PyBUF_STRIDES) &&
           (is_dense(port) || refuse("input %R was not converted to a dense array", port->name));
}

/* A past may have any strides, since it is not yet known where it goes. */
static bool hold_input(const session_object *self, port_state *port, PyObject *value)
{
    PyObject *dtype = package.dtypes[port->tensor->type];
    if (is_array_of(value, dtype) && !hold(port, Py_NewRef(value), PyBUF_STRIDES))
        return false;
    if ((!port->array || (!port->cache && !is_dense(port))) && !hold_converted(self, port, value))
        return false;
    if (port->view.ndim > TENON_MAX_RANK)
        return refuse("input %R has more than %d axes", port->name, TENON_MAX_RANK);
    port->shape = (tenon_shape){.rank = port->view.ndim};
    for (int i = 0; i < port->view.ndim; i++) {
        if (port->view.shape[i] > INT32_MAX)
            return refuse("input %R has a dimension above %d", port->name, INT32_MAX);
        port->shape.dims[i] = (int32_t)port->view.shape[i];
    }
    return !port->cache || turn_shape(port, &port->shape);
}

static bool refuse_unknown_name(const entry_state *e, PyObject *feed)
{
    PyObject *names = PyList_New(0), *key;
    for (uint32_t i = 0; names && i < e->input_count; i++)
        append_or_clear(&names, Py_NewRef(e->inputs[i].name));
    for (Py_ssize_t at = 0; names && !PyErr_Occurred() && PyDict_Next(feed, &at, &key, NULL);)
        if (PySequence_Contains(names, key) == 0)
            refuse("the model has no input %R, but has %R", key, names);
    Py_XDECREF(names);
    return !PyErr_Occurred();
}

static bool hold_inputs(const session_object *self, PyObject *feed)
{
    const entry_state *e = self->selected;
    bool is_by_name = PyDict_Check(feed);
    Py_ssize_t given = is_by_name ? PyDict_Size(feed) : PyTuple_Size(feed), found = 0;
    const port_state *missing = NULL;
    if (given < 0)
        return false;
    if (!is_by_name && given > (Py_ssize_t)e->input_count)
        return refuse("the model takes %u inputs, but is given %zd", e->input_count, given);
    for (uint32_t i = 0; i < e->input_count; i++) {
        port_state *port = &e->inputs[i];
        PyObject *value = is_by_name              ? PyDict_GetItemWithError(feed, port->name)
                          : (Py_ssize_t)i < given ? PyTuple_GetItem(feed, i)
                                                  : NULL;
        found += value != NULL;
        if (value && value != Py_None) {
            if (!hold_input(self, port, value))
                return false;
        } else if (PyErr_Occurred()) {
            return false;
        } else if (!missing && port->tied_to == TENON_NONE) {
            missing = port;
        }
    }
    if (is_by_name && found != given && !refuse_unknown_name(e, feed))
        return false;
    return !missing || refuse("input %R is missing", missing->name);
}

static bool is_worth_binding(const entry_state *e, const port_state *port, size_t bytes)
{
    return bytes >= LEAST_BOUND_BYTES && e->may_bind && port->tied_to == TENON_NONE;
}

static bool bind_port(const session_object *self, port_state *port)
{
    const entry_state *e = self->selected;
    tenon_failure why;
    tenon_buffer *buffer;
    tenon_status status =
        tenon_buffer_wrap(self->runtime, port->view.buf, (size_t)port->view.len, &buffer, &why);
    if (status != TENON_OK)
        return succeeded(status, &why);
    if (port < e->outputs)
        status = tenon_session_set_input_shape(self->session, (uint32_t)(port - e->inputs), &port->shape,
                                               buffer, &why);
    else
        status = tenon_session_bind_output(self->session, (uint32_t)(port - e->outputs), buffer, &why);
    port->is_bound = status == TENON_OK;
    tenon_buffer_release(buffer, NULL);
    return succeeded(status, &why);
}

static bool give_input(const session_object *self, uint32_t index)
{
    port_state *port = &self->selected->inputs[index];
    size_t bytes = (size_t)port->view.len;
    if (is_worth_binding(self->selected, port, bytes))
        return bind_port(self, port);
    /* After a fork(), the memory may be the parent's, which only a call that can fail will say. */
    void *own = has_run(self->selected) ? tenon_session_input(self->session, index) : NULL;
    if (own && port->tied_to == TENON_NONE &&
        tenon_shape_equal(&port->shape, tenon_session_input_shape(self->session, index))) {
        if (bytes)
            memcpy(own, port->view.buf, bytes);
        return true;
    }
    tenon_failure why;
    return succeeded(
        tenon_session_set_input(self->session, index, port->tensor->type, &port->shape, port->view.buf, &why),
        &why);
}

/* Tied inputs are state, so they come last: a mistake in another input then leaves them as they were. */
static bool give_inputs(const session_object *self, const store *in_place)
{
    const entry_state *e = self->selected;
    for (int are_tied = 0; are_tied < 2; are_tied++)
        for (uint32_t i = 0; i < e->input_count; i++)
            if (e->inputs[i].array && !(in_place && e->inputs[i].cache) &&
                (e->inputs[i].tied_to != TENON_NONE) == are_tied && !give_input(self, i))
                return false;
    return true;
}

static bool hold_new_output(port_state *port, const tenon_shape *shape)
{
    if (!port->shape_tuple || !tenon_shape_equal(shape, &port->shape)) {
        Py_XDECREF(port->shape_tuple);
        port->shape = *shape;
        if (!(port->shape_tuple = shape_object(shape)))
            return false;
    }
    return hold(port, new_output_array(port), PyBUF_WRITABLE);
}

/* `wanted` is a tuple of indices, or None for all. Gives TENON_NONE after raising. */
static uint32_t wanted_output(const entry_state *e, PyObject *wanted, Py_ssize_t at)
{
    Py_ssize_t index = wanted == Py_None ? at : PyLong_AsSsize_t(PyTuple_GetItem(wanted, at));
    if (index >= 0 && index < (Py_ssize_t)e->output_count)
        return (uint32_t)index;
    if (!PyErr_Occurred())
        refuse("there is no output %zd: the model has %u", index, e->output_count);
    return TENON_NONE;
}

/* Afterwards, `may_foresee_shapes` says whether the outputs have their coming shapes. */
static bool foresee_shapes(session_object *self)
{
    entry_state *e = self->selected;
    if (!e->may_bind || !e->may_foresee_shapes || tenon_session_graph(self->session)->node_count)
        return true;
    tenon_failure why;
    if (!succeeded(self->failure = tenon_session_reshape(self->session, &why), &why))
        return false;
    e->may_foresee_shapes = tenon_session_graph(self->session)->node_count > 0;
    return true;
}

static bool bind_outputs(const session_object *self, PyObject *wanted, Py_ssize_t count)
{
    const entry_state *e = self->selected;
    for (Py_ssize_t at = 0; at < count; at++) {
        uint32_t index = wanted_output(e, wanted, at);
        if (index == TENON_NONE)
            return false;
        port_state *port = &e->outputs[index];
        const tenon_shape *shape =
            e->may_foresee_shapes ? tenon_session_output_shape(self->session, index) : &port->tensor->shape;
        if (port->array || (port->cache && self->store) || !tenon_shape_is_known(shape) ||
            !is_worth_binding(e, port, tenon_shape_elements(shape) * tenon_type_bytes(port->tensor->type)))
            continue;
        if (!hold_new_output(port, shape) || !bind_port(self, port))
            return false;
    }
    return true;
}

/* A run that Ctrl-C stopped has changed nothing, so it starts again if the program's handler does not raise.
 */
static bool execute(session_object *self)
{
    while (PyErr_CheckSignals() == 0) {
        tenon_failure why;
        bool is_armed = interrupt_arm(self->session, &self->selected->next_signal_check);
        PyThreadState *thread = PyEval_SaveThread();
        tenon_status status = tenon_session_run(self->session, &why);
        bool is_interrupted = is_armed && interrupt_disarm();
        PyEval_RestoreThread(thread);
        if (!is_interrupted || status != TENON_ERROR_CANCELLED)
            return succeeded(self->failure = status, &why);
        bool has_raised = PyErr_CheckSignals() != 0; /* before a log handler can meet the signal */
        log_records(&why);
        if (has_raised)
            break;
    }
    return false;
}

static PyObject *take_output(const session_object *self, uint32_t index)
{
    port_state *port = &self->selected->outputs[index];
    if (port->is_returned)
        return PyObject_CallMethod(port->array, "copy", NULL);
    if (!port->array) {
        if (!hold_new_output(port, tenon_session_output_shape(self->session, index)))
            return NULL;
        if (port->view.len)
            memcpy(port->view.buf, tenon_session_output(self->session, index), (size_t)port->view.len);
    }
    if (port->cache && !port->is_shown) {
        PyObject *dense = port->array;
        port->array = turn_array(port->cache, dense, true);
        Py_DECREF(dense);
        if (!port->array)
            return NULL;
    }
    port->is_returned = true;
    return Py_NewRef(port->array);
}

static PyObject *take_outputs(const session_object *self, PyObject *wanted, Py_ssize_t count)
{
    PyObject *list = PyList_New(count);
    for (Py_ssize_t at = 0; list && at < count; at++) {
        PyObject *array = take_output(self, wanted_output(self->selected, wanted, at));
        if (!array || PyList_SetItem(list, at, array) != 0)
            Py_CLEAR(list);
    }
    return list;
}

/* With 0 for its free dimensions, the input needs no memory of its own. A past loses only its length, so that
 * it is an empty cache if it is tied next. A backend that has to be told of bindings hears at once only if
 * the shape stays. */
static tenon_status unbind_input(const session_object *self, uint32_t index)
{
    const port_state *port = &self->selected->inputs[index];
    tenon_shape least = port->tensor->shape;
    if (least.rank < 0 || !self->selected->may_bind)
        return tenon_session_bind_input(self->session, index, NULL, NULL);
    const tenon_shape *last = tenon_session_input_shape(self->session, index);
    for (int32_t i = 1; port->cache && i < last->rank; i++)
        least.dims[i] = last->dims[i];
    for (int32_t i = 0; i < least.rank; i++)
        least.dims[i] = least.dims[i] < 0 ? 0 : least.dims[i];
    return tenon_session_set_input_shape(self->session, index, &least, NULL, NULL);
}

/* The caller's arrays may be freed next, so a session that cannot let go of one must end first. */
void unbind_all(session_object *self)
{
    const entry_state *e = self->selected;
    for (uint32_t i = 0; i < e->input_count + e->output_count; i++) {
        if (!e->inputs[i].is_bound)
            continue;
        e->inputs[i].is_bound = false;
        if (self->session &&
            (i < e->input_count
                 ? unbind_input(self, i)
                 : tenon_session_bind_output(self->session, i - e->input_count, NULL, NULL)) != TENON_OK) {
            tenon_session_release(self->session, NULL);
            self->session = NULL;
        }
    }
}

/* `in_place` has the pasts, or is NULL. */
static PyObject *run_held(session_object *self, store *in_place, PyObject *wanted, Py_ssize_t count)
{
    bool is_good = give_inputs(self, in_place) && (!in_place || caches_bind(self, in_place)) &&
                   foresee_shapes(self) && bind_outputs(self, wanted, count) && execute(self) &&
                   (!in_place || caches_show(self));
    return is_good ? take_outputs(self, wanted, count) : NULL;
}

/* A past that an earlier call has returned is dense once it is turned. */
static PyObject *run_apart(session_object *self, PyObject *wanted, Py_ssize_t count)
{
    const entry_state *e = self->selected;
    caches_unbind(self);
    if (!self->session)
        return refuse("the session was given up after a failure: make a new one"), NULL;
    for (port_state *port = e->outputs; port < e->outputs + e->output_count; port++)
        let_go(port);
    for (port_state *port = e->inputs; port < e->outputs; port++) {
        if (!port->cache || !port->array)
            continue;
        PyObject *turned = turn_array(port->cache, port->array, false);
        bool is_held = turned && hold_converted(self, port, turned);
        Py_XDECREF(turned);
        if (!is_held)
            return NULL;
    }
    return run_held(self, NULL, wanted, count);
}

/* A run in place also fails if the backend will not append, or if a present outgrows its slot. */
static PyObject *run_with_caches(session_object *self, PyObject *wanted, Py_ssize_t count)
{
    store *in_place = caches_choose_store(self);
    if (!in_place)
        return run_apart(self, wanted, count);
    self->failure = TENON_OK;
    PyObject *results = run_held(self, in_place, wanted, count);
    in_place->is_busy = false;
    store_drop(in_place);
    bool is_refused = self->failure == TENON_ERROR_DATA || self->failure == TENON_ERROR_UNSUPPORTED;
    if (!is_refused && self->failure != TENON_ERROR_ARGUMENT)
        return results;
    PyErr_Clear();
    results = run_apart(self, wanted, count);
    if (results && is_refused)
        self->refused_batch =
            self->entries->inputs[tenon_model_kv_cache(self->model, 0)->input].shape.dims[1];
    return results;
}

PyObject *session_run(PyObject *object, PyObject *const *args, Py_ssize_t count)
{
    session_object *self = (session_object *)object;
    if (count != 2 || (args[1] != Py_None && !PyTuple_Check(args[1])))
        return PyErr_Format(PyExc_TypeError, "run() takes the inputs, and a tuple of outputs or None");
    if (!session_enter(self))
        return NULL;
    entry_state *e = self->selected;
    PyObject *wanted = args[1], *results = NULL;
    Py_ssize_t wanted_count = wanted == Py_None ? (Py_ssize_t)e->output_count : PyTuple_Size(wanted);
    if (!has_run(e))
        e->may_bind = binding_is_free(self);
    if (hold_inputs(self, args[0]))
        results = self->cache_count && e == self->entries ? run_with_caches(self, wanted, wanted_count)
                                                          : run_held(self, NULL, wanted, wanted_count);
    if (!has_run(e) && self->session) /* only now are all its partitions there to see */
        e->may_bind = binding_is_free(self);
    if (results)
        e->ran_in = process_generation;
    unbind_all(self);
    for (uint32_t i = 0; i < e->input_count + e->output_count; i++)
        let_go(&e->inputs[i]);
    session_leave(self, NULL);
    log_records(NULL);
    return results;
}
