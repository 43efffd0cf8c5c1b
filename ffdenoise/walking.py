"""Listing the files of a tree, whatever its links do."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path


def real_path(path: Path) -> Path:
    """`Path.resolve`, except that a looping link is no error."""
    return Path(os.path.realpath(path))


def walk(
    folder: Path, *, recursive: bool = True, closed: Collection[Path] = (), elsewhere: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield all but folders, and the folders that cannot be listed. Each is entered once, by its own name if possible.

    Hidden subfolders and those in `closed` are not entered. Links lead neither into those, nor into the folders
    `elsewhere`, nor up. Both hold real paths.
    """
    root = real_path(folder)
    lineage = {root, *root.parents}
    seen = set(map(str, (*lineage, *closed)))
    pending, links = [(folder, str(root))], deque[Path]()
    while pending or links:
        if not pending:
            target = real_path(link := links.popleft())
            barred = any(path in closed or path in elsewhere for path in {target, *target.parents} - lineage)
            if barred or str(target) in seen:
                continue
            seen.add(str(target))
            pending.append((link, str(target)))
        parent, real = pending.pop()
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            if parent == folder:
                raise
            yield parent
            continue
        for entry in entries:
            path, inner = parent / entry.name, real + os.sep + entry.name
            if not (os.path.isdir(path) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                yield path
            elif recursive and not entry.name.startswith("."):
                if entry.is_symlink():
                    links.append(path)
                elif inner not in seen:
                    seen.add(inner)
                    pending.append((path, inner))
