/* Finds a detector's boxes in its outputs, by their shapes and values. */
#ifndef TOOLS_RESULTS_BOXES_H
#define TOOLS_RESULTS_BOXES_H

#include "tools/io/output.h"

typedef struct box {
    double left, top, right, bottom; /* in the input's pixels */
    double score;
    size_t class_index;
} box;

/* Set the members above `boxes`, and free that. */
typedef struct detections {
    double threshold;
    size_t label_count; /* 0: unknown */
    int width, height;  /* of the input */

    box *boxes; /* the best first */
    size_t count;
    bool omits_background; /* its class 0 is the first real one */
    const char *fault;     /* why outputs of a detector's shapes cannot be read, or NULL */
} detections;

/* False if the outputs have none of the usual shapes. */
bool boxes_find(const tenon_session *session, detections *found);

#endif
