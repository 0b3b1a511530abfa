#include "core/compile/model.h"

#include <stdlib.h>

void call_begin_in_model(call *c, tenon_model *model, tenon_phase phase, tenon_failure *why)
{
    call_begin_in_runtime(c, model->net.runtime, phase, why);
    c->context.model = model;
    c->context.facts = &model->net.facts;
}

static void forget_plans(tenon_model *model)
{
    for (uint32_t i = 0; i < model->net.entry_count; i++)
        for (uint32_t j = 0; j < model->entries[i].segment_count; j++)
            list_init(&model->entries[i].segments[j]->plans);
    model->weights.tree = NULL;
    model->net.warned = (notes){0};
}

/* A thread that held a lock at a fork() may have been amid a list of plans or the weight cache, so the
 * child starts new ones. The old plans still serve their sessions. They are never freed, nor is the model,
 * since that thread had a reference to it. */
static void repair_after_fork(tenon_model *model)
{
    tenon_runtime *runtime = model->net.runtime;
    pthread_mutex_lock(&runtime->host.lock);
    if (model->fork_count != runtime->fork_count &&
        (is_held_since_fork(&model->list_lock) || is_held_since_fork(&model->compile_lock))) {
        if (model->compiles_later)
            forget_plans(model);
        pthread_mutex_init(&model->list_lock, NULL);
        pthread_mutex_init(&model->compile_lock, NULL);
    }
    model->fork_count = runtime->fork_count;
    pthread_mutex_unlock(&runtime->host.lock);
}

void model_lock(tenon_model *model, pthread_mutex_t *lock)
{
    if (model->net.runtime->fork_count)
        repair_after_fork(model);
    pthread_mutex_lock(lock);
}

/* A file is of use even if some of its entry points are not. The hooks hear why at once. */
static tenon_status compile_later_entry(call *c, tenon_model *model, entry_point *entry)
{
    call nested;
    tenon_failure failure;
    call_begin_nested(&nested, c, &failure);
    nested.context = c->context;
    nested.context.graph = entry_graph(entry);
    tenon_status status = call_flush(&nested, entry_compile(&nested, model, entry));
    if (status == TENON_OK || status == TENON_ERROR_MEMORY)
        return status == TENON_OK ? status : call_rethrow(c, &failure);
    return scope_keep_failure(c, &model->net, entry->scope, &failure);
}

static size_t count_constant_bytes(const network *net)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < net->graph_count; i++) {
        for (uint32_t j = 0; j < net->graphs[i]->public.tensor_count; j++) {
            const tensor *t = tensor_of(net->graphs[i]->public.tensors[j]);
            bytes += t && t->blob ? t->blob->bytes / t->blob->references : 0;
        }
    }
    return bytes;
}

static tenon_status load(call *c, tenon_model *model, const tenon_model_options *options)
{
    network *net = &model->net;
    TENON_TRY(network_load(c, net, options));
    c->context.phase = TENON_PHASE_COMPILE;
    if (!(model->entries = arena_alloc(c, &net->memory, net->entry_count, sizeof *model->entries)))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < net->entry_count; i++) {
        entry_point *entry = &model->entries[i];
        entry->scope = &net->scopes[net->entries[i]];
        if (!entry->scope->failure)
            TENON_TRY(i ? compile_later_entry(c, model, entry) : entry_compile(c, model, entry));
    }
    TENON_TRY(values_lay_out(c, model));
    TENON_TRY(feedback_read(c, model));
    if (model->compiles_later)
        TENON_TRY(source_keep(c, &net->source, net->graphs, net->graph_count));
    else
        source_release(&net->source, net->graphs, net->graph_count);
    model->constant_bytes = count_constant_bytes(net);
    return TENON_OK;
}

tenon_status tenon_model_load(tenon_runtime *runtime, const tenon_model_options *given, tenon_model **result,
                              tenon_failure *why)
{
    tenon_model_options options;
    copy_sized(&options, sizeof options, given);
    call c;
    call_begin_in_runtime(&c, runtime, TENON_PHASE_LOAD, why);
    *result = NULL;
    tenon_model *model = checked_calloc(&c, 1, sizeof *model);
    if (!model)
        return call_flush(&c, TENON_ERROR_MEMORY);
    atomic_init(&model->references, 1);
    model->net.runtime = runtime;
    tenon_runtime_retain(runtime);
    pthread_mutex_init(&model->list_lock, NULL);
    pthread_mutex_init(&model->compile_lock, NULL);
    model->fork_count = runtime->fork_count;
    call_begin_in_model(&c, model, TENON_PHASE_LOAD, why);
    tenon_status status = call_flush(&c, load(&c, model, &options));
    if (status == TENON_OK)
        *result = model;
    else
        model_drop(&c, model);
    return status;
}

tenon_status tenon_model_load_file(tenon_runtime *runtime, const char *path, tenon_model **model,
                                   tenon_failure *why)
{
    tenon_model_options options = {.size = sizeof options, .path = path};
    return tenon_model_load(runtime, &options, model, why);
}

void tenon_model_retain(tenon_model *model)
{
    atomic_fetch_add(&model->references, 1);
}

void model_drop(call *c, tenon_model *model)
{
    if (atomic_fetch_sub(&model->references, 1) != 1)
        return;
    tenon_runtime *runtime = model->net.runtime;
    c->context = (failure_context){.phase = TENON_PHASE_TEARDOWN, .model = model, .facts = &model->net.facts};
    for (uint32_t i = model->entries ? model->net.entry_count : 0; i--;)
        for (uint32_t j = model->entries[i].segment_count; j--;)
            segment_destroy(c, model->entries[i].segments[j]);
    network_destroy(&model->net);
    pthread_mutex_destroy(&model->list_lock);
    pthread_mutex_destroy(&model->compile_lock);
    free(model);
    runtime_drop(c, runtime);
}

tenon_status tenon_model_release(tenon_model *model, tenon_failure *why)
{
    if (!model)
        return TENON_OK;
    call c;
    call_begin_in_model(&c, model, TENON_PHASE_TEARDOWN, why);
    model_drop(&c, model);
    return c.result;
}

const tenon_graph *tenon_model_graph(const tenon_model *model)
{
    return entry_graph(model->entries);
}

const tenon_graph *tenon_model_entry(const tenon_model *model, uint32_t index)
{
    return index < model->net.entry_count ? entry_graph(&model->entries[index]) : NULL;
}

uint32_t tenon_model_find_entry(const tenon_model *model, const char *name)
{
    for (uint32_t i = 0; i < model->net.entry_count; i++)
        if (strcmp(model->entries[i].scope->name, name) == 0)
            return i;
    return TENON_NONE;
}

const tenon_kv_cache *tenon_model_kv_cache(const tenon_model *model, uint32_t index)
{
    return index < model->net.cache_count ? &model->net.caches[index] : NULL;
}

const tenon_metadata *tenon_model_metadata(const tenon_model *model, uint32_t index)
{
    const tenon_graph *g = tenon_model_graph(model);
    return index < g->metadata_count ? &g->metadata[index] : NULL;
}

const tenon_metadata *tenon_model_find_metadata(const tenon_model *model, const char *name)
{
    const tenon_metadata *item;
    for (uint32_t i = 0; (item = tenon_model_metadata(model, i)); i++)
        if (strcmp(item->name, name) == 0)
            break;
    return item;
}
