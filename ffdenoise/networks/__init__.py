"""The network families, by the name that checkpoints and recipes use."""

from importlib.metadata import entry_points

from ffdenoise.errors import InputError
from ffdenoise.networks.base import Denoiser, Network, Upscaler
from ffdenoise.networks.bffdnet import BFFDNet
from ffdenoise.networks.ffdnet import FFDNet
from ffdenoise.networks.lfdsr import LFDSR
from ffdenoise.networks.profiled import ProfiledNet
from ffdenoise.networks.ridnet import RIDNet
from ffdenoise.networks.scunet import SCUNet
from ffdenoise.networks.unet import FastNet, LightUNet

FAMILIES: dict[str, type[Network]] = {
    family.family: family for family in (FFDNet, BFFDNet, FastNet, LightUNet, ProfiledNet, RIDNet, SCUNet, LFDSR)
}
ENTRY_POINTS = "ffdenoise.families"
"""The group under which other packages declare their families."""

__all__ = [
    "FAMILIES",
    "LFDSR",
    "BFFDNet",
    "Denoiser",
    "FFDNet",
    "FastNet",
    "LightUNet",
    "Network",
    "ProfiledNet",
    "RIDNet",
    "SCUNet",
    "Upscaler",
    "family_names",
    "find_family",
]


def family_names() -> list[str]:
    """Ours, then those of installed packages."""
    return list(dict.fromkeys([*FAMILIES, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def find_family(name: str) -> type[Network]:
    """A name is only ever looked up among installed entry points, so a checkpoint cannot choose what is imported."""
    if name in FAMILIES:
        return FAMILIES[name]
    point = next(iter(entry_points(group=ENTRY_POINTS, name=name)), None)
    if point is None:
        raise InputError(f"no installed package has the family {name!r}; there are {', '.join(family_names())}")
    try:
        family = point.load()
    except Exception as error:  # Importing another package can raise anything.
        raise InputError(f"the family {name} cannot be imported from {point.value}: {error}") from error
    if not (isinstance(family, type) and issubclass(family, Network) and getattr(family, "family", None) == name):
        raise InputError(f"{point.value} must be a subclass of ffdenoise.networks.Network whose family is {name!r}")
    return family
