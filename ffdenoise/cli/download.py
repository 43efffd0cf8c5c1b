"""`ffdenoise download`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from ffdenoise.data.catalog import ENTRIES, USES, Entry, select
from ffdenoise.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"an entry, or {', '.join(USES)} or all; with none, list the entries")
    add("--root", type=Path, default=Path(), metavar="DIR", help="where datasets/ and models/ are (the current folder)")
    add("--mirror", metavar="URL", help="fetch from a web server that holds a copy of those two folders")
    add("--overwrite", action="store_true", help="replace files whose checksum is wrong")


def run(arguments: Namespace) -> int:
    if not arguments.names:
        for entry in ENTRIES:
            _describe(entry, arguments.root)
        print(f"Fetch with `ffdenoise download NAME...`, or by use: {', '.join(USES)}, all.")
        return 0
    if arguments.mirror is not None and not arguments.mirror.startswith(("http://", "https://")):
        raise InputError(f"--mirror must start with http:// or https://, not {arguments.mirror!r}")
    complete = [_download(entry, arguments) for entry in select(arguments.names)]
    return 0 if all(complete) else 1


def _describe(entry: Entry, root: Path) -> None:
    print(f"{entry.name} ({entry.use}): {entry.contents} -> {root / entry.folder}")
    print(f"  credit: {entry.credit}\n  terms: {entry.terms}", flush=True)


def _download(entry: Entry, arguments: Namespace) -> bool:
    from tqdm import tqdm

    from ffdenoise.data.download import ThrottledError, download

    _describe(entry, arguments.root)
    files, counts = entry.files, Counter[str]()
    if unpinned := sum(file.sha256 is None for file in files):
        print(f"  {unpinned} of its {len(files)} files have no known checksum, and are not verified")
    outcomes = download(entry, arguments.root, mirror=arguments.mirror, overwrite=arguments.overwrite)
    try:
        for outcome in tqdm(outcomes, total=len(files), unit="file", leave=False, disable=None):
            counts[outcome.status] += 1
            if outcome.status == "failed":
                tqdm.write(f"error: {outcome.message}", file=sys.stderr)
    except ThrottledError:
        raise
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return False
    print(f"  {counts['fetched']} fetched, {counts['present']} already there, {counts['failed']} failed")
    return not counts["failed"]
