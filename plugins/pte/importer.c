/* Failures, limits, and the names that messages use. */
#include <stdio.h>

#include "pte.h"

enum { MOST_WORK = 1 << 22 };

void fail(importer *im, tenon_status status, const char *format, ...)
{
    if (im->status != TENON_OK)
        return;
    char reason[768] = "the file is damaged or cut short: an offset leads outside it";
    if (im->file.buffer.corrupt || im->payload.corrupt) {
        status = TENON_ERROR_MODEL; /* any other complaint follows from this one */
    } else {
        va_list args;
        va_start(args, format);
        vsnprintf(reason, sizeof reason, format, args);
        va_end(args);
    }
    im->status = status;
    tenon_record(im->call, status, NULL, "%s", reason);
}

bool healthy(importer *im)
{
    if (im->file.buffer.corrupt || im->payload.corrupt)
        malformed(im, "damaged");
    return im->status == TENON_OK;
}

void expect(importer *im, bool succeeded)
{
    if (!succeeded && im->status == TENON_OK)
        im->status = TENON_ERROR_MODEL; /* the cause that the core recorded decides what the caller sees */
}

bool spend(importer *im, uint64_t items)
{
    im->work += items;
    if (im->work > MOST_WORK)
        fail(im, TENON_ERROR_LIMIT, "the program has more than %d values, operands and nodes", MOST_WORK);
    return healthy(im);
}

void *temporary(importer *im, size_t count, size_t size)
{
    void *memory = healthy(im) ? im->call->host->alloc_temporary(im->call, count ? count : 1, size) : NULL;
    if (!memory && im->status == TENON_OK)
        im->status = TENON_ERROR_MEMORY;
    return memory;
}

name name_of(fb_vector string)
{
    name result = {""};
    memcpy(result.text, tenon_fb_bytes(string),
           string.count < sizeof result.text ? string.count : sizeof result.text - 1);
    return result;
}

void locate(importer *im, const char *source_op, int32_t instruction, int64_t node)
{
    snprintf(im->source_op.text, sizeof im->source_op.text, "%s", source_op);
    if (node < 0)
        snprintf(im->node_name.text, sizeof im->node_name.text, "instruction %d", instruction);
    else
        snprintf(im->node_name.text, sizeof im->node_name.text, "instruction %d, node %lld", instruction,
                 (long long)node);
    im->at = (tenon_cursor){im->call, NULL, im->node_name.text, im->source_op.text, instruction};
    im->call->host->locate(im->call, instruction, im->at.source_op, im->at.name);
}
