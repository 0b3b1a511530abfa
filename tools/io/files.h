/* Kinds of file, folders of them, and files to write. A function that fails has printed why. */
#ifndef TOOLS_IO_FILES_H
#define TOOLS_IO_FILES_H

#include "tools/codecs/codecs.h"
#include "tools/io/output.h"

typedef enum file_kind { KIND_OTHER, KIND_ARRAY, KIND_ARCHIVE, KIND_PICTURE, KIND_SOUND } file_kind;

/* By the first bytes. The file is left at its start; only an array may come through a pipe. */
bool kind_of_file(FILE *file, const char *path, file_kind *kind);
file_kind kind_of_name(const char *path);
bool is_folder(const char *path);
bool is_regular(const char *path);
bool is_same_file(const char *a, const char *b);
/* Adds the paths of the files of known kinds, by name, and counts the other files. */
bool list_folder(const char *folder, word_list *paths, uint32_t *others);

/* By the extension. False, without a message, if it is none that can be written. */
bool format_of_name(const char *path, file_format *format);
/* Makes the folders on the way. */
FILE *create_file(const char *path);
/* Closes it, and removes it if it is not whole. `fault` is NULL unless writing has failed already. */
bool finish_file(FILE *file, const char *path, const char *fault);
/* Errors are ignored here, and reported when a file cannot be written. */
void make_folders_for(const char *path);

#endif
