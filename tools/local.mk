bin_PROGRAMS += tools/tenon
tools_tenon_SOURCES = \
	tools/cli/arguments.c tools/cli/command.h tools/cli/describe.c tools/cli/describe.h \
	tools/cli/inputs.c tools/cli/inputs.h tools/cli/job.c tools/cli/job.h tools/cli/main.c \
	tools/cli/batch.c tools/cli/batch.h tools/cli/progress.c tools/cli/progress.h tools/cli/source.c \
	tools/cli/source.h \
	tools/commands/bench.c tools/commands/compare.c tools/commands/compare.h \
	tools/commands/config_check.c tools/commands/dot.c tools/commands/dot.h tools/commands/inspect.c \
	tools/commands/latency.c tools/commands/latency.h tools/commands/outline.c tools/commands/outline.h \
	tools/commands/operators.c tools/commands/operators.h tools/commands/plugins.c \
	tools/commands/replay.c tools/commands/replay.h tools/commands/replay_settings.c \
	tools/commands/run.c tools/commands/tune.c tools/commands/verify.c \
	tools/io/bundle.c tools/io/bundle.h tools/io/files.c tools/io/files.h tools/io/module.c tools/io/module.h \
	tools/io/npy.c tools/io/npy.h tools/io/output.c tools/io/output.h tools/io/picture.c tools/io/picture.h \
	tools/io/archive.c tools/io/archive.h tools/io/numbers.c tools/io/numbers.h tools/io/sound.c \
	tools/io/sound.h tools/io/values.h \
	tools/results/boxes.c tools/results/boxes.h tools/results/canvas.c tools/results/canvas.h \
	tools/results/draw.c tools/results/draw.h tools/results/labels.c tools/results/labels.h \
	tools/results/mask.c tools/results/mask.h tools/results/save.c tools/results/save.h \
	tools/results/stream.c tools/results/stream.h
tools_tenon_CPPFLAGS = $(AM_CPPFLAGS) $(TOOL_CFLAGS) -DMODULE_DIRECTORY='"$(moduledir)"'
tools_tenon_LDADD = libtenon.la $(JANSSON_LIBS) -lm
EXTRA_tools_tenon_DEPENDENCIES = $(module_LTLIBRARIES)

# The command's private modules. They are no plugins, so they have a folder of their own.
moduledir = $(plugindir)/command
module_LTLIBRARIES = tools/tenon-pictures.la tools/tenon-hash.la

tools_tenon_pictures_la_SOURCES = tools/codecs/codecs.h tools/codecs/font.c tools/codecs/font.h \
	tools/codecs/orientation.c tools/codecs/orientation.h tools/codecs/pictures.c tools/codecs/stb_resize.h
tools_tenon_pictures_la_CPPFLAGS = $(AM_CPPFLAGS) $(TOOL_CFLAGS) $(LIBEXIF_CFLAGS)
tools_tenon_pictures_la_LDFLAGS = $(PLUGIN_LDFLAGS)
tools_tenon_pictures_la_LIBADD = $(TOOL_LIBS) $(LIBEXIF_LIBS) -lm

tools_tenon_hash_la_SOURCES = tools/codecs/hash.c
tools_tenon_hash_la_CPPFLAGS = $(AM_CPPFLAGS) $(TOOL_CFLAGS)
tools_tenon_hash_la_LDFLAGS = $(PLUGIN_LDFLAGS)
tools_tenon_hash_la_LIBADD = $(TOOL_LIBS)

if HAVE_SNDFILE
module_LTLIBRARIES += tools/tenon-sounds.la
tools_tenon_sounds_la_SOURCES = tools/codecs/sounds.c
tools_tenon_sounds_la_CPPFLAGS = $(AM_CPPFLAGS) $(SNDFILE_CFLAGS) $(SAMPLERATE_CFLAGS)
tools_tenon_sounds_la_LDFLAGS = $(PLUGIN_LDFLAGS)
tools_tenon_sounds_la_LIBADD = $(SNDFILE_LIBS) $(SAMPLERATE_LIBS)
endif

if HAVE_LIBZIP
module_LTLIBRARIES += tools/tenon-archives.la
tools_tenon_archives_la_SOURCES = tools/codecs/archives.c
tools_tenon_archives_la_CPPFLAGS = $(AM_CPPFLAGS) $(LIBZIP_CFLAGS)
tools_tenon_archives_la_LDFLAGS = $(PLUGIN_LDFLAGS)
tools_tenon_archives_la_LIBADD = $(LIBZIP_LIBS)
endif

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = tools/completion/tenon

include tools/conform/local.mk
include tests/tools/local.mk
