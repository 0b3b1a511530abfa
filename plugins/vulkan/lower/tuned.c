/* The winners of tuning, in the cache on disk. They serve every model that has such a layer. */
#include "plugins/vulkan/lower/builder.h"

typedef struct winner_key {
    uint32_t vendor, device, driver;
    uint32_t ways; /* of using the device */
    uint8_t driver_build[VK_UUID_SIZE];
    layer layer;
} winner_key;

static winner_key winner_key_of(const gpu *g, const layer *l)
{
    winner_key key = {.vendor = g->properties.vendorID,
                      .device = g->properties.deviceID,
                      .driver = g->properties.driverVersion,
                      .layer = key_of(*l)};
    const bool ways[] = {g->settings.half, g->settings.half_arithmetic, g->settings.minimum_limits,
                         g->caps.texels != 0};
    for (uint32_t i = 0; i < sizeof ways / sizeof *ways; i++)
        key.ways |= (uint32_t)ways[i] << i;
    memcpy(key.driver_build, g->properties.pipelineCacheUUID, sizeof key.driver_build);
    return key;
}

void keep_winner(const gpu *g, tenon_call *call, const layer *l, tiling winner)
{
    winner_key key = winner_key_of(g, l);
    call->host->keep(call, TENON_KEEP_FOR_PLUGIN, &key, sizeof key, &winner, sizeof winner);
}

/* Whatever the cache holds, only one of the layer's candidates is taken. */
static bool read_winner(const builder *b, const layer *l, tiling *t)
{
    tiling all[MAX_CANDIDATES];
    uint32_t count = list_candidates(b->gpu, l, all);
    winner_key key = winner_key_of(b->gpu, l);
    const tenon_block *kept =
        count > 1 ? b->call->host->find(b->call, TENON_KEEP_FOR_PLUGIN, &key, sizeof key) : NULL;
    for (uint32_t i = 0; kept && kept->bytes == sizeof *t && i < count; i++) {
        if (memcmp(kept->data, &all[i], sizeof *t) == 0) {
            *t = all[i];
            return true;
        }
    }
    return false;
}

/* The library remembers what compiling found, since the cache may change before a session reshapes. */
void find_winner(builder *b, const layer *l, tiling *t)
{
    library *known = b->program->library;
    layer key = key_of(*l);
    const choice *choices = known->trial ? &known->trial->forced : known->choices;
    for (size_t i = 0; i < (known->trial ? 1 : known->choice_count); i++) {
        if (memcmp(&choices[i].key, &key, sizeof key) == 0) {
            *t = choices[i].tiling;
            return;
        }
    }
    if (!known->trial && b->purpose != RESHAPING && read_winner(b, l, t) &&
        reserve(b, &known->choices, &known->choice_capacity, known->choice_count, known->choice_count + 1,
                sizeof *known->choices))
        known->choices[known->choice_count++] = (choice){key, *t};
}
