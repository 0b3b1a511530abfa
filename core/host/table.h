/* The entries of the host table that need no model. plugin.h of the ABI describes each. */
#ifndef TENON_CORE_HOST_TABLE_H
#define TENON_CORE_HOST_TABLE_H

#include "core/host/frame.h"

/* Declares host_NAME() with the type of that entry. */
#define HOST_FUNCTION(name)                                                                                  \
    __typeof__(*((tenon_host *)0)->name) host_##name; // NOLINT(bugprone-macro-parentheses)
#define HOST_ENTRY(name) .name = host_##name,

// clang-format off
#define HOST_SHARED_FUNCTIONS(X) \
    X(fail) X(report) X(note) X(locate) X(alloc) X(free) X(alloc_temporary) X(allocate_block) X(free_block) \
    X(register_importer) X(register_pass) X(register_evaluator) X(register_backend) X(register_hook) \
    X(register_isolator) X(register_allocator) X(unregister_allocator) \
    X(plan_memory) X(weights) X(need_scratch) X(session_memory) X(scratch) X(progress) \
    X(register_store) X(kept_weights) X(find) X(keep) X(kept_constants)
// clang-format on
HOST_SHARED_FUNCTIONS(HOST_FUNCTION)

/* The start of a tenon_host's initialiser. */
#define HOST_SHARED_ENTRIES                                                                                  \
    .size = sizeof(tenon_host), .abi_version = TENON_ABI_VERSION,                                            \
    HOST_SHARED_FUNCTIONS(HOST_ENTRY).status_name = tenon_status_name, .phase_name = tenon_phase_name,       \
    .format_tensor = tenon_format_tensor, .format_attrs = tenon_format_attrs

#endif
