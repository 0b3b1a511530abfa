"""Runs doc/examples/cblas.ini on one network in both formats, and compares with NumPy.

usage: cblas.py TENON SETTINGS FOLDER [OPTION...]
"""

import pathlib
import subprocess
import sys

import flatbuffers
import numpy as np
import onnx
from flatbuffers import flexbuffers
from onnx import helper, numpy_helper

tenon, settings, folder, *options = sys.argv[1:]
work = pathlib.Path(folder)
random = np.random.default_rng(1)
weights = random.standard_normal((24, 40), dtype=np.float32)
TENSORS = ["x", "weights", "product", "positive", "sum", "norm"]
NODES = [
    ("Gemm", ["x", "weights"], "product", {"alpha": 0.5}),
    ("Relu", ["product"], "positive", None),
    ("Axpy", ["product", "positive"], "sum", {"alpha": -2.0}),
    ("Norm", ["sum"], "norm", {}),
]


def onnx_model():
    """It declares nothing about the custom operators' outputs."""
    nodes = [
        helper.make_node(op, inputs, [output], domain="" if given is None else "com.example", **(given or {}))
        for op, inputs, output, given in NODES
    ]
    graph = helper.make_graph(
        nodes,
        "cblas",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", 24])],
        [onnx.ValueInfoProto(name="sum"), onnx.ValueInfoProto(name="norm")],
        [numpy_helper.from_array(weights, "weights")],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    return helper.make_model(graph, opset_imports=opsets).SerializeToString()


def tflite_model():
    """Its computed tensors are all declared as [1]. Fields are numbered as in TensorFlow Lite's schema."""
    relu, custom = 19, 32
    b = flatbuffers.Builder()

    def table(numbers=None, children=None):
        b.StartObject(8)
        for field, number in (numbers or {}).items():
            b.PrependInt32Slot(field, number, 0)
        for field, child in (children or {}).items():
            b.PrependUOffsetTRelativeSlot(field, child, 0)
        return b.EndObject()

    def tables(items):
        b.StartVector(4, len(items), 4)
        for item in reversed(items):
            b.PrependUOffsetTRelative(item)
        return b.EndVector()

    def integers(values):
        return b.CreateNumpyVector(np.array(values, np.int32))

    def indices(names):
        return integers([TENSORS.index(name) for name in names])

    tensors = [
        table(children={0: integers([1, 24]), 3: b.CreateString("x"), 7: integers([-1, 24])}),
        table({2: 1}, {0: integers(weights.shape), 3: b.CreateString("weights")}),
        *(table(children={0: integers([1]), 3: b.CreateString(name)}) for name in TENSORS[2:]),
    ]
    codes, operators = [], []
    for index, (op, inputs, output, given) in enumerate(NODES):
        name = {} if given is None else {1: b.CreateString(f"com.example.{op}")}
        data = {5: b.CreateByteVector(flexbuffers.Dumps(given))} if given else {}
        codes.append(table({3: custom if name else relu}, name))
        operators.append(table({0: index}, {1: indices(inputs), 2: indices([output]), **data}))
    ports = {1: indices(["x"]), 2: indices(TENSORS[4:])}
    graph = table(children={0: tables(tensors), **ports, 3: tables(operators)})
    buffers = [table(), table(children={0: b.CreateByteVector(weights.tobytes())})]
    b.Finish(table({0: 3}, {1: tables(codes), 2: tables([graph]), 4: tables(buffers)}), b"TFL3")
    return b.Output()


for model, data in ((work / "cblas.onnx", onnx_model()), (work / "cblas.tflite", tflite_model())):
    model.write_bytes(data)
    for rows in (1, 7, 130):
        x = random.standard_normal((rows, 24), dtype=np.float32)
        np.save(work / "x.npy", x)
        command = [tenon, "run", model, "-i", work / "x.npy", "-o", work, "-c", settings]
        subprocess.run([*command, "--fallback", "deny", *options], check=True, stdout=subprocess.DEVNULL)
        product = 0.5 * x @ weights
        expected = -2 * product + np.maximum(product, 0)
        for index, right in enumerate((expected, np.linalg.norm(expected))):
            result = np.load(work / f"output_{index}.npy")
            np.testing.assert_allclose(result, right, rtol=1e-4, atol=1e-4, strict=True)
    print(f"{model.name}: CBLAS agrees with NumPy for 1, 7 and 130 rows", *options)
