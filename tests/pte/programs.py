"""Tiny programs. Most have one output for each use of an operator, and are exported for several targets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from lowering import Program
from torch import Tensor, nn, randn
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

PROGRAMS: dict[str, Callable[[], Program]] = {}
REFUSED: dict[str, Callable[[], Program]] = {}
PORTABLE = ("portable",)
QUANTISED = ("portable_qdq", "xnnpack_int8_qdq", "xnnpack_per_tensor_qdq")


def program(build: Callable[[], Program]) -> Callable[[], Program]:
    PROGRAMS[build.__name__] = build
    return build


def refused(build: Callable[[], Program]) -> Callable[[], Program]:
    REFUSED[f"refused_{build.__name__}"] = build
    return build


class Function(nn.Module):
    """Calls a function with the layers, then the inputs."""

    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*self.layers, *inputs)


def each(*layers: nn.Module) -> Function:
    return Function(lambda *operands: [layer(operands[-1]) for layer in operands[:-1]], *layers)


def scrambled(layer: nn.Module) -> nn.Module:
    """A norm whose parameters are not the neutral ones."""
    for tensor in layer.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return layer


@program
def unary() -> Program:
    def run(x: Tensor, p: Tensor) -> list[Tensor]:
        whole = (torch.abs, torch.neg, torch.sign, torch.floor, torch.ceil, torch.round, torch.trunc)
        smooth = (torch.exp, torch.expm1, torch.sin, torch.cos, torch.tan, torch.atan, torch.sinh, torch.cosh)
        gates = (torch.asinh, torch.erf, torch.tanh, torch.sigmoid, F.relu, F.relu6, F.gelu, F.silu)
        hard = (F.hardswish, F.hardsigmoid)
        rare = (F.mish, F.selu, F.softplus, F.logsigmoid, F.glu, F.hardshrink, torch.square, torch.isinf)
        positive = (torch.sqrt, torch.rsqrt, torch.log, torch.log2, torch.log10, torch.log1p)
        fractions = (torch.reciprocal, torch.asin, torch.acos, torch.atanh, torch.logit)
        return [
            *(f(x) for f in whole + smooth + gates + hard + rare), *(f(p) for f in positive + fractions),
            F.gelu(x, approximate="tanh"), F.elu(x, 0.7), F.celu(x, 2.0), F.leaky_relu(x, 0.2),
            F.hardtanh(x, -0.5, 2), x.clamp(min=-1), x.clamp(max=0.5), x.clamp(-p, p), torch.logit(p, 0.3),
            torch.acosh(p + 1), x.log().isnan(),
        ]  # fmt: skip

    return Program(Function(run), (randn(2, 4) * 3, torch.rand(2, 4) * 0.9 + 0.05))


@program
def binary() -> Program:
    def run(a: Tensor, b: Tensor) -> list[Tensor]:
        return [
            a + b, a - b, a * b, a / b, a + 2, 3 - a, a * 0.5, a / 4, a**2, a**3, a.abs() ** 0.5, 2**a,
            a.abs() ** b, torch.add(a, b, alpha=2.5), torch.sub(a, b, alpha=-3), torch.rsub(a, 2, alpha=3),
            F.relu(a + b), torch.div(a, b, rounding_mode="floor"), torch.div(a, b, rounding_mode="trunc"),
            a % b, a.fmod(b), a % 0.7, torch.maximum(a, b), torch.minimum(a, b), torch.atan2(a, b), a < b,
            a <= b, a > b, a >= 0.5, a == b, a != 1, torch.where(a > 0, a, b), a.masked_fill(b < 0, -2),
            (a > 0) & (b > 0), (a > 0) | (b > 0), ~(a > b), (a > 0) ^ (b > 0), torch.logical_and(a, b),
            F.silu(a) * (a + b),
        ]  # fmt: skip

    return Program(Function(run), (randn(2, 3, 2), randn(3, 1)))


@program
def integers() -> Program:
    def run(i: Tensor, j: Tensor, x: Tensor) -> list[Tensor]:
        return [
            i + j, i * 3, i // j, i % j, i.fmod(j), torch.div(i, j, rounding_mode="trunc"), i / j, i * x,
            i + 0.5, i > 0.5, i < j, i.abs(), i.clamp(-2, 3), F.relu(i), i.float(), x.int(), x.bool(),
            x.half().float(), (i > 0).sum(), (i > 0) + (j > 2), i.cumsum(0), j.sqrt(), i.amax(0),
            torch.arange(6) + i, torch.arange(1, 4, 0.5) * x, torch.full_like(i, 7), torch.zeros(6) + x,
            torch.ones_like(x), i == 2**40,
        ]  # fmt: skip

    return Program(Function(run), (torch.arange(-9, 9, 3), torch.arange(1, 7).int(), randn(6) * 4), PORTABLE)


@program
def narrow_integers() -> Program:
    def run(u: Tensor, i: Tensor) -> list[Tensor]:
        aten = torch.ops.aten
        return [
            u + -1, aten.add.Scalar(u, -1), aten.mul.Scalar(i, 200), aten.sub.Scalar(u, 300),
            torch.add(u, u, alpha=-1), torch.full_like(u, -1), u == -56, i < 200, F.hardtanh(i, -2, 100),
            u.any(), u.any(0), aten.any.dims(u, []), aten.any.dims(u, None, True),
        ]  # fmt: skip

    inputs = torch.tensor([[0, 5, 200], [0, 7, 0]]).byte(), torch.tensor([-100, 3, 120]).char()
    return Program(Function(run), inputs, PORTABLE)


@program
def awkward_floats() -> Program:
    def run(a: Tensor, b: Tensor, x: Tensor) -> list[Tensor]:
        return [a // b, torch.div(a, b, rounding_mode="floor"), a // 0.1, x.asinh(), x.acosh()]

    a = torch.tensor([1, 6, 0.5, -7, 3, -1, 1, -2, 0, -6])
    b = torch.tensor([0.1, 0.2, 0.1, 2, -0.3, torch.inf, 0, 0, -3, 3])
    return Program(Function(run), (a, b, torch.tensor([1e20, -3e38, 1023, 1025, -1e4, -1000, 1])), PORTABLE)


@program
def reductions() -> Program:
    def run(x: Tensor) -> list[Tensor]:
        return [
            x.sum(), x.sum(1), x.sum((0, -1), True), x.mean(), x.mean((2, 3), True), x.mean((-1, -2)),
            x.mean(1), x.amax(2, True), x.amin((1, 2)), x.max(), x.min(), *x.max(1), *x.min(-1, True),
            x.argmax(), x.argmax(2), x.argmin(1, True), x.prod(1), x.var(1),
            x.var((2, 3), correction=0, keepdim=True), x.std(-1), *torch.var_mean(x, 1), (x > 1).any(),
            (x > 1).any(1), (x > -1).all(2), x.cumsum(2), *x.topk(2), *x.topk(2, 1, largest=False),
            x.softmax(-1), x.softmax(1), x.log_softmax(2), F.normalize(x), x.norm(dim=1),
        ]  # fmt: skip

    return Program(Function(run), (randn(1, 3, 2, 4),))


@program
def shapes() -> Program:
    def run(x: Tensor) -> list[Tensor]:
        y = x + 1
        return [
            y.view(4, -1) * 2, y.flatten(1), x.permute(3, 0, 2, 1), x.transpose(1, 2), x[0, 0].t(),
            x.squeeze(0), x.unsqueeze(-1), x[:, 1:3], x[..., ::2], x[:, :, -1], x[:, -3:-1, 1:],
            x[:, :1].expand(2, 3, -1, -1), x.repeat(2, 1, 1, 1, 1), torch.cat([x, y], 1),
            torch.cat([x, y, x, y, x], -1)[:, 0], torch.stack([x, y], 2), *x.split([1, 3], 1),
            *x.chunk(2, -1), *x.unbind(2), x.flip(1, 3), x.roll((1, -1), (1, 3)), x.roll(5),
            F.pad(x, (1, 0, 0, 2), value=1.5), F.pad(x, (-1, 1)), F.pad(x, (2, 1, 1, 0), "reflect"),
            F.pad(x, (1, 0, 0, 1), "replicate"), F.pad(x, (1, 1, 0, 0), "circular"), F.pixel_shuffle(x, 2),
            F.pixel_unshuffle(y[..., :2], 2), x.tril(), x.triu(1), x.unfold(1, 2, 1), x.diagonal(1, 1, 3),
            x.narrow(1, 1, 2), y.as_strided((2, 3), (5, 2), 1), x.repeat_interleave(2, 2),
        ]  # fmt: skip

    return Program(Function(run), (randn(1, 4, 2, 3),))


@program
def indexing() -> Program:
    def run(table: nn.Module, x: Tensor, i: Tensor) -> list[Tensor]:
        grid = i.view(1, 2, 1).expand(2, 2, 2)
        patched = x.clone()
        patched[:, 1:3] = 7
        patched[0] = x[1] * 2
        return [
            table(i), x[i], x[:, i], x[i, i], x[i, :, i], x[:, i[:, None], i], x.index_select(2, i),
            x.gather(1, grid), x.scatter(1, grid, x[:2, :2, :2] * 3), x.scatter(1, grid, 5.0),
            x.scatter_add(1, grid, x), patched, x.index_put((i,), x[:2] + 1),
            x.index_put((i, i), x[0, 0], accumulate=True), x.index_copy(1, i, x[:, :2] * 2),
        ]  # fmt: skip

    return Program(
        Function(run, nn.Embedding(5, 3)), (randn(3, 4, 3), torch.tensor([2, 0])), ("portable", "vulkan")
    )


@program
def convolutions() -> Program:
    layers = each(
        nn.Conv2d(4, 3, 3, padding=1), nn.Conv2d(4, 2, (3, 2), (2, 1), (0, 1), bias=False),
        nn.Conv2d(4, 2, 2, dilation=2, groups=2), nn.Conv2d(4, 4, 3, 2, 1, groups=4),
        nn.Conv2d(4, 8, 3, 2, groups=4),
        nn.Sequential(nn.Conv2d(4, 2, 1), scrambled(nn.BatchNorm2d(2)), nn.ReLU6()),
        nn.ConvTranspose2d(4, 1, 3, 2, 1, 1),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, 2, 1), nn.ReLU()),
    )  # fmt: skip
    return Program(layers, (randn(1, 4, 5, 4),), ("portable", "xnnpack", "vulkan", *QUANTISED))


@program
def rare_convolutions() -> Program:
    layers = each(
        nn.ConvTranspose2d(4, 6, 2, groups=2, dilation=2), nn.Conv2d(4, 2, 2, padding="same"),
        nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(4, 2, 3, 2, 1, 1)),
        nn.Conv2d(4, 2, 3, 1, 1, padding_mode="reflect"),
        nn.Sequential(nn.Conv2d(4, 1, 1), nn.Conv2d(1, 3, 2)), scrambled(nn.PReLU(4)),
    )  # fmt: skip
    return Program(layers, (randn(2, 4, 3, 2),))


@program
def pools() -> Program:
    def run(x: Tensor) -> list[Tensor]:
        return [
            F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, 2, ceil_mode=True),
            F.max_pool2d(x, (2, 3), 1, dilation=(2, 1)), F.max_pool2d(x, 2, 3, 1, ceil_mode=True),
            F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 2, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, True, divisor_override=5), F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, (5, 3)), F.adaptive_avg_pool2d(x, (3, 4)),
            F.max_pool2d(x[0], 2), F.avg_pool1d(x[0], 2),
            F.adaptive_max_pool2d(x, (1, 2)),
        ]  # fmt: skip

    return Program(Function(run), (randn(1, 2, 5, 6),), ("portable", "vulkan"))


@program
def resizes() -> Program:
    def run(x: Tensor, grid: Tensor) -> list[Tensor]:
        return [
            F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 3)), F.interpolate(x, scale_factor=1.7),
            F.interpolate(x, (5, 7), mode="bilinear"), F.interpolate(x, (1, 2), mode="bilinear"),
            F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
            F.grid_sample(x, grid, align_corners=False), F.grid_sample(x, grid, "nearest", "border", True),
            F.grid_sample(x, grid, "bilinear", "reflection", False),
            F.grid_sample(x, grid, "bilinear", "reflection", True),
        ]  # fmt: skip

    return Program(Function(run), (randn(1, 2, 3, 4), randn(1, 2, 3, 2)))


@program
def awkward_resizes() -> Program:
    """Factors and sizes for which float and double, or a product and a quotient, round apart."""

    def run(x: Tensor, column: Tensor) -> list[Tensor]:
        linear = partial(F.interpolate, mode="bilinear")
        return [
            F.interpolate(x[..., :32], scale_factor=(1.5, 1.2)), F.interpolate(x[..., :2], (1, 82)),
            F.interpolate(column, scale_factor=(1.15, 1)), F.interpolate(x, scale_factor=0.7),
            linear(column, scale_factor=(1.15, 1)), linear(x, scale_factor=0.7),
            linear(x[..., :5], scale_factor=(1.7, 1.1)), linear(x[..., :5], scale_factor=(1.2, 2)),
        ]  # fmt: skip

    return Program(Function(run), (randn(1, 1, 2, 90), randn(1, 1, 100, 1)), PORTABLE)


@program
def norms() -> Program:
    layers = (
        nn.BatchNorm2d(4), nn.BatchNorm2d(4, affine=False), nn.LayerNorm(3), nn.LayerNorm((2, 3), 0.1, False),
        nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True), nn.RMSNorm(3, 1e-3),
        nn.BatchNorm2d(4, track_running_stats=False),
    )  # fmt: skip
    return Program(each(*map(scrambled, layers)), (randn(2, 4, 2, 3),))


@program
def products() -> Program:
    def run(biased: nn.Module, plain: nn.Module, a: Tensor, b: Tensor) -> list[Tensor]:
        return [
            biased(a), plain(b), F.relu(biased(b)), a @ b.t(), a[0] @ b[0], a @ a.transpose(1, 2),
            torch.addmm(b[:, 0], a[0], b.t(), beta=0.5, alpha=2), torch.addmm(a[0, :, :1], a[1], b.t()),
            torch.einsum("bij,kj->bki", a, b),
        ]  # fmt: skip

    # Not for Vulkan, whose exporter loses addmm's alpha and beta.
    return Program(
        Function(run, nn.Linear(4, 5), nn.Linear(4, 2, False)),
        (randn(2, 3, 4), randn(2, 4)),
        ("portable", "xnnpack"),
    )


@program
def attention() -> Program:
    def run(q: Tensor, k: Tensor, mask: Tensor) -> list[Tensor]:
        attend = F.scaled_dot_product_attention
        return [attend(q, k, k * 2), attend(k, q, q, is_causal=True), attend(q + 1, k, q, mask)]

    mask = torch.tensor([[True, False, True], [False, False, False], [True, True, False]])
    return Program(Function(run), (randn(1, 2, 3, 4), randn(1, 2, 3, 4), mask))


@program
def encoder() -> Program:
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    targets = ("portable", "xnnpack", "vulkan", "xnnpack_int8_qdq", "xnnpack_dynamic_qdq")
    return Program(layer, (randn(1, 5, 8),), targets)


def small_network() -> nn.Module:
    def run(stem: nn.Module, block: nn.Module, head: nn.Module, x: Tensor) -> Tensor:
        y = F.max_pool2d(stem(x), 2)
        y = torch.cat([F.relu(y + block(y)), y], 1)
        return head(F.adaptive_avg_pool2d(y, 1).flatten(1))

    stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), scrambled(nn.BatchNorm2d(4)), nn.ReLU())
    block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.ReLU6(), nn.Conv2d(4, 4, 1))
    return Function(run, stem, block, nn.Linear(8, 10))


@program
def network() -> Program:
    targets = ("portable", "xnnpack", "vulkan", "portable_qdq", "xnnpack_int8_qdq")
    return Program(small_network(), (randn(1, 3, 8, 6),), targets)


@program
def channels_last() -> Program:
    image = randn(1, 3, 8, 6).contiguous(memory_format=torch.channels_last)
    return Program(small_network().to(memory_format=torch.channels_last), (image,), PORTABLE)


@program
def channels_last_input() -> Program:
    return Program(
        small_network(), (randn(1, 3, 8, 6).contiguous(memory_format=torch.channels_last),), ("xnnpack",)
    )


@program
def reordered() -> Program:
    def run(x: Tensor) -> list[Tensor]:
        y = x.contiguous(memory_format=torch.channels_last) * 2
        return [y, y.permute(0, 2, 3, 1).reshape(6, 4) + 1, y.contiguous().view(-1) + 1]

    return Program(Function(run), (randn(1, 4, 2, 3),), ("portable", "xnnpack"))


@program
def half() -> Program:
    return Program(Function(lambda x: x * 2 + 1), (torch.arange(6).half(),), ("portable", "xnnpack"))


@program
def external() -> Program:
    return Program(
        small_network(), (randn(1, 3, 8, 6),), ("portable", "xnnpack"), config={"external_constants": True}
    )


@program
def unplanned() -> Program:
    planning = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    config = {"memory_planning_pass": planning, "extract_delegate_segments": False}
    module = Function(lambda layer, x: layer(x.view(3, 4)).view(-1), nn.Linear(4, 2))
    return Program(module, (randn(2, 6),), ("portable", "xnnpack"), config=config)


@program
def methods() -> Program:
    return Program(Function(torch.neg), (randn(3),), PORTABLE, other_methods={"limit": 42, "alphabet": "abc"})


class Accumulator(nn.Module):
    total: Tensor

    def __init__(self, first: float) -> None:
        super().__init__()
        self.register_buffer("total", torch.full((2, 2), first))

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(x.view(2, 2))
        return self.total.view(4) * 2


@program
def state() -> Program:
    return Program(Accumulator(0.0), (randn(4),), ("portable", "xnnpack"))


@program
def saved_state() -> Program:
    return Program(
        Accumulator(5.0), (randn(4),), PORTABLE, config={"passes": [InitializedMutableBufferPass(["total"])]}
    )


class Memory(nn.Module):
    """Methods that share two layers and a buffer, of which one only writes it and one only reads it."""

    kept: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.linear = nn.Conv2d(2, 3, 2), nn.Linear(3, 4)
        self.register_buffer("kept", torch.zeros(1, 4))
        self.requires_grad_(False)

    def embed(self, x: Tensor) -> Tensor:
        return self.linear(self.conv(x).flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.kept.add_(self.embed(x)) * 2

    def store(self, x: Tensor) -> Tensor:
        self.kept.copy_(x)
        return x + 1

    def recall(self, x: Tensor) -> Tensor:
        return self.kept + x

    def gammas(self, x: Tensor) -> Tensor:
        """Has an operator that Tenon lacks."""
        return (x + 1).lgamma()


@program
def entries() -> Program:
    image, row = (randn(1, 2, 2, 2),), (randn(1, 4),)
    planning = MemoryPlanningPass(share_mutable_buffers=True)
    return Program(
        Memory(),
        image,
        PORTABLE,
        config={"memory_planning_pass": planning, "emit_mutable_buffer_names": True},
        entries={"gammas": row, "embed": image, "recall": row, "store": row},
    )


@program
def separate_entries() -> Program:
    image = (randn(1, 2, 2, 2),)
    return Program(
        Memory(), image, ("portable", "xnnpack"), entries={"embed": image, "store": (randn(1, 4),)}
    )


@program
def four_bits() -> Program:
    return Program(nn.Linear(8, 6), (randn(2, 8),), ("xnnpack_narrow_qdq",))


@program
def grouped_bits() -> Program:
    layer = nn.Sequential(nn.Linear(64, 4))
    quantize_(
        layer, Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32))
    )
    return Program(layer, (randn(2, 64),), ("xnnpack_prepared_qdq",))


@program
def quantised_kernels() -> Program:
    def run(x: Tensor, i: Tensor) -> list[Tensor]:
        ops, int8 = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
        scales, zeros = torch.tensor([0.1, 0.05, 0.2]), torch.tensor([3, 0, -7])
        q = ops.quantize_per_tensor(x, 0.02, 5, *int8)
        narrow = ops.quantize_per_channel(x, scales, zeros, 0, -8, 7, torch.int8)
        return [
            q, q.float(), ops.dequantize_per_tensor(q.t(), 0.5, -1, *int8),
            ops.quantize_per_tensor(x, 0.1, 9, 2, 14, torch.uint8),
            ops.dequantize_per_channel(narrow, scales, zeros, 0, *int8),
            ops.embedding_byte(q, scales, zeros.float(), -128, 127, i),
        ]  # fmt: skip

    return Program(Function(run), (randn(3, 4) * 2, torch.tensor([2, 0])), PORTABLE)


@program
def residual() -> Program:
    """Without the concatenation of small_network(), which the Arm exporter gets wrong (see doc/pte.md)."""

    def run(stem: nn.Module, block: nn.Module, head: nn.Module, x: Tensor) -> Tensor:
        y = F.max_pool2d(stem(x), 2)
        return head(F.adaptive_avg_pool2d(y + block(y), 1).flatten(1))

    stem = nn.Conv2d(3, 4, 3, padding=1)
    block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.ReLU6(), nn.Conv2d(4, 4, 1))
    targets = ("u55_qdq", "u65_qdq", "u65_separate_qdq")
    return Program(Function(run, stem, block, nn.Linear(4, 10)), (randn(1, 3, 8, 6),), targets)


@program
def transformer() -> Program:
    """Its matrix products, softmax, layer norms and transposes all run on an Ethos-U85."""
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    return Program(layer, (randn(1, 6, 16),), ("u85_qdq",))


@program
def two_delegates() -> Program:
    """The NPU has no arc tangent of two operands, which splits the program."""
    layers = nn.Conv2d(2, 4, 3, padding=1), nn.Sequential(nn.Conv2d(4, 16, 1), nn.ReLU(), nn.Conv2d(16, 2, 3))
    module = Function(lambda first, second, x: second(torch.atan2(y := first(x), y.abs() + 1)), *layers)
    return Program(module, (randn(1, 2, 6, 6),), ("u65_qdq",))


@refused
def unplanned_buffer() -> Program:
    config = {"memory_planning_pass": MemoryPlanningPass(alloc_mutable_buffers=False)}
    return Program(
        Accumulator(0.0), (randn(4),), PORTABLE, config=config | {"emit_mutable_buffer_names": True}
    )


@refused
def unplanned_saved_buffer() -> Program:
    saved = unplanned_buffer()
    saved.config["passes"] = [InitializedMutableBufferPass(["total"])]
    return saved
