/* The product of two feature maps: a 1x1 convolution whose weights are the second input. */
#include "internal.h"

void ethosu_product_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                          uint32_t x)
{
    const struct ethosu_operation *operation = task->operation;
    int64_t row = ethosu_tap_position(&operation->y, operation->upscale, y, 0),
            column = ethosu_tap_position(&operation->x, operation->upscale, x, 0);
    int32_t zero = operation->input.zero_point, weight_zero = operation->second.zero_point;
    size_t depth = operation->input.depth;

    ethosu_start_pixel(task, y, x, 0, space->values);
    if (row < 0 || column < 0)
        return;
    const int32_t *pixel = space->first + (row * operation->input.width + column) * depth,
                  *weights = space->second;
    for (size_t channel = 0; channel < operation->output.depth; channel++, weights += depth) {
        int64_t sum = 0;
        for (size_t i = 0; i < depth; i++)
            sum += (int64_t)(pixel[i] - zero) * (weights[i] - weight_zero);
        space->values[channel] += sum;
    }
}
