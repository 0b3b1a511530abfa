// Parallel reduction: LANES neighbouring invocations, a power of two, share each of COUNT rows. Invocations
// past the last row repeat it and store nothing, since all must reach the barriers.
#include "teams.glsl"

int lane() { return modulo(invocation(), LANES); }
int row() { return min(quotient(invocation(), LANES), COUNT - 1); }
bool has_row() { return quotient(invocation(), LANES) < COUNT; }
int team() { return quotient(int(gl_LocalInvocationID.x), LANES); }

// Gives every lane the fold of all lanes' values.
float fold_lanes(int operation, float value)
{
    if (LANES == 1)
        return value;
#ifdef SUBGROUP
    if (subgroups_suit(quotient(GROUP_SIZE, LANES)))
        return fold_by_subgroups(operation, value, team(), quotient(GROUP_SIZE, LANES));
#endif
    int first = int(gl_LocalInvocationID.x) - lane();
    partial[first + lane()] = value;
    barrier();
    value = partial[first];
    LOOPED(i, LANES - 1) value = fold(operation, value, partial[first + 1 + i]);
    barrier();
    return value;
}

// Gives the first lane the sum of all lanes' values.
vec4 sum_lanes(vec4 value) { return sum_team(value, team(), LANES, 1, lane() == 0); }
