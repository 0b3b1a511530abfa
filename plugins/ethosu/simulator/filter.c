/* Undoes the order in which the NPU wants its weights, and reads each channel's bias and scale. */
#include "internal.h"
#include "weights.h"

#include <string.h>

enum { INPUT_GROUP = 8 };

struct range {
    uint32_t first, end;
};

/* One core's pass over its stream. Its channel `i` is the operation's `core + i * cores`. */
struct traversal {
    const struct ethosu_filter_key *key;
    uint32_t core, outputs, block_depth;
    uint32_t output_group, input_group, input_block, tap_multiple;
    bool depth_first;
    const int16_t *next;
    int16_t *weights;
    size_t row_length;
    struct range block, inputs, rows, columns; /* where the walk is */
};

static bool has_weights(const struct ethosu_filter_key *key)
{
    return key->kind == ETHOSU_CONVOLUTION || key->kind == ETHOSU_DEPTHWISE;
}

static uint32_t active_cores(const struct ethosu_filter_key *key)
{
    return key->cores < key->outputs ? key->cores : key->outputs;
}

static struct traversal traversal_of(const struct ethosu_filter_key *key, unsigned output_group,
                                     uint32_t core)
{
    bool depthwise = key->kind == ETHOSU_DEPTHWISE, wide = key->input_size == 2;
    bool depth_first = !depthwise && !key->kernel_first;
    return (struct traversal){
        .key = key,
        .core = core,
        .outputs = (key->outputs + key->cores - 1 - core) / key->cores,
        .block_depth = (key->block_depth + key->cores - 1 - core) / key->cores,
        .output_group = output_group,
        .input_group = depthwise ? 1 : INPUT_GROUP,
        .input_block = depth_first && !wide ? 32 : 16,
        .tap_multiple = depth_first          ? 1
                        : wide && !depthwise ? 2
                                             : 4,
        .depth_first = depth_first,
        .row_length = ethosu_filter_row_length(key),
    };
}

/* The length of `total` cut into pieces of `piece`, each then rounded up to `multiple`. */
static uint64_t padded_length(uint64_t total, uint64_t piece, uint64_t multiple)
{
    return total / piece * ethosu_round_up(piece, multiple) + ethosu_round_up(total % piece, multiple);
}

/* How many weights the stream holds, padding included. */
static uint64_t stored_count(const struct traversal *walk)
{
    const struct ethosu_filter_key *key = walk->key;
    uint64_t rows = key->subkernel_height, columns = key->subkernel_width, last_rows = key->height % rows;
    uint64_t taps = key->height / rows * padded_length(rows * key->width, rows * columns, walk->tap_multiple);
    if (last_rows)
        taps += padded_length(last_rows * key->width, last_rows * columns, walk->tap_multiple);
    return padded_length(walk->outputs, walk->block_depth, walk->output_group) * taps *
           ethosu_round_up(key->inputs, walk->depth_first ? walk->input_block : walk->input_group);
}

/* Takes one output group by one input group, for the `tap`-th position of the current sub-kernel. */
static void place_tile(struct traversal *walk, uint32_t output, uint32_t tap, uint32_t input)
{
    const struct ethosu_filter_key *key = walk->key;
    const int16_t *tile = walk->next;
    uint32_t columns = walk->columns.end - walk->columns.first;
    size_t y = walk->rows.first + tap / columns,
           position = y * key->width + walk->columns.first + tap % columns;

    walk->next += walk->output_group * walk->input_group;
    if (y >= walk->rows.end || input >= key->inputs)
        return;
    size_t inputs = key->inputs - input < walk->input_group ? key->inputs - input : walk->input_group;
    for (uint32_t i = 0; i < walk->output_group && output + i < walk->block.end; i++) {
        size_t channel = walk->core + (size_t)(output + i) * key->cores;
        size_t at = key->kind == ETHOSU_DEPTHWISE
                        ? position * walk->row_length + channel
                        : channel * walk->row_length + position * key->inputs + input;
        memcpy(walk->weights + at, tile + i * walk->input_group, inputs * sizeof *tile);
    }
}

static void place_subkernel(struct traversal *walk)
{
    uint32_t area = (walk->rows.end - walk->rows.first) * (walk->columns.end - walk->columns.first);
    uint32_t taps = ethosu_round_up(area, walk->tap_multiple);
    struct range block = walk->block, inputs = walk->inputs;

    if (walk->depth_first) {
        for (uint32_t output = block.first; output < block.end; output += walk->output_group)
            for (uint32_t tap = 0; tap < taps; tap++)
                for (uint32_t input = 0; input < walk->input_block; input += INPUT_GROUP)
                    place_tile(walk, output, tap, inputs.first + input);
    } else {
        for (uint32_t input = inputs.first; input < inputs.end; input += INPUT_GROUP)
            for (uint32_t output = block.first; output < block.end; output += walk->output_group)
                for (uint32_t tap = 0; tap < taps; tap++)
                    place_tile(walk, output, tap, input);
    }
}

/* Moves to the next piece of 0..total. After the last it returns false, ready to start again. */
static bool next_piece(struct range *range, uint32_t piece, uint32_t total)
{
    if (range->end == total) {
        *range = (struct range){0};
        return false;
    }
    *range = (struct range){range->end, total - range->end < piece ? total : range->end + piece};
    return true;
}

static void place_all(struct traversal *walk)
{
    const struct ethosu_filter_key *key = walk->key;
    while (next_piece(&walk->block, walk->block_depth, walk->outputs))
        while (next_piece(&walk->inputs, walk->input_block, key->inputs))
            while (next_piece(&walk->rows, key->subkernel_height, key->height))
                while (next_piece(&walk->columns, key->subkernel_width, key->width))
                    place_subkernel(walk);
}

static struct ethosu_channel read_record(const uint8_t *record, enum ethosu_rounding rounding)
{
    uint64_t bias = 0;
    uint32_t multiplier = 0;
    for (int i = 0; i < 5; i++)
        bias |= (uint64_t)record[i] << (24 + 8 * i);
    for (int i = 0; i < 4; i++)
        multiplier |= (uint32_t)record[5 + i] << (8 * i);
    struct ethosu_scale scale = {multiplier, record[9] & 63};
    return (struct ethosu_channel){.bias = (int64_t)bias >> 24, .scaler = ethosu_scaler_of(scale, rounding)};
}

static int64_t weight_sum(const struct ethosu_filter_key *key, const int16_t *weights, size_t channel)
{
    size_t row_length = ethosu_filter_row_length(key);
    int64_t sum = 0;
    if (key->kind == ETHOSU_CONVOLUTION)
        for (size_t i = 0; i < row_length; i++)
            sum += weights[channel * row_length + i];
    if (key->kind == ETHOSU_DEPTHWISE)
        for (size_t tap = 0; tap < (size_t)key->height * key->width; tap++)
            sum += weights[tap * row_length + channel];
    return sum;
}

bool ethosu_filter_check(const struct ethosu_filter_key *key, unsigned output_group,
                         struct ethosu_error *error)
{
    if (!has_weights(key))
        return true;
    if ((uint64_t)key->height * key->width * key->inputs > ETHOSU_MAX_ELEMENTS / key->outputs)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "it has more than %d weights", ETHOSU_MAX_ELEMENTS);
    for (uint32_t core = 0; core < active_cores(key); core++) {
        struct traversal walk = traversal_of(key, output_group, core);
        if (stored_count(&walk) > key->weight_sizes[core] * ETHOSU_MAX_WEIGHTS_PER_BYTE)
            return ETHOSU_FAIL(error, ETHOSU_INVALID, "its weight stream is too short for its kernel");
    }
    return true;
}

uint64_t ethosu_filter_row_length(const struct ethosu_filter_key *key)
{
    uint64_t taps = (uint64_t)key->height * key->width;
    return ethosu_round_up(key->kind == ETHOSU_DEPTHWISE ? key->outputs : taps * key->inputs, ETHOSU_LANES);
}

uint64_t ethosu_filter_bytes(const struct ethosu_filter_key *key)
{
    uint64_t bytes = key->outputs * sizeof(struct ethosu_channel);
    uint64_t rows = key->kind == ETHOSU_DEPTHWISE ? (uint64_t)key->height * key->width
                                                  : ethosu_round_up(key->outputs, ETHOSU_ROWS);
    return has_weights(key) ? bytes + rows * ethosu_filter_row_length(key) * sizeof(int16_t) : bytes;
}

uint64_t ethosu_filter_work_bytes(const struct ethosu_filter_key *key, unsigned output_group)
{
    uint64_t most = 0;
    for (uint32_t core = 0; has_weights(key) && core < active_cores(key); core++) {
        struct traversal walk = traversal_of(key, output_group, core);
        uint64_t count = stored_count(&walk);
        most = count > most ? count : most;
    }
    return sizeof(struct ethosu_slice_memory) + most * sizeof(int16_t);
}

bool ethosu_filter_unpack(const struct ethosu_filter_key *key, unsigned output_group,
                          const uint8_t *constants, void *unpacked, void *work, struct ethosu_error *error)
{
    struct ethosu_channel *channels = unpacked;
    int16_t *weights = (int16_t *)(channels + key->outputs);
    struct ethosu_slice_memory *slice_memory = work;
    int16_t *stored = (int16_t *)(slice_memory + 1);

    memset(unpacked, 0, ethosu_filter_bytes(key));
    for (uint32_t core = 0; has_weights(key) && core < active_cores(key); core++) {
        struct traversal walk = traversal_of(key, output_group, core);
        if (!ethosu_weights_expand(constants + key->weights[core], key->weight_sizes[core], stored,
                                   stored_count(&walk), slice_memory, error))
            return false;
        walk.next = stored;
        walk.weights = weights;
        place_all(&walk);
    }
    for (uint32_t core = 0; core < active_cores(key); core++) {
        uint64_t record = key->scales[core];
        for (uint32_t i = core; i < key->outputs; i += key->cores, record += ETHOSU_SCALE_RECORD) {
            channels[i].scaler = ethosu_scaler_of(key->scale, key->rounding);
            if (key->per_channel)
                channels[i] = read_record(constants + record, key->rounding);
            channels[i].bias -= key->staged_zero * weight_sum(key, weights, i);
        }
    }
    return true;
}
