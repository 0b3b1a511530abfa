/* --stream: a sound through a model, a window at a time. */
#ifndef TOOLS_RESULTS_STREAM_H
#define TOOLS_RESULTS_STREAM_H

#include "tools/cli/job.h"

/* For a job whose other inputs are filled. `lists` has the candidates for labels. */
int stream_sound(job *work, const json_t *lists, json_t *report);
void print_stream(const json_t *report);

#endif
