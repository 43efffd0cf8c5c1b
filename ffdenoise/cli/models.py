"""`ffdenoise models`."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--verbose", "-v", action="store_true", help="also say how each was trained")


def run(arguments: Namespace) -> int:
    from ffdenoise.checkpoints.catalog import SHIPPED, shipped_description, shipped_path

    for name, purpose in SHIPPED.items():
        path = shipped_path(name)
        print(f"{name:15}{path.stat().st_size / 1e6:4.1f} MB  {purpose}")
        if arguments.verbose:
            training = shipped_description(path)["training"]
            print(
                f"{'':24}--preset {training['recipe']['preset']}: {training['step']} steps, "
                f"{training['processor_seconds'] / 60:.0f} processor minutes, on {', '.join(training['data'])}"
            )
    print("\n`ffdnet` and `fast` pick gray or colour weights by the image. `auto`, the default, picks by the noise.")
    return 0
