/* Entries of the cache on disk, which a plugin stores. No work fails for the cache: the store's failures go
 * to the hooks as warnings. */
#ifndef TENON_CORE_STORE_H
#define TENON_CORE_STORE_H

#include "core/host/plugin.h"

/* The first piece of each key holds one of these, or a tenon_keep_scope for a plugin's own entries. */
enum { KEY_WEIGHTS = 16, KEY_FILE_DIGEST, KEY_INGREDIENTS, KEY_NETWORK };

/* A piece that holds a variable, and one that holds a text with its NUL. */
#define PIECE(variable) ((tenon_piece){&(variable), sizeof(variable)})
tenon_piece text_piece(const char *text);

/* The build id of the shared object that holds the address. It is empty if that has none. */
tenon_piece build_id_at(uintptr_t address);
tenon_piece plugin_build_id(const plugin *who);

/* These two are for a host with a store. The first maps the entry read-only, and leaves its file open. */
bool store_find(call *c, plugin_host *host, const tenon_piece *key, uint32_t key_count, tenon_block *entry);
bool store_keep(call *c, plugin_host *host, const tenon_piece *key, uint32_t key_count,
                const tenon_piece *pieces, uint32_t count);
/* Both accept an entry that was not found, whose `data` is NULL. */
void store_close(tenon_block *entry);
void store_unmap(tenon_block *entry); /* closes it too */

/* The same for an entry of a plugin's own. `partition` is NULL for TENON_KEEP_FOR_PLUGIN. */
typedef struct plugin_key {
    const plugin *who;
    uint32_t kind;
    const tenon_digest *partition;
    tenon_piece own;
} plugin_key;

bool store_find_for(call *c, const plugin_key *key, tenon_block *entry);
void store_keep_for(call *c, const plugin_key *key, const tenon_piece *pieces, uint32_t count);

#endif
