/* Failure bundles. A function that returns false has printed why. */
#ifndef TOOLS_IO_BUNDLE_H
#define TOOLS_IO_BUNDLE_H

#include "tools/codecs/codecs.h"
#include "tools/io/output.h"

/* What the dump plugin saved, in the format of doc/dump.md. `record` has been checked and owns the texts. */
typedef struct bundle {
    char *folder;
    json_t *record;
    const json_t *failure;
    const json_t *model;  /* NULL if the failure had none */
    const json_t *inputs; /* NULL if their shapes were not fixed yet */
    tenon_shape *shapes;  /* one for each of those */
    uint64_t seed;        /* if the record has one */
} bundle;

/* `path` is the folder, or the failure.json in it. Close the bundle whether or not these succeed. */
bool bundle_open(bundle *saved, const char *path);
/* `name` is for messages. */
bool bundle_parse(bundle *saved, const char *name, const char *text, size_t bytes);
void bundle_close(bundle *saved);

bool bundle_check_model(const bundle *saved, const char *path, const hash_codec *hash);
bool bundle_read_input(const bundle *saved, uint32_t index, const tenon_tensor *tensor, void *data);

#endif
