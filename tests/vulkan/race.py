#!/usr/bin/env python3
"""Time ONNX networks on Tenon's Vulkan backend and on ncnn's, on one device; print a Markdown table."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ncnn  # type: ignore[import-untyped,import-not-found,unused-ignore]
import numpy as np
import onnx
from onnx import helper, numpy_helper

RAW_FLOATS = bytes(4)  # the tag before a weight array in an ncnn file


@dataclass
class Layer:
    kind: str
    inputs: list[str]
    output: str
    params: dict[int, object] = field(default_factory=dict)
    weights: Any = None
    bias: Any = None


def layer_of(node: onnx.NodeProto, constants: dict[str, Any]) -> Layer:
    attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    operands = [constants[name] for name in node.input if name in constants]
    layer = Layer("", [name for name in node.input if name not in constants], node.output[0])
    if node.op_type == "Conv":
        layer.weights = operands[0]
        layer.bias = operands[1] if len(operands) > 1 else np.zeros(len(layer.weights))
        layer.kind = "Convolution" if attrs["group"] == 1 else "ConvolutionDepthWise"
        layer.params = {
            0: len(layer.weights),
            1: attrs["kernel_shape"][0],
            3: attrs["strides"][0],
            4: attrs["pads"][0],
        }
        layer.params |= {5: 1, 6: layer.weights.size, 7: attrs["group"]}
    elif node.op_type == "Gemm" and attrs.get("transB"):
        layer.kind, (layer.weights, layer.bias) = "InnerProduct", operands
        layer.params = {0: len(layer.weights), 1: 1, 2: layer.weights.size}
    elif node.op_type == "MaxPool":
        layer.kind = "Pooling"
        layer.params = {0: 0, 1: attrs["kernel_shape"][0], 2: attrs["strides"][0], 3: attrs["pads"][0], 5: 1}
    elif node.op_type == "GlobalAveragePool":
        layer.kind, layer.params = "Pooling", {0: 1, 4: 1}
    elif node.op_type in ("Add", "Relu", "Flatten"):
        layer.kind = {"Add": "BinaryOp", "Relu": "ReLU", "Flatten": "Flatten"}[node.op_type]
    else:
        sys.exit(f"{node.name}: this script cannot spell {node.op_type} for ncnn")
    return layer


def fused_layers(graph: onnx.GraphProto) -> list[Layer]:
    """Batch norms and activations go into their convolutions, as ncnn's own converter would put them."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers: list[Layer] = []
    for node in graph.node:
        after_conv = (
            bool(layers) and layers[-1].kind.startswith("Conv") and layers[-1].output == node.input[0]
        )
        if not after_conv or node.op_type not in ("BatchNormalization", "Relu", "Clip"):
            layers.append(layer_of(node, constants))
            continue
        conv, operands = layers[-1], [constants[name] for name in node.input[1:]]
        conv.output = node.output[0]
        if node.op_type == "BatchNormalization":
            scale, bias, mean, variance = operands
            gain = scale / np.sqrt(variance + 1e-5)
            conv.weights, conv.bias = (
                conv.weights * gain[:, None, None, None],
                (conv.bias - mean) * gain + bias,
            )
        else:
            conv.params |= {9: 3, -23310: f"2,{operands[0]:e},{operands[1]:e}"} if operands else {9: 1}
    return layers


def write_for_ncnn(graph: onnx.GraphProto, folder: Path) -> None:
    layers = [Layer("Input", [], graph.input[0].name), *fused_layers(graph)]
    copies: dict[str, list[str]] = {}  # ncnn lets a blob be read once, so a split makes one for each use
    lines, blobs = [], 0
    with open(folder / "net.bin", "wb") as weights:
        for layer in layers:
            inputs = " ".join(copies[name].pop() for name in layer.inputs)
            params = " ".join(f"{key}={value}" for key, value in layer.params.items())
            lines.append(
                f"{layer.kind} {layer.output} {len(layer.inputs)} 1 {inputs} {layer.output} {params}"
            )
            uses = sum(other.inputs.count(layer.output) for other in layers)
            copies[layer.output] = (
                [f"{layer.output}_{i}" for i in range(uses)] if uses > 1 else [layer.output]
            )
            if uses > 1:
                lines.append(
                    f"Split {layer.output}_split 1 {uses} {layer.output} {' '.join(copies[layer.output])}"
                )
            blobs += 1 + (uses if uses > 1 else 0)
            if layer.weights is not None:
                weights.write(
                    RAW_FLOATS + layer.weights.astype("<f4").tobytes() + layer.bias.astype("<f4").tobytes()
                )
    (folder / "net.param").write_text("\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]))


class Ncnn:
    """A case in float32, with ncnn's other options at their defaults, and its output checked."""

    def __init__(self, case: Path, device: int) -> None:
        graph = onnx.load(case / "model.onnx").graph
        self.names = graph.input[0].name, graph.output[0].name
        self.input = np.ascontiguousarray(np.load(case / "input_0.npy")[0])
        self.net = ncnn.Net()
        self.net.opt.use_vulkan_compute = True
        self.net.opt.use_fp16_packed = self.net.opt.use_fp16_storage = self.net.opt.use_fp16_arithmetic = (
            False
        )
        self.net.set_vulkan_device(device)
        with tempfile.TemporaryDirectory() as folder:
            write_for_ncnn(graph, Path(folder))
            if self.net.load_param(f"{folder}/net.param") or self.net.load_model(f"{folder}/net.bin"):
                sys.exit(f"ncnn did not load {case}")
        expected = np.load(case / "output_0.npy").ravel()
        if not np.allclose(self.run().ravel(), expected, atol=0.01 * np.abs(expected).max()):
            sys.exit(f"ncnn's output for {case} is wrong")

    def run(self) -> Any:
        with self.net.create_extractor() as extractor:
            extractor.input(self.names[0], ncnn.Mat(self.input))
            return np.array(extractor.extract(self.names[1])[1])

    def median_ms(self, runs: int) -> float:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            self.run()
            times.append(1000 * (time.perf_counter() - start))
        return statistics.median(times)


def tenon_bench(case: Path, device: str, runs: int, flags: list[str]) -> Any:
    command = [
        os.environ.get("TENON", "tenon"),
        "bench",
        str(case / "model.onnx"),
        "--json",
        "--runs",
        str(runs),
    ]
    command += ["--backends", "vulkan", "--fallback", "deny", "--set", f"vulkan.device={device}", *flags]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def find_device(wanted: str) -> tuple[int, str]:
    """ncnn's index and the name of the device, by which Tenon is then told to use the same one."""
    devices = [ncnn.get_gpu_info(index) for index in range(ncnn.get_gpu_count())]
    software = 3  # ncnn's types, which are in order of preference
    for index, info in sorted(enumerate(devices), key=lambda pair: pair[1].type()):
        named = not wanted.isdigit() and wanted.lower() in info.device_name().lower()
        if named or wanted in ("auto", str(index)) or (wanted == "software" and info.type() == software):
            return index, info.device_name()
    sys.exit(f"ncnn has no device '{wanted}'")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="+", type=Path, help="folders with model.onnx, input_0.npy and output_0.npy"
    )
    parser.add_argument("--device", default="auto", help="as vulkan.device")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each runtime gets")
    parser.add_argument("--runs", type=int, default=5, help="runs in one turn")
    parser.add_argument(
        "--peak", type=float, metavar="GFLOPS", help="the device's float32 peak, to give the share of it"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="vulkan.KEY=VALUE", help="passed to tenon"
    )
    args = parser.parse_args()

    index, name = find_device(args.device)
    print(
        f"{name}; ncnn {ncnn.__version__}; float32; medians, {args.rounds} turns each of {args.runs} runs.\n"
    )
    print("| Network | Tenon, ms | ncnn, ms | ncnn / Tenon | Tenon, GFLOP/s |\n|---|---|---|---|---|")
    slower = False
    for case in args.cases:
        peer, ours, theirs = Ncnn(case, index), [], []
        for _ in range(args.rounds):
            report = tenon_bench(
                case, name, args.runs, [word for pair in args.set for word in ("--set", pair)]
            )
            ours.append(report["median_ms"])
            theirs.append(peer.median_ms(args.runs))
        peer.net.clear()
        our_ms, their_ms = statistics.median(ours), statistics.median(theirs)
        rate = 2e-6 * sum(part["macs"] for part in report["placement"]) / our_ms
        share = f" ({rate / args.peak:.0%} of peak)" if args.peak else ""
        print(
            f"| {case.name} | {our_ms:.1f} | {their_ms:.1f} | {their_ms / our_ms:.2f} | {rate:.1f}{share} |",
            flush=True,
        )
        slower |= our_ms > their_ms
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())
