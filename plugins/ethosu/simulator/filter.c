/* Unpacks an operation's weights, and reads each channel's bias and scale. */
#include "order.h"
#include "weights.h"

#include <string.h>
#include <sys/param.h>

static bool has_weights(const struct ethosu_filter_key *key)
{
    return key->kind == ETHOSU_CONVOLUTION || key->kind == ETHOSU_DEPTHWISE;
}

static const struct ethosu_order *order_of(const struct ethosu_filter_key *key)
{
    return key->encoding.product == ETHOSU_U85 ? &ethosu_u85_order : &ethosu_u55_order;
}

static uint64_t stored_count(const struct ethosu_filter_key *key, uint32_t stream)
{
    return has_weights(key) ? order_of(key)->stored_count(key, stream) : 0;
}

/* A record is a signed bias, a multiplier and a shift, each of whole bytes. */
static struct ethosu_channel read_record(const uint8_t *record, const struct ethosu_filter_key *key)
{
    static const struct {
        uint8_t bias_bytes, multiplier_bytes;
        uint32_t multiplier_mask;
    } formats[] = {[ETHOSU_BIAS_40] = {5, 4, UINT32_MAX},
                   [ETHOSU_BIAS_32] = {4, 4, INT32_MAX},
                   [ETHOSU_BIAS_48] = {6, 2, INT16_MAX}};
    int format = key->encoding.records, bias_bytes = formats[format].bias_bytes;
    struct ethosu_scale scale = key->scale;
    int64_t bias = (int8_t)record[bias_bytes - 1];

    for (int i = bias_bytes - 2; i >= 0; i--)
        bias = bias * 256 + record[i];
    scale.multiplier = ethosu_read32(record + bias_bytes) & formats[format].multiplier_mask;
    scale.shift = record[bias_bytes + formats[format].multiplier_bytes] & 63;
    return (struct ethosu_channel){.bias = bias, .scaler = ethosu_scaler_of(scale)};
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

bool ethosu_filter_check(const struct ethosu_filter_key *key, struct ethosu_error *error)
{
    if ((uint64_t)key->height * key->width * key->inputs > ETHOSU_MAX_ELEMENTS / key->outputs)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "it has more than %d weights", ETHOSU_MAX_ELEMENTS);
    for (uint32_t stream = 0; stream < ETHOSU_MAX_STREAMS; stream++)
        if (stored_count(key, stream) > key->weight_sizes[stream] * ETHOSU_MAX_WEIGHTS_PER_BYTE)
            return ETHOSU_FAIL(error, ETHOSU_INVALID, "its weight stream is too short for its kernel");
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

uint64_t ethosu_filter_work_bytes(const struct ethosu_filter_key *key)
{
    uint64_t most = 0;
    for (uint32_t stream = 0; stream < ETHOSU_MAX_STREAMS; stream++)
        most = MAX(most, stored_count(key, stream));
    return sizeof(struct ethosu_slice_memory) + most * sizeof(int16_t);
}

uint64_t ethosu_filter_unpack_cost(const struct ethosu_filter_key *key)
{
    uint64_t cost = 0;
    for (uint32_t stream = 0; stream < ETHOSU_MAX_STREAMS; stream++)
        cost += key->weight_sizes[stream] + stored_count(key, stream);
    return cost;
}

bool ethosu_filter_unpack(const struct ethosu_filter_key *key, const uint8_t *constants, void *unpacked,
                          void *work, struct ethosu_error *error)
{
    struct ethosu_channel *channels = unpacked;
    int16_t *weights = (int16_t *)(channels + key->outputs);
    struct ethosu_slice_memory *slice_memory = work;
    int16_t *stored = (int16_t *)(slice_memory + 1);

    memset(unpacked, 0, ethosu_filter_bytes(key));
    for (uint32_t stream = 0; stream < ETHOSU_MAX_STREAMS; stream++) {
        size_t count = stored_count(key, stream), size = key->weight_sizes[stream];
        if (!count)
            continue;
        const uint8_t *bytes = constants + key->weights[stream];
        if (key->encoding.fast ? !ethosu_weights_expand_fast(bytes, size, stored, count, error)
                               : !ethosu_weights_expand(bytes, size, stored, count, slice_memory, error))
            return false;
        order_of(key)->place(key, stream, stored, weights);
    }
    for (size_t i = 0; i < key->outputs; i++) {
        channels[i].scaler = ethosu_scaler_of(key->scale);
        if (key->per_channel)
            channels[i] = read_record(constants + key->scales[i % key->scale_tables] +
                                          i / key->scale_tables * ETHOSU_SCALE_RECORD,
                                      key);
        channels[i].bias -= key->staged_zero * weight_sum(key, weights, i);
    }
    return true;
}
