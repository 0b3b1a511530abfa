/* The names of classes. Labels are a JSON array of texts, and `lists` is an array of those. */
#ifndef TOOLS_RESULTS_LABELS_H
#define TOOLS_RESULTS_LABELS_H

#include "tools/io/output.h"

/* One label a line. NULL after printing why. */
json_t *labels_read(const char *path);
/* Appends each list that the model's metadata or its file holds. */
void labels_of_model(const tenon_model *model, const char *path, json_t *lists);
/* "" if there is none. `labels` may be NULL. */
const char *label_of(const json_t *labels, size_t index);

/* How many rows of one score for each class the tensor has: its batch, 1, or 0 if it is something else. */
size_t rows_of_scores(const tenon_tensor *tensor, size_t classes);
/* Adds "top", if one of the lists has a label for each score. */
bool add_top(json_t *summary, const tenon_tensor *tensor, const void *data, const json_t *lists);

#endif
