/* One piece of work that the application asked for, and the route of its failures.
 *
 * A function that fails records the cause with FAIL() and returns the status. The record is pending until
 * call_settle() sends it to the hooks, which happens once however many levels settle it. Code that cleans up
 * after a failure settles first, so that the hooks still see the graph. */
#ifndef TENON_CORE_CALL_H
#define TENON_CORE_CALL_H

#include <tenon/inspect.h>

#include "core/list.h"

enum { CALL_MOST_FRAMES = 8 };

/* A plugin that is running within the call. An allocator or the evaluator may run within another plugin. */
typedef struct frame {
    struct plugin *plugin;
    list temporaries;
} frame;

/* The node of the source file that an importer is reading. */
typedef struct source_place {
    int32_t index;
    char op[sizeof((tenon_failure *)0)->op];
    char name[sizeof((tenon_failure *)0)->node];
} source_place;

typedef struct call {
    tenon_call public;
    tenon_runtime *runtime;
    tenon_failure *why;  /* the caller's, or NULL */
    tenon_status result; /* the first failure that was settled */

    tenon_failure failure; /* pending unless its status is TENON_OK */
    source_place place;    /* if `located` */
    bool heard;            /* the hooks have had the pending one already */
    bool stuck;            /* a graph edit failed: the pending one stays */
    bool located;
    const tenon_node *failed_node;
    struct plugin *blamed; /* for failures outside any frame */

    uint32_t depth;
    frame frames[CALL_MOST_FRAMES];

    /* What the work is about. Each is NULL where it does not apply, and so decides which host calls are open.
     */
    tenon_model *model;
    struct graph *graph;
    bool editing;
    struct notes *notes;
    const char *pass_name;
    const tenon_shape *shapes;   /* that a session is being made for */
    struct plan *plan;           /* that is being made */
    struct partition *compiling; /* of that plan */
    tenon_session *session;
    bool preparing;
    struct run *run;
    tenon_line_fn *each_line; /* takes the notes instead */
    void *each_line_self;
} call;

static inline call *call_of(tenon_call *public)
{
    return CONTAINER_OF(public, call, public);
}

#define FAIL(c, status, node, ...) tenon_fail(&(c)->public, status, node, __VA_ARGS__)

/* Runs `expression`, a call into the plugin, and yields its checked status. It fails instead if the plugin
 * stayed with the parent process. */
#define INVOKE(c, plugin, expression)                                                                        \
    (call_enter(c, plugin),                                                                                  \
     call_leave(c, (plugin)->left_behind ? fail_as_left_behind(c, plugin) : (expression)))
/* The same for a call that frees something, which is then the parent's to free. */
#define INVOKE_RELEASE(c, plugin, expression)                                                                \
    ((plugin)->left_behind ? TENON_OK : INVOKE(c, plugin, expression))

void call_begin(call *c, tenon_runtime *runtime, tenon_phase phase, tenon_failure *why);
void call_enter(call *c, struct plugin *who);
tenon_status call_leave(call *c, tenon_status status);
tenon_status fail_as_left_behind(call *c, const struct plugin *who);
/* The plugin that is running, or else the one that is blamed, or NULL. */
struct plugin *call_plugin(const call *c);

/* Sends the pending failure to the hooks and keeps the first for the caller. Returns the status of that first
 * one, or TENON_OK if `status` is. */
tenon_status call_settle(call *c, tenon_status status);
/* Sends the pending failure to the hooks as one that the work may recover from, and copies it to `record`. */
void call_announce(call *c, tenon_failure *record);
/* Makes a record that the hooks have heard the pending failure. Returns its status. */
tenon_status call_adopt(call *c, const tenon_failure *record);
/* Keeps a record that the hooks have heard for the caller, if it is the first. */
void call_keep(call *c, const tenon_failure *record);
/* Drops the pending failure: it was an answer, such as a declined node. */
void call_forget(call *c);
/* For a function that has written the status and message of c->failure itself. */
tenon_status call_complete_record(call *c, tenon_status status);

void host_fail(tenon_call *public, tenon_status status, const tenon_node *node, const char *format,
               va_list args);
void host_report(tenon_call *public, tenon_severity severity, tenon_status status, const tenon_node *node,
                 const char *format, va_list args);
void host_locate(tenon_call *public, int32_t source_index, const char *source_op, const char *name);
/* Fails unless `open`: a plugin made a host call where the contract has none. */
static inline tenon_status host_require(call *c, bool open, const char *function, const char *when)
{
    return open ? TENON_OK : FAIL(c, TENON_ERROR_PLUGIN, NULL, "%s() may be called only %s", function, when);
}

static inline tenon_status out_of_memory(call *c, size_t bytes)
{
    return FAIL(c, TENON_ERROR_MEMORY, NULL, "out of memory (%zu bytes were needed)", bytes);
}

/* calloc() that records its failure. */
void *core_calloc(call *c, size_t count, size_t bytes);

/* Copies a struct that starts with its size; members that the other side does not know are zero. */
void copy_sized(void *to, size_t capacity, const void *from);

#endif
