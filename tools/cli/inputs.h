/* Matches the command line's files and shapes to a model's inputs. */
#ifndef TOOLS_INPUTS_H
#define TOOLS_INPUTS_H

#include "tools/cli/job.h"

/* A free dimension that --shape names. It starts at its largest size. */
typedef struct dimension {
    const char *name;
    int32_t least, most;
} dimension;

/* The input that a word NAME=VALUE names, by its own name or else its tensor's, or -1. */
int64_t inputs_named(const tenon_graph *graph, const char *word, const char **value);
bool inputs_is_zeroed(const job *work, uint32_t index);

/* Reads the files' headers, and sets work->shapes as far as files, --shape and named dimensions fix them. */
int inputs_open(job *work, bool may_be_absent);
/* Fixes the other dimensions as a new session has them. */
void inputs_take_first_shapes(job *work);
/* The first input that still has a free dimension, or NULL. */
const tenon_port *inputs_unresolved(const job *work);
bool inputs_have_files(const job *work);
/* Changes work->shapes. */
void inputs_set_dimension(job *work, const char *name, int32_t size);
/* Gives the session work->shapes. */
int inputs_apply_shapes(const job *work);
/* An input's tensor, with its shape from work->shapes. */
tenon_tensor inputs_tensor(const job *work, uint32_t index);
/* Fills the inputs that have no file. */
void inputs_seed(const job *work);
/* Fills them all. The files can be read only once. */
int inputs_fill(const job *work);
void inputs_close(job *work);

#endif
