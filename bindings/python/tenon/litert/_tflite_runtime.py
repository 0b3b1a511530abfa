"""What `import tflite_runtime` gives."""

from tenon._importing import VERSIONS
from tenon.litert import *  # noqa: F403
from tenon.litert import interpreter as interpreter

__version__ = VERSIONS["tflite_runtime"]
