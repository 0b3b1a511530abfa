/* tenon verify. The model runs on the configured backends and, without passes, on the reference kernels, each
 * with all its tensors exposed. Since exposing them prevents fusion, it also runs as an application would. */
#include "tools/cli/describe.h"
#include "tools/cli/job.h"
#include "tools/commands/compare.h"

#include <stdlib.h>

typedef struct verification {
    job plain, exposed, reference;
    bool exact;
    json_t *reference_outputs; /* from a tensor's name to its index among the outputs */
    history *histories;        /* by the id of a tensor of `exposed`, as are these: */
    const void **values;
    json_t *report;
    long long compared, unmatched;
} verification;

static int run_alongside(const job *first, job *work)
{
    TRY_EXIT(job_load_model(work));
    TRY_EXIT(job_create_session(work, first->shapes));
    const tenon_graph *graph = tenon_session_graph(first->session);
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const tenon_tensor *input = graph->inputs[i].tensor;
        if (tenon_session_set_input(work->session, i, input->type, &input->shape,
                                    tenon_session_input(first->session, i), NULL) != TENON_OK)
            return EXIT_FAILED;
    }
    return job_run(work, NULL);
}

static tensor_values output_of(const job *work, uint32_t index)
{
    return (tensor_values){tenon_session_graph(work->session)->outputs[index].tensor,
                           tenon_session_output(work->session, index)};
}

static void index_tensors(verification *test)
{
    const tenon_graph *graph = tenon_session_graph(test->reference.session);
    for (uint32_t i = 0; i < graph->output_count; i++)
        json_object_set_new_nocheck(test->reference_outputs, graph->outputs[i].tensor->name, json_integer(i));
    graph = tenon_session_graph(test->exposed.session);
    test->histories = must_allocate(graph->tensor_count, sizeof *test->histories);
    test->values = must_allocate(graph->tensor_count, sizeof *test->values);
    for (uint32_t i = 0; i < graph->output_count; i++)
        test->values[graph->outputs[i].tensor->id] = tenon_session_output(test->exposed.session, i);
}

/* The reference's tensor of the same name and shape. Its `tensor` is NULL if there is none. */
static tensor_values counterpart(const verification *test, const tenon_tensor *tensor)
{
    const json_t *index = json_object_get(test->reference_outputs, tensor->name);
    if (!index || !test->values[tensor->id])
        return (tensor_values){NULL, NULL};
    tensor_values found = output_of(&test->reference, (uint32_t)json_integer_value(index));
    return are_comparable(tensor, found.tensor) ? found : (tensor_values){NULL, NULL};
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
    const tenon_node *node = got.tensor->producer;
    if (node) {
        uint32_t partition = tenon_session_node(work->session, node->id)->partition;
        add(found, "node", describe_node(node));
        add(found, "backend", text_value(tenon_session_partition(work->session, partition)->backend));
    }
    add(test->report, "difference", found);
}

/* A pass that replaced a node has changed its arithmetic too. */
static bool must_be_exact(const verification *test, const tenon_node *node, const tenon_tensor *expected)
{
    return test->exact && expected->producer && expected->producer->op == node->op;
}

static bool node_agrees(verification *test, const tenon_node *node)
{
    history inputs = history_of_inputs(node, test->histories);
    for (uint32_t i = 0; i < node->output_count; i++) {
        const tenon_tensor *tensor = node->outputs[i];
        if (!tensor)
            continue;
        tensor_values got = {tensor, test->values[tensor->id]}, expected = counterpart(test, tensor);
        if (!expected.tensor) {
            test->histories[tensor->id] = history_of_output(tensor, inputs, NULL);
            test->unmatched++;
            continue;
        }
        difference measured = measure_difference(got, expected);
        test->histories[tensor->id] = history_of_output(tensor, inputs, &measured);
        test->compared++;
        if (!is_explained(&measured, node, inputs, must_be_exact(test, node, expected.tensor))) {
            report_difference(test, &test->exposed, got, expected, &measured);
            return false;
        }
    }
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
    const tenon_node *node = output_of(&test->exposed, index).tensor->producer;
    bool agrees = measured.worst <= 1e-5 * measured.largest;
    if (node) {
        history inputs = history_of_inputs(node, test->histories);
        inputs.inexact |= !test->exact;
        agrees = is_explained(&measured, node, inputs, must_be_exact(test, node, expected.tensor));
    }
    if (!agrees)
        report_difference(test, &test->plain, got, expected, &measured);
    return agrees;
}

static int compare_runs(verification *test)
{
    TRY_EXIT(job_prepare(&test->plain, true));
    TRY_EXIT(job_run(&test->plain, NULL));
    TRY_EXIT(run_alongside(&test->plain, &test->exposed));
    int status = run_alongside(&test->plain, &test->reference);
    if (status != EXIT_DONE) {
        print_error("the reference kernels cannot run this model, so there is nothing to compare it with");
        return status;
    }
    const tenon_setting_info *exact = job_setting(&test->plain, "runtime", "exact");
    test->exact = exact && strcmp(exact->value, "true") == 0;
    index_tensors(test);
    bool agrees = true;
    for (const tenon_node *node = tenon_session_graph(test->exposed.session)->first; node && agrees;
         node = node->next)
        agrees = node_agrees(test, node);
    for (uint32_t i = 0; agrees && i < tenon_session_graph(test->plain.session)->output_count; i++)
        agrees = output_agrees(test, i);
    add(test->report, "agrees", json_boolean(agrees));
    add(test->report, "compared", json_integer(test->compared));
    add(test->report, "unmatched", json_integer(test->unmatched));
    add_placement(test->report, test->plain.session);
    return agrees ? EXIT_DONE : EXIT_FAILED;
}

static int act(job *own, json_t *report)
{
    arguments on_reference = *own->given;
    on_reference.backends = "cpu";
    verification test = {.plain = {.given = own->given},
                         .exposed = {.given = own->given, .model_flags = TENON_MODEL_EXPOSE_TENSORS},
                         .reference = {.given = &on_reference,
                                       .model_flags = TENON_MODEL_EXPOSE_TENSORS | TENON_MODEL_NO_PASSES,
                                       .extra_override = "cpu.isa=reference"},
                         .reference_outputs = json_object(),
                         .report = report};
    int status = compare_runs(&test);
    json_decref(test.reference_outputs);
    free(test.histories);
    free(test.values);
    return job_finish(&test.plain, job_finish(&test.exposed, job_finish(&test.reference, status)));
}

static void print_difference(const json_t *found)
{
    const json_t *node = json_object_get(found, "node");
    if (true_at(found, "only_when_fused"))
        print_line("The nodes agree one by one, but an output differs when they run together.");
    if (node)
        print_line("node %lld '%s' differs on %s: %s, from operator %lld (%s) of the file",
                   integer_at(node, "id"), text_at(node, "name"), text_at(found, "backend"),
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
}

const command verify_command = {"verify",
                                "MODEL",
                                "Name the first node that differs from the reference kernels",
                                TAKES_INPUTS | TAKES_SHAPES | TAKES_SEED,
                                act,
                                print};
