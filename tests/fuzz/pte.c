/* ExecuTorch programs, with each kind of delegate. */
#include "tests/fuzz/fuzz.h"

static void seeds(void)
{
    fuzz_seed_files(SOURCE_DIR "/tests/pte/fixtures/*.pte");
}

FUZZ_TARGET("pte", fuzz_run_model, seeds, fuzz_mutate_flatbuffer, fuzz_finish_models)
