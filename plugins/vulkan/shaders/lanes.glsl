// Parallel reduction: LANES neighbouring invocations, a power of two, share each of COUNT rows. Invocations
// past the last row repeat it and store nothing, since all must reach the barriers.

shared float partial[GROUP_SIZE];

int lane() { return modulo(invocation(), LANES); }
int row() { return min(quotient(invocation(), LANES), COUNT - 1); }
bool has_row() { return quotient(invocation(), LANES) < COUNT; }

float fold(int operation, float a, float b)
{
    if (operation == DO_MAX)
        return larger(vec4(a), vec4(b)).x;
    return operation == DO_MIN ? smaller(vec4(a), vec4(b)).x : operation == DO_MUL ? a * b : a + b;
}

// Gives every lane the fold of all lanes' values.
float fold_lanes(int operation, float value)
{
    if (LANES == 1)
        return value;
    int first = int(gl_LocalInvocationID.x) - lane();
    partial[first + lane()] = value;
    barrier();
    value = partial[first];
    LOOPED(i, LANES - 1) value = fold(operation, value, partial[first + 1 + i]);
    barrier();
    return value;
}

shared vec4 partial_sums[GROUP_SIZE];

// Gives the first lane the sum of all lanes' values.
vec4 sum_lanes(vec4 value)
{
    if (LANES == 1)
        return value;
    int own = int(gl_LocalInvocationID.x);
    partial_sums[own] = value;
    barrier();
    if (lane() == 0)
        LOOPED(i, LANES - 1) value += partial_sums[own + 1 + i];
    barrier();
    return value;
}
