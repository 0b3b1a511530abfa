/* A compiled partition: a list of dispatches (steps), and the buffers (values) that they use. */
#ifndef VULKAN_PROGRAM_H
#define VULKAN_PROGRAM_H

#include "plugins/common/queries.h"
#include "plugins/vulkan/device/gpu.h"
#include "plugins/vulkan/lower/tiling.h"
#include "plugins/vulkan/shaders/codes.h"

enum parameter {
#define INT(name, id) P_##name = (id),
#define REAL(name, id) P_##name = (id),
#define SIZED(name, id) P_##name = (id),
#define AXES(name, first, second, third, fourth, fifth, last) P_##name = (first), P_##name##_LAST = (last),
#include "plugins/vulkan/shaders/parameters.h"
#undef INT
#undef REAL
#undef SIZED
#undef AXES
    PARAMETER_COUNT
};

typedef enum kernel {
    KERNEL_ATTENTION,
    KERNEL_BLOCK_GATHER,
    KERNEL_BLOCK_MATMUL,
    KERNEL_CACHE_UPDATE,
    KERNEL_CONV,
    KERNEL_CONV_INTEGER,
    KERNEL_CONV_DOT,
    KERNEL_CONV_SHARED,
    KERNEL_COPY,
    KERNEL_ELEMENTWISE,
    KERNEL_GATHER,
    KERNEL_INTEGER,
    KERNEL_MATMUL,
    KERNEL_NORMALISE,
    KERNEL_POOL,
    KERNEL_REDUCE,
    KERNEL_REDUCE_INTEGER,
    KERNEL_RESIZE,
    KERNEL_ROTARY,
    KERNEL_WINOGRAD,
    KERNEL_COUNT
} kernel;

/* Some kernels have further builds, for devices with an optional feature. */
typedef enum form { FORM_PLAIN, FORM_SUBGROUP, FORM_HALF, FORM_COUNT } form;

/* All that tells one pipeline from another. */
typedef struct specialisation {
    kernel kernel;
    form form;
    int32_t texel;
    int32_t p[PARAMETER_COUNT]; /* a float's bits, for those that are REAL */
} specialisation;

typedef enum place {
    PLACE_ARENA,
    PLACE_PORT, /* an input or output of the partition */
    PLACE_WEIGHTS,
    PLACE_TABLE, /* what the host has worked out for these shapes, or has to read */
} place;

typedef struct value {
    place place;
    int32_t stored; /* a STORED_ code */
    size_t bytes;
    uint32_t first_step, last_step;
    size_t offset; /* in the arena, or among the tables */
    size_t room;   /* that it has in the arena; a port has none if kernels use it in place */
    region region; /* of weights */
    bool is_cache; /* a port that may be appended to */
} value;

/* What a cache's update needs if its output is bound where its input starts. */
typedef struct in_place {
    const value *past; /* NULL for any other step */
    bool appends;      /* time is the first axis */
    /* To append, the step runs with this Y_START, which is among its pushed sizes. */
    uint32_t groups, pushed_at;
    int32_t start;
    /* Otherwise the host moves the new rows. It finds their int32 starts in this table, if there are any. */
    const value *starts;
} in_place;

typedef struct step {
    VkPipeline pipeline;
    bool texel;
    const value *operands[SLOT_COUNT]; /* none is empty; an unused slot repeats the first */
    uint32_t groups;
    uint64_t group_work; /* an estimate for one workgroup, in multiply-adds */
    uint32_t first_node, node_count;
    uint32_t pushed_count;
    int32_t pushed[MAX_PUSHED];
    in_place in_place;
} step;

_Static_assert(sizeof(dispatch_constants) + MAX_PUSHED * sizeof(int32_t) == PUSH_CONSTANT_BYTES,
               "the sizes follow the dispatch's own constants");

/* Names packed data in the model's weight cache. It is compared as bytes, so it must have no padding. */
typedef struct weights_key {
    enum { KEY_STORED, KEY_REAL, KEY_PANELS, KEY_BLOCKS, KEY_NORM_SCALE, KEY_NORM_SHIFT } kind;
    int32_t numbers[11];
    uint64_t constants[4];
} weights_key;

typedef struct packed {
    weights_key key;
    region region;
    allocation import; /* if it is from another plugin's allocator */
} packed;

typedef struct pipeline {
    struct pipeline *next;
    specialisation s;
    VkPipeline handle;
} pipeline;

/* What all the shapes and sessions of a partition share. */
typedef struct library {
    const tenon_partition *partition; /* as it was compiled */
    packed *weights;                  /* sorted by key when compiling ends */
    size_t weights_count, weights_capacity;
    choice *choices; /* of tuned layers; added only while compiling */
    size_t choice_count, choice_capacity;
    const trial *trial;   /* NULL for a model's partition */
    pthread_mutex_t lock; /* to add a pipeline; finding one takes none */
    pipeline *_Atomic pipelines;
    atomic_uint pipeline_count;
} library;

/* The executable of a fixed partition has the program that its sessions run. That of an open one has only the
 * library, and each session has a program for its present shapes. */
typedef struct program {
    library *library;
    const tenon_partition *partition;
    value *values; /* the inputs, the outputs, then the rest */
    step *steps;
    char *tables;
    size_t value_capacity, step_capacity, table_capacity;
    uint32_t value_count, step_count;
    size_t arena_bytes, table_bytes;

    /* Kept from one reshape to the next. */
    value **value_of;      /* by tensor id */
    tenon_lifetime *lives; /* the arena's layout, by value */
    uint32_t life_count;
} program;

static inline size_t stored_bytes(int32_t stored)
{
    return stored == STORED_FLOAT16 ? 2 : stored == STORED_INT8 || stored == STORED_UINT8 ? 1 : 4;
}

/* pipeline.c */

/* Shader modules, made as they are needed. Starts zeroed. */
typedef struct modules {
    VkShaderModule of[KERNEL_COUNT][FORM_COUNT][2];
} modules;

bool has_texel_form(kernel k);
bool has_form(kernel k, form f);
/* Builds it unless the library has it. */
tenon_status find_pipeline(gpu *g, tenon_call *call, library *l, modules *m, const specialisation *s,
                           VkPipeline *handle);
void destroy_modules(gpu *g, modules *m);
void destroy_pipelines(gpu *g, tenon_call *call, library *l);

/* compile.c */

/* Lowers a session's own program, which starts zeroed but for its library, for new shapes. After a failure it
 * must not run. */
tenon_status reshape_program(gpu *g, tenon_call *call, program *p, const tenon_partition *shaped);
/* `t` is NULL, or a trial that outlives the executable; the partition is then open, and has one node. */
tenon_status make_executable(gpu *g, tenon_call *call, const tenon_partition *partition, const trial *t,
                             void **executable);
/* Finds the layer that a node is, in the shapes of `example`. Returns false if it is none. */
bool probe_layer(gpu *g, tenon_call *call, const tenon_graph *graph, const tenon_node *declared,
                 const tenon_node *example, layer *found);
/* Frees what it points to, but for the library. */
void clear_program(tenon_call *call, program *p);

/* tune/tune.c */

/* Times the candidates for each layer, and keeps the winners. The constants must still be there. */
tenon_status tune_partition(gpu *g, tenon_call *call, const tenon_partition *partition);

/* arena.c */

tenon_status lay_out_arena(const gpu *g, tenon_call *call, program *p);

/* The backend's entries, in compile.c, worth.c and session.c. */

bool knows_operator(void *self, tenon_op op);
tenon_status supports_node(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node);
tenon_status wants_partition(void *self, tenon_call *call, const tenon_partition *partition);
tenon_status compile_program(void *self, tenon_call *call, const tenon_partition *partition,
                             void **executable);
tenon_status release_program(void *self, tenon_call *call, void *executable);
tenon_status prepare_session(void *self, tenon_call *call, void *executable, void **instance);
tenon_status release_session(void *self, tenon_call *call, void *instance);
tenon_status reshape_session(void *self, tenon_call *call, void *instance, const tenon_partition *shaped);
tenon_status bind_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);
tenon_status execute_session(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);

#endif
