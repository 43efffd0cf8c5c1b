"""HEIC and AVIF, and the size of lossy files."""

import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import skimage.data
import tifffile
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin
from support import psnr, with_noise

from ffdenoise.errors import InputError
from ffdenoise.images import read_header, read_image, read_picture, write_image, write_picture

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description dc:title="Heron"/></x:xmpmeta>'
pillow_heif.register_heif_opener()


def ramp(height=67, width=91):
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([rows * 150 // height + 20, columns * 150 // width + 20, rows * 0 + 90]).astype(np.uint8)


def rewrite(source, name=None, change=lambda plane: plane // 2, **options):
    picture, target = read_picture(source), source.parent / "out" / (name or source.name)
    write_picture(picture, [change(plane) for plane in picture.planes], target, **options)
    return target


def displayed(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
@pytest.mark.parametrize(
    ("source", "target"),
    [("heic", "heic"), ("avif", "avif"), ("heic", "jpg"), ("avif", "png"), ("jpg", "heic"), ("jpg", "avif")],
)
def test_orientation_and_metadata_survive(tmp_path, source, target, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{source}"
    exif.update({271: "Maker", 274: orientation})
    Image.fromarray(ramp()).save(path, exif=exif.tobytes(), icc_profile=ICC, xmp=XMP, quality=90)
    assert np.abs(read_image(path).astype(int) - displayed(path)).max() <= 2
    result = rewrite(path, f"a.{target}")
    assert np.mean((displayed(result).astype(int) - displayed(path) // 2) ** 2) < 6
    with Image.open(result) as image:
        assert (image.getexif()[271], image.info["icc_profile"], image.info["xmp"]) == ("Maker", ICC, XMP)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_depth_and_hdr_colour_space_survive(tmp_path, suffix, bits, channels):
    samples = np.ascontiguousarray(ramp()[..., [0, 1, 2, 0][:channels]].astype("u2") << (bits - 8))
    path = tmp_path / f"a.{suffix}"
    if suffix == "avif":
        path.write_bytes(imagecodecs.avif_encode(samples.squeeze(), 95, bitspersample=bits, primaries=9, transfer=16))
    else:
        mode = f"{['L', '', 'RGB', 'RGBA'][channels - 1]};{bits}"
        color = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9, "full_range_flag": 1}
        pillow_heif.encode(mode, (91, 67), samples.tobytes(), path, bit_depth=bits, quality=90, **color)
    result = read_picture(rewrite(path))
    assert (read_header(result.path).bits, result.metadata.cicp) == (bits, (9, 16))
    assert psnr(result.planes[0], samples[..., :3] // 2, 2**bits) > 45
    assert (result.frames[0].alpha is None) == (channels < 4)
    assert b"cICP\x09\x10\0\1" in rewrite(path, "a.png").read_bytes()


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_avif_alpha_is_exact(tmp_path, dtype):
    samples = np.random.default_rng(0).integers(0, 256, (20, 30, 4)).astype(dtype)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(samples, 60, bitspersample=8 if dtype == "u1" else 10))
    assert np.array_equal(imagecodecs.avif_decode(rewrite(tmp_path / "a.avif").read_bytes())[..., 3], samples[..., 3])


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_every_picture_of_a_file(tmp_path, suffix):
    first, second, path = Image.fromarray(ramp()), Image.fromarray(255 - ramp()), tmp_path / f"a.{suffix}"
    first.save(path, save_all=True, append_images=[second], duration=[40, 70], quality=90)
    with Image.open(rewrite(path)) as result:
        result.seek(1)
        assert psnr(np.asarray(result), (255 - ramp()) // 2) > 40
        assert result.info.get("duration") == (70 if suffix == "avif" else None)


@pytest.mark.parametrize("suffix", ["heic", "avif", "webp"])
def test_a_lossless_file_stays_so(tmp_path, suffix):
    samples, path = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), tmp_path / f"a.{suffix}"
    if suffix == "avif":
        path.write_bytes(imagecodecs.avif_encode(samples))
    else:
        Image.fromarray(samples).save(
            path, lossless=True, quality=-1 if suffix == "heic" else 9, chroma=444, matrix_coefficients=0
        )
    assert np.array_equal(read_image(rewrite(path, quality=40)), samples // 2)


def test_a_large_heic_is_a_grid(tmp_path):
    write_image(tmp_path / "a.heic", image := ramp(131, 1101))
    assert pillow_heif.open_heif(tmp_path / "a.heic").info["tiling"]["num_columns"] == 3
    assert psnr(read_image(tmp_path / "a.heic"), image) > 40


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_a_cut_file_is_refused_in_one_line(tmp_path, suffix):
    write_image(path := tmp_path / f"a.{suffix}", ramp())
    whole = path.read_bytes()
    for length in (20, 200, len(whole) - 100):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=rf"\A{path}: .*\Z"):
            read_picture(path)


def test_without_its_library_heic_names_the_extra(tmp_path, monkeypatch):
    write_image(tmp_path / "a.heic", ramp())
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    for attempt in (lambda: read_image(tmp_path / "a.heic"), lambda: write_image(tmp_path / "b.heic", ramp())):
        with pytest.raises(InputError, match=r"ffdenoise\[heic\]"):
            attempt()


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif", "heic", "tif"])
def test_a_lossy_file_keeps_its_size_and_its_denoising(tmp_path, photo, suffix):
    path, noisy = tmp_path / f"a.{suffix}", with_noise(photo, 5)
    Image.fromarray(noisy).save(path, quality=45 if suffix == "heic" else 70, compression="jpeg")
    result = rewrite(path, change=lambda plane: photo)
    assert 0.9 < result.stat().st_size / path.stat().st_size <= 1.25
    assert psnr(displayed(result), photo) > psnr(displayed(path), photo) + 1
    sizes = [rewrite(path, quality=quality).stat().st_size for quality in (20, 90)]
    assert sizes[0] < sizes[1] / 2


def test_a_large_jpeg_is_fitted_from_a_sample_and_keeps_its_subsampling(tmp_path):
    image = np.tile(skimage.data.astronaut(), (2, 3, 1))
    Image.fromarray(image).save(tmp_path / "a.jpg", quality=80, subsampling="4:2:2")
    result = rewrite(tmp_path / "a.jpg", change=lambda plane: image[::-1])
    assert 1.05 < result.stat().st_size / (tmp_path / "a.jpg").stat().st_size <= 1.25
    assert JpegImagePlugin.get_sampling(Image.open(result)) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "jpeg", "tile": (32, 32)},
        {"compression": "jpeg", "rowsperstrip": 16},
        {"compression": "webp", "compressionargs": {"lossless": False, "level": 90}, "tile": (128, 128)},
    ],
)
def test_a_lossy_tiff_keeps_its_codec(tmp_path, photo, options):
    tifffile.imwrite(tmp_path / "a.tif", photo, **options)
    result = rewrite(tmp_path / "a.tif")
    with tifffile.TiffFile(result) as file:
        assert (file.pages[0].compression.name.lower(), file.pages[0].is_tiled) == (
            options["compression"],
            "tile" in options,
        )
        assert psnr(file.asarray(), photo // 2) > 38
        if options["compression"] == "jpeg":
            assert np.array_equal(displayed(result), file.asarray())
