/* Loads of one model through a cache of its own, each in a new runtime. */
#ifndef TESTS_CACHE_SCENE_H
#define TESTS_CACHE_SCENE_H

#include <glob.h>
#include <limits.h>

#include "tests/sweep/scenarios.h"

typedef struct scene {
    rig rig;
    char folder[PATH_MAX];
    const char *plugins;
    tenon_model_options options;
    tenon_session *session; /* between scene_start() and scene_stop() */
} scene;

typedef enum origin { NOT_CACHED, ADDED, FOUND } origin;

/* The folder does not exist yet. */
void scene_init(scene *s, const char *model_path);
/* Loads and runs the model. `settings` may be NULL. */
origin scene_start(scene *s, const char *const *settings);
void scene_stop(scene *s);
/* Those two. It checks that the outputs are exactly those of a run without the cache. */
origin scene_run(scene *s, const char *const *settings);
bool scene_has_note(const scene *s, const char *text);
/* Whether the hook has heard something with this text, and only warnings. */
bool scene_warned(const scene *s, const char *text);

/* The files that fit the pattern, for globfree(). ENTRIES leaves out the stamps. */
glob_t scene_files(const scene *s, const char *pattern);
#define ENTRIES "*[0-9a-f]"
uint64_t scene_bytes(const scene *s);
/* How many of the folder's files this process has mapped. */
unsigned scene_mappings(const scene *s);

/* Writes over a byte of a file, and puts its mode and its time of modification back. */
void flip_byte(const char *path, size_t offset);

#endif
