/* Which backend runs each node, and the fallback policy. */
#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "core/compile/plan.h"
#include "core/shape/rules.h"

#define NO_BACKEND UINT32_MAX

typedef struct placer {
    call *call;
    plan *plan;
    network *net;
    uint32_t node_count;
    uint32_t *choices;          /* for each node, a place in the network's list of backends */
    tenon_failure *failures;    /* for each backend, why it is passed over altogether, if it is */
    const tenon_failure *cause; /* a backend's failure that left nodes to the others */
    bool is_optional;           /* the nodes being placed have a backend that could keep them */
} placer;

static bool is_custom_only(const plugin *who)
{
    return who->backend.flags & TENON_BACKEND_CUSTOM_ONLY;
}

uint32_t first_general_backend(const network *net)
{
    uint32_t i = 0;
    while (i + 1 < net->backend_count && (!net->backends[i]->open || is_custom_only(net->backends[i])))
        i++;
    return i;
}

static bool has_later_backend(const network *net, uint32_t backend)
{
    for (uint32_t i = backend + 1; i < net->backend_count; i++)
        if (net->backends[i]->open)
            return true;
    return false;
}

bool is_last_resort(const network *net, uint32_t backend)
{
    return net->settings.fallback == FALLBACK_DENY || !has_later_backend(net, backend);
}

static tenon_status add_reason(placer *p, uint32_t index, const char *backend, const char *reason)
{
    tenon_node_info *info = &p->plan->node_infos[index];
    const char *previous = index ? info[-1].declined : "";
    char text[1024];
    snprintf(text, sizeof text, "%s%s%s: %.400s", info->declined, *info->declined ? "; " : "", backend,
             reason);
    const char *kept =
        strcmp(text, previous) == 0 ? previous : arena_text(p->call, &p->plan->graph->memory, text);
    if (!kept)
        return TENON_ERROR_MEMORY;
    info->declined = kept;
    info->fallback |= !p->is_optional;
    return TENON_OK;
}

/* Offers a node to the backends from `first` on. Why those for custom operators decline it is of interest
 * only if nobody takes it. */
static tenon_status place(placer *p, uint32_t index, uint32_t first)
{
    call *c = p->call;
    const tenon_node *node = p->plan->nodes[index];
    const char *first_custom = NULL;
    char custom_reasons[512] = "";
    for (uint32_t i = first; i < p->net->backend_count; i++) {
        plugin *who = p->net->backends[i];
        const tenon_failure *failure = who->open ? &p->failures[i] : &who->failure;
        if (p->plan->is_open && (is_custom_only(who) || !who->backend.reshape))
            continue;
        if (failure->status == TENON_OK) {
            tenon_status status =
                INVOKE_BACKEND(c, who, MODE_PLACING, p->net, supports, &p->plan->graph->public, node);
            bool is_broken = status != TENON_ERROR_UNSUPPORTED;
            p->choices[index] = i;
            if (status == TENON_OK || (is_broken && !p->is_optional && is_last_resort(p->net, i)))
                return status;
            if (is_broken) {
                call_recover(c, &p->failures[i]);
                p->cause = &p->failures[i];
            }
            call_clear(c);
            failure = &c->failure;
        }
        if (!is_custom_only(who)) {
            TENON_TRY(add_reason(p, index, who->info.name, failure->message));
        } else if (first_custom) {
            append(custom_reasons, sizeof custom_reasons, "; %s: %s", who->info.name, failure->message);
        } else {
            first_custom = who->info.name;
            append(custom_reasons, sizeof custom_reasons, "%s", failure->message);
        }
    }
    p->choices[index] = NO_BACKEND;
    if (first_custom && (node->op == TENON_OP_CUSTOM || !*p->plan->node_infos[index].declined))
        return add_reason(p, index, first_custom, custom_reasons);
    return TENON_OK;
}

/* An open plan's backend has taken all its nodes already, and the others would need to know the shapes. */
static tenon_status place_open(placer *p, uint32_t index)
{
    p->choices[index] = first_general_backend(p->net);
    for (uint32_t i = 0; i < p->choices[index]; i++) {
        const plugin *who = p->net->backends[i];
        if (!who->open && !is_custom_only(who))
            TENON_TRY(add_reason(p, index, who->info.name, who->failure.message));
    }
    return TENON_OK;
}

static const char *source_name(const tenon_node *node)
{
    if (node->op == TENON_OP_CUSTOM)
        return tenon_attr_text(node, TENON_ATTR_CUSTOM_NAME);
    return *node->source_op ? node->source_op : op_name(node->op);
}

/* Fails if a node in the range has no backend, and names every operator of which one has none. */
static tenon_status require_placed(placer *p, uint32_t first, uint32_t end)
{
    enum { MAX_KINDS = 64 };
    const char *kinds[MAX_KINDS] = {0};
    uint32_t kind_count = 0;
    char names[1024] = "";
    char reasons[2048] = "";
    const tenon_node *example = NULL;
    for (uint32_t i = first; i < end && kind_count < MAX_KINDS; i++) {
        const tenon_node *node = p->plan->nodes[i];
        bool is_new = p->choices[i] == NO_BACKEND;
        for (uint32_t j = 0; j < kind_count && is_new; j++)
            is_new = strcmp(kinds[j], source_name(node)) != 0;
        if (!is_new)
            continue;
        example = example ? example : node;
        append(names, sizeof names, "%s%.64s", kind_count ? ", " : "", source_name(node));
        append(reasons, sizeof reasons, " %.64s, first at node %d of the file (%s).", source_name(node),
               node->source_index, p->plan->node_infos[i].declined);
        kinds[kind_count++] = source_name(node);
    }
    if (!example)
        return TENON_OK;
    if (p->cause)
        return call_rethrow(p->call, p->cause);
    return FAIL(p->call, TENON_ERROR_UNSUPPORTED, example, "no backend runs these operators: %s.%s", names,
                reasons);
}

typedef struct fallback_text {
    char text[1200];
} fallback_text;

static void describe_fallback(fallback_text *into, const char *lead, uint32_t count, const char *backend,
                              const char *reason)
{
    snprintf(into->text, sizeof into->text, "%s%u node%s back to %s (%.1023s)", lead, count,
             count == 1 ? " falls" : "s fall", backend, reason);
}

void report_fallback(call *c, const network *net, const tenon_node *example, uint32_t count,
                     const char *backend, const char *reason)
{
    fallback_text said = {""};
    describe_fallback(&said, "", count, backend, reason);
    if (net->settings.fallback == FALLBACK_WARN)
        call_warn(c, TENON_ERROR_FALLBACK, example, "%s", said.text);
}

/* Each plan notes a fallback, but the hooks hear of each `kind` once for a model. */
static tenon_status apply_policy(call *c, network *net, const tenon_node *example, const char *kind,
                                 const char *text)
{
    if (net->settings.fallback == FALLBACK_DENY)
        return FAIL(c, TENON_ERROR_FALLBACK, example, "fallback is denied, but %s", text);
    notes_add(c, text);
    SCOPE_CONTEXT(c);
    c->context.notes = &net->warned;
    if (net->settings.fallback == FALLBACK_WARN && notes_add(c, kind))
        call_warn(c, TENON_ERROR_FALLBACK, example, "%s", text);
    return TENON_OK;
}

/* The first node that falls back stands for all. */
static tenon_status account_for_fallback(placer *p)
{
    const tenon_node_info *example = NULL;
    uint32_t count = 0, backend = NO_BACKEND;
    bool has_several = false;
    for (uint32_t i = p->node_count; i--;) {
        if (!p->plan->node_infos[i].fallback)
            continue;
        has_several |= example && backend != p->choices[i];
        example = &p->plan->node_infos[i];
        backend = p->choices[i];
        count++;
    }
    if (!example)
        return TENON_OK;
    bool is_whole_model = !p->plan->graph->public.is_inner && p->net->entry_count == 1;
    fallback_text said = {""};
    describe_fallback(&said, is_whole_model ? "" : "in one segment, ", count,
                      has_several ? "later backends" : p->net->backends[backend]->info.name,
                      example->declined);
    return apply_policy(p->call, p->net, example->node, "nodes", said.text);
}

tenon_status host_fall_back(tenon_call *public, const char *reason)
{
    const frame *f = frame_of(public);
    call *c = f->call;
    TENON_TRY(host_require(c, f->mode == MODE_PLACING || f->mode == MODE_COMPILING, "fall_back",
                           "from `supports` or `compile`"));
    network *net =
        f->mode == MODE_PLACING ? f->subject : CONTAINER_OF(f->subject, partition, memory)->plan->net;
    return apply_policy(c, net, NULL, reason, reason);
}

/* After a backend has failed, offers the partition's nodes to the later backends. */
static tenon_status pass_on(placer *p, uint32_t first, uint32_t end, uint32_t backend)
{
    tenon_failure failure;
    call_recover(p->call, &failure);
    tenon_status status = TENON_OK;
    for (uint32_t i = first; i < end && status == TENON_OK; i++) {
        status = add_reason(p, i, p->net->backends[backend]->info.name, failure.message);
        if (status == TENON_OK)
            status = place(p, i, backend + 1);
    }
    p->cause = &failure;
    status = status == TENON_OK ? require_placed(p, first, end) : status;
    p->cause = NULL;
    return status;
}

static uint32_t end_of_run(const placer *p, uint32_t first)
{
    uint32_t end = first;
    while (end < p->node_count && p->choices[end] == p->choices[first])
        end++;
    return end;
}

/* After a backend has declined a partition, moves it to the later ones if they take all of it. An open one
 * has to stay whole. */
static tenon_status hand_over(placer *p, uint32_t first, uint32_t end, uint32_t backend)
{
    char reason[400];
    snprintf(reason, sizeof reason, "%.399s", p->call->failure.message);
    call_clear(p->call);
    tenon_node_info *infos = p->plan->node_infos + first;
    size_t bytes = (end - first) * sizeof *infos;
    const void *before = arena_copy(p->call, &p->plan->graph->memory, infos, bytes);
    if (!before)
        return TENON_ERROR_MEMORY;
    bool is_taken = true;
    p->is_optional = true;
    for (uint32_t i = first; i < end && is_taken; i++) {
        TENON_TRY(add_reason(p, i, p->net->backends[backend]->info.name, reason));
        TENON_TRY(place(p, i, backend + 1));
        is_taken = p->choices[i] != NO_BACKEND && (!p->plan->is_open || p->choices[i] == p->choices[first]);
    }
    p->is_optional = false;
    if (is_taken)
        return TENON_OK;
    memcpy(infos, before, bytes);
    for (uint32_t i = first; i < end; i++)
        p->choices[i] = backend;
    return TENON_OK;
}

/* Lets backends decline the partitions that start in the range. They take turns in order of preference, so
 * that each sees what it has been left joined to what it had. */
static tenon_status weigh_partitions(placer *p, uint32_t from, uint32_t to)
{
    for (uint32_t backend = 0; has_later_backend(p->net, backend); backend++) {
        const plugin *who = p->net->backends[backend];
        for (uint32_t first = from, end; who->open && who->backend.wants_partition && first < to;
             first = end) {
            end = end_of_run(p, first);
            tenon_status status = p->choices[first] == backend
                                      ? partition_offer(p->call, p->plan, first, end, backend)
                                      : TENON_OK;
            if (status == TENON_ERROR_UNSUPPORTED)
                status = hand_over(p, first, end, backend);
            else if (status != TENON_OK && !p->plan->is_open && !is_last_resort(p->net, backend))
                status = pass_on(p, first, end, backend);
            TENON_TRY(status);
        }
    }
    return TENON_OK;
}

static tenon_status compile_all(placer *p)
{
    for (uint32_t first = 0; first < p->node_count;) {
        uint32_t backend = p->choices[first], end = end_of_run(p, first);
        bool is_final = is_last_resort(p->net, backend);
        tenon_status status = partition_add(p->call, p->plan, first, end, backend, is_final);
        if (status == TENON_OK) {
            first = end;
            continue;
        }
        if (is_final || p->plan->is_open)
            return status;
        TENON_TRY(pass_on(p, first, end, backend));
        TENON_TRY(weigh_partitions(p, first, end));
    }
    return TENON_OK;
}

static tenon_status place_all(placer *p)
{
    for (uint32_t i = 0; i < p->node_count; i++)
        TENON_TRY(p->plan->is_open ? place_open(p, i) : place(p, i, 0));
    TENON_TRY(require_placed(p, 0, p->node_count));
    if (p->net->settings.fallback == FALLBACK_DENY)
        TENON_TRY(account_for_fallback(p));
    TENON_TRY(weigh_partitions(p, 0, p->node_count));
    TENON_TRY(compile_all(p));
    return account_for_fallback(p);
}

tenon_status plan_place_nodes(call *c, plan *made)
{
    const tenon_graph *g = &made->graph->public;
    arena *memory = &made->graph->memory;
    placer p = {.call = c,
                .plan = made,
                .net = made->net,
                .node_count = g->node_count,
                .choices = arena_alloc(c, memory, g->node_count, sizeof *p.choices)};
    made->nodes = arena_alloc(c, memory, g->node_count, sizeof *made->nodes);
    made->node_infos = arena_alloc(c, memory, g->node_count, sizeof *made->node_infos);
    made->partitions = arena_alloc(c, memory, g->node_count, sizeof *made->partitions);
    if (!p.choices || !made->nodes || !made->node_infos || !made->partitions)
        return TENON_ERROR_MEMORY;
    graph_number_nodes(made->graph);
    for (const tenon_node *node = g->first; node; node = node->next) {
        made->nodes[node->id] = node;
        made->node_infos[node->id] = (tenon_node_info){.size = sizeof(tenon_node_info),
                                                       .node = node,
                                                       .macs = made->is_open ? 0 : count_macs(node),
                                                       .declined = ""};
    }
    for (uint32_t i = 0; i < g->tensor_count; i++) {
        tensor *t = tensor_of(g->tensors[i]);
        if (t)
            t->uses_left = t->public.user_count + t->public.output_uses + t->is_kept;
    }
    p.failures = checked_calloc(c, made->net->backend_count, sizeof *p.failures);
    tenon_status status = p.failures ? place_all(&p) : TENON_ERROR_MEMORY;
    free(p.failures);
    return status;
}
