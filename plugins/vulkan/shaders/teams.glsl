// Folding the values of a team: some invocations of a workgroup, which has `teams` of equal size. All its
// invocations must call these functions together.

shared float partial[GROUP_SIZE];
shared vec4 partial_sums[GROUP_SIZE];

float fold(int operation, float a, float b)
{
    if (operation == DO_MAX)
        return larger(vec4(a), vec4(b)).x;
    return operation == DO_MIN ? smaller(vec4(a), vec4(b)).x : operation == DO_MUL ? a * b : a + b;
}

float neutral(int operation)
{
    return operation == DO_MAX ? -INFINITY : operation == DO_MIN ? INFINITY : operation == DO_MUL ? 1 : 0;
}

#ifdef SUBGROUP
// Vulkan does not say which invocations form a subgroup, so each folds once for every team.
bool subgroups_suit(int teams) { return teams <= MAX_TEAMS && gl_NumSubgroups * teams <= GROUP_SIZE; }

float fold_subgroup(int operation, float value)
{
    if (operation != DO_MAX && operation != DO_MIN)
        return operation == DO_MUL ? subgroupMul(value) : subgroupAdd(value);
    float extreme = operation == DO_MAX ? subgroupMax(value) : subgroupMin(value);
    uint magnitude = subgroupMax(floatBitsToUint(value) & 0x7fffffffu);
    return magnitude > 0x7f800000u ? uintBitsToFloat(magnitude) : extreme;
}

float fold_by_subgroups(int operation, float value, int team, int teams)
{
    LOOPED(i, teams) {
        float folded = fold_subgroup(operation, i == team ? value : neutral(operation));
        if (subgroupElect())
            partial[gl_SubgroupID * teams + i] = folded;
    }
    barrier();
    value = partial[team];
    LOOPED(i, int(gl_NumSubgroups) - 1) value = fold(operation, value, partial[(i + 1) * teams + team]);
    barrier();
    return value;
}

vec4 sum_by_subgroups(vec4 value, int team, int teams)
{
    LOOPED(i, teams) {
        vec4 sum = subgroupAdd(i == team ? value : vec4(0));
        if (subgroupElect())
            partial_sums[gl_SubgroupID * teams + i] = sum;
    }
    barrier();
    value = partial_sums[team];
    LOOPED(i, int(gl_NumSubgroups) - 1) value += partial_sums[(i + 1) * teams + team];
    barrier();
    return value;
}
#endif

// Gives the team's first member the sum. The others follow it at every `stride` invocations.
vec4 sum_team(vec4 value, int team, int members, int stride, bool is_first)
{
    if (members == 1)
        return value;
#ifdef SUBGROUP
    if (subgroups_suit(quotient(GROUP_SIZE, members)))
        return sum_by_subgroups(value, team, quotient(GROUP_SIZE, members));
#endif
    int own = int(gl_LocalInvocationID.x);
    partial_sums[own] = value;
    barrier();
    if (is_first)
        LOOPED(i, members - 1) value += partial_sums[own + (i + 1) * stride];
    barrier();
    return value;
}
