#version 450
#extension GL_GOOGLE_include_directive : require
// Gathers from a [outer, LENGTH, INNER] by the MIDDLE indices in b, each of INDEX_WORDS words.
#define OWN_C
#include "access.glsl"

// The host reads this after the run.
layout(binding = 2) writeonly buffer Fault { int faulty_node; };

int source(int i)
{
    int slice = quotient(i, INNER);
    int word = modulo(slice, MIDDLE) * INDEX_WORDS;
    int index = b_stored(word);
    bool fits = INDEX_WORDS == 1 || b_stored(word + 1) == index >> 31;
    index += index < 0 ? LENGTH : 0;
    if (!fits || uint(index) >= LENGTH) {
        faulty_node = NODE_NUMBER;
        index = 0;
    }
    return (quotient(slice, MIDDLE) * LENGTH + index) * INNER + modulo(i, INNER);
}

void compute()
{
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
