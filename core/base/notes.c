#include "core/base/notes.h"

#include <stdio.h>

#include "core/base/text.h"

bool notes_add(const call *c, const char *text)
{
    const failure_context *context = &c->context;
    notes *all = context->notes;
    if (!all || all->count == MAX_NOTES)
        return true;
    char line[1024];
    snprintf(line, sizeof line, "%.1023s", text);
    make_printable(line);
    if (all->forward) {
        all->forward(all->forward_self, line);
        return true;
    }
    char source[160];
    snprintf(source, sizeof source, "%s%s%s", context->plugin ? context->plugin : "core",
             context->pass ? "." : "", context->pass ? context->pass : "");
    for (uint32_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].text, line) == 0 && strcmp(all->items[i].source, source) == 0)
            return false;

    call ignored;
    call_begin(&ignored, context->phase, NULL);
    tenon_note_info note = {sizeof note, context->phase, arena_text(&ignored, &all->memory, source),
                            arena_text(&ignored, &all->memory, line)};
    if (note.source && note.text)
        ARENA_APPEND(&ignored, &all->memory, all->items, all->count, note);
    return true;
}
