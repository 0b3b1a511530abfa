/* Sparse constants. The file walks the tensor in levels, first its axes in some order and then those of a
 * block. Each level is dense, or lists its indices as compressed sparse rows do. */
#include "tflite.h"

enum { MAX_LEVELS = 2 * TENON_MAX_RANK };

typedef struct level {
    int32_t axis;
    bool is_dense;
    uint64_t size;  /* of a dense level */
    uint64_t block; /* the block size for a level inside a block; 0 for an axis's first level */
    fb_vector segments;
    fb_vector indices;
} level;

typedef struct walk {
    const tenon_shape *shape;
    level levels[MAX_LEVELS];
    size_t level_count;
    fb_vector stored;
    uint8_t *dense;
    size_t width;
    uint64_t visits_left; /* a damaged file could otherwise go over the same elements for ever */
    uint64_t coordinates[TENON_MAX_RANK];
} walk;

static fb_vector index_vector(fb_table table, size_t type_field)
{
    uint64_t type = tenon_fb_uint(table, type_field, 1, 0);
    return tenon_fb_vector_of(tenon_fb_child(table, type_field + 1), 0, type == 3 ? 1 : type == 2 ? 2 : 4);
}

static bool read_levels(walk *w, fb_table sparsity)
{
    fb_vector order = tenon_fb_vector_of(sparsity, SPARSITY_ORDER, 4);
    fb_vector block_map = tenon_fb_vector_of(sparsity, SPARSITY_BLOCK_MAP, 4);
    fb_vector levels = tenon_fb_vector_of(sparsity, SPARSITY_LEVELS, 4);
    size_t rank = (size_t)w->shape->rank;
    w->level_count = rank + block_map.count;
    if (w->level_count > MAX_LEVELS || levels.count != w->level_count || order.count != w->level_count)
        return false;
    for (size_t i = 0; i < w->level_count; i++) {
        fb_table table = tenon_fb_table_at(levels, i);
        uint64_t axis = tenon_fb_uint_at(order, i);
        if (i >= rank)
            axis = axis - rank < block_map.count ? tenon_fb_uint_at(block_map, axis - rank) : rank;
        if (axis >= rank)
            return false;
        uint64_t size = tenon_fb_uint(table, LEVEL_SIZE, 4, 0);
        w->levels[i] = (level){(int32_t)axis,
                               tenon_fb_uint(table, LEVEL_FORMAT, 1, 0) == 0,
                               size,
                               i < rank ? 0 : size,
                               index_vector(table, LEVEL_SEGMENTS_TYPE),
                               index_vector(table, LEVEL_INDICES_TYPE)};
    }
    return true;
}

static bool place_element(const walk *w, uint64_t position)
{
    size_t offset = 0;
    for (int32_t axis = 0; axis < w->shape->rank; axis++)
        offset = offset * (size_t)w->shape->dims[axis] + (size_t)w->coordinates[axis];
    if (position >= w->stored.count || (position + 1) * w->width > w->stored.count)
        return false;
    memcpy(w->dense + offset * w->width, tenon_fb_bytes(w->stored) + position * w->width, w->width);
    return true;
}

static bool descend(walk *w, size_t depth, uint64_t position)
{
    if (depth == w->level_count)
        return place_element(w, position);
    const level *here = &w->levels[depth];
    if (!here->is_dense && position + 1 >= here->segments.count)
        return false;
    uint64_t first = here->is_dense ? position * here->size : tenon_fb_uint_at(here->segments, position);
    uint64_t end = here->is_dense ? first + here->size : tenon_fb_uint_at(here->segments, position + 1);
    uint64_t outer = w->coordinates[here->axis];
    for (uint64_t next = first; next < end; next++) {
        if (w->visits_left-- == 0 || (!here->is_dense && next >= here->indices.count))
            return false;
        uint64_t coordinate =
            outer * here->block + (here->is_dense ? next - first : tenon_fb_uint_at(here->indices, next));
        w->coordinates[here->axis] = coordinate;
        if (coordinate >= (uint64_t)w->shape->dims[here->axis] || !descend(w, depth + 1, next))
            return false;
    }
    w->coordinates[here->axis] = outer;
    return true;
}

void densify(builder *gb, const declaration *d, fb_vector stored, uint8_t *dense)
{
    walk w = {.shape = &d->shape,
              .stored = stored,
              .dense = dense,
              .width = tenon_type_bytes(d->type),
              .visits_left = (uint64_t)MAX_LEVELS * tenon_shape_elements(&d->shape)};
    if (!read_levels(&w, tenon_fb_child(d->table, TENSOR_SPARSITY)) || !descend(&w, 0, 0))
        malformed(gb, "the indices of sparse constant %d ('%s') do not fit its shape or data", d->index,
                  d->name.text);
}
