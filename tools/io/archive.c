#include "tools/io/archive.h"

#include "tools/io/module.h"

enum { MAX_ARRAY_BYTES = 1 << 30 };

static void add_name(void *names, const char *name)
{
    const char *dot = strrchr(name, '.');
    ADD_WORD(names, "%.*s", (int)(dot && strcmp(dot, ".npy") == 0 ? (size_t)(dot - name) : strlen(name)),
             name);
}

static bool check_distinct(const char *path, const word_list *names)
{
    json_t *seen = json_object();
    bool are_distinct = true;
    for (uint32_t i = 0; are_distinct && i < names->count; i++) {
        are_distinct = !json_object_get(seen, names->words[i]) ||
                       REFUSE("%s has two arrays named '%.200s'", path, names->words[i]);
        json_object_set_new_nocheck(seen, names->words[i], json_true());
    }
    json_decref(seen);
    return are_distinct;
}

bool archive_list(const char *path, word_list *names)
{
    const archive_codec *module = archive_module(true);
    codec_error why;
    return module &&
           (module->list(path, add_name, names, &why) ||
            REFUSE("cannot read the archive %s: %s", path, why.text)) &&
           check_distinct(path, names);
}

static bool read_header(FILE *member, uint64_t bytes, const char *title, npy_header *header)
{
    /* A small file can unpack to a thousand times its size. */
    if (bytes > MAX_ARRAY_BYTES)
        return REFUSE("%s unpacks to %s; give an array of over %s as a .npy file", title,
                      format_bytes((long long)bytes).text, format_bytes(MAX_ARRAY_BYTES).text);
    return npy_read_header(member, title, header) &&
           (header->data_bytes < bytes || REFUSE("%s is cut short: %s needs %zu bytes", title,
                                                 npy_format(header).text, header->data_bytes));
}

FILE *archive_open_array(const char *path, uint32_t index, const char *title, npy_header *header)
{
    const archive_codec *module = archive_module(true);
    codec_error why;
    uint64_t bytes = 0;
    FILE *member = module ? module->open(path, index, &bytes, &why) : NULL;
    if (module && !member)
        print_error("cannot read %s: %s", title, why.text);
    if (!member || read_header(member, bytes, title, header))
        return member;
    fclose(member);
    return NULL;
}

bool archive_check_end(FILE *member, const char *title)
{
    return (getc(member) == EOF && !ferror(member)) || REFUSE("%s is damaged", title);
}
