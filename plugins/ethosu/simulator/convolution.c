/* Convolutions, by im2col of one output pixel at a time. The input's zero point is folded into the biases, so
 * the input fits 16 bits and compilers can use multiply-add instructions in the inner loops. */
#include "internal.h"

#include <string.h>

/* So many products of a 16-bit input and a 9-bit weight fit 32 bits. */
enum { SAFE_TERMS = 256 };

struct workspace {
    int16_t *input;   /* [height][width][depth] */
    int16_t *padding; /* one pixel of real zeros */
    int16_t *patch;   /* the pixels under the kernel, of a convolution */
    int32_t *partial; /* of a depthwise one */
    int32_t *row;
    int64_t *sums;
};

static uint64_t lay_out(const struct ethosu_operation *operation, uint8_t *memory, struct workspace *space)
{
    const struct ethosu_map *input = &operation->input;
    struct ethosu_arena arena = {.base = memory};
    uint64_t channels = ethosu_round_up(operation->output.depth, ETHOSU_LANES);
    uint64_t patch = (uint64_t)operation->y.taps * operation->x.taps * input->depth;

    space->input = ethosu_arena_take(&arena, ethosu_map_elements(input) + ETHOSU_LANES, sizeof(int16_t));
    space->padding = ethosu_arena_take(&arena, input->depth, sizeof(int16_t));
    space->patch =
        ethosu_arena_take(&arena, operation->kind == ETHOSU_CONVOLUTION ? patch : 0, sizeof(int16_t));
    space->partial = ethosu_arena_take(&arena, channels, sizeof(int32_t));
    space->row = ethosu_arena_take(&arena, (uint64_t)input->width * input->depth, sizeof(int32_t));
    space->sums = ethosu_arena_take(&arena, channels, sizeof(int64_t));
    return arena.used;
}

uint64_t ethosu_convolution_work_bytes(const struct ethosu_operation *operation)
{
    struct workspace space;
    return lay_out(operation, NULL, &space);
}

/* The inner loops read up to a whole lane past a pixel or patch, and multiply that by zero weights. */
static void widen_input(const struct ethosu_task *task, const struct ethosu_filter_key *key,
                        const struct workspace *space)
{
    const struct ethosu_map *input = &task->operation->input;
    size_t length = (size_t)input->width * input->depth;
    int32_t offset = ethosu_staging_offset(input);

    for (uint32_t y = 0; y < input->height; y++) {
        ethosu_load_row(task, input, y, space->row);
        for (size_t i = 0; i < length; i++)
            space->input[y * length + i] = (int16_t)(space->row[i] - offset);
    }
    memset(space->input + input->height * length, 0, ETHOSU_LANES * sizeof(int16_t));
    for (size_t i = 0; i < ethosu_round_up(input->depth, ETHOSU_LANES); i++)
        space->padding[i] = (int16_t)key->staged_zero;
    if (key->kind == ETHOSU_CONVOLUTION)
        memset(space->patch, 0, ethosu_filter_row_length(key) * sizeof(int16_t));
}

static inline const int16_t *pixel_under(const struct ethosu_operation *operation,
                                         const struct workspace *space, int64_t row, uint32_t x, uint32_t tap)
{
    int64_t column = ethosu_tap_position(&operation->x, operation->upscale, x, tap);
    if (row < 0 || column < 0)
        return space->padding;
    return space->input + (row * operation->input.width + column) * operation->input.depth;
}

/* Adds the products of `patch` and four consecutive rows of weights. */
static inline void multiply_rows(const int16_t *patch, const int16_t *weights, size_t row_length,
                                 size_t groups, int64_t *sums)
{
    int32_t a = 0, b = 0, c = 0, d = 0;
    for (size_t i = 0; i < groups * ETHOSU_LANES; i++) {
        a += patch[i] * weights[i];
        b += patch[i] * weights[i + row_length];
        c += patch[i] * weights[i + 2 * row_length];
        d += patch[i] * weights[i + 3 * row_length];
    }
    sums[0] += a;
    sums[1] += b;
    sums[2] += c;
    sums[3] += d;
}

static void convolve_pixel(const struct ethosu_operation *operation, const struct workspace *space,
                           const int16_t *weights, size_t row_length, uint32_t y, uint32_t x)
{
    size_t depth = operation->input.depth, outputs = operation->output.depth;
    int16_t *patch = space->patch;

    for (uint32_t tap_y = 0; tap_y < operation->y.taps; tap_y++) {
        int64_t row = ethosu_tap_position(&operation->y, operation->upscale, y, tap_y);
        for (uint32_t tap_x = 0; tap_x < operation->x.taps; tap_x++, patch += depth)
            memcpy(patch, pixel_under(operation, space, row, x, tap_x), depth * sizeof *patch);
    }
    for (size_t at = 0; at < row_length; at += SAFE_TERMS) {
        size_t groups = (row_length - at < SAFE_TERMS ? row_length - at : SAFE_TERMS) / ETHOSU_LANES;
        for (size_t output = 0; output < outputs; output += ETHOSU_ROWS)
            multiply_rows(space->patch + at, weights + output * row_length + at, row_length, groups,
                          space->sums + output);
    }
}

static void flush(int32_t *restrict partial, int64_t *restrict sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += partial[i];
    memset(partial, 0, count * sizeof *partial);
}

static inline void multiply_channels(const int16_t *pixel, const int16_t *weights, size_t groups,
                                     int32_t *restrict partial)
{
    for (size_t i = 0; i < groups * ETHOSU_LANES; i++)
        partial[i] += pixel[i] * weights[i];
}

static void depthwise_pixel(const struct ethosu_operation *operation, const struct workspace *space,
                            const int16_t *weights, size_t row_length, uint32_t y, uint32_t x)
{
    unsigned terms = 0;

    for (uint32_t tap_y = 0; tap_y < operation->y.taps; tap_y++) {
        int64_t row = ethosu_tap_position(&operation->y, operation->upscale, y, tap_y);
        for (uint32_t tap_x = 0; tap_x < operation->x.taps; tap_x++, weights += row_length) {
            multiply_channels(pixel_under(operation, space, row, x, tap_x), weights,
                              row_length / ETHOSU_LANES, space->partial);
            if (++terms % SAFE_TERMS == 0)
                flush(space->partial, space->sums, row_length);
        }
    }
    flush(space->partial, space->sums, row_length);
}

bool ethosu_run_convolution(struct ethosu_task *task, const struct ethosu_filter_key *key)
{
    const struct ethosu_operation *operation = task->operation;
    const int16_t *weights = (const int16_t *)(task->channels + key->outputs);
    size_t row_length = ethosu_filter_row_length(key), channels = ethosu_round_up(key->outputs, ETHOSU_LANES);
    struct workspace space;

    lay_out(operation, task->work, &space);
    widen_input(task, key, &space);
    memset(space.partial, 0, channels * sizeof *space.partial);
    for (uint32_t y = 0; y < operation->output.height; y++) {
        for (uint32_t x = 0; x < operation->output.width; x++) {
            if (ethosu_task_expired(task, (uint64_t)key->height * key->width * key->inputs * key->outputs))
                return false;
            memset(space.sums + key->outputs, 0, (channels - key->outputs) * sizeof *space.sums);
            ethosu_start_pixel(task, y, x, 0, space.sums);
            if (operation->kind == ETHOSU_CONVOLUTION)
                convolve_pixel(operation, &space, weights, row_length, y, x);
            else
                depthwise_pixel(operation, &space, weights, row_length, y, x);
            ethosu_finish_pixel(task, y, x, space.sums);
        }
    }
    return true;
}
