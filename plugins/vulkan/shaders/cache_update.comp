#version 450
#extension GL_GOOGLE_include_directive : require
// Writes a cache [outer, LENGTH, INNER]: the QUERIES new rows in b, from their starts in c; around them the KEYS old
// ones in a; and then zeros. SIZE walks it, to find an element's row and start. An invocation writes a quad if heads of
// DEPTH are made of those, and else one element. To append in place, it leaves out the first Y_START elements.
#include "access.glsl"

bool QUADS = DEPTH % 4 == 0;

int start_of(int entry) { return HAS_C != 0 ? c_index(entry) : KEYS; }

void compute()
{
    // There are ROWS starts.
    if (invocation() < ROWS) {
        int start = start_of(invocation());
        if (start < (Y_START != 0 && QUERIES != 0 ? KEYS : 0) || start > LENGTH - QUERIES)
            report_bad_data();
    }
    int i = Y_START + (QUADS ? 4 : 1) * invocation();
    if (i >= COUNT)
        return;
    int line = quotient(i, INNER);
    int time = modulo(line, LENGTH);
    int row = time - start_of(place(i, SIZE, C_STRIDE));
    ivec4 stored = ivec4(0);
    if (uint(row) < QUERIES) {
        stored = b_run(place(i, SIZE, B_STRIDE) + row * TIME_STRIDE, 1, QUADS);
        stored = B_TYPE == Y_TYPE ? stored : y_stored(b_real(stored));
    } else if (time < KEYS) {
        stored = a_run((quotient(line, LENGTH) * KEYS + time) * INNER + modulo(i, INNER), 1, QUADS);
        stored = A_TYPE == Y_TYPE ? stored : y_stored(a_real(stored));
    }
    store_run(i, 1, QUADS, stored);
}
