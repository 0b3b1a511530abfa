/* Operators that only move elements, to places that do not depend on the data. */
#include "kernels.h"

enum { TILE = 32 };

tenon_status plain_copy(const plain_job *job)
{
    memcpy(job->outputs[0], job->inputs[0], tenon_elements(job->node->outputs[0]) * job->width);
    return TENON_OK;
}

static inline void gather_fixed(char *to, const char *from, size_t count, ptrdiff_t stride, size_t width)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * width, from + (ptrdiff_t)i * stride * (ptrdiff_t)width, width);
}

static void gather_row(char *to, const char *from, size_t count, ptrdiff_t stride, size_t width)
{
    if (stride == 1) {
        memcpy(to, from, count * width);
        return;
    }
    switch (width) {
    case 1: gather_fixed(to, from, count, stride, 1); break;
    case 2: gather_fixed(to, from, count, stride, 2); break;
    case 4: gather_fixed(to, from, count, stride, 4); break;
    default: gather_fixed(to, from, count, stride, 8);
    }
}

static void copy_strided(const plain_job *job, const char *from, const plain_strides *strides)
{
    plain_walk walk = plain_walk_strided(plain_output_shape(job), strides, 1);
    for (; walk.dense < walk.total; plain_walk_next(&walk))
        gather_row((char *)job->outputs[0] + walk.dense * job->width,
                   from + walk.at[0] * (ptrdiff_t)job->width, walk.length, walk.stride[0], job->width);
}

/* A transpose whose rows run across the input. The walk's axis `along` is the one that is contiguous there;
 * it is taken out of the walk and done in tiles, so that each cache line read is used in full. */
static void transpose_in_tiles(const plain_job *job, plain_walk walk, int32_t along)
{
    size_t width = job->width;
    size_t rows = walk.dims[along];
    size_t row_stride = 0;
    size_t stride = walk.length;
    for (int32_t axis = 0; axis < walk.rank; stride *= walk.dims[axis++]) {
        walk.strides[axis][1] = (ptrdiff_t)stride;
        row_stride = axis == along ? stride : row_stride;
    }
    walk.dims[along] = 1;
    walk.total /= rows;

    for (; walk.dense < walk.total; plain_walk_next(&walk)) {
        const char *from = (const char *)job->inputs[0] + (size_t)walk.at[0] * width;
        char *to = (char *)job->outputs[0] + (size_t)walk.at[1] * width;
        for (size_t top = 0; top < rows; top += TILE) {
            for (size_t left = 0; left < walk.length; left += TILE) {
                size_t count = walk.length - left < TILE ? walk.length - left : TILE;
                for (size_t row = top; row < rows && row < top + TILE; row++)
                    gather_row(to + (row * row_stride + left) * width,
                               from + (row + left * (size_t)walk.stride[0]) * width, count, walk.stride[0],
                               width);
            }
        }
    }
}

tenon_status plain_transpose(const plain_job *job)
{
    const tenon_shape *shape = plain_input_shape(job, 0);
    plain_strides dense = plain_strides_of(shape, shape->rank);
    plain_strides strides = {{0}};
    for (int32_t i = 0; i < shape->rank; i++)
        strides.of[i] = dense.of[tenon_permutation_at(job->node, i)];

    plain_walk walk = plain_walk_strided(plain_output_shape(job), &strides, 1);
    for (int32_t axis = 0; axis < walk.rank; axis++) {
        if (walk.strides[axis][0] == 1) {
            transpose_in_tiles(job, walk, axis);
            return TENON_OK;
        }
    }
    copy_strided(job, job->inputs[0], &strides);
    return TENON_OK;
}

tenon_status plain_slice(const plain_job *job)
{
    const tenon_shape *shape = plain_input_shape(job, 0);
    plain_strides strides = plain_strides_of(shape, shape->rank);
    tenon_slice_axis axes[TENON_MAX_RANK];
    tenon_slice_of(job->node, axes);
    ptrdiff_t start = 0;
    for (int32_t i = 0; i < shape->rank; i++) {
        start += axes[i].start * strides.of[i];
        strides.of[i] *= axes[i].step;
    }
    copy_strided(job, (const char *)job->inputs[0] + (size_t)start * job->width, &strides);
    return TENON_OK;
}

tenon_status plain_expand(const plain_job *job)
{
    plain_strides strides = plain_strides_of(plain_input_shape(job, 0), plain_output_shape(job)->rank);
    copy_strided(job, job->inputs[0], &strides);
    return TENON_OK;
}

/* Copies through a table of source indices for each axis. */

typedef struct mapping {
    const tenon_shape *from, *to;
    const int32_t *maps[TENON_MAX_RANK];
    size_t from_bytes[TENON_MAX_RANK]; /* the stride of each axis */
    size_t to_bytes[TENON_MAX_RANK];
    int32_t last; /* the axes after this one are copied as they are */
    const void *fill;
    size_t width;
} mapping;

uint64_t plain_maps_scratch(const tenon_node *node)
{
    const tenon_shape *shape = &node->outputs[0]->shape;
    uint64_t count = 0;
    for (int32_t i = 0; i < shape->rank; i++)
        count += (uint64_t)shape->dims[i];
    return tenon_shape_elements(shape) ? count * sizeof(int32_t) : 0;
}

static void copy_axis(const mapping *mapped, int32_t axis, char *to, const char *from)
{
    const int32_t *map = mapped->maps[axis];
    size_t bytes = mapped->to_bytes[axis];
    size_t size = (size_t)mapped->to->dims[axis];
    for (size_t i = 0, run; i < size; i += run) {
        run = 1;
        if (map[i] < 0) {
            for (size_t at = 0; at < bytes; at += mapped->width)
                plain_move(to + i * bytes + at, mapped->fill, mapped->width);
        } else if (axis < mapped->last) {
            copy_axis(mapped, axis + 1, to + i * bytes, from + (size_t)map[i] * mapped->from_bytes[axis]);
        } else {
            while (i + run < size && map[i + run] == map[i] + (int64_t)run)
                run++;
            plain_move(to + i * bytes, from + (size_t)map[i] * bytes, run * bytes);
        }
    }
}

void plain_copy_mapped(const plain_job *job, plain_index_map *map, const void *context, const void *fill)
{
    mapping mapped = {.from = plain_input_shape(job, 0),
                      .to = plain_output_shape(job),
                      .last = -1,
                      .fill = fill,
                      .width = job->width};
    int32_t rank = mapped.to->rank;
    int32_t *table = job->scratch;
    for (int32_t axis = 0; axis < rank; table += mapped.to->dims[axis++]) {
        mapped.maps[axis] = table;
        mapped.from_bytes[axis] = tenon_shape_product(mapped.from, axis + 1, rank) * job->width;
        mapped.to_bytes[axis] = tenon_shape_product(mapped.to, axis + 1, rank) * job->width;
        for (int32_t i = 0; i < mapped.to->dims[axis]; i++) {
            table[i] = map(context, axis, i);
            if (table[i] != i || mapped.to->dims[axis] != mapped.from->dims[axis])
                mapped.last = axis;
        }
    }
    if (mapped.last < 0)
        plain_copy(job);
    else
        copy_axis(&mapped, 0, job->outputs[0], job->inputs[0]);
}

static int64_t modulo(int64_t value, int64_t period)
{
    return period > 0 ? (value % period + period) % period : 0;
}

int32_t plain_border_index(int64_t index, int64_t size, tenon_border border)
{
    if (index >= 0 && index < size)
        return (int32_t)index;
    if (size <= 0)
        return -1;
    switch (border) {
    case TENON_BORDER_EDGE: return index < 0 ? 0 : (int32_t)size - 1;
    case TENON_BORDER_REFLECT:
        index = modulo(index, 2 * size - 2);
        return (int32_t)(index < size ? index : 2 * size - 2 - index);
    case TENON_BORDER_SYMMETRIC:
        index = modulo(index, 2 * size);
        return (int32_t)(index < size ? index : 2 * size - 1 - index);
    case TENON_BORDER_WRAP: return (int32_t)modulo(index, size);
    default: return -1;
    }
}

typedef struct padding {
    const tenon_shape *shape;
    tenon_border border;
    int32_t before[TENON_MAX_RANK];
    int32_t after[TENON_MAX_RANK];
} padding;

/* Cropping comes first, so a border repeats only what is left. */
static int32_t padded_index(const void *context, int32_t axis, int32_t index)
{
    const padding *pads = context;
    int64_t before = pads->before[axis];
    int64_t cropped = before < 0 ? -before : 0;
    int64_t size = pads->shape->dims[axis] - cropped + (pads->after[axis] < 0 ? pads->after[axis] : 0);
    int32_t source = plain_border_index(index - before - cropped, size, pads->border);
    return source < 0 ? -1 : (int32_t)(source + cropped);
}

tenon_status plain_pad(const plain_job *job)
{
    const tenon_tensor *y = job->node->outputs[0];
    padding pads = {.shape = plain_input_shape(job, 0),
                    .border = (tenon_border)tenon_attr_int(job->node, TENON_ATTR_BORDER)};
    tenon_pads_of(job->node, pads.before, pads.after);
    _Alignas(int64_t) char zero[sizeof(int64_t)] = {0};
    if (y->quant.count)
        plain_store_integer(zero, y->type, 0, y->quant.zero_points[0]);
    const void *value = plain_optional(job, 3);
    plain_copy_mapped(job, padded_index, &pads, value ? value : zero);
    return TENON_OK;
}

static int32_t tiled_index(const void *context, int32_t axis, int32_t index)
{
    return index % ((const tenon_shape *)context)->dims[axis];
}

tenon_status plain_tile(const plain_job *job)
{
    plain_copy_mapped(job, tiled_index, plain_input_shape(job, 0), job->inputs[0]);
    return TENON_OK;
}

tenon_status plain_concat(const plain_job *job)
{
    const tenon_tensor *y = job->node->outputs[0];
    int32_t axis = tenon_axis(job->node, y->shape.rank);
    axis_split split = split_at(&y->shape, axis);
    size_t start = 0;
    for (uint32_t i = 0; i < job->node->input_count; i++) {
        const tenon_tensor *x = job->node->inputs[i];
        bool same = tenon_quant_equal(&x->quant, &y->quant);
        size_t count = (size_t)x->shape.dims[axis] * split.inner;
        size_t bytes = count * job->width;
        for (size_t outer = 0; count && outer < split.outer; outer++) {
            char *to = (char *)job->outputs[0] + (outer * split.length * split.inner + start) * job->width;
            const char *from = (const char *)job->inputs[i] + outer * bytes;
            if (same)
                plain_move(to, from, bytes);
            else
                plain_requantise(to, y, from, x, count);
        }
        start += count;
    }
    return TENON_OK;
}
