/* The isolated plugin's life: loading and opening it in a helper, again after a loss, and closing it. */
#include "remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "image.h"

tenon_status remote_ask_with_image(remote *r, tenon_call *call, exchange *x, int image)
{
    x->fd = &image;
    tenon_status status = remote_ask(r, call, x);
    x->fd = NULL;
    close(image);
    return status;
}

static tenon_status bad_description(tenon_call *call)
{
    return tenon_fail(call, TENON_ERROR_PLUGIN, NULL, "the helper process described the plugin wrongly");
}

static const char *next_text(const char **cursor)
{
    const char *text = *cursor;
    *cursor += strlen(text) + 1;
    return *text ? text : NULL;
}

static int64_t next_number(const char **cursor)
{
    const char *text = next_text(cursor);
    return text ? strtoll(text, NULL, 10) : 0;
}

/* The core checks the result as it does any descriptor. */
static tenon_status read_description(remote *r, tenon_call *call)
{
    size_t texts = 0;
    for (size_t i = 0; i < r->description_bytes; i++)
        texts += !r->description[i];
    if (texts < 3 || (texts - 3) % DESCRIBED_FIELDS)
        return bad_description(call);
    uint32_t count = (uint32_t)(texts - 3) / DESCRIBED_FIELDS;
    if (!(r->options = call->host->alloc(call, count, sizeof *r->options)))
        return TENON_ERROR_MEMORY;
    const char *cursor = r->description;
    r->descriptor.name = next_text(&cursor);
    r->descriptor.version = next_text(&cursor);
    r->descriptor.summary = next_text(&cursor);
    r->descriptor.options = r->options;
    r->descriptor.option_count = count;
    for (tenon_option *option = r->options; option < r->options + count; option++) {
        option->size = sizeof *option;
        option->type = (tenon_option_type)next_number(&cursor);
        option->least = next_number(&cursor);
        option->most = next_number(&cursor);
        option->name = next_text(&cursor);
        option->default_value = next_text(&cursor);
        option->help = next_text(&cursor);
        option->choices = next_text(&cursor);
    }
    return TENON_OK;
}

static tenon_status fetch_description(remote *r, tenon_call *call, uint64_t bytes)
{
    if (bytes > MAX_DESCRIPTION_BYTES)
        return bad_description(call);
    bool is_first = !r->description;
    piece text = {(is_first ? call->host->alloc : call->host->alloc_temporary)(call, 1, (size_t)bytes),
                  (size_t)bytes};
    if (!text.data)
        return TENON_ERROR_MEMORY;
    if (is_first) {
        r->description = text.data;
        r->description_bytes = text.bytes;
    }
    TENON_TRY(remote_ask(r, call, &(exchange){.kind = ASK_DESCRIBE, .results = &text, .result_count = 1}));
    if (is_first)
        return read_description(r, call);
    if (text.bytes != r->description_bytes || memcmp(text.data, r->description, text.bytes) != 0)
        return tenon_fail(call, TENON_ERROR_PLUGIN, NULL,
                          "%s has been replaced by another version; create the runtime again", r->library);
    return TENON_OK;
}

tenon_status remote_load(remote *r, tenon_call *call)
{
    TENON_TRY(process_start(call, &r->process, r->settings->helper, r->library));
    TENON_TRY(remote_ask(r, call, &(exchange){.kind = ASK_GREET, .fd = &r->control.fd}));
    int image;
    exchange load = {.kind = ASK_LOAD};
    TENON_TRY(image_of_isolation(call, &r->isolation, &image));
    TENON_TRY(remote_ask_with_image(r, call, &load, image));
    if (!r->description)
        r->descriptor.abi_version = (uint32_t)load.values[1];
    return fetch_description(r, call, load.values[0]);
}

tenon_status remote_open(remote *r, tenon_call *call, const tenon_setup *setup)
{
    int image;
    offer offered;
    exchange open = {.kind = ASK_OPEN, .results = &(piece){&offered, sizeof offered}, .result_count = 1};
    TENON_TRY(image_of_setup(call, setup, r->descriptor.option_count, &image));
    TENON_TRY(remote_ask_with_image(r, call, &open, image));
    if (!r->setup) {
        r->offer = offered;
        r->setup = setup;
    }
    r->generation = ++r->last_generation;
    return TENON_OK;
}

static void notice_idle_death(remote *r, tenon_call *call)
{
    if (!r->generation || !process_has_ended(&r->process))
        return;
    char outcome[MAX_OUTCOME_BYTES], cause[MAX_CAUSE_BYTES];
    process_stop(&r->process, 0, outcome);
    snprintf(cause, sizeof cause, "the helper process %s between calls", outcome);
    remote_count_loss(r, cause);
    tenon_report(call, TENON_SEVERITY_ERROR, TENON_ERROR_PLUGIN, NULL, "%s", cause);
}

tenon_status fail_as_retired(tenon_call *call, const char *subject, uint32_t losses, const char *last_loss)
{
    return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                      "%s has retired after %u failure%s in a row; the last: %s", subject, losses,
                      losses == 1 ? "" : "s", last_loss);
}

tenon_status remote_revive(remote *r, tenon_call *call)
{
    notice_idle_death(r, call);
    if (r->generation)
        return TENON_OK;
    if (has_retired(r))
        return fail_as_retired(call, "the backend", r->losses, r->last_loss);
    uint32_t losses = r->losses;
    tenon_status status = remote_load(r, call);
    if (status == TENON_OK)
        status = remote_open(r, call, r->setup);
    if (status != TENON_OK && r->losses == losses)
        remote_count_loss(r, "the plugin did not open again");
    return status;
}

tenon_status remote_close(remote *r, tenon_call *call)
{
    notice_idle_death(r, call);
    if (!r->generation)
        return TENON_OK;
    tenon_status status = remote_ask(r, call, &(exchange){.kind = ASK_CLOSE});
    r->generation = 0;
    /* The library's destructors run now. */
    char outcome[MAX_OUTCOME_BYTES];
    uint64_t started = monotonic_ns();
    if (!r->process.id || process_stop(&r->process, remote_timeout_ns(r), outcome) || status != TENON_OK)
        return status;
    status = monotonic_ns() - started >= remote_timeout_ns(r) ? TENON_ERROR_TIMEOUT : TENON_ERROR_PLUGIN;
    return tenon_fail(call, status, NULL, "the helper process %s while unloading the library", outcome);
}
