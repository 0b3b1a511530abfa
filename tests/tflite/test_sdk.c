/* The SDK's quantisation arithmetic and FlatBuffers reader, on values worked out by hand from their rules. */
#include <tenon/sdk/flatbuffer.h>
#include <tenon/sdk/quant.h>

#include "tests/support/suite.h"

static bool is_multiplier(struct tenon_multiplier found, int32_t mantissa, int32_t shift)
{
    return found.mantissa == mantissa && found.shift == shift;
}

TEST(multipliers_are_normalised_and_saturate)
{
    CHECK(is_multiplier(tenon_multiplier_of(1), 1 << 30, 1));
    CHECK(is_multiplier(tenon_multiplier_of(0.1), 1717986918, -3));
    CHECK(is_multiplier(tenon_multiplier_of(-0.75), -1610612736, 0));
    CHECK(is_multiplier(tenon_multiplier_of(1 - 0x1p-40), 1 << 30, 1));
    CHECK(is_multiplier(tenon_multiplier_of(0x1p-32), 1 << 30, -31));
    CHECK(is_multiplier(tenon_multiplier_of(0x1p-33), 0, 0));
    CHECK(is_multiplier(tenon_multiplier_of(NAN), 0, 0));
    CHECK(is_multiplier(tenon_multiplier_of(INFINITY), INT32_MAX, 30));
    CHECK(is_multiplier(tenon_mean_multiplier(1, 1, 3), 715827882, 0));
}

TEST(rescaling_rounds_twice)
{
    CHECK(tenon_rescale(1, tenon_multiplier_of(0.25)) == 1); /* 0.5 rounds to 1, and so does its half */
    CHECK(tenon_rescale(-1, tenon_multiplier_of(0.5)) == 0);
    CHECK(tenon_rescale(-2, tenon_multiplier_of(0.25)) == -1);
    CHECK(tenon_rescale(1000, tenon_multiplier_of(2.5)) == 2500);
    CHECK(tenon_doubling_high_mul(INT32_MIN, INT32_MIN) == INT32_MAX);
    CHECK(tenon_rounding_shift(INT32_MIN, 31) == -1);
    CHECK(tenon_rescale_wide(1, tenon_multiplier_of(0.25)) == 0);
    CHECK(tenon_rescale_wide(INT64_C(1) << 33, tenon_multiplier_of(0.1 / 64)) == 26214 * 512);
}

TEST(rescaling_is_within_a_step_of_the_product)
{
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++) {
        double real = ldexp(random_float(&seed), random_between(&seed, -20, 4));
        int32_t value = random_between(&seed, -(1 << 24), 1 << 24);
        CHECK(fabs(tenon_rescale(value, tenon_multiplier_of(real)) - value * real) < 1);
    }
}

TEST(activation_ranges_stay_inside_the_type)
{
    const struct tenon_quant_range int8 = {-128, 127};
    struct tenon_quant_range range = tenon_activation_range(0, 6, 0.25F, -10, int8);
    CHECK(range.min == -10 && range.max == 14);
    range = tenon_activation_range(-INFINITY, 6, 1e-30F, 3, int8);
    CHECK(range.min == -128 && range.max == 127);
    CHECK(tenon_quantise(-2.5F, 1, 0, int8) == -3);
    CHECK(tenon_quantise(NAN, 1, 0, int8) == -128);
    CHECK(tenon_rounded_average(-3, 2) == -2);
}

/* A table with an int16 of -2, an absent field, and the string "ab". */
static const uint8_t sample[] = {
    18, 0, 0,  0, 'T', 'E', 'S', 'T',       /* root, identifier */
    10, 0, 10, 0, 4,   0,   0,   0,   6, 0, /* vtable */
    10, 0, 0,  0, 254, 255, 4,   0,   0, 0, /* table */
    2,  0, 0,  0, 'a', 'b',                 /* string */
};

TEST(fields_are_read_at_any_alignment)
{
    struct tenon_fb buffer = {sample, sizeof sample, false};
    CHECK(tenon_fb_has_identifier(sample, sizeof sample, "TEST") &&
          !tenon_fb_has_identifier(sample, 7, "TEST"));
    struct tenon_fb_table root = tenon_fb_root(&buffer);
    CHECK(tenon_fb_int(root, 0, 2, 0) == -2 && tenon_fb_uint(root, 0, 2, 0) == 65534);
    CHECK(tenon_fb_int(root, 1, 4, 7) == 7 && tenon_fb_int(root, 9, 4, 7) == 7);
    CHECK(tenon_fb_equals(tenon_fb_vector_of(root, 2, 1), "ab"));
    CHECK(!buffer.corrupt);
    CHECK(tenon_fb_uint_at(tenon_fb_vector_of(root, 2, 1), 2) == 0 && buffer.corrupt);
}

TEST(every_truncation_is_noticed)
{
    for (size_t size = 0; size < sizeof sample; size++) {
        struct tenon_fb buffer = {sample, size, false};
        CHECK(tenon_fb_vector_of(tenon_fb_root(&buffer), 2, 1).count == 0 && buffer.corrupt);
    }
}
