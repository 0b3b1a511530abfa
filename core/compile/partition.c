/* One partition: compiling it, releasing the constants that it has consumed, and its instances. */
#include "core/compile/plan.h"
#include "core/host/store.h"
#include "core/model/editor.h"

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

static tenon_status find_boundary(call *c, graph *g, tenon_partition *part, uint32_t first, uint32_t end)
{
    arena *memory = &g->memory;
    uint32_t walk = ++g->walk;
    for (uint32_t i = 0; i < part->node_count; i++) {
        const tenon_node *node = part->nodes[i];
        for (uint32_t j = 0; j < node->input_count; j++) {
            const tenon_tensor *t = node->inputs[j];
            if (!t || t->kind == TENON_TENSOR_CONSTANT || t->kind == TENON_TENSOR_PLACEHOLDER ||
                is_within(t->producer, first, end) || tensor_of(t)->last_walk == walk)
                continue;
            tensor_of(t)->last_walk = walk;
            TENON_TRY(ARENA_APPEND(c, memory, part->inputs, part->input_count, t));
        }
        for (uint32_t j = 0; j < node->output_count; j++)
            if (is_needed_outside(node->outputs[j], first, end))
                TENON_TRY(ARENA_APPEND(c, memory, part->outputs, part->output_count, node->outputs[j]));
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
    const frame *f = frame_of(public);
    if (f->mode != MODE_COMPILING)
        return;
    const partition *part = CONTAINER_OF(f->subject, partition, memory);
    uint32_t first = part->public.nodes[0]->id;
    call_progress(f->call, "compiling", node->id + 1, part->public.graph->node_count);
    /* Any other backend may yet fail, and the next one then needs them. */
    if (part->is_last_resort && is_within(node, first, first + part->public.node_count))
        release_constants(node);
}

void host_constant_part_done(tenon_call *public, const tenon_tensor *constant, size_t offset, size_t bytes)
{
    const frame *f = frame_of(public);
    if (f->mode == MODE_IMPORTING)
        source_discard_part(&((const editor *)f->subject)->network->source, constant, offset, bytes);
    if (f->mode != MODE_COMPILING)
        return;
    const partition *part = CONTAINER_OF(f->subject, partition, memory);
    const tenon_graph *g = part->public.graph;
    uint32_t first = part->public.nodes[0]->id;
    if (part->is_last_resort && constant->id < g->tensor_count && g->tensors[constant->id] == constant &&
        constant->kind == TENON_TENSOR_CONSTANT && !tensor_of(constant)->is_kept &&
        !is_needed_outside(constant, first, first + part->public.node_count))
        constant_discard_part(tensor_of(constant), offset, bytes);
}

static uint64_t newest_constant(const tenon_partition *nodes)
{
    uint64_t newest = 0;
    for (uint32_t i = 0; i < nodes->node_count; i++) {
        const tenon_node *node = nodes->nodes[i];
        for (uint32_t j = 0; j < node->input_count; j++)
            if (node->inputs[j] && node->inputs[j]->constant_id > newest)
                newest = node->inputs[j]->constant_id;
    }
    return newest;
}

/* The keys of weights quote the numbers of constants. Those that a plan makes for its shapes are numbered on
 * from the plans before it, so they mean the same in another load only if the newest does. */
static const tenon_digest *name_partition(const plan *p, const tenon_partition *nodes, tenon_digest *name)
{
    if (!p->net->is_kept)
        return NULL;
    const tenon_store *store = &p->net->runtime->host.store->store;
    const graph *g = p->graph;
    const uint64_t numbers[] = {
        g->origin,           newest_constant(nodes), g->public.tensor_count, g->public.node_count,
        nodes->nodes[0]->id, nodes->node_count};
    const tenon_piece pieces[] = {PIECE(p->net->digest), PIECE(numbers), {p->key, p->key_bytes}};
    store->digest(store->self, pieces, COUNT_OF(pieces), name);
    return name;
}

tenon_status partition_compile(call *c, plan *p, const tenon_partition *nodes, uint32_t backend,
                               bool is_final, partition *part)
{
    plugin *who = p->net->backends[backend];
    *part = (partition){
        .public = *nodes,
        .info = {.size = sizeof part->info, .backend = who->info.name, .partition = &part->public},
        .plan = p,
        .who = who,
        .backend = backend,
        .memory.cache = p->weights,
        .is_last_resort = is_final};
    for (uint32_t i = 0; i < nodes->node_count; i++)
        part->info.macs += p->node_infos[nodes->nodes[i]->id].macs;
    tenon_digest name;
    part->memory.partition = name_partition(p, nodes, &name);
    call_progress(c, "compiling", nodes->nodes[0]->id, p->graph->public.node_count);
    tenon_status status =
        INVOKE_BACKEND(c, who, MODE_COMPILING, &part->memory, compile, &part->public, &part->executable);
    part->info.scratch_bytes = part->memory.scratch_bytes;
    weights_end(c, who, &part->memory, status);
    return status;
}

static tenon_status delimit(call *c, plan *p, uint32_t first, uint32_t end, tenon_partition *nodes)
{
    *nodes = (tenon_partition){.size = sizeof *nodes,
                               .node_count = end - first,
                               .graph = &p->graph->public,
                               .nodes = p->nodes + first,
                               .is_open = p->is_open};
    return find_boundary(c, p->graph, nodes, first, end);
}

tenon_status partition_offer(call *c, plan *p, uint32_t first, uint32_t end, uint32_t backend)
{
    tenon_partition nodes;
    TENON_TRY(delimit(c, p, first, end, &nodes));
    return INVOKE_BACKEND(c, p->net->backends[backend], MODE_PLACING, p->net, wants_partition, &nodes);
}

tenon_status partition_add(call *c, plan *p, uint32_t first, uint32_t end, uint32_t backend, bool is_final)
{
    tenon_partition nodes;
    partition *part = arena_alloc(c, &p->graph->memory, 1, sizeof *part);
    TENON_TRY(part ? delimit(c, p, first, end, &nodes) : TENON_ERROR_MEMORY);
    TENON_TRY(partition_compile(c, p, &nodes, backend, is_final, part));
    TENON_TRY(is_final || p->is_open ? TENON_OK : partition_try_out(c, part));
    for (uint32_t i = first; i < end; i++) {
        release_constants(p->nodes[i]);
        p->node_infos[i].partition = p->partition_count;
    }
    p->partitions[p->partition_count++] = part;
    return TENON_OK;
}

tenon_status partition_prepare(call *c, const partition *part, session_blocks *blocks, void **instance)
{
    plugin *who = part->who;
    *instance = who->backend.prepare ? NULL : part->executable;
    return who->backend.prepare
               ? INVOKE_BACKEND(c, who, MODE_PREPARING, blocks, prepare, part->executable, instance)
               : TENON_OK;
}

void partition_release_instance(call *c, const partition *part, void *instance)
{
    if (part->who->backend.prepare && part->who->backend.release_instance)
        call_flush(c, INVOKE_BACKEND(c, part->who, MODE_RELEASING, NULL, release_instance, instance));
}

void partition_destroy(call *c, partition *part)
{
    if (part->replacement)
        partition_destroy(c, part->replacement);
    if (part->who->backend.release_executable)
        call_flush(c,
                   INVOKE_BACKEND(c, part->who, MODE_RELEASING, NULL, release_executable, part->executable));
    weights_release(c, &part->memory);
}
