/* The mainline kernel's validator: the fake's rules, and what the plugin does about them. */
#include "bench.h"
#include "fake/kernel.h"
#include "plugins/ethosu/device/relocate.h"

#include <endian.h>

enum { HEADER_WORDS = 8, AVERAGE = 1, REFUSED = 0 };

/* Returns the size of the commands. */
static size_t finish(struct sample *sample)
{
    sample_put(sample, ETHOSU_OP_STOP, 0xFFFF);
    for (size_t i = 0; i < sample->count; i++)
        sample->words[i] = htole32(sample->words[i]);
    return 4 * (sample->count - HEADER_WORDS);
}

/* The input is two pixels of 8 channels at 256, and the output lies before it. */
TEST(each_generation_reckons_a_streams_reach_in_its_own_way)
{
    static const uint64_t backwards = 256 + UINT64_C(0xFFFFFFFFF8) + 8;
    static const struct {
        const char *board;
        struct command commands[6];
        uint64_t reach[3]; /* latest, stable, first */
    } cases[] = {
        {"mainline", {{0}}, {272, 272, 272}},
        /* 16 bits: the first version counts channels as bytes, and in bricks as four bytes each. */
        {"mainline", {{ETHOSU_IFM_PRECISION, 0x5}, {ETHOSU_IFM_BASES + 4, 16}}, {288, 288, 280}},
        {"mainline", {{ETHOSU_IFM_PRECISION, 0x45}}, {320, 304, 349}},
        {"mainline", {{ETHOSU_IFM_BASES + 4, 0xFFFFFFFFF8}}, {backwards, backwards, backwards}},
        {"mainline", {{ETHOSU_IFM_UPSCALE, 1}}, {264, 272, 272}},
        /* Only the second pixel is in the last tile. */
        {"mainline", {{ETHOSU_IFM_TILES, 0}, {ETHOSU_IFM_BASES + 1, 128}}, {264, 136, 136}},
        {"mainline", {{ETHOSU_PAD_LEFT, 2}}, {REFUSED, REFUSED, REFUSED}},
        {"mainline", {{ETHOSU_OFM_PRECISION, 0x1}}, {REFUSED, REFUSED, REFUSED}}, /* no scales */
        {"mainline", {{ETHOSU_OP_IRQ, 0}}, {REFUSED, 272, 272}},
        {"mainline-u85", {{0}}, {REFUSED, 272, 272}}, /* no accumulator format */
        {"mainline-u85",
         {{ETHOSU_U85_ACCUMULATORS, 0}, {ETHOSU_IFM_PRECISION, 0x8001}},
         {48, 48, 272}}, /* chained */
        {"mainline-u85", {{ETHOSU_U85_ACCUMULATORS, 0}, {ETHOSU_OP_RESIZE, 0}}, {272, REFUSED, REFUSED}},
        {"mainline-u85",
         {{ETHOSU_U85_ACCUMULATORS, 0}, {ETHOSU_DMA_SOURCE_REGION, 0xA00}},
         {REFUSED, 272, 272}},
        /* Width and depth change places, so the last of 8 pixels is in a tile that starts at 400. */
        {"mainline-u85",
         {{ETHOSU_U85_ACCUMULATORS, 0}, {ETHOSU_OFM_PRECISION, 0x1101}, {ETHOSU_OFM_BASES + 1, 400}},
         {442, 272, 272}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        for (int generation = FAKE_LATEST; generation <= FAKE_FIRST; generation++) {
            struct sample sample;
            fake_plug(cases[i].board);
            fake.validator = generation;
            sample_begin(&sample);
            sample_put(&sample, ETHOSU_IFM_BASES, 256);
            sample_put_all(&sample, cases[i].commands, SIZE_MAX);
            sample_put(&sample, ETHOSU_OP_POOL, AVERAGE);
            struct object commands = {.memory = (uint8_t *)(sample.words + HEADER_WORDS),
                                      .size = finish(&sample)};
            uint64_t reach = mainline_validate(&commands) ? commands.region_sizes[ETHOSU_SCRATCH] : REFUSED;
            CHECK(reach == cases[i].reach[generation]);
        }
    }
}

TEST(velas_streams_pass_every_generation_with_or_without_sram)
{
    static const char *const cases[][2] = {
        {"mainline", "mixed.u65-256"},         {"mainline", "mixed.legacy"},
        {"mainline", "wide.legacy"},           {"mainline-u65-512", "wide.u65-512"},
        {"mainline-u65-512", "mixed.u65-512"}, {"mainline-u85", "split.u85-256"},
        {"mainline-u85", "mirror.u85-256"},    {"mainline-u85", "roomy.u85-256"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        for (int generation = FAKE_LATEST; generation <= FAKE_FIRST; generation++) {
            rig r;
            bench_open(&r, cases[i][0], RIG_SET("runtime.fallback=deny"));
            fake.validator = generation;
            fake.sram_size = generation == FAKE_LATEST ? 0 : 384 << 10;
            tenon_session *session = fixture_session(&r, cases[i][1]);
            fixture_check(&r, session, cases[i][1]);
            tenon_session_release(session, NULL);
            bench_close(&r);
        }
    }
}

TEST(a_matrix_product_gets_the_room_that_the_kernel_assumes)
{
    for (uint32_t sram_size = 0; sram_size <= 16 << 10; sram_size += 4 << 10) {
        rig r;
        bench_open(&r, "mainline-u85", RIG_SET("runtime.fallback=deny"));
        fake.sram_size = sram_size;
        tenon_session *session = fixture_session(&r, "scores.u85-256");
        fixture_check(&r, session, "scores");
        tenon_session_release(session, NULL);
        bench_close(&r);
    }
}

TEST(a_stream_that_writes_backwards_is_refused_at_load_by_the_mainline_driver_alone)
{
    tenon_model *model;
    rig r;

    bench_open(&r, "mainline", NULL);
    CHECK(fixture_load(&r, "mirror.u65-256", &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(r.why.message, "write backwards");
    bench_close(&r);

    bench_open(&r, "nxp-invoked", RIG_SET("runtime.fallback=deny"));
    tenon_session *session = fixture_session(&r, "mirror.u65-256");
    fixture_check(&r, session, "mirror");
    tenon_session_release(session, NULL);
    bench_close(&r);
}

/* Vela sets a register only when its value changes, even where the same value comes to mean something else.
 */
TEST(relocation_corrects_registers_that_vela_leaves_alone)
{
    static const struct command given[] = {
        {ETHOSU_IFM_REGION, 2},
        {ETHOSU_IFM_BASES, 16},
        {ETHOSU_OP_POOL, 0},
        {ETHOSU_IFM_PRECISION, 0x8000},
        {ETHOSU_OP_POOL, 0}, /* now chaining buffer 2 */
        {ETHOSU_IFM_PRECISION, 0},
        {ETHOSU_IFM_REGION, 3},
        {ETHOSU_OP_POOL, 0},
        {ETHOSU_DMA_SOURCE_REGION, 0x203},
        {ETHOSU_DMA_SOURCE, 0},
        {ETHOSU_DMA_TARGET_REGION, 0x103},
        {ETHOSU_DMA_TARGET, 0},
        {ETHOSU_OP_DMA, 0},
        {0},
    };
    static const struct command wanted[] = {
        {ETHOSU_IFM_REGION, 2},
        {ETHOSU_IFM_BASES, 16},
        {ETHOSU_IFM_REGION, 6},
        {ETHOSU_OP_POOL, 0},
        {ETHOSU_IFM_PRECISION, 0x8000},
        {ETHOSU_IFM_REGION, 2},
        {ETHOSU_OP_POOL, 0},
        {ETHOSU_IFM_PRECISION, 0},
        {ETHOSU_IFM_REGION, 3},
        {ETHOSU_IFM_REGION, 1},
        {ETHOSU_IFM_BASES, 80},
        {ETHOSU_OP_POOL, 0},
        {ETHOSU_DMA_SOURCE_REGION, 0x203},
        {ETHOSU_DMA_SOURCE, 0},
        {ETHOSU_DMA_TARGET_REGION, 0x103},
        {ETHOSU_DMA_TARGET, 0},
        {ETHOSU_DMA_SOURCE_REGION, 0x201},
        {ETHOSU_DMA_SOURCE, 64},
        {ETHOSU_OP_DMA, 0},
        {0},
    };
    static const struct ethosu_place places[ETHOSU_REGIONS] = {{0, 0}, {1, 0}, {6, 0}, {1, 64}};
    struct sample from = {.count = HEADER_WORDS}, to = from;
    uint8_t got[sizeof to.words];

    sample_put_all(&from, given, SIZE_MAX);
    sample_put_all(&to, wanted, SIZE_MAX);
    struct ethosu_stream stream = {.commands = (uint8_t *)(from.words + HEADER_WORDS),
                                   .stop = finish(&from) - 4,
                                   .target.product = ETHOSU_U85};
    size_t size = finish(&to) - 4;
    REQUIRE(ethosu_relocate(&stream, places, NULL) == size);
    ethosu_relocate(&stream, places, got);
    CHECK(memcmp(got, to.words + HEADER_WORDS, size) == 0);
}
