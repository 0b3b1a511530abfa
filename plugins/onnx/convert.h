/* What converters work with. A converter reads the current node's inputs and attributes, and lowers it to
 * Tenon's operators. If it leaves an input, an attribute or a used output untouched, the node is refused. */
#ifndef ONNX_CONVERT_H
#define ONNX_CONVERT_H

#include "importer.h"

/* Each ends with a row that has no name. */
extern const converter elementwise_converters[], reduce_converters[], shape_converters[], index_converters[],
    window_converters[], resize_converters[], norm_converters[], matrix_converters[], einsum_converters[],
    recurrent_converters[], quantize_converters[], qlinear_converters[], attention_converters[],
    signal_converters[], conv_integer_converters[], search_converters[], random_converters[],
    control_converters[], sequence_converters[], pool_converters[], regions_converters[],
    sampling_converters[], unfold_converters[], bits_converters[], microsoft_converters[],
    microsoft_attention_converters[], block_converters[], group_query_converters[];

/* The type and quantisation of a result. NULL leaves them to the operator's rule. */
typedef struct storage {
    tenon_type type;
    tenon_quant quant;
} storage;

/* TensorProto.DataType, continued */
enum { ONNX_FLOAT6_E2M3 = 27, ONNX_FLOAT6_E3M2 = 28 };

/* constants.c. The types are ONNX's, and have a working type. */

uint32_t bits_of_type(int64_t onnx_type);
/* The type that is its own working type. */
int64_t onnx_type_for(tenon_type type);
/* A matrix among the initializers that is too large for one tensor, as consecutive rows. Gives the number of
 * parts, or 0 for any other value. */
enum { MAX_TABLE_PARTS = 16 };
uint32_t read_in_parts(builder *gb, const value *table, tensor parts[MAX_TABLE_PARTS]);
/* The mapped bytes of a dense initializer, if they are raw integers of 4 or 2 bits; else NULL. */
const uint8_t *packed_integers(builder *gb, const value *of, int64_t *onnx_type, tenon_shape *shape);

/* narrow.c */

/* The value of a float of at most 8 bits. */
float real_from_code(int64_t onnx_type, uint32_t code);
/* What ONNX's Cast gives, in the working type. `saturate` concerns 8-bit floats alone. */
tensor convert_to(builder *gb, tensor x, int64_t onnx_type, bool saturate);
/* To float8e8m0, with TENON_ROUNDING_CEIL, _FLOOR or _HALF_AWAY. */
tensor to_power_of_two(builder *gb, tensor x, tenon_rounding rounding, bool saturate);

/* operands.c: the current node */

int variant(const builder *gb);
/* ONNX operators compute on stored integers, so these two give a tensor without quantisation, unless the
 * converter has KEEPS_QUANT. */
tensor input(builder *gb, uint32_t index);
tensor optional_input(builder *gb, uint32_t index); /* NULL if it is absent */
/* With any quantisation that it has; NULL if it is absent and not required. */
tensor input_with_quant(builder *gb, uint32_t index, bool required);
/* The type that ONNX gives an input, which is required. */
int64_t input_type(builder *gb, uint32_t index);
/* NULL if it is absent or has no elements. */
tensor nonempty_input(builder *gb, uint32_t index);
/* Refuses a tensor whose value is not known at import. */
tensor require_constant(builder *gb, tensor x, const char *what);
int_list constant_list(builder *gb, tensor x, const char *what);

/* Both are empty if the node names no axes. */
typedef struct given_axes {
    int_list fixed;
    tensor computed; /* an int64 list, in place of the other */
} given_axes;

/* From the attribute "axes" before the opset that made them an input. */
given_axes axes_operand(builder *gb, uint32_t index, int64_t input_since);
bool output_is_used(const builder *gb, uint32_t index);
void set_output(builder *gb, uint32_t index, tensor result);

/* AttributeProto */
enum {
    FIELD_F = 2,
    FIELD_I = 3,
    FIELD_S = 4,
    FIELD_T = 5,
    FIELD_FLOATS = 7,
    FIELD_INTS = 8,
    FIELD_STRINGS = 9
};
enum { FIELD_TYPE = 20 };

/* AttributeProto.AttributeType */
enum { KIND_FLOAT = 1, KIND_INT, KIND_STRING, KIND_TENSOR, KIND_FLOATS = 6, KIND_INTS, KIND_STRINGS };

int64_t kind_of(builder *gb, const attribute *of);
uint64_t single_number(builder *gb, span message, uint32_t number, pb_wire_type_t wire_type);
bool has_attribute(const builder *gb, const char *name);
void require_attribute(builder *gb, const char *name);
/* For one that cannot affect an inference. */
void skip_attribute(builder *gb, const char *name);
int32_t int_attribute(builder *gb, const char *name, int32_t absent);
bool flag_attribute(builder *gb, const char *name, bool absent);
/* Required, and at least 1. */
int32_t count_attribute(builder *gb, const char *name);
/* Refuses any other value. */
void expect_attribute(builder *gb, const char *name, int32_t only);
/* The working type of a float type to compute in, such as "stash_type". */
tenon_type read_precision(builder *gb, const char *name);
float float_attribute(builder *gb, const char *name, float absent);
int_list list_attribute(builder *gb, const char *name);
/* For a list of integers of any length. */
number_list numbers_attribute(builder *gb, const char *name);
/* NULL unless it holds a body. */
source_graph *graph_attribute(builder *gb, const char *name);
span text_attribute(builder *gb, const char *name);
/* The position of a text among `choices`, which are separated by spaces; 0 if it is absent. */
int choice_attribute(builder *gb, const char *name, const char *choices);
int_list choices_attribute(builder *gb, const char *name, const char *choices);
/* A number, list or tensor as a constant; NULL if it is absent. */
tensor constant_attribute(builder *gb, const char *name);
/* The TensorProto; empty if it is absent. */
span tensor_attribute(builder *gb, const char *name);
/* -1 if it is not among them. */
int word_index(span word, const char *choices);

/* ranks.c: the rank of a tensor may be unknown until a run. A converter that cannot do without it takes the
 * one that its operator demands, or else the one that the file declares. A run in which it is another fails.
 */

/* x itself if it is NULL or has a rank, or if `rank` is TENON_UNKNOWN. */
tensor with_rank(builder *gb, tensor x, int32_t rank);
/* The same, but refuses another known rank. */
tensor of_rank(builder *gb, tensor x, int32_t rank, const char *what);
/* Its own, its declared one, or that of a loop's first value; else TENON_UNKNOWN. */
int32_t expected_rank(builder *gb, const value *of);
/* As optional_input(), with the expected rank. */
tensor ranked_input(builder *gb, uint32_t index);
/* Of a vector; else TENON_UNKNOWN. */
int32_t length_of(tensor list);
/* The rest need no rank. This one gives shape[start:end], as in Python. */
tensor dims_between(builder *gb, tensor x, int64_t start, int64_t end);
tensor ones_like(builder *gb, tensor list);
/* Shapes a vector so that it broadcasts along an axis of x. */
tensor along_axis_of(builder *gb, tensor vector, tensor x, int32_t axis);
/* As ONNX's Flatten. */
tensor as_matrix(builder *gb, tensor x, int32_t axis);
/* From [N,C,...] to three axes. */
tensor as_channels(builder *gb, tensor x);

/* layout.c */

/* From [N,C,H,W] or [N,C,W] to NHWC, and back to `rank` axes. Five axes give NDHWC. */
tensor to_image(builder *gb, tensor x, bool channels_last);
tensor from_image(builder *gb, tensor image, int32_t rank, bool channels_last);
/* The matrix that x is the transposition of, or NULL. The second also removes x if nothing comes to use it.
 */
tensor transposed_matrix(tensor x);
tensor bypass_transposition(builder *gb, tensor x);
/* Whether it is a constant, or one that is dequantised. */
bool is_weight(builder *gb, tensor x);
/* For weights that are in Tenon's layout already. */
tensor folded_weight(builder *gb, tensor x);
/* Weights in Tenon's layout. A constant is rearranged once, however many nodes share it. */
tensor arrange(builder *gb, tensor weights, weight_layout layout, int32_t groups);

/* ops/: shared by the float, fused and quantised forms of an operator, whose attributes they read */

/* For any operator that takes its two inputs as they are. The variant is the tenon_op. */
tensor convert_binary(builder *gb);
/* A quantised result rounds ties to even, as it does everywhere in ONNX. */
tensor emit_stored(builder *gb, const storage *as, node_def node);
/* To float32, unless it is float64. x may be NULL. */
tensor to_float(builder *gb, tensor x);
/* To float64 also for 32- and 64-bit integers, whose last digits a float32 would lose. */
tensor to_lossless_float(builder *gb, tensor x);
tensor convolve(builder *gb, tensor x, tensor weights, tensor bias, const storage *as, bool channels_last);
/* A reduction as `op` makes it a global pool. */
tensor pool(builder *gb, tenon_op op, tensor x, const storage *as, bool channels_last);
tensor softmax(builder *gb, tenon_op op, tensor x, int32_t axis, bool flattens, const storage *as);
/* As NumPy's matmul. */
tensor matrix_product(builder *gb, tensor a, tensor b, const storage *as);
/* The activation that a fused operator names. */
tensor fused_activation(builder *gb, tensor x, const float *parameters, size_t count);
/* As int64, for indices that may not count from the end. A negative one fails the run, as out of range. */
tensor from_start(builder *gb, tensor indices);
/* Whether x is the result of an STFT, or a part of one. */
bool is_spectrum(builder *gb, tensor x);
/* From constant scales and zero points, along `axis` of x if there are several. `zero` may be NULL. */
tenon_quant quantisation(builder *gb, tensor scale, tensor zero, int32_t axis);
/* Rounds real numbers of steps, adds the zero point, which may be NULL, and saturates to an ONNX type. */
tensor stored_levels(builder *gb, tensor levels, tensor zero, int64_t onnx_type, bool saturate);
/* Whether a scale and a zero point, which may be NULL, can become a tensor's quantisation. */
bool is_fixed_quantisation(builder *gb, tensor scale, tensor zero);
/* A vector of zero points or scales for the left operand of a product has one for each row. x may be NULL. */
tensor for_each_row(builder *gb, tensor x);

typedef struct scaled_integers {
    tensor values;
    tensor scale;
    tensor zero; /* may be NULL */
} scaled_integers;

/* The real product of 8-bit matrices. */
tensor scaled_product(builder *gb, scaled_integers a, scaled_integers b);
tensor normalise(builder *gb, tensor x, tensor scale, tensor bias, int_list axes, float epsilon, bool rms);
/* Gives the values, their scale and their zero point. */
void quantize_dynamically(builder *gb, tensor x, tensor results[3]);

#endif
