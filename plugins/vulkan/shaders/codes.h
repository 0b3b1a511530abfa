/* Numbers that C and GLSL agree on. */
#ifndef VULKAN_CODES_H
#define VULKAN_CODES_H

#define GROUP_SIZE 64 /* invocations in a workgroup; every device allows 128 */
#define MAX_AXES 6

#define MAX_PUSHED 30 /* sizes that fit the push constants of every device, after the dispatch's own two */
#define PUSHED (-2147483647 - 1)

/* How a tensor's elements are stored. */
#define STORED_FLOAT32 0
#define STORED_FLOAT16 1
#define STORED_INT8 2
#define STORED_UINT8 3
#define STORED_INT32 4
#define STORED_INT64 5 /* read and written as two words, the low one first */

/* How an operand supplies four consecutive results. */
#define WALK_EACH 0  /* from four places */
#define WALK_DENSE 1 /* it has the result's shape */
#define WALK_QUAD 2  /* from one aligned quad */
#define WALK_SAME 3  /* from one element */

#define CONV_PLAIN 0
#define CONV_DEPTHWISE 1
#define CONV_TRANSPOSED 2
#define CONV_INTEGER_HEADER 4 /* rows before the weights: bias, mantissa, shift, zero point */

#define GROUP_SIDE 8   /* a workgroup that shares its operands is a square of tiles */
#define SHARED_QUADS 4 /* of input channels, that a convolution holds in shared memory at once */
#define HALF_RUN 16    /* loads whose products are summed in halves, before they join a float */
#define MAX_TEAMS 4    /* in a workgroup, for subgroups to fold their values */

#define WINOGRAD_INPUT 0
#define WINOGRAD_OUTPUT 1
#define WINOGRAD_POINTS 16

#define BLOCK_PANEL_QUADS 4 /* the width of a panel of weights in blocks */

#define ATTENTION_SCORES 0
#define ATTENTION_SOFTMAX 1
#define ATTENTION_VALUES 2

#define EDGE_NONE 0
#define EDGE_CONSTANT 1
#define EDGE_REPEAT 2
#define EDGE_REFLECT 3
#define EDGE_SYMMETRIC 4
#define EDGE_WRAP 5

#define DO_NOTHING 0

#define DO_ABS 1
#define DO_NEG 2
#define DO_SIGN 3
#define DO_NOT 4
#define DO_FLOOR 5
#define DO_CEIL 6
#define DO_ROUND 7
#define DO_SQRT 8
#define DO_RSQRT 9
#define DO_EXP 10
#define DO_LOG 11
#define DO_ERF 12
#define DO_TANH 13
#define DO_SIGMOID 14
#define DO_HARD_SIGMOID 15
#define DO_SWISH 16
#define DO_HARD_SWISH 17
#define DO_GELU 18
#define DO_GELU_TANH 19
#define DO_ELU 20
#define DO_LEAKY_RELU 21
#define DO_SOFTPLUS 22
#define DO_CLAMP 23

#define DO_FIRST_BINARY 30 /* those before it are activations */
#define DO_ADD 30
#define DO_SUB 31
#define DO_MUL 32
#define DO_DIV 33
#define DO_POW 34
#define DO_MAX 35
#define DO_MIN 36
#define DO_SQUARED_DIFFERENCE 37
#define DO_PRELU 38
#define DO_EQUAL 39
#define DO_NOT_EQUAL 40
#define DO_LESS 41
#define DO_LESS_EQUAL 42
#define DO_SELECT 43
#define DO_MUL_ADD 44
#define DO_SIN 45 /* these two have one operand, but are too long to be fused into every kernel */
#define DO_COS 46

#define DO_MEAN 50
#define DO_SOFTMAX 51
#define DO_LOG_SOFTMAX 52
#define DO_L2_NORMALIZE 53
#define DO_LAYER_NORM 54
#define DO_RMS_NORM 55
#define DO_SAFE_SOFTMAX 56

#endif
