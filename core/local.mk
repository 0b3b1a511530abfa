# The two lowest layers, which the isolation helper links too.
noinst_LTLIBRARIES += core/libhost.la
core_libhost_la_SOURCES = \
	core/base/arena.c core/base/arena.h core/base/call.c core/base/call.h core/base/list.h core/base/notes.c \
	core/base/notes.h core/base/pages.c core/base/pages.h \
	core/base/text.c core/base/text.h core/host/allocator.c core/host/allocator.h \
	core/host/frame.c core/host/frame.h core/host/hooks.c core/host/hooks.h core/host/ledger.c \
	core/host/ledger.h core/host/planner.c core/host/planner.h core/host/plugin.c core/host/plugin.h \
	core/host/session_blocks.c core/host/session_blocks.h core/host/store.c core/host/store.h \
	core/host/table.h core/host/weights.c core/host/weights.h

lib_LTLIBRARIES += libtenon.la
libtenon_la_SOURCES = $(config_sources) \
	core/compile/feedback.c core/compile/key.h core/compile/layout.c core/compile/lower.c \
	core/compile/model.c core/compile/model.h core/compile/partition.c core/compile/placement.c \
	core/compile/plan.c core/compile/plan.h core/compile/plan_cache.c core/compile/segment.c \
	core/compile/shape_program.c core/compile/shape_program.h core/compile/trial.c \
	core/compile/value_layout.c core/exec/execute.c \
	core/exec/host_table.c core/exec/inspect.c core/exec/instance.c core/exec/overwrite.c \
	core/exec/ports.c core/exec/recovery.c \
	core/exec/reshape.c core/exec/run.c core/exec/scratch.c core/exec/session.c core/exec/session.h \
	core/exec/shaped_graph.c core/exec/shaped_graph.h core/exec/state.c core/exec/value.c core/exec/value.h \
	core/graph/constant.c core/graph/constant.h core/graph/copy.c core/graph/copy.h core/graph/edit.c \
	core/graph/edit.h core/graph/graph.c core/graph/graph.h core/graph/merge.c core/graph/names.c \
	core/graph/ports.c core/graph/schema.c core/graph/schema.h core/graph/validate.c core/graph/validate.h \
	core/model/archive.c core/model/archive.h core/model/caches.c core/model/kept.c \
	core/model/control.c core/model/custom.c core/model/editor.c core/model/editor.h core/model/extents.c \
	core/model/fold.c core/model/fold.h core/model/infer.c core/model/infer.h core/model/network.c \
	core/model/network.h core/model/passes.c core/model/port_settings.c \
	core/model/scopes.c core/model/snapshot.c core/model/snapshot.h \
	core/model/sniff.c core/model/source.c core/model/source.h core/model/split.c core/runtime/buffer.c \
	core/runtime/buffer.h core/runtime/configure.c core/runtime/demand.c \
	core/runtime/fork.c core/runtime/loader.c \
	core/runtime/runtime.c core/runtime/runtime.h core/shape/layers.c core/shape/moves.c core/shape/rule.h \
	core/shape/rules.c core/shape/rules.h core/shape/parameters.c core/shape/searches.c core/shape/types.c
libtenon_la_CPPFLAGS = $(AM_CPPFLAGS) $(CONFIG_READERS_CFLAGS) \
	-DDEFAULTS_FILE='"$(pkgdatadir)/default.ini"' -DSYSTEM_DIRECTORY='"$(sysconfdir)/tenon"' \
	-DPLUGIN_DIRECTORY='"$(plugindir)"'
libtenon_la_LDFLAGS = -version-info $(LIBTENON_VERSION) -Wl,--version-script=$(srcdir)/core/libtenon.map \
	-Wl,-z,now $(FOR_SIZE) $(AS_A_WHOLE)
libtenon_la_LIBADD = core/libhost.la $(CONFIG_READERS_LIBS) -lm
EXTRA_libtenon_la_DEPENDENCIES = core/libtenon.map
EXTRA_DIST += core/libtenon.map

# These hold the paths above, which change when the tree is configured for another prefix.
objects_with_paths = core/runtime/libtenon_la-configure.lo core/runtime/libtenon_la-loader.lo
$(objects_with_paths): Makefile

# The core has a budget for its size, and spends little of a run's time.
$(libtenon_la_OBJECTS) $(core_libhost_la_OBJECTS): CFLAGS += $(FOR_SIZE)
$(libtenon_la_OBJECTS): CFLAGS += $(filter -flto,$(AS_A_WHOLE))

pkgconfig_DATA = core/tenon.pc abi/tenon-plugin.pc
