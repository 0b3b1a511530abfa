/* The operator reference, in Markdown: the operator set, and what the loaded plugins read and run. */
#ifndef TOOLS_OPERATORS_H
#define TOOLS_OPERATORS_H

#include "tools/io/output.h"

void print_operator_reference(const tenon_runtime *runtime);

#endif
