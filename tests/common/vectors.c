/* The vector code that rearranges weights gives what plain loops give. */
#include "plugins/common/halves.h"
#include "plugins/common/transpose.h"
#include "tests/support/suite.h"

TEST(every_half_is_widened_to_the_same_bits)
{
    enum { COUNT = (1 << 16) + 3 };
    static char halves[1 + 2 * COUNT]; /* used from an odd address */
    static float floats[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        memcpy(halves + 1 + 2 * i, &(uint16_t){(uint16_t)i}, 2);
    widen_halves(floats, halves + 1, COUNT);
    size_t wrong = 0;
    for (size_t i = 0; i < COUNT; i++) {
        float wanted = tenon_half_to_float((uint16_t)i);
        uint32_t bits[2];
        memcpy(&bits[0], &wanted, sizeof wanted);
        memcpy(&bits[1], &floats[i], sizeof wanted);
        wrong += bits[0] != bits[1];
    }
    CHECK(wrong == 0);
}

TEST(a_transposition_writes_its_matrix_and_nothing_else)
{
    enum { MOST = 70, STRIDE = 16 * MOST + 1 };
    static char from[MOST * STRIDE], to[MOST * STRIDE], wanted[MOST * STRIDE];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)random_next(&seed);
    for (size_t round = 0; round < 400; round++) {
        size_t size = (size_t)1 << round % 5;
        size_t rows = (size_t)random_between(&seed, 0, MOST),
               columns = (size_t)random_between(&seed, 0, MOST);
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++)
                memcpy(wanted + column * STRIDE + row * size, from + row * STRIDE + column * size, size);
        transpose_elements(from, STRIDE, to, STRIDE, rows, columns, size);
        REQUIRE(memcmp(to, wanted, sizeof to) == 0);
    }
}
