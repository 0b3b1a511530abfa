/* Hand-written U85 commands: what no fixture from Vela covers, and each way for a stream to be wrong. */
#include "bench.h"

#include <stdlib.h>

enum { ADD = 1, SHIFT_RIGHT = 8, SHIFT_LEFT, LOGICAL_SHIFT_RIGHT, DIVIDE };
enum { EQUAL = 16, NOT_EQUAL, GREATER_EQUAL, XOR = 35, NOT };
enum { AVERAGE = 1, SUM = 3, NULL_POOL, ARG_MAX_Y = 7, REPLICATE = 1 };
enum { INT8_OUTPUT = 0x101, CHAINED = 0x8000, NOWHERE = 0xC000, UNCLAMPED = 0x1000 };
enum { KEPT = 0x10, LOADED = 0x20, KEEP = 0x40 };
enum { MOST_COMMANDS = 10 };

#define SCALE(multiplier, shift, rounding) ((uint64_t)((rounding) << 13 | (shift)) << 32 | (multiplier))

/* A U85-256 takes the sample's registers as they are, once its second input is a scalar in its own terms. */
static void assemble(struct sample *sample, const struct command *commands)
{
    static const struct command prelude[] = {
        {ETHOSU_U85_IFM_BROADCAST, 0},
        {ETHOSU_IFM2_BROADCAST, 8},
        {ETHOSU_IFM2_PRECISION, NOWHERE | 1},
        {ETHOSU_U85_SCALAR, 2},
        {ETHOSU_U85_IFM_SCALE, 1},
        {ETHOSU_U85_IFM2_SCALE, 1},
        {ETHOSU_U85_ACCUMULATORS, 0},
        {ETHOSU_U85_RESIZE_UNITS, 0},
        {ETHOSU_U85_RESIZE_UNITS + 1, 0},
        {ETHOSU_U85_RESIZE_OFFSETS, 0},
        {ETHOSU_U85_RESIZE_OFFSETS + 1, 0},
        {ETHOSU_U85_RESIZE_STEPS, 0},
        {ETHOSU_U85_RESIZE_STEPS + 1, 0},
    };
    sample_begin(sample);
    sample->words[2] = 0x20000118;
    sample->words[3] = 0x20000000;
    sample_put_all(sample, prelude, sizeof prelude / sizeof prelude[0]);
    sample_put_all(sample, commands, MOST_COMMANDS);
}

TEST(u85_operations_round_and_wrap_as_documented)
{
    static const int8_t input[SAMPLE_SIZE] = {-128, -7, -6, -1, 2, 6, 7, 127, -127, -2, -6, 0, 2, 3, 9, 126};
    static const struct {
        struct command commands[MOST_COMMANDS];
        int8_t first_pixel[8];
    } cases[] = {
        /* A quarter, in each of the six roundings. */
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32, 0)}, {ETHOSU_OP_POOL, SUM}}, {-32, -2, -2, 0, 1, 2, 2, 32}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32, 1)}, {ETHOSU_OP_POOL, SUM}}, {-32, -2, -1, 0, 1, 2, 2, 32}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32, 2)}, {ETHOSU_OP_POOL, SUM}}, {-32, -1, -1, 0, 1, 2, 2, 32}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32, 3)}, {ETHOSU_OP_POOL, SUM}}, {-32, -2, -2, 0, 1, 2, 2, 32}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32, 4)}, {ETHOSU_OP_POOL, SUM}}, {-32, -1, -1, 0, 0, 1, 1, 31}},
        {{{ETHOSU_OFM_SCALE, SCALE(1 << 30, 32, 5)}, {ETHOSU_OP_POOL, SUM}}, {-32, -2, -2, -1, 0, 1, 1, 31}},
        /* The input times 2^30, through a product of 67 bits and back. */
        {{{ETHOSU_U85_SCALAR, 0},
          {ETHOSU_U85_IFM_SCALE, 1 << 30},
          {ETHOSU_OFM_SCALE, SCALE(1 << 30, 60, 1)},
          {ETHOSU_OP_ELEMENTWISE, ADD}},
         {-128, -7, -6, -1, 2, 6, 7, 127}},
        {{{ETHOSU_OP_ELEMENTWISE, ADD}}, {-126, -5, -4, 1, 4, 8, 9, 127}},
        {{{ETHOSU_ACTIVATION, UNCLAMPED}, {ETHOSU_OP_ELEMENTWISE, ADD}}, {-126, -5, -4, 1, 4, 8, 9, -127}},
        {{{ETHOSU_ACTIVATION, UNCLAMPED}, {ETHOSU_OP_ELEMENTWISE, SHIFT_LEFT}},
         {0, -28, -24, -4, 8, 24, 28, -4}},
        {{{ETHOSU_OFM_SCALE, SCALE(1, 0, 5)}, {ETHOSU_OP_ELEMENTWISE, SHIFT_RIGHT}},
         {-32, -2, -2, -1, 0, 1, 1, 31}},
        {{{ETHOSU_OP_ELEMENTWISE, LOGICAL_SHIFT_RIGHT}}, {32, 62, 62, 63, 0, 1, 1, 31}},
        {{{ETHOSU_OP_ELEMENTWISE, DIVIDE}}, {-64, -3, -3, 0, 1, 3, 3, 63}},
        {{{ETHOSU_U85_SCALAR, 0}, {ETHOSU_OP_ELEMENTWISE, DIVIDE}}, {0}},
        {{{ETHOSU_OP_ELEMENTWISE, EQUAL}}, {0, 0, 0, 0, -1, 0, 0, 0}},
        {{{ETHOSU_OP_ELEMENTWISE, NOT_EQUAL}}, {-1, -1, -1, -1, 0, -1, -1, -1}},
        {{{ETHOSU_OP_ELEMENTWISE, GREATER_EQUAL}}, {0, 0, 0, 0, -1, -1, -1, -1}},
        {{{ETHOSU_OP_ELEMENTWISE, XOR}}, {-126, -5, -8, -3, 0, 4, 5, 125}},
        {{{ETHOSU_OP_ELEMENTWISE, NOT}}, {127, 6, 5, 0, -3, -7, -8, -128}},
        /* The two pixels as rows; the first of equal values wins. */
        {{{ETHOSU_OFM_WIDTH, 0},
          {ETHOSU_KERNEL_HEIGHT, 1},
          {ETHOSU_IFM_TILES + 1, 1},
          {ETHOSU_IFM_BASES + 5, 8},
          {ETHOSU_OFM_SCALE, SCALE(1, 16, 5)},
          {ETHOSU_OP_POOL, ARG_MAX_Y}},
         {1, 1, 0, 1, 0, 0, 1, 0}},
        /* Twice the input, of which the accumulators keep the first half. */
        {{{ETHOSU_U85_ACCUMULATORS, KEEP},
          {ETHOSU_OFM_PRECISION, NOWHERE | INT8_OUTPUT},
          {ETHOSU_OP_POOL, SUM},
          {ETHOSU_U85_ACCUMULATORS, KEPT},
          {ETHOSU_OFM_PRECISION, INT8_OUTPUT},
          {ETHOSU_OP_POOL, SUM}},
         {-128, -14, -12, -2, 4, 12, 14, 127}},
    };
    struct sample sample;
    int8_t output[SAMPLE_SIZE];
    rig r;

    bench_open_simulator(&r);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assemble(&sample, cases[i].commands);
        sample_run(&r, &sample, input, output);
        CHECK(memcmp(output, cases[i].first_pixel, 8) == 0);
    }
    bench_close(&r);
}

/* Four rows of four bytes from the input to the output. */
static void put_transfer(struct sample *sample, unsigned source_modes, unsigned target_modes,
                         const struct command *changes)
{
    static const struct command rows[] = {
        {ETHOSU_DMA_SOURCE, 0},
        {ETHOSU_DMA_TARGET, SAMPLE_OUTPUT_AT},
        {ETHOSU_DMA_LENGTH, 4},
        {ETHOSU_U85_DMA_COUNTS, 4},
        {ETHOSU_U85_DMA_SOURCE_STRIDES, 4},
        {ETHOSU_U85_DMA_TARGET_STRIDES, 4},
        {ETHOSU_DMA_INDEX_REGION, ETHOSU_CONSTANTS},
        {ETHOSU_U85_DMA_INDICES, 0},
        {ETHOSU_U85_DMA_LAST_INDEX, 3},
        {0, 0},
    };
    assemble(sample, rows);
    sample_put(sample, ETHOSU_DMA_SOURCE_REGION, ETHOSU_SCRATCH | source_modes);
    sample_put(sample, ETHOSU_DMA_TARGET_REGION, ETHOSU_SCRATCH | target_modes);
    sample_put_all(sample, changes, MOST_COMMANDS);
    sample_put(sample, ETHOSU_OP_DMA, 0);
    memcpy(sample->constants, "\2\0\0\0\0\0\0\0\3\0\0\0\1\0\0", 16);
}

enum { ROWS = 0x200, PLANES = 0x400 };

TEST(u85_transfers_follow_strides_and_indices)
{
    static const struct {
        unsigned source_modes, target_modes;
        struct command changes[MOST_COMMANDS];
        const char *output;
    } cases[] = {
        {ROWS,
         0,
         {{ETHOSU_DMA_SOURCE, 12}, {ETHOSU_U85_DMA_SOURCE_STRIDES, 0xFFFFFFFFFC}},
         "mnopijklefghabcd"},
        {PLANES,
         0,
         {{ETHOSU_DMA_LENGTH, 1},
          {ETHOSU_U85_DMA_COUNTS + 1, 4},
          {ETHOSU_U85_DMA_SOURCE_STRIDES + 1, 1},
          {ETHOSU_U85_DMA_TARGET_STRIDES, 1},
          {ETHOSU_U85_DMA_TARGET_STRIDES + 1, 4}},
         "aeimbfjncgkodhlp"},
        {ROWS | ETHOSU_DMA_INDEXED, 0, {{0, 0}}, "ijklabcdmnopefgh"},
        {ROWS, ETHOSU_DMA_INDEXED, {{0, 0}}, "efghmnopabcdijkl"},
    };
    struct sample sample;
    char output[SAMPLE_SIZE];
    tenon_model *model;
    tenon_session *session;
    rig r;

    bench_open_simulator(&r);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        put_transfer(&sample, cases[i].source_modes, cases[i].target_modes, cases[i].changes);
        sample_run(&r, &sample, "abcdefghijklmnop", output);
        CHECK(memcmp(output, cases[i].output, SAMPLE_SIZE) == 0);
    }
    put_transfer(&sample, ROWS | ETHOSU_DMA_INDEXED, 0, cases[2].changes);
    sample.constants[4] = 4;
    REQUIRE_OK(sample_load(&r, &sample, &model), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_MODEL);
    CHECK_CONTAINS(r.why.message, "index 4 is outside 0 to 3");
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    bench_close(&r);
}

static void expect_refusal(rig *r, struct sample *sample, tenon_status status, const char *message)
{
    tenon_model *model;
    CHECK(sample_load(r, sample, &model) == status);
    CHECK_CONTAINS(r->why.message, message);
}

struct refusal {
    struct command commands[MOST_COMMANDS];
    tenon_status status;
    const char *message;
};

TEST(bad_u85_commands_are_refused_on_every_device)
{
    static const struct refusal cases[] = {
        {{{ETHOSU_OFM_BASES, 49}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "(1x1 sum pooling to 1x2x8): its output spans bytes 49 to 65"},
        /* Transposed to eight pixels, of which all but two lie in the second tile. */
        {{{ETHOSU_OFM_PRECISION, INT8_OUTPUT | 2 << 11}, {ETHOSU_OFM_BASES + 1, 23}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "output spans bytes 23 to 65"},
        {{{ETHOSU_OFM_PRECISION, INT8_OUTPUT | 6}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "output spans bytes 32 to 104"},
        {{{ETHOSU_OFM_PRECISION, INT8_OUTPUT | 1 << 9}, {ETHOSU_OFM_REGION, 0}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "writes to the constants"},
        {{{ETHOSU_OFM_PRECISION, INT8_OUTPUT | 4 << 11}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "unknown order 4"},
        {{{ETHOSU_OFM_PRECISION, INT8_OUTPUT | CHAINED}, {ETHOSU_OFM_REGION, 3}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "chaining buffer 3"},
        {{{ETHOSU_IFM_PRECISION, CHAINED | 1}, {ETHOSU_OP_ELEMENTWISE, ADD}},
         TENON_ERROR_MODEL,
         "not what the chain's earlier operation left"},
        {{{ETHOSU_IFM_PRECISION, CHAINED | 1}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "input must be in memory"},
        {{{ETHOSU_IFM2_BROADCAST, 0}, {ETHOSU_OP_ELEMENTWISE, ADD}},
         TENON_ERROR_MODEL,
         "broadcast 0 with storage 3"},
        {{{ETHOSU_U85_ACCUMULATORS, KEEP}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "keeps its accumulators but has an output"},
        {{{ETHOSU_U85_ACCUMULATORS, LOADED}, {ETHOSU_OP_POOL, NULL_POOL}},
         TENON_ERROR_MODEL,
         "second input must be in memory"},
        {{{ETHOSU_OFM_BLOCK_DEPTH, 15}, {ETHOSU_U85_WEIGHT_FORMAT, 0}, {ETHOSU_OP_CONVOLUTION, 0}},
         TENON_ERROR_MODEL,
         "no microblock 0"},
        {{{ETHOSU_OFM_SCALE, SCALE(1, 0, 6)}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "unknown rounding mode 6"},
        {{{ETHOSU_ACTIVATION, 10}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_MODEL,
         "unknown activation 10 for 8-bit"},
        {{{ETHOSU_OP_ELEMENTWISE, 12}}, TENON_ERROR_MODEL, "unknown code 0x6 with parameter 0xc"},
        {{{ETHOSU_IFM_PRECISION, 0x4001}, {ETHOSU_OP_POOL, SUM}}, TENON_ERROR_UNSUPPORTED, "3x1 tiles"},
        {{{ETHOSU_U85_OP_BRANCH, 0}}, TENON_ERROR_UNSUPPORTED, "branches"},
    };
    static const struct refusal gathers[] = {
        {{{ETHOSU_U85_DMA_LAST_INDEX, 16}}, TENON_ERROR_MODEL, "source spans bytes 0 to 68"},
        {{{ETHOSU_U85_DMA_COUNTS, 9}}, TENON_ERROR_MODEL, "target spans bytes 32 to 68"},
        {{{ETHOSU_U85_DMA_SOURCE_STRIDES, 0xFFFFFFFFFC}}, TENON_ERROR_MODEL, "source spans bytes -12 to 4"},
        {{{ETHOSU_U85_DMA_INDICES, 2036}}, TENON_ERROR_MODEL, "index list spans bytes 2036 to 2052"},
        {{{ETHOSU_U85_DMA_COUNTS, 0}}, TENON_ERROR_MODEL, "no rows"},
    };
    static const char *const boards[] = {"none", "mainline-u85"};
    struct sample sample;
    rig r;

    for (size_t board = 0; board < 2; board++) {
        bench_open(&r, boards[board], NULL);
        for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
            assemble(&sample, cases[i].commands);
            expect_refusal(&r, &sample, cases[i].status, cases[i].message);
        }
        for (size_t i = 0; i < sizeof gathers / sizeof gathers[0]; i++) {
            put_transfer(&sample, ROWS | ETHOSU_DMA_INDEXED, 0, gathers[i].commands);
            expect_refusal(&r, &sample, gathers[i].status, gathers[i].message);
        }
        bench_close(&r);
    }
}

static bool count_poll(void *context)
{
    ++*(unsigned *)context;
    return false;
}

/* These make two pixels each, from an input of a million elements. */
TEST(resizes_of_large_inputs_can_be_stopped)
{
    enum { RESIZES = 4 };
    static const struct command large[MOST_COMMANDS] = {{ETHOSU_KERNEL_HEIGHT, 255},
                                                        {ETHOSU_KERNEL_WIDTH, 511},
                                                        {ETHOSU_IFM_BASES + 4, 0},
                                                        {ETHOSU_IFM_BASES + 5, 0}};
    struct sample sample;
    struct ethosu_simulation simulation;
    struct ethosu_error error;
    uint8_t scratch[SAMPLE_SCRATCH] = {0}, *const regions[ETHOSU_REGIONS] = {NULL, scratch};
    unsigned polls = 0;

    assemble(&sample, large);
    for (int i = 0; i < RESIZES; i++)
        sample_put(&sample, ETHOSU_OP_RESIZE, 0);
    void *memory = sample_compile(&sample, 0, &simulation, &error);
    REQUIRE(memory);
    void *work = malloc(simulation.run_work_bytes);
    REQUIRE(work);
    CHECK(ethosu_simulation_run(&simulation, NULL, regions, work,
                                &(struct ethosu_stop_check){count_poll, &polls}, &error));
    CHECK(polls >= RESIZES);
    free(work);
    free(memory);
}

TEST(the_simulator_refuses_what_no_output_of_vela_explains)
{
    static const struct refusal cases[] = {
        {{{ETHOSU_OP_RESIZE, REPLICATE}},
         TENON_ERROR_UNSUPPORTED,
         "(replicating resize to 1x2x8): the simulator does not support"},
        {{{ETHOSU_U85_ACCUMULATORS, KEPT}, {ETHOSU_OP_POOL, AVERAGE}},
         TENON_ERROR_UNSUPPORTED,
         "cannot carry its accumulators"},
        {{{ETHOSU_U85_ACCUMULATORS, KEPT}, {ETHOSU_OP_POOL, SUM}},
         TENON_ERROR_UNSUPPORTED,
         "no operation of its shape has kept"},
    };
    struct sample sample;
    rig r;

    bench_open_simulator(&r);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assemble(&sample, cases[i].commands);
        expect_refusal(&r, &sample, cases[i].status, cases[i].message);
    }
    bench_close(&r);
}
