/* tenon run */
#include "tools/cli/batch.h"
#include "tools/cli/describe.h"
#include "tools/io/files.h"
#include "tools/results/draw.h"
#include "tools/results/labels.h"
#include "tools/results/save.h"
#include "tools/results/stream.h"

#include <stdlib.h>

enum { FIRST_VALUES = 8 };

static bool check_labels(const tenon_graph *graph, const char *path, size_t count)
{
    for (uint32_t i = 0; i < graph->output_count; i++)
        if (rows_of_scores(graph->outputs[i].tensor, count))
            return true;
    if (!graph->output_count)
        return REFUSE("the model has no output to label");
    const tenon_tensor *first = graph->outputs[0].tensor;
    return REFUSE("%s has %zu label%s, but no output has that many scores: output 0 is %s", path, count,
                  plural((long long)count), format_tensor(first->type, &first->shape).text);
}

static json_t *summarise_output(const tenon_port *port, const void *data)
{
    json_t *summary = describe_port(port), *values = add_list(summary, "first_values");
    size_t count = tenon_elements(port->tensor);
    double least = NAN, most = NAN, sum = 0;
    for (size_t i = 0; i < count; i++) {
        double value = real_element(port->tensor, data, i);
        least = fmin(least, value);
        most = fmax(most, value);
        sum += value;
        if (i < FIRST_VALUES)
            json_array_append_new(values, real_value(value));
    }
    add(summary, "elements", json_integer((json_int_t)count));
    add(summary, "min", real_value(least));
    add(summary, "max", real_value(most));
    add(summary, "mean", real_value(count ? sum / (double)count : NAN));
    return summary;
}

static bool draw(const job *work, const json_t *labels, const char *file, json_t *report)
{
    char *path = result_path(work->given->drawing, file);
    bool drawn = draw_result(work, labels, path, report);
    if (drawn)
        add(report, "drawing", text_value(path));
    free(path);
    return drawn;
}

/* `lists` has the candidates for labels. `file` is NULL unless it is one of several. */
static int run_once(job *work, const json_t *lists, const char *file, json_t *report)
{
    const arguments *given = work->given;
    TRY_EXIT(job_take_inputs(work, given->stream));
    if (given->stream)
        return stream_sound(work, lists, report);
    double first_ms;
    TRY_EXIT(job_run(work, &first_ms));
    const tenon_graph *graph = tenon_session_graph(work->session);
    const json_t *labels = json_array_get(lists, 0);
    if (given->labels_file && !given->drawing &&
        !check_labels(graph, given->labels_file, json_array_size(labels)))
        return EXIT_FAILED;
    if (!save_outputs(work, file) || (given->drawing && !draw(work, labels, file, report)))
        return EXIT_FAILED;

    add(report, file ? "run_ms" : "first_ms", json_real(first_ms));
    json_t *outputs = add_list(report, "outputs");
    for (uint32_t i = 0; i < graph->output_count; i++) {
        const void *data = tenon_session_output(work->session, i);
        json_t *summary = summarise_output(&graph->outputs[i], data);
        if (!given->drawing)
            add_top(summary, graph->outputs[i].tensor, data, lists);
        json_array_append_new(outputs, summary);
    }
    return EXIT_DONE;
}

static void print_values(const json_t *output)
{
    char line[FIRST_VALUES * 32 + 1] = "";
    int digits = printed_digits(output);
    const json_t *value;
    FOR_EACH (value, output, "first_values")
        APPEND(line, " %.*g", digits, real_of(value));
    if (integer_at(output, "elements") <= FIRST_VALUES)
        print_line(" %s", line);
    else
        print_line(" %s ... (min %.*g, max %.*g, mean %.*g)", line, digits, real_at(output, "min"), digits,
                   real_at(output, "max"), digits, real_at(output, "mean"));
}

static void print_outputs(const json_t *report)
{
    const json_t *output, *entry;
    FOR_EACH (output, report, "outputs") {
        print_port(output, "output", output_index);
        if (!json_object_get(output, "top") && integer_at(output, "elements"))
            print_values(output);
        long long row = 0;
        FOR_EACH (entry, output, "top") {
            if (integer_at(entry, "row") != row)
                print_line("  row %lld:", ++row);
            print_line("  %9.4f  %s (%lld)", real_at(entry, "score"), text_at(entry, "label"),
                       integer_at(entry, "class"));
        }
    }
}

static void print_result(const json_t *report)
{
    if (json_object_get(report, "drawing")) {
        print_drawn(report);
        print_line("drawn in %s", text_at(report, "drawing"));
    } else {
        print_outputs(report);
        print_stream(report);
    }
}

/* A classified file takes one line. */
static void print_file(const json_t *report)
{
    const json_t *output;
    FOR_EACH (output, report, "outputs") {
        const json_t *best = json_array_get(json_object_get(output, "top"), 0);
        if (best) {
            print_line("%s: %s (%lld) %.4f", text_at(report, "file"), text_at(best, "label"),
                       integer_at(best, "class"), real_at(best, "score"));
            return;
        }
    }
    print_line("%s:", text_at(report, "file"));
    print_result(report);
}

/* For a message that does not say which of the files it is about, or that was not repeated. */
static void name_failed_file(const char *file)
{
    char *shown = printable(file);
    if (!strstr(text_at(last_error(), "error"), shown))
        print_error("%s failed", file);
    free(shown);
}

/* A file that fails does not stop the others, but wrong usage would be wrong for all. */
static int run_each(job *work, batch *plan, const json_t *lists)
{
    if (!check_result_names(work->given, &plan->files))
        return EXIT_USAGE;
    uint32_t failed = 0;
    int status = EXIT_DONE;
    work->has_reported = true;
    work->input_words = &plan->words;
    work->steps = plan->files.count;
    for (work->step = 0; work->step < work->steps && status != EXIT_USAGE && !ferror(stdout); work->step++) {
        const char *file = work->subject = plan->files.words[work->step];
        job_show_progress(work, 0, file);
        batch_choose(plan, work->step);
        json_t *report = json_pack("{so}", "file", text_value(file));
        status = run_once(work, lists, file, report);
        if (status == EXIT_USAGE && kind_of_name(file) == KIND_ARCHIVE)
            status = EXIT_FAILED; /* the next may have the arrays that this one lacks */
        failed += status != EXIT_DONE;
        if (work->given->json)
            print_json(report, status, true);
        else if (status == EXIT_DONE)
            print_file(report);
        else if (status == EXIT_FAILED)
            name_failed_file(file);
        fflush(stdout);
        json_decref(report);
    }
    work->subject = NULL;
    if (status == EXIT_USAGE)
        return status;
    if (plan->skipped && !work->given->json)
        print_line("passed over %u other file%s or folder%s", plan->skipped, plural(plan->skipped),
                   plural(plan->skipped));
    if (failed)
        print_error("%u of %u file%s failed", failed, work->steps, plural(work->steps));
    return failed ? EXIT_FAILED : EXIT_DONE;
}

static int run_all(job *work, batch *plan, json_t *lists, json_t *report)
{
    const char *labels_file = work->given->labels_file;
    if (labels_file && json_array_append_new(lists, labels_read(labels_file)) != 0)
        return EXIT_FAILED;
    TRY_EXIT(job_load_model(work));
    if (!labels_file)
        labels_of_model(work->model, work->model_path, lists);
    if (!batch_plan(work, plan))
        return EXIT_FAILED;
    work->bar = (progress){.title = "running", .is_logged = true};
    if (plan->files.count)
        return run_each(work, plan, lists);
    TRY_EXIT(run_once(work, lists, NULL, report));
    add_placement(report, work->session);
    add(report, "load_ms", json_real(work->load_ms));
    return EXIT_DONE;
}

static int act(job *work, json_t *report)
{
    json_t *lists = json_array();
    batch plan = {0};
    int status = run_all(work, &plan, lists, report);
    if (status != EXIT_DONE)
        json_object_clear(report);
    work->input_words = NULL;
    batch_free(&plan);
    json_decref(lists);
    return status;
}

static void print(const json_t *report)
{
    print_result(report);
    print_placement(report);
    if (json_object_get(report, "first_ms"))
        print_line("loaded in %.2f ms, ran in %.2f ms", real_at(report, "load_ms"),
                   real_at(report, "first_ms"));
}

const command run_command = {"run",
                             "MODEL",
                             "Run a model on arrays, pictures or sounds",
                             TAKES_INPUTS | TAKES_SHAPES | TAKES_SEED | TAKES_RESULTS,
                             act,
                             print};
