/* A FlexBuffers reader for untrusted bytes, such as a custom node's `custom_data`. As in flatbuffer.h, a read
 * that would leave the buffer sets its `corrupt` flag and gives zero or nothing. */
#ifndef TENON_SDK_FLEXBUFFER_H
#define TENON_SDK_FLEXBUFFER_H

#include <tenon/sdk/flatbuffer.h>

/* The format's own numbers. */
enum {
    TENON_FLEX_NULL,
    TENON_FLEX_INT,
    TENON_FLEX_UINT,
    TENON_FLEX_FLOAT,
    TENON_FLEX_STRING = 5,
    TENON_FLEX_INDIRECT_INT,
    TENON_FLEX_INDIRECT_FLOAT = 8,
    TENON_FLEX_MAP,
    TENON_FLEX_VECTOR,
    TENON_FLEX_VECTOR_INT,
    TENON_FLEX_VECTOR_FLOAT = 13,
    TENON_FLEX_VECTOR_INT2 = 16, /* then of unsigned and floats, and likewise for 3 and 4 items */
    TENON_FLEX_VECTOR_FLOAT4 = 24,
    TENON_FLEX_BLOB,
    TENON_FLEX_BOOL,
    TENON_FLEX_VECTOR_BOOL = 36,
};

/* A value whose offset has been followed. An indirect number reads as a direct one. */
struct tenon_flex {
    struct tenon_fb *buffer;
    unsigned type;
    size_t at;
    size_t width;
};

/* Offsets point backwards. One that leads before the start gives a place that cannot be read. */
static inline size_t tenon_flex_follow(struct tenon_fb *buffer, size_t at, size_t width)
{
    uint64_t offset = tenon_fb_load(buffer, at, width);
    if (offset <= at)
        return at - (size_t)offset;
    buffer->corrupt = true;
    return buffer->size;
}

static inline size_t tenon_flex_width(struct tenon_fb *buffer, uint64_t width)
{
    if (width >= 1 && width <= 8)
        return (size_t)width;
    buffer->corrupt = true;
    return 1;
}

/* The value in a slot of `width` bytes, given the byte that holds its type. */
static inline struct tenon_flex tenon_flex_in_slot(struct tenon_fb *buffer, size_t at, size_t width,
                                                   uint64_t packed_type)
{
    struct tenon_flex value = {buffer, (unsigned)(packed_type >> 2), at, width};
    if (value.type <= TENON_FLEX_FLOAT || value.type == TENON_FLEX_BOOL)
        return value;
    value.at = tenon_flex_follow(buffer, at, width);
    value.width = (size_t)1 << (packed_type & 3);
    if (value.type >= TENON_FLEX_INDIRECT_INT && value.type <= TENON_FLEX_INDIRECT_FLOAT)
        value.type -= TENON_FLEX_INDIRECT_INT - TENON_FLEX_INT;
    return value;
}

static inline bool tenon_flex_is_integer(struct tenon_flex value)
{
    return value.type == TENON_FLEX_INT || value.type == TENON_FLEX_UINT || value.type == TENON_FLEX_BOOL;
}

static inline bool tenon_flex_is_number(struct tenon_flex value)
{
    return tenon_flex_is_integer(value) || value.type == TENON_FLEX_FLOAT;
}

static inline bool tenon_flex_is_tuple(struct tenon_flex value)
{
    return value.type >= TENON_FLEX_VECTOR_INT2 && value.type <= TENON_FLEX_VECTOR_FLOAT4;
}

/* Whether it is a vector that can hold numbers. */
static inline bool tenon_flex_is_list(struct tenon_flex value)
{
    return (value.type >= TENON_FLEX_VECTOR && value.type <= TENON_FLEX_VECTOR_FLOAT) ||
           value.type == TENON_FLEX_VECTOR_BOOL || tenon_flex_is_tuple(value);
}

/* Of an integer. An unsigned one stops at INT64_MAX. */
static inline int64_t tenon_flex_integer(struct tenon_flex value)
{
    if (value.type == TENON_FLEX_INT)
        return tenon_fb_load_signed(value.buffer, value.at, value.width);
    uint64_t bits = tenon_fb_load(value.buffer, value.at, value.width);
    return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
}

static inline double tenon_flex_number(struct tenon_flex value, double otherwise)
{
    if (value.type == TENON_FLEX_FLOAT && value.width != 4 && value.width != 8)
        value.buffer->corrupt = true;
    else if (value.type == TENON_FLEX_FLOAT)
        return tenon_fb_load_real(value.buffer, value.at, value.width);
    return tenon_flex_is_integer(value) ? (double)tenon_flex_integer(value) : otherwise;
}

/* The items of a list or map, or the bytes of a string or blob, which lie at buffer->data + at. */
static inline size_t tenon_flex_count(struct tenon_flex value)
{
    uint64_t count = tenon_flex_is_tuple(value)
                         ? (value.type - TENON_FLEX_VECTOR_INT2) / 3 + 2
                         : tenon_fb_load(value.buffer, value.at - value.width, value.width);
    size_t each = value.type == TENON_FLEX_STRING || value.type == TENON_FLEX_BLOB ? 1 : value.width;
    return tenon_fb_check(value.buffer, 0, count) && tenon_fb_check(value.buffer, value.at, count * each)
               ? (size_t)count
               : 0;
}

/* Of a list or map; `index` is below its count. */
static inline struct tenon_flex tenon_flex_item(struct tenon_flex list, size_t index)
{
    uint64_t packed_type = TENON_FLEX_BOOL << 2;
    if (list.type == TENON_FLEX_VECTOR || list.type == TENON_FLEX_MAP)
        packed_type = tenon_fb_load(list.buffer, list.at + tenon_flex_count(list) * list.width + index, 1);
    else if (tenon_flex_is_tuple(list))
        packed_type = ((list.type - TENON_FLEX_VECTOR_INT2) % 3 + TENON_FLEX_INT) << 2;
    else if (list.type != TENON_FLEX_VECTOR_BOOL)
        packed_type = (list.type - TENON_FLEX_VECTOR_INT + TENON_FLEX_INT) << 2;
    return tenon_flex_in_slot(list.buffer, list.at + index * list.width, list.width, packed_type);
}

/* NULL unless it is a string. */
static inline const char *tenon_flex_text(struct tenon_flex value)
{
    if (value.type != TENON_FLEX_STRING)
        return NULL;
    if (tenon_fb_load(value.buffer, value.at + tenon_flex_count(value), 1) != 0)
        value.buffer->corrupt = true;
    return value.buffer->corrupt ? NULL : (const char *)value.buffer->data + value.at;
}

/* The map that is the buffer's root. */
static inline struct tenon_flex tenon_flex_root(struct tenon_fb *buffer)
{
    size_t root_width = tenon_flex_width(buffer, tenon_fb_load(buffer, buffer->size - 1, 1));
    struct tenon_flex map = tenon_flex_in_slot(buffer, buffer->size - 2 - root_width, root_width,
                                               tenon_fb_load(buffer, buffer->size - 2, 1));
    if (map.type != TENON_FLEX_MAP)
        buffer->corrupt = true;
    return map;
}

/* Where a key of a map starts in the buffer; `index` is below the map's count. */
static inline size_t tenon_flex_key_at(struct tenon_flex map, size_t index)
{
    struct tenon_fb *buffer = map.buffer;
    size_t keys = tenon_flex_follow(buffer, map.at - 3 * map.width, map.width);
    size_t key_width = tenon_flex_width(buffer, tenon_fb_load(buffer, map.at - 2 * map.width, map.width));
    return tenon_flex_follow(buffer, keys + index * key_width, key_width);
}

static inline bool tenon_flex_key_is(struct tenon_flex map, size_t index, const char *key)
{
    size_t text = tenon_flex_key_at(map, index), key_bytes = strlen(key) + 1;
    return tenon_fb_check(map.buffer, text, 1) && key_bytes <= map.buffer->size - text &&
           memcmp(map.buffer->data + text, key, key_bytes) == 0;
}

/* A member of the map that is the buffer's root. An absent one has the type TENON_FLEX_NULL. */
static inline struct tenon_flex tenon_flex_find(struct tenon_fb *buffer, const char *key)
{
    struct tenon_flex absent = {buffer, TENON_FLEX_NULL, 0, 1}, map = tenon_flex_root(buffer);
    size_t count = tenon_flex_count(map);
    for (size_t i = 0; i < count && !buffer->corrupt; i++)
        if (tenon_flex_key_is(map, i, key))
            return tenon_flex_item(map, i);
    return absent;
}

#endif
