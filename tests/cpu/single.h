/* A graph of one operator, described by a struct. */
#ifndef TESTS_CPU_SINGLE_H
#define TESTS_CPU_SINGLE_H

#include "tests/cpu/compare.h"

#define F32 TENON_TYPE_FLOAT32
#define I8 TENON_TYPE_INT8
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* One node. The operands after the first are constants where they have a value. */
struct single {
    tenon_op op;
    tenon_type type;
    tenon_shape shapes[3];
    int weight;
    tenon_attr attrs[4];
    int32_t bias;
    float output_scale;
    int repeats; /* of the node, on its own output */
};

/* Fills `quant` with one scale and returns it, or NULL for a float type. */
const tenon_quant *scaled(tenon_type type, tenon_quant *quant, const float *scale);
/* For rig_session(). The argument is a struct single. */
void build_single(const tenon_cursor *at, void *argument);

#endif
