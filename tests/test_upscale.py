import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from support import psnr, save_network, small_network, with_noise

import ffdenoise
from ffdenoise.cli import main
from ffdenoise.images import read_image, read_picture, write_image
from ffdenoise.noise.bicubic import bicubic_matrix, reduce_image, resize_bicubic


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def bicubic(image, scale):
    return resize_bicubic(image.astype(np.float32), scale).clip(0, 255)


def test_halving_has_matlabs_taps_and_mirrors_the_border():
    matrix = bicubic_matrix(16, 8) * 256
    assert matrix[3, 3:11].tolist() == [-3, -9, 29, 111, 111, 29, -9, -3]
    assert matrix[0, :5].tolist() == [111 + 29, 111 - 9, 29 - 3, -9, -3]


@pytest.mark.parametrize(("scale", "sigma", "gain"), [(2, 0, 1.5), (2, 10, 2.5), (4, 5, 1), (2, 40, 6)])
def test_it_beats_bicubic_interpolation_at_any_noise_level(photo, scale, sigma, gain):
    small = with_noise(reduce_image(photo, scale)[1], sigma)
    assert psnr(ffdenoise.upscale(small, scale), photo) > psnr(bicubic(small, scale), photo) + gain


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_and_type_comes_back_larger(seed):
    rng, scale = np.random.default_rng(seed), 2 + seed % 2 * 2
    shape = (*rng.integers(1, 14, 2), *[(), (1,), (2,), (3,), (4,), (5,)][seed // 2])
    image = (rng.random(shape) * 200).astype([np.uint8, np.uint16, np.int16, np.float32, np.float64][seed % 5])
    large = ffdenoise.upscale(image, scale)
    assert (large.shape, large.dtype) == ((shape[0] * scale, shape[1] * scale, *shape[2:]), image.dtype)
    assert abs(large.mean() - image.mean()) < 15


def test_depth_and_gain_do_not_change_the_result(gray_photo):
    small = with_noise(reduce_image(gray_photo[..., None], 2)[1][..., 0], 5)
    plain = psnr(ffdenoise.upscale(small), gray_photo)
    assert plain > psnr(bicubic(small[..., None], 2)[..., 0], gray_photo) + 1
    assert psnr(ffdenoise.upscale(small * np.uint16(3) + 100) / 3 - 100 / 3, gray_photo) == pytest.approx(
        plain, abs=0.2
    )


def test_constants_gaps_and_hot_pixels_survive(gray_photo):
    assert (ffdenoise.upscale(np.full((5, 5, 3), (9, 200, 31), np.uint8), 4) == (9, 200, 31)).all()
    image = gray_photo[:64, :64].astype(np.float32)
    image[3, 4], image[40, 40] = np.nan, 60_000
    large = ffdenoise.upscale(image)
    assert np.argwhere(np.isnan(large)).tolist() == [[6, 8], [6, 9], [7, 8], [7, 9]]
    assert large[76:86, 76:86].sum() / 4 == pytest.approx(image[38:43, 38:43].sum(), rel=0.25)


def test_the_intermediates_are_denoised(photo):
    small = reduce_image(photo, 2)[1]
    noisy = with_noise(small, 12)
    assert psnr(ffdenoise.upscale(noisy, 4, model="lfdsr", intermediate=1), small) > psnr(noisy, small) + 3
    assert psnr(ffdenoise.upscale(noisy, 4, model="lfdsr", intermediate=2), photo) > psnr(bicubic(noisy, 2), photo) + 2
    with pytest.raises(ffdenoise.InputError, match="no level 2"):
        ffdenoise.upscale(noisy, 2, intermediate=2)


def test_the_wrong_kind_of_model_or_scale_is_named(photo):
    with pytest.raises(ffdenoise.InputError, match="does not enlarge"):
        ffdenoise.upscale(photo, model="real")
    with pytest.raises(ffdenoise.InputError, match="use it with upscale"):
        ffdenoise.denoise(photo, model="lfdsr")
    with pytest.raises(ffdenoise.InputError, match="2 or 4"):
        ffdenoise.upscale(photo, 3)


def test_load_model_gives_the_same_pixels_and_is_differentiable(tmp_path):
    path = save_network(small_network("lfdsr", 3), tmp_path / "net.pth")
    image = torch.rand(1, 3, 7, 9, requires_grad=True)
    large = ffdenoise.load_model(path)(image, 4)
    array = ffdenoise.upscale(image[0].permute(1, 2, 0).detach().numpy(), 4, model=path, data_range=1, device="cpu")
    np.testing.assert_allclose(array, large[0].permute(1, 2, 0).detach(), atol=1e-4)
    assert torch.autograd.grad(large.sum(), image)[0].abs().min() > 0


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp"])
def test_a_file_keeps_its_orientation_and_its_size_in_print(photo, here, suffix):
    exif = Image.Exif()
    exif.update({274: 6, 271: "Maker", 282: 150, 283: 150, 296: 2})
    Image.fromarray(photo[:20, :30]).save(f"a.{suffix}", exif=exif, dpi=(150, 150))
    assert main(["upscale", f"a.{suffix}"]) == 0
    before, after = read_picture(f"a.{suffix}"), read_picture(f"upscaled/a.{suffix}")
    assert (after.frames[0].pixels.shape, after.frames[0].orientation) == ((40, 60, 3), before.frames[0].orientation)
    assert after.metadata.dpi == pytest.approx((300, 300), abs=0.1)
    assert psnr(after.planes[0], bicubic(before.planes[0], 2)) > 28
    if suffix != "bmp":
        with Image.open(f"upscaled/a.{suffix}") as image:
            assert (image.getexif()[271], image.getexif()[282]) == ("Maker", 300)


def test_alpha_is_resized_and_a_flat_file_is_not_just_copied(here):
    image = np.full((6, 8, 4), 255, np.uint8)
    image[:, :4, 3] = 0
    write_image("a.png", image)
    assert main(["upscale", "a.png", "-o", "b.png"]) == 0
    alpha = read_picture("b.png").frames[0].alpha
    assert alpha[..., 0].tolist() == [[0] * 7 + [64, 191] + [255] * 7] * 12
    assert np.array_equal(ffdenoise.upscale(image)[..., 3:], alpha)


@pytest.mark.parametrize(
    ("shape", "options", "large"),
    [
        ((2, 12, 12), {"photometric": "minisblack"}, (2, 24, 24)),
        ((3, 3, 3), {"photometric": "rgb"}, (6, 6, 3)),
        ((3, 9, 10), {"photometric": "rgb", "planarconfig": "separate"}, (3, 18, 20)),
        ((20, 14, 5), {"photometric": "minisblack"}, (40, 28, 5)),
        ((2, 2, 9, 10), {"imagej": True}, (2, 2, 18, 20)),
        ((2, 9, 10), {"ome": True, "metadata": {"axes": "CYX", "PhysicalSizeX": 0.5}}, (2, 18, 20)),
    ],
)
def test_a_stack_opens_with_its_new_shape(here, shape, options, large):
    tifffile.imwrite("a.tif", np.random.default_rng(0).integers(0, 900, shape, np.uint16), **options)
    assert main(["upscale", "a.tif", "-o", "b.tif"]) == 0
    with tifffile.TiffFile("b.tif") as file:
        assert file.asarray().shape == large
        assert not file.is_ome or 'PhysicalSizeX="0.25"' in file.ome_metadata


@pytest.mark.parametrize(("raster", "corner"), [(1, 0), (2, 1.5)])
def test_a_map_stays_in_its_place(here, gray_photo, raster, corner):
    tags = [
        (33550, "d", 3, (8, 8, 0)),
        (33922, "d", 6, (0, 0, 0, 500, 900, 0)),
        (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster)),
    ]
    tifffile.imwrite("a.tif", gray_photo[:9, :9], extratags=tags)
    assert main(["upscale", "a.tif", "-o", "b.tif", "--scale", "4"]) == 0
    with tifffile.TiffFile("b.tif") as file:
        assert [file.pages[0].tags[tag].value for tag in (33550, 33922)] == [
            (2, 2, 0),
            (corner, corner, 0, 500, 900, 0),
        ]


def test_a_folder_with_intermediates_resumes_and_another_scale_is_not_taken_for_done(here, photo, capsys):
    write_image("in/a.png", photo[:10, :12])
    words = ["upscale", "in", "-r", "--scale", "4", "--intermediates", "in/steps"]
    assert main(words) == 0
    shapes = [read_image(f"{folder}/a.png").shape[:2] for folder in ("upscaled", "in/steps/level1", "in/steps/level2")]
    assert shapes == [(40, 48), (10, 12), (20, 24)]
    capsys.readouterr()
    assert main(words) == 0
    assert capsys.readouterr().out.count("skipped, ") == 3
    assert main(["upscale", "in"]) == 1


def test_a_result_too_large_for_its_format_is_refused(here, capsys):
    write_image("a.webp", np.zeros((1, 9000, 3), np.uint8))
    assert main(["upscale", "a.webp"]) == 1
    assert "18000 pixels" in capsys.readouterr().err


def test_bicubic_scores_on_set5_are_the_published_ones(shared, here):
    for scale, published in ((2, 33.66), (4, 28.42)):
        assert main(["evaluate", str(shared / "datasets/Set5"), f"--scale={scale}", "--sigma=0", "--json=a.json"]) == 0
        (row,) = json.loads((here / "a.json").read_text())["results"]
        assert row["noisy_psnr"] == pytest.approx(published, abs=0.03)
        assert row["psnr"] > published + 2


def test_a_denoiser_is_scored_with_bicubic_enlargement(here, photo):
    write_image("set/a.png", photo[:61, :83])
    scores = {}
    for model in ("ffdnet", "lfdsr"):
        assert main(["evaluate", "set", "--scale=2", "--sigma=10", f"--model={model}", "--json=a.json"]) == 0
        (scores[model],) = json.loads((here / "a.json").read_text())["results"]
    assert scores["ffdnet"]["noisy_psnr"] < scores["ffdnet"]["psnr"] < scores["lfdsr"]["psnr"]


def test_no_convolutional_model_imports_torch_on_the_cpu():
    program = """
import sys, numpy, ffdenoise
image = numpy.random.default_rng(0).integers(0, 255, (20, 20, 3), 'uint8')
for name in ('fast', 'real', 'ridnet'):
    ffdenoise.denoise(image, model=name, device='cpu')
ffdenoise.upscale(image, 4, device='cpu')
print('torch' in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
