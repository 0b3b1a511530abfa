/* tenon replay */
#include "tools/commands/replay.h"

#include "tools/cli/inputs.h"
#include "tools/io/module.h"

typedef struct replay {
    const arguments *given;
    bundle saved;
    const char *model_path; /* or NULL */
    json_t *report;
    word_list differences; /* between the failure's circumstances and ours */
    json_t *observed;      /* the failure that matches, or else the first */
    bool repeated;
    bool is_probing;
} replay;

static json_t *describe_failure(const tenon_failure *failure)
{
    return json_pack("{ss ss so si so so so so}", "status", tenon_status_name(failure->status), "phase",
                     tenon_phase_name(failure->phase), "plugin", text_value(failure->plugin), "node_index",
                     failure->node_index, "node", text_value(failure->node), "op", text_value(failure->op),
                     "operands", text_value(failure->operands), "message", text_value(failure->message));
}

/* Messages are left out, since they hold paths and values, and change between releases. */
static bool is_same_failure(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"status", "phase", "plugin", "node_index"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
            return false;
    return true;
}

static void on_failure(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)scene;
    replay *r = self;
    /* The overrides that silence `dump` also make the runtime load it, and it may not be installed. */
    if (failure->phase == TENON_PHASE_LOAD && strcmp(failure->plugin, "dump") == 0)
        return;
    if (r->is_probing && failure->status != TENON_ERROR_CONFIG)
        return;
    print_failure_message(failure, NULL);
    if (failure->severity != TENON_SEVERITY_ERROR || r->repeated)
        return;
    json_t *described = describe_failure(failure);
    r->repeated = is_same_failure(described, r->saved.failure);
    if (r->repeated || !r->observed) {
        json_decref(r->observed);
        r->observed = json_incref(described);
    }
    json_decref(described);
}

static bool find_model(replay *r)
{
    const json_t *model = r->saved.model;
    r->model_path =
        r->given->model_file ? r->given->model_file : json_string_value(json_object_get(model, "path"));
    if (!json_object_get(model, "sha256")) {
        if (r->model_path)
            ADD_WORD(&r->differences, "the model is not checked, since the bundle has no hash");
        return true;
    }
    if (!r->model_path)
        return REFUSE("the model was loaded from memory; give its file with --model FILE");
    const hash_codec *module = hash_module();
    return module && bundle_check_model(&r->saved, r->model_path, module);
}

static int fill_inputs(replay *r, job *work)
{
    const tenon_graph *graph = work->entry;
    bool saved = true_at(r->saved.record, "inputs_saved");
    add(r->report, "inputs", json_string(saved ? "saved" : "seeded"));
    if (graph->update_count)
        ADD_WORD(&r->differences, "the model's state starts from its first value, since bundles hold none");
    if (!saved) {
        ADD_WORD(&r->differences, "%s",
                 json_object_get(r->saved.record, "left_out_because")
                     ? "the bundle lacked room and holds no inputs, so seeded ones are used"
                     : "the bundle holds no inputs, so seeded ones are used; dump.inputs = true saves them");
        return inputs_fill(work);
    }
    for (uint32_t i = 0; i < graph->input_count; i++) {
        tenon_tensor tensor = inputs_tensor(work, i);
        if (!bundle_read_input(&r->saved, i, &tensor, tenon_session_input(work->session, i)))
            return EXIT_USAGE;
    }
    return EXIT_DONE;
}

static int run_model(replay *r, job *work)
{
    word_list ports = {0};
    replay_choose_ports(&r->saved, &ports);
    tenon_model_options options = {.size = sizeof options,
                                   .flags = (uint32_t)integer_at(r->saved.model, "flags"),
                                   .path = r->model_path,
                                   .overrides = ports.words,
                                   .override_count = ports.count};
    int loaded = job_load_entry(work, options, text_at(r->saved.record, "entry"));
    free_words(&ports);
    TRY_EXIT(loaded);
    TRY_EXIT(inputs_open(work, true));
    uint32_t count = work->entry->input_count;
    if (r->saved.inputs && json_array_size(r->saved.inputs) != count) {
        print_error("the bundle lists %zu inputs, but the model has %u", json_array_size(r->saved.inputs),
                    count);
        return EXIT_USAGE;
    }
    if (r->saved.inputs)
        memcpy(work->shapes, r->saved.shapes, count * sizeof *work->shapes);
    TRY_EXIT(r->saved.inputs ? job_create_session(work, work->shapes) : job_start_session(work));
    if (inputs_unresolved(work)) {
        ADD_WORD(&r->differences,
                 "the model is loaded but not run, since the bundle does not fix its free dimensions");
        return EXIT_DONE;
    }
    TRY_EXIT(fill_inputs(r, work));
    if (json_object_get(r->saved.record, "seed"))
        tenon_session_set_seed(work->session, r->saved.seed);
    tenon_session_set_deadline(work->session, (uint64_t)integer_at(r->saved.record, "deadline_ns"));
    return job_run(work, NULL);
}

/* Called twice: while probing, only to learn the options of this machine's plugins, and then with the
 * bundle's settings. */
static int run_with_overrides(replay *r, word_list *overrides)
{
    arguments given = *r->given;
    given.sets = (word_list){0};
    for (uint32_t i = 0; i < overrides->count; i++)
        ADD_WORD(&given.sets, "%s", overrides->words[i]);
    for (uint32_t i = 0; i < r->given->sets.count; i++)
        ADD_WORD(&given.sets, "%s", r->given->sets.words[i]);

    job work = {.given = &given,
                .hook = &(tenon_hook){.size = sizeof(tenon_hook), .self = r, .hear = on_failure}};
    int status = job_open_runtime(&work);
    if (status == EXIT_DONE && r->is_probing) {
        replay_choose_options(&r->saved, &work, overrides, &r->differences);
    } else if (status == EXIT_DONE) {
        replay_compare_versions(&r->saved, work.runtime, &r->differences);
        status = r->model_path ? run_model(r, &work) : EXIT_DONE;
    }
    job_finish(&work, status);
    free_words(&given.sets);
    return status;
}

static int attempt(replay *r)
{
    if (!bundle_open(&r->saved, r->given->operand) || !find_model(r))
        return EXIT_USAGE;
    if (strcmp(text_at(r->saved.failure, "phase"), "configure") == 0 && !r->given->configs.count)
        ADD_WORD(&r->differences,
                 "a bundle does not hold a wrong setting; give its file with -c, or the setting with --set");
    word_list overrides = {0};
    replay_choose_backends(&r->saved, &overrides);
    r->is_probing = true;
    int status = run_with_overrides(r, &overrides);
    r->is_probing = false;
    if (status == EXIT_DONE)
        status = run_with_overrides(r, &overrides);
    free_words(&overrides);

    for (uint32_t i = 0; i < r->differences.count; i++)
        print_warning("%s", r->differences.words[i]);
    if (status != EXIT_DONE && !r->repeated && (status == EXIT_USAGE || !r->observed))
        return status;
    add(r->report, "outcome", json_string(r->repeated ? "repeated" : r->observed ? "different" : "passed"));
    add(r->report, "saved", json_deep_copy(r->saved.failure));
    add(r->report, "heard", r->observed ? json_incref(r->observed) : json_null());
    json_t *differences = add_list(r->report, "differences");
    for (uint32_t i = 0; i < r->differences.count; i++)
        add_text(differences, r->differences.words[i]);
    return r->observed ? EXIT_FAILED : EXIT_DONE;
}

static int act(job *own, json_t *report)
{
    replay r = {.given = own->given, .report = report};
    int status = attempt(&r);
    if (!json_object_get(report, "outcome"))
        json_object_clear(report);
    free_words(&r.differences);
    json_decref(r.observed);
    bundle_close(&r.saved);
    return status;
}

static void print_failure(const char *title, const json_t *failure)
{
    const char *plugin = text_at(failure, "plugin");
    print_line("%s %s error in phase %s: %s%s%s", title, text_at(failure, "status"),
               text_at(failure, "phase"), plugin, *plugin ? ": " : "", text_at(failure, "message"));
    if (*text_at(failure, "op"))
        print_line("       at node %lld of the file, '%s', %s", integer_at(failure, "node_index"),
                   text_at(failure, "node"), text_at(failure, "op"));
}

static void print(const json_t *report)
{
    const char *outcome = text_at(report, "outcome"), *inputs = text_at(report, "inputs");
    print_failure("saved:", json_object_get(report, "saved"));
    if (strcmp(outcome, "passed") != 0)
        print_failure("now:  ", json_object_get(report, "heard"));
    print_line("%s%s%s%s",
               strcmp(outcome, "repeated") == 0 ? "The failure was repeated"
               : strcmp(outcome, "passed") == 0 ? "Nothing failed"
                                                : "Something else failed",
               *inputs ? ", with " : "", inputs, *inputs ? " inputs." : ".");
}

const command replay_command = {
    "replay", "BUNDLE", "Repeat a failure that the dump plugin saved", TAKES_BUNDLE | TAKES_SEED, act, print};
