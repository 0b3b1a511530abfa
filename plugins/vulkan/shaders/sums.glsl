// A tile's sums of real values. With HALF, products are added to `recent` in halves, and settle() moves those to
// the floats now and then, so that the rounding error does not grow with the depth.

vec4 sums[TILE_ROWS * TILE_QUADS];

#ifdef HALF
#define factors f16vec4
factors recent[TILE_ROWS * TILE_QUADS];
#else
#define factors vec4
#define recent sums
#endif

void start_sums(int quad, vec4 bias)
{
    UNROLLED(m, TILE_ROWS) {
        recent[m * TILE_QUADS + quad] = factors(0);
        sums[m * TILE_QUADS + quad] = bias;
    }
}

void settle()
{
#ifdef HALF
    UNROLLED(i, TILE_ROWS * TILE_QUADS) {
        sums[i] += vec4(recent[i]);
        recent[i] = factors(0);
    }
#endif
}

void store_tile()
{
    UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS) if (is_result(m, q))
        store_sums(result_at(m, q), COLUMNS - column_of(q), sums[m * TILE_QUADS + q]);
}
