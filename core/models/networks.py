"""The papers' networks and a small fast one, registered with timm."""

from itertools import pairwise
from typing import Any

from timm.models import register_model
from timm.models.resnet import Bottleneck, ResNet
from torch import Tensor, nn


class PooledNetwork(nn.Module):
    """Layers, a global average and a linear head, behind timm's interface."""

    def __init__(self, layers: list[nn.Module], width: int, num_classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.num_features = width
        self.head = nn.Linear(width, num_classes) if num_classes else nn.Identity()

    def forward_features(self, images: Tensor) -> Tensor:
        return self.layers(images)

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        pooled = features.mean((2, 3))
        return pooled if pre_logits else self.head(pooled)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


class PreActBlock(nn.Module):
    """DivideMix's variant: the shortcut starts after the first activation."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.main = nn.Sequential(
            *_convolution(inputs, outputs, stride), nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        )
        self.shortcut = (
            nn.Identity()
            if inputs == outputs
            else nn.Conv2d(inputs, outputs, 1, stride, bias=False)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        activated = self.activate(inputs)
        return self.main(activated) + self.shortcut(activated)


def _convolution(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


@register_model
def o2u_cnn7(num_classes: int = 10, **_: Any) -> nn.Module:
    """Pools before it normalises, which makes the costliest layers' BatchNorm 4 times smaller."""
    layers = _convolution(3, 16)
    for inputs, outputs in pairwise((16, 48, 96, 160)):
        widen, *activate = _convolution(inputs, outputs)
        layers += [widen, nn.MaxPool2d(2), *activate, *_convolution(outputs, outputs)]
    return PooledNetwork(layers, 160, num_classes)


@register_model
def o2u_cnn9(num_classes: int = 10, **_: Any) -> nn.Module:
    """O2U-Net's 9-layer CNN, for 28 px and more."""
    layers: list[nn.Module] = []
    widths = (3, 128, 128, 128, 256, 256, 256, 512, 256, 128)
    for depth, (inputs, outputs) in enumerate(pairwise(widths), start=1):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1 if depth <= 6 else 0)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.01, inplace=True)]
        if depth in (3, 6):
            layers += [nn.MaxPool2d(2), nn.Dropout2d(0.25)]
    return PooledNetwork(layers, 128, num_classes)


@register_model
def o2u_resnet101(num_classes: int = 10, **_: Any) -> nn.Module:
    """ResNet-101 with a stem for 32 px."""
    block: Any = Bottleneck
    network: Any = ResNet(block, (3, 4, 23, 3), num_classes=num_classes, zero_init_last=False)
    network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return network


@register_model
def o2u_preact_resnet18(num_classes: int = 10, **_: Any) -> nn.Module:
    layers = _convolution(3, 64)
    for inputs, outputs in pairwise((64, 64, 128, 256, 512)):
        stride = 1 if inputs == outputs else 2
        layers += [PreActBlock(inputs, outputs, stride), PreActBlock(outputs, outputs, 1)]
    return PooledNetwork(layers, 512, num_classes)
