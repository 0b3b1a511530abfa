if BUILD_ETHOSU
plugin_LTLIBRARIES += plugins/ethosu/ethosu.la
default_plugins += ethosu=custom
default_backends += ethosu

# All but the entry point and the system calls, so that the tests can link it to fake drivers.
noinst_LTLIBRARIES += plugins/ethosu/libethosu.la
plugins_ethosu_libethosu_la_SOURCES = \
	plugins/ethosu/backend.c plugins/ethosu/backend.h plugins/ethosu/error.c plugins/ethosu/error.h \
	plugins/ethosu/operator.c plugins/ethosu/operator.h \
	plugins/ethosu/partition.c plugins/ethosu/partition.h \
	plugins/ethosu/program.c plugins/ethosu/program.h \
	plugins/ethosu/device/device.c plugins/ethosu/device/device.h plugins/ethosu/device/mainline.c \
	plugins/ethosu/device/nxp.c plugins/ethosu/device/system.h \
	plugins/ethosu/device/objections.c plugins/ethosu/device/objections.h \
	plugins/ethosu/device/relocate.c plugins/ethosu/device/relocate.h \
	plugins/ethosu/simulator/activation.c plugins/ethosu/simulator/convolution.c \
	plugins/ethosu/simulator/elementwise.c plugins/ethosu/simulator/filter.c \
	plugins/ethosu/simulator/internal.h plugins/ethosu/simulator/maps.c \
	plugins/ethosu/simulator/order.h plugins/ethosu/simulator/order_u55.c \
	plugins/ethosu/simulator/order_u85.c plugins/ethosu/simulator/pooling.c \
	plugins/ethosu/simulator/product.c plugins/ethosu/simulator/resize.c \
	plugins/ethosu/simulator/simulator.c plugins/ethosu/simulator/simulator.h \
	plugins/ethosu/simulator/transfer.c plugins/ethosu/simulator/weights.c \
	plugins/ethosu/simulator/weights.h plugins/ethosu/stream/codes.h \
	plugins/ethosu/stream/decoder.c plugins/ethosu/stream/operation.c \
	plugins/ethosu/stream/operation.h plugins/ethosu/stream/registers.c \
	plugins/ethosu/stream/registers.h plugins/ethosu/stream/stream.c \
	plugins/ethosu/stream/stream.h plugins/ethosu/stream/target.c \
	plugins/ethosu/stream/target.h plugins/ethosu/stream/u55.c \
	plugins/ethosu/stream/u85.c
plugins_ethosu_libethosu_la_LIBADD = plugins/common/libsystem.la -lm
# The simulator's inner loops are plain C, written for the compiler to vectorise.
plugins_ethosu_libethosu_la_CFLAGS = $(AM_CFLAGS) -ftree-vectorize

plugins_ethosu_ethosu_la_SOURCES = plugins/ethosu/plugin.c plugins/ethosu/device/system.c
plugins_ethosu_ethosu_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_ethosu_ethosu_la_LIBADD = plugins/ethosu/libethosu.la

include tests/ethosu/local.mk
endif
