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

typedef enum purpose {
    ASKING,     /* `supports`: nothing is made */
    COMPILING,  /* a fixed partition: weights, pipelines and steps */
    REHEARSING, /* an open partition, on example shapes: weights and pipelines */
    RESHAPING,  /* an open partition, on a session's shapes: steps */
} purpose;

typedef struct builder {
    gpu *gpu;
    tenon_call *call;
    tenon_status status;
    purpose purpose;
    const tenon_graph *declared; /* in which the free dimensions are unknown */
    const tenon_node *node;      /* with every shape known */
    bool varies;                 /* some of the node's sizes follow from free dimensions */
    layer *probed;               /* where choose_tiling() notes what it is asked about, or NULL */

    program *program;  /* NULL in `supports`, which uses none of the members below */
    uint32_t position; /* of the node in the partition */
    uint32_t fused;    /* how many of the following nodes have been fused into it */
    tenon_tensor_index tensors;
    value **value_of; /* by that index */
    modules modules;
    uploader uploader;
    value *nothing; /* is bound in place of an empty value */
    value dummy;    /* stands for every value in `supports`, or after a failure */
} builder;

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
    uint32_t free_axes; /* a bit for each whose size may change */
} operand;

static inline bool is_free(const operand *o, int32_t first_axis, int32_t end_axis)
{
    return (o->free_axes & ((1U << end_axis) - 1)) >> first_axis;
}

/* The parameters and operands of one dispatch, as they are filled in. */
typedef struct launch {
    specialisation s;
    value *operands[SLOT_COUNT];
    bool is_pushed[PARAMETER_COUNT];
    size_t products; /* multiply-adds in one iteration of one invocation; 0 if they are few */
} launch;

/* builder.c */

TENON_PRINTF(2, 3) void decline(builder *b, const char *format, ...);
int32_t float_bits(float real);
/* Makes room for `count` items in an array, keeping the first `used`. Returns whether it has it. */
bool reserve(builder *b, void *array, size_t *capacity, size_t used, size_t count, size_t item_bytes);
launch new_launch(kernel k);
/* Sets a SIZED parameter. One that `varies` is pushed, so that it is no part of the pipeline. */
void set_size(launch *l, enum parameter p, int64_t size, bool varies);
/* For a kernel that calls report_bad_data(). */
void set_node_number(const builder *b, launch *l);
void set_operand(launch *l, int slot, operand o);
void set_real(launch *l, enum parameter p, float real);
/* Sets the mantissa, and the shift that follows it. */
void set_multiplier(launch *l, enum parameter mantissa, struct tenon_multiplier by);
/* The node's `min` and `max`, for an integer result. */
void set_stored_range(launch *l, const tenon_node *node);
void set_rounding(builder *b, launch *l);
/* `x` is the image. */
void set_window(const builder *b, launch *l, const tenon_window *window, const operand *x);
/* `iterations` bounds the loops of one invocation. Gives the step until the next call, or NULL if it adds
 * none. */
step *emit(builder *b, launch *l, size_t invocations, size_t iterations);

/* operands.c */

/* A tensor whose stored values are only moved, or go through 32-bit arithmetic. */
operand stored_operand(builder *b, const tenon_tensor *t);
/* The same, but it may be int64. */
operand wide_operand(builder *b, const tenon_tensor *t);
/* The same, with a last axis for the two words of an int64. */
operand moved_operand(builder *b, const tenon_tensor *t);
/* A tensor whose real values go through float arithmetic. */
operand real_operand(builder *b, const tenon_tensor *t);
operand temporary_operand(builder *b, tenon_shape shape, uint32_t free_axes);
/* Uploads the rows unless the model has them under that key. Neither may depend on a free dimension, since
 * the constants are gone when a session reshapes. */
operand packed_operand(builder *b, const weights_key *key, const rows *data, int32_t stored);
/* Rows that follow from shapes or parameters. */
operand table_operand(builder *b, const rows *data, int32_t stored);
value *port_value(builder *b, const tenon_tensor *t);
/* What to bind for a value, which may be empty. */
value *bound_value(builder *b, value *v);
int32_t stored_as(tenon_type type);
void sort_weights(library *l);

/* example.c */

/* Whether some of its sizes are known only at run time. */
bool node_varies(const tenon_node *declared);
/* A copy in which every free dimension is `size`, and every parameter has a value; NULL after a failure. Its
 * shapes need not fit each other. The caller frees it. */
tenon_node *example_node(builder *b, const tenon_node *declared, int32_t size);

/* tiling.c */

/* The tuned one if there is one, and otherwise the default. */
tiling choose_tiling(builder *b, const layer *l);
layer key_of(layer l);
/* All that the device and the settings allow, with the default first. Returns how many. */
uint32_t list_candidates(const gpu *g, const layer *l, tiling all[MAX_CANDIDATES]);
/* The form in which the kernel folds the values of `lanes` invocations, unless it has been tuned. */
form folding_form(const gpu *g, kernel k, size_t lanes, bool lanes_vary);
/* The width of a tile of `quads` of columns. It decides the weights' layout, so it knows no other size. */
size_t choose_tile_quads(const builder *b, size_t quads, bool is_depthwise);
/* How many invocations share each of `count` rows; a power of two. */
size_t choose_lanes(const builder *b, size_t count, size_t length);

/* tuned.c */

void keep_winner(const gpu *g, tenon_call *call, const layer *l, tiling winner);
/* Replaces *t if the layer has been tuned. */
void find_winner(builder *b, const layer *l, tiling *t);

/* winograd.c */

size_t winograd_tiles(const tenon_shape *result);
/* Of a 3x3 convolution's constant weights. */
float winograd_weight(const tenon_tensor *weights, size_t point, size_t column, size_t channel);
bool winograd_has_bias(size_t point);
/* Gives the transformed image. */
operand emit_winograd_input(builder *b, const operand *x);
/* `result` has what follows the convolution, and its output. */
void emit_winograd_output(builder *b, launch result, const operand *x, operand points);

/* walk.c */

/* Axes, outermost first, with the strides of up to three operands along them. */
typedef struct walk {
    int32_t rank;
    bool has_operand[SLOT_Y];
    int32_t sizes[TENON_MAX_RANK];
    int32_t strides[SLOT_Y][TENON_MAX_RANK];
} walk;

walk walk_over(const tenon_shape *shape);
/* Gives an operand the strides that broadcast `shape` to the walk. */
void walk_operand(walk *w, int slot, const tenon_shape *shape);
/* Drops axes of size 1 and joins neighbours that every operand crosses evenly. Declines if too many stay.
 * If the sizes vary, axes of size 1 go in front, so that the rank is the same for every shape. */
void simplify_walk(builder *b, walk *w);
/* Sets an AXES parameter from the last axes backwards; those that are left keep their defaults. */
void set_axes(const builder *b, launch *l, enum parameter first, const int32_t *values, int32_t rank);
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
void lower_range(builder *b);
void lower_resize(builder *b);
void lower_block_matmul(builder *b);
void lower_block_gather(builder *b);
void lower_rotary(builder *b);
void lower_cache_update(builder *b);
void lower_grouped_attention(builder *b);

/* For attention, which is made of other kernels. Each launch has its other parameters and its result set. */
void emit_elementwise(builder *b, launch *l, const tenon_shape *shape, const operand *inputs, int count);
/* For the kernels of lanes.glsl. An invocation loops `passes` times over its share of `length`. */
void emit_lanes(builder *b, launch *l, size_t count, size_t length, size_t passes);
void emit_rows(builder *b, launch *l, operand x, int32_t first_axis, int32_t end_axis);

/* The DO_ code by which a shader knows the operator; 0 if there is none. */
int32_t operation_code(tenon_op op);

#endif
