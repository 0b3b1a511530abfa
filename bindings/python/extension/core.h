/* tenon._core: libtenon for Python, on the limited API. _core.pyi describes what it exports. */
#ifndef TENON_PYTHON_CORE_H
#define TENON_PYTHON_CORE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>
#include <stdlib.h>
#include <tenon/inspect.h>

/* What the package gives to setup(), once. The extension knows NumPy only through these. */
extern struct package {
    PyObject *make_error;
    PyObject *log;
    PyObject *array_type;
    PyObject *empty;
    PyObject *dtypes[TENON_TYPE_COUNT];
    PyObject *dtype_name; /* the text "dtype" */
} package;

/* Starts at 1, and is one more in the child of a fork(). */
extern unsigned process_generation;

extern PyTypeObject *runtime_type, *model_type;
extern PyType_Spec runtime_spec, model_spec, session_spec;

typedef struct runtime_object {
    PyObject head;
    tenon_runtime *runtime;
} runtime_object;

typedef struct model_object {
    PyObject head;
    tenon_model *model;
    tenon_runtime *runtime; /* which the model keeps alive */
} model_object;

/* failures.c */

/* Keeps records for the thread that they came on, and so needs no interpreter lock. */
extern const tenon_hook keeping_hook;
/* Logs what this thread's hook has kept, but for `raised`, which may be NULL. */
void log_records(const tenon_failure *raised);
/* Follows a call into libtenon: logs its records, and raises its failure. Returns whether it had none. */
bool succeeded(tenon_status status, const tenon_failure *why);
/* Raises tenon.ArgumentError, and returns false. The format is PyUnicode_FromFormat()'s. */
bool refuse(const char *format, ...);

/* values.c. An object is a new reference, or NULL with an exception. */

PyObject *text_object(const char *text);
/* A tuple with None for each free dimension; None if the rank is unknown. */
PyObject *shape_object(const tenon_shape *shape);
PyObject *dim_names_object(const tenon_shape *shape, const char *const *names);
/* (scales, zero points, axis) with the arrays as bytes, or None. */
PyObject *quant_object(const tenon_quant *quant);
/* Takes over the item, which may be NULL. On failure it releases the list and sets it to NULL. */
void append_or_clear(PyObject **list, PyObject *item);
/* The texts of a tuple of bytes, which must outlive them. The caller frees the array with PyMem_Free(). */
const char **borrow_texts(PyObject *tuple);
bool read_shape(PyObject *sequence, tenon_shape *shape);
/* For "O&": borrows a `const char *` from bytes, and leaves it as it is for None. */
int optional_text(PyObject *bytes, void *text);
/* The last step of a type's tp_dealloc. */
void free_object(PyObject *self);

/* caches.c. A NULL cache leaves a port or a shape as it is. */

/* For the first entry point; NULL if the port is no cache's. */
const tenon_kv_cache *cache_of_port(const tenon_model *model, bool is_input, uint32_t index);
/* Only the names of its dimensions change. */
tenon_port port_as_in_file(const tenon_kv_cache *cache, tenon_port port);
tenon_shape shape_as_in_file(const tenon_kv_cache *cache, const tenon_shape *shape);

/* declarations.c */

typedef struct declaration_list {
    struct kept_declaration *first, *last;
    bool is_incomplete;
} declaration_list;

/* Copies a declaration to a list, without the interpreter lock. */
tenon_declaration_fn keep_declaration;
/* Moves them to a Python list. */
bool hand_over_declarations(declaration_list *kept, PyObject *list);

/* interrupt.c: Ctrl-C cancels the main thread's run. */

bool interrupt_setup(void);
void interrupt_after_fork(void);
/* Needs the interpreter lock. Returns false on other threads, and then interrupt_disarm() must not follow.
 * The caller keeps `next_check` for each entry point, from 0. */
bool interrupt_arm(tenon_session *session, int64_t *next_check);
/* Returns whether the signal came. */
bool interrupt_disarm(void);

#endif
