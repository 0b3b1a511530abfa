/* Ethos-U command streams, through the decoder and the simulator. An input is the payload's length in four
 * bytes, the payload, and the constants. Each piece of memory is a block of just the size that was asked for.
 */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/sdk/flatbuffer.h>

#include "plugins/ethosu/simulator/simulator.h"
#include "plugins/tflite/schema.h"
#include "tests/fuzz/fuzz.h"

enum { LENGTH_BYTES = 4, SCRATCH_BYTES = 1 << 16, MAX_WORK_BYTES = 1 << 22, MAX_POLLS = 400 };

static void *block_of(const void *contents, size_t bytes)
{
    void *block = calloc(bytes ? bytes : 1, 1);
    EXPECT(block);
    return contents ? memcpy(block, contents, bytes) : block;
}

static bool has_run_long(void *context)
{
    unsigned *polls = context;
    return ++*polls > MAX_POLLS;
}

static bool simulate(const struct ethosu_simulation *simulation, const struct ethosu_decoder *decoder,
                     const uint8_t *constants, struct ethosu_error *error)
{
    if (simulation->unpacked_bytes > MAX_WORK_BYTES || simulation->unpack_work_bytes > MAX_WORK_BYTES ||
        simulation->run_work_bytes > MAX_WORK_BYTES)
        return ETHOSU_FAIL(error, ETHOSU_NO_MEMORY, "too large");
    uint8_t *regions[ETHOSU_REGIONS] = {0};
    for (int i = 0; i < ETHOSU_REGIONS; i++) {
        EXPECT(decoder->needed[i] <= decoder->sizes[i]);
        regions[i] = block_of(i == ETHOSU_CONSTANTS ? constants : NULL, decoder->needed[i]);
    }
    uint64_t seed = 1;
    for (size_t i = 0; i < decoder->needed[ETHOSU_SCRATCH]; i++)
        regions[ETHOSU_SCRATCH][i] = (uint8_t)random_next(&seed);
    void *unpacked = block_of(NULL, simulation->unpacked_bytes);
    void *unpack_work = block_of(NULL, simulation->unpack_work_bytes);
    void *work = block_of(NULL, simulation->run_work_bytes);
    unsigned polls = 0;

    bool ran = ethosu_simulation_unpack(simulation, constants, unpacked, unpack_work, error) &&
               ethosu_simulation_run(simulation, unpacked, regions, work,
                                     &(struct ethosu_stop_check){has_run_long, &polls}, error);
    EXPECT(memcmp(regions[ETHOSU_CONSTANTS], constants, decoder->needed[ETHOSU_CONSTANTS]) == 0);
    free(work);
    free(unpack_work);
    free(unpacked);
    for (int i = 0; i < ETHOSU_REGIONS; i++)
        free(regions[i]);
    return ran;
}

static bool run_stream(const struct ethosu_stream *stream, const uint8_t *constants, size_t constant_bytes,
                       struct ethosu_error *error)
{
    if (!ethosu_target_shram(&stream->target))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "%s", ethosu_target_name(&stream->target).text);
    const size_t sizes[ETHOSU_REGIONS] = {constant_bytes, SCRATCH_BYTES, SCRATCH_BYTES, SCRATCH_BYTES,
                                          SCRATCH_BYTES};
    struct ethosu_decoder decoder;
    struct ethosu_simulation simulation = {0};
    void *plan = block_of(NULL, ethosu_simulation_bytes(stream));
    bool ran = ethosu_decoder_init(&decoder, stream, sizes, error) &&
               ethosu_simulation_compile(&simulation, plan, &decoder, error) &&
               simulate(&simulation, &decoder, constants, error);
    free(plan);
    return ran;
}

static size_t payload_length(const uint8_t *data, size_t bytes)
{
    uint32_t length;
    memcpy(&length, data, sizeof length);
    return le32toh(length) < bytes - LENGTH_BYTES ? le32toh(length) : bytes - LENGTH_BYTES;
}

static bool run(const uint8_t *data, size_t bytes)
{
    if (bytes < LENGTH_BYTES)
        return false;
    size_t length = payload_length(data, bytes), rest = LENGTH_BYTES + length;
    void *payload = block_of(data + LENGTH_BYTES, length);
    struct ethosu_stream stream;
    struct ethosu_error error = {0};
    bool ran = ethosu_stream_parse(&stream, payload, length, &error) &&
               run_stream(&stream, data + rest, bytes - rest, &error);
    EXPECT(ran || (error.fault && error.message[0]));
    free(payload);
    return ran;
}

static struct tenon_fb_vector operand_data(struct tenon_fb_table model, struct tenon_fb_table subgraph,
                                           struct tenon_fb_table node, size_t operand)
{
    uint64_t index = tenon_fb_uint_at(tenon_fb_vector_of(node, OPERATOR_INPUTS, 4), operand);
    struct tenon_fb_table tensor =
        tenon_fb_table_at(tenon_fb_vector_of(subgraph, SUBGRAPH_TENSORS, 4), index);
    index = tenon_fb_uint(tensor, TENSOR_BUFFER, 4, 0);
    return tenon_fb_vector_of(tenon_fb_table_at(tenon_fb_vector_of(model, MODEL_BUFFERS, 4), index),
                              BUFFER_DATA, 1);
}

static void seed_from_model(const void *data, size_t bytes)
{
    static uint8_t input[FUZZ_MAX_BYTES];
    struct tenon_fb file = {.data = data, .size = bytes};
    struct tenon_fb_table model = tenon_fb_root(&file);
    struct tenon_fb_table subgraph = tenon_fb_table_at(tenon_fb_vector_of(model, MODEL_SUBGRAPHS, 4), 0);
    struct tenon_fb_vector nodes = tenon_fb_vector_of(subgraph, SUBGRAPH_OPERATORS, 4);
    for (size_t i = 0; i < nodes.count; i++) {
        struct tenon_fb_vector payload = operand_data(model, subgraph, tenon_fb_table_at(nodes, i), 0);
        if (payload.count < 4 || memcmp(tenon_fb_bytes(payload), "COP", 3) != 0)
            continue;
        struct tenon_fb_vector constants = operand_data(model, subgraph, tenon_fb_table_at(nodes, i), 1);
        uint32_t length = htole32((uint32_t)payload.count);
        uint8_t *end =
            mempcpy(mempcpy(input, &length, sizeof length), tenon_fb_bytes(payload), payload.count);
        if (constants.count)
            end = mempcpy(end, tenon_fb_bytes(constants), constants.count);
        fuzz_seed(input, (size_t)(end - input));
    }
}

static void seeds(void)
{
    fuzz_each_file(SOURCE_DIR "/tests/ethosu/fixtures/*.tflite", seed_from_model);
}

/* Gives a command another parameter, flips a bit in one of its fields, makes it start an operation with the
 * registers as they are, or stops the stream early, which makes for quick inputs. */
static size_t mutate(uint8_t *data, size_t bytes, size_t capacity, uint64_t *seed)
{
    size_t words = bytes < LENGTH_BYTES ? 0 : payload_length(data, bytes) / 4;
    if (!words || random_next(seed) % 3 == 0)
        return fuzz_mutate_word(data, bytes, capacity, seed);
    uint8_t *command = data + LENGTH_BYTES + random_next(seed) % words * 4;
    uint64_t choice = random_next(seed) % 16, bits = random_next(seed);
    if (choice == 0) {
        memset(command, ETHOSU_OP_STOP, 2);
    } else if (choice <= 2) {
        uint32_t mode = (bits >> 8) % (bits & 0x80 ? 43 : 8);
        uint32_t word = htole32(mode << 16 | (ETHOSU_OP_CONVOLUTION + bits % 6));
        memcpy(command, &word, sizeof word);
    } else if (choice <= 7) {
        command[2 + bits % 2] ^= 1 << (bits >> 1) % 8;
    } else {
        fuzz_mutate_word(command + 2, 2, 2, seed);
    }
    return bytes;
}

FUZZ_TARGET("ethosu", run, seeds, mutate, NULL)
