#include "internal.h"

struct workspace {
    int32_t *input;
    int64_t *values;
};

static uint64_t lay_out(const struct ethosu_operation *operation, uint8_t *memory, struct workspace *space)
{
    struct ethosu_carver carver = {.base = memory};
    space->input = ethosu_carve(&carver, ethosu_map_elements(&operation->input), sizeof(int32_t));
    space->values = ethosu_carve(&carver, operation->input.depth, sizeof(int64_t));
    return carver.used;
}

uint64_t ethosu_pooling_work_bytes(const struct ethosu_operation *operation)
{
    struct workspace space;
    return lay_out(operation, NULL, &space);
}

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
static int64_t gather(const struct ethosu_operation *operation, const struct workspace *space, uint32_t y,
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
            accumulate(operation, stored ? space->input + (row * input->width + column) * input->depth : NULL,
                       space->values);
            count++;
        }
    }
    return count;
}

static void pool_pixel(const struct ethosu_task *task, const struct workspace *space, uint32_t y, uint32_t x)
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

bool ethosu_run_pooling(struct ethosu_task *task)
{
    const struct ethosu_operation *operation = task->operation;
    struct workspace space;

    lay_out(operation, task->work, &space);
    ethosu_load_map(task, &operation->input, space.input);
    for (uint32_t y = 0; y < operation->output.height; y++) {
        for (uint32_t x = 0; x < operation->output.width; x++) {
            if (ethosu_task_expired(task,
                                    (uint64_t)operation->y.taps * operation->x.taps * operation->input.depth))
                return false;
            pool_pixel(task, &space, y, x);
        }
    }
    return true;
}
