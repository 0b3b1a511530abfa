/* The backend's objects. Each remembers enough to be made again in a new helper process. */
#ifndef ISOLATE_OBJECTS_H
#define ISOLATE_OBJECTS_H

#include "plugins/common/queries.h"
#include "remote.h"

typedef struct sent_constant {
    struct constant_file *file;
    uint64_t id; /* the tensor's constant_id */
    size_t offset;
    size_t bytes;
    uint32_t tensor; /* its id in the graph that it came from */
    bool is_needed;  /* a compiled partition has it as an operand, so it outlasts the sealing */
} sent_constant;

typedef struct constant_file {
    LIST_ENTRY(constant_file) link;
    const void *model;
    size_t references;      /* one for each tensor of a graph's copy that lies here */
    size_t open_references; /* those from graphs that have not ended */
    int fd;
    handle handle;
    bool is_sealed;
    bool is_cached; /* it is the cache's own file, and so sealed from the start */
    uint32_t count;
    sent_constant constants[]; /* by id */
} constant_file;

/* A graph's image, from which the helper answers, compiles and is restarted. */
typedef struct graph_copy {
    LIST_ENTRY(graph_copy) link; /* until the core ends the graph */
    const tenon_graph *graph;
    uint32_t references; /* one until then, and one for each executable */
    int fd;
    handle handle;
    bool has_stand_in; /* the fallback policy has allowed one for it */
    uint32_t tensor_count;
    size_t *value_offsets; /* by tensor id, for the small values, which lie in the image */
    sent_constant *sent[]; /* by tensor id, for the others */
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

/* constants.c */
/* Fills copy->sent, and sends what is new. Even if it fails, the last two of these must follow. */
tenon_status constants_take(remote *r, tenon_call *call, graph_copy *copy);
/* Has the files mapped in the helper, and gives the payload for the graph's ASK_MAP_IMAGE. */
tenon_status constants_map(remote *r, tenon_call *call, const graph_copy *copy, piece *places);
/* Once no open graph uses a file, drops the constants that no executable needs, and seals the rest. */
void constants_end(const graph_copy *copy);
void constants_drop(remote *r, tenon_call *call, const graph_copy *copy);

/* graphs.c */
/* Finds or makes the copy of a graph that has not ended, and has it mapped in a live helper. */
tenon_status graph_copy_open(remote *r, tenon_call *call, const tenon_graph *graph, graph_copy **result);
void graph_copy_end(remote *r, tenon_call *call, const tenon_graph *graph);
tenon_status partition_is_wanted(remote *r, tenon_call *call, const tenon_partition *partition);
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

static inline void ask_aside(remote *r, tenon_call *call, message_kind kind, handle subject)
{
    if (is_live(r, subject))
        remote_ask(r, call, &(exchange){.kind = kind, .values = {subject.value}, .is_aside = true});
}

static inline exchange about_partition(message_kind kind, const executable *e, handle subject)
{
    return (exchange){.kind = kind,
                      .values = {subject.value},
                      .nodes = e->partition->nodes,
                      .node_count = e->partition->node_count};
}

#endif
