/* PNG and JPEG files as inputs. A function that returns false has printed why. */
#ifndef TOOLS_PICTURE_H
#define TOOLS_PICTURE_H

#include "tools/io/output.h"

typedef struct channel_numbers {
    float values[4];
    int count; /* 0: not given */
} channel_numbers;

/* From --mean and --std. */
typedef struct pixel_scaling {
    channel_numbers mean, deviation;
} pixel_scaling;

bool picture_may_start_with(int first_byte);
/* Checks that the input can hold a picture, and gives its free dimensions this one's size. */
bool picture_fit(FILE *file, const char *path, const tenon_port *port, tenon_shape *shape);
/* Resizes, scales and quantises it into the tensor's data. */
bool picture_read(FILE *file, const char *path, const pixel_scaling *given, const tenon_tensor *tensor,
                  void *data);

#endif
