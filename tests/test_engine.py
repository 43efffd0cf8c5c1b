"""The CPU engine against eager torch, in every form that this processor can run."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
import torch
from support import psnr, small_network, with_noise

from ffdenoise.checkpoints.catalog import SHIPPED
from ffdenoise.checkpoints.store import load_network
from ffdenoise.engines.cpu import backend as cpu_backend
from ffdenoise.engines.cpu import bands
from ffdenoise.engines.cpu.backend import CpuBackend
from ffdenoise.engines.cpu.forms import FORMS, host_forms, runs_here
from ffdenoise.engines.cpu.ir import Code
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.engines.tracing import tensors_of, trace
from ffdenoise.errors import InputError
from ffdenoise.networks import FAMILIES
from ffdenoise.networks.ridnet import RELEASE

CPU = torch.device("cpu")
VIEWS = [(name, view) for name, family in FAMILIES.items() for view in family.views or [""] if name != "scunet"]
# With another form's vector width and register count but no instruction set, LLVM makes do with what is here.
IMITATIONS = [
    replace(form, name=f"like-{form.name}", architecture="", features=(), pairs=form.pairs and "imitated")
    for form in FORMS
    if form.name in ("avx512-vnni", "neon") and not runs_here(form)
]
TESTED = [*host_forms(), *IMITATIONS]
every_form = pytest.mark.parametrize("form", TESTED, ids=lambda form: form.name)
integer_forms = pytest.mark.parametrize("form", [form for form in TESTED if form.pairs], ids=lambda form: form.name)


@pytest.fixture(autouse=True)
def imitated_pairs(monkeypatch):
    intrinsic = Code.intrinsic

    def imitating(code, name, result, *arguments, **options):
        if name != "imitated":
            return intrinsic(code, name, result, *arguments, **options)
        total, first, second = (argument.cast("bitcast", code.words) for argument in arguments)
        return total + (first >> 16) * (second >> 16) + (first << 16 >> 16) * (second << 16 >> 16)

    monkeypatch.setattr(Code, "intrinsic", imitating)


def viewed(family, view="", channels=3, **options):
    network = small_network(family, channels, **options).folded()
    return network.view(view) if view else network


def engine(network, form=None):
    return CpuBackend(trace(network), tensors_of(network), form)


def inputs_for(network, height, width, count=1):
    random, channels = np.random.default_rng(height), network.channels
    shapes = [(channels, height, width)] * (1 + network.conditioned)
    if network.profiled and network.predicts != "level":
        shapes += [(2 if channels == 1 else 7, height // 2, width // 2), (network.remover.code[0].in_channels, 1, 1)]
    arrays = [random.random((count, *shape), np.float32) for shape in shapes]
    return [arrays[0], *(array / 4 + 0.05 for array in arrays[1:])]


def in_torch(network, *arrays):
    with torch.no_grad():
        return network.stage()(*map(torch.tensor, arrays)).numpy()


@every_form
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("family", "view"), VIEWS)
def test_every_family_matches_eager_torch_at_any_size(family, view, channels, form):
    network = viewed(family, view, channels)
    backend = engine(network, form)
    for cells in [(1, 1), (2, 3), (13, 5), (7, 19)]:
        arrays = inputs_for(network, *(network.multiple * count for count in cells), count=2)
        np.testing.assert_allclose(backend.predict(*arrays), in_torch(network, *arrays), atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_torch_back_end_matches_eager_torch(family):
    network = small_network(family, 3)
    arrays = inputs_for(network, 64, 128)
    np.testing.assert_allclose(TorchBackend(network, CPU).predict(*arrays), in_torch(network, *arrays), atol=1e-4)


@every_form
@pytest.mark.parametrize("name", [name for name in SHIPPED if name != "scunet"])
def test_the_shipped_networks_match_eager_torch(name, form):
    whole = load_network(name).folded()
    for network in [whole.view(view) for view in whole.views[:2]] or [whole]:
        arrays = inputs_for(network, 40, 56)
        np.testing.assert_allclose(engine(network, form).predict(*arrays), in_torch(network, *arrays), atol=1e-4)


@every_form
@pytest.mark.parametrize(
    ("family", "options"),
    [
        *(("ffdnet", {"width": width, "depth": 3}) for width in (3, 21, 40, 80, 112, 400)),
        ("ridnet", RELEASE),
        ("ridnet", {"local_skip": False, "attention": False}),
        ("lfdsr", {"denoiser": False, "width": 16}),
        ("fast", {"widths": [16, 8, 32, 8], "blocks": [1, 0, 1, 1]}),
    ],
)
def test_other_widths_and_options_match_eager_torch(family, options, form):
    network = viewed(family, **options)
    arrays = inputs_for(network, 32, 48)
    expected = in_torch(network, *arrays)
    np.testing.assert_allclose(engine(network, form).predict(*arrays), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize(("family", "view"), VIEWS)
def test_the_height_of_a_band_changes_no_bit(family, view, coarse, monkeypatch):
    network = viewed(family, view, **{"ffdnet": {"width": 32}}.get(family, {}))
    arrays, results = inputs_for(network, 168, 24), []
    for values in (1, 5000, 10**9):
        monkeypatch.setattr(bands, "BAND_VALUES", values)
        results.append(engine(network).predict(*arrays, coarse=coarse))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_arrays_may_have_any_strides_but_not_any_shape():
    network = viewed("ffdnet")
    backend, (image, sigma) = engine(network), inputs_for(network, 12, 20, count=2)
    flipped, level = np.asfortranarray(image)[:, ::-1, ::-1], sigma[:1, :, :1, :1]
    expected = backend.predict(flipped.copy(), np.broadcast_to(level, image.shape).copy())
    np.testing.assert_array_equal(backend.predict(flipped, level), expected)
    np.testing.assert_array_equal(backend.predict(flipped.astype(np.float64), level), expected)
    for arrays in [
        (image[:, :2], level),
        (image, sigma[..., :10]),
        (image[:, :, :11], level),
        (image[:, :, :0], level),
    ]:
        with pytest.raises(InputError):
            backend.predict(*arrays)


def test_fixed_means_are_those_of_the_weighted_sample():
    network = viewed("ridnet")
    (sample,), (image,) = inputs_for(network, 30, 26), inputs_for(network, 17, 41)
    weight = np.random.default_rng(0).random((1, 30, 26), np.float32) * 2
    ours, theirs = (b.with_means_of(4 * sample[0], weight) for b in (engine(network), TorchBackend(network, CPU)))
    np.testing.assert_allclose(ours.predict(image), theirs.predict(image), atol=1e-5)
    assert np.abs(ours.predict(image) - in_torch(network, image)).max() > 1e-4


@every_form
@pytest.mark.parametrize("coarse", [False, True])
def test_a_star_a_million_deviations_bright_disturbs_nothing_far_from_it(form, coarse):
    network = viewed("profiled", widths=(32, 32, 32))
    image, maps, spectrum = inputs_for(network, 32, 256)
    maps[:, 0], image[..., 16, 16] = 1, 1e6
    found, expected = (
        engine(network, form).predict(image, maps, spectrum, coarse=coarse),
        in_torch(network, image, maps, spectrum),
    )
    assert np.isfinite(found).all()
    np.testing.assert_allclose(
        found[..., 16 + network.halo :], expected[..., 16 + network.halo :], atol=0.05 if coarse else 1e-4
    )


def test_an_estimator_never_uses_integers():
    network = viewed("profiled", "estimator", estimator=(32, 32))
    backend, arrays = engine(network), inputs_for(network, 32, 32)
    np.testing.assert_array_equal(backend.predict(*arrays, coarse=True), backend.predict(*arrays))


@integer_forms
@pytest.mark.parametrize("sigma", [5, 25, 75])
@pytest.mark.parametrize("name", ["ffdnet-gray", "ffdnet-color", "fast-gray", "fast-color"])
def test_integers_stay_within_half_a_level(name, sigma, form):
    network = load_network(name).folded()
    clean = skimage.data.astronaut()[30:158, 160:288, : network.channels].transpose(2, 0, 1)[None]
    arrays = with_noise(clean, sigma) / np.float32(255), np.full((1, 1, 1, 1), sigma / 255, np.float32)
    backend = engine(network, form)
    found, expected = 255 * (arrays[0] - [backend.predict(*arrays, coarse=True), in_torch(network, *arrays)])
    assert 1e-3 < np.abs(found - expected).max() < 0.5
    assert psnr(found, clean) == pytest.approx(psnr(expected, clean), abs=0.005)


@integer_forms
@pytest.mark.parametrize("size", [0, 1e-12, 1, 1e12])
def test_no_input_overflows_the_integers(size, form):
    """Channels that are all alike, or all zero but one, with weights to match, give the largest sums and values."""
    network = viewed("ffdnet", channels=1, width=64, depth=3)
    first, middle, last = network.layers[::2]
    network.layers[1] = torch.nn.Identity()
    image = np.float32(size * np.random.default_rng(0).choice([-1, 1], (1, 1, 48, 48)))
    sigma = np.zeros((1, 1, 1, 1), np.float32)
    for used in (64, 1):
        with torch.no_grad():
            for layer in first, middle, last:
                layer.bias.zero_()
            first.weight.zero_()[:used, 1, 1, 1] = 1
            middle.weight[:] = middle.weight[:, :1].clone()
            middle.weight[:, used:] = 0
        expected, found = in_torch(network, image, sigma), engine(network, form).predict(image, sigma, coarse=True)
        np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max(), rtol=0)


@integer_forms
@pytest.mark.parametrize("name", ["ridnet", "lfdsr", "profiled"])
def test_integers_serve_the_other_networks_too(name, form):
    network = viewed(name, widths=(48, 80, 128)) if name == "profiled" else load_network(name).folded()
    arrays = inputs_for(network, 40, 56)
    error = np.abs(engine(network, form).predict(*arrays, coarse=True) - in_torch(network, *arrays)).max()
    # The profiled network's weights are random, so its output has no unit but its own size.
    assert 1e-5 < error < 0.5 / 255 * (np.abs(in_torch(network, *arrays)).max() if name == "profiled" else 1)


def test_a_form_that_the_processor_lacks_is_refused():
    with pytest.raises(InputError, match="cannot run"):
        engine(viewed("ffdnet"), next(form for form in FORMS if not runs_here(form)))


def test_threads_share_a_back_end():
    network = viewed("fast")
    jobs = [inputs_for(network, 8 * (1 + number % 5), 64) for number in range(40)]
    shared, alone = engine(network), engine(network)
    with ThreadPoolExecutor(4) as pool:
        for arrays, result in zip(jobs, pool.map(lambda arrays: shared.predict(*arrays), jobs), strict=True):
            np.testing.assert_array_equal(result, alone.predict(*arrays))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_that_was_forked_during_compilation_can_run(monkeypatch):
    network, started, prepare = viewed("ffdnet"), threading.Event(), cpu_backend.prepare
    backend, arrays = engine(network), inputs_for(network, 16, 16)
    expected = in_torch(network, *arrays)

    def slowly(*arguments, **options):
        started.set()
        time.sleep(0.05)
        return prepare(*arguments, **options)

    def in_child():
        np.testing.assert_allclose(backend.predict(*arrays, coarse=True), expected, atol=1e-4)

    monkeypatch.setattr(cpu_backend, "prepare", slowly)
    thread = threading.Thread(target=backend.predict, args=arrays)
    thread.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    thread.join()
    assert child.exitcode == 0
