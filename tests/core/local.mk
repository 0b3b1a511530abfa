if BUILD_CPU
check_PROGRAMS += tests/core/core
tests_core_core_SOURCES = tests/core/toy.c tests/core/toy.h tests/core/heap.c tests/core/heap.h \
	tests/core/host/teardown.c tests/core/graph/graphs.c tests/core/graph/scaling.c \
	tests/core/runtime/demand.c \
	tests/core/runtime/fork.c tests/core/runtime/loading.c tests/core/model/budget.c tests/core/model/sources.c \
	tests/core/model/folding.c tests/core/model/port_settings.c \
	tests/core/compile/placement.c tests/core/exec/running.c tests/core/building.c tests/core/building.h \
	tests/core/exec/caches.c tests/core/exec/control.c tests/core/exec/overwrite.c \
	tests/core/exec/reshaping.c tests/core/exec/state.c
tests_core_core_CPPFLAGS = $(TEST_CPPFLAGS)
tests_core_core_LDADD = $(TEST_LDADD)

check_LTLIBRARIES += tests/core/no_entry.la tests/core/no_dependency.la tests/core/future.la \
	tests/core/incomplete.la
tests_core_no_entry_la_SOURCES = tests/core/odd_plugin.c
tests_core_no_entry_la_CPPFLAGS = $(AM_CPPFLAGS) -DENTRY=some_other_function
tests_core_no_entry_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_core_no_dependency_la_SOURCES = tests/core/odd_plugin.c
tests_core_no_dependency_la_CPPFLAGS = $(AM_CPPFLAGS) -DNEEDS_MISSING_SYMBOL
tests_core_no_dependency_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_core_future_la_SOURCES = tests/core/odd_plugin.c
tests_core_future_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=99
tests_core_future_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
tests_core_incomplete_la_SOURCES = tests/core/odd_plugin.c
tests_core_incomplete_la_CPPFLAGS = $(AM_CPPFLAGS)
tests_core_incomplete_la_LDFLAGS = $(TEST_PLUGIN_LDFLAGS)
endif
