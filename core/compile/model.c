#include "core/compile/model.h"

#include <stdlib.h>

void call_begin_in_model(call *c, tenon_model *model, tenon_phase phase, tenon_failure *why)
{
    call_begin_in_runtime(c, model->net.runtime, phase, why);
    c->context.model = model;
    c->context.facts = &model->net.facts;
}

/* A thread that held the lock at a fork() may have been amid the list of plans or the weight cache, so the
 * child starts new ones. The old plans still serve their sessions. They are never freed, nor is the model,
 * since that thread had a reference to it. */
static void repair_after_fork(tenon_model *model)
{
    tenon_runtime *runtime = model->net.runtime;
    pthread_mutex_lock(&runtime->host.lock);
    if (model->fork_count != runtime->fork_count && is_held_since_fork(&model->lock)) {
        if (model->net.has_free_dims) {
            list_init(&model->plans);
            model->weights.tree = NULL;
        }
        pthread_mutex_init(&model->lock, NULL);
    }
    model->fork_count = runtime->fork_count;
    pthread_mutex_unlock(&runtime->host.lock);
}

void model_lock(tenon_model *model)
{
    if (model->net.runtime->fork_count)
        repair_after_fork(model);
    pthread_mutex_lock(&model->lock);
}

void model_unlock(tenon_model *model)
{
    pthread_mutex_unlock(&model->lock);
}

static tenon_status load(call *c, tenon_model *model, const tenon_model_options *options)
{
    network *net = &model->net;
    TENON_TRY(network_load(c, net, options));
    c->context.phase = TENON_PHASE_COMPILE;
    if (net->has_free_dims)
        return source_keep(c, &net->source, net->graph);
    plan *only;
    TENON_TRY(plan_acquire(c, model, NULL, &only));
    source_release(&net->source, net->graph);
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
    pthread_mutex_init(&model->lock, NULL);
    model->fork_count = runtime->fork_count;
    list_init(&model->plans);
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
    plans_destroy(c, model);
    network_destroy(&model->net);
    pthread_mutex_destroy(&model->lock);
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
    return &model->net.graph->public;
}
