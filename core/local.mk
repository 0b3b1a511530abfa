lib_LTLIBRARIES += libtenon.la
libtenon_la_SOURCES = $(config_sources) \
	core/allocator.c core/allocator.h core/binding.c core/buffer.c core/buffer.h core/call.c \
	core/call.h core/compile.c core/configure.c core/constant.c core/edit.c core/edit.h core/effort.c core/extents.c core/fold.c core/fork.c core/fork.h core/trial.c \
	core/graph.c core/graph.h core/hooks.c core/hooks.h core/host.c core/impostor.c core/infer.c core/layout.c core/ledger.c \
	core/list.h core/loader.c core/model.c core/model.h core/notes.c core/notes.h core/partition.c \
	core/passes.c core/plan.c core/plan.h core/planner.c core/pool.c core/pool.h core/recovery.c core/rules.c \
	core/rules.h core/rules_layers.c core/rules_moves.c core/rules_types.c core/run.c core/runtime.c \
	core/runtime.h core/session.c core/session.h core/signature.c core/signature.h core/source.c \
	core/snapshot.c core/snapshot.h core/names.c core/text.c core/text.h core/validate.c core/weights.c
libtenon_la_CPPFLAGS = $(AM_CPPFLAGS) $(CONFIG_READERS_CFLAGS) \
	-DDEFAULTS_FILE='"$(pkgdatadir)/default.ini"' -DSYSTEM_DIRECTORY='"$(sysconfdir)/tenon"' \
	-DPLUGIN_DIRECTORY='"$(plugindir)"'
libtenon_la_LDFLAGS = -version-info $(LIBTENON_VERSION) -Wl,--version-script=$(srcdir)/core/libtenon.map \
	-Wl,-z,now
libtenon_la_LIBADD = $(CONFIG_READERS_LIBS) -lm
EXTRA_libtenon_la_DEPENDENCIES = core/libtenon.map
EXTRA_DIST += core/libtenon.map

# These hold the paths above, which change when the tree is configured for another prefix.
objects_with_paths = core/libtenon_la-configure.lo core/libtenon_la-loader.lo
$(objects_with_paths): Makefile

# What a run passes through, and the planner's search, keep the user's flags.
objects_for_speed = $(patsubst %,core/libtenon_la-%.lo,run call binding ledger planner)
objects_for_size = $(filter-out $(objects_for_speed),$(libtenon_la_OBJECTS))
$(objects_for_size): CFLAGS += $(FOR_SIZE)

pkgconfig_DATA = core/tenon.pc abi/tenon-plugin.pc
