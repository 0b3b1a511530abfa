/* Follows a stream's register writes, and has the product's dialect decode each operation. */
#include "registers.h"

#include <string.h>

static const struct ethosu_dialect *dialect_of(const struct ethosu_stream *stream)
{
    return stream->target.product == ETHOSU_U85 ? &ethosu_u85_dialect : &ethosu_u55_dialect;
}

static bool is_register(const struct ethosu_dialect *dialect, int code)
{
    for (size_t i = 0; dialect->registers[i][0]; i++)
        if (code >= dialect->registers[i][0] && code <= dialect->registers[i][1])
            return true;
    return false;
}

/* Each operation is finished before the next begins, so nothing needs waiting for. */
static bool has_no_effect(int code)
{
    return code == ETHOSU_OP_IRQ || code == ETHOSU_OP_DMA_WAIT || code == ETHOSU_OP_KERNEL_WAIT ||
           code == ETHOSU_OP_PMU_MASK;
}

static bool start(struct ethosu_decoder *decoder, const struct ethosu_command *command,
                  struct ethosu_operation *operation, struct ethosu_error *error)
{
    const struct ethosu_dialect *dialect = dialect_of(decoder->stream);

    memset(operation, 0, sizeof *operation);
    operation->offset = command->offset;
    operation->input_scale = operation->second_scale = operation->scale = ETHOSU_UNIT_SCALE;
    if (command->code == ETHOSU_U85_OP_BRANCH && dialect == &ethosu_u85_dialect)
        return ETHOSU_FAIL(
            error, ETHOSU_UNSUPPORTED,
            "command at offset 0x%zx: branches, which conditions and loops compile to, are not supported",
            command->offset);
    if (!dialect->classify(command, &operation->kind))
        return ETHOSU_FAIL(error, ETHOSU_INVALID,
                           "command at offset 0x%zx: unknown code 0x%x with parameter 0x%x", command->offset,
                           command->code, command->parameter);

    bool decoded = dialect->decode(decoder, operation, error);
    if (decoder->first_unset) /* any other error may only follow from this */
        decoded = ETHOSU_FAIL(error, ETHOSU_INVALID, "register 0x%x was never set", decoder->first_unset);
    if (!decoded)
        ethosu_operation_prefix_error(operation, error);
    return decoded;
}

bool ethosu_decoder_init(struct ethosu_decoder *decoder, const struct ethosu_stream *stream,
                         const size_t sizes[ETHOSU_REGIONS], struct ethosu_error *error)
{
    *decoder = (struct ethosu_decoder){.stream = stream};
    for (int region = 0; region < ETHOSU_ALL_REGIONS; region++)
        decoder->sizes[region] = region < ETHOSU_REGIONS ? sizes[region] : UINT64_MAX;
    decoder->sizes[ETHOSU_SHRAM] = ethosu_target_shram(&stream->target);
    if (!decoder->sizes[ETHOSU_SHRAM] || stream->target.stream_version != dialect_of(stream)->stream_version)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "version %u command streams for an %s are not supported",
                           stream->target.stream_version, ethosu_target_name(&stream->target).text);
    return true;
}

int ethosu_decoder_next(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                        struct ethosu_error *error)
{
    struct ethosu_command command;
    while (ethosu_stream_next(decoder->stream, &decoder->cursor, &command)) {
        if (is_register(dialect_of(decoder->stream), command.code)) {
            uint64_t parameter = command.parameter;
            decoder->registers[ethosu_slot(command.code)] =
                command.code & ETHOSU_WIDE ? parameter << 32 | command.word : parameter;
            decoder->is_set[ethosu_slot(command.code)] = true;
        } else if (!has_no_effect(command.code)) {
            return start(decoder, &command, operation, error) ? 1 : -1;
        }
    }
    return 0;
}
