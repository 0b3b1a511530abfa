/* Loads a graph with and without the passes, checks that both give the same, and lists what is left. */
#ifndef TESTS_OPTIMISE_TRIAL_H
#define TESTS_OPTIMISE_TRIAL_H

#include "tests/support/rig.h"

typedef const tenon_tensor *value;

typedef struct net {
    const tenon_cursor *at;
    int variant;
    uint64_t seed;
} net;

/* Returns the last output. */
typedef value net_builder(net *n);

typedef struct trial {
    net_builder *build;
    int variant;
    const char *setting;      /* a further override, or NULL */
    const tenon_shape *shape; /* for one input with free dimensions */
} trial;

typedef struct outcome {
    char ops[512];    /* in order, with spaces between; one with a quantised first input has an 8 after it */
    char notes[2048]; /* one to a line */
    size_t constant_bytes;
} outcome;

outcome run_trial(trial given);
void check_ops(const char *file, unsigned line, const char *got, const char *wanted);

#define CHECK_OPS(wanted, ...)                                                                               \
    check_ops(__FILE__, __LINE__, run_trial((trial){.build = __VA_ARGS__}).ops, wanted)

#define S(...) TENON_SHAPE(__VA_ARGS__)
#define OP(op, ...) tenon_emit(n->at, TENON_OP_##op, TENON_INPUTS(__VA_ARGS__), TENON_PLAIN)
#define OP_WITH(op, attrs, ...) tenon_emit(n->at, TENON_OP_##op, TENON_INPUTS(__VA_ARGS__), attrs)
#define TRANSPOSED(x, ...) OP_WITH(TRANSPOSE, TENON_WITH(TENON_INTS(PERMUTATION, __VA_ARGS__)), x)
#define VECTOR(...) TENON_VECTOR(n->at->call, __VA_ARGS__)

value input(net *n, tenon_shape shape);
value weights(net *n, tenon_shape shape);
value scalar(net *n, double number);
value clamp(net *n, value x, float least, float most);
value norm(net *n, value x, int32_t axis);
/* A 1x1 convolution of a channels-first image, between transposes. */
value conv_first(net *n, value x, int32_t units);

#endif
