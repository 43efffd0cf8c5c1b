"""Everything that decides what a run learns. The defaults are the IPOL reference's recipe."""

import math
from dataclasses import dataclass, field
from typing import Any

from ffdenoise.errors import InputError

NOISE_MODELS = ("uniform", "mixed", "estimation", "practical", "realistic", "profiled")
OPTIMIZERS = ("adam", "muon")
SCHEDULES = ("milestones", "linear", "halving")
WARMUP_STEPS = 50


@dataclass(frozen=True, kw_only=True)
class Recipe:
    preset: str | None = None
    family: str = "ffdnet"
    network: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of the family's constructor."""
    gray: bool = False
    seed: int = 0

    batch_size: int = 128
    """Over all processes together."""
    patch_size: int | None = None
    """The side of random crops; None takes the database's indexed patches."""
    noise: str = "uniform"
    noise_range: tuple[float, float] = (0, 75)
    real_share: float = 0
    """The share of each batch that is real noise: the pairs in `pairs_dir`, or without it the realistic mix."""
    scales: tuple[int, ...] = ()
    """For super-resolution: the factors, which take turns from step to step. `patch_size` is the enlarged side."""
    val_noise: float = 25
    loss: str = "reference"
    estimator_only: bool = False
    """For the `real` models: leave the U-Net as it is, which makes large patches affordable."""
    adversarial: bool = False
    """Add the perceptual and GAN losses."""
    vgg: str | None = None
    """The file of VGG19's weights for the perceptual loss; None downloads them."""
    critic_width: int = 64
    averaging: float = 0
    """If above 0, the weights that are validated and saved are a moving average with this decay."""

    optimizer: str = "adam"
    lr: float = 1e-3
    weight_decay: float = 0
    clip_norm: float | None = None
    bfloat16: bool = False
    """Mixed precision on a CPU that has it in hardware, as CUDA has by default. See `engine.uses_bfloat16`."""
    float32: bool = False
    """No mixed precision on any device."""
    schedule: str = "milestones"
    halve_every: int | None = None
    """Steps between halvings of the rate, under the schedule `halving`. None keeps it constant."""
    epochs: int = 80
    steps: int | None = None
    """The length of the run, of which an epoch is then an equal part; None makes an epoch one pass over the patches."""
    minutes: float | None = None
    """A time budget that replaces the count of steps."""
    milestone: tuple[int, int] = (50, 60)
    no_orthog: bool = False
    orthog_every: int = 10

    data_dir: str = "."
    pairs_dir: str | None = None
    init_from: str | None = None
    save_every: int = 10
    """Steps between logged losses. The name is the reference's."""
    save_every_epochs: int = 5
    checkpoint_seconds: float = 120

    def __post_init__(self) -> None:
        positive = "batch_size patch_size lr epochs steps minutes halve_every orthog_every save_every save_every_epochs"
        for name in positive.split():
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value}")
        for name in ("seed", "val_noise", "weight_decay", "checkpoint_seconds"):
            if not getattr(self, name) >= 0:
                raise InputError(f"{name} must be 0 or more, not {getattr(self, name)}")
        for name, (first, second) in (("the noise range", self.noise_range), ("the milestones", self.milestone)):
            if not 0 <= first <= second:
                raise InputError(f"{name} must rise from 0 or more, not {first:g} then {second:g}")
        for name, known in (("optimizer", OPTIMIZERS), ("schedule", SCHEDULES), ("noise", NOISE_MODELS)):
            if getattr(self, name) not in known:
                raise InputError(f"there is no {name} {getattr(self, name)!r}; choose from {', '.join(known)}")
        if (self.noise == "profiled") != (self.family == "profiled"):
            raise InputError("the real models, and no others, train with the noise model `profiled`")
        if self.estimator_only and self.family != "profiled":
            raise InputError("estimator_only is for the real models")
        if not 0 <= self.real_share < 1:
            raise InputError(f"real_share must be at least 0 and below 1, not {self.real_share}")
        if bool(self.scales) != (self.family == "lfdsr") or not set(self.scales) <= {2, 4}:
            raise InputError("an lfdsr model, and no other, takes scales, each of which is 2 or 4")
        if self.pairs_dir and not self.real_share:
            raise InputError("pairs_dir needs a real_share above 0")

    def learning_rate(self, *, step: int, epoch: int, progress: float) -> float:
        if self.schedule == "linear":
            return self.lr * min(1, (step + 1) / WARMUP_STEPS) * (1 - progress)
        if self.schedule == "halving":
            return self.lr / 2 ** (step // self.halve_every if self.halve_every else 0)
        # As the reference's code runs: strict comparisons on the zero-based epoch, a tenth and then a thousandth.
        return self.lr / (1000 if epoch > self.milestone[1] else 10 if epoch > self.milestone[0] else 1)

    def orthogonalizes(self, *, step: int, epoch: int) -> bool:
        return not self.no_orthog and epoch <= self.milestone[1] and step % self.orthog_every == 0
