#include "internal.h"

/* An arg-max holds the position of its maximum above the 16 bits of the value, and the scale parts them. */
static int64_t arg_max(const struct ethosu_map *input, int64_t held, int64_t value, int64_t position,
                       bool is_first)
{
    int64_t best = input->is_signed ? (int16_t)held : (uint16_t)held;
    return is_first || value > best ? position << 16 | (uint16_t)value : held;
}

/* `pixel` is NULL for a zero that upscaling inserted. */
static void accumulate(const struct ethosu_operation *operation, const int32_t *pixel, uint32_t position,
                       bool is_first, int64_t *values)
{
    for (size_t i = 0; i < operation->input.depth; i++) {
        int64_t value = pixel ? (int64_t)pixel[i] - operation->input.zero_point : 0;
        switch (operation->kind) {
        case ETHOSU_MAX_POOL: values[i] = value > values[i] ? value : values[i]; break;
        case ETHOSU_MIN_POOL: values[i] = value < values[i] ? value : values[i]; break;
        case ETHOSU_REDUCE_SUM: values[0] += value; break;
        case ETHOSU_ARG_MAX_X:
        case ETHOSU_ARG_MAX_Y:
            values[i] = arg_max(&operation->input, values[i], value, position, is_first);
            break;
        default: values[i] += value; break;
        }
    }
}

/* Returns how many of the window's positions are not padding. A null pooling has no window. */
static int64_t gather(const struct ethosu_operation *operation, const struct ethosu_inputs *space, uint32_t y,
                      uint32_t x)
{
    const struct ethosu_map *input = &operation->input;
    int64_t count = 0;

    for (uint32_t tap_y = 0; tap_y < operation->y.taps; tap_y++) {
        int64_t row = ethosu_tap_position(&operation->y, operation->upscale, y, tap_y);
        for (uint32_t tap_x = 0; row != ETHOSU_PADDING && tap_x < operation->x.taps; tap_x++) {
            int64_t column = ethosu_tap_position(&operation->x, operation->upscale, x, tap_x);
            if (column == ETHOSU_PADDING)
                continue;
            bool stored = row >= 0 && column >= 0;
            accumulate(operation, stored ? space->first + (row * input->width + column) * input->depth : NULL,
                       operation->kind == ETHOSU_ARG_MAX_Y ? tap_y : tap_x, count == 0, space->values);
            count++;
        }
    }
    return count;
}

void ethosu_pool_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                       uint32_t x)
{
    const struct ethosu_operation *operation = task->operation;
    enum ethosu_kind kind = operation->kind;
    int64_t *values = space->values;

    ethosu_start_pixel(task, y, x,
                       kind == ETHOSU_MAX_POOL   ? INT32_MIN
                       : kind == ETHOSU_MIN_POOL ? INT32_MAX
                                                 : 0,
                       values);
    int64_t count = gather(operation, space, y, x);
    if (operation->divides && count)
        for (size_t i = 0; i < operation->output.depth; i++)
            values[i] = (values[i] + (values[i] < 0 ? -count : count) / 2) / count;
}
