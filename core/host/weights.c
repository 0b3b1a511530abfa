/* A partition's entry on disk lists its weights in the order in which the backend asks for them. Each is a
 * record with its key, and then its bytes, both aligned. */
#include "core/host/weights.h"

#include <search.h>
#include <stdlib.h>

#include "core/host/allocator.h"
#include "core/host/ledger.h"
#include "core/host/store.h"
#include "core/host/table.h"

typedef struct record {
    uint64_t bytes;
    uint64_t key_bytes;
} record;

typedef struct weights_file {
    tenon_block mapping;
    uint32_t references;
} weights_file;

typedef struct weights {
    plugin *who;
    const void *model; /* the isolation helper has one cache for all */
    const void *key;
    uint32_t hold_count;
    block *block; /* or else it lies in `file` */
    weights_file *file;
    tenon_block view; /* of whichever that is */
    record record;    /* the key follows it */
} weights;

typedef struct weights_hold {
    struct weights_hold *next;
    weights *entry;
    bool is_listed; /* it belongs in the holder's entry on disk */
} weights_hold;

static int compare_keys(const void *left, const void *right)
{
    const weights *a = left;
    const weights *b = right;
    int order = compare_numbers((uintptr_t)a->who, (uintptr_t)b->who);
    order = order ? order : compare_numbers((uintptr_t)a->model, (uintptr_t)b->model);
    order = order ? order : compare_numbers(a->record.key_bytes, b->record.key_bytes);
    return order ? order : memcmp(a->key, b->key, (size_t)a->record.key_bytes);
}

static void drop_file(weights_file *file)
{
    if (!file || --file->references)
        return;
    store_unmap(&file->mapping);
    free(file);
}

static void open_file(call *c, const plugin *who, executable_memory *holder)
{
    holder->has_looked = true;
    weights_file *file = calloc(1, sizeof *file);
    if (file && store_find_for(c, &(plugin_key){who, KEY_WEIGHTS, holder->partition, {0}}, &file->mapping)) {
        store_close(&file->mapping);
        file->references = 1;
        holder->file = file;
    } else {
        free(file);
    }
}

/* The bytes of the entry's next record, if that is the wanted one. */
static void *take_record(executable_memory *holder, const weights *wanted)
{
    if (!holder->file)
        return NULL;
    const tenon_block *mapping = &holder->file->mapping;
    size_t key_bytes = (size_t)wanted->record.key_bytes, bytes = (size_t)wanted->record.bytes;
    size_t start = holder->next_record + tenon_align(sizeof(record) + key_bytes);
    if (start > mapping->bytes || bytes > mapping->bytes - start)
        return NULL;
    const char *at = (const char *)mapping->data + holder->next_record;
    if (memcmp(at, &wanted->record, sizeof(record)) != 0 ||
        memcmp(at + sizeof(record), wanted->key, key_bytes) != 0)
        return NULL;
    holder->next_record = start + tenon_align(bytes);
    return (char *)mapping->data + start;
}

static void free_entry(call *c, weights *entry)
{
    if (entry->file)
        ledger_refund(entry->who, entry->view.bytes);
    drop_file(entry->file);
    block_free(c, entry->block);
    free(entry);
}

/* `*kept` becomes NULL if the allocator's memory cannot take those bytes. */
static tenon_status give_memory(call *c, executable_memory *holder, weights *entry,
                                const char *allocator_name, void **kept)
{
    size_t bytes = (size_t)entry->record.bytes;
    if (*kept) {
        allocator *from;
        TENON_TRY(allocator_hold(c, entry->who, allocator_name, false, &from));
        bool is_plain = from->table.flags & TENON_ALLOCATOR_PLAIN;
        entry->view = (tenon_block){sizeof entry->view, -1, from->table.self, 0, *kept, bytes};
        allocator_drop(c, from);
        if (is_plain) {
            TENON_TRY(ledger_charge(c, entry->who, bytes));
            entry->file = holder->file;
            entry->file->references++;
            return TENON_OK;
        }
    }
    TENON_TRY(block_allocate(c, entry->who, allocator_name, false, bytes, &entry->block));
    entry->view = entry->block->public;
    *kept = *kept && entry->view.data ? memcpy(entry->view.data, *kept, bytes) : NULL;
    return TENON_OK;
}

static tenon_status add_entry(frame *f, const weights *wanted, const char *allocator_name, void **kept,
                              weights **result)
{
    call *c = f->call;
    executable_memory *holder = f->subject;
    size_t key_bytes = (size_t)wanted->record.key_bytes;
    weights *entry = checked_calloc(c, 1, sizeof *entry + key_bytes);
    if (!entry)
        return TENON_ERROR_MEMORY;
    *entry = *wanted;
    entry->key = memcpy(entry + 1, wanted->key, key_bytes);
    tenon_status status = give_memory(c, holder, entry, allocator_name, kept);
    if (status == TENON_OK && !tsearch(entry, &holder->cache->tree, compare_keys))
        status = out_of_memory(c, sizeof *entry);
    if (status != TENON_OK) {
        free_entry(c, entry);
        return status;
    }
    holder->cache->bytes += entry->view.bytes;
    *result = entry;
    return TENON_OK;
}

static tenon_status hold_weights(frame *f, const char *allocator_name, const void *key, record sizes,
                                 bool is_kept, const tenon_block **result, bool *fresh)
{
    TENON_TRY(
        host_require(f->call, f->mode == MODE_COMPILING && key, "weights", "while compiling, with a key"));
    executable_memory *holder = f->subject;
    weights wanted = {.who = f->plugin, .model = f->public.model, .key = key, .record = sizes};
    weights **found = tfind(&wanted, &holder->cache->tree, compare_keys);
    TENON_TRY(host_require(f->call, !found || sizes.bytes <= (*found)->view.bytes, "weights",
                           "with one size for one key"));
    is_kept = is_kept && holder->partition;
    if (is_kept && !holder->has_looked)
        open_file(f->call, f->plugin, holder);
    void *kept = is_kept ? take_record(holder, &wanted) : NULL;
    weights_hold *hold = checked_calloc(f->call, 1, sizeof *hold);
    if (!hold)
        return TENON_ERROR_MEMORY;
    *hold = (weights_hold){holder->holds, found ? *found : NULL, false};
    tenon_status status = found ? TENON_OK : add_entry(f, &wanted, allocator_name, &kept, &hold->entry);
    if (status != TENON_OK) {
        free(hold);
        return status;
    }
    weights *entry = hold->entry;
    entry->hold_count++;
    holder->holds = hold;
    *result = entry->block ? &entry->block->public : &entry->view;
    *fresh = !found && !kept;
    hold->is_listed = is_kept && entry->view.data && (kept || !found);
    holder->has_news |= hold->is_listed && *fresh;
    /* What the backend leaves as padding must not carry the heap's old contents to the disk. */
    if (hold->is_listed && *fresh)
        memset(entry->view.data, 0, entry->view.bytes);
    return TENON_OK;
}

tenon_status host_weights(tenon_call *public, const char *allocator_name, const void *key, size_t key_bytes,
                          size_t bytes, const tenon_block **result, bool *fresh)
{
    return hold_weights(frame_of(public), allocator_name, key, (record){bytes, key_bytes}, false, result,
                        fresh);
}

tenon_status host_kept_weights(tenon_call *public, const char *allocator_name, const void *key,
                               size_t key_bytes, size_t bytes, const tenon_block **result, bool *fresh)
{
    return hold_weights(frame_of(public), allocator_name, key, (record){bytes, key_bytes}, bytes, result,
                        fresh);
}

static void write_file(call *c, const plugin *who, const executable_memory *holder)
{
    uint32_t count = 0;
    for (const weights_hold *hold = holder->holds; hold; hold = hold->next)
        count += 2 * hold->is_listed;
    tenon_piece *pieces = count ? calloc(count, sizeof *pieces) : NULL;
    if (!pieces)
        return;
    tenon_piece *at = pieces + count;
    for (const weights_hold *hold = holder->holds; hold; hold = hold->next) {
        const record *sizes = &hold->entry->record;
        if (!hold->is_listed)
            continue;
        *--at = (tenon_piece){hold->entry->view.data, (size_t)sizes->bytes};
        *--at = (tenon_piece){sizes, sizeof *sizes + (size_t)sizes->key_bytes};
    }
    store_keep_for(c, &(plugin_key){who, KEY_WEIGHTS, holder->partition, {0}}, pieces, count);
    free(pieces);
}

void weights_end(call *c, const plugin *who, executable_memory *holder, tenon_status compiled)
{
    if (compiled != TENON_OK)
        weights_release(c, holder);
    else if (holder->has_news)
        write_file(c, who, holder);
    drop_file(holder->file);
    holder->file = NULL;
    holder->partition = NULL;
}

void weights_release(call *c, executable_memory *holder)
{
    for (weights_hold *hold; (hold = holder->holds); free(hold)) {
        holder->holds = hold->next;
        weights *entry = hold->entry;
        if (--entry->hold_count)
            continue;
        tdelete(entry, &holder->cache->tree, compare_keys);
        holder->cache->bytes -= entry->view.bytes;
        free_entry(c, entry);
    }
}
