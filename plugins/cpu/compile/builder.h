/* A partition is compiled in two halves:
 *
 *   prepare   once for a model: fuses nodes into operations, and does all the work on their constants
 *   build     for each set of shapes: adds the operations' steps, schedules them and plans their memory
 *
 * With fixed shapes, both happen in `compile`. An open partition is prepared there, when its shapes may be
 * unknown, and each session builds it in `reshape`, when its large constants are gone. */
#ifndef CPU_COMPILE_BUILDER_H
#define CPU_COMPILE_BUILDER_H

#include <tenon/sdk/exact.h>
#include <tenon/sdk/geometry.h>
#include <tenon/sdk/tensor_index.h>

#include "../exec/program.h"
#include "plugins/common/arena.h"

struct cpu_builder;

/* Nodes that are fused into one step, in this order. All but the first are optional. `cast`, `scale` and
 * `bias` take a matmul_integer to floats; `scale` multiplies by `factors`, and `sum` adds `residual`. */
struct cpu_fusion_group {
    const tenon_node *node, *cast, *scale, *bias, *sum, *activation, *quantize;
    const tenon_tensor *factors, *residual;
    const tenon_tensor *output; /* the last node's */
    /* While building, which is given none of the later nodes. */
    const void *prepared; /* what the lowering's cpu_prepare_fn gave */
    bool is_cut;          /* it was prepared with a sum, which broadcasts at these shapes and so runs apart */
};

/* Makes what the group's steps need of its constants, and keeps those that they read as they are. It gives
 * NULL, having done nothing, unless the steps can then be built for all shapes that the nodes can have. */
typedef const void *cpu_prepare_fn(struct cpu_builder *builder, const struct cpu_fusion_group *group);
/* Adds the steps of a group. If it was not prepared, this may return false, having done nothing. */
typedef bool cpu_build_fn(struct cpu_builder *builder, const struct cpu_fusion_group *group);

enum { CPU_ABSENT = INT32_MAX };

/* A prepared group, which names its nodes by their positions in the partition. */
struct cpu_operation {
    cpu_build_fn *build; /* NULL for the reference kernel */
    const void *prepared;
    uint32_t node, scale, sum, last; /* `scale` and `sum` may be CPU_ABSENT */
    uint8_t consecutive;             /* how many of its nodes follow each other from the first */
    bool is_spare;                   /* its node is fused into an earlier operation, unless that one is cut */
};

struct cpu_constant {
    const void *stored;
    const float *reals;
};

/* What sessions share. */
struct cpu_executable {
    struct arena tables;
    struct cpu_program program; /* with fixed shapes; else it has only the partition */
    /* Of an open partition. */
    struct cpu_operation *operations;
    uint32_t operation_count;
    struct cpu_constant *constants; /* by tensor id */
};

/* A session's memory for its program. */
struct cpu_room {
    char *data;
    size_t bytes;
    size_t used; /* more than `bytes` once it has run out */
};

struct cpu_builder {
    tenon_call *call;
    const struct cpu_plugin *plugin;
    const struct cpu_kernels *kernels;
    struct cpu_executable *executable; /* only read while reshaping */
    struct cpu_program *program;
    struct cpu_room *room; /* NULL unless reshaping */
    /* The first failure. After one, every function here that returns a pointer gives NULL and accepts
     * NULL, so a caller need check only the pointers that it dereferences. */
    tenon_status status;
    const tenon_node *node; /* the node that new steps belong to */
    uint32_t exact_before;  /* with `exact`, float nodes with lower ids use reference kernels */
    tenon_tensor_index tensors;
    struct cpu_value **values; /* by that index */
    struct cpu_step **last_link;
    uint32_t reference_nodes;
    size_t compilation, table_count; /* the key of the next large table */
};

/* builder.c */

/* Zeroed memory that lives as long as the executable or, while reshaping, until the next time. An array
 * longer than a cache line is aligned to one. */
void *cpu_alloc(struct cpu_builder *builder, size_t count, size_t size);
/* Zeroed memory that lives until cpu_free() or the end of the call. */
void *cpu_alloc_temporary(struct cpu_builder *builder, size_t count, size_t size);
void cpu_free(struct cpu_builder *builder, void *temporary);
/* cpu_alloc() and a copy. */
void *cpu_duplicate(struct cpu_builder *builder, const void *data, size_t bytes);

/* A program is built by these, in this order. The second returns whether it had to cut the group. */
void cpu_begin_program(struct cpu_builder *builder);
bool cpu_build_operation(struct cpu_builder *builder, const struct cpu_operation *operation);
void cpu_finish_program(struct cpu_builder *builder);

/* The value for a tensor, or NULL for NULL. */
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

/* constants.c: only while compiling. */

enum cpu_layout {
    CPU_LAYOUT_COPY,
    CPU_LAYOUT_REALS,
    CPU_LAYOUT_TAPS,
    CPU_LAYOUT_FLOAT_PANELS,
    CPU_LAYOUT_BYTE_PANELS,
    CPU_LAYOUT_WINOGRAD,
    CPU_LAYOUT_TABLE,
    CPU_LAYOUT_WINOGRAD_LINE,
    CPU_LAYOUT_BLOCKS,
    CPU_LAYOUT_FINDING,
    CPU_LAYOUT_EXCESS_COUNT,
    CPU_LAYOUT_HALF_PANELS,
};

/* Identifies one packing of a constant in the model's weight cache. Plans for different input shapes share
 * the cache, so a key must not depend on those shapes. */
struct cpu_weight_key {
    uint64_t constant, layout;
    uint64_t details[8];
};

/* The cache's memory for that key. If `*fresh`, it is new and the caller must fill it. Otherwise it
 * may be a read-only part of the cache on disk, so it holds no address and is never written. */
void *cpu_weights(struct cpu_builder *builder, const struct cpu_weight_key *key, size_t bytes, bool *fresh);

/* A place for what reading all of a constant shows, which the cache on disk spares later loads. If `*fresh`,
 * the caller must fill it. It is `local` where there is nothing to gain. */
enum cpu_question {
    CPU_IS_NARROW,
    CPU_EXACT_FORM,
    CPU_ROUNDED_FORM,
    CPU_IS_FINITE,
    CPU_IS_MODERATE,
    CPU_IS_HALF
};
void *cpu_finding(struct cpu_builder *builder, const tenon_tensor *constant, enum cpu_question question,
                  void *local, size_t bytes, bool *fresh);

/* Such a finding: whether the values are finite or, for CPU_IS_MODERATE, well below the largest float. */
bool cpu_values_are(struct cpu_builder *builder, const tenon_tensor *constant, enum cpu_question question);

/* As cpu_alloc(), for what is computed from constants. A large one is counted among the model's weights. */
void *cpu_alloc_table(struct cpu_builder *builder, size_t count, size_t size);

/* These copy a constant for the steps that read it, since the model releases its data: as it is stored, or as
 * floats. They give NULL for any other tensor. If both are wanted, the floats come first. */
const void *cpu_keep(struct cpu_builder *builder, const tenon_tensor *tensor);
const float *cpu_keep_reals(struct cpu_builder *builder, const tenon_tensor *tensor);
/* The real values of a constant's elements first, first + stride, and so on. */
void cpu_read_reals(const tenon_tensor *constant, size_t first, size_t stride, size_t count, float *reals);

/* A large constant is released in about this many parts as it is copied or packed, so that it is never held
 * twice. The copy must serve all its users. */
enum { CPU_RELEASED_PARTS = 16 };
bool cpu_is_released_in_parts(const tenon_tensor *constant, uint32_t users);

/* memory_planner.c */
void cpu_plan_memory(struct cpu_builder *builder);
/* Before scheduling: a workspace that is ample for these steps, and for those of any smaller shapes. */
size_t cpu_ample_workspace(struct cpu_builder *builder);

/* chain.c: links layers into chains, and gives every layer its tasks and every step its workers. */
void cpu_schedule_layers(struct cpu_builder *builder);
/* Whether one layer writes all of the value that another reads, and both cut it into the same lines. */
bool cpu_lines_match(const struct cpu_step *writer, const struct cpu_step *reader);

/* join_steps.c */
void cpu_join_steps(struct cpu_program *program);

/* The input of a two-input node that does not come from `producer`. */
static inline const tenon_tensor *cpu_other_input(const tenon_node *node, const tenon_node *producer)
{
    return node->inputs[node->inputs[0]->producer == producer];
}

/* fusion.c: the group that starts at `node`. `taken` marks, by position, the nodes of earlier groups. */
struct cpu_fusion_group cpu_fuse_from(const struct cpu_builder *builder, const tenon_node *node,
                                      const bool *taken);

/* ops/dispatch.c */

/* Sets the operation's `build` and `prepared`. False, having done nothing, if a group of several nodes has no
 * kernel. */
bool cpu_prepare_group(struct cpu_builder *builder, const struct cpu_fusion_group *group,
                       struct cpu_operation *operation);
void cpu_build_group(struct cpu_builder *builder, const struct cpu_fusion_group *group, cpu_build_fn *build);

#endif
