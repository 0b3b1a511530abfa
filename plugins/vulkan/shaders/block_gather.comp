#version 450
#extension GL_GOOGLE_include_directive : require
// The rows of weights in blocks that the indices in a name, of COLUMNS in all: one element for each invocation.
#include "access.glsl"
#include "blocks.glsl"

void compute()
{
    int i = invocation();
    if (i >= COUNT)
        return;
    int column = checked_index(a_index(quotient(i, DEPTH)), COLUMNS);
    int k = modulo(i, DEPTH);
    int at = scales_of(biases_of(column >> 2), quotient(k, BLOCK));
    k = modulo(k, BLOCK);
    uvec4 words = b_words(words_of(at, quotient(k, WEIGHTS_PER_WORD)));
    vec4 weights = widened(words, modulo(k, WEIGHTS_PER_WORD), zeros_after(at), reals_at(at));
    store_one(i, y_stored(vec4(weights[column & 3])).x);
}
