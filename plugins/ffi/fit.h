/* Fits a signature to a node: gives each name its value, and evaluates terms. */
#ifndef FFI_FIT_H
#define FFI_FIT_H

#include <tenon/sdk/flexbuffer.h>

#include "signature.h"

typedef struct binding {
    number number;
    bool bound;             /* of a dimension or axes: an input has given the value */
    tenon_shape shape;      /* of a tensor or axes */
    const char *text;       /* lives as long as the node and the signature */
    struct tenon_flex list; /* of a list attribute */
} binding;

/* It points into itself, so it must not move. Only the first mismatch is kept; values mean nothing after it.
 */
typedef struct fit {
    const tenon_host *host;
    const signature *signature;
    const tenon_node *node;
    struct tenon_fb options;
    bool failed;
    char cause[400];
    binding bindings[MAX_SYMBOLS];
} fit;

/* Looks only at the operands' number and types, so that the answer is the same for every shape. */
bool fit_types(fit *f, const tenon_host *host, const signature *wanted, const tenon_node *node);
/* After fit_types(): reads the attributes, matches the inputs' shapes, and derives the outputs'. */
bool fit_shapes(fit *f);
/* Whether all that was read and evaluated so far fits. */
bool fit_is_valid(fit *f);

TENON_PRINTF(2, 3) void mismatch(fit *f, const char *format, ...);
number evaluate(fit *f, const term *of);
/* NULL for an absent input. */
const tenon_tensor *tensor_named(const fit *f, const symbol *name);
number list_item(fit *f, const symbol *list, int64_t index);
/* Checks that an attribute, or an item of one, is the kind of number that was declared. */
number number_in(fit *f, const symbol *attribute, struct tenon_flex value);

static inline binding *binding_of(fit *f, const symbol *name)
{
    return &f->bindings[name - f->signature->symbols];
}

#endif
