/* Looking inside a runtime or a session. A function that takes an index returns NULL after the last item, and
 * what it returns lives as long as the object that was asked. */
#ifndef TENON_INSPECT_H
#define TENON_INSPECT_H

#include <tenon/tenon.h>

TENON_BEGIN_DECLS

typedef struct tenon_setting_info {
    uint32_t size;
    uint32_t line;       /* 0 if it is not from a file */
    const char *section; /* "runtime", "plugin.NAME" or "model.NAME" */
    const char *key;
    const char *value;
    const char *origin; /* a file, "override" or "default" */
} tenon_setting_info;

/* The settings in force, defaults included, section by section. */
TENON_EXPORT const tenon_setting_info *tenon_runtime_setting(const tenon_runtime *runtime, uint32_t index);
/* One of them, or NULL; with a NULL key, the section's first. Listing them all opens the plugins that wait to
 * be needed, and this opens at most the section's own. */
TENON_EXPORT const tenon_setting_info *tenon_runtime_find_setting(const tenon_runtime *runtime,
                                                                  const char *section, const char *key);

typedef struct tenon_plugin_info {
    uint32_t size;
    uint32_t option_count;
    const char *name;             /* as configured */
    const char *library;          /* "" for a built-in one */
    const tenon_failure *failure; /* why it did not load, or NULL; if so, the rest is NULL */
    const tenon_plugin *plugin;
    const tenon_option *const *options;
    const tenon_value *const *values;
    const tenon_importer *importer; /* its first, or NULL */
    const tenon_backend *backend;   /* or NULL */
} tenon_plugin_info;

/* Opens the plugin if it waits to be needed. */
TENON_EXPORT const tenon_plugin_info *tenon_runtime_plugin(const tenon_runtime *runtime, uint32_t index);
/* The one of that name, or NULL. It opens no other. */
TENON_EXPORT const tenon_plugin_info *tenon_runtime_find_plugin(const tenon_runtime *runtime,
                                                                const char *name);

typedef void tenon_line_fn(void *self, const char *line);

/* Asks a plugin's backend for its devices, which may open them. */
TENON_EXPORT tenon_status tenon_runtime_list_devices(tenon_runtime *runtime, const char *plugin,
                                                     tenon_line_fn *each, void *self, tenon_failure *why);
/* The names of the allocators that a plugin has registered now; with NULL, of all. */
TENON_EXPORT void tenon_runtime_list_allocators(tenon_runtime *runtime, const char *plugin,
                                                tenon_line_fn *each, void *self);

typedef enum tenon_segment_kind {
    TENON_SEGMENT_FIXED,     /* its shapes never change */
    TENON_SEGMENT_RESHAPED,  /* compiled once, and fitted to each set of shapes */
    TENON_SEGMENT_PER_SHAPE, /* compiled for each set of shapes */
} tenon_segment_kind;

/* Nodes whose shapes are all known before the first of them runs. Most models are one segment; control flow
 * and a shape that follows from data each start another. */
typedef struct tenon_segment_info {
    uint32_t size;
    tenon_segment_kind kind;
    const char *body;         /* the path to the body that it is in, or "" */
    const tenon_graph *graph; /* with its latest shapes; NULL until it has had any */
    /* The indices of its first node and partition, for the functions below. */
    uint32_t first_node;
    uint32_t first_partition;
} tenon_segment_info;

/* These describe the selected entry point as it last ran, and are valid until the next run or reshape. */
TENON_EXPORT const tenon_segment_info *tenon_session_segment(const tenon_session *session, uint32_t index);

typedef struct tenon_partition_info {
    uint32_t size;
    const char *backend; /* its configured name */
    const tenon_partition *partition;
    uint64_t macs;
    size_t scratch_bytes;
} tenon_partition_info;

TENON_EXPORT const tenon_partition_info *tenon_session_partition(const tenon_session *session,
                                                                 uint32_t index);

typedef struct tenon_node_info {
    uint32_t size;
    uint32_t partition; /* counted from its segment's first */
    const tenon_node *node;
    uint64_t macs;
    bool fallback;
    const char *declined; /* "BACKEND: reason; ..." for those that were preferred, or "" */
} tenon_node_info;

/* By the node's id, which is its position in its segment's graph, plus that segment's `first_node`. */
TENON_EXPORT const tenon_node_info *tenon_session_node(const tenon_session *session, uint32_t index);

typedef struct tenon_note_info {
    uint32_t size;
    tenon_phase phase;
    const char *source; /* PLUGIN, or PLUGIN.PASS */
    const char *text;
} tenon_note_info;

/* What each pass changed, each fallback, and what plugins noted, for the model and for these shapes. */
TENON_EXPORT const tenon_note_info *tenon_session_note(const tenon_session *session, uint32_t index);

typedef struct tenon_memory_info {
    uint32_t size;
    size_t weight_bytes;  /* the model's, shared by its sessions */
    size_t arena_bytes;   /* inputs, outputs, state, and what crosses between partitions */
    size_t backend_bytes; /* that backends keep for the session */
    size_t scratch_bytes;
} tenon_memory_info;

/* The caller sets info->size. */
TENON_EXPORT void tenon_session_memory(const tenon_session *session, tenon_memory_info *info);

typedef struct tenon_timing {
    uint32_t first_node; /* an index for tenon_session_node() */
    uint32_t node_count;
    uint64_t nanoseconds;
} tenon_timing;

/* While this is on, each run records its timings. A backend that reports none gets one for each partition. */
TENON_EXPORT void tenon_session_set_profiling(tenon_session *session, bool on);
/* Of the last run, in the order of the nodes, and summed over a loop's turns; valid until the next. */
TENON_EXPORT const tenon_timing *tenon_session_timing(const tenon_session *session, uint32_t index);

/* These write like snprintf and cut what does not fit: "int8[1,224,224,3]"; "strides=2,2 min=0". */
TENON_EXPORT void tenon_format_tensor(char *text, size_t capacity, tenon_type type, const tenon_shape *shape);
TENON_EXPORT void tenon_format_attrs(char *text, size_t capacity, const tenon_node *node);

TENON_END_DECLS

#endif
