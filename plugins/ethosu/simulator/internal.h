/* What the simulator's files share. */
#ifndef ETHOSU_SIMULATOR_INTERNAL_H
#define ETHOSU_SIMULATOR_INTERNAL_H

#include "simulator.h"

/* Unpacked weights are padded with zeros to these multiples, so that the inner loops have no tail. */
enum { ETHOSU_LANES = 8, ETHOSU_ROWS = 4 };

static inline uint64_t ethosu_round_up(uint64_t value, uint64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* A requantisation. `nudges` is what rounding adds to a positive and to a negative product before the
 * shift. */
struct ethosu_scaler {
    struct ethosu_scale scale;
    uint64_t nudges[2];
};

static inline struct ethosu_scaler ethosu_scaler_of(struct ethosu_scale scale, enum ethosu_rounding rounding)
{
    uint64_t unit = UINT64_C(1) << scale.shift;
    uint64_t second = rounding == ETHOSU_ROUND_DOUBLE && scale.shift > 31 ? 1 << 30 : 0;

    if (rounding == ETHOSU_ROUND_TRUNCATE)
        return (struct ethosu_scaler){scale, {0, unit - 1}};
    return (struct ethosu_scaler){scale, {unit / 2 + second, unit / 2 - second}};
}

/* value * multiplier / 2^shift, for a shift below 64. Wraps where a damaged stream overflows. */
static inline int64_t ethosu_apply_scaler(int64_t value, const struct ethosu_scaler *scaler)
{
    uint64_t product = (uint64_t)value * scaler->scale.multiplier;
    return (int64_t)(product + scaler->nudges[product >> 63]) >> scaler->scale.shift;
}

static inline int64_t ethosu_rescale(int64_t value, struct ethosu_scale scale, enum ethosu_rounding rounding)
{
    struct ethosu_scaler scaler = ethosu_scaler_of(scale, rounding);
    return ethosu_apply_scaler(value, &scaler);
}

/* All that decides an operation's unpacked form. Compared as bytes, so it has no padding. */
struct ethosu_filter_key {
    uint64_t weights[ETHOSU_MAX_CORES], weight_sizes[ETHOSU_MAX_CORES]; /* in the constants */
    uint64_t scales[ETHOSU_MAX_CORES];
    uint32_t kind, outputs, inputs, height, width;
    uint32_t cores, block_depth, subkernel_height, subkernel_width, kernel_first, input_size;
    uint32_t per_channel;
    struct ethosu_scale scale;
    int32_t staged_zero;
    uint32_t rounding;
};

/*
 * Unpacks to one ethosu_channel for each output channel, followed by 16-bit weights: a row of
 * [y][x][input] for each channel of a convolution, a row of channels for each tap of a depthwise one.
 */
struct ethosu_filter {
    struct ethosu_filter_key key;
    size_t offset;
    const struct ethosu_operation *first_user;
};

struct ethosu_channel {
    int64_t bias; /* less what the input's zero point adds to the sum */
    struct ethosu_scaler scaler;
};

struct ethosu_step {
    struct ethosu_operation operation;
    const struct ethosu_filter *filter; /* or NULL */
};

/* One operation under way. */
struct ethosu_task {
    const struct ethosu_operation *operation;
    uint8_t *const *regions;
    const struct ethosu_channel *channels; /* NULL without a filter */
    uint8_t *work;
    const struct ethosu_stop_check *stop_check;
    uint64_t cost; /* since the stop check was last asked */
};

/* A bump allocator over working memory. With a NULL base it only adds up the sizes, so one function both
 * sizes that memory and lays it out. */
struct ethosu_arena {
    uint8_t *base;
    uint64_t used;
};

static inline void *ethosu_arena_take(struct ethosu_arena *arena, uint64_t count, size_t size)
{
    void *piece = arena->base ? arena->base + arena->used : NULL;
    arena->used += ethosu_round_up(count * size, 16);
    return piece;
}

/* filter.c */

bool ethosu_filter_check(const struct ethosu_filter_key *key, unsigned output_group,
                         struct ethosu_error *error);
uint64_t ethosu_filter_row_length(const struct ethosu_filter_key *key);
uint64_t ethosu_filter_bytes(const struct ethosu_filter_key *key);
uint64_t ethosu_filter_work_bytes(const struct ethosu_filter_key *key, unsigned output_group);
bool ethosu_filter_unpack(const struct ethosu_filter_key *key, unsigned output_group,
                          const uint8_t *constants, void *unpacked, void *work, struct ethosu_error *error);

/* maps.c */

/* Reads row `y` as stored, into [width][depth]. */
void ethosu_load_row(const struct ethosu_task *task, const struct ethosu_map *map, uint32_t y, int32_t *row);
void ethosu_load_map(const struct ethosu_task *task, const struct ethosu_map *map, int32_t *values);

/* Adds the zero point, clamps, looks up and writes one pixel. Uses up `values`. */
void ethosu_store_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t *values);

/* The same, after the channels' or the operation's scale. */
void ethosu_scale_and_store_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t *values);

/* convolution.c. The run returns false if the stop check expired. */
uint64_t ethosu_convolution_work_bytes(const struct ethosu_operation *operation);
bool ethosu_run_convolution(struct ethosu_task *task, const struct ethosu_filter_key *key);

/* pooling.c and elementwise.c. Each computes and stores one pixel, from inputs that were loaded whole. */
struct ethosu_inputs {
    int32_t *first, *second; /* [height][width][depth] */
    int64_t *values;         /* room for one pixel's results */
};
void ethosu_pool_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                       uint32_t x);
void ethosu_elementwise_pixel(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                              uint32_t x);

enum { ETHOSU_COST_BETWEEN_POLLS = 1 << 20 };

/* Polls about once in a million multiply-adds or bytes, since polling reads the clock. The interval is a
 * guess. */
static inline bool ethosu_task_expired(struct ethosu_task *task, uint64_t cost)
{
    task->cost += cost;
    if (task->cost < ETHOSU_COST_BETWEEN_POLLS)
        return false;
    task->cost = 0;
    return task->stop_check->expired(task->stop_check->context);
}

/* Convolutions hold their input as int16_t, so unsigned 16-bit values are moved down by this. */
static inline int32_t ethosu_staging_offset(const struct ethosu_map *input)
{
    return !input->is_signed && input->element_size == 2 ? 32768 : 0;
}

enum { ETHOSU_PADDING = -1, ETHOSU_INSERTED_ZERO = -2 };

/* The stored row or column under one tap of the kernel at `output`, or one of the two above. */
static inline int64_t ethosu_tap_position(const struct ethosu_axis *axis, enum ethosu_upscale upscale,
                                          uint32_t output, uint32_t tap)
{
    int64_t at = (int64_t)output * axis->stride + tap * axis->dilation - axis->pad_before;
    if (at < 0 || at >= axis->extent)
        return ETHOSU_PADDING;
    if (upscale == ETHOSU_UPSCALE_ZEROS && at & 1)
        return ETHOSU_INSERTED_ZERO;
    return upscale ? at / 2 : at;
}

#endif
