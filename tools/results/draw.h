/* --draw: a detector's boxes or a segmentation's mask, on the picture that the model was given. */
#ifndef TOOLS_RESULTS_DRAW_H
#define TOOLS_RESULTS_DRAW_H

#include "tools/cli/job.h"

/* Adds "boxes" or "mask" to the report. `labels` may be NULL. Prints why if it returns false. */
bool draw_result(const job *work, const json_t *labels, const char *path, json_t *report);
void print_drawn(const json_t *report);

#endif
