/* A model compiled for one set of input shapes: partitions, and where a session keeps what crosses them. */
#ifndef TENON_CORE_PLAN_H
#define TENON_CORE_PLAN_H

#include "core/model.h"

typedef struct partition {
    tenon_partition public;
    tenon_partition_info info;
    plugin *who;
    uint32_t backend; /* its place in the model's list */
    void *executable;
    bool is_last_resort;      /* a failure to compile it fails the load */
    struct weights **weights; /* the cache entries that it holds */
    uint32_t weight_count;
    /* Once its backend has retired, under the model's lock: the same nodes on a later one, or why not. */
    struct partition *successor;
    const char *stranded;
    uint32_t tries;
} partition;

/* A tensor's place in a session. The first slots are the graph's inputs, and then its outputs. */
typedef struct slot {
    const tenon_tensor *tensor;
    uint32_t arena; /* the place in the model's list of the backend whose allocator gives the memory */
    size_t offset;
} slot;

/* Made after the last partition: for outputs that no node writes, and for state. */
typedef struct copy {
    const tenon_tensor *constant; /* the source, or NULL for slot `from` */
    uint32_t from;
    uint32_t to;
} copy;

typedef struct plan {
    list link;
    uint32_t session_count;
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
    size_t *arena_bytes; /* for each backend */
} plan;

/* plan.c. The caller holds the model's lock, or its only reference. */
tenon_status plan_acquire(call *c, const tenon_shape *shapes, plan **result);
void plan_release(call *c, plan *released);
void plans_destroy(call *c);

/* partition.c: gives each node of c->plan a backend, and compiles the partitions. */
tenon_status plan_partition(call *c);
tenon_status host_fall_back(tenon_call *public, const char *reason);

/* compile.c */
tenon_status partition_compile(call *c, uint32_t first, uint32_t end, uint32_t backend, bool is_last_resort);
tenon_status partition_call_compile(call *c, partition *part);
void backends_end_graph(call *c);
void partition_destroy(call *c, partition *part);
void host_constants_done(tenon_call *public, const tenon_node *node);
void host_need_scratch(tenon_call *public, size_t bytes);

/* trial.c: prepares and binds a partition that has just compiled. If that fails, it destroys the partition.
 */
tenon_status partition_try_out(call *c, partition *part);

/* weights.c */
tenon_status host_weights(tenon_call *public, const char *allocator_name, const void *key, size_t key_bytes,
                          size_t bytes, const tenon_block **result, bool *fresh);
void weights_release(call *c, partition *holder);

/* layout.c: fills in the slots, copies and arenas of c->plan. */
tenon_status plan_lay_out(call *c);

/* planner.c */
tenon_status host_plan_memory(tenon_call *public, tenon_lifetime *items, size_t count, size_t *total);

#endif
