/* Protocol Buffers fields, read in place with nanopb. Nothing here or above it recurses into messages. */
#ifndef ONNX_WIRE_H
#define ONNX_WIRE_H

#include <pb_decode.h>
#include <stdbool.h>
#include <stdint.h>

/* Bytes of the source. Texts have no terminator. */
typedef struct span {
    const uint8_t *data;
    size_t bytes;
} span;

typedef struct field {
    uint32_t number;
    pb_wire_type_t wire_type;
    uint64_t value; /* of a varint, or the bits of a fixed-width field */
    span payload;   /* of a length-delimited field */
    span whole;     /* with its tag */
} field;

typedef enum wire_result { WIRE_FIELD, WIRE_END, WIRE_DAMAGED } wire_result;

/* Takes the first field off `rest`. */
wire_result wire_next(span *rest, field *next);
/* Takes one untagged number off a packed list. */
bool wire_next_number(span *rest, pb_wire_type_t wire_type, uint64_t *value);

span span_of(const char *text);
bool span_equal(span a, span b);
bool span_is(span text, const char *expected);

/* Arguments for "%.*s". */
#define SHOWN(text)                                                                                          \
    (int)((text).bytes < 120 ? (text).bytes : 120), (text).bytes ? (const char *)(text).data : ""

#endif
