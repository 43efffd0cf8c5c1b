"""The command around the network, which is replaced by a function that halves its input."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ffdenoise.cli import main
from ffdenoise.images import read_image, write_image


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    seen = []

    def restore(image, sigma=None, **options):
        seen.append({"sigma": sigma if sigma is None or sigma.ndim > 1 else sigma.tolist(), **options})
        return SimpleNamespace(image=image // 2, summary="halved")

    monkeypatch.setattr("ffdenoise.api.restore", restore)
    monkeypatch.setattr("ffdenoise.checkpoints.catalog.fingerprint", lambda model: f"weights of {model}")
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        write_image(f"in/{name}.png", np.full((6, 7, 3), 100, np.uint8))
    return seen


def denoise(words):
    return main(["denoise", *words.split()])


def test_one_file_with_the_defaults(calls, capsys):
    assert denoise("in/a.png") == 0
    assert read_image("denoised/a.png").max() == 50
    assert capsys.readouterr() == (f"{Path('in/a.png')} -> {Path('denoised/a.png')}: halved\n", "")
    (call,) = calls
    assert {key: value for key, value in call.items() if value is not None} == {
        "axes": "NYXS",
        "model": "auto",
        "strength": 1,
    }


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--sigma 25 in/a.png", {"sigma": 25}),
        ("in/a.png --sigma 0", {"sigma": 0}),
        ("--sigma 1,2.5,3 in/a.png", {"sigma": [1, 2.5, 3]}),
        ("in/a.png --data_range 200 --strength .5 --model real", {"data_range": 200, "strength": 0.5, "model": "real"}),
    ],
)
def test_options_reach_the_network(calls, words, expected):
    assert denoise(words) == 0
    assert expected.items() <= calls[0].items()


@pytest.mark.parametrize(
    "words",
    ["--sigma -1", "--sigma nan", "--sigma 1,,2", "--strength 11", "--data-range 0", "--sigma 1 --noise-map m"],
)
def test_a_bad_option_is_one_line(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        denoise(f"in {words}")
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.png", "missing.png: No such file"),
        ("in/a.png --sigma 1,2", "2 values of sigma"),
        ("--sigma 1 2 3 in/a.png", "commas"),
        ("in deep.png --sigma 5", "bit depths"),
        ("deep.png -o deep.jpg", "16-bit"),
        ("in/a.png -o in --overwrite", "overwrite the input"),
        ("in/a.png --noise-map deep.png -o deep.png --overwrite", "overwrite the input"),
    ],
)
def test_refusals_come_before_any_work(calls, capsys, words, cause):
    write_image("deep.png", np.zeros((6, 7), np.uint16))
    assert denoise(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not calls


def test_a_folder_with_a_bad_file(capsys):
    Path("in/bad.jpg").write_text("no picture")
    Path("in/notes.txt").write_text("no picture")
    assert denoise("in") == 1
    printed = capsys.readouterr()
    assert "bad.jpg: not an image" in printed.err
    assert "notes.txt" in printed.out
    assert printed.out.endswith("3 done, 0 skipped, 1 failed\n")


@pytest.mark.parametrize(
    "change", ["--sigma 9", "--strength 0.5", "--model real", "--data-range 9", "--noise-map m.npy"]
)
def test_a_second_run_skips_unless_a_setting_changed(calls, capsys, change):
    np.save("m.npy", np.ones((6, 7)))
    assert [denoise("in"), denoise("in --device cpu")] == [0, 0]
    assert capsys.readouterr().out.count("already done") == len(calls) == 3
    assert denoise(f"in {change}") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert denoise(f"in {change} --overwrite") == 0
    assert len(calls) == 6


def test_a_noise_map_counts_by_its_contents(calls):
    np.save("m.npy", np.full((6, 7), 3))
    assert denoise("in/a.png --noise-map m.npy") == 0
    assert np.array_equal(calls[0]["sigma"], np.full((6, 7), 3))
    np.save("m.npy", np.full((6, 7), 4))
    assert denoise("in/a.png --noise-map m.npy") == 1


def test_ranks_share_a_folder(calls, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank, expected in (("1", "b"), ("0", "abc")):
        monkeypatch.setenv("RANK", rank)
        assert denoise("in") == 0
        assert sorted(path.stem for path in Path("denoised").glob("*.png")) == list(expected)
    monkeypatch.delenv("RANK")
    assert denoise("in") == 0
    assert len(calls) == 3


def test_any_name_works():
    names = ["scan 1.PNG", *([os.fsdecode(b"caf\xe9.png")] if sys.platform == "linux" else [])]
    for name in names:
        write_image(Path("照片 é", name), np.full((3, 3), 8, np.uint8))
    assert main(["denoise", "照片 é", "-o", "结果"]) == 0
    assert [read_image(Path("结果", name)).max() for name in names] == [4] * len(names)


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert denoise("in") == 0
    printed = capsys.readouterr()
    assert "3/3" in printed.err
    assert printed.out.count("halved") == 3
