/* Hand-written commands: arithmetic that Vela seldom emits, and each way for a stream to be wrong. */
#include "bench.h"

#include <stdlib.h>

enum { AVERAGE = 1, MULTIPLY = 0, MINIMUM = 3, ABSOLUTE = 6, SHIFT_LEFT = 9 };

static void assemble(struct sample *sample, const struct command *commands, size_t most)
{
    sample_begin(sample);
    sample_put_all(sample, commands, most);
}

#define SCALE(multiplier, shift) ((uint64_t)(shift) << 32 | (multiplier))

TEST(operations_round_and_saturate_as_documented)
{
    static const int8_t input[SAMPLE_SIZE] = {-128, -7, -6, -1, 1, 6, 7, 127, -127, -2, -3, 0, 2, 3, 4, 126};
    static const struct {
        struct command commands[5];
        int8_t first_pixel[8];
    } cases[] = {
        /* A quarter: rounded twice, towards zero, and once with ties upward. */
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32)}, {ETHOSU_OP_POOL, AVERAGE}}, {-32, -2, -2, 0, 1, 2, 2, 32}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32)}, {ETHOSU_OFM_PRECISION, 0x4101}, {ETHOSU_OP_POOL, AVERAGE}},
         {-32, -1, -1, 0, 0, 1, 1, 31}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32)}, {ETHOSU_OFM_PRECISION, 0x8101}, {ETHOSU_OP_POOL, AVERAGE}},
         {-32, -2, -1, 0, 0, 2, 2, 32}},
        /* A padded average of both pixels, with ties away from zero. */
        {{{ETHOSU_KERNEL_WIDTH, 1}, {ETHOSU_PAD_RIGHT, 1}, {ETHOSU_OP_POOL, AVERAGE}},
         {-128, -5, -5, -1, 2, 5, 6, 127}},
        /* A negative stride reverses the pixels. */
        {{{ETHOSU_IFM_BASES, 8}, {ETHOSU_IFM_BASES + 4, 0xFFFFFFFFF8}, {ETHOSU_OP_POOL, AVERAGE}},
         {-127, -2, -3, 0, 2, 3, 4, 126}},
        {{{ETHOSU_OP_ELEMENTWISE, ABSOLUTE}}, {127, 7, 6, 1, 1, 6, 7, 127}},
        {{{ETHOSU_IFM2_SCALAR, 0xFFFD}, {ETHOSU_OP_ELEMENTWISE, MULTIPLY}},
         {127, 21, 18, 3, -3, -18, -21, -128}},
        {{{ETHOSU_IFM2_SCALAR, 2}, {ETHOSU_ACTIVATION_MIN, 0xFFFA}, {ETHOSU_OP_ELEMENTWISE, MINIMUM}},
         {-6, -6, -6, -1, 1, 2, 2, 2}},
        {{{ETHOSU_IFM2_SCALAR, 100}, {ETHOSU_OP_ELEMENTWISE, SHIFT_LEFT}},
         {-128, -128, -128, -128, 127, 127, 127, 127}},
    };
    struct sample sample;
    int8_t output[SAMPLE_SIZE];
    rig r;

    bench_open_simulator(&r);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assemble(&sample, cases[i].commands, 5);
        sample_run(&r, &sample, input, output);
        CHECK(memcmp(output, cases[i].first_pixel, 8) == 0);
    }
    bench_close(&r);
}

TEST(consecutive_operators_pass_their_results_on)
{
    static const char *const boards[] = {"none", "mainline", "nxp-listed", "nxp-invoked"};
    int8_t input[SAMPLE_SIZE] = {1, -2, 3, -4, 5, -6, 7, -8, 9, 10, 11, 12, 13, 14, 15, -16},
           output[SAMPLE_SIZE];
    struct sample sample;
    rig r;

    for (size_t board = 0; board < 4; board++) {
        bench_open(&r, boards[board], NULL);
        sample_begin(&sample);
        sample.repeats = 2;
        sample_put(&sample, ETHOSU_IFM2_SCALAR, 2);
        sample_put(&sample, ETHOSU_OP_ELEMENTWISE, MULTIPLY);
        sample_run(&r, &sample, input, output);
        for (int i = 0; i < SAMPLE_SIZE; i++)
            CHECK(output[i] == 8 * input[i]);
        bench_close(&r);
    }
}

TEST(a_constant_input_outlives_the_file)
{
    uint8_t input[SAMPLE_SIZE] = {0}, output[SAMPLE_SIZE];
    struct sample sample;
    rig r;

    bench_open_simulator(&r);
    sample_begin(&sample);
    sample.input_kind = TENON_TENSOR_CONSTANT;
    memset(sample.constants, 9, SAMPLE_SIZE);
    sample_copy(&sample, ETHOSU_SCRATCH, 0, ETHOSU_SCRATCH, SAMPLE_OUTPUT_AT, SAMPLE_SIZE);
    sample_run(&r, &sample, input, output);
    CHECK(memcmp(output, sample.constants, SAMPLE_SIZE) == 0);
    bench_close(&r);
}

static void expect_refusal(rig *r, struct sample *sample, tenon_status status, const char *message)
{
    tenon_model *model;

    r->heard_count = 0;
    CHECK(sample_load(r, sample, &model) == status);
    CHECK_CONTAINS(r->why.message, message);
    REQUIRE(r->heard_count == 1);
    CHECK(strcmp(r->heard[0].plugin, "ethosu") == 0);
    CHECK_CONTAINS(r->heard[0].message, message);
}

TEST(bad_commands_are_refused_on_every_device)
{
    static const struct {
        struct command commands[6];
        tenon_status status;
        const char *message;
    } cases[] = {
        {{{ETHOSU_OFM_BASES, 49}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "command at offset 0xf8 (average pooling to 1x2x8): its output spans bytes 49 to 65, outside the 64 "
         "bytes of scratch"},
        {{{ETHOSU_IFM_BASES + 4, 0xFFFFFFFFF8}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "input spans bytes -8 to 8"},
        {{{ETHOSU_OFM_BASES + 4, 0x100000008}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "output has a stride of 4294967304 bytes"},
        {{{ETHOSU_OFM_BASES + 4, 0xFFFFFFF8}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "output has a stride of 4294967288 bytes"},
        {{{ETHOSU_IFM_TILES, 0}, {ETHOSU_IFM_BASES + 1, 60}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "input spans bytes 60 to 68"},
        {{{ETHOSU_OFM_BASES, 41}, {ETHOSU_OFM_PRECISION, 0x141}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "spans bytes 41 to 65"},
        {{{ETHOSU_IFM_BASES, UINT64_C(1) << 32}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "spans bytes 4294967296"},
        {{{ETHOSU_IFM_REGION, 2}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "outside the 0 bytes of fast scratch"},
        {{{ETHOSU_IFM_REGION, 7}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "outside the 0 bytes of region 7"},
        {{{ETHOSU_IFM_REGION, 8}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "region 8, which does not exist"},
        {{{ETHOSU_OFM_REGION, 0}, {ETHOSU_OP_POOL, AVERAGE}}, TENON_ERROR_MODEL, "writes to the constants"},
        {{{ETHOSU_PAD_TOP, 1}, {ETHOSU_OP_POOL, AVERAGE}}, TENON_ERROR_MODEL, "padding leaves no input"},
        /* An NPU would take these for no padding, and read as many more pixels. */
        {{{ETHOSU_KERNEL_HEIGHT, 128}, {ETHOSU_PAD_TOP, 128}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "padding of 128 and 0 exceeds"},
        {{{ETHOSU_KERNEL_WIDTH, 256}, {ETHOSU_PAD_RIGHT, 256}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "padding of 0 and 256 exceeds"},
        {{{ETHOSU_OP_CONVOLUTION, 0}},
         TENON_ERROR_MODEL,
         "(1x1 convolution to 1x2x8): register 0x117 was never set"},
        {{{ETHOSU_OFM_PRECISION, 1},
          {ETHOSU_OFM_DEPTH, 0},
          {ETHOSU_SCALE_REGION, ETHOSU_SCRATCH},
          {ETHOSU_SCALE_BASE, 0},
          {ETHOSU_SCALE_BASE + 1, 80},
          {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_MODEL,
         "scale table spans bytes 0 to 80"},
        {{{ETHOSU_CORES, 1}, {ETHOSU_OP_POOL, AVERAGE}}, TENON_ERROR_MODEL, "2 cores"},
        {{{ETHOSU_OP_POOL, 3}}, TENON_ERROR_MODEL, "unknown code 0x5 with parameter 0x3"},
        {{{0x40FF, 0}}, TENON_ERROR_MODEL, "unknown code 0x40ff"},
        {{{ETHOSU_ACTIVATION, 0x5011}, {ETHOSU_OP_POOL, AVERAGE}}, TENON_ERROR_MODEL, "look-up table spans"},
        {{{ETHOSU_ACTIVATION, 3}, {ETHOSU_OP_POOL, AVERAGE}}, TENON_ERROR_UNSUPPORTED, "built-in tanh"},
        {{{ETHOSU_ACTIVATION, 4}, {ETHOSU_OP_POOL, AVERAGE}}, TENON_ERROR_UNSUPPORTED, "built-in sigmoid"},
        {{{ETHOSU_OFM_HEIGHT, 65535}, {ETHOSU_OFM_WIDTH, 65535}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_UNSUPPORTED,
         "more than 134217728 elements"},
    };
    static const char *const boards[] = {"none", "mainline", "nxp-invoked"};
    struct sample sample;
    rig r;

    for (size_t board = 0; board < 3; board++) {
        bench_open(&r, boards[board], NULL);
        for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
            assemble(&sample, cases[i].commands, 6);
            expect_refusal(&r, &sample, cases[i].status, cases[i].message);
        }
        sample_begin(&sample);
        sample_copy(&sample, ETHOSU_CONSTANTS | 0x200, 0, ETHOSU_SCRATCH, 0, 16);
        expect_refusal(&r, &sample, TENON_ERROR_UNSUPPORTED, "strided DMA");
        sample_begin(&sample);
        sample_copy(&sample, ETHOSU_CONSTANTS, 0, 0x103, 48 * 1024 - 16, 32);
        expect_refusal(&r, &sample, TENON_ERROR_MODEL, "(DMA of 32 bytes): its target spans");
        bench_close(&r);
    }
}

TEST(bad_containers_and_operands_are_refused)
{
    struct sample sample;
    rig r;

    bench_open_simulator(&r);
    sample_begin(&sample);
    sample.words[0] = 0;
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "does not start with COP1");
    sample_begin(&sample);
    sample.words[7] += 1 << 16;
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "the payload declares");
    sample_begin(&sample);
    sample.words[sample.count++] = ETHOSU_OFM_SCALE; /* swallows the stop */
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "without a stop");
    sample_begin(&sample);
    sample.plan_size = 0;
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "lacks Vela's OfflineMemoryAllocation");
    sample_begin(&sample);
    sample.plan_size--;
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "no place");
    sample_begin(&sample);
    sample.plan[4] = 49;
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "output 0, of 16 bytes at 49, lies outside");
    bench_close(&r);
}

static void put_bits(uint8_t *bytes, size_t *at, unsigned value, unsigned count)
{
    for (unsigned i = 0; i < count; i++, ++*at)
        bytes[*at / 8] |= (value >> i & 1) << *at % 8;
}

/* One raw slice of weights for a depth-first 1x1 convolution. Its first 8x8 are `gain` times the identity. */
static size_t write_slice(uint8_t *bytes, unsigned count, unsigned gain)
{
    const unsigned header[][2] = {{6, 3}, {count - 1, 15}, {7, 3}, {0, 1}, {1, 1}, {0, 5}, {0, 5}, {2, 3}};
    size_t at = 0;
    for (size_t i = 0; i < 8; i++)
        put_bits(bytes, &at, header[i][0], header[i][1]);
    for (unsigned i = 0; i < count; i++)
        put_bits(bytes, &at, i < 64 && i % 9 == 0 ? 2 * gain : 0, 4);
    while (at % 128)
        put_bits(bytes, &at, 1, 1);
    return at / 8;
}

static void convolve_from_fast_scratch(struct sample *sample, size_t size)
{
    sample->fast_scratch = 256;
    sample_put(sample, ETHOSU_OFM_BLOCK_DEPTH, 7);
    sample_put(sample, ETHOSU_WEIGHT_REGION, ETHOSU_FAST_SCRATCH);
    sample_put(sample, ETHOSU_WEIGHT_BASE, 0);
    sample_put(sample, ETHOSU_WEIGHT_BASE + 1, size);
    sample_put(sample, ETHOSU_OP_CONVOLUTION, 0);
}

TEST(weights_are_followed_through_a_reused_buffer)
{
    int8_t input[SAMPLE_SIZE] = {1, -2, 3, -4, 5, -6, 7, -8, 9, 10, 11, 12, 13, 14, 15, 16},
           output[SAMPLE_SIZE];
    struct sample sample;
    rig r;

    bench_open_simulator(&r);
    sample_begin(&sample);
    for (unsigned gain = 2; gain <= 3; gain++) {
        size_t size = write_slice(sample.constants + 256 * gain, 256, gain);
        sample_copy(&sample, ETHOSU_CONSTANTS, 256 * gain, ETHOSU_FAST_SCRATCH, 0, size);
        convolve_from_fast_scratch(&sample, size);
        sample_put(&sample, ETHOSU_IFM_BASES, SAMPLE_OUTPUT_AT); /* the second works in place */
    }
    sample_run(&r, &sample, input, output);
    for (int i = 0; i < SAMPLE_SIZE; i++)
        CHECK(output[i] == 6 * input[i]);
    bench_close(&r);
}

TEST(bad_weights_are_refused)
{
    struct sample sample;
    rig r;

    bench_open_simulator(&r);
    sample_begin(&sample);
    size_t size = write_slice(sample.constants, 256, 1);
    sample_copy(&sample, ETHOSU_CONSTANTS, 0, ETHOSU_FAST_SCRATCH, 0, size);
    struct sample fetched = sample;

    convolve_from_fast_scratch(&sample, size - 32);
    expect_refusal(&r, &sample, TENON_ERROR_MODEL,
                   "(1x1 convolution to 1x2x8): its weight stream is damaged");
    sample = fetched;
    convolve_from_fast_scratch(&sample, 0);
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "too short");
    sample = fetched;
    sample_put(&sample, ETHOSU_KERNEL_HEIGHT, 1);
    convolve_from_fast_scratch(&sample, size);
    expect_refusal(&r, &sample, TENON_ERROR_MODEL, "holds 256 weights, not 512");
    sample = fetched;
    sample_copy(&sample, ETHOSU_SCRATCH, 0, ETHOSU_FAST_SCRATCH, 16, 16);
    convolve_from_fast_scratch(&sample, size);
    expect_refusal(&r, &sample, TENON_ERROR_UNSUPPORTED, "do not come from the constants");
    bench_close(&r);
}

/* A block of three channels gives the second core one at a time, so its stream has twice the padding. */
TEST(the_second_core_may_have_the_longer_weight_stream)
{
    enum { FIRST_SIZE = 272, SECOND_SIZE = 528 };
    static const struct command commands[] = {
        {ETHOSU_CORES, 1},
        {ETHOSU_OFM_BLOCK_DEPTH, 2},
        {ETHOSU_WEIGHT_REGION, ETHOSU_CONSTANTS},
        {ETHOSU_WEIGHT_BASE, 0},
        {ETHOSU_WEIGHT_BASE + 1, FIRST_SIZE},
        {ETHOSU_WEIGHT1_BASE, FIRST_SIZE},
        {ETHOSU_WEIGHT1_BASE + 1, SECOND_SIZE},
        {ETHOSU_OP_CONVOLUTION, 0},
    };
    int8_t input[SAMPLE_SIZE] = {1, 2, 3, 4, 5, 6, 7, 8}, output[SAMPLE_SIZE];
    struct sample sample;
    rig r;

    bench_open_simulator(&r);
    assemble(&sample, commands, sizeof commands / sizeof commands[0]);
    sample.words[2]++; /* a U65-512 */
    REQUIRE(write_slice(sample.constants, 512, 1) == FIRST_SIZE);
    REQUIRE(write_slice(sample.constants + FIRST_SIZE, 1024, 3) == SECOND_SIZE);
    sample_run(&r, &sample, input, output);
    CHECK(memcmp(output, (int8_t[]){1, 3, 2, 0, 0, 0, 0, 0}, 8) == 0);
    bench_close(&r);
}

TEST(the_streams_of_a_core_without_channels_are_checked)
{
    static const struct command commands[] = {
        {ETHOSU_CORES, 1},
        {ETHOSU_OFM_DEPTH, 0},
        {ETHOSU_OFM_PRECISION, 1},
        {ETHOSU_OFM_BLOCK_DEPTH, 7},
        {ETHOSU_WEIGHT_REGION, ETHOSU_CONSTANTS},
        {ETHOSU_WEIGHT_BASE, 0},
        {ETHOSU_WEIGHT_BASE + 1, 16},
        {ETHOSU_SCALE_REGION, ETHOSU_CONSTANTS},
        {ETHOSU_SCALE_BASE, 0},
        {ETHOSU_SCALE_BASE + 1, 16},
    };
    struct sample sample;
    rig r;

    bench_open(&r, "mainline-u65-512", NULL);
    for (int base = ETHOSU_WEIGHT1_BASE; base <= ETHOSU_SCALE1_BASE; base += 2) {
        assemble(&sample, commands, sizeof commands / sizeof commands[0]);
        sample.words[2]++; /* a U65-512 */
        sample_put(&sample, base, 2048);
        sample_put(&sample, base + 1, 16);
        sample_put(&sample, ETHOSU_OP_CONVOLUTION, 0);
        expect_refusal(&r, &sample, TENON_ERROR_MODEL, "spans bytes 2048 to 2064");
    }
    bench_close(&r);
}

/* Each of these convolutions has few weights, but reads the same long stream for them. */
TEST(the_work_of_unpacking_is_bounded)
{
    enum { CONVOLUTIONS = 40, STREAM_BYTES = 1 << 26 };
    struct sample sample;
    struct ethosu_simulation simulation;
    struct ethosu_error error = {0};

    sample_begin(&sample);
    sample_put(&sample, ETHOSU_OFM_BLOCK_DEPTH, 7);
    sample_put(&sample, ETHOSU_WEIGHT_REGION, ETHOSU_CONSTANTS);
    sample_put(&sample, ETHOSU_WEIGHT_BASE, 0);
    sample_put(&sample, ETHOSU_WEIGHT_BASE + 1, STREAM_BYTES);
    for (int i = 0; i < CONVOLUTIONS; i++) {
        sample_put(&sample, ETHOSU_IFM_ZERO_POINT, i);
        sample_put(&sample, ETHOSU_OP_CONVOLUTION, 0);
    }
    void *memory = sample_compile(&sample, STREAM_BYTES, &simulation, &error);
    CHECK(!memory);
    CHECK_CONTAINS(error.message, "too much to decompress");
    free(memory);
}

TEST(a_stream_cannot_read_what_the_heap_held)
{
    static const uint8_t zeros[SAMPLE_SIZE];
    uint8_t input[SAMPLE_SIZE], output[SAMPLE_SIZE];
    struct sample sample;
    rig r;

    memset(input, 0x6b, sizeof input);
    bench_open_simulator(&r);
    for (int round = 0; round < 16; round++) {
        /* It outputs a part of either scratch that it has not written, and then leaves its input there. */
        unsigned region = round % 2 ? ETHOSU_SCRATCH : ETHOSU_FAST_SCRATCH;
        sample_begin(&sample);
        sample.fast_scratch = SAMPLE_SCRATCH;
        sample_copy(&sample, region, 16, ETHOSU_SCRATCH, SAMPLE_OUTPUT_AT, SAMPLE_SIZE);
        sample_copy(&sample, ETHOSU_SCRATCH, 0, region, 16, SAMPLE_SIZE);
        sample_run(&r, &sample, input, output);
        CHECK(memcmp(output, zeros, SAMPLE_SIZE) == 0);
    }
    bench_close(&r);
}

TEST(a_long_simulation_stops_at_the_timeout)
{
    static const struct command endless[] = {
        {ETHOSU_IFM_BASES + 4, 0},  {ETHOSU_IFM_BASES + 5, 0},   {ETHOSU_OFM_BASES + 4, 0},
        {ETHOSU_OFM_BASES + 5, 0},  {ETHOSU_OFM_HEIGHT, 255},    {ETHOSU_OFM_WIDTH, 255},
        {ETHOSU_KERNEL_WIDTH, 255}, {ETHOSU_KERNEL_HEIGHT, 255}, {ETHOSU_OP_POOL, AVERAGE},
    };
    struct sample sample;
    tenon_model *model;
    tenon_session *session;
    rig r;

    bench_open(&r, "none", RIG_SET("ethosu.device=simulator", "ethosu.timeout=20ms"));
    assemble(&sample, endless, sizeof endless / sizeof endless[0]);
    REQUIRE_OK(sample_load(&r, &sample, &model), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
    CHECK_CONTAINS(r.why.message, "256x256 average pooling");
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    bench_close(&r);
}
