check_PROGRAMS += tests/events/events
tests_events_events_SOURCES = tests/events/files.c tests/events/fork.c tests/events/moments.c \
	tests/events/moments.h tests/events/streams.c tests/sweep/proxies.c
tests_events_events_CPPFLAGS = $(TEST_CPPFLAGS)
tests_events_events_LDADD = tests/sweep/libscenarios.la tools/conform/libproxy.la $(TEST_LDADD)
