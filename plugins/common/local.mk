# What the shipped plugins share. It is not installed: each plugin links a copy.
noinst_LTLIBRARIES += plugins/common/libsystem.la
plugins_common_libsystem_la_SOURCES = plugins/common/arena.c plugins/common/arena.h \
	plugins/common/table.c plugins/common/table.h \
	plugins/common/clock.h plugins/common/descriptors.c plugins/common/descriptors.h \
	plugins/common/options.h plugins/common/sized.h \
	plugins/common/locks.h plugins/common/mappings.c plugins/common/mappings.h
