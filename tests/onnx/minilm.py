#!/usr/bin/env python3
"""Compare Tenon with ONNX Runtime on Xenova/all-MiniLM-L6-v2, float and quantised, each loaded once and run
at three sequence lengths. The judge is the module `cases`, which must be on PYTHONPATH."""

from __future__ import annotations

import argparse
import ctypes as c
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cases
import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download

FILES = {"minilm_f32": "onnx/model.onnx", "minilm_hybrid": "onnx/model_quantized.onnx"}
SHAPES = [(1, 7), (2, 33), (1, 128)]
TYPE_INT64 = 7


class Shape(c.Structure):
    _fields_ = (("rank", c.c_int32), ("dims", c.c_int32 * 8))


class Failure(c.Structure):
    _fields_ = (("numbers", c.c_int32 * 4), ("place", c.c_char * 1008), ("message", c.c_char * 2048))


class Model:
    def __init__(self, library: Path, path: str) -> None:
        self.tenon = c.CDLL(str(library))
        self.tenon.tenon_session_output.restype = c.POINTER(c.c_float)
        self.handle = c.c_void_p()
        runtime = c.c_void_p()
        self.call("runtime_create", None, c.byref(runtime))
        self.call("model_load_file", runtime, path.encode(), c.byref(self.handle))
        self.call("runtime_release", runtime)

    def call(self, name: str, *arguments: object) -> None:
        why = Failure()
        if getattr(self.tenon, f"tenon_{name}")(*arguments, c.byref(why)):
            raise SystemExit(f"tenon_{name}: {why.message.decode(errors='replace')}")

    def run(self, inputs: Sequence[np.ndarray], output_shape: tuple[int, ...]) -> np.ndarray:
        shapes = (Shape * len(inputs))(*(Shape(array.ndim, array.shape) for array in inputs))
        session = c.c_void_p()
        self.call("session_create", self.handle, shapes, c.byref(session))
        for index, array in enumerate(inputs):
            self.call("session_set_input", session, index, TYPE_INT64, c.byref(shapes[index]), array.ctypes)
        self.call("session_run", session)
        output = np.ctypeslib.as_array(self.tenon.tenon_session_output(session, 0), output_shape).copy()
        self.call("session_release", session)
        return output


def sentences(shape: tuple[int, int], rng: np.random.Generator) -> list[np.ndarray]:
    """Token ids, attention mask and token types. Sentences after the first are padded."""
    mask = np.ones(shape, np.int64)
    mask[1:, shape[1] // 2 :] = 0
    return [rng.integers(1000, 30000, shape) * mask, mask, np.zeros(shape, np.int64)]


def count_faults(library: Path, name: str, path: str, work: Path) -> int:
    options = ort.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or 8-bit products may saturate
    peer = ort.InferenceSession(path, options)
    model = Model(library, path)
    rng = np.random.default_rng(1)
    faults = 0
    for shape in SHAPES:
        inputs = sentences(shape, rng)
        (expected,) = peer.run(
            None, {port.name: array for port, array in zip(peer.get_inputs(), inputs, strict=True)}
        )
        cases.save(work / name, "model.onnx", b"", inputs, [expected])
        output = model.run(inputs, expected.shape)
        why = cases.mismatch(cases.Case(work / name), [output])
        error = np.sqrt(np.mean((output - expected) ** 2)) / expected.std()
        print(f"{name} {shape}: {why or 'matches'}; RMS error is {error:.1e} of the standard deviation")
        faults += why is not None
    model.call("model_release", model.handle)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="an installed libtenon.so")
    library = parser.parse_args().library
    try:
        paths = {name: hf_hub_download("Xenova/all-MiniLM-L6-v2", file) for name, file in FILES.items()}
    except OSError as error:
        print(f"SKIPPED: all-MiniLM-L6-v2 could not be downloaded: {error}")
        return 0
    with tempfile.TemporaryDirectory() as work:
        return int(sum(count_faults(library, name, path, Path(work)) for name, path in paths.items()) > 0)


if __name__ == "__main__":
    sys.exit(main())
