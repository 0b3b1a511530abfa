/* The EXIF orientation of a PNG or JPEG file. */
#ifndef TOOLS_ORIENTATION_H
#define TOOLS_ORIENTATION_H

#include "tools/io/output.h"

/* What makes the stored pixels upright: the flips, then the transposition. */
typedef struct orientation {
    bool flips_x, flips_y, transposes;
} orientation;

/* Leaves the file at its start. Prints why if it returns false. */
bool orientation_read(FILE *file, const char *path, orientation *found);
/* `width` and `height` are those of the stored pixels. */
void orientation_apply(orientation turn, const void *stored, size_t width, size_t height, size_t pixel_bytes,
                       void *upright);

#endif
