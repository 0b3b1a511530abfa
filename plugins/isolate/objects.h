/* The backend's objects. Each remembers enough to be made again in a new helper process. */
#ifndef ISOLATE_OBJECTS_H
#define ISOLATE_OBJECTS_H

#include "plugins/common/queries.h"
#include "remote.h"

/* A graph's image, from which the helper answers, compiles and is restarted. */
typedef struct graph_copy {
    LIST_ENTRY(graph_copy) link; /* until the core ends the graph */
    const tenon_graph *graph;
    uint32_t references; /* one until then, and one for each executable */
    int fd;
    handle handle;
    bool has_stand_in;     /* the fallback policy has allowed one for it */
    size_t *value_offsets; /* by tensor id */
    bool *is_needed;       /* by tensor id: a compiled partition has it as an operand */
} graph_copy;

typedef struct executable {
    graph_copy *copy;
    const tenon_partition *partition;
    handle handle;
    /* Its own failures in a row, so that one bad partition retires although the backend runs others well. */
    uint32_t losses;
    char last_loss[MAX_CAUSE_BYTES];
} executable;

typedef struct instance {
    executable *executable;
    handle handle;
    const tenon_bindings *bindings; /* the core's latest */
    uint64_t bound_generation;      /* of the helper that has those */
    uint64_t ran_generation;        /* of the helper that holds the session's state */
    const tenon_block *staging;     /* for what lies in memory that cannot be shared */
    shared_span spans[];            /* for each input, then each output; block 0 is the staging one */
} instance;

/* The caller of all these holds the lock. */

/* graphs.c */
/* Finds or makes the copy of a graph that has not ended, and has it mapped in a live helper. */
tenon_status graph_copy_open(remote *r, tenon_call *call, const tenon_graph *graph, graph_copy **result);
/* Drops the constants that no executable needs, and seals the rest. */
void graph_copy_end(remote *r, tenon_call *call, const tenon_graph *graph);
tenon_status executable_create(remote *r, tenon_call *call, const tenon_partition *partition, void **result);
/* Has it compiled in the helper, which must be ready. */
tenon_status executable_revive(remote *r, tenon_call *call, executable *e);
tenon_status executable_read_constant(tenon_call *call, const executable *e, const tenon_tensor *constant,
                                      void *data);
tenon_status executable_destroy(remote *r, tenon_call *call, executable *e);

/* instances.c */
tenon_status instance_create(remote *r, tenon_call *call, executable *e, void **result);
tenon_status instance_bind(remote *r, tenon_call *call, instance *in, const tenon_bindings *bindings);
tenon_status instance_recover(remote *r, tenon_call *call, instance *in, tenon_health *health);
tenon_status instance_execute(remote *r, tenon_call *call, instance *in, const tenon_bindings *bindings);
tenon_status instance_destroy(remote *r, tenon_call *call, instance *in);

static inline exchange about_partition(message_kind kind, const executable *e, handle subject)
{
    return (exchange){.kind = kind,
                      .values = {subject.value},
                      .nodes = e->partition->nodes,
                      .node_count = e->partition->node_count};
}

#endif
