/* Matches the command line's files and shapes to a model's inputs. */
#ifndef TOOLS_INPUTS_H
#define TOOLS_INPUTS_H

#include "tools/cli/job.h"

/* Reads the files' headers, and sets work->shapes as far as files, --shape and named dimensions fix them. */
int inputs_open(job *work, bool may_be_absent);
/* The first input that still has a free dimension, or NULL. */
const tenon_port *inputs_unresolved(const job *work);
int inputs_fill(job *work);
void inputs_close(job *work);

#endif
