"""Which input is written where. Whatever would lose data is refused here, before any work."""

import os
import tempfile
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ffdenoise.errors import InputError
from ffdenoise.files import require_writable
from ffdenoise.images import find_images, format_for, has_image_name, read_header, why_unread
from ffdenoise.walking import real_path

DEFAULT_FOLDER = Path("denoised")


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    by_suffix: bool = False  # The target's suffix picks its format, even if its name is the source's.


@dataclass(frozen=True, kw_only=True)
class Plan:
    jobs: list[Job]
    passed_over: list[Path]


def plan_jobs(
    inputs: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str] | None = None,
    *,
    recursive: bool = False,
    default_folder: Path = DEFAULT_FOLDER,
    protected: Iterable[Path] = (),
    excluded: Iterable[Path] = (),
    suffix: str | None = None,
) -> Plan:
    """Map files and folders to their outputs, in an order that depends on the arguments and the names alone.

    A lone folder's files go straight into the output folder; among several inputs, a folder keeps its name there.
    `protected` are further files that the run reads, and so must not write. `excluded` are further folders that it
    writes, and so must not search. `suffix`, such as ".png", is the format of all outputs.
    """
    paths = list({_identity(path): path for path in map(Path, inputs)}.values())
    passed_over = []
    if output is None:
        # A shell's `*` names the default folder from the second run on.
        passed_over = [path for path in paths if real_path(path).is_relative_to(real_path(default_folder))]
        paths = [path for path in paths if path not in passed_over]
        if passed_over and not paths:
            raise InputError(f"{passed_over[0]}: results go to {default_folder}/, which is not read; choose another -o")
    destination = default_folder if output is None else Path(output)
    if output is not None and _names_a_file(output, paths):
        if suffix and _with_format(destination, suffix) != destination:
            raise InputError(f"-o {destination} and --format {suffix[1:]} name different formats")
        jobs, folder = [Job(paths[0], destination)], destination.parent
    else:
        if destination.exists() and not destination.is_dir():
            raise InputError(f"{destination} is a file, but the results need a folder")
        jobs, folder = [], destination
        closed = {real_path(path) for path in (destination, default_folder, *excluded)}
        folders = {real_path(path) for path in paths if path.is_dir()}
        for path in paths:
            if path.is_dir():
                if destination.exists() and path.samefile(destination):
                    raise InputError(f"{path} is both an input and the output folder; inputs are never overwritten")
                images, others = find_images(path, recursive=recursive, closed=closed, elsewhere=folders)
                top = destination if len(paths) == 1 else destination / Path(os.path.abspath(path)).name  # noqa: PTH100
                jobs += [Job(image, top / image.relative_to(path)) for image in images]
                passed_over += others
            elif len(paths) == 1 or _may_be_image(path):
                jobs.append(Job(path, destination / path.name))
            else:
                passed_over.append(path)
    if not jobs:
        hint = "" if recursive else " (subfolders are searched only with --recursive)"
        hint = next((f" ({path}: {reason})" for path in passed_over if (reason := why_unread(path))), hint)
        raise InputError(f"no images in {', '.join(map(str, paths))}{hint}")
    if suffix:
        jobs = [Job(job.source, _with_format(job.target, suffix), by_suffix=True) for job in jobs]
    require_writable(folder)
    _require_distinct_targets(jobs, destination)
    _require_inputs_kept(jobs, protected)
    return Plan(jobs=jobs, passed_over=passed_over)


def require_one_depth(jobs: Iterable[Job], option: str) -> None:
    """Refuse `option`, which is in the units of the pixel values, if the files do not share those units."""
    examples: dict[str, Path] = {}
    for job in jobs:
        with suppress(InputError):  # An unreadable file is reported when its turn comes.
            examples.setdefault(read_header(job.source).depth, job.source)
        if len(examples) > 1:
            depths = " and ".join(f"{path} is {depth}" for depth, path in examples.items())
            raise InputError(f"one {option} cannot serve different bit depths: {depths}; run them apart, or omit it")


def _with_format(path: Path, suffix: str) -> Path:
    """Another spelling of the same format, such as `.JPEG` for `.jpg`, stays."""
    wanted = format_for(Path("name" + suffix))
    spellings = [suffix] if "subtypes" in wanted.traits else wanted.suffixes.split()
    return path if path.suffix.lower() in spellings else path.with_suffix(suffix)


def _identity(path: Path) -> Path:
    """Equal for two spellings of one name. Two links to one file stay two inputs, each with its own output."""
    return real_path(path) if path.is_dir() else real_path(path.parent) / path.name


def _may_be_image(path: Path) -> bool:
    """Among the files of a shell's `*`, an image is known by its name or by its contents."""
    if has_image_name(path) or not path.exists():
        return True
    try:
        return bool(read_header(path))
    except InputError:
        return False


def _names_a_file(output: str | os.PathLike[str], inputs: Sequence[Path]) -> bool:
    path = Path(output)
    if os.fspath(output).endswith(("/", os.sep)) or path.is_dir():
        return False
    if len(inputs) == 1 and not inputs[0].is_dir():
        if path.suffix[1:2].isalpha() and path.name != inputs[0].name:
            format_for(path)
        return path.suffix[1:2].isalpha()
    if has_image_name(path):
        raise InputError(f"-o {path} names one file, but a folder or several inputs need a folder")
    return False


def _require_distinct_targets(jobs: Sequence[Job], destination: Path) -> None:
    folders = _real_folders({job.target.parent for job in jobs})
    alike: dict[str, list[tuple[Path, Job]]] = {}
    for job in jobs:
        target = folders[job.target.parent] / job.target.name
        earlier = alike.setdefault(unicodedata.normalize("NFC", str(target)).casefold(), [])
        for other_target, other in earlier:
            if other_target == target or _ignores_case(destination):
                raise InputError(f"{other.source} and {job.source} would both be written to {job.target}")
        earlier.append((target, job))


def _real_folders(folders: Iterable[Path]) -> dict[Path, Path]:
    """Each from its parent's, so that a deep tree is not climbed once for every folder in it."""
    real: dict[Path, Path] = {}
    for folder in folders:
        below = []
        while folder not in real and folder.name not in ("", "..") and not os.path.islink(folder):  # noqa: PTH114
            below.append(folder)
            folder = folder.parent
        if folder not in real:
            real[folder] = real_path(folder)
        for path in reversed(below):
            real[path] = real[path.parent] / path.name
    return real


def _ignores_case(destination: Path) -> bool:
    folder = next(path for path in (destination.absolute(), *destination.absolute().parents) if path.is_dir())
    with tempfile.NamedTemporaryFile(prefix=".case", dir=folder) as probe:
        return (folder / Path(probe.name).name.upper()).exists()


def _require_inputs_kept(jobs: Sequence[Job], protected: Iterable[Path]) -> None:
    def inode(path: Path) -> tuple[int, int] | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    sources = {inode(path): path for path in (*protected, *(job.source for job in jobs))}
    for job in jobs:
        if (found := inode(job.target)) and found in sources:
            raise InputError(f"{job.target} would overwrite the input {sources[found]}; choose another -o")
