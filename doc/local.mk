dist_doc_DATA = doc/api.md doc/architecture.md doc/cache.md \
	doc/command.md doc/compatibility.md doc/configuration.md doc/cpu.md \
	doc/dump.md doc/ethosu.md doc/ethosu-simulator.md doc/ffi.md doc/guarantees.md doc/guide.md doc/install.md doc/isolation.md doc/limits.md \
	doc/language-models.md doc/onnx.md doc/operators.md doc/optimise.md doc/performance.md doc/plugins.md \
	doc/programs.md doc/pte.md doc/python.md doc/reference.md doc/testing.md doc/tflite.md doc/vulkan.md

# Once installed, the manual lies beside these pages, and the source tree is not there.
installed_top_pages = doc/installed/README.md doc/installed/CONTRIBUTING.md doc/installed/NEWS.md
doc_DATA = $(installed_top_pages)
$(installed_top_pages): doc/installed/%: %
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -E -e 's,\[([^]]*)\]\((LICENSE|demo/[^)]*)\),\1,g' -e 's,\]\(doc/,](,g' $< >$@
EXTRA_DIST += README.md CONTRIBUTING.md NEWS.md
CLEANFILES += $(installed_top_pages)

dist_example_DATA += doc/examples/run.c doc/examples/buffers.c doc/examples/shapes.c \
	doc/examples/pass.c doc/examples/hook.c doc/examples/decode.c doc/examples/chat.py \
	doc/examples/allocator.c doc/examples/importer.c doc/examples/reshaping.c

examplebackenddir = $(exampledir)/backend
dist_examplebackend_DATA = doc/examples/backend/configure.ac doc/examples/backend/Makefile.am \
	doc/examples/backend/example.c doc/examples/backend/50-example.ini

include doc/man/local.mk
