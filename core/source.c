/* The bytes that a model is read from: mapping them, choosing their importer, and letting them go. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/model.h"
#include "core/text.h"

#define MOST_FILE_BYTES (SIZE_MAX > UINT32_MAX ? 16ULL << 30 : 1ULL << 30)
enum { MOST_FILES = 1 << 14 };

static tenon_status add_source(call *c, source_bytes added)
{
    tenon_model *model = c->model;
    model->source_total += added.bytes;
    return POOL_APPEND(c, &model->memory, model->sources, model->source_count, added);
}

static tenon_status cannot(call *c, const char *verb, const char *path)
{
    return FAIL(c, errno == ENOMEM ? TENON_ERROR_MEMORY : TENON_ERROR_IO, NULL, "cannot %s %s: %s", verb,
                path, strerror(errno));
}

static tenon_status map_descriptor(call *c, int fd, const char *path, const void **data, size_t *bytes)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return cannot(c, "read", path);
    if (!S_ISREG(file.st_mode))
        return FAIL(c, TENON_ERROR_IO, NULL, "%s is %s", path,
                    S_ISDIR(file.st_mode) ? "a directory" : "not a regular file");
    if ((uint64_t)file.st_size > MOST_FILE_BYTES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "%s is larger than %llu GiB", path, MOST_FILE_BYTES >> 30);
    *data = "";
    *bytes = (size_t)file.st_size;
    for (uint32_t i = 0; i < c->model->source_count; i++) {
        const source_bytes *known = &c->model->sources[i];
        if (known->mapped && known->device == file.st_dev && known->inode == file.st_ino) {
            *data = known->data;
            *bytes = known->bytes;
            return TENON_OK;
        }
    }
    if (!*bytes)
        return TENON_OK;
    if (c->model->source_count == MOST_FILES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the model is spread over more than %d files", MOST_FILES);
    void *mapping = mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return cannot(c, "map", path);
    *data = mapping;
    tenon_status status = add_source(c, (source_bytes){mapping, *bytes, true, file.st_dev, file.st_ino});
    if (status != TENON_OK)
        munmap(mapping, *bytes);
    return status;
}

static tenon_status map_path(call *c, const char *path, const void **data, size_t *bytes)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not block */
    if (fd < 0)
        return cannot(c, "open", path);
    tenon_status status = map_descriptor(c, fd, path, data, bytes);
    close(fd);
    return status;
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
        return cannot(c, "find the folder of", c->model->path);
    snprintf(joined, sizeof joined, "%s%s", folder, relative_path);
    bool climbs = relative_path[0] == '/' || strstr(joined, "/../");
    if (!climbs && !realpath(joined, real))
        return cannot(c, "open", joined);
    /* A download cache links a model and its weights into one other folder; that is the model's folder too.
     */
    bool inside =
        !climbs && (lies_in(real, folder) || (realpath(c->model->path, joined) &&
                                              real_folder(joined, folder) && lies_in(real, folder)));
    if (!inside)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "the model names the file '%s', which is outside its folder",
                    relative_path);
    TENON_TRY(map_path(c, real, data, bytes));
    const char *instead = impostor_of_weights(*data, *bytes);
    if (instead)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "the model's file '%s' is %s", relative_path, instead);
    return TENON_OK;
}

const source_bytes *source_holding(const tenon_model *model, const void *data, size_t bytes)
{
    for (uint32_t i = model->source_count; i--;) { /* an importer reads what it has just mapped */
        const source_bytes *source = &model->sources[i];
        uintptr_t offset = (uintptr_t)data - (uintptr_t)source->data;
        if (offset <= source->bytes && bytes <= source->bytes - offset)
            return source;
    }
    return NULL;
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

tenon_status source_import(call *c, const void *data, size_t bytes)
{
    tenon_source source = {sizeof source, data, bytes, c->model->path};
    if (source.path)
        TENON_TRY(map_path(c, source.path, &source.data, &source.bytes));
    else if (bytes > MOST_FILE_BYTES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the data is larger than %llu GiB", MOST_FILE_BYTES >> 30);
    else
        TENON_TRY(add_source(c, (source_bytes){.data = data, .bytes = bytes}));
    TENON_TRY(hooks_mark_source(c, &source));
    c->public.phase = TENON_PHASE_IMPORT;
    return run_importer(c, &source);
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

tenon_status source_release(call *c, bool keep_mappings)
{
    tenon_model *model = c->model;
    if (keep_mappings && !model->path && model->source_count) {
        model->source_count = 0;
        return copy_borrowed(c, model->graph);
    }
    for (uint32_t i = 0; i < model->source_count; i++) {
        const source_bytes *source = &model->sources[i];
        if (source->mapped && keep_mappings)
            madvise((void *)source->data, source->bytes, MADV_DONTNEED);
        else if (source->mapped)
            munmap((void *)source->data, source->bytes);
    }
    if (!keep_mappings)
        model->source_count = 0;
    if (!keep_mappings && model->graph)
        model->graph->public.metadata_count = 0;
    return TENON_OK;
}
