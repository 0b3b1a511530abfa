/* A session's values: where each lies, and the shape that it has now. */
#ifndef TENON_CORE_VALUE_H
#define TENON_CORE_VALUE_H

#include <tenon/sdk/values.h>

#include "core/compile/model.h"
#include "core/runtime/buffer.h"

/* Memory of the session's own. Values of fixed size share an arena; the others have a buffer each. */
typedef struct storage {
    tenon_buffer *buffer; /* a reference, or NULL */
    size_t offset;
    size_t capacity;
    bool is_in_arena;
} storage;

typedef struct value {
    const value_spec *spec;
    uint32_t backend;  /* whose memory it takes */
    tenon_shape shape; /* not known until it has been given or computed */
    size_t bytes;
    storage own;
    tenon_buffer *bound;         /* the application's, in place of that; or NULL */
    size_t bound_bytes;          /* how much of it the value may take */
    struct value *partner;       /* a cache's present if this is its past, and the reverse; or NULL */
    const tenon_kv_cache *cache; /* of a present */
    bool can_append;             /* of a present: its last backend can write it over the past */
} value;

/* The buffer that holds the value, or NULL if it has no shape yet. */
static inline tenon_buffer *value_buffer(const value *v)
{
    return !tenon_shape_is_known(&v->shape) ? NULL : v->bound ? v->bound : v->own.buffer;
}

/* These two are for a value that has a buffer. */
static inline tenon_span value_span(const value *v)
{
    const tenon_span *whole = v->bound ? &v->bound->span : &v->own.buffer->span;
    return (tenon_span){whole->block, whole->offset + (v->bound ? 0 : v->own.offset), v->bytes};
}

static inline void *value_data(const value *v)
{
    tenon_span span = value_span(v);
    return tenon_span_data(&span);
}

/* Makes all of a model's values. Those of fixed size get their memory in `arenas`, which has a place for each
 * backend, and a last one for the heap. */
tenon_status values_create(call *c, const tenon_model *model, value *values, tenon_buffer **arenas);
/* Gives the value a known shape, and room for it. Its contents stay only with `keep`. If this fails, the
 * value is as it was. `node` is for the message, and may be NULL. */
tenon_status value_resize(call *c, const network *net, value *v, const tenon_shape *shape, bool keep,
                          const tenon_node *node);
/* Makes room for this many bytes in its own memory. Its contents stay only with `keep`. */
tenon_status value_reserve(call *c, const network *net, value *v, size_t bytes, bool keep);
/* Makes the value lie in the other's own memory. */
void value_join(call *c, value *v, const value *other);
/* Moves the value to a buffer of just its size, if it has a larger one. */
tenon_status value_shrink(call *c, const network *net, value *v);
/* Moves the value to the memory of the backend that it names, if it has memory. */
tenon_status value_move(call *c, const network *net, value *v);
/* Leaves it without a shape or memory of its own. */
void value_forget(call *c, value *v);
void value_fill_with_zeros(const value *v); /* real zeros, if it is quantised */
void storage_drop(call *c, storage *dropped);

/* How much to allocate when `needed` bytes outgrow a block of `before`. */
size_t grown_size(const plugin *user, size_t before, size_t needed);
/* A buffer from the host-visible memory of one of the network's backends. Any other number means the heap. */
tenon_status backend_buffer(call *c, const network *net, uint32_t backend, size_t bytes,
                            tenon_buffer **result);

#endif
