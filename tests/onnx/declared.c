/* What a file says of itself: its ports, its operators and its opset. */
#include "tests/onnx/writer.h"

#include <stdio.h>

enum { CAPACITY = 512 };

static void write_down(void *self, const tenon_declaration *part)
{
    static const char *const kinds[] = {"input", "output", "tensor", "operator"};
    char *text = self;
    snprintf(text + strlen(text), CAPACITY - strlen(text), "%s %s", kinds[part->kind], part->name);
    if (part->kind != TENON_DECLARED_OPERATOR)
        snprintf(text + strlen(text), CAPACITY - strlen(text), " %s%s %d", part->type_name,
                 part->type ? "" : "!", part->shape.rank);
    for (int32_t i = 0; i < part->shape.rank; i++)
        snprintf(text + strlen(text), CAPACITY - strlen(text), " %s=%d",
                 part->dim_names[i] ? part->dim_names[i] : "", part->shape.dims[i]);
    snprintf(text + strlen(text), CAPACITY - strlen(text), "; ");
}

static void declare_sequence(message *graph, uint32_t field, const char *name, int type)
{
    message tensor_type = {0}, element = {0}, sequence = {0}, any_type = {0}, info = {0};
    put_int(&tensor_type, 1, type);
    put_message(&element, 1, &tensor_type);
    put_message(&sequence, 1, &element);
    put_message(&any_type, 4, &sequence);
    put_text(&info, 1, name);
    put_message(&info, 2, &any_type);
    put_message(graph, field, &info);
}

TEST(a_refused_model_still_declares_its_ports_and_operators)
{
    message graph = {0}, branch = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT16, "batch 3");
    declare(&graph, GRAPH_INPUT, "w", FLOAT, "1");
    declare(&graph, GRAPH_INPUT, "words", STRING, "1 1 1 1 1 1 1 1 1");
    add_initializer(&graph, "w", FLOAT, "1", VALUES(float, 1));
    declare_sequence(&graph, GRAPH_OUTPUT, "y", INT64);
    add_node(&branch, "Relu", "x", "z", "");
    declare(&branch, GRAPH_OUTPUT, "z", FLOAT16, NULL);
    add_node(&graph, "ai.onnx.ml:LabelEncoder", "words", "c", "");
    add_if(&graph, "c", "y", &branch, &branch);

    rig r;
    open_onnx(&r);
    char heard[CAPACITY] = "";
    message file = model_of(&graph, 18);
    tenon_model_options options = {.size = sizeof options,
                                   .data = file.data,
                                   .bytes = file.bytes,
                                   .declared = write_down,
                                   .declared_self = heard};
    tenon_model *model = NULL;
    CHECK(tenon_model_load(r.runtime, &options, &model, &r.why) != TENON_OK);
    CHECK_CONTAINS(heard,
                   "input x float16 2 batch=-1 =3; input words string! -1; output y sequence of int64! -1; "
                   "operator ai.onnx.ml.LabelEncoder; operator If; operator Relu; operator Relu; ");
    rig_close(&r);
}

TEST(a_newer_opset_loads_with_a_warning_that_names_its_operators)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "1");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "1");
    add_node(&graph, "Add", "x x", "a", "");
    add_node(&graph, "Add", "a x", "b", "");
    add_node(&graph, "Relu", "b", "y", "");
    rig r;
    open_onnx(&r);
    tenon_model_release(load(&r, &graph, 28), NULL);
    CHECK(r.heard_count == 0);
    tenon_model_release(load(&r, &graph, 99), NULL);
    REQUIRE(r.heard_count == 1);
    CHECK_CONTAINS(r.heard[0].message, "opset 99");
    CHECK_CONTAINS(r.heard[0].message, "may have changed since: Add, Relu");
    rig_close(&r);
}

TEST(an_operator_that_a_newer_opset_redefined_is_refused)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", INT64, "");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, NULL);
    add_node(&graph, "HammingWindow", "x", "y", "");
    CHECK_CONTAINS(refusal(&graph, 29).message, "opset 29 changed its meaning");
}
