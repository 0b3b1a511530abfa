/* One call from the core into a plugin. The plugin gets the frame as its tenon_call, and hands it back with
 * each call of the host. */
#ifndef TENON_CORE_FRAME_H
#define TENON_CORE_FRAME_H

#include "core/host/plugin.h"

/* An allocator or the evaluator may run within another plugin, up to this depth. */
enum { MAX_PLUGIN_DEPTH = 8 };

/* Which host functions the plugin may call, besides those that are always open, and what they act on. */
typedef enum frame_mode {
    MODE_PLAIN,
    MODE_RELEASING,  /* as PLAIN, but skipped without an error for a plugin that was left behind */
    MODE_OPENING,    /* register_* */
    MODE_IMPORTING,  /* graph edits, scopes, map_file and add_metadata, on an editor */
    MODE_REWRITING,  /* graph edits, on an editor */
    MODE_PLACING,    /* fall_back, on a network */
    MODE_COMPILING,  /* fall_back, weights, constants_done and need_scratch, on an executable_memory */
    MODE_PREPARING,  /* session_memory, on a session_blocks */
    MODE_RESHAPING,  /* session_memory and need_scratch, on a session_blocks */
    MODE_RECOVERING, /* poll, on a scratch_space */
    MODE_EXECUTING,  /* poll, scratch and time_nodes, on a scratch_space */
} frame_mode;

typedef struct frame {
    tenon_call public;
    call *call;
    plugin *plugin;
    frame_mode mode;
    void *subject; /* as the mode says */
    list temporaries;
    tenon_block found; /* by find(), unless its `data` is NULL */
    source_location location;
    /* Of the call's context, to be put back. */
    const char *outer_plugin;
    const source_location *outer_location;
} frame;

static inline frame *frame_of(tenon_call *public)
{
    return CONTAINER_OF(public, frame, public);
}

/* Returns whether the plugin may be called. frame_leave() follows either way, and checks the plugin's status.
 */
bool frame_enter(frame *f, call *c, plugin *who, frame_mode mode, void *subject);
tenon_status frame_leave(frame *f, tenon_status status);

/* Calls `table.entry(table.self, call, ...)` in a frame, and yields its checked status. */
#define INVOKE(c, who, mode, subject, table, entry, ...)                                                     \
    __extension__({                                                                                          \
        frame frame_;                                                                                        \
        bool may_call_ = frame_enter(&frame_, c, who, mode, subject);                                        \
        frame_leave(&frame_,                                                                                 \
                    may_call_ ? (table).entry((table).self, &frame_.public, ##__VA_ARGS__) : TENON_OK);      \
    })
#define INVOKE_BACKEND(c, who, mode, subject, ...) INVOKE(c, who, mode, subject, (who)->backend, __VA_ARGS__)

tenon_status fail_as_left_behind(call *c, const plugin *who);

/* Fails unless `is_allowed`: a plugin called the host in a way that the contract forbids. */
static inline tenon_status host_require(call *c, bool is_allowed, const char *function, const char *when)
{
    return is_allowed ? TENON_OK
                      : FAIL(c, TENON_ERROR_PLUGIN, NULL, "%s() may be called only %s", function, when);
}

#endif
