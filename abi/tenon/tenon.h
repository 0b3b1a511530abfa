/* The application API of libtenon.
 *
 * Runtimes, models, sessions and buffers are reference-counted, and each keeps what it was made from alive,
 * so they can be released in any order. A release accepts NULL; the last one tears the object down, and
 * returns the first failure that it met on the way. Every failure goes to the hooks, and to `why` unless that
 * is NULL. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/plugin.h>

TENON_BEGIN_DECLS

typedef struct tenon_runtime tenon_runtime; /* thread-safe */
typedef struct tenon_model tenon_model;     /* thread-safe */
typedef struct tenon_session tenon_session; /* one thread at a time, but for tenon_session_cancel() */
typedef struct tenon_buffer tenon_buffer;

TENON_EXPORT const char *tenon_version(void);
TENON_EXPORT const char *tenon_status_name(tenon_status status);
TENON_EXPORT const char *tenon_phase_name(tenon_phase phase);

/* Runtime */

/* A plugin that is linked into the program. It is always loaded, and configured under `name`. */
typedef struct tenon_builtin {
    const char *name;
    tenon_plugin_entry_fn *entry;
} tenon_builtin;

typedef struct tenon_runtime_options {
    uint32_t size;
    uint32_t override_count;
    uint32_t hook_count;
    uint32_t builtin_count;
    /* Read in place of the installed default. NULL: $TENON_DEFAULTS, if set. "": no file. */
    const char *defaults_file;
    /* A file or a folder to read in place of the system's. NULL: $TENON_CONFIG, if set. "": no file. */
    const char *config_file;
    const char *const *overrides; /* applied last: "runtime.KEY=VALUE" or "PLUGIN.KEY=VALUE" */
    const tenon_hook *hooks;      /* hear everything, from the configuration to the end of teardown */
    const tenon_builtin *builtins;
    /* Revision 1. Files or folders to read next, before the overrides. NULL ends the list. */
    const char *const *more_config_files;
} tenon_runtime_options;

/* Fails on a mistake in the configuration. A plugin that does not load is reported and left out.
 * `options` may be NULL. */
TENON_EXPORT tenon_status tenon_runtime_create(const tenon_runtime_options *options, tenon_runtime **runtime,
                                               tenon_failure *why);
TENON_EXPORT void tenon_runtime_retain(tenon_runtime *runtime);
TENON_EXPORT tenon_status tenon_runtime_release(tenon_runtime *runtime, tenon_failure *why);

/* Register before loading the models that use it. It is destroyed with the runtime at the latest. */
TENON_EXPORT tenon_status tenon_allocator_register(tenon_runtime *runtime, const tenon_allocator *allocator,
                                                   tenon_failure *why);
TENON_EXPORT tenon_status tenon_allocator_unregister(tenon_runtime *runtime, const char *name,
                                                     tenon_failure *why);

/* Model. It needs its source only while it loads. It is compiled then, unless it has free dimensions and a
 * backend that needs to know them. */

enum {
    /* After the passes, every computed tensor becomes a further output, named as the tensor. For debugging.
     */
    TENON_MODEL_EXPOSE_TENSORS = 1,
    TENON_MODEL_NO_PASSES = 2,
};

/* Give one of path, name and data. */
typedef struct tenon_model_options {
    uint32_t size;
    uint32_t flags;
    const char *path;
    const char *name; /* of a model in the configuration */
    const void *data; /* may be freed when the load returns */
    size_t bytes;
    /* Revision 1. "KEY=VALUE", for this model alone: any key of a model's section but `path`. */
    const char *const *overrides;
    uint32_t override_count;
    /* Hears what the file declares, before it is imported, and so even if it is then refused. It must not
     * call this API. */
    tenon_declaration_fn *declared;
    void *declared_self;
    /* Hears how long work is going, on the thread that does it: during the load, and whenever a session has
     * the model compiled or tuned. So `progress_self` must outlive the model. It must not call this API. */
    tenon_progress_fn *progress;
    void *progress_self;
} tenon_model_options;

TENON_EXPORT tenon_status tenon_model_load(tenon_runtime *runtime, const tenon_model_options *options,
                                           tenon_model **model, tenon_failure *why);
TENON_EXPORT tenon_status tenon_model_load_file(tenon_runtime *runtime, const char *path, tenon_model **model,
                                                tenon_failure *why);
TENON_EXPORT void tenon_model_retain(tenon_model *model);
TENON_EXPORT tenon_status tenon_model_release(tenon_model *model, tenon_failure *why);
/* The first entry point. Its inputs and outputs give names, types, quantisation and shapes, with
 * TENON_UNKNOWN for free dimensions. */
TENON_EXPORT const tenon_graph *tenon_model_graph(const tenon_model *model);
/* TFLite's signatures and ExecuTorch's methods. NULL after the last. One that cannot run may lack ports, and
 * tenon_session_select() says why. */
TENON_EXPORT const tenon_graph *tenon_model_entry(const tenon_model *model, uint32_t index);
/* What a search for an entry point or a port gives if there is no such name. */
#define TENON_NONE UINT32_MAX
TENON_EXPORT uint32_t tenon_model_find_entry(const tenon_model *model, const char *name);
/* What the file says about itself. NULL after the last item, or if there is no such name. */
TENON_EXPORT const tenon_metadata *tenon_model_metadata(const tenon_model *model, uint32_t index);
TENON_EXPORT const tenon_metadata *tenon_model_find_metadata(const tenon_model *model, const char *name);

/* A decoder's cache of keys or values: an input with the past, and the output that adds the new tokens to it.
 * The `time_first` setting finds these among the first entry point's ports. */
typedef struct tenon_kv_cache {
    uint32_t size;
    uint32_t input;
    uint32_t output;
    uint32_t axis; /* of time, in the file. Both ports now have it first, and the others in their order */
} tenon_kv_cache;

/* NULL after the last. There are none without `time_first`. */
TENON_EXPORT const tenon_kv_cache *tenon_model_kv_cache(const tenon_model *model, uint32_t index);

/* Ports, for programs that would rather not look inside a graph. Past the last index they give NULL. */

TENON_EXPORT const char *tenon_graph_name(const tenon_graph *graph);
TENON_EXPORT uint32_t tenon_graph_input_count(const tenon_graph *graph);
TENON_EXPORT uint32_t tenon_graph_output_count(const tenon_graph *graph);
TENON_EXPORT const tenon_port *tenon_graph_input(const tenon_graph *graph, uint32_t index);
TENON_EXPORT const tenon_port *tenon_graph_output(const tenon_graph *graph, uint32_t index);
TENON_EXPORT uint32_t tenon_graph_find_input(const tenon_graph *graph, const char *name);
TENON_EXPORT uint32_t tenon_graph_find_output(const tenon_graph *graph, const char *name);
TENON_EXPORT const char *tenon_port_name(const tenon_port *port);
TENON_EXPORT tenon_type tenon_port_type(const tenon_port *port);
TENON_EXPORT const tenon_shape *tenon_port_shape(const tenon_port *port);
TENON_EXPORT const tenon_quant *tenon_port_quant(const tenon_port *port);

/* Session. It takes inputs of any shapes that fit the model, and its memory grows to the largest. */

/* `shapes` has one for each input, or is NULL for the model's own, with 1 for a free first dimension. An
 * input with another free dimension then has no shape until it is given one. */
TENON_EXPORT tenon_status tenon_session_create(tenon_model *model, const tenon_shape *shapes,
                                               tenon_session **session, tenon_failure *why);
TENON_EXPORT void tenon_session_retain(tenon_session *session);
TENON_EXPORT tenon_status tenon_session_release(tenon_session *session, tenon_failure *why);
/* From now on, ports and runs are this entry point's. Each keeps its ports, and all share the state. */
TENON_EXPORT tenon_status tenon_session_select(tenon_session *session, uint32_t entry, tenon_failure *why);
/* The graph as it runs, with every shape known. It has only ports if the model has control flow or shapes
 * that follow from data, and from a change of shapes until the next run. It is valid until such a change or
 * run. */
TENON_EXPORT const tenon_graph *tenon_session_graph(const tenon_session *session);

/* Where to write an input, which runs leave unchanged, and read an output. NULL if there is no such index, or
 * no shape yet. A port moves only when it grows, is tied, is bound, or the session is trimmed. */
TENON_EXPORT void *tenon_session_input(tenon_session *session, uint32_t index);
TENON_EXPORT const void *tenon_session_output(const tenon_session *session, uint32_t index);
/* The shape that a port has now; an output's is that of the last run or reshape. NULL if there is no such
 * index. */
TENON_EXPORT const tenon_shape *tenon_session_input_shape(const tenon_session *session, uint32_t index);
TENON_EXPORT const tenon_shape *tenon_session_output_shape(const tenon_session *session, uint32_t index);
/* Copies into an input, after checking the type and that the shape fits. */
TENON_EXPORT tenon_status tenon_session_set_input(tenon_session *session, uint32_t index, tenon_type type,
                                                  const tenon_shape *shape, const void *data,
                                                  tenon_failure *why);
/* Gives an input a shape without a copy, and binds it as tenon_session_bind_input() does. With a NULL buffer
 * and a new shape, it holds zeros. */
TENON_EXPORT tenon_status tenon_session_set_input_shape(tenon_session *session, uint32_t index,
                                                        const tenon_shape *shape, tenon_buffer *buffer,
                                                        tenon_failure *why);
/* Does now what the next run would do about new shapes, and so gives the outputs theirs. It does nothing if
 * they take a run to find. */
TENON_EXPORT tenon_status tenon_session_reshape(tenon_session *session, tenon_failure *why);
/* Gives back the memory that changing shapes have taken, but for the ports' present values. */
TENON_EXPORT tenon_status tenon_session_trim(tenon_session *session, tenon_failure *why);
/* After each successful run, the output becomes the input, with its shape. The two trade memory, so setting
 * that input overwrites the output, and neither can be bound. TENON_NONE as the output unties the input.
 * The ports of a tenon_kv_cache share one buffer where the backend appends. */
TENON_EXPORT tenon_status tenon_session_tie(tenon_session *session, uint32_t output, uint32_t input,
                                            tenon_failure *why);
/* Whether the backend that had this cache in the last run or reshape can append to it in place. `cache` is an
 * index for tenon_model_kv_cache(). */
TENON_EXPORT bool tenon_session_appends(const tenon_session *session, uint32_t cache);
/* Makes random operators repeat themselves. Otherwise each session has another seed. */
TENON_EXPORT void tenon_session_set_seed(tenon_session *session, uint64_t seed);

/* A failed run leaves the state as it was, the outputs undefined, and the session usable. */
TENON_EXPORT tenon_status tenon_session_run(tenon_session *session, tenon_failure *why);
/* Gives the model's state, such as LSTM cells, its first value, and each tied input zeros of the shape that
 * the application last gave it. */
TENON_EXPORT void tenon_session_reset(tenon_session *session);
/* Gives a session the state of another, which is not running: of the same model, or of its file loaded again.
 * Tied inputs are left as they are. If the states differ in shape, it fails and changes nothing. */
TENON_EXPORT tenon_status tenon_session_copy_state(tenon_session *session, const tenon_session *from,
                                                   tenon_failure *why);
/* From any thread or a signal handler: the run under way fails at its next poll. A run that starts afterwards
 * is not affected. */
TENON_EXPORT void tenon_session_cancel(tenon_session *session);
/* Each later run that takes longer fails, at its next poll or at its end. 0: never. */
TENON_EXPORT void tenon_session_set_deadline(tenon_session *session, uint64_t nanoseconds);

/* Buffers */

/* `allocator` names a host-visible one; NULL is the heap. */
TENON_EXPORT tenon_status tenon_buffer_allocate(tenon_runtime *runtime, const char *allocator, size_t bytes,
                                                tenon_buffer **buffer, tenon_failure *why);
/* The memory must outlive the buffer and the sessions that it is bound to. */
TENON_EXPORT tenon_status tenon_buffer_wrap(tenon_runtime *runtime, void *data, size_t bytes,
                                            tenon_buffer **buffer, tenon_failure *why);
/* Maps the first `bytes` of a dma-buf or other shared memory. The descriptor is duplicated. */
TENON_EXPORT tenon_status tenon_buffer_import(tenon_runtime *runtime, int fd, size_t bytes,
                                              tenon_buffer **buffer, tenon_failure *why);
TENON_EXPORT void *tenon_buffer_data(const tenon_buffer *buffer);
TENON_EXPORT size_t tenon_buffer_bytes(const tenon_buffer *buffer);
TENON_EXPORT void tenon_buffer_retain(tenon_buffer *buffer);
TENON_EXPORT tenon_status tenon_buffer_release(tenon_buffer *buffer, tenon_failure *why);

/* Runs then use the buffer in place, and the session keeps it alive. It must be aligned for the tensor's
 * type, and an output's must overlap no other; a run fails if that outgrows it. NULL goes back to the
 * session's own memory.
 * A tenon_kv_cache's output may start where its input does. A run then leaves the input's bytes as they are,
 * or fails: with TENON_ERROR_UNSUPPORTED if the backend cannot append, with TENON_ERROR_DATA if it would have
 * to change them. */
TENON_EXPORT tenon_status tenon_session_bind_input(tenon_session *session, uint32_t index,
                                                   tenon_buffer *buffer, tenon_failure *why);
TENON_EXPORT tenon_status tenon_session_bind_output(tenon_session *session, uint32_t index,
                                                    tenon_buffer *buffer, tenon_failure *why);
/* A new reference to the memory that holds an output, which stays readable after the session is released. */
TENON_EXPORT tenon_status tenon_session_output_buffer(tenon_session *session, uint32_t index,
                                                      tenon_buffer **buffer, tenon_failure *why);

TENON_END_DECLS

#endif
