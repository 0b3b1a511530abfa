/* Compiling a partition into a program. */
#ifndef CPU_COMPILE_BUILDER_H
#define CPU_COMPILE_BUILDER_H

#include <tenon/sdk/exact.h>
#include <tenon/sdk/geometry.h>
#include <tenon/sdk/tensor_index.h>

#include "../exec/program.h"

struct cpu_builder {
    tenon_call *call;
    const struct cpu_plugin *plugin;
    const struct cpu_kernels *kernels;
    struct cpu_program *program;
    /* The first failure. After one, every function here that returns a pointer gives NULL and accepts
     * NULL, so a caller need check only the pointers that it dereferences. */
    tenon_status status;
    const tenon_node *node; /* the node that new steps belong to */
    uint32_t exact_before;  /* with `exact`, float nodes with lower ids use reference kernels */
    tenon_tensor_index tensors;
    struct cpu_value **values; /* by that index */
    struct cpu_step **last_link;
    uint32_t reference_nodes;
};

/* Nodes that are fused into one step, in this order. All but the first are optional; `sum` adds
 * `residual`. */
struct cpu_fusion_group {
    const tenon_node *node, *sum, *activation, *quantize;
    const tenon_tensor *residual;
    const tenon_tensor *output; /* the last node's */
};

/* Adds the steps of a group, or returns false, having done nothing, if it has no kernel for it. */
typedef bool cpu_build_fn(struct cpu_builder *builder, const struct cpu_fusion_group *group);

/* Zeroed memory that lives as long as the program. An array longer than a cache line is aligned to one. */
void *cpu_alloc(struct cpu_builder *builder, size_t count, size_t size);
/* Zeroed memory that lives until cpu_free() or the end of the compilation. */
void *cpu_alloc_temporary(struct cpu_builder *builder, size_t count, size_t size);
void cpu_free(struct cpu_builder *builder, void *temporary);

enum cpu_layout {
    CPU_LAYOUT_COPY,
    CPU_LAYOUT_REALS,
    CPU_LAYOUT_TAPS,
    CPU_LAYOUT_FLOAT_PANELS,
    CPU_LAYOUT_BYTE_PANELS,
    CPU_LAYOUT_WINOGRAD,
};

/* Identifies one packing of a constant in the model's weight cache. Plans for different input shapes share
 * the cache, so a key must not depend on those shapes. */
struct cpu_weight_key {
    uint64_t constant, layout;
    uint64_t details[8];
};

/* The cache's memory for that key. If `*fresh`, it is new and the caller must fill it. */
void *cpu_weights(struct cpu_builder *builder, const struct cpu_weight_key *key, size_t bytes, bool *fresh);

/* The value for a tensor, or NULL for NULL. A constant is copied, since the model may release its data. */
struct cpu_value *cpu_value_of(struct cpu_builder *builder, const tenon_tensor *tensor);
struct cpu_value *cpu_new_value(struct cpu_builder *builder, size_t bytes);
/* The value that owns the memory of a view. It shortens the path of parents on the way, as union-find
 * does. */
struct cpu_value *cpu_root(struct cpu_value *value);
/* Makes `part` a view into `whole`, so that its writer fills that place and no copy is needed. Returns
 * false if its memory is already fixed: it is an input, an output, a constant or part of a larger value. */
bool cpu_alias_into(struct cpu_value *part, struct cpu_value *whole, size_t offset);

/* Appends a step with a copy of `data`, or with zeros for NULL. Without `inputs` the caller fills them in.
 * Without `output` it writes all the outputs of the node. */
struct cpu_step *cpu_add_step(struct cpu_builder *builder, struct cpu_value *const *inputs,
                              uint32_t input_count, struct cpu_value *output, const void *data,
                              size_t data_bytes);

/* The same, with the operands of the node. */
struct cpu_step *cpu_add_node_step(struct cpu_builder *builder, const void *data, size_t data_bytes);

/* memory_planner.c */
void cpu_plan_memory(struct cpu_builder *builder);

/* chain.c: links layers into chains, and gives every layer its tasks and every step its workers. */
void cpu_schedule_layers(struct cpu_builder *builder);
/* Whether one layer writes all of the value that another reads, and both cut it into the same lines. */
bool cpu_lines_match(const struct cpu_step *writer, const struct cpu_step *reader);

/* join_steps.c */
void cpu_join_steps(struct cpu_program *program);

/* fusion.c: the group that starts at `node`. `taken` marks, by position, the nodes of earlier groups. */
struct cpu_fusion_group cpu_fuse_from(const struct cpu_builder *builder, const tenon_node *node,
                                      const bool *taken);

/* ops/ */
void cpu_build_reference(struct cpu_builder *builder, const tenon_node *node);
bool cpu_build_tuned(struct cpu_builder *builder, const struct cpu_fusion_group *group);

#endif
