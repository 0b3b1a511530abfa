/* The inner iteration of the 8-bit GEMM on Arm. Instructions are ordered for in-order cores (A53, A55). */
#ifndef CPU_KERNELS_NEON_INT8_GEMM_H
#define CPU_KERNELS_NEON_INT8_GEMM_H

#include "../simd/simd.h"

#ifdef SIMD_I8MM
/* smmla keeps a 2x2 block of sums in a register. This converts rows to that layout, and also back. */
INLINE void exchange_halves(vi sums[][PANEL_VECTORS], const size_t height, const size_t vectors)
{
    UNROLL
    for (size_t i = 0; i < height / 2 * vectors; i++) {
        vi *upper = &sums[i / vectors * 2][i % vectors], *lower = &sums[i / vectors * 2 + 1][i % vectors];
        uint64x2_t a = (uint64x2_t)*upper, b = (uint64x2_t)*lower;
        *upper = (vi)vzip1q_u64(a, b);
        *lower = (vi)vzip2q_u64(a, b);
    }
}

INLINE void add_products(vi sums[][PANEL_VECTORS], const char *const *inputs, size_t at, const char *panel,
                         const size_t height, const size_t vectors)
{
    int8x16_t pairs[MAX_HEIGHT / 2], weights[2 * PANEL_VECTORS];
    UNROLL
    for (size_t r = 0; r < height; r += 2)
        pairs[r / 2] =
            vcombine_s8(vld1_s8((const int8_t *)inputs[r] + at), vld1_s8((const int8_t *)inputs[r + 1] + at));
    weights[0] = (int8x16_t)vi_load(panel);
    UNROLL
    for (size_t half = 0; half < 2 * vectors; half++) {
        if (half + 1 < 2 * vectors) {
            weights[half + 1] = (int8x16_t)vi_load(panel + (half + 1) * sizeof(vi));
            LOADED_BEFORE_USE(weights[half + 1], weights[half]);
        }
        UNROLL
        for (size_t r = 0; r < height; r += 2)
            sums[r + half % 2][half / 2] =
                (vi)vmmlaq_s32((vsigned)sums[r + half % 2][half / 2], pairs[r / 2], weights[half]);
    }
}
#else
#define exchange_halves(sums, height, vectors) (void)0

#ifdef SIMD_DOT
enum { WEIGHT_REGISTERS = PANEL_VECTORS };

/* Four operands in the first lane of a register. The intrinsic would have the other lanes cleared. */
typedef float operand_group;

INLINE operand_group load_group(const char *from)
{
    operand_group group;
    memcpy(&group, from, sizeof group);
    return group;
}

INLINE void load_weights(vi *weights, const char *panel, const size_t vectors)
{
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        weights[v] = vi_load(panel + v * sizeof(vi));
}

INLINE void add_row(vi *sums, operand_group group, const vi *weights, const size_t vectors)
{
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums[v]) : "w"(weights[v]), "w"(group));
}
#else
enum { WEIGHT_REGISTERS = PANEL_VECTORS / 2 };

/* Two operands, repeated. */
typedef vi operand_group;

INLINE operand_group load_group(const char *from)
{
    operand_group group;
    __asm__("ld1r {%0.8h}, %1" : "=w"(group) : "Q"(*(const char(*)[2])from));
    return group;
}

INLINE void load_weights(vi *weights, const char *panel, const size_t vectors)
{
    UNROLL
    for (size_t v = 0; v < vectors; v += 2)
        weights[v / 2] =
            v + 1 < vectors ? vi_load(panel + 8 * v) : dot_load_weights((const int8_t *)panel + 8 * v);
}

/* One asm block, so that the compiler cannot move an addition next to the multiply that it waits for. */
INLINE void add_row(vi *sums, operand_group group, const vi *weights, const size_t vectors)
{
    vi a, b, c, d;
    if (vectors == 4) {
        __asm__("smull %4.8h, %8.8b, %9.8b\n\tsmull2 %5.8h, %8.16b, %9.16b\n\t"
                "smull %6.8h, %8.8b, %10.8b\n\tsmull2 %7.8h, %8.16b, %10.16b\n\t"
                "sadalp %0.4s, %4.8h\n\tsadalp %1.4s, %5.8h\n\tsadalp %2.4s, %6.8h\n\tsadalp %3.4s, %7.8h"
                : "+w"(sums[0]), "+w"(sums[1]), "+w"(sums[2]), "+w"(sums[3]), "=&w"(a), "=&w"(b), "=&w"(c),
                  "=w"(d)
                : "w"(group), "w"(weights[0]), "w"(weights[1]));
        return;
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        int8x16_t pair = (int8x16_t)weights[v / 2];
        sums[v] = v % 2 ? (vi)vpadalq_s16((vsigned)sums[v], vmull_high_s8((int8x16_t)group, pair))
                        : dot_add(sums[v], group, weights[v / 2]);
    }
}
#endif

INLINE void add_products(vi sums[][PANEL_VECTORS], const char *const *inputs, size_t at, const char *panel,
                         const size_t height, const size_t vectors)
{
    operand_group groups[MAX_HEIGHT];
    vi weights[WEIGHT_REGISTERS];
    load_weights(weights, panel, vectors);
    groups[0] = load_group(inputs[0] + at);
    UNROLL
    for (size_t r = 0; r < height; r++) {
        if (r + 1 < height) {
            groups[r + 1] = load_group(inputs[r + 1] + at);
            LOADED_BEFORE_USE(groups[r + 1], groups[r]);
        }
        add_row(sums[r], groups[r], weights, vectors);
    }
}
#endif

#endif
