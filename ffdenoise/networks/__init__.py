"""The network families, by the name that checkpoints and recipes use."""

from ffdenoise.networks.base import Denoiser, Network, Upscaler
from ffdenoise.networks.bffdnet import BFFDNet
from ffdenoise.networks.ffdnet import FFDNet
from ffdenoise.networks.lfdsr import LFDSR
from ffdenoise.networks.ridnet import RIDNet
from ffdenoise.networks.scunet import SCUNet
from ffdenoise.networks.unet import FastNet, LightUNet

FAMILIES: dict[str, type[Network]] = {
    family.family: family for family in (FFDNet, BFFDNet, FastNet, LightUNet, RIDNet, SCUNet, LFDSR)
}

__all__ = [
    "FAMILIES",
    "LFDSR",
    "BFFDNet",
    "Denoiser",
    "FFDNet",
    "FastNet",
    "LightUNet",
    "Network",
    "RIDNet",
    "SCUNet",
    "Upscaler",
]
