#include "program.h"

#include <stdio.h>
#include <sys/param.h>

enum { MAX_OPERATIONS = 1 << 18 };
enum { KEY_COPY = 1, KEY_UNPACKED };

static const char transient_key[] = "transient scratch";

tenon_status ethosu_cache_blob(tenon_call *call, const struct ethosu_blob *blob, const tenon_block **block)
{
    const uint64_t key[] = {KEY_COPY, blob->id};
    bool fresh;

    *block = NULL;
    if (!blob->size)
        return TENON_OK;
    TENON_TRY(call->host->weights(call, NULL, key, sizeof key, blob->size, block, &fresh));
    if (!(*block)->data)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "this plugin needs a host-visible allocator");
    if (fresh)
        memcpy((*block)->data, blob->data, blob->size);
    return TENON_OK;
}

static bool check_ranges(const struct ethosu_source *source, struct ethosu_error *error)
{
    for (size_t i = 0; i < source->input_count + source->output_count; i++) {
        const struct ethosu_range *range = &source->ranges[i];
        bool is_input = i < source->input_count;
        if (range->offset > source->scratch_size || range->size > source->scratch_size - range->offset)
            return ETHOSU_FAIL(error, ETHOSU_INVALID,
                               "%s %zu, of %zu bytes at %zu, lies outside the %zu bytes of scratch",
                               is_input ? "input" : "output", is_input ? i : i - source->input_count,
                               range->size, range->offset, source->scratch_size);
    }
    return true;
}

/* The region reaches to the end of its last operand. */
static void place_in_scratch(struct ethosu_upload *upload, unsigned region, size_t start,
                             const struct ethosu_range *ranges, size_t count)
{
    size_t end = start;

    for (size_t i = 0; i < count; i++)
        end = MAX(end, ranges[i].offset + ranges[i].size);
    upload->places[region] = (struct ethosu_place){ETHOSU_SCRATCH, start};
    upload->sizes[region] = MIN(roundup(end, ETHOSU_ALIGNMENT), upload->sizes[ETHOSU_SCRATCH]) - start;
}

static void place_regions(struct ethosu_upload *upload, const struct ethosu_source *source,
                          const struct ethosu_stream *stream)
{
    for (unsigned region = 0; region < ETHOSU_REGIONS; region++)
        upload->places[region].region = region;
    if (!stream->has_io_regions)
        return;
    place_in_scratch(upload, ETHOSU_INPUTS, source->inputs_at, source->ranges, source->input_count);
    place_in_scratch(upload, ETHOSU_OUTPUTS, source->outputs_at, source->ranges + source->input_count,
                     source->output_count);
}

static bool check_stream(const struct ethosu_backend *backend, const struct ethosu_stream *stream,
                         struct ethosu_error *error)
{
    if (ethosu_stream_operations(stream) > MAX_OPERATIONS)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the stream has more than %d operations",
                           MAX_OPERATIONS);
    if (!ethosu_backend_simulates(backend))
        return ethosu_target_check(&stream->target, &backend->device.target, error);
    if (!ethosu_target_shram(&stream->target))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "the model was compiled for an %s but the simulator knows only the sizes of "
                           "the Ethos-U55, U65 and U85 that Vela 5.2.0 offers",
                           ethosu_target_name(&stream->target).text);
    return true;
}

static void shrink_to_used(struct ethosu_program *program, const struct ethosu_decoder *decoder)
{
    for (int region = 0; region < ETHOSU_REGIONS; region++)
        program->upload.sizes[region] = decoder->needed[region];
}

static tenon_status unpack(struct ethosu_program *program, tenon_call *call,
                           const struct ethosu_source *source)
{
    const struct ethosu_simulation *simulation = &program->simulation;
    const uint64_t key[] = {KEY_UNPACKED, source->payload.id, source->constants.id};
    const tenon_block *block;
    struct ethosu_buffer buffer;
    struct ethosu_error error;
    bool fresh;

    TENON_TRY(call->host->weights(call, NULL, key, sizeof key, simulation->unpacked_bytes, &block, &fresh));
    TENON_TRY(ethosu_backend_buffer(program->backend, call, block, &buffer));
    program->unpacked = buffer.data;
    if (!fresh)
        return TENON_OK;
    void *work = call->host->alloc_temporary(call, 1, simulation->unpack_work_bytes);
    if (!work)
        return TENON_ERROR_MEMORY;
    bool unpacked = ethosu_simulation_unpack(simulation, source->constants.data, buffer.data, work, &error);
    call->host->free(call, work);
    return unpacked ? TENON_OK : ethosu_raise(call, program->node, &error);
}

static tenon_status compile_for_simulator(struct ethosu_program *program, tenon_call *call,
                                          const struct ethosu_source *source,
                                          const struct ethosu_stream *stream)
{
    struct ethosu_decoder decoder;
    struct ethosu_error error;

    program->simulation_memory = call->host->alloc(call, 1, ethosu_simulation_bytes(stream));
    if (!program->simulation_memory)
        return TENON_ERROR_MEMORY;
    if (!ethosu_decoder_init(&decoder, stream, program->upload.sizes, &error) ||
        !ethosu_simulation_compile(&program->simulation, program->simulation_memory, &decoder, &error))
        return ethosu_raise(call, program->node, &error);
    shrink_to_used(program, &decoder);
    program->transient_bytes = program->scratch_is_transient ? tenon_align(program->scratch_size) : 0;
    program->fast_bytes = tenon_align(program->upload.sizes[ETHOSU_FAST_SCRATCH]);
    program->work_bytes = program->transient_bytes + program->fast_bytes + program->simulation.run_work_bytes;
    return program->simulation.unpacked_bytes ? unpack(program, call, source) : TENON_OK;
}

/* Decodes the commands only to check them: NXP's driver checks nothing, and the mainline one gives no cause
 * when it refuses a stream. */
static bool check_commands(struct ethosu_program *program, const struct ethosu_stream *stream,
                           struct ethosu_error *error)
{
    struct ethosu_decoder decoder;
    struct ethosu_operation operation;
    int found;

    if (!ethosu_decoder_init(&decoder, stream, program->upload.sizes, error))
        return false;
    do
        found = ethosu_decoder_next(&decoder, &operation, error);
    while (found > 0);
    shrink_to_used(program, &decoder);
    return found == 0;
}

static tenon_status compile_for_device(struct ethosu_program *program, tenon_call *call,
                                       const struct ethosu_source *source, const struct ethosu_stream *stream)
{
    const struct ethosu_device *device = &program->backend->device;
    struct ethosu_error error;

    program->upload.device = device;
    if (!check_commands(program, stream, &error))
        return ethosu_raise(call, program->node, &error);
    if (stream->has_io_regions)
        program->upload.sizes[ETHOSU_SCRATCH] = source->scratch_size;
    if (!device->driver->load(&program->upload, stream, &error))
        return ethosu_raise(call, program->node, &error);
    /* Vela's fast scratch tensor suits all of a model's operators, so with its size they share one buffer. */
    size_t needed = program->upload.sizes[ETHOSU_FAST_SCRATCH];
    if (needed > device->sram_size)
        program->fast_bytes =
            program->scratch_is_transient ? needed : MAX(needed, source->fast_scratch_limit);
    if (program->scratch_is_transient) /* one that carries tensors between operators cannot grow for one of
                                          them */
        program->scratch_size = MAX(program->scratch_size, program->upload.sizes[ETHOSU_SCRATCH]);
    return TENON_OK;
}

static void describe(const struct ethosu_program *program, tenon_call *call,
                     const struct ethosu_source *source, const struct ethosu_stream *stream)
{
    const struct ethosu_counts *counts = &stream->counts;
    int index = program->node->source_index;

    tenon_note(call, "operator %d: compiled for %s, runs on %s", index,
               ethosu_target_name(&stream->target).text,
               ethosu_backend_simulates(program->backend) ? "the simulator" : program->backend->device.path);
    tenon_note(call,
               "operator %d: bytes of memory: %zu commands, %zu constants, %zu scratch, %zu fast scratch",
               index, stream->stop + sizeof(uint32_t), source->constants.size, source->scratch_size,
               program->upload.sizes[ETHOSU_FAST_SCRATCH]);
    tenon_note(call,
               "operator %d: operations: %zu convolution, %zu depthwise, %zu pooling, %zu elementwise, "
               "%zu resize, %zu DMA",
               index, counts->convolutions, counts->depthwise, counts->poolings, counts->elementwise,
               counts->resizes, counts->transfers);
    if (program->upload.device && program->fast_bytes)
        tenon_note(call,
                   "operator %d: its fast scratch exceeds the SRAM and lies in DRAM, which is slower; "
                   "vela --arena-cache-size %zu avoids that",
                   index, program->upload.device->sram_size);
}

tenon_status ethosu_program_compile(struct ethosu_program *program, const struct ethosu_backend *backend,
                                    tenon_call *call, const struct ethosu_source *source)
{
    struct ethosu_stream stream;
    struct ethosu_error error;
    const tenon_block *constants;

    *program = (struct ethosu_program){
        .backend = backend,
        .node = source->node,
        .scratch_id = source->scratch_id,
        .scratch_is_transient = source->scratch_is_transient,
        .scratch_size = source->scratch_size ? source->scratch_size : 1, /* no block is empty */
        .upload = {.sizes = {source->constants.size, source->scratch_size, source->fast_scratch_limit},
                   .ranges = source->ranges,
                   .input_count = source->input_count,
                   .output_count = source->output_count},
    };

    if (!ethosu_stream_parse(&stream, source->payload.data, source->payload.size, &error) ||
        !check_stream(backend, &stream, &error) || !check_ranges(source, &error))
        return ethosu_raise(call, source->node, &error);
    place_regions(&program->upload, source, &stream);
    TENON_TRY(ethosu_backend_simulates(backend) ? compile_for_simulator(program, call, source, &stream)
                                                : compile_for_device(program, call, source, &stream));
    TENON_TRY(ethosu_cache_blob(call, &source->constants, &constants));
    TENON_TRY(ethosu_backend_buffer(backend, call, constants, &program->upload.constants));
    describe(program, call, source, &stream);
    return TENON_OK;
}

void ethosu_program_release(struct ethosu_program *program, tenon_call *call)
{
    if (program->upload.device)
        program->upload.device->driver->unload(&program->upload);
    call->host->free(call, program->simulation_memory);
}

static tenon_status session_buffer(const struct ethosu_program *program, tenon_call *call, const char *key,
                                   size_t bytes, struct ethosu_buffer *buffer)
{
    const tenon_block *block;

    TENON_TRY(call->host->session_memory(call, NULL, key, bytes, &block));
    return ethosu_backend_buffer(program->backend, call, block, buffer);
}

tenon_status ethosu_reserve_transient_scratch(tenon_call *call, size_t bytes)
{
    const tenon_block *block;
    return bytes ? call->host->session_memory(call, NULL, transient_key, bytes, &block) : TENON_OK;
}

tenon_status ethosu_runner_prepare(struct ethosu_runner *runner, const struct ethosu_program *program,
                                   tenon_call *call)
{
    const tenon_block *block;
    struct ethosu_error error;
    char key[32];

    *runner = (struct ethosu_runner){.program = program, .job.upload = &program->upload};
    snprintf(key, sizeof key, "scratch %u", program->scratch_id);
    if (!program->transient_bytes)
        TENON_TRY(session_buffer(program, call, program->scratch_is_transient ? transient_key : key,
                                 program->scratch_size, &runner->job.scratch));
    if (ethosu_backend_simulates(program->backend))
        return TENON_OK;

    TENON_TRY(call->host->session_memory(call, "heap", "abandoned job", sizeof *runner->abandoned, &block));
    runner->abandoned = block->data;
    *runner->abandoned = NULL;
    if (program->fast_bytes)
        TENON_TRY(session_buffer(program, call, "fast scratch", program->fast_bytes, &runner->fast));
    runner->attached = true;
    return program->upload.device->driver->attach(&runner->job, &error)
               ? TENON_OK
               : ethosu_raise(call, program->node, &error);
}

void ethosu_runner_release(struct ethosu_runner *runner)
{
    if (runner->attached)
        runner->job.upload->device->driver->detach(&runner->job);
    runner->attached = false;
}

struct poller {
    tenon_call *call;
    tenon_status status;
};

static bool poll_core(void *context)
{
    struct poller *poller = context;
    poller->status = poller->call->host->poll(poller->call);
    return poller->status != TENON_OK;
}

static tenon_status fail_run(const struct ethosu_runner *runner, const struct poller *poller,
                             const struct ethosu_error *error)
{
    if (error->fault != ETHOSU_STOPPED)
        return ethosu_raise(poller->call, runner->program->node, error);
    return tenon_fail(poller->call, poller->status, runner->program->node, "%s: %s",
                      poller->status == TENON_ERROR_TIMEOUT ? "timed out" : "cancelled", error->message);
}

static tenon_status await_abandoned(struct ethosu_runner *runner, tenon_call *call)
{
    struct poller poller = {.call = call};
    struct ethosu_error error;

    if (!runner->abandoned || !*runner->abandoned)
        return TENON_OK;
    if (!ethosu_job_await(*runner->abandoned, &(struct ethosu_stop_check){poll_core, &poller}, &error)) {
        ethosu_error_prefix(&error, "an earlier run's job still holds this session's memory");
        return fail_run(runner, &poller, &error);
    }
    *runner->abandoned = NULL;
    return TENON_OK;
}

tenon_status ethosu_runner_acquire(struct ethosu_runner *runner, tenon_call *call, const tenon_span *work)
{
    if (runner->program->transient_bytes)
        runner->job.scratch.data = tenon_span_data(work);
    return await_abandoned(runner, call);
}

static bool run_on_device(struct ethosu_runner *runner, const struct ethosu_stop_check *stop_check,
                          struct ethosu_error *error)
{
    const struct ethosu_driver *driver = runner->job.upload->device->driver;

    if (!driver->start(&runner->job, &runner->fast, error))
        return false;
    if (ethosu_job_await(&runner->job, stop_check, error))
        return driver->outcome(&runner->job, error);

    *runner->abandoned = &runner->job;
    if (error->fault == ETHOSU_STOPPED)
        ethosu_error_set(
            error, ETHOSU_STOPPED,
            "the NPU has not finished, and its job cannot be cancelled; the next run waits for it");
    return false;
}

static bool run_on_simulator(const struct ethosu_runner *runner, uint8_t *work,
                             const struct ethosu_stop_check *stop_check, struct ethosu_error *error)
{
    const struct ethosu_program *program = runner->program;
    const struct ethosu_place *places = program->upload.places;
    uint8_t *scratch = runner->job.scratch.data;
    uint8_t *const regions[ETHOSU_REGIONS] = {program->upload.constants.data, scratch, work,
                                              scratch + places[ETHOSU_INPUTS].offset,
                                              scratch + places[ETHOSU_OUTPUTS].offset};
    return ethosu_simulation_run(&program->simulation, program->unpacked, regions, work + program->fast_bytes,
                                 stop_check, error);
}

tenon_status ethosu_runner_run(struct ethosu_runner *runner, tenon_call *call, const tenon_span *work)
{
    const struct ethosu_program *program = runner->program;
    struct poller poller = {.call = call};
    struct ethosu_stop_check stop_check = {poll_core, &poller};
    struct ethosu_error error;

    bool done = ethosu_backend_simulates(program->backend)
                    ? run_on_simulator(runner, (uint8_t *)tenon_span_data(work) + program->transient_bytes,
                                       &stop_check, &error)
                    : run_on_device(runner, &stop_check, &error);
    return done ? TENON_OK : fail_run(runner, &poller, &error);
}
