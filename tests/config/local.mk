check_PROGRAMS += tests/config/settings
tests_config_settings_SOURCES = tests/config/settings.c tests/config/processors.c tests/support/suite.c $(config_sources)
tests_config_settings_CPPFLAGS = $(TEST_CPPFLAGS) $(CONFIG_READERS_CFLAGS)
tests_config_settings_LDADD = core/libhost.la $(CUNIT_LIBS) $(CONFIG_READERS_LIBS)
