/* Attention over a cache and the rotation of heads, compiled once for each width of vectors. Attention takes
 * the keys a tile at a time, and rescales its sums whenever the largest score so far grows. */
#include "decoder.h"

#include <float.h>

#include "transcendental.h"

enum {
    /* A few queries: the tiles of their scores and of their sums. */
    QUERIES_AT_ONCE = 3,
    KEYS_AT_ONCE = 4,
    VALUE_VECTORS = 4,
    /* Many queries. */
    HEIGHT = ACCUMULATORS < 16 ? ACCUMULATORS / 2 : 8,
    WIDTH = 2 * LANES,
    CACHE_LINE = 64,
    FLOATS_PER_PREFETCH = 32, /* that are read of a key or a value, while one line of each is fetched */
};

INLINE size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE vf capped(vf score, float cap)
{
    return cap > 0 ? vf_tanh(score * (1 / cap)) * cap : score;
}

/* A few queries: the lanes run along the head. */

/* Brings in the next tile's keys and values as this one's are used. Taking both at once, in the order of
 * their addresses and at an even pace, makes attention twice as fast on a cache that is in memory. Each is a
 * series of runs of bytes. */
struct prefetcher {
    uintptr_t key, to_values;
    size_t left, run, gap; /* `gap` is from the end of a run to the next */
    size_t step;           /* 0 if there is nothing to fetch */
};

INLINE void prefetch_lines(struct prefetcher *ahead, size_t count)
{
    while (count--) {
        // NOLINTBEGIN(performance-no-int-to-ptr)
        __builtin_prefetch((const void *)ahead->key);
        __builtin_prefetch((const void *)(ahead->key + ahead->to_values));
        // NOLINTEND(performance-no-int-to-ptr)
        if (ahead->left > ahead->step) {
            ahead->key += ahead->step;
            ahead->left -= ahead->step;
        } else {
            ahead->key += ahead->left + ahead->gap;
            ahead->left = ahead->run;
        }
    }
}

/* Some queries, and one tile of their head of the cache. The pointers are to the first of each. */
struct few {
    const float *queries, *keys, *values, *mask;
    float *partials;
    size_t key_count;
    struct prefetcher ahead;
};

INLINE void store_sums(float *to, const vf sums[KEYS_AT_ONCE])
{
#if defined(SIMD_AVX2)
    vf ab = _mm256_unpacklo_ps(sums[0], sums[1]) + _mm256_unpackhi_ps(sums[0], sums[1]);
    vf cd = _mm256_unpacklo_ps(sums[2], sums[3]) + _mm256_unpackhi_ps(sums[2], sums[3]);
    vf all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee);
    _mm_storeu_ps(to, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
#elif defined(SIMD_NEON)
    vf_store(to, vpaddq_f32(vpaddq_f32(sums[0], sums[1]), vpaddq_f32(sums[2], sums[3])));
#else
    UNROLL
    for (size_t i = 0; i < KEYS_AT_ONCE; i++)
        to[i] = vf_sum(sums[i]);
#endif
}

/* Past the last key, that one is scored again. */
INLINE void score_keys(const struct cpu_cache_head *head, struct few *few, float scores[][CPU_SPAN_TILE],
                       const size_t count)
{
    struct prefetcher ahead = few->ahead;
    const size_t depth = head->depth;
    for (size_t key = 0; key < few->key_count; key += KEYS_AT_ONCE) {
        const float *keys[KEYS_AT_ONCE];
        vf sums[QUERIES_AT_ONCE][KEYS_AT_ONCE] = {0};
        prefetch_lines(&ahead, KEYS_AT_ONCE * depth / FLOATS_PER_PREFETCH);
        UNROLL
        for (size_t k = 0; k < KEYS_AT_ONCE; k++)
            keys[k] = few->keys + smaller(key + k, few->key_count - 1) * head->key_stride;
        FOR_VECTORS(at, lanes, depth, {
            UNROLL
            for (size_t k = 0; k < KEYS_AT_ONCE; k++) {
                vf part = vf_load_some(keys[k] + at, lanes);
                IN_REGISTER(part);
                UNROLL
                for (size_t q = 0; q < count; q++)
                    sums[q][k] = vf_fma(part, vf_load_some(few->queries + q * depth + at, lanes), sums[q][k]);
            }
        });
        UNROLL
        for (size_t q = 0; q < count; q++)
            store_sums(scores[q] + key, sums[q]);
    }
    few->ahead = ahead;
}

/* Turns scores into weights, and returns the factor for the sums so far. */
INLINE float weigh_row(const struct cpu_cache_head *head, const float *mask, size_t count, float *scores,
                       float *state)
{
    vf most = vf_splat(state[CPU_PARTIAL_MAXIMUM]), total = vf_splat(0);
    FOR_VECTORS(at, lanes, count, {
        vf score = capped(vf_load_some(scores + at, lanes) * head->scale, head->soft_cap);
        if (mask)
            score += head->mask_stride ? vf_load_some(mask + at, lanes) : vf_splat(*mask);
        score = vf_keep(score, lanes, vf_splat(-INFINITY));
        vf_store(scores + at, score);
        most = vf_max(score, most);
    });
    const float largest = vf_largest(most);
    for (size_t at = 0; at < count; at += LANES) {
        vf weight = exp_of_negative(vf_load(scores + at) - largest);
        vf_store(scores + at, weight);
        total += weight;
    }
    float factor = exp_of_negative(vf_splat(state[CPU_PARTIAL_MAXIMUM] - largest))[0];
    state[CPU_PARTIAL_MAXIMUM] = largest;
    state[CPU_PARTIAL_TOTAL] = state[CPU_PARTIAL_TOTAL] * factor + vf_sum(total);
    return factor;
}

struct weighed {
    float weights[QUERIES_AT_ONCE][CPU_SPAN_TILE], factors[QUERIES_AT_ONCE];
    size_t value_stride, partial_stride;
};

INLINE void add_values(struct few *few, const struct weighed *tile, size_t first, const size_t count,
                       const size_t vectors, size_t lanes)
{
    vf sums[QUERIES_AT_ONCE][VALUE_VECTORS];
    float *partials = few->partials + first;
    const float *values = few->values + first;
    struct prefetcher ahead = few->ahead;
    const size_t floats = vectors * LANES;
    UNROLL
    for (size_t i = 0; i < count * vectors; i++)
        sums[i / vectors][i % vectors] =
            vf_load_some(partials + i / vectors * tile->partial_stride + i % vectors * LANES, lanes) *
            tile->factors[i / vectors];
    for (size_t key = 0; key < few->key_count; key++) {
        prefetch_lines(&ahead, floats >= FLOATS_PER_PREFETCH ? floats / FLOATS_PER_PREFETCH
                                                             : key * floats % FLOATS_PER_PREFETCH == 0);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vf part = vf_load_some(values + key * tile->value_stride + v * LANES, lanes);
            IN_REGISTER(part);
            UNROLL
            for (size_t q = 0; q < count; q++)
                sums[q][v] = vf_fma(vf_splat(tile->weights[q][key]), part, sums[q][v]);
        }
    }
    UNROLL
    for (size_t i = 0; i < count * vectors; i++)
        vf_store_some(partials + i / vectors * tile->partial_stride + i % vectors * LANES,
                      sums[i / vectors][i % vectors], lanes);
    few->ahead = ahead;
}

INLINE void attend_together(const struct cpu_cache_head *head, const struct cpu_span *span, struct few *few,
                            const size_t count)
{
    const size_t width = head->value_depth;
    struct weighed tile;
    tile.value_stride = head->value_stride;
    tile.partial_stride = span->partial_stride;
    score_keys(head, few, tile.weights, count);
    for (size_t q = 0; q < count; q++)
        tile.factors[q] =
            weigh_row(head, few->mask ? few->mask + q * span->mask_stride : NULL, few->key_count,
                      tile.weights[q], few->partials + q * span->partial_stride + width);
    size_t at = 0;
    for (; at + (size_t)VALUE_VECTORS * LANES <= width; at += (size_t)VALUE_VECTORS * LANES)
        add_values(few, &tile, at, count, VALUE_VECTORS, LANES);
    for (; at < width; at += LANES)
        add_values(few, &tile, at, count, 1, lanes_left(at, width));
}

/* Where the heads of a key lie side by side, each fetches its share of all their next tile, and not its own
 * rows. */
INLINE struct prefetcher prefetcher_for(const struct cpu_cache_head *head, const struct cpu_span *span,
                                        size_t index, size_t first)
{
    size_t run = head->depth, stride = head->key_stride, start = index * span->key_stride;
    if (first + CPU_SPAN_TILE >= span->prefetch_end || run != head->value_depth)
        return (struct prefetcher){.key = (uintptr_t)head->keys, .left = SIZE_MAX};
    if (span->key_stride == run) {
        run *= span->heads;
        start = index * CPU_SPAN_TILE / span->heads * stride;
    }
    return (struct prefetcher){(uintptr_t)head->keys +
                                   ((first + CPU_SPAN_TILE) * stride + start) * sizeof(float),
                               (uintptr_t)head->values - (uintptr_t)head->keys,
                               run * sizeof(float),
                               run * sizeof(float),
                               (stride - run) * sizeof(float),
                               CACHE_LINE};
}

static void attend_to_head(const struct cpu_cache_head *head, const struct cpu_span *span, size_t index,
                           size_t first)
{
    struct few few = {.keys = head->keys + first * head->key_stride + index * span->key_stride,
                      .values = head->values + first * head->value_stride + index * span->value_stride,
                      .key_count = smaller(CPU_SPAN_TILE, span->end - first),
                      .ahead = prefetcher_for(head, span, index, first)};
    for (size_t row = index * span->share, end = row + span->share, count; row < end; row += count) {
        count = end - row == 4 ? 2 : smaller(end - row, QUERIES_AT_ONCE);
        few.queries = span->queries + row * head->depth;
        few.mask = span->mask ? span->mask + row * span->mask_stride + first * head->mask_stride : NULL;
        few.partials = span->partials + row * span->partial_stride;
        if (count == 1)
            attend_together(head, span, &few, 1);
        else if (count == 2)
            attend_together(head, span, &few, 2);
        else
            attend_together(head, span, &few, QUERIES_AT_ONCE);
        few.ahead.step = 0;
    }
}

static void attend_to_span(const struct cpu_cache_head *head, const struct cpu_span *span)
{
    for (size_t row = 0; row < span->heads * span->share; row++) {
        float *partial = span->partials + row * span->partial_stride;
        memset(partial, 0, (head->value_depth + CPU_PARTIAL_EXTRA) * sizeof *partial);
        partial[head->value_depth + CPU_PARTIAL_MAXIMUM] = -FLT_MAX;
    }
    for (size_t first = span->first; first < span->end; first += CPU_SPAN_TILE)
        for (size_t index = 0; index < span->heads; index++)
            attend_to_head(head, span, index, first);
}

static void merge_partials(const float *partials, size_t count, size_t stride, size_t value_depth,
                           float *output)
{
    float largest = -FLT_MAX, total = 0;
    for (size_t i = 0; i < count; i++) {
        float own = partials[i * stride + value_depth + CPU_PARTIAL_MAXIMUM];
        largest = own > largest ? own : largest;
    }
    memset(output, 0, value_depth * sizeof *output);
    for (size_t i = 0; i < count; i++, partials += stride) {
        vf factor = exp_of_negative(vf_splat(partials[value_depth + CPU_PARTIAL_MAXIMUM] - largest));
        total += partials[value_depth + CPU_PARTIAL_TOTAL] * factor[0];
        FOR_VECTORS(at, lanes, value_depth,
                    vf_store_some(
                        output + at,
                        vf_fma(vf_load_some(partials + at, lanes), factor, vf_load_some(output + at, lanes)),
                        lanes));
    }
    if (total == 0)
        memset(output, 0, value_depth * sizeof *output);
    else
        FOR_VECTORS(at, lanes, value_depth,
                    vf_store_some(output + at, vf_load_some(output + at, lanes) * (1 / total), lanes));
}

/* The two products of a query alone, for a model that also gives out the weights between them. */

INLINE void prefetch_ahead(const void *data)
{
    enum { DISTANCE = 4096 };                                       /* estimate, in bytes */
    __builtin_prefetch((const void *)((uintptr_t)data + DISTANCE)); // NOLINT(performance-no-int-to-ptr)
}

static void dot_rows(const float *row, const float *matrix, size_t depth, size_t columns, float *output)
{
    for (size_t first = 0; first < columns; first += KEYS_AT_ONCE) {
        vf sums[KEYS_AT_ONCE] = {0};
        float results[KEYS_AT_ONCE];
        FOR_VECTORS(at, lanes, depth, {
            vf part = vf_load_some(row + at, lanes);
            UNROLL
            for (size_t i = 0; i < KEYS_AT_ONCE; i++) {
                const float *from = matrix + smaller(first + i, columns - 1) * depth + at;
                prefetch_ahead(from);
                sums[i] = vf_fma(part, vf_load_some(from, lanes), sums[i]);
            }
        });
        store_sums(first + KEYS_AT_ONCE <= columns ? output + first : results, sums);
        if (first + KEYS_AT_ONCE > columns)
            memcpy(output + first, results, (columns - first) * sizeof *output);
    }
}

INLINE void weigh_columns(const float *row, const float *matrix, size_t depth, size_t stride, float *output,
                          const size_t vectors, size_t lanes)
{
    vf sums[2 * VALUE_VECTORS] = {0};
    for (size_t i = 0; i < depth; i++, matrix += stride) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            if (v * sizeof(vf) % CACHE_LINE == 0)
                prefetch_ahead(matrix + v * LANES);
            sums[v] = vf_fma(vf_splat(row[i]), vf_load_some(matrix + v * LANES, lanes), sums[v]);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        vf_store_some(output + v * LANES, sums[v], lanes);
}

static void weigh_rows(const float *row, const float *matrix, size_t depth, size_t columns, size_t stride,
                       float *output)
{
    const size_t some = (size_t)VALUE_VECTORS * LANES;
    size_t at = 0;
    for (; at + 2 * some <= columns; at += 2 * some)
        weigh_columns(row, matrix + at, depth, stride, output + at, 2 * some / LANES, LANES);
    for (; at + some <= columns; at += some)
        weigh_columns(row, matrix + at, depth, stride, output + at, VALUE_VECTORS, LANES);
    for (; at < columns; at += LANES)
        weigh_columns(row, matrix + at, depth, stride, output + at, 1, lanes_left(at, columns));
}

/* Many queries: each has a lane, as in attention.h, so the softmax needs no operation across lanes. Both
 * products broadcast elements of the cache, which is thus read as it is stored. */

/* A matrix of the cache, which multiplies `steps` pairs of vectors. */
struct strided {
    const float *data;
    size_t row_stride, step_stride, steps;
};

/* With `factors`, the products are added to the output times those. */
INLINE void multiply_rows(const struct strided *matrix, size_t first, const vf *panel, const vf *factors,
                          vf *output, const size_t height)
{
    vf sums[HEIGHT][2];
    const float *data = matrix->data + first * matrix->row_stride;
    output += 2 * first;
    UNROLL
    for (size_t i = 0; i < 2 * height; i++)
        sums[i / 2][i % 2] = factors ? output[i] * factors[i % 2] : vf_splat(0);
    for (size_t step = 0; step < matrix->steps; step++, panel += 2) {
        UNROLL
        for (size_t r = 0; r < height; r++) {
            vf element = vf_splat(data[r * matrix->row_stride + step * matrix->step_stride]);
            sums[r][0] = vf_fma(element, panel[0], sums[r][0]);
            sums[r][1] = vf_fma(element, panel[1], sums[r][1]);
        }
    }
    UNROLL
    for (size_t i = 0; i < 2 * height; i++)
        output[i] = sums[i / 2][i % 2];
}

INLINE void multiply(const struct strided *matrix, size_t rows, const vf *panel, const vf *factors,
                     vf *output)
{
    size_t row = 0;
    for (; row + HEIGHT <= rows; row += HEIGHT)
        multiply_rows(matrix, row, panel, factors, output, HEIGHT);
    for (; HEIGHT > 4 && row + 4 <= rows; row += 4)
        multiply_rows(matrix, row, panel, factors, output, 4);
    for (; row < rows; row++)
        multiply_rows(matrix, row, panel, factors, output, 1);
}

struct tile {
    const struct cpu_query *queries;
    size_t count;
    vf *scores;
    vf largest[2], totals[2], factors[2];
};

static void mask_scores(const struct cpu_cache_head *head, const struct tile *tile, size_t first, size_t keys)
{
    float *scores = (float *)tile->scores;
    for (size_t i = 0; head->soft_cap > 0 && i < 2 * keys; i++)
        tile->scores[i] = capped(tile->scores[i], head->soft_cap);
    for (size_t lane = 0; lane < tile->count; lane++) {
        const struct cpu_query *query = &tile->queries[lane];
        for (size_t key = 0; query->mask && key < keys; key++)
            scores[key * WIDTH + lane] += query->mask[(first + key) * head->mask_stride];
        for (size_t key = first; key < smaller(query->first, first + keys); key++)
            scores[(key - first) * WIDTH + lane] = -INFINITY;
        for (size_t key = query->end > first ? query->end - first : 0; key < keys; key++)
            scores[key * WIDTH + lane] = -INFINITY;
    }
}

static void weigh_tile(struct tile *tile, size_t keys)
{
    vf *scores = tile->scores, most[] = {tile->largest[0], tile->largest[1]}, totals[2] = {0};
    for (size_t key = 0; key < keys; key++) {
        most[0] = vf_max(scores[2 * key], most[0]);
        most[1] = vf_max(scores[2 * key + 1], most[1]);
    }
    for (size_t key = 0; key < keys; key++) {
        totals[0] += scores[2 * key] = exp_of_negative(scores[2 * key] - most[0]);
        totals[1] += scores[2 * key + 1] = exp_of_negative(scores[2 * key + 1] - most[1]);
    }
    UNROLL
    for (size_t v = 0; v < 2; v++) {
        tile->factors[v] = exp_of_negative(tile->largest[v] - most[v]);
        tile->totals[v] = vf_fma(tile->totals[v], tile->factors[v], totals[v]);
        tile->largest[v] = most[v];
    }
}

static void attend_alone(const struct cpu_cache_head *head, const struct cpu_query *query, float *partial)
{
    attend_to_span(head, &(struct cpu_span){.queries = query->query,
                                            .mask = query->mask,
                                            .partials = partial,
                                            .heads = 1,
                                            .share = 1,
                                            .first = query->first,
                                            .end = query->end});
    merge_partials(partial, 1, 0, head->value_depth, query->output);
}

static void attend_tile(const struct cpu_cache_head *head, const struct cpu_query *queries, size_t count,
                        void *scratch)
{
    vf *panel = scratch, *sums = panel + 2 * head->depth, spoilt[2] = {0};
    struct tile tile = {.queries = queries,
                        .count = count,
                        .scores = sums + 2 * head->value_depth,
                        .largest = {vf_splat(-FLT_MAX), vf_splat(-FLT_MAX)}};
    memset(scratch, 0, 2 * (head->depth + head->value_depth) * sizeof(vf));
    for (size_t lane = 0; lane < count; lane++)
        for (size_t i = 0; i < head->depth; i++)
            ((float *)panel)[i * WIDTH + lane] = queries[lane].query[i] * head->scale;
    for (size_t first = queries->first, end = queries[count - 1].end; first < end; first += CPU_KEY_TILE) {
        size_t keys = smaller(CPU_KEY_TILE, end - first);
        multiply(&(struct strided){head->keys + first * head->key_stride, head->key_stride, 1, head->depth},
                 keys, panel, NULL, tile.scores);
        mask_scores(head, &tile, first, keys);
        weigh_tile(&tile, keys);
        multiply(&(struct strided){head->values + first * head->value_stride, 1, head->value_stride, keys},
                 head->value_depth, tile.scores, tile.factors, sums);
    }
    /* The largest score adds 1, so raising a total to 1 changes only a query that weighs nothing. */
    const vf inverses[] = {1 / vf_max(vf_splat(1), tile.totals[0]), 1 / vf_max(vf_splat(1), tile.totals[1])};
    for (size_t i = 0; i < head->value_depth; i++) {
        UNROLL
        for (size_t v = 0; v < 2; v++) {
            sums[2 * i + v] *= inverses[v];
            spoilt[v] = vf_fma(sums[2 * i + v], vf_splat(0), spoilt[v]);
        }
    }
    for (size_t lane = 0; lane < count; lane++)
        for (size_t i = 0; i < head->value_depth; i++)
            queries[lane].output[i] = ((const float *)sums)[i * WIDTH + lane];
    /* A value that is not finite also spoils the queries that do not see it, despite their weight of 0. */
    for (size_t lane = 0; lane < count; lane++)
        if (isnan(spoilt[lane / LANES][lane % LANES]))
            attend_alone(head, &queries[lane], scratch);
}

/* It makes no subnormal float on the way, which would be slow. */
INLINE vf from_halves(const uint16_t *from, size_t lanes)
{
    typedef uint16_t vhalves __attribute__((vector_size(2 * LANES)));
    const uint32_t rebias = (127 - 15) << 23;
    vhalves stored = {0};
    memcpy(&stored, from, lanes * sizeof *from);
    vi half = __builtin_convertvector(stored, vi), magnitude = half & 0x7fff;
    vi is_subnormal = (vi)((vsigned)magnitude < 0x400), is_special = (vi)((vsigned)magnitude >= 0x7c00);
    vi normal = (magnitude << 13) + rebias + (is_special & rebias);
    vi subnormal = (vi)(vf_from_int(magnitude) * 0x1p-24F);
    return (vf)((subnormal & is_subnormal) | (normal & ~is_subnormal) | (half ^ magnitude) << 16);
}

static void widen_halves(const uint16_t *halves, float *output, size_t count)
{
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        prefetch_ahead(halves + at);
        vf_store(output + at, from_halves(halves + at, LANES));
    }
    if (at < count)
        vf_store_some(output + at, from_halves(halves + at, count - at), count - at);
}

static void rotate(const struct cpu_rotation *rotation, const float *input, const float *cosines,
                   const float *sines, float *output)
{
    const size_t pairs = rotation->pairs, size = rotation->size;
    for (size_t head = 0; head < rotation->heads; head++, input += size, output += size) {
        if (rotation->is_interleaved) {
            for (size_t i = 0; i < pairs; i++) {
                float a = input[2 * i], b = input[2 * i + 1];
                output[2 * i] = a * cosines[i] - b * sines[i];
                output[2 * i + 1] = a * sines[i] + b * cosines[i];
            }
        } else {
            FOR_VECTORS(at, lanes, pairs, {
                vf a = vf_load_some(input + at, lanes), b = vf_load_some(input + pairs + at, lanes);
                vf cosine = vf_load_some(cosines + at, lanes), sine = vf_load_some(sines + at, lanes);
                vf_store_some(output + at, a * cosine - b * sine, lanes);
                vf_store_some(output + pairs + at, a * sine + b * cosine, lanes);
            });
        }
        if (size > 2 * pairs)
            memcpy(output + 2 * pairs, input + 2 * pairs, (size - 2 * pairs) * sizeof *input);
    }
}

const struct cpu_decoder_kernels SIMD_SYMBOL(cpu_decoder_kernels_, SIMD_NAME) = {
    .attend_to_span = attend_to_span,
    .merge_partials = merge_partials,
    .attend_tile = attend_tile,
    .dot_rows = dot_rows,
    .weigh_rows = weigh_rows,
    .widen_halves = widen_halves,
    .rotate = rotate,
};
