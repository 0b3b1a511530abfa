#include "tests/cache/scene.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void scene_init(scene *s, const char *model_path)
{
    static unsigned count;
    *s = (scene){.plugins = "cache tflite onnx optimise cpu",
                 .options = {.size = sizeof s->options, .path = model_path}};
    char real[PATH_MAX];
    REQUIRE(realpath(write_temporary("caches", "", 0), real));
    REQUIRE(snprintf(s->folder, sizeof s->folder, "%s-%u/of/models", real, count++) < PATH_MAX);
}

bool scene_has_note(const scene *s, const char *text)
{
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(s->session, i)); i++)
        if (strstr(note->text, text))
            return true;
    return false;
}

static origin start_in(scene *s, const char *folder, const char *const *settings)
{
    char setting[PATH_MAX + 32];
    snprintf(setting, sizeof setting, "runtime.cache=%s", folder);
    const char *all[MAX_SETTINGS + 2] = {setting};
    for (size_t i = 0; settings && settings[i]; i++)
        all[1 + i] = settings[i];
    rig *r = &s->rig;
    rig_open(r, (rig_options){.plugins = s->plugins, .overrides = all});
    tenon_model *model;
    REQUIRE_OK(tenon_model_load(r->runtime, &s->options, &model, &r->why), r->why);
    REQUIRE_OK(tenon_session_create(model, NULL, &s->session, &r->why), r->why);
    tenon_model_release(model, NULL);
    for (int i = 0; i < 2; i++) { /* the second shows the state */
        fill_inputs(s->session);
        REQUIRE_OK(tenon_session_run(s->session, &r->why), r->why);
    }
    return scene_has_note(s, "found in the cache")   ? FOUND
           : scene_has_note(s, "added to the cache") ? ADDED
                                                     : NOT_CACHED;
}

origin scene_start(scene *s, const char *const *settings)
{
    return start_in(s, s->folder, settings);
}

void scene_stop(scene *s)
{
    REQUIRE_OK(tenon_session_release(s->session, &s->rig.why), s->rig.why);
    rig_close(&s->rig);
}

origin scene_run(scene *s, const char *const *settings)
{
    CHECK(start_in(s, "", settings) == NOT_CACHED);
    outputs expected = copy_outputs(s->session);
    scene_stop(s);
    origin result = scene_start(s, settings);
    CHECK(outputs_equal(s->session, &expected));
    free(expected.data);
    scene_stop(s);
    return result;
}

bool scene_warned(const scene *s, const char *text)
{
    bool has_text = false;
    for (uint32_t i = 0; i < s->rig.heard_count && i < RIG_MAX_RECORDS; i++) {
        if (s->rig.heard[i].severity != TENON_SEVERITY_WARNING)
            return false;
        has_text = has_text || strstr(s->rig.heard[i].message, text);
    }
    return has_text;
}

glob_t scene_files(const scene *s, const char *pattern)
{
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof whole, "%s/%s", s->folder, pattern);
    glob_t found = {0};
    int status = glob(whole, 0, NULL, &found);
    REQUIRE(status == 0 || status == GLOB_NOMATCH);
    return found;
}

uint64_t scene_bytes(const scene *s)
{
    glob_t files = scene_files(s, "*");
    uint64_t bytes = 0;
    struct stat file;
    for (size_t i = 0; i < files.gl_pathc; i++)
        bytes += stat(files.gl_pathv[i], &file) == 0 ? (uint64_t)file.st_size : 0;
    globfree(&files);
    return bytes;
}

unsigned scene_mappings(const scene *s)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps);
    unsigned count = 0;
    for (char line[2 * PATH_MAX]; fgets(line, sizeof line, maps);)
        count += strstr(line, s->folder) != NULL;
    fclose(maps);
    return count;
}

void flip_byte(const char *path, size_t offset)
{
    struct stat file;
    REQUIRE(stat(path, &file) == 0 && chmod(path, 0600) == 0);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    unsigned char byte = 0;
    REQUIRE(fd >= 0 && pread(fd, &byte, 1, (off_t)offset) == 1);
    byte ^= 0x10;
    REQUIRE(pwrite(fd, &byte, 1, (off_t)offset) == 1 && fchmod(fd, file.st_mode) == 0);
    REQUIRE(futimens(fd, (const struct timespec[]){file.st_atim, file.st_mtim}) == 0 && close(fd) == 0);
}
