/* A model that fails when it is told to, and ways to look at what the failure leaves. Paths are relative to
 * the temporary folder in which tenon() runs. */
#ifndef TESTS_DUMP_SCENE_H
#define TESTS_DUMP_SCENE_H

#include "tests/onnx/writer.h"
#include "tests/tools/shell.h"

enum { OUT_OF_RANGE = 77 };

/* Looks its int64 input up in a table of four, in node 0, and negates the result. */
message lookup_model(const char *dims, const char *node_name);
void save_model(const char *path, const char *dims);

/* With the onnx, cpu and dump plugins. */
#define OPEN(r, ...) open_with(r, RIG_SET(__VA_ARGS__))
void open_with(rig *r, const char *const *overrides);
/* `length` is that of the input. */
tenon_session *start(rig *r, tenon_model_options source, int32_t length);
#define FROM(file) ((tenon_model_options){.path = (file)})
/* Checks that the caller gets the original error. */
void fail_run(rig *r, tenon_session *session);
/* All of that, for a model of two elements in "lookup.onnx", and closes the rig. */
void fail_once(rig *r);

/* The names in a folder, in order, each followed by a space. These two are valid until the next call. */
const char *listing(const char *folder);
const json_t *record_of(const char *bundle);

#endif
