"""Losses. An objective holds the network, so that compiling or distributing it covers the loss too."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.networks import LFDSR, BFFDNet, Denoiser, Network, ProfiledNet
from ffdenoise.noise.batches import Batch, reduced
from ffdenoise.noise.profile import weighted_mean
from ffdenoise.noise.synthesis.truth import ProfiledBatch
from ffdenoise.training.adversarial import Adversary
from ffdenoise.training.recipe import Recipe

QUANTISATION_VARIANCE = 1 / 12 / 255**2
CHARBONNIER_EPSILON = 1e-3
VARIATION_WEIGHT = 2e-3
"""The paper gives none. At 1, the total variation would outweigh the error and flatten the image."""


def _mean_square(miss: Tensor) -> Tensor:
    return miss.square().mean((1, 2, 3))


def _reference(miss: Tensor, batch: Batch) -> Tensor:
    """The paper's equation: squared error summed over the patch, halved."""
    return miss.square().sum((1, 2, 3)) / 2


def _balanced(miss: Tensor, batch: Batch) -> Tensor:
    """The error grows about as sigma does, so dividing by it gives every level a like say."""
    return 10 * _mean_square(miss) / (batch.sigma.mean((1, 2, 3)) + 5 / 255)


def _logarithmic(miss: Tensor, batch: Batch) -> Tensor:
    """PSNR itself, levelled off near 47 dB. It needs no noise level."""
    return 0.1 * torch.log1p(_mean_square(miss) / 2e-5)


def _absolute(miss: Tensor, batch: Batch) -> Tensor:
    return miss.abs().mean((1, 2, 3))


def _charbonnier(miss: Tensor, batch: Batch) -> Tensor:
    return (miss.square() + CHARBONNIER_EPSILON**2).sqrt().mean((1, 2, 3))


LOSSES: dict[str, Callable[[Tensor, Batch], Tensor]] = {
    "reference": _reference,
    "balanced": _balanced,
    "logarithmic": _logarithmic,
    "l1": _absolute,
    "charbonnier": _charbonnier,
}
"""Each patch's loss, from the estimate less the clean patch."""


class DenoisingObjective(nn.Module):
    """Returns the loss, and each patch's mean squared error for the log.

    The error of the clean estimate equals that of the predicted noise, so one loss serves both kinds of network.
    """

    def __init__(self, network: Network, loss: str, adversary: Adversary | None) -> None:
        super().__init__()
        self.denoiser, self._loss, self.adversary = Denoiser(network), LOSSES[loss], adversary

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        estimate = self.denoiser(batch.noisy, batch.sigma if self.denoiser.network.conditioned else None)
        miss = estimate - batch.clean
        loss = (batch.weight * self._loss(miss, batch)).mean()
        return loss + self.adversary(estimate, batch.clean) if self.adversary else loss, _mean_square(miss.detach())


class ProfiledObjective(nn.Module):
    """Trains both halves of a `ProfiledNet` side by side: the U-Net is told the truth, and the estimator learns it.

    A U-Net that was told the estimator's mistakes would learn to doubt its profile, and `strength` would do little.
    """

    def __init__(self, network: ProfiledNet, *, estimator_only: bool) -> None:
        super().__init__()
        self.network, self._estimator_only = network, estimator_only
        network.remover.requires_grad_(not estimator_only)

    def forward(self, batch: ProfiledBatch) -> tuple[Tensor, Tensor]:
        told = batch.maps, batch.spectrum[..., None, None]
        noise = batch.noisy - batch.clean if self._estimator_only else self.network.remover(batch.noisy, *told)
        level = functional.interpolate(batch.maps[:, :1], scale_factor=2) / batch.weight.view(-1, 1, 1, 1)
        errors = _mean_square((batch.noisy - batch.clean - noise) / level)
        # The root gives a patch that is nearly solved more say than squares would, so that smooth areas end up clean.
        removal = (errors + 0.002).sqrt().mean()

        profile, guesses, live = self.network.estimator.measure(batch.noisy)
        spectrum, flags = batch.traits[:, :-2], batch.traits[:, -2:]
        *rounds, fitted = (weighted_mean((guess - batch.cells).abs(), live).mean((1, 2)) for guess in guesses)
        measuring = fitted + 0.15 * torch.stack(rounds).sum(0) + (profile.spectrum - spectrum).abs().mean(1)
        deciding = functional.binary_cross_entropy_with_logits(torch.cat([profile.clipped, profile.silent], 1), flags)
        return removal + 0.3 * (measuring * (1 - flags[:, 1])).mean() + 0.1 * deciding, errors.detach()


class PyramidObjective(nn.Module):
    """LFDSR's content, total-variation and denoising losses, at every level.

    A level's noise is all that parts its input from the clean image of that size. At the first, it is the added noise.
    """

    def __init__(self, network: LFDSR, loss: str) -> None:
        super().__init__()
        self.network, self._loss = network, LOSSES[loss]

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        count = 1 if batch.clean.shape[-1] == 2 * batch.noisy.shape[-1] else 2
        with torch.autocast(batch.noisy.device.type, enabled=False):
            targets = [reduced(batch.clean, 2**level) for level in range(count, -1, -1)]
        terms = []
        for number, (denoised, enlarged) in enumerate(self.network.pyramid(batch.noisy, count)):
            variation = sum(_absolute(enlarged.diff(dim=axis), batch) for axis in (2, 3))
            terms.append(self._loss(enlarged - targets[number + 1], batch) + VARIATION_WEIGHT * variation)
            if self.network.config["denoiser"]:
                terms.append(self._loss(denoised - targets[number], batch))
        return torch.stack(terms).sum(0).mean(), _mean_square(enlarged.detach() - batch.clean)


class EstimationObjective(nn.Module):
    """Trains BFFDNet's three parts at once. The SCNN and the corrector learn from Gaussian noise alone."""

    def __init__(self, network: BFFDNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        separated, cells = (output.float() for output in self.network.separate(batch.noisy))
        with torch.autocast(batch.noisy.device.type, enabled=False):
            noise, level = batch.noisy - batch.clean, batch.sigma.square().mean((1, 2, 3)).sqrt()
            # The corrector learns the paper's case alone: one level, neither clipped nor rounded.
            uniform = batch.sigma.amin((1, 2, 3)) == batch.sigma.amax((1, 2, 3))
            uniform &= (255 * batch.noisy + 0.01).frac().amax((1, 2, 3)) > 0.02
            correction = (self.network.correct(separated.detach().std((1, 2, 3))) - level).abs() * uniform
            paper = batch.gaussian * (5 * _balanced(separated - noise, batch) + correction)
            return paper.mean() + self._head_loss(cells, noise, batch), _mean_square(separated.detach() - noise)

    def _head_loss(self, cells: Tensor, noise: Tensor, batch: Batch) -> Tensor:
        log_sigma, log_error, white_logit = cells.split([self.network.channels, 1, 1], dim=1)
        gaussian = batch.gaussian.view(-1, 1, 1, 1) > 0
        variance = functional.avg_pool2d(torch.where(gaussian, batch.sigma, noise).square(), self.network.stride)
        miss = log_sigma - (variance + QUANTISATION_VARIANCE).log() / 2
        # A Laplace likelihood for each cell, and the miss of the weighted mean, which is how cells are combined.
        log_error = log_error.clamp(-4, 2)
        weight = (-2 * log_error).exp()
        pooled = (weight * miss).mean((2, 3)) / weight.mean((2, 3))
        white = (gaussian | _is_white(noise)).float().expand_as(white_logit)
        likelihood = (miss.abs() * (-log_error).exp() + log_error).mean()
        return 0.3 * likelihood + pooled.abs().mean() + functional.binary_cross_entropy_with_logits(white_logit, white)


def _is_white(noise: Tensor) -> Tensor:
    """(N, 1, 1, 1): whether each patch's noise is too faint to matter, or alike in no two neighbours or channels."""
    shifted = [noise.roll(1, axis) for axis in ((1, 2, 3) if noise.shape[1] > 1 else (2, 3))]
    power, *products = ((noise * other).mean((1, 2, 3), keepdim=True) for other in (noise, *shifted))
    return (torch.stack(products).abs().amax(0) < 0.1 * power) | (power < 4 * QUANTISATION_VARIANCE)


def build_objective(network: Network, recipe: Recipe) -> nn.Module:
    if isinstance(network, BFFDNet):
        return EstimationObjective(network)
    if isinstance(network, ProfiledNet):
        return ProfiledObjective(network, estimator_only=recipe.estimator_only)
    if isinstance(network, LFDSR):
        return PyramidObjective(network, recipe.loss)
    adversary = Adversary(network.channels, recipe.critic_width, recipe.vgg) if recipe.adversarial else None
    return DenoisingObjective(network, recipe.loss, adversary)
