/* What a file declares, and the settings that reach its tensors by their names and numbers. */
#include <stdio.h>

#include "writer.h"

enum { ADD = 0, FULLY_CONNECTED = 9, SKIP_GRAM = 30, NEG = 59, IF = 118 };

static const field no_options = {0};
static writer file;
static writer *const w = &file;
static rig r;
static char heard[1 << 14];

static void hear(void *self, const tenon_declaration *d)
{
    static const char *const kinds[] = {"in", "out", "tensor", "op"};
    size_t used = strlen(heard);
    bool is_chosen = !self || d->kind <= TENON_DECLARED_OUTPUT;
    if (is_chosen && self)
        snprintf(heard + used, sizeof heard - used, "%s:%s:%s\n", d->entry, kinds[d->kind], d->name);
    else if (is_chosen && d->kind == TENON_DECLARED_OPERATOR)
        snprintf(heard + used, sizeof heard - used, "%s\n", d->name);
    else if (is_chosen)
        snprintf(heard + used, sizeof heard - used, "%s:%s:%s %s %d %s %d/%d %g%s\n", d->entry,
                 kinds[d->kind], d->name, d->tensor_name, d->source_index, d->type_name, d->shape.dims[0],
                 d->stored.dims[0], d->quant.count ? d->quant.scales[0] : 0, d->is_state ? " state" : "");
}

/* With `ports_only`, `heard` gets just the ports' names. */
static tenon_status load(chunk bytes, const char *setting, bool ports_only, tenon_model **model)
{
    tenon_model_options options = {sizeof options,
                                   .data = bytes.data,
                                   .bytes = bytes.bytes,
                                   .overrides = &setting,
                                   .override_count = setting != NULL,
                                   .declared = hear,
                                   .declared_self = ports_only ? heard : NULL};
    *heard = '\0';
    return tenon_model_load(r.runtime, &options, model, &r.why);
}

static void begin(void)
{
    memset(w, 0, sizeof *w);
    rig_open(&r, (rig_options){.plugins = "tflite cpu"});
}

static int32_t floats(const char *name, tenon_shape shape)
{
    return write_tensor(w, (tensor_entry){.name = name, .shape = shape});
}

static place named(const char *name, int32_t index)
{
    return TABLE(w, CHILD(PORT_NAME, write_string(w, name)), NUMBER(PORT_TENSOR, index));
}

static void write_signature(place inputs, place outputs)
{
    append(&w->signatures, TABLE(w, CHILD(SIGNATURE_INPUTS, inputs), CHILD(SIGNATURE_OUTPUTS, outputs),
                                 CHILD(SIGNATURE_KEY, write_string(w, "main"))));
}

TEST(a_refused_file_still_declares_its_parts)
{
    begin();
    field scale = CHILD(TENSOR_QUANT, TABLE(w, CHILD(QUANT_SCALES, VECTOR(w, float, 0.5F))));
    field batch = CHILD(TENSOR_SIGNATURE, VECTOR(w, int32_t, -1));
    write_tensor(w, (tensor_entry){"x", TYPE_INT8, TENON_SHAPE(4), 0, {scale, batch}});
    write_tensor(w, (tensor_entry){.name = "words", .type = TYPE_STRING, .shape = TENON_SHAPE(2)});
    floats("y", TENON_SHAPE(3));
    write_operator(w, SKIP_GRAM, NULL, INTS(0), INTS(1), no_options);
    write_operator(w, IF, NULL, INTS(1), INTS(2),
                   CHILD(OPERATOR_OPTIONS, TABLE(w, NUMBER(0, 1), NUMBER(1, 1))));
    write_subgraph(w, INTS(0), INTS(2));
    write_operator(w, NEG, NULL, INTS(floats("a", TENON_SHAPE(1))), INTS(0), no_options);
    write_subgraph(w, INTS(0), INTS(0));
    write_signature(TABLES(w, named("codes", 0)), TABLES(w, named("score", 2)));
    tenon_model *model = NULL;
    CHECK(load(write_file(w), NULL, false, &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(heard, "main:in:codes x 0 int8 -1/4 0.5\nmain:out:score y 2 float32 3/3 0\n"
                          "main:tensor:words words 1 string 2/2 0\nSKIP_GRAM\nIF\nNEG\n");
    rig_close(&r);
}

TEST(a_variable_tensor_is_declared_as_state)
{
    begin();
    floats("x", TENON_SHAPE(1));
    write_tensor(w, (tensor_entry){"h", TYPE_FLOAT32, TENON_SHAPE(1), 0, {NUMBER(TENSOR_IS_VARIABLE, 1)}});
    write_operator(w, ADD, NULL, INTS(0, 1), INTS(floats("y", TENON_SHAPE(1))), no_options);
    write_subgraph(w, INTS(0), INTS(2));
    tenon_model *model = NULL;
    REQUIRE_OK(load(write_file(w), NULL, false, &model), r.why);
    CHECK_CONTAINS(heard, ":out:y y 2 float32 1/1 0\n:tensor:h h 1 float32 1/1 0 state\n");
    tenon_model_release(model, NULL);
    rig_close(&r);
}

static void check_ports_of(chunk bytes)
{
    static char found[sizeof heard];
    tenon_model *model = NULL;
    REQUIRE_OK(load(bytes, NULL, true, &model), r.why);
    const tenon_graph *graph;
    size_t used = 0;
    for (uint32_t entry = 0; (graph = tenon_model_entry(model, entry)); entry++)
        for (uint32_t i = 0; i < graph->input_count + graph->output_count; i++) {
            bool is_input = i < graph->input_count;
            used += (size_t)snprintf(
                found + used, sizeof found - used, "%s:%s:%s\n", graph->name, is_input ? "in" : "out",
                is_input ? graph->inputs[i].name : graph->outputs[i - graph->input_count].name);
        }
    CHECK(used && strcmp(found, heard) == 0);
    tenon_model_release(model, NULL);
}

static void check_ports(rig *own, const recorded_case *recorded, uint32_t index)
{
    (void)own, (void)index;
    check_ports_of(recorded->model);
}

TEST(declared_ports_are_the_graphs)
{
    begin();
    for_each_program(&r, check_ports);
    for_each_builtin(&r, check_ports);
    rig_close(&r);
}

TEST(one_tensor_may_be_several_outputs)
{
    begin();
    for (int i = 0; i < 3; i++)
        floats("t", TENON_SHAPE(1));
    write_operator(w, NEG, NULL, INTS(0), INTS(1), no_options);
    write_operator(w, NEG, NULL, INTS(1), INTS(2), no_options);
    write_subgraph(w, INTS(0), INTS(1, 0, 1, 2));
    write_signature(TABLES(w, named("x", 0)), TABLES(w, named("a", 1), named("b", 1), named("c", 1)));
    check_ports_of(write_file(w));
    CHECK_CONTAINS(heard, "main:out:a\nmain:out:t\nmain:out:b\nmain:out:t#2\nmain:out:c\n");
    rig_close(&r);
}

TEST(nameless_inputs_go_by_their_positions)
{
    begin();
    for (int i = 0; i < 3; i++)
        floats("", TENON_SHAPE(1));
    write_operator(w, ADD, NULL, INTS(0, 1), INTS(2), no_options);
    write_subgraph(w, INTS(1, 0), INTS(2));
    check_ports_of(write_file(w));
    CHECK_CONTAINS(heard, ":in:#0\n:in:#1\n:out:#2\n");
    rig_close(&r);
}

/* Runs a model whose first input is float32, and checks the first element of its last output. */
static void check_last_output(const char *setting, tenon_shape shape, tenon_shape expected_shape,
                              float expected)
{
    static const float ramp[] = {1, 2, 3, 4, 5, 6};
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    REQUIRE_OK(load(write_file(w), setting, true, &model), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    REQUIRE_OK(tenon_session_set_input(session, 0, TENON_TYPE_FLOAT32, &shape, ramp, &r.why), r.why);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    uint32_t last = tenon_model_graph(model)->output_count - 1;
    CHECK(tenon_shape_equal(tenon_session_output_shape(session, last), &expected_shape));
    CHECK(*(const float *)tenon_session_output(session, last) == expected);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
}

TEST(a_branch_result_and_a_shared_constant_keep_their_numbers)
{
    static const char *const settings[] = {"expose=4", "expose=2", "expose=3"};
    for (int i = 0; i < 3; i++) {
        begin();
        floats("x", TENON_SHAPE(1));
        write_tensor(w, (tensor_entry){"yes", TYPE_BOOL, TENON_SHAPE(1), DATA(w, uint8_t, 1), {{0}}});
        field buffer =
            NUMBER(TENSOR_BUFFER, write_buffer(w, TABLE(w, CHILD(BUFFER_DATA, DATA(w, float, 7)))));
        for (int copy = 0; copy < 2; copy++)
            write_tensor(w, (tensor_entry){"c", TYPE_FLOAT32, TENON_SHAPE(1), 0, {buffer}});
        for (int result = 0; result < 3; result++)
            floats("y", TENON_SHAPE(1));
        write_operator(w, IF, NULL, INTS(1, 0), INTS(4),
                       CHILD(OPERATOR_OPTIONS, TABLE(w, NUMBER(0, 1), NUMBER(1, 1))));
        write_operator(w, ADD, NULL, INTS(4, 2), INTS(5), no_options);
        write_operator(w, ADD, NULL, INTS(5, 3), INTS(6), no_options);
        write_subgraph(w, INTS(0), INTS(6));
        floats("a", TENON_SHAPE(1));
        write_operator(w, NEG, NULL, INTS(0), INTS(floats("b", TENON_SHAPE(1))), no_options);
        write_subgraph(w, INTS(0), INTS(1));
        check_last_output(settings[i], TENON_SHAPE(1), TENON_SHAPE(1), i ? 7 : -1);
    }
}

TEST(a_replaced_input_shape_outdates_the_files_sizes)
{
    static const char *const settings[] = {"input_shapes=x:1x6", "input_shapes=x:?x?"};
    for (int i = 0; i < 2; i++) {
        begin();
        floats("x", TENON_SHAPE(1, 2));
        write_tensor(w, (tensor_entry){"w", TYPE_FLOAT32, TENON_SHAPE(1, 2), DATA(w, float, 10, 1), {{0}}});
        write_operator(w, FULLY_CONNECTED, NULL, INTS(0, 1), INTS(floats("y", TENON_SHAPE(1, 1))),
                       no_options);
        write_subgraph(w, INTS(0), INTS(2));
        check_last_output(settings[i], TENON_SHAPE(1, 6), TENON_SHAPE(3, 1), 12);
    }
}
