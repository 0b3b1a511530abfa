/* The options, declared once for the parser and the help. */
#include "tools/cli/command.h"

#include "tools/io/files.h"

#include <getopt.h>
#include <stdlib.h>

enum { MAX_RUNS = 100000000, MAX_SAMPLES = 10000000, FIRST_CODE = 256 };

typedef enum flag_kind {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_WORDS,
    FLAG_CHANNELS,
    FLAG_FIT,
    FLAG_SAMPLES,
    FLAG_RUNS,
    FLAG_SEED,
    FLAG_SHARE
} flag_kind;

typedef struct flag {
    const char *name;
    char letter;
    const char *value;
    unsigned needs; /* 0: every command takes it */
    flag_kind kind;
    size_t offset;
    const char *help;
} flag;

#define AT(member) offsetof(arguments, member)

static const flag flags[] = {
    {"input", 'i', "[NAME=]FILE...", TAKES_INPUTS, FLAG_WORDS, AT(inputs),
     "arrays, pictures, sounds or numbers, by name or in the model's order"},
    {"zeros", 0, "NAME", TAKES_INPUTS, FLAG_WORDS, AT(zeros), "fill this input with zeros; may be repeated"},
    {"mean", 0, "M[,M,M]", TAKES_INPUTS, FLAG_CHANNELS, AT(pictures.mean),
     "a picture's values are (pixel - M) / S,"},
    {"std", 0, "S[,S,S]", TAKES_INPUTS, FLAG_CHANNELS, AT(pictures.deviation),
     "with pixels in 0..255, or in 0..1 if S is below 1"},
    {"fit", 0, "HOW", TAKES_INPUTS, FLAG_FIT, AT(pictures.fitting),
     "stretch (the default), letterbox or crop a picture"},
    {"bgr", 0, NULL, TAKES_INPUTS, FLAG_SWITCH, AT(pictures.bgr), "the model's pictures have blue first"},
    {"rate", 0, "HZ", TAKES_INPUTS, FLAG_SAMPLES, AT(rate),
     "of the model's sounds (default: what it states, or 16000)"},
    {"shape", 0, "[NAME=]1x3x224x224", TAKES_SHAPES, FLAG_WORDS, AT(shapes),
     "fix an input's free dimensions, or a named one: batch=4; for bench, batch=1..8"},
    {"entry", 0, "NAME", TAKES_SHAPES, FLAG_TEXT, AT(entry), "the entry point (default: the first)"},
    {"seed", 0, "N", TAKES_SEED, FLAG_SEED, AT(seed),
     "for random operators and the inputs that are not given"},
    {"output", 'o', "DIR", TAKES_RESULTS, FLAG_TEXT, AT(output_folder), "write DIR/output_N.npy"},
    {"labels", 0, "FILE", TAKES_RESULTS, FLAG_TEXT, AT(labels_file),
     "one label a line (default: the model's own)"},
    {"draw", 0, "FILE", TAKES_RESULTS, FLAG_TEXT, AT(drawing),
     "save the picture with the boxes or the mask on it"},
    {"save", 0, "[NAME=]FILE", TAKES_RESULTS, FLAG_WORDS, AT(saves),
     "save an output as a picture or a sound; may be repeated"},
    {"threshold", 0, "SCORE", TAKES_RESULTS, FLAG_SHARE, AT(threshold),
     "the least for a box or an event (default: 0.5)"},
    {"stream", 0, NULL, TAKES_RESULTS, FLAG_SWITCH, AT(stream),
     "feed a sound through, and say when classes fire"},
    {"window", 0, "SAMPLES", TAKES_RESULTS, FLAG_SAMPLES, AT(window),
     "for each run of a stream, if the input leaves it free"},
    {"hop", 0, "SAMPLES", TAKES_RESULTS, FLAG_SAMPLES, AT(hop), "how many of those are new (default: all)"},
    {"runs", 0, "N", TAKES_TIMING, FLAG_RUNS, AT(runs), "timed runs (default: about a second's worth)"},
    {"profile", 0, NULL, TAKES_TIMING, FLAG_SWITCH, AT(profile), "give the time of each node"},
    {"trace", 0, "FILE", TAKES_TIMING, FLAG_TEXT, AT(trace_file), "write a Chrome trace"},
    {"dot", 0, NULL, TAKES_DOT, FLAG_SWITCH, AT(dot), "print the graph for Graphviz"},
    {"operators", 0, NULL, TAKES_OPERATORS, FLAG_SWITCH, AT(operators),
     "print the operator reference in Markdown"},
    {"model", 0, "FILE", TAKES_BUNDLE, FLAG_TEXT, AT(model_file), "where the bundle's model is now"},
    {"trust", 0, NULL, TAKES_BUNDLE, FLAG_SWITCH, AT(trust), "take the bundle's libraries and paths too"},
    {"sample", 0, "FILE", TAKES_CONFORM, FLAG_WORDS, AT(samples),
     "a model to try it on as well; may be repeated"},
    {"check", 0, "NAME", TAKES_CONFORM, FLAG_WORDS, AT(checks), "make only this check; may be repeated"},
    {"op", 0, "NAME", TAKES_CONFORM, FLAG_WORDS, AT(ops), "generate cases of only this operator; likewise"},
    {"cases", 0, "N", TAKES_CONFORM, FLAG_RUNS, AT(cases),
     "generated for each operator and type (default: 4, in limited time)"},
    {"tolerance", 0, "SHARE", TAKES_CONFORM, FLAG_SHARE, AT(tolerance),
     "of a float result's largest value, if 0.001 is too strict"},
    {"timeout", 0, "SECONDS", TAKES_CONFORM, FLAG_RUNS, AT(timeout),
     "after which a call has hung (default: 30)"},
    {"config", 'c', "FILE|DIR", 0, FLAG_WORDS, AT(configs),
     "read this in place of the system's settings; may be repeated"},
    {"backends", 0, "A,B", 0, FLAG_TEXT, AT(backends), "in order of preference"},
    {"fallback", 0, "POLICY", 0, FLAG_TEXT, AT(fallback), "allow, warn or deny"},
    {"threads", 0, "N", 0, FLAG_TEXT, AT(threads), "0 uses every core"},
    {"exact", 0, NULL, 0, FLAG_SWITCH, AT(exact), "integer results equal the reference kernels'"},
    {"set", 0, "PLUGIN.KEY=VALUE", 0, FLAG_WORDS, AT(sets), "override a setting; may be repeated"},
    {"json", 0, NULL, 0, FLAG_SWITCH, AT(json), "print one JSON object, or a line for each of several files"},
    {"help", 'h', NULL, 0, FLAG_SWITCH, AT(help), "print this help"},
};

static bool is_taken(const flag *each, const command *chosen)
{
    return !each->needs || (each->needs & chosen->takes);
}

void arguments_print_help(const command *chosen)
{
    printf("Usage: tenon %s %s%s[OPTION]...\n%s.\n\n", chosen->name, chosen->operand,
           *chosen->operand ? " " : "", chosen->summary);
    for (const flag *each = flags; each < flags + COUNT_OF(flags); each++) {
        char letter[] = {'-', each->letter, ',', '\0'};
        if (is_taken(each, chosen))
            printf("  %3s --%s %-*s %s\n", each->letter ? letter : "", each->name,
                   24 - (int)strlen(each->name), each->value ? each->value : "", each->help);
    }
}

static bool read_count(const flag *each, const char *text, uint32_t least, uint32_t most, uint32_t *count)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < least || number > most)
        return REFUSE("--%s takes a whole number from %u to %u, not '%s'", each->name, least, most, text);
    *count = (uint32_t)number;
    return true;
}

static bool read_channels(const flag *each, const char *text, channel_numbers *numbers)
{
    numbers->count = 0;
    for (const char *rest = text; numbers->count < (int)COUNT_OF(numbers->values);) {
        char *end;
        float number = strtof(rest, &end);
        if (end == rest || !isfinite(number) || (*end && *end != ','))
            break;
        numbers->values[numbers->count++] = number;
        if (!*end)
            return true;
        rest = end + 1;
    }
    return REFUSE("--%s takes one number, or one for each channel with commas between, not '%s'", each->name,
                  text);
}

static bool read_share(const flag *each, const char *text, float *share)
{
    char *end;
    *share = strtof(text, &end);
    return (!*end && *share > 0 && *share < 1) ||
           REFUSE("--%s takes a number between 0 and 1, not '%s'", each->name, text);
}

static bool read_fitting(const char *text, picture_fitting *fitting)
{
    static const char *const names[] = {
        [FIT_STRETCH] = "stretch", [FIT_LETTERBOX] = "letterbox", [FIT_CROP] = "crop"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *fitting = (picture_fitting)i;
        if (strcmp(text, names[i]) == 0)
            return true;
    }
    return REFUSE("--fit takes stretch, letterbox or crop, not '%s'", text);
}

static bool store(const flag *each, const char *text, arguments *given)
{
    void *member = (char *)given + each->offset;
    switch (each->kind) {
    case FLAG_SWITCH: *(bool *)member = true; break;
    case FLAG_TEXT: *(const char **)member = text; break;
    case FLAG_WORDS: ADD_WORD(member, "%s", text); break;
    case FLAG_CHANNELS: return read_channels(each, text, member);
    case FLAG_FIT: return read_fitting(text, member);
    case FLAG_SAMPLES: return read_count(each, text, 1, MAX_SAMPLES, member);
    case FLAG_RUNS: return read_count(each, text, 1, MAX_RUNS, member);
    case FLAG_SHARE: return read_share(each, text, member);
    case FLAG_SEED: given->has_seed = true; return read_count(each, text, 0, UINT32_MAX, member);
    }
    return true;
}

static const flag *flag_of(int code)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (code == FIRST_CODE + (int)i || (code && code == flags[i].letter))
            return &flags[i];
    return NULL;
}

static bool take_operand(const command *chosen, const char *word, arguments *given)
{
    if (given->operand || !*chosen->operand)
        return REFUSE("unexpected argument '%s'", word);
    given->operand = word;
    return true;
}

static bool read_words(const command *chosen, int argc, char **argv, arguments *given)
{
    struct option options[COUNT_OF(flags) + 1] = {{0}};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        options[i] = (struct option){flags[i].name, flags[i].value != NULL, NULL, FIRST_CODE + (int)i};
    bool listing_inputs = false;
    const char *last_bare_input = NULL;
    /* The leading '-' yields words that are not options in their place, with code 1. */
    for (int code; (code = getopt_long(argc, argv, "-:i:o:c:h", options, NULL)) != -1;) {
        const flag *found = flag_of(code == 1 && listing_inputs ? 'i' : code);
        if (code == ':')
            return REFUSE("%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            return REFUSE("unknown option -%c", optopt);
        if (code == '?')
            return REFUSE("unknown option %s", argv[optind - 1]);
        if (found && !is_taken(found, chosen))
            return REFUSE("%s does not take --%s", chosen->name, found->name);
        if (!(found ? store(found, optarg, given) : take_operand(chosen, optarg, given)))
            return false;
        listing_inputs = found && found->letter == 'i';
        if (listing_inputs)
            last_bare_input = code == 1 ? optarg : NULL;
    }
    for (; optind < argc; optind++)
        if (!take_operand(chosen, argv[optind], given))
            return false;
    /* As in "-i cat.png model.onnx". */
    if (!given->operand && last_bare_input) {
        given->operand = last_bare_input;
        free((char *)given->inputs.words[--given->inputs.count]);
    }
    return true;
}

static bool check_results(const arguments *given)
{
    file_format format;
    if (given->drawing && (!format_of_name(given->drawing, &format) || format >= FORMAT_WAV))
        return REFUSE("--draw takes a file that ends in .png, .jpg or .bmp, not '%s'", given->drawing);
    for (uint32_t i = 0; i < given->saves.count; i++)
        if (!format_of_name(given->saves.words[i], &format))
            return REFUSE("--save takes a file that ends in .png, .jpg, .bmp, .wav or .flac, not '%s'",
                          given->saves.words[i]);
    if (given->stream && (given->drawing || given->saves.count || given->output_folder))
        return REFUSE("--stream cannot go with --draw, --save or --output");
    return given->stream || (!given->window && !given->hop) || REFUSE("--window and --hop need --stream");
}

bool arguments_parse(const command *chosen, int argc, char **argv, arguments *given)
{
    *given = (arguments){.seed = 1, .timeout = 30, .threshold = 0.5F};
    if (!read_words(chosen, argc, argv, given))
        return false;
    if (!given->help && !given->operand && *chosen->operand && *chosen->operand != '[')
        return REFUSE("%s needs a %s", chosen->name, chosen->operand);
    if (given->json && (given->dot || given->operators))
        return REFUSE("--json cannot go with --%s", given->dot ? "dot" : "operators");
    for (int i = 0; i < given->pictures.deviation.count; i++)
        if (given->pictures.deviation.values[i] <= 0)
            return REFUSE("--std must be above 0");
    return check_results(given);
}

void arguments_free(arguments *given)
{
    for (const flag *each = flags; each < flags + COUNT_OF(flags); each++)
        if (each->kind == FLAG_WORDS)
            free_words((void *)((char *)given + each->offset));
}
