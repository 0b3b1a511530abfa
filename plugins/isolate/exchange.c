/* One request to the helper process, and all that can come back. A good run allocates nothing here. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "remote.h"

enum { WATCH_MS = 10, MOST_REPORTS = 64 };
#define START_NS (30 * SECOND) /* for the helper to run at all, whatever the plugin's timeout is */
#define GRACE_NS SECOND        /* for a cancelled call to return, and for a dying helper to end */

typedef enum breach { INTACT, HUNG_UP, UNREACHABLE, TIMED_OUT, IGNORED_STOP, NONSENSE, ABANDONED } breach;

typedef struct talk {
    remote *remote;
    tenon_call *call;
    exchange *x;
    int64_t limit_ns;
    int64_t started;
    int64_t stopped;          /* when the run was found cancelled or late, or 0 */
    tenon_status stop_status; /* of that */
    uint32_t results_in;
    uint32_t reports;
    uint32_t stand_ins;
    tenon_status stand_in_status; /* the policy's answer, which is the same for all */
    const char *nonsense;
    int error; /* of the call on this side that left the helper unreachable */
} talk;

static const char *const activities[ASK_COUNT] = {
    [ASK_GREET] = "starting",
    [ASK_LOAD] = "loading the library",
    [ASK_DESCRIBE] = "loading the library",
    [ASK_OPEN] = "opening the plugin",
    [ASK_LIST_DEVICES] = "listing devices",
    [ASK_EVALUATE] = "evaluating",
    [ASK_CLAIMS_CUSTOM] = "answering for a custom operator",
    [ASK_INFER] = "inferring the outputs of",
    [ASK_MAP_GRAPH] = "reading a graph",
    [ASK_END_GRAPH] = "ending a graph",
    [ASK_UNMAP_GRAPH] = "releasing a graph",
    [ASK_SUPPORTS] = "answering for",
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

int64_t remote_timeout_ns(const remote *r)
{
    int64_t limit = r->isolation.timeout_ns ? r->isolation.timeout_ns : r->settings->default_timeout_ns;
    return limit ? limit : INT64_MAX;
}

static breach nonsense(talk *t, const char *what)
{
    t->nonsense = what;
    return NONSENSE;
}

static breach unreachable_helper(talk *t)
{
    t->error = errno;
    return UNREACHABLE;
}

/* Only `execute` heeds a run's end: a restart that is cut short each time would never finish. */
static breach check_time(talk *t)
{
    int64_t now = monotonic_ns();
    if (now - t->started >= t->limit_ns)
        return TIMED_OUT;
    if (t->stopped)
        return now - t->stopped >= GRACE_NS ? IGNORED_STOP : INTACT;
    if (t->x->kind == ASK_EXECUTE && (t->stop_status = t->call->host->poll(t->call)) != TENON_OK) {
        t->stopped = now;
        atomic_store(&((control *)t->remote->control.data)->stopped, t->remote->sequence);
    }
    return INTACT;
}

static breach await(talk *t, short events)
{
    const process *helper = &t->remote->process;
    struct pollfd watched = {.fd = helper->socket, .events = events};
    for (int ready; (ready = poll(&watched, 1, WATCH_MS)) <= 0;) {
        if (ready < 0 && errno != EINTR)
            return unreachable_helper(t);
        /* A child of the helper may keep the socket open. What it wrote before it ended still counts. */
        if (process_has_ended(helper))
            return poll(&watched, 1, 0) > 0 ? INTACT : HUNG_UP;
        breach late = check_time(t);
        if (late)
            return late;
    }
    return INTACT;
}

static breach after_transfer(talk *t, ssize_t moved, short events)
{
    if (moved > 0 || (moved < 0 && errno == EINTR))
        return INTACT;
    if (moved == 0 || errno == EPIPE || errno == ECONNRESET)
        return HUNG_UP;
    return errno == EAGAIN ? await(t, events) : unreachable_helper(t);
}

static breach send_message(talk *t, message head, const void *payload, int fd)
{
    head.magic = MESSAGE_MAGIC;
    head.sequence = t->remote->sequence;
    breach broken = INTACT;
    for (size_t sent = 0; !broken && sent < sizeof head + head.payload_bytes;) {
        ssize_t moved = wire_send(t->remote->process.socket, &head, payload, fd, sent, MSG_DONTWAIT);
        sent += moved > 0 ? (size_t)moved : 0;
        broken = after_transfer(t, moved, POLLOUT);
    }
    return broken;
}

/* Descriptors that the helper attaches are dropped by the kernel. */
static breach receive(talk *t, void *data, size_t bytes)
{
    breach broken = INTACT;
    for (size_t got = 0; !broken && got < bytes;) {
        ssize_t moved = recv(t->remote->process.socket, (char *)data + got, bytes - got, MSG_DONTWAIT);
        got += moved > 0 ? (size_t)moved : 0;
        broken = after_transfer(t, moved, POLLIN);
    }
    return broken;
}

static breach receive_text(talk *t, const message *head, char text[MOST_TEXT_BYTES])
{
    if (head->payload_bytes >= MOST_TEXT_BYTES)
        return nonsense(t, "a text that is too long");
    text[head->payload_bytes] = '\0';
    return receive(t, text, (size_t)head->payload_bytes);
}

static const tenon_node *named_node(const exchange *x, uint32_t id)
{
    uint32_t index = x->node_count ? id - x->nodes[0]->id : 0;
    return id != NO_NODE && index < x->node_count ? x->nodes[index] : NULL;
}

static breach take_result(talk *t, const message *head)
{
    if (t->results_in == t->x->result_count || head->payload_bytes != t->x->results[t->results_in].bytes)
        return nonsense(t, "a result of the wrong size");
    const piece *result = &t->x->results[t->results_in++];
    return receive(t, result->data, result->bytes);
}

/* The core applies the policy only while it places nodes. So a restart may use a stand-in that was allowed
 * then, but no new one: the partition retires instead, and falls back under the policy. */
static tenon_status allow_stand_in(const talk *t, const char *reason)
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

static breach take_text(talk *t, const message *head)
{
    char text[MOST_TEXT_BYTES];
    breach broken = receive_text(t, head, text);
    tenon_call *call = t->call;
    if (broken)
        return broken;
    if (head->kind == TELL_NOTE)
        tenon_note(call, "%s", text);
    if (head->kind == TELL_REPORT && t->reports++ < MOST_REPORTS)
        tenon_report(call, head->values[0] ? TENON_SEVERITY_WARNING : TENON_SEVERITY_ERROR, head->status,
                     named_node(t->x, head->node), "%s", text);
    if (head->kind != TELL_FALL_BACK)
        return INTACT;
    if (t->stand_ins++ < MOST_REPORTS)
        t->stand_in_status = allow_stand_in(t, text);
    return send_message(t, (message){.kind = ANSWER, .status = t->stand_in_status}, NULL, -1);
}

static breach plan_memory(talk *t, const message *head)
{
    uint64_t count = head->payload_bytes / sizeof(tenon_lifetime);
    if (head->payload_bytes % sizeof(tenon_lifetime) || count > MOST_PLANNED_ITEMS)
        return nonsense(t, "a memory plan of the wrong size");
    tenon_call *call = t->call;
    tenon_lifetime *items = call->host->alloc_temporary(call, (size_t)count, sizeof *items);
    breach broken = items ? receive(t, items, (size_t)head->payload_bytes) : ABANDONED;
    if (!broken) {
        size_t total = 0;
        message answer = {.kind = ANSWER, .payload_bytes = head->payload_bytes};
        answer.status = call->host->plan_memory(call, items, (size_t)count, &total);
        answer.values[0] = total;
        broken = send_message(t, answer, items, -1);
    }
    call->host->free(call, items);
    return broken;
}

static void record(const talk *t, tenon_status status, const tenon_node *node, const char *cause)
{
    if (t->x->is_aside)
        tenon_report(t->call, TENON_SEVERITY_ERROR, status, node, "%s", cause);
    else
        tenon_record(t->call, status, node, "%s", cause);
}

static breach take_verdict(talk *t, const message *head, tenon_status *status)
{
    char text[MOST_TEXT_BYTES];
    breach broken = receive_text(t, head, text);
    if (broken)
        return broken;
    if (head->status > TENON_ERROR_FALLBACK)
        return nonsense(t, "an unknown status");
    if (head->status == TENON_OK && t->results_in != t->x->result_count)
        return nonsense(t, "no result");
    memcpy(t->x->values, head->values, sizeof head->values);
    *status = head->status;
    if (*status == TENON_OK)
        return INTACT;
    /* The core has recorded the cause itself if the helper only passes on what it was told. */
    if (t->stopped && *status == TENON_ERROR_CANCELLED)
        *status = t->stop_status;
    else if (*text)
        record(t, *status, named_node(t->x, head->node), text);
    return INTACT;
}

static breach converse(talk *t, tenon_status *status)
{
    const exchange *x = t->x;
    message head = {.kind = x->kind,
                    .phase = t->call->phase,
                    .node = x->node_count ? x->nodes[0]->id : NO_NODE,
                    .model = (uintptr_t)t->call->model,
                    .session = (uintptr_t)t->call->session,
                    .values = {x->values[0], x->values[1], x->values[2]},
                    .payload_bytes = x->payload.bytes};
    breach broken = send_message(t, head, x->payload.data, x->fd ? *x->fd : -1);
    while (!broken && !(broken = receive(t, &head, sizeof head))) {
        if (head.magic != MESSAGE_MAGIC || head.sequence != t->remote->sequence)
            return nonsense(t, "bytes that are not an answer");
        switch (head.kind) {
        case TELL_DONE: return take_verdict(t, &head, status);
        case TELL_DATA: broken = take_result(t, &head); break;
        case TELL_REPORT:
        case TELL_NOTE:
        case TELL_FALL_BACK: broken = take_text(t, &head); break;
        case TELL_PLAN: broken = plan_memory(t, &head); break;
        case TELL_TIME:
            t->call->host->time_nodes(t->call, (uint32_t)head.values[0], (uint32_t)head.values[1],
                                      head.values[2]);
            break;
        default: return nonsense(t, "a message of an unknown kind");
        }
        broken = broken ? broken : check_time(t); /* it may never stop talking */
    }
    return broken;
}

void remote_count_loss(remote *r, const char *cause)
{
    char fate[MOST_FATE_BYTES];
    if (r->process.id)
        process_stop(&r->process, 0, fate);
    r->generation = 0;
    r->lost_generation = r->last_generation;
    r->losses++;
    snprintf(r->last_loss, sizeof r->last_loss, "%s", cause);
}

static void describe_subject(const exchange *x, char *text, size_t capacity)
{
    bool is_partition = x->kind >= ASK_COMPILE;
    if (!x->node_count)
        *text = '\0';
    else if (!is_partition)
        snprintf(text, capacity, " node '%.64s'", x->nodes[0]->name);
    else
        snprintf(text, capacity, " the partition of %u node%s from '%.64s' to '%.64s'", x->node_count,
                 x->node_count == 1 ? "" : "s", x->nodes[0]->name, x->nodes[x->node_count - 1]->name);
}

static tenon_status give_up(talk *t, breach broken)
{
    char fate[MOST_FATE_BYTES], why[96] = "", subject[192], cause[MOST_CAUSE_BYTES];
    process_stop(&t->remote->process, broken == HUNG_UP ? GRACE_NS : 0, fate);
    if (broken == TIMED_OUT)
        snprintf(why, sizeof why, "passed its timeout of %g ms and ", (double)t->limit_ns / MILLISECOND);
    else if (broken == IGNORED_STOP)
        snprintf(why, sizeof why, "went on after the run %s and ",
                 t->stop_status == TENON_ERROR_CANCELLED ? "was cancelled" : "passed its deadline");
    else if (broken == NONSENSE)
        snprintf(why, sizeof why, "sent %s and ", t->nonsense);
    else if (broken == UNREACHABLE)
        snprintf(why, sizeof why, "could not be reached (%s) and ", strerror(t->error));
    describe_subject(t->x, subject, sizeof subject);
    if (snprintf(cause, sizeof cause, "the helper process %s%s while %s%s", why, fate, activities[t->x->kind],
                 subject) < 0)
        *cause = '\0';
    remote_count_loss(t->remote, cause);
    t->x->was_cut_off = broken == IGNORED_STOP && t->stop_status == TENON_ERROR_CANCELLED;
    t->remote->losses -= t->x->was_cut_off;
    if (broken == ABANDONED)
        return TENON_ERROR_MEMORY;
    tenon_status status = broken == TIMED_OUT      ? TENON_ERROR_TIMEOUT
                          : broken == IGNORED_STOP ? t->stop_status
                                                   : TENON_ERROR_PLUGIN;
    record(t, status, t->x->node_count ? t->x->nodes[0] : NULL, cause);
    return status;
}

tenon_status remote_ask(remote *r, tenon_call *call, exchange *x)
{
    talk t = {.remote = r,
              .call = call,
              .x = x,
              .limit_ns = x->kind == ASK_GREET ? START_NS : remote_timeout_ns(r),
              .started = monotonic_ns()};
    r->sequence++;
    atomic_store(&((control *)r->control.data)->stopped, r->sequence - 1);
    tenon_status status = TENON_OK;
    breach broken = converse(&t, &status);
    return broken ? give_up(&t, broken) : status;
}
