/* The command line, and the commands that act on it. */
#ifndef TOOLS_COMMAND_H
#define TOOLS_COMMAND_H

#include "tools/io/output.h"
#include "tools/io/picture.h"

/* The groups of options that only some commands take. */
enum {
    TAKES_INPUTS = 1 << 0,
    TAKES_SHAPES = 1 << 1,
    TAKES_SEED = 1 << 2,
    TAKES_RESULTS = 1 << 3,
    TAKES_TIMING = 1 << 4,
    TAKES_DOT = 1 << 5,
    TAKES_OPERATORS = 1 << 6,
    TAKES_BUNDLE = 1 << 7,
    TAKES_CONFORM = 1 << 8,
};

typedef struct arguments {
    const char *operand; /* the model, or the file to check */
    const char *backends;
    const char *fallback;
    const char *threads;
    const char *entry;
    const char *output_folder;
    const char *labels_file;
    const char *drawing;
    const char *trace_file;
    const char *model_file;
    word_list configs;
    word_list sets;
    word_list inputs;
    word_list zeros;
    word_list saves;
    word_list shapes;
    word_list samples;
    word_list checks;
    word_list ops;
    picture_options pictures;
    uint32_t runs;              /* 0: not given */
    uint32_t rate, window, hop; /* likewise */
    uint32_t seed;
    uint32_t cases;
    uint32_t timeout;
    float tolerance; /* 0: not given */
    float threshold;
    bool has_seed;
    bool stream;
    bool exact;
    bool json;
    bool profile;
    bool dot;
    bool operators;
    bool trust;
    bool help;
} arguments;

struct job;

typedef struct command {
    const char *name;    /* one word or two */
    const char *operand; /* as in the usage line: "MODEL", "[FILE]" if optional, or "" */
    const char *summary;
    unsigned takes;
    /* Fills the report and returns the exit status. The job has only its arguments, and is finished
     * afterwards. */
    int (*act)(struct job *work, json_t *report);
    /* Prints a report that is not empty, unless JSON was asked for. */
    void (*print)(const json_t *report);
} command;

extern const command run_command, bench_command, tune_command, inspect_command, verify_command,
    plugins_command, config_check_command, replay_command, conform_command;

/* Gives a runtime the files and folders of -c. */
static inline void take_configs(const arguments *given, tenon_runtime_options *options)
{
    if (given->configs.count) {
        options->config_file = given->configs.words[0];
        options->more_config_files = given->configs.words + 1;
    }
}

/* argv[0] is skipped. Complains and returns false on wrong usage. Free the arguments in either case. */
bool arguments_parse(const command *chosen, int argc, char **argv, arguments *given);
void arguments_free(arguments *given);
void arguments_print_help(const command *chosen);

#endif
