/* Operands of the instructions that sum four byte products in each lane. */
#ifndef CPU_SIMD_DOT_OF_BYTES_H
#define CPU_SIMD_DOT_OF_BYTES_H

#ifdef SIMD_NEON
typedef int8_t dot_operand;
#define DOT_SIGNED true
#else
typedef uint8_t dot_operand;
#define DOT_SIGNED false
#endif
#ifndef DOT_DEPTH
#define DOT_DEPTH 4
#endif
#define DOT_STAGE (4 * LANES)

INLINE void dot_stage(dot_operand *to, const uint8_t *from, uint8_t xor_mask)
{
    vf_store(to, (vf)(vi_load(from) ^ xor_mask * 0x01010101u));
}

#if DOT_DEPTH >= 4
INLINE vi dot_load_weights(const int8_t *from)
{
    return vi_load(from);
}

INLINE vi dot_splat(const void *from)
{
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return vi_splat(four);
}
#endif

#endif
