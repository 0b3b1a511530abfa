#include "fixtures.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_FIXTURE = 1 << 16 };

path fixture_path(const char *name, const char *suffix)
{
    path result;
    snprintf(result.text, sizeof result.text, "%s/tests/pte/fixtures/%s%s", SOURCE_DIR, name, suffix);
    return result;
}

file fixture_read(const char *name, const char *suffix)
{
    FILE *stream = fopen(fixture_path(name, suffix).text, "rb");
    REQUIRE(stream);
    file result = {malloc(LARGEST_FIXTURE), 0};
    REQUIRE(result.data);
    result.size = fread(result.data, 1, LARGEST_FIXTURE, stream);
    CHECK(feof(stream));
    fclose(stream);
    return result;
}

void for_each_fixture(const char *pattern, void (*visit)(rig *r, const char *name), rig *r)
{
    glob_t found;
    size_t visited = 0;
    REQUIRE(glob(fixture_path("*", ".pte").text, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *name = strrchr(found.gl_pathv[i], '/') + 1;
        *strrchr(name, '.') = '\0';
        if (fnmatch(pattern, name, FNM_EXTMATCH) == 0) {
            visit(r, name);
            visited++;
        }
    }
    globfree(&found);
    CHECK(visited > 0);
}

tenon_status fixture_load(rig *r, const char *name, tenon_model **model)
{
    return tenon_model_load_file(r->runtime, fixture_path(name, ".pte").text, model, &r->why);
}

static void check_declaration(void *self, const tenon_declaration *d)
{
    (void)self;
    CHECK(d->entry && d->name && d->tensor_name && d->type_name && d->shape.rank <= TENON_MAX_RANK);
}

/* It listens to the declarations, so that damaged programs reach that code too. */
tenon_status load_bytes(rig *r, file program, tenon_model **model)
{
    tenon_model_options options = {
        .size = sizeof options, .data = program.data, .bytes = program.size, .declared = check_declaration};
    return tenon_model_load(r->runtime, &options, model, &r->why);
}

tenon_session *session_of(rig *r, tenon_model *model)
{
    tenon_session *session = NULL;
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r->why), r->why);
    tenon_model_release(model, NULL);
    return session;
}

tenon_session *fixture_session(rig *r, const char *name)
{
    tenon_model *model = NULL;
    REQUIRE_OK(fixture_load(r, name, &model), r->why);
    return session_of(r, model);
}

typedef struct array {
    tenon_type type;
    tenon_shape shape;
    const void *data;
} array;

static array next_array(const uint8_t **at)
{
    array a = {(tenon_type)tenon_load_int(*at, TENON_TYPE_INT32, 0),
               {(int32_t)tenon_load_int(*at, TENON_TYPE_INT32, 1), {0}},
               NULL};
    for (int32_t i = 0; i < a.shape.rank; i++)
        a.shape.dims[i] = (int32_t)tenon_load_int(*at, TENON_TYPE_INT32, 2 + (size_t)i);
    *at += (2 + (size_t)a.shape.rank) * sizeof(int32_t);
    a.data = *at;
    *at += tenon_shape_elements(&a.shape) * tenon_type_bytes(a.type);
    return a;
}

/* As a share of the largest value. Quantised programs may round otherwise than PyTorch's float emulation. */
static float tolerance_of(const char *name, const array *expected)
{
    float largest = 0;
    for (size_t i = 0; i < tenon_shape_elements(&expected->shape); i++) {
        float size = fabsf(tenon_load_float(expected->data, expected->type, i));
        largest = isfinite(size) && size > largest ? size : largest;
    }
    return largest * (strstr(name, "_qdq") ? 0.03F : 1e-4F);
}

static bool matches(const char *name, const array *output, const array *expected)
{
    tenon_type type = output->type == TENON_TYPE_FLOAT64 ? TENON_TYPE_FLOAT32 : output->type;
    if (type != expected->type || !tenon_shape_equal(&output->shape, &expected->shape))
        return false;
    if (!tenon_type_is_float(type))
        return !tenon_shape_elements(&output->shape) ||
               memcmp(output->data, expected->data,
                      tenon_shape_elements(&output->shape) * tenon_type_bytes(type)) == 0;
    float tolerance = tolerance_of(name, expected);
    for (size_t i = 0; i < tenon_shape_elements(&output->shape); i++) {
        float a = tenon_load_float(output->data, output->type, i);
        float b = tenon_load_float(expected->data, type, i);
        if (!(a == b || fabsf(a - b) <= tolerance || (isnan(a) && isnan(b))))
            return false;
    }
    return true;
}

static void set_input(rig *r, tenon_session *session, uint32_t index, array input)
{
    if (tenon_session_graph(session)->inputs[index].tensor->type != TENON_TYPE_FLOAT64) {
        REQUIRE_OK(tenon_session_set_input(session, index, input.type, &input.shape, input.data, &r->why),
                   r->why);
        return;
    }
    REQUIRE_OK(tenon_session_set_input_shape(session, index, &input.shape, NULL, &r->why), r->why);
    double *wide = tenon_session_input(session, index);
    for (size_t k = 0; k < tenon_shape_elements(&input.shape); k++)
        wide[k] = tenon_load_double(input.data, input.type, k);
}

/* Takes one run's inputs and outputs from `at`. */
static void check_run(rig *r, tenon_session *session, const char *name, const uint8_t **at,
                      const uint8_t *end)
{
    for (uint32_t i = 0; i < tenon_session_graph(session)->input_count; i++)
        set_input(r, session, i, next_array(at));
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    const tenon_graph *graph = tenon_session_graph(session);
    for (uint32_t i = 0; i < graph->output_count; i++) {
        REQUIRE(*at < end);
        array expected = next_array(at);
        array got = {graph->outputs[i].tensor->type, *tenon_session_output_shape(session, i),
                     tenon_session_output(session, i)};
        bool is_right = matches(name, &got, &expected);
        if (!is_right)
            fprintf(stderr, "%s: output %u differs from PyTorch's\n", name, i);
        CHECK(is_right);
    }
}

void fixture_check(rig *r, tenon_session *session, const char *name)
{
    file values = fixture_read(name, ".values");
    const uint8_t *at = values.data;
    REQUIRE(tenon_load_int(next_array(&at).data, TENON_TYPE_INT32, 0) ==
            tenon_session_graph(session)->input_count);
    check_run(r, session, name, &at, values.data + values.size);
    CHECK(at == values.data + values.size);
    free(values.data);
}

void fixture_check_later(rig *r, tenon_session *session, const char *name)
{
    if (access(fixture_path(name, ".later").text, F_OK) != 0)
        return;
    file values = fixture_read(name, ".later");
    for (const uint8_t *at = values.data; at < values.data + values.size;)
        check_run(r, session, name, &at, values.data + values.size);
    free(values.data);
}

void patch(file program, const char *old, const char *replacement)
{
    char *at = memmem(program.data, program.size, old, strlen(old));
    REQUIRE(at);
    strncpy(at, replacement, strlen(old));
}
