#version 450
#extension GL_GOOGLE_include_directive : require
// Gathers from a [outer, LENGTH, INNER] by the MIDDLE indices in b.
#include "access.glsl"

int source(int i)
{
    int slice = quotient(i, INNER);
    int index = checked_index(b_index(modulo(slice, MIDDLE)), LENGTH);
    return (quotient(slice, MIDDLE) * LENGTH + index) * INNER + modulo(i, INNER);
}

void compute()
{
    // There is nothing to copy, but the indices may still be wrong.
    if (COUNT == 0 || LENGTH == 0) {
        if (invocation() < MIDDLE)
            checked_index(b_index(invocation()), LENGTH);
        return;
    }
    int i = 4 * invocation();
    if (i >= COUNT)
        return;
    ivec4 stored;
    if (INNER % 4 == 0)
        stored = a_quad(source(i) >> 2);
    else
        UNROLLED(j, 4) stored[j] = a_stored(source(min(i + j, COUNT - 1)));
    store_quad(i, INTEGER != 0 ? stored : y_stored(a_real(stored)));
}
