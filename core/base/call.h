/* The error sink of one call of the API.
 *
 * A function that fails records the cause with FAIL() and returns the status. The record is then pending, and
 * one of three things happens to it:
 *
 *   call_flush()    the work has failed: the hooks hear it, and the application gets it if it is the first
 *   call_recover()  the work goes on another way: only the hooks hear it
 *   call_clear()    it was an answer, such as a declined node: nobody hears it
 *
 * Flushing again does nothing. Code that cleans up after a failure flushes first, so that the hooks can still
 * look at the graph. Nothing here allocates. */
#ifndef TENON_CORE_CALL_H
#define TENON_CORE_CALL_H

#include <tenon/inspect.h>

#include "core/base/list.h"

/* The node of the source file that an importer is reading. */
typedef struct source_location {
    int32_t index;
    char op[sizeof((tenon_failure *)0)->op];
    char name[sizeof((tenon_failure *)0)->node];
} source_location;

/* What the hooks are told of a model. */
typedef struct model_facts {
    const char *path; /* NULL if it came from memory */
    const char *name; /* in the configuration, or NULL */
    uint32_t flags;
    const char **overrides;
    uint32_t override_count;
    tenon_mark *marks; /* one for each hook that makes them; NULL until the source is read */
    /* These are for plugins. */
    tenon_progress_fn *progress; /* or NULL */
    void *progress_self;
    const tenon_block *kept; /* the entry of the cache on disk that its constants lie in, if it is mapped */
} model_facts;

/* What a failure or a note is about. It only labels: work takes what it acts on as arguments. Each pointer is
 * NULL where it does not apply. */
typedef struct failure_context {
    tenon_phase phase;
    const char *plugin; /* that is running, or that is to blame */
    const char *pass;
    const source_location *location;
    const char *body;  /* the path to the body that is being imported */
    const void *model; /* these two go into each tenon_call */
    const void *session;
    const model_facts *facts;
    const tenon_graph *graph;
    const tenon_shape *shapes; /* of a session's inputs */
    const tenon_span *inputs;  /* of a run */
    uint64_t deadline_ns;
    uint64_t seed;
    struct notes *notes;
} failure_context;

typedef void failure_listener(void *self, const tenon_failure *record, const failure_context *context,
                              const tenon_node *node);

typedef struct call {
    failure_context context;
    failure_listener *listener; /* or NULL */
    void *listener_self;
    tenon_failure *why;    /* the application's, or NULL */
    tenon_status result;   /* of the first failure that was flushed */
    uint32_t plugin_depth; /* calls into plugins that have not returned */

    tenon_failure failure; /* pending unless its status is TENON_OK */
    failure_context failed_in;
    const tenon_node *failed_node;
    bool is_reported; /* the hooks have heard the pending failure already */
    bool is_sticky;   /* no later failure replaces the pending one */
} call;

void call_begin(call *c, tenon_phase phase, tenon_failure *why);
/* For work amid another call's, whose failures must not displace that one's. */
void call_begin_nested(call *c, const call *outer, tenon_failure *why);

TENON_PRINTF(4, 5)
void call_fail(call *c, tenon_status status, const tenon_node *node, const char *format, ...);
TENON_PRINTF(4, 0)
void call_vfail(call *c, tenon_status status, const tenon_node *node, const char *format, va_list args);
/* Yields the status. A macro, so that static analysis sees which one is returned. */
#define FAIL(c, status, node, ...) (call_fail(c, status, node, __VA_ARGS__), (status))

/* Goes to the hooks at once: a warning, or a failure besides the pending one. */
TENON_PRINTF(5, 0)
void call_vreport(call *c, tenon_severity severity, tenon_status status, const tenon_node *node,
                  const char *format, va_list args);
TENON_PRINTF(4, 5)
void call_warn(call *c, tenon_status status, const tenon_node *node, const char *format, ...);

/* Tells the application, if the call is for a model that it listens to. */
void call_progress(const call *c, const char *what, uint64_t done, uint64_t total);

/* Returns the status of the call's first failure, or TENON_OK if `status` is. */
tenon_status call_flush(call *c, tenon_status status);
/* Also copies the failure to `record`. */
void call_recover(call *c, tenon_failure *record);
void call_clear(call *c);
/* These two take a record that the hooks have heard: it becomes the pending failure, or else the call's
 * result if there is none yet. */
tenon_status call_rethrow(call *c, const tenon_failure *record);
void call_set_result(call *c, const tenon_failure *record);

typedef struct saved_context {
    call *call;
    failure_context before;
} saved_context;

static inline void restore_context(const saved_context *saved)
{
    saved->call->context = saved->before;
}

/* What the rest of the enclosing block sets in c->context is undone when the block ends. */
#define SCOPE_CONTEXT(c)                                                                                     \
    __attribute__((cleanup(restore_context), unused)) saved_context saved_ = {c, (c)->context}

static inline tenon_status out_of_memory(call *c, size_t bytes)
{
    return FAIL(c, TENON_ERROR_MEMORY, NULL, "out of memory (%zu bytes were needed)", bytes);
}

/* calloc() that records its failure. */
void *checked_calloc(call *c, size_t count, size_t bytes);

#endif
