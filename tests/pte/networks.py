"""Whole networks. ResNet-18 has its published weights; the others have seeded ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import timm
import torch
import torchvision
from lowering import Program
from torch import nn

EVERY_TARGET = ("portable", "xnnpack", "xnnpack_int8_qdq", "vulkan")


def images(count: int, size: int = 224) -> torch.Tensor:
    """Noise at several scales, which is closer to a photograph than white noise is."""
    layers = (torch.randn(count, 3, cells, cells) for cells in (2, 7, 28, 112))
    return torch.stack([nn.functional.interpolate(x, size, mode="bilinear") for x in layers]).sum(0) * 0.7


def settled(module: nn.Module) -> nn.Module:
    """Gives batch norms real statistics. Without them an untrained network's signal fades to nothing."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            nn.init.uniform_(layer.weight, 0.4, 0.8)
            nn.init.uniform_(layer.bias, 0.2, 0.8)
    with torch.no_grad():
        module.train()(images(4))
    return module


def classifier(module: nn.Module, targets: tuple[str, ...] = EVERY_TARGET) -> Program:
    return Program(module, (images(1),), targets, [(images(1),) for _ in range(2)])


def mobilenet_v2() -> Program:
    return classifier(settled(torchvision.models.mobilenet_v2()), (*EVERY_TARGET, "u65_qdq"))


def resnet18() -> Program:
    return classifier(timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True))


def vit() -> Program:
    return classifier(timm.create_model("vit_tiny_patch16_224", depth=4))


def from_timm(name: str, **options: object) -> Program:
    return classifier(settled(timm.create_model(name, **options)))


def from_torchvision(name: str) -> Program:
    return classifier(settled(torchvision.models.get_model(name)))


NETWORKS: dict[str, Callable[[], Program]] = {"resnet18": resnet18, "mobilenet_v2": mobilenet_v2, "vit": vit}

MORE_NETWORKS: dict[str, Callable[[], Program]] = {
    "mobilenet_v3": partial(from_torchvision, "mobilenet_v3_small"),
    "squeezenet": partial(from_torchvision, "squeezenet1_1"),
    "shufflenet": partial(from_torchvision, "shufflenet_v2_x0_5"),
    "efficientnet": partial(from_timm, "test_efficientnet"),
    "convnext": partial(from_timm, "test_convnext"),
    "swin": partial(from_timm, "swin_tiny_patch4_window7_224", embed_dim=24, depths=(2, 2), num_heads=(2, 4)),
}
