/* A network is a model as it was imported: its settings, its source and its graphs, with nothing compiled. */
#ifndef TENON_CORE_NETWORK_H
#define TENON_CORE_NETWORK_H

#include "core/base/notes.h"
#include "core/model/source.h"
#include "core/runtime/runtime.h"

enum { MAX_ENTRIES = 1 << 10, MAX_SCOPES = 1 << 14 };

typedef struct index_list {
    uint32_t *at;
    uint32_t count;
} index_list;

/* An entry point or a body. An importer builds all of a model's in one graph, where each can use the tensors
 * of those around it. They then become graphs of their own. */
typedef struct scope {
    const char *name; /* of an entry point, or the path to a body */
    uint32_t depth;   /* 0 for an entry point */
    uint32_t parent;  /* these two are indices of scopes, and an entry point's are its own */
    uint32_t entry;
    index_list inputs; /* its part of the imported graph's ports and updates */
    index_list outputs;
    index_list updates;
    bool is_taken;                /* a body that a node has been given */
    const tenon_failure *failure; /* why it cannot run, or NULL */
    graph *graph;                 /* after the import; NULL for a body that nothing runs */
} scope;

/* What an import or a pass leaves here for later must also be passed by archive.c, and a setting that they
 * depend on must be mixed in by kept.c. */
typedef struct network {
    tenon_runtime *runtime;
    arena memory;
    model_facts facts;
    model_settings settings;
    settings overrides;
    plugin **backends; /* in order of preference; some may not have loaded */
    uint32_t backend_count;
    model_source source;
    graph_shared shared;
    graph *imported;
    graph **graphs; /* all that it owns */
    uint32_t graph_count;
    scope *scopes; /* a body's number is its index */
    uint32_t scope_count;
    uint32_t current_scope; /* while importing */
    uint32_t *entries;      /* indices of scopes, with the default first */
    uint32_t entry_count;
    tenon_kv_cache *caches; /* of the default entry point */
    uint32_t cache_count;
    notes notes;
    notes warned;          /* the fallbacks that the hooks have heard of; guarded as compiling is */
    bool has_custom_nodes; /* at any time: their shapes depend on what no key of the cache covers */
    bool is_kept;          /* its graphs came from the cache on disk, so its partitions may */
    tenon_digest digest;   /* then, of all that those graphs follow from */
    uint32_t fork_count;   /* the runtime's, when it was loaded */
} network;

/* network.c */
/* Imports the model that the options name into a zeroed network with a runtime, and runs the passes that come
 * once for a model. The call's context then names its graph. network_destroy() follows even if this fails. */
tenon_status network_load(call *c, network *net, const tenon_model_options *options);
/* The network takes over a new graph, even if this fails. NULL is one that could not be made. */
tenon_status network_adopt(call *c, network *net, graph *g);
void network_destroy(network *net);
/* For kept.c. The first reads the source unless that is done, and the second imports it and runs the passes.
 */
tenon_status network_open_source(call *c, network *net, tenon_source *source);
tenon_status network_build(call *c, network *net, tenon_source *source, const tenon_model_options *options);
void network_drop_graphs(network *net); /* with their source and notes */

/* kept.c: network_build() for a runtime with a cache on disk. */
tenon_status network_find_or_build(call *c, network *net, tenon_source *source,
                                   const tenon_model_options *options);

/* scopes.c: what an importer does with scopes. */
/* A NULL name begins the unnamed entry point that every import starts in. */
tenon_status scope_begin_entry(call *c, network *net, const char *name);
tenon_status scope_abandon_entry(call *c, network *net);
tenon_status scope_begin_body(call *c, network *net, const char *name);
tenon_status scope_end_body(call *c, network *net, int32_t *number);
/* These two give the current scope the port or update that was added last. */
tenon_status scope_take_port(call *c, network *net, bool is_input);
tenon_status scope_take_update(call *c, network *net);
/* The name with the path to the current body before it, or NULL. */
const char *scope_path(call *c, network *net, const char *name);
/* Keeps why a scope cannot run, for the second function to report. */
tenon_status scope_keep_failure(call *c, network *net, scope *own, const tenon_failure *failure);
tenon_status scope_require_usable(call *c, const scope *own);

/* port_settings.c */
/* Gives the input that an importer has just added the shape that the settings ask for, if any. */
tenon_status port_settings_shape_input(call *c, network *net, const char *name, const tenon_tensor *input);
/* After the importer: adds the outputs that they ask for, and fails for what they name in vain. */
tenon_status port_settings_finish(call *c, network *net);

/* caches.c: after the passes, lists the caches of the default entry point's graph, and turns them. */
tenon_status caches_put_time_first(call *c, network *net, graph *g);

/* split.c: after the import, gives each scope its graph, and validates it. */
tenon_status scopes_split(call *c, network *net);

/* passes.c */
/* Runs the plugins' passes of one stage on a graph of the network. */
tenon_status passes_run(call *c, network *net, graph *g, tenon_stage stage);
/* Whether some pass must see each set of shapes. */
bool passes_need_shapes(const network *net);

#endif
