/* The interpreter, whose own functions concern the first subgraph. They accept a null interpreter, since
 * programs that ignore a failed creation go on to call them. */
#include <stdlib.h>
#include <sys/param.h>

#include "internal.h"

/* Programs compare this with the release that brought a function or a layout. */
const char *TfLiteVersion(void)
{
    return "2.17.1";
}

const char *TfLiteExtensionApisVersion(void)
{
    return TfLiteVersion();
}

int TfLiteSchemaVersion(void)
{
    return 3;
}

/* A refusal that other shapes may cure waits for the allocation, which knows them. */
static bool may_depend_on_shapes(const TfLiteInterpreter *interpreter, const tenon_failure *why)
{
    if (!interpreter->subgraph_count)
        return false;
    const subgraph *g = interpreter->subgraphs[0];
    bool has_free = false;
    for (uint32_t i = 0; i < g->inputs.count; i++)
        has_free |= !tenon_shape_is_known(&input_at(g, i)->signature);
    return why->status == TENON_ERROR_MODEL ? *why->op : why->status == TENON_ERROR_UNSUPPORTED && has_free;
}

static tenon_status start(TfLiteInterpreter *interpreter, tenon_failure *why)
{
    const TfLiteInterpreterOptions *options = &interpreter->options;
    if (options->refusal)
        return fail(why, TENON_ERROR_UNSUPPORTED, "%s", options->refusal);
    if (options->threads < -1)
        return fail(why, TENON_ERROR_ARGUMENT, "the number of threads must be at least -1");
    if (runtime_acquire(MAX(options->threads, options->delegate_threads), &interpreter->runtime, why) !=
        TENON_OK)
        return why->status;

    tenon_model *model = NULL;
    const tenon_model_options listening = {.declared = declarations_add, .declared_self = interpreter};
    tenon_status status = model_load(interpreter->source, interpreter->runtime, listening, &model, why);
    for (uint32_t i = 0; model && i < interpreter->subgraph_count; i++)
        tenon_model_retain(interpreter->subgraphs[i]->engine.model = model);
    tenon_model_release(model, NULL);
    if (interpreter->lacked_memory)
        return out_of_memory(why);
    if (status != TENON_OK)
        return may_depend_on_shapes(interpreter, why) ? TENON_OK : status;
    return interpreter->subgraph_count ? TENON_OK
                                       : fail(why, TENON_ERROR_MODEL, "the model declares no tensors");
}

TfLiteInterpreter *TfLiteInterpreterCreate(const TfLiteModel *model, const TfLiteInterpreterOptions *options)
{
    const reporter *errors = options ? &options->errors : NULL;
    TfLiteInterpreter *interpreter = model ? calloc(1, sizeof *interpreter) : NULL;
    if (!interpreter) {
        report(errors, "cannot create an interpreter: %s", model ? "out of memory" : "the model is null");
        return NULL;
    }
    if (options)
        interpreter->options = *options;
    interpreter->source = model_retain(model);
    pthread_mutex_init(&interpreter->sessions, NULL);
    tenon_failure why;
    if (start(interpreter, &why) == TENON_OK)
        return interpreter;
    report_failure(errors, &why);
    TfLiteInterpreterDelete(interpreter);
    return NULL;
}

void TfLiteInterpreterDelete(TfLiteInterpreter *interpreter)
{
    if (!interpreter)
        return;
    for (uint32_t i = 0; i < interpreter->subgraph_count; i++)
        engine_release(&interpreter->subgraphs[i]->engine);
    declarations_clear(interpreter);
    runtime_release(interpreter->runtime);
    TfLiteModelDelete(interpreter->source);
    pthread_mutex_destroy(&interpreter->sessions);
    free(interpreter);
}

static TfLiteStatus report_null(void)
{
    return report(NULL, "the interpreter is null");
}

TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter *interpreter,
                                                      TfLiteDelegate *delegate)
{
    if (!interpreter)
        return report_null();
    if (!delegate_refusal(delegate))
        return kTfLiteOk;
    report(&interpreter->options.errors, "%s", delegate_refusal(delegate));
    return kTfLiteDelegateError;
}

int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter *interpreter)
{
    return interpreter ? (int32_t)interpreter->subgraphs[0]->inputs.count : 0;
}

int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter *interpreter)
{
    return interpreter ? (int32_t)interpreter->subgraphs[0]->outputs.count : 0;
}

const int *TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter *interpreter)
{
    return interpreter ? interpreter->subgraphs[0]->inputs.indices : NULL;
}

const int *TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter *interpreter)
{
    return interpreter ? interpreter->subgraphs[0]->outputs.indices : NULL;
}

int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter *interpreter, int32_t position)
{
    return position >= 0 && position < TfLiteInterpreterGetInputTensorCount(interpreter)
               ? interpreter->subgraphs[0]->inputs.indices[position]
               : -1;
}

int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter *interpreter, int32_t position)
{
    return position >= 0 && position < TfLiteInterpreterGetOutputTensorCount(interpreter)
               ? interpreter->subgraphs[0]->outputs.indices[position]
               : -1;
}

TfLiteTensor *TfLiteInterpreterGetTensor(const TfLiteInterpreter *interpreter, int index)
{
    const subgraph *g = interpreter ? interpreter->subgraphs[0] : NULL;
    return g && (uint32_t)index < g->tensor_count ? tensor_handle(g->tensors[index]) : NULL;
}

TfLiteTensor *TfLiteInterpreterGetInputTensor(const TfLiteInterpreter *interpreter, int32_t position)
{
    return TfLiteInterpreterGetTensor(interpreter,
                                      TfLiteInterpreterGetInputTensorIndex(interpreter, position));
}

const TfLiteTensor *TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter *interpreter, int32_t position)
{
    return TfLiteInterpreterGetTensor(interpreter,
                                      TfLiteInterpreterGetOutputTensorIndex(interpreter, position));
}

TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter *interpreter, int32_t position,
                                                const int *dims, int32_t rank)
{
    if (!interpreter)
        return report_null();
    if (TfLiteInterpreterGetInputTensorIndex(interpreter, position) < 0)
        return report(&interpreter->options.errors, "there is no input %d", (int)position);
    return subgraph_resize(interpreter->subgraphs[0], (uint32_t)position, dims, rank);
}

TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter *interpreter)
{
    return interpreter ? subgraph_allocate(interpreter->subgraphs[0]) : report_null();
}

TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter *interpreter)
{
    return interpreter ? subgraph_invoke(interpreter->subgraphs[0]) : report_null();
}

TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter *interpreter)
{
    return interpreter ? subgraph_reset(interpreter->subgraphs[0]) : report_null();
}

TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter *interpreter)
{
    if (!interpreter)
        return report_null();
    if (!interpreter->options.can_cancel)
        return report(&interpreter->options.errors, "the interpreter's options do not enable cancellation");
    pthread_mutex_t *sessions = (pthread_mutex_t *)&interpreter->sessions;
    pthread_mutex_lock(sessions);
    for (uint32_t i = 0; i < interpreter->subgraph_count; i++)
        if (interpreter->subgraphs[i]->engine.session)
            tenon_session_cancel(interpreter->subgraphs[i]->engine.session);
    pthread_mutex_unlock(sessions);
    return kTfLiteOk;
}
