/* What converters work with. A converter reads the current node's inputs and attributes and spells it with
 * Tenon's operators. Afterwards any input, attribute or used output that it left untouched refuses the node.
 */
#ifndef ONNX_CONVERT_H
#define ONNX_CONVERT_H

#include "importer.h"

/* Each ends with a row that has no name. */
extern const converter elementwise_converters[], reduce_converters[], shape_converters[], index_converters[],
    window_converters[], resize_converters[], norm_converters[], matrix_converters[], einsum_converters[],
    recurrent_converters[], quantize_converters[], qlinear_converters[], attention_converters[],
    signal_converters[], conv_integer_converters[];

/* Axes, or numbers for each axis. */
typedef struct int_list {
    uint32_t count;
    int32_t at[2 * TENON_MAX_RANK];
} int_list;

#define LIST_ATTR(key, list) tenon_make_attr(TENON_ATTR_##key, (list).at, (list).count)

/* What a result is stored as. A NULL one leaves that to the operator's rule. */
typedef struct storage {
    tenon_type type;
    tenon_quant quant;
} storage;

/* operands.c: the current node */

int variant(const importer *im);
/* ONNX operators compute on stored integers, so these two give a tensor without quantisation, unless the
 * converter has KEEPS_QUANT. */
tensor input(importer *im, uint32_t index);
tensor optional_input(importer *im, uint32_t index); /* NULL if it is absent */
/* With any quantisation that it has; NULL if it is absent and not required. */
tensor labelled_input(importer *im, uint32_t index, bool required);
/* NULL if it is absent or has no elements. */
tensor nonempty_input(importer *im, uint32_t index);
/* Refuses a tensor whose value is not known at import. */
tensor require_constant(importer *im, tensor x, const char *what);
int_list constant_list(importer *im, tensor x, const char *what);
/* From the attribute "axes" before the opset that made them an input. Empty if there are none. */
int_list axes_operand(importer *im, uint32_t index, int64_t input_since);
bool output_is_used(const importer *im, uint32_t index);
void set_output(importer *im, uint32_t index, tensor result);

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

int64_t kind_of(importer *im, const attribute *of);
uint64_t single_number(importer *im, span message, uint32_t number, pb_wire_type_t wire_type);
bool has_attribute(const importer *im, const char *name);
void require_attribute(importer *im, const char *name);
/* For one that cannot affect an inference. */
void skip_attribute(importer *im, const char *name);
int32_t int_attribute(importer *im, const char *name, int32_t absent);
bool flag_attribute(importer *im, const char *name, bool absent);
/* Required, and at least 1. */
int32_t count_attribute(importer *im, const char *name);
/* Refuses any other value. */
void expect_attribute(importer *im, const char *name, int32_t only);
/* A type to compute in, such as "stash_type": float32, or float64 if x has that. */
tenon_type read_precision(importer *im, const char *name, tensor x);
float float_attribute(importer *im, const char *name, float absent);
int_list list_attribute(importer *im, const char *name);
span text_attribute(importer *im, const char *name);
/* The position of a text among `choices`, which are separated by spaces; 0 if it is absent. */
int choice_attribute(importer *im, const char *name, const char *choices);
int_list choices_attribute(importer *im, const char *name, const char *choices);
/* A number, list or tensor as a constant; NULL if it is absent. */
tensor constant_attribute(importer *im, const char *name);
/* The TensorProto; empty if it is absent. */
span tensor_attribute(importer *im, const char *name);
/* -1 if it is not among them. */
int word_index(span word, const char *choices);

/* spell.c: nodes, constants, and shapes that may have free dimensions */

void emit_node(importer *im, tenon_op op, const tensor *inputs, uint32_t input_count, const tenon_attr *attrs,
               uint32_t attr_count, const tensor *outputs, uint32_t output_count);
tensor new_tensor(importer *im, const storage *as);
/* A quantised result rounds ties to even, as it does everywhere in ONNX. */
tensor emit_as(importer *im, const storage *as, tenon_op op, const tensor *inputs, uint32_t input_count,
               const tenon_attr *attrs, uint32_t attr_count);
tensor emit(importer *im, tenon_op op, const tensor *inputs, uint32_t input_count, const tenon_attr *attrs,
            uint32_t attr_count);
/* Whether it is a constant, after trying to make it one. */
bool folds(importer *im, tensor x);

tensor unary(importer *im, tenon_op op, tensor x);
tensor binary(importer *im, tenon_op op, tensor a, tensor b);
tensor add(importer *im, tensor a, tensor b);      /* b may be NULL */
tensor subtract(importer *im, tensor a, tensor b); /* b may be NULL */
tensor multiply(importer *im, tensor a, tensor b);
tensor divide(importer *im, tensor a, tensor b);
tensor scaled(importer *im, tensor x, double factor);
tensor choose(importer *im, tensor condition, tensor a, tensor b);
tensor clamp(importer *im, tensor x, float least, float most);
tensor cast(importer *im, tensor x, tenon_type type);
/* To float32, unless it is float64. x may be NULL. */
tensor to_float(importer *im, tensor x);
/* The same stored values with another quantisation, or with none. */
tensor relabel(importer *im, tensor x, const tenon_quant *quant);
tensor reduce(importer *im, tenon_op op, tensor x, int_list axes, bool keep_dims);

/* A scalar. */
tensor number(importer *im, tenon_type type, double real);
tensor integer(importer *im, int64_t whole);
tensor vector(importer *im, const int64_t *values, uint32_t count);
#define VECTOR(im, ...) vector(im, TENON_LIST(int64_t, __VA_ARGS__))
/* 0, 1, ... before `limit`, which has one element. */
tensor count_to(importer *im, tensor limit);

/* Refuses a tensor whose rank is not known at import. */
int32_t rank_of(importer *im, tensor x);
void expect_rank(importer *im, tensor x, int32_t least, int32_t most, const char *what);
/* Counts from the start, after checking the range. */
int32_t axis_within(importer *im, int32_t axis, int32_t rank);
int_list axis_range(int32_t first, int32_t end);
/* These give int64 vectors, which are constants where the dimensions are known. */
tensor dims_of(importer *im, tensor x, int32_t first, int32_t end);
tensor dim_of(importer *im, tensor x, int32_t axis);
tensor shape_of(importer *im, tensor x);
tensor sizes_along(importer *im, tensor x, int_list axes);
tensor product_of(importer *im, tensor x, int32_t first, int32_t end);
tensor concat(importer *im, int32_t axis, const tensor *parts, uint32_t count);
#define JOIN(im, ...) concat(im, 0, TENON_INPUTS(__VA_ARGS__))

tensor reshape(importer *im, tensor x, tensor shape);
/* A 0 in the shape keeps x's dimension. */
tensor reshape_keeping(importer *im, tensor x, tensor shape);
tensor as_scalar(importer *im, tensor x);
tensor flatten(importer *im, tensor x, int32_t axis);
tensor transpose(importer *im, tensor x, const int32_t *order, uint32_t count);
#define TRANSPOSE(im, x, ...) transpose(im, x, TENON_LIST(int32_t, __VA_ARGS__))
tensor squeeze(importer *im, tensor x, int32_t axis);
tensor unsqueeze(importer *im, tensor x, int32_t axis);
tensor slice(importer *im, tensor x, int32_t axis, tensor start, tensor end);
tensor slice_at(importer *im, tensor x, int32_t axis, int64_t start, int64_t end);
tensor gather(importer *im, tensor x, int32_t axis, tensor indices);
/* Shapes a vector so that it broadcasts along one of `rank` axes. */
tensor along_axis(importer *im, tensor x, int32_t axis, int32_t rank);

/* layout.c */

/* From [N,C,H,W] or [N,C,W] to NHWC, and back to `rank` axes. */
tensor to_image(importer *im, tensor x, bool channels_last);
tensor from_image(importer *im, tensor image, int32_t rank, bool channels_last);
/* Whether it is a constant, or one that is dequantised. */
bool is_weight(importer *im, tensor x);
/* Weights in Tenon's layout. A constant is rearranged once, however many nodes share it. */
tensor arrange(importer *im, tensor weights, weight_layout layout, int32_t groups);

/* ops/: shared by the float, fused and quantised forms of an operator, whose attributes they read */

tensor convolve(importer *im, tensor x, tensor weights, tensor bias, const storage *as, bool channels_last);
tensor pool(importer *im, tenon_op op, tensor x, const storage *as, bool channels_last);
tensor global_pool(importer *im, tenon_op op, tensor x, const storage *as, bool channels_last);
tensor softmax(importer *im, tenon_op op, tensor x, int32_t axis, bool flattens, const storage *as);
/* As NumPy's matmul. */
tensor matrix_product(importer *im, tensor a, tensor b, const storage *as);
/* The activation that a fused operator names. */
tensor fused_activation(importer *im, tensor x, const float *parameters, size_t count);
/* From constant scales and zero points, along `axis` of x if there are several. `zero` may be NULL. */
tenon_quant quantisation(importer *im, tensor scale, tensor zero, int32_t axis);
/* Gives the values, their scale and their zero point. */
void quantize_dynamically(importer *im, tensor x, tensor results[3]);

#endif
