/* libFuzzer's entry points, for the target that TENON_FUZZ_TARGET names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t capacity);

static const fuzz_target *target;

TENON_EXPORT int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *wanted = getenv("TENON_FUZZ_TARGET");
    for (size_t i = 0; wanted && (target = fuzz_target_at(i)); i++)
        if (strcmp(target->name, wanted) == 0)
            return target->finish ? atexit(target->finish) : 0;
    fputs("Set TENON_FUZZ_TARGET to one of:", stderr);
    for (size_t i = 0; fuzz_target_at(i); i++)
        fprintf(stderr, " %s", fuzz_target_at(i)->name);
    fputs("\n", stderr);
    exit(2);
}

TENON_EXPORT int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    target->run(data, bytes);
    return 0;
}

TENON_EXPORT size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned number)
{
    uint64_t seed = number;
    if (target->mutate && random_next(&seed) % 4)
        return target->mutate(data, bytes, capacity, &seed);
    return LLVMFuzzerMutate(data, bytes, capacity);
}

/* Seeds are made by the suite. */
void fuzz_seed(const void *data, size_t bytes)
{
    (void)data, (void)bytes;
    abort();
}
