/* TensorFlow Lite files, those that Vela compiled among them. */
#include "tests/fuzz/fuzz.h"

#include <endian.h>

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

/* Offsets are multiples of 4, so another small word is likely to be a dimension, an index or an option. */
static bool is_parameter(const uint8_t *word)
{
    return word[0] % 4 && !word[1] && !word[2] && !word[3];
}

/* Changes one such word, or all that equal it, so that shapes still agree. */
static void change_parameter(uint8_t *data, size_t words, bool everywhere, uint64_t *seed)
{
    uint8_t *word = data, old[4];
    for (int tries = 0; tries < 64 && (!tries || !is_parameter(word)); tries++)
        word = data + random_next(seed) % words * 4;
    memcpy(old, word, sizeof old);
    uint32_t changed = htole32((uint32_t)fuzz_odd_number(seed));
    for (uint8_t *at = data; at < data + 4 * words; at += 4)
        if (everywhere ? memcmp(at, old, sizeof old) == 0 : at == word)
            memcpy(at, &changed, sizeof changed);
}

static size_t mutate(uint8_t *data, size_t bytes, size_t capacity, uint64_t *seed)
{
    int choice = random_between(seed, 0, 15);
    if (choice == 0 && bytes < capacity) { /* a byte that nothing reads, which chooses other kernels */
        data[bytes] = 0;
        return bytes + 1;
    }
    if (choice > 8 || bytes < 4)
        return fuzz_mutate_word(data, bytes, capacity, seed);
    change_parameter(data, bytes / 4, choice > 4, seed);
    return bytes;
}

FUZZ_TARGET("tflite", fuzz_run_model, seeds, mutate, fuzz_finish_models)
