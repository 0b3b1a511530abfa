/* Compiling one partition, and releasing the constants that it has consumed. */
#include "core/plan.h"

static bool is_within(const tenon_node *node, uint32_t first, uint32_t end)
{
    return node && node->id >= first && node->id < end;
}

static bool is_needed_outside(const tenon_tensor *t, uint32_t first, uint32_t end)
{
    for (uint32_t i = 0; i < t->user_count; i++)
        if (!is_within(t->users[i], first, end))
            return true;
    return t->output_uses > 0;
}

static tenon_status find_boundary(call *c, tenon_partition *part, uint32_t first, uint32_t end)
{
    pool *memory = &c->graph->memory;
    uint32_t visit = ++c->graph->search;
    for (uint32_t i = 0; i < part->node_count; i++) {
        const tenon_node *node = part->nodes[i];
        for (uint32_t j = 0; j < node->input_count; j++) {
            const tenon_tensor *t = node->inputs[j];
            if (!t || t->kind == TENON_TENSOR_CONSTANT || t->kind == TENON_TENSOR_PLACEHOLDER ||
                is_within(t->producer, first, end) || tensor_of(t)->found_in == visit)
                continue;
            tensor_of(t)->found_in = visit;
            TENON_TRY(POOL_APPEND(c, memory, part->inputs, part->input_count, t));
        }
        for (uint32_t j = 0; j < node->output_count; j++)
            if (is_needed_outside(node->outputs[j], first, end))
                TENON_TRY(POOL_APPEND(c, memory, part->outputs, part->output_count, node->outputs[j]));
    }
    return TENON_OK;
}

static void release_constants(const tenon_node *node)
{
    if (node_of(node)->compiled)
        return;
    node_of(node)->compiled = true;
    for (uint32_t i = 0; i < node->input_count; i++) {
        tensor *t = tensor_of(node->inputs[i]);
        if (t && t->public.kind == TENON_TENSOR_CONSTANT && --t->uses_left == 0)
            constant_release(t);
    }
}

void host_constants_done(tenon_call *public, const tenon_node *node)
{
    const partition *part = call_of(public)->compiling;
    /* Any other backend may yet fail, and the next one then needs them. */
    if (part && part->is_last_resort &&
        is_within(node, part->public.nodes[0]->id, part->public.nodes[0]->id + part->public.node_count))
        release_constants(node);
}

void host_need_scratch(tenon_call *public, size_t bytes)
{
    partition *part = call_of(public)->compiling;
    if (part && bytes > part->info.scratch_bytes)
        part->info.scratch_bytes = bytes;
}

tenon_status partition_call_compile(call *c, partition *part)
{
    const tenon_backend *backend = &part->who->backend;
    c->compiling = part;
    tenon_status status =
        INVOKE(c, part->who, backend->compile(backend->self, &c->public, &part->public, &part->executable));
    c->compiling = NULL;
    if (status != TENON_OK)
        weights_release(c, part);
    return status;
}

tenon_status partition_compile(call *c, uint32_t first, uint32_t end, uint32_t backend, bool is_last_resort)
{
    plan *p = c->plan;
    plugin *who = c->model->backends[backend];
    partition **all = pool_grow(c, &c->graph->memory, p->partitions, p->partition_count, sizeof *all);
    partition *part = pool_take(c, &c->graph->memory, 1, sizeof *part);
    if (!all || !part)
        return TENON_ERROR_MEMORY;
    p->partitions = all;
    *part = (partition){
        .public = {.size = sizeof part->public,
                   .node_count = end - first,
                   .graph = &c->graph->public,
                   .nodes = p->nodes + first},
        .info = {.size = sizeof part->info, .backend = who->info.name, .partition = &part->public},
        .who = who,
        .backend = backend,
        .is_last_resort = is_last_resort};
    TENON_TRY(find_boundary(c, &part->public, first, end));

    TENON_TRY(partition_call_compile(c, part));
    TENON_TRY(is_last_resort ? TENON_OK : partition_try_out(c, part));
    for (uint32_t i = first; i < end; i++) {
        release_constants(p->nodes[i]);
        p->node_infos[i].partition = p->partition_count;
        part->info.macs += p->node_infos[i].macs;
    }
    all[p->partition_count++] = part;
    return TENON_OK;
}

void backends_end_graph(call *c)
{
    for (uint32_t i = 0; i < c->model->backend_count; i++) {
        plugin *who = c->model->backends[i];
        if (who->backend.end_graph)
            INVOKE_RELEASE(
                c, who, (who->backend.end_graph(who->backend.self, &c->public, &c->graph->public), TENON_OK));
    }
}

void partition_destroy(call *c, partition *part)
{
    const tenon_backend *backend = &part->who->backend;
    if (part->successor)
        partition_destroy(c, part->successor);
    if (backend->release_executable)
        call_settle(c,
                    INVOKE_RELEASE(c, part->who,
                                   backend->release_executable(backend->self, &c->public, part->executable)));
    weights_release(c, part);
}
