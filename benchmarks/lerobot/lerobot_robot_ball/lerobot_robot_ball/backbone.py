"""A narrow ResNet for pictures of 32 pixels. ResNet-18 has 30 times its weights, and needs a GPU to train."""

from collections import OrderedDict

from torch import nn
from torchvision.models.resnet import BasicBlock

WIDTHS = (16, 32, 48, 64, 128)


def resnet_narrow(norm_layer: type[nn.Module], **_: object) -> nn.Module:
    """With the names that ACT reads of a torchvision ResNet: `layer4` and `fc`."""
    parts = OrderedDict(conv1=nn.Conv2d(3, WIDTHS[0], 4, stride=2, padding=1), relu=nn.ReLU())
    for number in range(1, 5):
        before, after = WIDTHS[number - 1 : number + 1]
        shortcut = nn.Conv2d(before, after, 2, stride=2)
        parts[f"layer{number}"] = BasicBlock(before, after, 2, shortcut, norm_layer=norm_layer)
    return nn.Sequential(parts | {"fc": nn.Linear(WIDTHS[-1], 1)})
