bin_PROGRAMS += tools/tenon
tools_tenon_SOURCES = tools/main.c tools/command.h tools/arguments.c tools/output.c tools/output.h \
	tools/job.c tools/job.h tools/inputs.c tools/inputs.h tools/npy.c tools/npy.h \
	tools/picture.c tools/picture.h tools/orientation.c tools/orientation.h tools/stb_resize.h \
	tools/describe.c tools/describe.h \
	tools/run.c tools/bench.c tools/inspect.c tools/dot.c tools/dot.h \
	tools/verify.c tools/compare.c tools/compare.h \
	tools/plugins.c tools/operators.c tools/operators.h tools/config_check.c \
	tools/replay.c tools/replay.h tools/replay_bundle.c tools/replay_settings.c
tools_tenon_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir) $(TOOL_CFLAGS) $(EXIF_CFLAGS)
tools_tenon_LDADD = libtenon.la $(TOOL_LIBS) $(EXIF_LIBS) -lm

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = tools/completion/tenon

include tools/conform/local.mk
include tests/tools/local.mk
