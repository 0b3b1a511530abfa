/* A compiled model. Each entry point is a short list of instructions that run segments, copy values and jump.
 * Bodies are laid out in place, so that nothing recurses in a run:
 *
 *   y = if (c) { A } else { B }        JUMP_UNLESS c, 3;  RUN A;  JUMP 4;  RUN B
 *
 * A value is a tensor that lives outside the segments: a port, a state, or what passes between them. A
 * capture is the same value inside and outside its body, and both branches write the `if`'s own outputs. */
#ifndef TENON_CORE_MODEL_H
#define TENON_CORE_MODEL_H

#include "core/compile/plan.h"
#include "core/graph/copy.h"

#define NO_VALUE UINT32_MAX
#define ANY_BACKEND UINT32_MAX

typedef struct value_spec {
    const tenon_tensor *tensor; /* its type, its shape as far as that is known, and a constant's bytes */
    uint32_t backend;           /* in whose memory it lies, or ANY_BACKEND if no plan has shown that yet */
    bool is_lasting;            /* a port or a state */
    size_t offset;              /* in that backend's arena, if its size is fixed */
    bool is_constant;           /* it is that tensor's own bytes, not a copy of them */
    /* Of a result that updates a cache of fixed length: the state or input that it may be written over. */
    const struct value_spec *replaces;
    bool is_new_state; /* that is a state, so this gets memory only if its backend needs it */
} value_spec;

typedef struct segment {
    tenon_segment_kind kind;
    const char *body;
    graph *graph;
    uint32_t *values; /* for the graph's inputs, outputs and state updates, in that order */
    plan *plan;       /* unless there is one for each set of shapes */
    list plans;       /* those, or those for shapes that `plan` cannot take; the most recently used last */
} segment;

typedef enum opcode {
    RUN,         /* segment `from` */
    COPY,        /* value `from`, with its shape, to value `to` */
    JUMP,        /* to instruction `to` */
    JUMP_UNLESS, /* the same, unless value `from` is true */
    START_STACK, /* makes value `to` a stack of none of `from` */
    PUSH,        /* appends value `from` to that */
    CHECK,       /* that value `from` has the shape of the node's output `to` */
    REFUSE,      /* with the failure of scope `from` */
    DRAW_KEY,    /* into value `to`, with value `from` as the salt */
} opcode;

typedef struct instruction {
    opcode opcode;
    uint32_t from;
    uint32_t to;
    const tenon_node *node; /* for messages; may be NULL */
} instruction;

typedef struct entry_point {
    scope *scope;
    /* It is one segment whose shapes follow from those of the inputs, and whose graph is its own. */
    bool is_flat;
    uint32_t *values; /* for its inputs, outputs and state updates, in that order */
    instruction *code;
    uint32_t instruction_count;
    segment **segments;
    uint32_t segment_count;
} entry_point;

typedef struct port_pair {
    uint32_t output;
    uint32_t input;
} port_pair;

struct tenon_model {
    atomic_uint references;
    network net;
    entry_point *entries;
    value_spec *values;
    uint32_t value_count;
    size_t *arena_bytes;    /* for each backend, and then for the heap: of a session's values of fixed size */
    uint32_t *state_values; /* by state_id, less 1 */
    uint32_t state_count;
    port_pair *ties; /* of the first entry point, that each session starts with */
    uint32_t tie_count;
    bool compiles_later;   /* some segment has, or may need, a plan for a set of shapes */
    size_t constant_bytes; /* that outlast the load */

    /* Sessions take these only for such segments, and when a backend retires. */
    pthread_mutex_t list_lock;    /* for the segments' lists of plans; held briefly */
    pthread_mutex_t compile_lock; /* while a plan is made or destroyed; guards weights and constants */
    uint32_t fork_count;          /* the runtime's, when the locks were last known to be sound */
    weight_cache weights;
};

static inline const tenon_graph *entry_graph(const entry_point *entry)
{
    return &entry->scope->graph->public;
}

/* Which of the model's arenas holds the value, or TENON_NONE. */
static inline uint32_t arena_of(const tenon_model *model, const value_spec *spec)
{
    if (spec->is_constant || spec->is_new_state || !tenon_shape_is_known(&spec->tensor->shape))
        return TENON_NONE;
    return spec->backend == ANY_BACKEND ? model->net.backend_count : spec->backend;
}

/* The value of one of a graph's states. */
static inline uint32_t state_value(const tenon_model *model, const tenon_tensor *state)
{
    return model->state_values[tensor_of(state)->state_id - 1];
}

/* The value in one of the first slots of a segment's plan. */
static inline uint32_t slot_value(const tenon_model *model, const segment *s, const plan *p, uint32_t index)
{
    return index < p->graph->public.input_count + p->result_count
               ? s->values[index]
               : state_value(model, p->slots[index].tensor);
}

/* model.c */
/* Starts each call of the API on a model. */
void call_begin_in_model(call *c, tenon_model *model, tenon_phase phase, tenon_failure *why);
/* Takes either of the model's locks. */
void model_lock(tenon_model *model, pthread_mutex_t *lock);
void model_drop(call *c, tenon_model *model);

/* lower.c: turns an entry point's graphs into instructions and segments, and compiles those. */
tenon_status entry_compile(call *c, tenon_model *model, entry_point *entry);

/* value_layout.c: places the values of fixed size. Those that are never live together share room. */
tenon_status values_lay_out(call *c, tenon_model *model);
/* The cache that this result is an update of, if nothing else reads it and its time is not first; or NULL. */
const tenon_tensor *tensor_replaced_by(const tenon_tensor *result);

/* segment.c */
/* Where the segment that starts at `first` ends: the node after it, or NULL. The graph is marked and
 * numbered. */
const tenon_node *segment_end(const tenon_node *first);
/* Copies those nodes into x->into, with ports for all that enters and leaves. `ports` lists their originals.
 */
tenon_status segment_extract(call *c, extraction *x, const tenon_node *first, const tenon_node *end,
                             const tenon_tensor ***ports);
/* Whether the graph's shapes follow from its inputs' shapes, with no control flow. It marks the graph. */
bool graph_is_flat(graph *g);
/* Chooses the segment's kind, and compiles it unless that has to wait for shapes. */
tenon_status segment_compile(call *c, tenon_model *model, segment *s);

/* plan_cache.c: a segment's plans for single sets of shapes. */
tenon_status plan_acquire(call *c, tenon_model *model, segment *s, const char *key, plan **result);
void plan_release(call *c, tenon_model *model, segment *s, plan *released);
/* Destroys the plans that no session uses, but for the latest `kept`. It leaves them if a thread is
 * compiling. */
void plans_trim(call *c, tenon_model *model, segment *s, uint32_t kept);
void segment_destroy(call *c, segment *s);

/* feedback.c */
/* Lists the ties that the `feedback` setting asks for. */
tenon_status feedback_read(call *c, tenon_model *model);
/* Whether the output can become the input. `mistake` is the status if not. */
tenon_status feedback_check(call *c, tenon_status mistake, const tenon_port *output, const tenon_port *input);

#endif
