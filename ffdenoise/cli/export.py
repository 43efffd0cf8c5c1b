"""`ffdenoise export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ffdenoise.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="MODEL", help="a shipped model or a checkpoint")
    parser.add_argument("--model", help="the same, as the other commands spell it")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a .onnx or .safetensors file (MODEL.onnx)")
    parser.add_argument("--scale", type=int, choices=(2, 4), help="for an LFDSR model as ONNX (2)")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def run(arguments: Namespace) -> int:
    from ffdenoise.checkpoints.catalog import locate

    if not (model := arguments.name or arguments.model):
        raise InputError("name the model to export, such as ffdnet-color")
    source = locate(model)
    output = arguments.output or Path(f"{source.stem}.onnx")
    if output.suffix.lower() not in (".onnx", ".safetensors"):
        raise InputError(f"{output} must end in .onnx or .safetensors")
    if output.exists() and not arguments.overwrite:
        raise InputError(f"{output} exists: pass --overwrite to replace it")

    from ffdenoise.engines.export import export_onnx, export_safetensors

    if output.suffix.lower() == ".onnx":
        export_onnx(model, output, scale=arguments.scale)
    else:
        export_safetensors(model, output)
    print(f"wrote {output}")
    return 0
