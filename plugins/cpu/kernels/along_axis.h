/* Kernels that combine the elements along an axis. */
#ifndef CPU_KERNELS_ALONG_AXIS_H
#define CPU_KERNELS_ALONG_AXIS_H

#include "transcendental.h"

INLINE vf largest_in_row(const float *input, size_t columns)
{
    vf largest = vf_splat(-INFINITY);
    FOR_VECTORS(i, lanes, columns,
                largest = vf_max(largest, vf_keep(vf_load_some(input + i, lanes), lanes, largest)));
    return vf_splat(vf_largest(largest));
}

static void softmax(const float *input, float *output, size_t rows, size_t columns, float beta)
{
    for (size_t row = 0; row < rows; row++, input += columns, output += columns) {
        vf largest = largest_in_row(input, columns), sum = vf_splat(0);
        FOR_VECTORS(i, lanes, columns, {
            vf power = exp_of_negative((vf_load_some(input + i, lanes) - largest) * beta);
            sum += vf_keep(power, lanes, vf_splat(0));
            vf_store_some(output + i, power, lanes);
        });
        float share = 1 / vf_sum(sum);
        FOR_VECTORS(i, lanes, columns,
                    vf_store_some(output + i, vf_load_some(output + i, lanes) * share, lanes));
    }
}

static void log_softmax(const float *input, float *output, size_t rows, size_t columns)
{
    for (size_t row = 0; row < rows; row++, input += columns, output += columns) {
        vf largest = largest_in_row(input, columns), sum = vf_splat(0);
        FOR_VECTORS(i, lanes, columns,
                    sum +=
                    vf_keep(exp_of_negative(vf_load_some(input + i, lanes) - largest), lanes, vf_splat(0)));
        vf logarithm = vf_log(vf_splat(vf_sum(sum)));
        FOR_VECTORS(i, lanes, columns,
                    vf_store_some(output + i, vf_load_some(input + i, lanes) - largest - logarithm, lanes));
    }
}

/* Long sums are added in blocks of REDUCE_BLOCK terms, which limits their rounding error. */
enum { REDUCE_BLOCK = 256, REDUCE_VECTORS = 4 };

/* The sum of the deviations from `centre`, or of their squares. */
INLINE float sum_about(const float *input, size_t count, float centre, const bool squared)
{
    vf total = vf_splat(0);
    for (size_t done = 0; done < count; done += REDUCE_BLOCK * LANES) {
        size_t block = count - done < REDUCE_BLOCK * LANES ? count - done : REDUCE_BLOCK * LANES;
        vf part = vf_splat(0);
        FOR_VECTORS(i, lanes, block, {
            vf deviation = vf_keep(vf_load_some(input + done + i, lanes) - centre, lanes, vf_splat(0));
            part = squared ? vf_fma(deviation, deviation, part) : part + deviation;
        });
        total += part;
    }
    return vf_sum(total);
}

static void l2_normalize(const float *input, float *output, size_t rows, size_t columns, float epsilon)
{
    for (size_t row = 0; row < rows; row++, input += columns, output += columns) {
        vf norm = vf_max(vf_splat(epsilon), vf_sqrt(vf_splat(sum_about(input, columns, 0, true))));
        vf scale = vf_select(norm == 0, norm, 1 / norm);
        FOR_VECTORS(i, lanes, columns,
                    vf_store_some(output + i, vf_load_some(input + i, lanes) * scale, lanes));
    }
}

static void layer_norm(const float *input, const float *gain, const float *bias, float *output, size_t rows,
                       size_t columns, float epsilon, bool centres)
{
    for (size_t row = 0; row < rows; row++, input += columns, output += columns) {
        float mean = centres ? sum_about(input, columns, 0, false) / (float)columns : 0;
        vf scale = 1 / vf_sqrt(vf_splat(sum_about(input, columns, mean, true) / (float)columns + epsilon));
        FOR_VECTORS(i, lanes, columns, {
            vf value = (vf_load_some(input + i, lanes) - mean) * scale;
            value = gain ? value * vf_load_some(gain + i, lanes) : value;
            vf_store_some(output + i, bias ? value + vf_load_some(bias + i, lanes) : value, lanes);
        });
    }
}

/* A minimum is the negated maximum of the negated values, so there are two ways to accumulate. */
INLINE vf accumulate(bool is_sum, vf total, vf value)
{
    // NOLINTNEXTLINE(misc-redundant-expression)
    return is_sum ? total + value : vf_select(total != total, total, vf_max(total, value));
}

struct reducer {
    struct decoder decoder;
    struct encoder encoder;
    vf sign, scale, nothing;
};

INLINE struct reducer reducer_of(const struct cpu_reduce *reduce)
{
    float sign = reduce->kind == CPU_REDUCE_MIN ? -1.0f : 1.0f;
    struct reducer reducer = {decoder_of(&reduce->input), encoder_of(&reduce->output), vf_splat(sign),
                              vf_splat(sign * reduce->factor * reduce->input.scale / reduce->output.scale),
                              vf_splat(reduce->kind == CPU_REDUCE_SUM ? 0 : -INFINITY)};
    return reducer;
}

INLINE void reduce_rows(const struct cpu_reduce *reduce, const char *input, char *output, size_t count,
                        const bool is_sum)
{
    const struct reducer with = reducer_of(reduce);
    const enum cpu_storage storage = reduce->input.storage;
    const size_t size = cpu_storage_size(storage), length = reduce->length;
    for (size_t row = 0; row < count; row++) {
        vf total = with.nothing;
        for (size_t done = 0; done < length; done += REDUCE_BLOCK * LANES) {
            size_t block = length - done < REDUCE_BLOCK * LANES ? length - done : REDUCE_BLOCK * LANES;
            const char *from = input + (row * length + done) * size;
            vf part = with.nothing;
            FOR_VECTORS(i, lanes, block, {
                vf value = load_centred(storage, &with.decoder, from + i * size, lanes) * with.sign;
                part = accumulate(is_sum, part, vf_keep(value, lanes, with.nothing));
            });
            total = accumulate(is_sum, total, part);
        }
        /* A NaN in any lane makes the result NaN. */
        float nan_or_zero = is_sum ? 0 : vf_sum(vf_select(total != total, total, vf_splat(0))); // NOLINT
        total = vf_splat(is_sum ? vf_sum(total) : vf_largest(total) + nan_or_zero);
        store_encoded(storage, output + row * size, encode_scaled(&with.encoder, total, with.scale), 1);
    }
}

INLINE void reduce_columns(const struct cpu_reduce *reduce, const char *input, char *output, size_t count,
                           const bool is_sum)
{
    const struct reducer with = reducer_of(reduce);
    const enum cpu_storage storage = reduce->input.storage;
    const size_t size = cpu_storage_size(storage), length = reduce->length, lanes = lanes_left(0, count);
    for (size_t column = 0; column < count; column += REDUCE_VECTORS * LANES) {
        size_t at[REDUCE_VECTORS];
        vf totals[REDUCE_VECTORS], parts[REDUCE_VECTORS];
        UNROLL
        for (size_t v = 0; v < REDUCE_VECTORS; v++) {
            at[v] = count < LANES ? 0 : overlapped(column + v * LANES, count) * size;
            totals[v] = parts[v] = with.nothing;
        }
        for (size_t i = 0; i < length; i++) {
            UNROLL
            for (size_t v = 0; v < REDUCE_VECTORS; v++) {
                vf value = load_centred(storage, &with.decoder, input + i * reduce->stride + at[v], lanes);
                parts[v] = accumulate(is_sum, parts[v], is_sum ? value : value * with.sign);
            }
            if ((i + 1) % REDUCE_BLOCK && i + 1 < length)
                continue;
            UNROLL
            for (size_t v = 0; v < REDUCE_VECTORS; v++) {
                totals[v] = accumulate(is_sum, totals[v], parts[v]);
                parts[v] = with.nothing;
            }
        }
        for (size_t v = 0; v < REDUCE_VECTORS; v++)
            store_encoded(storage, output + at[v], encode_scaled(&with.encoder, totals[v], with.scale),
                          lanes);
    }
}

static void reduce_axis(const struct cpu_reduce *reduce, const void *input, void *output, size_t count)
{
    bool by_rows = reduce->stride == cpu_storage_size(reduce->input.storage);
    if (by_rows && reduce->kind == CPU_REDUCE_SUM)
        reduce_rows(reduce, input, output, count, true);
    else if (by_rows)
        reduce_rows(reduce, input, output, count, false);
    else if (reduce->kind == CPU_REDUCE_SUM)
        reduce_columns(reduce, input, output, count, true);
    else
        reduce_columns(reduce, input, output, count, false);
}

/* Each lane holds value << 16 | (0xffff - index), so one integer maximum finds the largest value and,
 * among equals, the first. */
static void byte_arg_max(const uint8_t *input, uint32_t xor_mask, size_t rows, size_t columns,
                         int32_t *output)
{
    const size_t lanes = lanes_left(0, columns);
    const vi valid = (vi)(lane_numbers() < (int32_t)lanes), ranks = 0xffff - (vi)lane_numbers();
    const size_t last = columns - lanes;
    const vi first_marks = ranks | xor_mask << 16, last_marks = first_marks - (uint32_t)last;
    for (size_t row = 0; row < rows; row++, input += columns) {
        vi best = (vi_load_bytes(input + last, lanes) << 16 ^ last_marks) & valid, marks = first_marks;
        for (size_t at = 0; at < last; at += LANES, marks -= LANES)
            best = vi_max(best, vi_load_bytes(input + at, LANES) << 16 ^ marks);
        output[row] = 0xffff - (vi_largest(best) & 0xffff);
    }
}

/* Maps floats to integers that compare in the same order, with -0 equal to 0 and NaN largest. */
INLINE vi ranks_of(vf values)
{
    // cppcheck-suppress shiftTooManyBitsSigned ; GCC and Clang extend the sign
    vi magnitude = (vi)vf_abs(values), negative = (vi)((vsigned)values >> 31);
    return (vi)vf_select((vsigned)magnitude > 0x7f800000, (vf)vi_splat(INT32_MAX),
                         (vf)((magnitude ^ negative) - negative));
}

static void float_arg_max(const float *input, uint32_t xor_mask, size_t rows, size_t columns, int32_t *output)
{
    const size_t lanes = lanes_left(0, columns);
    const vf lowest = (vf)vi_splat(0x80000000);
    for (size_t row = 0; row < rows; row++, input += columns) {
        /* Indices are stored inverted, so that a maximum picks the first. */
        vi best = (vi)vf_keep((vf)(ranks_of(vf_load_some(input, lanes)) ^ xor_mask), lanes, lowest);
        vi places = ~(vi)lane_numbers();
        for (size_t next = LANES; next < columns; next += LANES) {
            size_t at = overlapped(next, columns);
            vi ranks = ranks_of(vf_load(input + at)) ^ xor_mask;
            places = (vi)vf_select((vsigned)ranks > (vsigned)best, (vf) ~((vi)lane_numbers() + (uint32_t)at),
                                   (vf)places);
            best = vi_max(best, ranks);
        }
        output[row] = ~vi_largest((vi)vf_select((vsigned)best == vi_largest(best), (vf)places, lowest));
    }
}

static void blend_lines(const struct cpu_encoding *encoding, const void *low, const void *high, float weight,
                        float *output, size_t count)
{
    const struct decoder decoder = decoder_of(encoding);
    const enum cpu_storage storage = encoding->storage;
    const size_t size = cpu_storage_size(storage);
    const vf of_low = vf_splat((1 - weight) * encoding->scale), of_high = vf_splat(weight * encoding->scale);
    FOR_VECTORS(i, lanes, count, {
        vf a = load_centred(storage, &decoder, (const char *)low + i * size, lanes);
        vf b = load_centred(storage, &decoder, (const char *)high + i * size, lanes);
        vf_store_some(output + i, vf_fma(a, of_low, b * of_high), lanes);
    });
}

INLINE void blend_pixels_into(const float *line, const struct cpu_blend *blends, size_t width,
                              size_t channels, const struct cpu_encoding *encoding, char *output,
                              const enum cpu_storage storage)
{
    const struct encoder encoder = encoder_of(encoding);
    const size_t size = cpu_storage_size(storage), lanes = lanes_left(0, channels);
    const vf scale = vf_splat(1 / encoding->scale);
    /* Outputs between the same two pixels share their loads. */
    for (size_t first = 0, end; first < width; first = end) {
        const struct cpu_blend pair = blends[first];
        for (end = first + 1; end < width && blends[end].low == pair.low && blends[end].high == pair.high;)
            end++;
        for (size_t next = 0; next < channels; next += LANES) {
            size_t at = overlapped(next, channels);
            vf low = vf_load_some(line + pair.low * channels + at, lanes) * scale;
            vf high = vf_load_some(line + pair.high * channels + at, lanes) * scale;
            for (size_t x = first; x < end; x++) {
                vf weight = vf_splat(blends[x].weight);
                /* Floats may be infinite, so they are neither subtracted nor given a weight of 0. A blend of
                 * values in range needs no clamp. */
                vf blend = storage != CPU_FLOAT    ? vf_fma(high - low, weight, low) + encoder.zero
                           : pair.low == pair.high ? low
                                                   : vf_fma(high, weight, low * (1 - weight));
                store_encoded(storage, output + (x * channels + at) * size, (vi)blend, lanes);
            }
        }
    }
}

static void blend_pixels(const float *line, const struct cpu_blend *blends, size_t width, size_t channels,
                         const struct cpu_encoding *encoding, void *output)
{
    if (encoding->storage == CPU_BYTE)
        blend_pixels_into(line, blends, width, channels, encoding, output, CPU_BYTE);
    else if (encoding->storage == CPU_FLOAT)
        blend_pixels_into(line, blends, width, channels, encoding, output, CPU_FLOAT);
    else
        blend_pixels_into(line, blends, width, channels, encoding, output, CPU_WORD);
}

#endif
