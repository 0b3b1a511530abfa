/* TensorFlow Lite files, those that Vela compiled among them. */
#include "tests/fuzz/fuzz.h"
#include "tests/tflite/cases.h"

static void seed_case(rig *r, const recorded_case *recorded, uint32_t index)
{
    (void)r, (void)index;
    fuzz_seed(recorded->model.data, recorded->model.bytes);
}

static void seeds(void)
{
    for_each_case(NULL, seed_case);
    for_each_program(NULL, seed_case);
    for_each_builtin(NULL, seed_case);
    fuzz_seed_files(SOURCE_DIR "/tests/ethosu/fixtures/split.*.tflite");
    fuzz_seed_files(SOURCE_DIR "/tests/ethosu/fixtures/tally.*.tflite");
    fuzz_seed_files(SOURCE_DIR "/tests/ethosu/fixtures/*-separate.tflite");
}

FUZZ_TARGET("tflite", fuzz_run_model, seeds, fuzz_mutate_flatbuffer, fuzz_finish_models)
