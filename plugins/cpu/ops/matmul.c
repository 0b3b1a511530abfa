/* Products of computed tensors: matrix products and attention. */
#include <float.h>

#include "gemm.h"

enum { ROWS_PER_TASK = 4 * CPU_MAX_ROWS, MOST_OPERANDS = 4 };

/* The leading axes, over which the operands broadcast. */
struct batches {
    int32_t rank;
    size_t count, dims[TENON_MAX_RANK];
    size_t strides[MOST_OPERANDS][TENON_MAX_RANK];
};

static struct batches batches_of(const tenon_node *node)
{
    const tenon_shape *shape = &node->outputs[0]->shape;
    struct batches batches = {.rank = shape->rank - 2,
                              .count = tenon_shape_product(shape, 0, shape->rank - 2)};
    for (int32_t i = 0; i < batches.rank; i++)
        batches.dims[i] = (size_t)shape->dims[i];
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            tenon_broadcast_strides(&node->inputs[i]->shape, shape->rank, batches.strides[i]);
    return batches;
}

static const float *batch_operand(const struct cpu_step *step, const struct cpu_run *run,
                                  const struct batches *batches, size_t operand, size_t batch)
{
    const float *data = cpu_floats_in(cpu_data(run, step->inputs[operand]));
    for (int32_t i = batches->rank; data && i-- > 0; batch /= batches->dims[i])
        data += batch % batches->dims[i] * batches->strides[operand][i];
    return data;
}

static size_t from_end(const tenon_tensor *tensor, int32_t back)
{
    return (size_t)tensor->shape.dims[tensor->shape.rank - back];
}

static bool takes_floats(const struct cpu_builder *builder, const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!cpu_can_be_float(builder, node->inputs[i]) || (i < 3 && node->inputs[i]->shape.rank < 2))
            return false;
    return cpu_can_be_float(builder, node->outputs[0]);
}

struct matmul {
    struct batches batches;
    size_t rows, depth, columns;
    bool b_by_rows;
    size_t panels, row_blocks;
};

/* Packs one panel of the right operand, and passes a block of rows over it. */
static void matmul_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct matmul *data = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    size_t first_column = task % data->panels * kernels->panel_width;
    size_t first_row = task / data->panels % data->row_blocks * ROWS_PER_TASK;
    size_t batch = task / data->panels / data->row_blocks;
    size_t columns = cpu_min(kernels->panel_width, data->columns - first_column);
    size_t column_stride = data->b_by_rows ? data->depth : 1;
    cpu_fill_panel(cpu_floats_out(scratch), cpu_round_up(columns, kernels->lanes),
                   batch_operand(step, run, &data->batches, 1, batch) + first_column * column_stride, columns,
                   column_stride, data->depth, data->b_by_rows ? 1 : data->columns);
    float *output =
        cpu_floats_out(cpu_data(run, step->outputs[0])) + (batch * data->rows + first_row) * data->columns;
    kernels->multiply_by_panel(batch_operand(step, run, &data->batches, 0, batch) + first_row * data->depth,
                               cpu_min(ROWS_PER_TASK, data->rows - first_row), data->depth,
                               cpu_floats_in(scratch), columns, output + first_column, data->columns);
}

bool cpu_build_matmul(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *a = node->inputs[0];
    if (!takes_floats(builder, node))
        return false;
    bool a_swapped = tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A);
    struct matmul data = {.batches = batches_of(node),
                          .rows = from_end(group->output, 2),
                          .depth = from_end(a, a_swapped ? 2 : 1),
                          .columns = from_end(group->output, 1),
                          .b_by_rows = tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B)};
    data.panels = cpu_divide_up(data.columns, builder->kernels->panel_width);
    data.row_blocks = cpu_divide_up(data.rows, ROWS_PER_TASK);
    struct cpu_value *inputs[2];
    for (size_t i = 0; i < 2; i++)
        inputs[i] = cpu_float_input(builder, node->inputs[i]);
    if (a_swapped)
        inputs[0] = cpu_add_swap(builder, inputs[0], NULL, tenon_elements(a) / data.rows / data.depth,
                                 data.depth, data.rows, sizeof(float));
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_step *step = cpu_add_step(builder, inputs, 2, output, sizeof data);
    if (!step)
        return true;
    memcpy(step->data, &data, sizeof data);
    step->task = matmul_task;
    step->tasks = data.batches.count * data.row_blocks * data.panels;
    step->work = (double)tenon_elements(group->output) * (double)data.depth / (double)builder->kernels->lanes;
    step->scratch_bytes = cpu_product(data.depth, builder->kernels->panel_width * sizeof(float));
    cpu_finish_output(builder, group->output, output);
    return true;
}

struct attention {
    struct batches batches;
    struct cpu_attention head; /* for all the queries */
    size_t panels;
};

static void attention_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    const struct attention *data = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    size_t batch = task / data->panels, first = task % data->panels * kernels->panel_width;
    struct cpu_attention head = data->head;
    head.queries = batch_operand(step, run, &data->batches, 0, batch) + first * head.depth;
    head.keys = batch_operand(step, run, &data->batches, 1, batch);
    head.values = batch_operand(step, run, &data->batches, 2, batch);
    head.mask = batch_operand(step, run, &data->batches, 3, batch);
    head.mask = head.mask ? head.mask + first * head.mask_query_stride : NULL;
    head.output = cpu_floats_out(cpu_data(run, step->outputs[0])) +
                  (batch * head.query_count + first) * head.value_depth;
    head.query_count = cpu_min(kernels->panel_width, head.query_count - first);
    head.scratch = cpu_floats_out(scratch);
    kernels->attention(&head);
}

bool cpu_build_attention(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    if (!takes_floats(builder, node))
        return false;
    struct attention data = {.batches = batches_of(node)};
    const size_t *mask_strides = data.batches.strides[3] + data.batches.rank;
    struct cpu_attention *head = &data.head;
    *head = (struct cpu_attention){.query_count = from_end(node->inputs[0], 2),
                                   .key_count = from_end(node->inputs[1], 2),
                                   .depth = from_end(node->inputs[0], 1),
                                   .value_depth = from_end(node->inputs[2], 1),
                                   .mask_query_stride = mask_strides[0],
                                   .mask_key_stride = mask_strides[1],
                                   .scale = tenon_attr_float(node, TENON_ATTR_SCALE),
                                   .least_peak = node->op == TENON_OP_SAFE_ATTENTION ? -FLT_MAX : -INFINITY};
    data.panels = cpu_divide_up(head->query_count, builder->kernels->panel_width);
    struct cpu_value *inputs[MOST_OPERANDS];
    for (uint32_t i = 0; i < MOST_OPERANDS; i++)
        inputs[i] = cpu_float_input(builder, tenon_input(node, i));
    inputs[2] = cpu_add_swap(builder, inputs[2], NULL,
                             tenon_elements(node->inputs[2]) / head->key_count / head->value_depth,
                             head->key_count, head->value_depth, sizeof(float));
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_step *step = cpu_add_step(builder, inputs, MOST_OPERANDS, output, sizeof data);
    if (!step)
        return true;
    memcpy(step->data, &data, sizeof data);
    step->task = attention_task;
    step->tasks = data.batches.count * data.panels;
    step->work = (double)data.batches.count * (double)head->query_count * (double)head->key_count *
                 (double)(head->depth + head->value_depth + 16) / (double)builder->kernels->lanes;
    step->scratch_bytes = cpu_product(head->depth + 2 * head->key_count + head->value_depth,
                                      builder->kernels->panel_width * sizeof(float));
    cpu_finish_output(builder, group->output, output);
    return true;
}
