/* A model: its graph, its weight cache, and a plan for each set of input shapes in use. */
#ifndef TENON_CORE_MODEL_H
#define TENON_CORE_MODEL_H

#include "core/allocator.h"
#include "core/graph.h"
#include "core/notes.h"
#include "core/snapshot.h"

typedef struct source_file {
    const char *path;
    snapshot contents;
} source_file;

struct tenon_model {
    atomic_uint references;
    tenon_runtime *runtime;
    list link; /* in the runtime's loaded_models */
    pool memory;
    const char *path;  /* NULL if it came from memory */
    const char *name;  /* in the configuration, or NULL */
    tenon_mark *marks; /* for each hook that makes them; NULL until the source is read */
    uint32_t flags;
    plugin **backends; /* in order of preference; some may not have loaded */
    uint32_t backend_count;
    fallback_policy fallback;

    /* What constants may borrow their bytes from: files, or else the caller's data until the load returns. */
    source_file *files;
    uint32_t file_count;
    extent *extents; /* of the files, by address; NULL until the import has ended */
    size_t extent_count;
    const void *given;
    size_t given_bytes;
    uint64_t source_total; /* bytes; stays when they are released */

    graph *graph; /* with fixed shapes, that of its one plan */
    bool has_free_dims;
    notes notes;

    pthread_mutex_t lock; /* held while plans come and go; guards the rest, and the constants' blobs */
    list plans;           /* the most recently used last */
    void *weights;        /* a tsearch() tree */
    atomic_size_t weight_bytes;
    uint64_t last_constant_id;
    tenon_shape *default_shapes; /* for each input */
};

/* model.c */
void model_drop(call *c, tenon_model *model);

/* source.c */
/* Reads the file or takes the caller's bytes, and runs the importer that knows them into a new
 * c->model->graph. */
tenon_status source_import(call *c, const void *data, size_t bytes);
/* Whether a constant can borrow these bytes. */
bool source_lends(const tenon_model *model, const void *data, size_t bytes);
/* For a model that compiles after its load: copies what is still borrowed from the caller. */
tenon_status source_keep(call *c);
/* Frees the source, and the constants that still borrow from it. */
void source_release(tenon_model *model);
tenon_status host_map_file(tenon_call *public, const char *relative_path, const void **data, size_t *bytes);

/* extents.c */
/* After the import: finds the parts of c->model's files that constants use, and discards the rest. */
tenon_status extents_create(call *c);
extent *extent_holding(const tenon_model *model, const void *data, size_t bytes);

/* impostor.c: what the bytes are instead, to follow "it is", or NULL. */
const char *impostor_of_model(const void *data, size_t bytes);
const char *impostor_of_weights(const void *data, size_t bytes);

/* passes.c */
tenon_status passes_run(call *c, tenon_stage stage);

#endif
