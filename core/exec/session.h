/* A session: a model's values, and for each segment an instance of its plan. */
#ifndef TENON_CORE_SESSION_H
#define TENON_CORE_SESSION_H

#include "core/exec/shaped_graph.h"
#include "core/exec/value.h"

typedef struct scratch_block {
    block *block;   /* or NULL */
    block **shared; /* that, or an earlier user's of the same allocator; NULL until the backend needs one */
} scratch_block;

/* A partition, as prepared for the session. */
typedef struct prepared {
    partition *part; /* the plan's, or a replacement of it */
    void *instance;
    tenon_span *spans; /* its inputs, then its outputs */
    tenon_bindings bindings;
    bool needs_bind; /* the backend has not yet accepted these spans */
    size_t scratch_bytes;
    tenon_partition_info info; /* filled in when it is asked for */
} prepared;

/* What a session needs to run one plan. Backends know it as a session. */
typedef struct instance {
    plan *plan;
    arena memory;
    shaped_graph *shaped;  /* of an open plan */
    tenon_buffer **arenas; /* for each backend; NULL where the plan has nothing */
    tenon_span *spans;     /* for each slot */
    value **values;        /* for each of the first slots */
    tenon_buffer **held;   /* likewise: what a backend was last bound to, which must outlive that */
    prepared *partitions;
    uint32_t prepared_count;
    tenon_buffer *undo; /* what this run has overwritten in caches, or NULL */
    size_t undo_bytes;
    bool has_run;
    session_blocks blocks;
    tenon_node_info *node_infos; /* of an open plan; filled in when they are asked for */
    tenon_timing *timings;       /* room for one for each node */
    uint32_t timing_count;
    uint32_t timings_first_node; /* what has been added to their nodes' ids */
} instance;

typedef struct segment_state {
    segment *segment;
    char *key;
    instance *instance; /* or NULL */
    bool is_current;    /* the instance has the shapes that follow from the key */
    tenon_segment_info info;
} segment_state;

/* An output that becomes an input. A run leaves them joined: both show the same memory, and the output's next
 * is spare. A cache that is updated in place is joined during the run too. */
typedef struct tie {
    uint32_t output; /* TENON_NONE if the input is not tied */
    bool is_joined;
    storage spare;
    tenon_shape first_shape; /* that the application last gave the input */
} tie;

typedef struct entry_state {
    const entry_point *entry;
    const tenon_graph *graph;  /* the entry point's */
    segment_state *segments;   /* NULL until it is first selected */
    tie *ties;                 /* for each input */
    bool is_open;              /* it has been selected with success */
    bool is_resolved;          /* it is flat, and its instance has the shapes that the inputs have now */
    tenon_graph ports;         /* for tenon_session_graph(), if it is not */
    tenon_shape *input_shapes; /* these two are for the hooks */
    tenon_span *input_spans;
} entry_state;

struct tenon_session {
    atomic_uint references;
    tenon_model *model;
    arena memory;
    value *values;
    tenon_buffer **arenas;  /* see values_create() */
    scratch_block *scratch; /* for each backend */
    entry_state *entries;
    entry_state *selected;
    uint32_t working_backend; /* for values that no plan touches: one that is known to work, or ANY_BACKEND */

    /* During a call that changes the session, one more than the runtime's fork_count; else 0. */
    uint32_t busy;
    atomic_bool cancelled;
    uint64_t deadline_ns;
    uint64_t seed; /* the state of the generator */
    bool profiling;
    bool keeps_caches_apart; /* until a reset, since a backend has refused to append */
};

/* One run. The times are on the monotonic clock, and 0 is never. */
typedef struct run {
    scratch_space scratch; /* the subject of a backend's frame */
    tenon_session *session;
    uint64_t deadline;
    uint64_t seed;
    instance *instance;    /* that is executing */
    const partition *part; /* of that, or NULL */
    uint64_t timeout;      /* of that */
    uint32_t next_timing;  /* of that instance */
    bool appends;          /* to a tied cache */
} run;

static inline value *input_value(const tenon_session *session, uint32_t index)
{
    return &session->values[session->selected->entry->values[index]];
}

/* The new values of the states follow the outputs. */
static inline value *output_value(const tenon_session *session, uint32_t index)
{
    return input_value(session, session->selected->graph->input_count + index);
}

static inline value *replaced_by(const tenon_session *session, const value *next)
{
    return &session->values[next->spec->replaces - session->model->values];
}

static inline const tenon_graph *instance_graph(const instance *in)
{
    return in->shaped ? &in->shaped->public : &in->plan->graph->public;
}

/* With the shape that it has in this instance. */
static inline const tenon_tensor *slot_tensor(const instance *in, uint32_t index)
{
    return instance_graph(in)->tensors[in->plan->slots[index].tensor->id];
}

/* session.c */
/* Starts a call of the API that changes the session, or fails if a fork has made the session unusable in this
 * process. session_leave() ends the call, and flushes `status`. */
tenon_status session_enter(call *c, tenon_session *session, tenon_failure *why);
tenon_status session_leave(call *c, tenon_session *session, tenon_status status);

/* reshape.c */
/* Fits a segment's instance to the values that it reads, and sizes those that it writes. `r` may be NULL. */
tenon_status segment_reshape(call *c, tenon_session *session, segment_state *s, run *r);
/* Fails if an input has no shape. Otherwise tells the hooks of the inputs, for the rest of the call. */
tenon_status session_take_inputs(call *c, tenon_session *session);
/* Binds the instances whose shapes and memory are settled. A run does the rest. */
tenon_status session_bind(call *c, const tenon_session *session);
/* Does what can be done before a run: reshapes a flat entry point, and binds. */
tenon_status session_reshape(call *c, tenon_session *session);

/* instance.c */
/* Takes over the use of the plan, even if it fails. The segment has no instance. */
tenon_status instance_create(call *c, tenon_session *session, segment_state *s, plan *p);
void instance_destroy(call *c, tenon_session *session, segment_state *s); /* if it has one */
/* Prepares `part` in place of the partition that `p` has. */
tenon_status instance_replace(call *c, tenon_session *session, instance *in, prepared *p, partition *part);
/* Brings the spans up to date with the values, which all have memory, and tells the backends of changes. */
tenon_status instance_bind(call *c, instance *in);

/* scratch.c */
/* Gives a block of at least the partition's need, or NULL if that is nothing. It is valid until the next
 * call. */
tenon_status scratch_reserve(call *c, tenon_session *session, const prepared *p, const block **result);
void scratch_free(call *c, tenon_session *session);

/* ports.c */
/* Checks the shape against the model's, and gives it to the input. */
tenon_status input_set_shape(call *c, tenon_session *session, uint32_t index, const tenon_shape *shape);
tenon_status input_check_shape(call *c, const tenon_port *port, tenon_type type, const tenon_shape *shape);
tenon_status require_port(call *c, const tenon_session *session, bool is_input, uint32_t index);

/* state.c: what a run leaves for the next, in states and tied inputs. */
tenon_status session_tie(call *c, tenon_session *session, uint32_t output, uint32_t input);
/* Before outputs are sized or written: gives those that are tied their own memory again. */
void ties_separate(call *c, tenon_session *session);
bool is_tied(const tenon_session *session, const value *port);
/* Before a cache's present, which is this slot, is sized: lets it lie where its past does, if it can. */
tenon_status cache_place(call *c, tenon_session *session, const instance *in, uint32_t index, run *r);
/* Ends a successful run. If it fails, it has changed nothing. */
tenon_status state_commit(call *c, tenon_session *session);
void state_reset_variables(const tenon_session *session);

/* overwrite.c */
/* The `cache_update` that makes the result in this slot of that value, if its backend can do so in place. */
const tenon_node *update_in_place(const instance *in, uint32_t index, const value *cache);
/* Before the instance's results are sized: lets those that update a cache lie where it does, if they can. */
tenon_status caches_place(call *c, tenon_session *session, instance *in, run *r);
void caches_end_run(const entry_state *e, bool has_failed);
HOST_FUNCTION(save_rows)

/* execute.c */
tenon_status run_check_time(call *c, const run *r, const tenon_node *node);
tenon_status segment_run(call *c, run *r, segment_state *s);
uint64_t monotonic_after(uint64_t nanoseconds); /* 0 stays 0 */
HOST_FUNCTION(poll)
HOST_FUNCTION(time_nodes)

/* recovery.c: lets backends that lost their devices come back, and replaces those that have retired. */
tenon_status session_recover(call *c, run *r);
/* The same for one instance. If it has run before, the session's state is reset unless *was_reset. */
tenon_status segment_recover(call *c, run *r, segment_state *s, bool *was_reset);

#endif
