/* Every function of the ABI that the proxy passes on, as X(name, kind, result, parameters, arguments).
 * A new entry in the ABI takes one line here; until it has one, an assertion in proxy.c stops the build. */
#ifndef TOOLS_CONFORM_PROXY_TABLES_H
#define TOOLS_CONFORM_PROXY_TABLES_H

/* SURE cannot fail and has no result; LOOKUP has one.
 * STATUS and POINTER fail with a status or NULL. RELEASE does its work
 * before it fails. A failure of EDIT or EDIT_POINTER (NULL or false) stays for the rest of the call. A row
 * OWN(name) is written out in proxy.c. The arguments start with `inner`, the core's call. */
// clang-format off
#define PROXY_HOST_FUNCTIONS(X, OWN) \
    OWN(status_name) \
    OWN(phase_name) \
    OWN(format_tensor) \
    OWN(format_attrs) \
    OWN(fail) \
    X(report, SURE, void, (tenon_call *call, tenon_severity severity, tenon_status status, const tenon_node *node, const char *format, va_list args), (inner, severity, status, node, format, args)) \
    X(note, SURE, void, (tenon_call *call, const char *format, va_list args), (inner, format, args)) \
    X(fall_back, STATUS, tenon_status, (tenon_call *call, const char *reason), (inner, reason)) \
    X(alloc, POINTER, void *, (tenon_call *call, size_t count, size_t bytes), (inner, count, bytes)) \
    X(free, SURE, void, (tenon_call *call, void *memory), (inner, memory)) \
    X(alloc_temporary, POINTER, void *, (tenon_call *call, size_t count, size_t bytes), (inner, count, bytes)) \
    X(allocate_block, STATUS, tenon_status, (tenon_call *call, const char *allocator, size_t bytes, const tenon_block **block), (inner, allocator, bytes, block)) \
    X(free_block, RELEASE, tenon_status, (tenon_call *call, const tenon_block *block), (inner, block)) \
    X(plan_memory, STATUS, tenon_status, (tenon_call *call, tenon_lifetime *items, size_t count, size_t *total), (inner, items, count, total)) \
    OWN(register_importer) \
    OWN(register_pass) \
    OWN(register_evaluator) \
    OWN(register_backend) \
    OWN(register_hook) \
    X(register_isolator, STATUS, tenon_status, (tenon_call *call, const tenon_isolator *isolator), (inner, isolator)) \
    OWN(register_allocator) \
    X(unregister_allocator, RELEASE, tenon_status, (tenon_call *call, const char *name), (inner, name)) \
    X(add_tensor, EDIT_POINTER, const tenon_tensor *, (tenon_call *call, const tenon_tensor_spec *spec, void **writable), (inner, spec, writable)) \
    X(add_node, EDIT_POINTER, const tenon_node *, (tenon_call *call, const tenon_node_spec *spec), (inner, spec)) \
    X(add_input, EDIT, tenon_status, (tenon_call *call, const char *name, const tenon_tensor *tensor, const char *const *dim_names), (inner, name, tensor, dim_names)) \
    X(add_output, EDIT, tenon_status, (tenon_call *call, const char *name, const tenon_tensor *tensor), (inner, name, tensor)) \
    X(add_update, EDIT, tenon_status, (tenon_call *call, const tenon_tensor *state, const tenon_tensor *value), (inner, state, value)) \
    X(add_metadata, EDIT, tenon_status, (tenon_call *call, const char *name, const void *borrowed, size_t bytes), (inner, name, borrowed, bytes)) \
    X(locate, SURE, void, (tenon_call *call, int32_t index, const char *op, const char *name), (inner, index, op, name)) \
    X(claims_custom, EDIT_POINTER, bool, (tenon_call *call, const char *name), (inner, name)) \
    X(map_file, STATUS, tenon_status, (tenon_call *call, const char *path, const void **data, size_t *bytes), (inner, path, data, bytes)) \
    X(remove_node, EDIT, tenon_status, (tenon_call *call, const tenon_node *node), (inner, node)) \
    X(remove_tensor, EDIT, tenon_status, (tenon_call *call, const tenon_tensor *tensor), (inner, tensor)) \
    X(rename_tensor, EDIT, tenon_status, (tenon_call *call, const tenon_tensor *tensor, const char *name), (inner, tensor, name)) \
    X(replace_uses, EDIT, tenon_status, (tenon_call *call, const tenon_tensor *from, const tenon_tensor *to), (inner, from, to)) \
    X(fold, EDIT_POINTER, bool, (tenon_call *call, const tenon_tensor *tensor), (inner, tensor)) \
    X(weights, STATUS, tenon_status, (tenon_call *call, const char *allocator, const void *key, size_t key_bytes, size_t bytes, const tenon_block **block, bool *fresh), (inner, allocator, key, key_bytes, bytes, block, fresh)) \
    X(constants_done, SURE, void, (tenon_call *call, const tenon_node *node), (inner, node)) \
    X(need_scratch, SURE, void, (tenon_call *call, size_t bytes), (inner, bytes)) \
    X(session_memory, STATUS, tenon_status, (tenon_call *call, const char *allocator, const char *key, size_t bytes, const tenon_block **block), (inner, allocator, key, bytes, block)) \
    X(scratch, STATUS, tenon_status, (tenon_call *call, size_t bytes, tenon_span *span), (inner, bytes, span)) \
    X(poll, STATUS, tenon_status, (tenon_call *call), (inner)) \
    X(time_nodes, SURE, void, (tenon_call *call, uint32_t first, uint32_t count, uint64_t nanoseconds), (inner, first, count, nanoseconds)) \
    X(constant_part_done, SURE, void, (tenon_call *call, const tenon_tensor *constant, size_t offset, size_t bytes), (inner, constant, offset, bytes)) \
    X(begin_entry, EDIT, tenon_status, (tenon_call *call, const char *name), (inner, name)) \
    X(abandon_entry, STATUS, tenon_status, (tenon_call *call), (inner)) \
    X(begin_body, EDIT, tenon_status, (tenon_call *call, const char *name), (inner, name)) \
    X(end_body, EDIT, tenon_status, (tenon_call *call, int32_t *number), (inner, number)) \
    X(size_input, EDIT, tenon_status, (tenon_call *call, const tenon_tensor *input, const tenon_shape *first, const tenon_shape *most), (inner, input, first, most)) \
    X(progress, SURE, void, (tenon_call *call, const char *what, uint64_t done, uint64_t total), (inner, what, done, total)) \
    X(register_store, STATUS, tenon_status, (tenon_call *call, const tenon_store *store), (inner, store)) \
    X(kept_weights, STATUS, tenon_status, (tenon_call *call, const char *allocator, const void *key, size_t key_bytes, size_t bytes, const tenon_block **block, bool *fresh), (inner, allocator, key, key_bytes, bytes, block, fresh)) \
    X(find, LOOKUP, const tenon_block *, (tenon_call *call, tenon_keep_scope scope, const void *key, size_t key_bytes), (inner, scope, key, key_bytes)) \
    X(keep, SURE, void, (tenon_call *call, tenon_keep_scope scope, const void *key, size_t key_bytes, const void *data, size_t bytes), (inner, scope, key, key_bytes, data, bytes)) \
    X(kept_constants, LOOKUP, const tenon_block *, (tenon_call *call), (inner)) \
    X(save_rows, STATUS, tenon_status, (tenon_call *call, void *data, size_t bytes, size_t count, size_t stride), (inner, data, bytes, count, stride))

/* The plugin's entries, by descriptor. Besides SURE, STATUS and RELEASE, EDITS may edit the graph, ANSWER takes no
 * call, and NOTICE has no result either. The arguments start with `own`, the plugin's self, and `outer`. */
#define PROXY_ALLOCATOR_ENTRIES(X) \
    X(allocator, allocate, STATUS, tenon_status, (void *self, tenon_call *call, tenon_block *block), (own, outer, owned_by(block, own))) \
    X(allocator, free, RELEASE, tenon_status, (void *self, tenon_call *call, const tenon_block *block), (own, outer, block)) \
    X(allocator, destroy, RELEASE, tenon_status, (void *self, tenon_call *call), (own, outer))

#define PROXY_HOOK_ENTRIES(X) \
    X(hook, hear, NOTICE, void, (void *self, const tenon_failure *failure, const tenon_scene *scene), (own, failure, scene)) \
    X(hook, mark_source, NOTICE, void, (void *self, const tenon_source *source, tenon_mark *mark), (own, source, mark))

#define PROXY_IMPORTER_ENTRIES(X) \
    X(importer, probe, ANSWER, int, (void *self, const tenon_source *source), (own, source)) \
    X(importer, import, EDITS, tenon_status, (void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph), (own, outer, source, graph)) \
    X(importer, operator_name, ANSWER, const char *, (void *self, uint32_t index), (own, index)) \
    X(importer, missing_operator_name, ANSWER, const char *, (void *self, uint32_t index), (own, index)) \
    X(importer, declare, STATUS, tenon_status, (void *self, tenon_call *call, const tenon_source *source, tenon_declaration_fn *each, void *listener), (own, outer, source, each, listener))

#define PROXY_PASS_ENTRIES(X) \
    X(pass, run, EDITS, tenon_status, (void *self, tenon_call *call, const tenon_graph *graph), (own, outer, graph))

#define PROXY_EVALUATOR_ENTRIES(X) \
    X(evaluator, evaluate, STATUS, tenon_status, (void *self, tenon_call *call, const tenon_node *node, void *const *outputs), (own, outer, node, outputs))

#define PROXY_BACKEND_ENTRIES(X) \
    X(backend, supports, STATUS, tenon_status, (void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node), (own, outer, graph, node)) \
    X(backend, compile, STATUS, tenon_status, (void *self, tenon_call *call, const tenon_partition *partition, void **executable), (own, outer, partition, executable)) \
    X(backend, release_executable, RELEASE, tenon_status, (void *self, tenon_call *call, void *executable), (own, outer, executable)) \
    X(backend, prepare, STATUS, tenon_status, (void *self, tenon_call *call, void *executable, void **instance), (own, outer, executable, instance)) \
    X(backend, release_instance, RELEASE, tenon_status, (void *self, tenon_call *call, void *instance), (own, outer, instance)) \
    X(backend, bind, STATUS, tenon_status, (void *self, tenon_call *call, void *instance, const tenon_bindings *bindings), (own, outer, instance, bindings)) \
    X(backend, execute, STATUS, tenon_status, (void *self, tenon_call *call, void *instance, const tenon_bindings *bindings), (own, outer, instance, bindings)) \
    X(backend, claims_custom, STATUS, tenon_status, (void *self, tenon_call *call, const char *name), (own, outer, name)) \
    X(backend, infer, STATUS, tenon_status, (void *self, tenon_call *call, const tenon_node *node, tenon_type *types, tenon_shape *shapes), (own, outer, node, types, shapes)) \
    X(backend, end_graph, SURE, void, (void *self, tenon_call *call, const tenon_graph *graph), (own, outer, graph)) \
    X(backend, recover, STATUS, tenon_status, (void *self, tenon_call *call, void *instance, tenon_health *health), (own, outer, instance, health)) \
    X(backend, restore_constant, STATUS, tenon_status, (void *self, tenon_call *call, void *executable, const tenon_tensor *constant, void *data), (own, outer, executable, constant, data)) \
    X(backend, reshape, STATUS, tenon_status, (void *self, tenon_call *call, void *instance, const tenon_partition *shaped), (own, outer, instance, shaped)) \
    X(backend, wants_partition, STATUS, tenon_status, (void *self, tenon_call *call, const tenon_partition *partition), (own, outer, partition)) \
    X(backend, list_devices, STATUS, tenon_status, (void *self, tenon_call *call), (own, outer)) \
    X(backend, knows, ANSWER, bool, (void *self, tenon_op op), (own, op)) \
    X(backend, destroy, RELEASE, tenon_status, (void *self, tenon_call *call), (own, outer))
// clang-format on

/* X(descriptor, its entries, the first of them, where they end) */
#define PROXY_DESCRIPTORS(X)                                                                                 \
    X(allocator, PROXY_ALLOCATOR_ENTRIES, allocate, sizeof(tenon_allocator))                                 \
    X(hook, PROXY_HOOK_ENTRIES, hear, sizeof(tenon_hook))                                                    \
    X(importer, PROXY_IMPORTER_ENTRIES, probe, sizeof(tenon_importer))                                       \
    X(pass, PROXY_PASS_ENTRIES, run, offsetof(tenon_pass, flags))                                            \
    X(evaluator, PROXY_EVALUATOR_ENTRIES, evaluate, sizeof(tenon_evaluator))                                 \
    X(backend, PROXY_BACKEND_ENTRIES, supports, sizeof(tenon_backend))

#endif
