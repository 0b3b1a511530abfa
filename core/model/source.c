#include "core/model/source.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/host/store.h"

enum { MAX_FILES = 1 << 14, MAX_INGREDIENTS = 1 << 12 };

/* Hashing a large file takes longer than loading it from the cache, so the cache keeps each digest under the
 * file's version. This keeps *digest there, or else finds it. */
static bool exchange_digest(call *c, const model_source *source, const struct stat *file, bool keeps,
                            tenon_digest *digest)
{
    const uint32_t kind = KEY_FILE_DIGEST;
    const tenon_piece key[] = {PIECE(kind),          PIECE(file->st_dev),  PIECE(file->st_ino),
                               PIECE(file->st_size), PIECE(file->st_mtim), PIECE(file->st_ctim)};
    if (keeps)
        return store_keep(c, source->cache, key, COUNT_OF(key), &PIECE(*digest), 1);
    tenon_block entry;
    bool is_known = store_find(c, source->cache, key, COUNT_OF(key), &entry) && entry.bytes == sizeof *digest;
    if (is_known)
        memcpy(digest, entry.data, sizeof *digest);
    store_unmap(&entry);
    return is_known;
}

/* It is opened, since that checks the permissions, and makes a file system on a network ask its server. */
bool source_recall_digest(call *c, const model_source *source, const char *path, tenon_digest *digest)
{
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_regular = fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    if (fd >= 0)
        close(fd);
    return is_regular && exchange_digest(c, source, &file, false, digest);
}

static void compute_digest(const model_source *source, const void *data, size_t bytes, tenon_digest *digest)
{
    const tenon_store *store = &source->cache->store->store;
    store->digest(store->self, &(tenon_piece){data, bytes}, 1, digest);
}

static void digest_file(call *c, const model_source *source, source_file *file)
{
    const snapshot *read = &file->contents;
    if (read->has_lasting_version && exchange_digest(c, source, &read->version, false, &file->digest))
        return;
    compute_digest(source, read->data, read->bytes, &file->digest);
    if (read->has_lasting_version)
        exchange_digest(c, source, &read->version, true, &file->digest);
}

/* A file that is named twice is read once. */
static tenon_status read_file(call *c, model_source *source, const char *path, uint32_t *result)
{
    struct stat now;
    uint32_t index = 0;
    if (source->file_count && stat(path, &now) != 0)
        return fail_on_file(c, "open", path);
    while (index < source->file_count && !snapshot_is_current(&source->files[index].contents, &now))
        index++;
    if (index == MAX_FILES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the model is spread over more than %d files", MAX_FILES);
    if (index == source->file_count) {
        source_file file = {.path = arena_text(c, &source->memory, path)};
        TENON_TRY(file.path ? snapshot_take(c, path, source->cache, &file.contents) : TENON_ERROR_MEMORY);
        if (source->cache)
            digest_file(c, source, &file);
        tenon_status status = ARENA_APPEND(c, &source->memory, source->files, source->file_count, file);
        if (status != TENON_OK) {
            snapshot_free(&file.contents);
            return status;
        }
    }
    *result = index;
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

static tenon_status find_beside(call *c, const char *path, const char *relative_path, char real[PATH_MAX])
{
    if (!path)
        return FAIL(c, TENON_ERROR_UNSUPPORTED, NULL,
                    "the model needs the file '%s', so load it from its path", relative_path);
    char folder[PATH_MAX + 1];
    char joined[2 * PATH_MAX + 2];
    if (!real_folder(path, folder))
        return fail_on_file(c, "find the folder of", path);
    snprintf(joined, sizeof joined, "%s%s", folder, relative_path);
    bool climbs = relative_path[0] == '/' || strstr(joined, "/../");
    if (!climbs && !realpath(joined, real))
        return fail_on_file(c, "open", joined);
    /* A download cache links a model and its weights into one other folder; that is the model's folder too.
     */
    bool inside =
        !climbs && (lies_in(real, folder) ||
                    (realpath(path, joined) && real_folder(joined, folder) && lies_in(real, folder)));
    if (!inside)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "the model names the file '%s', which is outside its folder",
                    relative_path);
    return TENON_OK;
}

tenon_status source_digest_beside(call *c, model_source *source, const char *relative_path,
                                  tenon_digest *digest)
{
    char real[PATH_MAX];
    uint32_t index = 0;
    tenon_status status = find_beside(c, source->path, relative_path, real);
    if (status == TENON_ERROR_IO) {
        call_clear(c);
        return TENON_OK;
    }
    if (status != TENON_OK || source_recall_digest(c, source, real, digest))
        return status;
    TENON_TRY(read_file(c, source, real, &index));
    *digest = source->files[index].digest;
    return TENON_OK;
}

static bool list_ingredient(model_source *source, char kind, const char *name, const tenon_digest *answer)
{
    for (uint32_t i = source->ingredient_count; i--;) {
        const ingredient *known = &source->ingredients[i];
        if (*known->question == kind && strcmp(known->question + 1, name) == 0)
            return memcmp(&known->answer, answer, sizeof *answer) == 0;
    }
    call quiet;
    call_begin(&quiet, TENON_PHASE_IMPORT, NULL);
    size_t capacity = strlen(name) + 2;
    char *question = arena_alloc(&quiet, &source->memory, 1, capacity);
    if (!question || source->ingredient_count == MAX_INGREDIENTS)
        return false;
    snprintf(question, capacity, "%c%s", kind, name);
    return ARENA_APPEND(&quiet, &source->memory, source->ingredients, source->ingredient_count,
                        {question, *answer}) == TENON_OK;
}

void source_list_ingredient(model_source *source, char kind, const char *name, const tenon_digest *answer)
{
    if (source->cache && !source->has_unlisted_ingredient)
        source->has_unlisted_ingredient = !answer || !list_ingredient(source, kind, name, answer);
}

tenon_status source_read_beside(call *c, model_source *source, const char *relative_path, const void **data,
                                size_t *bytes)
{
    static const tenon_digest missing;
    char real[PATH_MAX];
    uint32_t index = 0;
    tenon_status status = find_beside(c, source->path, relative_path, real);
    const tenon_digest *answer = status == TENON_ERROR_IO ? &missing : NULL; /* an importer may go on */
    if (status == TENON_OK && (status = read_file(c, source, real, &index)) == TENON_OK)
        answer = &source->files[index].digest;
    source_list_ingredient(source, ASK_FOR_FILE, relative_path, answer);
    TENON_TRY(status);
    *data = source->files[index].contents.data;
    *bytes = source->files[index].contents.bytes;
    const char *instead = sniff_non_weights(*data, *bytes);
    if (instead)
        return FAIL(c, TENON_ERROR_MODEL, NULL, "the model's file '%s' is %s", relative_path, instead);
    return TENON_OK;
}

static bool holds(const void *start, size_t length, const void *data, size_t bytes)
{
    uintptr_t offset = (uintptr_t)data - (uintptr_t)start;
    return offset <= length && bytes <= length - offset;
}

bool source_lends(const model_source *source, const void *data, size_t bytes)
{
    if (source->extents) {
        const extent *found = extent_holding(source, data, bytes);
        return found && found->references;
    }
    for (uint32_t i = source->file_count; i--;) /* an importer reads what it has just asked for */
        if (holds(source->files[i].contents.data, source->files[i].contents.bytes, data, bytes))
            return true;
    return source->given && holds(source->given, source->given_bytes, data, bytes);
}

void source_discard_part(const model_source *source, const tenon_tensor *constant, size_t offset,
                         size_t bytes)
{
    if (!source->given && constant->data && offset <= constant->bytes && bytes <= constant->bytes - offset &&
        source_lends(source, constant->data, constant->bytes))
        discard_pages((const char *)constant->data + offset, bytes);
}

/* Each snapshot is one version of its file. Several belong together only if none has changed since, and a
 * file that did not import may have been one that was half written. */
tenon_status source_check_versions(call *c, const model_source *source, tenon_status imported)
{
    if (imported == TENON_OK && source->file_count < 2)
        return TENON_OK;
    for (uint32_t i = 0; i < source->file_count; i++) {
        const source_file *file = &source->files[i];
        struct stat now;
        bool is_there = stat(file->path, &now) == 0;
        if (!is_there && imported == TENON_OK)
            return fail_on_file(c, "check", file->path);
        if (is_there && !snapshot_is_current(&file->contents, &now)) {
            call_clear(c);
            return fail_as_changed(c, file->path);
        }
        if (imported == TENON_ERROR_MODEL && file->contents.may_be_partial) {
            append(c->failure.message, sizeof c->failure.message,
                   "; the file has just changed, and may not be complete yet");
            break;
        }
    }
    return imported;
}

tenon_status source_open(call *c, model_source *source, tenon_source *opened)
{
    source->is_open = true;
    if (opened->path) {
        uint32_t index = 0;
        TENON_TRY(read_file(c, source, opened->path, &index));
        const source_file *file = &source->files[index];
        opened->data = file->contents.data;
        opened->bytes = file->contents.bytes;
        source->digest = file->digest;
        return TENON_OK;
    }
    if (opened->bytes > MAX_FILE_BYTES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the data is larger than %llu GiB", MAX_FILE_BYTES >> 30);
    source->given = opened->data;
    source->given_bytes = opened->bytes;
    if (source->cache)
        compute_digest(source, opened->data, opened->bytes, &source->digest);
    return TENON_OK;
}

uint64_t source_bytes(const model_source *source)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < source->file_count; i++)
        bytes += source->files[i].contents.bytes;
    return bytes;
}

tenon_status source_keep(call *c, model_source *source, graph *const *graphs, uint32_t graph_count)
{
    for (uint32_t i = 0; source->given && i < graph_count; i++)
        for (uint32_t j = 0; j < graphs[i]->public.tensor_count; j++)
            if (graphs[i]->public.tensors[j])
                TENON_TRY(constant_own_for_all(c, graphs[i], tensor_of(graphs[i]->public.tensors[j])));
    source->given = NULL;
    return TENON_OK;
}

void source_release(model_source *source, graph *const *graphs, uint32_t graph_count)
{
    for (uint32_t i = 0; i < graph_count; i++) {
        for (uint32_t j = 0; j < graphs[i]->public.tensor_count; j++) {
            tensor *t = tensor_of(graphs[i]->public.tensors[j]);
            if (t && t->blob && !t->blob->owned)
                constant_release(t);
        }
    }
    for (uint32_t i = 0; i < source->file_count; i++)
        snapshot_free(&source->files[i].contents);
    store_unmap(&source->kept);
    free(source->extents);
    arena_free(&source->memory);
    *source = (model_source){0};
}
