"""`ffdenoise evaluate`."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ffdenoise.evaluation.options import EvaluateOptions
from ffdenoise.files import atomic_write


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="clean images, or a folder that holds clean/ and noisy/")
    add("--noisy", type=Path, metavar="DIR", help="the noisy partners of the clean images, instead of added noise")
    add("--sigma", type=float, nargs="+", metavar="S", help="noise levels on 0..255 (15 25 50; with --scale, 0 5)")
    add("--scale", type=int, choices=(2, 4), help="score super-resolution: reduce each image, add noise, enlarge it")
    add("--model", metavar="M", help="a shipped model or a checkpoint (ffdnet; for pairs, auto; with --scale, lfdsr)")
    add("--clipped", action="store_true", help="clip and round the noisy images to 8 bits, as a file would be")
    add("--blind", action="store_true", help="estimate sigma instead of telling the model")
    add("--gray", action="store_true", help="turn colour images gray first")
    add("--seed", type=int, help="the seed of the noise (%(default)s)")
    add("--device", help="cpu, cuda, cuda:1... (CUDA where there is one)")
    add("--json", type=Path, metavar="FILE", help="also write the results, with each image's, to this file")
    parser.set_defaults(**asdict(EvaluateOptions()))


def _finite(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no infinity or NaN."""
    return {key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in items}


def run(arguments: Namespace) -> int:
    from ffdenoise.engines.loading import load_backend
    from ffdenoise.evaluation.scoring import describe_protocol, evaluate, find_examples, model_for

    options = EvaluateOptions(**{name: getattr(arguments, name) for name in vars(EvaluateOptions())})
    examples = find_examples(arguments.folder, arguments.noisy)
    paired = examples[0].noisy is not None
    model, protocol = model_for(options, paired=paired), describe_protocol(options, paired=paired)
    if model != "auto":
        load_backend(model, channels=3, device=options.device)
    print(f"{arguments.folder}: {len(examples)} images, model {model}\nProtocol: {protocol}.")
    print(f"{'sigma':>6}{'input':>8}{'PSNR':>8}{'SSIM':>8}{'FFDNet paper':>14}")
    rows = []
    for row in evaluate(arguments.folder, examples, options):
        sigma = "real" if row.sigma is None else f"{row.sigma:g}"
        paper = "-" if row.published is None else f"{row.published:.2f}"
        print(f"{sigma:>6}{row.noisy_psnr:8.3f}{row.psnr:8.3f}{row.ssim:8.4f}{paper:>14}", flush=True)
        rows.append(asdict(row, dict_factory=_finite))
    if arguments.json:
        report = {"format_version": 1, "folder": str(arguments.folder), "model": model, "protocol": protocol}
        with atomic_write(arguments.json) as path:
            path.write_text(json.dumps({**report, "results": rows}, indent=2) + "\n")
    return 0
