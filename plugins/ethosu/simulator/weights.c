/* The decoder of the NPU's weight compression.
 *
 * A weight is a code of a sign bit below a magnitude. Frequent codes are indices into a palette; larger
 * indices stand for codes directly. A stream is a series of slices. Each has a header, perhaps a new palette,
 * and one or two sequences: the indices, and the length of the run of zeros after each.
 *
 * Both sequences are Golomb-Rice coded, as a unary quotient and a remainder of fixed width. They are
 * interleaved in chunks: a chunk has the unary bits of both, then the remainders for the quotients that the
 * chunk before it finished. A chunk omits the indices if they are MAX_LEAD values ahead of the runs, and the
 * runs if they are ahead at all. */
#include "weights.h"

#include <string.h>

enum { RUNS_ABSENT = 6, END_OF_SLICES = 7, INDICES_RAW = 7 };
enum { CHUNK = 12, SHORT_CHUNK = 8, MAX_LEAD = 8, MAX_CODE = 511, MAX_QUOTIENT = 1 << 25 };

struct reader {
    const uint8_t *next, *end;
    uint64_t window;
    unsigned held;
    bool overrun; /* reads past the end give zeros */
};

struct palette {
    uint16_t entries[32];
    unsigned size, entry_bits, direct_offset;
};

struct sequence {
    uint32_t *values; /* quotients at first, completed in place */
    unsigned wanted, started, completed;
    unsigned remainder_bits;
    uint32_t open_quotient;
};

struct slice {
    struct sequence indices, runs;
    bool raw, truncated, new_palette;
};

struct sink {
    int16_t *weights; /* zeroed, so a run only skips */
    size_t count, at;
};

static void refill(struct reader *reader, unsigned bits)
{
    for (; reader->held <= 56 && reader->next < reader->end; reader->held += 8)
        reader->window |= (uint64_t)*reader->next++ << reader->held;
    if (reader->held < bits) {
        reader->overrun = true;
        reader->held = bits;
    }
}

static inline unsigned take(struct reader *reader, unsigned bits)
{
    if (reader->held < bits)
        refill(reader, bits);
    unsigned field = reader->window & ((1U << bits) - 1);
    reader->window >>= bits;
    reader->held -= bits;
    return field;
}

static void read_palette(struct reader *reader, struct palette *palette)
{
    palette->direct_offset = take(reader, 5);
    palette->size = take(reader, 5);
    palette->size += palette->size != 0;
    palette->entry_bits = take(reader, 3) + 2;
    for (unsigned i = 0; i < palette->size; i++)
        palette->entries[i] = take(reader, palette->entry_bits);
}

static unsigned raw_index_bits(const struct palette *palette)
{
    return palette->size ? 32 - (unsigned)__builtin_clz(palette->size - 1) : palette->entry_bits;
}

static bool read_header(struct reader *reader, unsigned run_mode, struct palette *palette,
                        struct slice *slice)
{
    unsigned count = take(reader, 15) + 1;
    unsigned index_mode = take(reader, 3);

    slice->truncated = take(reader, 1);
    slice->new_palette = take(reader, 1);
    if (slice->new_palette)
        read_palette(reader, palette);
    slice->raw = index_mode == INDICES_RAW;
    slice->indices.wanted = count;
    slice->indices.remainder_bits = slice->raw ? raw_index_bits(palette) : index_mode;
    slice->runs.wanted = run_mode == RUNS_ABSENT ? 0 : count + slice->new_palette;
    slice->runs.remainder_bits = run_mode;
    return palette->entry_bits && index_mode != 6 && (run_mode <= 3 || run_mode == RUNS_ABSENT);
}

static void advance(struct sequence *sequence, unsigned increment, bool closes)
{
    sequence->open_quotient += increment;
    sequence->values[sequence->started] = sequence->open_quotient;
    sequence->started += closes;
    sequence->open_quotient *= !closes;
}

static void read_remainders(struct reader *reader, struct sequence *sequence, unsigned end)
{
    for (; sequence->completed < end && sequence->completed < sequence->wanted; sequence->completed++) {
        uint32_t *value = &sequence->values[sequence->completed];
        *value = *value << sequence->remainder_bits | take(reader, sequence->remainder_bits);
    }
}

static void read_chunk(struct reader *reader, struct slice *slice)
{
    struct sequence *indices = &slice->indices, *runs = &slice->runs;
    unsigned earlier_indices = indices->started, earlier_runs = runs->started;
    int lead = runs->wanted ? (int)earlier_indices - (int)earlier_runs : 0;
    bool has_indices = earlier_indices < indices->wanted && lead < MAX_LEAD;
    unsigned first_bits = has_indices && !slice->raw ? take(reader, CHUNK) : 0;

    if (earlier_runs < runs->wanted && lead >= 0) {
        unsigned length = runs->remainder_bits == 3 ? SHORT_CHUNK : CHUNK;
        for (unsigned bits = take(reader, length); length > 0; length--, bits >>= 1)
            advance(runs, bits & 1, !(bits & 1));
    }
    if (has_indices) {
        unsigned length = slice->raw && indices->remainder_bits > 5 ? SHORT_CHUNK : CHUNK;
        for (; length > 0; length--, first_bits >>= 1) {
            unsigned increment = (first_bits & 1) + take(reader, first_bits & 1);
            advance(indices, increment, (increment < 2) | slice->truncated);
        }
    }
    read_remainders(reader, indices, earlier_indices);
    read_remainders(reader, runs, earlier_runs);
}

static bool read_chunks(struct reader *reader, struct slice *slice)
{
    while (slice->indices.completed < slice->indices.wanted || slice->runs.completed < slice->runs.wanted) {
        read_chunk(reader, slice);
        if (reader->overrun || slice->indices.open_quotient > MAX_QUOTIENT ||
            slice->runs.open_quotient > MAX_QUOTIENT)
            return false;
    }
    return true;
}

static int16_t weight_of(unsigned code)
{
    int magnitude = code >> 1;
    return code & 1 ? -magnitude : magnitude;
}

static bool skip_zeros(struct sink *sink, uint32_t run)
{
    if (run > sink->count - sink->at)
        return false;
    sink->at += run;
    return true;
}

static bool emit(const struct slice *slice, const struct palette *palette, struct sink *sink)
{
    const uint32_t *run = slice->runs.wanted ? slice->runs.values : NULL;

    if (run && slice->new_palette && !skip_zeros(sink, *run++))
        return false;
    for (unsigned i = 0; i < slice->indices.wanted; i++) {
        uint32_t index = slice->indices.values[i];
        uint32_t code =
            index < palette->size ? palette->entries[index] : index - palette->size + palette->direct_offset;
        if (code > MAX_CODE || sink->at == sink->count)
            return false;
        sink->weights[sink->at++] = weight_of(code);
        if (run && !skip_zeros(sink, *run++))
            return false;
    }
    return true;
}

bool ethosu_weights_expand(const uint8_t *bytes, size_t size, int16_t *weights, size_t count,
                           struct ethosu_slice_memory *memory, struct ethosu_error *error)
{
    struct reader reader = {.next = bytes, .end = bytes + size};
    struct palette palette = {0};
    struct sink sink = {.weights = weights, .count = count};

    memset(weights, 0, count * sizeof *weights);
    while (reader.next < reader.end || reader.held >= 3) {
        unsigned run_mode = take(&reader, 3);
        if (run_mode == END_OF_SLICES) {
            take(&reader, reader.held % 8);
            continue;
        }
        struct slice slice = {.indices.values = memory->indices, .runs.values = memory->runs};
        if (!read_header(&reader, run_mode, &palette, &slice) || !read_chunks(&reader, &slice))
            return ETHOSU_FAIL(error, ETHOSU_INVALID, "its weight stream is damaged after %zu weights",
                               sink.at);
        if (!emit(&slice, &palette, &sink))
            return ETHOSU_FAIL(error, ETHOSU_INVALID,
                               "its weight stream does not decode to the %zu weights needed", count);
    }
    if (sink.at != count)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its weight stream holds %zu weights, not %zu", sink.at,
                           count);
    return true;
}

/* The fast format has one header, and then fields of one width: bytes with an offset, or indices into the
 * header's palette. It is padded to a multiple of the header's size. */
bool ethosu_weights_expand_fast(const uint8_t *bytes, size_t size, int16_t *weights, size_t count,
                                struct ethosu_error *error)
{
    enum { HEADER = 32, RAW = 1, SMALL_PALETTE = 2, OFFSET_AT = 13, PALETTE = 16 };
    unsigned bits = !size || bytes[0] & RAW ? 8 : bytes[0] & SMALL_PALETTE ? 2 : 4;
    size_t needed = HEADER + (count * bits / 8 + HEADER - 1) / HEADER * HEADER;

    if (size != needed)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its weight stream has %zu bytes, not %zu", size, needed);
    struct reader reader = {.next = bytes + OFFSET_AT, .end = bytes + size};
    int16_t offset = (int8_t)take(&reader, 8), palette[PALETTE];
    for (int i = 0; i < PALETTE; i++)
        palette[i] = weight_of(take(&reader, 9));
    for (size_t i = 0; i < count; i++)
        weights[i] = bits == 8 ? (int8_t)bytes[HEADER + i] - offset : palette[take(&reader, bits)];
    return true;
}
