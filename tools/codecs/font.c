#include "tools/codecs/font.h"

/* pkg-config keeps it from counting as a system header. */
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_easy_font.h>

enum { MAX_LETTERS = 64, MAX_STROKES = 12 * MAX_LETTERS };

size_t spell(const char *text, area *strokes, size_t capacity)
{
    char plain[MAX_LETTERS + 1] = "";
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at && length < MAX_LETTERS; at++)
        if ((*at & 0xc0) != 0x80)
            plain[length++] = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
    struct {
        float x, y, z;
        uint8_t colour[4];
    } corners[MAX_STROKES][4] = {0};
    size_t count = (size_t)stb_easy_font_print(0, 0, plain, NULL, corners, sizeof corners);
    count = count < capacity ? count : capacity;
    for (size_t i = 0; i < count; i++) {
        int x = (int)corners[i][0].x, y = (int)corners[i][0].y;
        strokes[i] = (area){x, y, (int)corners[i][2].x - x, (int)corners[i][2].y - y};
    }
    return count;
}
