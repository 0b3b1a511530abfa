/* Products of two computed tensors, where nothing can be packed in advance: matmul and attention. */
#include <float.h>

#include "../kernels/decoder.h"
#include "gemm.h"

enum { ROWS_PER_TASK = 4 * CPU_MAX_ROWS, MAX_OPERANDS = 4 }; /* the rows are an estimate */

/* Estimates. A few rows read the right operand as it lies. Where it is shallow, packing it costs as much as
 * a task's products, unless that has more rows. */
enum { MAX_FEW_ROWS = 3, COLUMNS_OF_FEW = 256, MAX_SHALLOW_DEPTH = 256, SHALLOW_ROWS = 4 * ROWS_PER_TASK };

enum { MIN_WIDE_COLUMNS = 256 }; /* as MIN_STRIDE_TO_PREFETCH */

static const float *batch_operand(const struct cpu_step *step, const struct cpu_run *run, uint32_t input,
                                  size_t batch)
{
    const float *data = cpu_floats_in(cpu_data(run, step->inputs[input]));
    return data ? data + matrix_start(step->node, input, batch) : NULL;
}

static size_t batch_count(const tenon_tensor *output)
{
    return tenon_shape_product(&output->shape, 0, output->shape.rank - 2);
}

static bool takes_floats(const struct cpu_builder *builder, const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count && i < 3; i++)
        if (node->inputs[i]->shape.rank < 2)
            return false;
    return cpu_operands_can_be_float(builder, node);
}

struct matmul {
    size_t rows, depth, columns;
    bool b_by_rows;
    size_t panels, row_blocks, block_rows;
};

/* Only the kernel with an epilogue prefetches the results, which pays if their rows lie far apart. */
static void multiply_into_wide(const struct cpu_kernels *kernels, const float *matrix, size_t rows,
                               size_t depth, const float *panel, size_t columns, float *output,
                               size_t output_stride)
{
    static const struct cpu_epilogue nothing = {.output = {.min = -INFINITY, .max = INFINITY}};
    const char *pointers[CPU_MAX_ROWS];
    struct cpu_gemm gemm = {.rows = pointers,
                            .offsets = &(size_t){0},
                            .segments = 1,
                            .depth = depth,
                            .weights = panel,
                            .end_column = columns,
                            .output_stride = output_stride * sizeof(float),
                            .epilogue = &nothing};
    for (size_t row = 0; row < rows; row += CPU_MAX_ROWS) {
        gemm.row_count = cpu_min(rows - row, CPU_MAX_ROWS);
        for (size_t i = 0; i < gemm.row_count; i++)
            pointers[i] = (const char *)(matrix + (row + i) * depth);
        gemm.output = (char *)(output + row * output_stride);
        kernels->gemm(&gemm);
    }
}

/* Packs one panel of the right operand, and multiplies a block of rows by it. */
static void matmul_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct matmul *data = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    size_t first_column = task % data->panels * kernels->panel_width;
    size_t first_row = task / data->panels % data->row_blocks * data->block_rows;
    size_t batch = task / data->panels / data->row_blocks;
    size_t columns = cpu_min(kernels->panel_width, data->columns - first_column);
    size_t column_stride = data->b_by_rows ? data->depth : 1;
    cpu_fill_panel(cpu_floats_out(scratch), cpu_round_up(columns, kernels->lanes),
                   batch_operand(step, run, 1, batch) + first_column * column_stride, columns, column_stride,
                   data->depth, data->b_by_rows ? 1 : data->columns);
    float *output =
        cpu_floats_out(cpu_data(run, step->outputs[0])) + (batch * data->rows + first_row) * data->columns;
    const float *matrix = batch_operand(step, run, 0, batch) + first_row * data->depth;
    size_t rows = cpu_min(data->block_rows, data->rows - first_row);
    if (data->columns >= MIN_WIDE_COLUMNS)
        multiply_into_wide(kernels, matrix, rows, data->depth, cpu_floats_in(scratch), columns,
                           output + first_column, data->columns);
    else
        kernels->multiply_by_panel(matrix, rows, data->depth, cpu_floats_in(scratch), columns,
                                   output + first_column, data->columns);
}

static void few_rows_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    (void)scratch;
    const struct matmul *data = step->data;
    const struct cpu_decoder_kernels *kernels = step->plugin->isa->decoder;
    size_t first = task % data->panels * COLUMNS_OF_FEW, batch = task / data->panels;
    size_t columns = cpu_min(COLUMNS_OF_FEW, data->columns - first);
    const float *row = batch_operand(step, run, 0, batch), *matrix = batch_operand(step, run, 1, batch);
    float *output =
        cpu_floats_out(cpu_data(run, step->outputs[0])) + batch * data->rows * data->columns + first;
    for (size_t i = 0; i < data->rows; i++, row += data->depth, output += data->columns) {
        if (data->b_by_rows)
            kernels->dot_rows(row, matrix + first * data->depth, data->depth, columns, output);
        else
            kernels->weigh_rows(row, matrix + first, data->depth, columns, data->columns, output);
    }
}

bool cpu_build_matmul(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *a = node->inputs[0];
    if (!takes_floats(builder, node))
        return false;
    bool a_swapped = tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A);
    struct matmul data = {.rows = dim_from_end(&group->output->shape, 2),
                          .depth = dim_from_end(&a->shape, a_swapped ? 2 : 1),
                          .columns = dim_from_end(&group->output->shape, 1),
                          .b_by_rows = tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B)};
    bool is_few = data.rows <= MAX_FEW_ROWS;
    data.panels = cpu_divide_up(data.columns, is_few ? COLUMNS_OF_FEW : builder->kernels->panel_width);
    data.block_rows = data.depth <= MAX_SHALLOW_DEPTH ? SHALLOW_ROWS : ROWS_PER_TASK;
    data.row_blocks = cpu_divide_up(data.rows, data.block_rows);
    struct cpu_value *inputs[2];
    for (size_t i = 0; i < 2; i++)
        inputs[i] = cpu_float_input(builder, node->inputs[i]);
    if (a_swapped)
        inputs[0] = cpu_add_transpose(builder, inputs[0], NULL, tenon_elements(a) / data.rows / data.depth,
                                      data.depth, data.rows, sizeof(float));
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_step *step = cpu_add_step(builder, inputs, 2, output, &data, sizeof data);
    if (!step)
        return true;
    step->task = is_few ? few_rows_task : matmul_task;
    step->tasks = batch_count(group->output) * data.row_blocks * data.panels;
    step->work = (double)tenon_elements(group->output) * (double)data.depth / (double)builder->kernels->lanes;
    step->scratch_bytes = cpu_size_product(data.depth, builder->kernels->panel_width * sizeof(float));
    cpu_finish_output(builder, group->output, output);
    return true;
}

struct attention {
    struct cpu_attention head; /* for all the queries */
    size_t panels;
    bool by_rows;
};

/* Its values are not transposed. */
static void attend_by_rows(const struct cpu_decoder_kernels *kernels, const struct cpu_attention *head)
{
    const size_t width = head->value_depth, stride = width + CPU_PARTIAL_EXTRA;
    const struct cpu_cache_head cache = {.keys = head->keys,
                                         .values = head->values,
                                         .key_stride = head->depth,
                                         .value_stride = width,
                                         .depth = head->depth,
                                         .value_depth = width,
                                         .mask_stride = head->mask_key_stride,
                                         .scale = head->scale};
    const struct cpu_span span = {.queries = head->queries,
                                  .mask = head->mask,
                                  .partials = head->scratch,
                                  .heads = 1,
                                  .share = head->query_count,
                                  .mask_stride = head->mask_query_stride,
                                  .partial_stride = stride,
                                  .end = head->key_count,
                                  .prefetch_end = head->key_count};
    kernels->attend_to_span(&cache, &span);
    for (size_t row = 0; row < head->query_count; row++) {
        const float *partial = head->scratch + row * stride;
        float total = partial[width + CPU_PARTIAL_TOTAL];
        float factor = total != 0 ? 1 / total : isinf(head->min_row_max) ? NAN : 1;
        for (size_t i = 0; i < width; i++)
            head->output[row * width + i] = partial[i] * factor;
    }
}

static void attention_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct attention *data = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    size_t batch = task / data->panels, first = task % data->panels * kernels->panel_width;
    struct cpu_attention head = data->head;
    head.queries = batch_operand(step, run, 0, batch) + first * head.depth;
    head.keys = batch_operand(step, run, 1, batch);
    head.values = batch_operand(step, run, 2, batch);
    head.mask = batch_operand(step, run, 3, batch);
    head.mask = head.mask ? head.mask + first * head.mask_query_stride : NULL;
    head.output = cpu_floats_out(cpu_data(run, step->outputs[0])) +
                  (batch * head.query_count + first) * head.value_depth;
    head.query_count = cpu_min(kernels->panel_width, head.query_count - first);
    head.scratch = cpu_floats_out(scratch);
    if (data->by_rows)
        attend_by_rows(step->plugin->isa->decoder, &head);
    else
        kernels->attention(&head);
}

bool cpu_build_attention(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    if (!takes_floats(builder, node))
        return false;
    const tenon_tensor *mask = tenon_input(node, 3);
    int32_t rank = group->output->shape.rank;
    plain_strides mask_strides = plain_strides_of(mask ? &mask->shape : NULL, rank);
    struct attention data;
    struct cpu_attention *head = &data.head;
    *head = (struct cpu_attention){.query_count = dim_from_end(&node->inputs[0]->shape, 2),
                                   .key_count = dim_from_end(&node->inputs[1]->shape, 2),
                                   .depth = dim_from_end(&node->inputs[0]->shape, 1),
                                   .value_depth = dim_from_end(&node->inputs[2]->shape, 1),
                                   .mask_query_stride = (size_t)mask_strides.of[rank - 2],
                                   .mask_key_stride = (size_t)mask_strides.of[rank - 1],
                                   .scale = tenon_attr_float(node, TENON_ATTR_SCALE),
                                   .min_row_max = node->op == TENON_OP_SAFE_ATTENTION ? -FLT_MAX : -INFINITY};
    data.panels = cpu_divide_up(head->query_count, builder->kernels->panel_width);
    struct cpu_value *inputs[MAX_OPERANDS];
    for (uint32_t i = 0; i < MAX_OPERANDS; i++)
        inputs[i] = cpu_float_input(builder, tenon_input(node, i));
    data.by_rows = head->query_count <= MAX_FEW_ROWS;
    if (!data.by_rows)
        inputs[2] = cpu_add_transpose(builder, inputs[2], NULL,
                                      tenon_elements(node->inputs[2]) / head->key_count / head->value_depth,
                                      head->key_count, head->value_depth, sizeof(float));
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_step *step = cpu_add_step(builder, inputs, MAX_OPERANDS, output, &data, sizeof data);
    if (!step)
        return true;
    step->task = attention_task;
    step->tasks = batch_count(group->output) * data.panels;
    step->work = (double)batch_count(group->output) * (double)head->query_count * (double)head->key_count *
                 (double)(head->depth + head->value_depth + 16) / (double)builder->kernels->lanes;
    step->scratch_bytes = cpu_size_product(head->depth + 2 * head->key_count + head->value_depth,
                                           builder->kernels->panel_width * sizeof(float));
    cpu_finish_output(builder, group->output, output);
    return true;
}
