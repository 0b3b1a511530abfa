/* PyTorch's view operators on known shapes. Exporters wrap most operators in views and permutations, so these
 * add no node where nothing would change, and merge with a view of the same kind that comes just before. */
#ifndef PTE_VIEWS_H
#define PTE_VIEWS_H

#include "pte.h"

/* Fails for a negative size or too many elements. */
tenon_shape checked_shape(builder *gb, tenon_shape shape);
short_text shape_text(const tenon_shape *shape);
/* A shape with one more axis, or one fewer. */
tenon_shape with_axis(builder *gb, tenon_shape shape, int32_t axis, int32_t size);
tenon_shape without_axis(tenon_shape shape, int32_t axis);

tensor view_as(builder *gb, tensor x, tenon_shape shape);
tensor insert_axis(builder *gb, tensor x, int32_t axis);
tensor expand_to(builder *gb, tensor x, tenon_shape shape);
tensor permute(builder *gb, tensor x, const int32_t *order, int32_t rank);
tensor unpermute(builder *gb, tensor x, const int32_t *order, int32_t rank);
#define PERMUTE(gb, x, ...) permute(gb, x, TENON_LIST(int32_t, __VA_ARGS__))
tensor swap_axes(builder *gb, tensor x, int32_t first, int32_t second);
tensor slice_axis(builder *gb, tensor x, int32_t axis, int32_t start, int32_t end, int32_t stride);
tensor cat(builder *gb, const tensor *parts, size_t count, int32_t axis);
/* For bmm, exporters expand both operands to one batch and flatten that to one axis. This undoes both. */
tensor batch_matmul(builder *gb, tensor a, tensor b);

#endif
