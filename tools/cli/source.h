/* Where one input's values come from. A function that returns false has printed why. */
#ifndef TOOLS_SOURCE_H
#define TOOLS_SOURCE_H

#include "tools/cli/job.h"
#include "tools/io/npy.h"
#include "tools/io/sound.h"

typedef enum source_kind {
    SOURCE_SEED,
    SOURCE_ZEROS,
    SOURCE_NUMBERS,
    SOURCE_ARRAY,
    SOURCE_MEMBER, /* of a .npz file */
    SOURCE_PICTURE,
    SOURCE_SOUND,
} source_kind;

typedef struct input {
    source_kind kind;       /* of a file, known once it is open */
    const char *text;       /* the file or the numbers; NULL for the first two kinds */
    const char *shape_text; /* from --shape */
    char *title;            /* of a member, for messages */
    uint32_t member;
    FILE *file;
    bool is_filled; /* from its text */
    npy_header array;
    picture_view view;
    sound_reader sound;
} input;

/* Fixes the free dimensions of `shape`, if `given` fits it. A batch axis of 1 may be missing. */
bool fit_shape(tenon_shape *shape, tenon_shape given);
/* Whether a word of -i is numbers, and no file. */
bool is_numbers(const char *text);
/* The rate of the model's sounds, or 0 if nothing gives it. */
int known_rate(const job *work);

void source_choose_member(input *source, const char *path, const word_list *names, uint32_t member);
/* These two are for an input that has a text. Opening fixes its shape in work->shapes. */
bool source_open(const job *work, uint32_t index);
bool source_read(const job *work, uint32_t index, const tenon_tensor *tensor, void *data);
void source_close(input *source);

#endif
