// Plain integers, computed in 64 bits as the reference kernels do. An ivec2 holds the low word, then the high one.

ivec2 widen(int x) { return ivec2(x, x >> 31); }

#define DECLARE_WIDE(n, N) \
    ivec2 n##_wide(int i) \
    { \
        return N##_TYPE == STORED_INT64 ? ivec2(n##_stored(2 * i), n##_stored(2 * i + 1)) : widen(n##_stored(i)); \
    }
DECLARE_WIDE(a, A)
DECLARE_WIDE(b, B)
DECLARE_WIDE(c, C)

// A narrower type keeps the low bits.
void store_wide(int i, ivec2 x)
{
    if (Y_TYPE == STORED_INT64)
        y_two[i] = uvec2(x);
    else
        store_one(i, x.x);
}

ivec2 wide_sum(ivec2 a, ivec2 b)
{
    int low = a.x + b.x;
    return ivec2(low, a.y + b.y + int(uint(low) < uint(a.x)));
}

ivec2 negated(ivec2 a) { return wide_sum(~a, ivec2(1, 0)); }
bool is_less(ivec2 a, ivec2 b) { return a.y == b.y ? uint(a.x) < uint(b.x) : a.y < b.y; }

ivec2 wide_product(ivec2 a, ivec2 b)
{
    uint high, low;
    umulExtended(uint(a.x), uint(b.x), high, low);
    return ivec2(low, int(high) + a.x * b.y + a.y * b.x);
}

ivec2 combine_wide(ivec2 a, ivec2 b)
{
    switch (OPERATION) {
    case DO_ABS: return a.y < 0 ? negated(a) : a;
    case DO_NEG: return negated(a);
    case DO_ADD: return wide_sum(a, b);
    case DO_SUB: return wide_sum(a, negated(b));
    case DO_MUL: return wide_product(a, b);
    case DO_MAX: return is_less(a, b) ? b : a;
    case DO_MIN: return is_less(b, a) ? b : a;
    case DO_EQUAL: return ivec2(a == b, 0);
    case DO_NOT_EQUAL: return ivec2(a != b, 0);
    case DO_LESS: return ivec2(is_less(a, b), 0);
    case DO_LESS_EQUAL: return ivec2(!is_less(b, a), 0);
    }
    return a;
}
