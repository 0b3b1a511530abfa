/* Tuning, with a store in memory whose one entry the tests can change. Which candidate wins is left open. */
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/vulkan/lower/tiling.h"
#include "tests/vulkan/lower/sweep.h"

static tiling kept;
static int kept_count;

static void digest(void *self, const tenon_piece *pieces, uint32_t count, tenon_digest *result)
{
    (void)self;
    *result = (tenon_digest){{0}};
    for (uint32_t i = 0; i < count; i++)
        for (size_t at = 0; at < pieces[i].bytes; at++)
            result->bytes[at % sizeof result->bytes] += ((const uint8_t *)pieces[i].data)[at];
}

static tenon_digest kept_key;

static tenon_status find(void *self, tenon_call *call, const tenon_piece *key, uint32_t key_count, int *fd,
                         size_t *bytes)
{
    tenon_digest wanted;
    digest(self, key, key_count, &wanted);
    if (!kept_count || memcmp(&wanted, &kept_key, sizeof wanted) != 0)
        return tenon_decline(call, "there is no such entry");
    *fd = memfd_create("entry", MFD_CLOEXEC);
    *bytes = sizeof kept;
    CHECK(*fd >= 0 && write(*fd, &kept, sizeof kept) == sizeof kept);
    return TENON_OK;
}

static tenon_status keep(void *self, tenon_call *call, const tenon_piece *key, uint32_t key_count,
                         const tenon_piece *pieces, uint32_t count)
{
    if (count != 1 || pieces[0].bytes != sizeof kept)
        return tenon_decline(call, "it is no winner");
    digest(self, key, key_count, &kept_key);
    memcpy(&kept, pieces[0].data, sizeof kept);
    kept_count++;
    return TENON_OK;
}

static tenon_status open_store(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup;
    (void)state;
    const tenon_store store = {.size = sizeof store, .digest = digest, .find = find, .keep = keep};
    return call->host->register_store(call, &store);
}

static const tenon_plugin *store_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi;
    (void)newest_abi;
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "memory",
                                        .version = "1",
                                        .open = open_store};
    return &plugin;
}

/* Two layers of one kind. */
static void build_layers(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 2;
    tensor x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1, 16), NULL);
    for (int i = 0; i < 2; i++) {
        tensor w = rig_random_constant(at, TENON_TYPE_FLOAT32, TENON_SHAPE(16, 16), NULL, &seed);
        x = tenon_emit(at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, w), TENON_PLAIN);
    }
    rig_output(at, x);
}

/* Returns whether the load took the kept winner. */
static bool load(const char *setting)
{
    const tenon_builtin store = {"memory", store_entry};
    const char *checked = strstr(setting, "tune") ? validation() : "vulkan.validate=false";
    rig r;
    rig_open(&r, (rig_options){.plugins = "vulkan",
                               .overrides = RIG_SET("runtime.backends=vulkan", "runtime.cache=unused",
                                                    device_setting(), checked, setting),
                               .builtins = &store,
                               .builtin_count = 1});
    tenon_session *session = rig_session(&r, build_layers, NULL);
    check_against_cpu(&r, session, build_layers, NULL, 1e-2F, 0);
    bool is_tuned = noted_number(session, "as tuned") == 1;
    CHECK((noted_number(session, "candidates") > 3) == (strstr(setting, "tune") != NULL));
    CHECK(r.heard_count == 0);
    tenon_session_release(session, NULL);
    rig_close(&r);
    return is_tuned;
}

TEST(later_loads_take_a_winner_only_where_it_is_valid)
{
    const char *usual = "vulkan.kernel=auto";
    CHECK(load("runtime.tune=true") && kept_count == 1);
    kept = (tiling){.tile_rows = 1, .tile_quads = 4, .split = 1};
    CHECK(load(usual));
    CHECK(!load("vulkan.precision=fp16"));
    CHECK(!load("vulkan.kernel=direct"));
    kept.tile_quads = 3;
    CHECK(!load(usual));
    kept = (tiling){.tile_rows = 1, .tile_quads = 2, .split = 1, .winograd = 1};
    CHECK(!load(usual));
}
