# What the shipped plugins share. It is not installed: each plugin links a copy.
noinst_LTLIBRARIES += plugins/common/libsystem.la
plugins_common_libsystem_la_SOURCES = plugins/common/arena.c plugins/common/arena.h \
	plugins/common/table.c plugins/common/table.h \
	plugins/common/clock.h plugins/common/descriptors.c plugins/common/descriptors.h \
	plugins/common/entry.h plugins/common/queries.h plugins/common/sized.h \
	plugins/common/halves.h plugins/common/transpose.h \
	plugins/common/locks.h plugins/common/mappings.c plugins/common/mappings.h

# The graph builder of the importers and the optimiser.
noinst_LTLIBRARIES += plugins/common/libbuilder.la
plugins_common_libbuilder_la_SOURCES = plugins/common/arithmetic.c plugins/common/arithmetic.h \
	plugins/common/builder.c plugins/common/builder.h plugins/common/control.c plugins/common/control.h \
	plugins/common/flatbuffers.h plugins/common/random.c plugins/common/random.h \
	plugins/common/axes.c plugins/common/axes.h plugins/common/search.c plugins/common/search.h \
	plugins/common/obstacles.c plugins/common/obstacles.h \
	plugins/common/sliding.c plugins/common/sliding.h plugins/common/volumes.c plugins/common/volumes.h \
	plugins/common/unpool.c plugins/common/unpool.h plugins/common/sampling.c plugins/common/sampling.h \
	plugins/common/resizing.c plugins/common/resizing.h \
	plugins/common/shapes.c plugins/common/shapes.h
plugins_common_libbuilder_la_LIBADD = plugins/common/libsystem.la -lm

include tests/common/local.mk
