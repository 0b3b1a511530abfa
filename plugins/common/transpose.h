/* Transposes matrices in vector registers. Strides are in bytes, and nothing needs to be aligned. */
#ifndef COMMON_TRANSPOSE_H
#define COMMON_TRANSPOSE_H

#include <stdint.h>
#include <string.h>

typedef uint32_t word_vector __attribute__((vector_size(16)));
typedef uint16_t pair_vector __attribute__((vector_size(16)));

#ifdef __clang__
#define PICK_LANES(type, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define PICK_LANES(type, x, y, ...) __builtin_shuffle(x, y, (type){__VA_ARGS__})
#endif

/* Interleaving the first half of the rows with the second, once for each bit of their number, transposes a
 * square. */
#define DEFINE_SQUARE_TRANSPOSE(name, type, side, LOW, HIGH)                                                 \
    static inline void name(const char *from, size_t from_stride, char *to, size_t to_stride)                \
    {                                                                                                        \
        type rows[side], mixed[side];                                                                        \
        _Pragma("GCC unroll 8") for (size_t i = 0; i < (side); i++)                                          \
            memcpy(&rows[i], from + i * from_stride, sizeof(type));                                          \
        _Pragma("GCC unroll 3") for (size_t bit = 1; bit < (side); bit *= 2)                                 \
        {                                                                                                    \
            _Pragma("GCC unroll 4") for (size_t i = 0; i < (side) / 2; i++)                                  \
            {                                                                                                \
                mixed[2 * i] = LOW(rows[i], rows[i + (side) / 2]);                                           \
                mixed[2 * i + 1] = HIGH(rows[i], rows[i + (side) / 2]);                                      \
            }                                                                                                \
            _Pragma("GCC unroll 8") for (size_t i = 0; i < (side); i++) rows[i] = mixed[i];                  \
        }                                                                                                    \
        _Pragma("GCC unroll 8") for (size_t i = 0; i < (side); i++)                                          \
            memcpy(to + i * to_stride, &rows[i], sizeof(type));                                              \
    }

#define LOW_WORDS(x, y) PICK_LANES(word_vector, x, y, 0, 4, 1, 5)
#define HIGH_WORDS(x, y) PICK_LANES(word_vector, x, y, 2, 6, 3, 7)
#define LOW_PAIRS(x, y) PICK_LANES(pair_vector, x, y, 0, 8, 1, 9, 2, 10, 3, 11)
#define HIGH_PAIRS(x, y) PICK_LANES(pair_vector, x, y, 4, 12, 5, 13, 6, 14, 7, 15)

DEFINE_SQUARE_TRANSPOSE(transpose_word_square, word_vector, 4, LOW_WORDS, HIGH_WORDS)
DEFINE_SQUARE_TRANSPOSE(transpose_pair_square, pair_vector, 8, LOW_PAIRS, HIGH_PAIRS)

/* Works on a strip of rows at a time, to fill whole cache lines of the result. At an edge, the last square
 * overlaps the one before. */
static inline __attribute__((always_inline)) void transpose_sized(const char *from, size_t from_stride,
                                                                  char *to, size_t to_stride, size_t rows,
                                                                  size_t columns, size_t size)
{
    enum { STRIP = 32 };
    size_t square = size == 2 ? 8 : size == 4 ? 4 : 1;
    size_t side = rows >= square && columns >= square ? square : 1;
    for (size_t top = 0; top < rows; top += STRIP) {
        size_t bottom = top + STRIP < rows ? top + STRIP : rows;
        for (size_t next = 0; next < columns; next += side) {
            size_t column = next + side < columns ? next : columns - side;
            for (size_t row = top; side == 1 && row < bottom; row++)
                memcpy(to + column * to_stride + row * size, from + row * from_stride + column * size, size);
            for (size_t i = top; side > 1 && i < bottom; i += square) {
                size_t row = i + square < rows ? i : rows - square;
                const char *source = from + row * from_stride + column * size;
                if (size == 2)
                    transpose_pair_square(source, from_stride, to + column * to_stride + row * size,
                                          to_stride);
                else
                    transpose_word_square(source, from_stride, to + column * to_stride + row * size,
                                          to_stride);
            }
        }
    }
}

/* `size` is that of an element. The two matrices must not overlap. */
static inline void transpose_elements(const void *from, size_t from_stride, void *to, size_t to_stride,
                                      size_t rows, size_t columns, size_t size)
{
    switch (size) {
    case 1: transpose_sized(from, from_stride, to, to_stride, rows, columns, 1); break;
    case 2: transpose_sized(from, from_stride, to, to_stride, rows, columns, 2); break;
    case 4: transpose_sized(from, from_stride, to, to_stride, rows, columns, 4); break;
    case 8: transpose_sized(from, from_stride, to, to_stride, rows, columns, 8); break;
    default: transpose_sized(from, from_stride, to, to_stride, rows, columns, size);
    }
}

#endif
