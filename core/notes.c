#include "core/notes.h"

#include <stdio.h>

#include "core/runtime.h"
#include "core/text.h"

TENON_PRINTF(2, 0) void host_note(tenon_call *public, const char *format, va_list args)
{
    call *c = call_of(public);
    notes *all = c->notes;
    char text[1024];
    char source[160];
    vsnprintf(text, sizeof text, format, args);
    make_printable(text);
    if (c->each_line)
        c->each_line(c->each_line_self, text);
    if (!all || all->count == MOST_NOTES)
        return;
    snprintf(source, sizeof source, "%s%s%s", call_plugin(c) ? call_plugin(c)->info.name : "core",
             c->pass_name ? "." : "", c->pass_name ? c->pass_name : "");
    for (uint32_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].text, text) == 0 && strcmp(all->items[i].source, source) == 0)
            return;

    call absorbed;
    call_begin(&absorbed, NULL, public->phase, NULL);
    tenon_note_info note = {sizeof note, public->phase, pool_text(&absorbed, &all->memory, source),
                            pool_text(&absorbed, &all->memory, text)};
    if (note.source && note.text)
        POOL_APPEND(&absorbed, &all->memory, all->items, all->count, note);
}
