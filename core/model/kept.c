/* Networks in the cache on disk. Two entries lead to one:
 *
 *   1. The settings and the model's file give the importer's name, and the questions that the build asked:
 *      for other files, and whether backends claim some operators.
 *   2. All that, and the present answers, give the archive.
 *
 * A network that has just been built is read back from there too. Its partitions then see the very same
 * graphs in every load, which the keys of their weights rely on. */
#include <stdlib.h>

#include "core/host/store.h"
#include "core/model/archive.h"
#include "core/model/infer.h"

typedef struct keeper {
    call *call;
    network *net;
    plugin_host *host;
    const tenon_model_options *options;
    tenon_digest digest; /* of all that has been mixed in so far */
    const char *unnamed; /* what lacks a build id, or NULL */

    /* While the network is built. */
    archive archive;
    failure_listener *listener;
    void *listener_self;
    bool met_trouble; /* which may pass, so the graphs are not kept */
} keeper;

static void mix(keeper *k, tenon_piece piece)
{
    const tenon_store *store = &k->host->store->store;
    const tenon_digest before = k->digest;
    const tenon_piece pieces[] = {PIECE(before), piece};
    store->digest(store->self, pieces, COUNT_OF(pieces), &k->digest);
}

static void mix_text(keeper *k, const char *text)
{
    mix(k, text_piece(text));
}

static void mix_build(keeper *k, const char *name, tenon_piece id)
{
    mix_text(k, name);
    mix(k, id);
    k->unnamed = id.bytes ? k->unnamed : name;
}

/* The defaults belong to the builds. What tuning finds must serve the loads that do not tune. */
static void mix_section(keeper *k, const section *within)
{
    if (within->kind == SECTION_MODEL || strcmp(within->name, k->host->store->info.name) == 0)
        return;
    mix(k, (tenon_piece){within->name, strlen(within->name)}); /* without a NUL, so that it is no key */
    for (const setting *each = within->settings; each; each = each->next) {
        if (within->kind == SECTION_RUNTIME &&
            (!strcmp(each->key, "cache") || !strcmp(each->key, "tune") || !strcmp(each->key, "threads")))
            continue;
        mix_text(k, each->key);
        mix_text(k, each->value);
    }
}

static void mix_settings(keeper *k)
{
    const tenon_runtime *runtime = k->net->runtime;
    const model_settings *own = &k->net->settings;
    mix_build(k, "libtenon", build_id_at((uintptr_t)mix));
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        const plugin *who = runtime->plugins[i];
        if (who->pass_count || who->evaluator.evaluate || (who->entry && who->importer_count))
            mix_build(k, who->info.name, plugin_build_id(who));
    }
    for (const section *each = runtime->settings.sections; each; each = each->next)
        mix_section(k, each);
    const int64_t numbers[] = {k->options->flags, k->options->declared != NULL, own->time_first,
                               own->path != NULL, runtime->values[RUNTIME_THREADS].number};
    mix(k, PIECE(numbers));
    mix_text(k, own->entry);
    const tenon_value *lists[] = {own->backends, own->input_shapes, own->expose};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        mix_text(k, lists[i] ? lists[i]->text : "");
}

/* An importer may derive the names of other files from it, so that two copies of one file differ. */
static void mix_file_name(keeper *k)
{
    const char *path = k->net->facts.path, *slash = path ? strrchr(path, '/') : NULL;
    mix_text(k, slash ? slash + 1 : path ? path : "");
}

static bool mix_importer(keeper *k, const char *name)
{
    plugin *who = runtime_find_plugin(k->net->runtime, name);
    demand_plugin(who);
    if (!who || who->waits || !who->open)
        return false;
    mix_build(k, who->info.name, plugin_build_id(who));
    return !k->unnamed;
}

static bool find_entry(keeper *k, uint32_t kind, tenon_block *entry)
{
    const tenon_piece key[] = {PIECE(kind), PIECE(k->digest)};
    return store_find(k->call, k->host, key, COUNT_OF(key), entry);
}

static bool keep_entry(keeper *k, uint32_t kind, const tenon_piece *pieces, uint32_t count)
{
    const tenon_piece key[] = {PIECE(kind), PIECE(k->digest)};
    return store_keep(k->call, k->host, key, COUNT_OF(key), pieces, count);
}

static bool mix_answer(keeper *k, const char *question)
{
    tenon_digest answer = {{0}};
    bool is_claimed = false;
    tenon_status status = *question == ASK_FOR_FILE
                              ? source_digest_beside(k->call, &k->net->source, question + 1, &answer)
                              : custom_is_claimed(k->call, k->net, question + 1, &is_claimed);
    call_clear(k->call); /* the build will meet it again */
    answer.bytes[0] |= is_claimed;
    mix(k, PIECE(answer));
    return status == TENON_OK;
}

static bool mix_ingredients(keeper *k)
{
    tenon_block listed;
    if (!find_entry(k, KEY_INGREDIENTS, &listed))
        return false;
    const char *names = listed.data;
    bool is_whole = mix_importer(k, names);
    for (size_t at = 0; is_whole && (at += tenon_align(strlen(names + at) + 1)) < listed.bytes;)
        is_whole = mix_answer(k, names + at);
    store_unmap(&listed);
    return is_whole;
}

/* Puts the archive's graphs in place of any that the network has, if there is one. */
static tenon_status adopt_archive(keeper *k, bool is_new)
{
    call *c = k->call;
    network *net = k->net;
    tenon_block entry;
    if (!find_entry(k, KEY_NETWORK, &entry))
        return TENON_OK;
    c->context.graph = NULL;
    network_drop_graphs(net);
    net->source.kept = entry;
    net->facts.kept = &net->source.kept;
    net->digest = k->digest;
    net->is_kept = true;
    TENON_TRY(archive_read(c, net, is_new ? NULL : k->options));
    c->context.graph = &net->scopes[net->entries[0]].graph->public;
    notes_add(c, is_new ? "added to the cache" : "found in the cache");
    return TENON_OK;
}

static tenon_status keep_network(keeper *k)
{
    call *c = k->call;
    const model_source *source = &k->net->source;
    const char *importer = k->net->imported->public.importer;
    mix(k, PIECE(source->digest));
    if (source->ingredient_count)
        mix_file_name(k);
    const tenon_digest first_key = k->digest;
    if (!mix_importer(k, importer)) {
        call_warn(c, TENON_ERROR_PLUGIN, NULL,
                  "the model is not cached, since %s was linked without a build id", k->unnamed);
        return TENON_OK;
    }
    tenon_piece *names =
        arena_alloc(k->archive.call, &k->archive.memory, source->ingredient_count + 1, sizeof *names);
    if (!names || !archive_add_network(&k->archive, k->net))
        return TENON_OK;
    names[0] = text_piece(importer);
    for (uint32_t i = 0; i < source->ingredient_count; i++) {
        names[1 + i] = text_piece(source->ingredients[i].question);
        mix(k, PIECE(source->ingredients[i].answer));
    }
    call_progress(c, "caching", 0, 0);
    if (!keep_entry(k, KEY_NETWORK, k->archive.pieces, k->archive.piece_count))
        return TENON_OK;
    const tenon_digest second_key = k->digest;
    k->digest = first_key;
    keep_entry(k, KEY_INGREDIENTS, names, source->ingredient_count + 1);
    k->digest = second_key;
    return adopt_archive(k, true);
}

static void overhear_declaration(void *self, const tenon_declaration *declaration)
{
    keeper *k = self;
    archive_add_declaration(&k->archive, declaration);
    k->options->declared(k->options->declared_self, declaration);
}

/* What is said about the model itself is said again in each load. */
static void overhear_report(void *self, const tenon_failure *record, const failure_context *context,
                            const tenon_node *node)
{
    keeper *k = self;
    if (record->status == TENON_ERROR_UNSUPPORTED || record->status == TENON_ERROR_MODEL)
        archive_add_report(&k->archive, record);
    else if (context->plugin != k->host->store->info.name)
        k->met_trouble = true;
    k->listener(k->listener_self, record, context, node);
}

static tenon_status build_and_keep(keeper *k, tenon_source *source)
{
    call *c = k->call;
    call quiet;
    call_begin(&quiet, c->context.phase, NULL);
    k->archive.call = &quiet;
    archive_begin(&k->archive);
    tenon_model_options options = *k->options;
    options.declared = options.declared ? overhear_declaration : NULL;
    options.declared_self = k;
    k->listener = c->listener;
    k->listener_self = c->listener_self;
    c->listener = overhear_report;
    c->listener_self = k;
    tenon_status status = network_build(c, k->net, source, &options);
    c->listener = k->listener;
    c->listener_self = k->listener_self;
    if (status == TENON_OK && !k->met_trouble && !k->net->source.has_unlisted_ingredient &&
        !k->net->has_custom_nodes)
        status = keep_network(k);
    if (status == TENON_OK && !k->net->is_kept)
        notes_add(c, k->net->has_custom_nodes ? "not cached, since it has custom operators" : "not cached");
    archive_free(&k->archive);
    k->archive = (archive){0};
    return status;
}

tenon_status network_find_or_build(call *c, network *net, tenon_source *source,
                                   const tenon_model_options *options)
{
    keeper k = {.call = c, .net = net, .host = &net->runtime->host, .options = options};
    net->source.cache = k.host;
    mix_settings(&k);
    const tenon_digest of_settings = k.digest;
    if (k.host->hooks.mark_count || !source->path ||
        !source_recall_digest(c, &net->source, source->path, &net->source.digest))
        TENON_TRY(network_open_source(c, net, source));
    /* Only a model with ingredients is kept under its name. */
    for (int is_named = 0; is_named < 2 && !net->is_kept; is_named++) {
        mix(&k, PIECE(net->source.digest));
        if (is_named)
            mix_file_name(&k);
        TENON_TRY(mix_ingredients(&k) ? adopt_archive(&k, false) : TENON_OK);
        k.digest = of_settings;
    }
    return net->is_kept ? TENON_OK : build_and_keep(&k, source);
}
