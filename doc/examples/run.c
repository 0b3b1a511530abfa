/* Runs a model on blank inputs and prints what its outputs are.
 *     cc run.c $(pkg-config --cflags --libs tenon) && ./a.out model.tflite */
#include <stdio.h>
#include <tenon/tenon.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL\n", argv[0]);
        return 2;
    }
    tenon_runtime *runtime = NULL;
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    tenon_failure why;
    bool failed = tenon_runtime_create(NULL, &runtime, &why) ||
                  tenon_model_load_file(runtime, argv[1], &model, &why) ||
                  tenon_session_create(model, NULL, &session, &why);
    if (!failed) {
        const tenon_graph *graph = tenon_session_graph(session);
        for (uint32_t i = 0; i < graph->input_count; i++)
            memset(tenon_session_input(session, i), 0, graph->inputs[i].tensor->bytes);
        failed = tenon_session_run(session, &why);
        for (uint32_t i = 0; i < graph->output_count && !failed; i++)
            printf("%s: %zu bytes of %s at %p\n", graph->outputs[i].name, graph->outputs[i].tensor->bytes,
                   tenon_type_name(graph->outputs[i].tensor->type), tenon_session_output(session, i));
    }
    if (failed)
        fprintf(stderr, "%s\n", why.message);
    tenon_runtime_release(runtime, NULL);
    tenon_model_release(model, NULL);
    tenon_session_release(session, NULL);
    return failed;
}
