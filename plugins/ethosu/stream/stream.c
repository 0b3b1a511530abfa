#include "stream.h"

enum { ACTION_CONFIG = 1, ACTION_COMMANDS = 2, ACTION_PADDING = 5 };
enum { CONFIG_RELEASE = 0x10 }; /* the parameter that Vela gives ACTION_CONFIG */

/* COP2 is a header and entries. The entry with the commands starts with the length of its metadata. */
enum { HEADER_BYTES = 16, ENTRY_HEADER_BYTES = 8, ENTRY_COMMANDS = 1 };
enum {
    MAGIC_AT = 4,
    METADATA_VERSION_AT = 8,
    CONFIG_AT = 16,
    ID_AT = 20,
    FEATURES_AT = 24,
    METADATA_END = 28
};
enum { SHARED_ADDRESSES = 1, LOCAL_ADDRESSES = 2 };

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

static void set_target(struct ethosu_stream *stream, const uint8_t *config, const uint8_t *id)
{
    stream->config = ethosu_read32(config);
    stream->id = ethosu_read32(id);
    stream->target = ethosu_target_from_words(stream->config, stream->id);
}

static bool check_version(const uint8_t *word, const char *what, struct ethosu_error *error)
{
    unsigned major = ethosu_read32(word) & 0xFFFF;
    return major == 1 ||
           ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "version %u of %s is not supported", major, what);
}

static bool parse_command_entry(struct ethosu_stream *stream, const uint8_t *entry, size_t size,
                                struct ethosu_error *error)
{
    uint64_t start = size < METADATA_END ? 0 : 4 + (uint64_t)ethosu_read32(entry);
    if (start < METADATA_END || start > size || memcmp(entry + MAGIC_AT, "VEUM", 4) != 0)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "the payload's commands lack Vela's metadata");
    if (!check_version(entry + METADATA_VERSION_AT, "Vela's metadata", error))
        return false;
    uint32_t features = ethosu_read32(entry + FEATURES_AT);
    if (features & ~(uint32_t)(SHARED_ADDRESSES | LOCAL_ADDRESSES))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the payload has the unknown features 0x%x", features);
    set_target(stream, entry + CONFIG_AT, entry + ID_AT);
    stream->commands = entry + start;
    if (!survey(stream, size - start, error))
        return false;
    /* Vela marks the operators of a loop's body too, though it keeps their operands in the scratch. */
    stream->has_io_regions =
        features & LOCAL_ADDRESSES && stream->named_regions & (1U << ETHOSU_INPUTS | 1U << ETHOSU_OUTPUTS);
    return true;
}

static bool parse_cop2(struct ethosu_stream *stream, const uint8_t *bytes, size_t size,
                       struct ethosu_error *error)
{
    if (size < HEADER_BYTES + ENTRY_HEADER_BYTES)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "the payload holds no commands");
    if (!check_version(bytes + 4, "COP2", error))
        return false;
    uint32_t kind = ethosu_read32(bytes + HEADER_BYTES);
    size_t length = ethosu_read32(bytes + HEADER_BYTES + 4), left = size - HEADER_BYTES - ENTRY_HEADER_BYTES;
    if (length > left)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "the payload declares an entry of %zu bytes but holds %zu",
                           length, left);
    if (kind != ENTRY_COMMANDS || length < left)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the payload has other entries than one with commands");
    return parse_command_entry(stream, bytes + HEADER_BYTES + ENTRY_HEADER_BYTES, length, error);
}

static bool parse_cop1(struct ethosu_stream *stream, const uint8_t *bytes, size_t size,
                       struct ethosu_error *error)
{
    bool has_target = false;

    for (size_t at = 4; size - at >= 4; at += 4) {
        uint32_t action = ethosu_read32(bytes + at), kind = action & 0xFF;
        size_t left = size - at - 4;
        if (kind == ACTION_CONFIG && left >= 8) {
            set_target(stream, bytes + at + 4, bytes + at + 8);
            has_target = true;
            at += 8;
        } else if (kind == ACTION_COMMANDS && has_target) {
            size_t length = 4 * (size_t)(action >> 16 | (action & 0xFF00) << 8);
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

bool ethosu_stream_parse(struct ethosu_stream *stream, const void *payload, size_t size,
                         struct ethosu_error *error)
{
    *stream = (struct ethosu_stream){0};
    if (size >= 4 && memcmp(payload, "COP1", 4) == 0)
        return parse_cop1(stream, payload, size, error);
    if (size >= 4 && memcmp(payload, "COP2", 4) == 0)
        return parse_cop2(stream, payload, size, error);
    return ETHOSU_FAIL(error, ETHOSU_INVALID, "the command payload does not start with COP1 or COP2");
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

void ethosu_snippet_header(struct ethosu_snippet *header, uint32_t config, uint32_t id, size_t command_bytes)
{
    uint32_t words = command_bytes / 4;

    memcpy(header->bytes, "COP1", 4);
    header->size = 4;
    ethosu_snippet_command(header, ACTION_CONFIG, CONFIG_RELEASE);
    put_word(header, config);
    put_word(header, id);
    while ((header->size + 4) % ETHOSU_ALIGNMENT)
        put_word(header, ACTION_PADDING);
    put_word(header, words << 16 | (words >> 8 & 0xFF00) | ACTION_COMMANDS);
}
