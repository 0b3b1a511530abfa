/* A session: the memory and backend instances that runs of one plan need. */
#ifndef TENON_CORE_SESSION_H
#define TENON_CORE_SESSION_H

#include "core/compile/model.h"
#include "core/runtime/buffer.h"

/* A partition, as prepared for the session. */
typedef struct prepared {
    partition *part; /* the plan's, or a replacement of it */
    void *instance;
    tenon_span *spans; /* its inputs, then its outputs */
    tenon_bindings bindings;
    bool needs_bind; /* the backend has not yet accepted these spans */
    block *scratch;  /* shared by all partitions whose backends use one allocator */
} prepared;

struct tenon_session {
    atomic_uint references;
    tenon_model *model;
    plan *plan;
    arena memory;
    tenon_buffer **arenas; /* for each backend; NULL where the plan has nothing */
    tenon_buffer **bound;  /* for each input, then each output */
    tenon_span *spans;     /* for each slot */
    prepared *partitions;
    uint32_t prepared_count;
    session_blocks blocks;

    /* During a call that changes the session, one more than the runtime's fork_count; else 0. */
    uint32_t busy;
    atomic_bool cancelled;
    uint64_t deadline_ns;
    bool profiling;
    tenon_timing *timings; /* room for one for each node */
    uint32_t timing_count;
};

/* One run. The times are on the monotonic clock, and 0 is never. */
typedef struct run {
    scratch_space scratch; /* the subject of a backend's frame */
    tenon_session *session;
    uint64_t deadline;
    const partition *part; /* that is executing, or NULL */
    uint64_t timeout;      /* of that */
} run;

/* session.c */
/* Starts a call of the API that changes the session, or fails if a fork has made the session unusable in this
 * process. session_leave() ends the call, and flushes `status`. */
tenon_status session_enter(call *c, tenon_session *session, tenon_failure *why);
tenon_status session_leave(call *c, tenon_session *session, tenon_status status);
tenon_span session_own_span(const tenon_session *session, uint32_t slot_index);
/* Prepares `part` in place of the partition that `p` has. */
tenon_status session_replace(call *c, tenon_session *session, prepared *p, partition *part);

/* binding.c: brings each partition's spans up to date with the session's, and tells the backends of changes.
 */
tenon_status session_bind(call *c, tenon_session *session);

/* recovery.c: lets backends that lost their devices come back, and replaces those that have retired. */
tenon_status session_recover(call *c, run *r);

/* run.c */
void session_reset_state(tenon_session *session);
HOST_FUNCTION(poll)
HOST_FUNCTION(time_nodes)

#endif
