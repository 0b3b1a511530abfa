#include "tools/results/canvas.h"

#include "tools/io/module.h"
#include "tools/io/output.h"

enum { MARGIN = 2, PIXELS_PER_DOT = 350, MAX_STROKES = 768, BLACK = 0 };

static int within(int value, int least, int most)
{
    return value > most ? (most > least ? most : least) : value < least ? least : value;
}

/* All are light enough to carry black text. */
uint32_t colour_of_class(size_t index)
{
    static const uint32_t colours[] = {0x3ddc84, 0xff6b6b, 0x4dabf7, 0xffd43b, 0xda77f2, 0x3bc9db, 0xffa94d,
                                       0xa9e34b, 0xf783ac, 0x91a7ff, 0xd9b38c, 0x96f2d7, 0xdee2e6};
    return colours[index % COUNT_OF(colours)];
}

static uint8_t *pixel_at(const picture *canvas, int x, int y)
{
    return (uint8_t *)canvas->samples + 3 * ((size_t)y * (size_t)canvas->width + (size_t)x);
}

static uint8_t channel_of(uint32_t colour, int channel)
{
    return (uint8_t)(colour >> (16 - 8 * channel));
}

void canvas_tint(const picture *canvas, int x, int y, uint32_t colour)
{
    uint8_t *pixel = pixel_at(canvas, x, y);
    for (int channel = 0; channel < 3; channel++)
        pixel[channel] = (uint8_t)((pixel[channel] + channel_of(colour, channel)) / 2);
}

static void fill(const picture *canvas, area part, uint32_t colour)
{
    for (int y = within(part.y, 0, canvas->height); y < within(part.y + part.height, 0, canvas->height); y++)
        for (int x = within(part.x, 0, canvas->width); x < within(part.x + part.width, 0, canvas->width); x++)
            for (int channel = 0; channel < 3; channel++)
                pixel_at(canvas, x, y)[channel] = channel_of(colour, channel);
}

/* Lines and letters grow with the picture. */
static int dot_of(const picture *canvas)
{
    return 1 + (canvas->width + canvas->height) / 2 / PIXELS_PER_DOT;
}

void canvas_frame(const picture *canvas, area around, uint32_t colour)
{
    int line = dot_of(canvas) + 1;
    fill(canvas, (area){around.x, around.y, around.width, line}, colour);
    fill(canvas, (area){around.x, around.y + around.height - line, around.width, line}, colour);
    fill(canvas, (area){around.x, around.y, line, around.height}, colour);
    fill(canvas, (area){around.x + around.width - line, around.y, line, around.height}, colour);
}

static bool overlaps_any(area a, const area *others, size_t count)
{
    for (const area *b = others; b < others + count; b++)
        if (a.x < b->x + b->width && b->x < a.x + a.width && a.y < b->y + b->height && b->y < a.y + a.height)
            return true;
    return false;
}

void canvas_tag(const picture *canvas, int x, int y, const char *text, uint32_t colour, area *tags,
                size_t count)
{
    area strokes[MAX_STROKES];
    const area *end = strokes + picture_module()->spell(text, strokes, MAX_STROKES);
    int dot = dot_of(canvas), height = (TEXT_HEIGHT + MARGIN) * dot, width = 0;
    for (const area *each = strokes; each < end; each++)
        if (each->x + each->width > width)
            width = each->x + each->width;
    width = (width + 2 * MARGIN) * dot;
    x = within(x, 0, canvas->width - width);
    y = within(y - height, 0, canvas->height - height);
    while (overlaps_any((area){x, y, width, height}, tags, count))
        y += height;
    tags[count] = (area){x, y, width, height};
    fill(canvas, tags[count], colour);
    for (const area *each = strokes; each < end; each++)
        fill(canvas,
             (area){x + (each->x + MARGIN) * dot, y + (each->y + MARGIN) * dot, each->width * dot,
                    each->height * dot},
             BLACK);
}
