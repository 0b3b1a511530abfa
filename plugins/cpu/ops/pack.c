/* Rearranges constants into the panels that the float matrix kernels read. */
#include "gemm.h"

enum {
    MIN_RELEASED_RUN = 4096,  /* bytes; a shorter one holds no page */
    MIN_HALVES = 1 << 14,     /* estimate: fewer weights stay in the cache anyway */
    MIN_HALF_PANELS = 4,      /* estimate: the scratch and a narrow last panel would undo the gain */
    MAX_HALF_DEPTH = 1 << 14, /* an arbitrary bound on the scratch */
    SCANNED_RUN = 1024,       /* floats */
};

struct cpu_weight_key cpu_matrix_key(const struct cpu_matrix *matrix, enum cpu_layout layout)
{
    return (struct cpu_weight_key){matrix->tensor->constant_id,
                                   layout,
                                   {matrix->groups, matrix->columns, matrix->column_stride,
                                    matrix->element_stride, matrix->segments, matrix->length,
                                    matrix->variant}};
}

void cpu_release_columns(tenon_call *call, const struct cpu_matrix *matrix, size_t end, size_t *released)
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
                           (const char *)tensor->data +
                               cpu_segment_start(matrix, first, segment) * sizeof(float),
                           columns, matrix->column_stride, matrix->length, matrix->element_stride);
            continue;
        }
        for (size_t column = 0; column < columns; column++)
            cpu_read_reals(tensor, cpu_segment_start(matrix, first + column, segment), matrix->element_stride,
                           matrix->length, rows + column * matrix->length);
        cpu_fill_panel(panel, width, rows, columns, matrix->length, matrix->length, 1);
    }
}

static struct cpu_packed pack_panels(struct cpu_builder *builder, const struct cpu_matrix *matrix,
                                     bool in_halves)
{
    size_t lanes = builder->kernels->lanes, panel_width = builder->kernels->panel_width;
    size_t column_bytes = matrix->segments * matrix->length * (in_halves ? sizeof(uint16_t) : sizeof(float));
    size_t group_bytes = cpu_size_product(cpu_round_up(matrix->columns, lanes), column_bytes);
    struct cpu_weight_key key =
        cpu_matrix_key(matrix, in_halves ? CPU_LAYOUT_HALF_PANELS : CPU_LAYOUT_FLOAT_PANELS);
    bool fresh;
    char *data = cpu_weights(builder, &key, cpu_size_product(group_bytes, matrix->groups), &fresh);
    float *rows =
        fresh ? cpu_alloc_temporary(builder, matrix->length, (1 + in_halves) * panel_width * sizeof(float))
              : NULL;
    for (size_t group = 0, released = 0; rows && group < matrix->groups; group++) {
        for (size_t first = 0; first < matrix->columns; first += panel_width) {
            size_t columns = cpu_min(panel_width, matrix->columns - first);
            size_t width = cpu_round_up(columns, lanes);
            char *panel = data + group * group_bytes + first * column_bytes;
            float *floats = in_halves ? rows + matrix->length * panel_width : cpu_floats_out(panel);
            pack_float_panel(matrix, group * matrix->columns + first, columns, width, rows, floats);
            if (in_halves)
                builder->kernels->to_halves(floats, panel, matrix->length * width);
            cpu_release_columns(builder->call, matrix, group * matrix->columns + first + columns, &released);
        }
    }
    cpu_free(builder, rows);
    return (struct cpu_packed){.data = data,
                               .group_bytes = group_bytes,
                               .panel_width = panel_width,
                               .depth = matrix->length,
                               .in_halves = in_halves};
}

struct cpu_packed cpu_pack_floats(struct cpu_builder *builder, const struct cpu_matrix *matrix)
{
    return pack_panels(builder, matrix, false);
}

static bool holds_halves(struct cpu_builder *builder, const tenon_tensor *constant)
{
    if (constant->type != TENON_TYPE_FLOAT32)
        return constant->type == TENON_TYPE_FLOAT16;
    bool local, fresh;
    bool *answer = cpu_finding(builder, constant, CPU_IS_HALF, &local, sizeof local, &fresh);
    if (fresh) {
        size_t done = 0, count = tenon_elements(constant);
        while (done < count &&
               builder->kernels->are_halves((const char *)constant->data + done * sizeof(float),
                                            cpu_min(SCANNED_RUN, count - done)))
            done += SCANNED_RUN;
        *answer = done >= count;
    }
    return *answer;
}

struct cpu_packed cpu_pack_compactly(struct cpu_builder *builder, const struct cpu_matrix *matrix)
{
    bool pays = builder->kernels->half_gemm && matrix->groups == 1 && matrix->segments == 1 &&
                matrix->columns >= MIN_HALF_PANELS * builder->kernels->panel_width &&
                matrix->length <= MAX_HALF_DEPTH &&
                cpu_size_product(matrix->columns, matrix->length) >= MIN_HALVES;
    return pack_panels(builder, matrix, pays && !builder->status && holds_halves(builder, matrix->tensor));
}

struct cpu_packed cpu_pack_winograd(struct cpu_builder *builder, const struct cpu_matrix *matrix, size_t size)
{
    size_t lanes = builder->kernels->lanes, panel_width = builder->kernels->panel_width,
           depth = matrix->length;
    /* An extra cache line in the stride keeps the positions from mapping to the same cache sets. */
    size_t stride = cpu_round_up(matrix->columns, lanes) * depth + CPU_MAX_LANES;
    struct cpu_weight_key key = cpu_matrix_key(matrix, CPU_LAYOUT_WINOGRAD);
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
    return (struct cpu_packed){.data = (const char *)data,
                               .group_bytes = stride * sizeof(float),
                               .panel_width = panel_width,
                               .depth = depth};
}
