/* Reading and writing feature maps, with requantisation and activation. The decoder has checked every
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

static uint16_t read16(const uint8_t *bytes)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return le16toh(value);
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
            values[i] = (read16(bytes + 2 * i) ^ sign) - sign;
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
    else
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + 4 * i, &(uint32_t){htole32((uint32_t)values[i])}, 4);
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
    for (uint32_t y = 0; y < map->height; y++)
        ethosu_load_row(task, map, y, values + (size_t)y * map->width * map->depth);
}

static int32_t look_up(const struct ethosu_task *task, size_t index)
{
    const struct ethosu_operation *operation = task->operation;
    const uint8_t *table = task->regions[ETHOSU_SHRAM] + operation->activation.table_offset;

    if (operation->activation.table_bits == 8) {
        int32_t entry;
        read_run(&operation->output, table + index * operation->output.element_size, 1, &entry);
        return entry;
    }
    const uint8_t *pair = table + 4 * (index >> 7);
    int32_t base = (int16_t)read16(pair), slope = (int16_t)read16(pair + 2);
    return base + ((slope * (int32_t)(index & 127) + 64) >> 7);
}

void ethosu_store_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t *values)
{
    const struct ethosu_map *map = &task->operation->output;
    const struct ethosu_activation *activation = &task->operation->activation;
    int64_t zero = activation->zero_point, low = activation->low - zero, high = activation->high - zero;
    uint8_t *pixel = pixel_address(task, map, y, x);
    size_t depth = map->depth;

    for (size_t i = 0; i < depth; i++)
        values[i] = ethosu_clamp(values[i], low, high) + zero;
    if (activation->table_bits)
        for (size_t i = 0; i < depth; i++)
            values[i] = look_up(task, values[i] - activation->range_low);
    for (uint32_t channel = 0; channel < depth; channel += run_length(map, channel))
        write_run(map, pixel + run_offset(map, channel), run_length(map, channel), values + channel);
}

static int64_t scale_channel(int64_t sum, const struct ethosu_channel *channel)
{
    return ethosu_apply_scaler(sum + channel->bias, &channel->scaler);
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

void ethosu_scale_and_store_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t *values)
{
    const struct ethosu_operation *operation = task->operation;

    if (task->channels && operation->output.element_size == 1 && !operation->activation.table_bits) {
        scale_to_bytes(task, pixel_address(task, &operation->output, y, x), values);
        return;
    }
    for (size_t i = 0; i < operation->output.depth; i++)
        values[i] = task->channels ? scale_channel(values[i], &task->channels[i])
                                   : ethosu_rescale(values[i], operation->scale, operation->rounding);
    ethosu_store_pixel(task, y, x, values);
}
