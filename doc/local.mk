dist_doc_DATA = doc/api.md doc/architecture.md doc/command.md doc/compatibility.md doc/configuration.md doc/cpu.md doc/dump.md doc/ethosu.md \
	doc/ffi.md doc/guarantees.md doc/isolation.md doc/onnx.md doc/operators.md doc/optimise.md doc/performance.md \
	doc/install.md doc/plugins.md doc/pte.md doc/reference.md doc/testing.md doc/tflite.md doc/vulkan.md

# Once installed, the pages lie beside it, and the source tree is not there.
doc_DATA = doc/installed/README.md
doc/installed/README.md: README.md
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -E -e 's,\[([^]]*)\]\((LICENSE|demo/[^)]*)\),\1,g' -e 's,\]\(doc/,](,g' $< >$@
EXTRA_DIST += README.md
CLEANFILES += doc/installed/README.md

dist_example_DATA += doc/examples/run.c doc/examples/buffers.c doc/examples/pass.c doc/examples/hook.c

examplebackenddir = $(exampledir)/backend
dist_examplebackend_DATA = doc/examples/backend/configure.ac doc/examples/backend/Makefile.am \
	doc/examples/backend/example.c doc/examples/backend/50-example.ini

include doc/man/local.mk
