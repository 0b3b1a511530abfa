/* Failure, memory and look-up tables for one import. */
#include "importer.h"

enum { POOL_BYTES = 1 << 16, POOL_ALIGNMENT = 16 };

struct table_entry {
    span key;
    uint64_t hash; /* 0 marks a free entry */
    void *pointer;
};

static _Noreturn void escape(importer *im, tenon_status status)
{
    im->status = status;
    longjmp(im->escape, 1);
}

void give_up(importer *im, tenon_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    im->call->host->fail(im->call, status, NULL, format, args);
    va_end(args);
    escape(im, status);
}

void locate(importer *im, const source_node *node)
{
    im->at =
        (tenon_cursor){im->call, NULL, terminated(im, node->name), node->op, (int32_t)(node - im->nodes)};
    im->call->host->locate(im->call, im->at.source_index, im->at.source_op, im->at.name);
}

void require_ok(importer *im, tenon_status status)
{
    if (status != TENON_OK)
        escape(im, status);
}

tensor require_tensor(importer *im, tensor made)
{
    /* After a failed edit the core reports that edit's cause and status, whatever is returned here. */
    if (!made)
        escape(im, TENON_ERROR_MODEL);
    return made;
}

static void *allocate(importer *im, size_t count, size_t bytes)
{
    void *memory = im->call->host->alloc_temporary(im->call, count, bytes);
    if (!memory)
        escape(im, TENON_ERROR_MEMORY);
    return memory;
}

void *reserve(importer *im, size_t count, size_t bytes)
{
    if (count > POOL_BYTES / 8 / bytes)
        return allocate(im, count, bytes);
    size_t needed = (count * bytes / POOL_ALIGNMENT + 1) * POOL_ALIGNMENT;
    if (needed > im->pool_left) {
        im->pool = allocate(im, 1, POOL_BYTES);
        im->pool_left = POOL_BYTES;
    }
    im->pool_left -= needed;
    return im->pool + im->pool_left;
}

char *terminated(importer *im, span text)
{
    char *copy = reserve(im, text.bytes + 1, 1);
    if (text.bytes)
        memcpy(copy, text.data, text.bytes);
    return copy;
}

/* FNV-1a with its upper half folded in. The seed varies with the address space, so that a file cannot be
 * made of names that collide. */
static uint64_t hash_of(span key, uint64_t seed)
{
    uint64_t hash = 0xcbf29ce484222325U ^ seed;
    for (size_t i = 0; i < key.bytes; i++)
        hash = (hash ^ key.data[i]) * 0x100000001b3U;
    return (hash ^ (hash >> 32)) | (1ULL << 63);
}

static struct table_entry *entry_for(const table *in, span key, uint64_t hash)
{
    for (size_t i = (size_t)hash;; i++) {
        struct table_entry *entry = &in->entries[i & (in->capacity - 1)];
        if (!entry->hash || (entry->hash == hash && span_equal(entry->key, key)))
            return entry;
    }
}

static void grow(importer *im, table *full)
{
    table larger = {.capacity = full->capacity ? 2 * full->capacity : 64, .count = full->count};
    larger.entries = allocate(im, larger.capacity, sizeof *larger.entries);
    for (size_t i = 0; i < full->capacity; i++)
        if (full->entries[i].hash)
            *entry_for(&larger, full->entries[i].key, full->entries[i].hash) = full->entries[i];
    im->call->host->free(im->call, full->entries);
    *full = larger;
}

void **table_slot(importer *im, table *in, span key)
{
    if (2 * in->count >= in->capacity)
        grow(im, in);
    uint64_t hash = hash_of(key, (uintptr_t)in);
    struct table_entry *entry = entry_for(in, key, hash);
    if (!entry->hash) {
        *entry = (struct table_entry){key, hash, NULL};
        in->count++;
    }
    return &entry->pointer;
}

tensor_notes *notes_of(importer *im, tensor constant)
{
    if (constant->id >= im->note_count) {
        size_t count = 2 * (size_t)constant->id + 64;
        tensor_notes *larger = allocate(im, count, sizeof *larger);
        if (im->notes)
            memcpy(larger, im->notes, im->note_count * sizeof *larger);
        im->call->host->free(im->call, im->notes);
        im->notes = larger;
        im->note_count = count;
    }
    return &im->notes[constant->id];
}
