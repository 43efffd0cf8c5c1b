"""The host-noise loader, run on the CPU."""

import multiprocessing
import os
import pickle
import signal
from itertools import islice

import pytest
import torch

from ffdenoise import cores
from ffdenoise.training import feed, prefetch
from ffdenoise.training.feed import Feed
from ffdenoise.training.processes import Processes, deferred_signals
from ffdenoise.training.recipe import Recipe

CPU = Processes(torch.device("cpu"))


@pytest.fixture
def host_feed(databases):
    with Feed(Recipe(noise="realistic", batch_size=2, patch_size=16, data_dir=str(databases)), CPU) as opened:
        yield opened


def assert_same(batches, expected):
    torch.testing.assert_close(list(batches), list(expected), rtol=0, atol=0)


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_make_the_batches_that_one_process_would(host_feed, monkeypatch, caplog, method):
    context, others = multiprocessing.get_context(method), set(multiprocessing.active_children())
    monkeypatch.setattr(multiprocessing, "get_context", lambda: context)
    stream = host_feed.stream(5, workers=1)
    assert_same(islice(stream, 4), islice(host_feed.stream(5), 4))
    assert len(set(multiprocessing.active_children()) - others) == 1
    assert not caplog.records
    host_feed.close()
    assert set(multiprocessing.active_children()) <= others


def test_a_source_travels_without_its_pixels(host_feed):
    assert len(pickle.dumps(host_feed._sources[0])) < 4000


@pytest.mark.parametrize(("number", "survived"), [(signal.SIGTERM, False), (signal.SIGINT, True)])
def test_batches_go_on_when_a_signal_reaches_the_workers(host_feed, caplog, number, survived):
    others, stream = set(multiprocessing.active_children()), host_feed.stream(0, workers=1)
    with deferred_signals():
        batches = [next(stream)]
        (worker,) = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, number)
        batches += islice(stream, 5)
    assert_same(batches, islice(host_feed.stream(0), 6))
    assert ("workers stopped" not in caplog.text) == survived


def test_an_expanded_tensor_can_be_pinned(monkeypatch):
    empty_like, pinned = torch.empty_like, []
    monkeypatch.setattr(torch, "empty_like", lambda like, pin_memory: pinned.append(pin_memory) or empty_like(like))
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device, non_blocking: self)
    sigma = torch.rand(2, 3, 1, 1).expand(2, 3, 4, 4)
    assert torch.equal(feed._to_device(sigma, torch.device("cuda")), sigma)
    assert pinned == [True]


@pytest.mark.parametrize(
    ("quota", "ranks", "workers"), [("max 100000", 1, 15), ("max 100000", 4, 3), ("350000 100000", 1, 3), ("", 32, 1)]
)
def test_workers_are_this_ranks_share_of_the_allowed_cores(monkeypatch, tmp_path, quota, ranks, workers):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(cores, "QUOTA_FILE", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(16)), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    # As torchrun sets it.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert prefetch.spare_cores() == workers
