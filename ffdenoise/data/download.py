"""Fetching an entry of the catalog. A file takes its name only when it is whole and its checksum is right."""

import logging
import re
import tempfile
import threading
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import pooch

from ffdenoise.data.catalog import Entry, File
from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write, require_writable

CONNECTIONS = 6
TIMEOUT_SECONDS = 30
TRIES, NOTICE_SECONDS, MAX_WAIT_SECONDS = 5, 5, 120
RAW_FILES, ARCHIVES = "https://raw.githubusercontent.com", "https://codeload.github.com"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    status: Literal["fetched", "present", "failed"]
    message: str = ""


class ThrottledError(InputError):
    """The server wants no more requests for now, for any entry."""


class RefusedError(InputError):
    """One file cannot be had, though others may."""


class Client:
    """Makes requests from several threads. When the server asks one of them to wait, all do."""

    def __init__(self) -> None:
        self._resume = 0.0
        self.stopped = threading.Event()
        self._cause = InputError("the download was stopped")

    def get(self, address: str, path: Path) -> None:
        for attempt in range(1, TRIES + 1):
            while not self.stopped.is_set() and (left := self._resume - time.monotonic()) > 0:
                self.stopped.wait(left)
            if self.stopped.is_set():
                raise self._cause
            try:
                pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16)(address, str(path), None)
                return
            except OSError as error:
                # The errors of `requests`, which pooch passes on, are the ones with a `response`.
                if not hasattr(error, "response"):
                    raise
                if error.response is None:
                    raise InputError(f"cannot fetch {address}: {_first_cause(error)}") from error
                self._back_off(address, error.response, attempt)

    def _back_off(self, address: str, response: Any, attempt: int) -> None:
        answer, asked = f"answered {response.status_code} {response.reason}", response.headers.get("Retry-After", "")
        if response.status_code != 429 and not asked:
            raise RefusedError(f"the server {answer}")
        date, host = parsedate_tz(asked), urlsplit(address).netloc
        seconds = int(asked) if asked.isdecimal() else max(0, mktime_tz(date) - time.time()) if date else 2**attempt
        if seconds > MAX_WAIT_SECONDS or attempt == TRIES:
            when = f"in {seconds:.0f} s" if seconds > MAX_WAIT_SECONDS else "later"
            self._cause = ThrottledError(f"{host} {answer}; run this again {when}, to fetch what is still missing")
            self.stopped.set()
            raise self._cause
        if seconds >= NOTICE_SECONDS and self._resume < time.monotonic():
            log.info("%s %s: waiting %.0f s", host, answer, seconds)
        self._resume = max(self._resume, time.monotonic() + seconds)


def download(entry: Entry, root: Path, *, mirror: str | None = None, overwrite: bool = False) -> Iterator[Outcome]:
    """Fetch what `root` lacks of an entry, and yield each file's outcome.

    `mirror` is the address of a copy of `root`, to ask instead of the public one. A file that is refused or wrong does
    not stop the others. A server that cannot be reached raises, since every other file would wait for it in turn.
    """
    folder, files, missing, client = root / entry.folder, entry.files, [], Client()
    for file in files:
        if not (path := folder / file.name).exists():
            missing.append(file)
        elif _is_intact(path, file):
            yield Outcome("present")
        elif overwrite:
            missing.append(file)
        else:
            yield Outcome("failed", f"{path} differs from the published file; --overwrite replaces it")
    if missing:
        require_writable(folder)
    # By address: the files that it gives, each with its name in there if the address is a ZIP archive.
    requests: dict[str, list[tuple[File, str]]] = {}
    for file in missing:
        address, member = _place(entry, file, mirror, in_bulk=2 * len(missing) > len(files))
        requests.setdefault(address, []).append((file, member))

    def fetch(address: str) -> list[Outcome]:
        wanted = requests[address]
        if not any(member for _, member in wanted):
            return [_store(partial(client.get, address), file, folder, address) for file, _ in wanted]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                client.get(address, archive := Path(scratch, "archive.zip"))
            except RefusedError as error:
                return [Outcome("failed", f"{address}, for {file.name}: {error}") for file, _ in wanted]
            return [_store(partial(_extract, archive, member), file, folder, address) for file, member in wanted]

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        try:
            for outcomes in pool.map(fetch, requests):
                yield from outcomes
        finally:
            client.stopped.set()


def _place(entry: Entry, file: File, mirror: str | None, *, in_bulk: bool) -> tuple[str, str]:
    """The address to ask for a file, and the file's name in there if that is a ZIP archive."""
    if mirror:
        return f"{mirror.rstrip('/')}/{quote(f'{entry.folder}/{file.name}')}", ""
    parts = re.fullmatch(rf"{re.escape(RAW_FILES)}/([^/]+)/([^/]+)/([^/]+)(.*)", entry.address)
    if in_bulk and entry.fills_repository and parts:
        owner, name, commit, inner = parts.groups()
        return f"{ARCHIVES}/{owner}/{name}/zip/{commit}", f"{name}-{commit}{inner}/{file.source}"
    return f"{entry.address}/{quote(file.source)}", file.member


def _is_intact(path: Path, file: File) -> bool:
    return file.sha256 is None or pooch.file_hash(str(path)) == file.sha256


def _store(fill: Callable[[Path], None], file: File, folder: Path, address: str) -> Outcome:
    try:
        with atomic_write(folder / file.name) as temporary:
            fill(temporary)
            if not _is_intact(temporary, file):
                raise RefusedError("what arrived does not have the published SHA-256")
    except RefusedError as error:
        return Outcome("failed", f"{address}: {error}")
    return Outcome("fetched")


def _extract(archive: Path, member: str, path: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as contents:
            path.write_bytes(contents.read(member))
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise RefusedError(f"not a ZIP archive that holds {member}") from error


def _first_cause(error: BaseException) -> str:
    """Such as "Connection refused", which the HTTP libraries wrap in several layers of their own words."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return " ".join(str(getattr(error, "strerror", None) or error).split())
