/* The inside of a graph. Plugins get pointers to the `public` members. */
#ifndef TENON_CORE_GRAPH_H
#define TENON_CORE_GRAPH_H

#include "core/base/arena.h"

enum { GRAPH_MAX_NODES = 1 << 20, GRAPH_MAX_TENSORS = 1 << 22, TENSOR_MAX_BYTES = INT32_MAX };

/* What the graphs of one model share. */
typedef struct graph_shared {
    uint64_t last_constant_id;
    uint32_t last_state_id;
    uint64_t spent_at_load; /* of the budget; see constant.h */
    uint64_t source_bytes;  /* of the model's files */
} graph_shared;

/* A use of a tensor as an output of the graph, or as the new value of a state. */
typedef struct output_use {
    struct output_use *next; /* of the same tensor */
    uint32_t index;
    bool is_update;
} output_use;

/* What an importer has said of an input with free dimensions. A rank of TENON_UNKNOWN says nothing. */
typedef struct input_sizes {
    tenon_shape first;
    tenon_shape most;
} input_sizes;

typedef struct tensor {
    tenon_tensor public;
    struct blob *blob;     /* of a constant or state */
    uint32_t *user_inputs; /* for each of `users`, which input of that node this is */
    output_use *output_uses;
    const input_sizes *sizes; /* or NULL */
    uint32_t name_hash;
    uint32_t last_walk; /* equals the graph's `walk` if the current one has visited it */
    uint32_t uses_left; /* of a constant: by nodes that have not compiled */
    uint32_t state_id;  /* of a state: the same in all of a model's graphs, and never 0 */
    uint32_t scope;     /* while importing: the entry point or body that gives it its value */
    tenon_op
        ruled_as; /* the operator whose rule last gave it a shape; 0 is TENON_OP_CUSTOM, which has none */
    uint8_t mark; /* for validation */
    bool decides_shape; /* see core/compile/shape_program.h */
    bool depends_on_data;
    bool lists_dims;      /* a copy of what a SHAPE node gives, perhaps without that node */
    bool has_given_shape; /* an input whose shape a setting has replaced */
    bool is_kept;         /* a constant that the core itself reads in sessions */
} tensor;

typedef struct graph_node {
    tenon_node public;
    uint32_t *user_positions; /* for each input, where this node stands among that tensor's users */
    uint32_t scope;
    bool is_imported; /* it has the operands that its importer gave it */
    bool compiled;
    bool is_shape_arithmetic;
} graph_node;

typedef struct name_table {
    struct name_entry *entries;
    size_t count;
    size_t capacity; /* a power of two */
} name_table;

typedef struct graph {
    tenon_graph public;
    graph_shared *shared;
    arena memory;
    /* Every pass walks the nodes and their tensors, which is quicker the closer together they lie. */
    arena node_memory;
    arena tensor_memory;
    name_table names;
    uint64_t origin;           /* of a segment's: tells it from the model's others, alike in every load */
    uint64_t edit_count;       /* tells whether a pass changed anything */
    uint64_t checked_count;    /* edit_count when the rules were last applied to every node */
    uint64_t *budget_spent;    /* shared, unless it is made for one set of shapes */
    bool has_large_arithmetic; /* see core/compile/shape_program.h */
    uint32_t walk;             /* numbers the current traversal; see a tensor's `last_walk` */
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

/* Whether it is what a SHAPE node gives, which is small even while its length is not known. */
static inline bool lists_dims(const tenon_tensor *t)
{
    return tensor_of(t)->lists_dims || (t->producer && t->producer->op == TENON_OP_SHAPE);
}

static inline bool is_aligned_for(const void *data, tenon_type type)
{
    return ((uintptr_t)data & (tenon_type_bytes(type) - 1)) == 0;
}

/* A graph's results are its outputs, and then the new values of its states. */
static inline const tenon_tensor *result_at(const tenon_graph *g, uint32_t index)
{
    return index < g->output_count ? g->outputs[index].tensor : g->updates[index - g->output_count].value;
}

static inline bool is_control(const tenon_node *node)
{
    return tenon_op_family(node->op) == TENON_FAMILY_CONTROL;
}

/* Functions that return a pointer give NULL with the cause in the call. */

/* graph.c */
graph *graph_create(call *c, const char *importer, graph_shared *shared);
/* An empty graph of the same model and entry point. */
graph *graph_create_like(call *c, const graph *other);
void graph_destroy(graph *g);
/* Gives up the bytes of all its constants but those that are kept. */
void graph_release_constants(graph *g);
/* Makes each node's id its position. */
void graph_number_nodes(graph *g);
/* Takes the next id for no tensor. */
tenon_status graph_skip_tensor(call *c, graph *g);
tensor *graph_new_tensor(call *c, graph *g, const char *name);
void graph_drop_tensor(graph *g, tensor *dropped);
/* Takes the operand arrays and attributes of `prototype` as they are. */
graph_node *graph_link_node(call *c, graph *g, const tenon_node *prototype, const tenon_node *before);
void graph_unlink_node(graph *g, graph_node *unlinked);
tenon_status graph_set_input(call *c, graph *g, graph_node *user, uint32_t index, const tenon_tensor *input);
tenon_status graph_add_port(call *c, graph *g, bool is_input, const tenon_port *port);
tenon_status graph_add_update(call *c, graph *g, const tenon_tensor *state, const tenon_tensor *value);
/* Replaces `from` with `to` in the graph's outputs and state updates. */
void graph_move_output_uses(graph *g, tensor *from, tensor *to);

/* names.c: a name that is absent or taken gets a suffix. */
tenon_status graph_name_tensor(call *c, graph *g, tensor *named, const char *name);

#endif
