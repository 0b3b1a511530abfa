/* The helper's host: the core's, and entries that pass on what only the application can know or decide. Graph
 * editing is absent, since no call here is one that may edit. */
#include "core/base/notes.h"
#include "core/host/table.h"
#include "helper.h"

plugin guest;
const control *control_page;
static plugin_host host;

static void forward_record(void *self, const tenon_failure *failure, const failure_context *context,
                           const tenon_node *node)
{
    (void)self, (void)context;
    tell_text((message){.kind = TELL_REPORT,
                        .status = failure->status,
                        .node = node ? node->id : NO_NODE,
                        .values = {failure->severity == TENON_SEVERITY_WARNING}},
              failure->message);
}

static void forward_note(void *self, const char *line)
{
    (void)self;
    tell_text((message){.kind = TELL_NOTE}, line);
}

void begin_call(call *c, tenon_phase phase)
{
    static notes forwarded = {.forward = forward_note};
    call_begin(c, phase, NULL);
    c->listener = forward_record;
    c->context.notes = &forwarded;
}

/* A refusal has no text, since the application's core has recorded it already. */
static tenon_status fall_back(tenon_call *public, const char *reason)
{
    tell_text((message){.kind = TELL_FALL_BACK}, reason);
    tenon_status status = await_answer();
    return status == TENON_OK ? status : FAIL(frame_of(public)->call, status, NULL, "%s", "");
}

/* The constants stay in the sealed copy, for a restart. */
static void constants_done(tenon_call *public, const tenon_node *node)
{
    (void)public, (void)node;
}

static tenon_status poll_run(tenon_call *public)
{
    if (atomic_load_explicit(&control_page->stopped, memory_order_relaxed) != current_request()->sequence)
        return TENON_OK;
    return FAIL(frame_of(public)->call, TENON_ERROR_CANCELLED, NULL, "the run was stopped");
}

static void time_nodes(tenon_call *public, uint32_t first, uint32_t count, uint64_t nanoseconds)
{
    if (frame_of(public)->mode == MODE_EXECUTING && current_request()->values[1])
        tell((message){.kind = TELL_TIME, .values = {first, count, nanoseconds}}, NULL);
}

void start_host(void)
{
    static const tenon_host table = {HOST_SHARED_ENTRIES, .fall_back = fall_back,
                                     .constants_done = constants_done, .poll = poll_run,
                                     .time_nodes = time_nodes};
    host_init(&host, &table);
    plugin_init(&guest, &host, "");
}
