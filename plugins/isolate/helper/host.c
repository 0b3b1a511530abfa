/* The helper's host: the core's, and entries that pass on what only the application can know or decide. Graph
 * editing is absent, since no call here is one that may edit. */
#include "core/base/notes.h"
#include "core/host/table.h"
#include "helper.h"

plugin guest;
const control *control_page;
static plugin_host host;

/* A failure of a nested call, such as an allocator's `free`, which the plugin may return as its own. The
 * application's hooks would then hear it twice, so it waits here. Its status is TENON_OK if there is none. */
static tenon_failure withheld;

static void send_record(const tenon_failure *failure, const tenon_node *node)
{
    tell_text((message){.kind = TELL_REPORT,
                        .status = failure->status,
                        .node = node ? node->id : NO_NODE,
                        .values = {failure->severity == TENON_SEVERITY_WARNING}},
              failure->message);
}

void flush_records(const call *failed)
{
    bool is_in_reply =
        failed && failed->is_reported && strcmp(failed->failure.message, withheld.message) == 0;
    if (withheld.status != TENON_OK && !is_in_reply)
        send_record(&withheld, NULL);
    withheld.status = TENON_OK;
}

static void forward_record(void *self, const tenon_failure *failure, const failure_context *context,
                           const tenon_node *node)
{
    const call *request = self;
    flush_records(NULL);
    if (request->plugin_depth && context != &request->context && !node)
        withheld = *failure;
    else
        send_record(failure, node);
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
    c->listener_self = c;
    c->context.notes = &forwarded;
}

/* A refusal has no text, since the application's core has recorded it already. */
static tenon_status fall_back(tenon_call *public, const char *reason)
{
    tell_text((message){.kind = TELL_FALL_BACK}, reason);
    int none = -1;
    tenon_status status = await_answer(&none).status;
    return status == TENON_OK ? status : FAIL(frame_of(public)->call, status, NULL, "%s", "");
}

/* The constants stay in the sealed copy, for a restart. */
static void constants_done(tenon_call *public, const tenon_node *node)
{
    (void)public, (void)node;
}

static void constant_part_done(tenon_call *public, const tenon_tensor *constant, size_t offset, size_t bytes)
{
    (void)public, (void)constant, (void)offset, (void)bytes;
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

static void progress(tenon_call *public, const char *what, uint64_t done, uint64_t total)
{
    (void)public;
    tell_text((message){.kind = TELL_PROGRESS, .values = {done, total}}, what);
}

#define REFUSE(kind, words)                                                                                  \
    static tenon_status refuse_##kind(tenon_call *public, const tenon_##kind *given)                         \
    {                                                                                                        \
        (void)given;                                                                                         \
        return FAIL(frame_of(public)->call, TENON_ERROR_CONFIG, NULL,                                        \
                    "isolation = process is for backends, but '%s' registers " words, guest.info.name);      \
    }
REFUSE(importer, "an importer")
REFUSE(pass, "a pass")
REFUSE(hook, "a hook")
REFUSE(isolator, "an isolator")
REFUSE(store, "a store")

void start_host(void)
{
    static tenon_host table = {
        HOST_SHARED_ENTRIES, .fall_back = fall_back,   .constants_done = constants_done,
        .poll = poll_run,    .time_nodes = time_nodes, .constant_part_done = constant_part_done};
    table.register_importer = refuse_importer;
    table.register_pass = refuse_pass;
    table.register_hook = refuse_hook;
    table.register_isolator = refuse_isolator;
    table.register_store = refuse_store;
    table.progress = progress;
    host_init(&host, &table);
    plugin_init(&guest, &host, "");
}
