/* The bytes that a model is read from, and that its constants may borrow: snapshots of its files, or else the
 * application's data until the load returns. */
#ifndef TENON_CORE_SOURCE_H
#define TENON_CORE_SOURCE_H

#include "core/graph/constant.h"
#include "core/model/snapshot.h"

typedef struct source_file {
    const char *path;
    snapshot contents;
    tenon_digest digest; /* with a cache on disk */
} source_file;

/* Something that an importer or a pass has asked, and that the cache on disk must ask again. */
typedef struct ingredient {
    const char *question; /* one of the letters below, and then a name */
    tenon_digest answer;
} ingredient;

enum {
    ASK_FOR_FILE = 'f',   /* the answer is its digest, or zeros if it is missing */
    ASK_FOR_CUSTOM = 'c', /* the first byte says whether a backend claims that operator */
};

/* Starts zeroed. */
typedef struct model_source {
    arena memory;
    const char *path; /* of the model's own file, or NULL */
    source_file *files;
    uint32_t file_count;
    extent *extents; /* of the files, by address; NULL until the import has ended */
    size_t extent_count;
    const void *given;
    size_t given_bytes;
    bool is_open;

    /* With a cache on disk. */
    plugin_host *cache;  /* whose store keeps it, or NULL */
    tenon_digest digest; /* of the model's own file, or of the application's data */
    ingredient *ingredients;
    uint32_t ingredient_count;
    bool has_unlisted_ingredient;
    tenon_block kept; /* the entry that takes the place of all the above, unless its `data` is NULL */
} model_source;

/* source.c */
/* Reads the file at opened->path into `opened`, or else takes the application's bytes that it has. */
tenon_status source_open(call *c, model_source *source, tenon_source *opened);
/* Reads a file inside the model's folder. */
tenon_status source_read_beside(call *c, model_source *source, const char *relative_path, const void **data,
                                size_t *bytes);
/* Gives a file's digest without reading it, if the cache has one for its present version. */
bool source_recall_digest(call *c, const model_source *source, const char *path, tenon_digest *digest);
/* The same for a file inside the model's folder, which is read if need be. A missing one leaves *digest
 * alone.
 */
tenon_status source_digest_beside(call *c, model_source *source, const char *relative_path,
                                  tenon_digest *digest);
/* A NULL answer is one that cannot be kept, and so neither can the model. */
void source_list_ingredient(model_source *source, char kind, const char *name, const tenon_digest *answer);
/* Follows an import, and passes its status on unless a file has changed meanwhile. */
tenon_status source_check_versions(call *c, const model_source *source, tenon_status imported);
uint64_t source_bytes(const model_source *source); /* of its files */
/* Whether a constant can borrow these bytes. */
bool source_lends(const model_source *source, const void *data, size_t bytes);
/* Gives back the pages of a part of a constant, if it lies in a file that the core has read. */
void source_discard_part(const model_source *source, const tenon_tensor *constant, size_t offset,
                         size_t bytes);
/* For a model that compiles after its load: copies what its graphs still borrow from the application. */
tenon_status source_keep(call *c, model_source *source, graph *const *graphs, uint32_t graph_count);
/* Frees the source, and the constants of these graphs that still borrow from it. */
void source_release(model_source *source, graph *const *graphs, uint32_t graph_count);

/* extents.c */
/* After the import: finds the parts of the files that the graphs' constants use, and discards the rest. */
tenon_status extents_create(call *c, model_source *source, graph *const *graphs, uint32_t graph_count);
extent *extent_holding(const model_source *source, const void *data, size_t bytes);

/* sniff.c: what a failed download left in their place, to follow "it is"; or NULL. */
const char *sniff_non_model(const void *data, size_t bytes);
const char *sniff_non_weights(const void *data, size_t bytes);

#endif
