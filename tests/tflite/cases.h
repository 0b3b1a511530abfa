/* The recorded cases of cases.bin, which make_cases.py describes and writes. */
#ifndef TESTS_TFLITE_CASES_H
#define TESTS_TFLITE_CASES_H

#include "tests/support/rig.h"

typedef struct chunk {
    const uint8_t *data;
    size_t bytes;
} chunk;

typedef struct recorded_case {
    const char *name;
    chunk model;
    chunk inputs; /* for take_array() */
    chunk outputs;
} recorded_case;

/* Returns how many cases there were. */
uint32_t for_each_case(rig *r, void (*visit)(rig *r, const recorded_case *recorded, uint32_t index));
/* Takes the next array from the front. */
chunk take_array(chunk *arrays, tenon_shape *shape);
tenon_status load_bytes(rig *r, const void *data, size_t bytes, tenon_model **model);

#endif
