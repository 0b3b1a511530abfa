/* Lowering nodes to steps; builder.c explains how. `supports` runs the same code with no program to add to,
 * so its answer cannot disagree with the compilation. After a failure, the builder's functions do nothing. */
#ifndef VULKAN_BUILDER_H
#define VULKAN_BUILDER_H

#include <tenon/sdk/geometry.h>
#include <tenon/sdk/quant.h>
#include <tenon/sdk/tensor_index.h>

#include "plugins/vulkan/lower/program.h"

/* The limit on all the loop iterations of one invocation. lavapipe silently ends loops after 65,535 in all,
 * and far longer ones would risk a GPU's watchdog. */
enum { MAX_ITERATIONS = 60000 };

typedef struct builder {
    gpu *gpu;
    tenon_call *call;
    tenon_status status;
    const tenon_node *node;

    program *program;  /* NULL in `supports`, which uses none of the members below */
    uint32_t position; /* of the node in the partition */
    uint32_t fused;    /* how many of the following nodes have been fused into it */
    tenon_tensor_index tensors;
    value **value_of;                /* by that index */
    specialisation *specialisations; /* of each step */
    modules modules;
    uploader uploader;
    value dummy; /* stands for every value in `supports`, or after a failure */
} builder;

/* How many invocations keep the device busy. Both figures are guesses. */
static inline size_t busy_invocations(const gpu *g)
{
    return g->caps.software ? 2 * GROUP_SIZE : 4096;
}

/* Where the value of one of the partition's tensors is noted. */
static inline value **value_place(builder *b, const tenon_tensor *t)
{
    return &b->value_of[tenon_index_of(&b->tensors, t)];
}

typedef struct operand {
    value *value;
    tenon_shape shape;
    float scale;
    int32_t zero;
} operand;

/* The parameters and operands of one dispatch, as they are filled in. */
typedef struct launch {
    specialisation s;
    value *operands[SLOT_COUNT];
} launch;

/* Names packed data in the model's weight cache. It is compared as bytes, so it must have no padding. */
typedef struct weights_key {
    enum { KEY_STORED, KEY_REAL, KEY_PANELS, KEY_NORM_SCALE, KEY_NORM_SHIFT, KEY_TAPS } kind;
    int32_t numbers[11];
    uint64_t constants[4];
} weights_key;

/* builder.c */

TENON_PRINTF(2, 3) void decline(builder *b, const char *format, ...);
int32_t float_bits(float real);
/* A tensor whose stored values are only moved, or go through integer arithmetic. */
operand stored_operand(builder *b, const tenon_tensor *t);
/* A tensor whose real values go through float arithmetic. */
operand real_operand(builder *b, const tenon_tensor *t);
/* A constant or computed int32 or int64 tensor, as 32-bit words. */
operand index_operand(builder *b, const tenon_tensor *t);
operand temporary_operand(builder *b, tenon_shape shape);
/* The word in which a shader reports an index that is out of range. */
operand fault_operand(builder *b);
/* Uploads the rows unless the model has them under that key. */
operand packed_operand(builder *b, const weights_key *key, const rows *data, int32_t stored);
value *port_value(builder *b, const tenon_tensor *t);

launch new_launch(kernel k);
void set_operand(launch *l, int slot, operand o);
void set_real(launch *l, enum parameter p, float real);
/* Sets the mantissa, and the shift that follows it. */
void set_multiplier(launch *l, enum parameter mantissa, struct tenon_multiplier by);
/* The node's `min` and `max`, for an integer result. */
void set_stored_range(launch *l, const tenon_node *node);
void set_rounding(builder *b, launch *l);
void set_window(launch *l, const tenon_window *window);
/* `iterations` bounds the loops of one invocation. */
void emit(builder *b, launch *l, size_t invocations, size_t iterations);

/* walk.c */

/* Axes, outermost first, with the strides of up to three operands along them. */
typedef struct walk {
    int32_t rank;
    int32_t sizes[TENON_MAX_RANK];
    int32_t strides[SLOT_Y][TENON_MAX_RANK];
} walk;

walk walk_over(const tenon_shape *shape);
/* Gives an operand the strides that broadcast `shape` to the walk. */
void walk_operand(walk *w, int slot, const tenon_shape *shape);
/* Drops axes of size 1 and joins neighbours that every operand crosses evenly. Declines if too many stay. */
void simplify_walk(builder *b, walk *w);
/* Sets an AXES parameter from the last axes backwards; those that are left keep their defaults. */
void set_axes(launch *l, enum parameter first, const int32_t *values, int32_t rank);
/* Sets SIZE, and each operand's strides and WALK_ code. A_START must be set first. */
void set_walk(builder *b, launch *l, walk w);

/* fuse.c */

/* Sets the activation if the node is one. */
bool set_activation(launch *l, const tenon_node *node);
/* Sets the node's clamp and output, and fuses the following nodes into the kernel where it can: an addition
 * if `residual` is set, and then an activation. */
void set_fused_result(builder *b, launch *l, bool residual);

/* One for each kind of node. */

void lower_conv(builder *b);
void lower_matmul(builder *b);
void lower_attention(builder *b);
void lower_pool(builder *b);
void lower_elementwise(builder *b);
void lower_convert(builder *b);
void lower_batch_norm(builder *b);
void lower_reduce(builder *b);
void lower_normalise(builder *b);
void lower_reshape(builder *b);
void lower_strided_copy(builder *b);
void lower_pad(builder *b);
void lower_concat(builder *b);
void lower_gather(builder *b);
void lower_resize(builder *b);

/* For attention, which is made of other kernels. Each launch has its other parameters and its result set. */
void emit_elementwise(builder *b, launch *l, const tenon_shape *shape, const operand *inputs, int count);
void emit_rows(builder *b, launch *l, operand x, int32_t first_axis, int32_t end_axis);

/* The DO_ code by which a shader knows the operator; 0 if there is none. */
int32_t operation_code(tenon_op op);

#endif
