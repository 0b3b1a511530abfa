#include "tools/results/stream.h"

#include "tools/cli/inputs.h"
#include "tools/cli/source.h"
#include "tools/io/values.h"
#include "tools/results/labels.h"

#include <stdlib.h>

enum { MAX_EVENTS = 100000 };

/* A class that falls silent for less than this is still firing. */
static const double pause_s = 0.1;

typedef struct stream {
    job *work;
    uint32_t input;   /* the sound's */
    uint32_t output;  /* the scores' */
    uint32_t *feeder; /* for each input, the output that is fed back to it, or TENON_NONE */
    const json_t *lists, *labels;
    size_t classes;
    json_t **latest; /* each class's last event, or NULL */
    json_t *events;
    double highest;
} stream;

static bool is_fed_back(const stream *s, uint32_t output)
{
    for (uint32_t i = 0; i < s->work->entry->input_count; i++)
        if (s->feeder[i] == output)
            return true;
    return false;
}

static bool may_feed(const stream *s, uint32_t output, uint32_t index)
{
    const tenon_tensor *from = s->work->entry->outputs[output].tensor;
    const tenon_shape *shape = &s->work->shapes[index];
    if (from->type != s->work->entry->inputs[index].tensor->type || is_fed_back(s, output) ||
        (from->shape.rank != TENON_UNKNOWN && from->shape.rank != shape->rank))
        return false;
    for (int32_t axis = 0; axis < from->shape.rank; axis++)
        if (from->shape.dims[axis] != TENON_UNKNOWN && from->shape.dims[axis] != shape->dims[axis])
            return false;
    return true;
}

/* From the end, since states follow the results. */
static void pair_states(stream *s, bool by_name)
{
    const tenon_graph *graph = s->work->entry;
    for (uint32_t i = graph->input_count; i--;)
        for (uint32_t output = graph->output_count; !s->work->inputs[i].text && output--;)
            if (s->feeder[i] == TENON_NONE && may_feed(s, output, i) &&
                (!by_name || strstr(graph->outputs[output].name, graph->inputs[i].name)))
                s->feeder[i] = output;
}

static int tie_states(stream *s, json_t *states)
{
    const tenon_graph *graph = s->work->entry;
    pair_states(s, true);
    pair_states(s, false);
    for (uint32_t i = 0; i < graph->input_count; i++) {
        if (s->feeder[i] == TENON_NONE && s->work->inputs[i].kind == SOURCE_SEED) {
            print_error("input '%s' has no output to feed it; give it with -i, or name it in --zeros",
                        graph->inputs[i].name);
            return EXIT_USAGE;
        }
        if (s->feeder[i] == TENON_NONE)
            continue;
        if (tenon_session_tie(s->work->session, s->feeder[i], i, NULL) != TENON_OK)
            return EXIT_FAILED;
        ADD_ITEM(states, "{so so}", "input", text_value(graph->inputs[i].name), "output",
                 text_value(graph->outputs[s->feeder[i]].name));
    }
    while (s->output < graph->output_count && is_fed_back(s, s->output))
        s->output++;
    return s->output < graph->output_count || REFUSE("the model has no output besides its state")
               ? EXIT_DONE
               : EXIT_FAILED;
}

static bool find_classes(stream *s, const tenon_tensor *scores)
{
    s->classes = scores->shape.rank ? (size_t)scores->shape.dims[scores->shape.rank - 1] : 1;
    s->latest = must_allocate(s->classes, sizeof(json_t *));
    for (size_t i = json_array_size(s->lists); i--;)
        if (json_array_size(json_array_get(s->lists, i)) == s->classes)
            s->labels = json_array_get(s->lists, i);
    const char *file = s->work->given->labels_file;
    return s->labels || !file ||
           REFUSE("%s has %zu labels, but output %u is %s", file,
                  json_array_size(json_array_get(s->lists, 0)), s->output,
                  format_tensor(scores->type, &scores->shape).text);
}

static void fire(stream *s, size_t index, double score, double start, double end)
{
    json_t *event = s->latest[index];
    if (!event || start - real_at(event, "end") >= pause_s) {
        event = s->latest[index] =
            json_pack("{sI so sf so}", "class", (json_int_t)index, "label",
                      text_value(label_of(s->labels, index)), "start", start, "score", real_value(score));
        json_array_append_new(s->events, event);
    }
    add(event, "end", json_real(end));
    add(event, "score", real_value(fmax(real_at(event, "score"), score)));
}

static bool listen_to_scores(stream *s, double start, double end)
{
    const tenon_tensor *scores = tenon_session_graph(s->work->session)->outputs[s->output].tensor;
    const void *data = tenon_session_output(s->work->session, s->output);
    if (!s->latest && !find_classes(s, scores))
        return false;
    for (size_t i = 0, count = s->classes ? tenon_elements(scores) : 0; i < count; i++) {
        double score = real_element(scores, data, i);
        s->highest = fmax(s->highest, score);
        if (score >= s->work->given->threshold)
            fire(s, i % s->classes, score, start, end);
    }
    return json_array_size(s->events) <= MAX_EVENTS ||
           REFUSE("classes have fired over %d times; raise --threshold", MAX_EVENTS);
}

static int feed(stream *s, json_t *report)
{
    job *work = s->work;
    sound_reader *reader = &work->inputs[s->input].sound;
    tenon_tensor tensor = inputs_tensor(work, s->input);
    int32_t window = tensor.shape.dims[reader->layout.time];
    int32_t hop = work->given->hop ? (int32_t)work->given->hop : window;
    if (hop > window || (work->given->window && (int32_t)work->given->window != window)) {
        print_error("the window has %d samples, so --%s", window,
                    hop > window ? "hop cannot have more" : "window cannot differ");
        return EXIT_USAGE;
    }
    long long runs = 0;
    double total_ms = 0, run_ms;
    for (int64_t start = 0;; start = reader->position, runs++) {
        if (!sound_read(reader, hop, &tensor, tenon_session_input(work->session, s->input)))
            return EXIT_FAILED;
        if (reader->position == start)
            break;
        TRY_EXIT(job_run(work, &run_ms));
        total_ms += run_ms;
        if (!listen_to_scores(s, (double)start / reader->rate, (double)reader->position / reader->rate))
            return EXIT_FAILED;
        job_show_progress(work, (double)reader->position / (double)reader->frames, reader->path);
    }
    add(report, "stream",
        json_pack("{sf si si si sI sf so}", "seconds", (double)reader->position / reader->rate, "rate",
                  reader->rate, "window", window, "hop", hop, "runs", runs, "total_ms", total_ms, "highest",
                  real_value(s->highest)));
    add(report, "events", json_incref(s->events));
    return EXIT_DONE;
}

int stream_sound(job *work, const json_t *lists, json_t *report)
{
    uint32_t count = work->entry->input_count, sounds = 0;
    stream s = {.work = work, .lists = lists, .highest = NAN};
    for (uint32_t i = 0; i < count; i++)
        if (work->inputs[i].kind == SOURCE_SOUND && !sounds++)
            s.input = i;
    if (sounds != 1) {
        print_error("--stream takes one sound among the inputs, not %u", sounds);
        return EXIT_USAGE;
    }
    s.feeder = must_allocate(count, sizeof *s.feeder);
    for (uint32_t i = 0; i < count; i++)
        s.feeder[i] = TENON_NONE;
    s.events = json_array();
    json_t *states = json_array();
    int status = tie_states(&s, states);
    if (status == EXIT_DONE && (status = feed(&s, report)) == EXIT_DONE)
        add(report, "states", json_incref(states));
    for (uint32_t i = 0; i < count; i++)
        if (s.feeder[i] != TENON_NONE && tenon_session_tie(work->session, TENON_NONE, i, NULL) != TENON_OK)
            status = EXIT_FAILED;
    json_decref(states);
    json_decref(s.events);
    free(s.latest);
    free(s.feeder);
    return status;
}

void print_stream(const json_t *report)
{
    const json_t *each, *totals = json_object_get(report, "stream");
    FOR_EACH (each, report, "events") {
        const char *label = text_at(each, "label");
        print_line("%8.2f s to %.2f s  %.4f  %s%s%lld%s", real_at(each, "start"), real_at(each, "end"),
                   real_at(each, "score"), label, *label ? " (" : "class ", integer_at(each, "class"),
                   *label ? ")" : "");
    }
    if (!totals)
        return;
    long long count = (long long)json_array_size(json_object_get(report, "events"));
    if (!count)
        print_line("the highest score was %.4f", real_at(totals, "highest"));
    print_line("%lld event%s in %.2f s of sound, which took %lld run%s and %.2f ms", count, plural(count),
               real_at(totals, "seconds"), integer_at(totals, "runs"), plural(integer_at(totals, "runs")),
               real_at(totals, "total_ms"));
}
