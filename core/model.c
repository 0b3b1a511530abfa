#include <stdlib.h>

#include "core/plan.h"
#include "core/text.h"

static tenon_status find_named(call *c, const char *name, named_model *found)
{
    char known[512] = "";
    for (uint32_t i = 0; i < c->runtime->model_count; i++) {
        *found = c->runtime->models[i];
        if (strcasecmp(found->name, name) == 0)
            return TENON_OK;
        append(known, sizeof known, "%s%s", i ? ", " : "", found->name);
    }
    return FAIL(c, TENON_ERROR_CONFIG, NULL, "the configuration has no model named '%s'; it has %s", name,
                *known ? known : "none");
}

static tenon_status apply_settings(call *c, const tenon_model_options *options)
{
    tenon_model *model = c->model;
    const tenon_value *values = c->runtime->values;
    named_model chosen = {NULL, options->path, &values[RUNTIME_BACKENDS],
                          (fallback_policy)values[RUNTIME_FALLBACK].number};
    if (!!options->path + !!options->name + !!options->data != 1)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "a model is loaded from one of path, name and data");
    if (options->name)
        TENON_TRY(find_named(c, options->name, &chosen));
    model->name = chosen.name;
    model->flags = options->flags;
    model->fallback = chosen.fallback;
    model->backends = pool_take(c, &model->memory, chosen.backends->item_count, sizeof *model->backends);
    if (!model->backends || (chosen.path && !(model->path = pool_text(c, &model->memory, chosen.path))))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < chosen.backends->item_count; i++)
        model->backends[model->backend_count++] = runtime_find_plugin(c->runtime, chosen.backends->items[i]);
    return model->backend_count ? TENON_OK
                                : FAIL(c, TENON_ERROR_CONFIG, NULL, "no backend is listed in `backends`");
}

static tenon_status load(call *c, const tenon_model_options *options)
{
    tenon_model *model = c->model;
    c->notes = &model->notes;
    TENON_TRY(apply_settings(c, options));
    TENON_TRY(source_import(c, options->data, options->bytes));
    const tenon_graph *g = &model->graph->public;
    for (uint32_t i = 0; i < g->input_count; i++)
        model->has_free_dims = model->has_free_dims || !tenon_shape_is_known(&g->inputs[i].tensor->shape);
    if (!model->has_free_dims)
        TENON_TRY(graph_validate(c, true));
    TENON_TRY(passes_run(c, TENON_STAGE_MODEL));
    if (model->has_free_dims)
        return source_keep(c);
    plan *only;
    TENON_TRY(plan_acquire(c, NULL, &only));
    source_release(model);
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
    tenon_model *model = c.model = core_calloc(&c, 1, sizeof *model);
    if (!model)
        return call_settle(&c, TENON_ERROR_MEMORY);
    atomic_init(&model->references, 1);
    model->runtime = runtime;
    tenon_runtime_retain(runtime);
    pthread_mutex_init(&model->lock, NULL);
    list_init(&model->plans);
    pthread_mutex_lock(&runtime->lock);
    list_append(&runtime->loaded_models, &model->link);
    pthread_mutex_unlock(&runtime->lock);
    tenon_status status = call_settle(&c, load(&c, &options));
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
    tenon_runtime *runtime = model->runtime;
    pthread_mutex_lock(&runtime->lock);
    list_remove(&model->link);
    pthread_mutex_unlock(&runtime->lock);
    c->public.phase = TENON_PHASE_TEARDOWN;
    c->model = model;
    c->notes = NULL;
    plans_destroy(c);
    c->graph = NULL;
    graph_destroy(model->graph);
    model->graph = NULL;
    source_release(model);
    c->model = NULL;
    pthread_mutex_destroy(&model->lock);
    pool_free(&model->notes.memory);
    pool_free(&model->memory);
    free(model);
    runtime_drop(c, runtime);
}

tenon_status tenon_model_release(tenon_model *model, tenon_failure *why)
{
    call c;
    call_begin_in_runtime(&c, model ? model->runtime : NULL, TENON_PHASE_TEARDOWN, why);
    if (model)
        model_drop(&c, model);
    return c.result;
}

const tenon_graph *tenon_model_graph(const tenon_model *model)
{
    return &model->graph->public;
}
