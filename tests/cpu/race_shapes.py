"""Times runs at new shapes, at repeated ones and with fixed ones, side by side with ONNX Runtime.

    python3 tests/cpu/race_shapes.py PREFIX MODEL.onnx...

PREFIX is an installed Tenon. A model with `input_ids` gets 5 to 128 tokens, as MiniLM does. Any other gets
images 48 pixels high and 48 to 1,000 wide, as RapidOCR's recogniser does. All run on one thread, in turns,
and the times are medians of processor time, inputs included. It fails if a target is missed. It needs
NumPy, onnx and onnxruntime, and a quiet machine.
"""

import argparse
import ctypes
import functools
import pathlib
import statistics
import sys
import time

import numpy as np
import onnx
import onnxruntime

TOKENS = [5, 8, 12, 16, 24, 32, 48, 64, 96, 128]
WIDTHS = [48, 96, 160, 320, 480, 640, 800, 1000]
WARMING_RUNS = 3
TYPES = {"float32": 1, "int64": 7}


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int32), ("dims", ctypes.c_int32 * 8))


class Failure(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_char * 1024),
        ("message", ctypes.c_char * 2048),
        ("after", ctypes.c_char * 64),
    )


class RuntimeOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("counts", ctypes.c_uint32 * 3),
        ("files", ctypes.c_char_p * 2),
        ("overrides", ctypes.POINTER(ctypes.c_char_p)),
        ("others", ctypes.c_void_p * 2),
    )


class ModelOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("names", ctypes.c_char_p * 2),
        ("data", ctypes.c_char_p),
        ("bytes", ctypes.c_size_t),
    )


class Tenon:
    def __init__(self, prefix):
        self.library = ctypes.CDLL(str(next(prefix.glob("lib*/**/libtenon.so"))))
        self.why = Failure()
        options = RuntimeOptions(size=ctypes.sizeof(RuntimeOptions), counts=(1, 0, 0))
        options.overrides = (ctypes.c_char_p * 1)(b"runtime.threads=1")
        self.runtime = self.make("runtime_create", ctypes.byref(options))

    def call(self, name, *arguments):
        if getattr(self.library, "tenon_" + name)(*arguments, ctypes.byref(self.why)):
            sys.exit(self.why.message.decode())

    def make(self, name, *arguments):
        made = ctypes.c_void_p()
        self.call(name, *arguments, ctypes.byref(made))
        return made

    def session(self, proto):
        data = proto.SerializeToString()
        options = ModelOptions(size=ctypes.sizeof(ModelOptions), data=data, bytes=len(data))
        model = self.make("model_load", self.runtime, ctypes.byref(options))
        session = self.make("session_create", model, None)
        self.call("model_release", model)
        return session

    def runner(self, session, feeds):
        inputs = [
            (
                TYPES[array.dtype.name],
                ctypes.byref(Shape(array.ndim, array.shape)),
                array.ctypes.data_as(ctypes.c_void_p),
            )
            for array in feeds.values()
        ]

        def run():
            for index, given in enumerate(inputs):
                self.call("session_set_input", session, index, *given)
            self.call("session_run", session)

        return run


def feeds_of(proto, size):
    names = [port.name for port in proto.graph.input]
    random = np.random.default_rng(size)
    if "input_ids" not in names:
        return {names[0]: random.uniform(-1, 1, (1, 3, 48, size)).astype(np.float32)}
    ids = random.integers(1000, 20000, (1, size))
    return {
        name: ids if name == "input_ids" else np.full_like(ids, name == "attention_mask") for name in names
    }


def with_fixed_shapes(proto, feeds):
    fixed = onnx.ModelProto()
    fixed.CopyFrom(proto)
    for port in fixed.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, feeds[port.name].shape, strict=True):
            dim.dim_value = size
    return fixed


def medians(contestants, seconds):
    """Each contestant is a run that sets the scene, and the run to time after it.

    The weights take a few runs to settle in the cache, which would favour whoever follows the same session.
    """
    times = [[] for _ in contestants]
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(times[0]) < 9:
        for (before, timed), own in zip(contestants, times, strict=True):
            for _ in range(WARMING_RUNS):
                before()
            start = time.thread_time()
            timed()
            own.append(1000 * (time.thread_time() - start))
    return [statistics.median(own) for own in times]


def race(tenon, path, seconds):
    proto = onnx.load(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    theirs = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    free = tenon.session(proto)
    print(f"{path.name}\n size      new repeated    fixed      ORT (ms)")
    all_hold = True
    for size in TOKENS if "input_ids" in feeds_of(proto, 1) else WIDTHS:
        feeds = feeds_of(proto, size)
        fixed_session = tenon.session(with_fixed_shapes(proto, feeds))
        run, run_fixed = tenon.runner(free, feeds), tenon.runner(fixed_session, feeds)
        run_other = tenon.runner(free, feeds_of(proto, size + 1))
        run_theirs = functools.partial(theirs.run, None, feeds)
        new, repeated, fixed, other = medians(
            [(run_other, run), (run, run), (run_fixed, run_fixed), (run_theirs, run_theirs)], seconds
        )
        tenon.call("session_release", fixed_session)
        targets = {
            "new <= 1.1 repeated + 0.1": new <= 1.1 * repeated + 0.1,
            "new < ORT": new < other,
            "repeated <= 1.05 fixed": repeated <= 1.05 * fixed,
        }
        missed = [name for name, holds in targets.items() if not holds]
        verdict = "missed: " + "; ".join(missed) if missed else "all three hold"
        print(f"{size:5} {new:8.3f} {repeated:8.3f} {fixed:8.3f} {other:8.3f}  {verdict}", flush=True)
        all_hold &= not missed
    tenon.call("session_release", free)
    return all_hold


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefix", type=pathlib.Path)
    parser.add_argument("models", type=pathlib.Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=2, help="for each size")
    arguments = parser.parse_args()
    tenon = Tenon(arguments.prefix)
    results = [race(tenon, path, arguments.seconds) for path in arguments.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
