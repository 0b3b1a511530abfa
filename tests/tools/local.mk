if BUILD_CPU
check_LTLIBRARIES += tests/tools/fixture.la tests/tools/libshell.la
tests_tools_fixture_la_SOURCES = tests/tools/fixture.c
tests_tools_fixture_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_tools_fixture_la_LIBADD = -lm
tests_tools_libshell_la_SOURCES = tests/tools/shell.c tests/tools/shell.h
tests_tools_libshell_la_CPPFLAGS = $(TEST_CPPFLAGS) $(TOOL_CFLAGS)

check_PROGRAMS += tests/tools/inputs tests/tools/commands
tests_tools_inputs_SOURCES = tests/tools/io/inputs.c tests/tools/io/sounds.c tests/tools/results/drawing.c
tests_tools_inputs_CPPFLAGS = $(TEST_CPPFLAGS) $(TOOL_CFLAGS) $(LIBEXIF_CFLAGS) $(SNDFILE_CFLAGS) \
	$(SAMPLERATE_CFLAGS) $(LIBZIP_CFLAGS)
tests_tools_inputs_LDADD = tests/tools/libshell.la $(TEST_LDADD) $(TOOL_LIBS) $(LIBZIP_LIBS)
tests_tools_commands_SOURCES = tests/tools/cli/commands.c tests/tools/cli/segments.c tests/tools/cli/several.c
tests_tools_commands_CPPFLAGS = $(TEST_CPPFLAGS) $(TOOL_CFLAGS)
tests_tools_commands_LDADD = tests/tools/libshell.la $(TEST_LDADD) $(TOOL_LIBS)
if BUILD_TFLITE
tests_tools_commands_CPPFLAGS += -DHAVE_TFLITE
endif
endif
