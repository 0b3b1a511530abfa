/* One request to the helper process, and all that can come back. A good run allocates nothing here. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "remote.h"

enum { WATCH_MS = 10, MAX_REPORTS = 64, MAX_CACHE_REQUESTS = 1 << 16 };
#define START_NS (30 * SECOND) /* for the helper to run at all, whatever the plugin's timeout is */
#define GRACE_NS SECOND        /* for a cancelled call to return, and for a dying helper to end */
#define LEAST_GRACE_NS                                                                                       \
    (100 * MILLISECOND) /* after a timeout, a call gets as long again, between these two                     \
                         */

typedef enum link_fault { NO_FAULT, HUNG_UP, UNREACHABLE, TIMED_OUT, IGNORED_STOP, BAD_MESSAGE } link_fault;

typedef struct conversation {
    remote *remote;
    tenon_call *call;
    exchange *x;
    uint64_t limit_ns;
    uint64_t started;
    uint64_t stopped;         /* when the helper was told to stop, or 0 */
    tenon_status stop_status; /* of the run then; TENON_OK if only the call was late */
    uint32_t results_in;
    uint32_t reports;
    uint32_t stand_ins;
    uint32_t cache_requests;
    tenon_status stand_in_status; /* the policy's answer, which is the same for all */
    const char *bad_message;
    int error; /* of the call on this side that left the helper unreachable */
} conversation;

static const char *const activities[ASK_COUNT] = {
    [ASK_GREET] = "starting",
    [ASK_LOAD] = "loading the library",
    [ASK_DESCRIBE] = "loading the library",
    [ASK_OPEN] = "opening the plugin",
    [ASK_LIST_DEVICES] = "listing devices",
    [ASK_EVALUATE] = "evaluating",
    [ASK_CLAIMS_CUSTOM] = "answering for a custom operator",
    [ASK_INFER] = "inferring the outputs of",
    [ASK_MAP_IMAGE] = "reading a graph",
    [ASK_END_GRAPH] = "ending a graph",
    [ASK_UNMAP_IMAGE] = "releasing a graph",
    [ASK_SUPPORTS] = "answering for",
    [ASK_WANTS_PARTITION] = "answering for",
    [ASK_COMPILE] = "compiling",
    [ASK_RELEASE_EXECUTABLE] = "releasing the executable of",
    [ASK_PREPARE] = "preparing",
    [ASK_RELEASE_INSTANCE] = "releasing an instance of",
    [ASK_ATTACH] = "binding",
    [ASK_BIND] = "binding",
    [ASK_RECOVER] = "recovering",
    [ASK_EXECUTE] = "executing",
    [ASK_DESTROY] = "destroying the backend",
    [ASK_CLOSE] = "closing the plugin",
};

uint64_t remote_timeout_ns(const remote *r)
{
    int64_t limit = r->isolation.timeout_ns ? r->isolation.timeout_ns : r->settings->default_timeout_ns;
    return limit ? (uint64_t)limit : INT64_MAX;
}

static link_fault bad_message(conversation *t, const char *what)
{
    t->bad_message = what;
    return BAD_MESSAGE;
}

static link_fault unreachable_helper(conversation *t)
{
    t->error = errno;
    return UNREACHABLE;
}

/* Only `execute` heeds a run's end: a restart that is cut short each time would never finish. */
static link_fault check_time(conversation *t)
{
    uint64_t now = monotonic_ns();
    bool is_late = now - t->started >= t->limit_ns;
    uint64_t grace = is_late ? MIN(MAX(t->limit_ns, LEAST_GRACE_NS), GRACE_NS) : GRACE_NS;
    if (t->stopped)
        return now - t->stopped < grace ? NO_FAULT : is_late ? TIMED_OUT : IGNORED_STOP;
    if (t->x->kind == ASK_EXECUTE)
        t->stop_status = t->call->host->poll(t->call);
    if (is_late || t->stop_status != TENON_OK) {
        t->stopped = now;
        atomic_store(&((control *)t->remote->control.data)->stopped, t->remote->sequence);
    }
    return NO_FAULT;
}

static link_fault await(conversation *t, short events)
{
    const process *helper = &t->remote->process;
    struct pollfd watched = {.fd = helper->socket, .events = events};
    for (int ready; (ready = poll(&watched, 1, WATCH_MS)) <= 0;) {
        if (ready < 0 && errno != EINTR)
            return unreachable_helper(t);
        /* A child of the helper may keep the socket open. What it wrote before it ended still counts. */
        if (process_has_ended(helper))
            return poll(&watched, 1, 0) > 0 ? NO_FAULT : HUNG_UP;
        link_fault late = check_time(t);
        if (late)
            return late;
    }
    return NO_FAULT;
}

static link_fault after_transfer(conversation *t, ssize_t moved, short events)
{
    if (moved > 0 || (moved < 0 && errno == EINTR))
        return NO_FAULT;
    if (moved == 0 || errno == EPIPE || errno == ECONNRESET)
        return HUNG_UP;
    return errno == EAGAIN ? await(t, events) : unreachable_helper(t);
}

static link_fault send_message(conversation *t, message head, const void *payload, int fd)
{
    head.magic = MESSAGE_MAGIC;
    head.sequence = t->remote->sequence;
    link_fault fault = NO_FAULT;
    for (size_t sent = 0; !fault && sent < sizeof head + head.payload_bytes;) {
        ssize_t moved = wire_send(t->remote->process.socket, &head, payload, fd, sent, MSG_DONTWAIT);
        sent += moved > 0 ? (size_t)moved : 0;
        fault = after_transfer(t, moved, POLLOUT);
    }
    return fault;
}

/* It takes no descriptors, so the kernel closes any that the helper attaches. */
static link_fault receive(conversation *t, void *data, size_t bytes)
{
    link_fault fault = NO_FAULT;
    for (size_t got = 0; !fault && got < bytes;) {
        ssize_t moved = recv(t->remote->process.socket, (char *)data + got, bytes - got, MSG_DONTWAIT);
        got += moved > 0 ? (size_t)moved : 0;
        fault = after_transfer(t, moved, POLLIN);
    }
    return fault;
}

static link_fault receive_text(conversation *t, const message *head, char text[MAX_TEXT_BYTES])
{
    if (head->payload_bytes >= MAX_TEXT_BYTES)
        return bad_message(t, "a text that is too long");
    text[head->payload_bytes] = '\0';
    return receive(t, text, (size_t)head->payload_bytes);
}

static const tenon_node *named_node(const exchange *x, uint32_t id)
{
    uint32_t index = x->node_count ? id - x->nodes[0]->id : 0;
    return id != NO_NODE && index < x->node_count ? x->nodes[index] : NULL;
}

static link_fault take_result(conversation *t, const message *head)
{
    if (t->results_in == t->x->result_count || head->payload_bytes != t->x->results[t->results_in].bytes)
        return bad_message(t, "a result of the wrong size");
    const piece *result = &t->x->results[t->results_in++];
    return receive(t, result->data, result->bytes);
}

/* The core applies the policy only while it places nodes. So a restart may use a stand-in that was allowed
 * then, but no new one: the partition retires instead, and falls back under the policy. */
static tenon_status allow_stand_in(const conversation *t, const char *reason)
{
    const exchange *x = t->x;
    if (x->is_repeat && !*x->has_stand_in)
        return tenon_fail(t->call, TENON_ERROR_FALLBACK, NULL,
                          "a restart may not bring in a stand-in, but %s", reason);
    if (!x->is_repeat)
        TENON_TRY(t->call->host->fall_back(t->call, reason));
    if (x->has_stand_in)
        *x->has_stand_in = true;
    return TENON_OK;
}

static link_fault take_text(conversation *t, const message *head)
{
    char text[MAX_TEXT_BYTES];
    link_fault fault = receive_text(t, head, text);
    tenon_call *call = t->call;
    if (fault)
        return fault;
    if (head->kind == TELL_NOTE)
        tenon_note(call, "%s", text);
    if (head->kind == TELL_PROGRESS)
        call->host->progress(call, text, head->values[0], head->values[1]);
    if (head->kind == TELL_REPORT && t->reports++ < MAX_REPORTS)
        tenon_report(call, head->values[0] ? TENON_SEVERITY_WARNING : TENON_SEVERITY_ERROR, head->status,
                     named_node(t->x, head->node), "%s", text);
    if (head->kind != TELL_FALL_BACK)
        return NO_FAULT;
    if (t->stand_ins++ < MAX_REPORTS)
        t->stand_in_status = allow_stand_in(t, text);
    return send_message(t, (message){.kind = ANSWER, .status = t->stand_in_status}, NULL, -1);
}

static link_fault receive_entry(conversation *t, char *data, size_t bytes)
{
    link_fault fault = NO_FAULT;
    for (size_t got = 0; !fault && got < bytes;) {
        message head;
        got = tenon_align(got);
        if ((fault = receive(t, &head, sizeof head)))
            break;
        if (head.kind != TELL_DATA || !head.payload_bytes || got > bytes || head.payload_bytes > bytes - got)
            return bad_message(t, "a wrong piece of an entry for the cache");
        fault = receive(t, data + got, (size_t)head.payload_bytes);
        got += (size_t)head.payload_bytes;
    }
    return fault;
}

/* The time that the disk takes is not the helper's. */
static link_fault serve_cache(conversation *t, const message *head)
{
    char key[MAX_KEY_BYTES];
    if (head->payload_bytes > sizeof key || t->cache_requests++ == MAX_CACHE_REQUESTS)
        return bad_message(t, "a wrong request for the cache");
    size_t key_bytes = (size_t)head->payload_bytes;
    link_fault fault = receive(t, key, key_bytes);
    if (fault)
        return fault;
    tenon_call *call = t->call;
    tenon_keep_scope scope = head->values[0] ? TENON_KEEP_FOR_PLUGIN : TENON_KEEP_FOR_PARTITION;
    uint64_t began = monotonic_ns();
    if (head->kind == TELL_FIND) {
        const tenon_block *found = call->host->find(call, scope, key, key_bytes);
        t->started += monotonic_ns() - began;
        return send_message(t, (message){.kind = ANSWER, .values = {found ? found->bytes : 0}}, NULL,
                            found ? found->fd : -1);
    }
    /* Not the plugin's memory: the helper has been charged for these bytes already. */
    uint64_t limit =
        t->remote->isolation.memory_limit ? (uint64_t)t->remote->isolation.memory_limit : SIZE_MAX / 2;
    bool is_wanted = head->values[1] && head->values[1] <= limit && (head->values[0] || !t->x->is_repeat);
    size_t bytes = (size_t)head->values[1];
    char *data = is_wanted ? calloc(1, bytes) : NULL;
    fault =
        send_message(t, (message){.kind = ANSWER, .status = data ? TENON_OK : TENON_ERROR_MEMORY}, NULL, -1);
    if (data && !fault && !(fault = receive_entry(t, data, bytes))) {
        began = monotonic_ns();
        call->host->keep(call, scope, key, key_bytes, data, bytes);
        t->started += monotonic_ns() - began;
    }
    free(data);
    return fault;
}

static void record(const conversation *t, tenon_status status, const tenon_node *node, const char *cause)
{
    if (t->x->is_aside)
        tenon_report(t->call, TENON_SEVERITY_ERROR, status, node, "%s", cause);
    else
        tenon_record(t->call, status, node, "%s", cause);
}

static link_fault take_reply(conversation *t, const message *head, tenon_status *status)
{
    char text[MAX_TEXT_BYTES];
    link_fault fault = receive_text(t, head, text);
    if (fault)
        return fault;
    if (head->status > TENON_ERROR_FALLBACK)
        return bad_message(t, "an unknown status");
    if (head->status == TENON_OK && t->results_in != t->x->result_count)
        return bad_message(t, "no result");
    memcpy(t->x->values, head->values, sizeof head->values);
    *status = head->status;
    if (*status == TENON_OK)
        return NO_FAULT;
    /* The core has recorded the cause itself if the helper only passes on what it was told. */
    if (t->stopped && *status == TENON_ERROR_CANCELLED) {
        *status = t->stop_status;
        if (*status != TENON_OK)
            return NO_FAULT;
        *status = TENON_ERROR_TIMEOUT;
        snprintf(text, sizeof text, "the call passed its timeout of %g ms",
                 (double)t->limit_ns / MILLISECOND);
    }
    if (*text)
        record(t, *status, named_node(t->x, head->node), text);
    return NO_FAULT;
}

static link_fault converse(conversation *t, tenon_status *status)
{
    const exchange *x = t->x;
    message head = {.kind = x->kind,
                    .phase = t->call->phase,
                    .node = x->node_count ? x->nodes[0]->id : NO_NODE,
                    .model = (uintptr_t)t->call->model,
                    .session = (uintptr_t)t->call->session,
                    .values = {x->values[0], x->values[1], x->values[2]},
                    .payload_bytes = x->payload.bytes};
    link_fault fault = send_message(t, head, x->payload.data, x->fd ? *x->fd : -1);
    while (!fault && !(fault = receive(t, &head, sizeof head))) {
        if (head.magic != MESSAGE_MAGIC || head.sequence != t->remote->sequence)
            return bad_message(t, "bytes that are not an answer");
        switch (head.kind) {
        case TELL_DONE: return take_reply(t, &head, status);
        case TELL_DATA: fault = take_result(t, &head); break;
        case TELL_REPORT:
        case TELL_NOTE:
        case TELL_PROGRESS:
        case TELL_FALL_BACK: fault = take_text(t, &head); break;
        case TELL_FIND:
        case TELL_KEEP: fault = serve_cache(t, &head); break;
        case TELL_TIME:
            t->call->host->time_nodes(t->call, (uint32_t)head.values[0], (uint32_t)head.values[1],
                                      head.values[2]);
            break;
        default: return bad_message(t, "a message of an unknown kind");
        }
        fault = fault ? fault : check_time(t); /* it may never stop talking */
    }
    return fault;
}

void remote_count_loss(remote *r, const char *cause)
{
    char outcome[MAX_OUTCOME_BYTES];
    if (r->process.id)
        process_stop(&r->process, 0, outcome);
    r->generation = 0;
    r->lost_generation = r->last_generation;
    r->losses++;
    snprintf(r->last_loss, sizeof r->last_loss, "%s", cause);
}

static void describe_subject(const exchange *x, char *text, size_t capacity)
{
    bool is_partition = x->kind >= ASK_WANTS_PARTITION;
    if (!x->node_count)
        *text = '\0';
    else if (!is_partition)
        snprintf(text, capacity, " node '%.64s'", x->nodes[0]->name);
    else
        snprintf(text, capacity, " the partition of %u node%s from '%.64s' to '%.64s'", x->node_count,
                 x->node_count == 1 ? "" : "s", x->nodes[0]->name, x->nodes[x->node_count - 1]->name);
}

static tenon_status give_up(conversation *t, link_fault fault)
{
    char outcome[MAX_OUTCOME_BYTES], why[96] = "", subject[192], cause[MAX_CAUSE_BYTES];
    process_stop(&t->remote->process, fault == HUNG_UP ? GRACE_NS : 0, outcome);
    if (fault == TIMED_OUT)
        snprintf(why, sizeof why, "passed its timeout of %g ms and ", (double)t->limit_ns / MILLISECOND);
    else if (fault == IGNORED_STOP)
        snprintf(why, sizeof why, "went on after the run %s and ",
                 t->stop_status == TENON_ERROR_CANCELLED ? "was cancelled" : "passed its deadline");
    else if (fault == BAD_MESSAGE)
        snprintf(why, sizeof why, "sent %s and ", t->bad_message);
    else if (fault == UNREACHABLE)
        snprintf(why, sizeof why, "could not be reached (%s) and ", strerror(t->error));
    describe_subject(t->x, subject, sizeof subject);
    if (snprintf(cause, sizeof cause, "the helper process %s%s while %s%s", why, outcome,
                 activities[t->x->kind], subject) < 0)
        *cause = '\0';
    remote_count_loss(t->remote, cause);
    t->x->was_cut_off = fault == IGNORED_STOP && t->stop_status == TENON_ERROR_CANCELLED;
    t->remote->losses -= t->x->was_cut_off;
    tenon_status status = fault == TIMED_OUT      ? TENON_ERROR_TIMEOUT
                          : fault == IGNORED_STOP ? t->stop_status
                                                  : TENON_ERROR_PLUGIN;
    record(t, status, t->x->node_count ? t->x->nodes[0] : NULL, cause);
    return status;
}

tenon_status remote_ask(remote *r, tenon_call *call, exchange *x)
{
    conversation t = {.remote = r,
                      .call = call,
                      .x = x,
                      .limit_ns = x->kind == ASK_GREET ? START_NS : remote_timeout_ns(r),
                      .started = monotonic_ns()};
    r->sequence++;
    atomic_store(&((control *)r->control.data)->stopped, r->sequence - 1);
    tenon_status status = TENON_OK;
    link_fault fault = converse(&t, &status);
    return fault ? give_up(&t, fault) : status;
}
