#include "tests/support/suite.h"

#include <CUnit/Basic.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_CASES = 512, MAX_PATHS = 4096 };

static struct {
    const char *name;
    void (*function)(void);
} cases[MAX_CASES];
static size_t case_count;
static char **arguments;
static char *folder;
static char *paths[MAX_PATHS];
static size_t path_count;

void suite_add(const char *name, void (*function)(void))
{
    if (case_count == MAX_CASES)
        abort();
    cases[case_count].name = name;
    cases[case_count++].function = function;
}

_Noreturn void suite_abandon(const char *file, unsigned line, const char *text)
{
    CU_assertImplementation(CU_FALSE, line, text, file, "", CU_TRUE);
    abort();
}

void suite_check_contains(const char *file, unsigned line, const char *text, const char *part)
{
    char message[4096];
    snprintf(message, sizeof message, "\"%s\" should contain \"%s\"", text, part);
    CU_assertImplementation(strstr(text, part) != NULL, line, message, file, "", CU_FALSE);
}

const char *suite_argument(const char *name, const char *otherwise)
{
    for (char **each = arguments; *each; each++)
        if (strncmp(*each, name, strlen(name)) == 0 && (*each)[strlen(name)] == '=')
            return *each + strlen(name) + 1;
    return otherwise;
}

unsigned long suite_count(const char *name, unsigned long otherwise)
{
    const char *text = suite_argument(name, NULL);
    if (!text)
        return otherwise;
    char *end;
    long count = strtol(text, &end, 10);
    REQUIRE(count > 0 && !*end);
    return (unsigned long)count;
}

uint32_t random_next(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(((*seed ^ (*seed >> 29)) * 0xbf58476d1ce4e5b9U) >> 32);
}

int32_t random_between(uint64_t *seed, int32_t least, int32_t most)
{
    return (int32_t)(least + (int64_t)(random_next(seed) % (uint64_t)((int64_t)most - least + 1)));
}

float random_float(uint64_t *seed)
{
    return (float)(random_next(seed) >> 8) / 8388608.0F - 1;
}

const char *write_temporary(const char *name, const void *data, size_t bytes)
{
    if (!folder) {
        const char *base = getenv("TMPDIR");
        REQUIRE(asprintf(&folder, "%s/tenon-test-XXXXXX", base ? base : "/tmp") > 0 && mkdtemp(folder));
    }
    char *path;
    REQUIRE(path_count < MAX_PATHS && asprintf(&path, "%s/%s", folder, name) > 0);
    paths[path_count++] = path;
    for (char *slash = strchr(path + strlen(folder) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "wb");
    REQUIRE(file);
    CHECK(fwrite(data, 1, bytes, file) == bytes);
    CHECK(fclose(file) == 0);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static bool wanted(const char *name)
{
    bool any_is_named = false;
    for (char **each = arguments; *each; each++) {
        if (strcmp(*each, name) == 0)
            return true;
        any_is_named = any_is_named || !strchr(*each, '=');
    }
    return !any_is_named;
}

int main(int argc, char **argv)
{
    arguments = argv + (argc > 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (CU_initialize_registry() != CUE_SUCCESS)
        return EXIT_FAILURE;
    CU_pSuite suite = CU_add_suite(basename(argv[0]), NULL, NULL);
    bool added = suite != NULL;
    for (size_t i = 0; i < case_count && added; i++)
        if (wanted(cases[i].name))
            added = CU_add_test(suite, cases[i].name, cases[i].function) != NULL;
    CU_basic_set_mode(CU_BRM_VERBOSE);
    /* CUnit's own result says nothing about failed assertions. */
    bool passed = added && CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_tests_run() > 0 &&
                  CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();
    if (folder)
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    while (path_count)
        free(paths[--path_count]);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
