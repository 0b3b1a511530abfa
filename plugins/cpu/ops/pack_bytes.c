/* Chooses the 8-bit matrix kernels for a constant, and rearranges it into their panels.
 *
 * The narrow kernels sum pairs of products in 16 bits, which two large weights of one sign would overflow.
 * Weights with one scale for the whole tensor have few such pairs, so those are split over two steps. */
#include "gemm.h"
#include "plugins/common/transpose.h"

enum {
    MIN_NARROW_LENGTH = 8, /* estimate: the narrow kernels pad shorter segments by too much */
    STEPS_PER_EXCESS = 5, /* they are about a third faster, and pay if at most one step in so many is split */
    TOO_MANY = INT32_MAX,
};

/* Reads a segment as signed bytes, and returns their sum. */
static uint32_t read_bytes(const struct cpu_matrix *matrix, size_t start, int8_t *bytes)
{
    const uint32_t odd_bytes = 0x00ff00ff, signs = 0x80808080;
    const uint32_t xor_mask = matrix->tensor->type == TENON_TYPE_UINT8 ? signs : 0;
    const uint8_t *from = (const uint8_t *)matrix->tensor->data + start;
    size_t i = 0, length = matrix->length, stride = matrix->element_stride;
    word_vector sums = {0};
    for (; stride == 1 && i + sizeof sums <= length; i += sizeof sums) {
        word_vector some;
        memcpy(&some, from + i, sizeof some);
        some ^= xor_mask;
        memcpy(bytes + i, &some, sizeof some);
        /* Sums the bytes of each word: offset by 128, added in pairs, and then the two pairs. */
        some ^= signs;
        some = (some & odd_bytes) + (some >> 8 & odd_bytes);
        sums += (some & 0xffff) + (some >> 16);
    }
    uint32_t sum = sums[0] + sums[1] + sums[2] + sums[3] - 128 * (uint32_t)i;
    for (; i < length; i++) {
        bytes[i] = (int8_t)(from[i * stride] ^ (uint8_t)xor_mask);
        sum += (uint32_t)bytes[i];
    }
    return sum;
}

/* `rows` is scratch for one segment of each column of the panel, with zeros after each. */
static void pack_byte_panel(const struct cpu_matrix *matrix, size_t first, size_t columns, size_t width,
                            size_t dot_depth, int8_t *rows, char *panel, int32_t *sums)
{
    size_t depth = cpu_round_up(matrix->length, dot_depth);
    memset(rows + columns * depth, 0, (width - columns) * depth);
    memset(sums, 0, columns * sizeof *sums);
    for (size_t segment = 0; segment < matrix->segments; segment++, panel += depth * width) {
        for (size_t column = 0; column < columns; column++) {
            uint32_t sum =
                read_bytes(matrix, cpu_segment_start(matrix, first + column, segment), rows + column * depth);
            sums[column] = (int32_t)((uint32_t)sums[column] + sum);
        }
        transpose_elements(rows, depth, panel, width * dot_depth, width, depth / dot_depth, dot_depth);
    }
}

static bool is_narrow(const tenon_tensor *weights)
{
    enum { BLOCK = 256 }; /* a loop of a fixed length is vectorised */
    const uint8_t *bytes = weights->data;
    const uint8_t offset = CPU_NARROW_WEIGHT + (weights->type == TENON_TYPE_UINT8 ? 128 : 0);
    uint8_t largest = 0;
    size_t done = 0;
    for (; done + BLOCK <= weights->bytes && largest <= 2 * CPU_NARROW_WEIGHT; done += BLOCK) {
        for (size_t i = 0; i < BLOCK; i++) {
            uint8_t value = (uint8_t)(bytes[done + i] + offset);
            largest = value > largest ? value : largest;
        }
    }
    for (; done < weights->bytes && largest <= 2 * CPU_NARROW_WEIGHT; done++)
        largest = (uint8_t)(bytes[done] + offset);
    return largest <= 2 * CPU_NARROW_WEIGHT;
}

static bool is_known_narrow(struct cpu_builder *builder, const tenon_tensor *weights)
{
    bool local, fresh;
    bool *narrow = cpu_finding(builder, weights, CPU_IS_NARROW, &local, sizeof local, &fresh);
    if (fresh)
        *narrow = is_narrow(weights);
    return *narrow;
}

typedef int16_t signed_pairs __attribute__((vector_size(sizeof(word_vector))));

/* All ones in each pair of weights that the narrow kernels cannot take. */
static word_vector large_pairs(const int8_t *weights)
{
    word_vector words;
    memcpy(&words, weights, sizeof words);
    signed_pairs sums = ((signed_pairs)words >> 8) + ((signed_pairs)(words << 8) >> 8);
    return (word_vector)((sums > 2 * CPU_NARROW_WEIGHT) | (sums < -2 * CPU_NARROW_WEIGHT));
}

/* `row` and `large` are scratch for a segment, padded with zeros to whole vectors. */
static size_t count_panel_excess(const struct cpu_matrix *matrix, size_t first, size_t end, int8_t *row,
                                 word_vector *large)
{
    size_t vectors = cpu_divide_up(matrix->length, sizeof *large), count = 0;
    for (size_t segment = 0; segment < matrix->segments; segment++) {
        memset(large, 0, vectors * sizeof *large);
        for (size_t column = first; column < end; column++) {
            read_bytes(matrix, cpu_segment_start(matrix, column, segment), row);
            for (size_t i = 0; i < vectors; i++)
                large[i] |= large_pairs(row + i * sizeof *large);
        }
        for (size_t i = 0; i < 4 * vectors; i++)
            count += large[i / 4][i % 4] != 0;
    }
    return count;
}

/* TOO_MANY as soon as the panels so far have more than would pay. */
static uint32_t count_excess(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                             const struct cpu_dot_kernels *dot)
{
    size_t vectors = cpu_divide_up(matrix->length, sizeof(word_vector)), count = 0;
    size_t steps = matrix->segments * cpu_divide_up(matrix->length, dot->dot_depth);
    word_vector *scratch = cpu_alloc_temporary(builder, 2 * vectors, sizeof *scratch);
    bool pays = scratch;
    for (size_t first = 0, end; pays && first < matrix->columns; first = end) {
        end = cpu_min(first + dot->panel_width, matrix->columns);
        count += count_panel_excess(matrix, first, end, (int8_t *)(scratch + vectors), scratch);
        /* The first panels get the benefit of the doubt. */
        size_t allowed_panels = first / dot->panel_width + (end < matrix->columns ? 2 : 1);
        pays = count * STEPS_PER_EXCESS <= allowed_panels * steps && count < TOO_MANY;
    }
    cpu_free(builder, scratch);
    return pays ? (uint32_t)count : TOO_MANY;
}

struct cpu_byte_plan cpu_plan_bytes(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                    bool allows_excess)
{
    const struct cpu_dot_kernels *dot = builder->plugin->isa->dot;
    if (!dot->narrow || matrix->length < MIN_NARROW_LENGTH)
        return (struct cpu_byte_plan){dot, 0};
    if (is_known_narrow(builder, matrix->tensor))
        return (struct cpu_byte_plan){dot->narrow, 0};
    if (!allows_excess || matrix->groups > 1)
        return (struct cpu_byte_plan){dot, 0};
    struct cpu_weight_key key = cpu_matrix_key(matrix, CPU_LAYOUT_EXCESS_COUNT);
    bool fresh;
    uint32_t *count = cpu_weights(builder, &key, sizeof *count, &fresh);
    if (fresh)
        *count = count_excess(builder, matrix, dot->narrow);
    return count && *count != TOO_MANY ? (struct cpu_byte_plan){dot->narrow, *count}
                                       : (struct cpu_byte_plan){dot, 0};
}

/* Where a step of the panel has a large pair, the second weights of all its pairs become a step of their own.
 * Returns the end of those. */
static struct cpu_excess *move_excess(int8_t *panel, size_t step_bytes, size_t segments, size_t depth,
                                      struct cpu_excess *to)
{
    for (size_t segment = 0; segment < segments; segment++) {
        for (size_t offset = 0; offset < depth; offset += sizeof(uint32_t), panel += step_bytes) {
            word_vector large = {0};
            for (size_t i = 0; i < step_bytes; i += sizeof large)
                large |= large_pairs(panel + i);
            if (!(large[0] | large[1] | large[2] | large[3]))
                continue;
            *to = (struct cpu_excess){.segment = (uint32_t)segment, .offset = (uint32_t)offset};
            for (size_t i = 1; i < step_bytes; i += 2) {
                to->weights[i] = panel[i];
                panel[i] = 0;
            }
            to++;
        }
    }
    return to;
}

struct cpu_packed cpu_pack_bytes(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                 struct cpu_byte_plan plan)
{
    const struct cpu_dot_kernels *dot = plan.dot;
    size_t dot_depth = dot->dot_depth, depth = cpu_round_up(matrix->length, dot_depth),
           column_bytes = matrix->segments * depth;
    size_t group_bytes = cpu_size_product(cpu_round_up(matrix->columns, dot->lanes), column_bytes);
    size_t all_columns = matrix->groups * matrix->columns;
    size_t panel_bytes = tenon_align(cpu_size_product(group_bytes, matrix->groups));
    struct cpu_weight_key key = cpu_matrix_key(matrix, CPU_LAYOUT_BYTE_PANELS);
    key.details[7] = dot_depth;
    size_t start_count = plan.excess ? cpu_divide_up(matrix->columns, dot->panel_width) + 1 : 0;
    size_t table_bytes = (all_columns + start_count) * sizeof(int32_t);
    bool fresh;
    char *data = cpu_weights(builder, &key,
                             panel_bytes + table_bytes + plan.excess * sizeof(struct cpu_excess), &fresh);
    int32_t *sums = data ? (int32_t *)(data + panel_bytes) : NULL;
    uint32_t *starts = sums && plan.excess ? (uint32_t *)(sums + all_columns) : NULL;
    struct cpu_excess *excess = starts ? (struct cpu_excess *)(starts + start_count) : NULL, *next = excess;
    size_t widest = cpu_min(dot->panel_width, cpu_round_up(matrix->columns, dot->lanes));
    int8_t *rows = fresh && sums ? cpu_alloc_temporary(builder, depth, widest) : NULL;
    for (size_t group = 0, released = 0; rows && group < matrix->groups; group++) {
        for (size_t first = 0; first < matrix->columns; first += dot->panel_width) {
            size_t columns = cpu_min(dot->panel_width, matrix->columns - first),
                   column = group * matrix->columns + first;
            size_t width = cpu_round_up(columns, dot->lanes);
            char *panel = data + group * group_bytes + first * column_bytes;
            pack_byte_panel(matrix, column, columns, width, dot_depth, rows, panel, sums + column);
            if (starts) {
                starts[first / dot->panel_width] = (uint32_t)(next - excess);
                next = move_excess((int8_t *)panel, width * dot_depth, matrix->segments, depth, next);
                starts[first / dot->panel_width + 1] = (uint32_t)(next - excess);
            }
            cpu_release_columns(builder->call, matrix, column + columns, &released);
        }
    }
    cpu_free(builder, rows);
    return (struct cpu_packed){data, group_bytes, dot->panel_width, depth, sums, excess, starts, false};
}
