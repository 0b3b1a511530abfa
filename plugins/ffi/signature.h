/* One configured operator: its operands, attributes and C function, as doc/ffi.md spells them. */
#ifndef FFI_SIGNATURE_H
#define FFI_SIGNATURE_H

#include <tenon/plugin.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { MAX_OPERANDS = 16, MAX_ARGUMENTS = 32, MAX_SYMBOLS = 64, MAX_TERMS = 256, MAX_TEXT_BYTES = 2048 };

typedef enum symbol_kind {
    SYMBOL_INPUT,
    SYMBOL_OUTPUT,
    SYMBOL_DIMENSION,
    SYMBOL_AXES, /* any number of dimensions; as a number, their product */
    SYMBOL_INT,  /* this and the rest are attributes */
    SYMBOL_REAL,
    SYMBOL_TEXT,
    SYMBOL_INTS,
    SYMBOL_REALS,
} symbol_kind;

typedef struct symbol {
    symbol_kind kind;
    uint32_t operand; /* of a tensor: its place among the node's inputs or outputs */
    const char *name;
    const struct term *default_number; /* of an attribute, or NULL */
    const char *default_text;
} symbol;

typedef enum term_kind {
    TERM_LITERAL,
    TERM_SYMBOL,
    TERM_ITEM, /* symbol[left] */
    TERM_COUNT,
    TERM_BYTES,
    TERM_RANK,
    TERM_SCALE,
    TERM_ZERO_POINT,
    TERM_ADD, /* this and the rest take left and right */
    TERM_SUBTRACT,
    TERM_MULTIPLY,
    TERM_DIVIDE,
    TERM_REMAINDER,
    TERM_MIN,
    TERM_MAX,
} term_kind;

typedef struct number {
    bool known; /* false if it follows from a free dimension */
    int64_t integer;
    double real; /* set for an integer too */
} number;

typedef struct term {
    term_kind kind;
    bool is_real;
    number literal;
    const symbol *symbol;
    const struct term *left;
    const struct term *right;
} term;

typedef struct operand {
    const symbol *symbol;
    tenon_type type;
    bool optional;
    int32_t rank; /* without `axes` */
    const term *dims[TENON_MAX_RANK];
    const symbol *axes; /* or NULL; they stand before dims[axes_at] */
    int32_t axes_at;
    const symbol *copy_of; /* the input that an output starts as, or NULL for zeros */
} operand;

typedef enum c_class { C_SIGNED, C_UNSIGNED, C_BOOL, C_REAL } c_class;

typedef struct c_type {
    const char *name;
    c_class class;
    size_t bytes;
} c_type;

typedef enum argument_kind {
    ARGUMENT_NUMBER,
    ARGUMENT_REFERENCE, /* to a number */
    ARGUMENT_SYMBOL,    /* a pointer to a tensor, a text or a list */
    ARGUMENT_SHAPE,
    ARGUMENT_TEXT, /* or a null pointer */
    ARGUMENT_SCRATCH,
} argument_kind;

typedef struct argument {
    argument_kind kind;
    const c_type *type;
    const term *term;
    const symbol *symbol;
    const char *text;
} argument;

/* It points into itself, so it must not move. */
typedef struct signature {
    const char *function;
    const c_type *result;        /* NULL for void */
    const symbol *result_output; /* takes the result, or NULL */
    const term *success;         /* the only result that is no failure, or NULL */
    uint32_t input_count;
    uint32_t output_count;
    uint32_t argument_count;
    uint32_t symbol_count;
    uint32_t term_count;
    size_t text_bytes;
    operand inputs[MAX_OPERANDS];
    operand outputs[MAX_OPERANDS];
    argument arguments[MAX_ARGUMENTS];
    symbol symbols[MAX_SYMBOLS];
    term terms[MAX_TERMS];
    char texts[MAX_TEXT_BYTES];
} signature;

/* In this order, each may use the names of those before. */
typedef enum signature_part {
    PART_ATTRIBUTES,
    PART_INPUTS,
    PART_OUTPUTS,
    PART_FUNCTION,
    PART_COUNT
} signature_part;

typedef struct parse_error {
    char text[256];
} parse_error;

/* Adds one part to a signature that started as zeros. */
bool signature_parse(signature *into, signature_part part, const char *text, parse_error *why);

static inline bool is_tensor(const symbol *named)
{
    return named->kind == SYMBOL_INPUT || named->kind == SYMBOL_OUTPUT;
}

static inline bool is_list(const symbol *named)
{
    return named->kind == SYMBOL_INTS || named->kind == SYMBOL_REALS;
}

#endif
