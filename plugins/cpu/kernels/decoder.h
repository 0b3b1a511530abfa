/* Attention over a cache, and the rotation of heads. Strides count floats. */
#ifndef CPU_KERNELS_DECODER_H
#define CPU_KERNELS_DECODER_H

#include "kernels.h"

/* The keys between two steps of the running softmax, for many queries and for a few. */
enum { CPU_KEY_TILE = 48, CPU_SPAN_TILE = 32 };

/* One head of the caches, from key 0. */
struct cpu_cache_head {
    const float *keys, *values;
    size_t key_stride, value_stride, depth, value_depth;
    size_t mask_stride; /* from key to key: 0 or 1 */
    float scale, soft_cap;
};

/* One head of one query, which sees the keys [first, end). */
struct cpu_query {
    const float *query, *mask; /* the mask is optional, and starts at key 0 */
    float *output;
    size_t first, end;
};

/* What attention over some of the keys leaves: `value_depth` weighted sums, and then these. */
enum { CPU_PARTIAL_MAXIMUM, CPU_PARTIAL_TOTAL, CPU_PARTIAL_EXTRA };

/* One query's attention to the keys [first, end) of `heads` consecutive heads of the cache, each of which
 * serves `share` of its own. The strides are from head to head. */
struct cpu_span {
    const float *queries, *mask;
    float *partials;
    size_t heads, share;
    size_t key_stride, value_stride, mask_stride, partial_stride;
    size_t first, end;
    size_t prefetch_end; /* of the keys that this thread will read next */
};

struct cpu_rotation {
    size_t heads, size, pairs;
    bool is_interleaved;
};

struct cpu_decoder_kernels {
    void (*attend_to_span)(const struct cpu_cache_head *head, const struct cpu_span *span);
    void (*merge_partials)(const float *partials, size_t count, size_t stride, size_t value_depth,
                           float *output);
    /* For up to two vectors of queries, whose keys start and end in ascending order. The scratch is aligned,
     * and has two vectors for each of depth + value_depth + CPU_KEY_TILE. */
    void (*attend_tile)(const struct cpu_cache_head *head, const struct cpu_query *queries, size_t count,
                        void *scratch);
    /* One row of `depth` times `columns` of a matrix that is read as it lies. In the first, the columns are
     * stored as rows; in the second, the rows are `stride` apart. */
    void (*dot_rows)(const float *row, const float *matrix, size_t depth, size_t columns, float *output);
    void (*weigh_rows)(const float *row, const float *matrix, size_t depth, size_t columns, size_t stride,
                       float *output);
    void (*widen_halves)(const uint16_t *halves, float *output, size_t count);
    /* The heads of one token. */
    void (*rotate)(const struct cpu_rotation *rotation, const float *input, const float *cosines,
                   const float *sines, float *output);
};

#endif
