"""The public image sets and checkpoints that `ffdenoise download` knows: their addresses, credit and terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePosixPath

from ffdenoise.errors import InputError

USES = ("train", "val", "test", "checkpoints")


@dataclass(frozen=True, kw_only=True)
class File:
    name: str
    source: str  # under the entry's address
    member: str = ""  # the path inside `source`, if that is a ZIP archive
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    name: str
    use: str
    contents: str
    credit: str
    terms: str
    address: str
    paired: bool = False
    fills_repository: bool = False  # so that one archive of all that is less work than a request for each file

    @property
    def folder(self) -> PurePosixPath:
        if self.use == "checkpoints":
            return PurePosixPath("models")
        # Whatever lies under datasets/train or datasets/val is taken for a clean image.
        apart = self.paired and self.use != "test"
        return PurePosixPath("datasets/pairs" if apart else "datasets", self.use, self.name)

    @property
    def files(self) -> list[File]:
        registry = resources.files("ffdenoise.data").joinpath("registry.txt").read_text(encoding="utf-8")
        files = []
        for line in registry.partition(f"\n[{self.name}]\n")[2].partition("\n[")[0].splitlines():
            sha256, *names = line.split("\t")
            source, _, member = names[-1].partition("#")
            files.append(File(name=names[0], source=source, member=member, sha256=None if sha256 == "-" else sha256))
        return files


_GITHUB = "https://raw.githubusercontent.com"
_FFDNET = f"{_GITHUB}/cszn/FFDNet/e787f46df2f374ff3591186706229cb9a0591fea"
_DNCNN = f"{_GITHUB}/cszn/DnCNN/e93b27812d3ff523a3a79d19e5e50d233d7a8d0a"
_BSDS = f"{_GITHUB}/BIDS/BSDS500/a04b7c6c3a9f0ace74bf205c72a43d32e1c72722/BSDS500/data/images"
_CODEC_CORPUS = f"{_GITHUB}/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3"
_KAIR = "https://github.com/cszn/KAIR/releases/download/v1.0"
_BERKELEY = "Berkeley (Martin, Fowlkes, Tal, Malik)"
_RESEARCH = "non-commercial research"
_UNKNOWN = "no licence known; ask the authors"

ENTRIES = (
    Entry(
        name="BSD400",
        use="train",
        contents="400 gray images, 180x180, 8 MB",
        credit=f"{_BERKELEY}; crops by Chen and Pock",
        terms=_RESEARCH,
        address=f"{_DNCNN}/TrainingCodes/DnCNN_TrainingCodes_v1.0/data/Train400",
    ),
    Entry(
        name="CBSD400",
        use="train",
        contents="400 colour JPEGs, 29 MB",
        credit=_BERKELEY,
        terms=_RESEARCH,
        address=_BSDS,
    ),
    Entry(
        name="CID22",
        use="train",
        contents="209 lossless images, 512x512, 75 MB",
        credit="Cloudinary",
        terms="CC BY-SA 4.0",
        address=f"{_CODEC_CORPUS}/CID22/CID22-512/training",
    ),
    Entry(
        name="CLIC2025",
        use="train",
        contents="41 large lossless photos, 117 MB",
        credit="CLIC 2025; photos from Unsplash",
        terms="Unsplash licence",
        address=f"{_CODEC_CORPUS}/clic2025",
    ),
    Entry(
        name="GB82",
        use="train",
        contents="25 lossless photos, 10 MB",
        credit="Rosato",
        terms="CC0",
        address=f"{_GITHUB}/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png",
    ),
    Entry(
        name="General100-T91",
        use="train",
        contents="191 lossless images, 39 MB",
        credit="Dong, Loy, Tang; Yang et al.",
        terms=_UNKNOWN,
        address=f"{_GITHUB}/Nhat-Thanh/FSRCNN-Pytorch/9d7e83739a5cfdea67da084091bc78c3bcbddce1/dataset/train",
        fills_repository=True,
    ),
    Entry(
        name="PolyU100",
        use="train",
        contents="100 real pairs, 5 MB",
        credit="Xu, Li, Liang, Zhang, Zhang",
        terms="non-commercial; see its License.txt",
        address=f"{_GITHUB}/csjunxu/PolyU-Real-World-Noisy-Images-Dataset/3af0f2646b267a00446fe4b7113a15e67bc80b4e",
        paired=True,
    ),
    Entry(
        name="Set12",
        use="val",
        contents="12 gray images, 1 MB",
        credit="Zhang et al.",
        terms=_UNKNOWN,
        address=f"{_FFDNET}/testsets/Set12",
    ),
    Entry(
        name="Set5",
        use="val",
        contents="5 colour images, 2 MB",
        credit="Bevilacqua et al.",
        terms=_UNKNOWN,
        address=f"{_DNCNN}/testsets/Set5",
    ),
    Entry(
        name="BSD68",
        use="test",
        contents="68 gray images, 7 MB",
        credit=f"{_BERKELEY}; subset by Roth and Black",
        terms=_RESEARCH,
        address=f"{_FFDNET}/testsets/BSD68",
    ),
    Entry(
        name="CBSD68",
        use="test",
        contents="68 colour images, 18 MB",
        credit=f"{_BERKELEY}; subset by Roth and Black",
        terms=_RESEARCH,
        address=f"{_FFDNET}/testsets/CBSD68",
    ),
    Entry(
        name="Kodak24",
        use="test",
        contents="the FFDNet paper's 24 crops, 500x500, 10 MB",
        credit="Eastman Kodak",
        terms=_UNKNOWN,
        address=f"{_FFDNET}/testsets/Kodak24",
    ),
    Entry(
        name="McMaster",
        use="test",
        contents="18 lossless colour images, 500x500, 14 MB",
        credit="Zhang, Wu, Buades, Li",
        terms=_UNKNOWN,
        address=f"{_FFDNET}/testsets/McMaster",
    ),
    Entry(
        name="Set14",
        use="test",
        contents="14 images for super-resolution, 9 MB",
        credit="Zeyde et al.",
        terms=_UNKNOWN,
        address=f"{_DNCNN}/testsets/Set14",
    ),
    Entry(
        name="BSD100",
        use="test",
        contents="100 JPEGs for super-resolution, 8 MB",
        credit=_BERKELEY,
        terms=_RESEARCH,
        address=f"{_BSDS}/val",
    ),
    Entry(
        name="CC15",
        use="test",
        contents="15 real DSLR pairs, 10 MB",
        credit="Nam, Hwang, Matsushita, Kim",
        terms="non-commercial",
        address=f"{_GITHUB}/csjunxu/MCWNNM-ICCV2017/e6db69b01ff21e89461cc49893c89afb1a9a941c"
        "/Real_ccnoise_denoised_part",
        paired=True,
    ),
    Entry(
        name="SIDD40",
        use="test",
        contents="40 of the 1,280 phone pairs of SIDD's validation set, 9 MB",
        credit="Abdelhamed, Lin, Brown",
        terms="MIT",
        address=f"{_GITHUB}/alwaysuu/ScoreDVI/733f6795537bf657a3b6f242fcb4ff265d883f4b/data/SIDD_Val",
        paired=True,
    ),
    Entry(
        name="FMD48",
        use="test",
        contents="48 real microscope pairs: confocal, two-photon and widefield, 14 MB",
        credit="Zhang, Zhu, Nichols, Wang, Zhang, Smith, Howard",
        terms=_UNKNOWN,
        address=f"{_GITHUB}/Danielement321/FM2S/afc05d8d80255817b17ad159d83ae850ba431a93/data/FMD_testset",
        paired=True,
    ),
    Entry(
        name="kair-ffdnet",
        use="checkpoints",
        contents="FFDNet, gray and colour, for unclipped and clipped noise",
        credit="Zhang, Zuo, Zhang",
        terms="MIT",
        address=_KAIR,
    ),
    Entry(
        name="ipol-ffdnet",
        use="checkpoints",
        contents="IPOL's FFDNet, gray and colour",
        credit="Tassano, Delon, Veit",
        terms="GPL-3.0 or later",
        address="https://www.ipol.im/pub/art/2019/231/revisions/2019-07-23",
    ),
    Entry(
        name="scunet",
        use="checkpoints",
        contents="SCUNet, gray and colour, for sigma 15, 25 and 50",
        credit="Zhang et al.",
        terms="Apache-2.0",
        address=_KAIR,
    ),
    Entry(
        name="scunet-real",
        use="checkpoints",
        contents="blind SCUNet for real noise, trained for PSNR and as a GAN",
        credit="Zhang et al.",
        terms="Apache-2.0",
        address=_KAIR,
    ),
)


def select(words: Sequence[str]) -> list[Entry]:
    """The entries that `words` name, each once. A word is an entry's name, a use or `all`, in any case."""
    chosen = []
    for word in words:
        matches = [entry for entry in ENTRIES if word.lower() in (entry.name.lower(), entry.use, "all")]
        if not matches:
            names = ", ".join([*(entry.name for entry in ENTRIES), *USES, "all"])
            raise InputError(f"there is no {word!r} to download; choose from {names}")
        chosen += matches
    return list(dict.fromkeys(chosen))
