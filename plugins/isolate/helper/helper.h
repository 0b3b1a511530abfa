/* tenon-helper: the process in which an isolated plugin runs. It serves one request at a time, and plays the
 * core's part for a backend. */
#ifndef ISOLATE_HELPER_H
#define ISOLATE_HELPER_H

#include <sys/queue.h>

#include "../protocol.h"

typedef struct mapping {
    void *start;
    size_t bytes;
    const void *root;
} mapping;

typedef struct held_block {
    tenon_block public;
    LIST_ENTRY(held_block) link;
    const struct named_allocator *from;
    char *key; /* of a session's memory */
} held_block;

typedef LIST_HEAD(allocation_list, allocation) allocation_list;
typedef LIST_HEAD(block_list, held_block) block_list;

typedef struct executable {
    void *own;
    tenon_partition partition;
    size_t scratch_bytes;
    SLIST_HEAD(hold_list, weights_hold) weights;
    const void *arrays[]; /* the partition's nodes, inputs and outputs */
} executable;

typedef struct session {
    LIST_ENTRY(session) link;
    const void *identity;
    uint32_t instance_count;
    block_list kept;
    held_block *scratch;
} session;

typedef struct instance {
    void *own;
    const executable *executable;
    session *session;
    tenon_bindings bindings;
    tenon_span *spans;
    tenon_block *bound;    /* by index; these two have one for each span and one more */
    tenon_block *attached; /* for the next bind */
} instance;

/* The request that is being served. */
typedef struct job {
    tenon_call call;
    message request;
    const void *payload;
    int fd;              /* that came with it, or -1; closed afterwards unless taken */
    uint64_t results[3]; /* for the reply */
    tenon_status status; /* these three are the recorded failure */
    uint32_t node;
    char cause[MOST_TEXT_BYTES];
    allocation_list temporaries;
    executable *compiling;
    session *preparing;
    const instance *executing;
    size_t scratch_used;
} job;

/* The one plugin of this process. */
typedef struct hosted {
    const control *control;
    const load_order *order;
    tenon_plugin descriptor;
    const tenon_setup *setup;
    void *state;
    bool is_opening;
    tenon_backend backend;
    tenon_evaluator evaluator;
} hosted;

extern hosted guest;
extern const tenon_host helper_host;

static inline job *job_of(tenon_call *call)
{
    return (job *)call;
}

#define FAIL(j, status, ...) tenon_fail(&(j)->call, status, NULL, __VA_ARGS__)

static inline tenon_status require(job *j, bool holds, const char *function, const char *when)
{
    return holds ? TENON_OK : FAIL(j, TENON_ERROR_PLUGIN, "%s() may be called only %s", function, when);
}

/* Copies a struct that starts with its size. */
static inline void copy_sized(void *to, size_t capacity, const void *from)
{
    memset(to, 0, capacity);
    if (from)
        memcpy(to, from, *(const uint32_t *)from < capacity ? *(const uint32_t *)from : capacity);
}

/* supervisor.c: returns in a new child, while this process stays to watch over it. */
void fork_worker(pid_t application);

/* main.c. These end the process if the application has gone. */
void tell(const job *j, message head, const void *payload);
void tell_data(const job *j, const void *data, size_t bytes);
/* Waits for the answer to what was told; its payload goes to `payload`. */
message await_answer(job *j, void *payload);
tenon_status map_image(job *j, mapping *image);
void unmap_image(const mapping *image);

/* life.c and backend.c: one for each request */
typedef tenon_status service(job *j);
service serve_greet, serve_load, serve_describe, serve_open, serve_destroy, serve_close;
service serve_list_devices, serve_evaluate, serve_claims_custom, serve_infer, serve_map_graph,
    serve_end_graph, serve_recover, serve_unmap_graph, serve_supports, serve_compile,
    serve_release_executable, serve_prepare, serve_release_instance, serve_attach, serve_bind, serve_execute;

/* memory.c */
/* For the helper's own needs, which are not charged to the plugin. */
void *take(job *j, size_t bytes);
void *host_alloc(tenon_call *call, size_t count, size_t bytes);
void *host_alloc_temporary(tenon_call *call, size_t count, size_t bytes);
void host_free(tenon_call *call, void *memory);
void free_temporaries(job *j);
tenon_status host_register_allocator(tenon_call *call, const tenon_allocator *given);
tenon_status host_unregister_allocator(tenon_call *call, const char *name);
tenon_status block_allocate(job *j, const char *allocator, size_t bytes, held_block **result);
void block_free(job *j, held_block *block); /* accepts NULL; a failure is reported at once */
tenon_status host_allocate_block(tenon_call *call, const char *allocator, size_t bytes,
                                 const tenon_block **block);
tenon_status host_free_block(tenon_call *call, const tenon_block *block);
/* These two free what the plugin has left; with `is_leak` they report it. The first destroys its allocators.
 */
void reclaim_blocks(job *j, bool is_leak);
void reclaim_heap(job *j, bool is_leak);

/* keeping.c: what the core would keep for models and sessions */
tenon_status host_weights(tenon_call *call, const char *allocator, const void *key, size_t key_bytes,
                          size_t bytes, const tenon_block **block, bool *fresh);
void release_weights(job *j, executable *holder);
session *join_session(job *j);
void leave_session(job *j, session *left);
tenon_status grow_scratch(job *j, session *owner, size_t bytes);
tenon_status host_session_memory(tenon_call *call, const char *allocator, const char *key, size_t bytes,
                                 const tenon_block **block);
tenon_status host_scratch(tenon_call *call, size_t bytes, tenon_span *span);

/* host.c */
/* A call into the plugin amid other work, whose failure is reported at once. */
void begin_side_job(job *side, const job *j);
void end_side_job(job *side, tenon_status status);

#endif
