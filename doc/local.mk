dist_doc_DATA = README.md doc/api.md doc/architecture.md doc/command.md doc/compatibility.md doc/configuration.md doc/cpu.md doc/dump.md doc/ethosu.md \
	doc/ffi.md doc/guarantees.md doc/isolation.md doc/onnx.md doc/operators.md doc/optimise.md doc/performance.md \
	doc/install.md doc/plugins.md doc/pte.md doc/reference.md doc/testing.md doc/tflite.md doc/vulkan.md
dist_example_DATA += doc/examples/run.c doc/examples/buffers.c doc/examples/pass.c doc/examples/hook.c

examplebackenddir = $(exampledir)/backend
dist_examplebackend_DATA = doc/examples/backend/configure.ac doc/examples/backend/Makefile.am \
	doc/examples/backend/example.c doc/examples/backend/50-example.ini

include doc/man/local.mk
