/* Sounds into tensors and out of them. A function that returns false has printed why. */
#ifndef TOOLS_IO_SOUND_H
#define TOOLS_IO_SOUND_H

#include "tools/codecs/codecs.h"
#include "tools/io/output.h"

/* Where a tensor has its samples. */
typedef struct sound_layout {
    int32_t time; /* the axis */
    int channels;
    bool has_planes; /* the channels' axis comes first */
} sound_layout;

/* Starts zeroed. */
typedef struct sound_reader {
    const char *path;
    sound *source;
    sound_info own;
    int rate;
    sound_layout layout;
    int64_t frames, position; /* at `rate` */
    float *window;
} sound_reader;

enum { SOUND_WHOLE = 0, SOUND_UNSET = -1 };

/* Checks that the input can hold a sound, and fixes its free dimensions. A free length becomes `length`, or
 * the sound's with SOUND_WHOLE, and is refused with SOUND_UNSET. */
bool sound_open(sound_reader *reader, FILE *file, const char *path, int rate, int32_t length,
                const tenon_port *port, tenon_shape *shape);
/* Moves the tensor's window on by `hop` frames, which is at most its length. There is silence before and
 * after the sound. `position` stays as it is once that has ended. */
bool sound_read(sound_reader *reader, int32_t hop, const tenon_tensor *tensor, void *data);
void sound_close(sound_reader *reader);

bool sound_can_be(const tenon_tensor *tensor);
bool sound_write(const char *path, file_format format, int rate, const tenon_tensor *tensor,
                 const void *data);

#endif
