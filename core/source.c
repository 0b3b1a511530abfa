/* The bytes that a model is read from: finding them, choosing their importer, and letting them go. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/model.h"
#include "core/text.h"

enum { MAX_FILES = 1 << 14 };

/* A file that is named twice is read once. */
static tenon_status read_file(call *c, const char *path, const void **data, size_t *bytes)
{
    tenon_model *model = c->model;
    struct stat now;
    uint32_t index = 0;
    if (model->file_count && stat(path, &now) != 0)
        return fail_on_file(c, "open", path);
    while (index < model->file_count && !snapshot_is_current(&model->files[index].contents, &now))
        index++;
    if (index == MAX_FILES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the model is spread over more than %d files", MAX_FILES);
    if (index == model->file_count) {
        source_file file = {.path = pool_text(c, &model->memory, path)};
        TENON_TRY(file.path ? snapshot_take(c, path, &file.contents) : TENON_ERROR_MEMORY);
        tenon_status status = POOL_APPEND(c, &model->memory, model->files, model->file_count, file);
        if (status != TENON_OK) {
            snapshot_free(&file.contents);
            return status;
        }
        model->source_total += file.contents.bytes;
    }
    *data = model->files[index].contents.data;
    *bytes = model->files[index].contents.bytes;
    return TENON_OK;
}

/* Writes the folder of a path with its links resolved, and a final slash. */
static bool real_folder(const char *path, char folder[PATH_MAX + 1])
{
    char given[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(given, sizeof given, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    if (!realpath(given, folder))
        return false;
    append(folder, PATH_MAX + 1, "%s", folder[1] ? "/" : "");
    return true;
}

static bool lies_in(const char *path, const char *folder)
{
    return strncmp(path, folder, strlen(folder)) == 0;
}

tenon_status host_map_file(tenon_call *public, const char *relative_path, const void **data, size_t *bytes)
{
    call *c = call_of(public);
    TENON_TRY(
        host_require(c, c->editing && public->phase == TENON_PHASE_IMPORT, "map_file", "by an importer"));
    if (!c->model->path)
        return FAIL(c, TENON_ERROR_UNSUPPORTED, NULL,
                    "the model needs the file '%s', so load it from its path", relative_path);
    char folder[PATH_MAX + 1];
    char joined[2 * PATH_MAX + 2];
    char real[PATH_MAX];
    if (!real_folder(c->model->path, folder))
        return fail_on_file(c, "find the folder of", c->model->path);
    snprintf(joined, sizeof joined, "%s%s", folder, relative_path);
    bool climbs = relative_path[0] == '/' || strstr(joined, "/../");
    if (!climbs && !realpath(joined, real))
        return fail_on_file(c, "open", joined);
    /* A download cache links a model and its weights into one other folder; that is the model's folder too.
     */
    bool inside =
        !climbs && (lies_in(real, folder) || (realpath(c->model->path, joined) &&
                                              real_folder(joined, folder) && lies_in(real, folder)));
    if (!inside)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "the model names the file '%s', which is outside its folder",
                    relative_path);
    TENON_TRY(read_file(c, real, data, bytes));
    const char *instead = impostor_of_weights(*data, *bytes);
    if (instead)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "the model's file '%s' is %s", relative_path, instead);
    return TENON_OK;
}

static bool holds(const void *start, size_t length, const void *data, size_t bytes)
{
    uintptr_t offset = (uintptr_t)data - (uintptr_t)start;
    return offset <= length && bytes <= length - offset;
}

bool source_lends(const tenon_model *model, const void *data, size_t bytes)
{
    if (model->extents) {
        const extent *found = extent_holding(model, data, bytes);
        return found && found->references;
    }
    for (uint32_t i = model->file_count; i--;) /* an importer reads what it has just asked for */
        if (holds(model->files[i].contents.data, model->files[i].contents.bytes, data, bytes))
            return true;
    return model->given && holds(model->given, model->given_bytes, data, bytes);
}

static tenon_status run_importer(call *c, const tenon_source *source)
{
    enum { CERTAIN = 100 };
    plugin *who = NULL;
    const tenon_importer *best = NULL;
    int best_score = 0;
    char formats[512] = "";
    for (uint32_t i = 0; i < c->runtime->plugin_count; i++) {
        plugin *each = c->runtime->plugins[i];
        for (uint32_t j = 0; j < each->importer_count; j++) {
            const tenon_importer *importer = &each->importers[j];
            int score = source->bytes ? importer->probe(importer->self, source) : 0;
            append(formats, sizeof formats, "%s%s", *formats ? ", " : "", importer->format);
            if (score > best_score)
                who = each, best = importer, best_score = score;
        }
    }
    const char *name = source->path ? source->path : "the data";
    const char *instead = best_score < CERTAIN ? impostor_of_model(source->data, source->bytes) : NULL;
    if (instead)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "%s is not a model: it is %s", name, instead);
    if (!best)
        return FAIL(c, TENON_ERROR_MODEL, NULL,
                    "%s is not a model in a format that the loaded plugins read (%s)", name,
                    *formats ? formats : "no importer is loaded");

    if (!(c->graph = c->model->graph = graph_create(c, who->info.name)))
        return TENON_ERROR_MEMORY;
    c->blamed = who;
    c->editing = true;
    tenon_status status = INVOKE(c, who, best->import(best->self, &c->public, source, &c->graph->public));
    c->editing = false;
    if (status == TENON_OK)
        status = graph_validate(c, false);
    c->blamed = NULL;
    return status;
}

/* Each snapshot is one version of its file. Several belong together only if none has changed since, and a
 * file that did not import may have been one that was half written. */
static tenon_status check_versions(call *c, tenon_status imported)
{
    const tenon_model *model = c->model;
    if (imported == TENON_OK && model->file_count < 2)
        return TENON_OK;
    for (uint32_t i = 0; i < model->file_count; i++) {
        const source_file *file = &model->files[i];
        struct stat now;
        bool is_there = stat(file->path, &now) == 0;
        if (!is_there && imported == TENON_OK)
            return fail_on_file(c, "check", file->path);
        if (is_there && !snapshot_is_current(&file->contents, &now)) {
            call_forget(c);
            return fail_as_changed(c, file->path);
        }
    }
    return imported;
}

tenon_status source_import(call *c, const void *data, size_t bytes)
{
    tenon_model *model = c->model;
    tenon_source source = {sizeof source, data, bytes, model->path};
    if (source.path) {
        TENON_TRY(read_file(c, source.path, &source.data, &source.bytes));
    } else if (bytes > MAX_FILE_BYTES) {
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the data is larger than %llu GiB", MAX_FILE_BYTES >> 30);
    } else {
        model->given = data;
        model->source_total = model->given_bytes = bytes;
    }
    TENON_TRY(hooks_mark_source(c, &source));
    c->public.phase = TENON_PHASE_IMPORT;
    TENON_TRY(check_versions(c, run_importer(c, &source)));
    return source.path ? extents_create(c) : TENON_OK;
}

static tenon_status copy_borrowed(call *c, graph *g)
{
    for (uint32_t i = 0; i < g->public.tensor_count; i++)
        if (g->public.tensors[i])
            TENON_TRY(constant_make_own(c, tensor_of(g->public.tensors[i])));
    for (uint32_t i = 0; i < g->public.metadata_count; i++) {
        tenon_metadata *item = (tenon_metadata *)&g->public.metadata[i];
        if (!(item->data = pool_copy(c, &g->memory, item->data, item->bytes)))
            return TENON_ERROR_MEMORY;
    }
    return TENON_OK;
}

tenon_status source_keep(call *c)
{
    tenon_model *model = c->model;
    if (!model->given)
        return TENON_OK;
    model->given = NULL;
    return copy_borrowed(c, model->graph);
}

void source_release(tenon_model *model)
{
    tenon_graph *g = model->graph ? &model->graph->public : NULL;
    for (uint32_t i = 0; g && i < g->tensor_count; i++) {
        tensor *t = tensor_of(g->tensors[i]);
        if (t && t->blob && !t->blob->owned)
            constant_release(t);
    }
    if (g)
        g->metadata_count = 0;
    while (model->file_count)
        snapshot_free(&model->files[--model->file_count].contents);
    free(model->extents);
    model->extents = NULL;
    model->given = NULL;
}
