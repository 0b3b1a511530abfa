/* TensorProto to constant. Bytes that already have their working type are borrowed from the mapping. */
#include "convert.h"

#include <errno.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/sha1.h>
#include <stdlib.h>
#include <strings.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_INT64_DATA = 7,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, LOCATION_EXTERNAL = 1 };

typedef struct element_type {
    const char *name;
    tenon_type working;
    uint32_t bits;
    uint32_t list; /* the field that has the values if there are no raw bytes */
    pb_wire_type_t wire_type;
} element_type;

/* By TensorProto.DataType. */
static const element_type element_types[] = {
    {.name = "undefined"},
    {"float32", TENON_TYPE_FLOAT32, 32, TENSOR_FLOAT_DATA, PB_WT_32BIT},
    {"uint8", TENON_TYPE_UINT8, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"int8", TENON_TYPE_INT8, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"uint16", TENON_TYPE_UINT16, 16, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"int16", TENON_TYPE_INT16, 16, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"int32", TENON_TYPE_INT32, 32, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"int64", TENON_TYPE_INT64, 64, TENSOR_INT64_DATA, PB_WT_VARINT},
    {.name = "string"},
    {"bool", TENON_TYPE_BOOL, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float16", TENON_TYPE_FLOAT32, 16, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float64", TENON_TYPE_FLOAT64, 64, TENSOR_DOUBLE_DATA, PB_WT_64BIT},
    {"uint32", TENON_TYPE_UINT32, 32, TENSOR_UINT64_DATA, PB_WT_VARINT},
    {"uint64", TENON_TYPE_UINT64, 64, TENSOR_UINT64_DATA, PB_WT_VARINT},
    {.name = "complex64"},
    {.name = "complex128"},
    {"bfloat16", TENON_TYPE_FLOAT32, 16, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float8e4m3fn", TENON_TYPE_FLOAT32, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float8e4m3fnuz", TENON_TYPE_FLOAT32, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float8e5m2", TENON_TYPE_FLOAT32, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float8e5m2fnuz", TENON_TYPE_FLOAT32, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"uint4", TENON_TYPE_UINT8, 4, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"int4", TENON_TYPE_INT8, 4, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float4e2m1", TENON_TYPE_FLOAT32, 4, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float8e8m0", TENON_TYPE_FLOAT32, 8, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"uint2", TENON_TYPE_UINT8, 2, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"int2", TENON_TYPE_INT8, 2, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float6e2m3", TENON_TYPE_FLOAT32, 6, TENSOR_INT32_DATA, PB_WT_VARINT},
    {"float6e3m2", TENON_TYPE_FLOAT32, 6, TENSOR_INT32_DATA, PB_WT_VARINT},
};

typedef struct stored_tensor {
    span message;
    span name;
    int64_t onnx_type;
    const element_type *type;
    tenon_shape shape;
    size_t elements;
    size_t bytes; /* as raw data, in which elements below 8 bits are packed */
} stored_tensor;

static const element_type *element_type_of(builder *gb, int64_t onnx_type, span owner)
{
    if ((uint64_t)onnx_type >= COUNT_OF(element_types))
        refuse(gb, "\"%.*s\" has element type %" PRId64 ", which is not supported", SHOWN(owner), onnx_type);
    const element_type *type = &element_types[onnx_type];
    if (!type->working)
        refuse(gb, "\"%.*s\" has element type %s, which is not supported", SHOWN(owner), type->name);
    return type;
}

tenon_type working_type(builder *gb, int64_t onnx_type, span owner)
{
    return element_type_of(gb, onnx_type, owner)->working;
}

uint32_t bits_of_type(int64_t onnx_type)
{
    return element_types[onnx_type].bits;
}

int64_t onnx_type_for(tenon_type type)
{
    for (size_t i = 0; i < COUNT_OF(element_types); i++)
        if (element_types[i].working == type && !narrow_type((int64_t)i))
            return (int64_t)i;
    return ONNX_FLOAT16; /* the one Tenon type that is no working type */
}

const char *type_name(int64_t onnx_type)
{
    return element_types[onnx_type].name;
}

uint8_t narrow_type(int64_t onnx_type)
{
    if ((uint64_t)onnx_type >= COUNT_OF(element_types))
        return 0;
    const element_type *type = &element_types[onnx_type];
    return type->working && type->bits < 8 * tenon_type_bytes(type->working) ? (uint8_t)onnx_type : 0;
}

static void read_shape(builder *gb, stored_tensor *stored)
{
    number_list dims = numbers_in(stored->message, TENSOR_DIMS, PB_WT_VARINT);
    stored->elements = 1;
    for (uint64_t size; next_number(gb, &dims, &size);) {
        if (stored->shape.rank == TENON_MAX_RANK)
            fail(gb, TENON_ERROR_LIMIT, "\"%.*s\" has more than %d axes", SHOWN(stored->name),
                 TENON_MAX_RANK);
        if (size > INT32_MAX || (size && stored->elements > SIZE_MAX / 16 / size))
            malformed(gb, "\"%.*s\" has a negative or impossibly large dimension", SHOWN(stored->name));
        stored->shape.dims[stored->shape.rank++] = (int32_t)size;
        stored->elements *= (size_t)size;
    }
}

static stored_tensor read_header(builder *gb, span message, span name)
{
    stored_tensor stored = {.message = message, .name = name};
    field found;
    if (find_field(gb, message, TENSOR_SEGMENT, &found))
        refuse(gb, "\"%.*s\" is stored in segments, which is not supported", SHOWN(name));
    if (find_field(gb, message, TENSOR_DATA_TYPE, &found))
        stored.onnx_type = integer_of(gb, &found);
    stored.type = element_type_of(gb, stored.onnx_type, name);
    read_shape(gb, &stored);
    uint32_t bits = stored.type->bits;
    stored.bytes = bits < 8 ? (stored.elements * bits + 7) / 8 : stored.elements * (bits / 8);
    return stored;
}

typedef struct digest {
    char text[2 * SHA1_DIGEST_SIZE];
} digest;

typedef struct external_file {
    span contents;
    digest sum; /* zeros until a tensor asks for it */
} external_file;

static external_file *mapped_file(builder *gb, span location)
{
    void **slot = look_up(gb, &gb->importer->files, location);
    if (!*slot) {
        external_file *file = reserve(gb, 1, sizeof *file);
        const void *data = NULL;
        CALL_HOST(gb, map_file, c_string(gb, location), &data, &file->contents.bytes);
        file->contents.data = data;
        *slot = file;
        gb->importer->is_own_external_data |= data == gb->importer->file.data;
        if (gb->importer->is_own_external_data && gb->importer->has_discarded)
            refuse(
                gb,
                "the model's own file holds both inline weights and external data, which is not supported");
    }
    return *slot;
}

static digest digest_of(span bytes)
{
    struct sha1_ctx state;
    uint8_t sum[SHA1_DIGEST_SIZE];
    digest result;
    sha1_init(&state);
    sha1_update(&state, bytes.bytes, bytes.data);
    sha1_digest(&state, sizeof sum, sum);
    base16_encode_update(result.text, sizeof sum, sum);
    return result;
}

static bool has_checksum(external_file *file, span checksum)
{
    if (!file->sum.text[0])
        file->sum = digest_of(file->contents);
    return checksum.bytes == sizeof file->sum.text &&
           strncasecmp((const char *)checksum.data, file->sum.text, checksum.bytes) == 0;
}

static uint64_t decimal(builder *gb, const stored_tensor *stored, span text)
{
    const char *digits = c_string(gb, text);
    errno = 0;
    uint64_t number = strtoull(digits, NULL, 10);
    if (!text.bytes || strspn(digits, "0123456789") != text.bytes || errno)
        malformed(gb, "the external data of \"%.*s\" has \"%.*s\" for an offset or length",
                  SHOWN(stored->name), SHOWN(text));
    return number;
}

static span external_bytes(builder *gb, const stored_tensor *stored)
{
    span location = {0};
    span checksum = {0};
    uint64_t offset = 0;
    uint64_t length = stored->bytes;
    span rest = stored->message;
    for (field next; next_field(gb, &rest, &next);) {
        if (next.number != TENSOR_EXTERNAL_DATA)
            continue;
        span key = find_payload(gb, payload_of(gb, &next), ENTRY_KEY);
        span text = find_payload(gb, next.payload, ENTRY_VALUE);
        if (span_is(key, "location"))
            location = text;
        else if (span_is(key, "offset"))
            offset = decimal(gb, stored, text);
        else if (span_is(key, "length"))
            length = decimal(gb, stored, text);
        else if (span_is(key, "checksum"))
            checksum = text;
    }
    if (!location.bytes || memchr(location.data, 0, location.bytes))
        malformed(gb, "the external data of \"%.*s\" has no valid location", SHOWN(stored->name));
    external_file *mapped = mapped_file(gb, location);
    if (checksum.bytes && !has_checksum(mapped, checksum))
        malformed(gb, "the SHA-1 of \"%.*s\" is not the checksum that \"%.*s\" states", SHOWN(location),
                  SHOWN(stored->name));
    span file = mapped->contents;
    if (offset > file.bytes || length > file.bytes - offset)
        malformed(gb, "\"%.*s\" takes %" PRIu64 " bytes at %" PRIu64 ", but \"%.*s\" has only %zu",
                  SHOWN(stored->name), length, offset, SHOWN(location), file.bytes);
    return length ? (span){file.data + offset, (size_t)length} : (span){0};
}

/* The values as little-endian bytes, or nothing if they are in a list that must be decoded. */
static span raw_bytes(builder *gb, const stored_tensor *stored)
{
    field found;
    if (find_field(gb, stored->message, TENSOR_DATA_LOCATION, &found) &&
        integer_of(gb, &found) == LOCATION_EXTERNAL)
        return external_bytes(gb, stored);
    span raw = find_payload(gb, stored->message, TENSOR_RAW_DATA);
    /* A packed list of floats is laid out as raw bytes are. */
    if (!raw.bytes && stored->type->wire_type != PB_WT_VARINT &&
        find_field(gb, stored->message, stored->type->list, &found) && found.payload.bytes == stored->bytes)
        return found.payload;
    return raw;
}

/* Gives the bits of one element after another. */
typedef struct element_reader {
    span raw;
    number_list list; /* if there are no raw bytes */
    uint32_t bits;
    uint32_t listed_bits; /* how many of each listed number's are used */
    uint32_t pending_bits;
    uint64_t pending;
} element_reader;

static uint64_t next_unit(builder *gb, element_reader *from, size_t bytes)
{
    uint64_t unit = 0;
    if (!from->raw.bytes) {
        next_number(gb, &from->list, &unit);
        return unit;
    }
    for (size_t i = 0; i < bytes; i++)
        unit |= (uint64_t)*from->raw.data++ << 8 * i;
    return unit;
}

static uint64_t next_element(builder *gb, element_reader *from)
{
    if (from->bits >= 8)
        return next_unit(gb, from, from->bits / 8);
    if (from->pending_bits < from->bits) {
        from->pending &= (1U << from->pending_bits) - 1;
        from->pending |= (next_unit(gb, from, 1) & 255) << from->pending_bits;
        from->pending_bits += from->raw.bytes ? 8 : from->listed_bits;
    }
    uint64_t element = from->pending & ((1U << from->bits) - 1);
    from->pending >>= from->bits;
    from->pending_bits -= from->bits;
    return element;
}

static void decode_reals(builder *gb, const stored_tensor *stored, element_reader *from, float *data)
{
    float by_code[256] = {0};
    for (uint32_t code = 0; from->bits <= 8 && code < 1U << from->bits; code++)
        by_code[code] = real_from_code(stored->onnx_type, code);
    for (size_t i = 0; i < stored->elements; i++) {
        uint64_t bits = next_element(gb, from);
        switch (stored->onnx_type) {
        case ONNX_FLOAT: data[i] = float_from_bits(bits); break;
        case ONNX_FLOAT16: data[i] = tenon_half_to_float((uint16_t)bits); break;
        case ONNX_BFLOAT16: data[i] = float_from_bits(bits << 16); break;
        default: data[i] = by_code[bits & 255];
        }
    }
}

static void decode_others(builder *gb, const stored_tensor *stored, element_reader *from, uint8_t *data)
{
    size_t bytes = tenon_type_bytes(stored->type->working);
    uint64_t sign = stored->type->working == TENON_TYPE_INT8 ? 1U << (from->bits - 1) : 0;
    for (size_t i = 0; i < stored->elements; i++) {
        uint64_t bits = next_element(gb, from);
        if (bytes == 1)
            data[i] = (uint8_t)(stored->onnx_type == ONNX_BOOL ? bits != 0 : (bits ^ sign) - sign);
        else
            memcpy(data + i * bytes, &bits, bytes);
    }
}

static tensor decode(builder *gb, const stored_tensor *stored, span raw)
{
    uint32_t bits = stored->type->bits;
    uint32_t per_number = bits < 8 ? 8 / bits : 1;
    element_reader from = {.raw = raw,
                           .list = numbers_in(stored->message, stored->type->list, stored->type->wire_type),
                           .bits = bits,
                           .listed_bits = per_number * bits};
    size_t needed = (stored->elements + per_number - 1) / per_number;
    size_t listed = raw.bytes ? needed : count_numbers(gb, from.list);
    if (listed != needed)
        malformed(gb, "\"%.*s\" has %zu values, but its shape needs %zu", SHOWN(stored->name), listed,
                  needed);
    void *data = NULL;
    tensor constant =
        new_constant(gb, c_string(gb, stored->name), stored->type->working, stored->shape, NULL, &data);
    if (stored->type->working == TENON_TYPE_FLOAT32)
        decode_reals(gb, stored, &from, data);
    else
        decode_others(gb, stored, &from, data);
    notes_of(gb, constant)->narrow = narrow_type(stored->onnx_type);
    return constant;
}

static tensor borrow(builder *gb, tenon_tensor_spec spec, const void *mapped, size_t bytes)
{
    tensor constant = borrow_tensor(gb, spec, mapped, bytes);
    notes_of(gb, constant)->mapped = mapped;
    return constant;
}

static tensor constant_from(builder *gb, const stored_tensor *stored, span raw)
{
    tenon_type type = stored->type->working;
    if (!raw.bytes || stored->type->bits != 8 * tenon_type_bytes(type) || type == TENON_TYPE_BOOL)
        return decode(gb, stored, raw);
    const char *name = c_string(gb, stored->name);
    return borrow(gb, tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, name, type, stored->shape, NULL), raw.data,
                  raw.bytes);
}

tensor read_constant(builder *gb, span message, span name)
{
    stored_tensor stored = read_header(gb, message, name);
    span raw = raw_bytes(gb, &stored);
    if (raw.bytes && raw.bytes != stored.bytes)
        malformed(gb, "\"%.*s\" has %zu bytes, but its shape needs %zu", SHOWN(name), raw.bytes,
                  stored.bytes);
    return constant_from(gb, &stored, raw);
}

uint32_t read_in_parts(builder *gb, const value *table, tensor parts[MAX_TABLE_PARTS])
{
    if (!table || !table->initializer.data || table->is_sparse)
        return 0;
    stored_tensor stored = read_header(gb, table->initializer, table->name);
    size_t size = tenon_type_bytes(stored.type->working);
    if (stored.shape.rank != 2 || stored.type->bits < 8 || !size || stored.elements <= INT32_MAX / size)
        return 0;
    span raw = raw_bytes(gb, &stored);
    size_t rows = (size_t)stored.shape.dims[0], width = (size_t)stored.shape.dims[1];
    size_t most = INT32_MAX / size / width, row_bytes = stored.bytes / rows;
    if (raw.bytes != stored.bytes || rows > most * MAX_TABLE_PARTS)
        return 0;
    uint32_t count = 0;
    for (size_t first = 0; first < rows; first += most) {
        size_t own = rows - first < most ? rows - first : most;
        stored.shape.dims[0] = (int32_t)own;
        stored.elements = own * width;
        parts[count++] = constant_from(gb, &stored, (span){raw.data + first * row_bytes, own * row_bytes});
    }
    return count;
}

const uint8_t *packed_integers(builder *gb, const value *of, int64_t *onnx_type, tenon_shape *shape)
{
    stored_tensor stored = read_header(gb, of->initializer, of->name);
    if (stored.type->bits >= 8 || stored.type->working == TENON_TYPE_FLOAT32)
        return NULL;
    span raw = raw_bytes(gb, &stored);
    *onnx_type = stored.onnx_type;
    *shape = stored.shape;
    return raw.bytes && raw.bytes == stored.bytes ? raw.data : NULL;
}

tensor constant_view(builder *gb, tensor constant, tenon_shape shape, const tenon_quant *quant)
{
    const void *mapped = notes_of(gb, constant)->mapped;
    notes_of(gb, constant)->origin = NULL;
    if (mapped)
        return borrow(gb, tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, NULL, constant->type, shape, quant),
                      mapped, constant->bytes);
    return copy_constant(gb, NULL, constant->type, shape, quant, constant->data);
}

tensor with_quant(builder *gb, tensor x, const tenon_quant *quant)
{
    quant = quant ? quant : &(const tenon_quant){0};
    if (tenon_quant_equal(&x->quant, quant))
        return x;
    if (!tenon_is_constant(x))
        return emit_as(gb, x->type, quant, PLAIN(CAST, x));
    tensor copy = notes_of(gb, x)->relabelled;
    if (!copy || !gb->graph->tensors[copy->id] || !tenon_quant_equal(&copy->quant, quant)) {
        copy = constant_view(gb, x, x->shape, quant);
        notes_of(gb, x)->relabelled = copy;
    }
    return copy;
}
