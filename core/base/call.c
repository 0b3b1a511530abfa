#include "core/base/call.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"

/* Member by member, since every run starts here and the record is kilobytes long. */
void call_begin(call *c, tenon_phase phase, tenon_failure *why)
{
    c->context = (failure_context){.phase = phase};
    c->listener = NULL;
    c->listener_self = NULL;
    c->why = why;
    c->result = TENON_OK;
    c->plugin_depth = 0;
    call_clear(c);
}

void call_begin_nested(call *c, const call *outer, tenon_failure *why)
{
    call_begin(c, outer->context.phase, why);
    c->listener = outer->listener;
    c->listener_self = outer->listener_self;
    c->context.model = outer->context.model;
    c->context.facts = outer->context.facts;
}

TENON_PRINTF(5, 0)
static void write_record(tenon_failure *record, const failure_context *context, tenon_status status,
                         const tenon_node *node, const char *format, va_list args)
{
    /* The arguments may quote the record's old message. */
    char message[sizeof record->message];
    size_t used = context->pass ? (size_t)snprintf(message, 80, "pass %.64s: ", context->pass) : 0;
    vsnprintf(message + used, sizeof message - used, format, args);
    make_printable(message);
    memcpy(record->message, message, strlen(message) + 1);

    record->status = status > TENON_OK && status <= TENON_ERROR_FALLBACK ? status : TENON_ERROR_PLUGIN;
    record->severity = TENON_SEVERITY_ERROR;
    record->phase = context->phase;
    record->node_index = node ? node->source_index : -1;
    snprintf(record->plugin, sizeof record->plugin, "%s", context->plugin ? context->plugin : "");
    memset(record->reserved, 0, sizeof record->reserved);
    record->op[0] = record->node[0] = record->operands[0] = '\0';
    if (node) {
        describe_node(record, node);
    } else if (context->location) {
        record->node_index = context->location->index;
        make_printable(memcpy(record->op, context->location->op, sizeof record->op));
        name_node(record, context->body, context->location->name);
    }
}

void call_vfail(call *c, tenon_status status, const tenon_node *node, const char *format, va_list args)
{
    if (c->is_sticky)
        return;
    write_record(&c->failure, &c->context, status, node, format, args);
    c->failed_in = c->context;
    c->failed_node = node;
    c->is_reported = false;
}

void call_fail(call *c, tenon_status status, const tenon_node *node, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    call_vfail(c, status, node, format, args);
    va_end(args);
}

void call_vreport(call *c, tenon_severity severity, tenon_status status, const tenon_node *node,
                  const char *format, va_list args)
{
    tenon_failure record;
    write_record(&record, &c->context, status, node, format, args);
    record.severity = severity == TENON_SEVERITY_WARNING ? severity : TENON_SEVERITY_ERROR;
    if (c->listener)
        c->listener(c->listener_self, &record, &c->context, node);
    if (record.severity == TENON_SEVERITY_ERROR && c->context.phase == TENON_PHASE_TEARDOWN)
        call_set_result(c, &record);
}

void call_warn(call *c, tenon_status status, const tenon_node *node, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    call_vreport(c, TENON_SEVERITY_WARNING, status, node, format, args);
    va_end(args);
}

void call_clear(call *c)
{
    c->failure.status = TENON_OK;
    c->is_reported = c->is_sticky = false;
}

void call_set_result(call *c, const tenon_failure *record)
{
    if (c->result != TENON_OK)
        return;
    c->result = record->status;
    if (c->why)
        *c->why = *record;
}

void call_recover(call *c, tenon_failure *record)
{
    if (!c->is_reported && c->listener)
        c->listener(c->listener_self, &c->failure, &c->failed_in, c->failed_node);
    *record = c->failure;
    call_clear(c);
}

tenon_status call_rethrow(call *c, const tenon_failure *record)
{
    c->failure = *record;
    c->failed_node = NULL;
    c->is_reported = true;
    return record->status;
}

tenon_status call_flush(call *c, tenon_status status)
{
    if (status == TENON_OK)
        return status;
    if (c->failure.status != TENON_OK) {
        tenon_failure record;
        call_recover(c, &record);
        call_set_result(c, &record);
    }
    return c->result != TENON_OK ? c->result : status;
}

void *checked_calloc(call *c, size_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes ? bytes : 1);
    if (!memory)
        out_of_memory(c, count * bytes);
    return memory;
}

void call_progress(const call *c, const char *what, uint64_t done, uint64_t total)
{
    const model_facts *facts = c->context.facts;
    if (!facts || !facts->progress)
        return;
    char text[128];
    snprintf(text, sizeof text, "%s", what);
    make_printable(text);
    facts->progress(facts->progress_self, text, done, total);
}
