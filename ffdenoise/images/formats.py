"""The table of formats: how each is recognised, and what it can hold. `docs/files.md` says how to add one."""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Format:
    name: str
    module: str  # has `peek`, `read`, `write` and perhaps `obstacle`, whose errors leave the file's name to the caller
    signature: bytes  # a pattern for the first bytes
    suffixes: str
    # What it holds beyond 8-bit gray and RGB. Further: `sliced`, read in parts; `raw`, 12-bit values are not scaled to
    # 16; `subtypes`, its suffixes differ in meaning; `rgb`, gray is stored as RGB; `dct`, it is coded as JPEG is.
    traits: set[str]
    max_side: int = 2**31 - 1

    @property
    def codec(self) -> ModuleType:
        """Imported on first use, with the library behind it."""
        return importlib.import_module(f"ffdenoise.images.{self.module}")


PHOTO = {"exif", "icc", "xmp", "resolution"}
DEEP, ANY = {*PHOTO, "uint16", "alpha", "cicp"}, {"any type", "cmyk", "bands", "sliced"}
FORMATS = (
    Format("PNG", "png", rb"\x89PNG\r\n\x1a\n", ".png .apng", DEEP, 1_000_000),
    Format("JPEG", "jpeg", rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif", {*PHOTO, "cmyk", "dct"}, 65500),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]", ".tif .tiff .btf", {*PHOTO, *ANY, "alpha", "dct"}),
    Format("WebP", "webp", rb"RIFF....WEBP", ".webp", {*PHOTO, "alpha", "rgb"} - {"resolution"}, 16383),
    Format("AVIF", "avif", rb"....ftyp(....)*?avi[fs]", ".avif", DEEP - {"resolution"}, 32768),
    Format("HEIC", "heic", rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", ".heic .heif .hif", DEEP - {"resolution"}, 32768),
    Format("BMP", "bmp", rb"BM.{12}.\0\0\0", ".bmp", {"alpha", "icc", "resolution"}),
    Format("PNM", "pnm", rb"P[1-6][\s#]", ".pnm .ppm .pgm .pbm", {"uint16", "raw", "subtypes"}),
    Format("NumPy", "npy", rb"\x93NUMPY", ".npy", {*ANY, "raw"}),
)
BY_NAME = {entry.name: entry for entry in FORMATS}
BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes.split()}
RAW = ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .kdc .mrw .nef .nrw .orf .pef .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f"
OTHERS = ".czi .dcm .dds .exr .fit .fits .gif .hdr .ico .j2k .jp2 .jxl .jxr .lif .nd2 .pcx .pfm .psb .psd .qoi .tga"
UNREAD = {suffix: f"{suffix[1:].upper()} files are not read: convert it to PNG or TIFF" for suffix in OTHERS.split()}
UNREAD |= dict.fromkeys(RAW.split(), "it is a camera's raw file: develop it first")


def format_of(start: bytes) -> Format | None:
    """Go by the contents: a suffix is often wrong."""
    return next((entry for entry in FORMATS if re.match(entry.signature, start, re.DOTALL)), None)


def has_image_name(path: Path) -> bool:
    """Hidden files, such as the `._photo.jpg` that macOS leaves, are not images."""
    return path.suffix.lower() in BY_SUFFIX and not path.name.startswith(".")


def why_unread(path: Path) -> str | None:
    """For a name that marks a picture in a format that is not read, what to tell its owner."""
    return None if path.name.startswith(".") or has_image_name(path) else UNREAD.get(path.suffix.lower())
