/* The tenon command. To add a command, define it in a file of its own and list it here. */
#include "tools/cli/describe.h"
#include "tools/cli/job.h"

#include <errno.h>

static const command *const commands[] = {&run_command,          &bench_command,  &tune_command,
                                          &inspect_command,      &verify_command, &plugins_command,
                                          &config_check_command, &replay_command, &conform_command};

static void print_overview(FILE *stream)
{
    fputs("Usage: tenon COMMAND [OPTION]...\nRuns trained neural networks.\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %s %-*s %s\n", commands[i]->name, 20 - (int)strlen(commands[i]->name),
                commands[i]->operand, commands[i]->summary);
    fputs("\n'tenon COMMAND --help' lists a command's options, and 'tenon --version' gives the version.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage or configuration.\n",
          stream);
}

/* How many of the words make up the command's name, or 0. */
static int words_of_name(const command *candidate, int count, char **words)
{
    size_t first = strcspn(candidate->name, " ");
    if (strncmp(words[0], candidate->name, first) != 0 || words[0][first])
        return 0;
    if (!candidate->name[first])
        return 1;
    return count > 1 && strcmp(words[1], candidate->name + first + 1) == 0 ? 2 : 0;
}

static int act_and_report(const command *chosen, const arguments *given)
{
    json_t *report = json_object();
    job work = {.given = given};
    int status = job_finish(&work, chosen->act(&work, report));
    if (given->json && !work.has_reported)
        print_json(report, status, false);
    else if (json_object_size(report))
        chosen->print(report);
    json_decref(report);
    return status;
}

static int perform(const command *chosen, int argc, char **argv)
{
    arguments given;
    int status = EXIT_DONE;
    if (!arguments_parse(chosen, argc, argv, &given)) {
        fprintf(stderr, "Try 'tenon %s --help'.\n", chosen->name);
        status = EXIT_USAGE;
    } else if (given.help) {
        arguments_print_help(chosen);
    } else {
        status = act_and_report(chosen, &given);
    }
    arguments_free(&given);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        print_line("tenon %s", tenon_version());
        return EXIT_DONE;
    }
    if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++) {
        int words = words_of_name(commands[i], argc - 1, argv + 1);
        if (words)
            return perform(commands[i], argc - words, argv + words);
    }
    if (argc > 1)
        print_error("'%s' is not a command", argv[1]);
    print_overview(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    output_start();
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        print_error("cannot write to standard output: %s", strerror(errno));
        status = EXIT_FAILED;
    }
    output_finish();
    return status;
}
