/* The scenarios' models, and their inputs and outputs. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sweep/branching.h"
#include "tests/sweep/scenarios.h"
#include "tests/tflite/cases.h"

static void add_random(message *graph, const char *name, const char *dims, size_t count, float offset)
{
    float values[256];
    uint64_t seed = count + (uint8_t)*name;
    for (size_t i = 0; i < count; i++)
        values[i] = offset + random_float(&seed);
    add_initializer(graph, name, FLOAT, dims, values, count * sizeof *values);
}

static void add_external_weights(message *graph, const char *file, const char *dims, size_t count)
{
    enum { EXTERNAL_DATA = 13, DATA_LOCATION = 14 };
    float *values = calloc(count, sizeof *values);
    REQUIRE(values);
    rig_fill_random(values, TENON_TYPE_FLOAT32, count, &(uint64_t){1});
    write_temporary(file, values, count * sizeof *values);
    free(values);
    message entry = {0};
    put_text(&entry, 1, "location");
    put_text(&entry, 2, file);
    message tensor = tensor_header("dense", FLOAT, dims);
    put_message(&tensor, EXTERNAL_DATA, &entry);
    put_int(&tensor, DATA_LOCATION, 1);
    put_message(graph, GRAPH_INITIALIZER, &tensor);
}

/* Has a free dimension, shape arithmetic, a second file, and work for the passes. */
static const char *write_onnx(const char *input_dims)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, input_dims);
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "n 4");
    add_random(&graph, "filter", "8 3 3 3", 216, 0);
    add_random(&graph, "mean", "8", 8, 0);
    add_random(&graph, "spread", "8", 8, 2);
    add_external_weights(&graph, "weights.bin", "8 4", 32);
    add_node(&graph, "Conv", "x filter", "a", "pads=1,1,1,1");
    add_node(&graph, "BatchNormalization", "a spread mean mean spread", "b", "");
    add_node(&graph, "Relu", "b", "c", "");
    add_node(&graph, "GlobalAveragePool", "c", "d", "");
    add_node(&graph, "Shape", "d", "shape", "end=2");
    add_node(&graph, "Reshape", "d shape", "e", "");
    add_node(&graph, "MatMul", "e dense", "y", "");
    message file = model_of(&graph, 15);
    return write_temporary("network.onnx", file.data, file.bytes);
}

const char *onnx_sum(void)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "4");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "4");
    add_random(&graph, "addend", "4", 4, 0);
    add_node(&graph, "Add", "x addend", "y", "");
    message file = model_of(&graph, 15);
    return write_temporary("sum.onnx", file.data, file.bytes);
}

const char *onnx_small(void)
{
    return write_onnx("n 3 4 4");
}

const char *onnx_large(void)
{
    return write_onnx("n 3 48 48");
}

const char *onnx_wide(void)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "n 256");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "n 320");
    add_external_weights(&graph, "wide.bin", "256 320", (size_t)256 * 320);
    add_node(&graph, "MatMul", "x dense", "y", "");
    message file = model_of(&graph, 15);
    return write_temporary("wide.onnx", file.data, file.bytes);
}

const char *onnx_custom(void)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "n 4");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "n 3");
    add_random(&graph, "factor", "4 3", 12, 0);
    add_node(&graph, "acme:Product", "x factor", "product", "alpha=0.5");
    add_node(&graph, "Neg", "product", "y", "");
    message file = model_of(&graph, 15);
    return write_temporary("custom.onnx", file.data, file.bytes);
}

const char *onnx_branching(void)
{
    message file = branching_model();
    return write_temporary("branching.onnx", file.data, file.bytes);
}

const char *onnx_decoder(void)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "1 1 16");
    declare(&graph, GRAPH_INPUT, "past_k", FLOAT, "1 2 past 8");
    declare(&graph, GRAPH_INPUT, "past_v", FLOAT, "1 2 past 8");
    declare(&graph, GRAPH_INPUT, "past_fixed_k", FLOAT, "1 2 4 8");
    declare(&graph, GRAPH_INPUT, "past_fixed_v", FLOAT, "1 2 4 8");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "1 1 16");
    declare(&graph, GRAPH_OUTPUT, "k", FLOAT, "1 2 total 8");
    declare(&graph, GRAPH_OUTPUT, "v", FLOAT, "1 2 total 8");
    declare(&graph, GRAPH_OUTPUT, "fixed_k", FLOAT, "1 2 4 8");
    declare(&graph, GRAPH_OUTPUT, "fixed_v", FLOAT, "1 2 4 8");
    add_initializer(&graph, "last", INT32, "1", VALUES(int32_t, 2));
    add_initializer(&graph, "length", INT32, "", VALUES(int32_t, 3));
    add_node(&graph, "com.microsoft:GroupQueryAttention", "x x x past_fixed_k past_fixed_v last length",
             "a fixed_k fixed_v", "num_heads=2 kv_num_heads=2");
    add_node(&graph, "Attention", "a a a - past_k past_v", "y k v", "q_num_heads=2 kv_num_heads=2");
    message file = model_of(&graph, 23);
    return write_temporary("decoder.onnx", file.data, file.bytes);
}

static const char *lstm_path;

static void write_if_lstm(rig *unused, const recorded_case *recorded, uint32_t index)
{
    (void)unused, (void)index;
    if (!strcmp(recorded->name, "unidirectional_sequence_lstm_105_f32"))
        lstm_path = write_temporary("lstm.tflite", recorded->model.data, recorded->model.bytes);
}

const char *tflite_lstm(void)
{
    for_each_case(NULL, write_if_lstm);
    REQUIRE(lstm_path);
    return lstm_path;
}

const char *tflite_quantised(void)
{
    return SOURCE_DIR "/tests/ethosu/fixtures/split.plain.tflite";
}

const char *tflite_vela(void)
{
    return SOURCE_DIR "/tests/ethosu/fixtures/split.u65-256.tflite";
}

const char *pte_portable(void)
{
    return SOURCE_DIR "/tests/pte/fixtures/convolutions_portable.pte";
}

const char *pte_delegated(void)
{
    return SOURCE_DIR "/tests/pte/fixtures/convolutions_xnnpack.pte";
}

const char *pte_decoder(void)
{
    return SOURCE_DIR "/tests/pte/fixtures/cached_attention_portable.pte";
}

void fill_inputs(tenon_session *session)
{
    const tenon_graph *graph = tenon_session_graph(session);
    uint64_t seed = 1;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const tenon_tensor *input = graph->inputs[i].tensor;
        void *data = tenon_session_input(session, i);
        if (!data) /* it has no shape, so the run fails */
            continue;
        rig_fill_random(data, input->type, tenon_elements(input), &seed);
        for (size_t j = 0; j < tenon_elements(input); j++) {
            if (input->type == TENON_TYPE_INT32)
                ((int32_t *)data)[j] = 1;
            if (input->type == TENON_TYPE_INT64)
                ((int64_t *)data)[j] = 1;
        }
    }
}

tenon_status set_batch(tenon_session *session, int32_t batch, tenon_failure *why)
{
    tenon_shape shape = *tenon_session_input_shape(session, 0);
    shape.dims[0] = batch;
    return tenon_session_set_input_shape(session, 0, &shape, NULL, why);
}

tenon_status run_too_late(tenon_session *session, tenon_failure *why)
{
    tenon_session_set_deadline(session, 1);
    tenon_status status = tenon_session_run(session, why);
    tenon_session_set_deadline(session, 0);
    return status;
}

outputs copy_outputs(const tenon_session *session)
{
    const tenon_graph *graph = tenon_session_graph(session);
    outputs copy = {0};
    for (uint32_t i = 0; i < graph->output_count; i++)
        copy.bytes += graph->outputs[i].tensor->bytes;
    char *end = copy.data = malloc(copy.bytes + 1);
    REQUIRE(end);
    for (uint32_t i = 0; i < graph->output_count; i++)
        end = mempcpy(end, tenon_session_output(session, i), graph->outputs[i].tensor->bytes);
    return copy;
}

static bool values_equal(const tenon_tensor *tensor, const void *found, const void *expected)
{
    return memcmp(found, expected, tensor->bytes) == 0;
}

static bool values_close(const tenon_tensor *tensor, const void *found, const void *expected)
{
    for (size_t i = 0; i < tenon_elements(tensor); i++) {
        float wanted = tenon_load_float(expected, tensor->type, i);
        float value = tenon_load_float(found, tensor->type, i);
        if (!(fabsf(value - wanted) <= (tensor->quant.count ? 1 : 1e-4F * (1 + fabsf(wanted)))))
            return values_equal(tensor, found, expected);
    }
    return true;
}

static bool outputs_match(const tenon_session *session, const outputs *expected,
                          bool (*match)(const tenon_tensor *, const void *, const void *))
{
    const tenon_graph *graph = tenon_session_graph(session);
    size_t at = 0;
    for (uint32_t i = 0; i < graph->output_count; i++) {
        const tenon_tensor *output = graph->outputs[i].tensor;
        if (output->bytes > expected->bytes - at ||
            !match(output, tenon_session_output(session, i), expected->data + at))
            return false;
        at += output->bytes;
    }
    return at == expected->bytes;
}

bool outputs_equal(const tenon_session *session, const outputs *expected)
{
    return outputs_match(session, expected, values_equal);
}

bool outputs_close(const tenon_session *session, const outputs *expected)
{
    return outputs_match(session, expected, values_close);
}
