#include "tools/conform/run_case.h"

#include <pthread.h>
#include <stdlib.h>

#include "tools/cli/describe.h"
#include "tools/commands/compare.h"
#include "tools/conform/generator.h"
#include "tools/conform/guarded.h"

enum { RUNS = 2, STEPS = 5, CONCURRENT_RUNS = 40, FREE_DIMENSION = 32 };

/* A case in one runtime. */
typedef struct loaded {
    tenon_model *model;
    tenon_session *session;
    tenon_shape *shapes;
    const void *inputs[GENERATED_MAX_INPUTS]; /* of a generated one */
} loaded;

typedef struct case_run {
    harness *harness;
    test_case test_case;
    unsigned run_flags;
    loaded reference; /* has no session if only the plugin can run the case */
    loaded tested;
    const tenon_graph *graph; /* of the tested session, until its next run or change of shapes */
    uint32_t step;            /* from 0, for each set of shapes */
    tenon_shape *shapes;      /* of this step */
    bool is_involved;
    bool must_fail; /* the run fails on the reference kernels */
    void **expected;
    guarded_memory **buffers[RUNS]; /* the inputs', then the outputs' */
} case_run;

test_case network_case(uint32_t index)
{
    return (test_case){
        .op = TENON_OP_CUSTOM, .type = case_types[index % 3], .seed = settings.given->seed * 1009 + index};
}

uint32_t free_axes_of(tenon_op op, uint32_t index)
{
    /* The first; all but an image's channels; the second; all. A network's layers need its channels. */
    static const uint32_t choices[] = {0x1, 0x7, 0x2, 0xff};
    return choices[index % (op == TENON_OP_CUSTOM ? 2 : COUNT_OF(choices))];
}

static void load_generated(tenon_runtime *runtime, test_case chosen, tenon_model_options options,
                           loaded *into)
{
    static guarded_memory *file;
    static char *input_room;
    if (!file) {
        file = guarded_new(sizeof(generated_file), TENON_ALIGNMENT, 0, "a constant's `data`");
        input_room = must_allocate(1, GENERATED_BYTES);
    }
    guarded_seal(file, NULL);
    generated_file *source = (generated_file *)file->data;
    memcpy(source->magic, GENERATED_MAGIC, sizeof GENERATED_MAGIC);
    source->wanted = chosen;
    source->input_room = input_room;
    options.data = source;
    options.bytes = sizeof *source;
    tenon_model_load(runtime, &options, &into->model, NULL);
    into->shapes = memcpy(must_allocate(1, sizeof source->shapes), source->shapes, sizeof source->shapes);
    memcpy(into->inputs, source->inputs, sizeof into->inputs);
    guarded_seal(file, "after `compile`, when it is gone. Copy or pack it while compiling");
}

static void load_sample(tenon_runtime *runtime, tenon_model_options options, loaded *into)
{
    if (tenon_model_load(runtime, &options, &into->model, NULL) != TENON_OK)
        return;
    const tenon_graph *graph = tenon_model_graph(into->model);
    into->shapes = must_allocate(graph->input_count, sizeof *into->shapes);
    for (uint32_t i = 0; i < graph->input_count; i++) {
        tenon_shape *shape = &into->shapes[i];
        *shape = graph->inputs[i].tensor->shape;
        for (int32_t axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] < 0)
                shape->dims[axis] = axis ? FREE_DIMENSION : 1;
    }
}

/* `setting` is the model's own, or NULL. */
static bool load(tenon_runtime *runtime, test_case chosen, bool with_passes, const char *setting,
                 loaded *into)
{
    tenon_model_options options = {.size = sizeof options,
                                   .flags = with_passes ? 0 : TENON_MODEL_NO_PASSES,
                                   .path = chosen.path,
                                   .overrides = &setting,
                                   .override_count = setting != NULL};
    if (chosen.path)
        load_sample(runtime, options, into);
    else
        load_generated(runtime, chosen, options, into);
    if (!into->model)
        return false;
    /* A session of another shape is created before this one and released after, to test that the two share
     * cached weights safely. */
    const tenon_graph *graph = tenon_model_graph(into->model);
    tenon_session *earlier = NULL;
    if (!chosen.path && graph->input_count == 1 && !chosen.free_axes &&
        !tenon_shape_is_known(&graph->inputs[0].tensor->shape)) {
        tenon_shape larger = into->shapes[0];
        larger.dims[0]++;
        tenon_session_create(into->model, &larger, &earlier, NULL);
    }
    tenon_session_create(into->model, into->shapes, &into->session, NULL);
    tenon_session_release(earlier, NULL);
    return into->session;
}

static void unload(loaded *it)
{
    tenon_session_release(it->session, NULL);
    tenon_model_release(it->model, NULL);
    free(it->shapes);
}

tenon_session *case_session(tenon_runtime *runtime, test_case chosen)
{
    loaded it = {0};
    load(runtime, chosen, false, NULL, &it);
    tenon_session *session = it.session;
    it.session = NULL;
    unload(&it);
    return session;
}

static void describe_case(const case_run *a, const char *context)
{
    char text[600] = "", attrs[256];
    const tenon_graph *graph = a->test_case.path ? NULL : tenon_model_graph(a->reference.model);
    const tenon_node *node = graph ? graph->first : NULL;
    if (!graph) {
        APPEND(text, "%s", a->test_case.path);
    } else if (a->test_case.op == TENON_OP_CUSTOM) {
        const tenon_tensor *x = graph->inputs[0].tensor;
        for (APPEND(text, "%s through", format_tensor(x->type, &x->shape).text); node; node = node->next)
            APPEND(text, " %s%s", tenon_op_name(node->op), node->next ? "," : "");
    } else if (node) {
        APPEND(text, "%s of", tenon_op_name(node->op));
        for (const tenon_tensor *const *each = node->inputs; each < node->inputs + node->input_count; each++)
            APPEND(text, "%s %s%s", each == node->inputs ? "" : ",",
                   tenon_is_constant(*each) ? "constant " : "",
                   *each ? format_tensor((*each)->type, &(*each)->shape).text : "none");
        tenon_format_attrs(attrs, sizeof attrs, node);
        APPEND(text, "%s%s", *attrs ? " with " : "", attrs);
    } else {
        APPEND(text, "%s of %s constants", tenon_op_name(a->test_case.op),
               tenon_type_name(a->test_case.type));
    }
    for (uint32_t i = 0; graph && a->test_case.free_axes && i < graph->input_count; i++)
        APPEND(text, "%s %s",
               i         ? ","
               : a->step ? "; reshaped to"
                         : "; at",
               format_tensor(graph->inputs[i].tensor->type, &a->shapes[i]).text);
    set_activity("%s%s%s", text, *context ? "; " : "", context);
}

static tenon_tensor input_of(const case_run *a, uint32_t index)
{
    tenon_tensor input = *tenon_model_graph(a->tested.model)->inputs[index].tensor;
    input.shape = a->shapes[index];
    input.bytes = tenon_elements(&input) * tenon_type_bytes(input.type);
    return input;
}

/* In another shape, the generated values repeat. */
static void write_generated_input(const case_run *a, uint32_t index, char *data)
{
    static const int32_t turns[STEPS] = {2, 0, 3, 1, 2};
    tenon_tensor input = input_of(a, index);
    size_t period = tenon_shape_elements(&a->tested.shapes[index]) * tenon_type_bytes(input.type);
    for (size_t at = 0; at < input.bytes; at++)
        data[at] = period ? ((const char *)a->tested.inputs[index])[at % period] : '\0';
    if (a->test_case.has_bodies && index + 1 == tenon_model_graph(a->tested.model)->input_count)
        memcpy(data, &turns[a->step], sizeof *turns);
}

/* A sample's 32- and 64-bit integers get 0 or 1, since they may be indices. */
static void write_input(const case_run *a, uint32_t index, void *data)
{
    if (!a->test_case.path) {
        write_generated_input(a, index, data);
        return;
    }
    const tenon_tensor shaped = input_of(a, index), *input = &shaped;
    uint64_t random = (uint64_t)settings.given->seed << 32 | index;
    double half = !is_quantised_type(input->type) ? 1 : tenon_type_bytes(input->type) == 2 ? 32767 : 127;
    double middle = input->type == TENON_TYPE_UINT8 || input->type == TENON_TYPE_UINT16 ? half + 1 : 0;
    bool may_index = is_wide_integer(input->type);
    for (size_t i = 0; i < tenon_elements(input); i++) {
        double share = random_below(&random, 4097) / 2048.0 - 1;
        store_element(data, input->type, i, may_index ? share > 0 : middle + half * share);
    }
}

static void forget_expected(case_run *a)
{
    for (void **each = a->expected; each && *each; each++)
        free(*each);
    free(a->expected);
    a->expected = NULL;
}

static void keep_as_expected(case_run *a, const tenon_session *session)
{
    const tenon_graph *graph = tenon_session_graph(session);
    a->expected = must_allocate((size_t)graph->output_count + 1, sizeof *a->expected);
    for (uint32_t i = 0; i < graph->output_count; i++) {
        size_t bytes = graph->outputs[i].tensor->bytes;
        a->expected[i] = must_allocate(1, bytes);
        if (bytes)
            memcpy(a->expected[i], tenon_session_output(session, i), bytes);
    }
}

static bool has_quantised_tensor(const tenon_session *session)
{
    const tenon_segment_info *each;
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        for (uint32_t id = 0; each->graph && id < each->graph->tensor_count; id++)
            if (each->graph->tensors[id] && each->graph->tensors[id]->quant.count)
                return true;
    return false;
}

static bool is_close(const case_run *a, const tenon_session *judge, const tenon_tensor *right,
                     const difference *gap)
{
    if (!gap->differing || (gap->lsb == 0 && gap->worst <= settings.given->tolerance * gap->largest))
        return true;
    bool exact = a->harness->options.exact;
    bool has_several = tenon_session_segment(judge, 1) || tenon_session_graph(judge)->node_count > 1;
    bool accumulates =
        (has_several || a->run_flags & WITH_PASSES) && !(exact && gap->lsb > 0 && !a->test_case.path);
    history before = {.inexact = accumulates, .rounded = accumulates && has_quantised_tensor(judge)};
    /* A result of constant folding has no producer, so a stand-in node gives the operator. */
    tenon_node folded = {.op = a->test_case.op, .output_count = 1, .outputs = &right};
    return is_explained(gap, right->producer ? right->producer : &folded, before, exact);
}

static bool is_right(const case_run *a, const tenon_session *session, uint32_t index, uint32_t run,
                     int filler)
{
    const tenon_session *judge = a->reference.session ? a->reference.session : session;
    const tenon_graph *graph = tenon_session_graph(judge);
    tensor_values got = {a->graph->outputs[index].tensor, tenon_session_output(session, index)};
    tensor_values right = {graph->outputs[index].tensor, a->expected[index]};
    if (!are_comparable(got.tensor, right.tensor)) {
        finding("output %u became %s, but must stay %s", index,
                format_tensor(got.tensor->type, &got.tensor->shape).text,
                format_tensor(right.tensor->type, &right.tensor->shape).text);
        return false;
    }
    difference gap = measure_difference(got, right);
    if (is_close(a, judge, right.tensor, &gap))
        return true;
    size_t width = tenon_type_bytes(got.tensor->type), at = gap.worst_index;
    const char *hint =
        width > 1 && is_filled_with((const char *)got.data + at * width, width, filler)
            ? ". That element was never written"
        : run >= RUNS
            ? ". It was right while no other session ran: sessions must share nothing that a run writes"
        : run > 0 ? ". The first run was right: look for what one run leaves to the next"
        : a->step > 0 && a->test_case.free_axes
            ? ". It was right at its first shapes: look for what depends on those"
        : a->harness->options.exact && gap.lsb > 0
            ? ". With `exact`, match them bit for bit or decline the node"
        : a->run_flags & WITH_PASSES ? ". A pass must keep what the model computes"
                                     : "";
    finding("wrong result: element %zu of output %u is %.9g, but %s %.9g (%zu of %zu differ)%s", at, index,
            real_element(got.tensor, got.data, at),
            a->reference.session ? "the reference kernels give" : "the run before gave",
            real_element(right.tensor, right.data, at), gap.differing, gap.elements, hint);
    return false;
}

static bool inputs_are_unchanged(const case_run *a, tenon_session *session)
{
    bool unchanged = true;
    for (uint32_t i = 0; i < a->graph->input_count && unchanged; i++) {
        size_t bytes = input_of(a, i).bytes;
        void *original = must_allocate(1, bytes);
        write_input(a, i, original);
        unchanged = !bytes || memcmp(original, tenon_session_input(session, i), bytes) == 0;
        if (!unchanged)
            finding(
                "`backend.execute` changed input %u. Inputs are read-only: work in scratch or in an output",
                i);
        free(original);
    }
    return unchanged;
}

static uint32_t port_count(const case_run *a)
{
    return a->graph->input_count + a->graph->output_count;
}

/* An output's shape may take a run to find, and the reference has had one. */
static tenon_tensor output_of(const case_run *a, uint32_t index)
{
    const tenon_tensor *own = a->graph->outputs[index].tensor;
    return tenon_shape_is_known(&own->shape) || !a->reference.session
               ? *own
               : *tenon_session_graph(a->reference.session)->outputs[index].tensor;
}

/* In the first run guard bytes show what was written. In the second, reading too far crashes. */
static bool bind_guarded_buffers(case_run *a, uint32_t run)
{
    uint32_t inputs = a->graph->input_count;
    a->buffers[run] = must_allocate((size_t)port_count(a) + 1, sizeof(guarded_memory *));
    for (uint32_t i = 0; i < port_count(a); i++) {
        uint32_t index = i < inputs ? i : i - inputs;
        const tenon_tensor shaped = i < inputs ? input_of(a, index) : output_of(a, index), *tensor = &shaped;
        char what[32];
        WRITE(what, "%s %u", i < inputs ? "input" : "output", index);
        guarded_memory *made = a->buffers[run][i] =
            guarded_new(tensor->bytes, run ? tenon_type_bytes(tensor->type) : TENON_ALIGNMENT,
                        run ? 0 : GUARD_BYTES, what);
        tenon_buffer *buffer;
        if (tenon_buffer_wrap(a->harness->runtime, made->data, made->bytes, &buffer, NULL) != TENON_OK)
            return false;
        tenon_status status = (i < inputs ? tenon_session_bind_input : tenon_session_bind_output)(
            a->tested.session, index, buffer, NULL);
        tenon_buffer_release(buffer, NULL);
        if (status != TENON_OK)
            return false;
        if (run)
            guarded_seal(a->buffers[run - 1][i],
                         "in a buffer that is no longer bound. Follow the newest bindings");
    }
    return true;
}

static result run_and_compare(case_run *a, uint32_t run)
{
    tenon_session *session = a->tested.session;
    int filler = run % 2 ? 0x5a : 0xc3;
    for (uint32_t i = 0; i < a->graph->output_count; i++)
        if (a->graph->outputs[i].tensor->bytes && tenon_session_output(session, i))
            memset((void *)tenon_session_output(session, i), filler, a->graph->outputs[i].tensor->bytes);
    for (uint32_t i = 0; i < a->graph->input_count; i++)
        write_input(a, i, tenon_session_input(session, i));
    tenon_session_reset(session);
    tenon_session_set_profiling(session, run == 1);
    tenon_session_set_seed(session, settings.given->seed);
    tenon_status status = tenon_session_run(session, NULL);
    a->graph = tenon_session_graph(session);

    for (guarded_memory **each = run < RUNS ? a->buffers[run] : NULL; each && *each; each++)
        if (!guarded_is_intact(*each))
            return RESULT_WRONG;
    if (a->must_fail && status == TENON_OK) {
        finding("an index was out of range, but the run succeeded. Fail it with TENON_ERROR_DATA");
        return RESULT_WRONG;
    }
    if (a->must_fail && status == TENON_ERROR_DATA) {
        harness_clear(a->harness);
        return RESULT_PASSED;
    }
    if (status != TENON_OK)
        return RESULT_FAILED;
    shared->plugin.has_worked = true;
    if (!inputs_are_unchanged(a, session))
        return RESULT_WRONG;
    if (!a->expected)
        keep_as_expected(a, session);
    for (uint32_t i = 0; i < a->graph->output_count; i++)
        if (!is_right(a, session, i, run, filler))
            return RESULT_WRONG;
    return RESULT_PASSED;
}

typedef struct neighbour {
    const loaded *tested;
    atomic_bool is_running;
    atomic_bool may_stop;
} neighbour;

/* Its inputs are zeros, so whatever it writes differs from what the other session needs. */
static void *run_alongside(void *argument)
{
    neighbour *self = argument;
    tenon_session *session;
    tenon_session_create(self->tested->model, self->tested->shapes, &session, NULL);
    self->is_running = true;
    while (session && !self->may_stop && tenon_session_run(session, NULL) == TENON_OK)
        sched_yield();
    tenon_session_release(session, NULL);
    return NULL;
}

static result run_beside_another(case_run *a)
{
    neighbour other = {.tested = &a->tested};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_alongside, &other) != 0)
        return RESULT_UNUSED;
    result outcome = RESULT_PASSED;
    for (uint32_t run = 0; run < CONCURRENT_RUNS && outcome == RESULT_PASSED; run += other.is_running)
        outcome = run_and_compare(a, RUNS + run);
    other.may_stop = true;
    pthread_join(thread, NULL);
    return outcome;
}

static bool involves_plugin(const case_run *a)
{
    const char *name = shared->plugin.name;
    const tenon_partition_info *part;
    const tenon_note_info *note;
    if (a->test_case.folded)
        return a->graph->node_count == 0;
    const tenon_segment_info *segment = tenon_session_segment(a->tested.session, 0);
    if (a->run_flags & WITH_RESHAPE && !(segment && segment->kind == TENON_SEGMENT_RESHAPED))
        return false;
    for (uint32_t i = 0; (part = tenon_session_partition(a->tested.session, i)); i++)
        if (strcmp(part->backend, name) == 0)
            return true;
    for (uint32_t i = 0; (note = tenon_session_note(a->tested.session, i)); i++)
        if (note->phase == TENON_PHASE_PASS && strncmp(note->source, name, strlen(name)) == 0)
            return true;
    return false;
}

static void check_claims(const case_run *a)
{
    const tenon_backend *backend = a->harness->info->backend;
    const tenon_node_info *each;
    for (uint32_t i = 0; backend && backend->knows && (each = tenon_session_node(a->tested.session, i)); i++)
        if (strcmp(backend_of_node(a->tested.session, i), shared->plugin.name) == 0 &&
            !backend->knows(backend->self, each->node->op))
            finding("`backend.supports` takes %s, but `backend.knows` denies it",
                    tenon_op_name(each->node->op));
}

/* A change of shapes is kept only if the reference takes it. A scatter's repeated indices would collide. */
static bool choose_shapes(case_run *a)
{
    const tenon_graph *graph = tenon_model_graph(a->reference.model);
    tenon_op op = a->test_case.op;
    uint64_t random = (uint64_t)a->test_case.seed << 8 | a->step;
    memcpy(a->shapes, a->tested.shapes, graph->input_count * sizeof *a->shapes);
    bool stays = a->step + 1 == STEPS || op == TENON_OP_SCATTER_ELEMENTS || op == TENON_OP_SCATTER_ND;
    int32_t from = TENON_UNKNOWN;
    for (uint32_t axis = 0, seen = 0; !stays && graph->input_count && axis < (uint32_t)a->shapes->rank;
         axis++)
        if (graph->inputs[0].tensor->shape.dims[axis] == TENON_UNKNOWN && !random_below(&random, ++seen))
            from = a->shapes->dims[axis];
    /* Larger, smaller or empty, and larger again. */
    int32_t to = a->step == 2 ? (int32_t)random_below(&random, from > 0 ? (uint32_t)from : 1)
                              : from + (int32_t)(1 + random_below(&random, 3 * a->step));
    for (uint32_t i = 0; i < graph->input_count; i++)
        for (int32_t axis = 0; axis < a->shapes[i].rank; axis++)
            if (graph->inputs[i].tensor->shape.dims[axis] == TENON_UNKNOWN && a->shapes[i].dims[axis] == from)
                a->shapes[i].dims[axis] = to;
    tenon_session_release(a->reference.session, NULL);
    return tenon_session_create(a->reference.model, a->shapes, &a->reference.session, NULL) == TENON_OK;
}

/* Returns false if a parameter that is an input does not fit the shapes, which only the run shows. */
static bool run_reference(case_run *a)
{
    tenon_session *session = a->reference.session;
    for (uint32_t i = 0; i < tenon_model_graph(a->reference.model)->input_count; i++)
        write_input(a, i, tenon_session_input(session, i));
    tenon_session_set_seed(session, settings.given->seed);
    tenon_failure why;
    a->must_fail = tenon_session_run(session, &why) != TENON_OK;
    forget_expected(a);
    if (!a->must_fail)
        keep_as_expected(a, session);
    return !a->must_fail || !a->test_case.free_axes ||
           (why.status == TENON_ERROR_DATA && strstr(why.message, "index"));
}

static result run_at_shapes(case_run *a)
{
    tenon_session *session = a->tested.session;
    for (uint32_t i = 0; a->step && i < tenon_model_graph(a->tested.model)->input_count; i++)
        if (tenon_session_set_input_shape(session, i, &a->shapes[i], NULL, NULL) != TENON_OK)
            return RESULT_FAILED;
    if (tenon_session_reshape(session, NULL) != TENON_OK)
        return RESULT_FAILED;
    a->graph = tenon_session_graph(session);
    result outcome = RESULT_PASSED;
    for (uint32_t run = 0; run < RUNS && outcome == RESULT_PASSED; run++)
        outcome = a->run_flags & WITH_GUARDS && !bind_guarded_buffers(a, run) ? RESULT_FAILED
                                                                              : run_and_compare(a, run);
    a->is_involved |= involves_plugin(a);
    check_claims(a);
    return outcome;
}

/* After a failure that was injected once, the same session must work. */
static result take_step(case_run *a, const char *context)
{
    const proxy_faults *faults = &a->harness->monitor.faults;
    if (!choose_shapes(a) || !run_reference(a))
        return RESULT_PASSED;
    describe_case(a, context);
    result outcome = run_at_shapes(a);
    if (outcome != RESULT_FAILED || !faults->injected || faults->persistent)
        return outcome;
    harness_clear(a->harness);
    if ((outcome = run_at_shapes(a)) != RESULT_FAILED)
        return outcome;
    finding("its session does not recover from one failure: %s. Let the next `reshape` start afresh",
            a->harness->error.message);
    return RESULT_WRONG;
}

/* Whether a run may yet bring the plugin in. */
static bool has_unplaced_segment(const tenon_session *session)
{
    const tenon_segment_info *each;
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        if (!each->graph)
            return true;
    return false;
}

static bool has_same_ports(const tenon_graph *a, const tenon_graph *b)
{
    return a->input_count == b->input_count && a->output_count == b->output_count;
}

static result perform(case_run *a, const char *context)
{
    harness *h = a->harness;
    if (!load(reference_runtime(), a->test_case, false, NULL, &a->reference) && !a->test_case.path)
        return RESULT_UNUSED;
    a->shapes = a->reference.shapes;
    describe_case(a, context);
    /* No proxy keeps an isolated backend from declining a lone node as too small, but having no other does.
     */
    bool is_alone = h->options.isolated && !a->test_case.path && a->test_case.op != TENON_OP_CUSTOM;
    is_alone = is_alone || a->run_flags & WITH_NO_FALLBACK;
    char alone[96];
    WRITE(alone, "backends=%s", shared->plugin.name);
    bool is_loaded =
        load(h->runtime, a->test_case, a->run_flags & WITH_PASSES, is_alone ? alone : NULL, &a->tested);
    if (is_alone && h->error.status == TENON_ERROR_UNSUPPORTED && !*h->error.plugin) {
        harness_clear(h);
        return RESULT_UNUSED;
    }
    if (!is_loaded || h->error.status != TENON_OK)
        return RESULT_FAILED;
    a->shapes = a->reference.session ? a->reference.shapes : a->tested.shapes;
    a->graph = tenon_session_graph(a->tested.session);
    a->is_involved = a->run_flags & WITH_ANY_PLACEMENT || involves_plugin(a);
    if (!a->is_involved && !has_unplaced_segment(a->tested.session))
        return RESULT_UNUSED;
    if (a->reference.session && !has_same_ports(tenon_session_graph(a->reference.session), a->graph)) {
        finding("a pass added an input or an output to the model. Those are the application's");
        return RESULT_WRONG;
    }
    if (a->reference.session && !run_reference(a))
        return RESULT_UNUSED;
    result outcome = run_at_shapes(a);
    if (outcome == RESULT_PASSED && a->run_flags & WITH_THREADS && !a->must_fail)
        outcome = run_beside_another(a);
    bool has_steps = a->test_case.free_axes || a->test_case.has_bodies;
    while (has_steps && outcome == RESULT_PASSED && ++a->step < STEPS)
        outcome = take_step(a, context);
    return outcome == RESULT_PASSED && !a->is_involved ? RESULT_UNUSED : outcome;
}

result run_case(harness *h, test_case chosen, unsigned run_flags, const char *context)
{
    case_run a = {.harness = h, .test_case = chosen, .run_flags = run_flags};
    uint32_t found = shared->check.finding_count;
    harness_clear(h);
    result outcome = perform(&a, context);
    unload(&a.tested);
    unload(&a.reference);
    forget_expected(&a);
    for (uint32_t run = 0; run < RUNS; free(a.buffers[run++]))
        for (guarded_memory **each = a.buffers[run]; each && *each; each++)
            guarded_free(*each);
    if (outcome == RESULT_WRONG || shared->check.finding_count > found)
        return RESULT_WRONG;
    return h->error.status != TENON_OK ? RESULT_FAILED : outcome;
}

result run_case_or_report(harness *h, test_case chosen, unsigned run_flags)
{
    result outcome = run_case(h, chosen, run_flags, "");
    if (outcome != RESULT_FAILED)
        return outcome;
    bool broke_promise = h->error.status == TENON_ERROR_UNSUPPORTED && h->monitor.last_failed &&
                         strcmp(h->monitor.last_failed, "backend.compile") == 0;
    char what[128];
    WRITE(what, "a valid model failed in the %s phase", tenon_phase_name(h->error.phase));
    harness_report(
        h, broke_promise ? "`backend.compile` refused what `backend.supports` took. Decline it there" : what);
    return RESULT_WRONG;
}
