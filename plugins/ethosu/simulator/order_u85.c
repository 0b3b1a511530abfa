/* The order of weights on a U85. Its decoders take turns at four output channels each. The standard format
 * has a stream for each decoder; the fast one has a single stream, in which their shares alternate. */
#include "order.h"

enum { TURN = 4, DEPTHWISE_TAPS = 10 };

/* One decoder's pass over its weights. */
struct traversal {
    const struct ethosu_filter_key *key;
    uint32_t decoder, channels; /* how many of an output group are its own */
    uint32_t input_group, input_run, tap_multiple, gap;
    uint32_t stride_y, stride_x;
    size_t share, at; /* of the fast format, the weights in one turn; and how many have been passed */
    const int16_t *stored;
    int16_t *weights;
    size_t row_length;
    struct ethosu_piece block, rows, columns; /* where the walk is */
};

static struct traversal traversal_of(const struct ethosu_filter_key *key)
{
    const struct ethosu_encoding *encoding = &key->encoding;
    struct traversal walk = {.key = key,
                             .channels = encoding->output_group / encoding->cores,
                             .input_group = encoding->input_block,
                             .input_run = encoding->sparse ? 16 : 8,
                             .tap_multiple = 1,
                             .stride_y = key->stride_y,
                             .stride_x = key->stride_x,
                             .row_length = ethosu_filter_row_length(key)};

    if (key->kind == ETHOSU_DEPTHWISE) {
        walk.input_group = walk.input_run = 1;
        walk.tap_multiple = DEPTHWISE_TAPS;
        walk.gap = encoding->depthwise_gap;
    } else if (encoding->kernel_first) {
        bool wide = key->input_size == 2;
        walk.input_group = wide && !encoding->sparse ? 8 : 16;
        walk.tap_multiple = wide || encoding->sparse ? 10 : 5;
    } else {
        walk.stride_y = walk.stride_x = 1;
    }
    walk.share = (size_t)walk.channels * walk.input_group * walk.tap_multiple;
    return walk;
}

static uint64_t stored_count(const struct ethosu_filter_key *key, uint32_t stream)
{
    const struct ethosu_encoding *encoding = &key->encoding;
    struct traversal walk = traversal_of(key);
    uint32_t streams = encoding->fast ? 1 : encoding->cores;
    uint64_t taps = ethosu_padded_taps(key, walk.tap_multiple);

    if (stream >= streams || stream * TURN >= key->outputs)
        return 0;
    return ethosu_padded_length(key->outputs, encoding->block_depth, encoding->output_group) / streams *
           (taps + taps / DEPTHWISE_TAPS * walk.gap) * ethosu_round_up(key->inputs, walk.input_group);
}

static const int16_t *next_weights(const struct traversal *walk)
{
    const struct ethosu_encoding *encoding = &walk->key->encoding;
    if (!encoding->fast)
        return walk->stored + walk->at;
    return walk->stored + (walk->at / walk->share * encoding->cores + walk->decoder) * walk->share +
           walk->at % walk->share;
}

static void skip_taps(struct traversal *walk, size_t taps)
{
    walk->at += taps * walk->channels * walk->input_group;
}

/* Takes this decoder's part of one output group by one input group. */
static void place_tap(struct traversal *walk, uint32_t output, size_t tap, uint32_t first_input)
{
    const struct ethosu_filter_key *key = walk->key;
    const int16_t *next = next_weights(walk);
    uint32_t run = walk->input_run;

    for (uint32_t input = first_input; input < first_input + walk->input_group && input < key->inputs;
         input += run) {
        size_t count = key->inputs - input < run ? key->inputs - input : run;
        for (uint32_t i = 0; i < walk->channels; i++, next += run) {
            size_t channel = output + (i / TURN * key->encoding.cores + walk->decoder) * TURN + i % TURN;
            if (channel < walk->block.end)
                memcpy(walk->weights + ethosu_weight_index(key, walk->row_length, channel, tap, input), next,
                       count * sizeof *next);
        }
    }
    skip_taps(walk, 1);
}

/* Taps that lie a stride apart come together. Their rows run to the right and to the left in turn. */
static void place_taps(struct traversal *walk, uint32_t output, uint32_t input)
{
    uint32_t height = walk->rows.end - walk->rows.first, width = walk->columns.end - walk->columns.first,
             taps = 0;

    for (uint32_t phase = 0; phase < walk->stride_y * walk->stride_x; phase++) {
        uint32_t top = phase / walk->stride_x, left = phase % walk->stride_x;
        uint32_t columns = (width + walk->stride_x - 1 - left) / walk->stride_x;
        for (uint32_t y = top, row = 0; y < height; y += walk->stride_y, row++) {
            for (uint32_t i = 0; i < columns; i++) {
                uint32_t x = left + (row % 2 ? columns - 1 - i : i) * walk->stride_x;
                place_tap(walk, output,
                          (size_t)(walk->rows.first + y) * walk->key->width + walk->columns.first + x, input);
                if (++taps % walk->tap_multiple == 0)
                    skip_taps(walk, walk->gap);
            }
        }
    }
    if (taps % walk->tap_multiple)
        skip_taps(walk, walk->tap_multiple - taps % walk->tap_multiple + walk->gap);
}

static void place_input_block(struct traversal *walk, uint32_t first)
{
    const struct ethosu_filter_key *key = walk->key;
    uint32_t end = first + key->encoding.input_block;

    while (ethosu_next_piece(&walk->columns, key->subkernel_width, key->width))
        while (ethosu_next_piece(&walk->rows, key->subkernel_height, key->height))
            for (uint32_t input = first; input < end && input < key->inputs; input += walk->input_group)
                for (uint32_t output = walk->block.first; output < walk->block.end;
                     output += key->encoding.output_group)
                    place_taps(walk, output, input);
}

/* Every other output block takes the input blocks backwards. */
static void place_decoder(struct traversal *walk)
{
    const struct ethosu_filter_key *key = walk->key;
    uint32_t length = key->encoding.input_block, count = (key->inputs + length - 1) / length;

    for (bool backwards = false; ethosu_next_piece(&walk->block, key->encoding.block_depth, key->outputs);
         backwards = !backwards)
        for (uint32_t i = 0; i < count; i++)
            place_input_block(walk, (backwards ? count - 1 - i : i) * length);
}

static void place(const struct ethosu_filter_key *key, uint32_t stream, const int16_t *stored,
                  int16_t *weights)
{
    struct traversal walk = traversal_of(key);

    walk.stored = stored;
    walk.weights = weights;
    for (walk.decoder = stream; walk.decoder < (key->encoding.fast ? key->encoding.cores : stream + 1);
         walk.decoder++) {
        walk.at = 0;
        place_decoder(&walk);
    }
}

const struct ethosu_order ethosu_u85_order = {stored_count, place};
