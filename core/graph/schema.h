/* Checks a node against its operator's row in <tenon/ops.h>. */
#ifndef TENON_CORE_SCHEMA_H
#define TENON_CORE_SCHEMA_H

#include "core/base/call.h"

/* Operand counts, absent operands and attributes. */
tenon_status schema_check(call *c, const tenon_node *node);
/* One bit for each input of the node that is a parameter: it decides a shape, and so has to become a
 * constant. */
uint32_t schema_parameters(const tenon_node *node);
size_t schema_attr_element_bytes(tenon_attr_key key);

/* A graph that breaks a rule is the model's fault, unless a pass made it so. */
static inline tenon_status invalid_graph(const call *c)
{
    return c->context.phase == TENON_PHASE_PASS ? TENON_ERROR_PLUGIN : TENON_ERROR_MODEL;
}

#endif
