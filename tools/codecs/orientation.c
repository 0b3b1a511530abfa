#include "tools/codecs/orientation.h"

#include <errno.h>
#include <string.h>

#ifdef HAVE_LIBEXIF
#include <libexif/exif-data.h>
#endif

enum { JPEG_END = 0xd9, JPEG_SCAN = 0xda, JPEG_APP1 = 0xe1, PNG_SIGNATURE_BYTES = 8, PNG_CHECKSUM_BYTES = 4 };

/* It starts a JPEG's segment, and libexif wants it before a PNG's chunk too. */
static const char exif_header[6] = "Exif";

typedef struct exif_block {
    size_t size; /* 0: the file has none */
    uint8_t bytes[UINT16_MAX];
} exif_block;

static bool has_header(const uint8_t *bytes, size_t size)
{
    return size >= sizeof exif_header && memcmp(bytes, exif_header, sizeof exif_header) == 0;
}

static void find_in_jpeg(FILE *file, exif_block *block)
{
    for (int byte; (byte = getc(file)) != EOF;) {
        if (byte != 0xff)
            continue;
        while (byte == 0xff)
            byte = getc(file);
        uint8_t length[2];
        if (byte == JPEG_SCAN || byte == JPEG_END || fread(length, sizeof length, 1, file) != 1)
            return;
        size_t size = (size_t)length[0] << 8 | length[1];
        size = fread(block->bytes, 1, size > sizeof length ? size - sizeof length : 0, file);
        if (byte == JPEG_APP1 && has_header(block->bytes, size)) {
            block->size = size;
            return;
        }
    }
}

static void find_in_png(FILE *file, exif_block *block)
{
    uint8_t head[8], *data = block->bytes + sizeof exif_header;
    off_t skipped = PNG_SIGNATURE_BYTES;
    while (fseeko(file, skipped, SEEK_CUR) == 0 && fread(head, sizeof head, 1, file) == 1 &&
           memcmp(head + 4, "IEND", 4) != 0) {
        size_t size = (size_t)head[0] << 24 | (size_t)head[1] << 16 | (size_t)head[2] << 8 | head[3];
        if (memcmp(head + 4, "eXIf", 4) == 0) {
            size_t room = sizeof block->bytes - sizeof exif_header;
            memcpy(block->bytes, exif_header, sizeof exif_header);
            size = fread(data, 1, size < room ? size : room, file);
            /* Some writers copy the header from a JPEG. */
            if (has_header(data, size))
                memmove(data, data + sizeof exif_header, size -= sizeof exif_header);
            block->size = sizeof exif_header + size;
            return;
        }
        skipped = (off_t)size + PNG_CHECKSUM_BYTES;
    }
}

#ifdef HAVE_LIBEXIF
/* As in viewers, a tag that is absent or not from 1 to 8 leaves the picture as it is. */
static bool interpret(const exif_block *block, orientation *found, codec_error *why)
{
    static const orientation by_tag[] = {
        [2] = {.flips_x = true},
        [3] = {.flips_x = true, .flips_y = true},
        [4] = {.flips_y = true},
        [5] = {.transposes = true},
        [6] = {.flips_y = true, .transposes = true},
        [7] = {.flips_x = true, .flips_y = true, .transposes = true},
        [8] = {.flips_x = true, .transposes = true},
    };
    ExifData *exif = exif_data_new_from_data(block->bytes, (unsigned)block->size);
    if (!exif)
        return FAIL_WITH(why, "out of memory");
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    ExifByteOrder order = exif_data_get_byte_order(exif);
    ExifLong tag = 0;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        tag = exif_get_short(entry->data, order);
    else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
        tag = exif_get_long(entry->data, order);
    exif_data_unref(exif);
    *found = by_tag[tag < sizeof by_tag / sizeof *by_tag ? tag : 0];
    return true;
}
#else
static bool interpret(const exif_block *block, orientation *found, codec_error *why)
{
    (void)block, (void)found;
    return FAIL_WITH(why, "it has EXIF data, which may turn it, but tenon was built without libexif");
}
#endif

bool orientation_read(FILE *file, orientation *found, codec_error *why)
{
    *found = (orientation){0};
    if (fseeko(file, 0, SEEK_SET) != 0)
        return FAIL_WITH(why, "%s", strerror(errno));
    exif_block block;
    block.size = 0;
    int first = getc(file);
    if (first == 0xff && getc(file) != EOF) {
        find_in_jpeg(file, &block);
    } else if (first == 0x89) {
        rewind(file);
        find_in_png(file, &block);
    }
    rewind(file);
    return !block.size || interpret(&block, found, why);
}

void orientation_apply(orientation turn, const void *stored, size_t width, size_t height, size_t pixel_bytes,
                       void *upright)
{
    const char *pixel = stored;
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++, pixel += pixel_bytes) {
            size_t column = turn.flips_x ? width - 1 - x : x, row = turn.flips_y ? height - 1 - y : y;
            size_t place = turn.transposes ? column * height + row : row * width + column;
            memcpy((char *)upright + place * pixel_bytes, pixel, pixel_bytes);
        }
    }
}
