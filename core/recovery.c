/* Before a run: backends that were restarted, and successors for those that have retired. */
#include "core/session.h"
#include "core/text.h"

/* A successor's failure may pass, but each try takes a little of the plan's memory. */
enum { MOST_TRIES = 8 };

/* Gives the partition's constants their bytes again. */
static tenon_status restore_constants(call *c, const partition *part)
{
    const tenon_backend *backend = &part->who->backend;
    for (uint32_t i = 0; i < part->public.node_count; i++) {
        const tenon_node *node = part->public.nodes[i];
        for (uint32_t j = 0; j < node->input_count; j++) {
            const tenon_tensor *t = node->inputs[j];
            if (!t || t->kind != TENON_TENSOR_CONSTANT || t->data)
                continue;
            if (!backend->restore_constant)
                return FAIL(c, TENON_ERROR_UNSUPPORTED, NULL, "its constants cannot be restored");
            void *data = constant_allocate(c, tensor_of(t), NULL);
            if (!data)
                return TENON_ERROR_MEMORY;
            TENON_TRY(
                INVOKE(c, part->who,
                       backend->restore_constant(backend->self, &c->public, part->executable, t, data)));
        }
    }
    return TENON_OK;
}

static void release_restored(const tenon_partition *part)
{
    for (uint32_t i = 0; i < part->node_count; i++) {
        for (uint32_t j = 0; j < part->nodes[i]->input_count; j++) {
            tensor *t = tensor_of(part->nodes[i]->inputs[j]);
            if (t && t->public.kind == TENON_TENSOR_CONSTANT && !t->uses_left)
                constant_release(t);
        }
    }
}

/* The boundary has to stay where it is, since the application holds pointers into the arenas. So one backend
 * takes all the nodes, or none. */
static tenon_status offer(call *c, partition *next)
{
    const tenon_backend *backend = &next->who->backend;
    for (uint32_t i = 0; i < next->public.node_count; i++)
        TENON_TRY(
            INVOKE(c, next->who,
                   backend->supports(backend->self, &c->public, next->public.graph, next->public.nodes[i])));
    return partition_call_compile(c, next);
}

static tenon_status compile_successor(call *c, partition *part)
{
    char reasons[1024] = "";
    TENON_TRY(restore_constants(c, part));
    partition *next = pool_take(c, &c->graph->memory, 1, sizeof *next);
    if (!next)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = part->backend + 1; i < c->model->backend_count; i++) {
        plugin *who = c->model->backends[i];
        if (!who->open)
            continue;
        *next = (partition){.public = part->public, .who = who, .backend = i};
        next->info =
            (tenon_partition_info){sizeof next->info, who->info.name, &next->public, part->info.macs, 0};
        tenon_status status = offer(c, next);
        if (status == TENON_OK)
            part->successor = next;
        if (status == TENON_OK || status == TENON_ERROR_MEMORY)
            return status;
        tenon_failure record;
        append(reasons, sizeof reasons, "; %s: %.300s", who->info.name, c->failure.message);
        if (status != TENON_ERROR_UNSUPPORTED)
            call_announce(c, &record);
        call_forget(c);
    }
    const char *kept = pool_text(c, &c->graph->memory, reasons);
    part->stranded = kept ? kept : part->stranded;
    return kept ? TENON_OK : TENON_ERROR_MEMORY;
}

static tenon_status find_successor(call *c, partition *part, partition **successor, const char **why_not)
{
    tenon_status status = TENON_OK;
    pthread_mutex_lock(&c->model->lock);
    if (!part->successor && part->tries < MOST_TRIES) {
        part->tries++;
        part->stranded = "; it could not be offered to any";
        notes unread = {0}; /* the plan's own may be in other threads' hands */
        c->plan = c->session->plan;
        c->notes = &unread;
        status = call_settle(c, compile_successor(c, part));
        backends_end_graph(c);
        c->plan = NULL;
        c->notes = NULL;
        pool_free(&unread.memory);
        release_restored(&part->public);
    }
    *successor = part->successor;
    *why_not = part->stranded;
    pthread_mutex_unlock(&c->model->lock);
    return status;
}

/* The pending failure says why the step's backend has retired. */
static tenon_status fall_back(call *c, step *s)
{
    const tenon_failure cause = c->failure;
    partition *successor;
    const char *why_not;
    if (c->model->fallback == FALLBACK_DENY)
        return FAIL(c, TENON_ERROR_FALLBACK, NULL, "fallback is denied, but %s", cause.message);
    call_forget(c);
    TENON_TRY(find_successor(c, s->part, &successor, &why_not));
    if (!successor)
        return FAIL(c, cause.status, NULL, "%s. No later backend takes the whole partition%s", cause.message,
                    why_not);
    /* It also fails if the step has moved, but the retired instance was not released cleanly. */
    tenon_status status = session_replace_step(c, s, successor);
    uint32_t count = successor->public.node_count;
    if (s->part == successor && c->model->fallback == FALLBACK_WARN)
        tenon_report(&c->public, TENON_SEVERITY_WARNING, TENON_ERROR_FALLBACK, successor->public.nodes[0],
                     "%u node%s back to %s (%s)", count, count == 1 ? " falls" : "s fall",
                     successor->info.backend, cause.message);
    return status;
}

static tenon_status recover_step(call *c, step *s, bool *was_reset)
{
    for (plugin *who = s->part->who; who->backend.recover; who = s->part->who) {
        tenon_health health = TENON_HEALTH_INTACT;
        tenon_status status =
            INVOKE(c, who, who->backend.recover(who->backend.self, &c->public, s->instance, &health));
        bool has_retired = status != TENON_OK && health == TENON_HEALTH_RETIRED;
        c->blamed = who;
        if (has_retired)
            status = fall_back(c, s);
        if (health != TENON_HEALTH_INTACT && (status == TENON_OK || s->part->who != who) && !*was_reset) {
            *was_reset = true;
            session_reset_state(c->session);
            tenon_report(&c->public, TENON_SEVERITY_WARNING, TENON_ERROR_DEVICE, NULL,
                         "'%s' was %s, and the session's state is reset", who->info.name,
                         has_retired ? "replaced" : "restarted");
        }
        c->blamed = NULL;
        if (status != TENON_OK || !has_retired)
            return status;
    }
    return TENON_OK;
}

tenon_status session_recover(call *c)
{
    bool was_reset = false;
    for (uint32_t i = 0; i < c->session->plan->partition_count; i++)
        TENON_TRY(recover_step(c, &c->session->steps[i], &was_reset));
    return TENON_OK;
}
