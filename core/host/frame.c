#include <stdio.h>

#include "core/base/notes.h"
#include "core/host/ledger.h"
#include "core/host/store.h"
#include "core/host/table.h"

bool frame_enter(frame *f, call *c, plugin *who, frame_mode mode, void *subject)
{
    /* The plugin's own failure would replace one that is pending. */
    if (c->plugin_depth++ == 0)
        call_flush(c, c->failure.status);
    f->public = (tenon_call){sizeof f->public, c->context.phase, who->host->table, c->context.model,
                             c->context.session};
    f->call = c;
    f->plugin = who;
    f->mode = mode;
    f->subject = subject;
    list_init(&f->temporaries);
    f->found.data = NULL;
    f->outer_plugin = c->context.plugin;
    f->outer_location = c->context.location;
    c->context.plugin = who->info.name;
    return !who->left_behind;
}

tenon_status frame_leave(frame *f, tenon_status status)
{
    call *c = f->call;
    if (f->plugin->left_behind && f->mode != MODE_RELEASING)
        status = fail_as_left_behind(c, f->plugin);
    if (status != TENON_OK && c->failure.status == TENON_OK)
        call_fail(c, status, NULL, "failed without giving a cause (status %d)", (int)status);
    /* The record decides the status, so that the caller and the hooks agree. */
    if (status != TENON_OK || c->is_sticky)
        status = c->failure.status;
    ledger_free_temporaries(f);
    if (f->found.data)
        store_unmap(&f->found);
    c->context.plugin = f->outer_plugin;
    c->context.location = f->outer_location;
    if (--c->plugin_depth == 0 && status == TENON_OK)
        call_clear(c);
    return status;
}

tenon_status fail_as_left_behind(call *c, const plugin *who)
{
    return FAIL(c, TENON_ERROR_DEVICE, NULL,
                "'%s' cannot be used in the child of a fork(): %.1024s. Isolate it, or fork before using it",
                who->info.name, who->failure.message);
}

TENON_PRINTF(4, 0)
void host_fail(tenon_call *public, tenon_status status, const tenon_node *node, const char *format,
               va_list args)
{
    call_vfail(frame_of(public)->call, status, node, format, args);
}

TENON_PRINTF(5, 0)
void host_report(tenon_call *public, tenon_severity severity, tenon_status status, const tenon_node *node,
                 const char *format, va_list args)
{
    call_vreport(frame_of(public)->call, severity, status, node, format, args);
}

TENON_PRINTF(2, 0) void host_note(tenon_call *public, const char *format, va_list args)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, args);
    notes_add(frame_of(public)->call, text);
}

void host_progress(tenon_call *public, const char *what, uint64_t done, uint64_t total)
{
    call_progress(frame_of(public)->call, what, done, total);
}

void host_locate(tenon_call *public, int32_t source_index, const char *source_op, const char *name)
{
    frame *f = frame_of(public);
    f->location.index = source_index;
    snprintf(f->location.op, sizeof f->location.op, "%s", source_op ? source_op : "");
    snprintf(f->location.name, sizeof f->location.name, "%s", name ? name : "");
    f->call->context.location = source_op ? &f->location : NULL;
}
