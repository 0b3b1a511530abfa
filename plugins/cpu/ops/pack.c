/* Rearranges constants into the panels that the matrix kernels read. */
#include "gemm.h"
#include "plugins/common/transpose.h"

enum {
    MIN_RELEASED_RUN = 4096, /* bytes; a shorter one holds no page */
    MIN_NARROW_LENGTH = 8,   /* estimate: the narrow kernels pad shorter segments by too much */
};

static size_t segment_start(const struct cpu_matrix *matrix, size_t column, size_t segment)
{
    return column * matrix->column_stride +
           (matrix->starts ? matrix->starts[segment] : segment * matrix->length * matrix->element_stride);
}

static struct cpu_weight_key key_of(const struct cpu_matrix *matrix, enum cpu_layout layout)
{
    return (struct cpu_weight_key){matrix->tensor->constant_id,
                                   layout,
                                   {matrix->groups, matrix->columns, matrix->column_stride,
                                    matrix->element_stride, matrix->segments, matrix->length,
                                    matrix->variant}};
}

/* Lets the host release the constant's columns before `end`, now and then. `released` is the last such end.
 */
static void release_columns(tenon_call *call, const struct cpu_matrix *matrix, size_t end, size_t *released)
{
    const tenon_tensor *tensor = matrix->tensor;
    if ((end - *released) * CPU_RELEASED_PARTS < matrix->groups * matrix->columns || matrix->starts ||
        !cpu_is_released_in_parts(tensor, 1 + matrix->sharers))
        return;
    size_t size = tenon_type_bytes(tensor->type), column_bytes = matrix->column_stride * size;
    if (matrix->element_stride == 1) {
        call->host->constant_part_done(call, tensor, *released * column_bytes,
                                       (end - *released) * column_bytes);
    } else {
        /* The columns run across the rows. Each call starts at column 0, to take in the pages at the cuts. */
        if ((end - *released) * size < MIN_RELEASED_RUN)
            return;
        for (size_t row = 0; row < tensor->bytes; row += matrix->element_stride * size)
            call->host->constant_part_done(call, tensor, row, end * size);
    }
    *released = end;
}

void cpu_fill_panel(float *panel, size_t width, const void *from, size_t columns, size_t column_stride,
                    size_t depth, size_t element_stride)
{
    if (columns < width)
        memset(panel, 0, depth * width * sizeof(float));
    if (column_stride == 1 || columns == 1) {
        for (size_t i = 0; i < depth; i++)
            memcpy(panel + i * width, (const char *)from + i * element_stride * sizeof(float),
                   columns * sizeof(float));
        return;
    }
    cpu_transpose_words(from, column_stride * sizeof(float), panel, width * sizeof(float), columns, depth);
}

/* `rows` is scratch for one segment of each column of the panel. */
static void pack_float_panel(const struct cpu_matrix *matrix, size_t first, size_t columns, size_t width,
                             float *rows, float *panel)
{
    const tenon_tensor *tensor = matrix->tensor;
    for (size_t segment = 0; segment < matrix->segments; segment++, panel += matrix->length * width) {
        if (tensor->type == TENON_TYPE_FLOAT32) {
            cpu_fill_panel(panel, width,
                           (const char *)tensor->data + segment_start(matrix, first, segment) * sizeof(float),
                           columns, matrix->column_stride, matrix->length, matrix->element_stride);
            continue;
        }
        for (size_t column = 0; column < columns; column++)
            cpu_read_reals(tensor, segment_start(matrix, first + column, segment), matrix->element_stride,
                           matrix->length, rows + column * matrix->length);
        cpu_fill_panel(panel, width, rows, columns, matrix->length, matrix->length, 1);
    }
}

struct cpu_packed cpu_pack_floats(struct cpu_builder *builder, const struct cpu_matrix *matrix)
{
    size_t lanes = builder->kernels->lanes, panel_width = builder->kernels->panel_width;
    size_t column_bytes = matrix->segments * matrix->length * sizeof(float);
    size_t group_bytes = cpu_size_product(cpu_round_up(matrix->columns, lanes), column_bytes);
    struct cpu_weight_key key = key_of(matrix, CPU_LAYOUT_FLOAT_PANELS);
    bool fresh;
    char *data = cpu_weights(builder, &key, cpu_size_product(group_bytes, matrix->groups), &fresh);
    float *rows = fresh ? cpu_alloc_temporary(builder, matrix->length, panel_width * sizeof(float)) : NULL;
    for (size_t group = 0, released = 0; rows && group < matrix->groups; group++) {
        for (size_t first = 0; first < matrix->columns; first += panel_width) {
            size_t columns = cpu_min(panel_width, matrix->columns - first);
            pack_float_panel(matrix, group * matrix->columns + first, columns, cpu_round_up(columns, lanes),
                             rows, cpu_floats_out(data + group * group_bytes + first * column_bytes));
            release_columns(builder->call, matrix, group * matrix->columns + first + columns, &released);
        }
    }
    cpu_free(builder, rows);
    return (struct cpu_packed){data, group_bytes, panel_width, matrix->length, NULL};
}

struct cpu_packed cpu_pack_winograd(struct cpu_builder *builder, const struct cpu_matrix *matrix, size_t size)
{
    size_t lanes = builder->kernels->lanes, panel_width = builder->kernels->panel_width,
           depth = matrix->length;
    /* An extra cache line in the stride keeps the positions from mapping to the same cache sets. */
    size_t stride = cpu_round_up(matrix->columns, lanes) * depth + CPU_MAX_LANES;
    struct cpu_weight_key key = key_of(matrix, CPU_LAYOUT_WINOGRAD);
    bool fresh;
    float *data = cpu_weights(
        builder, &key, cpu_size_product(stride, ((size + 2) * (size + 2) + 1) * sizeof(float)), &fresh);
    float *taps = fresh ? cpu_alloc_temporary(builder, (9 + 1) * depth, panel_width * sizeof(float)) : NULL;
    for (size_t first = 0; taps && first < matrix->columns; first += panel_width) {
        size_t columns = cpu_min(panel_width, matrix->columns - first), width = cpu_round_up(columns, lanes);
        pack_float_panel(matrix, first, columns, width, taps + 9 * depth * panel_width, taps);
        builder->kernels->winograd_weights(size, taps, depth * width, data + first * depth, stride);
    }
    cpu_free(builder, taps);
    return (struct cpu_packed){(const char *)data, stride * sizeof(float), panel_width, depth, NULL};
}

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
                read_bytes(matrix, segment_start(matrix, first + column, segment), rows + column * depth);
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

const struct cpu_dot_kernels *cpu_dot_kernels_for(struct cpu_builder *builder,
                                                  const struct cpu_matrix *matrix)
{
    const struct cpu_dot_kernels *dot = builder->plugin->isa->dot;
    if (!dot->narrow || matrix->length < MIN_NARROW_LENGTH)
        return dot;
    bool local, fresh;
    bool *narrow = cpu_finding(builder, matrix->tensor, CPU_IS_NARROW, &local, sizeof local, &fresh);
    if (fresh)
        *narrow = is_narrow(matrix->tensor);
    return *narrow ? dot->narrow : dot;
}

struct cpu_packed cpu_pack_bytes(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                 const struct cpu_dot_kernels *dot)
{
    size_t dot_depth = dot->dot_depth, depth = cpu_round_up(matrix->length, dot_depth),
           column_bytes = matrix->segments * depth;
    size_t group_bytes = cpu_size_product(cpu_round_up(matrix->columns, dot->lanes), column_bytes);
    size_t all_columns = matrix->groups * matrix->columns;
    size_t panel_bytes = tenon_align(cpu_size_product(group_bytes, matrix->groups));
    struct cpu_weight_key key = key_of(matrix, CPU_LAYOUT_BYTE_PANELS);
    key.details[7] = dot_depth;
    bool fresh;
    char *data = cpu_weights(builder, &key, panel_bytes + all_columns * sizeof(int32_t), &fresh);
    int32_t *sums = data ? (int32_t *)(data + panel_bytes) : NULL;
    size_t widest = cpu_min(dot->panel_width, cpu_round_up(matrix->columns, dot->lanes));
    int8_t *rows = fresh && sums ? cpu_alloc_temporary(builder, depth, widest) : NULL;
    for (size_t group = 0, released = 0; rows && group < matrix->groups; group++) {
        for (size_t first = 0; first < matrix->columns; first += dot->panel_width) {
            size_t columns = cpu_min(dot->panel_width, matrix->columns - first),
                   column = group * matrix->columns + first;
            pack_byte_panel(matrix, column, columns, cpu_round_up(columns, dot->lanes), dot_depth, rows,
                            data + group * group_bytes + first * column_bytes, sums + column);
            release_columns(builder->call, matrix, column + columns, &released);
        }
    }
    cpu_free(builder, rows);
    return (struct cpu_packed){data, group_bytes, dot->panel_width, depth, sums};
}
