/* What people get in place of a model or its weights when a download goes wrong. */
#include "core/model/source.h"

enum { EXAMINED_BYTES = 1024 };

static const char html_page[] = "an HTML page; download the raw file";

typedef struct sign {
    const char *start;
    const char *name;
} sign;

static const sign texts[] = {
    {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the model"},
    {"<?xml", "XML, such as a server's error page"},
    {"<!doctype", html_page},
    {"<!--", html_page},
    {"<html", html_page},
    {"<head", html_page},
    {"<body", html_page},
    {"<meta", html_page},
    {"<title", html_page},
    {"<script", html_page},
    {"<a href", html_page},
};

/* Real weights may well start like these, or lie inside an archive. */
static const sign archives[] = {{"PK\3\4", "a ZIP archive"}, {"\37\213", "compressed with gzip"}};

static const char *identify(const void *data, size_t bytes, const sign *signs, size_t count)
{
    char start[EXAMINED_BYTES + 1] = "";
    memcpy(start, data, bytes < EXAMINED_BYTES ? bytes : EXAMINED_BYTES);
    const char *text = start + strspn(start, " \t\r\n\xef\xbb\xbf");
    for (size_t i = 0; i < count; i++)
        if (strncasecmp(text, signs[i].start, strlen(signs[i].start)) == 0)
            return signs[i].name;
    return NULL;
}

const char *sniff_non_weights(const void *data, size_t bytes)
{
    return identify(data, bytes, texts, COUNT_OF(texts));
}

const char *sniff_non_model(const void *data, size_t bytes)
{
    if (!bytes)
        return "empty";
    const char *text = sniff_non_weights(data, bytes);
    return text ? text : identify(data, bytes, archives, COUNT_OF(archives));
}
