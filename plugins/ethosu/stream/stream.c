#include "stream.h"

enum { ACTION_CONFIG = 1, ACTION_COMMANDS = 2, ACTION_PADDING = 5 };

static bool read_command(const uint8_t *commands, size_t size, size_t *cursor, struct ethosu_command *command)
{
    if (size - *cursor < 4)
        return false;
    uint32_t first = ethosu_read32(commands + *cursor);
    size_t length = first & ETHOSU_WIDE ? 8 : 4;
    if (size - *cursor < length)
        return false;
    *command = (struct ethosu_command){
        .offset = *cursor,
        .code = first & 0xFFFF,
        .parameter = first >> 16,
        .word = length == 8 ? ethosu_read32(commands + *cursor + 4) : 0,
    };
    *cursor += length;
    return true;
}

static void tally(struct ethosu_stream *stream, const struct ethosu_command *command)
{
    switch (command->code) {
    case ETHOSU_OP_CONVOLUTION: stream->counts.convolutions++; break;
    case ETHOSU_OP_DEPTHWISE: stream->counts.depthwise++; break;
    case ETHOSU_OP_POOL: stream->counts.poolings++; break;
    case ETHOSU_OP_ELEMENTWISE: stream->counts.elementwise++; break;
    case ETHOSU_OP_RESIZE: stream->counts.resizes++; break;
    case ETHOSU_OP_DMA: stream->counts.transfers++; break;
    case ETHOSU_IFM_REGION:
    case ETHOSU_IFM2_REGION:
    case ETHOSU_OFM_REGION:
    case ETHOSU_WEIGHT_REGION:
    case ETHOSU_SCALE_REGION:
    case ETHOSU_DMA_SOURCE_REGION:
    case ETHOSU_DMA_TARGET_REGION:
    case ETHOSU_DMA_INDEX_REGION:
        if (!(command->parameter & ETHOSU_DMA_INTERNAL))
            stream->named_regions |= 1U << (command->parameter & 7);
        break;
    default: break;
    }
}

static bool survey(struct ethosu_stream *stream, size_t size, struct ethosu_error *error)
{
    struct ethosu_command command;
    size_t cursor = 0;
    while (read_command(stream->commands, size, &cursor, &command)) {
        if (command.code == ETHOSU_OP_STOP) {
            stream->stop = command.offset;
            return true;
        }
        tally(stream, &command);
    }
    return ETHOSU_FAIL(error, ETHOSU_INVALID, "the commands end at offset 0x%zx without a stop", cursor);
}

static bool check_magic(const uint8_t *bytes, size_t size, struct ethosu_error *error)
{
    if (size >= 4 && memcmp(bytes, "COP2", 4) == 0)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "COP2 payloads are not supported; compile with vela --cop-format COP1");
    if (size < 4 || memcmp(bytes, "COP1", 4) != 0)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "the command payload does not start with COP1");
    return true;
}

bool ethosu_stream_parse(struct ethosu_stream *stream, const void *payload, size_t size,
                         struct ethosu_error *error)
{
    const uint8_t *bytes = payload;
    bool has_target = false;

    *stream = (struct ethosu_stream){.payload = bytes, .payload_size = size};
    if (!check_magic(bytes, size, error))
        return false;
    for (size_t at = 4; size - at >= 4; at += 4) {
        uint32_t action = ethosu_read32(bytes + at), kind = action & 0xFF;
        size_t left = size - at - 4;
        if (kind == ACTION_CONFIG && left >= 8) {
            stream->target =
                ethosu_target_from_words(ethosu_read32(bytes + at + 4), ethosu_read32(bytes + at + 8));
            has_target = true;
            at += 8;
        } else if (kind == ACTION_COMMANDS && has_target) {
            size_t length = 4 * (size_t)(action >> 16 | (action & 0xFF00) << 8);
            /* A driver would act on whatever followed the commands, unchecked. */
            if (length != left)
                return ETHOSU_FAIL(error, ETHOSU_INVALID,
                                   "the payload declares %zu bytes of commands but holds %zu", length, left);
            stream->commands = bytes + at + 4;
            return survey(stream, length, error);
        } else if (kind != ACTION_PADDING) {
            return ETHOSU_FAIL(error, ETHOSU_INVALID,
                               "unexpected driver action %u at byte %zu of the payload", kind, at);
        }
    }
    return ETHOSU_FAIL(error, ETHOSU_INVALID, "the payload holds no commands");
}

bool ethosu_stream_next(const struct ethosu_stream *stream, size_t *cursor, struct ethosu_command *command)
{
    return read_command(stream->commands, stream->stop, cursor, command);
}

size_t ethosu_stream_operations(const struct ethosu_stream *stream)
{
    const struct ethosu_counts *n = &stream->counts;
    return n->convolutions + n->depthwise + n->poolings + n->elementwise + n->resizes + n->transfers;
}

static void put_word(struct ethosu_snippet *snippet, uint32_t word)
{
    word = htole32(word);
    memcpy(snippet->bytes + snippet->size, &word, sizeof word);
    snippet->size += sizeof word;
}

void ethosu_snippet_command(struct ethosu_snippet *snippet, uint16_t code, uint16_t parameter)
{
    put_word(snippet, (uint32_t)parameter << 16 | code);
}

void ethosu_snippet_wide(struct ethosu_snippet *snippet, uint16_t code, uint32_t word)
{
    put_word(snippet, code);
    put_word(snippet, word);
}

void ethosu_snippet_copy(struct ethosu_snippet *snippet, unsigned source_region, uint32_t source,
                         unsigned target_region, uint32_t target)
{
    ethosu_snippet_command(snippet, ETHOSU_DMA_SOURCE_REGION, source_region);
    ethosu_snippet_wide(snippet, ETHOSU_DMA_SOURCE, source);
    ethosu_snippet_command(snippet, ETHOSU_DMA_TARGET_REGION, target_region);
    ethosu_snippet_wide(snippet, ETHOSU_DMA_TARGET, target);
    ethosu_snippet_wide(snippet, ETHOSU_DMA_LENGTH, ETHOSU_ALIGNMENT);
    ethosu_snippet_command(snippet, ETHOSU_OP_DMA, 0);
    ethosu_snippet_command(snippet, ETHOSU_OP_DMA_WAIT, 0);
}

void ethosu_snippet_wrap(struct ethosu_snippet *payload, uint32_t config, uint32_t id,
                         const struct ethosu_snippet *commands)
{
    memcpy(payload->bytes, "COP1", 4);
    payload->size = 4;
    put_word(payload, ACTION_CONFIG);
    put_word(payload, config);
    put_word(payload, id);
    while ((payload->size + 4) % ETHOSU_ALIGNMENT)
        put_word(payload, ACTION_PADDING);
    ethosu_snippet_command(payload, ACTION_COMMANDS, commands->size / 4);
    memcpy(payload->bytes + payload->size, commands->bytes, commands->size);
    payload->size += commands->size;
}
