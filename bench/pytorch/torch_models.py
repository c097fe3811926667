"""Lockstep's models as PyTorch modules, with the same tensor names and shapes."""

from collections import OrderedDict

from torch import nn
from torchvision.models import resnet

Shape = tuple[int, int, int]  # Channels, height, width.


def named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def mlp(shape: Shape, classes: int) -> nn.Module:
    return named(
        flatten=nn.Flatten(),
        fc1=nn.Linear(shape[0] * shape[1] * shape[2], 512),
        relu1=nn.ReLU(inplace=True),
        fc2=nn.Linear(512, 512),
        relu2=nn.ReLU(inplace=True),
        fc3=nn.Linear(512, classes),
    )


def lenet(shape: Shape, classes: int) -> nn.Module:
    height, width = (((side - 4) // 2 - 4) // 2 for side in shape[1:])
    return named(
        conv1=nn.Conv2d(shape[0], 20, 5),
        relu1=nn.ReLU(inplace=True),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(20, 50, 5),
        relu2=nn.ReLU(inplace=True),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        fc=nn.Linear(50 * height * width, classes),
    )


def resnet20_stage(before: int, width: int) -> nn.Module:
    if before == width:
        first = resnet.BasicBlock(width, width)
    else:
        projection = nn.Sequential(nn.Conv2d(before, width, 1, stride=2, bias=False), nn.BatchNorm2d(width))
        first = resnet.BasicBlock(before, width, stride=2, downsample=projection)
    return nn.Sequential(first, resnet.BasicBlock(width, width), resnet.BasicBlock(width, width))


def resnet20(shape: Shape, classes: int) -> nn.Module:
    return named(
        conv1=nn.Conv2d(shape[0], 16, 3, padding=1, bias=False),
        bn1=nn.BatchNorm2d(16),
        relu=nn.ReLU(inplace=True),
        layer1=resnet20_stage(16, 16),
        layer2=resnet20_stage(16, 32),
        layer3=resnet20_stage(32, 64),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(64, classes),
    )


def build(name: str, shape: Shape = (1, 28, 28), classes: int = 10) -> nn.Module:
    own = {"mlp": mlp, "lenet": lenet, "resnet20": resnet20}
    if name in own:
        return own[name](shape, classes)
    model = {"resnet18": resnet.resnet18, "resnet50": resnet.resnet50}[name](num_classes=classes)
    model.conv1 = nn.Conv2d(shape[0], 64, 7, stride=2, padding=3, bias=False)
    nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out")
    return model
