"""ResNet-18, trained on ImageNet's labels, as a peer for the models of neurons.

Its weights are timm's `resnet18.a1_in1k` (Wightman et al., 2021).
"""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import max_pool2d, relu

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LAYERS = ["layer1", "layer2", "layer3", "layer4"]


def convolution(n_inputs, n_outputs, side, stride=1):
    return nn.Conv2d(n_inputs, n_outputs, side, stride, side // 2, bias=False)


class Block(nn.Module):
    def __init__(self, n_inputs, n_outputs, stride):
        super().__init__()
        self.conv1 = convolution(n_inputs, n_outputs, 3, stride)
        self.conv2 = convolution(n_outputs, n_outputs, 3)
        self.bn1, self.bn2 = nn.BatchNorm2d(n_outputs), nn.BatchNorm2d(n_outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            shortcut = convolution(n_inputs, n_outputs, 1, stride)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(n_outputs))

    def forward(self, x):
        hidden = relu(self.bn1(self.conv1(x)))
        return relu(self.bn2(self.conv2(hidden)) + self.downsample(x))


class ResNet18(nn.Module):
    """It takes images from 0 to 1, and stops after `n_stages` of its four stages."""

    def __init__(self, n_stages=4):
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.stages = LAYERS[:n_stages]
        for number, name in enumerate(self.stages):
            width = 64 << number
            first = Block(width // 2, width, 2) if number else Block(width, width, 1)
            self.add_module(name, nn.Sequential(first, Block(width, width, 1)))
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, images):
        mean, deviation = (torch.tensor(each)[:, None, None] for each in (MEAN, DEVIATION))
        x = max_pool2d(relu(self.bn1(self.conv1((images - mean) / deviation))), 3, 2, 1)
        for name in self.stages:
            x = getattr(self, name)(x)
        return x
