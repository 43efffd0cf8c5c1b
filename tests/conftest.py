from pathlib import Path

import pytest
import safetensors.torch
import skimage.data
import torch

from ffdenoise.data.prepare import prepare_data
from ffdenoise.images import write_image
from ffdenoise.training.perceptual import vgg19_features

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material beside the checkout: test sets, the authors' weights and their outputs."""
    if not (SHARED / "oracles").is_dir():
        pytest.skip("the reference material in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def photo():
    """A 160x192 colour crop with a face, hair and a flag."""
    return skimage.data.astronaut()[30:190, 100:292].copy()


@pytest.fixture(scope="session")
def gray_photo():
    return skimage.data.camera()[70:230, 170:362].copy()


@pytest.fixture(scope="session")
def image_folders(tmp_path_factory):
    """Small folders of training and validation images. The validation image has odd sides."""
    root = tmp_path_factory.mktemp("images")
    for number, image in enumerate([skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()]):
        write_image(root / "train" / f"{number}.png", image[100:196, 150:246])
    write_image(root / "val" / "odd.png", skimage.data.astronaut()[300:349, 200:251])
    return root / "train", root / "val"


@pytest.fixture(scope="session")
def databases(image_folders, tmp_path_factory):
    """A folder with gray and colour databases of 16x16 patches."""
    folder = tmp_path_factory.mktemp("databases")
    for gray in (True, False):
        prepare_data(*image_folders, 16, 16, gray_mode=gray, output_dir=folder)
    return folder


@pytest.fixture(scope="session")
def vgg(tmp_path_factory):
    """Seeded weights in the layout of timm's VGG19, which has a classifier too."""
    torch.manual_seed(0)
    tensors = {f"features.{name}": tensor for name, tensor in vgg19_features().state_dict().items()}
    for name, tensor in tensors.items():
        if name.endswith("weight"):
            torch.nn.init.kaiming_normal_(tensor)
    path = tmp_path_factory.mktemp("vgg") / "model.safetensors"
    safetensors.torch.save_file(tensors | {"head.fc.bias": torch.zeros(1000)}, path)
    return path
