/* Runs a model on frames from standard input, in the application's own memory, so that Tenon copies nothing.
 * Each frame has the bytes of the first input; the first output goes to standard output.
 *     cc buffers.c $(pkg-config --cflags --libs tenon) && ./a.out model.tflite <frames >results */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

typedef tenon_status bind_fn(tenon_session *, uint32_t, tenon_buffer *, tenon_failure *);

/* A camera's dma-buf would come from tenon_buffer_import() instead. */
static bool lend(tenon_runtime *runtime, tenon_session *session, bind_fn *bind, void *data, size_t bytes,
                 tenon_failure *why)
{
    tenon_buffer *buffer = NULL;
    bool failed = tenon_buffer_wrap(runtime, data, bytes, &buffer, why) || bind(session, 0, buffer, why);
    tenon_buffer_release(buffer, NULL); /* the session keeps it */
    return !failed;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL <FRAMES >RESULTS\n", argv[0]);
        return 2;
    }
    tenon_runtime *runtime = NULL;
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    void *frame = NULL, *result = NULL;
    tenon_failure why = {.message = "the model has no input, or there is no memory"};
    bool works = !tenon_runtime_create(NULL, &runtime, &why) &&
                 !tenon_model_load_file(runtime, argv[1], &model, &why) &&
                 !tenon_session_create(model, NULL, &session, &why) &&
                 tenon_session_graph(session)->input_count;
    if (works) {
        size_t frame_bytes = tenon_session_graph(session)->inputs[0].tensor->bytes;
        size_t result_bytes = tenon_session_graph(session)->outputs[0].tensor->bytes;
        frame = malloc(frame_bytes);
        result = malloc(result_bytes);
        works = frame && result &&
                lend(runtime, session, tenon_session_bind_input, frame, frame_bytes, &why) &&
                lend(runtime, session, tenon_session_bind_output, result, result_bytes, &why);
        while (works && fread(frame, frame_bytes, 1, stdin) && (works = !tenon_session_run(session, &why)))
            fwrite(result, result_bytes, 1, stdout);
    }
    if (!works)
        fprintf(stderr, "%s\n", why.message);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    tenon_runtime_release(runtime, NULL);
    /* The memory had to outlive the session. */
    free(frame);
    free(result);
    return !works;
}
