#include "wire.h"

#include <string.h>

static bool read_number(pb_istream_t *stream, pb_wire_type_t wire_type, uint64_t *value)
{
    uint32_t narrow = 0;
    switch (wire_type) {
    case PB_WT_VARINT: return pb_decode_varint(stream, value);
    case PB_WT_64BIT: return pb_decode_fixed64(stream, value);
    case PB_WT_32BIT:
        if (!pb_decode_fixed32(stream, &narrow))
            return false;
        *value = narrow;
        return true;
    default: return false;
    }
}

static span take(span *rest, size_t bytes)
{
    span front = {rest->data, bytes};
    *rest = (span){rest->data + bytes, rest->bytes - bytes};
    return front;
}

/* Most fields have a tag of one byte and a value or length of one, which need no decoder. */
static bool take_short_field(span *rest, field *next)
{
    if (rest->bytes < 2 || (rest->data[0] | rest->data[1]) & 0x80 || rest->data[0] < 8)
        return false;
    pb_wire_type_t wire_type = rest->data[0] & 7;
    size_t length = wire_type == PB_WT_STRING ? rest->data[1] : 0;
    if ((wire_type != PB_WT_STRING && wire_type != PB_WT_VARINT) || length > rest->bytes - 2)
        return false;
    next->number = rest->data[0] >> 3;
    next->wire_type = wire_type;
    next->value = rest->data[1];
    next->payload = (span){wire_type == PB_WT_STRING ? rest->data + 2 : NULL, length};
    next->whole = take(rest, 2 + length);
    return true;
}

wire_result wire_next(span *rest, field *next)
{
    if (!rest->bytes)
        return WIRE_END;
    if (take_short_field(rest, next))
        return WIRE_FIELD;
    pb_istream_t stream = pb_istream_from_buffer(rest->data, rest->bytes);
    bool at_end = false;
    *next = (field){0};
    if (!pb_decode_tag(&stream, &next->wire_type, &next->number, &at_end) || !next->number)
        return WIRE_DAMAGED;
    bool delimited = next->wire_type == PB_WT_STRING;
    if (!read_number(&stream, delimited ? PB_WT_VARINT : next->wire_type, &next->value))
        return WIRE_DAMAGED;
    size_t head = rest->bytes - stream.bytes_left;
    if (delimited) {
        if (next->value > stream.bytes_left)
            return WIRE_DAMAGED;
        next->payload = (span){rest->data + head, (size_t)next->value};
    }
    next->whole = take(rest, head + next->payload.bytes);
    return WIRE_FIELD;
}

bool wire_next_number(span *rest, pb_wire_type_t wire_type, uint64_t *value)
{
    pb_istream_t stream = pb_istream_from_buffer(rest->data, rest->bytes);
    if (!read_number(&stream, wire_type, value))
        return false;
    take(rest, rest->bytes - stream.bytes_left);
    return true;
}

span span_of(const char *text)
{
    return (span){(const uint8_t *)text, strlen(text)};
}

bool span_equal(span a, span b)
{
    return a.bytes == b.bytes && (!a.bytes || memcmp(a.data, b.data, a.bytes) == 0);
}

bool span_is(span text, const char *expected)
{
    return span_equal(text, span_of(expected));
}
