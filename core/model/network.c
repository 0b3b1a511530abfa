#include "core/model/network.h"

#include "core/base/text.h"
#include "core/graph/copy.h"
#include "core/model/editor.h"

static tenon_status find_named(call *c, const tenon_runtime *runtime, const char *name, model_settings *found)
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

static tenon_status find_backends(call *c, network *net)
{
    const tenon_value *listed = net->settings.backends;
    if (!listed->item_count)
        return FAIL(c, TENON_ERROR_CONFIG, NULL, "no backend is listed in `backends`");
    if (!(net->backends = arena_alloc(c, &net->memory, listed->item_count, sizeof *net->backends)))
        return TENON_ERROR_MEMORY;
    for (; net->backend_count < listed->item_count; net->backend_count++)
        if (!(net->backends[net->backend_count] =
                  demand_backend(net->runtime, listed->items[net->backend_count])))
            return FAIL(c, TENON_ERROR_CONFIG, NULL, "backend '%s' is not among the runtime's plugins",
                        listed->items[net->backend_count]);
    return TENON_OK;
}

static tenon_status apply_settings(call *c, network *net, const tenon_model_options *options)
{
    model_facts *facts = &net->facts;
    net->settings = configure_unnamed_model(net->runtime, options->path);
    if (!!options->path + !!options->name + !!options->data != 1)
        return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "a model is loaded from one of path, name and data");
    if (options->name)
        TENON_TRY(find_named(c, net->runtime, options->name, &net->settings));
    facts->name = net->settings.name;
    facts->flags = options->flags;
    facts->progress = options->progress;
    facts->progress_self = options->progress_self;
    if (net->settings.path && !(facts->path = arena_text(c, &net->memory, net->settings.path)))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < options->override_count; i++) {
        const char *copy = arena_text(c, &net->memory, options->overrides[i]);
        TENON_TRY(copy ? ARENA_APPEND(c, &net->memory, facts->overrides, facts->override_count, copy)
                       : TENON_ERROR_MEMORY);
    }
    TENON_TRY(configure_model_overrides(c, &net->overrides, facts->overrides, facts->override_count,
                                        &net->settings));
    return find_backends(c, net);
}

static tenon_status choose_importer(call *c, const tenon_runtime *runtime, const tenon_source *source,
                                    plugin **who, const tenon_importer **best)
{
    enum { CERTAIN = 100 };
    int best_score = 0;
    char formats[512] = "";
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        plugin *each = runtime->plugins[i];
        for (uint32_t j = 0; !each->waits && j < each->importer_count; j++) {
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

static tenon_status run_importer(call *c, network *net, const tenon_source *source,
                                 const tenon_model_options *options)
{
    plugin *who = NULL;
    const tenon_importer *importer = NULL;
    TENON_TRY(demand_importers(c, net->runtime, source));
    TENON_TRY(choose_importer(c, net->runtime, source, &who, &importer));
    if (options->declared && importer->declare)
        TENON_TRY(INVOKE(c, who, MODE_PLAIN, NULL, *importer, declare, source, options->declared,
                         options->declared_self));
    TENON_TRY(network_adopt(c, net, net->imported = graph_create(c, who->info.name, &net->shared)));
    TENON_TRY(scope_begin_entry(c, net, NULL));
    c->context.graph = &net->imported->public;
    SCOPE_CONTEXT(c);
    c->context.plugin = who->info.name;
    TENON_TRY(INVOKE(c, who, MODE_IMPORTING, (&(editor){net, net->imported}), *importer, import, source,
                     &net->imported->public));
    c->context.body = NULL;
    return scopes_split(c, net);
}

tenon_status network_open_source(call *c, network *net, tenon_source *source)
{
    if (net->source.is_open)
        return TENON_OK;
    call_progress(c, "reading", 0, 0);
    TENON_TRY(source_open(c, &net->source, source));
    net->shared.source_bytes = source->bytes;
    const hooks *all = &net->runtime->host.hooks;
    if (all->mark_count &&
        !(net->facts.marks = arena_alloc(c, &net->memory, all->mark_count, sizeof(tenon_mark))))
        return TENON_ERROR_MEMORY;
    hooks_mark_source(all, source, net->facts.marks);
    return TENON_OK;
}

static tenon_status import(call *c, network *net, tenon_source *source, const tenon_model_options *options)
{
    TENON_TRY(network_open_source(c, net, source));
    c->context.phase = TENON_PHASE_IMPORT;
    call_progress(c, "importing", 0, 0);
    TENON_TRY(source_check_versions(c, &net->source, run_importer(c, net, source, options)));
    net->has_custom_nodes = net->imported->op_counts[TENON_OP_CUSTOM];
    return source->path ? extents_create(c, &net->source, net->graphs, net->graph_count) : TENON_OK;
}

static tenon_status choose_first_entry(call *c, network *net)
{
    const char *wanted = net->settings.entry;
    char known[512] = "";
    for (uint32_t i = 0; *wanted && i < net->entry_count; i++) {
        uint32_t entry = net->entries[i];
        append(known, sizeof known, "%s'%s'", i ? ", " : "", net->scopes[entry].name);
        if (strcmp(net->scopes[entry].name, wanted) != 0)
            continue;
        memmove(net->entries + 1, net->entries, i * sizeof *net->entries);
        net->entries[0] = entry;
        return scope_require_usable(c, &net->scopes[entry]);
    }
    return *wanted ? FAIL(c, TENON_ERROR_CONFIG, NULL, "the model has no entry point '%s'; it has %s", wanted,
                          known)
                   : TENON_OK;
}

/* A pass may prove that a body's shapes can never fit. That fails only a run that gets there. */
static tenon_status run_model_passes(call *c, network *net, scope *own)
{
    tenon_status status = passes_run(c, net, own->graph, TENON_STAGE_MODEL);
    if (!own->depth || (status != TENON_ERROR_MODEL && status != TENON_ERROR_PLUGIN) || !c->failed_node)
        return status;
    const tenon_failure cause = c->failure;
    call_clear(c);
    return scope_keep_failure(c, net, own, &cause);
}

tenon_status network_build(call *c, network *net, tenon_source *source, const tenon_model_options *options)
{
    TENON_TRY(import(c, net, source, options));
    TENON_TRY(choose_first_entry(c, net));
    for (uint32_t i = 0; i < net->scope_count; i++) {
        graph *g = net->scopes[i].graph;
        if (!g || net->scopes[net->scopes[i].entry].failure)
            continue;
        c->context.graph = &g->public;
        call_progress(c, "rewriting", i, net->scope_count);
        TENON_TRY(run_model_passes(c, net, &net->scopes[i]));
        net->has_custom_nodes = net->has_custom_nodes || g->op_counts[TENON_OP_CUSTOM];
    }
    graph *first = net->scopes[net->entries[0]].graph;
    c->context.graph = &first->public;
    TENON_TRY(net->settings.time_first ? caches_put_time_first(c, net, first) : TENON_OK);
    return net->scope_count > 1 ? merge_equal_constants(c, net->graphs, net->graph_count) : TENON_OK;
}

tenon_status network_load(call *c, network *net, const tenon_model_options *options)
{
    c->context.notes = &net->notes;
    net->fork_count = net->runtime->fork_count;
    TENON_TRY(apply_settings(c, net, options));
    tenon_source source = {sizeof source, options->data, options->bytes, net->source.path = net->facts.path};
    if (net->runtime->host.store)
        return network_find_or_build(c, net, &source, options);
    if (*net->runtime->values[RUNTIME_CACHE].text)
        call_warn(c, TENON_ERROR_UNSUPPORTED, NULL, "runtime.cache is set, but no plugin provides a cache");
    return network_build(c, net, &source, options);
}

tenon_status network_adopt(call *c, network *net, graph *g)
{
    tenon_status status =
        g ? ARENA_APPEND(c, &net->memory, net->graphs, net->graph_count, g) : TENON_ERROR_MEMORY;
    if (status != TENON_OK)
        graph_destroy(g);
    return status;
}

void network_drop_graphs(network *net)
{
    while (net->graph_count)
        graph_destroy(net->graphs[--net->graph_count]);
    source_release(&net->source, NULL, 0);
    arena_free(&net->notes.memory);
    net->notes = (notes){0};
    net->imported = NULL;
}

void network_destroy(network *net)
{
    /* The child of a fork() may have closed that descriptor, and have another file under its number. */
    if (net->fork_count != net->runtime->fork_count)
        net->source.kept.fd = -1;
    network_drop_graphs(net);
    arena_free(&net->warned.memory);
    arena_free(&net->overrides.memory);
    arena_free(&net->memory);
}
