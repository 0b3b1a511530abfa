/* A model's files are overwritten or truncated at each moment of its life. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/events/moments.h"

typedef struct saved_file {
    char path[PATH_MAX];
    size_t bytes;
    char data[1 << 20];
} saved_file;

static saved_file files[2];
static uint32_t chosen_moment;
static bool truncates;
static bool was_loaded;

/* The second is the ONNX models' external weights, once a scenario has written them. */
static void save_files(const life *l)
{
    snprintf(files[0].path, PATH_MAX, "%s", l->path);
    snprintf(files[1].path, PATH_MAX, "%.*s/weights.bin", (int)(strrchr(l->path, '/') - l->path), l->path);
    for (saved_file *file = files; file < files + 2; file++) {
        int fd = open(file->path, O_RDONLY | O_CLOEXEC);
        file->bytes = fd < 0 ? 0 : (size_t)read(fd, file->data, sizeof file->data);
        if (fd >= 0)
            close(fd);
    }
}

/* In place, as cp does it. */
static void write_files(bool is_damaged)
{
    static char noise[1 << 20];
    memset(noise, 0x3f, sizeof noise);
    for (const saved_file *file = files; file < files + 2 && file->bytes; file++) {
        size_t bytes = is_damaged && truncates ? 0 : file->bytes;
        int fd = open(file->path, O_WRONLY | O_TRUNC | O_CLOEXEC);
        CHECK(write(fd, is_damaged ? noise : file->data, bytes) == (ssize_t)bytes);
        close(fd);
    }
}

static void damage_when_due(life *l)
{
    if (l->moment != chosen_moment)
        return;
    was_loaded = l->model != NULL;
    write_files(true);
}

/* Damage stays, so the first moment after the load stands for the later ones too. */
static void damage_throughout(const stage *on)
{
    life l;
    life_begin(&l, on);
    save_files(&l);
    was_loaded = false;
    for (chosen_moment = 1; !was_loaded; chosen_moment++) {
        for (int kind = 0; kind < 2; kind++) {
            truncates = kind;
            if (life_live(&l, damage_when_due) != TENON_OK) {
                CHECK(!was_loaded && l.rig.why.status == TENON_ERROR_IO && l.rig.heard_count == 1);
                CHECK_CONTAINS(l.rig.why.message, "changed while the model was being loaded");
            }
            write_files(false);
        }
    }
    life_end(&l);
}

TEST(a_model_is_the_one_that_was_loaded_whatever_happens_to_its_files)
{
    for_each_scenario(damage_throughout);
}
