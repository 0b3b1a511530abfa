#version 450
#extension GL_GOOGLE_include_directive : require
// Attention over a cache, in three passes over rows from FIRST_ROW on. A row is one head of one query, and has a score
// for each of the KEYS, padded to whole quads. Only the quads with keys that it sees are written or read.
//
//   pass     a               b       y               an invocation has
//   SCORES   queries         keys    scores          a quad of scores
//   SOFTMAX  scores          mask    probabilities   a lane of a row
//   VALUES   probabilities   values  the result      a lane of a quad of results
//
// c has the lengths. A head of the queries, keys or values has DEPTH elements.
#include "access.glsl"
#include "arithmetic.glsl"
#include "lanes.glsl"

const ivec4 EACH = ivec4(0, 1, 2, 3);
int KEY_QUADS = (KEYS + 3) / 4;
int HEAD_QUADS = (DEPTH + 3) / 4;

int first_key, end_key; // that the row sees
int cache;              // where its head starts in b

void locate_row(int row)
{
    int token = quotient(FIRST_ROW + row, HEADS);
    int entry = quotient(token, QUERIES);
    cache = entry * BATCH_STRIDE + quotient(modulo(FIRST_ROW + row, HEADS), SHARERS) * HEAD_STRIDE;
    first_key = 0;
    end_key = HAS_C != 0 ? c_index(entry * C_STRIDE[MAX_AXES - 1]) : KEYS;
    if (uint(end_key) > KEYS) {
        report_bad_data();
        end_key = 0;
    }
    if (CAUSAL != 0) {
        int after = max(end_key - QUERIES, 0) + modulo(token, QUERIES) + 1;
        end_key = min(end_key, after);
        first_key = LOOK_BACK != 0 ? clamp(after - LOOK_BACK, 0, end_key) : 0;
    }
}

bool sees(int key) { return key >= first_key && key < end_key; }

#define SEEN_QUADS(quad) for (int quad = (first_key >> 2) + lane(); 4 * quad < end_key; quad += LANES)

// Elements of a head from k on, with zeros past its end.
vec4 trimmed(vec4 x, int k) { return DEPTH % 4 == 0 ? x : where(lessThan(k + EACH, ivec4(DEPTH)), x, vec4(0)); }
vec4 cached(int key, int k) { return trimmed(b_real(b_run(cache + key * TIME_STRIDE + k, DEPTH - k, DEPTH % 4 == 0)), k); }

void compute_scores()
{
    if (invocation() >= COUNT)
        return;
    int row = quotient(invocation(), KEY_QUADS), key = 4 * modulo(invocation(), KEY_QUADS);
    locate_row(row);
    if (key + 4 <= first_key || key >= end_key)
        return;
    vec4 scores = vec4(0);
    LOOPED(quad, HEAD_QUADS) {
        int k = 4 * quad;
        vec4 q = trimmed(a_real(a_run((FIRST_ROW + row) * DEPTH + k, DEPTH - k, DEPTH % 4 == 0)), k);
        UNROLLED(j, 4) scores[j] += dot(q, cached(min(key + j, KEYS - 1), k));
    }
    scores *= GAIN;
    if (SOFT_CAP > 0)
        scores = keep_nan(scores, SOFT_CAP * safe_tanh(scores / SOFT_CAP));
    store_run(4 * invocation(), 4, true, y_stored(scores));
}

// SIZE walks the rows to find their masks. Its last axis has size 1, and the stride of the keys.
vec4 masked_scores(int quad, int mask)
{
    ivec4 keys = 4 * quad + EACH;
    vec4 scores = a_real(a_quad(row() * KEY_QUADS + quad));
    if (HAS_B != 0)
        scores += b_real(b_each(mask + min(keys, KEYS - 1) * B_STRIDE[MAX_AXES - 1]));
    return where(bvec4(sees(keys.x), sees(keys.y), sees(keys.z), sees(keys.w)), scores, vec4(-INFINITY));
}

void compute_softmax()
{
    locate_row(row());
    int mask = place(FIRST_ROW + row(), SIZE, B_STRIDE);
    vec4 largest = vec4(-INFINITY);
    SEEN_QUADS(quad) largest = max(largest, masked_scores(quad, mask));
    float centre = fold_lanes(DO_MAX, max(max(largest.x, largest.y), max(largest.z, largest.w)));
    // A row of minus infinity then weighs 0, not NaN.
    centre = centre == -INFINITY ? 0 : centre;
    vec4 sums = vec4(0);
    SEEN_QUADS(quad) sums += exp(masked_scores(quad, mask) - centre);
    float total = fold_lanes(DO_ADD, sums.x + sums.y + sums.z + sums.w);
    if (!has_row())
        return;
    SEEN_QUADS(quad) {
        vec4 y = exp(masked_scores(quad, mask) - centre) / (total == 0 ? 1 : total);
        store_run(4 * (row() * KEY_QUADS + quad), 4, true, y_stored(y));
    }
}

void compute_values()
{
    int own = quotient(row(), HEAD_QUADS), k = 4 * modulo(row(), HEAD_QUADS);
    locate_row(own);
    vec4 sums = vec4(0);
    SEEN_QUADS(quad) {
        vec4 probabilities = a_real(a_quad(own * KEY_QUADS + quad));
        UNROLLED(j, 4) if (sees(4 * quad + j))
            sums += probabilities[j] * cached(4 * quad + j, k);
    }
    sums = sum_lanes(sums);
    if (has_row() && lane() == 0)
        store_run((FIRST_ROW + own) * DEPTH + k, DEPTH - k, DEPTH % 4 == 0, y_stored(sums));
}

void compute()
{
    if (OPERATION == ATTENTION_SCORES)
        compute_scores();
    else if (OPERATION == ATTENTION_SOFTMAX)
        compute_softmax();
    else
        compute_values();
}
