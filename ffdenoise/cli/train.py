"""`ffdenoise train`, which is `train.py`."""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields, replace
from typing import Any

from ffdenoise.errors import InputError
from ffdenoise.training.presets import PRESETS, family_recipe, fine_tuning
from ffdenoise.training.recipe import NOISE_MODELS, Recipe


def _setting(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    if not value:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    try:
        return key, json.loads(value.lower())
    except ValueError:
        return key, value


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Defaults in brackets are the reference's recipe. A preset has its own, and flags override both."
    parser.add_argument("--log_dir", default="logs", metavar="DIR", help="where the run's files go (logs)")
    parser.add_argument("--resume_training", "--r", action="store_true", help="continue the run in --log_dir")
    parser.add_argument("--device", help="cpu, cuda, cuda:1... (CUDA where there is one)")

    def add(*flags: str, help: str, **options: Any) -> None:
        action = parser.add_argument(*flags, default=SUPPRESS, **options)
        default = getattr(Recipe(), action.dest)
        action.help = f"{help} ({str(default).strip('()').replace(',', '')})" if default else help

    add("--preset", choices=PRESETS, help="the recipe of a shipped model or of a paper: %(choices)s", metavar="NAME")
    add("--family", metavar="NAME", help="the kind of network, ours or an installed package's, with a recipe for it")
    add("--network", nargs="+", type=_setting, metavar="KEY=VALUE", help="change the network: width=48 attention=false")
    add("--minutes", type=float, help="fit the schedule to this time budget")
    add("--steps", type=int, help="fit the schedule to this many steps")
    add("--gray", action="store_true", help="train on the gray databases")
    add("--data_dir", metavar="DIR", help="the folder that holds the databases")
    add("--init_from", metavar="MODEL", help="fine-tune this checkpoint or shipped model; by default gently")
    add("--batch_size", type=int, help="patches a step, over all processes")
    add("--patch_size", type=int, help="train on random crops of this side instead of the database's patches")
    add("--epochs", "--e", type=int, help="passes over the patches; with --steps or --minutes, equal parts of the run")
    add("--milestone", nargs=2, type=int, help="after these epochs the rate is a tenth, then a thousandth")
    add("--lr", type=float, help="the learning rate at its highest")
    add("--weight_decay", type=float, help="decoupled weight decay")
    add("--estimator_only", action="store_true", help="for the real models: train only their noise estimator")
    add("--float32", action="store_true", help="train without mixed precision")
    add("--no_orthog", action="store_true", help="leave out the SVD orthogonalisation")
    add("--orthog_every", type=int, help="steps between orthogonalisations")
    add("--noise", choices=NOISE_MODELS, help="the noise model; a database of pairs brings its own noise")
    add("--noiseIntL", dest="noise_range", nargs=2, type=float, metavar="SIGMA", help="range of the training noise")
    add("--val_noiseL", dest="val_noise", type=float, metavar="SIGMA", help="level of the validation noise")
    add("--pairs_dir", metavar="DIR", help="a folder with a second database, of real pairs, to mix in")
    add("--real_share", type=float, help="the share of each batch that comes from --pairs_dir")
    add("--scales", nargs="+", type=int, choices=(2, 4), help="for LFDSR: the factors to train")
    add("--halve_every", type=int, metavar="STEPS", help="for the papers' presets: steps between halvings of the rate")
    add("--vgg", metavar="FILE", help="for scunet-gan: VGG19's weights, instead of downloading timm/vgg19.tv_in1k")
    add("--seed", type=int, help="the seed of the weights, the patches and the noise (0)")
    add("--save_every", type=int, help="steps between logged losses")
    add("--save_every_epochs", type=int, help="epochs between the checkpoints that are kept")
    add("--checkpoint_seconds", type=float, help="seconds between updates of ckpt.pth")


def _new_recipe(given: dict[str, Any]) -> Recipe:
    from ffdenoise.checkpoints.store import load_network

    base = Recipe()
    if "preset" in given:
        base = PRESETS[given["preset"]]
        if given.get("gray") and given["preset"].endswith("-color"):
            raise InputError(f"the preset {base.preset} trains on colour images, so it cannot take --gray")
        if given.get("family", base.family) != base.family:
            base = replace(base, network={})
    elif "init_from" in given:
        base = fine_tuning(load_network(given["init_from"]).family)
    elif "family" in given:
        base = family_recipe(given["family"])
    if "epochs" in given:
        base = replace(base, steps=None)
    if "init_from" in given and given.keys() & {"network", "family"}:
        raise InputError("--init_from brings its own network, so it cannot take --network or --family")
    return replace(base, **given | {"network": base.network | given.get("network", {})})


def run(arguments: Namespace) -> int:
    from ffdenoise.training.loop import Interrupted, resume, train

    names = {field.name for field in fields(Recipe)}
    given = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
        if name in names
    }
    if "network" in given:
        given["network"] = dict(given["network"])
    if "steps" in given:
        given.setdefault("minutes", None)
    try:
        if arguments.resume_training:
            resume(arguments.log_dir, device=arguments.device, **given)
        else:
            train(_new_recipe(given), arguments.log_dir, device=arguments.device)
    except Interrupted as stop:
        return 128 + stop.args[0]
    return 0
