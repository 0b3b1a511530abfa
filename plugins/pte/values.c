/* A method's value table, and tensors' types, memory order and stored elements. */
#include "emit.h"

static const struct {
    tenon_type type; /* that holds it in a graph */
    uint8_t width;
} scalar_types[] = {
    [SCALAR_UINT8] = {TENON_TYPE_UINT8, 1},     [SCALAR_INT8] = {TENON_TYPE_INT8, 1},
    [SCALAR_INT16] = {TENON_TYPE_INT16, 2},     [SCALAR_INT32] = {TENON_TYPE_INT32, 4},
    [SCALAR_INT64] = {TENON_TYPE_INT64, 8},     [SCALAR_FLOAT16] = {TENON_TYPE_FLOAT32, 2},
    [SCALAR_FLOAT32] = {TENON_TYPE_FLOAT32, 4}, [SCALAR_FLOAT64] = {TENON_TYPE_FLOAT64, 8},
    [SCALAR_BOOL] = {TENON_TYPE_BOOL, 1},       [SCALAR_BFLOAT16] = {TENON_TYPE_FLOAT32, 2},
};

tenon_shape read_shape(importer *im, fb_vector sizes)
{
    tenon_shape shape = TENON_SCALAR_SHAPE;
    if (sizes.count > TENON_MAX_RANK) {
        fail(im, TENON_ERROR_LIMIT, "a tensor has %zu axes; the most is %d", sizes.count, TENON_MAX_RANK);
        return shape;
    }
    for (size_t i = 0; i < sizes.count; i++)
        shape.dims[shape.rank++] = (int32_t)tenon_fb_int_at(sizes, i);
    return checked_shape(im, shape);
}

declaration declare(importer *im, scalar_type stored, tenon_shape shape)
{
    if ((size_t)stored >= COUNT_OF(scalar_types) || !scalar_types[stored].width) {
        refuse(im, "tensors of ExecuTorch's scalar type %d are not supported", (int)stored);
        stored = SCALAR_UINT8;
    }
    if (tenon_shape_elements(&shape) > (size_t)INT32_MAX / scalar_types[stored].width)
        fail(im, TENON_ERROR_LIMIT, "a tensor is larger than 2 GiB");
    return (declaration){stored, scalar_types[stored].type, shape, {0, 1, 2, 3, 4, 5, 6, 7}, false};
}

size_t stored_bytes(const declaration *d)
{
    return tenon_shape_elements(&d->shape) * scalar_types[d->stored].width;
}

tenon_shape memory_shape(const declaration *d)
{
    tenon_shape shape = d->shape;
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = d->shape.dims[d->order[i]];
    return shape;
}

value to_memory_order(importer *im, const declaration *d, value logical)
{
    return permuted(im, logical, d->order, d->shape.rank);
}

value from_memory_order(importer *im, const declaration *d, value stored)
{
    return unpermuted(im, stored, d->order, d->shape.rank);
}

float bfloat16_at(bytes data, size_t index)
{
    uint32_t bits = (uint32_t)data.data[2 * index] << 16 | (uint32_t)data.data[2 * index + 1] << 24;
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

static void convert_floats(float *converted, scalar_type stored, bytes data, size_t count)
{
    for (size_t i = 0; i < count; i++)
        converted[i] = stored == SCALAR_FLOAT16 ? tenon_load_float(data.data, TENON_TYPE_FLOAT16, i)
                                                : bfloat16_at(data, i);
}

static value load(importer *im, tenon_tensor_kind kind, const declaration *d, bytes data, const char *label)
{
    tenon_shape shape = memory_shape(d);
    tenon_tensor_spec spec = tenon_tensor_spec_of(kind, label, d->type, shape, NULL);
    if (kind == TENON_TENSOR_STATE && !data.data)
        return add_tensor(im, &spec, NULL);

    data = part_of(im, data, 0, stored_bytes(d));
    size_t count = tenon_shape_elements(&shape);
    if (count && d->stored != SCALAR_BOOL && scalar_types[d->stored].width == tenon_type_bytes(d->type)) {
        spec.flags = TENON_TENSOR_BORROWED;
        spec.data = data.data;
        spec.bytes = data.size;
        return add_tensor(im, &spec, NULL);
    }
    void *elements = NULL;
    value result = add_tensor(im, &spec, &elements);
    if (!spend(im, count >> 10))
        return result;
    if (d->type == TENON_TYPE_FLOAT32)
        convert_floats(elements, d->stored, data, count);
    else
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)elements)[i] = data.data[i] != 0;
    return result;
}

value load_constant(importer *im, const declaration *d, bytes data, const char *label)
{
    return load(im, TENON_TENSOR_CONSTANT, d, data, label);
}

value load_state(importer *im, const declaration *d, bytes data, const char *label)
{
    return load(im, TENON_TENSOR_STATE, d, data, label);
}

static void read_order(importer *im, fb_vector order, declaration *d)
{
    uint32_t seen = 0;
    for (size_t i = 0; i < order.count && order.count == (size_t)d->shape.rank; i++) {
        uint64_t axis = tenon_fb_uint_at(order, i);
        d->order[i] = axis < order.count ? (int32_t)axis : 0;
        seen |= axis < order.count ? 1U << axis : 0;
    }
    if (seen != (1U << d->shape.rank) - 1)
        malformed(im, "a tensor's dimension order does not list each of its %d axes", d->shape.rank);
}

static declaration read_declaration(importer *im, fb_table tensor)
{
    declaration d = declare(im, (scalar_type)tenon_fb_uint(tensor, TENSOR_TYPE, 1, 0),
                            read_shape(im, tenon_fb_vector_of(tensor, TENSOR_SIZES, 4)));
    read_order(im, tenon_fb_vector_of(tensor, TENSOR_ORDER, 1), &d);
    /* Tensors that are not memory-planned are often marked unbounded, though their sizes are right. */
    d.is_bounded = tenon_fb_uint(tensor, TENSOR_DYNAMISM, 1, SHAPE_STATIC) != SHAPE_STATIC;
    if (tenon_fb_uint(tenon_fb_child(tensor, TENSOR_EXTRA), EXTRA_DEVICE, 1, 0))
        refuse(im, "tensors that are placed on a CUDA device are not supported");
    if (tenon_fb_uint(tensor, TENSOR_STORAGE_OFFSET, 4, 0) || tenon_fb_uint(tensor, TENSOR_LAYOUT, 1, 0))
        refuse(im, "tensors with a storage offset or a sparse layout are not supported");
    return d;
}

static slot read_value(importer *im, fb_table entry)
{
    fb_table member = tenon_fb_child(entry, UNION_MEMBER);
    int kind = (int)tenon_fb_uint(entry, UNION_KIND, 1, 0);
    switch (kind) {
    case VALUE_NULL: break;
    case VALUE_INT: return (slot){SLOT_INT, .integer = tenon_fb_int(member, 0, 8, 0)};
    case VALUE_BOOL: return (slot){SLOT_INT, .integer = tenon_fb_uint(member, 0, 1, 0) != 0};
    case VALUE_DOUBLE: return (slot){SLOT_REAL, .real = tenon_fb_real(member, 0, 8, 0)};
    case VALUE_TENSOR: return (slot){SLOT_TENSOR, .declared = read_declaration(im, member), .table = member};
    case VALUE_STRING: return (slot){SLOT_TEXT, .items = tenon_fb_vector_of(member, 0, 1)};
    case VALUE_INT_LIST: return (slot){SLOT_POSITIONS, .items = tenon_fb_vector_of(member, 0, 8)};
    case VALUE_DOUBLE_LIST: return (slot){SLOT_REALS, .items = tenon_fb_vector_of(member, 0, 8)};
    case VALUE_BOOL_LIST: return (slot){SLOT_INTS, .items = tenon_fb_vector_of(member, 0, 1)};
    case VALUE_TENSOR_LIST:
    case VALUE_OPTIONAL_TENSOR_LIST: return (slot){SLOT_POSITIONS, .items = tenon_fb_vector_of(member, 0, 4)};
    default: refuse(im, "a value is of kind %d, which is newer than this importer", kind);
    }
    return (slot){.kind = SLOT_NONE};
}

slot_table new_slot_table(importer *im, size_t count)
{
    /* One more, which stands for an absent item and for a bad position. */
    slot *slots = spend(im, 2 * (uint64_t)count) ? temporary(im, count + 1, sizeof *slots) : NULL;
    return (slot_table){slots, slots ? count : 0};
}

void read_method_values(importer *im, fb_table plan)
{
    fb_vector entries = tenon_fb_vector_of(plan, PLAN_VALUES, 4);
    im->values = new_slot_table(im, entries.count);
    for (size_t i = 0; i < im->values.count && healthy(im); i++)
        im->values.slots[i] = read_value(im, tenon_fb_table_at(entries, i));
}

slot *slot_at(importer *im, int64_t position)
{
    if ((uint64_t)position < im->values.count)
        return &im->values.slots[position];
    malformed(im, "there is no value %lld among %zu", (long long)position, im->values.count);
    return &im->values.slots[im->values.count];
}

slot *item_at(importer *im, const slot *list, size_t index)
{
    int64_t position = tenon_fb_int_at(list->items, index);
    spend(im, 1);
    return position == -1 ? &im->values.slots[im->values.count] : slot_at(im, position);
}
