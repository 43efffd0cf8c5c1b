"""The perceptual loss of BSRGAN and SCUNetG: the L1 distance between VGG19's features."""

from pathlib import Path

import pooch
import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.checkpoints.store import read_torch_file
from ffdenoise.errors import InputError

ADDRESS = "https://huggingface.co/timm/vgg19.tv_in1k/resolve/main/model.safetensors"
STAGES = ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4))
"""Each stage's width and number of convolutions."""
TAPS = {2: 0.1, 7: 0.1, 16: 1, 25: 1, 34: 1}
"""The weight of the last convolution of each stage, before its ReLU, by its index in torchvision's `features`."""
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def vgg19_features() -> nn.Sequential:
    layers, inputs = nn.Sequential(), 3
    for width, count in STAGES:
        for _ in range(count):
            layers.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()])
            inputs = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return nn.Sequential(*list(layers)[: max(TAPS) + 1])


def _download() -> Path:
    try:
        return Path(pooch.retrieve(ADDRESS, None, "vgg19.tv_in1k.safetensors", pooch.os_cache("ffdenoise")))
    except OSError as error:
        raise InputError(f"cannot fetch {ADDRESS} ({type(error).__name__}): give the file with --vgg") from error


class PerceptualLoss(nn.Module):
    """`path` is timm's `model.safetensors` or torchvision's `.pth`. Without one, timm's is downloaded and cached."""

    def __init__(self, path: str | None) -> None:
        super().__init__()
        file = Path(path) if path else _download()
        if not file.is_file():
            raise InputError(f"{file}: no such file")
        content = read_torch_file(file)
        tensors = content.get("state_dict", content)
        with torch.device("meta"):
            self.features = vgg19_features()
        try:
            self.load_state_dict({name: tensors[name].float() for name in self.state_dict()}, assign=True)
        except (KeyError, RuntimeError) as error:
            raise InputError(f"{file} does not hold VGG19's features") from error
        self.requires_grad_(False)
        self.mean, self.deviation = (nn.Buffer(torch.tensor(values).view(3, 1, 1)) for values in (MEAN, DEVIATION))

    def forward(self, estimate: Tensor, clean: Tensor) -> Tensor:
        estimate, clean = ((images - self.mean) / self.deviation for images in (estimate, clean))
        terms = []
        for index, layer in enumerate(self.features):
            estimate, clean = layer(estimate), layer(clean)
            if index in TAPS:
                terms.append(TAPS[index] * functional.l1_loss(estimate, clean))
        return torch.stack(terms).sum()
