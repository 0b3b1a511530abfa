#include "internal.h"

/* Brings the operands of an addition or subtraction to a common scale. */
static void align_operands(const struct ethosu_operation *operation, int64_t *a, int64_t *b)
{
    const struct ethosu_operands *operands = &operation->operands;

    if (operands->scaling == ETHOSU_SCALE_BOTH) {
        *a *= operands->a.multiplier;
        *b *= operands->b.multiplier;
        return;
    }
    unsigned headroom = operation->input.element_size == 1 ? 20 : 15;
    struct ethosu_scale scale = {operands->a.multiplier, ethosu_clamp(operands->a.shift + headroom, 0, 63)};
    int64_t *scaled = operands->scaling == ETHOSU_SCALE_A ? a : b, *other = scaled == a ? b : a;
    *scaled = ethosu_rescale(*scaled * (1 << headroom), scale, operands->rounding);
    *other *= 1 << (headroom - 1);
}

static int64_t scaled(const struct ethosu_operation *operation, uint64_t value)
{
    return ethosu_rescale((int64_t)value, operation->scale, operation->rounding);
}

static int64_t apply_unary(const struct ethosu_operation *operation, int64_t a)
{
    switch (operation->kind) {
    case ETHOSU_LEAKY_RELU: return a < 0 ? scaled(operation, a) : a;
    case ETHOSU_ABSOLUTE: return scaled(operation, a < 0 ? -a : a);
    default: return (uint32_t)a ? __builtin_clz((uint32_t)a) : 32;
    }
}

static int64_t apply_binary(const struct ethosu_operation *operation, int64_t a, int64_t b)
{
    switch (operation->kind) {
    case ETHOSU_MULTIPLY: return scaled(operation, (uint64_t)a * (uint64_t)b);
    case ETHOSU_MINIMUM: return a < b ? a : b;
    case ETHOSU_MAXIMUM: return a > b ? a : b;
    case ETHOSU_SHIFT_RIGHT:
        return ethosu_rescale(a, (struct ethosu_scale){1, ethosu_clamp(b, 0, 63)}, operation->rounding);
    case ETHOSU_SHIFT_LEFT:
        return a * (INT64_C(1) << ethosu_clamp(b, 0, 31)); /* then saturated, as every output is */
    default:
        align_operands(operation, &a, &b);
        return scaled(operation, operation->kind == ETHOSU_ADD ? (uint64_t)a + b : (uint64_t)a - b);
    }
}

/* An axis of length 1 is broadcast. */
static const int32_t *pixel_of(const struct ethosu_map *map, const int32_t *values, size_t y, size_t x)
{
    return values + ((map->height > 1 ? y : 0) * map->width + (map->width > 1 ? x : 0)) * map->depth;
}

void ethosu_elementwise_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                              uint32_t x)
{
    const struct ethosu_operation *operation = task->operation;
    const struct ethosu_map *input = &operation->input, *other = &operation->operands.second;
    const int32_t *first = pixel_of(input, space->first, y, x),
                  *second = pixel_of(other, space->second, y, x);
    bool binary = ethosu_kind_is_binary(operation->kind), swapped = operation->operands.swapped;

    for (size_t i = 0; i < input->depth; i++) {
        int64_t a = (int64_t)first[i] - input->zero_point;
        if (binary) {
            int64_t b = (int64_t)second[other->depth > 1 ? i : 0] - other->zero_point;
            space->values[i] = apply_binary(operation, swapped ? b : a, swapped ? a : b);
        } else {
            space->values[i] = apply_unary(operation, a);
        }
    }
    ethosu_store_pixel(task, y, x, space->values);
}
