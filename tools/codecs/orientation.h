/* The EXIF orientation of a PNG or JPEG file. */
#ifndef TOOLS_ORIENTATION_H
#define TOOLS_ORIENTATION_H

#include "tools/codecs/codecs.h"

/* What makes the stored pixels upright: the flips, then the transposition. */
typedef struct orientation {
    bool flips_x, flips_y, transposes;
} orientation;

/* Leaves the file at its start. */
bool orientation_read(FILE *file, orientation *found, codec_error *why);
/* `width` and `height` are those of the stored pixels. */
void orientation_apply(orientation turn, const void *stored, size_t width, size_t height, size_t pixel_bytes,
                       void *upright);

#endif
