/* A session: the memory and backend instances that runs of one plan need. */
#ifndef TENON_CORE_SESSION_H
#define TENON_CORE_SESSION_H

#include "core/buffer.h"
#include "core/plan.h"

/* A partition, as prepared for the session. */
typedef struct step {
    partition *part; /* the plan's, or a successor of it */
    void *instance;
    tenon_span *spans; /* its inputs, then its outputs */
    tenon_bindings bindings;
    bool is_stale;  /* its last `bind` failed */
    block *scratch; /* shared by all steps whose backends use one allocator */
} step;

/* A block that the session holds for a backend: under a key, or else as scratch. */
typedef struct kept_block {
    const plugin *who;
    const char *key;
    block *block;
} kept_block;

struct tenon_session {
    atomic_uint references;
    tenon_model *model;
    plan *plan;
    pool memory;
    tenon_buffer **arenas; /* for each backend; NULL where the plan has nothing */
    tenon_buffer **bound;  /* for each input, then each output */
    tenon_span *spans;     /* for each slot */
    step *steps;
    uint32_t prepared_count;
    kept_block *kept;
    uint32_t kept_count;

    /* During a call that changes the session, one more than the runtime's fork_count; else 0. */
    uint32_t busy;
    atomic_bool cancelled;
    uint64_t deadline_ns;
    bool profiling;
    tenon_timing *timings; /* room for one for each node */
    uint32_t timing_count;
};

/* session.c */
/* Brackets a call that changes c->session. Fails if a fork has made the session unusable in this process. */
tenon_status session_enter(call *c);
tenon_status session_leave(call *c, tenon_status status);
tenon_span session_own_span(const tenon_session *session, uint32_t slot_index);
tenon_status step_prepare(call *c, step *s, partition *part);
void step_release(call *c, const step *s);
/* Prepares `part`, with scratch of its own, in place of what the step has. */
tenon_status session_replace_step(call *c, step *s, partition *part);
tenon_status host_session_memory(tenon_call *public, const char *allocator_name, const char *key,
                                 size_t bytes, const tenon_block **result);

/* binding.c: brings each step's spans up to date with the session's, and tells the backends of changes. */
tenon_status session_bind_steps(call *c);

/* recovery.c: lets backends that lost their devices come back, and replaces those that have retired. */
tenon_status session_recover(call *c);

/* run.c */
void session_reset_state(tenon_session *session);
tenon_status host_scratch(tenon_call *public, size_t bytes, tenon_span *span);
tenon_status host_poll(tenon_call *public);
void host_time_nodes(tenon_call *public, uint32_t first, uint32_t count, uint64_t nanoseconds);

static inline void call_begin_in_session(call *c, tenon_session *session, tenon_phase phase,
                                         tenon_failure *why)
{
    call_begin_in_runtime(c, session->model->runtime, phase, why);
    c->model = session->model;
    c->graph = session->plan ? session->plan->graph : NULL;
    c->session = session;
}

#endif
