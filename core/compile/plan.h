/* A plan is a model compiled for one set of input shapes: partitions, and where a session keeps what crosses
 * them. */
#ifndef TENON_CORE_PLAN_H
#define TENON_CORE_PLAN_H

#include "core/host/session_blocks.h"
#include "core/host/table.h"
#include "core/host/weights.h"
#include "core/model/network.h"

typedef struct partition {
    tenon_partition public;
    tenon_partition_info info;
    struct plan *plan;
    plugin *who;
    uint32_t backend; /* its place in the network's list */
    void *executable;
    executable_memory memory; /* the subject of the backend's frame while it compiles */
    bool is_last_resort;      /* a failure to compile it fails the load */
    /* Once its backend has retired, under the model's lock: the same nodes on a later one, or why not. */
    struct partition *replacement;
    const char *replacement_refusals;
    uint32_t replacement_tries;
} partition;

/* A tensor's place in a session. The first slots are the graph's inputs, and then its outputs. */
typedef struct slot {
    const tenon_tensor *tensor;
    uint32_t backend; /* in whose arena it lies: a place in the network's list */
    size_t offset;
} slot;

/* Made after the last partition: for outputs that no node writes, and for state. */
typedef struct copy {
    const tenon_tensor *constant; /* the source, or NULL for slot `from` */
    uint32_t from;
    uint32_t to;
} copy;

typedef struct plan {
    list link; /* these two are for the model's cache of plans */
    uint32_t session_count;
    network *net;
    weight_cache *weights;
    graph *graph;
    notes notes;
    const tenon_node **nodes;
    tenon_node_info *node_infos;
    partition **partitions;
    uint32_t partition_count;

    slot *slots;
    uint32_t slot_count;
    uint32_t *slot_of; /* by tensor id */
    copy *copies;
    uint32_t copy_count;
    size_t *arena_bytes; /* for each backend: of the block that a session has for these slots */
} plan;

/* plan.c */
/* Takes one checked shape for each input. On failure nothing is left, and the failure has been flushed. */
tenon_status plan_create(call *c, network *net, weight_cache *weights, const tenon_shape *shapes,
                         plan **result);
/* Tells the backends that nothing more is offered or compiled for the plan's graph. */
void plan_end_graph(call *c, const plan *p);
void plan_destroy(call *c, plan *p);

/* placement.c: gives each node a backend, and compiles the partitions. */
tenon_status plan_place_nodes(call *c, plan *made);
/* Applies the fallback policy to `count` nodes that go to `backend`, of which `example` is the first. */
tenon_status report_fallback(call *c, const network *net, const tenon_node *example, uint32_t count,
                             const char *backend, const char *reason);
HOST_FUNCTION(fall_back)

/* partition.c */
/* Adds the nodes from `first` up to `end` to the plan as a partition, compiled for one of the network's
 * backends. */
tenon_status partition_add(call *c, plan *p, uint32_t first, uint32_t end, uint32_t backend,
                           bool is_last_resort);
/* Compiles `nodes` for a backend into `part`, which must then stay in place. */
tenon_status partition_compile(call *c, plan *p, const tenon_partition *nodes, uint32_t backend,
                               bool is_last_resort, partition *part);
tenon_status partition_prepare(call *c, const partition *part, session_blocks *blocks, void **instance);
void partition_release_instance(call *c, const partition *part, void *instance);
void partition_destroy(call *c, partition *part);
HOST_FUNCTION(constants_done)

/* trial.c: prepares and binds a partition that has just compiled. If that fails, it destroys the partition.
 */
tenon_status partition_try_out(call *outer, partition *part);

/* layout.c: fills in the plan's slots, copies and arenas. */
tenon_status plan_lay_out(call *c, plan *p);

#endif
