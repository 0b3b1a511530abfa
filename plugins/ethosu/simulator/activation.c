/* What happens to scaled results before they are stored. */
#include "internal.h"

#include <math.h>

static double sigmoid_at(double knot)
{
    return 65536 / (1 + exp(-knot / 24));
}

/* These are TensorFlow Lite's knots: each is raised by half the error of interpolating around it. */
void ethosu_fill_sigmoid(uint16_t knots[256])
{
    for (int i = 0; i < 255; i++)
        knots[i] = (uint16_t)lround(1.5 * sigmoid_at(i) - (sigmoid_at(i - 0.5) + sigmoid_at(i + 0.5)) / 4);
    knots[255] = UINT16_MAX;
}

/* From a table of bases and slopes. The index has `bits` bits of fraction, and so has the result. */
static int32_t interpolate(const uint8_t *table, uint32_t index, int bits)
{
    const uint8_t *pair = table + 4 * (size_t)(index >> bits);
    return (int16_t)ethosu_read16(pair) * (1 << bits) +
           (int16_t)ethosu_read16(pair + 2) * (int32_t)(index & ((1U << bits) - 1));
}

/* The same from the knots, which cover the upper half of the curve. */
static int32_t interpolate_knots(const uint16_t *knots, int32_t position, int bits)
{
    int32_t magnitude = position < 0 ? -position : position, piece = magnitude >> bits;
    int32_t slope = piece < 255 ? knots[piece + 1] - knots[piece] : 0;
    int32_t value = ((knots[piece] - 0x8000) << bits) + slope * (magnitude - (piece << bits));
    return position < 0 ? -value : value;
}

/* The value is 12,288 times the real one. Both functions follow one curve, since tanh x = 2 sigmoid(2x) - 1.
 */
static int32_t tanh_or_sigmoid(const struct ethosu_task *task, const uint8_t *table, int64_t value)
{
    const struct ethosu_activation *activation = &task->operation->activation;
    int bits = activation->function == ETHOSU_TANH ? 8 : 9;
    int32_t middle = 256 << bits, position = (int32_t)ethosu_clamp(value, 1 - middle, middle - 1);
    int32_t curve = activation->built_in ? interpolate_knots(task->sigmoid, position, bits)
                                         : interpolate(table, position + middle, bits);

    curve -= position < 0; /* so that ties round away from the middle */
    if (activation->function == ETHOSU_TANH)
        return (curve + 128) >> 8;
    return (int32_t)ethosu_clamp((curve + (1 << 24) + 512) >> 10, 1, INT16_MAX);
}

static int32_t look_up(const struct ethosu_operation *operation, const uint8_t *table, uint32_t index)
{
    if (operation->activation.function == ETHOSU_INTERPOLATED)
        return (interpolate(table, index, 7) + 64) >> 7;
    if (operation->activation.function == ETHOSU_INTERPOLATED_WIDE)
        return interpolate(table, index, 7);
    /* The entry is stored as it is, so its sign does not matter. */
    switch (operation->output.element_size) {
    case 1: return table[index];
    case 2: return ethosu_read16(table + 2 * (size_t)index);
    default: return (int32_t)ethosu_read32(table + 4 * (size_t)index);
    }
}

void ethosu_activate(const struct ethosu_task *task, int64_t *values)
{
    const struct ethosu_activation *activation = &task->operation->activation;
    const uint8_t *table = task->regions[ETHOSU_SHRAM] + activation->table_offset;
    int64_t zero = activation->zero_point, low = activation->low - zero, high = activation->high - zero;
    size_t depth = task->operation->output.depth;

    if (activation->function >= ETHOSU_TANH)
        for (size_t i = 0; i < depth; i++)
            values[i] = tanh_or_sigmoid(task, table, values[i]);
    for (size_t i = 0; i < depth; i++)
        values[i] = ethosu_clamp(values[i], low, high) + zero;
    if (activation->function && activation->function < ETHOSU_TANH)
        for (size_t i = 0; i < depth; i++)
            values[i] = look_up(task->operation, table, (uint32_t)(values[i] - activation->range_low));
}
