/* A file's contents at one moment, in private memory. A mapping of the file would change, or fault, when the
 * file is overwritten. */
#ifndef TENON_CORE_SNAPSHOT_H
#define TENON_CORE_SNAPSHOT_H

#include <sys/stat.h>

#include "core/base/call.h"

#define MAX_FILE_BYTES (SIZE_MAX > UINT32_MAX ? 16ULL << 30 : 1ULL << 30)

typedef struct snapshot {
    const void *data; /* read-only; never NULL */
    size_t bytes;
    struct stat version;      /* of the file, when it held these bytes */
    bool may_be_partial;      /* it had just changed, and its writer was not seen to have finished */
    bool has_lasting_version; /* if that was asked: while the file has this version, it has these bytes */
} snapshot;

/* Fails with a message that says so if the file keeps changing while it is read. */
tenon_status snapshot_take(call *c, const char *path, bool judges_version, snapshot *taken);
void snapshot_free(const snapshot *taken);
/* Whether `now` describes the file that was read, unchanged. */
bool snapshot_is_current(const snapshot *taken, const struct stat *now);

/* Fails with errno's cause: "cannot VERB PATH: ...". */
tenon_status fail_on_file(call *c, const char *verb, const char *path);
tenon_status fail_as_changed(call *c, const char *path);

#endif
