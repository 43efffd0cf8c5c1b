"""The `ffdenoise` command.

Each command is a module with `add_arguments(parser)` and `run(arguments)`, which returns the exit code. It imports
heavy libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ffdenoise.cli.terminal import LineFormatter, printable, say
from ffdenoise.errors import InputError

COMMANDS = {
    "denoise": "Denoise files and folders",
    "upscale": "Denoise and enlarge files and folders, 2 or 4 times",
    "estimate": "Print the noise level of images, and optionally write its map",
    "test": "The one-image experiment: add noise, denoise, report PSNR, draw the comparison",
    "evaluate": "Score a model on a folder of images: PSNR and SSIM under a stated protocol",
    "prepare": "Build the HDF5 training and validation databases",
    "train": "Train a model",
    "degrade": "Make noisy and clean pairs with SCUNet's practical degradation",
    "export": "Write a model as ONNX",
    "download": "Fetch public image sets and the authors' checkpoints",
    "models": "List the shipped models",
}


class Parser(argparse.ArgumentParser):
    """Takes `_` and `-` alike in flags, and reports a mistake in one line."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        spelling = {flag.replace("_", "-"): flag for action in self._actions for flag in action.option_strings}
        words = [word.partition("=") for word in args]
        return super().parse_known_args(
            [spelling.get(flag.replace("_", "-"), flag) + equals + value for flag, equals, value in words], namespace
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)}\n")


def run_command(name: str, words: Sequence[str] | None = None, *, program: str | None = None) -> int:
    """Run one command on its arguments (by default the process's own), and return the exit code."""
    if name in ("denoise", "upscale", "estimate", "test") and "numpy" not in sys.modules:
        # These give NumPy only tiny matrices, and its idle threads would spin on the cores that the network needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    command = importlib.import_module(f"ffdenoise.cli.{name}")
    parser = Parser(prog=program, description=COMMANDS[name] + ".")
    command.add_arguments(parser)
    arguments = parser.parse_args(sys.argv[1:] if words is None else words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("ffdenoise"), logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return int(command.run(arguments))
    except (InputError, OSError, MemoryError) as error:
        say(f"{parser.prog}: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    parser = Parser(
        prog="ffdenoise",
        description="commands:\n" + "\n".join(f"  {name:10}{job}" for name, job in COMMANDS.items()),
        epilog="`ffdenoise COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above, then its arguments")
    name = parser.parse_args(words[:1]).command
    return run_command(name, words[1:], program=f"ffdenoise {name}")
