/* What the recipes for generated models are written with. */
#ifndef TOOLS_CONFORM_MAKER_H
#define TOOLS_CONFORM_MAKER_H

#include <tenon/sdk/edit.h>

#include "tools/conform/test_case.h"

enum { MOST_OPERANDS = 11, MOST_RESULTS = 4, MOST_ATTRS = 12 };

typedef struct maker {
    tenon_cursor at;
    draft *draft;
    uint64_t random;
    tenon_type type;
    uint32_t input_count;
    size_t input_bytes;
    size_t constant_bytes;
    bool is_full;

    /* The node that is being put together. */
    struct sketch {
        tenon_op op;
        uint32_t operand_count;
        uint32_t attr_count;
        const tenon_tensor *operands[MOST_OPERANDS];
        const tenon_tensor *results[MOST_RESULTS]; /* NULL: finish_node() chooses */
        tenon_attr attrs[MOST_ATTRS];
        union {
            int32_t ints[TENON_MAX_RANK];
            float floats[TENON_MAX_RANK];
        } values[MOST_ATTRS];
    } node;
} maker;

/* Where an operand's values come from. In a FREE_INPUT the model leaves the first dimension open. */
typedef enum origin { INPUT, FREE_INPUT, CONSTANT, EITHER } origin;

/* Real values. Plain integers are these times four. */
typedef struct range {
    float low;
    float high;
} range;

#define USUAL ((range){-2, 2})
#define POSITIVE ((range){0.25F, 2})

int32_t between(maker *m, int32_t least, int32_t most);
bool one_in(maker *m, int32_t count);
bool is_quantised_type(tenon_type type);
/* Mostly small, but also long enough to fill vectors and leave a remainder. */
int32_t any_length(maker *m);
tenon_shape any_shape(maker *m, int32_t least_rank, int32_t most_rank);
/* One that broadcasts to `whole`. */
tenon_shape part_of(maker *m, tenon_shape whole);

/* These append an operand to the node, and return it. */
const tenon_tensor *put(maker *m, const tenon_tensor *operand);
const tenon_tensor *put_numbers(maker *m, origin from, tenon_shape shape, range values);
/* `quant` may be NULL. */
const tenon_tensor *put_typed(maker *m, origin from, tenon_type type, const tenon_quant *quant,
                              tenon_shape shape, range values);
/* Zeros, whose place is in *data for the caller to fill. */
const tenon_tensor *put_blank(maker *m, origin from, tenon_type type, const tenon_quant *quant,
                              tenon_shape shape, void **data);
void put_list(maker *m, const int32_t *numbers, int32_t count);
/* Weights for the first operand, and perhaps a bias. */
void put_weights(maker *m, tenon_shape shape, int32_t channel_axis, bool may_have_bias);
void store_element(void *data, tenon_type type, size_t index, double value);

/* `values` are int32_t or float, as the attribute's type is. */
void set_attr(maker *m, tenon_attr_key key, const void *values, int32_t count);
#define SET_INTS(m, key, ...) set_attr(m, TENON_ATTR_##key, TENON_LIST(int32_t, __VA_ARGS__))
#define SET_FLOATS(m, key, ...) set_attr(m, TENON_ATTR_##key, TENON_LIST(float, __VA_ARGS__))
/* A tensor for the node to compute, quantised to hold `values` if its type is. */
const tenon_tensor *new_result(maker *m, tenon_type type, range values);

void start_node(maker *m, tenon_op op);
/* Sets some of the attributes that need not agree with the operands. */
void vary_attributes(maker *m);
/* Adds it to the graph. Returns NULL if that failed. */
const tenon_node *finish_node(maker *m);

/* recipes.c: the operands and attributes of one node. networks.c: a whole graph. */
void follow_recipe(maker *m);
void make_network(maker *m);

#endif
