/* The arrays of a .npz file. A function that fails has printed why. */
#ifndef TOOLS_IO_ARCHIVE_H
#define TOOLS_IO_ARCHIVE_H

#include "tools/io/npy.h"

/* The members' names in order, without ".npy". */
bool archive_list(const char *path, word_list *names);
/* Opens a member and reads its header. `title` names it in messages. */
FILE *archive_open_array(const char *path, uint32_t index, const char *title, npy_header *header);
/* After the data, for the checksum. */
bool archive_check_end(FILE *member, const char *title);

#endif
