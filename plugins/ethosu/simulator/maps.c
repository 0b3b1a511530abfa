/* Reading and writing feature maps and accumulators, with requantisation. The decoder has checked every
 * address. */
#include "internal.h"

#include <endian.h>
#include <string.h>

static uint8_t *pixel_address(const struct ethosu_task *task, const struct ethosu_map *map, uint32_t y,
                              uint32_t x)
{
    bool right = x >= map->width0, below = y >= map->heights[right];
    int64_t column = right ? x - map->width0 : x, row = below ? y - map->heights[right] : y;
    int64_t stride_x = map->bricks ? ETHOSU_BRICK * map->element_size : map->stride_x;
    return task->regions[map->region] +
           (map->bases[right + 2 * below] + row * map->stride_y + column * stride_x);
}

/* How many channels from `channel` on lie side by side. */
static uint32_t run_length(const struct ethosu_map *map, uint32_t channel)
{
    uint32_t left = map->depth - channel;
    return map->bricks && left > ETHOSU_BRICK ? ETHOSU_BRICK : left;
}

static int64_t run_offset(const struct ethosu_map *map, uint32_t channel)
{
    return (int64_t)(channel / ETHOSU_BRICK) * map->stride_brick;
}

static inline void read_run(const struct ethosu_map *map, const uint8_t *restrict bytes, size_t count,
                            int32_t *restrict values)
{
    int32_t sign = map->is_signed ? (map->element_size == 1 ? 0x80 : 0x8000) : 0;

    if (map->element_size == 1)
        for (size_t i = 0; i < count; i++)
            values[i] = (bytes[i] ^ sign) - sign;
    else if (map->element_size == 2)
        for (size_t i = 0; i < count; i++)
            values[i] = (ethosu_read16(bytes + 2 * i) ^ sign) - sign;
    else
        for (size_t i = 0; i < count; i++)
            values[i] = (int32_t)ethosu_read32(bytes + 4 * i);
}

static void write_run(const struct ethosu_map *map, uint8_t *restrict bytes, size_t count,
                      const int64_t *restrict values)
{
    if (map->element_size == 1)
        for (size_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)values[i];
    else if (map->element_size == 2)
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + 2 * i, &(uint16_t){htole16((uint16_t)values[i])}, 2);
    else if (map->element_size == 4)
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + 4 * i, &(uint32_t){htole32((uint32_t)values[i])}, 4);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + 8 * i, &(uint64_t){htole64((uint64_t)values[i])}, 8);
}

void ethosu_load_row(const struct ethosu_task *task, const struct ethosu_map *map, uint32_t y, int32_t *row)
{
    for (uint32_t x = 0; x < map->width; x++, row += map->depth) {
        const uint8_t *pixel = pixel_address(task, map, y, x);
        for (uint32_t channel = 0; channel < map->depth; channel += run_length(map, channel))
            read_run(map, pixel + run_offset(map, channel), run_length(map, channel), row + channel);
    }
}

void ethosu_load_map(const struct ethosu_task *task, const struct ethosu_map *map, int32_t *values)
{
    if (map->is_scalar)
        values[0] = map->scalar;
    else
        for (uint32_t y = 0; y < map->height; y++)
            ethosu_load_row(task, map, y, values + (size_t)y * map->width * map->depth);
}

static int64_t element_offset(const struct ethosu_map *map, uint32_t channel)
{
    if (map->bricks)
        return run_offset(map, channel) + channel % ETHOSU_BRICK * map->element_size;
    return (int64_t)channel * map->element_size;
}

static int64_t *accumulators_at(const struct ethosu_task *task, size_t y, size_t x)
{
    const struct ethosu_map *output = &task->operation->output;
    return (int64_t *)task->regions[ETHOSU_ACCUMULATORS] + (y * output->width + x) * output->depth;
}

/* The accumulators have at most 48 bits, so they drop the top of a 64-bit element. */
static int64_t read_accumulator(const struct ethosu_map *map, const uint8_t *bytes)
{
    int32_t value;
    if (map->element_size == 8)
        return ethosu_read32(bytes) + (int16_t)ethosu_read16(bytes + 4) * (INT64_C(1) << 32);
    read_run(map, bytes, 1, &value);
    return value;
}

void ethosu_load_accumulators(const struct ethosu_task *task)
{
    const struct ethosu_map *map = &task->operation->second;
    int64_t *next = accumulators_at(task, 0, 0);

    for (uint32_t y = 0; y < map->height; y++) {
        for (uint32_t x = 0; x < map->width; x++) {
            const uint8_t *pixel = pixel_address(task, map, y, x);
            for (uint32_t channel = 0; channel < map->depth; channel++)
                *next++ = read_accumulator(map, pixel + element_offset(map, channel)) - map->zero_point;
        }
    }
}

void ethosu_start_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t initial,
                        int64_t *values)
{
    size_t depth = task->operation->output.depth;

    if (task->operation->start != ETHOSU_START_AFRESH)
        memcpy(values, accumulators_at(task, y, x), depth * sizeof *values);
    else
        for (size_t i = 0; i < depth; i++)
            values[i] = initial;
}

/* The bias of such a step holds only what undoes the input's zero point. */
static void keep_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, const int64_t *values)
{
    int64_t *kept = accumulators_at(task, y, x);
    for (size_t i = 0; i < task->operation->output.depth; i++)
        kept[i] =
            (int64_t)((uint64_t)(values[i] + (task->channels ? task->channels[i].bias : 0)) << 16) >> 16;
}

static int64_t scale_channel(int64_t sum, const struct ethosu_channel *channel)
{
    return ethosu_apply_scaler(sum + channel->bias, &channel->scaler);
}

/* For a product that exceeds 64 bits, such as that of a 48-bit accumulator and a 31-bit multiplier. */
static int64_t scale_wide(int64_t value, const struct ethosu_scaler *scaler)
{
    enum { LOW_BITS = 24 };
    uint64_t multiplier = scaler->scale.multiplier;

    if (scaler->scale.shift < LOW_BITS)
        return ethosu_apply_scaler(value, scaler);
    uint64_t low = (value & ((1 << LOW_BITS) - 1)) * multiplier + scaler->nudges[value < 0];
    return (int64_t)((value >> LOW_BITS) * multiplier + (low >> LOW_BITS)) >>
           (scaler->scale.shift - LOW_BITS);
}

/* The common case, of 8-bit outputs without a look-up table, in one pass. */
static void scale_to_bytes(const struct ethosu_task *task, uint8_t *pixel, const int64_t *sums)
{
    const struct ethosu_map *map = &task->operation->output;
    const struct ethosu_activation *activation = &task->operation->activation;
    const struct ethosu_channel *channels = task->channels;
    int64_t zero = activation->zero_point, low = activation->low - zero, high = activation->high - zero;

    for (size_t first = 0, count; first < map->depth; first += count) {
        uint8_t *bytes = pixel + run_offset(map, first);
        count = run_length(map, first);
        for (size_t i = 0; i < count; i++)
            bytes[i] =
                (uint8_t)(ethosu_clamp(scale_channel(sums[first + i], &channels[first + i]), low, high) +
                          zero);
    }
}

void ethosu_finish_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t *values)
{
    const struct ethosu_operation *operation = task->operation;
    const struct ethosu_map *map = &operation->output;

    if (operation->keeps) {
        keep_pixel(task, y, x, values);
        return;
    }
    uint8_t *pixel = pixel_address(task, map, y, x);
    if (task->channels && map->element_size == 1 && !operation->activation.function) {
        scale_to_bytes(task, pixel, values);
        return;
    }
    struct ethosu_scaler scaler = ethosu_scaler_of(operation->scale);
    for (size_t i = 0; i < map->depth; i++)
        values[i] =
            task->channels ? scale_channel(values[i], &task->channels[i]) : scale_wide(values[i], &scaler);
    ethosu_activate(task, values);
    for (uint32_t channel = 0; channel < map->depth; channel += run_length(map, channel))
        write_run(map, pixel + run_offset(map, channel), run_length(map, channel), values + channel);
}

void ethosu_arrange_output(const struct ethosu_task *task)
{
    const struct ethosu_arrangement *arrangement = &task->operation->arrangement;
    const struct ethosu_map *from = &task->operation->output, *to = &arrangement->map;
    const int64_t sizes[] = {from->height, from->width, from->depth},
                  strides[] = {from->stride_y, from->stride_x, from->element_size};
    const uint8_t *origin = task->regions[from->region];
    int64_t steps[3];

    for (int i = 0; i < 3; i++) {
        int axis = arrangement->axes[i];
        steps[i] = arrangement->reversed[axis] ? -strides[axis] : strides[axis];
        origin += arrangement->reversed[axis] ? (sizes[axis] - 1) * strides[axis] : 0;
    }
    for (uint32_t y = 0; y < to->height; y++) {
        for (uint32_t x = 0; x < to->width; x++) {
            uint8_t *pixel = pixel_address(task, to, y, x);
            for (uint32_t channel = 0; channel < to->depth; channel++)
                memcpy(pixel + element_offset(to, channel),
                       origin + (y * steps[0] + x * steps[1] + channel * steps[2]), to->element_size);
        }
    }
}
