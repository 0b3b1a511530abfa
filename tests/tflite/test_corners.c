/* Edge cases where an operator differs from its counterpart in another format. */
#include "writer.h"

#include <tenon/sdk/quant.h>

enum { ADD = 0, SUB = 41, RANGE = 96, ATAN2 = 156, MAX_VALUES = 64 };

static writer file;
static writer *const w = &file;

/* Runs the file, which has up to two inputs, and compares the bytes of its output. */
static bool gives(const void *a, const void *b, const void *expected, size_t bytes)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "tflite cpu", .overrides = RIG_SET("runtime.exact=true")});
    chunk written = write_file(w);
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    REQUIRE_OK(load_bytes(&r, written.data, written.bytes, &model), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    const tenon_graph *graph = tenon_session_graph(session);
    for (uint32_t i = 0; i < graph->input_count; i++)
        memcpy(tenon_session_input(session, i), i ? b : a, graph->inputs[i].tensor->bytes);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    bool right = graph->outputs[0].tensor->bytes == bytes &&
                 memcmp(tenon_session_output(session, 0), expected, bytes) == 0;
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
    memset(w, 0, sizeof *w);
    return right;
}

static int32_t words(float scale)
{
    field quant = CHILD(TENSOR_QUANT, TABLE(w, CHILD(QUANT_SCALES, VECTOR(w, float, scale))));
    return write_tensor(
        w,
        (tensor_entry){.name = "t", .type = TYPE_INT16, .shape = TENON_SHAPE(MAX_VALUES), .extra = {quant}});
}

enum { STORED_FALSE = 256 }; /* the writer leaves out a 0, and only the low byte counts */

typedef enum pot_option { NO_OPTIONS, POT_FALSE, POT_DEFAULT } pot_option;

/* The second input's scale is `bits` below the others'. */
static void check_sum(int32_t code, pot_option option, float scale, int bits, bool rectifies)
{
    float fine = ldexpf(scale, -bits);
    struct tenon_add_scaling how = tenon_add_scaling_of(scale, fine, scale, true);
    int16_t a[MAX_VALUES];
    int16_t b[MAX_VALUES];
    int16_t y[MAX_VALUES];
    int32_t sign = code == ADD ? 1 : -1;
    for (int i = 0; i < MAX_VALUES; i++) {
        a[i] = (int16_t)(i < 4 ? (i % 2 ? INT16_MAX : INT16_MIN) : i * 7919 % 4001 - 2000);
        b[i] = (int16_t)((i % 4 < 2 ? 1 : -1) * ((1 << (bits - 1)) + i / 4 % 3 - 1));
        int32_t sum = option == POT_DEFAULT ? a[i] + sign * tenon_rounding_shift(b[i], bits)
                                            : tenon_rescale(tenon_add_operand(a[i], 15, how.a) +
                                                                sign * tenon_add_operand(b[i], 15, how.b),
                                                            how.output);
        y[i] = (int16_t)tenon_clamp(sum, rectifies ? 0 : INT16_MIN, INT16_MAX);
    }
    int32_t tensors[3];
    for (int i = 0; i < 3; i++)
        tensors[i] = words(i == 1 ? fine : scale);
    field options = {0};
    if (option != NO_OPTIONS)
        options = CHILD(OPERATOR_OPTIONS, option == POT_FALSE
                                              ? TABLE(w, NUMBER(0, rectifies), NUMBER(1, STORED_FALSE))
                                              : TABLE(w, NUMBER(0, rectifies)));
    write_operator(w, code, NULL, tensors, 2, tensors + 2, 1, options);
    write_subgraph(w, tensors, 2, tensors + 2, 1);
    CHECK(gives(a, b, y, sizeof y));
}

TEST(int16_sums_shift_only_under_pot_scale_int16)
{
    for (int bits = 1; bits <= 15; bits++)
        for (pot_option option = NO_OPTIONS; option <= POT_DEFAULT; option++) {
            check_sum(ADD, option, 0x1p-10F, bits, false);
            check_sum(SUB, option, 1.0F / 32767, bits, option != NO_OPTIONS && bits % 2);
        }
}

TEST(atan2_keeps_the_signs_of_zeros_and_infinities)
{
    const float y[] = {0, -0.0F, -0.0F, -0.0F, INFINITY, -INFINITY};
    const float x[] = {-0.0F, -0.0F, -1, 1, INFINITY, -INFINITY};
    const float pi = (float)M_PI;
    const float angles[] = {pi, -pi, -pi, -0.0F, pi / 4, (float)(-3 * M_PI / 4)};
    int32_t tensors[3];
    for (int i = 0; i < 3; i++)
        tensors[i] = write_tensor(w, (tensor_entry){.name = "t", .shape = TENON_SHAPE(6)});
    write_operator(w, ATAN2, NULL, tensors, 2, tensors + 2, 1, (field){0});
    write_subgraph(w, tensors, 2, tensors + 2, 1);
    CHECK(gives(y, x, angles, sizeof angles));
}

TEST(a_float_range_is_counted_in_float)
{
    const float bounds[] = {0, 0.3F, 0.1F};
    const float expected[] = {0, 0.1F, 0.2F};
    int32_t tensors[3];
    for (int i = 0; i < 3; i++)
        tensors[i] =
            write_tensor(w, (tensor_entry){.name = "t", .data = write_bytes(w, &bounds[i], sizeof(float))});
    int32_t y = write_tensor(w, (tensor_entry){.name = "y", .shape = TENON_SHAPE(3)});
    write_operator(w, RANGE, NULL, tensors, 3, INTS(y), (field){0});
    write_subgraph(w, tensors, 0, INTS(y));
    CHECK(gives(bounds, bounds, expected, sizeof expected));
}
