#include "tests/fuzz/fuzz.h"

#include <endian.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TARGETS = 16 };

static const fuzz_target *targets[MAX_TARGETS];
static size_t target_count;

void fuzz_register(const fuzz_target *target)
{
    EXPECT(target_count < MAX_TARGETS);
    targets[target_count++] = target;
}

const fuzz_target *fuzz_target_at(size_t index)
{
    return index < target_count ? targets[index] : NULL;
}

_Noreturn void fuzz_abort(const char *file, unsigned line, const char *text)
{
    printf("%s:%u: finding: %s\n", file, line, text);
    fflush(stdout);
    abort();
}

void fuzz_expect_refusal(const tenon_failure *why)
{
    EXPECT(why->status != TENON_OK && why->message[0]);
    if (why->status == TENON_ERROR_PLUGIN || why->status == TENON_ERROR_LEAK)
        fuzz_abort(__FILE__, __LINE__, why->message);
    const char *const texts[] = {why->op, why->node, why->operands, why->message};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        for (const unsigned char *at = (const unsigned char *)texts[i]; *at; at++)
            EXPECT(*at >= ' ' && *at != 0x7f);
}

size_t fuzz_each_file(const char *pattern, void (*visit)(const void *data, size_t bytes))
{
    static uint8_t contents[FUZZ_MAX_BYTES + 1];
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rbe");
        EXPECT(file);
        size_t bytes = fread(contents, 1, sizeof contents, file);
        EXPECT(fclose(file) == 0 && bytes <= FUZZ_MAX_BYTES);
        visit(contents, bytes);
    }
    globfree(&found);
    return count;
}

void fuzz_seed_files(const char *pattern)
{
    EXPECT(fuzz_each_file(pattern, fuzz_seed) > 0);
}

int64_t fuzz_odd_number(uint64_t *seed)
{
    /* As floats: infinities, NaN, the largest, the smallest normal, 1 and -1. */
    static const uint32_t floats[] = {0x7f800000, 0xff800000, 0x7fc00000, 0x7f7fffff,
                                      0x00800000, 0x3f800000, 0xbf800000};
    static const int powers[] = {7, 8, 15, 16, 30, 31, 31, 32, 62, 63};
    int kind = random_between(seed, 0, 9);
    if (kind < 6)
        return random_between(seed, -2, 9);
    if (kind == 6)
        return floats[random_next(seed) % (sizeof floats / sizeof *floats)];
    uint64_t number = UINT64_C(1) << powers[random_next(seed) % (sizeof powers / sizeof *powers)];
    number -= random_next(seed) % 2;
    return (int64_t)(kind == 7 ? -number : number);
}

size_t fuzz_mutate_word(uint8_t *data, size_t bytes, size_t capacity, uint64_t *seed)
{
    (void)capacity;
    size_t width = random_next(seed) % 4 ? 4 : (size_t)1 << random_between(seed, 0, 3);
    while (width > bytes)
        width /= 2;
    if (!width)
        return bytes;
    uint8_t *word = data + random_next(seed) % (bytes / width) * width;
    switch (random_between(seed, 0, 5)) {
    case 0: memmove(word, data + random_next(seed) % (bytes / width) * width, width); break;
    case 1: word[0] += random_next(seed) % 2 ? 1 : -1; break;
    case 2: word[random_next(seed) % width] ^= 1 << random_between(seed, 0, 7); break;
    default: {
        uint64_t number = (uint64_t)fuzz_odd_number(seed);
        for (size_t i = 0; i < width; i++)
            word[i] = (uint8_t)(number >> 8 * i);
    }
    }
    return bytes;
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

size_t fuzz_mutate_flatbuffer(uint8_t *data, size_t bytes, size_t capacity, uint64_t *seed)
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
