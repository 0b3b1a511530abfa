/* The TensorFlow Lite importer.
 *
 * The first failure sticks in the import's status. After it the helpers here do nothing and return NULL or
 * false, and accept that NULL as an operand, so a converter checks a result only before it looks inside. */
#ifndef TFLITE_H
#define TFLITE_H

#include <tenon/sdk/edit.h>
#include <tenon/sdk/flatbuffer.h>

#include "schema.h"

typedef struct tenon_fb_table fb_table;
typedef struct tenon_fb_vector fb_vector;
typedef const tenon_tensor *value;

enum { MOST_OPERATORS = 1 << 20, MOST_ITEMS = 1 << 22, MOST_NESTING = 8, MOST_VARIABLES = 4096 };

typedef struct settings {
    const char *signature; /* empty: the first subgraph */
    bool fixed_shapes;
} settings;

/* A resource variable. Subgraphs share it by its two names. */
typedef struct variable {
    fb_vector container;
    fb_vector name;
    value state;
    value current;
} variable;

typedef struct importer {
    tenon_call *call;
    tenon_status status;
    struct tenon_fb file;
    fb_table model;
    fb_vector subgraphs;
    bool has_custom; /* operators whose output shapes only the file knows */
    uint32_t items_read;
    uint32_t variable_count;
    variable *variables;
} importer;

/* What one of the file's tensors stands for at this point. A complex one is two real ones. */
typedef struct slot {
    value parts[2];
    value state;
    variable *variable;
} slot;

/* A subgraph that is being converted. */
typedef struct scope {
    importer *importer;
    fb_table subgraph;
    fb_vector tensors;
    slot *slots;
    int depth;
    bool initialises; /* it runs once, to give variables their first values */
} scope;

typedef struct name {
    char text[256];
} name;

/* An operator that is being converted. Its row's required inputs, and its outputs' indices, are there. */
typedef struct operation {
    importer *importer;
    scope *scope;
    tenon_call *call;
    const struct builtin *builtin;
    tenon_cursor at;
    fb_table table;
    fb_table options;
    fb_vector inputs;
    fb_vector outputs;
    value *in;
    int part; /* 1 while the imaginary parts are being moved */
} operation;

typedef void converter(operation *op);

typedef struct builtin {
    const char *name;
    converter *convert; /* NULL: not supported */
    uint32_t required_inputs;
    tenon_op op; /* for converters that serve several operators */
    uint32_t flags;
} builtin;

enum {
    SWAPS = 1 << 0,   /* the two inputs */
    FLOORS = 1 << 1,  /* a quotient */
    FUSES = 1 << 2,   /* its first option is an activation */
    VARIANT = 1 << 3, /* the converter's second form */
    MOVES = 1 << 4,   /* treats the two parts of complex inputs alike */
    COMPLEX = 1 << 5, /* reads complex inputs itself */
    NO_OUTPUTS = 1 << 6,
};

/* model.c */

tenon_status import_model(tenon_call *call, const tenon_source *source, const settings *chosen);
TENON_PRINTF(3, 4) void fail(importer *im, tenon_status status, const char *format, ...);
/* Whether all is well so far. It turns the reader's flag into a failure. */
bool healthy(importer *im);
/* Notes the failure of an edit that gave NULL; the core has its cause. */
void expect(importer *im, const void *result);
void *temporary(importer *im, size_t count, size_t bytes);
name name_of(fb_vector string);
bool open_scope(importer *im, uint64_t subgraph, int depth, scope *opened);
/* The bytes of a buffer, inside the FlatBuffer or after it. */
fb_vector buffer_bytes(importer *im, uint64_t index);
fb_vector file_range(importer *im, uint64_t offset, uint64_t size);

/* builtins.c */

/* NULL for a code that is newer than this importer. */
const builtin *builtin_with_code(int64_t code);
const char *supported_operator_name(uint32_t index);

/* operators.c */

/* Refuses, all at once, the unsupported operators of a subgraph and of those that it calls. */
void survey_operators(importer *im, uint64_t subgraph);
/* Failures are then put down to this operator. */
void locate(const operation *op);
void convert_operators(scope *s);
fb_vector custom_name_of(importer *im, fb_table operator_table);

/* tensors.c */

/* A tensor as the file declares it. The quantisation lasts for the import. */
typedef struct declaration {
    fb_table table;
    int32_t index;
    int32_t source_index; /* -1 in a called subgraph, whose indices are its own */
    name name;
    int32_t file_type;
    tenon_type type;
    tenon_shape shape;
    tenon_shape signature; /* the shape with its free dimensions unknown */
    tenon_quant quant;
} declaration;

bool valid_index(scope *s, int64_t index);
int32_t file_type_of(scope *s, int64_t index);
bool declare(scope *s, int64_t index, declaration *d);
tenon_tensor_spec spec_of(const declaration *d, tenon_tensor_kind kind);
value add_tensor(importer *im, const tenon_tensor_spec *spec, void **writable);
/* Makes constants and variable tensors on first use, and placeholders for a custom operator. */
value tensor_at(scope *s, int64_t index, bool for_custom);

/* sparse.c: spreads the stored elements over `dense`, which holds zeros. */
void densify(importer *im, const declaration *d, fb_vector stored, uint8_t *dense);

/* emit.c */

TENON_PRINTF(2, 3) void refuse(operation *op, const char *format, ...);    /* valid, but not supported */
TENON_PRINTF(2, 3) void malformed(operation *op, const char *format, ...); /* against the format */

value operand(const operation *op, size_t index);
/* From the graph, or else as the file declares them. A dimension may be unknown. */
int32_t operand_rank(operation *op, size_t index);
int32_t operand_dim(operation *op, size_t index, int32_t axis);
bool require_rank(operation *op, size_t index, int32_t rank);
/* Counts an axis from the start. A bad one fails and gives 0. */
int32_t checked_axis(operation *op, int64_t axis, int32_t rank);
/* Lists the set bits, and returns how many there are. */
uint32_t axes_in(uint32_t mask, int32_t axes[TENON_MAX_RANK]);
/* Folds an input if it must, and refuses one that depends on a run's data or a free dimension. */
bool require_constant(operation *op, size_t index);
/* Returns how many there are; 0 on failure. */
uint32_t constant_ints(operation *op, size_t index, int32_t *values, uint32_t most);
int32_t constant_int(operation *op, size_t index);

static inline int32_t option_int(const operation *op, size_t field, int32_t absent)
{
    return (int32_t)tenon_fb_int(op->options, field, 4, absent);
}

static inline int32_t option_byte(const operation *op, size_t field)
{
    return (int32_t)tenon_fb_uint(op->options, field, 1, 0);
}

static inline bool option_flag(const operation *op, size_t field)
{
    return option_byte(op, field) != 0;
}

static inline float option_float(const operation *op, size_t field)
{
    return (float)tenon_fb_real(op->options, field, 4, 0);
}

/* A node to be, as in: finish(op, NODE(ADD, TENON_INPUTS(a, b), TENON_PLAIN)). */
typedef struct recipe {
    tenon_op op;
    const value *inputs;
    uint32_t input_count;
    const tenon_attr *attrs;
    uint32_t attr_count;
} recipe;

#define NODE(op, ...) ((recipe){TENON_OP_##op, __VA_ARGS__})
#define PLAIN(op, ...) NODE(op, TENON_INPUTS(__VA_ARGS__), TENON_PLAIN)
#define LIST(key, values, count) tenon_make_attr(TENON_ATTR_##key, values, (uint32_t)(count))

bool declare_output(operation *op, size_t index, declaration *d);
/* A new tensor that stands for an output from now on. */
value define_output(operation *op, const declaration *d);
void emit(operation *op, recipe node, const value *outputs, uint32_t output_count);

/* These add a node for an intermediate result, whose type follows from the operator or is given. */
value step(operation *op, recipe node);
value step_as(operation *op, tenon_type type, const tenon_quant *quant, recipe node);

/* These add the node that computes an output; finish() is for the first. */
void finish(operation *op, recipe node);
void finish_output(operation *op, size_t index, recipe node);
/* For an operator that fixes its result's quantisation. Where the file declares another, the stored values
 * are kept and relabelled, as TensorFlow Lite does. */
void finish_as(operation *op, size_t index, const tenon_quant *quant, recipe node);
/* The same, with an activation. `quant` may be NULL for the declared one. */
void finish_fused(operation *op, int32_t activation, const tenon_quant *quant, recipe node);
/* For a node that cannot fuse an activation, which then follows it. */
void finish_activated(operation *op, int32_t activation, recipe node);
/* finish() if `last`, else step(). */
value chain(operation *op, bool last, recipe node);

/* Shape arithmetic on int64 vectors, which the core folds once the dimensions are known. */
value as_int64(operation *op, value vector);
value length_of(operation *op, value x, int32_t axis);
value joined(operation *op, const value *vectors, uint32_t count);
value column_of(operation *op, value pairs, int64_t column);
value reshaped(operation *op, value x, const int64_t *dims, uint32_t rank);
value unsqueezed(operation *op, value x, int32_t axis);
value zero_of_type(operation *op, tenon_type type);
/* 0 to limit - 1, followed by axes of size 1. */
value counted_to(operation *op, value limit, int32_t trailing_axes);

#define RESHAPED(op, x, ...) reshaped(op, x, TENON_LIST(int64_t, __VA_ARGS__))

/* layers.c */
converter convert_conv, convert_conv_3d, convert_depthwise, convert_transpose_conv, convert_fully_connected,
    convert_batch_matmul, convert_pool, convert_l2_pool, convert_resize;
/* The bias, on the scale of the products if those are quantised. */
value layer_bias(operation *op, size_t index, value x, value weights);

/* elementwise.c */
converter convert_unary, convert_binary, convert_square, convert_add_n, convert_relu, convert_relu6,
    convert_relu_n1_to_1, convert_relu_0_to_1, convert_leaky_relu, convert_gelu, convert_select, convert_cast,
    convert_dequantize, convert_fake_quant;

/* sums.c */
converter convert_sum;

/* reductions.c */
converter convert_reduce, convert_arg_max, convert_top_k, convert_cumsum, convert_softmax,
    convert_l2_normalize, convert_lrn;

/* shapes.c */
converter convert_reshape, convert_squeeze, convert_expand_dims, convert_transpose, convert_concatenation,
    convert_pack, convert_pad, convert_mirror_pad, convert_shape, convert_rank, convert_fill,
    convert_zeros_like, convert_broadcast_args, convert_range, convert_one_hot;

/* blocks.c */
converter convert_space_to_depth, convert_depth_to_space, convert_space_to_batch, convert_batch_to_space;

/* indexing.c */
converter convert_slice, convert_strided_slice, convert_split, convert_split_v, convert_unpack,
    convert_reverse, convert_gather, convert_embedding_lookup, convert_scatter_nd, convert_update_slice;

/* recurrent.c */
converter convert_lstm, convert_sequence_lstm, convert_bidirectional_lstm, convert_rnn, convert_sequence_rnn,
    convert_svdf;

/* subgraphs.c */
converter convert_var_handle, convert_read_variable, convert_assign_variable, convert_call_once,
    convert_composite;

/* spectral.c */
converter convert_rfft, convert_complex_part, convert_complex_abs;

/* custom.c */
converter convert_custom;
/* Whether a custom operator is one that the importer spells with the common ones. */
/* Whether the importer or a backend derives the outputs' shapes from the inputs'. */
bool custom_shapes_follow(importer *im, fb_vector custom_name);
const char *known_custom_name(uint32_t index);

#endif
