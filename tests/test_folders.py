import json
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from ffdenoise.errors import InputError
from ffdenoise.folders import map_stacks, plan_jobs, rank_share, require_one_depth, run_jobs, runner
from ffdenoise.images import read_image, read_picture, write_image
from ffdenoise.inference.pipeline import Result


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names, value=100, dtype="u1", shape=(4, 5)):
    for name in names:
        write_image(name, np.full(shape, value, dtype))


def halve(picture):
    return [plane // 2 for plane in picture.planes], "halved"


def mapping(*arguments, **options):
    return {job.source.as_posix(): job.target.as_posix() for job in plan_jobs(*arguments, **options).jobs}


def run(inputs=("in",), output=None, transform=halve, settings=None, **options):
    outcomes = run_jobs(plan_jobs(inputs, output).jobs, transform, settings=settings or {"sigma": (1,)}, **options)
    return {outcome.job.source.name: outcome for outcome in outcomes}


def statuses(**options):
    return [outcome.status for _, outcome in sorted(run(**options).items())]


def test_where_outputs_go():
    make("in/a.png", "in/deep/b.png", "more/a.png")
    assert mapping(["in"]) == {"in/a.png": "denoised/a.png"}
    assert mapping(["in"], "out", recursive=True) == {"in/a.png": "out/a.png", "in/deep/b.png": "out/deep/b.png"}
    assert mapping(["in", "more"], "out") == {"in/a.png": "out/in/a.png", "more/a.png": "out/more/a.png"}
    assert mapping(["in/a.png"], "b.tif") == {"in/a.png": "b.tif"}
    assert list(mapping(["in/a.png", "more/../in/a.png"], "out").values()) == ["out/a.png"]
    for folder in ("out", "out.new/", "v1.2"):
        assert mapping(["in/a.png"], folder) == {"in/a.png": f"{folder.rstrip('/')}/a.png"}


def test_results_are_never_read_as_input():
    make("a.png", "denoised/a.png", "out/a.png")
    assert list(mapping(["."], "out", recursive=True)) == ["a.png"]
    assert list(mapping(["a.png", "denoised", "denoised/a.png"])) == ["a.png"]
    assert list(mapping(["denoised"], "out")) == ["denoised/a.png"]


def test_other_files_are_passed_over():
    make("in/a.png")
    Path("in/notes.txt").write_text("BM is not a bitmap")
    Path("in/scan").write_bytes(Path("in/a.png").read_bytes())
    assert plan_jobs(["in"]).passed_over == [Path("in/notes.txt"), Path("in/scan")]
    assert plan_jobs(["in/a.png", "in/notes.txt", "in/scan"]).passed_over == [Path("in/notes.txt")]
    assert run(["in/notes.txt"])["notes.txt"].status == "failed"


@pytest.mark.parametrize(
    ("inputs", "output", "cause"),
    [
        (["in/a.png"], "in/a.png", "overwrite the input"),
        (["in/a.png"], "link", "overwrite the input"),
        (["in/a.png"], "hard.png", "overwrite the input"),
        (["in/a.png"], "map.png", "overwrite the input"),
        (["in"], "link", "both an input and the output"),
        (["in/a.png", "more/a.png"], "out", "both be written"),
        (["in"], "b.png", "need a folder"),
        (["in"], "map.png/", "need a folder"),
        (["in/a.png"], "a.gif", "suffixes"),
        (["denoised"], None, "not read"),
        (["denoised"], "out", "--recursive"),
    ],
)
def test_refusals(inputs, output, cause):
    make("in/a.png", "more/a.png", "map.png")
    Path("link").symlink_to("in")
    Path("hard.png").hardlink_to("in/a.png")
    Path("denoised").mkdir()
    with pytest.raises(InputError, match=cause):
        plan_jobs(inputs, output, protected=[Path("map.png")])


def test_names_that_differ_in_case_collide_only_where_case_is_ignored(monkeypatch):
    make("in/a.png", "more/A.png")
    if not Path("IN").exists():
        assert len(plan_jobs(["in/a.png", "more/A.png"]).jobs) == 2
    monkeypatch.setattr("ffdenoise.folders.plan._ignores_case", lambda folder: True)
    with pytest.raises(InputError, match="both be written"):
        plan_jobs(["in/a.png", "more/A.png"])


def test_mixed_depths_are_named():
    make("in/a.png", "in/b.jpg")
    Path("in/bad.png").touch()
    require_one_depth(plan_jobs(["in"]).jobs, "--sigma")
    make("in/c.tif", dtype="u2")
    with pytest.raises(InputError, match=r"a\.png is 8-bit and .*c\.tif is 16-bit"):
        require_one_depth(plan_jobs(["in"]).jobs, "--sigma")


def test_a_second_run_skips_only_what_is_unchanged():
    make("in/a.png", "in/b.png", "in/c.png", "in/d.png")
    assert statuses() == ["done"] * 4
    assert statuses() == ["skipped"] * 4
    assert statuses(settings={"sigma": (2,)}) == ["failed"] * 4
    make("in/b.png", "denoised/c.png", value=8)
    Path("denoised/d.png").unlink()
    assert statuses() == ["skipped", "failed", "failed", "done"]
    assert read_image("denoised/c.png").max() == 8
    assert statuses(overwrite=True) == ["done"] * 4
    assert read_image("denoised/b.png").max() == 4
    assert statuses(rank=3) == ["skipped"] * 4


def test_the_record_outlives_a_cut_line_and_distrusts_other_versions():
    make("in/a.png")
    run()
    record = Path("denoised/.ffdenoise-0.jsonl")
    entry = json.loads(record.read_text())
    assert set(entry) == {"version", "output", "input_sha256", "output_sha256", "settings"}
    record.write_text(json.dumps(entry | {"version": 2}) + '\n{"vers')
    make("in/b.png")
    assert statuses() == ["failed", "done"]
    assert statuses() == ["failed", "skipped"]


def test_bad_files_are_named_and_the_rest_are_done():
    make("in/a.png", "in/b.png")
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:50])
    Path("in/gone.png").symlink_to("nowhere")

    def transform(picture):
        if picture.path.name == "b.png":
            raise RuntimeError("out of\nmemory")
        return halve(picture)

    outcomes = run(transform=transform)
    assert outcomes.pop("a.png").status == "done"
    assert {name: outcome.message.removeprefix(f"{outcome.job.source}: ") for name, outcome in outcomes.items()} == {
        "b.png": "out of memory",
        "cut.png": "the file is truncated",
        "gone.png": "No such file or directory",
    }
    assert {path.name for path in Path("denoised").iterdir()} == {"a.png", ".ffdenoise-0.jsonl"}


def test_an_unfit_format_is_refused_before_the_work():
    make("a.png", dtype="u2")
    calls = []
    assert "16-bit" in run(["a.png"], "a.jpg", calls.append)["a.png"].message
    assert not calls


def test_a_failed_write_leaves_the_old_output(monkeypatch):
    make("in/a.png", "denoised/a.png")

    def fail(picture, file, suffix):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr("ffdenoise.images.png.write", fail)
    assert statuses(overwrite=True) == ["failed"]
    assert [path.name for path in Path("denoised").iterdir()] == ["a.png"]
    assert read_image("denoised/a.png").max() == 100


def test_small_files_overlap():
    make("in/a.png", "in/b.png")
    both = threading.Barrier(2, timeout=20)

    def transform(picture):
        both.wait()
        return halve(picture)

    assert statuses(transform=transform) == ["done", "done"]


def test_large_files_take_turns(monkeypatch):
    make(*(f"in/{index}.png" for index in range(5)))
    monkeypatch.setattr(runner, "WORKING_BYTES", 10)
    inside = threading.Lock()

    def transform(picture):
        assert inside.acquire(blocking=False)
        time.sleep(0.01)
        inside.release()
        return halve(picture)

    assert statuses(transform=transform) == ["done"] * 5


def test_rank_share():
    assert rank_share({}) == rank_share({"RANK": "gold"}) == (0, 1)
    assert rank_share({"RANK": "1", "WORLD_SIZE": "4"}) == (1, 4)
    with pytest.raises(InputError, match="RANK=4"):
        rank_share({"RANK": "4", "WORLD_SIZE": "4"})


def test_each_plane_gets_its_own_channels_sigma(tmp_path):
    import tifffile

    tifffile.imwrite("a.tif", np.zeros((2, 2, 6, 7), np.uint8), imagej=True, metadata={"axes": "ZCYX"})
    picture = read_picture("a.tif")

    def add(stack, sigma, axes):
        assert (stack.shape, axes) == ((2, 6, 7, 1), "NYXC")
        return Result(stack + sigma, "added")

    for options in ({"sigma": [3, 5]}, {"noise_map": np.full((6, 7, 2), (3, 5))}):
        planes, summary = map_stacks(picture, add, **options)
        assert ([plane.max() for plane in planes], summary) == ([3, 5, 3, 5], "4 pages: added")
    with pytest.raises(InputError, match=r"3 values.*2 channel"):
        map_stacks(picture, add, sigma=[1, 2, 3])
