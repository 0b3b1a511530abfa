/* The helper's store, which asks the application's. There each entry is one of the isolated plugin's own. */
#include <stdlib.h>

#include "core/host/store.h"
#include "helper.h"

/* The first piece says what kind of entry it is, and only one kind outlasts the partition. */
static tenon_status tell_key(tenon_call *public, message_kind kind, const tenon_piece *key,
                             uint32_t key_count, uint64_t entry_bytes)
{
    char joined[MAX_KEY_BYTES];
    size_t used = 0;
    for (uint32_t i = 0; i < key_count; i++) {
        uint64_t bytes = key[i].bytes;
        if (bytes > MAX_KEY_BYTES || used + sizeof bytes + bytes > MAX_KEY_BYTES)
            return FAIL(frame_of(public)->call, TENON_ERROR_LIMIT, NULL,
                        "an isolated plugin's key for the cache is too long");
        memcpy(joined + used, &bytes, sizeof bytes);
        if (bytes)
            memcpy(joined + used + sizeof bytes, key[i].data, key[i].bytes);
        used += sizeof bytes + key[i].bytes;
    }
    bool is_for_plugin = *(const uint32_t *)key->data == TENON_KEEP_FOR_PLUGIN;
    tell((message){.kind = kind, .values = {is_for_plugin, entry_bytes}, .payload_bytes = used}, joined);
    return TENON_OK;
}

static tenon_status find(void *self, tenon_call *public, const tenon_piece *key, uint32_t key_count, int *fd,
                         size_t *bytes)
{
    (void)self;
    TENON_TRY(tell_key(public, TELL_FIND, key, key_count, 0));
    *fd = -1;
    *bytes = (size_t)await_answer(fd).values[0];
    return *fd >= 0 ? TENON_OK : TENON_ERROR_UNSUPPORTED;
}

static tenon_status keep(void *self, tenon_call *public, const tenon_piece *key, uint32_t key_count,
                         const tenon_piece *pieces, uint32_t count)
{
    (void)self;
    size_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes = tenon_align(bytes) + pieces[i].bytes;
    TENON_TRY(tell_key(public, TELL_KEEP, key, key_count, bytes));
    int none = -1;
    if (await_answer(&none).status != TENON_OK)
        return TENON_ERROR_UNSUPPORTED;
    for (uint32_t i = 0; i < count; i++)
        tell_data(pieces[i].data, pieces[i].bytes);
    return TENON_OK;
}

void use_applications_store(void)
{
    static plugin forwarder;
    plugin_init(&forwarder, guest.host, guest.info.name);
    forwarder.store = (tenon_store){.size = sizeof forwarder.store, .find = find, .keep = keep};
    guest.host->store = &forwarder;
}
