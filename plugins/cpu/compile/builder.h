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
    /* The first failure. Whatever returns a pointer here gives NULL after one, so that a step's builder
     * checks only what it looks inside. */
    tenon_status status;
    const tenon_node *node; /* that new steps are charged to */
    uint32_t exact_before;  /* the id before which floats must be the reference kernels' too */
    tenon_tensor_index tensors;
    struct cpu_value **values; /* by that index */
    struct cpu_step **last_link;
    uint32_t reference_nodes;
};

/* Nodes that run as one, in this order. All but the first are optional; `sum` adds `residual`. */
struct cpu_fusion_group {
    const tenon_node *node, *sum, *activation, *quantize;
    const tenon_tensor *residual;
    const tenon_tensor *output; /* the last node's */
};

/* Adds the steps of a group, or returns false, having done nothing, if it has no kernel for it. */
typedef bool cpu_build_fn(struct cpu_builder *builder, const struct cpu_fusion_group *group);

/* Zeroed memory that lives as long as the program. An array that is longer than a cache line starts one. */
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

/* Names a form of a constant in the model's weight cache. It must not depend on the shapes of inputs. */
struct cpu_weight_key {
    uint64_t constant, layout;
    uint64_t details[8];
};

/* The cached form, which the caller fills if `*fresh`. */
void *cpu_weights(struct cpu_builder *builder, const struct cpu_weight_key *key, size_t bytes, bool *fresh);

/* Where a tensor is during a run. A constant is copied, since its source goes. NULL gives NULL. */
struct cpu_value *cpu_value_of(struct cpu_builder *builder, const tenon_tensor *tensor);
struct cpu_value *cpu_new_value(struct cpu_builder *builder, size_t bytes);
/* The value that holds this one's memory. Views on the way are pointed straight at it, so that a long row of
 * them is walked only once. */
struct cpu_value *cpu_root(struct cpu_value *value);
/* Has `part` computed in its place in `whole`, if nothing else has a claim on where it lies. */
bool cpu_alias_into(struct cpu_value *part, struct cpu_value *whole, size_t offset);

/* Appends a step, with `data_bytes` of zeroed data. Without `inputs` the caller fills them in; without
 * `output` it writes all the node's. */
struct cpu_step *cpu_add_step(struct cpu_builder *builder, struct cpu_value *const *inputs,
                              uint32_t input_count, struct cpu_value *output, const void *data,
                              size_t data_bytes);

/* The same, with the operands of the node. */
struct cpu_step *cpu_add_node_step(struct cpu_builder *builder, const void *data, size_t data_bytes);

/* memory_planner.c */
void cpu_plan_memory(struct cpu_builder *builder);

/* chain.c: joins layers into chains, and gives every layer its tasks and every step its workers. */
void cpu_schedule_layers(struct cpu_builder *builder);
/* Whether one layer writes all of the value that another reads, and both cut it into the same lines. */
bool cpu_lines_match(const struct cpu_step *writer, const struct cpu_step *reader);

/* join_steps.c */
void cpu_join_steps(struct cpu_program *program);

/* fusion.c: the group that starts at `node`. `taken` marks, by position, the nodes of earlier groups. */
struct cpu_fusion_group cpu_fuse_from(const struct cpu_builder *builder, const tenon_node *node,
                                      const bool *taken);

/* steps/ */
void cpu_build_reference(struct cpu_builder *builder, const tenon_node *node);
bool cpu_build_tuned(struct cpu_builder *builder, const struct cpu_fusion_group *group);

#endif
