/* Tensors as the values of a program. A constant is packed and uploaded when it first becomes an operand. */
#include <stdlib.h>

#include "plugins/vulkan/lower/builder.h"

static bool is_building(const builder *b)
{
    return b->program && b->status == TENON_OK;
}

/* A free dimension may be 0, and so may a cache's length. Other nodes with an empty operand are so rare that
 * they are left to a backend that has been compared on all of them. */
static bool takes_empty_tensors(const builder *b)
{
    return !b->node || b->varies || b->node->op == TENON_OP_CACHE_UPDATE ||
           b->node->op == TENON_OP_GROUPED_ATTENTION;
}

static void check_size(builder *b, double bytes)
{
    if (bytes == 0 && !takes_empty_tensors(b))
        decline(b, "a tensor is empty");
    if (bytes > (double)(b->gpu->caps.buffer_bytes - QUAD_BYTES))
        decline(b, "a tensor of %.0f bytes is past the device's limit of %zu for a buffer", bytes,
                b->gpu->caps.buffer_bytes);
}

static value *new_value(builder *b, place where, int32_t stored, size_t bytes)
{
    check_size(b, (double)bytes);
    if (is_building(b) && b->program->value_count == b->program->value_capacity)
        decline(b, "it needs more buffers than were planned for");
    if (!is_building(b))
        return &b->dummy;
    value *v = &b->program->values[b->program->value_count++];
    *v = (value){.place = where, .stored = stored, .bytes = bytes, .first_step = UINT32_MAX};
    return v;
}

int32_t stored_as(tenon_type type)
{
    switch (type) {
    case TENON_TYPE_FLOAT32: return STORED_FLOAT32;
    case TENON_TYPE_FLOAT16: return STORED_FLOAT16;
    case TENON_TYPE_INT8: return STORED_INT8;
    case TENON_TYPE_UINT8:
    case TENON_TYPE_BOOL: return STORED_UINT8;
    case TENON_TYPE_INT64: return STORED_INT64;
    default: return STORED_INT32;
    }
}

value *port_value(builder *b, const tenon_tensor *t)
{
    return new_value(b, PLACE_PORT, stored_as(t->type), t->bytes);
}

value *bound_value(builder *b, value *v)
{
    if (!v->bytes && !b->nothing)
        b->nothing = new_value(b, PLACE_ARENA, STORED_INT32, QUAD_BYTES);
    return v->bytes ? v : b->nothing;
}

static int by_key(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(weights_key));
}

void sort_weights(library *l)
{
    if (l->weights_count)
        qsort(l->weights, l->weights_count, sizeof *l->weights, by_key);
}

static tenon_status find_weights(builder *b, const weights_key *key, value *v)
{
    const library *l = b->program->library;
    const packed *found =
        l->weights_count ? bsearch(key, l->weights, l->weights_count, sizeof *l->weights, by_key) : NULL;
    if (!found)
        return tenon_fail(b->call, TENON_ERROR_PLUGIN, b->node, "a constant was not packed while compiling");
    v->region = found->region;
    return TENON_OK;
}

static tenon_status add_weights(builder *b, const weights_key *key, const rows *data, value *v)
{
    library *l = b->program->library;
    const tenon_block *block;
    bool fresh;
    if (!reserve(b, &l->weights, &l->weights_capacity, l->weights_count, l->weights_count + 1,
                 sizeof *l->weights))
        return b->status;
    TENON_TRY(b->call->host->weights(b->call, NULL, key, sizeof *key, roundup(v->bytes, QUAD_BYTES), &block,
                                     &fresh));
    packed *added = &l->weights[l->weights_count++];
    added->key = *key;
    TENON_TRY(locate_block(b->gpu, b->call, block, &added->region, &added->import));
    v->region = added->region;
    return fresh ? upload(b->gpu, b->call, &b->uploader, data, v->region) : TENON_OK;
}

operand packed_operand(builder *b, const weights_key *key, const rows *data, int32_t stored)
{
    check_size(b, (double)data->count * (double)data->bytes);
    value *v = new_value(b, PLACE_WEIGHTS, stored, data->count * data->bytes);
    if (is_building(b) && v->bytes)
        b->status = b->purpose == RESHAPING ? find_weights(b, key, v) : add_weights(b, key, data, v);
    return (operand){.value = v, .scale = 1};
}

operand table_operand(builder *b, const rows *data, int32_t stored)
{
    check_size(b, (double)data->count * (double)data->bytes);
    value *v = new_value(b, PLACE_TABLE, stored, data->count * data->bytes);
    program *p = b->program;
    size_t room = roundup(v->bytes, MAX_ALIGNMENT);
    if (is_building(b) && b->purpose != REHEARSING && room &&
        reserve(b, &p->tables, &p->table_capacity, p->table_bytes, p->table_bytes + room, 1)) {
        v->offset = p->table_bytes;
        data->fill(data->source, 0, data->count, p->tables + v->offset);
        p->table_bytes += room;
    }
    return (operand){.value = v, .scale = 1};
}

static void fill_stored(const void *source, size_t first, size_t count, void *destination)
{
    const tenon_tensor *t = source;
    size_t bytes = tenon_type_bytes(t->type);
    memcpy(destination, (const char *)t->data + first * bytes, count * bytes);
}

static void fill_real(const void *source, size_t first, size_t count, void *destination)
{
    for (size_t i = 0; i < count; i++)
        ((float *)destination)[i] = tenon_constant_real(source, first + i);
}

static value *value_of(builder *b, const tenon_tensor *t)
{
    if (b->program && *value_place(b, t))
        return *value_place(b, t);
    value *v;
    if (tenon_is_constant(t)) {
        weights_key key = {KEY_STORED, .constants = {t->constant_id}};
        rows data = {tenon_elements(t), tenon_type_bytes(t->type), fill_stored, t};
        v = packed_operand(b, &key, &data, stored_as(t->type)).value;
    } else if (t->type == TENON_TYPE_FLOAT32 && b->gpu->settings.half && b->program) {
        v = new_value(b, PLACE_ARENA, STORED_FLOAT16, t->bytes / 2);
    } else {
        v = new_value(b, PLACE_ARENA, stored_as(t->type), t->bytes);
    }
    if (is_building(b))
        *value_place(b, t) = v;
    return v;
}

static operand any_operand(builder *b, const tenon_tensor *t)
{
    bool quantised = t->quant.count == 1;
    operand o = {value_of(b, t), t->shape, quantised ? t->quant.scales[0] : 1,
                 quantised ? t->quant.zero_points[0] : 0, 0};
    const tenon_shape *declared = &b->declared->tensors[t->id]->shape;
    for (int32_t i = 0; i < declared->rank; i++)
        o.free_axes |= (uint32_t)(declared->dims[i] < 0) << i;
    return o;
}

operand wide_operand(builder *b, const tenon_tensor *t)
{
    if (t->type == TENON_TYPE_INT16)
        decline(b, "there are no kernels for int16");
    return any_operand(b, t);
}

operand stored_operand(builder *b, const tenon_tensor *t)
{
    if (t->type == TENON_TYPE_INT64)
        decline(b, "there is no such kernel for int64");
    return wide_operand(b, t);
}

operand moved_operand(builder *b, const tenon_tensor *t)
{
    operand o = t->shape.rank < TENON_MAX_RANK ? wide_operand(b, t) : stored_operand(b, t);
    if (t->type == TENON_TYPE_INT64 && o.shape.rank < TENON_MAX_RANK)
        o.shape.dims[o.shape.rank++] = 2;
    return o;
}

operand real_operand(builder *b, const tenon_tensor *t)
{
    if (tenon_type_is_float(t->type) || t->type == TENON_TYPE_BOOL)
        return any_operand(b, t);
    if (b->gpu->settings.exact && t->quant.count)
        decline(b, "it would be computed in floats, which is not exact");
    if (tenon_is_constant(t) && t->quant.count && !is_quantised_byte(t)) {
        weights_key key = {KEY_REAL, .constants = {t->constant_id}};
        operand o =
            packed_operand(b, &key, &(rows){tenon_elements(t), sizeof(float), fill_real, t}, STORED_FLOAT32);
        o.shape = t->shape;
        return o;
    }
    if (!is_quantised_byte(t))
        decline(b, "there is no arithmetic on %s%s", tenon_type_name(t->type),
                t->quant.count > 1 ? " with several scales"
                : t->quant.count   ? ""
                                   : " that is not quantised");
    return any_operand(b, t);
}

operand temporary_operand(builder *b, tenon_shape shape, uint32_t free_axes)
{
    double bytes = sizeof(float);
    for (int32_t i = 0; i < shape.rank; i++)
        bytes *= shape.dims[i];
    check_size(b, bytes);
    return (operand){new_value(b, PLACE_ARENA, STORED_FLOAT32, b->status == TENON_OK ? (size_t)bytes : 0),
                     shape, 1, 0, free_axes};
}
