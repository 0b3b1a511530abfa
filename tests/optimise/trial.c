#include "tests/optimise/trial.h"

#include <stdio.h>

value input(net *n, tenon_shape shape)
{
    return rig_input(n->at, TENON_TYPE_FLOAT32, shape, NULL);
}

value weights(net *n, tenon_shape shape)
{
    return rig_random_constant(n->at, TENON_TYPE_FLOAT32, shape, NULL, &n->seed);
}

value scalar(net *n, double number)
{
    return tenon_float_scalar(n->at->call, (float)number);
}

value clamp(net *n, value x, float least, float most)
{
    return OP_WITH(CLAMP, TENON_WITH(TENON_FLOATS(MIN, least), TENON_FLOATS(MAX, most)), x);
}

value norm(net *n, value x, int32_t axis)
{
    REQUIRE(x);
    value vectors[4];
    for (int i = 0; i < 4; i++)
        vectors[i] = weights(n, S(x->shape.dims[axis]));
    /* This epsilon makes up for negative variances. */
    return OP_WITH(BATCH_NORM, TENON_WITH(TENON_INTS(AXIS, axis), TENON_FLOATS(EPSILON, 2)), x, vectors[0],
                   vectors[1], vectors[2], vectors[3]);
}

value conv_first(net *n, value x, int32_t units)
{
    REQUIRE(x);
    value filter = weights(n, S(units, 1, 1, x->shape.dims[1]));
    return TRANSPOSED(OP(CONV, TRANSPOSED(x, 0, 2, 3, 1), filter), 0, 3, 1, 2);
}

static void build(const tenon_cursor *at, void *argument)
{
    const trial *given = argument;
    net n = {at, given->variant, 7};
    rig_output(at, given->build(&n));
}

static tenon_session *run(rig *r, trial *given, const char *setting)
{
    rig_open(r, (rig_options){.plugins = "optimise cpu",
                              .overrides = RIG_SET("cpu.isa=reference", "runtime.threads=1", setting)});
    tenon_model *model = rig_load(r, build, given);
    tenon_session *session;
    REQUIRE_OK(tenon_session_create(model, given->shape, &session, &r->why), r->why);
    tenon_model_release(model, NULL);
    rig_run_random(r, session, 3);
    return session;
}

/* Floats agree closely, and quantised values within one level. */
static void compare(const tenon_session *plain, const tenon_session *optimised, uint32_t index)
{
    value wanted = tenon_session_graph(plain)->outputs[index].tensor;
    value got = tenon_session_graph(optimised)->outputs[index].tensor;
    REQUIRE(got->type == wanted->type && tenon_shape_equal(&got->shape, &wanted->shape));
    CHECK(tenon_quant_equal(&got->quant, &wanted->quant));
    size_t wrong = 0;
    for (size_t i = 0; i < tenon_elements(wanted); i++) {
        float a = tenon_load_float(tenon_session_output(plain, index), wanted->type, i);
        float b = tenon_load_float(tenon_session_output(optimised, index), wanted->type, i);
        wrong += !(fabsf(a - b) <= (wanted->quant.count ? 1 : 2e-4F * (1 + fabsf(a))));
    }
    CHECK(wrong == 0);
}

static void append(char *text, size_t capacity, const char *separator, const char *part)
{
    size_t length = strlen(text);
    snprintf(text + length, capacity - length, "%s%s", length ? separator : "", part);
}

static outcome describe(const tenon_session *session)
{
    outcome result = {0};
    const tenon_graph *graph = tenon_session_graph(session);
    for (const tenon_node *node = graph->first; node; node = node->next) {
        append(result.ops, sizeof result.ops, " ", tenon_op_name(node->op));
        if (node->inputs[0]->quant.count && node->op != TENON_OP_DEQUANTIZE)
            append(result.ops, sizeof result.ops, "", "8");
    }
    for (uint32_t i = 0; tenon_session_note(session, i); i++)
        append(result.notes, sizeof result.notes, "\n", tenon_session_note(session, i)->text);
    for (uint32_t i = 0; i < graph->tensor_count; i++)
        if (tenon_is_constant(graph->tensors[i]))
            result.constant_bytes += graph->tensors[i]->bytes;
    return result;
}

outcome run_trial(trial given)
{
    rig rigs[2];
    tenon_session *plain = run(&rigs[0], &given, "optimise.passes=");
    tenon_session *optimised = run(&rigs[1], &given, given.setting);
    for (uint32_t i = 0; i < tenon_session_graph(plain)->output_count; i++)
        compare(plain, optimised, i);
    outcome result = describe(optimised);
    tenon_session_release(plain, NULL);
    tenon_session_release(optimised, NULL);
    rig_close(&rigs[0]);
    rig_close(&rigs[1]);
    return result;
}

void check_ops(const char *file, unsigned line, const char *got, const char *wanted)
{
    char text[1024];
    snprintf(text, sizeof text, "left \"%s\", expected \"%s\"", got, wanted);
    CU_assertImplementation(strcmp(got, wanted) == 0, line, text, file, "", CU_FALSE);
}
