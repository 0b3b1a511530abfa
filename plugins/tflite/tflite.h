/* The TensorFlow Lite importer. Failures and memory are the graph builder's (plugins/common/builder.h). */
#ifndef TFLITE_H
#define TFLITE_H

#include "plugins/common/control.h"
#include "plugins/common/flatbuffers.h"
#include "plugins/common/shapes.h"
#include "plugins/common/table.h"
#include "schema.h"

enum { MAX_OPERATORS = 1 << 20, MAX_ITEMS = 1 << 22, MAX_VARIABLES = 4096, MAX_CALLED = 16 };

typedef struct settings {
    const char *signature; /* of the first entry point; empty: the first subgraph */
    bool fixed_shapes;
} settings;

/* A resource variable, which subgraphs share by its two names; or a variable tensor of a called subgraph. */
typedef struct variable {
    fb_vector container;
    fb_vector name;
    uint64_t tensor_number; /* of a variable tensor, counted from 1 through all subgraphs */
    tensor state;           /* NULL until its first use */
    tensor current;         /* NULL until this entry point assigns to it */
    bool is_shared;         /* an earlier entry point has its state */
} variable;

/* What the importer has found out about a subgraph. */
typedef struct findings {
    uint64_t first_tensor; /* how many the earlier subgraphs have */
    bool has_initialised;  /* CALL_ONCE has run it */
    /* The rest holds for one entry point. */
    uint32_t entry;
    bool is_surveyed;
    bool has_run;             /* as an initialiser */
    bool has_vela_operator;   /* itself, or in a subgraph that it calls */
    bool is_refused;          /* for the kind of one of its operators, or of one that it calls */
    uint32_t height;          /* of the calls below it */
    uint64_t operator_count;  /* with a copy of each subgraph that it calls */
    struct lane_facts *lanes; /* as a loop's body */
} findings;

typedef struct importer {
    const settings *settings;
    struct tenon_fb file;
    fb_table model;
    fb_vector subgraphs;
    findings *findings;  /* for each subgraph */
    struct table shared; /* see shared_tensor() */
    bool has_several_entries;
    uint32_t items_read;
    uint32_t variable_count;
    variable *variables;

    /* The entry point that is being converted */
    uint32_t entry;  /* counted from 1 */
    bool has_custom; /* some custom operator's output shapes are known only from the file */
    bool is_resized; /* the core gave an input another shape, so the file's sizes no longer hold */
    uint32_t body_depth;
    uint32_t trial_depth;  /* see begin_trial() */
    uint64_t facts_learnt; /* about loops */
} importer;

/* The current value of one of the file's tensors. A complex one is held as its real and imaginary parts. */
typedef struct slot {
    tensor parts[2];
    tensor state;
    variable *variable;
    fb_table maker;  /* the operator that computes it */
    bool is_refused; /* it has no value, because of an obstacle */
} slot;

/* A subgraph that is being converted. */
typedef struct scope {
    builder *gb;
    fb_table subgraph;
    fb_vector tensors;
    slot *slots;
    uint64_t first_tensor;
    int depth;
    bool initialises;            /* it runs once, to give variables their first values */
    struct table vela_variables; /* the slots of variable tensors, by name */
} scope;

/* An operator that is being converted. Its required inputs are not NULL, and its output indices are valid. */
typedef struct operation {
    builder *gb;
    scope *scope;
    const struct builtin *builtin;
    fb_table table;
    fb_table options;
    fb_vector inputs;
    fb_vector outputs;
    tensor *in;
    int part;       /* 1 while the imaginary parts are being moved */
    bool is_packed; /* input 1 is from packed_weights() */
} operation;

typedef void converter(operation *op);

typedef struct builtin {
    const char *name;
    converter *convert; /* NULL: not supported */
    uint32_t required_inputs;
    tenon_op op; /* for converters that serve several operators */
    uint32_t flags;
    const char *objection; /* why it has no converter */
} builtin;

enum {
    SWAPS = 1 << 0,        /* the two inputs change places */
    FLOORS = 1 << 1,       /* the quotient rounds down */
    FUSES = 1 << 2,        /* its first option is a fused activation */
    VARIANT = 1 << 3,      /* the second of two operators that share a converter */
    MOVES = 1 << 4,        /* only moves elements, so a complex input is converted once for each part */
    COMPLEX = 1 << 5,      /* reads complex inputs itself */
    NO_OUTPUTS = 1 << 6,   /* may have no output */
    FROM_MINUS_1 = 1 << 7, /* these three give the bounds of a ReLU, other than 0 and infinity */
    UP_TO_1 = 1 << 8,
    UP_TO_6 = 1 << 9,
    LINEAR = 1 << 10, /* computes, but is also converted once for each part */
};

/* model.c */

tenon_status import_model(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph);
builder builder_for(importer *im, tenon_call *call, const tenon_graph *graph);
/* Finds the root and the subgraphs. */
void open_model(builder *gb);
fb_table subgraph_at(builder *gb, uint64_t index);
/* Counts the importer's `entry` up for each. The first signature may be an absent table. */
void for_each_entry(builder *gb, void (*visit)(builder *gb, fb_table signature));
/* Counts operators and operands against a limit, since a small file can share one table any number of times.
 */
void count_items(builder *gb, size_t items);
/* The bytes of a buffer, inside the FlatBuffer or after it. */
fb_vector buffer_bytes(builder *gb, uint64_t index);
fb_vector file_range(builder *gb, uint64_t offset, uint64_t size);

/* declarations.c */

tenon_status declare_model(void *self, tenon_call *call, const tenon_source *source,
                           tenon_declaration_fn *each, void *listener);

/* ports.c */

typedef struct port {
    int32_t index; /* of a tensor that the subgraph has */
    const char *name;
} port;

typedef struct port_list {
    port *at;
    uint32_t count;
} port_list;

port_list list_ports(builder *gb, fb_table signature, bool outputs);
void add_ports(scope *s, fb_table signature, bool outputs);

/* builtins.c */

/* NULL for a code that is newer than this importer. */
const builtin *builtin_with_code(int64_t code);
const char *supported_operator_name(void *self, uint32_t index);
const char *missing_operator_name(void *self, uint32_t index);

/* survey.c */

/* Makes obstacles of the unsupported operators of a subgraph and of those that it calls. Refuses calls
 * that are recursive, too deep or too many, and lists the variables. */
void survey_operators(builder *gb, uint64_t subgraph);
/* Whether that has found an obstacle in this operator, or in a subgraph that it calls. */
bool survey_refuses(builder *gb, fb_table operator_table);

/* operators.c */

int64_t builtin_code_of(builder *gb, fb_table operator_table);
int64_t operator_version(builder *gb, fb_table operator_table);
fb_table options_of(fb_table operator_table);
fb_vector custom_name_of(builder *gb, fb_table operator_table);
/* The builtin's name, or a custom operator's own. */
short_text operator_kind(builder *gb, fb_table operator_table);
short_text operator_name(fb_table subgraph, fb_table operator_table);
void convert_operators(scope *s);

/* types.c */

typedef struct file_type {
    const char *name;
    tenon_type held_as; /* TENON_TYPE_UNKNOWN if it is not supported */
    enum { AS_STORED, WIDENED, IN_TWO_PARTS } form;
    uint32_t bits; /* of a stored element */
} file_type;

const file_type *file_type_with_code(uint64_t code);
/* For a type whose form is WIDENED. */
void widen(int32_t code, const uint8_t *stored, size_t count, void *values);

/* tensors.c */

/* A tensor as the file declares it. The quantisation lasts for the import. */
typedef struct declaration {
    fb_table table;
    int32_t index;
    int32_t source_index; /* -1 in a called subgraph, and unless it is held in the file's type */
    short_text name;
    int32_t file_type;
    const file_type *stored;
    tenon_type type;
    tenon_shape shape;
    tenon_shape signature; /* the shape with its free dimensions unknown */
    tenon_quant quant;
} declaration;

/* Both ranks are unknown if there are too many dimensions. */
void read_shapes(fb_table tensor_table, tenon_shape *stored, tenon_shape *signature);
/* Fails if the subgraph has no such tensor. */
slot *slot_at(scope *s, int64_t index);
int32_t file_type_of(scope *s, int64_t index);
declaration declare(scope *s, int64_t index);
declaration declare_unscaled(scope *s, int64_t index); /* leaves the quantisation out */
/* Tensors that read a buffer alike are one constant, which backends then pack once. */
tensor file_constant(builder *gb, const declaration *d, fb_vector bytes);
tenon_tensor_spec spec_of(const declaration *d, tenon_tensor_kind kind);
/* Makes constants and variable tensors on first use, and placeholders for a custom operator. */
tensor tensor_at(scope *s, int64_t index, bool for_custom);
/* Gives a tensor of an entry point's own subgraph a copy with its index, if its value has another. */
void label_tensor(scope *s, int64_t index);
/* Where the whole file keeps the constant or state that `key` describes, so that it is made once for all
 * subgraphs. It holds NULL at first. Each kind of key has its own length. */
tensor *shared_tensor(builder *gb, const void *key, size_t bytes);
/* The source index for such a tensor. It has none if entry points share it, since each has its own. */
int32_t shared_index(builder *gb, const declaration *d);
/* The same stored values under another type of the same width, or another quantisation. */
tensor relabelled(builder *gb, tensor x, tenon_type type, const tenon_quant *quant);

/* sparse.c: spreads the stored elements over `dense`, which holds zeros. */
void densify(builder *gb, const declaration *d, fb_vector stored, uint8_t *dense);

/* operands.c */

/* NULL if it is absent. */
tensor operand(const operation *op, size_t index);
/* Without its quantisation. */
tensor stored_input(operation *op, size_t index);
/* From the graph, or else as the file declares them. A dimension may be unknown. */
int32_t operand_rank(operation *op, size_t index);
int32_t operand_dim(operation *op, size_t index, int32_t axis);
void require_input_rank(operation *op, size_t index, int32_t rank);

/* From the graph alone, for where a wrong number would give a wrong result: a file whose input was made free
 * afterwards still declares the old sizes. */
static inline int32_t known_dim(tensor x, int32_t axis)
{
    return axis < x->shape.rank ? x->shape.dims[axis] : TENON_UNKNOWN;
}

/* Folds an input if it must, and refuses one that depends on a run's data or a free dimension. */
void require_constant(operation *op, size_t index);
/* Returns how many there are. */
uint32_t constant_ints(operation *op, size_t index, int32_t *values, uint32_t max);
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

int32_t output_file_type(operation *op);
declaration declare_output(operation *op, size_t index);
/* For an operator that has no other way to tell it. */
tensor declared_output_shape(operation *op, size_t index);
/* A new tensor that stands for an output from now on. */
tensor define_output(operation *op, const declaration *d);

/* These add the node that computes an output, which they return; finish() is for the first output. */
tensor finish(operation *op, node_def node);
tensor finish_output(operation *op, size_t index, node_def node);
/* For an operator that fixes its result's quantisation. Where the file declares another, the stored values
 * are kept and relabelled, as TensorFlow Lite does. */
tensor finish_as(operation *op, size_t index, const tenon_quant *quant, node_def node);
/* The same, with an activation. `quant` may be NULL for the declared one. */
void finish_fused(operation *op, int32_t activation, const tenon_quant *quant, node_def node);
/* For a node that cannot fuse an activation, which then follows it. */
void finish_activated(operation *op, int32_t activation, node_def node);
/* The output gets the stored values of x. */
void finish_copy(operation *op, size_t index, tensor x);
/* finish() if `last`, else emit(). */
tensor finish_if(operation *op, bool last, node_def node);

/* shapes.c */

tensor as_int64(builder *gb, tensor x);
/* One column of a matrix such as [before, after] for each axis. */
tensor column_of(builder *gb, tensor pairs, int64_t column);
/* Appends axes of size 1 to a vector. */
tensor with_trailing_axes(builder *gb, tensor x, int32_t count);
uint32_t mask_of(int_list axes);
int_list joined_axes(int_list first, int_list second);
int_list other_axes(uint32_t mask, int32_t rank); /* ascending */
int_list inverse_order(int_list order);
/* Transposes x, unless the order changes nothing. */
tensor in_order(builder *gb, tensor x, int_list order);
/* As dims_along(), but there may be no axes. */
tensor sizes_along(builder *gb, tensor x, int_list axes);
tensor total_of(builder *gb, tensor sizes); /* their product, as [1] */

/* subgraphs.c */

/* What goes into a subgraph or comes out of it: a value, a variable, or neither for an absent operand. */
typedef struct argument {
    tensor value;
    variable *variable;
} argument;

/* The caller may free its slots with free_temporary(). */
scope open_scope(builder *gb, uint64_t subgraph, int depth);
/* Returns how many subgraphs the operator calls. */
uint32_t called_subgraphs(const builtin *row, fb_table operator_table, uint64_t subgraphs[MAX_CALLED]);
argument argument_at(operation *op, size_t input);
/* Converts a subgraph in place, and checks that it has these numbers of inputs and outputs. */
void call_subgraph(operation *op, uint64_t subgraph, const argument *inputs, size_t input_count,
                   argument *outputs, size_t output_count);
/* With the quantisation that the file gives that output. */
tensor as_output(operation *op, size_t index, tensor x);
void bind_output(operation *op, size_t index, argument result);

/* variables.c */

/* The one that a VAR_HANDLE with these options names. */
variable *find_variable(builder *gb, fb_table options);
variable *find_named_variable(builder *gb, fb_vector container, fb_vector name);
/* For a variable tensor, by its index counted through all subgraphs. */
variable *find_tensor_variable(builder *gb, uint64_t index);
void assign(builder *gb, variable *v, tensor value);
/* On its first use, a variable takes the form of the declaration or of the value. */
tensor read_variable(operation *op, variable *v, const declaration *d);
void write_variable(operation *op, variable *v, tensor next);
/* Runs the initialisers of an entry point that Vela compiled, which may have put CALL_ONCE after a variable's
 * use. */
void initialise_first(scope *top);

/* NULL before its first use. */
static inline tensor value_of(const variable *v)
{
    return v->current ? v->current : v->state;
}

/* vela.c */

bool is_vela_operator(builder *gb, fb_table operator_table);
void list_vela_variables(builder *gb, fb_table subgraph, fb_table operator_table);
converter convert_vela_operator;

/* bodies.c */

/* An item that replaces the one at `index` along a list's first axis. */
typedef struct list_write {
    tensor list;
    tensor item;
    tensor index; /* its first element counts */
    enum { FAILS, CLAMPS, GROWS } past_end;
} list_write;

typedef struct tensor_notes {
    bool is_kept;            /* by remove_unused() */
    bool is_blank;           /* a list whose items have no rank yet; the tensor only gives its length */
    const list_write *write; /* that gives this tensor */
} tensor_notes;

/* The result is valid until the next call. */
tensor_notes *notes_on(builder *gb, tensor x);
/* Removes the nodes from this id on whose results are neither used nor kept. */
void remove_unused(builder *gb, uint32_t first_id);
/* A trial converts a body only to see what it gives: end_trial() removes the nodes, and puts the variables
 * back. Branches and loops in a trial add no body, and give stand-ins. */
typedef struct trial {
    uint32_t first_id;
    tensor *values;
} trial;

trial begin_trial(builder *gb);
void end_trial(builder *gb, trial begun);
/* A tensor like x, of this shape, that nothing computes. */
tensor stand_in(builder *gb, tensor x, tenon_shape shape);
/* The variables' `current`, in temporary memory. */
tensor *save_variables(builder *gb);
void restore_variables(builder *gb, const tensor *values);
/* Keeps the operator's inputs, and refuses it in an initialiser. */
void begin_control_flow(operation *op);
/* 0 or 1 if it is known now, else -1. */
int fold_condition(builder *gb, tensor condition);

/* lists.c */

/* base + offset. A constant has no base. */
typedef struct term {
    tensor base;
    int64_t offset;
} term;

/* Traces one element of an integer tensor back through joins, reshapes and added constants. */
bool trace_element(builder *gb, tensor x, size_t index, term *found);
/* In a body, these convert a CONCATENATION or a DYNAMIC_UPDATE_SLICE that replaces one item of a list. */
bool convert_joined_write(operation *op);
bool convert_sliced_write(operation *op);
/* Gives a blank list's items a rank. Any other is returned as it is. */
tensor with_item_rank(builder *gb, tensor list, int32_t rank);
/* The list after the items of `stack` were written one by one, from `start` on. */
tensor write_stack(builder *gb, tensor list, tensor stack, int64_t start, const list_write *how);

/* The converters, by file */

/* layers.c */
converter convert_conv, convert_conv_3d, convert_transpose_conv_3d, convert_depthwise, convert_transpose_conv,
    convert_fully_connected, convert_batch_matmul, convert_pool, convert_l2_pool, convert_resize;
/* The bias, on the scale of the products if those are quantised. */
tensor layer_bias(operation *op, size_t index, tensor x, tensor weights);

/* packed.c */
/* Whether it is a FULLY_CONNECTED or an EMBEDDING_LOOKUP whose input 1 stays packed. */
bool has_packed_weights(operation *op);
tensor packed_weights(operation *op); /* plain int8 [rows, bytes] */
void finish_packed_lookup(operation *op);
void finish_packed_layer(operation *op, int32_t activation, bool keeps_dims);

/* decoder.c: these convert the operator, and return true, if it fits. */
/* For an update of input 0 with input 1 at `starts`. */
bool convert_cache_write(operation *op, tensor starts);
bool convert_composite_attention(operation *op);

/* elementwise.c */
converter convert_unary, convert_binary, convert_square, convert_add_n, convert_relu, convert_leaky_relu,
    convert_gelu, convert_select, convert_cast, convert_dequantize, convert_fake_quant;

/* sums.c */
converter convert_sum;

/* reductions.c */
converter convert_reduce, convert_arg_max, convert_top_k, convert_cumsum, convert_softmax,
    convert_l2_normalize, convert_lrn;

/* shapes.c */
converter convert_reshape, convert_squeeze, convert_expand_dims, convert_transpose, convert_concatenation,
    convert_pack, convert_pad, convert_shape, convert_rank, convert_fill, convert_zeros_like,
    convert_broadcast_args, convert_range, convert_one_hot;

/* blocks.c */
converter convert_space_to_depth, convert_depth_to_space, convert_space_to_batch, convert_batch_to_space;

/* slices.c */
converter convert_slice, convert_strided_slice, convert_split, convert_split_v, convert_unpack,
    convert_reverse;

/* indexing.c */
converter convert_gather, convert_embedding_lookup, convert_scatter_nd, convert_sparse_to_dense,
    convert_segment_sum, convert_unsorted_segments, convert_update_slice, convert_sparse_lookup,
    convert_reverse_sequence, convert_matrix_diag, convert_matrix_set_diag, convert_bucketize;
tenon_combine combine_for(tenon_op reduction);
tensor between_zero_and(operation *op, tensor x, tensor max);
/* The output is input 0, with input 1 written into it at `starts`. */
void finish_updated(operation *op, tensor starts);
/* Matrices that have `diagonal` [..., rows] on their diagonals, and `others` elsewhere. */
tensor with_diagonal(builder *gb, tensor diagonal, tensor rows, tensor columns, tensor others);

/* windows.c */
converter convert_dilate, convert_interior_pad, convert_reduce_window, convert_padded_reduce_window;
/* Replaces an axis by two: the windows that fit it, and the elements of each. */
tensor strided_windows(builder *gb, tensor x, int32_t axis, int32_t size, int32_t stride, int32_t dilation);

/* bits.c and random_bits.c */
converter convert_bitcast, convert_right_shift, convert_random_bits;
/* A binary operator whose second operand is this number, in the type of x. */
tensor with_integer(builder *gb, tenon_op op, tensor x, int64_t whole);
/* The same bytes as another type. A last axis comes or goes if that is narrower or wider. */
tensor reinterpreted(builder *gb, tensor x, tenon_type type);
tensor rounded_to_bfloat16(builder *gb, tensor x);

/* stablehlo.c */
converter convert_cube_root, convert_clamp, convert_compare, convert_fixed_reshape, convert_concatenate,
    convert_fixed_transpose, convert_broadcast_in_dim, convert_iota, convert_fixed_slice, convert_body_reduce,
    convert_dot_general;
/* An option that has `count` numbers, or none. */
int_list option_for_axes(operation *op, size_t field, int32_t count, int32_t absent);
/* An option that lists distinct axes. */
int_list option_axes(operation *op, size_t field, int32_t rank);
/* The one binary operator of the subgraph that an option names; TENON_OP_CAST if it gives its second input.
 */
tenon_op combiner_in(operation *op, size_t field);
/* StableHLO's sum and maximum of booleans is their `or`, and its `or` of integers is of their bits. */
tenon_op operator_for(tenon_op op, tenon_type type);
tenon_op reduction_of(operation *op, tenon_op combiner, tenon_type type);

/* stablehlo_indexing.c */
converter convert_window_gather, convert_window_scatter, convert_dynamic_slice, convert_dynamic_update;

/* search.c */
converter convert_where, convert_unique, convert_non_max_suppression;

/* random.c */
converter convert_random, convert_multinomial;

/* recurrent.c */
converter convert_lstm, convert_sequence_lstm, convert_bidirectional_lstm, convert_rnn, convert_sequence_rnn,
    convert_bidirectional_rnn, convert_svdf;

/* subgraphs.c, branches.c and loops.c */
converter convert_composite, convert_if, convert_case, convert_while;

/* variables.c */
converter convert_var_handle, convert_read_variable, convert_assign_variable, convert_call_once;

/* lists.c */
converter convert_list_reserve, convert_list_from_tensor, convert_list_stack, convert_list_length,
    convert_list_get_item, convert_list_set_item;

/* spectral.c */
converter convert_rfft, convert_spectrogram, convert_mfcc;

/* front_ends.c */
/* Converts a GATHER, and returns true, if it cuts overlapping frames from a signal. */
bool convert_framing(operation *op, int32_t axis);
/* If x is a spectrum, cuts the bins at either end that no filter weighs from both. */
void drop_unused_bins(builder *gb, tensor *x, tensor *filters);

/* complex.c */
converter convert_complex_part, convert_complex_abs, convert_product;
/* Of an input that is present; NULL if that is real. */
tensor imaginary_part(const operation *op, size_t index);
void finish_complex(operation *op, tensor real, tensor imaginary);

/* mediapipe.c */
converter convert_transpose_bias, convert_pool_with_indices, convert_unpool, convert_resampler,
    convert_transform_landmarks, convert_transform_image, convert_landmarks_to_matrix;

/* custom.c */
converter convert_custom;
/* Counted through all subgraphs, as in the table by which Vela places tensors. -1 stays. */
int32_t index_in_file(const scope *s, int64_t index);
/* Both arrays have the inputs, then the outputs. */
void emit_custom(operation *op, const tensor *operands, size_t inputs, size_t outputs,
                 const int32_t *indices);
struct tenon_fb custom_options(operation *op);
/* These two read options that are a FlexBuffers map. With NAN for `absent`, the option is required. */
double custom_number(operation *op, const char *key, double absent);
int32_t custom_count(operation *op, const char *key, int32_t min, int32_t max);
/* These two fail if the input is missing. */
tensor custom_input(operation *op, size_t index);
tensor float_input(operation *op, size_t index, int32_t rank);
/* Whether the importer or a backend derives the outputs' shapes from the inputs'. */
bool custom_shapes_follow(builder *gb, fb_vector custom_name);
const char *known_custom_name(uint32_t index);

#endif
