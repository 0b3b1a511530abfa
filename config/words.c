/* Comparing and trimming the words of a settings file. */
#include <sys/param.h>

#include "config/reader.h"

enum { MAX_COMPARED = 64 };

static char lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

void word_lower(char *word)
{
    for (; *word; word++)
        *word = lower(*word);
}

bool word_equal(const char *a, const char *b)
{
    while (*a && lower(*a) == lower(*b))
        a++, b++;
    return *a == *b;
}

char *word_trim(char *text)
{
    /* Every blank that inih knows, since it joins a line that starts with one to the line before. */
    static const char blanks[] = " \t\r\n\v\f";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

char *word_unquote(char *text)
{
    char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (!closing || closing[1])
        return text;
    *closing = '\0';
    return text + 1;
}

size_t word_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
    uint8_t cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {{0}};
    for (size_t i = 0; i <= MAX_COMPARED; i++)
        cost[i][0] = cost[0][i] = (uint8_t)i;
    for (size_t i = 1; i <= rows; i++) {
        for (size_t j = 1; j <= columns; j++) {
            int best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                           cost[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1])));
            if (i > 1 && j > 1 && lower(a[i - 1]) == lower(b[j - 2]) && lower(a[i - 2]) == lower(b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

const char *word_nearest(const char *word, const char *const *known, size_t count)
{
    const char *nearest = known[0];
    for (size_t i = 1; i < count; i++)
        if (word_distance(word, known[i]) < word_distance(word, nearest))
            nearest = known[i];
    return nearest;
}
