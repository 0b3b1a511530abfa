/* A compiled partition: a list of dispatches (steps), and the buffers (values) that they use. */
#ifndef VULKAN_PROGRAM_H
#define VULKAN_PROGRAM_H

#include "plugins/common/queries.h"
#include "plugins/vulkan/device/gpu.h"
#include "plugins/vulkan/shaders/codes.h"

enum parameter {
#define INT(name, id) P_##name = (id),
#define REAL(name, id) P_##name = (id),
#define AXES(name, first, second, third, fourth, fifth, last) P_##name = (first), P_##name##_LAST = (last),
#include "plugins/vulkan/shaders/parameters.h"
#undef INT
#undef REAL
#undef AXES
    PARAMETER_COUNT
};

typedef enum kernel {
    KERNEL_CONV,
    KERNEL_CONV_INTEGER,
    KERNEL_CONV_DOT,
    KERNEL_COPY,
    KERNEL_ELEMENTWISE,
    KERNEL_GATHER,
    KERNEL_MATMUL,
    KERNEL_NORMALISE,
    KERNEL_POOL,
    KERNEL_REDUCE,
    KERNEL_RESIZE,
    KERNEL_COUNT
} kernel;

/* All that tells one pipeline from another. */
typedef struct specialisation {
    kernel kernel;
    int32_t texel;
    int32_t p[PARAMETER_COUNT]; /* a float's bits, for those that are REAL */
} specialisation;

typedef enum place {
    PLACE_ARENA,
    PLACE_PORT, /* an input or output of the partition; it has room in the arena unless memory is unified */
    PLACE_WEIGHTS,
    PLACE_FAULT, /* the word in which a kernel reports bad data */
} place;

typedef struct value {
    place place;
    int32_t stored; /* a STORED_ code */
    size_t bytes;
    uint32_t first_step, last_step;
    size_t offset;     /* in the arena */
    region region;     /* of weights */
    allocation import; /* of weights from another plugin's allocator */
} value;

typedef struct step {
    VkPipeline pipeline;
    bool owns_pipeline;
    bool texel;
    const value *operands[SLOT_COUNT]; /* an unused slot repeats the first */
    uint32_t groups;
    uint64_t group_work; /* an estimate for one workgroup, in multiply-adds */
    uint32_t first_node, node_count;
} step;

typedef struct program {
    const tenon_partition *partition;
    value *values; /* the inputs, the outputs, then the rest */
    step *steps;
    uint32_t value_count, step_count;
    size_t arena_bytes;
    bool checks_indices;
} program;

static inline size_t stored_bytes(int32_t stored)
{
    return stored == STORED_FLOAT16 ? 2 : stored == STORED_INT8 || stored == STORED_UINT8 ? 1 : 4;
}

/* pipeline.c */

/* Shader modules, made as they are needed. Starts zeroed. */
typedef struct modules {
    VkShaderModule of[KERNEL_COUNT][2];
} modules;

tenon_status create_pipeline(gpu *g, tenon_call *call, modules *m, const specialisation *s,
                             VkPipeline *pipeline);
void destroy_modules(gpu *g, modules *m);

/* The backend's entries, in compile.c and session.c. */

bool knows_operator(void *self, tenon_op op);
tenon_status supports_node(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node);
tenon_status compile_program(void *self, tenon_call *call, const tenon_partition *partition,
                             void **executable);
tenon_status release_program(void *self, tenon_call *call, void *executable);
tenon_status prepare_session(void *self, tenon_call *call, void *executable, void **instance);
tenon_status release_session(void *self, tenon_call *call, void *instance);
tenon_status bind_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);
tenon_status execute_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);

#endif
