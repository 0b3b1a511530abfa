/* Unsigned arithmetic here only lets a damaged stream wrap. */
#include "internal.h"

static int64_t shift_right(const struct ethosu_operation *operation, int64_t a, int64_t b)
{
    struct ethosu_scale scale = {
        .multiplier = 1, .shift = ethosu_clamp(b, 0, 63), .rounding = operation->scale.rounding};
    struct ethosu_scaler scaler = ethosu_scaler_of(scale);
    return ethosu_apply_scaler(a, &scaler);
}

/* Zeros enter at the top of the input's type. */
static int64_t shift_right_logically(const struct ethosu_map *input, int64_t a, int64_t b)
{
    uint64_t mask = (UINT64_C(1) << 8 * input->element_size) - 1;
    return b > 0 ? (int64_t)((a & mask) >> ethosu_clamp(b, 0, 63)) : a;
}

/* Comparisons give -1 for true, so that the result can serve as a mask. */
static int64_t apply(const struct ethosu_operation *operation, int64_t a, int64_t b)
{
    switch (operation->kind) {
    case ETHOSU_MULTIPLY: return (int64_t)((uint64_t)a * b);
    case ETHOSU_ADD: return (int64_t)((uint64_t)a + b);
    case ETHOSU_SUBTRACT: return (int64_t)((uint64_t)a - b);
    case ETHOSU_MINIMUM: return a < b ? a : b;
    case ETHOSU_MAXIMUM: return a > b ? a : b;
    case ETHOSU_ABSOLUTE: return a < 0 ? (int64_t)(0 - (uint64_t)a) : a;
    case ETHOSU_LEADING_ZEROS: return (uint32_t)a ? __builtin_clz((uint32_t)a) : 32;
    case ETHOSU_SHIFT_RIGHT: return shift_right(operation, a, b);
    case ETHOSU_SHIFT_LEFT: return (int64_t)((uint64_t)a << ethosu_clamp(b, 0, 31));
    case ETHOSU_LOGICAL_SHIFT_RIGHT: return shift_right_logically(&operation->input, a, b);
    case ETHOSU_DIVIDE: return b ? a / b : 0;
    case ETHOSU_EQUAL: return -(a == b);
    case ETHOSU_NOT_EQUAL: return -(a != b);
    case ETHOSU_GREATER_EQUAL: return -(a >= b);
    case ETHOSU_GREATER: return -(a > b);
    case ETHOSU_AND: return a & b;
    case ETHOSU_OR: return a | b;
    case ETHOSU_XOR: return a ^ b;
    case ETHOSU_NOT: return ~a;
    case ETHOSU_AND_NOT: return a & ~b;
    default: return a; /* a leaky ReLU is all in its operand's scales */
    }
}

/* An axis of length 1 is broadcast. */
static const int32_t *pixel_of(const struct ethosu_map *map, const int32_t *values, size_t y, size_t x)
{
    return values + ((map->height > 1 ? y : 0) * map->width + (map->width > 1 ? x : 0)) * map->depth;
}

static int64_t operand(const struct ethosu_map *map, const int32_t *pixel, size_t channel)
{
    return (int64_t)pixel[map->depth > 1 ? channel : 0] - map->zero_point;
}

void ethosu_elementwise_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                              uint32_t x)
{
    const struct ethosu_operation *operation = task->operation;
    const struct ethosu_map *input = &operation->input, *other = &operation->second;
    const int32_t *first = pixel_of(input, space->first, y, x),
                  *second = pixel_of(other, space->second, y, x);
    const struct ethosu_scaler scalers[] = {ethosu_scaler_of(operation->input_scale),
                                            ethosu_scaler_of(operation->second_scale)};
    bool binary = ethosu_kind_is_binary(operation->kind), leaks = operation->kind == ETHOSU_LEAKY_RELU;

    for (size_t i = 0; i < operation->output.depth; i++) {
        int64_t a = operand(input, first, i), b = binary ? operand(other, second, i) : 0;
        space->values[i] = apply(operation, ethosu_apply_scaler(a, &scalers[leaks && a < 0]),
                                 ethosu_apply_scaler(b, &scalers[1]));
    }
}
