/* The cache plugin keeps each entry as a file, named by the hash of its key:
 *
 *   NAME          the entry's bytes, and then a trailer with their checksum. It is never written again
 *   NAME.ok       which version of a large entry has been checked. Its time is that of the last use
 *   NAME.RANDOM   the entry while it is written, locked by its writer
 */
#ifndef CACHE_CACHE_H
#define CACHE_CACHE_H

#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <tenon/plugin.h>

/* Other programs name files by their hashes too, and theirs must not be evicted. */
#define NAME_PREFIX "tenon-"

enum {
    PREFIX_LENGTH = sizeof NAME_PREFIX - 1,
    NAME_LENGTH = PREFIX_LENGTH + 2 * sizeof(tenon_digest),
    SUFFIX_LENGTH = 1 + 16, /* of a file that is being written */
    NAME_CAPACITY = NAME_LENGTH + SUFFIX_LENGTH + 1,
    LARGE_BYTES = 256 << 10, /* a smaller file is checked at each use */
};
#define STAMP_SUFFIX ".ok"

typedef enum verify_policy { VERIFY_CHANGED, VERIFY_BOOT, VERIFY_ALWAYS } verify_policy;

typedef struct cache {
    char path[2 * PATH_MAX]; /* absolute */
    uint64_t max_bytes;
    verify_policy verify;
    char boot[40];         /* the kernel's id for this one, with VERIFY_BOOT */
    atomic_int last_cause; /* of a warning, until an entry is kept again */
} cache;

/* Causes of failure, besides the values of errno. */
enum { CAUSE_FOREIGN = -1, CAUSE_DAMAGED = -2, CAUSE_TOO_LARGE = -3, CAUSE_FILE_LIMIT = -4 };

typedef struct entry_name {
    tenon_digest digest;
    char text[NAME_CAPACITY];
} entry_name;

/* Each function here that returns an int gives 0 or a cause. */

/* folder.c */
/* Refuses a folder that another user could fill. */
int folder_open(const cache *self, bool creates, int *folder);
/* Whether no other user but root can have written it. */
bool is_own(const struct stat *file);
/* Opens a file there, without following a link or waiting for a FIFO. Gives -1 and errno. */
int folder_open_file(int folder, const char *name, int flags, mode_t mode);
/* Removes what dead writers have left, and then the entries that were used longest ago, until the rest fit.
 */
void folder_trim(const cache *self, int folder);
void stamp_name(char stamp[NAME_CAPACITY], const char *entry);

/* entry.c */
int entry_find(const cache *self, int folder, const entry_name *name, int *fd, size_t *bytes);
int entry_keep(const cache *self, int folder, const entry_name *name, const tenon_piece *pieces,
               uint32_t count);

#endif
