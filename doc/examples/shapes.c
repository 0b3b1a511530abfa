/* Runs one session on longer and longer blank inputs, and prints the shapes of its outputs.
 *     cc shapes.c $(pkg-config --cflags --libs tenon) && ./a.out model.onnx */
#include <stdio.h>
#include <tenon/inspect.h>

/* Each free dimension gets the length, but a first one, which is taken as the batch. */
static tenon_status run_at(tenon_session *session, const tenon_graph *graph, int32_t length,
                           tenon_failure *why)
{
    const tenon_port *port;
    for (uint32_t i = 0; (port = tenon_graph_input(graph, i)); i++) {
        tenon_shape shape = *tenon_port_shape(port);
        for (int32_t axis = 0; axis < shape.rank; axis++)
            if (shape.dims[axis] == TENON_UNKNOWN)
                shape.dims[axis] = axis ? length : 1;
        /* With data of your own, call tenon_session_set_input() instead. */
        TENON_TRY(tenon_session_set_input_shape(session, i, &shape, NULL, why));
    }
    TENON_TRY(tenon_session_run(session, why));
    for (uint32_t i = 0; (port = tenon_graph_output(graph, i)); i++) {
        char text[128];
        tenon_format_tensor(text, sizeof text, tenon_port_type(port), tenon_session_output_shape(session, i));
        printf("length %d: %s is %s\n", length, tenon_port_name(port), text);
    }
    return TENON_OK;
}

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
    for (int32_t length = 32; length <= 128 && !failed; length *= 2)
        failed = run_at(session, tenon_model_graph(model), length, &why);
    if (failed)
        fprintf(stderr, "%s\n", why.message);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    tenon_runtime_release(runtime, NULL);
    return failed;
}
