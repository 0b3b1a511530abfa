/* A plan is a compiled segment: partitions, and where a session keeps what crosses them. It is for one set of
 * shapes, unless it is open. */
#ifndef TENON_CORE_PLAN_H
#define TENON_CORE_PLAN_H

#include "core/compile/key.h"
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
    /* Once its backend has retired, under the compile lock: the same nodes on a later one, or why not. */
    struct partition *replacement;
    const char *replacement_refusals;
    uint32_t replacement_tries;
} partition;

/* A tensor's place in a session. The first slots are the session's values, in this order: the graph's inputs,
 * its outputs, the new values of its states, and its states. The others lie in arenas of the plan's own. */
typedef struct slot {
    const tenon_tensor *tensor;
    uint32_t backend; /* in whose memory it is best kept: a place in the network's list */
    size_t offset;    /* in that one's arena */
} slot;

/* Made after the last partition, for a result that no node writes. */
typedef struct copy {
    const tenon_tensor *constant; /* the source, or NULL for slot `from` */
    uint32_t from;
    uint32_t to;
} copy;

typedef struct plan {
    list link; /* these four are for a segment's cache of plans */
    uint32_t session_count;
    char *key;
    size_t key_bytes;

    network *net;
    weight_cache *weights;
    graph *graph;
    bool owns_graph;
    uint64_t budget_spent;
    notes notes;
    const tenon_node **nodes;
    tenon_node_info *node_infos;
    partition **partitions;
    uint32_t partition_count;

    /* An open plan has at most one partition, and leaves shapes to each session's shape program. */
    bool is_open;
    bool has_fallback; /* the segment has kept its constants, for shapes that the backend cannot take */
    const tenon_node **program;
    uint32_t program_count;

    slot *slots;
    uint32_t slot_count;
    uint32_t value_slot_count;
    uint32_t result_count;  /* outputs and new states among those */
    uint32_t added_outputs; /* by a pass, for this plan alone. They come last, and lie in its arenas */
    uint32_t *slot_of;      /* by tensor id */
    copy *copies;
    uint32_t copy_count;
    size_t *arena_bytes; /* for each backend: of the block that a session has for the other slots */
} plan;

/* plan.c. If one of these three fails, nothing is left, and the failure has been flushed. */
/* Compiles a graph whose shapes are fixed, in place. */
tenon_status plan_create_fixed(call *c, network *net, weight_cache *weights, graph *g, plan **result);
/* Compiles a copy of the graph with the shapes and values that the key has. */
tenon_status plan_create_for_key(call *c, network *net, weight_cache *weights, const graph *g,
                                 const char *key, plan **result);
/* Compiles a copy of the graph for all shapes, and releases the graph's constants unless the plan
 * `has_fallback`. Gives NULL, and leaves the graph alone, if the first backend cannot do that. */
tenon_status plan_create_open(call *c, network *net, weight_cache *weights, graph *g, plan **result);
/* Makes each tensor that a node computes a further output, if the model's flags ask for that. */
tenon_status expose_tensors(call *c, const network *net, graph *g);
/* Tells the backends that nothing more is offered or compiled for the plan's graph. */
void plan_end_graph(call *c, const plan *p);
void plan_destroy(call *c, plan *p);

/* placement.c */
/* Gives each node a backend, and compiles the partitions. */
tenon_status plan_place_nodes(call *c, plan *made);
/* The first that has loaded and takes ordinary operators, or else the last. */
uint32_t first_general_backend(const network *net);
bool is_last_resort(const network *net, uint32_t backend);
/* Tells the hooks that `count` nodes of a retired backend go to `backend`, if the policy asks for that. */
void report_fallback(call *c, const network *net, const tenon_node *example, uint32_t count,
                     const char *backend, const char *reason);
HOST_FUNCTION(fall_back)

/* partition.c. A partition `is_final` if its backend is the last resort. */
/* Asks a backend's `wants_partition` about the nodes from `first` up to `end`. */
tenon_status partition_offer(call *c, plan *p, uint32_t first, uint32_t end, uint32_t backend);
/* Adds the nodes from `first` up to `end` to the plan as a partition, compiled for one of the network's
 * backends. */
tenon_status partition_add(call *c, plan *p, uint32_t first, uint32_t end, uint32_t backend, bool is_final);
/* Compiles `nodes` for a backend into `part`, which must then stay in place. */
tenon_status partition_compile(call *c, plan *p, const tenon_partition *nodes, uint32_t backend,
                               bool is_final, partition *part);
tenon_status partition_prepare(call *c, const partition *part, session_blocks *blocks, void **instance);
void partition_release_instance(call *c, const partition *part, void *instance);
void partition_destroy(call *c, partition *part);
HOST_FUNCTION(constants_done)
HOST_FUNCTION(constant_part_done)

/* trial.c: prepares and binds a partition that has just compiled. If that fails, it destroys the partition.
 */
tenon_status partition_try_out(call *outer, partition *part);

/* layout.c: fills in the plan's slots, copies and arenas. */
tenon_status plan_lay_out(call *c, plan *p);

#endif
