/* Just enough of FlexBuffers for a custom operator's options: numbers in a map. Offsets point backwards. */
#include "tflite.h"

enum { INT = 1, UINT, FLOAT, INDIRECT_INT = 6, INDIRECT_UINT, INDIRECT_FLOAT, MAP, BOOL = 26 };

static size_t width_of(uint64_t packed_type)
{
    return (size_t)1 << (packed_type & 3);
}

static size_t checked_width(struct tenon_fb *buffer, uint64_t width)
{
    if (width >= 1 && width <= 8)
        return (size_t)width;
    buffer->corrupt = true;
    return 1;
}

/* One that leads before the start wraps round, and the read there is refused. */
static size_t follow(struct tenon_fb *buffer, size_t at, size_t width)
{
    return at - (size_t)tenon_fb_load(buffer, at, width);
}

static double number_at(struct tenon_fb *buffer, size_t at, size_t width, uint64_t packed_type, double absent)
{
    uint64_t type = packed_type >> 2;
    if (type >= INDIRECT_INT && type <= INDIRECT_FLOAT) {
        at = follow(buffer, at, width);
        width = width_of(packed_type);
        type -= INDIRECT_INT - INT;
    }
    switch (type) {
    case INT: return (double)tenon_fb_load_signed(buffer, at, width);
    case UINT:
    case BOOL: return (double)tenon_fb_load(buffer, at, width);
    case FLOAT: return tenon_fb_load_real(buffer, at, width);
    default: return absent;
    }
}

double flexbuffer_number(struct tenon_fb *map, const char *key, double absent)
{
    size_t root_width = checked_width(map, tenon_fb_load(map, map->size - 1, 1));
    uint64_t root_type = tenon_fb_load(map, map->size - 2, 1);
    size_t values = follow(map, map->size - 2 - root_width, root_width);
    size_t width = width_of(root_type);
    uint64_t count = tenon_fb_load(map, values - width, width);
    size_t keys = follow(map, values - 3 * width, width);
    size_t key_width = checked_width(map, tenon_fb_load(map, values - 2 * width, width));
    if (root_type >> 2 != MAP || count > map->size)
        map->corrupt = true;

    size_t key_bytes = strlen(key) + 1;
    for (size_t i = 0; i < count && !map->corrupt; i++) {
        size_t text = follow(map, keys + i * key_width, key_width);
        if (tenon_fb_check(map, text, 1) && key_bytes <= map->size - text &&
            memcmp(map->data + text, key, key_bytes) == 0)
            return number_at(map, values + i * width, width,
                             tenon_fb_load(map, values + count * width + i, 1), absent);
    }
    return absent;
}
