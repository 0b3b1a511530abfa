/* Continues a list of token ids greedily, with a decoder from onnxruntime-genai's builder. Its caches are
 * tied, and get their size beforehand, so that generating makes no heap call.
 *
 *     cc decode.c $(pkg-config --cflags --libs tenon) && ./a.out model.onnx 20 504 3575 282 4649 314
 */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

enum { CONTEXT = 2048 };

typedef struct decoder {
    tenon_model *model;
    tenon_session *session;
    uint32_t ids, mask, logits;
    int64_t ones[CONTEXT];
    tenon_failure why;
} decoder;

static tenon_status set_row(decoder *d, uint32_t input, const int64_t *values, int32_t count)
{
    const tenon_shape shape = {2, {1, count}};
    return tenon_session_set_input(d->session, input, TENON_TYPE_INT64, &shape, values, &d->why);
}

static tenon_status set_cache_length(decoder *d, int32_t length)
{
    const tenon_kv_cache *cache;
    for (uint32_t i = 0; (cache = tenon_model_kv_cache(d->model, i)); i++) {
        tenon_shape shape = *tenon_session_input_shape(d->session, cache->input);
        shape.dims[0] = length;
        TENON_TRY(tenon_session_set_input_shape(d->session, cache->input, &shape, NULL, &d->why));
    }
    return TENON_OK;
}

/* A session's memory grows to the largest shapes that it has met, so show it those of the last token. */
static tenon_status prepare(decoder *d, int32_t length)
{
    const tenon_graph *graph = tenon_model_graph(d->model);
    d->ids = tenon_graph_find_input(graph, "input_ids");
    d->mask = tenon_graph_find_input(graph, "attention_mask");
    d->logits = tenon_graph_find_output(graph, "logits");
    for (int i = 0; i < CONTEXT; i++)
        d->ones[i] = 1;
    const tenon_kv_cache *cache;
    for (uint32_t i = 0; (cache = tenon_model_kv_cache(d->model, i)); i++)
        TENON_TRY(tenon_session_tie(d->session, cache->output, cache->input, &d->why));
    TENON_TRY(set_row(d, d->ids, d->ones, 1));
    TENON_TRY(set_row(d, d->mask, d->ones, length));
    TENON_TRY(set_cache_length(d, length)); /* a past's memory holds its present too */
    TENON_TRY(set_cache_length(d, length - 1));
    TENON_TRY(tenon_session_reshape(d->session, &d->why));
    return set_cache_length(d, 0);
}

/* Reads the tokens from `first` up to `end`, and adds the likeliest next one. */
static tenon_status predict(decoder *d, int64_t *tokens, int32_t first, int32_t end)
{
    TENON_TRY(set_row(d, d->ids, tokens + first, end - first));
    TENON_TRY(set_row(d, d->mask, d->ones, end));
    TENON_TRY(tenon_session_run(d->session, &d->why));
    const tenon_shape *shape = tenon_session_output_shape(d->session, d->logits);
    if (!shape || shape->rank != 3) {
        snprintf(d->why.message, sizeof d->why.message, "the model gives no logits");
        return TENON_ERROR_MODEL;
    }
    const float *scores = tenon_session_output(d->session, d->logits);
    scores += (size_t)(shape->dims[1] - 1) * (size_t)shape->dims[2];
    tokens[end] = 0;
    for (int32_t i = 1; i < shape->dims[2]; i++)
        if (scores[i] > scores[tokens[end]])
            tokens[end] = i;
    return TENON_OK;
}

int main(int argc, char **argv)
{
    static decoder d;
    static int64_t tokens[CONTEXT];
    int32_t given = argc - 3;
    long wanted = given > 0 ? strtol(argv[2], NULL, 10) : 0;
    if (wanted < 1 || wanted > CONTEXT - given) {
        fprintf(stderr, "usage: %s MODEL COUNT TOKEN..., with at most %d tokens in all\n", argv[0], CONTEXT);
        return 2;
    }
    for (int32_t i = 0; i < given; i++)
        tokens[i] = strtol(argv[3 + i], NULL, 10);

    tenon_runtime *runtime = NULL;
    const char *setting = "time_first=true";
    const tenon_model_options options = {
        .size = sizeof options, .path = argv[1], .overrides = &setting, .override_count = 1};
    int32_t total = given + (int32_t)wanted;
    bool failed = tenon_runtime_create(NULL, &runtime, &d.why) ||
                  tenon_model_load(runtime, &options, &d.model, &d.why) ||
                  tenon_session_create(d.model, NULL, &d.session, &d.why) || prepare(&d, total);
    for (int32_t first = 0, end = given; !failed && end < total; first = end++)
        if (!(failed = predict(&d, tokens, first, end)))
            printf("%lld\n", (long long)tokens[end]);
    if (failed)
        fprintf(stderr, "%s\n", d.why.message);
    tenon_session_release(d.session, NULL);
    tenon_model_release(d.model, NULL);
    tenon_runtime_release(runtime, NULL);
    return failed;
}
