/* Pictures into tensors and out of them. A function that returns false has printed why. */
#ifndef TOOLS_PICTURE_H
#define TOOLS_PICTURE_H

#include "tools/codecs/codecs.h"
#include "tools/io/output.h"

typedef struct channel_numbers {
    float values[4];
    int count; /* 0: not given */
} channel_numbers;

typedef enum picture_fitting { FIT_STRETCH, FIT_LETTERBOX, FIT_CROP } picture_fitting;

/* From --mean, --std, --fit and --bgr. */
typedef struct picture_options {
    channel_numbers mean, deviation;
    picture_fitting fitting;
    bool bgr;
} picture_options;

/* Which part of a picture went to which part of an input. */
typedef struct picture_view {
    int picture_width, picture_height, input_width, input_height;
    area source, target;
} picture_view;

/* Checks that the input can hold a picture, and fixes its free dimensions. */
bool picture_fit(FILE *file, const char *path, const tenon_port *port, tenon_shape *shape);
/* Resizes, scales and quantises it into the tensor's data. */
bool picture_read(FILE *file, const char *path, const picture_options *given, const tenon_tensor *tensor,
                  void *data, picture_view *view);
/* Upright, as 8-bit RGB. */
bool picture_load(const char *path, picture *loaded);
bool picture_save(const char *path, file_format format, const picture *p);

bool picture_can_be(const tenon_tensor *tensor);
bool picture_write(const char *path, file_format format, const picture_options *given,
                   const tenon_tensor *tensor, const void *data);

#endif
