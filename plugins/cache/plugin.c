/* The cache plugin: its options, the names of entries, and its warnings. */
#include <errno.h>
#include <fcntl.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <unistd.h>

#include "cache.h"
#include "plugins/common/entry.h"

enum { OPTION_MAX_SIZE, OPTION_VERIFY };

static const tenon_option options[] = {
    [OPTION_MAX_SIZE] = {OPTION(BYTES, "max_size", "4GiB", "The most that the folder holds; 0 is no limit")},
    [OPTION_VERIFY] = {OPTION(CHOICE, "verify", "boot", "When the whole of a large entry is checked"),
                       .choices = "changed boot always"},
};

static void digest_pieces(void *self, const tenon_piece *pieces, uint32_t count, tenon_digest *digest)
{
    (void)self;
    struct sha256_ctx hash;
    sha256_init(&hash);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t bytes = pieces[i].bytes;
        sha256_update(&hash, sizeof bytes, (const uint8_t *)&bytes);
        if (bytes)
            sha256_update(&hash, pieces[i].bytes, pieces[i].data);
    }
    sha256_digest(&hash, sizeof digest->bytes, digest->bytes);
}

static entry_name name_of(const tenon_piece *key, uint32_t key_count)
{
    entry_name name = {.text = NAME_PREFIX};
    digest_pieces(NULL, key, key_count, &name.digest);
    for (size_t i = 0; i < sizeof name.digest.bytes; i++)
        snprintf(name.text + PREFIX_LENGTH + 2 * i, 3, "%02x", name.digest.bytes[i]);
    return name;
}

static const char *describe(int cause)
{
    switch (cause) {
    case CAUSE_FOREIGN: return "another user owns it or may write to it";
    case CAUSE_DAMAGED: return "it is damaged";
    case CAUSE_TOO_LARGE: return "an entry would take more than half of cache.max_size";
    case CAUSE_FILE_LIMIT: return "an entry would pass the process's limit on file size (ulimit -f)";
    default: return strerror(cause);
    }
}

/* One load meets the same trouble for each of its entries, and warns once. */
static tenon_status fail_in_folder(cache *self, tenon_call *call, const char *verb, int cause)
{
    if (atomic_exchange(&self->last_cause, cause) == cause)
        return TENON_ERROR_UNSUPPORTED;
    return tenon_fail(call, TENON_ERROR_IO, NULL, "cannot %s the cache %s: %s", verb, self->path,
                      describe(cause));
}

static tenon_status find(void *self, tenon_call *call, const tenon_piece *key, uint32_t key_count, int *fd,
                         size_t *bytes)
{
    int folder, cause = folder_open(self, false, &folder);
    if (cause)
        return cause == ENOENT ? TENON_ERROR_UNSUPPORTED : fail_in_folder(self, call, "use", cause);
    entry_name name = name_of(key, key_count);
    cause = entry_find(self, folder, &name, fd, bytes);
    close(folder);
    if (!cause || cause == ENOENT)
        return cause ? TENON_ERROR_UNSUPPORTED : TENON_OK;
    return tenon_fail(call, TENON_ERROR_IO, NULL, "the cache's entry %s/%s is ignored: %s",
                      ((const cache *)self)->path, name.text, describe(cause));
}

static tenon_status keep(void *self, tenon_call *call, const tenon_piece *key, uint32_t key_count,
                         const tenon_piece *pieces, uint32_t count)
{
    int folder, cause = folder_open(self, true, &folder);
    if (cause)
        return fail_in_folder(self, call, "use", cause);
    entry_name name = name_of(key, key_count);
    cause = entry_keep(self, folder, &name, pieces, count);
    close(folder);
    if (cause)
        return fail_in_folder(self, call, "write to", cause);
    atomic_store(&((cache *)self)->last_cause, 0);
    return TENON_OK;
}

static bool read_boot_id(cache *self)
{
    int fd = folder_open_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", O_RDONLY, 0);
    if (fd < 0)
        return false;
    ssize_t got = read(fd, self->boot, sizeof self->boot);
    close(fd);
    return got > 0;
}

static tenon_status open_cache(tenon_call *call, const tenon_setup *setup, void **state)
{
    if (!*setup->cache)
        return TENON_OK;
    cache *self = *state = call->host->alloc(call, 1, sizeof *self);
    if (!self)
        return TENON_ERROR_MEMORY;
    /* The program may change its working directory. */
    char working[PATH_MAX] = "";
    if (setup->cache[0] != '/' && !getcwd(working, sizeof working))
        return tenon_fail(call, TENON_ERROR_IO, NULL, "cannot find the working directory: %s",
                          strerror(errno));
    snprintf(self->path, sizeof self->path, "%s%s%s", working, *working ? "/" : "", setup->cache);
    int64_t max_size = setup->values[OPTION_MAX_SIZE]->number;
    self->max_bytes = (uint64_t)(max_size ? max_size : INT64_MAX);
    self->verify = (verify_policy)setup->values[OPTION_VERIFY]->number;
    if (self->verify == VERIFY_BOOT && !read_boot_id(self))
        self->verify = VERIFY_ALWAYS;
    tenon_store store = {
        .size = sizeof store, .self = self, .digest = digest_pieces, .find = find, .keep = keep};
    return call->host->register_store(call, &store);
}

DEFINE_PLUGIN("cache", WITH_OPTIONS(options), .summary = "Keeps rewritten models and packed weights on disk",
              .open = open_cache, .close = free_plugin_state)
