"""`test_ffdnet.py` and `ffdenoise evaluate`."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from skimage.metrics import structural_similarity
from support import ROOT, psnr, save_network, small_network, with_noise

from ffdenoise import denoise
from ffdenoise.cli import main
from ffdenoise.evaluation.protocol import ssim
from ffdenoise.evaluation.published import published_psnr
from ffdenoise.images import read_image, write_image


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ffdenoise.evaluation.experiment.WEIGHTS", tmp_path / "no/checkout")
    write_image("in.png", photo[:75, :101])


def reported(name):
    with open("out.txt") as file:  # noqa: PTH123
        return float(re.search(rf"PSNR {name} ([\d.]+)", file.read())[1])


def test_the_script_writes_the_references_files_and_reports_what_it_saved(tmp_path):
    command = [sys.executable, ROOT / "test_ffdnet.py", "--input", "in.png", "--no_gpu", "--model", "ffdnet"]
    assert "Added Gaussian noise" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    expected = {"in.png", "out.txt", "noisy.png", "ffdnet.png", "noisy_diff.png", "ffdnet_diff.png", "in_plt_25.png"}
    assert {path.name for path in tmp_path.iterdir()} == expected
    clean, noisy, result = map(read_image, ("in.png", "noisy.png", "ffdnet.png"))
    assert (reported("noisy"), reported("denoised")) == pytest.approx(
        (psnr(noisy, clean), psnr(result, clean)), abs=0.006
    )
    assert reported("denoised") > reported("noisy") + 7
    assert np.abs(denoise(noisy * 1.0, 25, data_range=255, device="cpu").round().clip(0, 255) - result).mean() < 1e-3
    assert np.abs(read_image("ffdnet_diff.png") - (127.5 + 2 * (result.astype(int) - clean)).clip(0, 255)).max() <= 0.5
    figure = read_image("in_plt_25.png")
    top, left = np.argwhere((figure[30:] != 255).any(axis=2))[0] + (30, 0)
    assert np.array_equal(figure[top : top + 150 : 2, left : left + 202 : 2], clean)


def test_flags(tmp_path, capsys):
    def run(*words):
        assert main(["test", "--input", "in.png", *words]) == 0
        return capsys.readouterr().out

    assert "the shipped FFDNet" in run("--dont_save_results")
    assert [path.name for path in tmp_path.iterdir()] == ["in.png"]
    assert "PSNR" not in run("--add_noise", "False", "--suffix", "_a", "-o", "o")
    assert {path.name for path in (tmp_path / "o").iterdir()} == {
        "noisy_a.png",
        "ffdnet_a.png",
        "in_plt_25_a.png",
        "out_a.txt",
    }
    noisy = [(run("--seed", seed, "--noise-sigma", "12.5"), read_image("noisy.png"))[1] for seed in "112"]
    assert (np.array_equal(*noisy[:2]), np.array_equal(*noisy[1:])) == (True, False)
    assert float(re.search(r"sigma ([\d.]+) \(estimated", run("--noise_sigma", "auto"))[1]) == pytest.approx(
        25, abs=1.5
    )
    np.save("map.npy", np.tile(np.linspace(0, 40, 101), (75, 1)))
    assert "map up to 40" in run("--noise_map", "map.npy")
    assert np.array_equal(read_image("noisy.png")[:, 0], read_image("in.png")[:, 0])
    save_network(small_network(channels=3), tmp_path / "models/net_rgb.pth")
    assert "net_rgb.pth" in run()
    with pytest.raises(SystemExit):
        run("--add_noise", "maybe")


def test_the_input_is_never_overwritten():
    assert main(["test", "--input", "in.png"]) == 0
    noisy, result = read_image("noisy.png"), read_image("ffdnet.png")
    assert main(["test", "--input", "noisy.png"]) == 1
    assert main(["test", "--input", "noisy.png", "--add_noise", "false"]) == 0
    assert np.array_equal(read_image("noisy.png"), noisy)
    assert np.array_equal(read_image("ffdnet.png"), result)


def results(*words):
    assert main(["evaluate", *map(str, words), "--json", "scores.json"]) == 0
    with open("scores.json") as file:  # noqa: PTH123
        return json.load(file)["results"]


def test_evaluate_follows_the_protocol(photo, capsys):
    clean = photo[:75, :101]
    noisy = clean + np.random.RandomState(0).randn(*clean.shape) * 30
    for words, image in (([], noisy), (["--clipped"], np.rint(noisy).clip(0, 255))):
        (row,) = results(".", "--sigma", 30, *words)
        expected = np.rint(denoise(image, 30, data_range=255)).clip(0, 255)
        assert (row["noisy_psnr"], row["psnr"]) == pytest.approx((psnr(image, clean), psnr(expected, clean)), abs=1e-3)
        assert 0.7 < row["ssim"] < 1
    assert "RandomState(0)" in capsys.readouterr().out
    assert results(".", "--sigma", 30, "--clipped", "--blind")[0]["psnr"] == pytest.approx(row["psnr"], abs=0.1)


def test_evaluate_scores_pairs(photo):
    noisy = with_noise(photo, 10)
    write_image("set/clean/a.png", photo)
    write_image("set/noisy/a.png", noisy)
    for words in (["set"], ["set/clean", "--noisy", "set/noisy"]):
        (row,) = results(*words)
        assert (row["sigma"], row["psnr"]) == (None, pytest.approx(psnr(denoise(noisy), photo), abs=0.01))


def test_published_figures_go_only_with_the_papers_sets():
    assert published_psnr("kodak24", [(500, 500, 3)] * 24, 25) == 32.13
    assert published_psnr("Kodak24", [(512, 768, 3)] * 24, 25) is None
    assert published_psnr("BSD68", [(321, 481, 1)] * 10, 25) is None


@pytest.mark.parametrize(("name", "expected"), [("ipol_net_gray", 30.473), ("kair_ffdnet_gray", 30.419)])
def test_the_authors_checkpoints_score_as_measured_elsewhere(shared, name, expected):
    (row,) = results(shared / "datasets/Set12", "--sigma", 25, "--model", shared / f"weights/{name}.pth")
    assert (row["psnr"], row["published"]) == (pytest.approx(expected, abs=0.01), 30.43)


@pytest.mark.parametrize("height", [11, 90, 91, 257])
def test_ssim_in_bands_is_the_whole_images(height):
    clean, noise = np.random.default_rng(height).random((2, height, 20, 3))
    image = clean + noise * np.linspace(0, 1, height)[:, None, None]
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}
    assert ssim(image, clean) == pytest.approx(structural_similarity(image, clean, data_range=1, **options), abs=1e-9)
