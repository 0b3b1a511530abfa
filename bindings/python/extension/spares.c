/* The memory of very large outputs. malloc() maps such a block afresh each time, and the kernel then clears
 * every page. So their arrays are views of blocks that the port keeps, and a block that the program no longer
 * refers to serves the next call. */
#include "bindings/python/extension/session.h"

enum { LEAST_SPARE_BYTES = 32 << 20 }; /* below this, glibc learns to reuse its heap */

void spares_drop(port_state *port)
{
    for (size_t i = 0; i < SPARE_COUNT; i++)
        Py_CLEAR(port->spares[i]);
}

static bool can_serve(PyObject *block, size_t bytes)
{
    Py_buffer view;
    if (PyObject_GetBuffer(block, &view, PyBUF_WRITABLE) != 0) {
        PyErr_Clear();
        return false;
    }
    bool fits = (size_t)view.len >= bytes && (size_t)view.len / 2 < bytes;
    PyBuffer_Release(&view);
    return fits;
}

/* Leaves it first among the spares, and drops any other that is free. Every view refers to its block, however
 * it was derived. */
static PyObject *choose_block(port_state *port, size_t bytes)
{
    PyObject *chosen = NULL, *in_use = NULL;
    for (size_t i = 0; i < SPARE_COUNT; i++) {
        PyObject *block = port->spares[i];
        port->spares[i] = NULL;
        if (!block)
            continue;
        if (Py_REFCNT(block) > 1 && !in_use)
            in_use = block;
        else if (Py_REFCNT(block) == 1 && !chosen && can_serve(block, bytes))
            chosen = block;
        else
            Py_DECREF(block);
    }
    port->spares[1] = in_use;
    return port->spares[0] = chosen ? chosen
                                    : PyObject_CallFunction(package.empty, "KO", (unsigned long long)bytes,
                                                            package.dtypes[TENON_TYPE_UINT8]);
}

PyObject *new_output_array(port_state *port)
{
    PyObject *dtype = package.dtypes[port->tensor->type];
    size_t bytes = tenon_shape_elements(&port->shape) * tenon_type_bytes(port->tensor->type);
    if (bytes < LEAST_SPARE_BYTES) {
        spares_drop(port);
        return PyObject_CallFunctionObjArgs(package.empty, port->shape_tuple, dtype, NULL);
    }
    PyObject *block = choose_block(port, bytes);
    return block ? PyObject_CallFunctionObjArgs(package.array_type, port->shape_tuple, dtype, block, NULL)
                 : NULL;
}
