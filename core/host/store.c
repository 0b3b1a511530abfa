#include "core/host/store.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/host/table.h"
#include "core/host/weights.h"

tenon_piece text_piece(const char *text)
{
    return (tenon_piece){text, strlen(text) + 1};
}

typedef struct id_search {
    uintptr_t address;
    tenon_piece found;
} id_search;

static void search_notes(uintptr_t at, const ElfW(Phdr) * segment, tenon_piece *found)
{
    size_t mask = segment->p_align == 8 ? 7 : 3;
    for (uintptr_t end = at + segment->p_memsz; at + sizeof(ElfW(Nhdr)) <= end;) {
        const ElfW(Nhdr) *note = (const void *)at; // NOLINT(performance-no-int-to-ptr)
        size_t value = (sizeof *note + note->n_namesz + mask) & ~mask;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && memcmp(note + 1, "GNU", 4) == 0)
            *found = (tenon_piece){(const char *)note + value, note->n_descsz};
        at += (value + note->n_descsz + mask) & ~mask;
    }
}

static int search_object(struct dl_phdr_info *object, size_t size, void *self)
{
    (void)size;
    id_search *search = self;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    bool holds = false;
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < end; each++)
        holds |=
            each->p_type == PT_LOAD && search->address - object->dlpi_addr - each->p_vaddr < each->p_memsz;
    for (const ElfW(Phdr) *each = object->dlpi_phdr; holds && each < end; each++)
        if (each->p_type == PT_NOTE)
            search_notes(object->dlpi_addr + each->p_vaddr, each, &search->found);
    return holds;
}

tenon_piece build_id_at(uintptr_t address)
{
    id_search search = {address, {"", 0}};
    dl_iterate_phdr(search_object, &search);
    return search.found;
}

tenon_piece plugin_build_id(const plugin *who)
{
    return build_id_at((uintptr_t)who->descriptor.open);
}

/* A nested call, which leaves the outer one's pending failure alone. */
static bool succeeded(call *nested, const plugin *store, tenon_status status)
{
    nested->context.plugin = store->info.name;
    if (status != TENON_OK && status != TENON_ERROR_UNSUPPORTED)
        call_warn(nested, status, NULL, "%s", nested->failure.message);
    return status == TENON_OK;
}

bool store_find(call *c, plugin_host *host, const tenon_piece *key, uint32_t key_count, tenon_block *entry)
{
    plugin *who = host->store;
    call nested;
    call_begin_nested(&nested, c, NULL);
    *entry = (tenon_block){.size = sizeof *entry, .fd = -1};
    if (!succeeded(&nested, who,
                   INVOKE(&nested, who, MODE_PLAIN, NULL, who->store, find, key, key_count, &entry->fd,
                          &entry->bytes)))
        return false;
    void *data = mmap(NULL, entry->bytes, PROT_READ, MAP_PRIVATE, entry->fd, 0);
    if (data == MAP_FAILED)
        close(entry->fd);
    else
        entry->data = data;
    return entry->data;
}

bool store_keep(call *c, plugin_host *host, const tenon_piece *key, uint32_t key_count,
                const tenon_piece *pieces, uint32_t count)
{
    plugin *who = host->store;
    call nested;
    call_begin_nested(&nested, c, NULL);
    return succeeded(&nested, who,
                     INVOKE(&nested, who, MODE_PLAIN, NULL, who->store, keep, key, key_count, pieces, count));
}

void store_close(tenon_block *entry)
{
    if (entry->data && entry->fd >= 0)
        close(entry->fd);
    entry->fd = -1;
}

void store_unmap(tenon_block *entry)
{
    store_close(entry);
    if (entry->data)
        munmap(entry->data, entry->bytes);
    entry->data = NULL;
}

enum { KEY_BUILD_ID = 2, KEY_PIECES = 5 };

/* Returns whether there can be such an entry. */
static bool spell(const plugin_key *key, tenon_piece pieces[KEY_PIECES])
{
    if (!key->who->host->store || (key->kind != TENON_KEEP_FOR_PLUGIN && !key->partition))
        return false;
    pieces[0] = PIECE(key->kind);
    pieces[1] = text_piece(key->who->info.name);
    pieces[KEY_BUILD_ID] = plugin_build_id(key->who);
    pieces[3] = (tenon_piece){key->partition, key->partition ? sizeof *key->partition : 0};
    pieces[4] = key->own;
    return true;
}

bool store_find_for(call *c, const plugin_key *key, tenon_block *entry)
{
    tenon_piece whole[KEY_PIECES];
    return spell(key, whole) && whole[KEY_BUILD_ID].bytes &&
           store_find(c, key->who->host, whole, KEY_PIECES, entry);
}

void store_keep_for(call *c, const plugin_key *key, const tenon_piece *pieces, uint32_t count)
{
    tenon_piece whole[KEY_PIECES];
    if (!spell(key, whole))
        return;
    if (whole[KEY_BUILD_ID].bytes)
        store_keep(c, key->who->host, whole, KEY_PIECES, pieces, count);
    else
        call_warn(c, TENON_ERROR_PLUGIN, NULL,
                  "its work is not cached, since it was linked without a build id");
}

static plugin_key key_in(const frame *f, tenon_keep_scope scope, const void *key, size_t key_bytes)
{
    bool has_partition = scope == TENON_KEEP_FOR_PARTITION && f->mode == MODE_COMPILING;
    return (plugin_key){f->plugin,
                        scope,
                        has_partition ? ((const executable_memory *)f->subject)->partition : NULL,
                        {key, key_bytes}};
}

const tenon_block *host_find(tenon_call *public, tenon_keep_scope scope, const void *key, size_t key_bytes)
{
    frame *f = frame_of(public);
    plugin_key whole = key_in(f, scope, key, key_bytes);
    store_unmap(&f->found);
    return store_find_for(f->call, &whole, &f->found) ? &f->found : NULL;
}

void host_keep(tenon_call *public, tenon_keep_scope scope, const void *key, size_t key_bytes,
               const void *data, size_t bytes)
{
    const frame *f = frame_of(public);
    plugin_key whole = key_in(f, scope, key, key_bytes);
    if (bytes)
        store_keep_for(f->call, &whole, &(tenon_piece){data, bytes}, 1);
}

const tenon_block *host_kept_constants(tenon_call *public)
{
    const model_facts *facts = frame_of(public)->call->context.facts;
    return facts && facts->kept && facts->kept->data ? facts->kept : NULL;
}
