/* Finds a segmentation in a model's outputs. */
#ifndef TOOLS_RESULTS_MASK_H
#define TOOLS_RESULTS_MASK_H

#include "tools/io/picture.h"

enum { MASK_CLASSES = UINT16_MAX + 1 };

typedef struct mask {
    int width, height;
    uint16_t *classes; /* for free(); 0 is the background */
} mask;

/* Takes the first of so many outputs that has the input's proportions: classes, scores for each class, or the
 * foreground's score. False if there is none. */
bool mask_find(const tenon_session *session, uint32_t outputs, const picture_view *view, double threshold,
               mask *found);

#endif
