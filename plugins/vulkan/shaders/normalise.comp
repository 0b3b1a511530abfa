#version 450
#extension GL_GOOGLE_include_directive : require
// Softmax and the normalisations, over rows of LENGTH elements that lie INNER apart. b scales and c shifts.
#include "access.glsl"
#include "arithmetic.glsl"
#include "lanes.glsl"

// Unless rows are made of quads, only the first member of each vector counts.
bool QUADS = INNER == 1 && LENGTH % 4 == 0;
int STRIDE = QUADS ? 4 : INNER;

int start;

#define ALONG_ROW(i) for (int i = start + lane() * STRIDE; i < start + LENGTH * INNER; i += LANES * STRIDE)

vec4 element(int i) { return GAIN * a_real(a_run(i, 1, QUADS)); }

float fold_row(int operation, vec4 v)
{
    return fold_lanes(operation, QUADS ? fold(operation, fold(operation, v.x, v.y), fold(operation, v.z, v.w)) : v.x);
}

void compute()
{
    start = quotient(row(), INNER) * LENGTH * INNER + modulo(row(), INNER);
    bool exponential = OPERATION == DO_SOFTMAX || OPERATION == DO_SAFE_SOFTMAX || OPERATION == DO_LOG_SOFTMAX;

    float centre = 0;
    if (exponential) {
        vec4 largest = vec4(-INFINITY);
        ALONG_ROW(i) largest = max(largest, element(i));
        centre = fold_row(DO_MAX, largest);
        // A row of minus infinity then weighs 0, not NaN.
        if (OPERATION == DO_SAFE_SOFTMAX && centre == -INFINITY)
            centre = 0;
    } else if (OPERATION == DO_LAYER_NORM) {
        vec4 sum = vec4(0);
        ALONG_ROW(i) sum += element(i);
        centre = fold_row(DO_ADD, sum) / LENGTH;
    }

    vec4 sums = vec4(0);
    ALONG_ROW(i) {
        vec4 x = element(i) - centre;
        sums += exponential ? exp(x) : x * x;
    }
    float total = fold_row(DO_ADD, sums);
    if (!has_row())
        return;
    if (OPERATION == DO_SAFE_SOFTMAX && total == 0)
        total = 1;

    float norm = OPERATION == DO_L2_NORMALIZE ? fold(DO_MAX, sqrt(total), EPSILON) : sqrt(total / LENGTH + EPSILON);
    ALONG_ROW(i) {
        vec4 y = element(i) - centre;
        if (exponential)
            y = OPERATION == DO_LOG_SOFTMAX ? y - log(total) : exp(y) / total;
        else
            y = OPERATION == DO_L2_NORMALIZE && norm == 0 ? vec4(0) : y / norm;
        if (HAS_B != 0)
            y *= b_real(b_walk(i, 0));
        if (HAS_C != 0)
            y += c_real(c_walk(i, 0));
        store_run(i, 1, QUADS, finish(y));
    }
}
