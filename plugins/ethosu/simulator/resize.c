/* The U85's resizing. It is TOSA's RESIZE, with 16 more bits of fraction for the scale to remove. */
#include "internal.h"

/* The two rows or columns around a position, and the weight of each. */
struct neighbours {
    size_t at[2];
    int64_t weights[2];
};

static struct neighbours neighbours_of(const struct ethosu_sampling *sampling, uint32_t output,
                                       uint32_t length, bool nearest)
{
    int64_t position = (int64_t)output * sampling->step + sampling->offset, unit = sampling->unit;
    int64_t fraction = (position % unit + unit) % unit, before = (position - fraction) / unit;
    struct neighbours found = {{ethosu_clamp(before, 0, length - 1), ethosu_clamp(before + 1, 0, length - 1)},
                               {unit - fraction, fraction}};

    if (nearest) {
        found.weights[0] = 2 * fraction < unit;
        found.weights[1] = 2 * fraction >= unit;
    }
    return found;
}

void ethosu_resize_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                         uint32_t x)
{
    const struct ethosu_operation *operation = task->operation;
    const struct ethosu_map *input = &operation->input;
    bool nearest = operation->kind == ETHOSU_RESIZE_NEAREST;
    struct neighbours rows = neighbours_of(&operation->rows, y, input->height, nearest);
    struct neighbours columns = neighbours_of(&operation->columns, x, input->width, nearest);

    ethosu_start_pixel(task, y, x, 0, space->values);
    for (int corner = 0; corner < 4; corner++) {
        const int32_t *pixel =
            space->first + (rows.at[corner / 2] * input->width + columns.at[corner % 2]) * input->depth;
        int64_t weight = rows.weights[corner / 2] * columns.weights[corner % 2] << 16;
        for (size_t i = 0; weight && i < input->depth; i++)
            space->values[i] += weight * (pixel[i] - input->zero_point);
    }
}
