/* A session, with what its calls keep about each port. The interpreter lock guards all of it. */
#ifndef TENON_PYTHON_SESSION_H
#define TENON_PYTHON_SESSION_H

#include "bindings/python/extension/core.h"

enum { SPARE_COUNT = 2 }; /* a loop still holds one result while it asks for the next */

typedef struct port_state {
    const tenon_tensor *tensor;
    const tenon_kv_cache *cache; /* or NULL */
    PyObject *name;
    /* The array of the call under way, and its memory. */
    PyObject *array;
    Py_buffer view;
    bool is_bound;
    bool is_returned;
    bool is_shown;     /* a present's array has the file's axes */
    uint32_t tied_to;  /* the port at the other end, or TENON_NONE */
    tenon_shape shape; /* of an input's array, or of an output's `shape_tuple` */
    PyObject *shape_tuple;
    PyObject *spares[SPARE_COUNT]; /* of an output; the latest first */
} port_state;

typedef struct entry_state {
    uint32_t input_count;
    uint32_t output_count;
    port_state *inputs; /* the outputs follow in the same block */
    port_state *outputs;
    int64_t next_signal_check;
    unsigned ran_in;         /* the process_generation of its last good run, or 0 */
    bool may_bind;           /* see binding_is_free() */
    bool may_foresee_shapes; /* some outputs' shapes vary, and may be known before a run */
} entry_state;

typedef struct session_object {
    PyObject head;
    tenon_session *session; /* NULL once it has had to be given up */
    tenon_model *model;     /* the session keeps these two alive */
    tenon_runtime *runtime;
    PyObject *convert;
    uint32_t entry_count;
    entry_state *entries;
    entry_state *selected;
    bool is_busy;
    tenon_status failure; /* of the last reshape or run in a call */
    uint32_t cache_count;
    struct store *store;   /* that the caches' ports stay bound to between calls, or NULL */
    int32_t refused_batch; /* for which the backend would not append, or 0 */
} session_object;

/* Takes the session for one call, or raises if another has it. */
bool session_enter(session_object *self);
/* Gives it back, and returns `result`. */
PyObject *session_leave(session_object *self, PyObject *result);

/* run.c */
PyObject *session_run(PyObject *object, PyObject *const *args, Py_ssize_t count);
/* If a port cannot be unbound, the session is given up. */
void unbind_all(session_object *self);

/* spares.c */

/* An array of the port's `shape`, with any values. */
PyObject *new_output_array(port_state *port);
void spares_drop(port_state *port);

/* caches.c */

/* From the file's axes to Tenon's. Raises if it does not fit the past. */
bool turn_shape(const port_state *port, tenon_shape *shape);
PyObject *turn_array(const tenon_kv_cache *cache, PyObject *array, bool to_file);
/* A reference to a store that has the pasts of this call, and that is marked busy; or NULL, with no
 * exception. */
struct store *caches_choose_store(const session_object *self);
bool caches_bind(session_object *self, struct store *s);
/* Also unbinds the other ports, and so may give the session up. */
void caches_unbind(session_object *self);
/* After a run in a store: gives the presents their arrays, unless they have to be copied. */
bool caches_show(const session_object *self);

/* inspect.c */

/* Whether the selected entry point's backends take another address for a port at no cost. For one that has
 * to be told, or that compiles for each shape, a copy into the session's own memory is cheaper. */
bool binding_is_free(const session_object *self);
PyObject *session_nodes(PyObject *object, PyObject *unused);
PyObject *session_notes(PyObject *object, PyObject *unused);
PyObject *session_timings(PyObject *object, PyObject *unused);
PyObject *session_memory(PyObject *object, PyObject *unused);

#endif
