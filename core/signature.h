/* The operator table at run time, and checking a node against its row. */
#ifndef TENON_CORE_SIGNATURE_H
#define TENON_CORE_SIGNATURE_H

#include "core/call.h"

typedef struct attr_row {
    char name[20];
    tenon_attr_type type;
    uint32_t length; /* 0: any */
    int32_t least;
    int32_t most;
} attr_row;

extern const attr_row attr_rows[TENON_ATTR_COUNT];

/* As tenon_op_name(), which would put a table into each file that calls it. */
const char *signature_name(tenon_op op);
/* Operand counts, absent operands and attributes. */
tenon_status signature_check(call *c, const tenon_node *node);
/* Whether the input decides a shape, and so has to become a constant. */
bool signature_is_parameter(tenon_op op, uint32_t input);

/* A graph that breaks a rule is the model's fault, unless a pass made it so. */
static inline tenon_status invalid_graph(const call *c)
{
    return c->public.phase == TENON_PHASE_PASS ? TENON_ERROR_PLUGIN : TENON_ERROR_MODEL;
}

#endif
