"""The record of finished outputs, which lets a second run skip them. `docs/files.md` defines its format."""

import hashlib
import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ffdenoise.files import require_regular

VERSION = 1


def file_digest(path: Path) -> str:
    require_regular(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Record:
    """Which contents were made from which under one set of settings. It may be shared by threads.

    Each rank appends to a file of its own, since appends from several hosts are not atomic, and reads those of all.
    """

    def __init__(self, settings: Mapping[str, Any], *, rank: int = 0) -> None:
        self._settings = json.loads(json.dumps(dict(settings)))
        self._name = f".ffdenoise-{rank}.jsonl"
        self._folders: dict[Path, set[tuple[str, str, str]]] = {}
        self._lock = threading.Lock()

    def holds(self, target: Path, *, source_digest: str) -> bool:
        """Whether `target`, as it is now, was made from that input."""
        with self._lock:
            if target.parent not in self._folders:
                self._folders[target.parent] = self._load(target.parent)
        return (target.name, source_digest, file_digest(target)) in self._folders[target.parent]

    def add(self, target: Path, *, source_digest: str, target_digest: str) -> None:
        entry = {
            "version": VERSION,
            "output": target.name,
            "input_sha256": source_digest,
            "output_sha256": target_digest,
            "settings": self._settings,
        }
        with self._lock, (target.parent / self._name).open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            cut_short = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * cut_short + json.dumps(entry).encode() + b"\n")

    def _load(self, folder: Path) -> set[tuple[str, str, str]]:
        done = set()
        for path in filter(Path.is_file, folder.glob(".ffdenoise-*.jsonl")):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # A line that a crash cut short vouches for nothing.
                    entry = json.loads(line)
                    if entry["version"] == VERSION and entry["settings"] == self._settings:
                        done.add((entry["output"], entry["input_sha256"], entry["output_sha256"]))
        return done
