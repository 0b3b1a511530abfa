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

static inline struct ethosu_scaler ethosu_scaler_of(struct ethosu_scale scale)
{
    uint64_t unit = UINT64_C(1) << scale.shift, half = unit / 2;
    uint64_t second = scale.shift + scale.headroom > 31 ? (1U << 30) >> scale.headroom : 0;

    switch (scale.rounding) {
    case ETHOSU_ROUND_DOUBLE: return (struct ethosu_scaler){scale, {half + second, half - second}};
    case ETHOSU_ROUND_DOUBLE_UPWARD: return (struct ethosu_scaler){scale, {half + second, half + second}};
    case ETHOSU_ROUND_SYMMETRIC: return (struct ethosu_scaler){scale, {half, (unit - 1) / 2}};
    case ETHOSU_ROUND_TRUNCATE: return (struct ethosu_scaler){scale, {0, unit - 1}};
    case ETHOSU_ROUND_FLOOR: return (struct ethosu_scaler){scale, {0, 0}};
    default: return (struct ethosu_scaler){scale, {half, half}};
    }
}

/* value * multiplier / 2^shift, for a shift below 64. Wraps where a damaged stream overflows. */
static inline int64_t ethosu_apply_scaler(int64_t value, const struct ethosu_scaler *scaler)
{
    uint64_t product = (uint64_t)value * scaler->scale.multiplier;
    return (int64_t)(product + scaler->nudges[product >> 63]) >> scaler->scale.shift;
}

/* All that decides an operation's unpacked form. Compared as bytes, so it has no padding. */
struct ethosu_filter_key {
    uint64_t weights[ETHOSU_MAX_STREAMS], weight_sizes[ETHOSU_MAX_STREAMS]; /* in the constants */
    uint64_t scales[ETHOSU_MAX_STREAMS];
    uint32_t kind, outputs, inputs, height, width;
    uint32_t subkernel_height, subkernel_width, stride_y, stride_x, input_size;
    uint32_t per_channel, scale_tables;
    int32_t staged_zero;
    struct ethosu_scale scale;
    struct ethosu_encoding encoding;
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
    const uint16_t *sigmoid;
    uint8_t *work;
    const struct ethosu_stop_check *stop_check;
    uint64_t cost; /* since the stop check was last asked */
};

static inline uint16_t ethosu_read16(const uint8_t *bytes)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return le16toh(value);
}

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

bool ethosu_filter_check(const struct ethosu_filter_key *key, struct ethosu_error *error);
uint64_t ethosu_filter_row_length(const struct ethosu_filter_key *key);
uint64_t ethosu_filter_bytes(const struct ethosu_filter_key *key);
uint64_t ethosu_filter_work_bytes(const struct ethosu_filter_key *key);
/* The bytes that unpacking reads and the weights that it decodes, padding included. */
uint64_t ethosu_filter_unpack_cost(const struct ethosu_filter_key *key);
bool ethosu_filter_unpack(const struct ethosu_filter_key *key, const uint8_t *constants, void *unpacked,
                          void *work, struct ethosu_error *error);

/* maps.c */

/* Reads row `y` as stored, into [width][depth]. */
void ethosu_load_row(const struct ethosu_task *task, const struct ethosu_map *map, uint32_t y, int32_t *row);
void ethosu_load_map(const struct ethosu_task *task, const struct ethosu_map *map, int32_t *values);
void ethosu_load_accumulators(const struct ethosu_task *task);

/* Gives one pixel's results the values of the accumulators, or `initial` if the operation starts afresh. */
void ethosu_start_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t initial,
                        int64_t *values);

/* Scales, activates and writes one pixel, or leaves it in the accumulators. Uses up `values`. */
void ethosu_finish_pixel(const struct ethosu_task *task, uint32_t y, uint32_t x, int64_t *values);

/* Moves a finished output to its transposed or reversed place. */
void ethosu_arrange_output(const struct ethosu_task *task);

/* activation.c */

void ethosu_fill_sigmoid(uint16_t knots[256]);

/* Adds the zero point, clamps, and applies the function, to one pixel. */
void ethosu_activate(const struct ethosu_task *task, int64_t *values);

/* transfer.c */

bool ethosu_run_transfer(struct ethosu_task *task, struct ethosu_error *error);

/* convolution.c. The run returns false if the stop check expired. */
uint64_t ethosu_convolution_work_bytes(const struct ethosu_operation *operation);
bool ethosu_run_convolution(struct ethosu_task *task, const struct ethosu_filter_key *key);

/* The other files each compute one pixel's unscaled results, from inputs that were loaded whole. */
struct ethosu_inputs {
    int32_t *first, *second; /* [height][width][depth] */
    int64_t *values;         /* room for one pixel's results */
};
typedef void ethosu_pixel_fn(const struct ethosu_task *task, const struct ethosu_inputs *space, uint32_t y,
                             uint32_t x);
ethosu_pixel_fn ethosu_product_pixel, ethosu_pool_pixel, ethosu_resize_pixel, ethosu_elementwise_pixel;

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

static inline bool ethosu_fail_stopped(struct ethosu_error *error)
{
    return ETHOSU_FAIL(error, ETHOSU_STOPPED, "the simulation was stopped");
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
