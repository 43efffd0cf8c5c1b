"""Kills, full disks and damaged databases."""

import errno
import logging
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import h5py
import pytest
import torch
from support import ROOT, SMALL
from tensorboardX.proto.event_pb2 import Event

from ffdenoise.cli import main
from ffdenoise.errors import InputError
from ffdenoise.training import run_folder
from ffdenoise.training.engine import Engine
from ffdenoise.training.loop import resume, train
from ffdenoise.training.recipe import Recipe

TINY = ["--gray", "--network", "width=16", "depth=4", "--batch_size", "4", "--epochs", "1", "--device", "cpu"]


@pytest.fixture
def recipe(databases):
    return Recipe(gray=True, network=SMALL["ffdnet"], batch_size=4, epochs=1, steps=2, data_dir=str(databases))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("written", range(4))
def test_a_kill_anywhere_in_the_first_save_leaves_a_folder_that_goes_on(recipe, tmp_path, monkeypatch, written):
    write = run_folder.write_torch_file

    def write_until_killed(path, checkpoint):
        if len(list(tmp_path.glob("*.pth"))) == written:
            raise Killed
        write(path, checkpoint)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(run_folder, "write_torch_file", write_until_killed)
        train(recipe, tmp_path, device="cpu")
    resume(tmp_path, device="cpu") if (tmp_path / "ckpt.pth").exists() else train(recipe, tmp_path, device="cpu")
    steps = {path.stem: torch.load(path)["training"]["step"] for path in tmp_path.glob("*.pth")}
    assert steps == {"ckpt": 2, "ckpt_e1": 2, "net": 2, "best": 2}


def test_weights_without_a_run_are_kept_and_not_offered_for_resuming(recipe, tmp_path):
    (tmp_path / "best.pth").touch()
    with pytest.raises(InputError, match=r"best\.pth would be overwritten"):
        train(recipe, tmp_path)


RUN_WITH_A_WORKER = """
import sys
from functools import partialmethod
from ffdenoise.cli import main
from ffdenoise.training.engine import Engine
from ffdenoise.training.feed import Feed

step, Feed.stream = Engine.step, partialmethod(Feed.stream, workers=1)
Engine.step = lambda *arguments: print(step(*arguments), flush=True)
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_to_the_group_keeps_the_checkpoint_and_no_worker_outlives_a_kill(databases, tmp_path, name):
    words = ["--noise", "realistic", "--steps", "100000", "--data_dir", databases, "--log_dir", tmp_path]
    command = [sys.executable, "-c", RUN_WITH_A_WORKER, "train", *TINY, *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, text=True, **pipes) as process:
        assert process.stdout.readline()
        os.killpg(process.pid, signal.SIGTERM) if name == "SIGTERM" else process.kill()
        # The pipes stay open for as long as a worker lives.
        errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    if name == "SIGTERM":
        assert process.returncode == 128 + signal.SIGTERM
        assert torch.load(tmp_path / "ckpt.pth")["training"]["step"] >= 1


def test_the_curves_read_back_as_events(recipe, tmp_path):
    train(replace(recipe, save_every=1), tmp_path, device="cpu")
    content, events = next(tmp_path.glob("events.out.tfevents.*")).read_bytes(), []
    while content:
        # A record is its length and that one's checksum, then the event and its checksum.
        end = 12 + int.from_bytes(content[:8], "little")
        events.append(Event.FromString(content[12:end]))
        content = content[end + 4 :]
    values = [(event.step, value) for event in events for value in event.summary.value]
    assert events[0].file_version == "brain.Event:2"
    assert [step for step, value in values if value.tag == "loss" and value.simple_value > 0] == [1, 2]
    assert {(value.image.height, value.image.width) for _, value in values if value.HasField("image")} == {(49, 51)}


def with_room_for(size, *words):
    """Run a command whose files can grow to `size` bytes and no further, as on a disk that fills."""
    pytest.importorskip("resource")
    code = f"import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))\n"
    code += "from ffdenoise.cli import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-B", "-c", code, *words], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(("size", "steps"), [(3000, "200"), (50_000, "2")], ids=["curves", "checkpoint"])
def test_a_full_disk_ends_training_with_one_line(databases, tmp_path, size, steps):
    words = ["--data_dir", databases, "--log_dir", tmp_path, "--steps", steps, "--save_every", "1"]
    assert f"in {tmp_path}: make room, then start again" in with_room_for(size, "train", *TINY, *words)
    assert not list(tmp_path.glob(".*"))


def test_a_log_that_cannot_grow_prints_no_traceback(tmp_path, capsys, monkeypatch):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    handler = run_folder._LogFile(tmp_path / "log.txt")
    with monkeypatch.context() as patch:
        patch.setattr(handler, "flush", fail)
        handler.emit(logging.makeLogRecord({"msg": "a line"}))
    handler.close()
    assert not capsys.readouterr().err


@pytest.mark.parametrize("size", [500, 5000, 60_000])
def test_a_full_disk_ends_preparing_with_one_line(image_folders, tmp_path, size):
    words = ["--trainset_dir", image_folders[0], "--valset_dir", image_folders[1], "--output_dir", tmp_path]
    assert "File too large" in with_room_for(size, "prepare", "--patch_size", "16", *words)
    assert not list(tmp_path.iterdir())


def test_a_batch_too_large_for_the_device_gets_one_line(recipe, tmp_path, monkeypatch):
    def step(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation")

    monkeypatch.setattr(Engine, "step", step)
    with pytest.raises(MemoryError, match=r"^.*lower --batch_size.*$"):
        train(replace(recipe, batch_size=8), tmp_path, device="cpu")


def in_file(change):
    def damage(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return damage


def without(marker):
    return lambda path: path.write_bytes(path.read_bytes().replace(marker, bytes(len(marker))))


def replaced(name, change):
    def swap(file):
        file[name] = change(file.pop(name)[:])

    return in_file(swap)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "trees": without(b"TREE"),
    "heaps": without(b"HEAP"),
    "strings": without(b"GCOL"),
    "no images": in_file(lambda file: file.pop("images")),
    "an image gone": in_file(lambda file: file.pop("images/1")),
    "no patches": in_file(lambda file: file.pop("patches")),
    "flat image": replaced("images/1", lambda image: image.ravel()),
    "other channels": replaced("images/1", lambda image: image.repeat(2, axis=2)),
    "shrunk image": replaced("images/1", lambda image: image[:20]),
    "patches of no image": replaced("patches", lambda patches: patches + 1000),
    "no augmentations": in_file(lambda file: file.attrs.update(aug_times=0)),
    "version": in_file(lambda file: file.attrs.update(format_version="one")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_named_in_one_line(databases, tmp_path, capsys, damage):
    shutil.copytree(databases, tmp_path, dirs_exist_ok=True)
    DAMAGE[damage](tmp_path / "train_gray.h5")
    assert main(["train", *TINY, "--steps", "1", "--data_dir", str(tmp_path), "--log_dir", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "train_gray.h5" in line
