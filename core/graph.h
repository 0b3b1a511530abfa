/* The inside of a graph. Plugins get pointers to the `public` members. */
#ifndef TENON_CORE_GRAPH_H
#define TENON_CORE_GRAPH_H

#include "core/pool.h"

enum { GRAPH_MOST_NODES = 1 << 20, GRAPH_MOST_TENSORS = 1 << 22, TENSOR_MOST_BYTES = INT32_MAX };
enum { FOLD_MOST_DEPTH = 200 };

/* A range of a file's snapshot that blobs borrow from. Its pages go with the last of them. */
typedef struct extent {
    const void *data;
    size_t bytes;
    uint32_t references;
} extent;

/* The bytes of a constant or of a state's first value, shared by a model's graphs under the model's lock. */
typedef struct blob {
    uint32_t references;
    void *owned;    /* NULL while it is borrowed */
    extent *extent; /* that it is borrowed from, or NULL */
    const void *data;
    size_t bytes;
    tenon_runtime *runtime;
    struct plugin *maker; /* whose memory_limit the owned bytes count against, or NULL */
} blob;

/* A place where a tensor leaves the graph: an output, or the value of an update. */
typedef struct outlet {
    struct outlet *next; /* of the same tensor */
    uint32_t index;
    bool is_update;
} outlet;

typedef struct tensor {
    tenon_tensor public;
    blob *blob;
    uint32_t *user_inputs; /* for each of `users`, which input of that node this is */
    outlet *outlets;
    uint32_t name_hash;
    uint32_t mark;      /* for whoever is walking the graph */
    uint32_t found_in;  /* the last search that met it */
    uint32_t uses_left; /* of a constant: by nodes that have not compiled */
    bool type_is_open;
    bool depends_on_data; /* as of the last validation */
} tensor;

typedef struct graph_node {
    tenon_node public;
    uint32_t *user_positions; /* for each input, where this node stands among that tensor's users */
    bool compiled;
} graph_node;

typedef struct name_table {
    struct name_entry *entries;
    size_t count;
    size_t capacity; /* a power of two */
} name_table;

typedef struct graph {
    tenon_graph public;
    pool memory;
    /* Every pass walks the nodes and their tensors, which is quicker the closer together they lie. */
    pool node_memory;
    pool tensor_memory;
    name_table names;
    uint64_t edit_count;    /* tells whether a pass changed anything */
    uint64_t checked_count; /* edit_count when the rules were last applied to every node */
    uint64_t effort;        /* spent on making constants */
    uint32_t search;
    bool search_too_deep; /* the last search of graph_fold() gave up at FOLD_MOST_DEPTH */
    int32_t op_counts[TENON_OP_COUNT];
} graph;

/* What plugins see as const is the core's to change. */
static inline tensor *tensor_of(const tenon_tensor *public)
{
    return (tensor *)public;
}

static inline graph_node *node_of(const tenon_node *public)
{
    return (graph_node *)public;
}

static inline bool is_aligned_for(const void *data, tenon_type type)
{
    return ((uintptr_t)data & (tenon_type_bytes(type) - 1)) == 0;
}

/* These work on c->graph. Those that return a pointer give NULL with the cause in the call. */

/* graph.c */
graph *graph_create(call *c, const char *importer);
void graph_destroy(graph *g);
/* A copy that shares the constants' bytes and the texts of the original, which must outlive it. */
tenon_status graph_copy_from(call *c, const graph *original);
tensor *graph_new_tensor(call *c, const char *name);
void graph_drop_tensor(graph *g, tensor *dropped);
/* Takes the operand arrays and attributes of `prototype` as they are. */
graph_node *graph_link_node(call *c, const tenon_node *prototype, const tenon_node *before);
void graph_unlink_node(graph *g, graph_node *unlinked);
tenon_status graph_set_input(call *c, graph_node *user, uint32_t index, const tenon_tensor *input);
tenon_status graph_add_port(call *c, bool is_input, const tenon_port *port);
tenon_status graph_add_update(call *c, const tenon_tensor *state, const tenon_tensor *value);
/* The outputs and updates that took `from` take `to`. */
void graph_move_outlets(graph *g, tensor *from, tensor *to);

/* names.c: a name that is absent or taken gets a suffix. */
tenon_status graph_name_tensor(call *c, tensor *named, const char *name);

/* constant.c */
/* Gives the tensor new bytes of its own, and returns them. `maker` may be NULL. */
void *constant_allocate(call *c, tensor *constant, struct plugin *maker);
tenon_status constant_borrow(call *c, tensor *constant, const void *data, extent *from); /* or NULL */
tenon_status constant_make_own(call *c, tensor *constant);
tenon_status constant_align(call *c, tensor *constant);
void constant_release(tensor *constant);

/* effort.c: a byte of a constant that is made or read, or a multiply-add, is one unit. */
uint64_t effort_to_fold(const tenon_node *node);
/* Whether it can go to work that the model could do without. */
bool effort_can_spare(const call *c, uint64_t effort);
/* Fails past the limit. `made` is the constant that it is for. */
tenon_status effort_spend(call *c, uint64_t effort, const tenon_tensor *made);

/* fold.c: *done says whether the tensor is a constant afterwards. */
tenon_status graph_fold(call *c, const tenon_tensor *folded, bool *done);
/* The same for a pass, which also leaves what takes too much effort. */
tenon_status graph_fold_if_cheap(call *c, const tenon_tensor *folded, bool *done);

/* validate.c */
tenon_status tensor_check_shape(call *c, tensor *checked, const tenon_node *node); /* also sets `bytes` */
/* Checks every node and port, and removes unused tensors. With `resolve`, every shape must become known. */
tenon_status graph_validate(call *c, bool resolve);

#endif
