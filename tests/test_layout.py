"""Axes, containers and types, in the function and the command."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from support import psnr, with_noise

from ffdenoise import InputError, denoise, upscale
from ffdenoise.cli import main
from ffdenoise.images import read_image, write_image
from ffdenoise.images.axes import guess_axes


@pytest.fixture
def noisy(photo):
    return with_noise(photo[:48, :64], 15)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 9), "YX"),
        ((3, 3, 3), "YXS"),
        ((90, 70, 2), "YXC"),
        ((3, 90, 70), "SYX"),
        ((16, 256, 256), "NYX"),
        ((900, 64, 64), "NYX"),
        ((10, 90, 70), "NYX"),
        ((64, 64, 31), "YXC"),
        ((90, 70, 8), "YXC"),
        ((7, 3, 90, 70), "NSYX"),
        ((7, 90, 70, 3), "NYXS"),
    ],
)
def test_the_shape_tells_the_axes(shape, axes):
    assert guess_axes(shape) == axes


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((5,), None), ((20, 20, 20), None), ((20, 24, 30), None), ((2,) * 5, None), ((9, 9), "TYX"), ((9, 9), "YY")],
)
def test_where_it_cannot_the_error_names_axes(shape, axes):
    with pytest.raises(InputError, match="axes"):
        denoise(np.zeros(shape), axes=axes)


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_the_axes_does_not_matter(noisy, seed):
    stack, order = np.stack([noisy, noisy[::-1]]), np.random.default_rng(seed).permutation(4)
    result = denoise(stack.transpose(order), axes="".join("TYXS"[axis] for axis in order))
    assert np.array_equal(result, denoise(stack).transpose(order))


def test_the_command_and_the_function_agree(gray_photo, capsys):
    stack = np.stack([with_noise(gray_photo[:24, :24], 15, seed) for seed in range(24)])
    np.save("cube.npy", stack), np.save("stack.npy", stack[:6])
    tifffile.imwrite("stack.tif", stack[:6], photometric="minisblack")
    assert main(["denoise", "stack.npy", "stack.tif", "cube.npy"]) == 1
    assert "axes" in capsys.readouterr().err
    assert np.array_equal(np.load("denoised/stack.npy"), denoise(stack[:6]))
    assert np.array_equal(tifffile.imread("denoised/stack.tif"), denoise(stack[:6]))
    assert main(["denoise", "cube.npy", "--axes", "ZYX"]) == 0
    assert np.array_equal(np.load("denoised/cube.npy"), denoise(stack, axes="ZYX"))
    assert main(["denoise", "stack.tif", "--axes", "CYX", "--dtype", "float32", "-o", "apart.tif"]) == 0
    assert np.array_equal(tifffile.imread("apart.tif"), denoise(stack[:6], axes="CYX", dtype="float32"))


def test_tensors_come_back_as_tensors(noisy):
    tensor = torch.tensor(noisy / 255, dtype=torch.float32).permute(2, 0, 1)
    expected = torch.tensor(denoise(tensor.permute(1, 2, 0).numpy())).permute(2, 0, 1)
    assert torch.equal(denoise(tensor), expected)
    assert torch.equal(denoise(tensor[None].requires_grad_()), expected[None])
    assert denoise(tensor.bfloat16(), torch.tensor(0.06)).dtype == torch.bfloat16
    assert upscale(tensor[None]).shape == (1, 3, 96, 128)


def test_a_masked_array_keeps_its_mask_and_what_lies_under_it(gray_photo):
    values = with_noise(gray_photo, 10).astype(np.int16)
    values[::7, ::5] = -9999
    result = denoise(np.ma.masked_equal(values, -9999))
    assert np.array_equal(result.mask, values == -9999)
    assert (result.data[result.mask] == -9999).all()
    assert psnr(result.compressed(), gray_photo[~result.mask]) > 31.5


def test_pil_images_are_read_by_their_mode(noisy):
    picture = Image.fromarray(noisy)
    assert np.array_equal(denoise(picture), denoise(noisy))
    assert np.array_equal(denoise(picture.convert("P")), denoise(picture.convert("P").convert("RGB")))
    inks = np.dstack([noisy, noisy[::-1, :, 0]])
    assert np.array_equal(denoise(Image.frombytes("CMYK", (64, 48), inks.tobytes())), denoise(inks, axes="YXC"))
    assert np.array_equal(denoise(Image.fromarray(noisy[..., :2].copy()))[..., 1], noisy[..., 1])


def test_colour_under_zero_alpha_never_shows():
    y, x = np.mgrid[:40, :40]
    shown = ((y - 20) ** 2 + (x - 20) ** 2 < 150)[..., None]
    cutout = (shown * [220, 180, 90, 255]).astype(np.uint8)
    write_image("a.png", cutout)
    assert main(["upscale", "a.png"]) == 0
    for large in (upscale(cutout), np.asarray(Image.open("upscaled/a.png"))):
        assert np.abs(large[large[..., 3] > 0][:, :3] - np.array([220, 180, 90])).max() <= 1


def test_a_preview_shows_rising_strengths_and_writes_nothing_else(photo, tmp_path):
    write_image("a.png", with_noise(np.tile(photo, (2, 2, 1)), 12))
    assert main(["denoise", "a.png", "--preview"]) == 0
    assert [path.name for path in (tmp_path / "denoised").iterdir()] == ["a-preview.png"]
    sheet = read_image("denoised/a-preview.png").astype(float)
    panels = [panel[40:240, 40:220] for panel in np.split(sheet[:, :-8], 5, axis=1)]
    detail = [np.abs(np.diff(panel, axis=0)).mean() for panel in panels]
    assert detail == sorted(detail, reverse=True)
    assert main(["denoise", "a.png", "--preview"]) == 1
