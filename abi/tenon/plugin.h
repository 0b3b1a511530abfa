/* The plugin ABI. A plugin is a shared object that exports tenon_plugin_entry() and reaches the core only
 * through the host table in each call. Applications use this header for allocators and hooks. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <stdarg.h>
#include <tenon/graph.h>

TENON_BEGIN_DECLS

#define TENON_ABI_VERSION 1
#define TENON_ABI_REVISION 1  /* rises with each release that adds members; release 1.0 does not define it */
#define TENON_ALIGNMENT 64    /* of every block, arena offset and piece of scratch */
#define TENON_MAX_NESTING 32  /* of bodies */
#define TENON_SMALL_BYTES 512 /* a constant up to this size still has its data in `reshape` */

typedef struct tenon_host tenon_host;

/* One call from the core into a plugin, valid until that returns, and for one thread at a time.
 * A callback that fails returns the status of tenon_fail() or of the host function that failed; the core then
 * sends the last cause so recorded to the hooks, once. */
typedef struct tenon_call {
    uint32_t size;
    tenon_phase phase;
    const tenon_host *host;
    /* Only to tell models and sessions apart while they live. NULL if the call is for none. */
    const void *model;
    const void *session; /* each segment of a session, and each plan for it, counts as one */
} tenon_call;

/* Options */

typedef enum tenon_option_type {
    TENON_OPTION_TEXT,
    TENON_OPTION_BOOL,     /* number is 0 or 1 */
    TENON_OPTION_INT,      /* between least and most */
    TENON_OPTION_CHOICE,   /* one of choices; number is its index */
    TENON_OPTION_LIST,     /* items; each one of choices, if those are given */
    TENON_OPTION_PATH,     /* text, made relative to the file that holds it; empty stays empty */
    TENON_OPTION_BYTES,    /* such as 64MiB */
    TENON_OPTION_DURATION, /* such as 2s; number is nanoseconds */
    TENON_OPTION_LIBRARY,  /* like a path if it holds a slash; else left for the dynamic linker */
} tenon_option_type;

typedef struct tenon_option {
    uint32_t size;
    tenon_option_type type;
    const char *name;          /* "*.KEY" declares a family: LABEL.KEY, for any label */
    const char *default_value; /* spelled as in a file */
    const char *help;
    const char *choices; /* separated by spaces */
    int64_t least;
    int64_t most;
} tenon_option;

typedef struct tenon_value {
    uint32_t size;
    uint32_t item_count;
    int64_t number;
    const char *text;         /* never NULL */
    const char *const *items; /* of a list: item_count of them */
    const char *origin;       /* "FILE:LINE", "override" or "default", for messages; never NULL */
    const char *label;        /* of a family's member, else "" */
    const struct tenon_value *const *members; /* of a family: one for each label that sets the key */
    uint32_t member_count;
} tenon_value;

/* Memory */

typedef struct tenon_block {
    uint32_t size;
    int32_t fd;        /* a dma-buf or shared memory that holds the block from its start, or -1 */
    const void *owner; /* the `self` of its allocator; NULL for memory that the application bound */
    uint64_t handle;   /* the allocator's own name for it */
    void *data;        /* where the host can reach it, or NULL */
    size_t bytes;
} tenon_block;

typedef struct tenon_span {
    const tenon_block *block;
    size_t offset;
    size_t bytes;
} tenon_span;

enum {
    TENON_ALLOCATOR_HOST_VISIBLE = 1, /* every block has `data`, coherent between backend calls */
    /* Revision 1. Its blocks are ordinary memory, so a mapping of the cache on disk can stand in for one. */
    TENON_ALLOCATOR_PLAIN = 2,
};

/* Its functions may be called from several threads at once. */
typedef struct tenon_allocator {
    uint32_t size;
    uint32_t flags;
    const char *name; /* a plugin's is registered as PLUGIN.NAME, and PLUGIN alone names its first */
    void *self;
    /* Fills in handle, data and fd for block->bytes (never 0) bytes. Required. */
    tenon_status (*allocate)(void *self, tenon_call *call, tenon_block *block);
    tenon_status (*free)(void *self, tenon_call *call, const tenon_block *block); /* required */
    /* The last call: after it is unregistered, its last block is freed and its plugin's backend is gone. */
    tenon_status (*destroy)(void *self, tenon_call *call);
} tenon_allocator;

/* For the memory planner: `bytes` are needed from step `first` through step `last`. */
typedef struct tenon_lifetime {
    size_t bytes;
    uint32_t first;
    uint32_t last;
    size_t offset; /* the result */
} tenon_lifetime;

/* Debug-fail hooks */

typedef struct tenon_source {
    uint32_t size;
    const void *data; /* read-only; may be unaligned */
    size_t bytes;
    const char *path; /* NULL if loaded from memory */
} tenon_source;

/* A hook's own note on a model, such as its hash. */
typedef struct tenon_mark {
    uint8_t bytes[64];
} tenon_mark;

struct tenon_runtime;
struct tenon_setting_info; /* these two are in inspect.h */
struct tenon_plugin_info;

/* What was at hand when something failed. Each pointer but `version` may be NULL. */
typedef struct tenon_scene {
    uint32_t size;
    uint32_t model_flags;
    const char *version; /* Tenon's */
    /* With a runtime, these work as tenon_runtime_setting() and tenon_runtime_plugin() do. */
    const struct tenon_runtime *runtime;
    const struct tenon_setting_info *(*setting)(const struct tenon_runtime *runtime, uint32_t index);
    const struct tenon_plugin_info *(*plugin)(const struct tenon_runtime *runtime, uint32_t index);
    const char *model_path;
    const char *model_name; /* in the configuration, if it was loaded by that */
    const tenon_mark *mark; /* what the hook that hears this made of the model's bytes */
    const tenon_graph *graph;
    const tenon_node *node;
    const tenon_shape *shapes; /* that a session is given, one for each of the graph's inputs */
    const tenon_span *inputs;  /* of a failed run, likewise */
    uint64_t deadline_ns;      /* of a session's runs, or 0 */
    /* Revision 1. */
    uint64_t seed;                      /* for tenon_session_set_seed(), to repeat a failed run */
    const char *const *model_overrides; /* as tenon_model_options gave them */
    uint32_t model_override_count;
} tenon_scene;

typedef struct tenon_hook {
    uint32_t size;
    void *self;
    /* Called for one record at a time, on the thread that failed. It must not call the application API. */
    void (*hear)(void *self, const tenon_failure *failure, const tenon_scene *scene);
    /* Once for each model, before it is imported, on any thread. The mark comes zeroed. */
    void (*mark_source)(void *self, const tenon_source *source, tenon_mark *mark);
} tenon_hook;

/* Building and editing graphs */

enum {
    /* `data` lies in the source, or in a file from map_file(), and is not copied. */
    TENON_TENSOR_BORROWED = 1,
};

typedef struct tenon_tensor_spec {
    uint32_t size;
    uint32_t flags;
    tenon_tensor_kind kind;
    /* For a computed tensor, TENON_TYPE_UNKNOWN leaves type and quantisation to its node's rule. */
    tenon_type type;
    /* A computed tensor's comes from its node's rule; only the outputs of a custom node keep this one, and
     * those of an `if` or a `while` what their bodies leave unknown. */
    tenon_shape shape;
    int32_t source_index;
    tenon_quant quant; /* copied; zero_points may be NULL for zeros */
    const char *name;  /* copied; a suffix makes it unique, and NULL gets a made-up one */
    const void *data;  /* of a constant or state */
    size_t bytes;      /* at `data`; must fit the shape */
} tenon_tensor_spec;

typedef struct tenon_node_spec {
    uint32_t size;
    tenon_op op;
    int32_t source_index;
    uint32_t input_count;
    uint32_t output_count;
    uint32_t attr_count;
    const char *name; /* everything here is copied */
    const char *source_op;
    const tenon_tensor *const *inputs;
    const tenon_tensor *const *outputs; /* computed tensors that have no producer */
    const tenon_attr *attrs;
    const tenon_node *before; /* NULL appends */
} tenon_node_spec;

/* Importers, passes and the evaluator. Different models may be loading on different threads at once. */

typedef enum tenon_declaration_kind {
    TENON_DECLARED_INPUT,
    TENON_DECLARED_OUTPUT,
    TENON_DECLARED_TENSOR,   /* any other that the file numbers, in an entry point's outermost graph */
    TENON_DECLARED_OPERATOR, /* once for each use, in bodies too; it has only an entry and a name */
} tenon_declaration_kind;

/* What a file says of one of its parts, whether or not Tenon can run it. No text is NULL but a dimension's
 * name, and none outlives the call that it is given to. */
typedef struct tenon_declaration {
    uint32_t size;
    tenon_declaration_kind kind;
    tenon_type type;         /* TENON_TYPE_UNKNOWN if Tenon has none for it */
    int32_t source_index;    /* of the tensor, or -1 */
    const char *entry;       /* as tenon_graph names it */
    const char *name;        /* a port's is the one that the graph gives it */
    const char *tensor_name; /* which may differ from its port's */
    const char *type_name;   /* as tenon_type_name() gives it, or such as "string" or "sequence of int64" */
    tenon_shape shape;       /* with TENON_UNKNOWN where the file leaves it free */
    tenon_shape stored; /* the same, but with the sizes that the file stores for free dimensions, if any */
    const char *dim_names[TENON_MAX_RANK];
    tenon_quant quant;
    bool is_state; /* it keeps its value from run to run */
} tenon_declaration;

typedef void tenon_declaration_fn(void *self, const tenon_declaration *declaration);

typedef struct tenon_importer {
    uint32_t size;
    const char *format; /* such as "TensorFlow Lite" */
    void *self;
    /* 0: not this format. Otherwise the highest wins: 100 for a magic number, less for a guess. Required. */
    int (*probe)(void *self, const tenon_source *source);
    tenon_status (*import)(void *self, tenon_call *call, const tenon_source *source,
                           const tenon_graph *graph);
    /* The name of the index-th operator of the format that it reads, or NULL after the last. */
    const char *(*operator_name)(void *self, uint32_t index);
    /* Revision 1. As `operator_name`, for the operators that the format has and it refuses. */
    const char *(*missing_operator_name)(void *self, uint32_t index);
    /* Before `import`, if the application asks: tells what the file declares, with each entry point's ports
     * in their order. It edits no graph, and fails only for a damaged file or a lack of memory. */
    tenon_status (*declare)(void *self, tenon_call *call, const tenon_source *source,
                            tenon_declaration_fn *each, void *listener);
} tenon_importer;

typedef enum tenon_stage {
    /* Once for each entry point and body of a model. Dimensions may be unknown. Weights are rewritten here,
     * since a constant made later is new to the weight cache for each shape. */
    TENON_STAGE_MODEL,
    /* Once for each set of input shapes of a segment, with every shape known. Unless the model's shapes are
     * fixed, it may add no input and no state. */
    TENON_STAGE_SHAPES,
} tenon_stage;

enum {
    /* A graph is right without this pass. If all of TENON_STAGE_SHAPES are such, they are skipped where a
     * backend can reshape; otherwise the model is compiled for each set of shapes. */
    TENON_PASS_OPTIONAL = 1,
};

/* Passes run in the order of their registration. */
typedef struct tenon_pass {
    uint32_t size;
    tenon_stage stage;
    const char *name;
    void *self;
    tenon_status (*run)(void *self, tenon_call *call, const tenon_graph *graph); /* required */
    uint32_t flags; /* revision 1: TENON_PASS_* */
} tenon_pass;

/* Computes a node from constants, for fold(), and from the small values that decide shapes, whenever those
 * change. For such, it should not allocate. The first one registered is used. */
typedef struct tenon_evaluator {
    uint32_t size;
    void *self;
    /* The inputs' `data` is aligned. TENON_ERROR_UNSUPPORTED leaves the node as it is. */
    tenon_status (*evaluate)(void *self, tenon_call *call, const tenon_node *node, void *const *outputs);
} tenon_evaluator;

/* Backends */

/* Consecutive nodes for one backend. It and its graph outlive the executable, but for the constants' data.
 * Tensors that are neither inputs nor outputs here belong to the backend. */
typedef struct tenon_partition {
    uint32_t size;
    uint32_t node_count;
    uint32_t input_count;
    uint32_t output_count;
    const tenon_graph *graph;
    const tenon_node *const *nodes;
    const tenon_tensor *const *inputs; /* distinct; no constants or placeholders */
    const tenon_tensor *const *outputs;
    /* Revision 1, and only for a backend with `reshape`: ranks and dimensions may be unknown, and parameters
     * may be inputs. Otherwise every shape is known. */
    bool is_open;
} tenon_partition;

/* Where a session keeps a partition's inputs and outputs. All are host-visible, aligned at least for their
 * type, and no output overlaps anything else. A block may be any allocator's, or the application's. */
typedef struct tenon_bindings {
    uint32_t size;
    bool profile; /* report timings through time_nodes() */
    const tenon_span *inputs;
    const tenon_span *outputs;
} tenon_bindings;

enum {
    TENON_BACKEND_CUSTOM_ONLY = 1, /* takes only its own custom operators: passing it over is no fallback */
    /* Revision 1. The output of a `cache_update` may be bound where its cache starts, in two cases. With time
     * on axis 0, the backend then writes only past the cache's end, and fails with TENON_ERROR_DATA if the
     * rows lie before it. With time on another axis and an unchanged shape, it calls save_rows() before it
     * writes. */
    TENON_BACKEND_APPENDS = 2,
};

typedef enum tenon_health {
    TENON_HEALTH_INTACT,
    TENON_HEALTH_RESTARTED, /* it lost what it kept for the session: the core resets the session's state */
    TENON_HEALTH_RETIRED,   /* for good: the core moves the partition to a later backend, if the policy allows
                             */
} tenon_health;

/* Calls for different models and sessions may come from different threads at once. */
typedef struct tenon_backend {
    uint32_t size;
    uint32_t flags;
    void *self;
    /* TENON_OK takes the node; tenon_decline() says why not. Any other failure, such as an absent device, is
     * reported once and passes the backend over for this graph. Required. */
    tenon_status (*supports)(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node);
    /* Required. On failure it frees what it made, and the core drops the weights that it added. */
    tenon_status (*compile)(void *self, tenon_call *call, const tenon_partition *partition,
                            void **executable);
    tenon_status (*release_executable)(void *self, tenon_call *call, void *executable);
    /* Once for each session, and for a trial one right after `compile` if a later backend could take over. If
     * there is no such entry, the instance is the executable. */
    tenon_status (*prepare)(void *self, tenon_call *call, void *executable, void **instance);
    tenon_status (*release_instance)(void *self, tenon_call *call, void *instance);
    /* After prepare, and whenever the application binds another buffer. The bindings stay valid until then.
     */
    tenon_status (*bind)(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);
    /* Required. Leaves its inputs unchanged, and allocates nothing but scratch. */
    tenon_status (*execute)(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);
    /* Calls note() once for each device that it could use. */
    tenon_status (*list_devices)(void *self, tenon_call *call);
    /* Whether it takes this operator in some form; for the manual. */
    bool (*knows)(void *self, tenon_op op);
    /* After the last executable, and before the plugin's allocators are destroyed. A block from
     * allocate_block() that outlives this call is a leak. */
    tenon_status (*destroy)(void *self, tenon_call *call);
    /* TENON_OK if `infer` is to be asked about the custom operator of this name, else tenon_decline(). A
     * backend has both entries or neither. */
    tenon_status (*claims_custom)(void *self, tenon_call *call, const char *custom_name);
    /* Sets the type and shape of each output of a custom node, which come as the file has them. The inputs'
     * dimensions may be unknown, and then so may these. tenon_decline() leaves the node to the next backend.
     */
    tenon_status (*infer)(void *self, tenon_call *call, const tenon_node *node, tenon_type *types,
                          tenon_shape *shapes);
    /* No more `supports` or `compile` calls follow for this graph. It may have had none. */
    void (*end_graph)(void *self, tenon_call *call, const tenon_graph *graph);
    /* Before each run, for a backend that can lose its device: brings the instance back, or fails the run. A
     * retired one sets *health and fails with the cause. */
    tenon_status (*recover)(void *self, tenon_call *call, void *instance, tenon_health *health);
    /* Gives back one of a retired partition's constants, which the core has released. Needed to move it. */
    tenon_status (*restore_constant)(void *self, tenon_call *call, void *executable,
                                     const tenon_tensor *constant, void *data);
    /* Revision 1; needs `prepare`. A backend with this entry is compiled once for a model with free
     * dimensions, and `supports` is then asked about nodes whose shapes are unknown. One without it is
     * compiled for each set of shapes. It is never called for a partition that is not open, which such a
     * backend gets too.
     *
     * It fits an instance of an open partition to new shapes or parameters, and `bind` follows. `shaped` is
     * the session's copy of the partition, with the same ids, and every shape known. It stays as it is until
     * the next call. Parameters and constants up to TENON_SMALL_BYTES have their `data` during this call.
     * It calls need_scratch(), and should allocate only when it needs more than ever before. If it fails, it
     * is called again before any `execute`.
     *
     * It may tenon_decline() shapes. If a later backend could take over, those are then compiled on their
     * own, as for a backend without this entry, and so are shapes that fail with TENON_ERROR_MEMORY or
     * TENON_ERROR_LIMIT. */
    tenon_status (*reshape)(void *self, tenon_call *call, void *instance, const tenon_partition *shaped);
    /* Revision 1. Before `compile`, if a later backend could run the nodes: tenon_decline() leaves them to
     * that one, as too little work to be worth the transfer. That is no fallback. */
    tenon_status (*wants_partition)(void *self, tenon_call *call, const tenon_partition *partition);
} tenon_backend;

/* The cache on disk. All of this is revision 1. */

/* What an entry of a plugin's own is good for. No other plugin, and no other build of this one, finds it. */
typedef enum tenon_keep_scope {
    /* Every model and every setting, as for the results of tuning. The key names all that matters, such as
     * the device and its driver. */
    TENON_KEEP_FOR_PLUGIN,
    /* The partition that is being compiled, with its shapes, its constants and the settings, as for compiled
     * code. The key names only what else matters. */
    TENON_KEEP_FOR_PARTITION,
} tenon_keep_scope;

typedef struct tenon_piece {
    const void *data;
    size_t bytes;
} tenon_piece;

typedef struct tenon_digest {
    uint8_t bytes[32];
} tenon_digest;

/* Keeps entries in the folder that `runtime.cache` names. Two keys are equal if each of their pieces is. All
 * its functions are required, and may be called from several threads and processes at once. A failure is only
 * a warning, and tenon_decline() not even that. */
typedef struct tenon_store {
    uint32_t size;
    void *self;
    /* A hash of the pieces for which nobody can find a collision. */
    void (*digest)(void *self, const tenon_piece *pieces, uint32_t count, tenon_digest *digest);
    /* Opens a file whose first *bytes are the entry, exactly as it was kept. They must stay so while the file
     * is open or mapped. The core closes it. It declines if there is no such entry. */
    tenon_status (*find)(void *self, tenon_call *call, const tenon_piece *key, uint32_t key_count, int *fd,
                         size_t *bytes);
    /* Makes or replaces an entry. Each piece starts at the next multiple of TENON_ALIGNMENT. */
    tenon_status (*keep)(void *self, tenon_call *call, const tenon_piece *key, uint32_t key_count,
                         const tenon_piece *pieces, uint32_t count);
} tenon_store;

/* Hears that `done` of `total` parts of some work are done. `total` is 0 if that is not known. */
typedef void tenon_progress_fn(void *self, const char *what, uint64_t done, uint64_t total);

/* Plugins */

/* Valid until the plugin has closed. */
typedef struct tenon_setup {
    uint32_t size;
    uint32_t threads;   /* at least 1, the calling one included */
    bool exact;         /* integer results must equal the reference kernels', or the node is declined */
    int64_t timeout_ns; /* for one call to a device; 0: none is set */
    const char *name;   /* as configured */
    const tenon_value *const *values; /* one for each declared option */
    int64_t memory_limit;             /* revision 1; 0: none is set. Under one, hold nothing in reserve */
    const char *cache;                /* the folder of the cache on disk, or "" if there is none */
    bool tune; /* a backend may take long to time its alternatives while it compiles, and keep() the best */
} tenon_setup;

typedef struct tenon_plugin {
    uint32_t size;
    uint32_t abi_version;
    const char *name;    /* required */
    const char *version; /* required */
    const char *summary;
    const tenon_option *options; /* the first one's size is the array's stride */
    uint32_t option_count;
    /* Required. Registers what it offers. If it fails, the core calls `destroy` on what it had registered and
     * frees what it had allocated; `close` is not called. */
    tenon_status (*open)(tenon_call *call, const tenon_setup *setup, void **state);
    tenon_status (*close)(tenon_call *call, void *state); /* after all that it registered is destroyed */
    /* Revision 1. Once in the child of a fork(), before any other call there and with none running. Other
     * threads are gone, and may have held the plugin's locks. TENON_OK carries on, with all its objects.
     * After tenon_decline(), the child never calls the plugin again, and what needs it fails with that
     * reason. Without this entry, that is the fate of a plugin that has a backend or an allocator. */
    tenon_status (*after_fork)(tenon_call *call, void *state);
} tenon_plugin;

/* Has no side effects. Returns its descriptor for a version in the host's range or, having none, for any. */
typedef const tenon_plugin *tenon_plugin_entry_fn(uint32_t oldest_abi, uint32_t newest_abi);
TENON_EXPORT tenon_plugin_entry_fn tenon_plugin_entry;

/* Isolation */

/* A plugin that is configured with `isolation = process`, and the core's keys for it. */
typedef struct tenon_isolation {
    uint32_t size;
    const char *library;   /* as for dlopen() */
    const char *allocator; /* "" if not set */
    int64_t timeout_ns;    /* these two are 0 if not set */
    int64_t memory_limit;
} tenon_isolation;

/* Stands in for the dynamic linker. Both entries are required, and run as calls into the isolated plugin. */
typedef struct tenon_isolator {
    uint32_t size;
    void *self;
    /* Gives a descriptor that stands for the library's. Its `open` finds *state as it is set here. */
    tenon_status (*load)(void *self, tenon_call *call, const tenon_isolation *isolation,
                         const tenon_plugin **plugin, void **state);
    /* Follows each `load` that succeeded, whether or not the plugin opened. */
    tenon_status (*unload)(void *self, tenon_call *call, void *state);
} tenon_isolator;

/* A function here that fails has recorded the cause in the call; one that returns a pointer then gives NULL.
 */
struct tenon_host {
    uint32_t size;
    uint32_t abi_version;

    /* At any time, in a hook too. As the application's functions of these names. */
    const char *(*status_name)(tenon_status status);
    const char *(*phase_name)(tenon_phase phase);
    void (*format_tensor)(char *text, size_t capacity, tenon_type type, const tenon_shape *shape);
    void (*format_attrs)(char *text, size_t capacity, const tenon_node *node);

    /* In any call. tenon_fail(), tenon_report() and tenon_note() below wrap the first three. */
    void (*fail)(tenon_call *call, tenon_status status, const tenon_node *node, const char *format,
                 va_list args);
    /* Goes to the hooks at once: a warning, or a failure besides the one that the call returns. */
    void (*report)(tenon_call *call, tenon_severity severity, tenon_status status, const tenon_node *node,
                   const char *format, va_list args);
    /* A line for `tenon inspect` or `tenon plugins`. Ignored while preparing, running and tearing down. */
    void (*note)(tenon_call *call, const char *format, va_list args);
    /* A backend is about to use a stand-in that nobody asked for, such as a simulator. Applies the fallback
     * policy: fails under `deny`. While answering `supports` or compiling. */
    tenon_status (*fall_back)(tenon_call *call, const char *reason);
    /* Zeroed heap memory for count * bytes, aligned as by malloc and entered in the plugin's ledger. */
    void *(*alloc)(tenon_call *call, size_t count, size_t bytes);
    void (*free)(tenon_call *call, void *memory); /* accepts NULL */
    /* The same, but the core frees it when the call returns, if free() has not. */
    void *(*alloc_temporary)(tenon_call *call, size_t count, size_t bytes);
    /* A block in the plugin's ledger. Wherever an allocator is named, NULL means the one that the plugin's
     * `allocator` key names, else its own first, else "heap"; ".NAME" means its own of that name. */
    tenon_status (*allocate_block)(tenon_call *call, const char *allocator, size_t bytes,
                                   const tenon_block **block);
    tenon_status (*free_block)(tenon_call *call, const tenon_block *block); /* accepts NULL */
    /* Sets each offset so that items that live at the same time do not overlap, and gives the total. */
    tenon_status (*plan_memory)(tenon_call *call, tenon_lifetime *items, size_t count, size_t *total);

    /* While opening. Descriptors are copied, but not the texts in them. One backend for each plugin. */
    tenon_status (*register_importer)(tenon_call *call, const tenon_importer *importer);
    tenon_status (*register_pass)(tenon_call *call, const tenon_pass *pass);
    tenon_status (*register_evaluator)(tenon_call *call, const tenon_evaluator *evaluator);
    tenon_status (*register_backend)(tenon_call *call, const tenon_backend *backend);
    tenon_status (*register_hook)(tenon_call *call, const tenon_hook *hook);
    tenon_status (*register_isolator)(tenon_call *call,
                                      const tenon_isolator *isolator); /* the first is used */
    tenon_status (*register_allocator)(tenon_call *call, const tenon_allocator *allocator);
    /* In any call, and never needed. The allocator serves the blocks that it has until they are freed. */
    tenon_status (*unregister_allocator)(tenon_call *call, const char *name);

    /* While importing or in a pass. Once an edit has failed, later ones do nothing and the call fails with
     * that first cause, so a plugin needs to check a result only before it looks inside. */
    /* With `writable`, the constant or state gets uninitialised aligned bytes for the plugin to fill at once.
     */
    const tenon_tensor *(*add_tensor)(tenon_call *call, const tenon_tensor_spec *spec, void **writable);
    /* Checks the node against its operator's row and rule, and sets its outputs' types and shapes as far as
     * they are known. Parameters that can be folded are. */
    const tenon_node *(*add_node)(tenon_call *call, const tenon_node_spec *spec);
    /* dim_names may be NULL. The tensor is of kind INPUT. */
    tenon_status (*add_input)(tenon_call *call, const char *name, const tenon_tensor *tensor,
                              const char *const *dim_names);
    tenon_status (*add_output)(tenon_call *call, const char *name, const tenon_tensor *tensor);
    tenon_status (*add_update)(tenon_call *call, const tenon_tensor *state, const tenon_tensor *value);
    tenon_status (*add_metadata)(tenon_call *call, const char *name, const void *borrowed, size_t bytes);
    /* Names the source's node that is being read, for failures that name none. NULL for `source_op` ends
     * that. */
    void (*locate)(tenon_call *call, int32_t source_index, const char *source_op, const char *name);
    /* Whether one of the model's backends infers the outputs of the custom operator of this name. */
    bool (*claims_custom)(tenon_call *call, const char *custom_name);
    /* Reads a regular file inside the model's folder, such as external weights, to be borrowed from. Of it,
     * as of the source, only what constants borrow outlives the import. */
    tenon_status (*map_file)(tenon_call *call, const char *relative_path, const void **data, size_t *bytes);
    /* Its outputs are left without a producer: give them another, or take their users away. */
    tenon_status (*remove_node)(tenon_call *call, const tenon_node *node);
    /* Frees a constant's bytes now. Refuses a tensor that has a user or a producer. After each importer and
     * pass the core removes all such leftovers itself. */
    tenon_status (*remove_tensor)(tenon_call *call, const tenon_tensor *tensor);
    tenon_status (*rename_tensor)(tenon_call *call, const tenon_tensor *tensor, const char *name);
    /* In every node, graph output and state update. The core applies each node's rule again when the pass
     * ends. */
    tenon_status (*replace_uses)(tenon_call *call, const tenon_tensor *from, const tenon_tensor *to);
    /* If the tensor follows from constants and known shapes, makes it a constant in place, and so all that it
     * follows from, and removes their producers. Returns whether it is a constant now. What would
     * take too much work fails an import; in a pass it stays as it is. */
    bool (*fold)(tenon_call *call, const tenon_tensor *tensor);

    /* While compiling. */
    /* A block that the model keeps under `key` (bytes that name the constants by constant_id, and the layout)
     * for all its shapes and partitions on this backend. If *fresh, the backend fills it. */
    tenon_status (*weights)(tenon_call *call, const char *allocator, const void *key, size_t key_bytes,
                            size_t bytes, const tenon_block **block, bool *fresh);
    /* Optional: the backend will not read this node's constants again, so they may go before compile ends. */
    void (*constants_done)(tenon_call *call, const tenon_node *node);
    /* One execute call takes up to this much scratch, each piece rounded up to TENON_ALIGNMENT. Also while
     * reshaping. */
    void (*need_scratch)(tenon_call *call, size_t bytes);

    /* While preparing or reshaping. A block that the session keeps under `key` for all its partitions on this
     * backend. Asking for more than it has gives a new one, which then holds the key. */
    tenon_status (*session_memory)(tenon_call *call, const char *allocator, const char *key, size_t bytes,
                                   const tenon_block **block);

    /* While executing. Scratch comes from the plugin's default allocator and is rewound after the call. */
    tenon_status (*scratch)(tenon_call *call, size_t bytes, tenon_span *span);
    /* Fails once the run is cancelled or past its deadline, or the call is past the plugin's timeout. */
    tenon_status (*poll)(tenon_call *call);
    /* Charges the time to nodes first..first+count-1 of the partition, which ran as one. */
    void (*time_nodes)(tenon_call *call, uint32_t first, uint32_t count, uint64_t nanoseconds);

    /* All from here on is revision 1. A plugin that uses it checks in `open` that `size` reaches so far. */

    /* Optional: this part of a large constant will not be read again, so its pages may go.
     * While compiling; or while importing, if no other constant has or will have those bytes of the file. */
    void (*constant_part_done)(tenon_call *call, const tenon_tensor *constant, size_t offset, size_t bytes);

    /* While importing. The nodes, ports and updates that follow belong to a new entry point. The first is the
     * model's default. All of them may use the same constants and states. */
    tenon_status (*begin_entry)(tenon_call *call, const char *name);
    /* After a failure in an entry point but the first: keeps the cause for whoever selects that one, and lets
     * the import go on with the next. It fails if the cause was a lack of memory. */
    tenon_status (*abandon_entry)(tenon_call *call);
    /* The nodes and ports up to end_body() form a body, for an `if` or a `while` that the importer adds next.
     * They may use constants, states and the tensors of enclosing graphs, which the core then adds to that
     * node's inputs. So the importer gives it only the condition and a loop's first values, and declares as
     * the body's inputs only the carried values, with shapes that fit every turn. `name`, such as
     * "If_3/then", goes before the names of the body's nodes. */
    tenon_status (*begin_body)(tenon_call *call, const char *name);
    tenon_status (*end_body)(tenon_call *call, int32_t *number);
    /* For an input with free dimensions: the shape that a session starts with, and the largest dimensions
     * that it takes. Either may be NULL. */
    tenon_status (*size_input)(tenon_call *call, const tenon_tensor *input, const tenon_shape *first,
                               const tenon_shape *most);

    /* In any call for a model: tells the application how long work is going. `what` is a few words. */
    void (*progress)(tenon_call *call, const char *what, uint64_t done, uint64_t total);

    /* While opening. The first is used. */
    tenon_status (*register_store)(tenon_call *call, const tenon_store *store);
    /* As weights(), for a block that the cache on disk may keep if the host can reach it. It holds no
     * address, is complete when `compile` returns, and is never written unless *fresh. Besides the constants,
     * the key names what the settings do not decide, such as the processor's instruction set. */
    tenon_status (*kept_weights)(tenon_call *call, const char *allocator, const void *key, size_t key_bytes,
                                 size_t bytes, const tenon_block **block, bool *fresh);
    /* Entries of the plugin's own in the cache on disk; in any call but `execute`. Neither fails: without a
     * cache, nothing is kept and nothing found. What find() gives, unless NULL, is read-only and lasts until
     * the next find() or the end of the call. A key has up to 4 KiB. */
    const tenon_block *(*find)(tenon_call *call, tenon_keep_scope scope, const void *key, size_t key_bytes);
    void (*keep)(tenon_call *call, tenon_keep_scope scope, const void *key, size_t key_bytes,
                 const void *data, size_t bytes);
    /* While answering `supports` or compiling: the cache's file in which the model's constants lie, or NULL.
     * A duplicate of its descriptor keeps those bytes at hand without a copy. */
    const tenon_block *(*kept_constants)(tenon_call *call);

    /* While executing a `cache_update` over its cache, once for each entry of the batch: keeps `count` runs
     * of `bytes`, `stride` apart, that its rows are about to replace. A failed run puts them back. */
    tenon_status (*save_rows)(tenon_call *call, void *data, size_t bytes, size_t count, size_t stride);
};

/* Records the cause of the call's failure. `node` may be NULL. */
TENON_PRINTF(4, 5)
static inline void tenon_record(tenon_call *call, tenon_status status, const tenon_node *node,
                                const char *format, ...)
{
    va_list args;
    va_start(args, format);
    call->host->fail(call, status, node, format, args);
    va_end(args);
}

/* The same, yielding the status. A macro, so that static analysis sees which status is returned; it evaluates
 * `status` twice. */
#define tenon_fail(call, status, node, ...) (tenon_record(call, status, node, __VA_ARGS__), (status))

/* For `supports`: the node is not for this backend, and why. */
#define tenon_decline(call, ...) tenon_fail(call, TENON_ERROR_UNSUPPORTED, NULL, __VA_ARGS__)

TENON_PRINTF(5, 6)
static inline void tenon_report(tenon_call *call, tenon_severity severity, tenon_status status,
                                const tenon_node *node, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    call->host->report(call, severity, status, node, format, args);
    va_end(args);
}

TENON_PRINTF(2, 3) static inline void tenon_note(tenon_call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    call->host->note(call, format, args);
    va_end(args);
}

#define TENON_TRY(expression)                                                                                \
    do {                                                                                                     \
        tenon_status tenon_tried = (expression);                                                             \
        if (tenon_tried != TENON_OK)                                                                         \
            return tenon_tried;                                                                              \
    } while (0)

static inline void *tenon_span_data(const tenon_span *span)
{
    return (char *)span->block->data + span->offset;
}

static inline size_t tenon_align(size_t bytes)
{
    return (bytes + TENON_ALIGNMENT - 1) & ~(size_t)(TENON_ALIGNMENT - 1);
}

TENON_END_DECLS

#endif
