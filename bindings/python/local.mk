# The Python package. Each of its folders has a list of its own, and adds that to python_sources.
python_sources =

if BUILD_PYTHON
python_packagedir = $(pythondir)/tenon
dist_python_package_DATA = bindings/python/tenon/__init__.py bindings/python/tenon/_arrays.py \
	bindings/python/tenon/_core.pyi bindings/python/tenon/_descriptions.py bindings/python/tenon/_errors.py \
	bindings/python/tenon/_importing.py bindings/python/tenon/_model.py bindings/python/tenon/_runtime.py \
	bindings/python/tenon/_session.py bindings/python/tenon/_standins.py bindings/python/tenon/__main__.py \
	bindings/python/tenon/py.typed
python_sources += $(dist_python_package_DATA)

python_startupdir = $(python_packagedir)/_startup
dist_python_startup_DATA = bindings/python/tenon/_startup/sitecustomize.py
python_sources += $(dist_python_startup_DATA)

python_onnxruntimedir = $(python_packagedir)/onnxruntime
dist_python_onnxruntime_DATA = bindings/python/tenon/onnxruntime/__init__.py \
	bindings/python/tenon/onnxruntime/_descriptions.py bindings/python/tenon/onnxruntime/_engines.py \
	bindings/python/tenon/onnxruntime/_environment.py bindings/python/tenon/onnxruntime/_exceptions.py \
	bindings/python/tenon/onnxruntime/_options.py bindings/python/tenon/onnxruntime/_session.py \
	bindings/python/tenon/onnxruntime/_values.py
python_sources += $(dist_python_onnxruntime_DATA)

python_capidir = $(python_onnxruntimedir)/capi
dist_python_capi_DATA = bindings/python/tenon/onnxruntime/capi/__init__.py \
	bindings/python/tenon/onnxruntime/capi/_pybind_state.py \
	bindings/python/tenon/onnxruntime/capi/onnxruntime_inference_collection.py \
	bindings/python/tenon/onnxruntime/capi/onnxruntime_pybind11_state.py
python_sources += $(dist_python_capi_DATA)

include bindings/python/litert.mk

python_package_LTLIBRARIES = bindings/python/_core.la
bindings_python__core_la_SOURCES = bindings/python/extension/core.h bindings/python/extension/declarations.c \
	bindings/python/extension/failures.c bindings/python/extension/inspect.c \
	bindings/python/extension/interrupt.c bindings/python/extension/model.c bindings/python/extension/module.c \
	bindings/python/extension/run.c bindings/python/extension/runtime.c bindings/python/extension/session.c \
	bindings/python/extension/caches.c bindings/python/extension/store.c bindings/python/extension/store.h \
	bindings/python/extension/session.h bindings/python/extension/spares.c bindings/python/extension/values.c
bindings_python__core_la_CPPFLAGS = $(AM_CPPFLAGS) $(PYTHON_CPPFLAGS)
bindings_python__core_la_LDFLAGS = -module -avoid-version -shared -shrext .abi3.so
bindings_python__core_la_LIBADD = libtenon.la

# With uninstalled/python in PYTHONPATH, programs import the package from the source and build folders.
uninstalled_package = uninstalled/python/tenon
nodist_noinst_DATA += $(uninstalled_package)/_core.abi3.so
$(uninstalled_package)/_core.abi3.so: bindings/python/_core.la Makefile
	$(AM_V_GEN)rm -rf $(@D) && for file in $(python_sources); do \
		link=$(@D)/$${file#bindings/python/tenon/} && $(MKDIR_P) "$${link%/*}" && \
		ln -s "$(abs_top_srcdir)/$$file" "$$link" || exit 1; \
	done && ln -s ../../../bindings/python/.libs/_core.abi3.so $@ && touch $@
CLEANFILES += $(uninstalled_package)/_core.abi3.so $(python_sources:bindings/python/%=uninstalled/python/%)

# These add to other rules. Automake would drop or refuse those if it saw their names as targets here.
python_install = install-python_packageLTLIBRARIES
python_install_hook = install-data-hook
python_uninstall = uninstall-local

# Libtool links the extension again, against the installed library.
$(python_install): install-libLTLIBRARIES

$(python_install_hook): remove-python-la
remove-python-la:
	rm -f "$(DESTDIR)$(python_packagedir)/_core.la"

$(python_uninstall): uninstall-python-extension
uninstall-python-extension:
	rm -f "$(DESTDIR)$(python_packagedir)/_core.abi3.so"

.PHONY: remove-python-la uninstall-python-extension
endif

include tests/python/local.mk
