/* PNG, JPEG and BMP, through stb. */
#include "tools/codecs/font.h"
#include "tools/codecs/orientation.h"
#include "tools/codecs/stb_resize.h"

#include <stb_image.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { JPEG_QUALITY = 80 };

static bool fail_in_stb(codec_error *why)
{
    const char *reason = stbi_failure_reason();
    return FAIL_WITH(why, "%s", reason && *reason ? reason : "it is damaged");
}

/* stb would make up the missing rows of a BMP. */
static bool is_short_bmp(FILE *file, int64_t width, int64_t height)
{
    enum { OFFSET_AT = 10, HEADER_SIZE_AT = 14, OLD_HEADER = 12, OLD_DEPTH_AT = 24, DEPTH_AT = 28 };
    uint8_t head[DEPTH_AT + 1];
    struct stat about;
    bool is_bmp = fread(head, sizeof head, 1, file) == 1 && *head == 'B' && fstat(fileno(file), &about) == 0;
    if (fseeko(file, 0, SEEK_SET) != 0 || !is_bmp)
        return false;
    int64_t bits = head[head[HEADER_SIZE_AT] == OLD_HEADER ? OLD_DEPTH_AT : DEPTH_AT];
    return about.st_size <
           (head[OFFSET_AT] | head[OFFSET_AT + 1] << 8) + (width * bits + 31) / 32 * 4 * height;
}

static bool measure_picture(FILE *file, picture *found, codec_error *why)
{
    int width, height, channels;
    orientation turn;
    if (!orientation_read(file, &turn, why))
        return false;
    if (!stbi_info_from_file(file, &width, &height, &channels))
        return fail_in_stb(why);
    long long rows = llabs(height); /* negative in a BMP that starts at the top */
    if (width <= 0 || !rows || width * rows > MAX_PIXELS)
        return FAIL_WITH(why, "it has %d x %lld pixels; the most is %d", width, rows, MAX_PIXELS);
    if (is_short_bmp(file, width, rows))
        return FAIL_WITH(why, "it is cut short");
    *found = (picture){.width = turn.transposes ? (int)rows : width,
                       .height = turn.transposes ? width : (int)rows,
                       .channels = channels,
                       .is_deep = stbi_is_16_bit_from_file(file)};
    return true;
}

static bool load_picture(FILE *file, picture *loaded, codec_error *why)
{
    orientation turn;
    if (!orientation_read(file, &turn, why))
        return false;
    int width, height, own_channels;
    void *stored =
        loaded->is_deep
            ? (void *)stbi_load_from_file_16(file, &width, &height, &own_channels, loaded->channels)
            : (void *)stbi_load_from_file(file, &width, &height, &own_channels, loaded->channels);
    if (!stored)
        return fail_in_stb(why);
    loaded->width = turn.transposes ? height : width;
    loaded->height = turn.transposes ? width : height;
    /* stb_image allocates with malloc(). */
    loaded->samples = stored;
    if (turn.flips_x || turn.flips_y || turn.transposes) {
        loaded->samples = calloc((size_t)width * (size_t)height, pixel_bytes(loaded));
        if (loaded->samples)
            orientation_apply(turn, stored, (size_t)width, (size_t)height, pixel_bytes(loaded),
                              loaded->samples);
        free(stored);
    }
    return loaded->samples || FAIL_WITH(why, "out of memory");
}

static void *corner_of(const picture *p, area part)
{
    return (char *)p->samples + ((size_t)part.y * (size_t)p->width + (size_t)part.x) * pixel_bytes(p);
}

/* A fourth channel is filtered like the others, and not treated as alpha. */
static bool resize_picture(const picture *from, area source, const picture *to, area target)
{
    int from_row = from->width * (int)pixel_bytes(from), to_row = to->width * (int)pixel_bytes(to);
    stbir_datatype type = to->is_deep ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8;
#ifdef HAS_RESIZE2
    stbir_pixel_layout channels = to->channels == 1   ? STBIR_1CHANNEL
                                  : to->channels == 3 ? STBIR_RGB
                                                      : STBIR_4CHANNEL;
    return stbir_resize(corner_of(from, source), source.width, source.height, from_row, corner_of(to, target),
                        target.width, target.height, to_row, channels, type, STBIR_EDGE_CLAMP,
                        STBIR_FILTER_TRIANGLE);
#else
    return stbir_resize(corner_of(from, source), source.width, source.height, from_row, corner_of(to, target),
                        target.width, target.height, to_row, type, to->channels, STBIR_ALPHA_CHANNEL_NONE, 0,
                        STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE,
                        STBIR_COLORSPACE_LINEAR, NULL);
#endif
}

static void write_piece(void *file, void *data, int bytes)
{
    fwrite(data, 1, (size_t)bytes, file);
}

static bool save_picture(FILE *file, file_format format, const picture *p)
{
    if (format == FORMAT_JPEG)
        return stbi_write_jpg_to_func(write_piece, file, p->width, p->height, p->channels, p->samples,
                                      JPEG_QUALITY);
    if (format == FORMAT_BMP)
        return stbi_write_bmp_to_func(write_piece, file, p->width, p->height, p->channels, p->samples);
    return stbi_write_png_to_func(write_piece, file, p->width, p->height, p->channels, p->samples, 0);
}

MODULE_TABLE(picture_codec) = {PACKAGE_VERSION, measure_picture, load_picture,
                               resize_picture,  save_picture,    spell};
