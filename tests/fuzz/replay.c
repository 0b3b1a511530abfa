/* The fuzz targets without libFuzzer. With TENON_FUZZ_CORPUS set, their seeds are also saved there. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

enum { MUTANTS_OF_A_TARGET = 1500, MAX_CHANGES = 3 };

static const fuzz_target *target;
static void (*take_seed)(const void *data, size_t bytes);
static uint32_t seed_count, accepted_count, mutants_of_a_seed;
static uint64_t chance;

void fuzz_seed(const void *data, size_t bytes)
{
    REQUIRE(bytes <= FUZZ_MAX_BYTES);
    take_seed(data, bytes);
    seed_count++;
}

static void visit_seeds(void (*visit)(const void *data, size_t bytes))
{
    take_seed = visit;
    seed_count = accepted_count = 0;
    target->seeds();
}

/* On a copy of just that size, for the sanitizers, and without the complaints that some parsers print. */
static void run(const void *data, size_t bytes)
{
    uint8_t *copy = malloc(bytes ? bytes : 1);
    FILE *messages = stderr, *nowhere = fopen("/dev/null", "we");
    EXPECT(copy && nowhere);
    memcpy(copy, data, bytes);
    stderr = nowhere;
    accepted_count += target->run(copy, bytes);
    stderr = messages;
    fclose(nowhere);
    free(copy);
}

static void finish(void)
{
    if (target->finish)
        target->finish();
}

static void save_and_run(const void *data, size_t bytes)
{
    const char *corpus = getenv("TENON_FUZZ_CORPUS");
    if (corpus) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", corpus, target->name);
        mkdir(path, 0777);
        snprintf(path, sizeof path, "%s/%s/seed-%u", corpus, target->name, seed_count);
        FILE *file = fopen(path, "wbe");
        REQUIRE(file);
        CHECK(fwrite(data, 1, bytes, file) == bytes);
        CHECK(fclose(file) == 0);
    }
    run(data, bytes);
}

static size_t mutate_bytes(uint8_t *data, size_t bytes)
{
    size_t at = random_next(&chance) % bytes, from = random_next(&chance) % bytes;
    switch (random_between(&chance, 0, 7)) {
    case 0: return at;
    case 1: memmove(data + at, data + at + 1, bytes - at - 1); return bytes - 1;
    case 2:
    case 3: data[at] = data[from]; break;
    case 4: data[at] = (uint8_t)random_next(&chance); break;
    default: data[at] ^= 1 << random_between(&chance, 0, 7);
    }
    return bytes;
}

static void run_mutants(const void *data, size_t seed_bytes)
{
    static uint8_t mutant[FUZZ_MAX_BYTES];
    for (uint32_t i = 0; i < mutants_of_a_seed; i++) {
        size_t bytes = seed_bytes;
        memcpy(mutant, data, bytes);
        for (int left = random_between(&chance, 1, MAX_CHANGES); left && bytes; left--)
            bytes = target->mutate && i % 2 ? target->mutate(mutant, bytes, sizeof mutant, &chance)
                                            : mutate_bytes(mutant, bytes);
        run(mutant, bytes);
    }
}

static void only_count(const void *data, size_t bytes)
{
    (void)data, (void)bytes;
}

/* Mutants of seeds that are refused would reach little. */
TEST(most_seeds_are_accepted)
{
    for (size_t i = 0; (target = fuzz_target_at(i)); i++) {
        visit_seeds(save_and_run);
        finish();
        printf("\n    %s: %u of %u", target->name, accepted_count, seed_count);
        CHECK(2 * accepted_count > seed_count);
    }
}

TEST(mutants_are_accepted_or_refused_cleanly)
{
    for (size_t i = 0; (target = fuzz_target_at(i)); i++) {
        visit_seeds(only_count);
        REQUIRE(seed_count);
        mutants_of_a_seed = 2 + MUTANTS_OF_A_TARGET / seed_count;
        chance = 1;
        visit_seeds(run_mutants);
        finish();
        printf("\n    %s: %u of %u", target->name, accepted_count, seed_count * mutants_of_a_seed);
        CHECK(accepted_count > 0 && accepted_count < seed_count * mutants_of_a_seed);
    }
}

/* A crash, a sanitizer's report and a failed EXPECT end the program; so does the alarm, for a hang. */
TEST(findings_stay_fixed)
{
    for (size_t i = 0; (target = fuzz_target_at(i)); i++) {
        char pattern[4096];
        snprintf(pattern, sizeof pattern, SOURCE_DIR "/tests/fuzz/findings/%s/*", target->name);
        alarm(300);
        printf("\n    %s: %zu", target->name, fuzz_each_file(pattern, run));
        alarm(0);
        finish();
    }
}
