#ifndef TOOLS_CODECS_FONT_H
#define TOOLS_CODECS_FONT_H

#include "tools/codecs/codecs.h"

/* See picture_codec. */
size_t spell(const char *text, area *strokes, size_t capacity);

#endif
