"""Turns a PyTorch module into an ExecuTorch program for one target, with PyTorch's own results."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import executorch.kernels.quantized  # noqa: F401 - registers the kernels of undelegated quantised programs
import torch
from executorch import exir
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

Tensors = tuple[torch.Tensor, ...]
Run = tuple[Tensors, Tensors]  # inputs and outputs


@dataclass
class Program:
    module: torch.nn.Module
    inputs: Tensors
    targets: Sequence[str] = ("portable", "xnnpack", "vulkan")
    calibration: Sequence[Tensors] = ()
    config: dict[str, Any] = field(default_factory=dict)  # for ExecutorchBackendConfig
    dynamic_axes: Sequence[Any] = ()  # of each input, as torch.export takes them
    later_inputs: Sequence[Tensors] = ()  # for further runs, at other sizes or down other branches
    other_methods: dict[str, Any] | None = None  # which return constants
    entries: dict[str, Tensors] = field(default_factory=dict)  # further methods of the module, with inputs
    kept: Sequence[Any] = ()  # operators that are not to be decomposed


@dataclass
class Target:
    partitioners: list[Any] = field(default_factory=list)
    quantizer: Any = None


def xnnpack_quantizer(**options: int) -> Any:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xq

    return xq.XNNPACKQuantizer().set_global(xq.get_symmetric_quantization_config(**options))


def xnnpack(quantizer: Any = None) -> Target:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return Target([XnnpackPartitioner()], quantizer)


def vulkan() -> Target:
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return Target([VulkanPartitioner()])


def ethos_u(npu: str, *vela_flags: str) -> Target:
    from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
    from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config

    spec = EthosUCompileSpec(npu, extra_flags=list(vela_flags))
    return Target(
        [EthosUPartitioner(spec)], EthosUQuantizer(spec).set_global(get_symmetric_quantization_config())
    )


# A name with `_qdq` tells the checker that rounding is free.
TARGETS: dict[str, Callable[[], Target]] = {
    "portable": Target,
    "portable_qdq": lambda: Target(quantizer=xnnpack_quantizer(is_per_channel=True)),
    "xnnpack": xnnpack,
    "xnnpack_int8_qdq": lambda: xnnpack(xnnpack_quantizer(is_per_channel=True)),
    "xnnpack_per_tensor_qdq": lambda: xnnpack(xnnpack_quantizer(is_per_channel=False)),
    "xnnpack_dynamic_qdq": lambda: xnnpack(xnnpack_quantizer(is_per_channel=True, is_dynamic=True)),
    "xnnpack_narrow_qdq": lambda: xnnpack(
        xnnpack_quantizer(is_per_channel=True, is_dynamic=True, weight_qmin=-8, weight_qmax=7)
    ),
    "xnnpack_prepared_qdq": xnnpack,  # for a module that is quantised already
    "vulkan": vulkan,
    "u55_qdq": lambda: ethos_u("ethos-u55-128"),
    "u65_qdq": lambda: ethos_u("ethos-u65-256"),
    "u65_separate_qdq": lambda: ethos_u("ethos-u65-256", "--cop-format=COP2", "--separate-io-regions"),
    "u85_qdq": lambda: ethos_u("ethos-u85-256"),
}


def export(module: torch.nn.Module, program: Program) -> Any:
    shapes = torch.export.ShapesCollection()
    for tensor, axes in zip(program.inputs, program.dynamic_axes, strict=False):
        shapes[tensor] = axes
    return torch.export.export(
        module, program.inputs, dynamic_shapes=shapes if program.dynamic_axes else None
    )


def quantised(module: torch.nn.Module, program: Program, quantizer: Any) -> torch.nn.Module:
    observed = prepare_pt2e(export(module, program).module(check_guards=False), quantizer)
    for inputs in (program.inputs, *program.calibration, *program.later_inputs):
        observed(*inputs)
    return convert_pt2e(observed)


def export_entry(module: torch.nn.Module, name: str, inputs: Tensors) -> Any:
    with mock.patch.object(module, "forward", getattr(module, name)):
        return torch.export.export(module, inputs)


def results_of(module: torch.nn.Module, inputs: Tensors) -> Tensors:
    """A result that is a truth value becomes an integer, as it does in Tenon."""
    with torch.no_grad():
        results = module(*inputs)
    listed = results if isinstance(results, (tuple, list)) else (results,)
    return tuple(x.clone() if isinstance(x, torch.Tensor) else torch.tensor(x + 0) for x in listed)


def lower(program: Program, target_name: str) -> tuple[Any, list[Run]]:
    """The program as ExecuTorch's manager, and PyTorch's runs on its inputs and then its later inputs."""
    target = TARGETS[target_name]()
    module = copy.deepcopy(program.module).eval()
    if target.quantizer:
        module = quantised(module, program, target.quantizer)
    exported = {"forward": export(module, program)}
    exported |= {name: export_entry(module, name, inputs) for name, inputs in program.entries.items()}
    kept = [packet.default for packet in program.kept]
    edge = exir.to_edge_transform_and_lower(
        exported,
        partitioner=target.partitioners,
        constant_methods=program.other_methods,
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False, preserve_ops=kept),
    )
    lowered = edge.to_executorch(exir.ExecutorchBackendConfig(**program.config))
    return lowered, [(given, results_of(module, given)) for given in (program.inputs, *program.later_inputs)]
