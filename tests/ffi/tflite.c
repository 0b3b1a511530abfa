/* The ffi plugin on TensorFlow Lite models: FlexBuffers options, quantised operands and free dimensions. */
#include "tests/ffi/options.h"
#include "tests/tflite/writer.h"

#define LIBRARY BUILD_DIR "/tests/ffi/.libs/functions.so"

enum { CUSTOM = 32 };

static rig r;
static writer file;

static void open_with(const char *settings)
{
    memset(&file, 0, sizeof file);
    rig_open(&r, (rig_options){.plugins = "tflite ffi cpu",
                               .overrides = RIG_SET("runtime.backends=ffi,cpu"),
                               .config_file = write_temporary("tflite.ini", settings, strlen(settings))});
}

/* The output's shape in the file is wrong. */
static tenon_status load_one(tensor_entry input, const void *options, size_t bytes, tenon_model **model)
{
    int32_t x = write_tensor(&file, input);
    int32_t y =
        write_tensor(&file, (tensor_entry){.name = "y", .type = TYPE_FLOAT32, .shape = TENON_SHAPE(1)});
    write_operator(&file, CUSTOM, "Mine", INTS(x), INTS(y),
                   CHILD(OPERATOR_CUSTOM_OPTIONS, write_bytes(&file, options, bytes)));
    write_subgraph(&file, INTS(x), INTS(y));
    chunk written = write_file(&file);
    return load_bytes(&r, written.data, written.bytes, model);
}

static void check_result(tenon_model *model, int32_t length, const void *input, const float *expected,
                         uint32_t count)
{
    tenon_session *session;
    REQUIRE_OK(tenon_session_create(model, &TENON_SHAPE(length), &session, &r.why), r.why);
    const tenon_graph *graph = tenon_session_graph(session);
    memcpy(tenon_session_input(session, 0), input, graph->inputs[0].tensor->bytes);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    REQUIRE(tenon_shape_elements(&graph->outputs[0].tensor->shape) == count);
    for (uint32_t i = 0; i < count; i++)
        CHECK(((const float *)tenon_session_output(session, 0))[i] == expected[i]);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
}

static const char echo[] =
    "[plugin.ffi]\nmine.library = " LIBRARY "\nmine.attributes = " SAMPLE_ATTRIBUTES "\n"
    "mine.inputs = float32 x[n]\nmine.outputs = float32 y[k + 305 + on]\n"
    "mine.function = void echo_pointers(y, mode, \"ab\", pads, mixed, shape(x), NULL)\n";

TEST(attributes_come_from_flexbuffers_and_dimensions_stay_free)
{
    tenon_model *model;
    open_with(echo);
    tensor_entry input = {.name = "x", .type = TYPE_FLOAT32, .shape = TENON_SHAPE(1)};
    input.extra[0] = CHILD(TENSOR_SIGNATURE, VECTOR(&file, int32_t, -1));
    REQUIRE_OK(load_one(input, sample_options, sizeof sample_options, &model), r.why);
    check_result(model, 3, (float[3]){0}, TENON_LIST(float, 4, 'b', 70000, 0.25F, 3, 1));
}

TEST(options_of_another_format_are_refused)
{
    tenon_model *model;
    open_with(echo);
    tensor_entry input = {.name = "x", .type = TYPE_FLOAT32, .shape = TENON_SHAPE(1)};
    CHECK(load_one(input, "a struct", 8, &model) == TENON_ERROR_MODEL);
    CHECK_CONTAINS(r.why.message, "not a sound FlexBuffers map");
    rig_close(&r);
}

TEST(options_that_the_signature_does_not_read_are_refused)
{
    static const char plain[] = "[plugin.ffi]\nmine.library = absent.so\nmine.inputs = float32 x[n]\n"
                                "mine.outputs = float32 y[n]\nmine.function = void absent()\n";
    tenon_model *model;
    tensor_entry input = {.name = "x", .type = TYPE_FLOAT32, .shape = TENON_SHAPE(1)};
    open_with(plain);
    CHECK(load_one(input, sample_options, sizeof sample_options, &model) == TENON_ERROR_MODEL);
    CHECK_CONTAINS(r.why.message, "the attribute 'alpha'");
    rig_close(&r);
    open_with(plain);
    CHECK(load_one(input, "a struct", 8, &model) == TENON_ERROR_MODEL);
    CHECK_CONTAINS(r.why.message, "set ffi.mine.unused to *");
    rig_close(&r);
}

TEST(types_choose_between_functions_for_one_operator)
{
    tenon_model *model;
    open_with("[plugin.ffi]\nreal.operator = Mine\nreal.library = absent.so\nreal.inputs = float32 x[n]\n"
              "real.outputs = float32 y[n]\nreal.function = void absent()\n"
              "bytes.operator = Mine\nbytes.library = " LIBRARY "\nbytes.inputs = int8 x[n]\n"
              "bytes.outputs = float32 y[n]\nbytes.unused = *\n"
              "bytes.function = void dequantise(x, y, int n, float scale(x), int zero_point(x))\n");
    place quant = TABLE(&file, CHILD(QUANT_SCALES, VECTOR(&file, float, 0.5F)),
                        CHILD(QUANT_ZERO_POINTS, VECTOR(&file, int64_t, 3)));
    tensor_entry input = {.name = "x", .type = TYPE_INT8, .shape = TENON_SHAPE(2)};
    input.extra[0] = CHILD(TENSOR_QUANT, quant);
    REQUIRE_OK(load_one(input, "unread", 6, &model), r.why);
    check_result(model, 2, (int8_t[]){7, -3}, TENON_LIST(float, 2, -3));
}
