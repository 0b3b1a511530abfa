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
    fuzz_seed_files(SOURCE_DIR "/tests/ethosu/fixtures/split.*.tflite");
}

/* Now and then the file grows by a byte that nothing reads, and so runs on other kernels. */
static size_t mutate(uint8_t *data, size_t bytes, size_t capacity, uint64_t *seed)
{
    if (bytes == capacity || random_next(seed) % 16)
        return fuzz_mutate_word(data, bytes, capacity, seed);
    data[bytes] = 0;
    return bytes + 1;
}

FUZZ_TARGET("tflite", fuzz_run_model, seeds, mutate, fuzz_finish_models)
