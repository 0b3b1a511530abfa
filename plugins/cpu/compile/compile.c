/* Compiles a partition: fuses nodes, builds their steps, schedules them and plans their memory. */
#include "builder.h"

static void bind_ports(struct cpu_builder *builder, const tenon_tensor *const *tensors, uint32_t count,
                       enum cpu_place place)
{
    for (uint32_t i = 0; i < count; i++) {
        struct cpu_value *value = cpu_value_of(builder, tensors[i]);
        if (!value)
            return;
        value->place = place;
        value->binding = i;
    }
}

/* Tries a tuned step for the whole group, then for each node alone, then the reference kernel. */
static void build_group(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *nodes[] = {group->node, group->sum, group->activation, group->quantize};
    struct cpu_step **first = builder->last_link;
    builder->node = group->node;
    bool tuned = builder->kernels && cpu_build_tuned(builder, group);
    uint32_t consecutive = 0;
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes && !builder->status; i++) {
        if (!nodes[i])
            continue;
        builder->node = nodes[i];
        struct cpu_fusion_group alone = {.node = nodes[i], .output = nodes[i]->outputs[0]};
        if (!tuned && !(builder->kernels && group->output != group->node->outputs[0] &&
                        cpu_build_tuned(builder, &alone)))
            cpu_build_reference(builder, nodes[i]);
        consecutive += nodes[i]->id == group->node->id + consecutive;
        builder->call->host->constants_done(builder->call, nodes[i]);
    }
    for (struct cpu_step *step = *first; tuned && step; step = step->next)
        step->node_count = consecutive;
}

/* A fusion group takes the place of its last node, where all its inputs are ready. */
static void build_steps(struct cpu_builder *builder, const tenon_partition *partition)
{
    struct cpu_fusion_group *ending = cpu_alloc_temporary(builder, partition->node_count, sizeof *ending);
    bool *taken = cpu_alloc_temporary(builder, partition->node_count, sizeof *taken);
    uint32_t base = partition->nodes[0]->id;
    for (uint32_t i = 0; ending && taken && i < partition->node_count && !builder->status; i++) {
        if (!taken[i]) {
            struct cpu_fusion_group group = cpu_fuse_from(builder, partition->nodes[i], taken);
            uint32_t last = group.output->producer->id - base;
            if (group.sum)
                taken[group.sum->id - base] = true;
            if (group.activation)
                taken[group.activation->id - base] = true;
            taken[last] = true;
            ending[last] = group;
        }
        if (ending[i].node)
            build_group(builder, &ending[i]);
    }
}

static void unlink_dropped_steps(struct cpu_program *program)
{
    for (struct cpu_step **link = &program->steps; *link;) {
        if ((*link)->is_dropped)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
}

tenon_status cpu_compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    const struct cpu_plugin *plugin = self;
    struct cpu_program *program = call->host->alloc(call, 1, sizeof *program);
    if (!program)
        return TENON_ERROR_MEMORY;
    program->partition = partition;
    struct cpu_builder builder = {.call = call,
                                  .plugin = plugin,
                                  .kernels = plugin->isa->kernels,
                                  .program = program,
                                  .exact_before =
                                      plugin->exact ? tenon_last_quantiser(partition->nodes[0]) : 0,
                                  .last_link = &program->steps};
    builder.status = tenon_index_partition(call, partition, &builder.tensors);
    builder.values = cpu_alloc_temporary(&builder, builder.tensors.capacity, sizeof *builder.values);
    bind_ports(&builder, partition->inputs, partition->input_count, CPU_INPUT);
    bind_ports(&builder, partition->outputs, partition->output_count, CPU_OUTPUT);
    build_steps(&builder, partition);
    unlink_dropped_steps(program);
    if (!builder.status)
        cpu_schedule_layers(&builder);
    if (!builder.status)
        cpu_plan_memory(&builder);
    if (!builder.status && program->uses_threads)
        builder.status = cpu_threads_start(call, plugin->workers);
    if (builder.status) {
        cpu_release(self, call, program);
        return builder.status;
    }
    call->host->need_scratch(call, program->workspace_bytes);
    tenon_note(call,
               "%s kernels; %u of %u nodes on reference kernels; %zu bytes of inner tensors and scratch",
               plugin->isa->name, builder.reference_nodes, partition->node_count, program->workspace_bytes);
    *executable = program;
    return TENON_OK;
}
