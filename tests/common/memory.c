/* The plugins' arena and hash table, on a host that counts its blocks and can refuse them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/common/arena.h"
#include "plugins/common/table.h"
#include "tests/support/suite.h"

static int live_blocks;
static bool is_exhausted;
static tenon_status recorded;

static void *host_alloc(tenon_call *call, size_t count, size_t bytes)
{
    (void)call;
    live_blocks += !is_exhausted;
    return is_exhausted ? NULL : calloc(count, bytes);
}

static void host_free(tenon_call *call, void *memory)
{
    (void)call;
    live_blocks -= memory != NULL;
    free(memory);
}

static void host_fail(tenon_call *call, tenon_status status, const tenon_node *node, const char *format,
                      va_list args)
{
    (void)call, (void)node, (void)format, (void)args;
    recorded = status;
}

static const tenon_host host = {
    .fail = host_fail, .alloc = host_alloc, .free = host_free, .alloc_temporary = host_alloc};
static tenon_call fake_call = {.host = &host};

static bool is_filled_with(const uint8_t *data, size_t bytes, uint8_t value)
{
    for (size_t i = 0; i < bytes; i++)
        if (data[i] != value)
            return false;
    return true;
}

TEST(arena_objects_are_zeroed_aligned_and_apart)
{
    enum { COUNT = 1000 };
    uint8_t *objects[COUNT];
    size_t sizes[COUNT];
    struct arena arena = {0};
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++) {
        sizes[i] = (size_t)random_between(&seed, 0, i % 50 ? 200 : 100000);
        objects[i] = plugin_arena_alloc(&arena, &fake_call, sizes[i], 1);
        REQUIRE(objects[i]);
        CHECK((uintptr_t)objects[i] % (sizes[i] > TENON_ALIGNMENT ? TENON_ALIGNMENT : 16) == 0);
        CHECK(is_filled_with(objects[i], sizes[i], 0));
        memset(objects[i], i % 255 + 1, sizes[i]);
    }
    for (int i = 0; i < COUNT; i++)
        CHECK(is_filled_with(objects[i], sizes[i], (uint8_t)(i % 255 + 1)));
    CHECK(live_blocks < COUNT / 10);
    plugin_arena_free(&arena, &fake_call);
    CHECK(live_blocks == 0);
}

TEST(an_arena_survives_a_failed_allocation)
{
    struct arena arena = {0};
    CHECK(!plugin_arena_alloc(&arena, &fake_call, SIZE_MAX / 2, 4) && recorded == TENON_ERROR_MEMORY);
    is_exhausted = true;
    CHECK(!plugin_arena_alloc(&arena, &fake_call, 1, 8));
    is_exhausted = false;
    CHECK(plugin_arena_alloc(&arena, &fake_call, 1, 8));
    plugin_arena_free(&arena, &fake_call);
    CHECK(live_blocks == 0);
}

TEST(a_table_keeps_its_pointers_as_it_grows)
{
    enum { COUNT = 1000 };
    static char keys[COUNT][16]; /* the first stays empty */
    struct table table = {0};
    is_exhausted = true;
    CHECK(!table_slot(&table, &fake_call, "", 0));
    is_exhausted = false;
    for (int i = 0; i < COUNT; i++) {
        if (i)
            snprintf(keys[i], sizeof keys[i], "%d", i);
        void **slot = table_slot(&table, &fake_call, keys[i], strlen(keys[i]));
        REQUIRE(slot && !*slot);
        *slot = keys[i];
    }
    for (int i = 0; i < COUNT; i++) {
        char copy[16];
        memcpy(copy, keys[i], sizeof copy);
        void **slot = table_slot(&table, &fake_call, copy, strlen(copy));
        CHECK(slot && *slot == keys[i]);
    }
    CHECK(table.count == COUNT && live_blocks == 1);
    host_free(&fake_call, table.entries);
}
