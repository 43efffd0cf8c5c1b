"""Graphics cards and torch builds, by stand-ins."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from operator import attrgetter

import numpy as np
import pytest
import torch
from support import ROOT, small_network

from ffdenoise.engines import devices, torch_backend
from ffdenoise.engines.devices import torch_device
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.errors import InputError
from ffdenoise.inference.tiling import plan_tiles

CPU = torch.device("cpu")
IMAGE, SIGMA = np.zeros((1, 1, 8, 8), np.float32), np.zeros((1, 1, 1, 1), np.float32)


def python(code, *folders):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*folders, str(ROOT), str(ROOT / "tests")])}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.fixture
def card(monkeypatch):
    """Put in a card that has kernels or not, and so many bytes free."""

    def install(*, kernels=True, free=2**33):
        def convolve(device):
            if not kernels:
                raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(devices, "_try_convolution", convolve)
        monkeypatch.setattr(devices, "free_bytes", lambda device: free)

    devices._default_device.cache_clear()
    yield install
    devices._default_device.cache_clear()


@pytest.mark.parametrize(("fault", "cause"), [({"kernels": False}, "no kernel image"), ({"free": 2**26}, "is full")])
def test_an_unusable_card_gives_way_to_the_cpu_and_says_so_once(card, caplog, fault, cause):
    card(**fault)
    assert torch_device(None) == torch_device(None) == CPU
    (message,) = caplog.messages
    assert "using the CPU" in message and cause in message and "\n" not in message


def test_a_card_that_is_named_or_shares_a_run_is_never_replaced(card, monkeypatch):
    card(kernels=False)
    with pytest.raises(InputError, match="no kernel image"):
        torch_device("cuda")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="no kernel image"):
        torch_device(None)


def test_each_rank_takes_its_own_card(card, monkeypatch):
    card()
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert torch_device(None) == torch.device("cuda", 3)


@pytest.mark.parametrize(("cuda", "expected"), [(None, "False"), ("12.8", "True")])
def test_the_build_of_torch_is_known_without_importing_it(tmp_path, cuda, expected):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('torch was imported')")
    (tmp_path / "torch/version.py").write_text(f"cuda = {cuda!r}")
    code = "from ffdenoise.engines import loading\nloading._has_cuda_driver = lambda: True\n"
    code += "print(loading._may_have_cuda())\n" + "loading.load_backend('fast', channels=1)" * (cuda is None)
    assert python(code, str(tmp_path)).strip() == expected


def test_the_cpu_asks_no_accelerator_for_a_stream(monkeypatch):
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: pytest.fail("on a Mac, this asks MPS for its device"))
    assert TorchBackend(small_network(), CPU).predict(IMAGE, SIGMA).shape == IMAGE.shape


def test_mps_tiles_fit_its_memory(monkeypatch):
    backend = TorchBackend(small_network(), CPU)
    backend._device = torch.device("mps")
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 3 * 2**30)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 2**30)
    assert backend.tile_limits().pixels == 2**21


def test_a_thread_selects_its_ranks_card_before_it_makes_a_stream(monkeypatch):
    events, device = [], torch.device("cuda", 3)

    @contextmanager
    def select(what):
        events.append(what)
        yield

    monkeypatch.setattr(torch_backend, "_streams", torch_backend._Streams())
    monkeypatch.setattr(torch.cuda, "device", select)
    monkeypatch.setattr(torch.cuda, "stream", select)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: events.append("made") or "stream")
    for _ in range(2):
        with torch_backend._running_on(device):
            pass
    assert events == [device, "made", "stream", device, "stream"]


def test_a_card_that_fills_up_gives_one_line():
    def fill(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation")

    backend = TorchBackend(small_network(), CPU)
    backend._network.layers.register_forward_hook(fill)
    with pytest.raises(MemoryError, match=r"^.* use --device cpu$"):
        backend.predict(IMAGE, SIGMA)


@pytest.mark.parametrize("shape", [(4000, 6000), (2048, 2048), (2100, 2100), (64, 70_000), (190, 50_000)])
def test_scunets_tiles_stay_within_attentions_batch_limit(monkeypatch, shape):
    backend = TorchBackend(small_network("scunet"), CPU)
    backend._device = torch.device("cuda")
    monkeypatch.setattr(torch_backend, "free_bytes", lambda device: 2**38)
    for window in product(*plan_tiles(*shape, backend.signature, backend.tile_limits(), 2)):
        sides = [min(span.stop + 64, side) - span.start for span, side in zip(window, shape, strict=True)]
        assert np.prod([8 * -(-side // 64) for side in sides]) <= 65_535


def flags():
    settings = attrgetter("cudnn", "cudnn.conv", "cudnn.rnn", "cuda.matmul")(torch.backends)
    return [torch.backends.cudnn.benchmark, *(setting.fp32_precision for setting in settings)]


def race_two_back_ends():
    before, backends, seen = flags(), [TorchBackend(small_network(), CPU) for _ in range(2)], []

    def look(*arguments):
        time.sleep(0.005)
        seen.append(flags())

    backends[0]._network.layers.register_forward_hook(look)
    backends[1]._network.layers.register_forward_hook(lambda *arguments: time.sleep(0.003))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: [backends[n].predict(IMAGE, SIGMA, coarse=bool(n)) for _ in range(4)], range(2)))
    assert [(benchmark, conv, matmul) for benchmark, _, conv, _, matmul in seen] == [(False, "ieee", "ieee")] * 4
    assert flags() == before


def race_under_each_setting():
    race_two_back_ends()
    assert torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.benchmark, torch.backends.fp32_precision = True, "tf32"
    race_two_back_ends()
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    race_two_back_ends()
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision = "tf32", "ieee"
    race_two_back_ends()


def test_fine_results_never_get_tf32_and_the_callers_flags_come_back():
    # In a process of its own, since some of these settings cannot be undone.
    assert python("import test_machines_devices as t; t.race_under_each_setting(); print('done')") == "done\n"
