/* Matches float arithmetic as polynomials and products, not node by node, because exporters order and group
 * the same formula in many ways. */
#ifndef OPTIMISE_ALGEBRA_H
#define OPTIMISE_ALGEBRA_H

#include "optimise.h"

/* The node that computes the tensor in float32, if it has this operator and no clamp or rounding. */
const tenon_node *computed_by(tensor t, tenon_op op);

/* Exporters write constants such as sqrt(2) with as few as five digits. */
bool is_about(double value, double expected);

enum { POLYNOMIAL_TERMS = 4, PRODUCT_FACTORS = 2 };

typedef struct polynomial {
    double terms[POLYNOMIAL_TERMS]; /* by power */
} polynomial;

/* Whether the tensor is a polynomial in x with scalar coefficients. */
bool read_polynomial(tensor t, tensor x, polynomial *result);
/* The same for what a node computes before its own clamp. */
bool read_unclamped(const tenon_node *node, tensor x, polynomial *result);
bool polynomial_is_about(const polynomial *p, double factor, polynomial expected);

typedef struct product {
    double coefficient;
    tensor factors[PRODUCT_FACTORS];
} product;

/* Whether the node multiplies two tensors and any scalars, through results that nothing else uses. */
bool read_product(const tenon_node *node, product *result);
/* What the tensor is a scalar multiple of, or NULL. The factor goes into *scale. */
tensor scaled_operand(tensor t, double *scale);
/* Steps back over multiplies and divides by scalars that nothing else uses, and gathers them in *scale. */
tensor without_scale(tensor t, double *scale);

#endif
