/* The host functions with which importers and passes edit a graph; plugin.h describes them. */
#ifndef TENON_CORE_EDIT_H
#define TENON_CORE_EDIT_H

#include <tenon/plugin.h>

const tenon_tensor *host_add_tensor(tenon_call *public, const tenon_tensor_spec *given, void **writable);
const tenon_node *host_add_node(tenon_call *public, const tenon_node_spec *given);
tenon_status host_add_input(tenon_call *public, const char *name, const tenon_tensor *input,
                            const char *const *dim_names);
tenon_status host_add_output(tenon_call *public, const char *name, const tenon_tensor *output);
tenon_status host_add_update(tenon_call *public, const tenon_tensor *state, const tenon_tensor *value);
tenon_status host_add_metadata(tenon_call *public, const char *name, const void *borrowed, size_t bytes);
tenon_status host_remove_node(tenon_call *public, const tenon_node *node);
tenon_status host_remove_tensor(tenon_call *public, const tenon_tensor *removed);
tenon_status host_rename_tensor(tenon_call *public, const tenon_tensor *renamed, const char *name);
tenon_status host_replace_uses(tenon_call *public, const tenon_tensor *from, const tenon_tensor *to);
bool host_fold(tenon_call *public, const tenon_tensor *folded);

#endif
