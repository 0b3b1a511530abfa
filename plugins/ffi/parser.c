#include "parser.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 32, MAX_NAME_BYTES = 255 };

static const char blanks[] = " \t\r\n", digits[] = "0123456789";
static const char name_letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

void parser_skip(parser *p, size_t bytes)
{
    if (!p->failed)
        p->rest += bytes + strspn(p->rest + bytes, blanks);
}

void parser_fail(parser *p, const char *format, ...)
{
    if (p->failed)
        return;
    char cause[200];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    snprintf(p->why->text, sizeof p->why->text, *p->rest ? "%s, before '%.24s'" : "%s, at the end%.0s", cause,
             p->rest);
    p->failed = true;
    p->rest = "";
}

bool take(parser *p, const char *expected)
{
    const char *at = p->rest;
    while (*expected) {
        size_t length = strcspn(expected, " ");
        if (strncmp(at, expected, length) != 0 ||
            (strspn(expected, name_letters) && strspn(at, name_letters) != length))
            return false;
        at += length + strspn(at + length, blanks);
        expected += length + (expected[length] == ' ');
    }
    p->rest = at;
    return true;
}

void expect(parser *p, const char *expected)
{
    if (!take(p, expected))
        parser_fail(p, "expected '%s'", expected);
}

word peek_name(const parser *p)
{
    size_t length = strspn(p->rest, digits) ? 0 : strspn(p->rest, name_letters);
    return (word){p->rest, length <= MAX_NAME_BYTES ? (int)length : 0};
}

const char *after_name(const parser *p)
{
    const char *end = p->rest + peek_name(p).length;
    return end + strspn(end, blanks);
}

word expect_name(parser *p, const char *what)
{
    word name = peek_name(p);
    if (!name.length)
        parser_fail(p, "expected %s", what);
    parser_skip(p, (size_t)name.length);
    return name;
}

const char *keep_text(parser *p, word text)
{
    signature *into = p->into;
    if ((size_t)text.length >= MAX_TEXT_BYTES - into->text_bytes) {
        parser_fail(p, "the names and texts take more than %d bytes", MAX_TEXT_BYTES);
        return "";
    }
    char *kept = memcpy(into->texts + into->text_bytes, text.start, (size_t)text.length);
    into->text_bytes += (size_t)text.length + 1;
    return kept;
}

const char *expect_quoted(parser *p)
{
    const char *closing = *p->rest == '"' ? strchr(p->rest + 1, '"') : NULL;
    if (!closing) {
        parser_fail(p, "expected a text between double quotes");
        return "";
    }
    size_t length = (size_t)(closing - p->rest) - 1;
    const char *kept =
        keep_text(p, (word){p->rest + 1, length < MAX_TEXT_BYTES ? (int)length : MAX_TEXT_BYTES});
    parser_skip(p, length + 2);
    return kept;
}

const symbol *find_symbol(const parser *p, word name)
{
    for (const symbol *each = p->into->symbols; each < p->into->symbols + p->into->symbol_count; each++)
        if (strncmp(each->name, name.start, (size_t)name.length) == 0 && !each->name[name.length])
            return each;
    return NULL;
}

const symbol *expect_symbol(parser *p)
{
    word name = expect_name(p, "a name");
    const symbol *found = find_symbol(p, name);
    if (!found)
        parser_fail(p, "'%.*s' is not declared", name.length, name.start);
    return p->failed ? &p->dummy_symbol : found;
}

const symbol *expect_tensor(parser *p)
{
    const symbol *found = expect_symbol(p);
    if (!is_tensor(found))
        parser_fail(p, "'%s' is not an input or output", found->name);
    return found;
}

symbol *add_symbol(parser *p, word name, symbol_kind kind)
{
    if (find_symbol(p, name))
        parser_fail(p, "'%.*s' is declared twice", name.length, name.start);
    if (p->into->symbol_count == MAX_SYMBOLS)
        parser_fail(p, "there are more than %d names", MAX_SYMBOLS);
    symbol *added = p->failed ? &p->dummy_symbol : &p->into->symbols[p->into->symbol_count++];
    *added = (symbol){.kind = kind, .name = keep_text(p, name)};
    return added;
}

static const term *add_term(parser *p, term made)
{
    if (p->into->term_count == MAX_TERMS)
        parser_fail(p, "the expressions have more than %d terms", MAX_TERMS);
    if (p->failed)
        return &p->dummy_term;
    p->into->terms[p->into->term_count] = made;
    return &p->into->terms[p->into->term_count++];
}

static const term *integer_term(parser *p, int64_t value)
{
    return add_term(p, (term){.literal = {true, value, (double)value}});
}

static const term *combine(parser *p, term_kind kind, const term *left, const term *right)
{
    term made = {.kind = kind, .is_real = left->is_real || right->is_real, .left = left, .right = right};
    if (kind == TERM_REMAINDER && made.is_real)
        parser_fail(p, "%% takes whole numbers");
    return add_term(p, made);
}

static const term *parse_number(parser *p)
{
    char *end, *integer_end;
    /* The application's locale may have another decimal point. glibc's "C" locale takes no memory. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) {
        parser_fail(p, "%s", strerror(errno));
        return &p->dummy_term;
    }
    double real = strtod_l(p->rest, &end, plain);
    freelocale(plain);
    errno = 0;
    int64_t integer = strtoll(p->rest, &integer_end, strncasecmp(p->rest, "0x", 2) == 0 ? 16 : 10);
    bool is_real = end > integer_end;
    if (is_real ? !isfinite(real) : errno == ERANGE)
        parser_fail(p, "the number is too large");
    parser_skip(p, (size_t)(end - p->rest) + (is_real && (*end == 'f' || *end == 'F')));
    return is_real ? add_term(p, (term){.is_real = true, .literal = {true, 0, real}})
                   : integer_term(p, integer);
}

static const term *parse_function(parser *p)
{
    static const struct {
        const char *opening;
        term_kind kind;
    } functions[] = {{"count (", TERM_COUNT}, {"bytes (", TERM_BYTES},           {"rank (", TERM_RANK},
                     {"scale (", TERM_SCALE}, {"zero_point (", TERM_ZERO_POINT}, {"min (", TERM_MIN},
                     {"max (", TERM_MAX}};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!take(p, functions[i].opening))
            continue;
        term_kind kind = functions[i].kind;
        if (kind == TERM_MIN || kind == TERM_MAX) {
            const term *left = parse_expression(p);
            expect(p, ",");
            return combine(p, kind, left, parse_expression(p));
        }
        const symbol *found = find_symbol(p, peek_name(p));
        found = kind == TERM_COUNT && found && is_list(found) ? expect_symbol(p) : expect_tensor(p);
        return add_term(p, (term){.kind = kind, .is_real = kind == TERM_SCALE, .symbol = found});
    }
    parser_fail(p, "expected count, bytes, rank, scale, zero_point, min or max");
    return &p->dummy_term;
}

static const term *parse_name(parser *p)
{
    const symbol *found = expect_symbol(p);
    term made = {.kind = TERM_SYMBOL,
                 .is_real = found->kind == SYMBOL_REAL || found->kind == SYMBOL_REALS,
                 .symbol = found};
    if (is_tensor(found) || found->kind == SYMBOL_TEXT)
        parser_fail(p, "'%s' is not a number", found->name);
    if (is_list(found)) {
        expect(p, "[");
        made.kind = TERM_ITEM;
        made.left = parse_integer_expression(p);
        expect(p, "]");
    }
    return add_term(p, made);
}

static const term *parse_factor(parser *p)
{
    const char *at = p->rest;
    const term *result = &p->dummy_term;
    if (++p->depth > MAX_DEPTH) {
        parser_fail(p, "the expression is nested more than %d deep", MAX_DEPTH);
    } else if (take(p, "-")) {
        const term *minus_one = integer_term(p, -1);
        result = combine(p, TERM_MULTIPLY, minus_one, parse_factor(p));
    } else if (strspn(at + (*at == '.'), digits)) {
        result = parse_number(p);
    } else if (at[0] == '\'' && at[1] > 0 && at[1] < 0x7f && at[2] == '\'') {
        parser_skip(p, 3);
        result = integer_term(p, at[1]);
    } else if (*after_name(p) == '(') {
        result = take(p, "(") ? parse_expression(p) : parse_function(p);
        expect(p, ")");
    } else if (peek_name(p).length) {
        result = parse_name(p);
    } else {
        parser_fail(p, "expected a number or a name");
    }
    p->depth--;
    return result;
}

static const term *parse_product(parser *p)
{
    for (const term *left = parse_factor(p);;) {
        term_kind kind = take(p, "*")   ? TERM_MULTIPLY
                         : take(p, "/") ? TERM_DIVIDE
                         : take(p, "%") ? TERM_REMAINDER
                                        : TERM_LITERAL;
        if (kind == TERM_LITERAL)
            return left;
        left = combine(p, kind, left, parse_factor(p));
    }
}

const term *parse_expression(parser *p)
{
    for (const term *left = parse_product(p);;) {
        term_kind kind = take(p, "+") ? TERM_ADD : take(p, "-") ? TERM_SUBTRACT : TERM_LITERAL;
        if (kind == TERM_LITERAL)
            return left;
        left = combine(p, kind, left, parse_product(p));
    }
}

const term *parse_integer_expression(parser *p)
{
    const term *result = parse_expression(p);
    if (result->is_real)
        parser_fail(p, "a whole number is needed, not a real one");
    return result;
}
