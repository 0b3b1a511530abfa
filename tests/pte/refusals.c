/* A refusal lists every obstacle, and a refused program still tells what it declares. */
#include <stdio.h>
#include <stdlib.h>

#include "fixtures.h"

static void open_rig(rig *r)
{
    rig_open(r, (rig_options){.plugins = "pte optimise cpu"});
}

static void require_refusal(rig *r, const char *name)
{
    tenon_model *model = NULL;
    REQUIRE(fixture_load(r, name, &model) == TENON_ERROR_UNSUPPORTED);
}

static void check_all_obstacles(rig *r, const char *name)
{
    require_refusal(r, name);
    CHECK_CONTAINS(r->why.message,
                   "4 obstacles: aten::lgamma.out: the operator is not supported; decompose it "
                   "into core ATen operators for the export (2 nodes); ");
    CHECK_CONTAINS(r->why.message,
                   "aten::native_dropout.out: train=True is not supported; export the model in "
                   "eval mode (1 node");
    CHECK_CONTAINS(r->why.message, "aten::tan.out: it is not supported on complex values");
    CHECK_CONTAINS(r->why.message, "aten::erfinv.out: ");
    CHECK(strcmp(r->why.node, "instruction 0") == 0 && !strstr(r->why.message, "instruction 0"));
}

TEST(obstacles_behind_others_are_listed_too)
{
    rig r;
    open_rig(&r);
    for_each_fixture("refused_obstacles_*", check_all_obstacles, &r);
    rig_close(&r);
}

TEST(what_needs_an_unknown_size_adds_no_obstacle_of_its_own)
{
    rig r;
    open_rig(&r);
    require_refusal(&r, "refused_bounded_obstacles_portable");
    CHECK_CONTAINS(r.why.message, "3 obstacles: ");
    CHECK_CONTAINS(r.why.message, "(2 nodes); aten::tan.out: ");
    CHECK_CONTAINS(r.why.message, "aten::erfinv.out: ");
    require_refusal(&r, "refused_branch_obstacles_portable");
    CHECK_CONTAINS(r.why.message, "2 obstacles: ");
    CHECK_CONTAINS(r.why.message, "(2 nodes); aten::erfinv.out: ");
    rig_close(&r);
}

static void require_patched_refusal(rig *r, file program)
{
    tenon_model *model = NULL;
    tenon_status status = load_bytes(r, program, &model);
    free(program.data);
    REQUIRE(status == TENON_ERROR_UNSUPPORTED);
}

TEST(a_delegate_is_one_obstacle_among_others)
{
    rig r;
    open_rig(&r);
    file program = fixture_read("refused_obstacles_xnnpack", ".pte");
    patch(program, "XnnpackBackend", "CoreMLBackend");
    require_patched_refusal(&r, program);
    CHECK_CONTAINS(r.why.message, "5 obstacles: ");
    CHECK_CONTAINS(r.why.message,
                   "CoreMLBackend: this delegate's payloads are not supported; export the model "
                   "without a partitioner");

    program = fixture_read("network_vulkan", ".pte");
    patch(program, "aten.cat.default", "aten.cut.default");
    patch(program, "aten.mean.dim", "aten.moan.dim");
    require_patched_refusal(&r, program);
    CHECK_CONTAINS(r.why.message, "2 obstacles: aten.cut.default: ");
    CHECK_CONTAINS(r.why.message, "aten.moan.dim: ");
    rig_close(&r);
}

typedef struct transcript {
    char text[4096];
} transcript;

static void append(transcript *t, const char *text)
{
    size_t used = strlen(t->text);
    snprintf(t->text + used, sizeof t->text - used, "%s", text);
}

static void hear(void *self, const tenon_declaration *d)
{
    char part[512];
    snprintf(part, sizeof part, "%s %s", d->entry, d->name);
    append(self, part);
    if (d->kind != TENON_DECLARED_OPERATOR) {
        snprintf(part, sizeof part, " %s/%s", d->type_name, tenon_type_name(d->type));
        append(self, part);
    }
    for (int32_t i = 0; i < d->shape.rank; i++) {
        snprintf(part, sizeof part, d->shape.dims[i] < 0 ? " ?%d" : " %d", d->stored.dims[i]);
        append(self, part);
    }
    append(self, "; ");
}

static transcript declared_by(rig *r, file program, tenon_status expected)
{
    transcript t = {""};
    tenon_model *model = NULL;
    tenon_model_options options = {.size = sizeof options,
                                   .data = program.data,
                                   .bytes = program.size,
                                   .declared = hear,
                                   .declared_self = &t};
    CHECK(tenon_model_load(r->runtime, &options, &model, &r->why) == expected);
    tenon_model_release(model, NULL);
    free(program.data);
    return t;
}

TEST(a_refused_program_declares_its_ports_and_calls)
{
    rig r;
    open_rig(&r);
    transcript t =
        declared_by(&r, fixture_read("refused_branch_obstacles_portable", ".pte"), TENON_ERROR_UNSUPPORTED);
    CHECK(strcmp(t.text, "forward input_0 float32/float32 ?4 ?3; forward output_0 float32/float32 ?4 ?3; "
                         "forward aten::sum; forward aten::gt; forward aten::lgamma; forward aten::erfinv; "
                         "forward aten::lgamma; ") == 0);
    t = declared_by(&r, fixture_read("refused_obstacles_xnnpack", ".pte"), TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(t.text, "forward output_1 complex64/unknown 2 2; ");
    CHECK_CONTAINS(t.text, "forward XnnpackBackend; ");

    file newer = fixture_read("network_portable", ".pte");
    patch(newer, "ET12", "ET13");
    CHECK(!declared_by(&r, newer, TENON_ERROR_UNSUPPORTED).text[0]);
    CHECK_CONTAINS(r.why.message, "format ET13");
    rig_close(&r);
}

TEST(methods_are_declared_in_the_order_of_the_entry_points)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "pte cpu", .overrides = RIG_SET("pte.method=limit")});
    transcript t = declared_by(&r, fixture_read("methods_portable", ".pte"), TENON_OK);
    CHECK(strcmp(t.text, "limit output_0 int64/int64; forward input_0 float32/float32 3; "
                         "forward output_0 float32/float32 3; forward aten::neg; ") == 0);
    rig_close(&r);
}
