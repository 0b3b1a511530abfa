#include "core/call.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/runtime.h"
#include "core/text.h"

void call_begin(call *c, tenon_runtime *runtime, tenon_phase phase, tenon_failure *why)
{
    /* Every run starts here, so the record's kilobytes of text are left as they are. */
    memset(c, 0, offsetof(call, failure));
    memset(&c->heard, 0, sizeof *c - offsetof(call, heard));
    c->public = (tenon_call){.size = sizeof c->public, .phase = phase, .host = &core_host};
    c->runtime = runtime;
    c->why = why;
    c->failure.status = TENON_OK;
}

plugin *call_plugin(const call *c)
{
    return c->depth ? c->frames[c->depth - 1].plugin : c->blamed;
}

static void begin_record(const call *c, tenon_failure *record, tenon_status status, const tenon_node *node)
{
    const plugin *who = call_plugin(c);
    record->status = status > TENON_OK && status <= TENON_ERROR_FALLBACK ? status : TENON_ERROR_PLUGIN;
    record->severity = TENON_SEVERITY_ERROR;
    record->phase = c->public.phase;
    record->node_index = node ? node->source_index : -1;
    snprintf(record->plugin, sizeof record->plugin, "%s", who ? who->info.name : "");
    memset(record->reserved, 0, sizeof record->reserved);
    record->op[0] = record->node[0] = record->operands[0] = '\0';
    if (node) {
        describe_node(record, node);
    } else if (c->located) {
        record->node_index = c->place.index;
        make_printable(memcpy(record->op, c->place.op, sizeof record->op));
        make_printable(memcpy(record->node, c->place.name, sizeof record->node));
    }
}

void host_locate(tenon_call *public, int32_t source_index, const char *source_op, const char *name)
{
    call *c = call_of(public);
    c->located = source_op != NULL;
    c->place.index = source_index;
    snprintf(c->place.op, sizeof c->place.op, "%s", source_op ? source_op : "");
    snprintf(c->place.name, sizeof c->place.name, "%s", name ? name : "");
}

static void write_record(const call *c, tenon_failure *record, tenon_status status, const tenon_node *node,
                         const char *format, va_list args) TENON_PRINTF(5, 0);
static void write_record(const call *c, tenon_failure *record, tenon_status status, const tenon_node *node,
                         const char *format, va_list args)
{
    /* The arguments may quote the record's old message. */
    char message[sizeof record->message];
    size_t used = c->pass_name ? (size_t)snprintf(message, 80, "pass %.64s: ", c->pass_name) : 0;
    vsnprintf(message + used, sizeof message - used, format, args);
    begin_record(c, record, status, node);
    make_printable(message);
    memcpy(record->message, message, strlen(message) + 1);
}

TENON_PRINTF(4, 0)
void host_fail(tenon_call *public, tenon_status status, const tenon_node *node, const char *format,
               va_list args)
{
    call *c = call_of(public);
    if (c->stuck)
        return;
    write_record(c, &c->failure, status, node, format, args);
    c->failed_node = node;
    c->heard = false;
}

tenon_status call_complete_record(call *c, tenon_status status)
{
    if (status == TENON_OK)
        return status;
    return FAIL(c, status, NULL, "%s", c->failure.message);
}

TENON_PRINTF(5, 0)
void host_report(tenon_call *public, tenon_severity severity, tenon_status status, const tenon_node *node,
                 const char *format, va_list args)
{
    call *c = call_of(public);
    tenon_failure record;
    write_record(c, &record, status, node, format, args);
    record.severity = severity == TENON_SEVERITY_WARNING ? severity : TENON_SEVERITY_ERROR;
    hooks_dispatch(c, &record, node);
    if (record.severity == TENON_SEVERITY_ERROR && c->public.phase == TENON_PHASE_TEARDOWN)
        call_keep(c, &record);
}

void call_enter(call *c, plugin *who)
{
    if (c->depth == 0)
        call_settle(c, c->failure.status);
    c->public.model = c->model;
    c->public.session = c->session;
    frame *top = &c->frames[c->depth++];
    top->plugin = who;
    list_init(&top->temporaries);
}

tenon_status call_leave(call *c, tenon_status status)
{
    if (status != TENON_OK && c->failure.status == TENON_OK)
        tenon_record(&c->public, status, NULL, "failed without giving a cause (status %d)", (int)status);
    /* The record decides the status, so that the caller and the hooks agree. */
    if (status != TENON_OK || c->stuck)
        status = c->failure.status;
    ledger_free_temporaries(&c->frames[--c->depth]);
    c->located = c->located && c->depth;
    if (status == TENON_OK && c->depth == 0)
        call_forget(c);
    return status;
}

tenon_status fail_as_left_behind(call *c, const plugin *who)
{
    return FAIL(
        c, TENON_ERROR_DEVICE, NULL,
        "'%s' cannot be used in the child of a fork(): %.1024s. Create the runtime in the child instead",
        who->info.name, who->failure.message);
}

void call_forget(call *c)
{
    c->failure.status = TENON_OK;
    c->heard = c->stuck = false;
}

void call_keep(call *c, const tenon_failure *record)
{
    if (c->result != TENON_OK)
        return;
    c->result = record->status;
    if (c->why)
        *c->why = *record;
}

void call_announce(call *c, tenon_failure *record)
{
    if (!c->heard)
        hooks_dispatch(c, &c->failure, c->failed_node);
    *record = c->failure;
    call_forget(c);
}

tenon_status call_adopt(call *c, const tenon_failure *record)
{
    c->failure = *record;
    c->heard = true;
    return record->status;
}

tenon_status call_settle(call *c, tenon_status status)
{
    if (status == TENON_OK)
        return status;
    if (c->failure.status != TENON_OK) {
        tenon_failure record;
        call_announce(c, &record);
        call_keep(c, &record);
    }
    return c->result != TENON_OK ? c->result : status;
}

void *core_calloc(call *c, size_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes ? bytes : 1);
    if (!memory)
        out_of_memory(c, count * bytes);
    return memory;
}

void copy_sized(void *to, size_t capacity, const void *from)
{
    memset(to, 0, capacity);
    if (from) {
        uint32_t size = *(const uint32_t *)from;
        memcpy(to, from, size < capacity ? size : capacity);
    }
}
