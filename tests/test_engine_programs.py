"""Tracing refuses what it does not know, and programs on disk are current and are not trusted."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ROOT, eager, save_network, small_network
from torch import nn

import ffdenoise
from ffdenoise.checkpoints.catalog import SHIPPED, shipped_path
from ffdenoise.checkpoints.store import load_network
from ffdenoise.engines.cpu.backend import CpuBackend
from ffdenoise.engines.export import export_safetensors
from ffdenoise.engines.modules import network_backend
from ffdenoise.engines.stored import program_path, program_text, stored_backend
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.engines.tracing import UnsupportedError, tensors_of, trace, trace_views
from ffdenoise.errors import InputError
from ffdenoise.networks import Denoiser

IMAGE = np.random.default_rng(0).random((24, 32, 1), np.float32)


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_programs_are_current(name):
    weights, views = shipped_path(name), trace_views(load_network(name).folded())
    stored = program_path(weights).read_text() if program_path(weights).exists() else None
    current = stored == (program_text(weights, views) if views else None)
    assert current, "run python -m ffdenoise.engines.regenerate"
    assert bool(views) == (name != "scunet")


class Doubled(nn.Conv2d):
    def forward(self, features):
        return 2 * super().forward(features)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.rectifier = function, nn.ReLU(inplace=True)

    def forward(self, features):
        return self.function(self, features * -1)


def hooked():
    layer = nn.Conv2d(16, 16, 1)
    layer.register_forward_hook(lambda layer, inputs, output: -output)
    return layer


UNKNOWN = {
    "reflection": lambda: nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect"),
    "groups": lambda: nn.Conv2d(16, 16, 3, padding=1, groups=2),
    "oblong": lambda: nn.Conv2d(16, 16, (1, 3), padding=(0, 1)),
    "same": lambda: nn.Conv2d(16, 16, 3, padding="same"),
    "uncentred": lambda: nn.Sequential(nn.Conv2d(16, 16, 3, padding=2), nn.Conv2d(16, 16, 3)),
    "transposed": lambda: nn.Sequential(nn.Conv2d(16, 16, 2, 2), nn.ConvTranspose2d(16, 16, 2, 2)),
    "subclass": lambda: Doubled(16, 16, 1),
    "hook": hooked,
    "activation": nn.GELU,
    "in place": lambda: Calling(lambda self, x: self.rectifier(x) + x),
    "in place on a view": lambda: Calling(lambda self, x: self.rectifier(torch.narrow(x, 1, 0, 16)) + x),
    "augmented": lambda: Calling(lambda self, x: x.__iadd__(1) + x),
    "keyword": lambda: Calling(lambda self, x: torch.add(x, x, alpha=2)),
    "bilinear": lambda: Calling(
        lambda self, x: nn.functional.interpolate(nn.functional.avg_pool2d(x, 2), scale_factor=2, mode="bilinear")
    ),
    "branch": lambda: Calling(lambda self, x: x if x.sum() > 0 else -x),
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_the_engine_does_not_know_runs_on_torch(name):
    network = small_network(batch_norm=False)
    network.layers[2] = UNKNOWN[name]()
    with pytest.raises(UnsupportedError):
        trace(network)
    assert isinstance(network_backend(network, device="cpu", view=""), TorchBackend)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.Conv2d(16, 16, 5, padding=4, dilation=2, bias=False),
        lambda: nn.LeakyReLU(-3),
        lambda: nn.Sequential(nn.Conv2d(16, 16, 1), nn.LeakyReLU(2), nn.Softshrink(0.3), nn.Sigmoid()),
        lambda: Calling(lambda self, x: 1 - 2 / (torch.abs(x) + 1) + torch.tanh(x * 40) + torch.log(x * x + 1e-30)),
    ],
)
def test_other_layers_that_it_knows_run_on_the_engine(layer):
    network = small_network(batch_norm=False)
    network.layers[2] = layer()
    assert isinstance(network_backend(network, device="cpu", view=""), CpuBackend)
    output = ffdenoise.denoise(IMAGE, 0.1, model=network, data_range=1, device="cpu")
    np.testing.assert_allclose(output, eager(Denoiser(network), IMAGE, 0.1), atol=1e-4)


@pytest.fixture
def exported(tmp_path):
    export_safetensors(save_network(small_network(), tmp_path / "net.pth"), tmp_path / "net.safetensors")
    return tmp_path / "net.safetensors"


def test_shipped_and_exported_models_start_without_torch_or_temporary_files(exported, tmp_path):
    code = f"""
import sys, numpy, ffdenoise
sys.addaudithook(lambda event, _: event.startswith("tempfile.") and sys.exit(event))
image = numpy.random.default_rng(0).integers(100, 150, (40, 40), numpy.uint8)
for model in ("auto", "ridnet", {str(exported)!r}):
    ffdenoise.denoise(image, model=model, device="cpu")
ffdenoise.upscale(image, device="cpu")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})


def test_a_program_is_not_used_with_other_weights(exported):
    assert stored_backend(exported, "")
    ffdenoise.save_model(network := small_network(batch_norm=False, depth=5), exported)
    assert stored_backend(exported, "") is None
    output = ffdenoise.denoise(IMAGE, 0.1, model=exported, data_range=1, device="cpu")
    np.testing.assert_allclose(output, eager(Denoiser(network), IMAGE, 0.1), atol=1e-4)


@pytest.mark.parametrize("damage", ["", "[]", '{"views": 1}', '{"views": {"": {}}}', ('"padding": 1', '"padding": 9')])
def test_a_damaged_program_is_reported_and_passed_over(exported, damage, caplog):
    path = program_path(exported)
    path.write_text(damage if isinstance(damage, str) else path.read_text().replace(*damage))
    output = ffdenoise.denoise(IMAGE, 0.1, model=exported, data_range=1, device="cpu")
    np.testing.assert_allclose(output, eager(ffdenoise.load_model(exported), IMAGE, 0.1), atol=1e-4)
    assert "net.program.json" in caplog.text


@pytest.mark.parametrize("family", ["ridnet", "lfdsr", "bffdnet"])
def test_a_program_with_any_field_changed_is_refused_or_runs(family):
    network, random, outcomes = small_network(family).folded(), np.random.default_rng(0), set()
    text, tensors = json.dumps(trace(network)), tensors_of(network)
    nodes = json.loads(text)["nodes"]
    for _ in range(300):
        program = json.loads(text)
        node = program["nodes"][random.integers(len(nodes))]
        key = str(random.choice(list(node)))
        values = [
            -1,
            0,
            2,
            3,
            10**12,
            1.5,
            None,
            "",
            [],
            [-1],
            [0, 0],
            *(other[key] for other in nodes if key in other),
        ]
        node[key] = values[random.integers(len(values))]
        try:
            outcomes.add(CpuBackend(program, tensors).predict(np.ones((1, 1, 16, 24), np.float32)).ndim)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {4, "refused"}
