"""Reading files that may change, and writing them whole or not at all, and no more open than their sources."""

import os
import platform
import re
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from ffdenoise.errors import InputError

HOST = f"{zlib.crc32(platform.node().encode()):08x}"
PARTIAL = re.compile(r"\.[0-9a-f]{16}(?:-([0-9a-f]{8})-(\d{1,9}))?\.partial")  # with its writer's host and process
ABANDONED_SECONDS = 24 * 3600


class FileBytes:
    """A file that is sliced like bytes. Unlike a memory map, it does not kill the process if the file shrinks."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self._size)
        self._file.seek(start)
        if len(data := self._file.read(max(0, stop - start))) < stop - start:
            raise InputError("the file shrank while it was read")
        return data


def require_regular(path: Path) -> None:
    """Opening a pipe would wait for its other end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise InputError(f"{path}: it is a folder, a pipe or a device, and not a file")


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, source: Path | None = None) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block succeeds, and is removed if it fails.

    The result allows nothing that `source`, the file that it replaces or the umask forbids.
    """
    path = Path(path)
    for folder in reversed(missing_folders(path.parent)):
        folder.mkdir(exist_ok=True)
    _sweep_once(path.parent.absolute())
    temporary = path.with_name(f".{os.urandom(8).hex()}-{HOST}-{os.getpid()}.partial")
    limits = [other.stat() for other in (source, path) if other and other.exists()]
    mode = 0o666
    for limit in limits:
        mode &= limit.st_mode
    try:
        temporary.touch(mode, exist_ok=False)
        created = temporary.stat()
        mode &= created.st_mode
        if any(limit.st_gid != created.st_gid for limit in limits):
            mode &= 0o707 | (mode & 0o7) << 3  # To that file, this one's group are strangers.
        _set_mode(temporary, mode | 0o600)
        yield temporary
        _set_mode(temporary, mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def missing_folders(folder: Path) -> list[Path]:
    """What must be made for `folder` to exist, deepest first."""
    missing = []
    while not os.path.lexists(folder) and folder != folder.parent:
        missing.append(folder)
        folder = folder.parent
    return missing


def require_writable(folder: Path) -> None:
    """Try it, since permissions do not tell of a read-only disk."""
    import tempfile

    existing = [folder, *(path.parent for path in missing_folders(folder))][-1]
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def sweep(folder: Path) -> None:
    """Remove the temporary files of writers that were killed. Those of another host are given a day."""
    for path in folder.glob(".*.partial"):
        if found := PARTIAL.fullmatch(path.name):
            with suppress(OSError):  # Another rank may be sweeping too.
                dead = found[1] == HOST and _has_ended(int(found[2]))
                if dead or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()


_sweep_once = cache(sweep)


def _has_ended(process: int) -> bool:
    if os.name != "posix":
        return True  # Windows refuses to remove a file that is still open.
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # FAT and some network shares have no modes.
        path.chmod(mode)
