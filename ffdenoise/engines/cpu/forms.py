"""The forms that the kernels take: all that they know of a processor."""

from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

LINE = 16
"""The 4-byte words in a cache line, and in the longest vector."""


@dataclass(frozen=True, kw_only=True)
class Form:
    name: str
    architecture: str
    """How its target triple starts."""
    features: tuple[str, ...]
    """The instruction sets that it may use, by LLVM's names."""
    lanes: int
    """The float32 values in a vector."""
    registers: int
    plane: int = 1728
    """The words that a block of tiles has at each of Winograd's positions. All of them fill half a level 2 cache."""
    pairs: str = ""
    """The instruction that multiplies and sums pairs of 16-bit integers, where that is faster than float32."""
    accumulates: bool = False
    """Whether that instruction also adds to a total."""

    def padded(self, channels: int) -> int:
        return channels + -channels % self.lanes


_AVX2 = Form(
    name="avx2", architecture="x86_64", features=("avx2", "fma"), lanes=8, registers=16, pairs="x86.avx2.pmadd.wd"
)
_AVX512 = Form(
    name="avx512", architecture="x86_64", features=(*_AVX2.features, "avx512f"), lanes=16, registers=32, plane=3456
)
FORMS = (
    replace(
        _AVX512,
        name="avx512-vnni",
        features=(*_AVX512.features, "avx512bw", "avx512vnni"),
        pairs="x86.avx512.vpdpwssd.512",
        accumulates=True,
    ),
    _AVX512,
    _AVX2,
    Form(name="neon", architecture="aarch64", features=("neon",), lanes=4, registers=32),
    Form(name="portable", architecture="", features=(), lanes=4, registers=16),
)
"""The fastest first."""


def host_architecture() -> str:
    return llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")


@cache
def _host_features() -> frozenset[str]:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system.
        features = {}
    # Every 64-bit ARM has NEON.
    return frozenset({"neon", *(name for name, present in features.items() if present)})


def runs_here(form: Form) -> bool:
    return form.architecture in ("", host_architecture()) and _host_features().issuperset(form.features)


def host_forms() -> list[Form]:
    """The fastest first."""
    return list(filter(runs_here, FORMS))
