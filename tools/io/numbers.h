/* Values on the command line, as in "16000" or "0.667,1,0.8". */
#ifndef TOOLS_IO_NUMBERS_H
#define TOOLS_IO_NUMBERS_H

#include "tools/io/output.h"

/* 0 if the text is something else. */
size_t numbers_count(const char *text);
/* These two print why they fail. The first fixes the input's free dimensions. */
bool numbers_fit(const char *text, const tenon_port *port, tenon_shape *shape);
bool numbers_read(const char *text, const tenon_port *port, void *data);

#endif
