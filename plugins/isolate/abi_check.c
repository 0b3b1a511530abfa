/* Compiles only while this plugin knows every member of the structs that cross to the helper or that it fills
 * in. An unknown pointer would cross as a wild one, and an unknown entry would be missing there. Whoever
 * appends a member teaches the file named here about it, and then names it as the last. */
#include <stdalign.h>
#include <tenon/plugin.h>

#define ENDS_WITH(type, member)                                                                              \
    _Static_assert(sizeof(type) - offsetof(type, member) - sizeof(__typeof__(((type *)0)->member)) <         \
                       alignof(type),                                                                        \
                   #type " has a member that the isolate plugin does not know")

/* image.c */
ENDS_WITH(tenon_isolation, memory_limit);
ENDS_WITH(tenon_setup, tune);
ENDS_WITH(tenon_value, member_count);
/* A small member could hide in the padding of that struct, so each is also given a value. */
#pragma GCC diagnostic error "-Wmissing-field-initializers"
__attribute__((unused)) static const tenon_value every_member = {1, 0, 0, "", NULL, "", "", NULL, 0};
ENDS_WITH(tenon_graph, is_inner);
ENDS_WITH(tenon_node, next);
ENDS_WITH(tenon_tensor, output_uses);
/* remote.c and helper/lifecycle.c */
ENDS_WITH(tenon_plugin, after_fork);
ENDS_WITH(tenon_option, most);
/* backend.c and helper/backend.c */
ENDS_WITH(tenon_backend, wants_partition);
ENDS_WITH(tenon_evaluator, evaluate);
ENDS_WITH(tenon_partition, is_open);
ENDS_WITH(tenon_bindings, outputs);
ENDS_WITH(tenon_block, bytes);
/* shared.c and plugin.c */
ENDS_WITH(tenon_allocator, destroy);
ENDS_WITH(tenon_isolator, unload);
/* helper/main.c and helper/host.c */
ENDS_WITH(tenon_call, session);
ENDS_WITH(tenon_host, save_rows);
