/* The files of -o and --save. A function that returns false has printed why. */
#ifndef TOOLS_RESULTS_SAVE_H
#define TOOLS_RESULTS_SAVE_H

#include "tools/cli/job.h"

/* Where a result for one of several files goes, or `path` itself if `input_file` is NULL. To be freed. */
char *result_path(const char *path, const char *input_file);
/* That no two of the files would share such a path. */
bool check_result_names(const arguments *given, const word_list *files);
/* `input_file` is as above. */
bool save_outputs(const job *work, const char *input_file);

#endif
