# Tenon's settings, in the YAML spelling; example.ini says the same.
# Save yours as SYSCONFDIR/tenon/tenon.yaml, and try it with: tenon config check FILE

runtime:
  backends: [cpu]         # in order of preference
  fallback: warn          # when a node cannot run on the first backend: allow, warn or deny
  threads: 2              # 0 uses every usable core
  exact: false            # true: integer results equal the reference kernels' bit for bit

# A plugin is loaded if it is here or is named among the backends. `tenon plugins` lists its keys.
plugins:
  cpu:
    memory_limit: 256MiB
  # A vendor's backend. Add npu to the backends to use it.
  # npu:
  #   library: libvendor-npu.so
  #   timeout: 2s

# Applications, and the tenon command, can load these models by their names.
models:
  detector:
    path: detector.tflite # relative to this file
    backends: [cpu]
    fallback: deny
