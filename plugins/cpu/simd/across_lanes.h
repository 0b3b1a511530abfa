/* Reductions across lanes, from an instruction set's FOLD_LANES. */
#ifndef CPU_SIMD_ACROSS_LANES_H
#define CPU_SIMD_ACROSS_LANES_H

#define FOLD_ADD(a, b) ((a) + (b))

INLINE float vf_sum(vf value)
{
    FOLD_LANES(vf, value, FOLD_ADD);
    return value[0];
}

INLINE float vf_largest(vf value)
{
    FOLD_LANES(vf, value, vf_max);
    return value[0];
}

INLINE int32_t vi_sum(vi value)
{
    FOLD_LANES(vi, value, FOLD_ADD);
    return (int32_t)value[0];
}

INLINE int32_t vi_largest(vi value)
{
    FOLD_LANES(vi, value, vi_max);
    return (int32_t)value[0];
}

#endif
