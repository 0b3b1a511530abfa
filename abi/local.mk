tenonincludedir = $(includedir)/tenon
tenoninclude_HEADERS = abi/tenon/types.h abi/tenon/ops.h abi/tenon/graph.h abi/tenon/plugin.h \
	abi/tenon/tenon.h abi/tenon/inspect.h

sdkincludedir = $(includedir)/tenon/sdk
sdkinclude_HEADERS = abi/tenon/sdk/values.h abi/tenon/sdk/geometry.h abi/tenon/sdk/edit.h \
	abi/tenon/sdk/quant.h abi/tenon/sdk/flatbuffer.h abi/tenon/sdk/flexbuffer.h \
	abi/tenon/sdk/exact.h abi/tenon/sdk/npy.h abi/tenon/sdk/tensor_index.h

aclocaldir = $(datadir)/aclocal
dist_aclocal_DATA = abi/tenon.m4
