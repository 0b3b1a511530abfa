/* Short names for the SDK's FlatBuffers reader, for the importers whose files use that format. */
#ifndef COMMON_FLATBUFFERS_H
#define COMMON_FLATBUFFERS_H

#include <tenon/sdk/flatbuffer.h>

typedef struct tenon_fb_table fb_table;
typedef struct tenon_fb_vector fb_vector;

/* A C string that is passed by value. */
typedef struct short_text {
    char text[256];
} short_text;

/* Cuts a longer string short. */
static inline short_text name_of(fb_vector string)
{
    short_text result;
    size_t length = string.count < sizeof result.text ? string.count : sizeof result.text - 1;
    memcpy(result.text, tenon_fb_bytes(string), length);
    result.text[length] = '\0';
    return result;
}

#endif
