/* The parts of tenon replay. A function that returns false has printed why. */
#ifndef TOOLS_REPLAY_H
#define TOOLS_REPLAY_H

#include "tools/cli/job.h"

/* replay_bundle.c */

/* What the dump plugin saved, in the format of doc/dump.md. `record` has been checked and owns the texts. */
typedef struct bundle {
    char *folder;
    json_t *record;
    const json_t *failure;
    const json_t *model;  /* NULL if the failure had none */
    const json_t *inputs; /* NULL if their shapes were not fixed yet */
    tenon_shape *shapes;  /* one for each of those */
} bundle;

/* `path` is the folder, or the failure.json in it. Close the bundle whether or not these succeed. */
bool bundle_open(bundle *saved, const char *path);
/* `name` is for messages. */
bool bundle_parse(bundle *saved, const char *name, const char *text, size_t bytes);
void bundle_close(bundle *saved);

bool bundle_check_model(const bundle *saved, const char *path);
bool bundle_read_input(const bundle *saved, uint32_t index, const tenon_tensor *tensor, void *data);

/* replay_settings.c. Overrides are gathered in a list of texts. */

/* The runtime's own keys, which decide what is loaded; and the keys that keep `dump` quiet. */
void replay_choose_backends(const bundle *saved, json_t *overrides);
/* The plugins' keys, judged by what `local` has loaded. Adds to `differences` what it does not take. */
void replay_choose_options(const bundle *saved, const job *local, json_t *overrides, json_t *differences);
void replay_compare_versions(const bundle *saved, const tenon_runtime *runtime, json_t *differences);

#endif
