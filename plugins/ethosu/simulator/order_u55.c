/* The order of weights on a U55 or U65. */
#include "order.h"

enum { INPUT_GROUP = 8 };

/* One core's pass over its stream. Its channel `i` is the operation's `core + i * cores`. */
struct traversal {
    const struct ethosu_filter_key *key;
    uint32_t core, outputs, block_depth;
    uint32_t output_group, input_group, input_block, tap_multiple;
    bool depth_first;
    const int16_t *next;
    int16_t *weights;
    size_t row_length;
    struct ethosu_piece block, inputs, rows, columns; /* where the walk is */
};

static struct traversal traversal_of(const struct ethosu_filter_key *key, uint32_t core)
{
    bool depthwise = key->kind == ETHOSU_DEPTHWISE, wide = key->input_size == 2;
    bool depth_first = !depthwise && !key->encoding.kernel_first;
    return (struct traversal){
        .key = key,
        .core = core,
        .outputs = (key->outputs + key->encoding.cores - 1 - core) / key->encoding.cores,
        .block_depth = (key->encoding.block_depth + key->encoding.cores - 1 - core) / key->encoding.cores,
        .output_group = key->encoding.output_group,
        .input_group = depthwise ? 1 : INPUT_GROUP,
        .input_block = key->encoding.input_block,
        .tap_multiple = depth_first          ? 1
                        : wide && !depthwise ? 2
                                             : 4,
        .depth_first = depth_first,
        .row_length = ethosu_filter_row_length(key),
    };
}

static uint64_t stored_count(const struct ethosu_filter_key *key, uint32_t core)
{
    if (core >= key->encoding.cores)
        return 0;
    struct traversal walk = traversal_of(key, core);
    return ethosu_padded_length(walk.outputs, walk.block_depth, walk.output_group) *
           ethosu_padded_taps(key, walk.tap_multiple) *
           ethosu_round_up(key->inputs, walk.depth_first ? walk.input_block : walk.input_group);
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
        size_t channel = walk->core + (size_t)(output + i) * key->encoding.cores;
        size_t at = ethosu_weight_index(key, walk->row_length, channel, position, input);
        memcpy(walk->weights + at, tile + i * walk->input_group, inputs * sizeof *tile);
    }
}

static void place_subkernel(struct traversal *walk)
{
    uint32_t area = (walk->rows.end - walk->rows.first) * (walk->columns.end - walk->columns.first);
    uint32_t taps = ethosu_round_up(area, walk->tap_multiple);
    struct ethosu_piece block = walk->block, inputs = walk->inputs;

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

static void place(const struct ethosu_filter_key *key, uint32_t core, const int16_t *stored, int16_t *weights)
{
    struct traversal walk = traversal_of(key, core);

    walk.next = stored;
    walk.weights = weights;
    while (ethosu_next_piece(&walk.block, walk.block_depth, walk.outputs))
        while (ethosu_next_piece(&walk.inputs, walk.input_block, key->inputs))
            while (ethosu_next_piece(&walk.rows, key->subkernel_height, key->height))
                while (ethosu_next_piece(&walk.columns, key->subkernel_width, key->width))
                    place_subkernel(&walk);
}

const struct ethosu_order ethosu_u55_order = {stored_count, place};
