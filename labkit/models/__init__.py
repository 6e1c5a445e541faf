"""Reference networks, written from their papers with labkit's public API."""

from labkit.models.alexnet import AlexNet
from labkit.models.lenet import LeNet5, LeNet5Fusion
from labkit.models.mobilenet import MobileNetV2, MobileNetV3, mobilenet_v3_large, mobilenet_v3_small
from labkit.models.resnet import ResNet, resnet18, resnet34, resnet50, resnet101
from labkit.models.shufflenet import ShuffleNetV2
from labkit.models.vgg import VGG, vgg11, vgg13, vgg16, vgg19

__all__ = [
    "VGG",
    "AlexNet",
    "LeNet5",
    "LeNet5Fusion",
    "MobileNetV2",
    "MobileNetV3",
    "ResNet",
    "ShuffleNetV2",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "vgg11",
    "vgg13",
    "vgg16",
    "vgg19",
]
