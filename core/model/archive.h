/* A network as the bytes of an entry in the cache on disk. Only the same build of the core reads them again,
 * so structs are stored as they are, each followed by what it points to. The large constants come last, and
 * are borrowed from the mapped entry. */
#ifndef TENON_CORE_ARCHIVE_H
#define TENON_CORE_ARCHIVE_H

#include "core/model/network.h"

/* One that is written starts zeroed but for its call, which takes only a lack of memory. */
typedef struct archive {
    call *call;
    arena memory;
    arena *lasting; /* for what is read; NULL while writing */
    char *data;
    size_t used;
    size_t capacity;
    tenon_piece *pieces; /* the first is `data`, and the others are constants */
    uint32_t piece_count;
    uint64_t constant_bytes;
    const char *constants; /* while reading */
} archive;

/* Writing is these four, in this order. The second and third may repeat, in any order. The last gives false
 * if memory has run out. */
void archive_begin(archive *a);
void archive_add_declaration(archive *a, const tenon_declaration *declaration);
void archive_add_report(archive *a, const tenon_failure *report);
bool archive_add_network(archive *a, network *net);
void archive_free(archive *a);

/* Gives a network without graphs those of its source's `kept` entry. Unless `options` is NULL, the
 * application hears the declarations and reports again. */
tenon_status archive_read(call *c, network *net, const tenon_model_options *options);

#endif
