/* Adding nodes and constants. Steps that would change nothing are left out, and those that undo each other
 * are joined, since exporters wrap most operators in views and permutations. */
#ifndef PTE_EMIT_H
#define PTE_EMIT_H

#include "pte.h"

/* A node to be, as in: step(im, PLAIN(ADD, a, b)). */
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

/* What a helper gives after a failure. */
value stand_in(void);
value add_tensor(importer *im, const tenon_tensor_spec *spec, void **writable);
value new_result(importer *im, tenon_type type, const tenon_quant *quant);
void emit(importer *im, recipe node, const value *outputs, uint32_t output_count);
/* These add a node with one result, whose type follows from the operator or is given. */
value step(importer *im, recipe node);
value step_as(importer *im, tenon_type type, const tenon_quant *quant, recipe node);
value apply(importer *im, tenon_op op, value x);
value combine(importer *im, tenon_op op, value a, value b);
/* Whether the tensor is a constant, or could be made one. */
bool folds(importer *im, value x);
const tenon_node *made_by(value x, tenon_op op);

value constant(importer *im, tenon_type type, tenon_shape shape, const void *elements);
value int_vector(importer *im, const int32_t *numbers, int32_t count);
#define VECTOR(im, ...) int_vector(im, TENON_LIST(int32_t, __VA_ARGS__))
/* Scalars. An integer type takes the nearest value that it has. */
value integer_as(importer *im, int64_t number, tenon_type type);
value real_as(importer *im, double number, tenon_type type);
/* Of the type of x. */
value real_like(importer *im, value x, double number);
/* Whether a node on x can have the number in an attribute, which is a float. */
bool fits_attribute(value x, double number);
/* An integer that the type cannot hold wraps around, as in PyTorch's arithmetic. */
value scalar_of(importer *im, const slot *number, tenon_type type);
/* 0 to count - 1, as int64. */
value counted_to(importer *im, int32_t count);
int32_t saturated(int64_t number);

/* The stored values in another type, with no quantisation. */
value cast(importer *im, value x, tenon_type type);
/* For a conversion to a 16-bit float, which float32 holds; x itself for any other target. */
value rounded_to(importer *im, value x, scalar_type target);
/* The same stored values, standing for other real ones. */
value relabelled(importer *im, value x, const tenon_quant *quant);

/* Fails, and gives a scalar's shape, for a negative size or too many elements. */
tenon_shape checked_shape(importer *im, tenon_shape shape);
name shape_text(const tenon_shape *shape);
bool require_rank(importer *im, value x, int32_t least, int32_t most);
/* Counts an axis from the start. A bad one fails and gives 0. */
int32_t checked_axis(importer *im, int64_t axis, int32_t rank);
/* A shape with one more axis, or one fewer. */
tenon_shape with_axis(importer *im, tenon_shape shape, int32_t axis, int32_t size);
tenon_shape without_axis(tenon_shape shape, int32_t axis);
/* Lists the set bits, and returns how many there are. */
int32_t axes_in(uint32_t mask, int32_t axes[TENON_MAX_RANK]);

value reshaped(importer *im, value x, tenon_shape shape);
value unsqueezed(importer *im, value x, int32_t axis);
value expanded(importer *im, value x, tenon_shape shape);
value permuted(importer *im, value x, const int32_t *order, int32_t rank);
value unpermuted(importer *im, value x, const int32_t *order, int32_t rank);
#define PERMUTED(im, x, ...) permuted(im, x, TENON_LIST(int32_t, __VA_ARGS__))
value swapped(importer *im, value x, int32_t first, int32_t second);
value sliced(importer *im, value x, int32_t axis, int32_t start, int32_t end, int32_t stride);
value joined(importer *im, const value *parts, size_t count, int32_t axis);
value clamped(importer *im, value x, double least, double most);
/* A matrix product, from which flattened batch axes and expansions are taken off again. */
value multiplied(importer *im, value a, value b);

#endif
