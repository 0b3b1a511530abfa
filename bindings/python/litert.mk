# The files of tenon.litert.
python_litertdir = $(python_packagedir)/litert
dist_python_litert_DATA = bindings/python/tenon/litert/__init__.py bindings/python/tenon/litert/_engine.py \
	bindings/python/tenon/litert/_source.py bindings/python/tenon/litert/_subgraph.py \
	bindings/python/tenon/litert/_tensor.py bindings/python/tenon/litert/_tflite_runtime.py \
	bindings/python/tenon/litert/interpreter.py
python_sources += $(dist_python_litert_DATA)
