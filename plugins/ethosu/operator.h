/* The `ethos-u` custom operator, as Vela writes it into a TensorFlow Lite file, and `ethos-u-stream`, which
 * holds a stream that shares no memory with another. */
#ifndef ETHOSU_OPERATOR_H
#define ETHOSU_OPERATOR_H

#include "program.h"

bool ethosu_operator_matches(const tenon_node *node);

/* The operands that hold real data: the inputs, then the outputs. */
size_t ethosu_operator_operand_count(const tenon_node *node);
const tenon_tensor *ethosu_operator_operand(const tenon_node *node, size_t index);

/* The most scratch that any `ethos-u-stream` operator of the graph needs. */
size_t ethosu_largest_stream_scratch(const tenon_graph *graph);

/* Fills `source`, and in `ranges` one entry for each operand. */
tenon_status ethosu_operator_read(tenon_call *call, const tenon_graph *graph, const tenon_node *node,
                                  struct ethosu_range *ranges, struct ethosu_source *source);

#endif
