/* Entries and folders that are damaged, foreign, full, or in use by others. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cache/scene.h"

static void start_warm(scene *s)
{
    scene_init(s, onnx_wide());
    CHECK(scene_run(s, NULL) == ADDED);
}

static off_t size_of(const char *path)
{
    struct stat file;
    REQUIRE(stat(path, &file) == 0);
    return file.st_size;
}

static void harm_each_entry(void (*harm)(const char *path), const char *warning)
{
    scene s;
    start_warm(&s);
    glob_t entries = scene_files(&s, ENTRIES);
    CHECK(entries.gl_pathc >= 3);
    for (size_t i = 0; i < entries.gl_pathc; i++) {
        usleep(11000); /* a tick, so that the harm has a time of its own */
        harm(entries.gl_pathv[i]);
        scene_run(&s, NULL);
        CHECK(scene_warned(&s, warning));
        CHECK(scene_run(&s, NULL) == FOUND && s.rig.heard_count == 0);
    }
    globfree(&entries);
}

static void flip_middle(const char *path)
{
    flip_byte(path, (size_t)size_of(path) / 2);
}

static void cut_short(const char *path)
{
    REQUIRE(chmod(path, 0600) == 0 && truncate(path, size_of(path) / 2) == 0);
}

static void open_to_all(const char *path)
{
    REQUIRE(chmod(path, 0666) == 0);
}

static void give_away(const char *path)
{
    REQUIRE(chown(path, 1, 1) == 0);
}

static void replace_with_fifo(const char *path)
{
    REQUIRE(unlink(path) == 0 && mkfifo(path, 0600) == 0);
}

TEST(a_damaged_entry_is_made_again)
{
    harm_each_entry(flip_middle, "it is damaged");
    harm_each_entry(cut_short, "it is damaged");
    harm_each_entry(replace_with_fifo, "it is damaged");
}

TEST(a_foreign_entry_is_made_again)
{
    harm_each_entry(open_to_all, "another user");
    if (geteuid() == 0 && chown(write_temporary("owned", "", 0), 1, 1) == 0)
        harm_each_entry(give_away, "another user");
    else
        printf("skipped in part: only root can give a file away ... ");
}

TEST(an_entry_under_another_name_is_not_taken)
{
    scene s;
    start_warm(&s);
    glob_t entries = scene_files(&s, ENTRIES);
    const char *spare = write_temporary("spare", "", 0);
    REQUIRE(rename(entries.gl_pathv[0], spare) == 0);
    for (size_t i = 0; i < entries.gl_pathc; i++)
        REQUIRE(rename(i + 1 < entries.gl_pathc ? entries.gl_pathv[i + 1] : spare, entries.gl_pathv[i]) == 0);
    globfree(&entries);
    CHECK(scene_run(&s, NULL) == ADDED && scene_warned(&s, "it is damaged"));
}

/* Stands in for a disk that loses data unnoticed: the stamp is made to fit the damaged file. It starts with
 * the device, the inode, the size, and the times of modification and change, and ends with the boot's id. */
static void rot_large_entries(const scene *s, bool reboots)
{
    glob_t stamps = scene_files(s, "*.ok");
    CHECK(stamps.gl_pathc == 2);
    for (size_t i = 0; i < stamps.gl_pathc; i++) {
        int fd = open(stamps.gl_pathv[i], O_WRONLY | O_CLOEXEC);
        *strrchr(stamps.gl_pathv[i], '.') = '\0';
        flip_middle(stamps.gl_pathv[i]);
        struct stat file;
        REQUIRE(fd >= 0 && stat(stamps.gl_pathv[i], &file) == 0);
        const uint64_t rest[] = {(uint64_t)file.st_ctim.tv_sec, (uint64_t)file.st_ctim.tv_nsec, 0};
        REQUIRE(pwrite(fd, rest, (2 + reboots) * sizeof *rest, 5 * sizeof *rest) > 0 && close(fd) == 0);
    }
    globfree(&stamps);
}

TEST(silent_damage_is_found_after_a_boot_or_on_request)
{
    scene s;
    start_warm(&s);
    rot_large_entries(&s, true);
    CHECK(scene_run(&s, NULL) == ADDED && scene_warned(&s, "it is damaged"));
    rot_large_entries(&s, false);
    CHECK(scene_run(&s, RIG_SET("cache.verify=always")) == ADDED && scene_warned(&s, "it is damaged"));
    CHECK(scene_run(&s, RIG_SET("cache.verify=changed")) == FOUND && s.rig.heard_count == 0);
}

TEST(a_folder_that_cannot_be_used_costs_one_warning)
{
    scene s;
    start_warm(&s);
    REQUIRE(chmod(s.folder, 0777) == 0);
    CHECK(scene_run(&s, NULL) == NOT_CACHED && scene_warned(&s, "another user") && s.rig.heard_count == 1);

    REQUIRE(chmod(s.folder, 0500) == 0);
    CHECK(scene_run(&s, NULL) == FOUND && s.rig.heard_count == 0);
    if (geteuid() == 0)
        printf("skipped in part: root can write to any folder ... ");
    else
        CHECK(scene_run(&s, RIG_SET("runtime.exact=true")) == NOT_CACHED &&
              scene_warned(&s, "cannot write") && s.rig.heard_count == 1);
    REQUIRE(chmod(s.folder, 0700) == 0);

    snprintf(s.folder, sizeof s.folder, "%s/cache", write_temporary("plain-file", "", 0));
    CHECK(scene_run(&s, NULL) == NOT_CACHED && scene_warned(&s, "cannot use") && s.rig.heard_count == 1);
}

static bool has_temporaries(const scene *s)
{
    glob_t found = scene_files(s, "*.????????????????");
    bool has_some = found.gl_pathc;
    globfree(&found);
    return has_some;
}

static bool exits_well(pid_t child)
{
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && !WEXITSTATUS(status);
}

TEST(a_limit_on_file_size_is_only_a_warning)
{
    const rlim_t limits[] = {0, 100 << 10};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        scene s;
        scene_init(&s, onnx_wide());
        fflush(NULL);
        pid_t child = fork();
        if (!child)
            _exit(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limits[i], limits[i]}) != 0 ||
                  scene_start(&s, NULL) != NOT_CACHED || !scene_warned(&s, "ulimit -f"));
        CHECK(exits_well(child) && !has_temporaries(&s));
    }
}

TEST(the_least_recently_used_entries_make_room)
{
    enum { LIMIT = 1600 << 10 }; /* for two sets of settings, but not three */
    const char *const limited = "cache.max_size=1600KiB";
    scene s;
    start_warm(&s);
    char bystander[2 * PATH_MAX], abandoned[2 * PATH_MAX];
    snprintf(bystander, sizeof bystander, "%s/%064d", s.folder, 1);
    snprintf(abandoned, sizeof abandoned, "%s/tenon-%064d.%016d", s.folder, 1, 2);
    REQUIRE(link(write_temporary("bystander", "1", 1), bystander) == 0);
    REQUIRE(link(write_temporary("abandoned", "1", 1), abandoned) == 0);

    CHECK(scene_run(&s, RIG_SET(limited, "runtime.plans=1")) == ADDED);
    usleep(11000);
    CHECK(scene_run(&s, RIG_SET(limited)) == FOUND);
    usleep(11000);
    CHECK(scene_run(&s, RIG_SET(limited, "runtime.plans=2")) == ADDED);
    CHECK(scene_bytes(&s) <= LIMIT && access(bystander, F_OK) == 0 && !has_temporaries(&s));
    CHECK(scene_run(&s, RIG_SET(limited)) == FOUND);
    CHECK(scene_run(&s, RIG_SET(limited, "runtime.plans=1")) == ADDED);
    CHECK(scene_run(&s, RIG_SET("cache.max_size=400KiB", "runtime.plans=3")) == NOT_CACHED);
    CHECK(scene_warned(&s, "cache.max_size"));
}

TEST(a_loaded_model_outlives_its_entries_and_its_file)
{
    scene s, other;
    start_warm(&s);
    CHECK(scene_start(&s, NULL) == FOUND);
    outputs expected = copy_outputs(s.session);
    glob_t files = scene_files(&s, "*");
    for (size_t i = 0; i < files.gl_pathc; i++)
        REQUIRE(unlink(files.gl_pathv[i]) == 0);
    globfree(&files);
    scene_init(&other, s.options.path);
    memcpy(other.folder, s.folder, sizeof s.folder);
    CHECK(scene_run(&other, NULL) == ADDED);
    write_temporary("wide.bin", "", 0);
    REQUIRE_OK(tenon_session_run(s.session, &s.rig.why), s.rig.why);
    CHECK(outputs_equal(s.session, &expected));
    free(expected.data);
    scene_stop(&s);
}

TEST(several_processes_fill_it_at_once)
{
    enum { PROCESSES = 4 };
    scene s;
    start_warm(&s);
    scene_start(&s, NULL);
    outputs expected = copy_outputs(s.session);
    scene_stop(&s);
    for (int round = 0; round < 3; round++) {
        scene_init(&s, s.options.path);
        pid_t children[PROCESSES];
        fflush(NULL);
        for (int i = 0; i < PROCESSES; i++)
            if (!(children[i] = fork()))
                _exit(scene_start(&s, NULL) == NOT_CACHED || s.rig.heard_count ||
                      !outputs_equal(s.session, &expected));
        for (int i = 0; i < PROCESSES; i++)
            CHECK(exits_well(children[i]));
        CHECK(scene_run(&s, NULL) == FOUND && s.rig.heard_count == 0 && !has_temporaries(&s));
    }
    free(expected.data);
}
