/* A FlatBuffers reader for untrusted bytes. It checks each offset when it follows it, needs no alignment and
 * allocates nothing.
 *
 * A read that would leave the buffer sets `corrupt` and gives what an absent field gives: the default, an
 * absent table or an empty vector. So a caller may read a group of fields and test the flag once.
 * Fields are numbered from 0 in the schema's order; a union takes two numbers, its type and then its value.
 */
#ifndef TENON_SDK_FLATBUFFER_H
#define TENON_SDK_FLATBUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrows `data`. Tables and vectors point to this struct, which must outlive them. */
struct tenon_fb {
    const uint8_t *data;
    size_t size;
    bool corrupt;
};

struct tenon_fb_table {
    struct tenon_fb *buffer;
    size_t at; /* 0 if absent */
    size_t vtable;
    size_t field_count;
};

/* All `count` elements lie inside the buffer. A string is a vector of bytes, and may hold any of them. */
struct tenon_fb_vector {
    struct tenon_fb *buffer;
    size_t at; /* 0 if absent */
    size_t count;
    size_t width; /* bytes in an element; 4 for tables and strings */
};

static inline bool tenon_fb_check(struct tenon_fb *buffer, uint64_t at, uint64_t size)
{
    if (at <= buffer->size && size <= buffer->size - at)
        return true;
    buffer->corrupt = true;
    return false;
}

/* A little-endian integer of 1 to 8 bytes. */
static inline uint64_t tenon_fb_load(struct tenon_fb *buffer, size_t at, size_t width)
{
    uint64_t value = 0;
    if (tenon_fb_check(buffer, at, width))
        for (size_t i = 0; i < width; i++)
            value |= (uint64_t)buffer->data[at + i] << (8 * i);
    return value;
}

static inline int64_t tenon_fb_load_signed(struct tenon_fb *buffer, size_t at, size_t width)
{
    uint64_t sign = UINT64_C(1) << ((8 * width - 1) & 63);
    return (int64_t)((tenon_fb_load(buffer, at, width) ^ sign) - sign);
}

/* A float if `width` is 4, else a double. */
static inline double tenon_fb_load_real(struct tenon_fb *buffer, size_t at, size_t width)
{
    uint64_t bits = tenon_fb_load(buffer, at, width);
    uint32_t low_bits = (uint32_t)bits;
    float narrow;
    double wide;
    memcpy(&narrow, &low_bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return width == 4 ? narrow : wide;
}

/* Where the offset stored at `at` leads, or 0. */
static inline size_t tenon_fb_follow(struct tenon_fb *buffer, size_t at)
{
    uint64_t offset = tenon_fb_load(buffer, at, 4);
    if (offset == 0)
        buffer->corrupt = true;
    return offset && tenon_fb_check(buffer, at + offset, 4) ? (size_t)(at + offset) : 0;
}

static inline struct tenon_fb_table tenon_fb_table_from(struct tenon_fb *buffer, size_t at)
{
    struct tenon_fb_table table = {buffer, 0, 0, 0};
    if (at == 0)
        return table;
    uint64_t vtable = (uint64_t)at - (uint64_t)tenon_fb_load_signed(buffer, at, 4);
    if (!tenon_fb_check(buffer, vtable, 4))
        return table;
    size_t vtable_size = (size_t)tenon_fb_load(buffer, (size_t)vtable, 2);
    if (vtable_size < 4 || !tenon_fb_check(buffer, vtable, vtable_size)) {
        buffer->corrupt = true;
        return table;
    }
    table.at = at;
    table.vtable = (size_t)vtable;
    table.field_count = (vtable_size - 4) / 2;
    return table;
}

static inline struct tenon_fb_vector tenon_fb_vector_from(struct tenon_fb *buffer, size_t at, size_t width)
{
    struct tenon_fb_vector vector = {buffer, 0, 0, width};
    if (at == 0)
        return vector;
    uint64_t count = tenon_fb_load(buffer, at, 4);
    if (tenon_fb_check(buffer, (uint64_t)at + 4, count * width)) {
        vector.at = at + 4;
        vector.count = (size_t)count;
    }
    return vector;
}

/* Whether bytes 4 to 7 are the four characters of `identifier`. */
static inline bool tenon_fb_has_identifier(const void *data, size_t size, const char *identifier)
{
    return size >= 8 && memcmp((const uint8_t *)data + 4, identifier, 4) == 0;
}

static inline struct tenon_fb_table tenon_fb_root(struct tenon_fb *buffer)
{
    return tenon_fb_table_from(buffer, tenon_fb_follow(buffer, 0));
}

/* Where a field is stored, or 0 if it is absent. */
static inline size_t tenon_fb_field(struct tenon_fb_table table, size_t field)
{
    if (field >= table.field_count)
        return 0;
    size_t offset = (size_t)tenon_fb_load(table.buffer, table.vtable + 4 + 2 * field, 2);
    return offset ? table.at + offset : 0;
}

static inline uint64_t tenon_fb_uint(struct tenon_fb_table table, size_t field, size_t width, uint64_t absent)
{
    size_t at = tenon_fb_field(table, field);
    return at ? tenon_fb_load(table.buffer, at, width) : absent;
}

static inline int64_t tenon_fb_int(struct tenon_fb_table table, size_t field, size_t width, int64_t absent)
{
    size_t at = tenon_fb_field(table, field);
    return at ? tenon_fb_load_signed(table.buffer, at, width) : absent;
}

static inline double tenon_fb_real(struct tenon_fb_table table, size_t field, size_t width, double absent)
{
    size_t at = tenon_fb_field(table, field);
    return at ? tenon_fb_load_real(table.buffer, at, width) : absent;
}

static inline struct tenon_fb_table tenon_fb_child(struct tenon_fb_table table, size_t field)
{
    size_t at = tenon_fb_field(table, field);
    return tenon_fb_table_from(table.buffer, at ? tenon_fb_follow(table.buffer, at) : 0);
}

static inline struct tenon_fb_vector tenon_fb_vector_of(struct tenon_fb_table table, size_t field,
                                                        size_t width)
{
    size_t at = tenon_fb_field(table, field);
    return tenon_fb_vector_from(table.buffer, at ? tenon_fb_follow(table.buffer, at) : 0, width);
}

/* The elements in place, which may be unaligned. */
static inline const uint8_t *tenon_fb_bytes(struct tenon_fb_vector vector)
{
    return vector.buffer->data + vector.at;
}

/* Where an element is stored, or 0. An index past the end counts as corruption. */
static inline size_t tenon_fb_element(struct tenon_fb_vector vector, uint64_t index)
{
    if (index < vector.count)
        return vector.at + (size_t)index * vector.width;
    vector.buffer->corrupt = true;
    return 0;
}

static inline int64_t tenon_fb_int_at(struct tenon_fb_vector vector, uint64_t index)
{
    size_t at = tenon_fb_element(vector, index);
    return at ? tenon_fb_load_signed(vector.buffer, at, vector.width) : 0;
}

static inline uint64_t tenon_fb_uint_at(struct tenon_fb_vector vector, uint64_t index)
{
    size_t at = tenon_fb_element(vector, index);
    return at ? tenon_fb_load(vector.buffer, at, vector.width) : 0;
}

static inline double tenon_fb_real_at(struct tenon_fb_vector vector, uint64_t index)
{
    size_t at = tenon_fb_element(vector, index);
    return at ? tenon_fb_load_real(vector.buffer, at, vector.width) : 0;
}

static inline struct tenon_fb_table tenon_fb_table_at(struct tenon_fb_vector vector, uint64_t index)
{
    size_t at = tenon_fb_element(vector, index);
    return tenon_fb_table_from(vector.buffer, at ? tenon_fb_follow(vector.buffer, at) : 0);
}

/* Whether a string's bytes are exactly `text`. */
static inline bool tenon_fb_equals(struct tenon_fb_vector string, const char *text)
{
    return string.count == strlen(text) && memcmp(tenon_fb_bytes(string), text, string.count) == 0;
}

#endif
