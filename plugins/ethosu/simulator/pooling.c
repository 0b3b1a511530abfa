#include "internal.h"

/* `pixel` is NULL for a zero that upscaling inserted. */
static void accumulate(const struct ethosu_operation *operation, const int32_t *pixel, int64_t *values)
{
    bool is_max = operation->kind == ETHOSU_MAX_POOL;
    int64_t zero = operation->input.zero_point;

    for (size_t i = 0; i < operation->input.depth; i++) {
        int64_t value = pixel ? pixel[i] - zero : 0;
        values[i] = !is_max ? values[i] + value : value > values[i] ? value : values[i];
    }
}

/* Returns how many of the window's positions are not padding. */
static int64_t gather(const struct ethosu_operation *operation, const struct ethosu_inputs *space, uint32_t y,
                      uint32_t x)
{
    const struct ethosu_map *input = &operation->input;
    int64_t count = 0;

    for (size_t i = 0; i < input->depth; i++)
        space->values[i] = operation->kind == ETHOSU_MAX_POOL ? INT64_MIN : 0;
    for (uint32_t tap_y = 0; tap_y < operation->y.taps; tap_y++) {
        int64_t row = ethosu_tap_position(&operation->y, operation->upscale, y, tap_y);
        for (uint32_t tap_x = 0; row != ETHOSU_PADDING && tap_x < operation->x.taps; tap_x++) {
            int64_t column = ethosu_tap_position(&operation->x, operation->upscale, x, tap_x);
            if (column == ETHOSU_PADDING)
                continue;
            bool stored = row >= 0 && column >= 0;
            accumulate(operation, stored ? space->first + (row * input->width + column) * input->depth : NULL,
                       space->values);
            count++;
        }
    }
    return count;
}

void ethosu_pool_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                       uint32_t x)
{
    const struct ethosu_operation *operation = task->operation;
    int64_t count = gather(operation, space, y, x), *values = space->values;
    bool divides = operation->kind == ETHOSU_AVERAGE_POOL && ethosu_operation_is_padded(operation);

    if (operation->kind == ETHOSU_REDUCE_SUM)
        for (size_t i = 1; i < operation->input.depth; i++)
            values[0] += values[i];
    if (divides && count)
        for (size_t i = 0; i < operation->input.depth; i++)
            values[i] = (values[i] + (values[i] < 0 ? -count : count) / 2) / count;
    if (divides || operation->kind == ETHOSU_MAX_POOL)
        ethosu_store_pixel(task, y, x, values);
    else
        ethosu_scale_and_store_pixel(task, y, x, values);
}
