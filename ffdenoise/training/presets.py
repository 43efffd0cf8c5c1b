"""The recipes behind the shipped models, which have those models' names, and the recipes of the papers."""

from dataclasses import replace
from typing import Any

from ffdenoise.training.recipe import Recipe

_MUON = Recipe(
    optimizer="muon", schedule="linear", clip_norm=1, no_orthog=True, bfloat16=True, epochs=20, save_every=50
)
_DECAYING = replace(_MUON, weight_decay=0.03)
_FFDNET = replace(_DECAYING, network={"batch_norm": False}, noise="mixed", loss="balanced", batch_size=14)
_FAST = replace(_FFDNET, family="fast", patch_size=64)
_BFFDNET = replace(
    _MUON,
    family="bffdnet",
    # A batch's statistics vary with its noise levels, which would blur the very thing being measured.
    network={"batch_norm": False},
    noise="estimation",
    noise_range=(0, 120),
    real_share=0.3,
    batch_size=32,
    patch_size=48,
    lr=2e-3,
    epochs=5,
)
_BLIND = replace(_DECAYING, loss="logarithmic", patch_size=64)
_REAL = replace(
    _DECAYING,
    family="profiled",
    network={"widths": [48, 64, 96], "blocks": [1, 2, 2], "estimator": [32, 64]},
    noise="profiled",
    batch_size=10,
    patch_size=64,
    lr=1.3e-3,
    steps=11_000,
    epochs=10,
)
_UNET = replace(_BLIND, family="unet", noise="realistic", batch_size=16, steps=18_000, epochs=10)
_MOSTLY_REAL = replace(_BLIND, noise_range=(0, 55), real_share=0.625, batch_size=8, lr=1.2e-3, steps=7000, epochs=8)
_PYRAMID: dict[str, Any] = {
    "family": "lfdsr",
    "scales": (2, 4),
    "noise_range": (0, 15),
    "val_noise": 5,
    "loss": "charbonnier",
}

_SHIPPED = {
    "ffdnet-gray": replace(_FFDNET, gray=True, patch_size=64, lr=8e-4, steps=36_000),
    "ffdnet-color": replace(_FFDNET, patch_size=52, lr=6.5e-4, steps=40_500),
    "fast-gray": replace(_FAST, gray=True, network={"widths": [48, 64], "blocks": [1, 3]}, lr=7e-4, steps=135_000),
    "fast-color": replace(_FAST, network={"widths": [64, 80], "blocks": [1, 3]}, lr=7e-4, steps=84_000),
    "bffdnet-gray": replace(_BFFDNET, gray=True, steps=4000),
    "bffdnet-color": replace(_BFFDNET, steps=4000),
    "real": _REAL,
    "real-gray": replace(_REAL, gray=True),
    "ridnet": replace(_MOSTLY_REAL, family="ridnet", network={"width": 32, "depth": 3}, noise="mixed"),
    "scunet": replace(
        _MOSTLY_REAL,
        family="scunet",
        network={"width": 32, "depths": [1, 1, 2, 1, 2, 1, 1], "predicts": "noise"},
        noise="practical",
        steps=9500,
    ),
    "lfdsr": replace(
        _DECAYING, **_PYRAMID, network={"width": 32}, batch_size=8, patch_size=96, steps=18_000, epochs=10
    ),
}

_ADAM = Recipe(schedule="halving", lr=1e-4, loss="l1", no_orthog=True, epochs=100, save_every=200)
_SCUNET = replace(_ADAM, family="scunet", batch_size=24, patch_size=128, steps=1_200_000)
_SCUNET_BLIND = replace(_SCUNET, noise="practical")
_RIDNET = replace(_ADAM, family="ridnet", batch_size=32, patch_size=80, halve_every=300_000, steps=1_000_000)
_LFDSR = replace(_ADAM, **_PYRAMID, batch_size=16, patch_size=128, lr=5e-4, halve_every=6000, steps=60_000)
# The paper lowers the rate when the training error stalls, and has no count of epochs. Those are IPOL's.
_FFDNET_PAPER = Recipe(
    network={"predicts": "image", "orthogonal": True}, no_orthog=True, steps=80 * 8000, save_every=200
)

_PAPERS = {
    "ffdnet-paper-gray": replace(_FFDNET_PAPER, gray=True, patch_size=70),
    "ffdnet-paper-color": replace(_FFDNET_PAPER, patch_size=50),
    "scunet-gaussian": replace(_SCUNET, noise_range=(25, 25), halve_every=200_000),
    "scunet-blind": _SCUNET_BLIND,
    "scunet-gan": replace(_SCUNET_BLIND, adversarial=True, averaging=0.999, lr=5e-5, steps=400_000),
    "ridnet-gaussian": replace(_RIDNET, noise_range=(25, 25)),
    "ridnet-real": replace(_RIDNET, noise="realistic"),
    "lfdsr-paper": _LFDSR,
    "lapsrn-plus": replace(_LFDSR, network={"denoiser": False}),
}

PRESETS = {name: replace(recipe, preset=name) for name, recipe in (_SHIPPED | _PAPERS).items()}


def family_recipe(family: str) -> Recipe:
    """The recipe of the family's shipped model, in colour. Another package's family gets FFDNet's."""
    borrowed = replace(_SHIPPED["ffdnet-gray"], network={})
    recipe = next((recipe for recipe in (*_SHIPPED.values(), _UNET) if recipe.family == family), borrowed)
    return replace(recipe, family=family, gray=False)


def fine_tuning(family: str) -> Recipe:
    """A short, gentle form of the family's preset. The reference's orthogonalisation would undo trained weights."""
    recipe = family_recipe(family)
    return replace(recipe, lr=recipe.lr / 5, weight_decay=0, patch_size=None, steps=2000, epochs=10)
