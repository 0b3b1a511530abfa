/* TensorFlow Lite's C interface, on models that are written here and on recorded ones. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bindings/tflite-c/c_api.h"
#include "tests/tflite/writer.h"

enum { ADD = 0, MUL = 18, RNN = 24, CUSTOM = 32, GATHER = 36, LESS = 58, NEG = 59, WHILE = 119 };
enum { VAR_HANDLE = 142, READ_VARIABLE, ASSIGN_VARIABLE, RANDOM_UNIFORM = 148 };

static writer file;
static writer *const w = &file;
static char heard[4096];
static TfLiteInterpreter *it;

static void configure(const char *text)
{
    REQUIRE(setenv("TENON_DEFAULTS", BUILD_DIR "/uninstalled/default.ini", 1) == 0);
    REQUIRE(setenv("TENON_CONFIG", write_temporary("tenon.ini", text, strlen(text)), 1) == 0);
}

TENON_PRINTF(2, 0) static void hear(void *user_data, const char *format, va_list arguments)
{
    vsnprintf(user_data, sizeof heard, format, arguments);
}

static TfLiteInterpreterOptions *listening(void)
{
    TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
    REQUIRE(options);
    TfLiteInterpreterOptionsSetErrorReporter(options, hear, heard);
    *heard = '\0';
    return options;
}

/* Takes over the model and the options, which an interpreter does not need. */
static TfLiteInterpreter *create(TfLiteModel *model, TfLiteInterpreterOptions *options)
{
    REQUIRE(model);
    TfLiteInterpreter *created = TfLiteInterpreterCreate(model, options);
    TfLiteInterpreterOptionsDelete(options);
    TfLiteModelDelete(model);
    return created;
}

static TfLiteModel *written(void)
{
    chunk bytes = write_file(w);
    return TfLiteModelCreate(bytes.data, bytes.bytes);
}

static void begin(void)
{
    configure("");
    memset(w, 0, sizeof *w);
}

static void start(TfLiteModel *model)
{
    REQUIRE((it = create(model, listening())));
}

static int32_t real(const char *name, tenon_shape shape)
{
    return write_tensor(w, (tensor_entry){.name = name, .shape = shape});
}

static int32_t real_constant(tenon_shape shape, float value)
{
    return write_tensor(w, (tensor_entry){.name = "c", .shape = shape, .data = DATA(w, float, value)});
}

static void apply(int32_t code, const int32_t *inputs, uint32_t input_count, int32_t output)
{
    write_operator(w, code, NULL, inputs, input_count, &output, 1, (field){0});
}

/* Tensor 0 is the input, 2 is `factor` times that, and the outputs are its negation, twice, and the input. */
static void write_scaling(float factor)
{
    int32_t x = real("x", TENON_SHAPE(1, 2)), c = real_constant(TENON_SCALAR_SHAPE, factor);
    int32_t inner = real("inner", TENON_SHAPE(1, 2)), y = real("y", TENON_SHAPE(1, 2));
    apply(MUL, INTS(x, c), inner);
    apply(NEG, INTS(inner), y);
    write_subgraph(w, INTS(x), INTS(y, y, x));
}

static const float counting[] = {1, 2, 3, 4, 5, 6, 7, 8};

static float last_of(const TfLiteTensor *t)
{
    const float *values = TfLiteTensorData(t);
    REQUIRE(values && t->bytes);
    return values[t->bytes / sizeof *values - 1];
}

/* Runs on 1, 2, 3 and so on, and gives the last element of the first output. */
static float run(void)
{
    TfLiteTensor *input = TfLiteInterpreterGetInputTensor(it, 0);
    REQUIRE(TfLiteTensorCopyFromBuffer(input, counting, TfLiteTensorByteSize(input)) == kTfLiteOk);
    REQUIRE(TfLiteInterpreterInvoke(it) == kTfLiteOk);
    return last_of(TfLiteInterpreterGetOutputTensor(it, 0));
}

static TfLiteStatus resize(const int *dims, uint32_t rank)
{
    REQUIRE(TfLiteInterpreterResizeInputTensor(it, 0, dims, (int32_t)rank) == kTfLiteOk);
    return TfLiteInterpreterAllocateTensors(it);
}

TEST(details_come_before_allocation)
{
    begin();
    start(TfLiteModelCreateFromFile(SOURCE_DIR "/demo/fashion.tflite"));
    const TfLiteTensor *input = TfLiteInterpreterGetInputTensor(it, 0);
    CHECK(strcmp(TfLiteTensorName(input), "serving_default_picture:0") == 0);
    CHECK(TfLiteTensorType(input) == 9 && TfLiteTensorByteSize(input) == 784 && !TfLiteTensorData(input));
    CHECK(TfLiteTensorNumDims(input) == 4 && TfLiteTensorDim(input, 1) == 28 && !input->dims_signature->size);
    CHECK(TfLiteTensorQuantizationParams(input).zero_point == -128);
    CHECK(TfLiteInterpreterOutputTensorIndices(it)[0] == 16 && !TfLiteInterpreterGetOutputTensor(it, 1));
    const TfLiteTensor *bias = TfLiteInterpreterGetTensor(it, 2);
    CHECK(bias->params.scale == 0 && bias->quantization.params->scale->size == 10);
    CHECK(!TfLiteInterpreterGetTensor(it, 17) && !TfLiteInterpreterGetTensor(it, -1));
    CHECK(TfLiteInterpreterInvoke(it) == kTfLiteError);
    CHECK_CONTAINS(heard, "allocated");
    TfLiteInterpreterDelete(it);
}

TEST(handles_and_data_stay_in_place)
{
    begin();
    write_scaling(3);
    start(written());
    TfLiteTensor *input = TfLiteInterpreterGetInputTensor(it, 0);
    const TfLiteTensor *output = TfLiteInterpreterGetOutputTensor(it, 0);
    CHECK(output == TfLiteInterpreterGetOutputTensor(it, 1) &&
          input == TfLiteInterpreterGetOutputTensor(it, 2));
    REQUIRE(TfLiteInterpreterAllocateTensors(it) == kTfLiteOk);
    float *in = TfLiteTensorData(input);
    const float *out = TfLiteTensorData(output);
    for (int i = 1; i < 4; i++) {
        in[1] = (float)i;
        CHECK(resize(INTS(1, 2)) == kTfLiteOk && TfLiteInterpreterInvoke(it) == kTfLiteOk);
        CHECK(out[1] == -3.0F * (float)i && input->data == in && output->data == out);
    }
    CHECK(TfLiteTensorCopyFromBuffer(input, counting, 4) == kTfLiteError);
    CHECK_CONTAINS(heard, "has 8 bytes, not 4");
    TfLiteInterpreterDelete(it);
}

TEST(a_program_can_point_tensors_at_its_own_memory)
{
    begin();
    write_scaling(3);
    start(written());
    REQUIRE(TfLiteInterpreterAllocateTensors(it) == kTfLiteOk);
    float in[] = {4, 5}, out[2] = {0};
    TfLiteInterpreterGetInputTensor(it, 0)->data = in;
    TfLiteInterpreterGetTensor(it, 3)->data = out;
    CHECK(TfLiteInterpreterInvoke(it) == kTfLiteOk && out[1] == -15);
    TfLiteInterpreterDelete(it);
}

TEST(fixed_dimensions_and_the_rank_can_change)
{
    begin();
    write_scaling(3);
    start(written());
    const TfLiteTensor *output = TfLiteInterpreterGetOutputTensor(it, 0);
    CHECK(resize(INTS(3, 2)) == kTfLiteOk && output->dims->data[0] == 3 && run() == -18);
    CHECK(resize(INTS(4, 2)) == kTfLiteOk && output->bytes == 32 && run() == -24);
    CHECK(resize(INTS(5)) == kTfLiteOk && output->dims->size == 1 && run() == -15);
    CHECK(resize(NULL, 0) == kTfLiteOk && output->dims->size == 0 && run() == -3);
    CHECK(resize(INTS(0, 2)) == kTfLiteOk && output->bytes == 0 && TfLiteInterpreterInvoke(it) == kTfLiteOk);
    CHECK(TfLiteInterpreterResizeInputTensor(it, 0, INTS(-1, 2)) == kTfLiteError);
    CHECK(TfLiteInterpreterResizeInputTensor(it, 0, INTS(1 << 30, 1 << 30, 1 << 30)) == kTfLiteError);
    CHECK(TfLiteInterpreterResizeInputTensor(it, 0, INTS(1, 1, 1, 1, 1, 1, 1, 1, 1)) == kTfLiteError);
    CHECK(TfLiteInterpreterResizeInputTensor(it, 1, INTS(1)) == kTfLiteError);
    TfLiteInterpreterDelete(it);
}

TEST(a_stored_shape_that_does_not_work_waits_for_a_resize)
{
    begin();
    int32_t x = real("x", TENON_SHAPE(2)), y = real("y", TENON_SHAPE(3));
    int32_t c =
        write_tensor(w, (tensor_entry){.name = "c", .shape = {1, {3}}, .data = DATA(w, float, 1, 1, 10)});
    apply(ADD, INTS(x, c), y);
    write_subgraph(w, INTS(x), INTS(y));
    start(written());
    CHECK(!*heard && TfLiteInterpreterAllocateTensors(it) == kTfLiteError);
    CHECK_CONTAINS(heard, "2 and 3 do not broadcast");
    CHECK(resize(INTS(3)) == kTfLiteOk && run() == 13);
    CHECK(resize(INTS(4)) == kTfLiteError && TfLiteInterpreterInvoke(it) == kTfLiteError);
    CHECK(resize(INTS(1)) == kTfLiteOk && run() == 11);
    TfLiteInterpreterDelete(it);
}

TEST(an_inner_tensor_has_the_last_runs_value)
{
    begin();
    write_scaling(3);
    start(written());
    REQUIRE(TfLiteInterpreterAllocateTensors(it) == kTfLiteOk);
    CHECK(run() == -6);
    float *in = TfLiteTensorData(TfLiteInterpreterGetInputTensor(it, 0));
    in[1] = 10;
    TfLiteTensor *inner = TfLiteInterpreterGetTensor(it, 2);
    CHECK(last_of(inner) == 6 && last_of(TfLiteInterpreterGetTensor(it, 1)) == 3);
    CHECK(TfLiteInterpreterInvoke(it) == kTfLiteOk && last_of(inner) == 30);
    CHECK(TfLiteTensorCopyFromBuffer(inner, counting, 8) == kTfLiteError);
    TfLiteInterpreterDelete(it);
}

TEST(an_inner_tensor_has_the_last_runs_random_numbers)
{
    begin();
    int32_t x = real("x", TENON_SHAPE(1)), drawn = real("drawn", TENON_SHAPE(1)),
            y = real("y", TENON_SHAPE(1));
    int32_t shape = write_tensor(
        w, (tensor_entry){.name = "s", .type = TYPE_INT32, .shape = {1, {1}}, .data = DATA(w, int32_t, 1)});
    apply(RANDOM_UNIFORM, INTS(shape), drawn);
    apply(MUL, INTS(x, drawn), y);
    write_subgraph(w, INTS(x), INTS(y));
    start(written());
    REQUIRE(TfLiteInterpreterAllocateTensors(it) == kTfLiteOk);
    float first = run(), second = run();
    CHECK(last_of(TfLiteInterpreterGetTensor(it, drawn)) == second);
    CHECK(run() != second || first != second);
    TfLiteInterpreterDelete(it);
}

/* Before a run its value comes from a trial, which fails here for one of the indices. */
TEST(a_constant_is_never_read_as_zeros)
{
    for (int32_t index = 0; index < 2; index++) {
        begin();
        int32_t x = write_tensor(w, (tensor_entry){.name = "x", .type = TYPE_INT32, .shape = {1, {1}}});
        int32_t table = real_constant(TENON_SHAPE(1), 5), y = real("y", TENON_SHAPE(1));
        apply(GATHER, INTS(table, x), y);
        write_subgraph(w, INTS(x), INTS(y));
        start(written());
        REQUIRE(TfLiteInterpreterAllocateTensors(it) == kTfLiteOk);
        int32_t *in = TfLiteTensorData(TfLiteInterpreterGetInputTensor(it, 0));
        *in = index;
        const TfLiteTensor *constant = TfLiteInterpreterGetTensor(it, table);
        CHECK(index ? !TfLiteTensorData(constant) : last_of(constant) == 5);
        *in = 0;
        CHECK(TfLiteInterpreterInvoke(it) == kTfLiteOk && last_of(constant) == 5);
        TfLiteInterpreterDelete(it);
    }
}

/* The file is padded to `bytes`. */
static const char *save_scaling(const char *name, float factor, off_t bytes)
{
    memset(w, 0, sizeof *w);
    write_scaling(factor);
    chunk contents = write_file(w);
    const char *path = write_temporary(name, contents.data, contents.bytes);
    REQUIRE(!bytes || truncate(path, bytes) == 0);
    return path;
}

TEST(a_replaced_file_does_not_change_a_later_load)
{
    for (int variant = 0; variant < 8; variant++) {
        bool is_large = variant & 1, is_overwritten = variant & 2, has_settled = variant & 4;
        off_t bytes = is_large ? 2 << 20 : 0;
        begin();
        const char *path = save_scaling("model.tflite", 3, bytes);
        if (has_settled)
            nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
        start(TfLiteModelCreateFromFile(path));
        const char *other = save_scaling(is_overwritten ? "model.tflite" : "other.tflite", 5, bytes);
        REQUIRE(rename(other, path) == 0);
        if (resize(INTS(2, 2)) == kTfLiteOk) {
            CHECK(run() == -12);
        } else {
            CHECK(is_large && is_overwritten);
            CHECK_CONTAINS(heard, "overwritten");
            CHECK(resize(INTS(1, 2)) == kTfLiteOk && run() == -6);
        }
        TfLiteInterpreterDelete(it);
    }
}

TEST(variable_tensors_last_until_a_reset_or_a_new_allocation)
{
    begin();
    int32_t x = real("x", TENON_SHAPE(1, 1)), y = real("y", TENON_SHAPE(1, 1));
    int32_t one = real_constant(TENON_SHAPE(1, 1), 1), bias = real_constant(TENON_SHAPE(1), 0);
    int32_t state = write_tensor(
        w, (tensor_entry){.name = "h", .shape = {2, {1, 1}}, .extra = {NUMBER(TENSOR_IS_VARIABLE, 1)}});
    apply(RNN, INTS(x, one, one, bias, state), y);
    write_subgraph(w, INTS(x), INTS(y));
    start(written());
    CHECK(resize(INTS(1, 1)) == kTfLiteOk && run() == 1);
    CHECK(resize(INTS(1, 1)) == kTfLiteOk && run() == 2);
    const TfLiteTensor *cells = TfLiteInterpreterGetTensor(it, state);
    CHECK(cells->is_variable && !TfLiteTensorData(cells));
    CHECK_CONTAINS(heard, "until the next run");
    CHECK(run() == 3 && last_of(cells) == 3);
    CHECK(TfLiteInterpreterResetVariableTensors(it) == kTfLiteOk && last_of(cells) == 0);
    TfLiteTensorData(TfLiteInterpreterGetTensor(it, bias));
    CHECK(last_of(TfLiteInterpreterGetOutputTensor(it, 0)) == 3);
    CHECK(run() == 1 && last_of(TfLiteInterpreterGetTensor(it, one)) == 1 && run() == 2);
    CHECK(TfLiteInterpreterResizeInputTensor(it, 0, INTS(2, 1)) == kTfLiteOk);
    CHECK(resize(INTS(1, 1)) == kTfLiteOk && run() == 1);
    TfLiteInterpreterDelete(it);
}

TEST(resource_variables_outlast_both)
{
    begin();
    int32_t x = real("x", TENON_SHAPE(1)), y = real("y", TENON_SHAPE(1));
    int32_t before = real("before", TENON_SHAPE(1)), after = real("after", TENON_SHAPE(1));
    int32_t handle = write_tensor(w, (tensor_entry){.name = "v", .type = TYPE_RESOURCE});
    apply(VAR_HANDLE, &x, 0, handle);
    apply(READ_VARIABLE, INTS(handle), before);
    apply(ADD, INTS(before, real_constant(TENON_SHAPE(1), 1)), after);
    write_operator(w, ASSIGN_VARIABLE, NULL, INTS(handle, after), &x, 0, (field){0});
    apply(MUL, INTS(x, after), y);
    write_subgraph(w, INTS(x), INTS(y));
    start(written());
    CHECK(TfLiteTensorType(TfLiteInterpreterGetTensor(it, handle)) == kTfLiteResource);
    CHECK(resize(INTS(2)) == kTfLiteOk && run() == 2 && last_of(TfLiteInterpreterGetTensor(it, after)) == 1);
    CHECK(TfLiteInterpreterResetVariableTensors(it) == kTfLiteOk && run() == 4);
    CHECK(resize(INTS(3)) == kTfLiteOk && run() == 9);
    CHECK(resize(INTS(1, 1)) == kTfLiteOk && run() == 4);
    CHECK(resize(INTS(1)) == kTfLiteOk && run() == 5);
    TfLiteInterpreterDelete(it);
}

static void copy_in(TfLiteTensor *input, chunk values)
{
    REQUIRE(TfLiteTensorCopyFromBuffer(input, values.data, values.bytes) == kTfLiteOk);
}

static void check_output(const TfLiteTensor *output, chunk *expected)
{
    tenon_shape shape = {0};
    chunk values = take_array(expected, &shape);
    REQUIRE(output->dims->size == shape.rank && output->bytes == values.bytes);
    CHECK(memcmp(output->dims->data, shape.dims, (size_t)shape.rank * sizeof(int)) == 0);
    CHECK(same_values(TENON_TYPE_FLOAT32, &shape, output->data, values));
}

static void run_signatures(chunk inputs, chunk outputs)
{
    CHECK(!TfLiteInterpreterGetSignatureRunner(it, "other") && !TfLiteInterpreterGetSignatureKey(it, 2));
    for (int32_t turn = 0; inputs.bytes; turn++) {
        tenon_shape shape;
        TfLiteSignatureRunner *runner =
            TfLiteInterpreterGetSignatureRunner(it, TfLiteInterpreterGetSignatureKey(it, turn % 2));
        REQUIRE(TfLiteSignatureRunnerAllocateTensors(runner) == kTfLiteOk);
        CHECK(TfLiteSignatureRunnerGetInputCount(runner) == 1 &&
              !TfLiteSignatureRunnerGetInputName(runner, 1));
        CHECK(!TfLiteSignatureRunnerGetInputTensor(runner, "y"));
        copy_in(TfLiteSignatureRunnerGetInputTensor(runner, "x"), take_array(&inputs, &shape));
        REQUIRE(TfLiteSignatureRunnerInvoke(runner) == kTfLiteOk);
        check_output(
            TfLiteSignatureRunnerGetOutputTensor(runner, TfLiteSignatureRunnerGetOutputName(runner, 0)),
            &outputs);
        TfLiteSignatureRunnerDelete(runner);
    }
}

static void run_recorded(const char *name, chunk inputs, chunk outputs)
{
    int32_t count = TfLiteInterpreterGetInputTensorCount(it);
    chunk values[2];
    REQUIRE(count <= 2);
    while (inputs.bytes) {
        for (int32_t i = 0; i < count; i++) {
            tenon_shape shape;
            values[i] = take_array(&inputs, &shape);
            REQUIRE(TfLiteInterpreterResizeInputTensor(it, i, shape.dims, shape.rank) == kTfLiteOk);
        }
        REQUIRE(TfLiteInterpreterAllocateTensors(it) == kTfLiteOk);
        const TfLiteTensor *output = TfLiteInterpreterGetOutputTensor(it, 0);
        size_t foreseen = output->bytes;
        for (int32_t i = 0; i < count; i++)
            copy_in(TfLiteInterpreterGetInputTensor(it, i), values[i]);
        REQUIRE(TfLiteInterpreterInvoke(it) == kTfLiteOk);
        check_output(output, &outputs);
        if (count == 1 && strcmp(name, "branch") != 0) /* the others' shapes follow from data */
            CHECK(output->bytes == foreseen);
    }
}

static void run_program(rig *unused, const recorded_case *recorded, uint32_t index)
{
    (void)unused, (void)index;
    start(TfLiteModelCreate(recorded->model.data, recorded->model.bytes));
    if (TfLiteInterpreterGetSignatureCount(it) == 2)
        run_signatures(recorded->inputs, recorded->outputs);
    else
        run_recorded(recorded->name, recorded->inputs, recorded->outputs);
    TfLiteInterpreterDelete(it);
}

TEST(recorded_programs_give_their_answers)
{
    begin();
    CHECK(for_each_program(NULL, run_program) > 10);
}

TEST(what_cannot_run_is_refused_at_once)
{
    begin();
    CHECK(!TfLiteModelCreateFromFileWithErrorReporter("/nonexistent/model", hear, heard));
    CHECK_CONTAINS(heard, "cannot open /nonexistent/model");
    CHECK(!TfLiteModelCreateFromFileWithErrorReporter(SOURCE_DIR "/LICENSE", hear, heard));
    CHECK_CONTAINS(heard, "not a TensorFlow Lite model");
    CHECK(!TfLiteModelCreateWithErrorReporter("TFL3", 4, hear, heard));
    CHECK(!create(TfLiteModelCreate("\x7f\x7f\x7f\x7fTFL3", 8), listening()) && *heard);
    int32_t x = real("x", TENON_SHAPE(1)), y = real("y", TENON_SHAPE(1));
    write_operator(w, CUSTOM, "Homemade", INTS(x), INTS(y), (field){0});
    write_subgraph(w, INTS(x), INTS(y));
    CHECK(!create(written(), listening()));
    CHECK_CONTAINS(heard, "Homemade");
}

TEST(failures_are_printed_without_a_reporter)
{
    begin();
    write_scaling(3);
    REQUIRE((it = create(written(), NULL)));
    FILE *log = tmpfile();
    int saved = dup(STDERR_FILENO);
    REQUIRE(log && saved >= 0 && dup2(fileno(log), STDERR_FILENO) >= 0);
    CHECK(TfLiteInterpreterInvoke(it) == kTfLiteError &&
          TfLiteInterpreterAllocateTensors(NULL) == kTfLiteError);
    CHECK(!TfLiteInterpreterGetInputTensor(NULL, 0) && !TfLiteInterpreterCreate(NULL, NULL));
    REQUIRE(dup2(saved, STDERR_FILENO) >= 0 && close(saved) == 0);
    char printed[512] = "";
    CHECK(pread(fileno(log), printed, sizeof printed - 1, 0) > 0 && fclose(log) == 0);
    CHECK_CONTAINS(printed, "tenon: the model cannot run until");
    CHECK_CONTAINS(printed, "tenon: the interpreter is null\n");
    TfLiteInterpreterDelete(it);
}

TEST(only_xnnpack_is_taken_as_a_delegate)
{
    begin();
    write_scaling(3);
    chunk bytes = write_file(w);
    TfLiteXNNPackDelegateOptions wanted = TfLiteXNNPackDelegateOptionsDefault();
    CHECK(wanted.num_threads == 0);
    wanted.num_threads = 2;
    TfLiteDelegate *xnnpack = TfLiteXNNPackDelegateCreate(&wanted);
    TfLiteInterpreterOptions *options = listening();
    TfLiteInterpreterOptionsAddDelegate(options, xnnpack);
    REQUIRE((it = create(TfLiteModelCreate(bytes.data, bytes.bytes), TfLiteInterpreterOptionsCopy(options))));
    CHECK(resize(INTS(1, 2)) == kTfLiteOk && run() == -6);
    void *foreign[8] = {0};
    CHECK(TfLiteInterpreterModifyGraphWithDelegate(it, (TfLiteDelegate *)foreign) == kTfLiteDelegateError);
    TfLiteInterpreterOptionsAddDelegate(options, (TfLiteDelegate *)foreign);
    CHECK(!create(TfLiteModelCreate(bytes.data, bytes.bytes), options));
    CHECK_CONTAINS(heard, "cannot use a TensorFlow Lite delegate");
    TfLiteInterpreterDelete(it);
    TfLiteXNNPackDelegateDelete(xnnpack);
}

TEST(the_configuration_applies)
{
    begin();
    write_scaling(3);
    configure("[runtime]\nfallback = sometimes\n");
    CHECK(!create(written(), listening()));
    CHECK_CONTAINS(heard, "sometimes");
}

TEST(only_the_plugins_that_are_needed_are_opened_and_warned_of)
{
    begin();
    write_scaling(3);
    write_temporary("unneeded.so", "", 0);
    configure("[runtime]\nextra_plugin_directory = .\n[plugin.absent]\n[plugin.unneeded]\nopen_for = 0:x\n");
    FILE *log = tmpfile();
    int saved = dup(STDERR_FILENO);
    REQUIRE(log && saved >= 0 && dup2(fileno(log), STDERR_FILENO) >= 0);
    it = create(written(), NULL);
    REQUIRE(dup2(saved, STDERR_FILENO) >= 0 && close(saved) == 0);
    char printed[2048] = "";
    CHECK(pread(fileno(log), printed, sizeof printed - 1, 0) > 0 && fclose(log) == 0);
    CHECK_CONTAINS(printed, "tenon: warning: plugin 'absent' is left out: cannot load");
    CHECK(it && !strstr(printed, "unneeded"));
    TfLiteInterpreterDelete(it);
}

static atomic_bool has_returned;

static void *keep_cancelling(void *unused)
{
    while (!has_returned && TfLiteInterpreterCancel(it) == kTfLiteOk)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return unused;
}

TEST(another_thread_cancels_an_endless_loop)
{
    begin();
    int32_t x = real("x", TENON_SHAPE(1)), y = real("y", TENON_SHAPE(1));
    write_operator(w, WHILE, NULL, INTS(x), INTS(y),
                   CHILD(OPERATOR_OPTIONS, TABLE(w, NUMBER(0, 1), NUMBER(1, 2))));
    write_subgraph(w, INTS(x), INTS(y));
    x = real("x", TENON_SHAPE(1));
    y = write_tensor(w, (tensor_entry){.name = "goes_on", .type = TYPE_BOOL, .shape = {1, {1}}});
    apply(LESS, INTS(x, real_constant(TENON_SHAPE(1), 0.5F)), y);
    write_subgraph(w, INTS(x), INTS(y));
    x = real("x", TENON_SHAPE(1));
    y = real("y", TENON_SHAPE(1));
    apply(NEG, INTS(x), y);
    write_subgraph(w, INTS(x), INTS(y));

    TfLiteInterpreterOptions *options = listening();
    CHECK(TfLiteInterpreterOptionsEnableCancellation(options, true) == kTfLiteOk);
    REQUIRE((it = create(written(), options)));
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, keep_cancelling, NULL) == 0);
    bool is_cancelled = TfLiteInterpreterAllocateTensors(it) == kTfLiteOk && TfLiteInterpreterInvoke(it) == 8;
    has_returned = true;
    REQUIRE(pthread_join(thread, NULL) == 0);
    CHECK(is_cancelled && run() == 1);
    TfLiteInterpreterDelete(it);
}
