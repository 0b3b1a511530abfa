/* tenon verify. The model runs on the configured backends and, without passes, on the reference kernels, each
 * with all its tensors exposed. Since exposing them prevents fusion, it also runs as an application would. */
#include "tools/cli/describe.h"
#include "tools/cli/inputs.h"
#include "tools/commands/compare.h"

#include <stdlib.h>

enum { STAGES = 5 };

/* What is known of an exposed tensor once it has been checked. */
typedef struct checked {
    const tenon_node *node; /* NULL before */
    history inputs, own;
} checked;

typedef struct verification {
    job plain, exposed, reference;
    bool exact;
    json_t *exposed_outputs, *reference_outputs; /* from a tensor's name to its index among the outputs */
    checked *results;                            /* for each output of `exposed` */
    history so_far;                              /* the worst of any tensor, for what comes out of a body */
    arguments on_reference;
    char *backends; /* of that */
    progress bar;
    json_t *report;
    long long compared, unmatched;
} verification;

/* Before `first` runs, since that may feed its outputs back. */
static int run_alongside(const job *first, job *work)
{
    TRY_EXIT(job_load_model(work));
    TRY_EXIT(job_create_session(work, first->shapes));
    for (uint32_t i = 0; i < first->entry->input_count; i++)
        if (tenon_session_set_input(work->session, i, first->entry->inputs[i].tensor->type, &first->shapes[i],
                                    tenon_session_input(first->session, i), NULL) != TENON_OK)
            return EXIT_FAILED;
    return job_run(work, NULL);
}

static tensor_values output_of(const job *work, uint32_t index)
{
    return (tensor_values){tenon_session_graph(work->session)->outputs[index].tensor,
                           tenon_session_output(work->session, index)};
}

static void index_outputs(const job *work, json_t *indices)
{
    const tenon_graph *graph = tenon_session_graph(work->session);
    for (uint32_t i = 0; i < graph->output_count; i++)
        json_object_set_new_nocheck(indices, graph->outputs[i].tensor->name, json_integer(i));
}

static uint32_t index_of(const json_t *indices, const tenon_tensor *tensor)
{
    return json_object_get(indices, tensor->name) ? (uint32_t)integer_at(indices, tensor->name) : TENON_NONE;
}

/* The reference's tensor of the same name and shape. Its `tensor` is NULL if there is none. */
static tensor_values counterpart(const verification *test, const tenon_tensor *tensor)
{
    uint32_t index = index_of(test->reference_outputs, tensor);
    if (index == TENON_NONE)
        return (tensor_values){NULL, NULL};
    tensor_values found = output_of(&test->reference, index);
    return are_comparable(tensor, found.tensor) ? found : (tensor_values){NULL, NULL};
}

/* The node that gives a tensor of this name, and its index in the session. Failing that, it is one that the
 * core runs itself, with the index TENON_NONE, or NULL. */
static const tenon_node *find_producer(const job *work, const char *name, uint32_t *index)
{
    for (uint32_t i = 0;; i++) {
        const tenon_segment_info *segment = tenon_session_segment(work->session, i);
        const tenon_graph *graph = segment ? segment->graph : work->entry;
        for (const tenon_node *node = graph ? graph->first : NULL; node; node = node->next) {
            *index = segment ? segment->first_node + node->id : TENON_NONE;
            for (uint32_t k = 0; k < node->output_count; k++)
                if (node->outputs[k] && strcmp(node->outputs[k]->name, name) == 0)
                    return node;
        }
        if (!segment)
            return NULL;
    }
}

static void report_difference(verification *test, const job *work, tensor_values got, tensor_values expected,
                              const difference *measured)
{
    size_t worst = measured->worst_index;
    json_t *found =
        json_pack("{so sb sI sI sI so so so}", "tensor", text_value(got.tensor->name), "only_when_fused",
                  work == &test->plain, "elements", (json_int_t)measured->elements, "differing",
                  (json_int_t)measured->differing, "worst_index", (json_int_t)worst, "got",
                  real_value(real_element(got.tensor, got.data, worst)), "expected",
                  real_value(real_element(expected.tensor, expected.data, worst)), "rms_error",
                  real_value(measured->rms));
    uint32_t index;
    const tenon_node *node = find_producer(work, got.tensor->name, &index);
    if (node) {
        json_t *described = describe_node(node);
        if (index != TENON_NONE)
            add(described, "id", json_integer(index));
        add(found, "node", described);
        add(found, "backend", text_value(backend_of_node(work->session, index)));
    }
    add(test->report, "difference", found);
}

/* A pass that replaced a node has changed its arithmetic too. */
static bool must_be_exact(const verification *test, const tenon_node *node, const tenon_tensor *expected)
{
    uint32_t index;
    const tenon_node *original = test->exact ? find_producer(&test->reference, expected->name, &index) : NULL;
    return original && original->op == node->op;
}

/* Each result of a branch or a loop is judged as if it were the only one. */
static bool is_result_explained(const verification *test, const difference *measured, const checked *result,
                                tensor_values got, tensor_values expected)
{
    tenon_node node = *result->node;
    if (tenon_op_family(node.op) == TENON_FAMILY_CONTROL)
        node.outputs = &got.tensor;
    return !measured->differing ||
           is_explained(measured, &node, result->inputs, must_be_exact(test, &node, expected.tensor));
}

static bool tensor_agrees(verification *test, const tenon_tensor *tensor, history inputs, history *own)
{
    uint32_t index = index_of(test->exposed_outputs, tensor);
    tensor_values got = {NULL, NULL}, expected = got;
    if (index != TENON_NONE) {
        got = output_of(&test->exposed, index);
        expected = counterpart(test, got.tensor);
    }
    difference measured = expected.tensor ? measure_difference(got, expected) : (difference){0};
    *own = history_of_output(tensor, inputs, expected.tensor ? &measured : NULL);
    test->so_far = merge_histories(test->so_far, *own);
    test->compared += expected.tensor != NULL;
    test->unmatched += expected.tensor == NULL;
    if (index != TENON_NONE)
        test->results[index] = (checked){tensor->producer, inputs, *own};
    if (!expected.tensor || is_result_explained(test, &measured, &test->results[index], got, expected))
        return true;
    report_difference(test, &test->exposed, got, expected, &measured);
    return false;
}

/* Gives the history of a tensor from outside a segment. One that the core computed is checked now. */
static bool crossing_agrees(verification *test, const tenon_tensor *tensor, history *own)
{
    uint32_t index = index_of(test->exposed_outputs, tensor), place;
    if (index == TENON_NONE)
        return true;
    *own = test->results[index].own;
    const tenon_node *node =
        test->results[index].node ? NULL : find_producer(&test->exposed, tensor->name, &place);
    tenon_tensor computed = *tensor;
    computed.producer = node;
    return !node || tensor_agrees(test, &computed, test->so_far, own);
}

static bool segment_agrees(verification *test, const tenon_graph *graph)
{
    history *histories = must_allocate(graph->tensor_count, sizeof *histories);
    bool agrees = true;
    for (uint32_t id = 0; agrees && id < graph->tensor_count; id++)
        if (graph->tensors[id] && graph->tensors[id]->kind == TENON_TENSOR_INPUT)
            agrees = crossing_agrees(test, graph->tensors[id], &histories[id]);
    for (const tenon_node *node = graph->first; node && agrees; node = node->next) {
        history inputs = history_of_inputs(node, histories);
        for (uint32_t i = 0; agrees && i < node->output_count; i++)
            if (node->outputs[i])
                agrees = tensor_agrees(test, node->outputs[i], inputs, &histories[node->outputs[i]->id]);
    }
    free(histories);
    return agrees;
}

/* A body's tensors are not exposed, so any of them may have rounded otherwise. */
static void allow_for_body(verification *test, const tenon_graph *graph)
{
    for (const tenon_node *node = graph->first; node; node = node->next) {
        test->unmatched += node->output_count;
        test->so_far.inexact = true;
        test->so_far.rounded |= node->op == TENON_OP_DYNAMIC_QUANTIZE || node->outputs[0]->quant.count;
    }
}

static bool exposed_run_agrees(verification *test)
{
    const tenon_session *session = test->exposed.session;
    const tenon_graph *graph = tenon_session_graph(session);
    const tenon_segment_info *each;
    test->results = must_allocate(graph->output_count, sizeof *test->results);
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        if (each->graph && *each->body)
            allow_for_body(test, each->graph);
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        if (each->graph && !*each->body && !segment_agrees(test, each->graph))
            return false;
    for (uint32_t i = 0; i < graph->output_count; i++)
        if (!crossing_agrees(test, graph->outputs[i].tensor, &(history){0}))
            return false;
    return true;
}

/* Checks an output of the run with fusion. Unless `exact` is set, it may round differently from the run with
 * exposed tensors. */
static bool output_agrees(verification *test, uint32_t index)
{
    tensor_values got = output_of(&test->plain, index), expected = output_of(&test->reference, index);
    if (!are_comparable(got.tensor, expected.tensor))
        return REFUSE("output %u is %s, but the reference gives %s", index,
                      format_tensor(got.tensor->type, &got.tensor->shape).text,
                      format_tensor(expected.tensor->type, &expected.tensor->shape).text);
    difference measured = measure_difference(got, expected);
    checked result = test->results[index_of(test->exposed_outputs, output_of(&test->exposed, index).tensor)];
    result.inputs.inexact |= !test->exact;
    bool agrees = result.node ? is_result_explained(test, &measured, &result, got, expected)
                              : measured.worst <= 1e-5 * measured.largest;
    if (!agrees)
        report_difference(test, &test->plain, got, expected, &measured);
    return agrees;
}

/* The CPU comes first, so the configured backends keep only the operators that it has no kernel for. */
static void choose_reference(verification *test)
{
    short_text section;
    WRITE(section.text, "model.%s", test->on_reference.operand);
    const tenon_setting_info *configured = job_setting(&test->plain, section.text, "backends");
    if (!configured || !*configured->value)
        configured = job_setting(&test->plain, "runtime", "backends");
    test->on_reference.backends = test->backends =
        must_format("cpu, %s", configured ? configured->value : "");
    test->on_reference.fallback = "allow";
}

static long long count_unchecked(const tenon_session *reference)
{
    long long count = 0;
    const tenon_partition_info *each;
    for (uint32_t i = 0; (each = tenon_session_partition(reference, i)); i++)
        if (strcmp(each->backend, "cpu") != 0)
            count += each->partition->node_count;
    return count;
}

static int compare_runs(verification *test)
{
    progress_show(&test->bar, 0, NULL);
    TRY_EXIT(job_prepare(&test->plain, true));
    progress_show(&test->bar, 1.0 / STAGES, "running node by node");
    TRY_EXIT(run_alongside(&test->plain, &test->exposed));
    progress_show(&test->bar, 2.0 / STAGES, "running the reference kernels");
    choose_reference(test);
    int status = run_alongside(&test->plain, &test->reference);
    if (status != EXIT_DONE) {
        print_warning("the reference kernels cannot run this model, so there is nothing to compare it with");
        return status;
    }
    progress_show(&test->bar, 4.0 / STAGES, "comparing");
    TRY_EXIT(job_run(&test->plain, NULL));
    const tenon_setting_info *exact = job_setting(&test->plain, "runtime", "exact");
    test->exact = exact && strcmp(exact->value, "true") == 0;
    index_outputs(&test->exposed, test->exposed_outputs);
    index_outputs(&test->reference, test->reference_outputs);
    bool agrees = exposed_run_agrees(test);
    for (uint32_t i = 0; agrees && i < test->plain.entry->output_count; i++)
        agrees = output_agrees(test, i);
    add(test->report, "agrees", json_boolean(agrees));
    add(test->report, "compared", json_integer(test->compared));
    add(test->report, "unmatched", json_integer(test->unmatched));
    add(test->report, "unchecked_nodes", json_integer(count_unchecked(test->reference.session)));
    add_placement(test->report, test->plain.session);
    return agrees ? EXIT_DONE : EXIT_FAILED;
}

static int act(job *own, json_t *report)
{
    verification test = {.plain = {.given = own->given},
                         .exposed = {.given = own->given, .model_flags = TENON_MODEL_EXPOSE_TENSORS},
                         .reference = {.given = &test.on_reference,
                                       .model_flags = TENON_MODEL_EXPOSE_TENSORS | TENON_MODEL_NO_PASSES,
                                       .extra_override = "cpu.isa=reference"},
                         .exposed_outputs = json_object(),
                         .reference_outputs = json_object(),
                         .on_reference = *own->given,
                         .bar = {.title = "verifying", .is_logged = true},
                         .report = report};
    int status = compare_runs(&test);
    json_decref(test.exposed_outputs);
    json_decref(test.reference_outputs);
    progress_end(&test.bar);
    free(test.backends);
    free(test.results);
    return job_finish(&test.plain, job_finish(&test.exposed, job_finish(&test.reference, status)));
}

static void print_difference(const json_t *found)
{
    const json_t *node = json_object_get(found, "node");
    if (true_at(found, "only_when_fused"))
        print_line("The nodes agree one by one, but an output differs when they run together.");
    if (node)
        print_line("node %lld '%s' differs%s%s: %s, from node %lld (%s) of the file", integer_at(node, "id"),
                   text_at(node, "name"), *text_at(found, "backend") ? " on " : "", text_at(found, "backend"),
                   text_at(node, "op"), integer_at(node, "source_index"), text_at(node, "source_op"));
    print_line("  tensor '%s': %lld of %lld values differ, RMS error %g", text_at(found, "tensor"),
               integer_at(found, "differing"), integer_at(found, "elements"), real_at(found, "rms_error"));
    int digits = printed_digits(found);
    print_line("  the worst, at %lld, is %.*g; the reference has %.*g", integer_at(found, "worst_index"),
               digits, real_at(found, "got"), digits, real_at(found, "expected"));
}

static void print(const json_t *report)
{
    print_placement(report);
    if (json_object_get(report, "difference"))
        print_difference(json_object_get(report, "difference"));
    if (true_at(report, "agrees"))
        print_line(
            "agrees with the reference kernels: the outputs and %lld tensor%s compared, %lld without a "
            "counterpart",
            integer_at(report, "compared"), plural(integer_at(report, "compared")),
            integer_at(report, "unmatched"));
    long long unchecked = integer_at(report, "unchecked_nodes");
    if (unchecked)
        print_line("not checked: %lld node%s without a reference kernel, such as a custom operator",
                   unchecked, plural(unchecked));
}

const command verify_command = {"verify",
                                "MODEL",
                                "Name the first node that differs from the reference kernels",
                                TAKES_INPUTS | TAKES_SHAPES | TAKES_SEED,
                                act,
                                print};
