/* Decoders in plain operators, as Optimum exports them. */
#include "tests/optimise/trial.h"

enum { SIZE = 4, GROUPS = 2, SHARE = 3 };
enum {
    REPEATED = 1,      /* each head of the caches serves several of the queries */
    TILED = 2,         /* the heads repeat in turn, which is another order */
    HALVES = 4,        /* a rotation of the two halves of a head */
    NEIGHBOURS = 8,    /* one of neighbours */
    UNEQUAL = 16,      /* its angles differ within a pair */
    OWN_BATCH = 32,    /* the queries have a batch of their own */
    OWN_ANGLES = 64,   /* as have the angles */
    PARTIAL = 128,     /* only the start of each head turns */
    GUARDED = 256,     /* NaNs of the softmax become 0 */
    HIDDEN = 512,      /* the mask hides all keys from some sequences */
    SPOILT = 1024,     /* some queries are NaN */
    OWN_VALUES = 2048, /* the values have a batch of their own */
    OWN_MASK = 4096,   /* as has the mask */
    LONG_MASK = 8192,  /* the mask is as long as the values, whose past has a length of its own */
    MEASURED = 16384,  /* the mask is cut to the length of the repeated keys */
};

#define ALONG(axis) TENON_WITH(TENON_INTS(AXIS, axis))
#define ON(axis) TENON_WITH(TENON_INTS(AXES, axis))
#define SIZES "1310 2130 2220"

static value part(net *n, value x, int32_t start, int32_t end, int32_t step)
{
    return OP_WITH(SLICE, ON(3), x, VECTOR(start), VECTOR(end), VECTOR(step));
}

static value turned(net *n, value x, int32_t size)
{
    if (n->variant & HALVES)
        return OP_WITH(CONCAT, ALONG(3), OP(NEG, part(n, x, size / 2, size, 1)), part(n, x, 0, size / 2, 1));
    value odd = OP_WITH(UNSQUEEZE, ON(4), OP(NEG, part(n, x, 1, size, 2)));
    value pairs = OP_WITH(CONCAT, ALONG(4), odd, OP_WITH(UNSQUEEZE, ON(4), part(n, x, 0, size, 2)));
    return reshaped(n, pairs, VECTOR(0, 0, 0, size), true);
}

static value rotated(net *n, value head, value angles)
{
    if (!(n->variant & (HALVES | NEIGHBOURS)))
        return head;
    int32_t size = n->variant & PARTIAL ? SIZE / 2 : SIZE;
    value half = part(n, angles, 0, size / 2, 1);
    value other = n->variant & UNEQUAL ? OP(ABS, half) : half;
    if (n->variant & HALVES) {
        angles = OP_WITH(CONCAT, ALONG(3), half, other);
    } else {
        angles = OP_WITH(CONCAT, ALONG(4), OP_WITH(UNSQUEEZE, ON(4), half), OP_WITH(UNSQUEEZE, ON(4), other));
        angles = reshaped(n, angles, VECTOR(0, 0, 0, size), true);
    }
    value x = size < SIZE ? part(n, head, 0, size, 1) : head;
    value y = OP(ADD, OP(MUL, x, OP(COS, angles)), OP(MUL, turned(n, x, size), OP(SIN, angles)));
    return size < SIZE ? OP_WITH(CONCAT, ALONG(3), y, part(n, head, size, SIZE, 1)) : y;
}

static value projected(net *n, value x, int32_t heads)
{
    value y = OP(MATMUL, x, weights(n, S(6, heads * SIZE)));
    return TRANSPOSED(reshaped(n, y, VECTOR(0, 0, heads, SIZE), true), 0, 2, 1, 3);
}

static value cached(net *n, value rows, int32_t batch_size, int32_t length)
{
    value present = OP_WITH(CONCAT, ALONG(2), input(n, S(batch_size, GROUPS, length, SIZE)), rows);
    rig_output(n->at, present);
    if (!(n->variant & (REPEATED | TILED)))
        return present;
    value batch = dim(n, present, 0), time = dim(n, present, 2);
    value single =
        n->variant & TILED ? OP_WITH(UNSQUEEZE, ON(1), present) : OP_WITH(UNSQUEEZE, ON(2), present);
    value heads = n->variant & TILED ? VECTOR(SHARE, GROUPS) : VECTOR(GROUPS, SHARE);
    value all = OP(EXPAND, single, JOINED(batch, heads, time, VECTOR(SIZE)));
    return reshaped(n, all, JOINED(batch, VECTOR(GROUPS * SHARE), time, VECTOR(SIZE)), true);
}

static value decoder(net *n)
{
    value x = input(n, S(B, T, 6));
    value angles = n->variant & OWN_ANGLES ? input(n, S(B, 1, T, 6)) : OP_WITH(UNSQUEEZE, ON(1), x);
    value asking = n->variant & OWN_BATCH ? input(n, S(V, T, 6)) : x;
    value q =
        rotated(n, projected(n, asking, n->variant & (REPEATED | TILED) ? GROUPS * SHARE : GROUPS), angles);
    if (n->variant & SPOILT)
        q = OP(SQRT, OP(ADD, q, scalar(n, 0.3)));
    value k = cached(n, rotated(n, projected(n, x, GROUPS), angles), B, U);
    value v = n->variant & OWN_VALUES ? cached(n, projected(n, input(n, S(V, T, 6)), GROUPS), V, U)
                                      : cached(n, projected(n, x, GROUPS), B, n->variant & LONG_MASK ? V : U);
    value scores = OP(MUL, OP(MATMUL, q, TRANSPOSED(k, 0, 1, 3, 2)), scalar(n, 0.5));
    value source = n->variant & OWN_MASK ? input(n, S(V, 1, 1, 6)) : n->variant & LONG_MASK ? v : k;
    value mask = OP_WITH(REDUCE_MAX, TENON_WITH(TENON_INTS(AXES, 1, 3), TENON_INTS(KEEP_DIMS, 1)), source);
    if (n->variant & MEASURED)
        mask = OP_WITH(SLICE, ON(2), weights(n, S(1, 1, 32, 1)), VECTOR(0), dim(n, k, 2), VECTOR(1));
    if (n->variant & HIDDEN)
        mask = OP(SELECT, OP(LESS, OP(SIN, OP(MUL, mask, scalar(n, 99))), scalar(n, 0)), scalar(n, -INFINITY),
                  mask);
    value p = OP(SOFTMAX, OP(ADD, scores, TRANSPOSED(mask, 0, 1, 3, 2)));
    return OP(MATMUL, n->variant & GUARDED ? OP(SELECT, OP(NOT_EQUAL, p, p), scalar(n, 0), p) : p, v);
}

static unsigned count_of(const char *ops, const char *op)
{
    unsigned count = 0;
    for (; (ops = strstr(ops, op)); ops++)
        count++;
    return count;
}

static void check_decoder(int variant, const char *sizes, bool has_cache, bool has_rotation)
{
    outcome left = run_free_trial((free_trial){.build = decoder, .variant = variant, .sizes = sizes});
    bool is_right = count_of(left.ops, "grouped_attention") == has_cache &&
                    count_of(left.ops, "cache_update") == 2U * has_cache &&
                    !count_of(left.ops, "reduce_sum") && count_of(left.ops, "rotary") == 2U * has_rotation;
    if (!is_right)
        printf("variant %d left \"%s\"\n", variant, left.ops);
    CHECK(is_right);
}

TEST(a_past_that_is_joined_with_new_rows_becomes_a_cache)
{
    check_decoder(0, SIZES " 1200", true, false);
    check_decoder(REPEATED, SIZES " 1200", true, false);
}

TEST(the_length_of_repeated_keys_is_taken_from_their_cache)
{
    outcome left =
        run_free_trial((free_trial){.build = decoder, .variant = REPEATED | MEASURED, .sizes = SIZES});
    CHECK(count_of(left.ops, "grouped_attention") == 1 && !count_of(left.ops, "unsqueeze expand"));
}

TEST(only_a_guard_turns_nans_into_zeros)
{
    for (int guard = 0; guard <= GUARDED; guard += GUARDED) {
        check_decoder(REPEATED | HIDDEN | guard, SIZES " 9100 9500", true, false);
        check_decoder(REPEATED | SPOILT | guard, SIZES " 9100 9500", true, false);
    }
}

TEST(a_batch_of_one_and_a_single_key_still_stretch)
{
    check_decoder(OWN_BATCH, "1233 3231 2232", true, false);
    check_decoder(OWN_VALUES, "1233 3231 2232 1533 3531", true, false);
    check_decoder(OWN_MASK, "1233 3231 2232", true, false);
    check_decoder(LONG_MASK, "2103 2122", true, false);
}

TEST(heads_in_another_order_stay)
{
    check_decoder(TILED, SIZES, false, false);
}

TEST(a_rotation_needs_equal_angles_within_each_pair)
{
    for (int kind = HALVES; kind <= NEIGHBOURS; kind *= 2) {
        check_decoder(REPEATED | kind, SIZES, true, true);
        check_decoder(kind | PARTIAL, SIZES, true, true);
        check_decoder(kind | OWN_ANGLES, SIZES, true, true);
        check_decoder(kind | UNEQUAL, SIZES, true, false);
    }
}
