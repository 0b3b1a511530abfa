/* The parts that several reports have. */
#ifndef TOOLS_DESCRIBE_H
#define TOOLS_DESCRIBE_H

#include "tools/io/output.h"
#include "tools/io/values.h"

json_t *describe_port(const tenon_port *port);
json_t *describe_node(const tenon_node *node);
void add_ports(json_t *report, const char *key, const tenon_port *ports, uint32_t count);
/* Of a node, by its index in the session. */
const char *backend_of_node(const tenon_session *session, uint32_t index);
uint32_t partition_of_node(const tenon_session *session, uint32_t index);
void add_placement(json_t *report, const tenon_session *session);
void add_memory(json_t *report, const tenon_session *session);

/* Prints a report as JSON. Unless the status is EXIT_DONE, it gains the last error. */
void print_json(json_t *report, int status, bool on_one_line);

/* Whether a part of a report describes a float64 tensor, whose values need more digits. */
bool describes_float64(const json_t *part);
int printed_digits(const json_t *part);
/* "int8[batch,10]", from what describe_port() or describe_node() made of a tensor. */
short_text format_described(const json_t *tensor);
void print_ports(const json_t *report, const char *key, const char *noun);
void print_port(const json_t *port, const char *noun, size_t index);
void print_operator_counts(const json_t *report);
void print_placement(const json_t *report);
void print_memory(const json_t *report);

#endif
