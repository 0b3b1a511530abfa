/* Parsing signatures and fitting them to nodes, without a runtime. */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/inspect.h>
#include <tenon/sdk/edit.h>

#include "plugins/ffi/fit.h"
#include "tests/ffi/options.h"
#include "tests/support/suite.h"

static signature parsed;
static parse_error why;
static fit fitted;

/* The parts are separated by '|'. Each is copied to a block of its own size, for the sanitizers. */
static bool parse(const char *text)
{
    memset(&parsed, 0, sizeof parsed);
    bool sound = true;
    for (signature_part part = 0; part < PART_COUNT && sound && text; part++) {
        char *own = strndup(text, strcspn(text, "|"));
        REQUIRE(own);
        sound = signature_parse(&parsed, part, own, &why);
        free(own);
        text = strchr(text, '|') ? strchr(text, '|') + 1 : NULL;
    }
    return sound;
}

/* To a node with two float inputs and one output. Returns the output, or the cause of the misfit. */
static const char *fit_to(tenon_shape a, tenon_shape b, const void *options, size_t bytes)
{
    static const tenon_host host = {.format_tensor = tenon_format_tensor};
    static char text[128];
    static tenon_tensor tensors[3];
    static const tenon_tensor *const operands[] = {tensors, tensors + 1, tensors + 2};
    static tenon_attr data;
    static const tenon_node node = {.input_count = 2,
                                    .output_count = 1,
                                    .attr_count = 1,
                                    .inputs = operands,
                                    .outputs = operands + 2,
                                    .attrs = &data};
    tensors[0] = (tenon_tensor){.type = TENON_TYPE_FLOAT32, .shape = a};
    tensors[1] = (tenon_tensor){.type = TENON_TYPE_FLOAT32, .shape = b};
    data = (tenon_attr){TENON_ATTR_CUSTOM_DATA, (uint32_t)bytes, options};
    if (!fit_types(&fitted, &host, &parsed, &node) || !fit_shapes(&fitted))
        return fitted.cause;
    tenon_format_tensor(text, sizeof text, parsed.outputs[0].type,
                        &binding_of(&fitted, parsed.outputs[0].symbol)->shape);
    return text;
}

TEST(mistakes_name_the_cause_and_the_place)
{
    static const char *const cases[][2] = {
        {"double x", "expected int, float or text, before 'double x'"},
        {"int k = 0.5", "a whole number is needed"},
        {"int k = k", "'k' is not declared"},
        {"int k, float k", "'k' is declared twice"},
        {"int k = 99999999999999999999", "the number is too large"},
        {"text t = \"open", "expected a text between double quotes"},
        {"|float32 x[n] float32 y[n]", "expected ',', before 'float32 y[n]'"},
        {"|float32 x", "expected '[', at the end"},
        {"|float32 x[a..., b...]", "at most one '...'"},
        {"|float32 x[n, n...]", "'n' is declared as something else"},
        {"|float32 x[1,1,1,1,1,1,1,1,1]", "at most 8 dimensions"},
        {"|optional float32 x[n]", "'n' must first appear in the shape of a required input"},
        {"|float32 x[n]|float32 y[...]", "'...' must first appear"},
        {"|float32 x[n]|float32 y[count(y)]", "'y' is not declared"},
        {"|float32 x[n]|int8 y[n] = x", "'x' is not an input of type int8"},
        {"|float32 x[n]||f(x)", "expected the result's type"},
        {"|float32 x[n]||void f(x, n)", "a number needs its C type"},
        {"|float32 x[n]||void f(1)", "a number needs its C type"},
        {"|float32 x[n]||void f(float *x)", "a tensor is passed by its name alone"},
        {"|float32 x[n]||void f(const float *x)", "expected a C type, or a declared tensor"},
        {"|float32 x[n]||void f(int x)", "'x' is not a number"},
        {"|float32 x[n]||void f(int size(x))", "expected count, bytes"},
        {"|float32 x[n]||void f(float n % 1.5)", "% takes whole numbers"},
        {"|float32 x[n]||void f(x) == 0", "only a whole-number result"},
        {"|float32 x[n]||void f(x) x", "expected nothing more"},
        {"|float32 x[n]||x = int f()", "'x' is not an output"},
        {"||int32 y[]|y = float f()", "cannot take a result of type float"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK(!parse(cases[i][0]));
        CHECK_CONTAINS(why.text, cases[i][1]);
    }
}

TEST(limits_are_refusals)
{
    static const char *const cases[][3] = {
        {"int k = ", "(", "nested more than 32 deep"},
        {"int k = ", "-", "nested more than 32 deep"},
        {"int k = ", "1 + ", "more than 256 terms"},
        {"", "int a#, ", "more than 64 names"},
        {"|", "int8 x#[], ", "more than 16"},
        {"|||void f(", "null, ", "more than 32 arguments"},
        {"", "int an_attribute_with_a_rather_long_name_#, ", "more than 2048 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        static char text[65536];
        const char *piece = cases[i][1], *mark = strchrnul(piece, '#');
        char *end = stpcpy(text, cases[i][0]);
        for (int j = 1; j <= 1000; j++)
            end += sprintf(end, "%.*s%.0d%s", (int)(mark - piece), piece, *mark ? j : 0, mark + !!*mark);
        CHECK(!parse(text));
        CHECK_CONTAINS(why.text, cases[i][2]);
    }
}

TEST(outputs_follow_from_inputs_and_attributes)
{
    const tenon_shape any = {.rank = TENON_UNKNOWN}, none = {0};
    const struct {
        const char *operands;
        tenon_shape a, b;
        const char *expected;
    } cases[] = {
        {"a[m, n], float32 b[n]|float32 y[n, m]", TENON_SHAPE(2, -1), TENON_SHAPE(3), "float32[3,2]"},
        {"a[m, n], float32 b[n]|float32 y[n, m * 2]", any, TENON_SHAPE(3), "float32[3,?]"},
        {"a[...], float32 b[...]|int8 y[1, ..., 2]", TENON_SHAPE(-1, 4), TENON_SHAPE(3, -1), "int8[1,3,4,2]"},
        {"a[...], float32 b[]|float32 y[..., 2]", any, none, "float32[...]"},
        {"a[n, r..., c], float32 b[]|float32 y[r, c - n]", TENON_SHAPE(1, 2, 3, 4), none, "float32[6,3]"},
        {"a[n], float32 b[n * 2]|float32 y[(n + 1) / 2 - -1]", TENON_SHAPE(5), TENON_SHAPE(10), "float32[4]"},
        {"a[], float32 b[]|float32 y[-k, pads[2], count(pair), on]", none, none, "float32[300,70000,2,1]"},
        {"a[...], float32 b[...]|float32 y[]", TENON_SHAPE(2), TENON_SHAPE(2, 1), "but '...' stands for [2]"},
        {"a[n], float32 b[n * 2]|float32 y[]", TENON_SHAPE(5), TENON_SHAPE(9), "its axis 0 must be 10"},
        {"a[..., m, n], float32 b[]|float32 y[]", TENON_SHAPE(5), none, "gives it at least 2 dimensions"},
        {"a[], int8 b[]|float32 y[]", none, none, "input 'b' is float32, not int8"},
        {"a[], float32 b[], float32 c[]|float32 y[]", none, none, "input 'c' is absent"},
        {"a[n], float32 b[]|float32 y[n - 6]", TENON_SHAPE(5), none, "a dimension of -1"},
        {"a[n], float32 b[]|float32 y[1 / n]", TENON_SHAPE(0), none, "divides by zero"},
        {"a[], float32 b[]|float32 y[k * 0x7fffffffffffffff]", none, none, "overflows"},
        {"a[], float32 b[]|float32 y[pads[3]]", none, none, "'pads' has no item 3"},
        {"a[], float32 b[]|float32 y[zero_point(a)]", none, none, "not quantised"},
        {"a[...], float32 b[]|float32 y[1,1,1,1,1,1,1, ...]", TENON_SHAPE(1, 1), none,
         "more than 8 dimensions"},
        {"a[n], float32 b[]|float32 y[n + 1] = a", TENON_SHAPE(5), none, "cannot start as 'a'"},
        {"a[n], float32 b[]|float32 y[n]|y = int f()", TENON_SHAPE(5), none, "but has 5 elements"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, SAMPLE_ATTRIBUTES "|float32 %s", cases[i].operands);
        REQUIRE(parse(text));
        CHECK_CONTAINS(fit_to(cases[i].a, cases[i].b, sample_options, sizeof sample_options),
                       cases[i].expected);
    }
    REQUIRE(parse("int absent|float32 a[], float32 b[]|float32 y[]"));
    CHECK_CONTAINS(fit_to(none, none, "", 0), "has no attribute 'absent'");
    REQUIRE(parse("int alpha|float32 a[], float32 b[]|float32 y[]"));
    CHECK_CONTAINS(fit_to(none, none, sample_options, sizeof sample_options), "other than a whole number");
}

static const char sample[] = SAMPLE_SIGNATURE("|");

/* Returns whether it fitted, having evaluated all that a compilation would. */
static bool fit_and_evaluate(const void *options, size_t bytes)
{
    CHECK(*fit_to(TENON_SHAPE(2, 3), TENON_SHAPE(3), options, bytes));
    for (uint32_t i = 0; i < parsed.argument_count && !fitted.failed; i++)
        if (parsed.arguments[i].term)
            CHECK(evaluate(&fitted, parsed.arguments[i].term).known || fitted.failed);
    return fit_is_valid(&fitted);
}

TEST(every_flexbuffers_form_gives_its_value)
{
    REQUIRE(parse(sample) && fit_and_evaluate(sample_options, sizeof sample_options));
    CHECK(evaluate(&fitted, parsed.arguments[2].term).integer == 1);
    CHECK(evaluate(&fitted, parsed.arguments[3].term).real == 1.5);
    CHECK(strcmp(binding_of(&fitted, parsed.arguments[5].symbol)->text, "edge") == 0);
}

TEST(mutated_signatures_are_parsed_or_refused)
{
    static const char marks[] = "[](),=&*/%+-.;'\"| \n\xc3_019exabnry";
    enum { ROUNDS = 30000 };
    uint64_t seed = 1;
    int fitting = 0;
    for (int round = 0; round < ROUNDS; round++) {
        char text[2 * sizeof sample];
        memcpy(text, sample, sizeof sample);
        for (int edits = random_between(&seed, 1, 3); edits--;) {
            size_t length = strlen(text), at = random_next(&seed) % length;
            size_t dropped = random_next(&seed) % 4 % (length - at), added = random_next(&seed) % 8;
            memmove(text + at + added, text + at + dropped, length - at - dropped + 1);
            memcpy(text + at, sample + random_next(&seed) % (sizeof sample - 8), added);
            if (random_next(&seed) % 2)
                text[at] = marks[random_next(&seed) % (sizeof marks - 1)];
        }
        if (parse(text))
            fitting += parsed.output_count && fit_and_evaluate(sample_options, sizeof sample_options);
        else
            CHECK(strstr(why.text, ", before '") || strstr(why.text, ", at the end"));
    }
    CHECK(fitting > ROUNDS / 200 && fitting < ROUNDS / 2);
}

TEST(mutated_options_are_read_or_refused)
{
    enum { ROUNDS = 30000 };
    uint64_t seed = 2;
    int fitting = 0;
    uint8_t *options = malloc(sizeof sample_options);
    REQUIRE(options);
    CHECK(parse(sample));
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(options, sample_options, sizeof sample_options);
        for (int edits = random_between(&seed, 1, 3); edits--;)
            options[random_next(&seed) % sizeof sample_options] = (uint8_t)random_next(&seed);
        size_t skipped = round % 8 ? 0 : random_next(&seed) % sizeof sample_options;
        fitting += fit_and_evaluate(options + skipped, sizeof sample_options - skipped);
    }
    free(options);
    CHECK(fitting > ROUNDS / 200 && fitting < ROUNDS / 2);
}
