#include "builder.h"

struct cpu_group cpu_group_from(const struct cpu_builder *builder, const tenon_node *node, const bool *taken)
{
    (void)builder;
    (void)taken;
    return (struct cpu_group){.node = node, .output = node->outputs[0]};
}

void cpu_schedule_layers(struct cpu_builder *builder)
{
    (void)builder;
}

bool cpu_build_tuned(struct cpu_builder *builder, const struct cpu_group *group)
{
    (void)builder;
    (void)group;
    return false;
}
