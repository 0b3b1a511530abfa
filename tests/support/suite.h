/* A test program defines its cases with TEST(name) { ... }; main() in this library runs them under CUnit.
 * With arguments, it runs only the cases so named; an argument NAME=VALUE is for the cases to read. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <CUnit/CUnit.h>
#include <stdint.h>
#include <tenon/types.h>

void suite_add(const char *name, void (*function)(void));
/* Ends the case as failed. */
_Noreturn void suite_abandon(const char *file, unsigned line, const char *text);
void suite_check_contains(const char *file, unsigned line, const char *text, const char *part);

#define TEST(name)                                                                                           \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void add_##name(void)                                                \
    {                                                                                                        \
        suite_add(#name, name);                                                                              \
    }                                                                                                        \
    static void name(void)

#define CHECK(condition) CU_assertImplementation(!!(condition), __LINE__, #condition, __FILE__, "", CU_FALSE)
#define REQUIRE(condition) ((condition) ? (void)CHECK(1) : suite_abandon(__FILE__, __LINE__, #condition))
#define CHECK_CONTAINS(text, part) suite_check_contains(__FILE__, __LINE__, text, part)
/* Shows the message in `why`, a tenon_failure, if the call fails. */
#define REQUIRE_OK(call, why)                                                                                \
    ((call) == TENON_OK ? (void)CHECK(1) : suite_abandon(__FILE__, __LINE__, (why).message))

const char *suite_argument(const char *name, const char *otherwise);
/* An argument that must be a positive number. */
unsigned long suite_count(const char *name, unsigned long otherwise);

/* Seeded random numbers; any seed will do. */
uint32_t random_next(uint64_t *seed);
int32_t random_between(uint64_t *seed, int32_t least, int32_t most);
float random_float(uint64_t *seed); /* in -1..1 */

/* Writes a file under a folder that is removed when the program ends, making folders as needed. The returned
 * path lives that long too. */
const char *write_temporary(const char *name, const void *data, size_t bytes);

#endif
