/* Every exported program gives PyTorch's results, and becomes a graph that backends run well. */
#include "fixtures.h"

static void check_fixture(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    fixture_check(r, session, name);
    fixture_check_later(r, session, name);
    tenon_session_release(session, NULL);
}

static void check_all(const char *plugins)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = plugins, .overrides = RIG_SET("runtime.threads=1")});
    for_each_fixture("!(refused_*|noise_*|*_u[568]5_*)", check_fixture, &r);
    rig_close(&r);
}

TEST(programs_match_pytorch_as_imported)
{
    check_all("pte cpu");
}

TEST(programs_match_pytorch_after_the_passes)
{
    check_all("pte optimise cpu");
}

static void inspect(const char *pattern, void (*visit)(rig *r, const char *name))
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "pte optimise cpu"});
    for_each_fixture(pattern, visit, &r);
    rig_close(&r);
}

static void check_lean_network(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    const tenon_graph *graph = tenon_session_graph(session);
    CHECK(rig_count_op(graph, TENON_OP_TRANSPOSE) == 1);
    CHECK(rig_count_op(graph, TENON_OP_DEPTHWISE_CONV) == 1 &&
          rig_count_op(graph, TENON_OP_FULLY_CONNECTED) == 1);
    CHECK(!rig_count_op(graph, TENON_OP_BATCH_NORM) && !rig_count_op(graph, TENON_OP_CLAMP));
    tenon_session_release(session, NULL);
}

TEST(a_network_keeps_only_the_transpose_of_its_input)
{
    inspect("?(bounded_)network_@(portable|xnnpack|vulkan)", check_lean_network);
}

static void check_integer_layers(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    for (const tenon_node *node = tenon_session_graph(session)->first; node; node = node->next)
        if (tenon_op_family(node->op) == TENON_FAMILY_WINDOW || node->op == TENON_OP_FULLY_CONNECTED)
            CHECK(node->inputs[0]->type == TENON_TYPE_INT8 && node->outputs[0]->type == TENON_TYPE_INT8);
    tenon_session_release(session, NULL);
}

TEST(quantised_layers_stay_in_8_bits)
{
    inspect("?(bounded_)network_@(portable|xnnpack_*)_qdq", check_integer_layers);
}

static void check_resizes(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    const tenon_graph *graph = tenon_session_graph(session);
    CHECK(rig_count_op(graph, TENON_OP_RESIZE) == 5 && rig_count_op(graph, TENON_OP_GATHER) == 2);
    tenon_session_release(session, NULL);
}

TEST(only_an_upsampling_that_a_resize_cannot_match_is_gathered)
{
    inspect("resizes_portable", check_resizes);
}

static void check_fused_attention(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    const tenon_graph *graph = tenon_session_graph(session);
    CHECK(rig_count_op(graph, TENON_OP_SAFE_ATTENTION) == 1 && !rig_count_op(graph, TENON_OP_SELECT));
    tenon_session_release(session, NULL);
}

TEST(attention_is_one_node_whatever_it_was_exported_for)
{
    inspect("?(bounded_)encoder_@(portable|xnnpack|vulkan)", check_fused_attention);
}

static void check_no_further_results(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    const tenon_graph *graph = tenon_session_graph(session);
    CHECK(!rig_count_op(graph, TENON_OP_ARG_MAX) && !rig_count_op(graph, TENON_OP_RSQRT));
    tenon_session_release(session, NULL);
}

TEST(indices_and_statistics_that_nothing_reads_are_not_computed)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "pte cpu"});
    for_each_fixture("@(pools|encoder)_portable", check_no_further_results, &r);
    rig_close(&r);
}

static void check_packed_layer(rig *r, const char *name)
{
    tenon_session *session = fixture_session(r, name);
    const tenon_graph *graph = tenon_session_graph(session);
    CHECK(rig_count_op(graph, TENON_OP_BLOCK_MATMUL) == 1 && !rig_count_op(graph, TENON_OP_FULLY_CONNECTED));
    tenon_session_release(session, NULL);
}

TEST(weights_of_4_bits_stay_packed)
{
    inspect("@(grouped|row)_bits_*", check_packed_layer);
}

static void check_decoder(rig *r, const char *name)
{
    tenon_model *model = NULL;
    REQUIRE_OK(fixture_load(r, name, &model), r->why);
    const tenon_graph *graph = tenon_model_graph(model);
    CHECK(rig_count_op(graph, TENON_OP_CACHE_UPDATE) == 2 && graph->update_count == 2);
    if (strstr(name, "llama"))
        CHECK(rig_count_op(graph, TENON_OP_BLOCK_GATHER) == 1 &&
              rig_count_op(graph, TENON_OP_BLOCK_MATMUL) == 8 &&
              rig_count_op(graph, TENON_OP_GROUPED_ATTENTION) == 1);
    tenon_model_release(model, NULL);
}

TEST(a_decoder_writes_rows_into_its_caches)
{
    inspect("@(llama|cached_attention|indexed_cache)_*", check_decoder);
}
