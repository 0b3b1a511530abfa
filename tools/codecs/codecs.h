/* The command's private modules: all that needs a library for pictures, sounds, archives or hashes. Each is
 * opened when such a file is met, so that other runs neither wait for those libraries nor hold them. They
 * print nothing.
 */
#ifndef TOOLS_CODECS_H
#define TOOLS_CODECS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MAX_PIXELS = 1 << 27, HASH_DIGITS = 64, TEXT_HEIGHT = 10 };

/* Why a function failed, to follow "cannot read FILE: ". */
typedef struct codec_error {
    char text[256];
} codec_error;

#define FAIL_WITH(why, ...) (snprintf((why)->text, sizeof(why)->text, __VA_ARGS__), false)

typedef struct picture {
    int width, height, channels;
    bool is_deep;  /* its samples have 16 bits, not 8 */
    void *samples; /* for free() */
} picture;

static inline size_t pixel_bytes(const picture *p)
{
    return (size_t)p->channels * (p->is_deep ? sizeof(uint16_t) : 1);
}

typedef struct area {
    int x, y, width, height;
} area;

typedef enum file_format { FORMAT_PNG, FORMAT_JPEG, FORMAT_BMP, FORMAT_WAV, FORMAT_FLAC } file_format;

typedef struct sound_info {
    int rate, channels;
    int64_t frames;
} sound_info;

typedef struct sound sound;

/* A module exports one of the tables below under this name. Each starts with the release that it belongs to.
 */
#define MODULE_TABLE(type) __attribute__((visibility("default"))) const type tenon_codec

typedef struct picture_codec {
    const char *version;
    /* Gives the upright size and the depth. */
    bool (*measure)(FILE *file, picture *found, codec_error *why);
    /* Upright, with the channels and depth that `loaded` has on entry. */
    bool (*load)(FILE *file, picture *loaded, codec_error *why);
    /* These two fail only without memory. Pictures are saved with 8 bits. */
    bool (*resize)(const picture *from, area source, const picture *to, area target);
    bool (*save)(FILE *file, file_format format, const picture *p);
    /* Gives the rectangles that spell a text, TEXT_HEIGHT high, and their count. What is not ASCII is '?'. */
    size_t (*spell)(const char *text, area *strokes, size_t capacity);
} picture_codec;

typedef struct sound_codec {
    const char *version;
    /* The file must outlive the sound, and have no other reader. */
    sound *(*open)(FILE *file, sound_info *own, codec_error *why);
    /* Once, before reading: the rate, and the 1 or 2 channels to mix to. */
    bool (*convert)(sound *s, int rate, int channels, codec_error *why);
    /* Interleaved, from -1 to 1. Gives fewer frames only at the end, and -1 on failure. */
    int64_t (*read)(sound *s, float *samples, int64_t frames, codec_error *why);
    void (*close)(sound *s);
    bool (*save)(FILE *file, file_format format, sound_info info, const float *samples, codec_error *why);
} sound_codec;

typedef struct archive_codec {
    const char *version;
    /* Names a ZIP file's members in order. */
    bool (*list)(const char *path, void (*each)(void *self, const char *name), void *self, codec_error *why);
    /* A damaged member gives a read error, at its end at the latest. */
    FILE *(*open)(const char *path, uint32_t index, uint64_t *bytes, codec_error *why);
} archive_codec;

typedef struct hash_codec {
    const char *version;
    /* The caller checks ferror(). */
    void (*sha256)(FILE *file, char digits[HASH_DIGITS + 1]);
} hash_codec;

#endif
