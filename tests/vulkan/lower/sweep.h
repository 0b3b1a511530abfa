/* Compares a graph with free dimensions with the reference kernels, on several sets of sizes in one session.
 */
#ifndef TESTS_VULKAN_SWEEP_H
#define TESTS_VULKAN_SWEEP_H

#include "tests/vulkan/fixture.h"

typedef const tenon_tensor *tensor;

/* In an input's shape or as its bound, these stand for the sizes of a set. */
enum { N = -2, S = -3, T = -4, MAX_SWEPT_INPUTS = 12 };

typedef struct sizes {
    int32_t n, s, t;
} sizes;

typedef struct swept_input {
    tenon_type type;
    tenon_shape shape;
    int32_t least, most; /* of integers, unless both are 0 */
} swept_input;

typedef struct sweep {
    const tenon_cursor *at;
    uint64_t seed;
    const sizes *fixed; /* or NULL */
    uint32_t input_count;
    swept_input inputs[MAX_SWEPT_INPUTS];
    void (*make)(struct sweep *w);
} sweep;

typedef enum way { WAY_PLAIN, WAY_MINIMUM, WAY_HALF, WAY_DISCRETE } way;

tensor sweep_input(sweep *w, tenon_type type, tenon_shape shape, int32_t least, int32_t most);
tensor sweep_floats(sweep *w, tenon_shape shape);
tensor sweep_constant(sweep *w, tenon_type type, tenon_shape shape);

#define NODE(w, op, inputs, attrs) tenon_emit((w)->at, TENON_OP_##op, inputs, attrs)
#define OUTPUT(w, op, inputs, attrs) rig_output((w)->at, tenon_emit((w)->at, TENON_OP_##op, inputs, attrs))
#define SETS(...) TENON_LIST(sizes, __VA_ARGS__)

faulty_state *open_way(rig *r, way how);
/* The session holds the only reference to its model. */
tenon_session *sweep_session(rig *r, sweep *w);
/* Gives the inputs those sizes and seeded values. */
void sweep_fill(rig *r, tenon_session *session, const sweep *w, sizes set, uint64_t seed);
/* Returns how many pipelines were built after the model had loaded. */
int check_sweep(void (*make)(sweep *), way how, const sizes *sets, uint32_t count);

#endif
