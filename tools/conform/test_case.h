/* The models that a plugin is tried on: generated from a seed, or sample files that the user gave. */
#ifndef TOOLS_CONFORM_SPECIMEN_H
#define TOOLS_CONFORM_SPECIMEN_H

#include <tenon/inspect.h>

/* The numbers that a generated model computes with. Those of 8 and 16 bits are quantised. */
enum { SPECIMEN_TYPES = 8 };
extern const tenon_type specimen_types[SPECIMEN_TYPES];

typedef struct specimen {
    const char *path; /* of a sample; else NULL */
    tenon_op op;      /* of its one node; TENON_OP_CUSTOM asks for a network of several */
    tenon_type type;
    uint32_t seed;
    bool folded; /* every operand is a constant, and the evaluator computes the result */
} specimen;

enum { DRAFT_MOST_INPUTS = 16, DRAFT_BYTES = 4 << 20 };

/* A generated model's "file". Its importer fills in all but the specimen. The constants are borrowed from it,
 * so a backend that reads one too late can be caught. */
typedef struct draft {
    char magic[16];
    specimen wanted;
    char *input_room; /* DRAFT_BYTES, elsewhere */
    tenon_shape shapes[DRAFT_MOST_INPUTS];
    const void *inputs[DRAFT_MOST_INPUTS];
    char constants[DRAFT_BYTES];
} draft;

#define DRAFT_MAGIC "tenon conform"

/* Fails if the seed gave operands that the operator's rule refuses. */
extern const tenon_importer draft_importer;

uint32_t random_below(uint64_t *state, uint32_t limit);

#endif
