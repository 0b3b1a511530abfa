/* Memory, values and steps for a program that is being built. */
#include "builder.h"

static void *noting_failure(struct cpu_builder *builder, void *memory)
{
    if (!memory)
        builder->status = TENON_ERROR_MEMORY;
    return memory;
}

void *cpu_alloc(struct cpu_builder *builder, size_t count, size_t size)
{
    size_t bytes;
    if (builder->status)
        return NULL;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        builder->status =
            tenon_fail(builder->call, TENON_ERROR_LIMIT, builder->node, "its tables are too large");
        return NULL;
    }
    return noting_failure(builder, plugin_arena_alloc(&builder->program->tables, builder->call, count, size));
}

tenon_status cpu_release(void *self, tenon_call *call, void *executable)
{
    (void)self;
    struct cpu_program *program = executable;
    plugin_arena_free(&program->tables, call);
    call->host->free(call, program);
    return TENON_OK;
}

void *cpu_alloc_temporary(struct cpu_builder *builder, size_t count, size_t size)
{
    if (builder->status)
        return NULL;
    return noting_failure(builder,
                          builder->call->host->alloc_temporary(builder->call, cpu_max(count, 1), size));
}

void cpu_free(struct cpu_builder *builder, void *temporary)
{
    builder->call->host->free(builder->call, temporary);
}

void *cpu_weights(struct cpu_builder *builder, const struct cpu_weight_key *key, size_t bytes, bool *fresh)
{
    const tenon_block *block = NULL;
    *fresh = false;
    if (!builder->status)
        builder->status = builder->call->host->weights(builder->call, NULL, key, sizeof *key,
                                                       cpu_max(bytes, 1), &block, fresh);
    if (!builder->status && !block->data)
        builder->status = tenon_fail(builder->call, TENON_ERROR_CONFIG, NULL, CPU_UNREACHABLE_MEMORY);
    *fresh = *fresh && !builder->status;
    return builder->status ? NULL : block->data;
}

struct cpu_value *cpu_new_value(struct cpu_builder *builder, size_t bytes)
{
    struct cpu_value *value = cpu_alloc(builder, 1, sizeof *value);
    if (value)
        value->bytes = bytes;
    return value;
}

struct cpu_value *cpu_value_of(struct cpu_builder *builder, const tenon_tensor *tensor)
{
    if (!tensor || builder->status)
        return NULL;
    struct cpu_value **known = &builder->values[tenon_index_of(&builder->tensors, tensor)];
    if (*known)
        return *known; // cppcheck-suppress identicalInnerCondition ; it is a pointer
    struct cpu_value *value = cpu_new_value(builder, tensor->bytes);
    if (value && tenon_is_constant(tensor)) {
        struct cpu_weight_key key = {.constant = tensor->constant_id, .layout = CPU_LAYOUT_COPY};
        bool fresh;
        void *copy = cpu_weights(builder, &key, tensor->bytes, &fresh);
        if (fresh && tensor->bytes)
            memcpy(copy, tensor->data, tensor->bytes);
        value->place = CPU_CONSTANT;
        value->data = copy;
    }
    *known = value;
    return builder->status ? NULL : value;
}

struct cpu_value *cpu_root(struct cpu_value *value)
{
    struct cpu_value *root = value;
    size_t offset = 0;
    for (; root->place == CPU_VIEW; root = root->parent)
        offset += root->offset;
    while (value != root) {
        const struct cpu_value before = *value;
        value->parent = root;
        value->offset = offset;
        offset -= before.offset;
        value = before.parent;
    }
    return root;
}

bool cpu_alias_into(struct cpu_value *part, struct cpu_value *whole, size_t offset)
{
    struct cpu_value *root = cpu_root(part);
    if (root->place != CPU_INNER || root->bytes != part->bytes || root == cpu_root(whole))
        return false;
    root->place = CPU_VIEW;
    root->parent = whole;
    root->offset = offset;
    return true;
}

struct cpu_step *cpu_add_step(struct cpu_builder *builder, struct cpu_value *const *inputs,
                              uint32_t input_count, struct cpu_value *output, const void *data,
                              size_t data_bytes)
{
    uint32_t output_count = output ? 1 : builder->node->output_count;
    struct cpu_step *step = cpu_alloc(builder, 1, sizeof *step);
    struct cpu_value **own_inputs = cpu_alloc(builder, input_count, sizeof *own_inputs);
    struct cpu_value **outputs = cpu_alloc(builder, output_count, sizeof *outputs);
    void *own_data = cpu_alloc(builder, 1, data_bytes);
    if (!step || !own_inputs || !outputs || !own_data)
        return NULL;
    *step = (struct cpu_step){.node = builder->node,
                              .node_count = 1,
                              .input_count = input_count,
                              .output_count = output_count,
                              .inputs = own_inputs,
                              .outputs = outputs,
                              .plugin = builder->plugin,
                              .data = data ? memcpy(own_data, data, data_bytes) : own_data};
    if (inputs)
        memcpy(step->inputs, inputs, input_count * sizeof *inputs);
    for (uint32_t i = 0; i < output_count; i++)
        step->outputs[i] = output ? output : cpu_value_of(builder, builder->node->outputs[i]);
    if (output)
        output->writer = step;
    *builder->last_link = step;
    builder->last_link = &step->next;
    return step;
}

struct cpu_step *cpu_add_node_step(struct cpu_builder *builder, const void *data, size_t data_bytes)
{
    const tenon_node *node = builder->node;
    struct cpu_step *step = cpu_add_step(builder, NULL, node->input_count, NULL, data, data_bytes);
    for (uint32_t i = 0; step && i < node->input_count; i++)
        step->inputs[i] = cpu_value_of(builder, node->inputs[i]);
    return step;
}
