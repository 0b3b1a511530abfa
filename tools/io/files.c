#include "tools/io/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define KNOWN_KINDS "a .npy or .npz file, a picture (PNG, JPEG, BMP) or a sound (such as WAV, FLAC, Ogg, MP3)"

static file_kind kind_of_start(const uint8_t start[12])
{
    static const struct {
        const char *magic;
        file_kind kind;
    } known[] = {{"\x89PNG", KIND_PICTURE}, {"\xff\xd8", KIND_PICTURE}, {"BM", KIND_PICTURE},
                 {"PK", KIND_ARCHIVE},      {"RIFF", KIND_SOUND},       {"RIFX", KIND_SOUND},
                 {"RF64", KIND_SOUND},      {"riff", KIND_SOUND},       {"fLaC", KIND_SOUND},
                 {"OggS", KIND_SOUND},      {"FORM", KIND_SOUND},       {".snd", KIND_SOUND},
                 {"caff", KIND_SOUND},      {"NIST", KIND_SOUND},       {"ID3", KIND_SOUND}};
    if (memcmp(start + 8, "WEBP", 4) == 0 || memcmp(start + 8, "AVI ", 4) == 0)
        return KIND_OTHER;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (memcmp(start, known[i].magic, strlen(known[i].magic)) == 0)
            return known[i].kind;
    bool is_mpeg_frame = start[0] == 0xff && start[1] >= 0xe0 && start[1] < 0xfe;
    return is_mpeg_frame ? KIND_SOUND : KIND_OTHER;
}

bool kind_of_file(FILE *file, const char *path, file_kind *kind)
{
    enum { NPY_FIRST_BYTE = 0x93 };
    int first = getc(file);
    if (first == EOF)
        return ferror(file) ? REFUSE_READ(path) : REFUSE("%s is empty", path);
    ungetc(first, file);
    *kind = KIND_ARRAY;
    if (first == NPY_FIRST_BYTE)
        return true;
    uint8_t start[12] = {0};
    if (!fread(start, 1, sizeof start, file) || (*kind = kind_of_start(start)) == KIND_OTHER)
        return REFUSE("%s is not " KNOWN_KINDS, path);
    return fseeko(file, 0, SEEK_SET) == 0 || REFUSE("%s is a pipe, which can carry only a .npy file", path);
}

/* `endings` has a space before and after each. */
static bool ends_in(const char *path, const char *endings)
{
    const char *dot = strrchr(path, '.');
    char word[16];
    return dot && snprintf(word, sizeof word, " %s ", dot + 1) < (int)sizeof word &&
           strcasestr(endings, word);
}

file_kind kind_of_name(const char *path)
{
    return ends_in(path, " npy ")                                         ? KIND_ARRAY
           : ends_in(path, " npz ")                                       ? KIND_ARCHIVE
           : ends_in(path, " png jpg jpeg bmp ")                          ? KIND_PICTURE
           : ends_in(path, " wav flac ogg oga opus mp3 aif aiff au caf ") ? KIND_SOUND
                                                                          : KIND_OTHER;
}

bool format_of_name(const char *path, file_format *format)
{
    static const char *const endings[] = {[FORMAT_PNG] = " png ",
                                          [FORMAT_JPEG] = " jpg jpeg ",
                                          [FORMAT_BMP] = " bmp ",
                                          [FORMAT_WAV] = " wav ",
                                          [FORMAT_FLAC] = " flac "};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        *format = (file_format)i;
        if (ends_in(path, endings[i]))
            return true;
    }
    return false;
}

bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool is_regular(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode);
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                 first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static int is_visible(const struct dirent *entry)
{
    return *entry->d_name != '.';
}

bool list_folder(const char *folder, word_list *paths, uint32_t *others)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return REFUSE_READ(folder);
    uint32_t before = paths->count;
    for (int i = 0; i < count; i++) {
        char *path =
            must_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", entries[i]->d_name);
        /* A pipe would block. A broken link is kept, to be reported. */
        if (kind_of_name(path) != KIND_OTHER && (is_regular(path) || access(path, F_OK) != 0))
            ADD_WORD(paths, "%s", path);
        else
            ++*others;
        free(path);
        free(entries[i]);
    }
    free(entries);
    return paths->count > before || REFUSE("nothing in the folder %s is " KNOWN_KINDS, folder);
}

void make_folders_for(const char *path)
{
    char *copy = must_format("%s", path);
    for (char *slash = strchr(copy + (*copy == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(copy, 0777);
        *slash = '/';
    }
    free(copy);
}

FILE *create_file(const char *path)
{
    make_folders_for(path);
    FILE *file = fopen(path, "wbe");
    if (!file)
        print_error("cannot write %s: %s", path, strerror(errno));
    return file;
}

bool finish_file(FILE *file, const char *path, const char *fault)
{
    bool failed = ferror(file);
    if ((fclose(file) != 0 || failed) && !fault)
        fault = strerror(errno);
    if (fault && is_regular(path))
        unlink(path);
    return !fault || REFUSE("cannot write %s: %s", path, fault);
}
