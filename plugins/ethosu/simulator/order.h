/* The orders in which the NPUs want their weights. */
#ifndef ETHOSU_ORDER_H
#define ETHOSU_ORDER_H

#include "internal.h"

struct ethosu_order {
    /* How many weights a stream holds, padding included; 0 if it is not used. */
    uint64_t (*stored_count)(const struct ethosu_filter_key *key, uint32_t stream);
    /* Moves one stream's weights to their unpacked places. */
    void (*place)(const struct ethosu_filter_key *key, uint32_t stream, const int16_t *stored,
                  int16_t *weights);
};

extern const struct ethosu_order ethosu_u55_order, ethosu_u85_order;

/* The length of `total` cut into pieces of `piece`, each then rounded up to `multiple`. */
static inline uint64_t ethosu_padded_length(uint64_t total, uint64_t piece, uint64_t multiple)
{
    return total / piece * ethosu_round_up(piece, multiple) + ethosu_round_up(total % piece, multiple);
}

/* The kernel's taps, when those of each sub-kernel are rounded up to `multiple`. */
static inline uint64_t ethosu_padded_taps(const struct ethosu_filter_key *key, uint64_t multiple)
{
    uint64_t rows = key->subkernel_height, columns = key->subkernel_width, last_rows = key->height % rows;
    uint64_t taps = key->height / rows * ethosu_padded_length(rows * key->width, rows * columns, multiple);
    return last_rows ? taps + ethosu_padded_length(last_rows * key->width, last_rows * columns, multiple)
                     : taps;
}

/* Where a weight lies once unpacked. `tap` counts row by row. */
static inline size_t ethosu_weight_index(const struct ethosu_filter_key *key, size_t row_length,
                                         size_t channel, size_t tap, size_t input)
{
    return key->kind == ETHOSU_DEPTHWISE ? tap * row_length + channel
                                         : channel * row_length + tap * key->inputs + input;
}

struct ethosu_piece {
    uint32_t first, end;
};

/* Moves to the next piece of 0..total. After the last it returns false, ready to start again. */
static inline bool ethosu_next_piece(struct ethosu_piece *piece, uint32_t length, uint32_t total)
{
    if (piece->end == total) {
        *piece = (struct ethosu_piece){0};
        return false;
    }
    *piece = (struct ethosu_piece){piece->end, total - piece->end < length ? total : piece->end + length};
    return true;
}

#endif
