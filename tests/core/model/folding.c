/* The evaluator's quick ways give the reference kernels' bits. */
#include <math.h>

#include "tests/core/toy.h"

enum { ROWS = 3, COLUMNS = 1200, CASES = 6 };

static void fold_quantisations(const tenon_cursor *at, void *results)
{
    static float x[ROWS * COLUMNS], scales[COLUMNS];
    static int32_t zeros[COLUMNS];
    uint64_t seed = 7;
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        x[i] = (float)random_between(&seed, -1200, 1200) / 8; /* many are ties, and many are clamped */
    memcpy(x, (float[]){NAN, INFINITY, -INFINITY, -0.0F, 3e38F}, 5 * sizeof *x);
    for (int i = 0; i < CASES; i++) {
        static const uint32_t counts[] = {1, ROWS, COLUMNS};
        tenon_type type = i % 2 ? TENON_TYPE_INT8 : TENON_TYPE_UINT8;
        for (size_t j = 0; j < COLUMNS; j++) {
            scales[j] = j % 2 ? 0.7F : 0.5F;
            zeros[j] = random_between(&seed, 0, 255) - (i % 2 ? 128 : 0);
        }
        tenon_quant quant = {counts[i / 2], i / 2 == 2, scales, zeros};
        const tenon_tensor *weights =
            tenon_copy_constant(at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(ROWS, COLUMNS), NULL, x);
        const tenon_tensor *y = tenon_emit_into(at, tenon_new_tensor(at->call, NULL, type, &quant),
                                                TENON_OP_QUANTIZE, TENON_INPUTS(weights),
                                                TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN)));
        REQUIRE(y && at->call->host->fold(at->call, y));
        memcpy((char *)results + (size_t)i * y->bytes, y->data, y->bytes);
    }
    build_chain(at, NULL);
}

TEST(weights_are_quantised_alike_with_and_without_tuned_kernels)
{
    static char results[2][CASES * ROWS * COLUMNS];
    for (int i = 0; i < 2; i++) {
        rig r;
        rig_open(&r, (rig_options){.plugins = "cpu",
                                   .overrides = RIG_SET(i ? "cpu.isa=auto" : "cpu.isa=reference")});
        tenon_model_release(rig_load(&r, fold_quantisations, results[i]), NULL);
        rig_close(&r);
    }
    CHECK(memcmp(results[0], results[1], sizeof results[0]) == 0);
}
