// Weights in blocks, in b: a row of DEPTH weights for each column. They are packed in panels that are
// BLOCK_PANEL_QUADS quads wide, with one word for each column. A panel has a line of biases, and then for each block
// a line of scales, one of zeros if OFFSET_WEIGHTS, and BLOCK_WORDS lines of unsigned weights, the first in the low bits.

const int WEIGHTS_PER_WORD = 32 / BITS;
const int BLOCK_HEADER = 1 + OFFSET_WEIGHTS;
int BLOCKS = (DEPTH + BLOCK - 1) / BLOCK;

// These give the index of a quad.
int biases_of(int column_quad)
{
    int lines = 1 + BLOCKS * (BLOCK_HEADER + BLOCK_WORDS);
    return quotient(column_quad, BLOCK_PANEL_QUADS) * lines * BLOCK_PANEL_QUADS + modulo(column_quad, BLOCK_PANEL_QUADS);
}
int scales_of(int biases, int block) { return biases + (1 + block * (BLOCK_HEADER + BLOCK_WORDS)) * BLOCK_PANEL_QUADS; }
int words_of(int scales, int word) { return scales + (BLOCK_HEADER + word) * BLOCK_PANEL_QUADS; }

vec4 reals_at(int quad) { return uintBitsToFloat(b_words(quad)); }
vec4 zeros_after(int scales) { return OFFSET_WEIGHTS != 0 ? reals_at(scales + BLOCK_PANEL_QUADS) : vec4(1 << BITS - 1); }

vec4 widened(uvec4 words, int field, vec4 zeros, vec4 scales)
{
    return (vec4(ivec4(words >> field * BITS) & (1 << BITS) - 1) - zeros) * scales;
}
