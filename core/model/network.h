/* A network is a model as it was imported: its settings, its source and its graph, with nothing compiled. */
#ifndef TENON_CORE_NETWORK_H
#define TENON_CORE_NETWORK_H

#include "core/base/notes.h"
#include "core/model/source.h"
#include "core/runtime/runtime.h"

typedef struct network {
    tenon_runtime *runtime;
    arena memory;
    model_facts facts;
    plugin **backends; /* in order of preference; some may not have loaded */
    uint32_t backend_count;
    fallback_policy fallback;
    model_source source;
    graph_shared shared;
    graph *graph; /* with fixed shapes, that of the model's one plan */
    bool has_free_dims;
    notes notes;
} network;

/* Imports the model that the options name into a zeroed network with a runtime, and runs the passes that come
 * once for a model. The call's context then names its graph. network_destroy() follows even if this fails. */
tenon_status network_load(call *c, network *net, const tenon_model_options *options);
void network_destroy(network *net);

/* Runs the plugins' passes of one stage on a graph of the network. */
tenon_status passes_run(call *c, network *net, graph *g, tenon_stage stage);

#endif
