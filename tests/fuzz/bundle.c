/* A bundle's record, through to the settings that a replay would take from it. Its inputs are .npy files. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/commands/replay.h"

/* Whatever the record says, no library or path gets through without --trust. */
static void choose_settings(const bundle *saved)
{
    const arguments untrusting = {0};
    const job local = {.given = &untrusting, .runtime = fuzz_runtime()};
    word_list overrides = {0}, differences = {0};
    replay_choose_backends(saved, &overrides);
    replay_choose_options(saved, &local, &overrides, &differences);
    replay_compare_versions(saved, local.runtime, &differences);
    for (uint32_t i = 0; i < overrides.count; i++) {
        const char *word = overrides.words[i];
        size_t key_length = strcspn(word, "=");
        EXPECT(!memmem(word, key_length, "library", 7));
        EXPECT(!memmem(word, key_length, "directory", 9) || !word[key_length + 1]);
    }
    free_words(&overrides);
    free_words(&differences);
}

static bool run(const uint8_t *data, size_t bytes)
{
    bundle saved = {0};
    output_start();
    bool read = bundle_parse(&saved, "input", (const char *)data, bytes);
    EXPECT(read || last_error());
    for (size_t i = 0; read && i < json_array_size(saved.inputs); i++)
        EXPECT(saved.shapes[i].rank <= TENON_MAX_RANK);
    if (read)
        choose_settings(&saved);
    bundle_close(&saved);
    output_finish();
    return read;
}

static void seeds(void)
{
    static const char foreign[] =
        "{\"format\":\"tenon-bundle\",\"version\":1,\"tenon\":\"9\",\"model\":{\"name\":\"m\"},"
        "\"failure\":{\"status\":\"io\",\"phase\":\"load\",\"plugin\":\"\",\"node_index\":-1,\"node\":\"\","
        "\"op\":\"\",\"message\":\"\"},\"plugins\":[{\"name\":\"cpu\",\"library\":\"x.so\",\"version\":\"2\"}"
        "],"
        "\"settings\":[{\"section\":\"plugin.cpu\",\"key\":\"library\",\"value\":\"x.so\",\"origin\":\"a\"},"
        "{\"section\":\"plugin.cpu\",\"key\":\"isa\",\"value\":\"portable\",\"origin\":\"a\"},"
        "{\"section\":\"model.m\",\"key\":\"backends\",\"value\":\"cpu\",\"origin\":\"a\"}]}";
    fuzz_seed_files(SOURCE_DIR "/tests/dump/version-*/failure.json");
    fuzz_seed(foreign, strlen(foreign));
}

FUZZ_TARGET("bundle", run, seeds, NULL, fuzz_finish_models)
