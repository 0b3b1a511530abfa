/* The ffi backend: the configured functions, and a partition as a list of calls to them. */
#ifndef FFI_BACKEND_H
#define FFI_BACKEND_H

#include <ffi.h>
#include <pthread.h>

#include "fit.h"

/* A configured function. Its texts belong to the plugin's setup. */
typedef struct function {
    const char *label;
    const char *origin;
    const char *operator_name; /* NULL: the label, in any case */
    const char *library;
    const char *const *unused; /* attributes that the function does without; "*" is all */
    uint32_t unused_count;
    bool serial;
    signature signature;
} function;

typedef struct backend {
    pthread_mutex_t serial_lock; /* one for all, since two functions may share a library's state */
    uint32_t function_count;
    function *functions;
} backend;

typedef union scalar {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float single;
    double wide;
    const void *pointer;
    ffi_arg returned; /* libffi widens a narrower integer result to this */
} scalar;

typedef enum place_kind { PLACE_FIXED, PLACE_INPUT, PLACE_OUTPUT, PLACE_SCRATCH } place_kind;

/* Where a run finds a value. All zeros is a null pointer. */
typedef struct place {
    place_kind kind;
    uint32_t index; /* among the bindings, or the program's pieces of scratch */
    scalar fixed;
} place;

typedef struct step {
    const function *function;
    const tenon_node *node;
    void *library;
    void (*code)(void);
    ffi_cif interface;
    int64_t success;
    ffi_type *types[MAX_ARGUMENTS];
    place arguments[MAX_ARGUMENTS];
    void *lists[MAX_ARGUMENTS]; /* that arguments point to; owned */
    place inputs[MAX_OPERANDS];
    place outputs[MAX_OPERANDS];
} step;

typedef struct program {
    uint32_t step_count;
    uint32_t piece_count;
    size_t scratch_bytes;
    step *steps;
    tenon_lifetime *pieces;
} program;

/* choose.c */

/* Declines a node that no function is configured for. Fails if some are, but none of their signatures fits
 * it. */
tenon_status choose_function(const backend *self, tenon_call *call, const tenon_node *node, fit *f,
                             const function **chosen);
tenon_status fail_mismatch(tenon_call *call, const function *tried, const fit *f);
tenon_status claims_custom(void *self, tenon_call *call, const char *custom_name);
tenon_status infer(void *self, tenon_call *call, const tenon_node *node, tenon_type *types,
                   tenon_shape *shapes);
tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node);

/* compile.c */

tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable);
tenon_status release_executable(void *self, tenon_call *call, void *executable);
tenon_status list_devices(void *self, tenon_call *call);

/* execute.c */

tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);

#endif
