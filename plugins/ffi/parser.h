/* The tokens and expressions of a signature. After the first error the text reads as ended and each function
 * returns a dummy, so callers need no checks. */
#ifndef FFI_PARSER_H
#define FFI_PARSER_H

#include "signature.h"

typedef struct parser {
    signature *into;
    const char *rest; /* never starts with a blank */
    parse_error *why;
    bool failed;
    uint32_t depth;
    symbol dummy_symbol;
    term dummy_term;
} parser;

typedef struct word {
    const char *start;
    int length; /* 0 if no name is there */
} word;

void parser_skip(parser *p, size_t bytes);
/* The message also shows where the parser stands. */
TENON_PRINTF(2, 3) void parser_fail(parser *p, const char *format, ...);

/* Takes punctuation, or whole words with spaces between, if they come next. */
bool take(parser *p, const char *expected);
void expect(parser *p, const char *expected);
word peek_name(const parser *p);
word expect_name(parser *p, const char *what);
/* What follows the name that comes next. */
const char *after_name(const parser *p);
const char *keep_text(parser *p, word text);
const char *expect_quoted(parser *p);

const symbol *find_symbol(const parser *p, word name);
const symbol *expect_symbol(parser *p);
const symbol *expect_tensor(parser *p);
symbol *add_symbol(parser *p, word name, symbol_kind kind);

const term *parse_expression(parser *p);
const term *parse_integer_expression(parser *p);

#endif
