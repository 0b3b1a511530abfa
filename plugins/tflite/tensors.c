/* The file's tensors: types, shapes, quantisation and constant data. */
#include <float.h>

#include "tflite.h"

slot *slot_at(scope *s, int64_t index)
{
    if (index < 0 || (uint64_t)index >= s->tensors.count)
        malformed(s->gb, "tensor %lld is used, but the subgraph has %zu", (long long)index, s->tensors.count);
    return &s->slots[index];
}

int32_t file_type_of(scope *s, int64_t index)
{
    slot_at(s, index);
    return (int32_t)tenon_fb_uint(tenon_fb_table_at(s->tensors, (uint64_t)index), TENSOR_TYPE, 1, 0);
}

void read_shapes(fb_table tensor_table, tenon_shape *stored, tenon_shape *signature)
{
    fb_vector dims = tenon_fb_vector_of(tensor_table, TENSOR_SHAPE, 4);
    fb_vector marks = tenon_fb_vector_of(tensor_table, TENSOR_SIGNATURE, 4);
    stored->rank = signature->rank = dims.count > TENON_MAX_RANK ? TENON_UNKNOWN : (int32_t)dims.count;
    for (int32_t i = 0; i < stored->rank; i++) {
        int64_t size = tenon_fb_int_at(dims, (uint64_t)i);
        bool is_free = marks.count == dims.count && tenon_fb_int_at(marks, (uint64_t)i) < 0;
        stored->dims[i] = size < 0 ? TENON_UNKNOWN : (int32_t)size;
        signature->dims[i] = is_free ? TENON_UNKNOWN : stored->dims[i];
    }
}

/* Published files give a bias its weights' axis, which a vector does not have. */
static int32_t channel_axis(builder *gb, const declaration *d, int64_t axis, size_t count)
{
    if (d->shape.rank == 1)
        axis = 0;
    if (axis < 0 || axis >= d->shape.rank || (size_t)d->shape.dims[axis] != count)
        malformed(gb, "tensor %d ('%s') has %zu scales, which do not fit its axis %lld", d->index,
                  d->name.text, count, (long long)axis);
    return (int32_t)axis;
}

static void read_quant(builder *gb, declaration *d)
{
    fb_table table = tenon_fb_child(d->table, TENSOR_QUANT);
    fb_vector scales = tenon_fb_vector_of(table, QUANT_SCALES, 4);
    fb_vector zero_points = tenon_fb_vector_of(table, QUANT_ZERO_POINTS, 8);
    uint64_t scheme = tenon_fb_uint(table, QUANT_DETAILS_TYPE, 1, 0);
    if (scheme == DETAILS_BLOCKS)
        refuse(gb,
               "only a constant matrix of FULLY_CONNECTED or EMBEDDING_LOOKUP may be quantised in blocks");
    if (scheme)
        refuse(gb, "it has a tensor that is quantised along several axes or by a custom scheme; quantise by "
                   "channel or in blocks instead");
    /* Converters leave parameters on float tensors. A scale of 0 means none, but on int8 and int16 it means
     * that calibration saw only zeros. */
    if (tenon_type_is_any_float(d->type) || d->type == TENON_TYPE_BOOL || scales.count == 0)
        return;
    if (scales.count == 1 && tenon_fb_real_at(scales, 0) == 0 && d->type != TENON_TYPE_INT8 &&
        d->type != TENON_TYPE_INT16)
        return;
    if (zero_points.count > 1 && zero_points.count != scales.count)
        malformed(gb, "tensor %d ('%s') has %zu scales but %zu zero points", d->index, d->name.text,
                  scales.count, zero_points.count);
    int32_t axis =
        scales.count > 1 ? channel_axis(gb, d, tenon_fb_int(table, QUANT_AXIS, 4, 0), scales.count) : 0;

    float *own_scales = temporary(gb, scales.count, sizeof *own_scales);
    int32_t *own_zeros = temporary(gb, scales.count, sizeof *own_zeros);

    /* There may be a scale for each of many thousand channels, and both vectors are known to be in the file.
     */
    const uint8_t *scale_bytes = tenon_fb_bytes(scales), *zero_bytes = tenon_fb_bytes(zero_points);
    for (size_t i = 0; i < scales.count; i++) {
        float scale;
        int64_t zero = 0;
        memcpy(&scale, scale_bytes + i * sizeof scale, sizeof scale);
        if (zero_points.count)
            memcpy(&zero, zero_bytes + (zero_points.count > 1 ? i : 0) * sizeof zero, sizeof zero);
        if (!(scale >= 0 && scale <= FLT_MAX) || zero != (int32_t)zero)
            malformed(gb, "tensor %d ('%s') has the scale %g and the zero point %lld", d->index, d->name.text,
                      scale, (long long)zero);
        own_scales[i] = scale > FLT_MIN ? scale : FLT_MIN;
        own_zeros[i] = (int32_t)zero;
    }
    d->quant = (tenon_quant){(uint32_t)scales.count, axis, own_scales, own_zeros};
}

declaration declare_unscaled(scope *s, int64_t index)
{
    declaration d = {.index = (int32_t)index, .file_type = file_type_of(s, index)};
    d.table = tenon_fb_table_at(s->tensors, (uint64_t)index);
    d.name = name_of(tenon_fb_vector_of(d.table, TENSOR_NAME, 1));
    d.stored = file_type_with_code((uint64_t)d.file_type);
    d.type = d.stored->held_as;
    if (d.type == TENON_TYPE_UNKNOWN)
        refuse(s->gb, "it has a tensor of the unsupported type %s", d.stored->name);
    read_shapes(d.table, &d.shape, &d.signature);
    if (d.shape.rank < 0)
        fail(s->gb, TENON_ERROR_LIMIT, "tensor %d ('%s') has %zu dimensions; the limit is %d", d.index,
             d.name.text, tenon_fb_vector_of(d.table, TENSOR_SHAPE, 4).count, TENON_MAX_RANK);
    d.source_index = s->depth == 0 && d.stored->form == AS_STORED ? d.index : -1;
    require_intact(s->gb);
    return d;
}

declaration declare(scope *s, int64_t index)
{
    declaration d = declare_unscaled(s, index);
    read_quant(s->gb, &d);
    require_intact(s->gb);
    return d;
}

tenon_tensor_spec spec_of(const declaration *d, tenon_tensor_kind kind)
{
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(kind, *d->name.text ? d->name.text : NULL, d->type, d->shape, &d->quant);
    spec.source_index = d->source_index;
    return spec;
}

/* An overflow or an unknown dimension gives a count that no file can hold. */
static uint64_t element_count(const tenon_shape *shape)
{
    const uint64_t max = UINT64_C(1) << 55;
    uint64_t count = 1;
    for (int32_t i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0 || __builtin_mul_overflow(count, (uint64_t)shape->dims[i], &count) ||
            count > max)
            count = max;
    return count;
}

static tensor sparse_constant(builder *gb, const declaration *d, fb_vector bytes)
{
    if (d->stored->form != AS_STORED)
        refuse(gb, "it has a sparse %s constant", d->stored->name);
    tenon_tensor_spec spec = spec_of(d, TENON_TENSOR_CONSTANT);
    void *dense = NULL;
    tensor constant = add_tensor(gb, &spec, &dense);
    if (constant->bytes) {
        memset(dense, 0, constant->bytes);
        densify(gb, d, bytes, dense);
    }
    return constant;
}

static size_t stored_bytes(builder *gb, const declaration *d, fb_vector bytes)
{
    uint64_t needed = (element_count(&d->shape) * d->stored->bits + 7) / 8;
    if (needed > bytes.count)
        malformed(gb, "constant %d ('%s') has %zu bytes, too few for its shape", d->index, d->name.text,
                  bytes.count);
    return (size_t)needed;
}

static void split_constant(builder *gb, const declaration *d, fb_vector bytes, tensor parts[2])
{
    size_t width = tenon_type_bytes(d->type);
    size_t total = stored_bytes(gb, d, bytes);
    tenon_tensor_spec spec = spec_of(d, TENON_TENSOR_CONSTANT);
    for (size_t part = 0; part < 2; part++) {
        void *values = NULL;
        parts[part] = add_tensor(gb, &spec, &values);
        for (size_t at = 0; 2 * at < total; at += width)
            memcpy((char *)values + at, tenon_fb_bytes(bytes) + 2 * at + part * width, width);
    }
}

static tensor dense_constant(builder *gb, const declaration *d, fb_vector bytes)
{
    size_t needed = stored_bytes(gb, d, bytes);
    tenon_tensor_spec spec = spec_of(d, TENON_TENSOR_CONSTANT);
    if (d->stored->form == AS_STORED)
        return borrow_tensor(gb, spec, tenon_fb_bytes(bytes), needed);
    void *values = NULL;
    tensor constant = add_tensor(gb, &spec, &values);
    widen(d->file_type, tenon_fb_bytes(bytes), tenon_elements(constant), values);
    return constant;
}

tensor *shared_tensor(builder *gb, const void *key, size_t bytes)
{
    void *own_key = memcpy(reserve(gb, 1, bytes), key, bytes);
    void **entry =
        (void **)require_memory(gb, (void *)table_slot(&gb->importer->shared, gb->call, own_key, bytes));
    if (!*entry)
        *entry = reserve(gb, 1, sizeof(tensor));
    return (tensor *)*entry;
}

/* The shared place for a constant of this form whose values come from `origin`; a new place, if another form
 * has the same hash. */
static tensor *constant_place(builder *gb, const uint64_t origin[3], tenon_type type,
                              const tenon_shape *shape, const tenon_quant *quant)
{
    uint64_t key[] = {origin[0], origin[1], origin[2], type,
                      hash_bytes(shape->dims, (size_t)shape->rank * sizeof *shape->dims,
                                 hash_bytes(quant->scales, quant->count * sizeof *quant->scales, 0))};
    tensor *place = shared_tensor(gb, key, sizeof key);
    bool fits =
        !*place || (tenon_shape_equal(&(*place)->shape, shape) && tenon_quant_equal(&(*place)->quant, quant));
    return fits ? place : reserve(gb, 1, sizeof(tensor));
}

tensor file_constant(builder *gb, const declaration *d, fb_vector bytes)
{
    size_t sparsity = tenon_fb_child(d->table, TENSOR_SPARSITY).at;
    uint64_t origin[] = {(uintptr_t)tenon_fb_bytes(bytes), sparsity,
                         (uint64_t)bytes.count << 8 | (uint64_t)d->file_type};
    tensor *place = constant_place(gb, origin, d->type, &d->shape, &d->quant);
    if (!*place)
        *place = sparsity ? sparse_constant(gb, d, bytes) : dense_constant(gb, d, bytes);
    return *place;
}

tensor relabelled(builder *gb, tensor x, tenon_type type, const tenon_quant *quant)
{
    if (x->type == type && tenon_quant_equal(&x->quant, quant))
        return x;
    if (!tenon_is_constant(x))
        return emit_as(gb, type, quant, PLAIN(CAST, x));
    tensor *place = constant_place(gb, (uint64_t[]){0, x->constant_id, 0}, type, &x->shape, quant);
    if (!*place)
        *place =
            borrow_tensor(gb, tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, x->name, type, x->shape, quant),
                          x->data, x->bytes);
    return *place;
}

int32_t shared_index(builder *gb, const declaration *d)
{
    return gb->importer->has_several_entries ? -1 : d->source_index;
}

/* It is one state, however many signatures and calls lead to its subgraph. */
static void open_variable_tensor(scope *s, const declaration *d, slot *place)
{
    uint64_t key[] = {s->first_tensor, (uint64_t)d->index};
    tensor *state = shared_tensor(s->gb, key, sizeof key);
    tenon_tensor_spec spec = spec_of(d, TENON_TENSOR_STATE);
    spec.source_index = shared_index(s->gb, d);
    if (s->initialises)
        refuse(s->gb, "variable tensor '%s' is in an initialiser", d->name.text);
    if (!*state)
        *state = add_tensor(s->gb, &spec, NULL);
    place->parts[0] = place->state = *state;
    if (s->depth > 0) {
        variable *v = find_tensor_variable(s->gb, s->first_tensor + (uint64_t)d->index);
        v->state = *state;
        place->parts[0] = value_of(v);
    }
}

tensor tensor_at(scope *s, int64_t index, bool for_custom)
{
    builder *gb = s->gb;
    slot *place = slot_at(s, index);
    if (place->parts[0])
        return place->parts[0];
    declaration d = declare(s, index);

    fb_vector bytes = buffer_bytes(gb, tenon_fb_uint(d.table, TENSOR_BUFFER, 4, 0));
    if (tenon_fb_uint(d.table, TENSOR_EXTERNAL_BUFFER, 4, 0))
        refuse(gb, "it has a constant that is stored in another file; convert the model into one file");
    bool is_variable = tenon_fb_uint(d.table, TENSOR_IS_VARIABLE, 1, 0);
    if (d.stored->form == IN_TWO_PARTS) {
        if (is_variable || tenon_fb_child(d.table, TENSOR_SPARSITY).at)
            refuse(gb, "it has a complex tensor that is sparse or a variable");
        split_constant(gb, &d, bytes, place->parts);
    } else if (is_variable) {
        open_variable_tensor(s, &d, place);
    } else if (tenon_fb_child(d.table, TENSOR_SPARSITY).at || bytes.count || element_count(&d.shape) == 0) {
        d.source_index = shared_index(gb, &d);
        place->parts[0] = file_constant(gb, &d, bytes);
    } else if (for_custom) {
        tenon_tensor_spec spec = spec_of(&d, TENON_TENSOR_PLACEHOLDER);
        place->parts[0] = add_tensor(gb, &spec, NULL);
    } else {
        malformed(gb, "tensor %d ('%s') has no data, and is used before anything computes it", d.index,
                  d.name.text);
    }
    return place->parts[0];
}

/* The copy has no user, so it goes unless the application asks for it. A constant that was converted is not
 * worth a second conversion. */
void label_tensor(scope *s, int64_t index)
{
    tensor x = s->slots[index].parts[0];
    if (!x || x->source_index == index ||
        file_type_with_code((uint64_t)file_type_of(s, index))->held_as != x->type)
        return;
    declaration d = declare(s, index);
    fb_vector bytes = buffer_bytes(s->gb, tenon_fb_uint(d.table, TENSOR_BUFFER, 4, 0));
    *d.name.text = '\0';
    if (d.source_index < 0)
        return;
    if (!tenon_is_constant(x)) {
        tenon_tensor_spec spec = spec_of(&d, TENON_TENSOR_COMPUTED);
        emit_into(s->gb, add_tensor(s->gb, &spec, NULL), PLAIN(CAST, x));
    } else if (bytes.count && !s->slots[index].maker.at && !tenon_fb_child(d.table, TENSOR_SPARSITY).at) {
        dense_constant(s->gb, &d, bytes);
    }
}
