/* The model and session that run a subgraph. TensorFlow Lite lets a program resize any dimension and read any
 * tensor, which Tenon settles at load, so either may take another load. */
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

void engine_release(engine *e)
{
    tenon_session_release(e->session, NULL);
    tenon_model_release(e->model, NULL);
    *e = (engine){0};
}

tenon_status engine_copy_state(engine *e, const engine *from, tenon_failure *why)
{
    tenon_status status = from->runs ? tenon_session_copy_state(e->session, from->session, why) : TENON_OK;
    if (status == TENON_OK)
        e->runs = from->runs;
    return status;
}

tenon_status engine_replace(subgraph *g, engine *fresh, tenon_failure *why)
{
    engine old = g->engine;
    tenon_status status = engine_copy_state(fresh, &old, why);
    if (status == TENON_OK) {
        pthread_mutex_lock(&g->owner->sessions);
        g->engine = *fresh;
        pthread_mutex_unlock(&g->owner->sessions);
    }
    engine_release(status == TENON_OK ? &old : fresh);
    return status;
}

bool engine_is_repeatable(const engine *e)
{
    bool has_state = false;
    for (uint32_t i = 0; tenon_model_entry(e->model, i); i++)
        has_state |= tenon_model_entry(e->model, i)->update_count > 0;
    return !has_state || e->runs == 1;
}

/* A session that is told the shapes at once compiles for no others. */
static tenon_status create_session(engine *e, const subgraph *g, tenon_failure *why)
{
    bool is_first = tenon_model_find_entry(e->model, g->key) == 0;
    tenon_shape *shapes = calloc(g->inputs.count + 1, sizeof *shapes);
    if (!shapes)
        return out_of_memory(why);
    for (uint32_t i = 0; i < g->inputs.count; i++)
        shapes[i] = input_at(g, i)->shape;
    tenon_session *session = NULL;
    tenon_status status = tenon_session_create(e->model, is_first ? shapes : NULL, &session, why);
    free(shapes);
    pthread_mutex_lock(&g->owner->sessions);
    e->session = session;
    pthread_mutex_unlock(&g->owner->sessions);
    return status;
}

tenon_status engine_shape(engine *e, const subgraph *g, tenon_failure *why)
{
    tenon_status status = e->session ? TENON_OK : create_session(e, g, why);
    if (status == TENON_OK)
        status = tenon_session_select(e->session, tenon_model_find_entry(e->model, g->key), why);
    for (uint32_t i = 0; status == TENON_OK && i < g->inputs.count; i++)
        status = tenon_session_set_input_shape(e->session, i, &input_at(g, i)->shape, NULL, why);
    return status == TENON_OK ? tenon_session_reshape(e->session, why) : status;
}

/* NULL if there is no model, or the entry point could not be imported. */
static const tenon_graph *loaded_graph(const subgraph *g)
{
    const tenon_model *model = g->engine.model;
    const tenon_graph *graph = model ? tenon_model_entry(model, tenon_model_find_entry(model, g->key)) : NULL;
    return graph && graph->input_count == g->inputs.count && graph->output_count >= g->outputs.count ? graph
                                                                                                     : NULL;
}

static const tenon_shape *accepted_shape(const subgraph *g, uint32_t position)
{
    const tenon_graph *graph = loaded_graph(g);
    return graph ? &graph->inputs[position].tensor->shape : &input_at(g, position)->signature;
}

/* Frees the dimensions that differ, since one that has changed once will change again. */
static tenon_shape widened(const tenon_shape *accepted, const tenon_shape *given)
{
    tenon_shape wider = *given;
    for (int32_t i = 0; accepted->rank == given->rank && i < given->rank; i++)
        wider.dims[i] = accepted->dims[i] == given->dims[i] ? given->dims[i] : TENON_UNKNOWN;
    return wider;
}

static bool takes_inputs(const subgraph *g)
{
    for (uint32_t i = 0; i < g->inputs.count; i++) {
        tenon_shape needed = widened(accepted_shape(g, i), &input_at(g, i)->shape);
        if (!tenon_shape_equal(&needed, accepted_shape(g, i)))
            return false;
    }
    return loaded_graph(g) != NULL;
}

enum { SETTING_COUNT = 3 };

/* Writes the settings, each with its NUL, and returns whether they leave a dimension free. */
static bool write_settings(FILE *text, const subgraph *g, bool fixes_shapes)
{
    bool has_free = false;
    fprintf(text, "entry=%s%cinput_shapes=", g->key, '\0');
    for (uint32_t i = 0; i < g->inputs.count; i++) {
        const tenon_shape *given = &input_at(g, i)->shape;
        tenon_shape shape = fixes_shapes ? *given : widened(accepted_shape(g, i), given);
        has_free |= !tenon_shape_is_known(&shape);
        fprintf(text, "%s%u:", i ? ", " : "", i);
        for (int32_t axis = 0; axis < shape.rank; axis++) {
            fputs(axis ? "x" : "", text);
            if (shape.dims[axis] < 0)
                fputc('?', text);
            else
                fprintf(text, "%d", (int)shape.dims[axis]);
        }
    }
    fprintf(text, "%cexpose=", '\0');
    for (uint32_t i = 0; i < g->exposed.count; i++)
        fprintf(text, "%s%d", i ? ", " : "", g->exposed.indices[i]);
    return has_free;
}

static tenon_status load(const subgraph *g, bool fixes_shapes, bool *has_free, tenon_model **model,
                         tenon_failure *why)
{
    char *text = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return out_of_memory(why);
    *has_free = write_settings(stream, g, fixes_shapes);
    bool is_cut = ferror(stream);
    if (fclose(stream) != 0 || is_cut || !text) {
        free(text);
        return out_of_memory(why);
    }
    const char *settings[SETTING_COUNT] = {text};
    for (size_t i = 1; i < SETTING_COUNT; i++)
        settings[i] = strchr(settings[i - 1], '\0') + 1;
    const tenon_model_options options = {.overrides = settings, .override_count = SETTING_COUNT};
    tenon_status status = model_load(g->owner->source, g->owner->runtime, options, model, why);
    free(text);
    return status;
}

tenon_status engine_load(subgraph *g, engine *fresh, tenon_failure *why)
{
    *fresh = (engine){0};
    bool has_free = false;
    tenon_status status = load(g, g->needs_fixed_shapes, &has_free, &fresh->model, why);
    if (has_free && (status == TENON_ERROR_UNSUPPORTED || status == TENON_ERROR_MODEL)) {
        status = load(g, true, &has_free, &fresh->model, why);
        g->needs_fixed_shapes = status == TENON_OK;
    }
    if (status == TENON_OK)
        status = engine_shape(fresh, g, why);
    if (status != TENON_OK)
        engine_release(fresh);
    return status;
}

tenon_status engine_prepare(subgraph *g, tenon_failure *why)
{
    if (takes_inputs(g))
        return engine_shape(&g->engine, g, why);
    engine fresh;
    tenon_status status = engine_load(g, &fresh, why);
    return status == TENON_OK ? engine_replace(g, &fresh, why) : status;
}
