/* Painting on a picture of 8-bit RGB. Whatever lies outside it is left out. */
#ifndef TOOLS_RESULTS_CANVAS_H
#define TOOLS_RESULTS_CANVAS_H

#include "tools/codecs/codecs.h"

/* As 0xRRGGBB. */
uint32_t colour_of_class(size_t index);
/* Mixes the colour half and half into a pixel. */
void canvas_tint(const picture *canvas, int x, int y, uint32_t colour);
void canvas_frame(const picture *canvas, area around, uint32_t colour);
/* A text on a coloured tag whose lower left corner is at (x, y). It is moved inside, and down past the
 * `count` tags before it, and then joins those. */
void canvas_tag(const picture *canvas, int x, int y, const char *text, uint32_t colour, area *tags,
                size_t count);

#endif
