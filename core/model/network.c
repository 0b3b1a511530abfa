#include "core/model/network.h"

#include "core/base/text.h"
#include "core/model/editor.h"
#include "core/model/infer.h"

static tenon_status find_named(call *c, const tenon_runtime *runtime, const char *name, named_model *found)
{
    char known[512] = "";
    for (uint32_t i = 0; i < runtime->model_count; i++) {
        *found = runtime->models[i];
        if (strcasecmp(found->name, name) == 0)
            return TENON_OK;
        append(known, sizeof known, "%s%s", i ? ", " : "", found->name);
    }
    return FAIL(c, TENON_ERROR_CONFIG, NULL, "the configuration has no model named '%s'; it has %s", name,
                *known ? known : "none");
}

static tenon_status apply_settings(call *c, network *net, const tenon_model_options *options)
{
    const tenon_value *values = net->runtime->values;
    named_model chosen = {NULL, options->path, &values[RUNTIME_BACKENDS],
                          (fallback_policy)values[RUNTIME_FALLBACK].number};
    if (!!options->path + !!options->name + !!options->data != 1)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "a model is loaded from one of path, name and data");
    if (options->name)
        TENON_TRY(find_named(c, net->runtime, options->name, &chosen));
    net->facts.name = chosen.name;
    net->facts.flags = options->flags;
    net->fallback = chosen.fallback;
    net->backends = arena_alloc(c, &net->memory, chosen.backends->item_count, sizeof *net->backends);
    if (!net->backends || (chosen.path && !(net->facts.path = arena_text(c, &net->memory, chosen.path))))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < chosen.backends->item_count; i++)
        net->backends[net->backend_count++] = runtime_find_plugin(net->runtime, chosen.backends->items[i]);
    return net->backend_count ? TENON_OK
                              : FAIL(c, TENON_ERROR_CONFIG, NULL, "no backend is listed in `backends`");
}

static tenon_status choose_importer(call *c, const tenon_runtime *runtime, const tenon_source *source,
                                    plugin **who, const tenon_importer **best)
{
    enum { CERTAIN = 100 };
    int best_score = 0;
    char formats[512] = "";
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        plugin *each = runtime->plugins[i];
        for (uint32_t j = 0; j < each->importer_count; j++) {
            const tenon_importer *importer = &each->importers[j];
            int score = source->bytes ? importer->probe(importer->self, source) : 0;
            append(formats, sizeof formats, "%s%s", *formats ? ", " : "", importer->format);
            if (score > best_score)
                *who = each, *best = importer, best_score = score;
        }
    }
    const char *name = source->path ? source->path : "the data";
    const char *instead = best_score < CERTAIN ? sniff_non_model(source->data, source->bytes) : NULL;
    if (instead)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "%s is not a model: it is %s", name, instead);
    if (!*best)
        return FAIL(c, TENON_ERROR_MODEL, NULL,
                    "%s is not a model in a format that the loaded plugins read (%s)", name,
                    *formats ? formats : "no importer is loaded");
    return TENON_OK;
}

static tenon_status run_importer(call *c, network *net, const tenon_source *source)
{
    plugin *who = NULL;
    const tenon_importer *importer = NULL;
    TENON_TRY(choose_importer(c, net->runtime, source, &who, &importer));
    if (!(net->graph = graph_create(c, who->info.name, &net->shared)))
        return TENON_ERROR_MEMORY;
    c->context.graph = &net->graph->public;
    SCOPE_CONTEXT(c);
    c->context.plugin = who->info.name;
    TENON_TRY(INVOKE(c, who, MODE_IMPORTING, (&(editor){net, net->graph}), *importer, import, source,
                     &net->graph->public));
    return infer_graph(c, net, net->graph, false);
}

static tenon_status import(call *c, network *net, const tenon_model_options *options)
{
    tenon_source source = {sizeof source, options->data, options->bytes, net->facts.path};
    TENON_TRY(source_open(c, &net->source, &source));
    net->shared.source_bytes = source.bytes;
    const hooks *all = &net->runtime->host.hooks;
    if (all->mark_count &&
        !(net->facts.marks = arena_alloc(c, &net->memory, all->mark_count, sizeof(tenon_mark))))
        return TENON_ERROR_MEMORY;
    hooks_mark_source(all, &source, net->facts.marks);
    c->context.phase = TENON_PHASE_IMPORT;
    TENON_TRY(source_check_versions(c, &net->source, run_importer(c, net, &source)));
    return source.path ? extents_create(c, &net->source, net->graph) : TENON_OK;
}

tenon_status network_load(call *c, network *net, const tenon_model_options *options)
{
    c->context.notes = &net->notes;
    TENON_TRY(apply_settings(c, net, options));
    TENON_TRY(import(c, net, options));
    const tenon_graph *g = &net->graph->public;
    for (uint32_t i = 0; i < g->input_count; i++)
        net->has_free_dims = net->has_free_dims || !tenon_shape_is_known(&g->inputs[i].tensor->shape);
    if (!net->has_free_dims)
        TENON_TRY(infer_graph(c, net, net->graph, true));
    return passes_run(c, net, net->graph, TENON_STAGE_MODEL);
}

void network_destroy(network *net)
{
    graph_destroy(net->graph);
    source_release(&net->source, NULL);
    arena_free(&net->notes.memory);
    arena_free(&net->memory);
}
