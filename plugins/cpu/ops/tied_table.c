/* A gather from an embedding table that is also the weights of the output layer. It reads the rows out of
 * that layer's panels, so that the table is held once. */
#include "gemm.h"

struct table {
    struct cpu_packed panels;
    size_t rows;
};

static tenon_status run_gather(const struct cpu_step *step, const struct cpu_run *run)
{
    const struct table *table = step->data;
    const tenon_tensor *indices = step->node->inputs[1];
    const size_t depth = table->panels.depth, panel_width = table->panels.panel_width;
    const int64_t rows = (int64_t)table->rows;
    float *output = cpu_floats_out(cpu_data(run, step->outputs[0]));
    for (size_t i = 0, count = tenon_elements(indices); i < count; i++, output += depth) {
        int64_t index = tenon_load_int(cpu_data(run, step->inputs[0]), indices->type, i);
        if (index < -rows || index >= rows)
            return tenon_fail(run->call, TENON_ERROR_DATA, step->node,
                              "index %lld is out of range for axis 0, which has %zu elements",
                              (long long)index, table->rows);
        size_t row = (size_t)(index < 0 ? index + rows : index), first = row - row % panel_width;
        size_t width =
            cpu_min(panel_width, cpu_round_up(table->rows - first, step->plugin->isa->kernels->lanes));
        const size_t start = first * depth + (row - first);
        if (table->panels.in_halves) {
            for (size_t j = 0; j < depth; j++)
                output[j] = tenon_load_float(table->panels.data, TENON_TYPE_FLOAT16, start + j * width);
        } else {
            for (size_t j = 0; j < depth; j++)
                output[j] = cpu_floats_in(table->panels.data)[start + j * width];
        }
    }
    return TENON_OK;
}

static bool is_float(const tenon_tensor *tensor)
{
    return tensor->type == TENON_TYPE_FLOAT32;
}

/* Whether the node is sure to pack the table's rows as its columns, and to read nothing else of it. */
static bool packs_rows(const struct cpu_builder *builder, const tenon_node *node, const tenon_tensor *table)
{
    const tenon_partition *partition = builder->program->partition;
    const tenon_tensor *bias = tenon_input(node, 2);
    bool by_rows = node->op == TENON_OP_FULLY_CONNECTED ||
                   (node->op == TENON_OP_MATMUL && tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B) &&
                    !tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A));
    return by_rows && node->id - partition->nodes[0]->id < partition->node_count &&
           node->id >= builder->exact_before && !states_rounding(node) && node->inputs[0] != table &&
           is_float(node->inputs[0]) && !cpu_exceeds_pointwise(node->inputs[0]) &&
           is_float(node->outputs[0]) && !cpu_exceeds_pointwise(node->outputs[0]) &&
           (!bias || (tenon_is_constant(bias) && is_float(bias)));
}

const void *cpu_prepare_tied_table(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *rows = node->inputs[0];
    if (!tenon_is_constant(rows) || !is_float(rows) || rows->shape.rank != 2 || tenon_axis(node, 2) != 0)
        return NULL;
    const tenon_node *layer = NULL;
    for (uint32_t i = 0; i < rows->user_count && !layer; i++)
        layer = packs_rows(builder, rows->users[i], rows) ? rows->users[i] : NULL;
    if (!layer)
        return NULL;
    cpu_keep(builder, node->inputs[1]);
    /* A later layer holds the table for now. As its only holder, it lets the table go while it is packed. */
    if (layer->id > node->id && !builder->status)
        builder->call->host->constants_done(builder->call, node);
    struct cpu_product product = {
        .input = layer->inputs[0], .weights = rows, .channels = (size_t)rows->shape.dims[0]};
    struct cpu_conv_spec spec = cpu_pointwise_spec(&product, true);
    spec.matrix.sharers = 1;
    struct table table = {cpu_float_weights(builder, &spec), product.channels};
    return cpu_duplicate(builder, &table, sizeof table);
}

bool cpu_build_tied_table(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_value *indices = cpu_value_of(builder, group->node->inputs[1]);
    struct cpu_step *step = cpu_add_step(builder, &indices, 1, cpu_value_of(builder, group->output),
                                         group->prepared, sizeof(struct table));
    if (step)
        step->run = run_gather;
    return true;
}
